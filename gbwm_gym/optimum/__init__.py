"""Dynamic programming over wealth: the exact optimum, and what to measure against it."""

from gbwm_gym.optimum.frontier import frontier_strategy
from gbwm_gym.optimum.published import PublishedCase, published_cases
from gbwm_gym.optimum.solution import Solution, solve
from gbwm_gym.optimum.valuation import policy_value

__all__ = ["PublishedCase", "Solution", "frontier_strategy", "policy_value", "published_cases", "solve"]
