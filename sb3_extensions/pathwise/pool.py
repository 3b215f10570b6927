"""Paths laid out for quick sampling."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets import Scenarios
from gbwm_gym.markets.fitted_model import paths_like
from gbwm_gym.strategies import Strategy

_MOST_VALUES = 96_000_000  # of the scenarios, and again of the extra paths
_MOST_EXTRA = 48_000
_CHUNK_PATHS = 16_000
Source: TypeAlias = Literal["given", "extra", "mix"]


class PathSample(NamedTuple):
    """Each is `(years, width, n_paths)`."""

    returns: Array
    surprises: Array  # parts of the assets' returns that average zero whatever is known a year before
    signals: Array


class PathPool:
    """Scenarios with a strategy's signals, and perhaps extra paths from a model fitted to them.

    For a strategy that reads no signals, years are drawn apart from each other, which gives new paths.
    """

    def __init__(
        self, strategy: Strategy, scenarios: Scenarios, rng: np.random.Generator, keep_order: bool = False
    ) -> None:
        self.strategy, self.rng = strategy, rng
        self.n_signals = strategy.signals_along(scenarios[:1]).shape[-1]
        self.ordered = keep_order or self.n_signals > 0
        width = 2 * len(scenarios.series) + self.n_signals
        self.capacity = max(_MOST_VALUES // (width * scenarios.n_years), 12_000)
        self.scenarios = scenarios[rng.permutation(len(scenarios))[: self.capacity]]
        future = self.scenarios.future
        surprises = (
            0 * future if self.ordered else (1 + future) / (1 + future.mean(axis=0)).clip(min=1e-9) - 1
        )
        self.given = self._table(self.scenarios, surprises)
        self.extra: Array | None = None

    def add_extra_paths(self, effort: float) -> None:
        n_paths = min(max(int(_MOST_EXTRA * min(effort, 1)), 4096), self.capacity)
        n_chunks = -(-n_paths // _CHUNK_PATHS)
        chunks = (paths_like(self.scenarios, n_paths // n_chunks, self.rng) for _ in range(n_chunks))
        self.extra = np.concatenate([self._table(*chunk) for chunk in chunks], axis=2)

    def sample(self, n: int, source: Source = "given") -> PathSample:
        """`n` paths, an even number. Of a mix, the first half are given paths and the rest are extra."""
        extra = self.given if self.extra is None else self.extra
        tables = {"given": [self.given] * 2, "extra": [extra] * 2, "mix": [self.given, extra]}[source]
        paths = np.empty((*self.given.shape[:2], n), dtype=np.float32)
        for table, half in zip(tables, np.split(paths, 2, axis=2), strict=True):
            years, _, n_paths = table.shape
            # The paths are in random order, so a run of them is a fair sample, and is quick to copy.
            firsts = np.broadcast_to(self.rng.integers(n_paths, size=1 if self.ordered else years), years)
            for year, first in enumerate(firsts):
                if first + n // 2 <= n_paths:
                    half[year] = table[year, :, first : first + n // 2]
                else:
                    half[year] = table[year].take(np.arange(first, first + n // 2) % n_paths, axis=1)
        n_series = len(self.scenarios.series)
        return PathSample(*np.split(paths, [n_series, 2 * n_series - 1], axis=1))

    def _table(self, scenarios: Scenarios, surprises: Array) -> Array:
        parts = [scenarios.future, surprises[..., :-1], self.strategy.signals_along(scenarios)[:, :-1]]
        table = np.empty(
            (scenarios.n_years, sum(part.shape[2] for part in parts), len(scenarios)), np.float32
        )
        for year in range(scenarios.n_years):
            np.concatenate([part[:, year].T for part in parts], out=table[year])
        return table
