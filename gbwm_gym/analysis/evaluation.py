"""Judging a strategy on scenarios that it has not seen."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gbwm_gym.analysis import intervals
from gbwm_gym.analysis.intervals import Estimate
from gbwm_gym.arrays import Array
from gbwm_gym.markets import Scenarios, scenarios_for
from gbwm_gym.problem import Problem
from gbwm_gym.strategies.seen import was_seen
from gbwm_gym.strategies.simulation import Paths, simulate
from gbwm_gym.wrappers.rewards import LEAST_DEVIATION

TAIL = 0.05
_SIGNED = ("objective", "mean_return", "downside_deviation_ratio")
FRESH_SEED = 2**32  # added to a training seed, it draws scenarios that training never saw
# The label and number format of the measures that results show beside success and utility.
MEASURES = {
    "mean_wealth": ("Mean final wealth", ",.0f"),
    "median_wealth": ("Median final wealth", ",.0f"),
    "value_at_risk": ("5% of outcomes fall below (VaR)", ",.0f"),
    "conditional_value_at_risk": ("Mean of the worst 5% (CVaR)", ",.0f"),
    "shortfall": ("Mean shortfall", ",.0f"),
    "ruin_rate": ("Chance of ruin", ".1%"),
    "mean_return": ("Mean yearly return", ".2%"),
    "downside_deviation_ratio": ("Downside deviation ratio", ".2f"),
    "turnover": ("Yearly turnover", ".1%"),
}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A strategy's results. Each key of `measures` is also an attribute, such as `success_rate`."""

    problem: Problem = field(repr=False)
    paths: Paths = field(repr=False)

    @property
    def n_scenarios(self) -> int:
        return len(self.paths.wealth)

    @cached_property
    def goal_outcomes(self) -> dict[str, Array]:
        """By each goal's label, whether each path funded it in any of its alternatives."""
        groups = self.problem.schedule.groups
        return {label: self.paths.funded[:, group].max(1) for label, group in groups.items()}

    @cached_property
    def outcomes(self) -> dict[str, Array]:
        """Each path's value `(n,)` of the measures that are means."""
        paths, schedule = self.paths, self.problem.schedule
        shortfall = schedule.shortfall(paths.wealth[:, -1] - paths.ruined)
        passed_over = sum(
            ~self.goal_outcomes[label] * schedule.amounts[group].min()
            for label, group in schedule.groups.items()
            if self.problem.goals[group[0]].year < schedule.years
        )
        utility = paths.funded @ schedule.utilities
        return {
            "success_rate": np.all([~paths.ruined, *self.goal_outcomes.values()], axis=0),
            "utility": utility,
            "objective": utility - schedule.shortfall_penalty * shortfall,
            "ruin_rate": paths.ruined,
            "mean_wealth": paths.wealth[:, -1],
            "shortfall": shortfall * schedule.final_cost + passed_over + paths.unpaid,
            "mean_return": paths.returns.mean(1),
            "turnover": paths.turnover,
        }

    @cached_property
    def measures(self) -> dict[str, Estimate]:
        """Every measure with its 95% interval. docs/training.md defines them."""
        final_wealth = self.paths.wealth[:, -1]
        measures = {
            name: (intervals.share if values.dtype == bool else intervals.mean)(values)
            for name, values in self.outcomes.items()
        } | {
            "median_wealth": intervals.quantile(final_wealth, 0.5),
            "value_at_risk": intervals.quantile(final_wealth, TAIL),
            "conditional_value_at_risk": intervals.tail_mean(final_wealth, TAIL),
            "downside_deviation_ratio": self._downside_deviation_ratio(),
        }
        return {name: each if name in _SIGNED else each.not_negative() for name, each in measures.items()}

    @cached_property
    def goal_chances(self) -> dict[str, Estimate]:
        return {label: intervals.share(funded) for label, funded in self.goal_outcomes.items()}

    @property
    def floor_wealth(self) -> Estimate:
        """The mean of the worst final wealths, over the tail that the plan's floor names."""
        return intervals.tail_mean(self.paths.wealth[:, -1], self.problem.downside.tail).not_negative()

    def minus(self, other: "Evaluation", measure: str = "utility") -> Estimate:
        """The paired difference from another strategy's evaluation on the same scenarios."""
        if other.n_scenarios != self.n_scenarios:
            raise ValueError(f"cannot pair {self.n_scenarios} scenarios with {other.n_scenarios}")
        return intervals.mean(1.0 * self.outcomes[measure] - other.outcomes[measure])

    def to_dict(self) -> dict[str, Any]:
        return {name: estimate.value for name, estimate in self.measures.items()} | {
            "intervals": {name: estimate[1:] for name, estimate in self.measures.items()},
            "goals": {label: estimate._asdict() for label, estimate in self.goal_chances.items()},
            "n_scenarios": self.n_scenarios,
        }

    def __getattr__(self, name: str) -> float:
        if name.startswith("_") or name in ("paths", "problem") or name not in self.measures:
            raise AttributeError(f"an evaluation has no {name!r}")
        return self.measures[name].value

    def _downside_deviation_ratio(self) -> Estimate:
        """Mean return over the root mean squared loss, with the delta method's interval over paths."""
        returns = self.outcomes["mean_return"]
        losses = (self.paths.returns.clip(max=0) ** 2).mean(1)
        variance = max(losses.mean(), LEAST_DEVIATION**2)
        ratio = returns.mean() / np.sqrt(variance)
        return intervals.mean(returns / np.sqrt(variance) - ratio * (losses - losses.mean()) / (2 * variance))


def unseen_scenarios(strategy: Any, problem: Problem, scenarios: Scenarios | None = None) -> Scenarios:
    """The scenarios, fitted to the plan and the strategy, less those that it was trained or chosen on.

    Without `scenarios`, new ones are drawn from the plan's market.
    """
    record = getattr(strategy, "record", None)
    if scenarios is None and record is not None and not record.drawn:
        raise ValueError("the strategy was trained on your own scenarios; give scenarios to test it on")
    seed = FRESH_SEED + (record.seed if record else 0)
    scenarios = scenarios_for(problem, scenarios, getattr(strategy, "assets", None), seed)
    if record is None:
        return scenarios
    if scenarios.digest == record.data_digest:
        return scenarios.split(record.seed).test
    if scenarios.repeats_years:  # equal paths are then chance, and training learnt nothing from their order
        return scenarios
    seen = was_seen(scenarios, record.seen)
    if seen.all():
        raise ValueError("the strategy was trained on every one of these scenarios; test it on others")
    return scenarios[~seen] if seen.any() else scenarios


def evaluate(strategy: Any, problem: Problem | None = None, scenarios: Scenarios | None = None) -> Evaluation:
    """Judge a `Strategy`, or any object with its `decide`, leaving out scenarios that it was trained on."""
    problem = strategy.problem if problem is None else problem
    return Evaluation(problem, simulate(strategy, problem, unseen_scenarios(strategy, problem, scenarios)))
