"""SB3's `VecEnv` over the natively batched environment."""

from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from gbwm_gym.arrays import Array


class BatchedVecEnv(VecEnv):
    """Steps all paths in one call, and resets in the step that ends an episode, as SB3 expects.

    The last step's infos hold `terminal_observation`, `episode`, `is_success` and the final `wealth`.
    Attributes and methods are shared by all paths, and are looked up through the wrappers.
    """

    def __init__(self, env: gymnasium.vector.VectorEnv) -> None:
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Array:
        observations, _ = self.env.reset(seed=self._seeds[0], options=self._options[0] or None)
        self._reset_seeds()
        self._reset_options()
        self._returns, self._length = np.zeros(self.num_envs), 0
        return observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        observations, rewards, ended, _, info = self.env.step(self._actions)
        self._returns += rewards
        self._length += 1
        if not ended[0]:
            return observations, rewards.astype(np.float32), ended, [{} for _ in range(self.num_envs)]
        endings = zip(
            observations,
            *(v.tolist() for v in (self._returns, info["is_success"], info["wealth"])),
            strict=True,
        )
        infos = [
            {
                "terminal_observation": last,
                "episode": {"r": total, "l": self._length},
                "is_success": won,
                "wealth": wealth,
            }
            for last, total, won, wealth in endings
        ]
        return self.reset(), rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> Any:
        return self.env.render()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._owner(attr_name), attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self._owner(attr_name), attr_name, value)

    def env_method(
        self, method_name: str, *arguments: Any, indices: Any = None, **keywords: Any
    ) -> list[Any]:
        result = getattr(self._owner(method_name), method_name)(*arguments, **keywords)
        return [result for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        from stable_baselines3.common.monitor import Monitor

        # Episodes are reported as a Monitor would, which is what SB3's evaluation asks about.
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def _owner(self, name: str) -> Any:
        env: Any = self.env
        while not hasattr(env, name) and hasattr(env, "env"):
            env = env.env
        return env


def make_vec_env(env_id: str = "GBWM-v0", n_envs: int = 256, **arguments: Any) -> BatchedVecEnv:
    """A batched environment for any SB3 algorithm. The arguments are `gymnasium.make`'s."""
    return BatchedVecEnv(gymnasium.make_vec(env_id, n_envs, **arguments))
