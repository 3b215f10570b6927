"""One step's transition matrices, dense or sparse, and the checks on a model's probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from gbwm_gym.arrays import Array

TOLERANCE = 1e-6  # admits rows written in single precision
_BAND = 300.0  # numbers within exp(_BAND) of each other can be multiplied and added without underflow


def as_distributions(rows: Any, place: str) -> Any:
    """A copy of a vector or a matrix, dense or sparse, whose rows are checked and sum exactly to one."""
    table = sparse.csr_array(rows, dtype=float) if sparse.issparse(rows) else np.array(rows, float, ndmin=2)
    sums, negatives = table.sum(1), (table < 0).sum(1)
    if (bad := (negatives > 0) | ~(np.abs(sums - 1) <= TOLERANCE)).any():
        row = bad.argmax()
        cause = "holds a negative number" if negatives[row] else f"sums to {sums[row]:.9g}, not 1"
        where = place if np.ndim(rows) == 1 else f"{place}, row {row}"
        raise ValueError(f"{where} is not a probability distribution: it {cause}")
    if sparse.issparse(table):
        return sparse.diags_array(1 / sums) @ table
    return (table / sums[:, None]).reshape(np.shape(rows))


def log_product(matrix: Any, logs: Array) -> Array:
    """`log(exp(logs) @ matrix.T)` for `logs` of shape `(n, x)`, however far apart its entries lie."""
    total = np.full(logs.shape, -np.inf)
    # Take the entries band by band from the largest down, until the rest cannot matter.
    while True:
        top = logs.max(1, keepdims=True)
        if (top <= total.min(1, keepdims=True) - 50).all():
            return total
        top = np.where(top > -np.inf, top, 0)
        in_band = logs >= top - _BAND
        shares = np.exp(np.where(in_band, logs - top, -np.inf))
        total = np.logaddexp(total, np.log(matrix @ shares.T).T + top)
        logs = np.where(in_band, -np.inf, logs)


class Transitions:
    """A matrix `(x, x)` for each action, from a state (row) to the next (column)."""

    def __init__(self, matrices: Sequence[Any], n_states: int, place: str) -> None:
        self.matrices = []
        for action, matrix in enumerate(matrices):
            if np.shape(matrix) != (n_states, n_states):
                raise ValueError(
                    f"{place}, action {action}: the shape is {np.shape(matrix)}, "
                    f"and initial has {n_states} states"
                )
            self.matrices.append(as_distributions(matrix, f"{place}, action {action}"))

    def expect(self, values: Array) -> Array:
        """The expected next value `(u, x)`."""
        return np.array([matrix @ values for matrix in self.matrices])

    def pull(self, action: int, messages: Array) -> Array:
        """Messages `(n, x)` moved one step back."""
        return messages @ self.matrices[action].T

    def rows(self, action: int, states: Array) -> Array:
        rows = self.matrices[action][states]
        return rows.toarray() if sparse.issparse(rows) else rows


def by_step(transitions: Any, n_states: int) -> tuple[list[Transitions], bool]:
    """Each step's transitions, or one set for all steps; and whether they differ by step."""
    expected = (
        "transitions must have the shape (actions, states, states), or (steps, actions, states, states)"
    )
    try:
        varying = not sparse.issparse(transitions[0]) and np.ndim(transitions[0][0]) == 2
        flat = np.ndim(transitions[0]) < 2 if not varying else False
    except (TypeError, IndexError):
        raise ValueError(expected) from None
    if flat:
        raise ValueError(f"{expected}, not {np.shape(transitions)}")
    if not varying:
        return [Transitions(transitions, n_states, "transitions")], False
    steps = [Transitions(step, n_states, f"transitions, step {t}") for t, step in enumerate(transitions)]
    for t, step in enumerate(steps):
        if len(step.matrices) != len(steps[0].matrices):
            raise ValueError(
                f"transitions, step {t}: {len(step.matrices)} actions, not {len(steps[0].matrices)}"
            )
    return steps, True
