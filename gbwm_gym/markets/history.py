"""One market history, year by year."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.files import PathLike
from gbwm_gym.markets.scenarios import INFLATION
from gbwm_gym.sizes import MAX_ASSETS, check_size

if TYPE_CHECKING:
    import pandas as pd

_BUILT_IN = Path(__file__).parents[1] / "data" / "us_history.csv"


@dataclass(frozen=True, eq=False)
class History:
    """Nominal simple returns of consecutive full years, as fractions.

    Attributes:
        returns: `(n_years, n_series)`, oldest first.
        series: the assets' names, then `inflation` if there is such a series.
        years: `(n_years,)` calendar years.
    """

    returns: Array = field(repr=False)
    series: tuple[str, ...]
    years: Array = field(repr=False)

    def __post_init__(self) -> None:
        returns, series = np.asarray(self.returns, dtype=float), tuple(self.series)
        years = np.array(self.years, dtype=int)
        if years.ndim != 1 or returns.shape != (len(years), len(series)):
            raise ValueError(
                f"returns must be ({years.size} years, {len(series)} series), not {returns.shape}"
            )
        if not returns.size:
            raise ValueError("a history needs at least one series and one full year")
        check_size("assets", len(series) - 1, MAX_ASSETS)
        if repeated := [name for name in series if series.count(name) > 1]:
            raise ValueError(f"the series {repeated[0]!r} appears twice")
        if (jumps := np.flatnonzero(np.diff(years) != 1)).size:
            raise ValueError(
                f"the years must be consecutive, and {years[jumps[0] + 1]} follows {years[jumps[0]]}"
            )
        if (bad := np.argwhere(~np.isfinite(returns) | (returns <= -1))).size:
            row, column = bad[0]
            raise ValueError(
                f"{years[row]}, {series[column]}: {returns[row, column]:g} is not a return above -100%"
            )
        order = np.argsort([name == INFLATION for name in series], kind="stable")
        returns = np.ascontiguousarray(returns[:, order])
        returns.flags.writeable = years.flags.writeable = False
        self.__dict__.update(
            returns=returns, series=tuple(series[position] for position in order), years=years
        )

    @classmethod
    def read(
        cls,
        path: PathLike,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        values: str | Mapping[str, str] | None = None,
        sheet: str | None = None,
        day_first: bool | None = None,
        first_year: int | None = None,
        last_year: int | None = None,
    ) -> History:
        """Read dated returns or prices, and keep the full years that all series have. See docs/history.md.

        Args:
            columns: the header for each series name; a list of headers is summed. All columns unless given.
            values: `returns`, `percent`, `levels` or `factors`, for all series or for each by name.
            sheet: the sheet of a workbook that has several tables.
            day_first: whether 01/02/2000 is in February.
            first_year, last_year: keep only this span, outside which values may be missing.
        """
        from gbwm_gym.markets.history_files import read_history

        return read_history(path, columns, values, sheet, day_first, first_year, last_year)

    @classmethod
    def built_in(cls) -> History:
        """US stocks, bonds, bills, gold and inflation from 1928, by Aswath Damodaran and the BLS."""
        header, *rows = (
            line.split(",") for line in _BUILT_IN.read_text("utf-8").splitlines() if line[0] != "#"
        )
        table = np.array(rows, dtype=float)
        return cls(table[:, 1:], tuple(header[1:]), table[:, 0])

    def to_frame(self) -> pd.DataFrame:
        """One row for each year, indexed by `year`."""
        import pandas as pd

        return pd.DataFrame(self.returns, pd.Index(self.years, name="year"), list(self.series), copy=True)

    def __len__(self) -> int:
        return len(self.years)

    @property
    def assets(self) -> tuple[str, ...]:
        return tuple(name for name in self.series if name != INFLATION)

    def select(self, series: Sequence[str]) -> Self:
        """These series in this order, with inflation last."""
        if missing := [name for name in series if name not in self.series]:
            raise ValueError(f"the history lacks {missing[0]!r}; it has {', '.join(self.series)}")
        positions = [self.series.index(name) for name in series]
        return replace(self, returns=self.returns[:, positions], series=tuple(series))

    def between(self, first_year: int | None = None, last_year: int | None = None) -> Self:
        """The years from the first to the last, both included."""
        first = self.years[0] if first_year is None else first_year
        last = self.years[-1] if last_year is None else last_year
        kept = (self.years >= first) & (self.years <= last)
        if not kept.any():
            raise ValueError(f"the history of {self._span} has no year from {first} to {last}")
        return replace(self, returns=self.returns[kept], years=self.years[kept])

    def join(self, other: History) -> Self:
        """The series of both, over the years that both have."""
        years, mine, theirs = np.intersect1d(self.years, other.years, return_indices=True)
        if not years.size:
            raise ValueError(f"the histories of {self._span} and of {other._span} share no year")
        return type(self)(
            np.hstack([self.returns[mine], other.returns[theirs]]), self.series + other.series, years
        )

    @property
    def _span(self) -> str:
        return f"{', '.join(self.series)} ({self.years[0]} to {self.years[-1]})"
