"""Investors' records of wealth and portfolios: from arrays, from a table, or from following a strategy."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.files import PathLike
from gbwm_gym.markets import Scenarios, scenarios_for
from gbwm_gym.sizes import check_size
from gbwm_gym.strategies.simulation import simulate
from sb3_extensions.expert.wealth import WealthModel

if TYPE_CHECKING:
    import pandas as pd

    from gbwm_gym.tables import Table

MAX_INVESTOR_YEARS = 20_000_000
_WEIGHT_TOLERANCE = 0.03  # admits weights rounded to whole percentages


@dataclass(frozen=True, eq=False)
class Decisions:
    """What investors reported and chose, in the years 0 to `T` of one plan.

    Attributes:
        wealth: `(n, T + 1)` in year-0 money, after the year's cash flow and before its goals; NaN if missing.
            A year with zero or less, as after ruin, is left out of the likelihood.
        portfolios: `(n, T)` the frontier index held over the coming year; -1 if missing.
        investors: `(n,)` labels; 1, 2, 3... unless given.
    """

    wealth: Array = field(repr=False)
    portfolios: Array = field(repr=False)
    investors: Array = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        wealth, portfolios = np.asarray(self.wealth, float), np.asarray(self.portfolios)
        if wealth.ndim != 2 or not len(wealth) or portfolios.shape != (len(wealth), wealth.shape[1] - 1):
            raise ValueError(
                "wealth and portfolios must have the shapes (n, years + 1) and (n, years), "
                f"not {wealth.shape} and {portfolios.shape}"
            )
        check_size("investors x years", wealth.size, MAX_INVESTOR_YEARS)
        investors = np.arange(1, len(wealth) + 1) if self.investors is None else np.asarray(self.investors)
        if investors.shape != (len(wealth),):
            raise ValueError(f"investors must have the shape ({len(wealth)},), not {investors.shape}")
        self.__dict__.update(wealth=wealth, investors=investors)
        self._refuse(np.isinf(wealth), wealth, "the wealth is {}")
        whole = np.isfinite(portfolios) & (portfolios == portfolios.round()) & (portfolios >= -1)
        self._refuse(~whole, portfolios, "unknown portfolio {}; use -1 if it is missing")
        self.__dict__.update(portfolios=portfolios.astype(int, copy=False))

    def __len__(self) -> int:
        return len(self.wealth)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.wealth[rows], self.portfolios[rows], self.investors[rows])

    @property
    def counts(self) -> Array:
        """How many decisions `(n,)` each investor made with something to invest."""
        return ((self.portfolios >= 0) & ~(self.wealth[:, :-1] <= 0)).sum(1)

    @classmethod
    def read(cls, path: PathLike, model: WealthModel, sheet: str | None = None) -> Self:
        """From a table with `investor`, `year`, `wealth`, and `portfolio` or a weight for each asset."""
        from gbwm_gym.tables import read_table

        table, horizon = read_table(path, required=("year",), sheet=sheet), model.problem.years
        names = table.text(
            investor := table.find("investor", "client", "investor id", "client id") or "investor"
        )
        _refuse_row(table, names == "", investor, names, "the cell is empty")
        years = table.numbers("year")
        outside = ~np.isin(years, np.arange(horizon + 1))
        _refuse_row(
            table, outside, "year", years, f"{{:g}} is outside the plan, whose years are 0 to {horizon}"
        )
        positions: dict[str, int] = {}
        rows = np.array([positions.setdefault(name, len(positions)) for name in names.tolist()])
        check_size("investors x years", len(positions) * (horizon + 1), MAX_INVESTOR_YEARS)
        cells = rows * (horizon + 1) + years.astype(int)
        repeated = np.ones(len(cells), bool)
        repeated[np.unique(cells, return_index=True)[1]] = False
        _refuse_row(table, repeated, "year", years, "this investor already has a row for year {:g}")
        wealth, portfolios = (
            np.full((len(positions), horizon + 1), np.nan),
            np.full((len(positions), horizon + 1), -1),
        )
        wealth.flat[cells] = table.numbers(
            table.find("wealth", "reported wealth") or "wealth", allow_missing=True
        )
        portfolios.flat[cells] = _portfolios(table, model)
        return cls(wealth, portfolios[:, :-1], np.array(list(positions), dtype=object))

    @classmethod
    def of_strategy(cls, strategy: Any, model: WealthModel, scenarios: Scenarios) -> Self:
        """The exact records of a strategy, or of any object with its `decide`, on each scenario."""
        scenarios = scenarios_for(model.problem, scenarios, getattr(strategy, "assets", model.assets))
        if set(scenarios.assets) != set(model.assets):
            raise ValueError(
                f"the strategy holds {', '.join(scenarios.assets)}, and the model {', '.join(model.assets)}"
            )
        paths = simulate(strategy, model.problem, scenarios, keep_weights=True)
        columns = [scenarios.assets.index(asset) for asset in model.assets]
        portfolios = [model.nearest(paths.weights[:, year, columns]) for year in range(model.problem.years)]
        return cls(paths.wealth, np.transpose(portfolios), scenarios.ids)

    def with_noise(self, noise: float, seed: int = 0) -> Self:
        """Each wealth times `exp(noise * Z)`, for trying out a study's design."""
        errors = np.random.default_rng(seed).normal(0, noise, self.wealth.shape)
        return replace(self, wealth=self.wealth * np.exp(errors))

    def to_frame(self) -> pd.DataFrame:
        """The table that `read` takes."""
        import pandas as pd

        n, n_years = self.wealth.shape
        portfolios = pd.array(np.pad(self.portfolios, ((0, 0), (0, 1)), constant_values=-1).ravel(), "Int64")
        portfolios[portfolios < 0] = pd.NA
        keys = {"investor": self.investors.repeat(n_years), "year": np.tile(np.arange(n_years), n)}
        return pd.DataFrame(keys | {"wealth": self.wealth.ravel(), "portfolio": portfolios})

    def check(self, model: WealthModel) -> None:
        """Refuse records that do not belong to the model's plan."""
        if self.portfolios.shape[1] != model.problem.years:
            raise ValueError(
                f"the records have {self.portfolios.shape[1]} years, and the plan has {model.problem.years}"
            )
        self._refuse(self.portfolios >= len(model.portfolios), self.portfolios, _unknown_portfolio(model))

    def _refuse(self, bad: Array, values: Array, cause: str) -> None:
        if bad.any():
            row, year = np.argwhere(bad)[0]
            raise ValueError(
                f"investor {self.investors[row]}, year {year}: {cause.format(values[row, year])}"
            )


def _unknown_portfolio(model: WealthModel) -> str:
    return f"unknown portfolio {{:g}}; the frontier's are 0 to {len(model.portfolios) - 1}"


def _refuse_row(table: Table, bad: Array, column: str | None, values: Array, cause: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(f"{table.place(row, column)}: {cause.format(values[row])}")


def _portfolios(table: Table, model: WealthModel) -> Array:
    """Each row's frontier index, or -1."""
    held = [position for position, asset in enumerate(model.assets) if table.has(asset)]
    if table.has("portfolio"):
        if held:
            raise ValueError(
                f"{table.source} has both a portfolio column and weights; remove one or the other"
            )
        indices = np.nan_to_num(table.numbers("portfolio", allow_missing=True), nan=-1)
        unknown = ~np.isin(indices, np.arange(-1, len(model.portfolios)))
        _refuse_row(table, unknown, "portfolio", indices, _unknown_portfolio(model))
        return indices
    if not held:
        raise ValueError(
            f"{table.source} needs a column 'portfolio', or weights for {', '.join(model.assets)}"
        )
    weights = np.zeros((len(table), len(model.assets)))
    weights[:, held] = np.nan_to_num(table.matrix([model.assets[i] for i in held], allow_missing=True))
    _refuse_row(table, weights.min(1) < 0, None, weights.min(1), "a weight is negative, {:g}")
    sums = weights.sum(1)
    whole = 100 if sums.any() and np.median(sums[sums > 0]) > 10 else 1
    wrong = (sums > 0) & (np.abs(sums / whole - 1) > _WEIGHT_TOLERANCE)
    _refuse_row(table, wrong, None, sums, f"the weights of the plan's assets sum to {{:g}}, not {whole}")
    return np.where(sums > 0, model.nearest(weights / np.maximum(sums, 1e-300)[:, None]), -1)
