"""The last resort for a floor that training missed: moving the policy towards the safest constant mix."""

from dataclasses import replace

import numpy as np

from gbwm_gym.analysis.evaluation import Evaluation
from gbwm_gym.markets import Scenarios
from gbwm_gym.network import Network
from gbwm_gym.optimum import frontier_strategy
from gbwm_gym.strategies import GlidePath, PolicyStrategy, Strategy
from gbwm_gym.strategies.simulation import simulate
from sb3_extensions.floor import floor_gap

_SHARES = (0, 0.1, 0.25, 0.5, 0.75, 1)
_MOST_SCENARIOS = 8192


def made_safer(strategy: PolicyStrategy, scenarios: Scenarios) -> PolicyStrategy:
    """The least blended policy that keeps the floor on these scenarios, or else the nearest to it."""
    problem, actor, n_assets = strategy.problem, strategy.actor, len(strategy.assets)
    assert isinstance(actor, Network)

    def gap(candidate: Strategy) -> float:
        return max(
            floor_gap(Evaluation(problem, simulate(candidate, problem, scenarios[:_MOST_SCENARIOS]))), 0
        )

    portfolios = np.eye(n_assets) if problem.frontier else frontier_strategy(problem, scenarios).portfolios
    mix = {"problem": problem, "assets": strategy.assets, "funding": strategy.interface.funding}
    safest = min(portfolios, key=lambda weights: gap(GlidePath(first=weights, last=weights, **mix)))  # type: ignore[arg-type]
    target = np.log(safest.clip(min=1e-7)) if strategy.interface.actions == "logits" else safest

    def blended(share: float) -> PolicyStrategy:
        weights, biases = actor.weights[-1].copy(), actor.biases[-1].copy()
        weights[:, :n_assets] *= 1 - share
        biases[:n_assets] += share * (target - biases[:n_assets])
        moved = replace(actor, weights=(*actor.weights[:-1], weights), biases=(*actor.biases[:-1], biases))
        return replace(strategy, actor=moved)

    return min(map(blended, _SHARES), key=gap)
