"""A random forest: grown by scikit-learn, then kept and run as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.forecasts.windows import WindowForecaster, moments, reciprocal, sampled_rows
from gbwm_gym.imports import require
from gbwm_gym.markets import Scenarios

LAGS, N_TREES, DEPTH = 3, 24, 7
_ROWS_PER_TREE, _SMALLEST_LEAF = 12_000, 40


@dataclass(frozen=True, eq=False)
class Forest(WindowForecaster, kind="forest"):
    """Complete binary trees. Node `i` of a level leads to `2 i` of the next, or to `2 i + 1` if above.

    Attributes:
        columns: for each level, `(n_trees * 2**level,)` positions in the window.
        thresholds: of the same shapes.
        leaves: `(n_trees * 2**depth, n_series)` forecasts.
    """

    columns: tuple[Array, ...]
    thresholds: tuple[Array, ...]
    leaves: Array

    def from_window(self, window: Array) -> Array:
        n_trees = len(self.columns[0])
        values, row_starts = window.reshape(-1), window.shape[1] * np.arange(len(window))
        nodes = np.arange(n_trees)[:, None]
        for columns, thresholds in zip(self.columns, self.thresholds, strict=True):
            nodes = 2 * nodes + (
                np.take(values, row_starts + np.take(columns, nodes)) > np.take(thresholds, nodes)
            )
        return np.take(self.leaves, nodes, axis=0).sum(axis=0) / n_trees


def fit_forest(scenarios: Scenarios, rng: np.random.Generator) -> Forest:
    ensemble = require("sklearn.ensemble", "forest")
    mean, deviation = moments(scenarios)
    rows = sampled_rows(scenarios, LAGS, mean, 10 * _ROWS_PER_TREE, rng)
    # All series share each split. In these units, a split's gain is its fall in the mean of their RMSEs.
    unit = np.sqrt(deviation)
    forest = ensemble.RandomForestRegressor(
        N_TREES,
        max_depth=DEPTH,
        min_samples_leaf=_SMALLEST_LEAF,
        max_features=1 / 3,
        max_samples=min(_ROWS_PER_TREE, len(rows)),
        random_state=rng.integers(2**31),
    ).fit(rows[:, : -len(mean)], rows[:, -len(mean) :] * reciprocal(unit))
    columns, thresholds, leaves = as_levels([tree.tree_ for tree in forest.estimators_])
    return Forest(LAGS, mean, columns, thresholds, mean + unit * leaves)


def as_levels(trees: list[Any]) -> tuple[tuple[Array, ...], tuple[Array, ...], Array]:
    """scikit-learn's trees as `Forest`'s arrays. A leaf that comes early is repeated down to `DEPTH`."""
    nodes = [np.zeros(1, dtype=int) for _ in trees]
    columns, thresholds = [], []
    for _ in range(DEPTH):
        pairs = list(zip(trees, nodes, strict=True))
        columns.append(np.concatenate([tree.feature[at].clip(min=0) for tree, at in pairs]))
        thresholds.append(np.concatenate([tree.threshold[at] for tree, at in pairs]))
        nodes = [_children(tree, at) for tree, at in pairs]
    leaves = np.concatenate([tree.value[at, :, 0] for tree, at in zip(trees, nodes, strict=True)])
    return tuple(columns), tuple(thresholds), leaves


def _children(tree: Any, nodes: Array) -> Array:
    children = np.column_stack([tree.children_left[nodes], tree.children_right[nodes]])
    return np.where(children < 0, nodes[:, None], children).ravel()
