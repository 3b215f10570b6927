"""Many small linear programmes with the same constraints, solved side by side by the dual simplex method."""

import numpy as np

from gbwm_gym.arrays import Array

TOLERANCE = 1e-11
_SMALLEST_PIVOT = 1e-9
_TIE_BREAK = 1e-11  # the most by which a worth is moved, so that no ties make the method go in circles


def maximise(worth: Array, sizes: Array, members: Array, lower: Array, upper: Array) -> Array:
    """For each row, the `0 <= x <= sizes` with `lower <= members @ x <= upper` and the highest `worth @ x`.

    `worth` and `sizes` are `(n, n_variables)`; `members` is `(n_sums, n_variables)`. An `x` must exist.

    Each variable starts at the bound that its worth prefers. A step puts the sum or variable that is
    farthest outside its bounds onto the nearer one, and frees the variable whose move costs least.
    """
    (n, n_variables), n_sums = worth.shape, len(members)
    worth = worth + _TIE_BREAK * np.random.default_rng(0).random(n_variables)
    # The basic values are `tableau @ at`. Each of the others is `at` one bound, `span` away from its other.
    tableau = np.tile(members, (n, 1, 1))
    at = sizes * (worth > 0)
    span = sizes - 2 * at
    low, high = np.tile(lower, (n, 1)), np.tile(upper, (n, 1))
    basic: Array = np.tile(n_variables + np.arange(n_sums), (n, 1))  # the sums are numbered last
    bound: Array = np.tile(np.arange(n_variables), (n, 1))
    solutions = np.empty((n, n_variables + n_sums))
    rows: Array = np.arange(n)  # those still unsolved

    for _ in range(100 * (n_variables + n_sums)):
        values = np.einsum("nsv,nv->ns", tableau, at)
        move = np.minimum(np.maximum(values, low), high) - values
        leaving = np.abs(move).argmax(1) + n_sums * np.arange(len(rows))
        move, pivot_row = move.take(leaving), tableau.reshape(-1, n_variables).take(leaving, axis=0)
        mends = pivot_row * np.sign(span * move[:, None])
        useful = mends * (mends > _SMALLEST_PIVOT) / (np.abs(worth) + 1e-100)
        column: Array = useful.argmax(1)
        entering = column + n_variables * np.arange(len(rows))

        # Limits that agree only to rounding leave a trace of a breach that no step can mend.
        done = (np.abs(move) <= TOLERANCE) | (useful.take(entering) == 0)
        if done.any():
            finished = rows[done, None]
            solutions[finished, basic[done]], solutions[finished, bound[done]] = values[done], at[done]
            if done.all():
                return solutions[:, :n_variables]
            going = np.flatnonzero(~done)
            state = (rows, tableau, worth, at, span, low, high, basic, bound, move, pivot_row, column)
            rows, tableau, worth, at, span, low, high, basic, bound, move, pivot_row, column = (
                array.take(going, axis=0) for array in state
            )
            leaving = leaving[going] % n_sums + n_sums * np.arange(len(rows))
            entering = column + n_variables * np.arange(len(rows))

        pivot = pivot_row.take(entering)
        pivot_row.put(entering, pivot - 1)
        pivot_row /= pivot[:, None]
        pivot_column = tableau[np.arange(len(rows)), :, column]
        pivot_column.put(leaving, pivot + 1)
        tableau -= np.einsum("ns,nv->nsv", pivot_column, pivot_row)
        worth -= worth.take(entering)[:, None] * pivot_row

        old_low, old_high, old_basic = low.take(leaving), high.take(leaving), basic.take(leaving)
        ends = at.take(entering), at.take(entering) + span.take(entering)
        low.put(leaving, np.minimum(*ends))
        high.put(leaving, np.maximum(*ends))
        basic.put(leaving, bound.take(entering))
        at.put(entering, np.where(move > 0, old_low, old_high))
        span.put(entering, np.sign(move) * (old_high - old_low))
        bound.put(entering, old_basic)
    raise RuntimeError("the simplex method did not finish")
