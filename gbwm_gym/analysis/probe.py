"""The perfect-prediction probe (thesis 5.8.2): how far an agent trusts its forecasts.

This is the one place where a strategy is shown the future. No name or option leads here, and the strategy
that sees the future never leaves this module, so it cannot be trained, saved or asked for advice.
"""

from dataclasses import replace

import numpy as np

from gbwm_gym.analysis.evaluation import Evaluation, unseen_scenarios
from gbwm_gym.arrays import Array
from gbwm_gym.markets import Scenarios
from gbwm_gym.strategies import PolicyStrategy, Strategy
from gbwm_gym.strategies.simulation import simulate


class _Foresight:
    def predict(self, past: Array) -> Array:
        raise ValueError("perfect predictions cannot be made from the past")

    def predict_along(self, scenarios: Scenarios) -> Array:
        return np.pad(scenarios.future, [(0, 0), (0, 1), (0, 0)])  # nothing is decided at the horizon


def evaluate_with_perfect_predictions(strategy: Strategy, scenarios: Scenarios | None = None) -> Evaluation:
    """As `evaluate`, with the coming year's true returns in place of the forecasts. No investor has them."""
    if not isinstance(strategy, PolicyStrategy) or strategy.interface.forecaster is None:
        raise ValueError("this strategy reads no forecasts, so there are none to replace")
    seeing = replace(strategy, interface=replace(strategy.interface, forecaster=_Foresight()))
    scenarios = unseen_scenarios(strategy, strategy.problem, scenarios)
    return Evaluation(strategy.problem, simulate(seeing, strategy.problem, scenarios))
