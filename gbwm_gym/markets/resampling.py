"""Scenarios from one history: by block bootstrap, or from a fitted vector autoregression (VAR)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets.history import History
from gbwm_gym.markets.scenarios import Scenarios
from gbwm_gym.problem import HistoryMarket
from gbwm_gym.problem.section import unknown
from gbwm_gym.sizes import check_market_size

N_PAST = 3  # years drawn before year 1, for forecasters to read
FEWEST_YEARS = 10
FALSE_ALARM_RATE = 0.01  # the share of pure-noise histories in which we find any effect at all
_LARGEST_ROOT = 0.98
_USUAL_BLOCK_YEARS = 5


class FittedVar(NamedTuple):
    """Log returns less their means follow `x[t] = effects @ x[t - 1] + shock`. Both are square."""

    effects: Array
    shock_covariance: Array


def history_scenarios(
    market: HistoryMarket, n_scenarios: int, n_years: int, rng: np.random.Generator
) -> Scenarios:
    history = History.built_in() if market.file is None else History.read(market.file)
    if market.method == "var":
        return var_scenarios(history, n_scenarios, n_years, market.expected_returns, rng)
    return block_bootstrap(history, n_scenarios, n_years, market.expected_returns, rng, market.block_years)


def block_bootstrap(
    history: History,
    n_scenarios: int,
    n_years: int,
    expected_returns: Mapping[str, float] | None = None,
    seed: int | np.random.Generator = 0,
    block_years: int | None = None,
) -> Scenarios:
    """Chains of runs of the history's own years. The last year leads on to the first, so all are as likely.

    Args:
        expected_returns: nominal arithmetic yearly means, by series, in place of the history's.
        block_years: the length of a run; 1 makes the years independent. Runs also repeat a history's chance
            patterns, so the default is 5 if some series provably depends on its last year, and else 1.
    """
    _check_request(history, n_scenarios, n_years)
    if block_years is None:
        block_years = _USUAL_BLOCK_YEARS if _has_memory(history) else 1
    if not 1 <= block_years <= len(history) // 2:
        raise ValueError(f"block_years must be from 1 to half of the history's {len(history)} years")
    rng, length = np.random.default_rng(seed), N_PAST + n_years
    scale = (1 + _means(history, expected_returns)) / (1 + history.returns.mean(axis=0))
    years = history.returns * scale + (scale - 1)
    # Each scenario starts somewhere within a block, so that the joints do not all fall in the same years.
    block, offset = np.divmod(
        np.arange(length) + rng.integers(block_years, size=(n_scenarios, 1)), block_years
    )
    starts = rng.integers(len(history), size=(n_scenarios, length // block_years + 2))
    positions = (np.take_along_axis(starts, block, axis=1) + offset) % len(history)
    return Scenarios(years.take(positions, axis=0), history.series, N_PAST)


def var_scenarios(
    history: History,
    n_scenarios: int,
    n_years: int,
    expected_returns: Mapping[str, float] | None = None,
    seed: int | np.random.Generator = 0,
) -> Scenarios:
    """Paths of `fit_var(history)` with fresh normal shocks, each from its own draw of the long-run state.

    Args:
        expected_returns: nominal arithmetic yearly means, by series, in place of the history's.
    """
    from scipy.linalg import solve_discrete_lyapunov

    _check_request(history, n_scenarios, n_years)
    means, (effects, shock_covariance) = _means(history, expected_returns), fit_var(history)
    covariance, shock_root = solve_discrete_lyapunov(effects, shock_covariance), _root(shock_covariance)
    logs = np.random.default_rng(seed).standard_normal((n_scenarios, N_PAST + n_years, len(means)))
    logs[:, 0] = logs[:, 0] @ _root(covariance).T
    for year in range(1, logs.shape[1]):
        logs[:, year] = logs[:, year - 1] @ effects.T + logs[:, year] @ shock_root.T
    logs += np.log1p(means) - np.diag(covariance) / 2
    return Scenarios(np.expm1(logs, out=logs), history.series, N_PAST)


def fit_var(history: History) -> FittedVar:
    """A VAR(1) on log returns with only the effects that chance cannot explain.

    A coefficient fitted to noise would be a true, exploitable effect in every scenario drawn from it. So
    effects enter an equation one at a time, each by a t-test with Bonferroni's correction for all of them.
    """
    n_series = len(history.series)
    if len(history) < max(FEWEST_YEARS, n_series + 5):
        raise ValueError(
            f"a VAR of {n_series} series needs {max(FEWEST_YEARS, n_series + 5)} years, "
            f"and the history has {len(history)}"
        )
    before, after = _lagged_logs(history)
    effects = np.array(
        [_significant_effects(before, series, FALSE_ALARM_RATE / n_series**2) for series in after.T]
    )
    # A series that drifts without end would have no long-run mean to move.
    effects *= _LARGEST_ROOT / max(_LARGEST_ROOT, np.abs(np.linalg.eigvals(effects)).max())
    # With effects left out, the residuals would misstate the risks. These shocks restore the history's own.
    covariance = np.atleast_2d(np.cov(np.log1p(history.returns), rowvar=False))
    root = _root(covariance - effects @ covariance @ effects.T)
    return FittedVar(effects, root @ root)


def _lagged_logs(history: History) -> tuple[Array, Array]:
    """Centred log returns of each year and of the next."""
    logs = np.log1p(history.returns)
    return logs[:-1] - logs[:-1].mean(axis=0), logs[1:] - logs[1:].mean(axis=0)


def _has_memory(history: History) -> bool:
    before, after = _lagged_logs(history)
    level = FALSE_ALARM_RATE / len(history.series)
    return any(
        _significant_effects(before[:, [own]], series, level).any() for own, series in enumerate(after.T)
    )


def _significant_effects(before: Array, after: Array, level: float) -> Array:
    from scipy.special import stdtrit

    chosen: list[int] = []
    while candidates := [series for series in range(before.shape[1]) if series not in chosen]:
        strengths = [_t_statistic(before[:, [*chosen, series]], after) for series in candidates]
        if max(strengths) < stdtrit(len(after) - len(chosen) - 2, 1 - level / 2):
            break
        chosen.append(candidates[int(np.argmax(strengths))])
    effects = np.zeros(before.shape[1])
    effects[chosen] = np.linalg.lstsq(before[:, chosen], after)[0]
    return effects


def _t_statistic(inputs: Array, outcome: Array) -> float:
    """For the last of some centred inputs, by the larger of the classical and the robust (HC3) error."""
    if np.linalg.matrix_rank(inputs, tol=1e-9) < inputs.shape[1]:
        return 0.0
    solver = np.linalg.pinv(inputs)
    residuals = outcome - inputs @ (solver @ outcome)
    leverage = 1 / len(inputs) + np.einsum("ij,ji->i", inputs, solver)
    classical = residuals @ residuals / (len(inputs) - inputs.shape[1] - 1) * (solver[-1] @ solver[-1])
    robust = np.sum((solver[-1] * residuals / (1 - leverage).clip(min=1e-9)) ** 2)
    return float(abs(solver[-1] @ outcome) / np.sqrt(max(classical, robust, 1e-18)))


def _root(covariance: Array) -> Array:
    """The symmetric square root of the nearest matrix that has one."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(variances.clip(min=0))) @ axes.T


def _means(history: History, expected_returns: Mapping[str, float] | None) -> Array:
    means = history.returns.mean(axis=0)
    for name, mean in (expected_returns or {}).items():
        if name not in history.series:
            raise ValueError(f"expected_returns: {unknown('series', name, history.series)}")
        if not -1 < mean < 1:
            raise ValueError(f"the expected return of {name} must be a fraction, such as 0.05, not {mean:g}")
        means[history.series.index(name)] = mean
    return means


def _check_request(history: History, n_scenarios: int, n_years: int) -> None:
    if min(n_scenarios, n_years) < 1:
        raise ValueError(f"cannot draw {n_scenarios} scenarios of {n_years} years")
    if len(history) < FEWEST_YEARS:
        raise ValueError(
            f"a history of {len(history)} years is too short to resample; {FEWEST_YEARS} are needed"
        )
    check_market_size(n_scenarios, N_PAST + n_years, len(history.series))
