"""Following a strategy through scenarios."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets import Scenarios
from gbwm_gym.problem import Problem
from gbwm_gym.problem.books import invest, receive
from gbwm_gym.problem.portfolios import AllowedPortfolios
from gbwm_gym.strategies.base import Strategy

CHUNK_PATHS = 4096  # bounds memory, and keeps a year's arrays in the cache
_Rule = Callable[[int, Array, Array], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Paths:
    """What happened on each path."""

    wealth: Array  # (n, years + 1) real, after the year's cash flow and before its goals; 0 once ruined
    funded: Array  # (n, n_goals) booleans
    ruined: Array  # (n,) booleans
    unpaid: Array  # (n,) the withdrawals that ruin left unpaid
    returns: Array  # (n, years) nominal, after costs
    turnover: Array  # (n,) bought plus sold in an average year, as a share of wealth
    weights: Array  # (n, years, n_assets) if asked for, else empty

    @classmethod
    def joined(cls, parts: "list[Paths]") -> "Paths":
        return cls(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)))


def simulate(
    strategy: Any,
    problem: Problem,
    scenarios: Scenarios,
    *,
    keep_weights: bool = False,
    start_year: int = 0,
    wealth: Array | float | None = None,
    holdings: Array | None = None,
) -> Paths:
    """Run a `Strategy`, or any object with its `decide`, on scenarios from `scenarios_for`.

    The plan's limits bind whatever the strategy asks for. To start elsewhere than the plan does, give
    `start_year`, `wealth` (after that year's cash flow) and `holdings`; earlier years are left at zero.
    """
    if wealth is None:
        wealth = receive(np.float64(problem.initial_wealth), problem.schedule.flows[0])
    if holdings is None:
        holdings = problem.holdings(scenarios.assets)
    wealth = np.broadcast_to(np.asarray(wealth, dtype=float), len(scenarios))
    holdings = np.broadcast_to(holdings, (len(scenarios), len(scenarios.assets)))
    chunks = []
    for first in range(0, len(scenarios), CHUNK_PATHS):
        rows = slice(first, first + CHUNK_PATHS)
        part = scenarios[rows]
        rule = _rule(strategy, problem, part)
        chunks.append(_run(rule, problem, part, start_year, wealth[rows], holdings[rows], keep_weights))
    return Paths.joined(chunks)


def _rule(strategy: Any, problem: Problem, scenarios: Scenarios) -> _Rule:
    """A function from year, wealth and holdings to weights and the year's goals `(n, n_due)` to fund."""
    allowed, menus = AllowedPortfolios(problem, scenarios.assets), problem.schedule.menus
    if isinstance(strategy, Strategy) and type(strategy).decide is Strategy.decide:
        own = strategy.problem
        strategy.check_fits(problem)
        same_portfolios = (own.limits, own.frontier) == (problem.limits, problem.frontier)
        signals = strategy.signals_along(scenarios)

        def act(year: int, wealth: Array, holdings: Array) -> tuple[Array, Array]:
            weights, choice = strategy.act(year, wealth, holdings, signals[:, year])
            funded = menus[year].funded[menus[year].fund(wealth, choice)[0]]
            return weights if same_portfolios else allowed(weights), funded

        return act

    def decide(year: int, wealth: Array, holdings: Array) -> tuple[Array, Array]:
        past = scenarios.past(year)
        decision = strategy.decide(year=year, wealth=wealth.clip(min=0), holdings=holdings, past=past)
        weights = allowed(np.broadcast_to(decision.weights, holdings.shape))
        if not len(due := menus[year].due):
            return weights, np.zeros((len(wealth), 0), dtype=bool)
        funded = np.asarray(decision.funded, dtype=bool)
        if any((funded[:, group].sum(1) > 1).any() for group in problem.schedule.groups.values()):
            raise ValueError(f"in year {year} the strategy funds two alternatives of one goal")
        return weights, funded[:, due] & (funded[:, due] @ problem.schedule.amounts[due] <= wealth)[:, None]

    return decide


def _run(
    rule: _Rule,
    problem: Problem,
    scenarios: Scenarios,
    start_year: int,
    wealth: Array,
    holdings: Array,
    keep_weights: bool,
) -> Paths:
    n, years, schedule = len(scenarios), problem.years, problem.schedule
    wealths, returns, turnover = np.zeros((years + 1, n)), np.zeros((years, n)), np.zeros(n)
    all_weights = np.zeros((n, years if keep_weights else 0, holdings.shape[1]), dtype=np.float32)
    funded = np.zeros((n, len(problem.goals)), dtype=bool)
    unpaid = (-wealth).clip(min=0)
    for year in range(start_year, years):
        wealths[year], due = wealth, schedule.menus[year].due
        weights, chosen = rule(year, wealth, holdings)
        if len(due):
            solvent = wealth >= 0
            funded[:, due] = chosen & solvent[:, None]
            wealth = np.where(solvent, (wealth - chosen @ schedule.amounts[due]).clip(min=0), wealth)
        # Sums over a few assets are far quicker when each asset's values lie together.
        market, weights = np.asfortranarray(scenarios.future[:, year]), np.asfortranarray(weights)
        invested = invest(holdings, weights, market[:, :-1], market[:, -1], problem.trading_cost)
        wealth, flow = wealth * invested.growth, schedule.flows[year + 1]
        if flow < 0:
            unpaid += (-flow - wealth.clip(min=0)).clip(min=0)
        wealth, holdings = receive(wealth, flow), invested.holdings
        returns[year] = invested.gross_return - 1
        turnover += invested.turnover / (years - start_year)
        if keep_weights:
            all_weights[:, year] = weights
    wealths[years], last = wealth, schedule.menus[years]
    funded[:, last.due] = last.funded[last.best_affordable(wealth)] & (wealth >= 0)[:, None]
    return Paths(wealths.T.clip(min=0), funded, wealth < 0, unpaid, returns.T, turnover, all_weights)
