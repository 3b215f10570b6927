"""Estimates with 95% intervals."""

from typing import NamedTuple

import numpy as np

from gbwm_gym.arrays import Array

Z95 = 1.959964


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def not_negative(self) -> "Estimate":
        return Estimate(*(max(number, 0.0) for number in self))

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def mean(samples: Array) -> Estimate:
    """A mean with Student's interval, which has no bounds for a single sample."""
    from scipy.special import stdtrit

    n, value = len(samples), float(np.mean(samples))
    margin = float(stdtrit(n - 1, 0.975) * np.std(samples, ddof=1) / np.sqrt(n)) if n > 1 else np.inf
    return Estimate(value, value - margin, value + margin)


def share(events: Array) -> Estimate:
    """A share with Wilson's interval, which stays honest at 0 and 1."""
    value, weight = float(np.mean(events)), Z95**2 / len(events)
    centre = (value + weight / 2) / (1 + weight)
    margin = float(np.sqrt(weight * value * (1 - value) + weight**2 / 4)) / (1 + weight)
    return Estimate(value, max(min(centre - margin, value), 0.0), min(max(centre + margin, value), 1.0))


def quantile(samples: Array, level: float) -> Estimate:
    """A quantile, between the order statistics that bracket it."""
    margin = Z95 * np.sqrt(level * (1 - level) / len(samples))
    return Estimate(*np.quantile(samples, np.clip([level, level - margin, level + margin], 0, 1)).tolist())


def tail_mean(samples: Array, level: float) -> Estimate:
    """The mean of the lowest `level` of the samples, in Rockafellar and Uryasev's form."""
    edge = np.quantile(samples, level, method="inverted_cdf")
    return mean(edge - (edge - samples).clip(min=0) / level)
