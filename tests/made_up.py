"""Strategies with random networks, for tests that need a rule and no training."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from gbwm_gym import Problem
from gbwm_gym.envs.features import training_features
from gbwm_gym.envs.interface import Interface
from gbwm_gym.forecasts import fit_forecaster
from gbwm_gym.funding import FundingRule
from gbwm_gym.markets import draw, scenarios_for
from gbwm_gym.network import Network
from gbwm_gym.strategies import PolicyStrategy

FAMILY = Problem(
    years=6,
    initial_wealth=100_000,
    cash_flows=[{"first_year": 1, "last_year": 5, "amount": 5_000}],
    goals=[
        {"name": "Car", "year": 3, "amount": 30_000, "utility": 2},
        {"name": "Car", "year": 3, "amount": 10_000},
        {"name": "House", "year": 6, "amount": 110_000, "utility": 5},
    ],
)


def random_network(n_inputs, n_outputs, activation="relu"):
    rng, sizes = np.random.default_rng(n_outputs), list(pairwise((n_inputs, 16, n_outputs)))
    weights = tuple(rng.normal(0, size[0] ** -0.5, size).astype(np.float32) for size in sizes)
    return Network(weights, tuple(rng.normal(0, 0.3, n).astype(np.float32) for _, n in sizes), activation)


def random_policy(problem=FAMILY, forecaster="var3", trained_state=True, activation="relu", **changes):
    """Like a trained strategy, or without `trained_state` like a researcher's own SB3 model."""
    scenarios = scenarios_for(problem, draw(problem, 200))
    interface = Interface.thesis_state(problem, scenarios, actions="logits")
    if forecaster:
        interface = replace(interface, forecaster=fit_forecaster(forecaster, scenarios))
    if trained_state:
        signals = interface.signals_along(scenarios)
        interface = replace(
            interface,
            features=training_features(problem, 1.03, 0.15),
            signal_scaling=np.array([signals.mean((0, 1)), signals.std((0, 1)) + 1e-4], np.float32),
            funding=FundingRule.whenever_affordable(problem.schedule),
            limited=True,
        )
    interface = replace(interface, **changes)
    n_inputs, space = len(interface.feature_names), interface.action_space
    return PolicyStrategy(
        problem=problem,
        assets=scenarios.assets,
        interface=interface,
        actor=random_network(n_inputs, space.shape[0] if space.shape else int(space.n), activation),
        critic=random_network(n_inputs, 1),
        wealth_range=np.tile([0.2, 5.0], (problem.years + 1, 1)) * problem.initial_wealth,
    )
