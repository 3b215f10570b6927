"""Behaviour cloning (thesis 5.6): the loss, and the experts that an agent can be drawn towards."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets import Scenarios
from gbwm_gym.problem import Problem
from gbwm_gym.problem.limits import Limit
from gbwm_gym.strategies import TableStrategy
from sb3_extensions.expert.hindsight import hindsight_weights

_MARGIN = 1e-3


class States(NamedTuple):
    """Where an agent decided, and what came next."""

    year: Array  # (n,)
    wealth: Array  # (n,) after the year's cash flow and before its goals
    holdings: Array  # (n, n_assets)
    coming_returns: Array  # (n, n_assets), which the agent does not see


Expert = Callable[[States], Array]  # gives weights (n, n_assets)


def cloning_loss(weights: Array, expert_weights: Array) -> tuple[float, Array]:
    """The mean binary cross-entropy of 5.27, and its gradient in `weights`.

    Both sides are drawn 0.001 in from 0 and 1, so it is finite, and least where they agree.
    """
    ours, theirs = (_MARGIN + (1 - 2 * _MARGIN) * each for each in (weights, expert_weights))
    rest = 1 - ours
    loss = -(theirs * np.log(ours) + (1 - theirs) * np.log(rest)).mean()
    return float(loss), (ours - theirs) / (ours * rest) * ((1 - 2 * _MARGIN) / ours.size)


def hindsight_expert(
    problem: Problem, scenarios: Scenarios, limits: Mapping[str, Limit] | None = None
) -> Expert:
    """The thesis's expert, which knows the coming year and ignores the goal.

    Its `limits` are the plan's unless given.
    """
    limits, assets = problem.limits if limits is None else limits, scenarios.assets
    return lambda states: hindsight_weights(
        states.coming_returns, states.holdings, problem.trading_cost, limits, assets
    )


def goal_aware_expert(problem: Problem, scenarios: Scenarios) -> Expert:
    """The dynamic programme on the scenarios' efficient frontier, which knows the goal and no returns."""
    from gbwm_gym.optimum import frontier_strategy

    return table_expert(frontier_strategy(problem, scenarios))


def table_expert(strategy: TableStrategy) -> Expert:
    """A table strategy's mean weights; `near_optimal_strategy` makes a soft teacher."""
    from sb3_extensions.expert.wealth import expected_weights

    def weights(states: States) -> Array:
        chosen = np.empty(states.holdings.shape)
        for year in np.flatnonzero(np.bincount(states.year)).tolist():
            rows = np.flatnonzero(states.year == year)
            chosen[rows] = expected_weights(strategy, year, states.wealth[rows])
        return chosen

    return weights


EXPERTS: dict[str, Callable[[Problem, Scenarios], Expert]] = {
    "hindsight": hindsight_expert,
    "goal-aware": goal_aware_expert,
}
