"""The range of wealth that training covers in each year."""

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.problem import Problem

REACH = 5.0  # times the typical path, up and down
_WIDEST = 300.0  # a range wider than this ratio is taken to start at zero


def wealth_range(problem: Problem, wealth: Array) -> Array:
    """`(years + 1, 2)` bounds around simulated wealth `(n, years + 1)`, well away from its median."""
    low, median, high = np.quantile(wealth, [0.005, 0.5, 0.995], axis=0)
    schedule = problem.schedule
    due = np.maximum([menu.costs[-1] for menu in schedule.menus], np.abs(schedule.flows))
    # Where most paths have nothing, clients may still have about what the plan pays that year.
    usual = np.where(median > 0, median, np.maximum(due, max(problem.initial_wealth, due.max(), 1) / REACH))
    low, high = np.minimum(low, median / REACH), np.maximum(high, usual * REACH)
    return np.stack([np.where(low * _WIDEST < high, 0, low), high], axis=1)


def draw_wealth(wealth_range: Array, n: int, rng: np.random.Generator) -> Array:
    """`(years + 1, n)` wealths, even in their logarithm within each year's range."""
    low, high = wealth_range.T[..., None]
    low = np.maximum(low, high / _WIDEST)
    return low * (high / low) ** rng.random((len(wealth_range), n))
