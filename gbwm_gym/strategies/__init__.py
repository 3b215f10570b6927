"""Strategies: plain functions of what is known today, and their saved form."""

from gbwm_gym.strategies.base import Decision, Record, Strategy
from gbwm_gym.strategies.glide_path import GlidePath, equal_weights

__all__ = ["Decision", "GlidePath", "Record", "Strategy", "equal_weights"]
