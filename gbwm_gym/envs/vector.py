"""The natively batched Gymnasium environment."""

from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from gbwm_gym.arrays import Array
from gbwm_gym.envs.rendering import RENDER_METADATA, check_render_mode, draw_episode
from gbwm_gym.envs.setup import prepare
from gbwm_gym.markets import Scenarios
from gbwm_gym.problem import Problem


class GBWMVectorEnv(VectorEnv):
    """`num_envs` paths of `GBWMEnv` in step. All end together, and the step after that resets them."""

    metadata = RENDER_METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        problem: Problem | None = None,
        scenarios: Scenarios | None = None,
        discrete: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self.num_envs, self.render_mode = num_envs, check_render_mode(render_mode)
        self.episodes = prepare(problem, scenarios, discrete, shape=(num_envs,))
        self.interface, self.scenarios = self.episodes.interface, self.episodes.scenarios
        self.single_observation_space = self.interface.observation_space
        self.single_action_space = self.interface.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._wealths: list[Array] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._wealths = []
        observations, info = self.episodes.start(self.np_random, options)
        return observations, self._with_masks(info)

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        if not self._wealths:
            raise ResetNeeded("call reset before step")
        if self.episodes.over:
            (observations, info), rewards = self.reset(), np.zeros(self.num_envs)
        else:
            observations, rewards, info = self.episodes.step(actions)
            info = self._with_masks(info)
        terminated = np.full(self.num_envs, self.episodes.over)
        return observations, rewards, terminated, np.zeros(self.num_envs, dtype=bool), info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        paths = zip(np.transpose(self._wealths), self.episodes.holdings, strict=True)
        return tuple(draw_episode(self.interface.problem, self.interface.assets, *path) for path in paths)

    def _with_masks(self, info: dict[str, Any]) -> dict[str, Any]:
        """Gymnasium pairs each key with `_key`, which tells which paths have it."""
        self._wealths.append(info["wealth"])
        everywhere = np.ones(self.num_envs, dtype=bool)
        return info | {f"_{key}": everywhere for key in info}
