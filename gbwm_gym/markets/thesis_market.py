"""The built-in research market: a factor model with trend, business-cycle and short-term parts.

Each series' standardised log return is `LOADINGS @ factors` plus a short-term shock without memory. Means
and deviations are those of Table 2 of Kadhum (2022). benchmarks/calibrate_market.py fits the rest.
"""

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets.scenarios import INFLATION, Scenarios
from gbwm_gym.sizes import check_market_size

SERIES = (
    "equity_world", "equity_emerging", "high_yield", "investment_grade",
    "cash", "real_estate", "hedge_funds", INFLATION,
)  # fmt: skip
N_PAST = 6

# Table 2, in percent, with its two fixed-income columns swapped: it shows high yield as the safer one.
TABLE_YEARS = (1, 20, 40)
MEANS = np.array([
    [6.155, 9.242, 1.432, 0.806, 0.246, 5.143, 2.844, 3.474],
    [7.054, 9.587, 5.524, 3.497, 1.742, 7.301, 3.291, 2.208],
    [7.371, 9.619, 6.714, 4.948, 2.423, 7.247, 3.391, 2.103],
])  # fmt: skip
DEVIATIONS = np.array([
    [20.595, 28.292, 12.004, 7.866, 0.000, 22.740, 9.485, 1.067],
    [18.153, 26.468, 15.910, 8.620, 1.987, 20.928, 8.260, 2.036],
    [18.711, 26.548, 15.861, 8.595, 2.422, 20.802, 8.262, 1.913],
])  # fmt: skip

TREND_PERSISTENCE = 0.9
CYCLE_YEARS, CYCLE_DAMPING = 7.0, 0.75
# Of yearly log returns, 1991 to 2024.
CORRELATIONS = np.array([
    [ 1.00,  0.76,  0.71,  0.40,  0.04,  0.55,  0.73,  0.10],
    [ 0.76,  1.00,  0.71,  0.42, -0.04,  0.50,  0.77,  0.16],
    [ 0.71,  0.71,  1.00,  0.71,  0.04,  0.69,  0.75,  0.06],
    [ 0.40,  0.42,  0.71,  1.00,  0.09,  0.59,  0.52, -0.25],
    [ 0.04, -0.04,  0.04,  0.09,  1.00,  0.01,  0.37,  0.16],
    [ 0.55,  0.50,  0.69,  0.59,  0.01,  1.00,  0.59,  0.14],
    [ 0.73,  0.77,  0.75,  0.52,  0.37,  0.59,  1.00,  0.19],
    [ 0.10,  0.16,  0.06, -0.25,  0.16,  0.14,  0.19,  1.00],
])  # fmt: skip
# On the trend this year and last, and on the cycle this year, last year and the year before.
LOADINGS = np.array([
    [ 0.266, -0.344,  1.171, -1.422,  0.808],
    [ 0.006, -0.177,  1.076, -1.292,  0.850],
    [ 0.419, -0.423,  0.650, -1.137,  0.780],
    [ 0.021,  0.148,  0.049, -0.531,  0.306],
    [ 0.384,  0.351,  0.248,  0.224,  0.363],
    [ 0.010,  0.001,  0.565, -0.754,  0.196],
    [ 0.309,  0.081,  0.962, -1.106,  0.714],
    [ 0.124, -0.063,  0.908, -0.463,  0.272],
])  # fmt: skip
_CHUNK = 512  # scenarios at a time, so that the work stays in the cache


def thesis_scenarios(n_scenarios: int, n_years: int, rng: np.random.Generator) -> Scenarios:
    """Scenarios of `SERIES`, each with `N_PAST` years before year 1."""
    length = N_PAST + n_years
    check_market_size(n_scenarios, length, len(SERIES))
    mean, deviation = yearly_moments(np.arange(1 - N_PAST, n_years + 1))
    log_variance = np.log1p((deviation / (1 + mean)) ** 2)
    log_mean, log_deviation = np.log1p(mean) - log_variance / 2, np.sqrt(log_variance)
    transition, news, covariance = factor_dynamics()
    stationary = np.linalg.cholesky(covariance)
    short_term = np.linalg.cholesky(CORRELATIONS - LOADINGS @ covariance @ LOADINGS.T)

    returns = np.empty((n_scenarios, length, len(SERIES)))
    for start in range(0, n_scenarios, _CHUNK):
        n = min(_CHUNK, n_scenarios - start)
        factors = rng.standard_normal((length, n, news.shape[1])) @ news.T
        factors[0] = rng.standard_normal((n, len(transition))) @ stationary.T
        for year in range(1, length):
            factors[year] += factors[year - 1] @ transition.T
        logs = rng.standard_normal((length, n, len(SERIES))) @ short_term.T
        logs += factors @ LOADINGS.T
        block = returns[start : start + n]
        block[:] = logs.swapaxes(0, 1)
        block *= log_deviation
        block += log_mean
        np.expm1(block, out=block)
    return Scenarios(returns, SERIES, N_PAST)


def yearly_moments(years: Array) -> tuple[Array, Array]:
    """Means and deviations `(n_years, n_series)` of simple returns.

    Means and variances are linear between the table's years, and constant outside them.
    """
    shares = np.column_stack([np.interp(years, TABLE_YEARS, knot) for knot in np.eye(len(TABLE_YEARS))])
    return shares @ MEANS / 100, np.sqrt(shares @ DEVIATIONS**2) / 100


def factor_dynamics() -> tuple[Array, Array, Array]:
    """The factors' transition `(5, 5)`, their loadings on the year's news `(5, 2)`, and their covariance.

    The trend is an AR(1) and the cycle an AR(2) with complex roots. Both have unit variance.
    """
    first, second = 2 * CYCLE_DAMPING * np.cos(2 * np.pi / CYCLE_YEARS), -(CYCLE_DAMPING**2)
    one_apart = first / (1 - second)
    two_apart = first * one_apart + second
    transition, news, covariance = np.zeros((5, 5)), np.zeros((5, 2)), np.zeros((5, 5))
    transition[:2, 0] = TREND_PERSISTENCE, 1
    transition[2:, 2:4] = [first, second], [1, 0], [0, 1]
    news[0, 0] = np.sqrt(1 - TREND_PERSISTENCE**2)
    news[2, 1] = np.sqrt(1 - first * one_apart - second * two_apart)
    covariance[:2, :2] = [1, TREND_PERSISTENCE], [TREND_PERSISTENCE, 1]
    covariance[2:, 2:] = [1, one_apart, two_apart], [one_apart, 1, one_apart], [two_apart, one_apart, 1]
    return transition, news, covariance
