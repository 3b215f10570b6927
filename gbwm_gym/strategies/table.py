"""Strategies that look their decisions up by year and wealth."""

import zlib
from dataclasses import dataclass

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.funding import FundingRule
from gbwm_gym.markets import Scenarios
from gbwm_gym.strategies.base import Strategy


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TableStrategy(Strategy, kind="table"):
    """Funds goals by `funding`, then holds the portfolio of the band in which the wealth left lies.

    Attributes:
        portfolios: `(n_portfolios, n_assets)` allowed weights.
        thresholds: for each year before the horizon, the rising wealths that start a new band.
        picks: for each such year, each band's portfolio `(n_bands,)`, where `n_bands` is one more than
            there are thresholds. With a `seed`, each band's probabilities `(n_bands, n_portfolios)`.
        chance_wealth: `(n_nodes,)` rising wealths left after goals, at which `chances` are known.
        chances: `(years, n_nodes)`, the chance of funding every later goal without ruin.
        seed: makes the strategy draw its portfolio. A draw is fixed by the seed, the year, the wealth and
            the scenario's id (in `decide`, the row's position).
    """

    portfolios: Array
    thresholds: tuple[Array, ...]
    picks: tuple[Array, ...]
    funding: FundingRule
    chance_wealth: Array | None = None
    chances: Array | None = None
    seed: int | None = None

    def act(self, year: int, wealth: Array, holdings: Array, signals: Array) -> tuple[Array, Array]:
        choice, left = self.fund(year, wealth)
        pick = self.pick(year, left)
        if self.seed is not None:
            draws = _uniform(self.seed, year, signals[:, 0], wealth.astype(np.float32).view(np.uint32))
            cumulative = pick.cumsum(1, dtype=float)
            pick = (cumulative[:, :-1] <= draws[:, None] * cumulative[:, -1:]).sum(1)
        return self.portfolios[pick], choice

    def fund(self, year: int, wealth: Array) -> tuple[Array, Array]:
        """The affordable choice `(n,)` from the year's menu, and the wealth that it leaves."""
        return self.problem.schedule.menus[year].fund(wealth, self.funding.choose(year, wealth))[:2]

    def pick(self, year: int, left: Array) -> Array:
        """The entry of `picks` for each wealth left after goals."""
        return self.picks[year][self.thresholds[year].searchsorted(left, side="right")]

    def later_chance(self, year: int, wealth: Array, holdings: Array, signals: Array) -> Array:
        if self.chances is None or self.chance_wealth is None:
            return super().later_chance(year, wealth, holdings, signals)
        return np.interp(self.fund(year, wealth)[1], self.chance_wealth, self.chances[year], left=0)

    def signals(self, past: Array) -> Array:
        if self.seed is None:
            return super().signals(past)
        return np.arange(len(past), dtype=float)[:, None]

    def signals_along(self, scenarios: Scenarios) -> Array:
        if self.seed is None:
            return super().signals_along(scenarios)
        # Ids, unlike positions, tell rows apart across the chunks of a simulation.
        keys = np.array([zlib.crc32(str(label).encode()) for label in scenarios.ids.tolist()], dtype=float)
        return np.broadcast_to(keys[:, None, None], (len(keys), scenarios.n_years + 1, 1))


def _uniform(*keys: int | Array) -> Array:
    """Draws in [0, 1) that are a function of whole-number keys, by SplitMix64's mixing."""
    state = np.zeros(1, dtype=np.uint64)
    for key in keys:
        state = state + np.asarray(key).astype(np.uint64) + 0x9E3779B97F4A7C15
        state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
        state = (state ^ (state >> 27)) * 0x94D049BB133111EB
        state ^= state >> 31
    return (state >> 11) * 2.0**-53
