"""Strategies: plain functions of what is known today, and their saved form."""

from gbwm_gym.strategies.base import Decision, Record, Strategy
from gbwm_gym.strategies.glide_path import GlidePath, equal_weights
from gbwm_gym.strategies.policy import PolicyStrategy
from gbwm_gym.strategies.table import TableStrategy

__all__ = ["Decision", "GlidePath", "PolicyStrategy", "Record", "Strategy", "TableStrategy", "equal_weights"]
