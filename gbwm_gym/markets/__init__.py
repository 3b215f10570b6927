"""Scenario sets, histories, generators and file readers."""

from gbwm_gym.markets.generators import draw, scenarios_for
from gbwm_gym.markets.scenarios import INFLATION, Scenarios, Split

__all__ = ["INFLATION", "Scenarios", "Split", "draw", "scenarios_for"]
