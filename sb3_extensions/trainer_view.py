"""The vector environment as our trainer's agent sees it."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.vector import VectorWrapper
from gymnasium.vector.utils import batch_space

from gbwm_gym.arrays import Array
from gbwm_gym.envs import Interface
from gbwm_gym.envs.features import training_features
from gbwm_gym.forecasts import fit_forecaster
from gbwm_gym.funding import FundingRule
from gbwm_gym.markets import Scenarios
from gbwm_gym.markets.history import History
from gbwm_gym.problem import Problem
from sb3_extensions.floor import FloorPenalty
from sb3_extensions.presets import Settings

_SPREAD_SHARE = 0.3  # of the paths, which start with another wealth than the plan's
_SPREAD = 5.0
_LEAST_DEVIATION = 0.002


def trainer_interface(
    problem: Problem,
    scenarios: Scenarios,
    settings: Settings,
    history: History | None,
    seed: int,
    blind: bool,
) -> Interface:
    """The actions and the state that the settings name. A `blind` agent sees no returns."""
    interface = Interface.thesis_state(
        problem, scenarios, actions=settings.actions, limited=settings.train_within_limits
    )
    interface = replace(interface, mean_returns=None if blind else scenarios.future.mean(axis=0).mean(axis=0))
    if not blind and settings.forecaster is not None:
        interface = replace(
            interface, forecaster=fit_forecaster(settings.forecaster, scenarios, history, seed)
        )
    if settings.actions == "weights":
        interface = replace(interface, funding=FundingRule.whenever_affordable(problem.schedule))
    if settings.state == "thesis":
        return interface
    sample = scenarios[:2048]
    signals = interface.signals_along(sample).transpose(2, 0, 1).astype(float)
    real = (1 + sample.future[..., :-1]).clip(min=0.01) / (1 + sample.future[..., -1:])
    growth = float(np.exp(np.log(real.mean(axis=2)).mean()))
    volatility = float(np.log(real).std(axis=(0, 1)).mean().clip(min=0.03))
    # Training teaches nothing about a series that never varies, so the policy must never see it vary.
    deviations = signals.std(axis=(1, 2))
    deviations = np.where(deviations < 1e-6, 1e9, deviations.clip(min=_LEAST_DEVIATION))
    return replace(
        interface,
        features=training_features(problem, growth, volatility),
        signal_scaling=np.array([signals.mean(axis=(1, 2)), deviations], np.float32),
        funding=FundingRule.whenever_affordable(problem.schedule)
        if settings.gradient_steps
        else interface.funding,
    )


class TrainerView(VectorWrapper):
    """Observations and actions through `interface`, a wide range of initial wealth, and rewards near one."""

    def __init__(self, env: Any, interface: Interface, floor: FloorPenalty) -> None:
        super().__init__(env)
        self.interface, self.floor, self.episodes = interface, floor, env.unwrapped.episodes
        self.signals = interface.signals_along(self.episodes.scenarios)
        self.single_observation_space = interface.observation_space
        self.single_action_space = interface.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self.env.reset(seed=seed)
        spread = self.np_random.random(self.num_envs) < _SPREAD_SHARE
        wealth = self.interface.problem.initial_wealth * _SPREAD ** (
            spread * self.np_random.uniform(-1, 1, self.num_envs)
        )
        _, info = self.env.reset(options={"wealth": wealth} | (options or {}))
        return self._observe(), info

    def step(self, actions: Any) -> Any:
        episodes, actions = self.episodes, np.asfortranarray(actions, dtype=float)
        choice = self.interface.choice(episodes.year, episodes.wealth, actions)
        actions = episodes.interface.action_for(episodes.year, self.interface.weights(actions), choice)
        _, rewards, terminated, truncated, info = self.env.step(actions)
        rewards = rewards / episodes.schedule.total_utility
        if episodes.over:
            rewards -= self.floor(info["wealth"])
        return self._observe(), rewards, terminated, truncated, info

    def _observe(self) -> Array:
        episodes = self.episodes
        signals = self.signals[episodes.scenario, episodes.year]
        return self.interface.observe(episodes.year, episodes.wealth, episodes.holdings, signals)
