"""A differentiable stand-in for a policy's expected utility."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from gbwm_gym.arrays import Array
from gbwm_gym.funding import FundingRule
from gbwm_gym.problem.books import invest
from gbwm_gym.strategies import GlidePath, PolicyStrategy
from gbwm_gym.strategies.simulation import simulate
from sb3_extensions.pathwise.coverage import draw_wealth, wealth_range
from sb3_extensions.pathwise.pool import PathPool, Source
from sb3_extensions.pathwise.rollout import roll_out
from sb3_extensions.pathwise.valuation import sample_for_valuation, value_policy

_CARRY = 0.7  # the share of a year's marginal value that comes from the path ahead, not the valuation
_RESTARTS = 0.7  # expected on each path, at a random year and wealth
_WIDTHS = (0.2, 0.02)
_TINY = 1e-20
Policy = TypeVar("Policy", PolicyStrategy, GlidePath)


class Decisions(NamedTuple):
    """A batch of single years, each tensor `(width, n)`. A slope is a derivative of value in log wealth."""

    observations: torch.Tensor
    holdings: torch.Tensor
    returns: torch.Tensor
    surprises: torch.Tensor
    next_weights: torch.Tensor
    numbers: torch.Tensor  # year, log wealth left, expected slope, next year's, and the path's correction


class PathObjective:
    """Its gradient in a year's weights is that of utility, with each jump smoothed.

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
        self.wealth_range = wealth_range(
            self.problem, simulate(strategy, self.problem, self.pool.scenarios[:512]).wealth
        )
        never = FundingRule.never(self.problem.years)
        self.valuation = value_policy(
            strategy.with_funding(never), self.sample, self.wealth_range, self.penalty
        )
        self.slopes = self.valuation.slopes(_WIDTHS[0] ** (1 - progress) * _WIDTHS[1] ** progress)
        self._arrival_slopes = torch.from_numpy(self.slopes[0, 1:]).to(self.device)
        return strategy.with_funding(self.valuation.funding)

    def batches(
        self, strategy: Policy, n_batches: int, batch_size: int, source: Source = "given"
    ) -> Iterator[Decisions]:
        """Follow the strategy on new paths, and deal out their years."""
        years, rng = self.problem.years, self.pool.rng
        n = 2 * n_batches * max(batch_size // years // 2, 1)
        paths = self.pool.sample(n, source)
        restarted = (
            rng.random((years, n))
            < self.wide * np.append(0.25, np.full(years - 1, _RESTARTS / years))[:, None]
        )
        rollout = roll_out(
            strategy, paths, np.where(restarted, draw_wealth(self.wealth_range[:-1], n, rng), np.nan)
        )

        each_year, left = np.arange(years)[:, None], rollout.left.clip(min=_TINY)
        log_left, arrival = np.log(left), (left * rollout.growth).clip(min=_TINY)
        slope = self.slopes[0, each_year + 1, self.valuation.nodes(np.log(arrival)).astype(int)] * (
            left > _TINY
        )
        expected = self.slopes[1, each_year, self.valuation.nodes(log_left).astype(int)] * (left > _TINY)
        continues = np.roll(~restarted, -1, axis=0) & (each_year < years - 1)
        carries = _CARRY * self.pool.ordered * (continues & ~self.valuation.jumps[1:, None])
        correction = np.zeros_like(slope)
        for year in reversed(range(years - 1)):
            ahead = (slope[year + 1] + correction[year + 1]) * (arrival[year] / left[year + 1]).clip(max=10)
            correction[year] = carries[year] * (ahead - slope[year])
        numbers = [
            each_year + 0 * left,
            log_left,
            expected,
            np.roll(expected, -1, axis=0) * continues,
            correction,
        ]
        next_weights = np.roll(rollout.weights, -1, axis=0)
        parts = [
            rollout.observations,
            rollout.holdings,
            paths.returns,
            paths.surprises,
            next_weights,
            np.stack(numbers, 1, dtype=np.float32),
        ]
        packed = torch.from_numpy(np.concatenate(parts, axis=1)).to(self.device)
        for batch in packed.transpose(0, 1).unflatten(2, (2, n_batches, -1)).unbind(3):  # from both halves
            yield Decisions(*batch.flatten(1).split([part.shape[1] for part in parts]))

    def __call__(self, weights: torch.Tensor, batch: Decisions) -> torch.Tensor:
        year, log_left, expected, next_expected, correction = batch.numbers
        cost, log_grid = self.problem.trading_cost, self.valuation.log_grid
        invested = invest(batch.holdings.T, weights, batch.returns[:-1].T, batch.returns[-1], cost)
        log_growth = invested.growth.clip(min=1e-6).log()
        nodes = self.valuation.nodes(log_left + log_growth.detach()).long()
        slope = self._arrival_slopes[year.long(), nodes] * (log_left > log_grid[0]) + correction
        value = slope * log_growth - expected * (weights * batch.surprises.T).sum(1)
        if cost:
            value = value - cost * next_expected * (batch.next_weights.T - invested.holdings).abs().sum(1)
        return value.mean() * self.problem.years
