"""Following a strategy on sampled paths, and keeping what learning needs from every decision."""

from typing import NamedTuple

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.problem.books import invest, receive
from gbwm_gym.strategies import PolicyStrategy, Strategy
from sb3_extensions.pathwise.pool import PathSample


class Rollout(NamedTuple):
    """Arrays `(years, n_paths)`, or `(years, width, n_paths)`."""

    observations: Array  # for a strategy without an actor, the share of the horizon gone by
    holdings: Array
    weights: Array
    left: Array  # the wealth that the year's goals leave
    growth: Array
    complete: Array  # whether the goals of the year after were all funded, without ruin


def roll_out(strategy: Strategy, paths: PathSample, restarts: Array) -> Rollout:
    """`restarts` `(years, n_paths)` holds a wealth wherever a path takes a new one, and otherwise NaN."""
    problem, schedule, n = strategy.problem, strategy.problem.schedule, restarts.shape[1]
    wealth = np.full(n, problem.initial_wealth + schedule.flows[0])
    holdings = np.tile(problem.holdings(strategy.assets).astype(np.float32)[:, None], n).T
    years, complete = [], []
    for year, (menu, market, signals) in enumerate(
        zip(schedule.menus, paths.returns, paths.signals, strict=False)
    ):
        wealth = np.where(np.isnan(restarts[year]), wealth, restarts[year])
        if isinstance(strategy, PolicyStrategy):
            observations = strategy.interface.observe(year, wealth, holdings, signals.T)
            weights, choice = strategy.respond(year, wealth, observations)
        else:
            observations = np.full((n, 1), year / max(problem.years - 1, 1))
            weights, choice = strategy.act(year, wealth, holdings, signals.T)
        choice, wealth, _ = menu.fund(wealth, choice)
        complete.append(menu.complete[choice] & (wealth >= 0))
        weights = np.asfortranarray(weights, dtype=np.float32)
        invested = invest(holdings, weights, market[:-1].T, market[-1], problem.trading_cost)
        years.append((observations.T, holdings.T, weights.T, wealth, invested.growth))
        wealth, holdings = receive(wealth * invested.growth, schedule.flows[year + 1]), invested.holdings
    last = schedule.menus[-1]
    complete.append(last.complete[last.best_affordable(wealth)] & (wealth >= 0))
    return Rollout(
        *(np.stack(part, dtype=np.float32) for part in zip(*years, strict=True)), np.stack(complete[1:])
    )  # type: ignore[call-arg]
