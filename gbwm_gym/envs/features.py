"""What an agent is told about wealth and time. Each kind of feature is a few numbers for each year."""

from dataclasses import dataclass

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.problem import Problem
from gbwm_gym.problem.books import unless_ruined
from gbwm_gym.stored import Stored

BOUND = 10.0  # no observation is larger in size
_LEAST_SHARE = 0.01  # of a need, added to the means for it so that no wealth has a finite logarithm


@dataclass(frozen=True, eq=False)
class WealthFeatures(Stored, kind="wealth_features"):
    """`slopes * wealth + offsets`, or with `scales`, `scales * log(slopes * wealth + offsets)`.

    The arrays are `(years + 1, n_features)`. A feature of time alone has no slope.
    """

    names: tuple[str, ...]
    slopes: Array
    offsets: Array
    scales: Array | None = None

    def __call__(self, year: int, wealth: Array) -> Array:
        """`(..., n_features)`; the ruined count as having nothing."""
        features = np.multiply.outer(self.slopes[year], unless_ruined(wealth)).T + self.offsets[year]
        if self.scales is None:
            return np.minimum(features, BOUND)
        return (np.log(features) * self.scales[year]).clip(-BOUND / 2, BOUND / 2)


def thesis_features(problem: Problem) -> WealthFeatures:
    """`(wealth - goal) / goal` and `(years left - years / 2) / years`.

    In a fuller plan, later contributions count as wealth, and the goal is all that remains to be paid.
    """
    schedule = problem.schedule
    inflows, outflows = schedule.present_values()
    needs = outflows + [menu.costs[-1] for menu in schedule.menus]
    needs = np.where(needs > 0, needs, needs.max() or 1)
    clock = 0.5 - np.arange(problem.years + 1) / problem.years
    slopes, offsets = np.stack([1 / needs, 0 * needs], 1), np.stack([inflows / needs - 1, clock], 1)
    return WealthFeatures(("wealth", "time_left"), slopes, offsets)


def training_features(problem: Problem, growth: float, volatility: float) -> WealthFeatures:
    """The logarithms of how well all later needs, and the next goal's, are funded; also in deviations.

    Args:
        growth: a typical portfolio's yearly real growth factor, at which needs are discounted.
        volatility: the deviation of a risky portfolio's yearly log growth.
    """
    schedule, years = problem.schedule, np.arange(problem.years + 1)
    inflows, outflows = schedule.present_values(growth)
    costs = np.array([menu.costs[-1] for menu in schedule.menus])
    goal_years = np.append([year for year in years if len(schedule.menus[year].due)], problem.years)
    next_goal = goal_years[np.searchsorted(goal_years, years, side="right").clip(max=len(goal_years) - 1)]
    wait, left = (next_goal - years).clip(min=1), (problem.years - years).clip(min=1)
    near_inflows, near_outflows = (v - v[next_goal] / growth**wait for v in (inflows, outflows))
    least = max(costs.max(), problem.initial_wealth, 1) * 1e-9

    def funding(means: Array, needs: Array, scale: Array | float) -> tuple[Array, Array, Array]:
        needs = needs.clip(min=least)
        return 1 / needs, means.clip(min=0) / needs + _LEAST_SHARE, scale + 0 * needs

    def by_year(values: Array) -> tuple[Array, Array, Array]:
        return 0 * values, np.e + 0 * values, values

    # Needs that are spread over the years leave less time to recover than one at the horizon.
    duration = (schedule.present_values(growth * 0.999)[1] - outflows) / outflows.clip(min=least) / 1e-3
    columns = {
        "wealth": funding(inflows, outflows, 1.0),
        "wealth_in_deviations": funding(inflows, outflows, 0.5 / volatility / np.sqrt(duration.clip(min=1))),
        "time_left": by_year(4 * left / problem.years - 2),
        "time_urgency": by_year(2 / np.sqrt(left)),
    }
    if schedule.has_early_goals or schedule.flows[1:].any():
        columns["wealth_in_hand"] = funding(0 * inflows, outflows, 0.5)
    if schedule.has_early_goals:
        columns["wealth_for_next_goal"] = funding(
            near_inflows, near_outflows, 0.5 / volatility / np.sqrt(wait)
        )
        columns["wealth_over_next_goal"] = funding(near_inflows, near_outflows, 1.0)
        columns["time_to_next_goal"] = by_year(2 / np.sqrt(wait))
    return WealthFeatures(
        tuple(columns), *(np.stack(part, 1) for part in zip(*columns.values(), strict=True))
    )
