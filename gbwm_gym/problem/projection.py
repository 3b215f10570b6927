"""The nearest allowed portfolio, for many rows at once.

For groups that are disjoint or nested, the answer is `clip(action - shift, low, high)` with one shift for
each row. A group's `low` and `high` are its own nearest points with the group's smallest and largest sum,
so they are found from the innermost group outwards. Rows that then break a group that crosses another are
solved exactly as least-distance problems.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.problem.limits import InfeasibleLimitsError, Limit, conflicting_limits, limit_arrays

LARGEST_ACTION = 1e6  # beyond it, rounding would show in the weights
TOLERANCE = 1e-9
CHUNK_ROWS = 4096  # keeps the working arrays in the cache


@cache
def _tail_means(size: int) -> tuple[Array, Array]:
    """A matrix that averages the last k entries of a vector for every k, and each 1 / k."""
    inverse_counts = 1 / np.arange(size, 0, -1)
    return np.triu(np.ones((size, size))) * inverse_counts[:, None], inverse_counts


def onto_simplex(points: Array, total: float = 1.0) -> Array:
    """The nearest non-negative points, `(size,)` or `(n, size)`, that sum to `total`."""
    averager, inverse_counts = _tail_means(points.shape[-1])
    shifts = (averager @ np.sort(points).T).T - total * inverse_counts
    return np.maximum(points - np.maximum.reduce(shifts, -1, keepdims=True), 0.0)


def finite_actions(actions: Array) -> Array:
    """Refuse NaN and infinity, and shrink rows so large that their projection would lose precision."""
    if np.vdot(flat := actions.ravel("K"), flat) <= LARGEST_ACTION**2:
        return actions
    if not np.isfinite(actions).all():
        raise ValueError("the action holds NaN or infinity")
    return actions / np.maximum(np.abs(actions).max(-1, keepdims=True) / LARGEST_ACTION, 1)


def _fill(points: Array, low: Array, high: Array, total: float) -> Array:
    """`clip(points - shift, low, high)` with each row's shift chosen so that it sums to `total`."""
    kinks = np.concatenate((points - high, points - low), axis=1)
    kinks = np.sort(np.ascontiguousarray(kinks)).ravel()
    n_kinks = 2 * points.shape[1]

    def at(kink: Array) -> Array:
        return np.minimum(np.maximum(points - kinks.take(kink)[:, None], low), high)

    # The sum falls with the shift and is linear between kinks, so bisect the kinks and interpolate.
    left, span = np.arange(0, kinks.size, n_kinks), n_kinks - 1
    while span > 1:
        step = span // 2
        left += step * (at(left + step).sum(1) >= total)
        span -= step
    above, below = at(left), at(left + 1)
    fall = above - below
    share = (above.sum(1) - total) / np.maximum(fall.sum(1), 1e-300)
    return above - np.clip(share, 0, 1)[:, None] * fall


class Projection:
    """Maps any finite actions `(..., n_assets)` to the nearest portfolios within the limits.

    `nested` lists `(columns, min, max, has_inner_groups)` from the smallest group up. `crossing` indexes
    the other limits in `members`, `lower` and `upper`.
    """

    def __init__(self, limits: Mapping[str, Limit] | None, assets: Sequence[str]) -> None:
        self.members, self.lower, self.upper = limit_arrays(limits or {}, assets)
        self.nested: list[tuple[Array, float, float, bool]] = []
        self.crossing: list[int] = []
        for index in np.argsort(self.members.sum(1), kind="stable"):
            columns = np.flatnonzero(self.members[index])
            shared = [(np.isin(inner, columns).sum(), len(inner)) for inner, *_ in self.nested]
            if any(0 < count < size for count, size in shared):
                self.crossing.append(int(index))
            else:
                has_inner = any(count for count, _ in shared)
                self.nested.append((columns, self.lower[index], self.upper[index], has_inner))
        # One allowed portfolio proves that the limits agree, and spares loading the solver.
        if limits and not self.breach(self(np.zeros(len(assets)))) <= TOLERANCE:
            names = conflicting_limits(limits, assets) or list(limits)
            raise InfeasibleLimitsError(f"no portfolio meets these limits together: {', '.join(names)}")

    def __call__(self, actions: Array) -> Array:
        actions = finite_actions(np.asarray(actions, dtype=float))
        if actions.ndim <= 2 and not self.nested:
            return onto_simplex(actions)
        rows = actions.reshape(-1, actions.shape[-1])
        weights = np.empty(rows.shape, order="F")
        for start in range(0, len(rows), CHUNK_ROWS):
            chunk = slice(start, start + CHUNK_ROWS)
            weights[chunk] = self._within_nested(np.asfortranarray(rows[chunk]))
        if self.crossing:
            broken = self.breach(weights) > TOLERANCE / 10
            weights[broken] = self._least_distance(rows[broken])
        return weights.reshape(actions.shape)

    def breach(self, weights: Array) -> Array:
        """By how much each portfolio breaks its worst limit, or fails to be a portfolio."""
        sums = weights @ self.members.T
        outside = np.maximum(self.lower - sums, sums - self.upper).max(-1, initial=0)
        return np.maximum(outside, np.maximum(np.abs(weights.sum(-1) - 1), -weights.min(-1)))

    def _within_nested(self, points: Array) -> Array:
        low, high = np.zeros_like(points), np.ones_like(points)
        for columns, least, most, has_inner in self.nested:
            if has_inner:
                group = points[:, columns], low[:, columns], high[:, columns]
                low[:, columns], high[:, columns] = _fill(*group, least), _fill(*group, most)
            elif len(columns) == 1:
                low[:, columns[0]], high[:, columns[0]] = least, most
            else:
                inside = points[:, columns]
                if least > 0:
                    low[:, columns] = onto_simplex(inside, least)
                high[:, columns] = onto_simplex(inside, most)
        return _fill(points, low, high, 1.0)

    def _least_distance(self, points: Array) -> Array:
        """Lawson and Hanson's reduction of `min |move|` with `normals @ move >= gaps` to least squares."""
        from scipy.optimize import nnls

        n_assets = points.shape[1]
        normals = np.vstack([np.eye(n_assets), self.members, -self.members])
        bounds = np.concatenate([np.zeros(n_assets), self.lower, -self.upper])
        points = points - points.mean(1, keepdims=True) + 1 / n_assets
        system = np.vstack([(normals - normals.mean(1, keepdims=True)).T, bounds])
        target = np.eye(n_assets + 1)[-1]
        scales = 1 + np.abs(points).max(1, keepdims=True)
        # The slack keeps limits that leave no room, such as min = max, solvable under rounding.
        gaps = (bounds - points @ normals.T) / scales - 1e-13
        residuals = np.empty((len(points), n_assets + 1))
        for row, gap in enumerate(gaps):
            system[-1] = gap
            residuals[row] = system @ nnls(system, target, maxiter=1000)[0]
        moves = residuals[:, :-1] / np.maximum(1 - residuals[:, -1:], 1e-12)
        return onto_simplex(points + moves * scales)
