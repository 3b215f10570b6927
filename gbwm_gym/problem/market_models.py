"""The markets that a plan can name. `gbwm_gym.markets.draw` makes their scenarios."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from gbwm_gym.problem.section import Section
from gbwm_gym.sizes import MAX_ASSETS

Rate = Annotated[float, Field(gt=-1, lt=1)]  # a yearly fraction; the bound catches percentages
Deviation = Annotated[float, Field(ge=0, le=1.5)]


class ThesisMarket(Section):
    """Seven assets and inflation with a trend and a business cycle: a research market."""

    model: Literal["thesis"] = "thesis"


class LognormalMarket(Section):
    """Independent years with these means, deviations and correlations of nominal simple yearly returns.

    One of the `assets` may be named `inflation`.
    """

    model: Literal["lognormal"] = "lognormal"
    assets: tuple[str, ...] = Field(min_length=1, max_length=MAX_ASSETS)
    means: tuple[Rate, ...]
    deviations: tuple[Deviation, ...]
    correlations: tuple[tuple[float, ...], ...] | None = None

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        n_assets = len(self.assets)
        if not len(self.means) == len(self.deviations) == n_assets:
            raise ValueError(f"means and deviations each need {n_assets} values, one for each asset")
        if self.correlations is not None:
            if [len(row) for row in self.correlations] != [n_assets] * n_assets:
                raise ValueError(f"correlations must be {n_assets} rows of {n_assets} values")
            matrix = np.array(self.correlations)
            if not (np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)):
                raise ValueError("correlations must be symmetric, with ones on the diagonal")
            if np.linalg.eigvalsh(matrix)[0] < -1e-9:
                raise ValueError("no returns have these correlations: the matrix has a negative eigenvalue")
        return self


class FrontierMarket(Section):
    """One of several portfolios is held each year, and wealth grows by `exp(mu - sigma^2 / 2 + sigma Z)`."""

    model: Literal["frontier"] = "frontier"
    mu: tuple[Rate, ...] = Field(min_length=1, max_length=MAX_ASSETS)
    sigma: tuple[Deviation, ...]

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if len(self.mu) != len(self.sigma):
            raise ValueError(f"mu has {len(self.mu)} values and sigma has {len(self.sigma)}")
        return self

    @property
    def assets(self) -> tuple[str, ...]:
        return tuple(f"portfolio_{index}" for index in range(len(self.mu)))


class HistoryMarket(Section):
    """Scenarios resampled from a yearly history: the built-in US one, or the table in `file`."""

    model: Literal["history"] = "history"
    file: str | None = None
    method: Literal["bootstrap", "var"] = "bootstrap"
    block_years: int | None = Field(default=None, ge=1)  # chosen from the history unless given
    expected_returns: dict[str, Rate] = Field(default_factory=dict)


Market = Annotated[
    ThesisMarket | LognormalMarket | FrontierMarket | HistoryMarket, Field(discriminator="model")
]
