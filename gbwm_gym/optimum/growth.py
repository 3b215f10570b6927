"""Lognormal growth of wealth, and the expectation over one year of it for every portfolio at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.optimum.grid import NUDGE, Curve, Grid
from gbwm_gym.problem import Problem

_KERNEL_REACH = 6.5  # deviations
_TAIL = 5.0  # deviations of many years' growth that the grid covers
_RAREST = 1e-7  # chances below it may fall outside the grid
_FEWEST_NODES = 16
_MOST_NODES = 2**16
_MOST_VALUES = 2**22  # nodes x portfolios
RESOLVED = 0.6  # the smallest deviation, in grid steps, that a sampled normal density represents
# Euler-Maclaurin: weights on the four nodes around a jump make a sum over nodes exact for cubic kernels.
_AROUND = np.arange(-2, 2)
_ORDERS = np.arange(1, 5)
_BERNOULLI = np.array([-1 / 2, 1 / 6, 0, -1 / 30])
_FROM_MOMENTS = np.linalg.inv(np.vander(_AROUND, increasing=True)) / _ORDERS[:, None]


@dataclass(frozen=True, eq=False)
class Growth:
    """Mean `drift` and deviation `sigma` of real log growth, each `(years, n_portfolios)`."""

    drift: Array
    sigma: Array

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """The growth on a plan's frontier market."""
        if problem.frontier is None:
            raise ValueError(
                f"there is no exact answer on the {problem.market.model} market, only on a [market] with "
                'model = "frontier"; use `gbwm train`, whose baselines include the efficient frontier'
            )
        mu, sigma = (
            np.tile(row, (problem.years, 1)) for row in (problem.frontier.mu, problem.frontier.sigma)
        )
        return cls(mu - sigma**2 / 2, sigma)

    @cached_property
    def repeats(self) -> list[bool]:
        """For each year, whether its growth is the same as the next year's."""
        same = (self.drift[1:] == self.drift[:-1]) & (self.sigma[1:] == self.sigma[:-1])
        return [*same.all(1).tolist(), False]

    def span(self, problem: Problem, any_strategy: bool = False) -> tuple[float, float]:
        """The wealths below which no outlay is within reach, and above which all are safe.

        `any_strategy` extends the top to all that the plan can grow to, since a strategy may squander it.
        """
        schedule, years = problem.schedule, np.arange(problem.years + 1)
        drift, sigma = self.drift.max(0)[:, None].clip(min=0), self.sigma.max(0)[:, None]
        by_deviations = (drift * years + _TAIL * sigma * np.sqrt(years)).max(0)
        by_markov = (drift + sigma**2 / 2).max() * years - np.log(_RAREST)
        rise = np.minimum(by_deviations, by_markov)
        fall = (_TAIL * sigma * np.sqrt(years) - self.drift.min(0)[:, None] * years).max(1).min()
        first_costs = np.array([menu.costs[1] if len(menu.costs) > 1 else 0 for menu in schedule.menus])
        start = problem.initial_wealth + schedule.flows[0]
        smallest = np.concatenate(
            (
                first_costs * np.exp(-rise),
                -schedule.flows * np.exp(-rise),
                schedule.flows / 100,
                start - schedule.menus[0].costs,
            )
        )
        low = smallest[smallest > 0].min(initial=np.inf)
        outlays = sum(menu.costs[-1] for menu in schedule.menus) - schedule.flows.clip(max=0).sum()
        if not outlays:
            return 1 / np.e, np.e
        high = outlays * np.exp(min(fall, 100))
        if any_strategy:
            high = max(high, (problem.initial_wealth + schedule.flows.clip(min=0).sum()) * np.exp(rise[-1]))
        # An irrational margin keeps round amounts off the nodes.
        return float(low / np.e), float(high * np.sqrt(2))

    def grid(self, span: tuple[float, float], step: float) -> Grid:
        """A grid over `span` with this step, or with the finest one that fits in memory."""
        width = np.log(span[1] / span[0])
        padded = width + 2 * (np.abs(self.drift) + _KERNEL_REACH * self.sigma).max()
        step = max(step, padded / min(_MOST_NODES, _MOST_VALUES // self.drift.shape[1]))
        # Grids that shared nodes could share an error beside a kink, and so seem to have converged.
        low = span[0] * np.exp(-step * (np.log(step) * 1000 % 1))
        return Grid(float(low), float(step), max(int(width / step) + 3, _FEWEST_NODES))

    def first_step(self) -> float:
        """The coarsest step worth trying: every risky portfolio's density spans a few nodes."""
        return float(min(self.sigma[self.sigma > 0].min(initial=1) * 0.8, 0.03))


class Expectation:
    """Takes next year's curve to each portfolio's expectation of it, by wealth invested now.

    In log wealth that is a convolution with a normal density, done by FFT. A portfolio whose deviation is
    too small for the grid counts as riskless: it shifts the curve, jumps and all.
    """

    def __init__(self, grid: Grid, drift: Array, sigma: Array) -> None:
        self.grid = grid
        self.riskless = np.flatnonzero(sigma < RESOLVED * grid.step)
        self.sure_growth = np.exp(drift[self.riskless])
        self.pad = int((np.abs(drift) + _KERNEL_REACH * sigma).max() / grid.step) + 3
        self.length = _fast_length(grid.size + 2 * self.pad)
        self.fade = np.exp(grid.step * np.arange(-self.pad, 0))
        moves = grid.step * np.arange(self.pad, -self.pad - 1, -1)
        deviations = (moves - drift[:, None]) / np.maximum(sigma, RESOLVED * grid.step)[:, None]
        kernels = np.exp(-0.5 * np.minimum(deviations**2, 200))
        self.spectra = np.fft.rfft(kernels / kernels.sum(1, keepdims=True), self.length)

    def __call__(self, curve: Curve) -> Curve:
        """From a curve with the leading axes `...` to one with `(..., n_portfolios)`."""
        grid, pad, values = self.grid, self.pad, curve.values
        padded = np.empty((*values.shape[:-1], self.length))
        padded[..., :pad] = values[..., :1] + (values[..., 1:2] - values[..., :1]) * self.fade
        padded[..., pad : pad + grid.size] = values[..., 1:]
        padded[..., pad + grid.size :] = values[..., -1:]
        if len(curve.breaks):
            self._place_jumps(padded, curve)
        convolved = np.fft.irfft(np.fft.rfft(padded)[..., None, :] * self.spectra, self.length)
        expected = convolved[..., 2 * pad - 1 : 2 * pad + grid.size]
        expected[..., 0] = values[..., :1]
        if not len(self.riskless):
            return Curve(grid, expected)
        expected[..., self.riskless, :] = curve(self.sure_growth[:, None] * grid.wealth)
        breaks = np.unique(curve.breaks / self.sure_growth[:, None])
        below = Curve(grid, expected)(breaks)
        above = below.copy()
        for side, nudge in ((below, -NUDGE / 10), (above, NUDGE / 10)):
            side[..., self.riskless, :] = curve(self.sure_growth[:, None] * breaks * (1 + nudge))
        return Curve(grid, expected, breaks, below, above)

    def _place_jumps(self, padded: Array, curve: Curve) -> None:
        """Correct the nodes around each jump, so that the convolution sees it where it really is."""
        above = self.grid.wealth.searchsorted(curve.breaks) - 1
        inside = (above > 0) & (above < self.grid.size)
        gap = self.grid.position(curve.breaks) - above
        weights = (_BERNOULLI - gap[:, None] ** _ORDERS) @ _FROM_MOMENTS * inside[:, None]
        jumps = curve.above - curve.below
        np.add.at(padded.T, self.pad + above + _AROUND[:, None], (jumps[..., None] * weights).T)


class Expectations:
    """Each year's `Expectation` on one grid. Walking backwards, equal years share theirs."""

    def __init__(self, growth: Growth, grid: Grid) -> None:
        self.growth, self.grid = growth, grid
        self._latest: tuple[int, Expectation] | None = None

    def __getitem__(self, year: int) -> Expectation:
        if self._latest is not None and self._latest[0] == year + 1 and self.growth.repeats[year]:
            self._latest = year, self._latest[1]
        else:
            self._latest = year, Expectation(self.grid, self.growth.drift[year], self.growth.sigma[year])
        return self._latest[1]


def _fast_length(least: int) -> int:
    """The first quick FFT length from `least` up. SciPy's takes longer to import than a solve takes."""
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15, 25))
