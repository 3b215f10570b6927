"""The programme for a market of many assets: its efficient frontier, treated as a frontier market."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets import Scenarios, scenarios_for
from gbwm_gym.optimum.growth import Growth
from gbwm_gym.optimum.programme import Programme
from gbwm_gym.optimum.solution import best_table, solve
from gbwm_gym.problem import Downside, Problem, Projection
from gbwm_gym.strategies import TableStrategy

N_PORTFOLIOS = 15
_MOST_SCENARIOS = 10_000  # more would sharpen the moments far beyond what the approximation deserves
_STEP = 0.01  # also the smallest deviation: an estimated risk is never taken for none


def efficient_portfolios(means: Array, covariance: Array, projection: Projection, count: int) -> Array:
    """`(count, n_assets)` allowed portfolios of least variance, from the safest to the highest mean."""
    import cvxpy

    variances, axes = np.linalg.eigh(covariance)
    loadings = (axes * np.sqrt(variances.clip(min=0))).T
    weights, least_mean = cvxpy.Variable(len(means), nonneg=True), cvxpy.Parameter()
    rules = [cvxpy.sum(weights) == 1]
    if len(projection.members):
        sums = projection.members @ weights
        rules += [sums >= projection.lower, sums <= projection.upper]
    highest = cvxpy.Problem(cvxpy.Maximize(means @ weights), rules).solve(solver=cvxpy.CLARABEL)
    risk = cvxpy.sum_squares(10 * loadings @ weights)
    safest = cvxpy.Problem(cvxpy.Minimize(risk), [*rules, means @ weights >= least_mean])

    def portfolio(mean: float) -> Array:
        least_mean.value = min(mean, highest - 1e-7)
        safest.solve(solver=cvxpy.CLARABEL)
        return np.array(weights.value)

    lowest = means @ portfolio(means.min() - 1)
    return projection(np.array([portfolio(mean) for mean in np.linspace(lowest, highest, count)]).round(5))


@dataclass(frozen=True, eq=False)
class Frontier:
    """Efficient `portfolios` `(n_portfolios, n_assets)`, and their real growth in each year after costs."""

    assets: tuple[str, ...]
    portfolios: Array
    growth: Growth

    @classmethod
    def fit(cls, problem: Problem, scenarios: Scenarios) -> Self:
        """From scenarios that `scenarios_for` has fitted to the plan."""
        future = scenarios.future[:_MOST_SCENARIOS]
        real = (1 + future[..., :-1]) / (1 + future[..., -1:])
        pooled = real.reshape(-1, real.shape[-1])
        covariance = np.atleast_2d(np.cov(pooled.T, bias=True))
        projection = Projection(problem.limits, scenarios.assets)
        portfolios = efficient_portfolios(pooled.mean(0) - 1, covariance, projection, N_PORTFOLIOS)
        means, deviations = np.empty((2, problem.years, len(portfolios)))
        for year in range(problem.years):
            grown = np.maximum(real[:, year] @ portfolios.T, 1e-3)
            # A few hundred scenarios price the trade back to the weights well enough.
            drifted = real[:200, year, None] * portfolios / grown[:200, :, None]
            turnover = np.abs(drifted - portfolios).sum(2).mean(0)
            logs = np.log(grown)
            means[year], deviations[year] = logs.mean(0) - problem.trading_cost * turnover, logs.std(0)
        noise = (deviations**2).mean(0) / len(future)
        sigma = np.maximum(_shrunk(deviations, noise / 2), _STEP)
        return cls(scenarios.assets, portfolios, Growth(_shrunk(means, noise), sigma))

    def programme(self, problem: Problem) -> Programme:
        return Programme(problem, self.growth, self.growth.grid(self.growth.span(problem), _STEP))

    def strategy(self, problem: Problem) -> TableStrategy:
        """It holds no chances: they would be the approximation's, not the market's."""
        return best_table(problem, self.programme(problem), self.assets, self.portfolios)


def _shrunk(yearly: Array, noise: Array) -> Array:
    """Estimates `(years, n)` drawn towards their mean, as far as sampling `noise` explains their variance."""
    kept = 1 - noise.sum() / max(yearly.var(0).sum(), noise.sum(), 1e-300)
    return yearly.mean(0) + kept * (yearly - yearly.mean(0))


def frontier_strategy(problem: Problem, scenarios: Scenarios | None = None) -> TableStrategy:
    """The best use of the efficient frontier within the plan's limits, if years were independent.

    Give it training scenarios only. It ignores any floor. On a frontier market it is the optimum.
    """
    if problem.frontier:
        unfloored = problem.replace(downside=Downside(shortfall_penalty=problem.downside.shortfall_penalty))
        return replace(solve(unfloored).strategy, problem=problem)
    return Frontier.fit(problem, scenarios_for(problem, scenarios)).strategy(problem)
