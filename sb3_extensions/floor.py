"""A plan's floor as a penalty on low final wealth, whose weight training adjusts.

For any edge, the mean of the worst outcomes is at least `edge - E[(edge - wealth)+] / tail`, and equal to it
where the edge is the tail's quantile (Rockafellar and Uryasev). So the floor's Lagrangian is a penalty on
falling below that quantile.
"""

import numpy as np

from gbwm_gym.analysis.evaluation import Evaluation
from gbwm_gym.arrays import Array
from gbwm_gym.problem import Problem

_MARGIN = 1.7  # of the interval's half-width, since the smaller test set errs too
_GAIN = 6.0
_WEIGHTS = (1e-3, 50.0)


def floor_gap(evaluation: Evaluation) -> float:
    """By what share of the floor a cautious estimate of the worst outcomes misses it; 0 without a floor."""
    floor = evaluation.problem.downside.floor
    if not floor:
        return 0.0
    worst = evaluation.floor_wealth
    return 1 - (worst.value - _MARGIN * (worst.value - worst.low)) / floor


class FloorPenalty:
    """Gives the penalty on each final wealth, as a share of the plan's total utility."""

    def __init__(self, problem: Problem, weight: float = 8.0) -> None:
        self.floor = problem.downside.floor or 0.0
        self.weight, self.edge = (weight, 1.3 * self.floor) if self.floor else (0.0, 1.0)

    def __call__(self, final_wealth: Array) -> Array:
        return self.weight * (1 - final_wealth / self.edge).clip(0, 1)

    def adjust(self, evaluation: Evaluation) -> None:
        """One step of dual ascent."""
        gap = floor_gap(evaluation)
        self.weight = float(np.clip(self.weight * np.exp(np.clip(_GAIN * gap, -0.7, 0.7)), *_WEIGHTS))
        quantile = np.quantile(evaluation.paths.wealth[:, -1], evaluation.problem.downside.tail)
        # A policy piles outcomes just above the edge, so the edge starts high and aims a little high.
        self.edge = float(np.clip(quantile * 1.02, self.edge * 0.9, self.edge * 1.2))
