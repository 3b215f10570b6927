"""What a given strategy achieves, by the programme's backward recursion in place of simulation."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.optimum.grid import NO_BREAKS, Curve, Grid
from gbwm_gym.optimum.growth import Expectations, Growth
from gbwm_gym.optimum.programme import final_value, starting_wealth
from gbwm_gym.problem import Problem
from gbwm_gym.problem.schedule import Schedule
from gbwm_gym.strategies import TableStrategy

_CHANCE_STEP = 0.008  # of the saved table of chances, in log wealth
_BATCH_VALUES = 2**21  # goals x portfolios x nodes


@dataclass(frozen=True, eq=False)
class YearRule:
    """A year's choice of goals and its portfolio, in each band of wealth before goals.

    A rule that draws its portfolio has `probabilities`, `(n, n_portfolios)` by wealth left, and no `picks`.
    """

    thresholds: Array
    choices: Array
    picks: Array | None = None
    probabilities: Callable[[Array], Array] | None = None


@dataclass(frozen=True, eq=False)
class Measure:
    """Quantities `(n_measures, ...)` whose expectation is wanted.

    `final` gives them by final wealth, negative for ruin. `earlier(year, choice, later)` gives them from
    that year on, by its choice of goals and their expectation over the later years.
    """

    final: Callable[[Array], Array]
    earlier: Callable[[int, Array, Array], Array]


def objective(schedule: Schedule) -> Measure:
    return Measure(
        lambda wealth: final_value(schedule, wealth)[None],
        lambda year, choice, later: later + schedule.menus[year].utilities[choice],
    )


def success(schedule: Schedule) -> Measure:
    last = schedule.menus[-1]
    return Measure(
        lambda wealth: 1.0 * (last.complete[last.best_affordable(wealth)] & (wealth >= 0))[None],
        lambda year, choice, later: later * schedule.menus[year].complete[choice],
    )


RUIN = Measure(lambda wealth: 1.0 * (wealth < 0)[None], lambda year, choice, later: later)


class Follower:
    """Follows one rule for each year before the horizon."""

    def __init__(self, problem: Problem, growth: Growth, grid: Grid, rules: Sequence[YearRule]) -> None:
        self.problem, self.schedule, self.grid, self.rules = problem, problem.schedule, grid, rules
        self.expectations = Expectations(growth, grid)

    def expect(self, measure: Measure, last_year: int | None = None) -> Array:
        """The expectation `(n_measures,)` today, of a measure that is zero after `last_year` if given."""
        return self.value(measure, starting_wealth(self.problem), last_year)[:, 0]

    def value(self, measure: Measure, wealth: Array, last_year: int | None = None) -> Array:
        """The same `(n_measures, n)`, by today's wealth after today's cash flow."""
        year, expected = deque(self.walk(measure, last_year), maxlen=1).pop()
        return self._from_year(measure, year, expected, wealth)

    def walk(self, measure: Measure, last_year: int | None = None) -> Iterator[tuple[int, Curve]]:
        """Backwards, each year with the later measure `(n_measures, n_portfolios, ...)` by wealth left."""
        schedule = self.schedule
        arrival = self.grid.tabulate(measure.final, schedule.menus[-1].costs, schedule.flows[-1])
        for year in reversed(
            range(schedule.years if last_year is None else min(last_year + 1, schedule.years))
        ):
            expected = self.expectations[year](arrival)
            yield year, expected
            rule = self.rules[year]
            costs = schedule.menus[year].costs[np.unique(rule.choices)]
            breaks = np.concatenate(([0.0], rule.thresholds, (costs[:, None] + expected.breaks).ravel()))
            function = partial(self._from_year, measure, year, expected)
            arrival = self.grid.tabulate(function, breaks, schedule.flows[year])

    def goal_chances(self) -> dict[str, float]:
        """By each goal's label, the chance that it is funded in any of its alternatives."""
        groups, goals = self.schedule.groups, self.problem.goals
        labels = sorted(groups, key=lambda label: goals[groups[label][0]].year)
        size = max(_BATCH_VALUES // self.expectations.growth.drift.shape[1] // self.grid.size, 1)
        chances: dict[str, float] = {}
        for batch in (labels[i : i + size] for i in range(0, len(labels), size)):
            measure = _goals(self.schedule, [groups[label] for label in batch])
            expected = self.expect(measure, last_year=goals[groups[batch[-1]][0]].year)
            chances.update(zip(batch, expected.clip(0, 1).tolist(), strict=True))
        return {label: chances[label] for label in groups}

    def with_chances(self, table: TableStrategy) -> TableStrategy:
        """The table that the rules came from, knowing its chance of success by year and wealth."""
        stride = max(int(_CHANCE_STEP / self.grid.step), 1)
        wealth = np.concatenate(([0.0], self.grid.wealth[1::stride]))
        chances = np.empty((self.schedule.years, len(wealth)), dtype=np.float32)
        for year, expected in self.walk(success(self.schedule)):
            pick = table.pick(year, wealth)
            chance = expected(wealth, pick) if table.seed is None else (expected(wealth) * pick.T).sum(1)
            chances[year] = chance[0].clip(0, 1).round(4)  # flat stretches then compress
        return replace(table, chance_wealth=wealth, chances=chances)

    def _from_year(self, measure: Measure, year: int, expected: Curve, wealth: Array) -> Array:
        rule = self.rules[year]
        band = rule.thresholds.searchsorted(wealth, side="right")
        choice = rule.choices[band]
        left = np.maximum(wealth - self.schedule.menus[year].costs[choice], 0)
        if rule.probabilities is not None:
            later = (expected(left) * rule.probabilities(left).T).sum(1)
        else:
            later = expected(left, rule.picks[band] if rule.picks is not None else None)
        return np.where(wealth >= 0, measure.earlier(year, choice, later), measure.final(np.array([-1.0])))


def _goals(schedule: Schedule, groups: Sequence[list[int]]) -> Measure:
    """Whether each of these groups of alternatives is funded."""
    members = np.zeros((len(groups), len(schedule.amounts)), dtype=bool)
    for row, group in enumerate(groups):
        members[row, group] = True
    funded = [1.0 * (members[:, menu.due] @ menu.funded.T) for menu in schedule.menus]
    return Measure(
        lambda wealth: funded[-1][:, schedule.menus[-1].best_affordable(wealth)] * (wealth >= 0),
        lambda year, choice, later: later + funded[year][:, choice],
    )


def table_rules(table: TableStrategy) -> list[YearRule]:
    """A table's decisions by wealth before goals."""
    rules = []
    for year, menu in enumerate(table.problem.schedule.menus[:-1]):
        changes = np.concatenate((menu.costs, table.funding.thresholds[year]))
        costs = menu.costs[np.unique(table.fund(year, changes)[0])]
        switches = (costs[:, None] + table.thresholds[year]).ravel() if table.seed is None else NO_BREAKS
        starts = np.unique(np.concatenate((changes, switches)))
        choices, left = table.fund(year, np.append((starts[1:] + starts[:-1]) / 2, 2 * starts[-1] + 1))
        if table.seed is not None:
            rules.append(YearRule(starts[1:], choices, probabilities=partial(table.pick, year)))
            continue
        picks = table.pick(year, left)
        new = np.append(True, (choices[1:] != choices[:-1]) | (picks[1:] != picks[:-1]))
        rules.append(YearRule(starts[new][1:], choices[new], picks[new]))
    return rules
