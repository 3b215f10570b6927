"""Wrappers for forecasts, limits and rewards, for one path and for vectors."""

from gbwm_gym.wrappers.chain import interface_of
from gbwm_gym.wrappers.forecasts import ForecastObservation, VectorForecastObservation
from gbwm_gym.wrappers.projection import ProjectLimits, VectorProjectLimits
from gbwm_gym.wrappers.rewards import GoalOnlyReward, ShapedReward, VectorGoalOnlyReward, VectorShapedReward

__all__ = [
    "ForecastObservation",
    "GoalOnlyReward",
    "ProjectLimits",
    "ShapedReward",
    "VectorForecastObservation",
    "VectorGoalOnlyReward",
    "VectorProjectLimits",
    "VectorShapedReward",
    "interface_of",
]
