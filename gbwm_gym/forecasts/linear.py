"""The random walk, and autoregressions fitted on pooled scenarios or on one history (thesis 5.17, 5.18)."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.forecasts.regression import Scatter
from gbwm_gym.forecasts.windows import CONSTANT, WindowForecaster, chunks, moments, training_rows
from gbwm_gym.markets import Scenarios

if TYPE_CHECKING:
    from gbwm_gym.markets.history import History

PATH_YEARS = 31  # as long as the thesis's history


@dataclass(frozen=True, eq=False)
class LinearForecaster(WindowForecaster, kind="linear_forecaster"):
    """`weights` is `(memory * n_series, n_series)`, oldest year first, and `intercept` is `(n_series,)`."""

    weights: Array
    intercept: Array

    def from_window(self, window: Array) -> Array:
        return window @ self.weights + self.intercept


def random_walk(scenarios: Scenarios) -> LinearForecaster:
    mean = moments(scenarios)[0]
    return LinearForecaster(1, mean, np.eye(len(mean)), mean)


def fit_pooled(scenarios: Scenarios, lags: int, vector: bool) -> LinearForecaster:
    """Least squares over all scenarios at once. Unless `vector`, each series reads only its own past."""
    mean = moments(scenarios)[0]
    n_series = len(mean)
    scatter = Scatter.of(
        training_rows(scenarios.returns[chunk], scenarios.n_past, lags, mean) for chunk in chunks(scenarios)
    )
    columns = np.arange((lags + 1) * n_series).reshape(lags + 1, n_series)
    weights, intercept = np.zeros((lags * n_series, n_series)), mean.copy()
    for group in _groups(np.arange(n_series), vector):
        inputs = columns[:-1, group].ravel()
        weights[np.ix_(inputs, group)], offset = scatter.regress(inputs, columns[-1, group])
        intercept[group] += offset
    return LinearForecaster(lags, mean, weights, intercept)


def fit_on_history(
    scenarios: Scenarios, history: History | None, lags: int, vector: bool, rng: np.random.Generator
) -> LinearForecaster:
    """The same models by statsmodels, from one history or else from one path of the scenarios."""
    from statsmodels.regression.linear_model import OLS
    from statsmodels.tsa.tsatools import lagmat

    path = _one_path(scenarios, rng) if history is None else _history_path(scenarios, history)
    mean, n_series = path.mean(axis=0), path.shape[1]
    weights, intercept = np.zeros((lags, n_series, n_series)), mean.copy()
    for group in _groups(np.flatnonzero(path.std(axis=0) > CONSTANT), vector):
        if len(path) < (needed := lags * (len(group) + 1) + 2):
            model = f"VAR({lags}) of {len(group)} series" if vector else f"AR({lags})"
            raise ValueError(f"{model} needs {needed} years of history, and there are {len(path)}")
        inputs, outputs = lagmat((path - mean)[:, group], lags, trim="both", original="sep")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*rank-deficient")  # collinear series share their weight
            fitted = OLS(outputs, np.column_stack([np.ones(len(inputs)), inputs])).fit().params
        fitted = fitted.reshape(-1, len(group))
        intercept[group] += fitted[0]
        weights[:, group[:, None], group] = fitted[1:].reshape(lags, len(group), -1)[::-1]
    return LinearForecaster(lags, mean, weights.reshape(-1, n_series), intercept)


def _groups(series: Array, vector: bool) -> list[Array]:
    """The sets of series that forecast each other."""
    return [series] if vector and len(series) else list(series[:, None])


def _one_path(scenarios: Scenarios, rng: np.random.Generator) -> Array:
    """The start of a random scenario. Short scenarios are joined end to end."""
    chosen = rng.permutation(len(scenarios))[:PATH_YEARS]
    return scenarios.future[chosen].reshape(-1, len(scenarios.series))[:PATH_YEARS]


def _history_path(scenarios: Scenarios, history: History) -> Array:
    """The history in the scenarios' columns. A series that is constant in the scenarios stays so."""
    mean, deviation = moments(scenarios)
    varying = np.flatnonzero(deviation)
    path = np.tile(mean, (len(history.years), 1))
    for position in varying:
        path[:, position] = history.select([scenarios.series[position]]).returns[:, 0]
    return path
