"""A differentiable stand-in for a policy's expected utility."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from gbwm_gym.arrays import Array
from gbwm_gym.funding import FundingRule
from gbwm_gym.problem import Problem
from gbwm_gym.problem.books import invest
from gbwm_gym.strategies import GlidePath, PolicyStrategy
from gbwm_gym.strategies.simulation import simulate
from sb3_extensions.pathwise.coverage import draw_wealth, wealth_range
from sb3_extensions.pathwise.pool import PathPool, Source
from sb3_extensions.pathwise.rollout import Rollout, roll_out
from sb3_extensions.pathwise.valuation import Valuation, sample_for_valuation, value_policy

_CARRY = 0.7  # the share of a year's marginal value that comes from the path ahead, not the valuation
_RESTARTS = 0.7  # expected on each path, at a random year and wealth
_WIDTHS = (0.2, 0.02)
_TINY = 1e-20
Policy = TypeVar("Policy", PolicyStrategy, GlidePath)


@dataclass(frozen=True, eq=False)
class Batch:
    """Years of many paths, each tensor `(width, n)`. A slope is a derivative of value in log wealth."""

    problem: Problem
    valuation: Valuation
    slopes: torch.Tensor  # (years, n_nodes), of the wealth that arrives a year later
    observations: torch.Tensor
    holdings: torch.Tensor
    returns: torch.Tensor
    surprises: torch.Tensor
    next_weights: torch.Tensor
    numbers: torch.Tensor  # year, log wealth left, expected slope, next year's, and the path's correction

    def value(self, weights: torch.Tensor) -> torch.Tensor:
        """A number whose gradient in `weights` `(n, n_assets)` estimates that of utility."""
        year, log_left, expected, next_expected, correction = self.numbers
        cost = self.problem.trading_cost
        invested = invest(self.holdings.T, weights, self.returns[:-1].T, self.returns[-1], cost)
        log_growth = invested.growth.clip(min=1e-6).log()
        nodes = self.valuation.nodes(log_left + log_growth.detach()).long()
        slope = self.slopes[year.long(), nodes] * (log_left > self.valuation.log_grid[0]) + correction
        value = slope * log_growth - expected * (weights * self.surprises.T).sum(1)
        if cost:
            value = value - cost * next_expected * (self.next_weights.T - invested.holdings).abs().sum(1)
        return value.mean() * self.problem.years


class PathObjective:
    """Makes batches whose value has the gradient of utility, with each jump smoothed.

    Weights act through the books on next year's wealth and on next year's trading cost. What that wealth is
    worth at the margin comes partly from the valuation and partly from the path ahead, as in TD(lambda):
    the first has little noise, and the second knows the signals. Later decisions are held fixed, which
    changes nothing at an optimum. Returns' surprises serve as a control variate.

    With `wide`, paths restart now and then anywhere in the year's range of wealth.
    """

    def __init__(
        self,
        pool: PathPool,
        penalty: Callable[[Array], Array],
        wide: bool = True,
        device: torch.device | str = "cpu",
    ) -> None:
        self.pool, self.penalty, self.wide, self.device = pool, penalty, wide, device
        self.problem = pool.strategy.problem
        self.sample = sample_for_valuation(pool.scenarios, pool.n_signals > 0)

    def revalue(self, strategy: Policy, progress: float) -> Policy:
        """Value the policy, less smoothly as `progress` nears 1, and give it its best funding rule."""
        wealth = simulate(strategy, self.problem, self.pool.scenarios[:512]).wealth
        self.wealth_range = wealth_range(self.problem, wealth)
        unfunded = strategy.with_funding(FundingRule.never(self.problem.years))
        self.valuation = value_policy(unfunded, self.sample, self.wealth_range, self.penalty)
        self.slopes = self.valuation.slopes(_WIDTHS[0] ** (1 - progress) * _WIDTHS[1] ** progress)
        return strategy.with_funding(self.valuation.funding)

    def batches(
        self, strategy: Policy, n_batches: int, batch_size: int, source: Source = "given"
    ) -> list[Batch]:
        """Follow the strategy on new paths, and deal out their years."""
        years, rng = self.problem.years, self.pool.rng
        n = 2 * n_batches * max(batch_size // years // 2, 1)
        paths = self.pool.sample(n, source)
        chances = self.wide * np.append(0.25, np.full(years - 1, _RESTARTS / years))
        restarted = rng.random((years, n)) < chances[:, None]
        restarts = np.where(restarted, draw_wealth(self.wealth_range[:-1], n, rng), np.nan)
        rollout = roll_out(strategy, paths, restarts)

        parts = [rollout.observations, rollout.holdings, paths.returns, paths.surprises]
        parts += [np.roll(rollout.weights, -1, axis=0), self._numbers(rollout, restarted)]
        # Every batch takes paths from both halves of the sample.
        dealt = [
            part.reshape(years, -1, 2, n_batches, n // n_batches // 2).transpose(3, 1, 0, 2, 4)
            for part in parts
        ]
        tensors = [
            torch.from_numpy(part.reshape(n_batches, part.shape[1], -1)).to(self.device) for part in dealt
        ]
        slopes = torch.from_numpy(self.slopes[0, 1:]).to(self.device)
        return [Batch(self.problem, self.valuation, slopes, *batch) for batch in zip(*tensors, strict=True)]

    def _numbers(self, rollout: Rollout, restarted: Array) -> Array:
        """`Batch.numbers` as `(years, 5, n_paths)`."""
        years, left = np.arange(self.problem.years)[:, None], rollout.left.clip(min=_TINY)
        arrival, invests = (left * rollout.growth).clip(min=_TINY), left > _TINY
        slope = self.slopes[0, years + 1, self.valuation.nodes(np.log(arrival)).astype(int)] * invests
        expected = self.slopes[1, years, self.valuation.nodes(np.log(left)).astype(int)] * invests
        continues = np.roll(~restarted, -1, axis=0) & (years < years[-1])
        carries = _CARRY * self.pool.ordered * (continues & ~self.valuation.jumps[1:, None])
        correction = np.zeros_like(slope)
        for year in reversed(range(len(years) - 1)):
            ahead = (slope[year + 1] + correction[year + 1]) * (arrival[year] / left[year + 1]).clip(max=10)
            correction[year] = carries[year] * (ahead - slope[year])
        next_expected = np.roll(expected, -1, axis=0) * continues
        return np.stack(
            [years + 0 * left, np.log(left), expected, next_expected, correction], 1, dtype=np.float32
        )
