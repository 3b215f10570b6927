"""Functions of wealth, held on a grid in log wealth with their jumps kept apart."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gbwm_gym.arrays import Array

NO_BREAKS = np.empty(0)
MAX_JUMPS = 512  # smaller ones beyond these are left to the grid
NUDGE = 1e-11  # relative distance at which the two sides of a break are read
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
        nudges = NUDGE * (breaks + abs(shift))
        distinct = np.concatenate(([True], breaks[1:] - breaks[:-1] > nudges[1:]))
        breaks, nudges = breaks[distinct], nudges[distinct]
        read = function(np.concatenate((self.wealth + shift, breaks - nudges, breaks + nudges)))
        values, below, above = np.split(read, [self.size + 1, self.size + 1 + len(breaks)], axis=-1)
        sizes = np.abs(above - below).reshape(-1, len(breaks)).max(0)
        kept = np.flatnonzero(sizes > _SMALLEST_JUMP * np.abs(values[..., -1]).max())
        if len(kept) > most:
            kept = np.sort(kept[np.argsort(sizes[kept])[-most:]])
        return Curve(self, values, breaks[kept] - shift, below[..., kept], above[..., kept])


@dataclass(eq=False)
class Curve:
    """Functions of wealth from zero up, with any leading axes. Above the grid they are constant.

    Attributes:
        values: `(..., size + 1)` at `grid.wealth`.
        breaks: `(n_breaks,)` rising wealths at which they jump. A break belongs to the side above it.
        below, above: `(..., n_breaks)`, the values on each side of the breaks.
    """

    grid: Grid
    values: Array
    breaks: Array = field(default_factory=NO_BREAKS.view)
    below: Array = field(default_factory=NO_BREAKS.view)
    above: Array = field(default_factory=NO_BREAKS.view)

    def __call__(self, wealth: Array, rows: Array | None = None) -> Array:
        """Values `(..., *wealth.shape)`: cubic between nodes, but linear near a break and below `grid.low`.

        `rows` picks one entry of the last leading axis for each wealth, which removes that axis.
        """
        grid, nodes = self.grid, self._contiguous
        position = grid.position(wealth)
        first = np.minimum(np.maximum(position.astype(np.intp), 1), grid.size - 3)
        t = position - first
        # Newton's form, which keeps a flat stretch exactly flat.
        before, start, end, after = (_look_up(nodes, first + offset, rows) for offset in range(4))
        rise = end - start
        bend = rise - (start - before)
        twist = after - end - rise - bend
        values = start + t * (rise + (t - 1) * (0.5 * bend + (t + 1) / 6 * twist))
        rough = wealth < grid.low
        if len(self.breaks):
            passed = self.breaks.searchsorted(grid.wealth, side="right")
            rough |= (passed[first] != passed[first + 3]) | (wealth >= grid.wealth[-1])
        if rough.any():
            values[..., rough] = self._linear(wealth[rough], None if rows is None else rows[rough])
        return values

    def _linear(self, wealth: Array, rows: Array | None) -> Array:
        knots, heights = self._polyline
        wealth = np.clip(wealth, 0, knots[-1])
        start = knots.searchsorted(wealth, side="right") - 1
        end = np.minimum(start + 1, len(knots) - 1)
        share = (wealth - knots[start]) / np.maximum(knots[end] - knots[start], 1e-300)
        height = _look_up(heights, start, rows)
        return height + share * (_look_up(heights, end, rows) - height)

    @cached_property
    def _contiguous(self) -> Array:
        return np.ascontiguousarray(self.values)

    @cached_property
    def _polyline(self) -> tuple[Array, Array]:
        """The nodes and both sides of every break, in order, and the values there."""
        if not len(self.breaks):
            return self.grid.wealth, self._contiguous
        knots = np.concatenate((self.breaks, self.breaks, self.grid.wealth))
        order = np.argsort(knots, kind="stable")
        return knots[order], np.concatenate((self.below, self.above, self.values), axis=-1).take(order, -1)


def _look_up(table: Array, columns: Array, rows: Array | None) -> Array:
    if rows is None:
        return table.take(columns, axis=-1)
    return table.reshape(*table.shape[:-2], -1).take(rows * table.shape[-1] + columns, axis=-1)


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
