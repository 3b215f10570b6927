"""Fit the built-in market's parameters to a history of its eight series and to the thesis's Table 7.

    python -m benchmarks.calibrate_market history.csv

The table has the columns `year` and those of `thesis_market.SERIES`. The output is the `CORRELATIONS` and
`LOADINGS` of gbwm_gym/markets/thesis_market.py. No strategy and no success rate takes part.
"""

import sys

import numpy as np
from scipy.linalg import toeplitz
from scipy.optimize import least_squares

from gbwm_gym.markets import thesis_market as market

TABLE_7 = {"random_walk": 0.206, "ar1": 0.141, "ar3": 0.141, "var3": 0.135}
N_SERIES, LAGS = len(market.SERIES), 3
_TOLERANCES = np.array([1e-3, 1e-3, 1e-3, 2e-4])  # of Table 7; VAR(3) says how much can be predicted
_LEAST_SHORT_TERM = 0.02  # variance that every mix of the series keeps for its short-term part


def autocorrelations(loadings, correlations):
    """The model's correlations of each year with the year 0, 1, 2 and 3 before it."""
    transition, covariance = market.factor_dynamics()[::2]
    later = [
        loadings @ np.linalg.matrix_power(transition, lag) @ covariance @ loadings.T for lag in (1, 2, 3)
    ]
    return np.array([correlations, *later])


def forecast_errors(lagged):
    """Table 7's errors for a market with these autocorrelations and Table 2's deviations."""
    inputs = np.block(
        [[lagged[j - i] if j >= i else lagged[i - j].T for j in range(LAGS)] for i in range(LAGS)]
    )
    outputs = np.hstack(list(lagged[1:]))
    own = np.einsum("lss->sl", lagged)
    unexplained = [
        2 - 2 * own[:, 1],
        1 - own[:, 1] ** 2,
        [1 - row[1:] @ np.linalg.solve(toeplitz(row[:-1]), row[1:]) for row in own],
        1 - np.diag(outputs @ np.linalg.solve(inputs, outputs.T)),
    ]
    variances = (market.yearly_moments(np.arange(1, 41))[1] ** 2).mean(axis=0)
    return np.sqrt(np.abs(unexplained) * variances)[:, :-1].mean(axis=1)


def calibrate(returns):
    logs = np.log1p(returns)
    logs = (logs - logs.mean(axis=0)) / logs.std(axis=0)
    observed = np.array([logs[lag:].T @ logs[: len(logs) - lag] / len(logs) for lag in range(LAGS + 1)])
    correlations, covariance = observed[0].round(2), market.factor_dynamics()[2]

    def misfit(flat, firmness):
        loadings = flat.reshape(N_SERIES, -1)
        lagged = autocorrelations(loadings, correlations)
        short_term = np.linalg.eigvalsh(correlations - loadings @ covariance @ loadings.T)
        return np.concatenate([
            (lagged - observed)[1:].ravel() * np.sqrt(len(logs)),  # in standard errors
            (forecast_errors(lagged) - list(TABLE_7.values())) / _TOLERANCES * firmness,
            300 * firmness * (short_term - _LEAST_SHORT_TERM).clip(max=0),
            flat,  # of the loadings that fit alike, prefer the small
        ])  # fmt: skip

    flat = np.random.default_rng(0).normal(0, 0.1, N_SERIES * len(covariance))
    for firmness in (0.03, 0.1, 0.3, 1):  # the history alone shows the way, and the table is then enforced
        flat = least_squares(misfit, flat, args=(firmness,), max_nfev=100).x
    return correlations, flat.reshape(N_SERIES, -1).round(3)


if __name__ == "__main__":
    table = np.genfromtxt(sys.argv[1], delimiter=",", names=True)
    correlations, loadings = calibrate(np.column_stack([table[name] for name in market.SERIES]))
    errors = forecast_errors(autocorrelations(loadings, correlations))
    print(f"CORRELATIONS = {correlations.tolist()}\nLOADINGS = {loadings.tolist()}")
    print("# errors:", dict(zip(TABLE_7, errors.round(4).tolist(), strict=True)))
