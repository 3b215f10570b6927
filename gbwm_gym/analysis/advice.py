"""This year's weights, trades and goals for clients, in their current money."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gbwm_gym.analysis.clients import Clients, refuse
from gbwm_gym.analysis.recent_returns import checked_past, read_recent
from gbwm_gym.arrays import Array
from gbwm_gym.problem import Problem
from gbwm_gym.problem.books import invest
from gbwm_gym.strategies import Strategy

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["Advice", "Clients", "advise", "outside_range", "read_recent"]
_CHUNK_CLIENTS = 4096  # keeps the working arrays in the cache
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Advice:
    """Money is current. Arrays have a row for each client, and assets are in the strategy's order.

    Attributes:
        weights: `(n, n_assets)` to hold for the coming year.
        amounts: `(n, n_assets)` held once the goals and the cost are paid.
        trades: `(n, n_assets)` to buy, or to sell if negative. They sum to `-(paid + cost)`.
        cost: `(n,)` of trading.
        funded: `(n, n_goals)` booleans, in the plan's order: the goals to fund now.
        paid: `(n,)` for those goals.
        chance: `(n,)` of funding this year's and all later goals without ruin; NaN if the strategy has none.
        later_chance: `(n,)` the same for later goals alone, which still count when one is passed over now.
    """

    strategy: Strategy = field(repr=False)
    clients: Clients = field(repr=False)
    weights: Array
    amounts: Array
    trades: Array
    cost: Array
    funded: Array
    paid: Array
    chance: Array
    later_chance: Array

    def to_dict(self, row: int = 0) -> dict[str, Any]:
        """One client's advice, with every goal that is due."""
        clients, problem = self.clients, self.strategy.problem
        labels, level = goal_labels(problem), float(clients.price_level[row])
        by_asset = {"weights": self.weights, "amounts": self.amounts, "trades": self.trades}
        return {
            "client": str(clients.names[row]),
            "year": int(clients.year[row]),
            "wealth": float(clients.wealth[row]),
            "price_level": level,
            **{k: dict(zip(self.strategy.assets, v[row].tolist(), strict=True)) for k, v in by_asset.items()},
            "cost": float(self.cost[row]),
            "goals": [
                {
                    "goal": labels[i],
                    "amount": problem.goals[i].amount * level,
                    "fund": bool(self.funded[row, i]),
                }
                for i in problem.schedule.menus[clients.year[row]].due
            ],
            "paid": float(self.paid[row]),
            **{k: None if np.isnan(v[row]) else float(v[row]) for k, v in self._chances.items()},
        }

    def to_table(self) -> pa.Table:
        """A row for each client, for `write_table`; its `to_pandas()` gives a DataFrame."""
        import pyarrow as pa

        clients, assets = self.clients, self.strategy.assets
        places = money_places(self.strategy.problem)
        columns = {
            "client": clients.names,
            "year": clients.year,
            "wealth": clients.wealth.round(places),
            **{
                name: pa.array(values.round(4), mask=np.isnan(values))
                for name, values in self._chances.items()
            },
            "fund": funded_names(self.strategy.problem, self.funded),
            "paid": self.paid.round(places),
            "cost": self.cost.round(places),
        }
        for kind, values in {
            "weight": self.weights.round(6),
            "trade": self.trades.round(places) + 0.0,
        }.items():
            columns |= {f"{kind}_{asset}": column for asset, column in zip(assets, values.T, strict=True)}
        return pa.table(columns)

    @property
    def _chances(self) -> dict[str, Array]:
        return {"chance": self.chance, "later_chance": self.later_chance}


def advise(strategy: Strategy, clients: Clients, recent: ArrayLike | None = None) -> Advice:
    """Advice for clients who share the market's `recent` yearly returns, `(n_years, n_series)`, oldest first.

    The series are `strategy.assets`, then inflation; `read_recent` finds them in a file by name.
    """
    problem, n = strategy.problem, len(clients)
    rule = _Informed.by(strategy, checked_past(strategy, recent)) if strategy.memory else strategy
    refuse_outside_range(strategy, clients)
    # Dividing by the price level must not leave a client who has a goal's amount a hair short of it.
    real_wealth = clients.wealth / clients.price_level * np.where(clients.price_level == 1, 1, 1 + 1e-15)
    holdings = clients.holdings
    if holdings is None:
        holdings = np.tile(problem.holdings(strategy.assets), (n, 1))
    weights, chances = np.empty((n, len(strategy.assets)), order="F"), np.empty((2, n))
    funded, real_paid = np.zeros((n, len(problem.goals)), dtype=bool), np.zeros(n)
    for year in np.flatnonzero(np.bincount(clients.year)).tolist():
        alike = np.flatnonzero(clients.year == year)
        for rows in np.array_split(alike, -(-len(alike) // _CHUNK_CLIENTS)):
            state = (year, real_wealth[rows], holdings[rows])
            weights[rows], funded[rows] = decision = rule.decide(*state)
            real_paid[rows] = decision.funded @ problem.schedule.amounts
            chances[:, rows] = _chances(rule, *state)
    holdings = weights if clients.holdings is None else holdings
    over = clients.year == problem.years
    weights[over] = holdings[over]
    paid = np.minimum(real_paid * clients.price_level, clients.wealth)
    turnover = invest(holdings, weights, 0, 0, problem.trading_cost).turnover
    cost = (clients.wealth - paid) * problem.trading_cost * turnover
    amounts = weights * (clients.wealth - paid - cost)[:, None]
    trades = amounts - holdings * clients.wealth[:, None]
    return Advice(strategy, clients, weights, amounts, trades, cost, funded, paid, *chances)


def _chances(rule: Strategy, year: int, wealth: Array, holdings: Array) -> Array:
    """`(2, n)`, with this year's goals and without."""
    try:
        chance = later = rule.chance(year, wealth, holdings)
    except ValueError:  # it does not know its chance
        return np.full((2, len(wealth)), np.nan)
    if year == rule.problem.years:
        later = np.ones(len(wealth))
    elif len(rule.problem.schedule.menus[year].due):
        signals = rule.signals(np.empty((len(wealth), 0, len(rule.assets) + 1)))
        later = rule.later_chance(year, wealth, holdings, signals)
    return np.array([chance, later])


def outside_range(strategy: Strategy, clients: Clients) -> Array:
    """`(n,)` booleans: whose wealth the strategy was not made for. At the horizon no rule is needed."""
    if strategy.wealth_range is None:
        return np.zeros(len(clients), dtype=bool)
    low, high = strategy.wealth_range[clients.year].T * clients.price_level
    outside = (clients.wealth < low * (1 - _ROUNDING)) | (clients.wealth > high * (1 + _ROUNDING))
    return outside & (clients.year < strategy.problem.years)


def refuse_outside_range(strategy: Strategy, clients: Clients) -> None:
    def cause(row: int) -> str:
        assert strategy.wealth_range is not None
        low, high = strategy.wealth_range[clients.year[row]] * clients.price_level[row]
        money = f",.{money_places(strategy.problem) - 2}f"
        return (
            f"a wealth of {clients.wealth[row]:{money}} is outside the range that the strategy was made for "
            f"in year {clients.year[row]}, {low:{money}} to {high:{money}} in current money; "
            "train on a plan nearer to this client's"
        )

    refuse(outside_range(strategy, clients), clients.place, cause)


def money_places(problem: Problem) -> int:
    """Cents, and more for a plan that counts in thousands or millions."""
    schedule = problem.schedule
    return 2 if max(problem.initial_wealth, schedule.amounts.max(), *np.abs(schedule.flows)) >= 10_000 else 4


def goal_labels(problem: Problem) -> list[str]:
    """In the plan's order. Alternatives share their label."""
    by_position = {i: label for label, group in problem.schedule.groups.items() for i in group}
    return [by_position[position] for position in range(len(problem.goals))]


def funded_names(problem: Problem, funded: Array) -> Array:
    """`(n,)` texts that list each row's goals, from `(n, n_goals)` booleans."""
    names = np.full(len(funded), "", dtype=object)
    for label, group in problem.schedule.groups.items():
        for number, position in enumerate(group, 1):
            rows = np.flatnonzero(funded[:, position])
            name = f"{label}, alternative {number}" if len(group) > 1 else label
            names[rows] = np.where(names[rows] == "", name, names[rows] + f"; {name}")
    return names


@dataclass(frozen=True, eq=False, kw_only=True)
class _Informed(Strategy):
    """A strategy that has read the market once, for all clients."""

    strategy: Strategy
    shared: Array

    @classmethod
    def by(cls, strategy: Strategy, past: Array) -> _Informed:
        shared = strategy.signals(past[None])
        return cls(problem=strategy.problem, assets=strategy.assets, strategy=strategy, shared=shared)

    def signals(self, past: Array) -> Array:
        return np.broadcast_to(self.shared, (len(past), self.shared.shape[1]))

    def act(self, year: int, wealth: Array, holdings: Array, signals: Array) -> tuple[Array, Array]:
        return self.strategy.act(year, wealth, holdings, signals)

    def later_chance(self, year: int, wealth: Array, holdings: Array, signals: Array) -> Array:
        return self.strategy.later_chance(year, wealth, holdings, signals)
