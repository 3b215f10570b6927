"""The entry points of the registered ids: an environment inside the wrappers that its arguments ask for."""

from typing import Any

from gbwm_gym.envs import GBWMEnv, GBWMVectorEnv
from gbwm_gym.files import PathLike
from gbwm_gym.forecasts import Forecaster
from gbwm_gym.markets import Scenarios
from gbwm_gym.markets.history import History
from gbwm_gym.problem import Problem
from gbwm_gym.problem.section import unknown
from gbwm_gym.wrappers.forecasts import ForecastObservation, VectorForecastObservation
from gbwm_gym.wrappers.projection import ProjectLimits, VectorProjectLimits
from gbwm_gym.wrappers.rewards import ShapedReward, VectorShapedReward

REWARDS = ("goal", "shaped")


class _Assembly:
    """Gymnasium reads `metadata` from an entry point before it calls it."""

    def __init__(self, env: Any, limits: Any, forecasts: Any, shaping: Any) -> None:
        self.env, self.limits, self.forecasts, self.shaping = env, limits, forecasts, shaping
        self.metadata = env.metadata

    def __call__(
        self,
        problem: Problem | PathLike | None = None,
        scenarios: Scenarios | PathLike | None = None,
        default_plan: str = "thesis",
        forecaster: str | Forecaster | None = None,
        history: History | None = None,
        reward: str = "goal",
        **arguments: Any,
    ) -> Any:
        if reward not in REWARDS:
            raise ValueError(unknown("reward", reward, REWARDS))
        if not isinstance(problem, Problem):
            problem = Problem.built_in(default_plan) if problem is None else Problem.load(problem)
        if scenarios is not None and not isinstance(scenarios, Scenarios):
            scenarios = Scenarios.read(scenarios)
        env = self.env(problem=problem, scenarios=scenarios, **arguments)
        if problem.limits:
            env = self.limits(env)
        if forecaster is not None:
            env = self.forecasts(env, forecaster, history)
        return self.shaping(env) if reward == "shaped" else env


make_env = _Assembly(GBWMEnv, ProjectLimits, ForecastObservation, ShapedReward)
make_vector_env = _Assembly(GBWMVectorEnv, VectorProjectLimits, VectorForecastObservation, VectorShapedReward)
