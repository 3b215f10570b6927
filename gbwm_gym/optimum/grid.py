"""Functions of wealth, held on a grid in log wealth with their jumps kept apart."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gbwm_gym.arrays import Array

NO_BREAKS = np.empty(0)
MAX_JUMPS = 512  # smaller ones beyond these are left to the grid
_NUDGE = 1e-11  # relative distance at which the two sides of a break are read
_SMALLEST_JUMP = 1e-8  # relative to the function's size
_SPLITS = np.linspace(0, 1, 17)[1:-1]


@dataclass(frozen=True)
class Grid:
    """Zero wealth, then `size` nodes from `low` upwards, `step` apart in log wealth."""

    low: float
    step: float
    size: int

    @cached_property
    def wealth(self) -> Array:
        """`(size + 1,)`, starting with zero."""
        return np.concatenate(([0.0], self.low * np.exp(self.step * np.arange(self.size))))

    def position(self, wealth: Array) -> Array:
        """Where wealth lies, in steps above `low`, held within the grid."""
        return np.minimum(np.log(np.maximum(wealth / self.low, 1.0)) / self.step, self.size - 1)

    def tabulate(
        self, function: Callable[[Array], Array], breaks: Array, shift: float = 0.0, most: int = MAX_JUMPS
    ) -> "Curve":
        """The curve of `function(wealth + shift)`, where `function` may jump at `breaks` and nowhere else."""
        breaks = breaks[breaks > shift]
        if not len(breaks):
            return Curve(self, function(self.wealth + shift))
        breaks = np.sort(breaks)
        nudges = _NUDGE * (breaks + abs(shift))
        distinct = np.concatenate(([True], breaks[1:] - breaks[:-1] > nudges[1:]))
        breaks, nudges = breaks[distinct], nudges[distinct]
        read = function(np.concatenate((self.wealth + shift, breaks - nudges, breaks + nudges)))
        values, sides = read[..., : self.size + 1], read[..., self.size + 1 :]
        jumps = sides[..., len(breaks) :] - sides[..., : len(breaks)]
        sizes = np.abs(jumps).reshape(-1, len(breaks)).max(0)
        kept = np.flatnonzero(sizes > _SMALLEST_JUMP * np.abs(values[..., -1]).max())
        if len(kept) > most:
            kept = np.sort(kept[np.argsort(sizes[kept])[-most:]])
        return Curve(self, values, breaks[kept] - shift, jumps[..., kept])


class Curve:
    """Functions of wealth from zero up, with any leading axes. Above the grid they are constant.

    Attributes:
        values: `(..., size + 1)` at `grid.wealth`.
        breaks: `(n_breaks,)` rising wealths at which they jump. A break belongs to the side above it.
        jumps: `(..., n_breaks)`.
    """

    def __init__(
        self, grid: Grid, values: Array, breaks: Array = NO_BREAKS, jumps: Array = NO_BREAKS
    ) -> None:
        self.grid, self.values, self.breaks, self.jumps = grid, values, breaks, jumps

    def __call__(self, wealth: Array, rows: Array | None = None) -> Array:
        """Values `(..., *wealth.shape)`: cubic between nodes, and linear in wealth below the lowest.

        `rows` picks one entry of the last leading axis for each wealth, which removes that axis.
        """

        def look_up(table: Array, columns: Array | int) -> Array:
            if rows is None:
                return table.take(columns, axis=-1)
            return table.reshape(*table.shape[:-2], -1).take(rows * table.shape[-1] + columns, axis=-1)

        grid, continuous = self.grid, self._continuous
        position = grid.position(wealth)
        first = np.minimum(np.maximum(position.astype(np.intp), 1), grid.size - 3)
        t = position - first
        # Newton's form, which keeps a flat stretch exactly flat.
        before, start, end, after = (look_up(continuous, first + offset) for offset in range(4))
        rise = end - start
        bend = rise - (start - before)
        twist = after - end - rise - bend
        values = start + t * (rise + (t - 1) * (0.5 * bend + (t + 1) / 6 * twist))
        if wealth.min(initial=np.inf) < grid.low:
            at_zero = look_up(continuous, np.zeros_like(first))
            values = at_zero + np.minimum(wealth / grid.low, 1.0) * (values - at_zero)
        if len(self.breaks):
            values += look_up(self._steps, self.breaks.searchsorted(wealth, side="right"))
        return values

    @cached_property
    def _steps(self) -> Array:
        """`(..., n_breaks + 1)`: the sum of the jumps below each break, then of all."""
        return np.concatenate((np.zeros_like(self.jumps[..., :1]), self.jumps.cumsum(-1)), axis=-1)

    @cached_property
    def _continuous(self) -> Array:
        if not len(self.breaks):
            return np.ascontiguousarray(self.values)
        return self.values - self._steps.take(self.breaks.searchsorted(self.grid.wealth, "right"), axis=-1)


def find_bands(rule: Callable[[Array], Array], samples: Array) -> tuple[Array, Array]:
    """Thresholds `(n_bands - 1,)` and labels `(n_bands,)` of a rule that gives each wealth a whole number.

    A change between two of the rising `samples` is located to 1/4096 of their distance.
    """
    labels = rule(samples)
    first_label = labels[:1]
    changes = np.flatnonzero(labels[1:] != labels[:-1])
    below, above, before, after = samples[changes], samples[changes + 1], labels[changes], labels[changes + 1]
    for _ in range(3):
        if not 0 < len(below) <= 4 * len(samples):  # a rule that flickers is not followed further
            break
        inner = below[:, None] + (above - below)[:, None] * _SPLITS
        wealth = np.column_stack((below, inner, above))
        labels = np.column_stack((before, rule(inner.ravel()).reshape(inner.shape), after))
        changed = labels[:, 1:] != labels[:, :-1]
        below, above = wealth[:, :-1][changed], wealth[:, 1:][changed]
        before, after = labels[:, :-1][changed], labels[:, 1:][changed]
    return above, np.concatenate((first_label, after))
