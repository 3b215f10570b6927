"""The protocol that baselines, dynamic programmes and trained networks share."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gbwm_gym.arrays import Array
from gbwm_gym.files import PathLike
from gbwm_gym.forecasts.protocol import Forecaster
from gbwm_gym.markets import Scenarios
from gbwm_gym.problem import Problem
from gbwm_gym.problem.portfolios import AllowedPortfolios
from gbwm_gym.stored import Stored
from gbwm_gym.strategies.archive import read_archive, write_archive


class Decision(NamedTuple):
    weights: Array  # (n, n_assets), to hold for the coming year
    funded: Array  # (n, n_goals) booleans, in the plan's order


@dataclass(frozen=True, eq=False, kw_only=True)
class Record(Stored, kind="record"):
    """How a trained strategy came about."""

    method: str
    seed: int
    versions: dict[str, str]
    data_digest: str  # of the scenarios, as the plan uses them
    drawn: bool  # whether they were drawn from the plan's market, with `seed`
    split_sizes: tuple[int, int, int]  # of `scenarios.split(seed)`
    seen: Array  # signatures of the scenarios that training or validation saw
    typical_wealth: Array  # (years + 1,) the median path, after each cash flow
    curve: dict[str, Array]  # seconds, steps, utility and success_rate at each validation
    baselines: dict[str, Strategy]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Strategy(Stored):
    """A rule that picks weights and funds goals.

    Subclasses implement `act`. Those that read the market also implement `signals` and `signals_along`.

    Attributes:
        wealth_range: `(years + 1, 2)`, the lowest and highest wealth that it was made for in each year.
    """

    problem: Problem = field(repr=False)
    assets: tuple[str, ...]
    wealth_range: Array | None = field(default=None, repr=False)
    record: Record | None = field(default=None, repr=False)

    def act(self, year: int, wealth: Array, holdings: Array, signals: Array) -> tuple[Array, Array]:
        """Allowed weights `(n, n_assets)` and a choice `(n,)` from the year's menu, for `year < years`."""
        raise NotImplementedError

    def later_chance(self, year: int, wealth: Array, holdings: Array, signals: Array) -> Array:
        """The chance `(n,)` of funding every goal after `year < years`; the arguments are `act`'s."""
        raise ValueError("this strategy does not know its chance of success")

    @property
    def memory(self) -> int:
        """How many recent years of returns it reads."""
        return 0

    def signals(self, past: Array) -> Array:
        """What it takes from the past, `(n, n_signals)`."""
        return np.empty((len(past), 0))

    def signals_along(self, scenarios: Scenarios) -> Array:
        """`signals` for every year at once, `(n_scenarios, n_years + 1, n_signals)`."""
        return np.empty((len(scenarios), scenarios.n_years + 1, 0))

    @cached_property
    def allowed(self) -> AllowedPortfolios:
        return AllowedPortfolios(self.problem, self.assets)

    def decide(
        self, year: int, wealth: ArrayLike, holdings: ArrayLike | None = None, past: ArrayLike | None = None
    ) -> Decision:
        """This year's weights and goals for a batch of investors.

        Args:
            year: the years gone by. At the horizon the weights stay and the best affordable goals are funded.
            wealth: `(n,)` in year-0 money, after the year's cash flow and before its goals.
            holdings: `(n, n_assets)` weights; the plan's initial ones unless given.
            past: `(n, n_years_seen, n_assets + 1)` nominal returns, oldest first, with inflation last.
        """
        wealth, holdings, past = self._checked(year, wealth, holdings, past)
        menu = self.problem.schedule.menus[year]
        if year == self.problem.years:
            weights, choice = self.allowed(holdings), menu.best_affordable(wealth)
        else:
            weights, choice = self.act(year, wealth, holdings, self.signals(past))
        funded = np.zeros((len(wealth), len(self.problem.goals)), dtype=bool)
        funded[:, menu.due] = menu.funded[menu.fund(wealth, choice)[0]] & (wealth >= 0)[:, None]
        return Decision(weights, funded)

    def chance(
        self, year: int, wealth: ArrayLike, holdings: ArrayLike | None = None, past: ArrayLike | None = None
    ) -> Array:
        """The chance `(n,)` of funding this year's goals and all later ones without ruin, as in `decide`."""
        wealth, holdings, past = self._checked(year, wealth, holdings, past)
        menu = self.problem.schedule.menus[year]
        if year == self.problem.years:
            return 1.0 * (menu.complete[menu.best_affordable(wealth)] & (wealth >= 0))
        state = (year, wealth, holdings, self.signals(past))
        choice = menu.fund(wealth, self.act(*state)[1])[0] if len(menu.costs) > 1 else 0
        return self.later_chance(*state) * (menu.complete[choice] & (wealth >= 0))

    def check_fits(self, problem: Problem) -> None:
        """Refuse a plan in which this strategy's choices would mean something else."""
        own = self.problem
        chooses = own.schedule.has_early_goals or problem.schedule.has_early_goals
        if own.years != problem.years or (own.goals != problem.goals and chooses):
            raise ValueError("the strategy was made for a plan with another horizon or other goals")

    def save(self, path: PathLike) -> None:
        """Write the strategy atomically. The file holds JSON and plain arrays, and no code."""
        write_archive(path, self)

    @staticmethod
    def load(path: PathLike, forecaster: Forecaster | None = None) -> Strategy:
        """Read a saved strategy. Pass `forecaster` if it was trained with one of your own."""
        return read_archive(path, forecaster)

    def _checked(self, year: int, wealth: Any, holdings: Any, past: Any) -> tuple[Array, Array, Array]:
        if not isinstance(year, int | np.integer) or not 0 <= year <= self.problem.years:
            raise ValueError(f"year must be a whole number from 0 to {self.problem.years}, not {year!r}")
        wealth = np.atleast_1d(np.asarray(wealth, dtype=float))
        n, n_assets = len(wealth), len(self.assets)
        holdings = np.asarray(self.problem.holdings(self.assets) if holdings is None else holdings, float)
        past = np.asarray([] if past is None else past, dtype=float)
        if not past.size:
            past = np.empty((n, 0, n_assets + 1))
        if wealth.ndim != 1:
            raise ValueError(f"wealth must have the shape (n,), not {wealth.shape}")
        if holdings.shape not in ((n_assets,), (n, n_assets)):
            raise ValueError(f"holdings must have the shape ({n}, {n_assets}), not {holdings.shape}")
        if past.ndim != 3 or past.shape[::2] != (n, n_assets + 1):
            raise ValueError(f"past must have the shape ({n}, years, {n_assets + 1}), not {past.shape}")
        for name, values in {"wealth": wealth, "holdings": holdings, "past": past}.items():
            if not np.isfinite(values).all():
                raise ValueError(f"{name} holds NaN or infinity")
        if (holdings < -1e-6).any() or (np.abs(holdings.sum(-1) - 1) > 0.01).any():
            raise ValueError("holdings must be weights that are not negative and sum to 1")
        if (past < -1).any():
            raise ValueError("past holds a return below -100%; give fractions, not percentages")
        return wealth, np.broadcast_to(holdings, (n, n_assets)), past
