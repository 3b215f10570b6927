"""The one-path and vector environments, and how an agent sees them."""

from gbwm_gym.envs.interface import Interface
from gbwm_gym.envs.one_path import GBWMEnv
from gbwm_gym.envs.vector import GBWMVectorEnv

__all__ = ["GBWMEnv", "GBWMVectorEnv", "Interface"]
