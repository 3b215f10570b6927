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

# `beta` is searched as asinh(beta * payoff range), which is linear near 0 and logarithmic beyond. At the top,
# an action that gives up a hundred-millionth of the payoff is already rare, and that counts as infinity.
_TOP = float(np.arcsinh(1e8))
BETA_AXIS = Axis(bounds=(0.0, _TOP), window=(0.0, _TOP), step=0.4, n_points=9, fewest_points=7)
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


def betas_at(points: Array, payoff_range: float) -> Array:
    """The values of `beta` at points of `BETA_AXIS`."""
    return np.sinh(points) / (payoff_range or 1.0)


def beta_fits(points: Array, curves: Array, at_zero: Array, payoff_range: float) -> list[BetaFit]:
    """A fit for each curve `(n, n_points)` along `BETA_AXIS`, given each log-likelihood of random choice."""
    betas, fits = betas_at(points, payoff_range), []
    for first in range(0, len(curves), _CHUNK_CURVES):
        rows = slice(first, first + _CHUNK_CURVES)
        peak = peaks(points, curves[rows])
        positions = np.transpose(peak[:3])
        estimates = np.where(positions >= _TOP - 1e-9, np.inf, betas_at(positions, payoff_range))
        # Zero is a boundary, so under random choice half of the statistics are 0 and half are chi-squared.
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
    axis = replace(BETA_AXIS, step=0.15)
    _, [(points, curve)] = search(lambda at: _curves(model, actions, observations, at).sum(0), [axis])
    return beta_fits(points, curve[None], at_zero, model.payoff_range)[0]


def fit_each_beta(model: ControlledHMM, actions: ArrayLike, observations: ArrayLike) -> list[BetaFit]:
    """A `beta` for each record."""
    at_zero, points = _random_choice(model, actions, observations), BETA_AXIS.points(complete=True)
    return beta_fits(points, _curves(model, actions, observations, points), at_zero, model.payoff_range)


def _curves(model: ControlledHMM, actions: ArrayLike, observations: ArrayLike, points: Array) -> Array:
    betas = betas_at(points, model.payoff_range)
    return np.transpose([model.log_likelihood(actions, observations, beta) for beta in betas])


def _random_choice(model: ControlledHMM, actions: ArrayLike, observations: ArrayLike) -> Array:
    at_zero = model.log_likelihood(actions, observations, 0.0)
    if np.isinf(at_zero).any():
        raise ValueError(f"record {at_zero.argmin()} is impossible under the model, whatever beta is")
    return at_zero
