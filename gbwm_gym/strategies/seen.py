"""Recognising the scenarios that a strategy was trained on, even reordered or rounded in another file."""

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets import Scenarios

_TIGHT, _LOOSE = 2e-5, 1e-3  # they survive rounding to five decimals, and to three
_BEYOND_CHANCE = 0.05
_FEWEST_VALUES = 4  # shorter scenarios would match by chance


def signatures(scenarios: Scenarios) -> Array:
    """`(n_scenarios, 4)` fixed mixtures of each scenario's asset returns. Saved strategies rely on them."""
    order = np.argsort(scenarios.assets)
    size = scenarios.n_years * len(order)
    mixtures = np.cos(np.outer(np.arange(1, size + 1), np.sqrt([2, 3, 5, 7]))) / np.sqrt(size)
    by_series = np.zeros((scenarios.n_years, len(scenarios.series), 4))
    by_series[:, order] = mixtures.reshape(scenarios.n_years, len(order), 4)
    return np.tensordot(scenarios.future, by_series, axes=2).astype(np.float32)


def was_seen(scenarios: Scenarios, seen: Array) -> Array:
    """`(n_scenarios,)` booleans: whether each scenario's signature is among those seen."""
    from scipy.spatial import KDTree

    if scenarios.n_years * len(scenarios.assets) < _FEWEST_VALUES:
        return np.zeros(len(scenarios), dtype=bool)
    distances, _ = KDTree(seen).query(signatures(scenarios), p=np.inf, distance_upper_bound=_LOOSE)
    # A few loose matches are chance; many are a rounded copy.
    rounded = (distances <= _LOOSE).sum() >= _BEYOND_CHANCE * min(len(seen), len(scenarios))
    return distances <= (_LOOSE if rounded else _TIGHT)
