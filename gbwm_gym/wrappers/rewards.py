"""The goal-only reward, and the thesis's shaped one."""

from typing import Any

import gymnasium
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorWrapper

from gbwm_gym.envs.episodes import Episodes

LEAST_DEVIATION = 0.01  # keeps the downside deviation ratio finite where there are no losses


class _Shaping:
    """Utility, plus `alpha_1` times the running downside deviation ratio, less `alpha_2` times the shortfall.

    The ratio is a moving mean return over the root of a moving mean squared loss. Both averages forget at
    the rate `decay` a year, and start from those of equal weights in the environment's scenarios.
    """

    def __init__(self, episodes: Episodes, alpha_1: float, alpha_2: float, decay: float) -> None:
        self.episodes, self.alpha_1, self.alpha_2, self.decay = episodes, alpha_1, alpha_2, decay
        returns = episodes.scenarios.future[..., :-1].mean(axis=2)
        self.initial = (returns.mean(), (returns.clip(max=0) ** 2).mean())
        self.mean, self.squared_loss = self.initial

    def __call__(self, info: dict[str, Any]) -> Any:
        if self.episodes.year == 0:  # a vector environment's automatic reset
            return info["utility"]
        if self.episodes.year == 1:
            self.mean, self.squared_loss = self.initial
        earned = info["return"]
        self.mean = self.mean + self.decay * (earned - self.mean)
        self.squared_loss = self.squared_loss + self.decay * (earned**2 * (earned < 0) - self.squared_loss)
        ratio = self.mean / (self.squared_loss**0.5).clip(LEAST_DEVIATION, None)
        return info["utility"] + self.alpha_1 * ratio - self.alpha_2 * info.get("shortfall", 0.0)


class GoalOnlyReward(gymnasium.Wrapper, RecordConstructorArgs):
    """The utility of the goals funded and nothing else, whatever lies beneath."""

    def __init__(self, env: gymnasium.Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def step(self, action: Any) -> Any:
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, float(self._reward(info)), terminated, truncated, info

    def _reward(self, info: dict[str, Any]) -> Any:
        return info["utility"]


class ShapedReward(GoalOnlyReward):
    """The thesis's shaped reward, with its coefficients unless given."""

    def __init__(self, env: Any, alpha_1: float = 0.1, alpha_2: float = 0.5, decay: float = 0.04) -> None:
        RecordConstructorArgs.__init__(self, alpha_1=alpha_1, alpha_2=alpha_2, decay=decay)
        super().__init__(env)
        self._shaping = _Shaping(env.unwrapped.episodes, alpha_1, alpha_2, decay)

    def _reward(self, info: dict[str, Any]) -> Any:
        return self._shaping(info)


class VectorGoalOnlyReward(VectorWrapper):
    """`GoalOnlyReward` for the vector environment."""

    def step(self, actions: Any) -> Any:
        observations, _, terminated, truncated, info = self.env.step(actions)
        return observations, self._reward(info), terminated, truncated, info

    def _reward(self, info: dict[str, Any]) -> Any:
        return info["utility"]


class VectorShapedReward(VectorGoalOnlyReward):
    """`ShapedReward` for the vector environment."""

    def __init__(self, env: Any, alpha_1: float = 0.1, alpha_2: float = 0.5, decay: float = 0.04) -> None:
        super().__init__(env)
        self._shaping = _Shaping(env.unwrapped.episodes, alpha_1, alpha_2, decay)

    def _reward(self, info: dict[str, Any]) -> Any:
        return self._shaping(info)
