"""The portfolios that a plan allows."""

from collections.abc import Sequence

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.problem.plan import Problem
from gbwm_gym.problem.projection import Projection


class AllowedPortfolios:
    """Maps any finite actions `(..., n_assets)` to the nearest portfolios that the plan allows.

    On a frontier market that is the one portfolio nearest to the mix in `mu` and `sigma`.
    """

    def __init__(self, problem: Problem, assets: Sequence[str], limited: bool = True) -> None:
        self.projection = Projection(problem.limits if limited else None, assets)
        frontier = problem.frontier
        self.frontier = None if frontier is None else np.array([frontier.mu, frontier.sigma]).T

    def __call__(self, actions: Array) -> Array:
        weights = self.projection(actions)
        if self.frontier is None:
            return weights
        nearness = weights @ self.frontier @ self.frontier.T - (self.frontier**2).sum(1) / 2
        nearness += 1e-14 * weights  # tells identical portfolios apart
        return np.eye(len(self.frontier))[nearness.argmax(-1)]
