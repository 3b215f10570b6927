"""The exact value of any strategy on a frontier market."""

from functools import partial

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.optimum.following import Follower, YearRule, objective, table_rules
from gbwm_gym.optimum.grid import Grid, find_bands
from gbwm_gym.optimum.growth import Growth
from gbwm_gym.optimum.programme import starting_wealth
from gbwm_gym.optimum.refinement import refine
from gbwm_gym.problem import Problem
from gbwm_gym.problem.portfolios import AllowedPortfolios
from gbwm_gym.strategies import Strategy, TableStrategy

_PROBE_STEP = 0.005  # in log wealth; a narrower band between two equal decisions goes unseen


def _probed_rule(strategy: Strategy, problem: Problem, grid: Grid, year: int) -> YearRule:
    """The bands of any strategy, found by asking it."""
    menu, n_assets = problem.schedule.menus[year], len(strategy.assets)
    holdings, allowed = problem.holdings(strategy.assets), AllowedPortfolios(problem, strategy.assets)

    def label(wealth: Array) -> Array:
        signals = strategy.signals(np.empty((len(wealth), 0, n_assets + 1)))
        weights, choice = strategy.act(year, wealth, np.tile(holdings, (len(wealth), 1)), signals)
        return menu.fund(wealth, choice)[0] * n_assets + allowed(weights).argmax(1)

    thresholds, labels = find_bands(
        label, np.unique(np.concatenate((grid.wealth, menu.costs, starting_wealth(problem).clip(min=0))))
    )
    return YearRule(thresholds, *np.divmod(labels, n_assets))


def policy_value(strategy: Strategy, problem: Problem | None = None) -> float:
    """The expected objective on a frontier market, of a strategy that decides by year and wealth alone.

    It is free of sampling noise. Any floor in the plan is ignored.
    """
    problem = strategy.problem if problem is None else problem
    growth = Growth.of(problem)
    if problem.frontier is None or strategy.assets != problem.frontier.assets:
        raise ValueError("the strategy was not made for this plan's portfolios")
    strategy.check_fits(problem)
    if strategy.memory:
        raise ValueError("the strategy reads past returns, so only simulation can give its value")
    span, measure = growth.span(problem, any_strategy=True), objective(problem.schedule)
    if isinstance(strategy, TableStrategy) and np.array_equal(
        strategy.portfolios, np.eye(len(strategy.assets))
    ):
        rules = table_rules(strategy)
    else:
        probes = growth.grid(span, _PROBE_STEP)
        rules = [_probed_rule(strategy, problem, probes, year) for year in range(problem.years)]
    work = partial(Follower, problem, growth, rules=rules)
    return refine(problem, growth, span, work, lambda follower, wealth: follower.value(measure, wealth)[0])[1]
