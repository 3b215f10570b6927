"""Maximum likelihood for `beta`, with profile-likelihood intervals and a test against random choice."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from gbwm_gym.analysis.intervals import Estimate
from gbwm_gym.arrays import Array
from sb3_extensions.expert.hmm import ControlledHMM
from sb3_extensions.expert.profiles import Axis, Profile, peaks, search

_HIGHEST = 1e8  # beyond it, an action that gives up a hundred-millionth of the payoff is already rare
_CHUNK_CURVES = 1024

Status = Literal["estimated", "zero", "infinite", "unidentified"]


@dataclass(frozen=True, eq=False)
class BetaFit:
    """An estimate of `beta`, in units of one over the payoff.

    Attributes:
        beta: with its 95% interval. The value is NaN if the likelihood is flat.
        p_random: the likelihood-ratio test's p-value for uniformly random choice, `beta = 0`.
        profile: the log-likelihood by `beta`, for plotting.
    """

    beta: Estimate
    p_random: float
    log_likelihood: float
    profile: Profile = field(repr=False)

    @property
    def status(self) -> Status:
        """`unidentified` if the interval holds both 0 and infinity; else whether the maximum is at one."""
        if self.beta.low == 0 and self.beta.high == np.inf:
            return "unidentified"
        return "zero" if self.beta.value == 0 else "infinite" if self.beta.value == np.inf else "estimated"

    def to_dict(self) -> dict[str, Any]:
        return {
            "beta": self.beta._asdict(),
            "status": self.status,
            "p_random": self.p_random,
            "log_likelihood": self.log_likelihood,
        }


@dataclass(frozen=True)
class BetaScale:
    """`beta` as the point `asinh(beta * payoff_range)`, which is linear near 0 and logarithmic beyond.

    From `beta * payoff_range = highest` on, it counts as infinite.
    """

    payoff_range: float
    highest: float = _HIGHEST

    @property
    def axis(self) -> Axis:
        bounds = (0.0, float(np.arcsinh(self.highest)))
        return Axis(bounds, bounds, step=0.4, n_points=9, fewest_points=7)

    def betas(self, points: Array) -> Array:
        return np.sinh(points) / (self.payoff_range or 1.0)

    def fits(self, points: Array, curves: Array, at_zero: Array) -> list[BetaFit]:
        """A fit for each curve `(n, n_points)`, given each one's log-likelihood of random choice."""
        betas, fits = self.betas(points), []
        for first in range(0, len(curves), _CHUNK_CURVES):
            rows = slice(first, first + _CHUNK_CURVES)
            peak = peaks(points, curves[rows])
            positions = np.transpose(peak[:3])
            estimates = np.where(positions >= self.axis.bounds[1] - 1e-9, np.inf, self.betas(positions))
            # Zero is a boundary, so under random choice half the statistics are 0 and half are chi-squared.
            statistics = 2 * (peak.log_likelihood - at_zero[rows]).clip(min=0)
            p_values = np.where(peak.best > 0, ndtr(-np.sqrt(statistics)), 1.0)
            fits += [
                BetaFit(Estimate(*estimate.tolist()), float(p_value), float(top), Profile(betas, curve))
                for estimate, p_value, top, curve in zip(
                    estimates, p_values, peak.log_likelihood, curves[rows], strict=True
                )
            ]
        return fits


def fit_beta(model: ControlledHMM, actions: ArrayLike, observations: ArrayLike) -> BetaFit:
    """One `beta` for all the records, which are as in `ControlledHMM.log_likelihood`."""
    at_zero = _random_choice(model, actions, observations).sum(keepdims=True)
    scale = BetaScale(model.payoff_range)
    _, [(points, curve)] = search(
        lambda at: _curves(model, actions, observations, scale.betas(at)).sum(0),
        [replace(scale.axis, step=0.15)],
    )
    return scale.fits(points, curve[None], at_zero)[0]


def fit_each_beta(model: ControlledHMM, actions: ArrayLike, observations: ArrayLike) -> list[BetaFit]:
    """A `beta` for each record."""
    at_zero, scale = _random_choice(model, actions, observations), BetaScale(model.payoff_range)
    points = scale.axis.points(complete=True)
    return scale.fits(points, _curves(model, actions, observations, scale.betas(points)), at_zero)


def _curves(model: ControlledHMM, actions: ArrayLike, observations: ArrayLike, betas: Array) -> Array:
    return np.transpose([model.log_likelihood(actions, observations, beta) for beta in betas])


def _random_choice(model: ControlledHMM, actions: ArrayLike, observations: ArrayLike) -> Array:
    at_zero = model.log_likelihood(actions, observations, 0.0)
    if np.isinf(at_zero).any():
        raise ValueError(f"record {at_zero.argmin()} is impossible under the model, whatever beta is")
    return at_zero
