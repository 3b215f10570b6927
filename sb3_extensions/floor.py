"""A plan's floor as a penalty on low final wealth, whose weight training adjusts.

For any edge, the mean of the worst outcomes is at least `edge - E[(edge - wealth)+] / tail`, and equal to it
where the edge is the tail's quantile (Rockafellar and Uryasev). So the floor's Lagrangian is a penalty on
falling below that quantile.
"""

import numpy as np

from gbwm_gym.analysis.evaluation import Evaluation
from gbwm_gym.arrays import Array
from gbwm_gym.problem import Problem

_MARGIN = 1.2  # of the interval's half-width: a test set errs as much as the validation set
_GAIN = 4.0
_WEIGHTS = (1e-3, 100.0)


def floor_gap(evaluation: Evaluation) -> float:
    """By what share of the floor a cautious estimate of the worst outcomes misses it; 0 without a floor."""
    floor = evaluation.problem.downside.floor
    if not floor:
        return 0.0
    worst = evaluation.floor_wealth
    return 1 - (worst.value - _MARGIN * (worst.value - worst.low)) / floor


class FloorPenalty:
    """Gives the penalty on each final wealth, as a share of the plan's total utility."""

    def __init__(self, problem: Problem, weight: float = 1.0) -> None:
        self.floor = problem.downside.floor or 0.0
        self.weight, self.edge = (weight, self.floor) if self.floor else (0.0, 1.0)

    def __call__(self, final_wealth: Array) -> Array:
        return self.weight * (1 - final_wealth / self.edge).clip(0, 1)

    def adjust(self, evaluation: Evaluation) -> None:
        """One step of dual ascent."""
        step = np.clip(_GAIN * floor_gap(evaluation), -0.5, 0.5)
        self.weight = float(np.clip(self.weight * np.exp(step), *_WEIGHTS))
        quantile = np.quantile(evaluation.paths.wealth[:, -1], evaluation.problem.downside.tail)
        # Below the floor, the quantile may be ruin, under which nothing could be penalised.
        self.edge = max(float(quantile), self.floor / 2)
