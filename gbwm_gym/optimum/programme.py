"""The dynamic programme on one grid: the best expected objective by year and wealth, and how to get it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.funding import FundingRule, best_funding
from gbwm_gym.optimum.grid import MAX_JUMPS, Curve, Grid, find_bands
from gbwm_gym.optimum.growth import Expectations, Growth
from gbwm_gym.problem import Problem
from gbwm_gym.problem.schedule import Menu, Schedule

TIE = 1e-9  # values closer than this share of the stakes are equal; FFT noise is far smaller
_CHUNK_VALUES = 2**15
_MOST_BREAKS = 8192
Later = Callable[[Array], Array]


def stakes(schedule: Schedule) -> float:
    """The gap between the best and the worst objective."""
    return schedule.total_utility + schedule.shortfall_penalty


def starting_wealth(problem: Problem) -> Array:
    """`(1,)`: today's wealth after today's cash flow."""
    return np.array([problem.initial_wealth + problem.schedule.flows[0]])


def final_value(schedule: Schedule, wealth: Array) -> Array:
    """The objective earned at the horizon. Negative wealth is ruin."""
    menu = schedule.menus[-1]
    utility = menu.utilities[menu.best_affordable(wealth)] * (wealth >= 0)
    return utility - schedule.shortfall_penalty * schedule.shortfall(wealth)


def final_curve(schedule: Schedule, grid: Grid) -> Curve:
    """The objective by wealth before the horizon's cash flow."""
    return grid.tabulate(partial(final_value, schedule), schedule.menus[-1].costs, schedule.flows[-1])


def fund_best(menu: Menu, later: Later, wealth: Array) -> tuple[Array, Array]:
    """`best_funding` for any wealth, in pieces that fit the cache. Negative wealth counts as zero."""
    wealth = np.maximum(wealth, 0)
    if len(menu.costs) == 1:
        return np.zeros(len(wealth), dtype=np.intp), menu.utilities[0] + later(wealth)
    rows = _CHUNK_VALUES // len(menu.costs)
    parts = [best_funding(menu, wealth[i : i + rows], later) for i in range(0, len(wealth), rows)]
    choices, values = zip(*parts, strict=True)
    return np.concatenate(choices), np.concatenate(values)


def funded_value(schedule: Schedule, year: int, later: Later, wealth: Array) -> Array:
    """The objective from `year` on, by wealth after its cash flow, with the best goals funded."""
    return np.where(
        wealth >= 0, fund_best(schedule.menus[year], later, wealth)[1], -schedule.shortfall_penalty
    )


def arrival_curve(schedule: Schedule, year: int, later: Curve) -> Curve:
    """The objective by wealth before the year's cash flow, given that by wealth left after its goals."""
    menu, flow = schedule.menus[year], schedule.flows[year]
    if not flow and not len(menu.due):
        return later
    return later.grid.tabulate(
        partial(funded_value, schedule, year, later), funding_breaks(menu, later), flow
    )


def funding_breaks(menu: Menu, later: Curve) -> Array:
    """The wealths at which a set of goals becomes affordable, or leaves enough to reach a jump."""
    return (menu.costs[:, None] + np.concatenate(([0.0], later.breaks))).ravel()


def funding_bands(menu: Menu, later: Curve) -> tuple[Array, Array]:
    """One year's thresholds and choices for a `FundingRule`. A tie goes to the goal in hand."""
    if len(menu.costs) == 1:
        return np.empty(0), np.zeros(1, dtype=np.intp)
    samples = np.unique(np.concatenate((later.grid.wealth, funding_breaks(menu, later))))
    return find_bands(
        lambda wealth: fund_best(menu, lambda left: (1 - TIE) * later(left), wealth)[0], samples
    )


class Programme:
    """Backward induction over wealth.

    Attributes:
        arrivals: for the years 1 to the horizon, the best objective by wealth before the year's cash flow.
    """

    def __init__(self, problem: Problem, growth: Growth, grid: Grid) -> None:
        self.schedule, self.growth, self.grid = problem.schedule, growth, grid
        self.expectations = Expectations(growth, grid)
        self.arrivals = {problem.years: final_curve(self.schedule, grid)}
        for year in range(problem.years - 1, 0, -1):
            self.arrivals[year] = arrival_curve(
                self.schedule, year, self._best(year, self.by_portfolio(year))
            )
        self._first_year = self.by_portfolio(0)

    def by_portfolio(self, year: int) -> Curve:
        """The later years' objective `(n_portfolios, ...)` by wealth left, holding each one for a year."""
        return self.expectations[year](self.arrivals[year + 1])

    def value(self, wealth: Array) -> Array:
        """The best expected objective by today's wealth, after today's cash flow."""
        return funded_value(self.schedule, 0, lambda left: self._first_year(left).max(0), wealth)

    def decisions(self) -> tuple[tuple[Array, ...], tuple[Array, ...], FundingRule]:
        """Each year's thresholds of wealth left, the best portfolios between them, and the funding rule."""
        bands, funding = [], []
        for year in reversed(range(self.schedule.years)):
            expected = self.by_portfolio(year)
            samples = np.unique(np.concatenate((self.grid.wealth, expected.breaks)))
            bands.append(find_bands(partial(self._pick, year, expected), samples))
            funding.append(funding_bands(self.schedule.menus[year], self._best(year, expected)))
        thresholds, picks = zip(*reversed(bands), strict=True)
        return thresholds, picks, FundingRule(*zip(*reversed(funding), strict=True))

    def _best(self, year: int, expected: Curve) -> Curve:
        if not len(expected.breaks):
            return Curve(self.grid, expected.values.max(0))
        most = min(MAX_JUMPS, _MOST_BREAKS // len(self.schedule.menus[year].costs))
        return self.grid.tabulate(lambda left: expected(left).max(0), expected.breaks, most=most)

    def _pick(self, year: int, expected: Curve, left: Array) -> Array:
        """The best portfolio. Among equals, the safest if all is won, and else the fastest growing."""
        schedule, drift, sigma = self.schedule, self.growth.drift[year], self.growth.sigma[year]
        tie = TIE * stakes(schedule)
        everything = sum(menu.utilities[-1] for menu in schedule.menus[year + 1 :])
        values = np.minimum(expected(left), everything)
        best = values.max(0)
        equal = values >= best - tie
        safest, fastest = np.lexsort((-drift, sigma)), np.lexsort((sigma, -drift))
        won = best >= everything - 1000 * tie
        return np.where(won, safest[equal[safest].argmax(0)], fastest[equal[fastest].argmax(0)])
