"""Validation that keeps the best policy."""

from copy import deepcopy
from typing import Any, NamedTuple

from gbwm_gym.analysis.evaluation import Evaluation
from gbwm_gym.analysis.intervals import Z95
from gbwm_gym.markets import Scenarios, scenarios_for
from gbwm_gym.strategies import PolicyStrategy
from gbwm_gym.strategies.simulation import Paths, simulate
from sb3_extensions.agents import agent_interface, as_strategy
from sb3_extensions.callbacks.rollouts import RolloutCallback
from sb3_extensions.floor import floor_gap

_MOST_SCENARIOS = 8192


class Checkpoint(NamedTuple):
    strategy: PolicyStrategy
    evaluation: Evaluation
    for_floor: Evaluation  # with a floor, on the training scenarios too: a tail needs many paths
    parameters: dict[str, Any]

    @property
    def floor_gap(self) -> float:
        return max(floor_gap(self.for_floor), 0)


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
        self._highest: Checkpoint | None = None

    def _on_training_start(self) -> None:
        interface = agent_interface(self.training_env)
        self.scenarios = scenarios_for(interface.problem, self.scenarios, interface.assets)
        self._training_scenarios = self.training_env.get_attr("scenarios", 0)[0]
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
        problem, paths = strategy.problem, simulate(strategy, strategy.problem, self.scenarios)
        evaluation = for_floor = Evaluation(problem, paths)
        if problem.downside.floor:
            more = simulate(strategy, problem, self._training_scenarios[: 2 * _MOST_SCENARIOS])
            for_floor = Evaluation(problem, Paths.joined([paths, more]))
        self.logger.record("validation/utility", evaluation.outcomes["utility"].mean())
        self.latest = Checkpoint(strategy, evaluation, for_floor, deepcopy(self.model.policy.state_dict()))
        if self._accepts(self.latest) or self.best is None or not self.keep_best:
            self.best = self.latest
        return self.best

    def _accepts(self, checkpoint: Checkpoint) -> bool:
        highest = self._highest or checkpoint
        gain = checkpoint.evaluation.minus(highest.evaluation, "objective")
        if (-checkpoint.floor_gap, gain.value) >= (-highest.floor_gap, 0):
            self._highest = checkpoint
            return True
        return checkpoint.floor_gap == 0 and gain.value >= (gain.low - gain.value) / Z95
