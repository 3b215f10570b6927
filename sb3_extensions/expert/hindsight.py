"""The hindsight expert (thesis 5.26): the best portfolio for someone who knows the coming year's returns.

It maximises `weights @ returns - cost * sum|weights - holdings|`. Each asset is two pieces: what is held,
worth `return + cost` a unit, and what may be bought, worth `return - cost`. While the limits' groups are
disjoint or nested, taking the best pieces first is exact. Rows that then break a group that crosses
another go through the simplex method.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from gbwm_gym.arrays import Array
from gbwm_gym.problem.limits import Limit
from gbwm_gym.problem.projection import Projection
from sb3_extensions.expert.simplex import TOLERANCE, maximise

_CHUNK_VALUES = 8192  # rows x assets at a time, so that the work stays in the cache


def hindsight_weights(
    returns: ArrayLike,
    holdings: ArrayLike,
    cost: float,
    limits: Mapping[str, Limit] | None = None,
    assets: Sequence[str] | None = None,
) -> Array:
    """The allowed weights `(n, n_assets)` with the highest return after trading costs.

    Args:
        returns: `(n, n_assets)`, the coming year's simple returns.
        holdings: `(n, n_assets)`, the drifted weights before trading.
        cost: paid on each unit bought or sold.
        limits: `problem.limits`; `assets` then names the columns.
    """
    returns, holdings = np.asarray(returns, dtype=float), np.asarray(holdings, dtype=float)
    _check(returns, holdings, cost, limits, assets)
    n_assets = returns.shape[1]
    groups = Projection(limits, [""] * n_assets if assets is None else assets)
    size = max(1, _CHUNK_VALUES // n_assets)
    weights = np.empty(returns.shape)
    for start in range(0, len(returns), size):
        rows = slice(start, start + size)
        weights[rows] = _best_first(*_pieces(returns[rows], holdings[rows], cost), groups)
    if groups.crossing:
        broken = np.flatnonzero(groups.breach(weights) > TOLERANCE)
        for start in range(0, len(broken), size):
            chosen = broken[start : start + size]
            weights[chosen] = _by_simplex(returns[chosen], holdings[chosen], cost, groups)
    return weights


def _pieces(
    returns: Array, holdings: Array, cost: float, floor: Array | float = 0, cap: Array | float = 1
) -> tuple[Array, Array]:
    """The worth and the size `(n, 2 * n_assets)` of what is held, then of what may be bought."""
    held = holdings.clip(floor, cap)
    return np.hstack([returns + cost, returns - cost]), np.hstack([held - floor, cap - held])


def _best_first(worth: Array, sizes: Array, groups: Projection) -> Array:
    """From the smallest group up, its minimum claims its best pieces and its maximum drops its worst."""
    n, n_pieces = worth.shape
    n_assets = n_pieces // 2
    # From here on, arrays are (pieces from best to worst, n).
    order = np.ascontiguousarray(np.argsort(-worth, axis=1).T)
    positions = order + n_pieces * np.arange(n)
    free, claimed = sizes.take(positions), np.zeros(order.shape)
    running_sum = np.tri(n_pieces)

    def best(room: Array, amount: Array) -> Array:
        return np.maximum(np.minimum(amount - running_sum @ room, 0) + room, 0)

    for columns, least, most, has_inner in groups.nested:
        member = np.zeros(n_pieces)
        member[columns] = member[columns + n_assets] = 1
        inside = member.take(order)
        room = free * inside
        already = (claimed * inside).sum(0) if has_inner else np.zeros(())
        if most < 1:
            free += best(room, most - already) - room
        if least > 0:
            claim = best(room, least - already)
            claimed += claim
            free -= claim
    taken = np.empty(worth.shape)
    taken.put(positions, claimed + best(free, 1 - claimed.sum(0)))
    return taken[:, :n_assets] + taken[:, n_assets:]


def _by_simplex(returns: Array, holdings: Array, cost: float, groups: Projection) -> Array:
    n_assets = returns.shape[1]
    # A limit on one asset only shortens its pieces, which leaves fewer sums to keep.
    single = groups.members.sum(1) == 1
    floor = (groups.members * groups.lower[:, None])[single].max(0, initial=0)
    cap = np.where(groups.members, groups.upper[:, None], 1).min(0)
    members = np.vstack([np.ones(n_assets), groups.members[~single]])
    lower, upper = (
        np.append(1, bounds[~single]) - members @ floor for bounds in (groups.lower, groups.upper)
    )
    worth, sizes = _pieces(returns, holdings, cost, floor, cap)
    # The weights sum to one, so a shift changes no answer; this one starts the search near it.
    worth -= np.sort(worth)[:, -(1 + n_assets // 2), None]
    taken = maximise(worth, sizes, np.tile(members, 2), lower, upper)
    return (floor + taken[:, :n_assets] + taken[:, n_assets:]).clip(0, 1)


def _check(
    returns: Array, holdings: Array, cost: float, limits: object, assets: Sequence[str] | None
) -> None:
    if returns.ndim != 2 or returns.shape != holdings.shape or not returns.shape[1]:
        raise ValueError(
            f"returns and holdings need one shape, (n, n_assets), not {returns.shape} and {holdings.shape}"
        )
    for name, values in {"returns": returns, "holdings": holdings}.items():
        if not np.isfinite(values).all():
            raise ValueError(f"{name} holds NaN or infinity")
    if not 0 <= cost < np.inf:
        raise ValueError(f"cost must be 0 or more, not {cost}")
    if limits and assets is None:
        raise ValueError("limits name assets, so pass assets=, the name of each column")
    if assets is not None and len(assets) != returns.shape[1]:
        raise ValueError(f"assets names {len(assets)} columns, and returns has {returns.shape[1]}")
