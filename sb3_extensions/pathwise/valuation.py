"""What wealth is worth in each year under a policy, estimated backwards from sampled returns.

The estimate averages over market signals and holdings. It tells the gradient how utility responds to wealth
where a goal makes that a jump, and it decides whether a goal is worth its cost.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gbwm_gym.arrays import AnyArray, Array
from gbwm_gym.funding import FundingRule, best_funding
from gbwm_gym.markets import Scenarios
from gbwm_gym.problem import Problem
from gbwm_gym.problem.books import invest
from gbwm_gym.problem.schedule import Schedule
from gbwm_gym.strategies import Strategy

N_SAMPLED = 256
N_QUANTILES = 32
STEP = 0.005  # in log wealth
_COARSE = 4  # later years' value is smooth, so it needs only every fourth node
_TIE_BREAK = 0.002  # of total utility: where success is certain or hopeless, more wealth is still better


@dataclass(frozen=True, eq=False)
class Valuation:
    """`values[t]` is the share of total utility expected from wealth in year `t`, before its cash flow."""

    log_grid: Array
    values: Array
    left_values: Array  # the same from the wealth that the year's goals leave
    jumps: Array  # (years + 1,) whether a goal or ruin makes the year's value jump
    funding: FundingRule

    def slopes(self, width: float) -> Array:
        """The derivatives in log wealth of `values` and `left_values`, smoothed by a Gaussian this wide."""
        step = self.log_grid[1] - self.log_grid[0]
        reach = np.arange(-np.ceil(3.5 * width / step), np.ceil(3.5 * width / step) + 1)
        kernel = np.exp(-0.5 * (reach * step / width) ** 2)
        slopes = np.gradient([self.values, self.left_values], step, axis=-1)
        smoothed = np.apply_along_axis(np.convolve, -1, slopes, kernel / kernel.sum())
        return smoothed[..., len(reach) // 2 :][..., : len(self.log_grid)].astype(np.float32)

    def nodes(self, log_wealth: AnyArray) -> AnyArray:
        """The nearest positions in the grid, as floats."""
        positions = (log_wealth - float(self.log_grid[0])) / float(self.log_grid[1] - self.log_grid[0])
        return positions.round().clip(0, len(self.log_grid) - 1)


def value_policy(
    strategy: Strategy, sample: Scenarios, wealth_range: Array, penalty: Callable[[Array], Array]
) -> Valuation:
    """`strategy` must fund nothing, so that its weights are those for the wealth that goals leave."""
    schedule = strategy.problem.schedule
    log_grid = _log_grid(strategy.problem, wealth_range)
    grid, log_left = np.exp(log_grid), log_grid[::_COARSE]
    left = np.exp(log_left)
    growth = _log_growth_quantiles(strategy, sample, wealth_range)
    final = partial(_final_value, schedule, wealth_range[-1, 1], penalty)
    ruined = final(np.array([-1.0]))[0]

    values, left_values = np.zeros((2, schedule.years + 1, len(grid)))
    values[-1], from_nothing = final(grid + schedule.flows[-1]), final(schedule.flows[-1:])[0]
    jumps, samples = np.ones(schedule.years + 1, dtype=bool), []
    for year in reversed(range(schedule.years)):
        nodes, quantiles = growth[year]
        position = np.interp(log_left, nodes, np.arange(len(nodes)))
        below = position.astype(int).clip(max=len(nodes) - 2)
        moves = quantiles[below] + (position - below)[:, None] * (quantiles[below + 1] - quantiles[below])
        later = np.interp(log_left + moves.T, log_grid, values[year + 1]).mean(axis=0)
        left_values[year] = np.interp(log_grid, log_left, later)
        later_value: Callable[[Array], Any] = partial(
            np.interp, xp=np.append(0, left), fp=np.append(from_nothing, later) * schedule.total_utility
        )

        menu, flow = schedule.menus[year], schedule.flows[year]
        wealth = np.unique(np.concatenate([grid, menu.costs])) if len(menu.due) else np.zeros(1)
        samples.append((wealth, best_funding(menu, wealth, later_value)[0]))
        jumps[year] = len(menu.due) or (flow < 0 and from_nothing > ruined + 1e-3)
        wealth = np.append(0, grid) + flow
        worth = best_funding(menu, wealth.clip(min=0), later_value)[1] / schedule.total_utility
        worth = np.where(wealth >= 0, worth, ruined)
        from_nothing, values[year] = worth[0], worth[1:]
    return Valuation(log_grid, values, left_values, jumps, FundingRule.from_samples(samples[::-1]))


def sample_for_valuation(scenarios: Scenarios, reads_market: bool) -> Scenarios:
    """A few paths. If the order of years is of no use, each year's are spread evenly over its outcomes."""
    if reads_market:
        return scenarios[np.arange(N_SAMPLED) % len(scenarios)]
    future = scenarios.future[:20_000]
    ranking = np.argsort(future[..., :-1].mean(axis=2), axis=0)
    picks = ranking[((np.arange(N_SAMPLED) + 0.5) / N_SAMPLED * len(future)).astype(int)]
    return Scenarios(np.take_along_axis(future, picks[..., None], axis=0), scenarios.series)


def _log_grid(problem: Problem, wealth_range: Array) -> Array:
    amounts = np.abs([problem.initial_wealth, *problem.schedule.flows, *problem.schedule.amounts, 0])
    highest = 4 * max(wealth_range.max(), amounts.max())
    low, high = np.log([max(amounts[amounts > 0].min(initial=highest) / 100, highest * 1e-12), highest])
    return np.linspace(low, high, _COARSE * min(int((high - low) / STEP / _COARSE), 800) + 1)


def _final_value(schedule: Schedule, rich: float, penalty: Callable[[Array], Array], wealth: Array) -> Array:
    menu = schedule.menus[-1]
    utility = menu.fund(wealth, menu.best_affordable(wealth))[2]
    utility = utility - schedule.shortfall_penalty * schedule.shortfall(wealth)
    tie_break = _TIE_BREAK * np.log1p(wealth.clip(min=0) * 100 / rich)
    return utility / schedule.total_utility - penalty(wealth) + tie_break


def _log_growth_quantiles(
    strategy: Strategy, sample: Scenarios, wealth_range: Array
) -> list[tuple[Array, Array]]:
    """By year, some log wealths and the quantiles `(n_wealths, N_QUANTILES)` of log growth from them."""
    signals, n_assets = strategy.signals_along(sample), len(strategy.assets)
    # Without signals one decision serves every path, which leaves time for more wealths.
    n_nodes, n_rows = (16, len(sample)) if signals.shape[-1] else (96, 1)
    holdings = np.tile(strategy.problem.holdings(strategy.assets), (n_nodes, n_rows, 1))
    years = []
    for year, (low, high) in enumerate(wealth_range[:-1]):
        nodes = np.linspace(np.log(max(low, high / 300)), np.log(high), n_nodes)
        state = (
            np.exp(nodes).repeat(n_rows),
            holdings.reshape(-1, n_assets),
            np.tile(signals[:n_rows, year], (n_nodes, 1)),
        )
        weights = strategy.act(year, *state)[0].reshape(n_nodes, n_rows, n_assets)
        market = np.asfortranarray(sample.future[:, year])
        invested = invest(holdings, weights, market[:, :-1], market[:, -1], strategy.problem.trading_cost)
        holdings = invested.holdings if n_rows > 1 else weights
        ordered = np.log(np.sort(invested.growth, axis=1).clip(min=1e-6))
        years.append((nodes, ordered.reshape(n_nodes, N_QUANTILES, -1).mean(axis=2)))
    return years
