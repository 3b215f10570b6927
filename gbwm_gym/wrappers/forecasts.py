"""Observations with next year's forecast of each asset appended."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorObservationWrapper
from gymnasium.vector.utils import batch_space

from gbwm_gym.arrays import Array
from gbwm_gym.forecasts import Forecaster, fit_forecaster
from gbwm_gym.markets.history import History
from gbwm_gym.wrappers.chain import interface_of


class _Forecasts:
    """The market ignores the investor, so all forecasts are made once and looked up in a step."""

    def __init__(self, env: Any, forecaster: str | Forecaster, history: History | None) -> None:
        inner, self.episodes = interface_of(env), env.unwrapped.episodes
        if inner.forecaster is not None:
            raise ValueError("the environment has forecasts already")
        scenarios = self.episodes.scenarios
        self.interface = replace(inner, forecaster=fit_forecaster(forecaster, scenarios, history))
        self.table = self.interface.signals_along(scenarios)[..., -len(scenarios.assets) :].copy()

    def append_to(self, observation: Array) -> Array:
        return np.concatenate([observation, self.table[self.episodes.scenario, self.episodes.year]], axis=-1)


class ForecastObservation(gymnasium.ObservationWrapper, RecordConstructorArgs):
    """`forecaster` is a built-in one's name, or your own. It is fitted on the environment's scenarios."""

    def __init__(
        self, env: gymnasium.Env, forecaster: str | Forecaster = "var3", history: History | None = None
    ) -> None:
        RecordConstructorArgs.__init__(self, forecaster=forecaster, history=history, _disable_deepcopy=True)
        super().__init__(env)
        self._forecasts = _Forecasts(env, forecaster, history)
        self.interface = self._forecasts.interface
        self.observation_space = self.interface.observation_space

    def observation(self, observation: Array) -> Array:
        return self._forecasts.append_to(observation)


class VectorForecastObservation(VectorObservationWrapper):
    """`ForecastObservation` for the vector environment."""

    def __init__(
        self, env: Any, forecaster: str | Forecaster = "var3", history: History | None = None
    ) -> None:
        super().__init__(env)
        self._forecasts = _Forecasts(env, forecaster, history)
        self.interface = self._forecasts.interface
        self.single_observation_space = self.interface.observation_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)

    def observations(self, observations: Array) -> Array:
        return self._forecasts.append_to(observations)
