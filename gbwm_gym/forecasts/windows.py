"""What the forecasters that read a fixed number of recent years share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gbwm_gym.arrays import Array
from gbwm_gym.markets import Scenarios
from gbwm_gym.stored import Stored

CONSTANT = 1e-9  # a series that deviates less than this holds only rounding errors


@dataclass(frozen=True, eq=False)
class WindowForecaster(Stored):
    """A forecast from the last `memory` years. `mean`, `(n_series,)`, stands in for missing ones."""

    memory: int
    mean: Array

    def from_window(self, window: Array) -> Array:
        """Forecasts `(n, n_series)` from `(n, memory * n_series)` returns less their mean, oldest first."""
        raise NotImplementedError

    def predict(self, past: Array) -> Array:
        recent = with_zero_years(past[:, -self.memory :] - self.mean, self.memory - past.shape[1])
        return self.from_window(recent.reshape(-1, self.memory * len(self.mean)))

    def predict_along(self, scenarios: Scenarios) -> Array:
        forecasts = np.empty((len(scenarios), scenarios.n_years + 1, len(self.mean)))
        for chunk in chunks(scenarios):
            years = with_zero_years(scenarios.returns[chunk] - self.mean, self.memory - scenarios.n_past)
            rows = _windows(years[:, -(scenarios.n_years + self.memory) :], self.memory)
            forecasts[chunk] = self.from_window(rows).reshape(len(years), *forecasts.shape[1:])
        return forecasts


def with_zero_years(years: Array, n_missing: int) -> Array:
    """`(n, n_years, n_series)` with `n_missing` years of zeros in front, if that is positive."""
    if n_missing <= 0:
        return years
    return np.concatenate([np.zeros((len(years), n_missing, years.shape[2])), years], axis=1)


def chunks(scenarios: Scenarios, rows: int = 4096) -> Iterator[slice]:
    """Runs of scenarios with about so many years in all, so that the work stays in the cache."""
    size = max(1, rows // scenarios.n_years)
    return (slice(start, start + size) for start in range(0, len(scenarios), size))


def moments(scenarios: Scenarios) -> tuple[Array, Array]:
    """Each series' mean and deviation over years 1 onwards. A constant one's deviation is exactly 0."""
    origin = scenarios.future[0, 0]
    sums, squares = np.zeros((2, len(origin)))
    for chunk in chunks(scenarios):
        rows = (scenarios.future[chunk] - origin).reshape(-1, len(origin))
        sums += np.ones(len(rows)) @ rows
        squares += np.einsum("ij,ij->j", rows, rows)
    count = len(scenarios) * scenarios.n_years
    deviation = np.sqrt((squares / count - (sums / count) ** 2).clip(min=0))
    return origin + sums / count, deviation * (deviation > CONSTANT)


def reciprocal(deviation: Array) -> Array:
    """What standardises a series, and silences a constant one."""
    return np.divide(1, deviation, out=np.zeros(deviation.shape), where=deviation > CONSTANT)


def training_rows(returns: Array, n_past: int, lags: int, mean: Array) -> Array:
    """`(n_rows, (lags + 1) * n_series)`: each year from 1 on after its lags, all less the mean.

    Years that lack some of their lags are left out, unless all do.
    """
    n_years = returns.shape[1] - n_past
    years = returns[:, -(n_years + lags) :] - mean
    if years.shape[1] <= lags:
        years = with_zero_years(years, lags - n_past)
    return _windows(years, lags + 1)


def sampled_rows(scenarios: Scenarios, lags: int, mean: Array, about: int, rng: np.random.Generator) -> Array:
    """`training_rows` of enough random scenarios to give about so many rows, scenario by scenario."""
    chosen = rng.permutation(len(scenarios))[: -(-about // scenarios.n_years)]
    return training_rows(scenarios.returns[chosen], scenarios.n_past, lags, mean)


def _windows(years: Array, length: int) -> Array:
    width = length * years.shape[2]
    view = sliding_window_view(years.reshape(len(years), -1), width, axis=1)[:, :: years.shape[2]]
    return np.ascontiguousarray(view).reshape(-1, width)
