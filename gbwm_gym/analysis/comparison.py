"""A strategy beside its baselines, the optimum, and itself on a market with nothing to predict."""

from dataclasses import dataclass
from typing import Any

from gbwm_gym.analysis.evaluation import Evaluation, unseen_scenarios
from gbwm_gym.analysis.intervals import Estimate
from gbwm_gym.markets import Scenarios
from gbwm_gym.problem import Problem
from gbwm_gym.strategies import Strategy, equal_weights
from gbwm_gym.strategies.simulation import simulate


@dataclass(frozen=True, eq=False)
class Comparison:
    """All on the same `scenarios`, none of which the strategy was trained on.

    Attributes:
        shuffled: the strategy's result with each year shuffled across scenarios.
        optimum: on a frontier market, the best expected utility there is, less any penalty on shortfall.
        exact_value: the strategy's own, by the same recursion and so without sampling error.
    """

    strategy: Any
    scenarios: Scenarios
    evaluation: Evaluation
    baselines: dict[str, Evaluation]
    shuffled: Evaluation
    optimum: float | None
    exact_value: float | None

    @property
    def share_of_optimum(self) -> float | None:
        if self.optimum is None or self.exact_value is None or self.optimum < 1e-9:
            return None
        return self.exact_value / self.optimum

    def gains(self, measure: str = "utility") -> dict[str, Estimate]:
        """The paired difference from each baseline."""
        return {name: self.evaluation.minus(baseline, measure) for name, baseline in self.baselines.items()}

    @property
    def floor_met(self) -> bool | None:
        floor = self.evaluation.problem.downside.floor
        return None if floor is None else self.evaluation.floor_wealth.value >= floor

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures must know, in plain sentences."""
        evaluation, problem = self.evaluation, self.evaluation.problem
        notes = [*problem.notes, *getattr(getattr(self.strategy, "record", None), "notes", ())]
        rates = [each.success_rate for each in (evaluation, *self.baselines.values())]
        if max(rates) == 0:
            notes.append(
                "The plan cannot succeed in full: no strategy here funds every goal in any scenario."
            )
        elif rates[0] == 1:
            notes.append("The plan does not fail in any of these scenarios.")
        return notes if problem.downside.floor is None else [*notes, self._floor_note(problem.downside.floor)]

    def _floor_note(self, floor: float) -> str:
        worst = self.evaluation.floor_wealth
        found = f"the worst {self.evaluation.problem.downside.tail:.0%} of outcomes average {worst:,.0f}"
        if self.floor_met:
            return f"The floor of {floor:,.0f} is met: {found}."
        verdict = (
            "cannot be met by any strategy that training found"
            if worst.high < floor
            else "is missed, though within the error of this test"
        )
        return f"The floor of {floor:,.0f} {verdict}: {found}. A floor of {worst.low:,.0f} can be met."

    def to_dict(self) -> dict[str, Any]:
        gains = {measure: self.gains(measure) for measure in ("success_rate", "utility")}
        baselines = {
            name: baseline.to_dict()
            | {"gain": {measure: gain[name]._asdict() for measure, gain in gains.items()}}
            for name, baseline in self.baselines.items()
        }
        return self.evaluation.to_dict() | {
            "baselines": baselines,
            "shuffled": self.shuffled.to_dict(),
            "optimum": self.optimum,
            "share_of_optimum": self.share_of_optimum,
            "floor_met": self.floor_met,
            "notes": self.notes,
        }


def compare(
    strategy: Any,
    problem: Problem | None = None,
    scenarios: Scenarios | None = None,
    baselines: dict[str, Strategy] | None = None,
) -> Comparison:
    """As `evaluate`, beside `baselines`: those saved with the strategy unless given, or equal weights."""
    problem = strategy.problem if problem is None else problem
    scenarios = unseen_scenarios(strategy, problem, scenarios)
    saved = getattr(getattr(strategy, "record", None), "baselines", None)
    baselines = baselines or saved or {"equal weights": equal_weights(problem, scenarios.assets)}

    def judge(each: Any, market: Scenarios = scenarios) -> Evaluation:
        return Evaluation(problem, simulate(each, problem, market))

    optimum = exact_value = None
    if problem.frontier and not problem.downside.floor:
        from gbwm_gym.optimum import policy_value, solve

        optimum = solve(problem).value
        if isinstance(strategy, Strategy) and not strategy.memory:
            exact_value = policy_value(strategy, problem)
    judged = {name: judge(baseline) for name, baseline in baselines.items()}
    shuffled = judge(strategy, scenarios.shuffled())
    return Comparison(strategy, scenarios, judge(strategy), judged, shuffled, optimum, exact_value)
