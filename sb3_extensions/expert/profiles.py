"""Profile likelihoods over a few parameters, from a likelihood that is evaluated on whole grids.

Grids zoom in on the region near the maximum until cubic splines through them are accurate. Unlike a
climb from one point, that copes with plateaus, several peaks, and maxima on the boundary.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

from gbwm_gym.analysis.intervals import Z95
from gbwm_gym.arrays import Array

CUTOFF = Z95**2 / 2  # a 95% interval holds the values whose log-likelihood is this near the maximum
_KEPT = 6.0  # a search keeps the values this near the maximum
_LEVEL = 1e-3  # log-likelihoods this close count as equal
_FINE_POINTS = 65
_GENTLE = 300.0  # a cubic spline across a deeper fall than this may overshoot into a false peak
_FREE_ROUNDS = 8


@dataclass(frozen=True)
class Axis:
    """A parameter, on a scale where the log-likelihood is smooth over one `step`.

    It lies within `bounds`. A search looks at `n_points` within `window`, and moves the window as needed.
    """

    bounds: tuple[float, float]
    window: tuple[float, float]
    step: float
    n_points: int
    fewest_points: int = 4
    most_points: int = 64

    @classmethod
    def fixed(cls, value: float) -> "Axis":
        return cls((value, value), (value, value), 1.0, 1)

    @property
    def width(self) -> float:
        return self.window[1] - self.window[0]

    @property
    def spacing(self) -> float:
        """At this spacing a spline, whose slope errs as its cube, places a peak as wide as the window."""
        return min(self.step, np.cbrt(self.width * self.step**2 / 12))

    def points(self, complete: bool) -> Array:
        """Even points across the window; if `complete`, enough of them for a spline."""
        needed = max(int(np.ceil(self.width / self.spacing)) + 1, self.fewest_points) if self.width else 1
        return np.linspace(*self.window, min(needed, self.most_points if complete else self.n_points))

    def around(self, points: Array, profile: Array) -> "Axis":
        """With the window around the high part of a profile, and wider on a side where that is cut off."""
        first, last = np.flatnonzero(profile >= profile.max() - _KEPT)[[0, -1]]
        cut_below, cut_above = profile[[0, -1]] >= profile.max() - CUTOFF - 1
        low = points[max(first - 1, 0)] - self.width * cut_below
        high = points[min(last + 1, len(points) - 1)] + self.width * cut_above
        return replace(self, window=(max(low, self.bounds[0]), min(high, self.bounds[1])))

    def joined(self, other: "Axis") -> "Axis":
        ends = (*self.window, *other.window)
        return replace(self, window=(min(ends), max(ends)))

    def exceeds(self, other: "Axis") -> bool:
        return self.window[0] < other.window[0] or self.window[1] > other.window[1]


class Profile(NamedTuple):
    """The highest log-likelihood at each value of one parameter."""

    points: Array
    log_likelihoods: Array


class Peak(NamedTuple):
    """Each is an array over curves. A position at the end of the points equals that end exactly."""

    best: Array  # NaN if the curve is flat
    low: Array
    high: Array
    log_likelihood: Array


def search(
    log_likelihood: Callable[..., Array], axes: Sequence[Axis], growth: float = 1.0
) -> tuple[Sequence[Axis], list[Profile]]:
    """The axes, with windows around the maximum, and each one's profile.

    `log_likelihood` takes each axis's points and gives the finite values on their whole grid.
    `growth` is how many times more data it holds than the sample on which the windows were found.
    """
    complete = False
    for rounds in count():
        grid = [axis.points(complete) for axis in axes]
        values = log_likelihood(*grid)
        smooth = all(len(points) == len(axis.points(True)) for axis, points in zip(axes, grid, strict=True))
        gentle = np.ptp(values) <= _GENTLE * growth
        profiles = _refined(grid, values, axes, gentle) if smooth else _profiles(grid, values)
        moved = [axis.around(*profile) for axis, profile in zip(axes, profiles, strict=True)]
        pairs = list(zip(moved, axes, strict=True))
        cut_off = any(new.exceeds(old) for new, old in pairs)
        # A peak much narrower than its window may need closer points than the window had.
        coarse = rounds < _FREE_ROUNDS and any(
            new.width < 0.7 * old.width and (not gentle or old.width > 1.2 * new.spacing * (len(points) - 1))
            for (new, old), points in zip(pairs, grid, strict=True)
        )
        if smooth and not cut_off and not coarse:
            break
        shrinking = any(new.step < new.width < 0.7 * old.width for new, old in pairs)
        complete = complete or not (cut_off or shrinking) or rounds >= _FREE_ROUNDS
        # Windows that only grow cannot cycle, so they soon hold the peak or reach their bounds.
        only_grow = rounds >= _FREE_ROUNDS or (cut_off and smooth)
        axes = [new.joined(old) if only_grow else new for new, old in pairs]
    return moved, _refined(grid, values, moved, gentle)


def peaks(points: Array, curves: Array) -> Peak:
    """The maxima and 95% intervals of log-likelihoods `(n, n_points)`. A gapped interval is filled in."""
    fine = np.linspace(points[0], points[-1], 2049)
    values = curves - curves.max(1, keepdims=True)
    values = values @ CubicSpline(points, np.eye(len(points)))(fine).T
    top, rows = values.max(1), np.arange(len(values))
    best = np.where(values[:, -1] >= top - _LEVEL, fine[-1], fine[values.argmax(1)])
    best = np.where(values[:, 0] >= top - _LEVEL / 100, fine[0], best)
    inside = values >= top[:, None] - CUTOFF

    def crossing(last_inside: Array, outwards: int) -> Array:
        outside = (last_inside + outwards).clip(0, len(fine) - 1)
        above, below = values[rows, last_inside], values[rows, outside]
        share = (above - top + CUTOFF) / np.maximum(above - below, 1e-300)
        return fine[last_inside] + np.minimum(share, 1) * (fine[outside] - fine[last_inside])

    return Peak(
        np.where(np.ptp(curves, axis=1) < _LEVEL, np.nan, best),
        crossing(inside.argmax(1), -1),
        crossing(len(fine) - 1 - inside[:, ::-1].argmax(1), 1),
        top + curves.max(1),
    )


def _profiles(grid: Sequence[Array], values: Array) -> list[Profile]:
    return [
        Profile(points, np.moveaxis(values, position, 0).reshape(len(points), -1).max(1))
        for position, points in enumerate(grid)
    ]


def _refined(grid: Sequence[Array], values: Array, axes: Sequence[Axis], gentle: bool) -> list[Profile]:
    """The profiles of a spline through the values, within the windows. The first axis is always smooth."""
    fine = []
    for position, (points, axis) in enumerate(zip(grid, axes, strict=True)):
        fine.append(np.linspace(*axis.window, _FINE_POINTS) if len(points) > 1 else points)
        if len(points) > 1:
            spline = CubicSpline if gentle or not position else PchipInterpolator
            values = spline(points, values, axis=position)(fine[-1])
    return _profiles(fine, values)
