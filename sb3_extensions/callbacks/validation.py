"""Validation that keeps the best policy."""

from copy import deepcopy
from typing import Any, NamedTuple

from gbwm_gym.analysis.evaluation import Evaluation
from gbwm_gym.analysis.intervals import Z95
from gbwm_gym.markets import Scenarios, scenarios_for
from gbwm_gym.strategies import PolicyStrategy
from gbwm_gym.strategies.simulation import simulate
from sb3_extensions.agents import agent_interface, as_strategy
from sb3_extensions.callbacks.rollouts import RolloutCallback
from sb3_extensions.floor import floor_gap

_MOST_SCENARIOS = 8192


class Checkpoint(NamedTuple):
    strategy: PolicyStrategy
    evaluation: Evaluation
    parameters: dict[str, Any]


class ValidationCallback(RolloutCallback):
    """Judges the policy on `scenarios` up to `n_checks` times, and leaves the model with the best one.

    The highest score is partly luck, so `best` is the latest policy within one standard error of it. One that
    honours the plan's floor beats any that does not. With `keep_best` off, `best` is simply the latest.
    """

    def __init__(self, scenarios: Scenarios, n_checks: int = 30, keep_best: bool = True) -> None:
        super().__init__()
        self.scenarios, self.n_checks, self.keep_best = scenarios[:_MOST_SCENARIOS], n_checks, keep_best
        self.latest: Checkpoint | None = None
        self.best: Checkpoint | None = None
        self._highest: Evaluation | None = None

    def _on_training_start(self) -> None:
        interface = agent_interface(self.training_env)
        self.scenarios = scenarios_for(interface.problem, self.scenarios, interface.assets)
        self._checks_done = 0

    def _on_rollout_end(self) -> None:
        if (due := int(self.progress * self.n_checks + 1e-9)) > self._checks_done and self.progress < 1:
            self._checks_done = due
            self.check()

    def _on_training_end(self) -> None:
        self.model.policy.load_state_dict(self.check().parameters)

    def check(self) -> Checkpoint:
        """Judge the policy now, and give the best so far."""
        strategy = as_strategy(self.model)
        evaluation = Evaluation(strategy.problem, simulate(strategy, strategy.problem, self.scenarios))
        self.logger.record("validation/utility", evaluation.outcomes["utility"].mean())
        self.latest = Checkpoint(strategy, evaluation, deepcopy(self.model.policy.state_dict()))
        if self._accepts(evaluation) or self.best is None or not self.keep_best:
            self.best = self.latest
        return self.best

    def _accepts(self, evaluation: Evaluation) -> bool:
        highest = self._highest or evaluation
        gap, lowest_gap = max(floor_gap(evaluation), 0), max(floor_gap(highest), 0)
        gain = evaluation.minus(highest, "objective")
        if (-gap, gain.value) >= (-lowest_gap, 0):
            self._highest = evaluation
            return True
        return gap == 0 and gain.value >= (gain.low - gain.value) / Z95
