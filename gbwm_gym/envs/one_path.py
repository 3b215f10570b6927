"""The Gymnasium environment for one path."""

from typing import Any

import gymnasium

from gbwm_gym.arrays import Array
from gbwm_gym.envs.rendering import RENDER_METADATA, check_render_mode, draw_episode
from gbwm_gym.envs.setup import prepare
from gbwm_gym.markets import Scenarios
from gbwm_gym.problem import Problem


class GBWMEnv(gymnasium.Env):
    """An investor's plan, a year to a step.

    Observation: last year's returns and inflation, the holdings, `(wealth - goal) / goal` and the clock.
    Action: weights, of which the nearest portfolio is held; one more entry picks a set of goals if the plan
        has any before its horizon. With `discrete`, it is `portfolio + n_portfolios * set of goals`.
    Reward: the utility of the goals funded, less the plan's penalty on shortfall.
    Ending: `terminated` at the horizon.
    """

    metadata = RENDER_METADATA

    def __init__(
        self,
        problem: Problem | None = None,
        scenarios: Scenarios | None = None,
        discrete: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self.render_mode = check_render_mode(render_mode)
        self.episodes = prepare(problem, scenarios, discrete, shape=())
        self.interface, self.scenarios = self.episodes.interface, self.episodes.scenarios
        self.observation_space = self.interface.observation_space
        self.action_space = self.interface.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        observation, info = self.episodes.start(self.np_random, options)
        self._wealths = [info["wealth"]]
        return observation, info

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        observation, reward, info = self.episodes.step(action)
        self._wealths.append(info["wealth"])
        return observation, float(reward), self.episodes.over, False, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return draw_episode(
            self.interface.problem, self.interface.assets, self._wealths, self.episodes.holdings
        )
