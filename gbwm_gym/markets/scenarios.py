"""A set of market scenarios."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.files import PathLike
from gbwm_gym.sizes import check_market_size

if TYPE_CHECKING:
    import pandas as pd

INFLATION = "inflation"
FEWEST_TO_SPLIT = 20
_STRATUM = np.repeat([0, 1, 2], [14, 3, 3])  # 70/15/15


class Split(NamedTuple):
    train: Scenarios
    validation: Scenarios
    test: Scenarios


@dataclass(frozen=True, eq=False)
class Scenarios:
    """Nominal simple yearly returns as fractions. The array is frozen, not copied.

    Attributes:
        returns: `(n_scenarios, n_past + n_years, n_series)`; year 1 is at position `n_past`.
        series: the assets' names, then `inflation` if there is such a series.
        n_past: how many years up to year 0 there are, for forecasters to read.
        ids: each scenario's label; 1, 2, 3... unless given.
        checked: the caller has proved every value finite and above -1, which saves two passes.
    """

    returns: Array = field(repr=False)
    series: tuple[str, ...]
    n_past: int = 0
    ids: Array = field(default=None, repr=False)  # type: ignore[arg-type]
    checked: InitVar[bool] = False

    def __post_init__(self, checked: bool) -> None:
        returns, series = np.asarray(self.returns, dtype=float), tuple(self.series)
        if returns.ndim != 3 or returns.shape[2] != len(series):
            raise ValueError(f"returns must be (scenarios, years, {len(series)} series), not {returns.shape}")
        if repeated := [name for name in series if series.count(name) > 1]:
            raise ValueError(f"the series {repeated[0]!r} appears twice")
        if not len(returns) or not 0 <= self.n_past < returns.shape[1]:
            raise ValueError("there are no scenarios with a year after year 0")
        check_market_size(*returns.shape)
        if INFLATION in series[:-1]:
            order = np.argsort([name == INFLATION for name in series], kind="stable")
            returns, series = returns[..., order], tuple(series[position] for position in order)
        returns = returns.view()
        returns.flags.writeable = False
        ids = np.arange(1, len(returns) + 1) if self.ids is None else np.asarray(self.ids)
        self.__dict__.update(returns=returns, series=series, ids=ids)
        if not checked:
            self._check_values()

    @classmethod
    def read(
        cls,
        source: PathLike | Mapping[str, PathLike],
        values: str | Mapping[str, str] | None = None,
        steps_per_year: int | None = None,
        sheet: str | Mapping[str, str] | None = None,
        **options: Any,
    ) -> Scenarios:
        """Read a long table, or a mapping from series name to a wide file. See docs/files.md."""
        from gbwm_gym.markets.scenario_files import read_scenarios

        return read_scenarios(source, values=values, steps_per_year=steps_per_year, sheet=sheet, **options)

    def to_frame(self) -> pd.DataFrame:
        """The long table: `scenario`, `year` and one column for each series."""
        import pandas as pd

        years = np.arange(1 - self.n_past, self.n_years + 1)
        table = pd.DataFrame(self.returns.reshape(-1, len(self.series)), columns=list(self.series), copy=True)
        table.insert(0, "year", np.tile(years, len(self)))
        table.insert(0, "scenario", np.repeat(self.ids, len(years)))
        return table

    def __len__(self) -> int:
        return len(self.returns)

    def __getitem__(self, positions: slice | Array) -> Self:
        return replace(self, returns=self.returns[positions], ids=self.ids[positions])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # gymnasium.make copies its arguments

    @property
    def assets(self) -> tuple[str, ...]:
        return tuple(name for name in self.series if name != INFLATION)

    @property
    def n_years(self) -> int:
        return self.returns.shape[1] - self.n_past

    @property
    def future(self) -> Array:
        """Years 1 onwards, `(n_scenarios, n_years, n_series)`."""
        return self.returns[:, self.n_past :]

    def past(self, year: int) -> Array:
        """All that is known once `year` years have gone by, `(n_scenarios, n_past + year, n_series)`."""
        return self.returns[:, : self.n_past + year]

    def select(self, series: Sequence[str], n_years: int | None = None) -> Self:
        """These series in this order, up to a year."""
        if missing := [name for name in series if name not in self.series]:
            raise ValueError(f"the scenarios lack {missing[0]!r}; they have {', '.join(self.series)}")
        if n_years is not None and n_years > self.n_years:
            raise ValueError(f"the plan needs {n_years} years, and the scenarios have {self.n_years}")
        if tuple(series) == self.series and n_years in (None, self.n_years):
            return self
        returns = self.past(self.n_years if n_years is None else n_years)
        if tuple(series) != self.series:
            returns = returns[..., [self.series.index(name) for name in series]]
        return replace(self, returns=returns, series=tuple(series))

    def with_inflation(self, rate: float) -> Self:
        """The same assets, with this constant inflation in place of any series."""
        if INFLATION in self.series and (self.returns[..., -1] == rate).all():
            return self
        constant = np.full((*self.returns.shape[:2], 1), rate)
        returns = np.concatenate([self.returns[..., : len(self.assets)], constant], axis=2)
        return replace(self, returns=returns, series=(*self.assets, INFLATION))

    def shuffled(self, seed: int = 0) -> Self:
        """Each year shuffled across scenarios: the same moments, and nothing to predict."""
        rng = np.random.default_rng(seed)
        returns = np.empty(self.returns.shape)
        for year in range(self.returns.shape[1]):
            returns[:, year] = self.returns[rng.permutation(len(self)), year]
        return replace(self, returns=returns)

    def split(self, seed: int = 0) -> Split:
        """70% to train, 15% to validate and 15% to test, each with its share of good and bad markets."""
        if len(self) < FEWEST_TO_SPLIT:
            raise ValueError(f"{len(self)} scenarios are too few to split; {FEWEST_TO_SPLIT} are needed")
        mean_return = self.future[..., : len(self.assets)].mean(axis=2)
        ranking = np.argsort(np.log1p(mean_return.clip(min=-0.999)).sum(axis=1).round(9), kind="stable")
        strata = np.tile(_STRATUM, (-(-len(self) // len(_STRATUM)), 1))
        parts = np.empty(len(self), dtype=int)
        parts[ranking] = np.random.default_rng(seed).permuted(strata, axis=1).ravel()[: len(self)]
        return Split(*(self[parts == part] for part in range(3)))

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the names and the values, whatever the order of the columns."""
        digest = hashlib.sha256(f"{self.n_past} {self.returns.shape}".encode())
        for name in sorted(self.series):
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(self.returns[..., self.series.index(name)]).data)
        return digest.hexdigest()

    @cached_property
    def repeats_years(self) -> bool:
        """Whether the scenarios reuse a few hundred years at most, as resampled histories do."""
        years = self.future[:500, :, : len(self.assets)].reshape(-1, len(self.assets))
        counts = np.unique(years, axis=0, return_counts=True)[1]
        # A history's years recur about equally often. Rounded returns recur far more near the mean.
        even = np.quantile(counts, 0.2) >= 0.35 * np.median(counts)
        return bool(even and 5 <= len(counts) <= min(500, len(years) * 0.75))

    def _check_values(self) -> None:
        lowest = self.returns.min()
        if lowest > -1 and np.isfinite(self.returns.max()):
            return
        bad = ~np.isfinite(self.returns) | (self.returns < -1)
        if INFLATION in self.series:
            bad[..., -1] |= self.returns[..., -1] == -1
        if bad.any():
            scenario, year, series = np.unravel_index(bad.argmax(), bad.shape)
            value = self.returns[scenario, year, series]
            cause = f"{value:g} is a return below -100%" if np.isfinite(value) else f"the value is {value}"
            place = f"scenario {self.ids[scenario]}, year {year + 1 - self.n_past}, {self.series[series]}"
            raise ValueError(f"{place}: {cause}")
