"""Scenarios for a plan: drawn from its market, or a user's own made to fit it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gbwm_gym.markets.scenarios import INFLATION, Scenarios
from gbwm_gym.names import name_key
from gbwm_gym.problem import FrontierMarket, HistoryMarket, LognormalMarket, Problem, Projection
from gbwm_gym.sizes import check_market_size

DEFAULT_SCENARIOS = 15_000


def draw(problem: Problem, n_scenarios: int = DEFAULT_SCENARIOS, seed: int = 0) -> Scenarios:
    """Scenarios from the plan's market, for its horizon."""
    market, rng = problem.market, np.random.default_rng(seed)
    if n_scenarios < 1:
        raise ValueError(f"cannot draw {n_scenarios} scenarios")
    check_market_size(n_scenarios, problem.years, len(getattr(market, "assets", range(8))))
    if isinstance(market, FrontierMarket):
        mu, sigma = np.array([*market.mu, 0]), np.array([*market.sigma, 0])
        logs = sigma * rng.standard_normal((n_scenarios, problem.years, 1))
        logs += mu - sigma**2 / 2
        return Scenarios(np.expm1(logs, out=logs), (*market.assets, INFLATION))
    if isinstance(market, LognormalMarket):
        return _lognormal(market, n_scenarios, problem.years, rng)
    if isinstance(market, HistoryMarket):
        from gbwm_gym.markets.resampling import history_scenarios

        return history_scenarios(market, n_scenarios, problem.years, rng)
    from gbwm_gym.markets.thesis_market import thesis_scenarios

    return thesis_scenarios(n_scenarios, problem.years, rng)


def scenarios_for(
    problem: Problem, scenarios: Scenarios | None = None, assets: Sequence[str] | None = None, seed: int = 0
) -> Scenarios:
    """Scenarios that end at the plan's horizon and have `assets`, then inflation, as their series.

    Without `scenarios`, they are drawn from the plan's market with `seed`.
    """
    if scenarios is None:
        scenarios = draw(problem, seed=seed)
    if problem.frontier:
        if set(scenarios.assets) != set(problem.frontier.assets):
            raise ValueError("the plan has a frontier market; remove its [market] to use other scenarios")
        scenarios, assets = scenarios.with_inflation(0), problem.frontier.assets
    elif problem.inflation is not None:
        scenarios = scenarios.with_inflation(problem.inflation)
    elif INFLATION not in scenarios.series:
        raise ValueError(
            "the scenarios have no inflation series: state a rate in the plan, "
            "such as inflation = 0.02 (0 makes all amounts nominal)"
        )
    scenarios = _spelt_as_wanted(scenarios, problem, assets)
    assets = scenarios.assets if assets is None else assets
    if not assets:
        raise ValueError("the scenarios have no assets")
    problem.holdings(assets)
    Projection(problem.limits, assets)
    return scenarios.select((*assets, INFLATION), problem.years)


def _spelt_as_wanted(scenarios: Scenarios, problem: Problem, assets: Sequence[str] | None) -> Scenarios:
    """A file's `Stocks` is a plan's or a strategy's `stocks`."""
    limited = (name for limit in problem.limits.values() for name in limit.assets)
    wanted = (*limited, *(problem.initial_weights or ()), *(assets or ()))
    spellings = {name_key(name): name for name in wanted if name not in scenarios.series}
    series = tuple(spellings.get(name_key(name), name) for name in scenarios.series)
    return scenarios if series == scenarios.series else replace(scenarios, series=series)


def _lognormal(
    market: LognormalMarket, n_scenarios: int, n_years: int, rng: np.random.Generator
) -> Scenarios:
    gross_means = 1 + np.array(market.means)
    spread = np.array(market.deviations) / gross_means
    correlations = np.eye(len(spread)) if market.correlations is None else np.array(market.correlations)
    covariance = np.log(np.maximum(1 + correlations * np.outer(spread, spread), 1e-9))
    # Extreme correlations are out of a lognormal's reach; keep the deviations and come as near as it can.
    variances, axes = np.linalg.eigh(covariance)
    loadings = axes * np.sqrt(variances.clip(min=0))
    loadings *= np.sqrt(np.diag(covariance) / (loadings**2).sum(1).clip(min=1e-300))[:, None]
    logs = rng.standard_normal((n_scenarios * n_years, len(spread))) @ loadings.T
    logs += np.log(gross_means) - np.diag(covariance) / 2
    return Scenarios(np.expm1(logs, out=logs).reshape(n_scenarios, n_years, -1), market.assets)
