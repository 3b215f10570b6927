"""The exact optimum on a frontier market, on grids that are refined until they agree."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.optimum.following import RUIN, Follower, success, table_rules
from gbwm_gym.optimum.growth import RESOLVED, Growth
from gbwm_gym.optimum.programme import Programme, stakes
from gbwm_gym.optimum.refinement import DEFAULT_TOLERANCE, refine
from gbwm_gym.problem import Problem
from gbwm_gym.strategies import TableStrategy

_CERTAIN = 1e-6


@dataclass(frozen=True, eq=False)
class Solution:
    """The optimum of a plan. The strategy and its chances are worked out when first asked for.

    Attributes:
        value: the highest expected utility, less any penalty on shortfall.
        error: an estimate of the grid's error in `value`, in units of utility.
        converged: whether `error` met the tolerance before the grid reached its largest size.
    """

    value: float
    error: float
    converged: bool
    problem: Problem = field(repr=False)
    programme: Programme = field(repr=False)

    @cached_property
    def strategy(self) -> TableStrategy:
        return self._follower.with_chances(self._table)

    @cached_property
    def success_rate(self) -> float:
        """The chance that the optimal strategy funds every goal, in any alternative, without ruin."""
        return float(self._follower.expect(success(self.problem.schedule)).clip(0, 1)[0])

    @cached_property
    def ruin_rate(self) -> float:
        if (self.problem.schedule.flows >= 0).all():
            return 0.0
        return float(self._follower.expect(RUIN).clip(0, 1)[0])

    @cached_property
    def goal_chances(self) -> dict[str, float]:
        return self._follower.goal_chances()

    @property
    def notes(self) -> list[str]:
        notes = list(self.problem.notes)
        if max(self.goal_chances.values()) < _CERTAIN:
            notes.append("The plan cannot succeed: no goal is within reach.")
        elif self.value > (1 - _CERTAIN) * self.problem.schedule.total_utility:
            notes.append("The plan cannot fail: every goal is safe.")
        if not self.converged:
            notes.append(f"The finest grid did not reach the tolerance; its error is about {self.error:.2g}.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        return {
            "value": self.value,
            "error": self.error,
            "converged": self.converged,
            "total_utility": self.problem.schedule.total_utility,
            "success_rate": self.success_rate,
            "ruin_rate": self.ruin_rate,
            "goal_chances": self.goal_chances,
            "notes": self.notes,
        }

    @cached_property
    def _table(self) -> TableStrategy:
        assets = self.problem.frontier.assets if self.problem.frontier else ()
        return best_table(self.problem, self.programme, assets, np.eye(len(assets)))

    @cached_property
    def _follower(self) -> Follower:
        return Follower(self.problem, self.programme.growth, self.programme.grid, table_rules(self._table))


def best_table(
    problem: Problem, programme: Programme, assets: tuple[str, ...], portfolios: Array
) -> TableStrategy:
    """A programme's decisions as a strategy, which does not yet know its chances."""
    thresholds, picks, funding = programme.decisions()
    highest = max(
        programme.grid.wealth[-1], problem.initial_wealth + problem.schedule.flows.clip(min=0).sum()
    )
    return TableStrategy(
        problem=problem,
        assets=assets,
        wealth_range=np.tile([0.0, highest], (problem.years + 1, 1)),
        portfolios=portfolios,
        thresholds=thresholds,
        picks=picks,
        funding=funding,
    )


def solve(problem: Problem, tolerance: float = DEFAULT_TOLERANCE) -> Solution:
    """The best that any strategy can do on the plan's frontier market.

    `tolerance` is the grid error to allow, as a share of the total utility plus any shortfall penalty.
    """
    growth, schedule = Growth.of(problem), problem.schedule
    if problem.downside.floor:
        raise ValueError(
            "there is no exact answer for a plan with downside.floor; "
            "use downside.shortfall_penalty in its place, or `gbwm train`"
        )
    if not 1e-6 <= tolerance <= 0.1:
        raise ValueError(f"tolerance must be from 1e-6 to 0.1, not {tolerance:g}")
    work = partial(Programme, problem, growth)
    programme, value, error = refine(problem, growth, growth.span(problem), work, Programme.value, tolerance)
    # Two grids agree about a risk that is too small for both to see.
    unseen = growth.sigma[growth.sigma < RESOLVED * programme.grid.step].max(initial=0)
    error += float(stakes(schedule) * unseen * np.sqrt(problem.years))
    value = min(max(value, 0.0 - schedule.shortfall_penalty), schedule.total_utility)
    return Solution(value, error, error <= tolerance * stakes(schedule), problem, programme)
