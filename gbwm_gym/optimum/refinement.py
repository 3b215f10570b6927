"""Control of the grid's error: halve the step until two grids agree."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.optimum.grid import Grid
from gbwm_gym.optimum.growth import Growth
from gbwm_gym.optimum.programme import stakes, starting_wealth
from gbwm_gym.problem import Problem

DEFAULT_TOLERANCE = 3e-5
# Grids are compared at several wealths, since at one they may agree by chance.
_NEARBY = np.array([1, 0.85, 0.95, 1.05, 1.15])
Worked = TypeVar("Worked")


def refine(
    problem: Problem,
    growth: Growth,
    span: tuple[float, float],
    work: Callable[[Grid], Worked],
    value: Callable[[Worked, Array], Array],
    tolerance: float = DEFAULT_TOLERANCE,
) -> tuple[Worked, float, float]:
    """The `work` on the last grid, its `value` at today's wealth, and how far the grid before it differed."""
    wealth, finest = starting_wealth(problem) * _NEARBY, growth.grid(span, 0).step
    step = max(growth.first_step(), 2 * finest)
    values = value(work(growth.grid(span, step)), wealth)
    while True:
        step /= 2
        worked = work(growth.grid(span, step))
        coarser, values = values, value(worked, wealth)
        error = float(np.abs(values - coarser).max())
        if error <= tolerance * stakes(problem.schedule) or step < 2 * finest:
            return worked, float(values[0]), error
