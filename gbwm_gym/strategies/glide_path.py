"""Strategies whose weights depend on the year alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.funding import FundingRule
from gbwm_gym.problem import Problem
from gbwm_gym.strategies.base import Strategy


@dataclass(frozen=True, eq=False, kw_only=True)
class GlidePath(Strategy, kind="glide_path"):
    """Weights that move in a line from `first` to `last`, each `(n_assets,)`; a constant mix if they agree.

    Without a `funding` rule, it funds the best goals that it can afford.
    """

    first: Array
    last: Array
    funding: FundingRule | None = None

    def weights(self, year: int) -> Array:
        progress = year / max(self.problem.years - 1, 1)
        return self.allowed((1 - progress) * self.first + progress * self.last)

    def with_funding(self, funding: FundingRule) -> Self:
        return replace(self, funding=funding)

    def act(self, year: int, wealth: Array, holdings: Array, signals: Array) -> tuple[Array, Array]:
        weights = np.tile(self.weights(year)[:, None], len(wealth)).T
        if self.funding is None:
            return weights, self.problem.schedule.menus[year].best_affordable(wealth)
        return weights, self.funding.choose(year, wealth)


def equal_weights(problem: Problem, assets: Sequence[str]) -> GlidePath:
    """The allowed portfolio nearest to equal weights, held every year."""
    weights = np.full(len(assets), 1 / len(assets))
    return GlidePath(problem=problem, assets=tuple(assets), first=weights, last=weights)
