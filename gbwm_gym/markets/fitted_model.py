"""More paths like a user's scenarios, so that training cannot learn the few that it has by heart."""

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets.scenarios import Scenarios

LAGS = 3
_MOST_FITTED = 20_000
_WORST = -0.9999  # a total loss has no logarithm


def paths_like(scenarios: Scenarios, n_paths: int, rng: np.random.Generator) -> tuple[Scenarios, Array]:
    """Paths from a VAR on log returns standardised by year, with each year's residuals resampled.

    Each path starts from the past years of a given scenario. With the paths come their surprises
    `(n_paths, n_years, n_series)`: each gross return over its expectation a year before, less one.
    """
    logs = np.log1p(scenarios.returns[:_MOST_FITTED].clip(min=_WORST).astype(np.float32)).transpose(1, 0, 2)
    length, n_fitted, n_series = logs.shape
    mean = logs.mean(axis=1, keepdims=True, dtype=float).astype(np.float32)
    deviation = (logs - mean).std(axis=1, keepdims=True)
    standard = np.zeros((LAGS + length, n_fitted, n_series), dtype=np.float32)
    standard[LAGS:] = (logs - mean) / deviation.clip(min=1e-6)
    years = range(LAGS + scenarios.n_past, LAGS + length)

    def lagged(values: Array, year: int) -> Array:
        return np.concatenate(values[year - LAGS : year], axis=1)

    gram, moments = np.eye(LAGS * n_series), np.zeros((LAGS * n_series, n_series))
    for year in years:
        inputs = lagged(standard, year)
        gram += inputs.T @ inputs
        moments += inputs.T @ standard[year]
    fitted = np.linalg.solve(gram, moments)
    # Chance alone explains one unit of variance for each input. Shrink that away (James and Stein), or the
    # paths would teach patterns that the scenarios do not have.
    explained = (fitted * moments).sum(axis=0)
    coefficients = (fitted * (1 - len(gram) / explained.clip(min=len(gram)))).astype(np.float32)

    drawn = np.empty((LAGS + length, n_paths, n_series), dtype=np.float32)
    drawn[: years.start] = standard[: years.start, rng.integers(n_fitted, size=n_paths)]
    surprises = []
    for year in years:
        residuals, picks = (
            standard[year] - lagged(standard, year) @ coefficients,
            rng.integers(n_fitted, size=n_paths),
        )
        drawn[year] = lagged(drawn, year) @ coefficients + residuals.take(picks, axis=0)
        factors = np.exp(residuals * deviation[year - LAGS])
        surprises.append((factors / factors.mean(axis=0) - 1).take(picks, axis=0))
    returns = np.expm1(drawn[LAGS:] * deviation + mean).clip(min=_WORST).transpose(1, 0, 2)
    return Scenarios(returns, scenarios.series, scenarios.n_past), np.stack(surprises, axis=1)
