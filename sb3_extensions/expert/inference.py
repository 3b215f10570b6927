"""How well investors decide, what that costs them, and which goal they act as if they had."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import chdtri, ndtr

from gbwm_gym.analysis.evaluation import unseen_scenarios
from gbwm_gym.analysis.intervals import Z95, Estimate
from gbwm_gym.arrays import Array
from gbwm_gym.markets import Scenarios
from gbwm_gym.problem import Problem
from sb3_extensions.expert.decisions import Decisions
from sb3_extensions.expert.estimation import BetaFit, BetaScale
from sb3_extensions.expert.profiles import Axis, Profile, peaks, search
from sb3_extensions.expert.wealth import Outcome, WealthModel
from sb3_extensions.expert.wealth_likelihood import log_likelihoods

MAX_NOISE = 1.0
SCORED_PATHS = 2_000
# What the wealth grid can tell apart: utilities by one part in this many, and goals by this share.
_HIGHEST_BETA = 1e4
_GOAL_RESOLUTION = 0.001
_NOISE_UNIT = 0.02  # the noise is searched as asinh(noise / unit), and the goal as log(goal / the plan's)
_NOISE_AXIS = Axis((0.0, float(np.arcsinh(MAX_NOISE / _NOISE_UNIT))), (0.0, 2.8), 0.5, 5, most_points=9)
_GOAL_AXIS = Axis((-3.0, 3.0), (-1.2, 1.2), 0.15, 7, most_points=13)
_PILOT_DECISIONS = 5_000  # a sample this large finds the region in which all the records are then fitted
_COARSE_STEP = 0.02  # of that sample's grid in log wealth


@dataclass(frozen=True, eq=False)
class GoalFit:
    """The amount of the plan's last goal that best explains the decisions, estimated jointly with `beta`.

    Attributes:
        amount: in year-0 money. An end of the interval is 0 or infinity if the data set no bound there.
        p_planned: the likelihood-ratio test's p-value for the plan's own amount.
    """

    amount: Estimate
    beta: Estimate
    p_planned: float
    profile: Profile = field(repr=False)


@dataclass(frozen=True, eq=False)
class Inference:
    """One `beta` for all the investors, judged against the plan's own goals.

    Attributes:
        noise: the deviation of log reported wealth; its interval is a point if it was given.
    """

    model: WealthModel = field(repr=False)
    decisions: Decisions = field(repr=False)
    fit: BetaFit
    noise: Estimate
    goal: GoalFit | None = None

    @property
    def beta(self) -> Estimate:
        return self.fit.beta

    @cached_property
    def optimum(self) -> Outcome:
        return self.model.outcome(np.inf)

    @property
    def success_given_up(self) -> Estimate:
        """The optimum's chance of success less that of this `beta`, from the plan's initial wealth."""
        return self._given_up[1]

    @property
    def utility_given_up(self) -> Estimate:
        return self._given_up[0]

    @cached_property
    def each(self) -> list[BetaFit]:
        """Each investor's own `beta`, at the plan's goals and the pooled noise."""
        scale, noise = _scale(self.model), np.nan_to_num(self.noise.value)
        points = scale.axis.points(complete=True)
        curves = log_likelihoods(self.model, self.decisions, scale.betas(points), [noise])[:, 0].T
        return scale.fits(points, curves, curves[:, 0])

    def each_table(self) -> dict[str, Array]:
        """Columns with a row for each investor."""
        scale, betas = _scale(self.model), np.array([fit.beta for fit in self.each])
        points = scale.axis.points(complete=True)
        chances = PchipInterpolator(points, [self.model.outcome(b).success_rate for b in scale.betas(points)])
        positions = np.arcsinh(betas * self.model.stakes).clip(max=points[-1])
        lost = np.where(betas == np.inf, 0, self.optimum.success_rate - chances(positions))
        return {
            "investor": self.decisions.investors,
            "decisions": self.decisions.counts,
            "status": np.array([fit.status for fit in self.each]),
            **dict(zip(("beta", "beta_low", "beta_high"), betas.T, strict=True)),
            "p_random": np.array([fit.p_random for fit in self.each]),
            "success_given_up": lost[:, 0],
            "success_given_up_low": np.nanmin(lost, axis=1),
            "success_given_up_high": np.nanmax(lost, axis=1),
        }

    @property
    def notes(self) -> list[str]:
        problem, notes = self.model.problem, list(self.model.problem.notes)
        if not problem.frontier:
            notes.append(
                "The optimum is the best use of the market's efficient frontier if years were independent; "
                "it gives no credit for forecasting."
            )
        if self.model.known_start and self.noise.high > 0:
            notes.append("The reports of year 0 agree with the plan's wealth, so it is taken as their start.")
        if problem.downside.floor is not None:
            notes.append("The plan's floor on bad outcomes is not part of the model.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        result = self.fit.to_dict() | {
            "success_given_up": self.success_given_up._asdict(),
            "utility_given_up": self.utility_given_up._asdict(),
            "optimum": self.optimum._asdict(),
            "noise": self.noise._asdict(),
            "n_investors": len(self.decisions),
            "n_decisions": int(self.decisions.counts.sum()),
            "notes": self.notes,
        }
        if goal := self.goal:
            estimates = {"amount": goal.amount._asdict(), "beta": goal.beta._asdict()}
            result["goal"] = estimates | {"planned": self.model.goal, "p_planned": goal.p_planned}
        return result

    @cached_property
    def _given_up(self) -> list[Estimate]:
        unknown = Outcome(np.nan, np.nan)
        lost = np.subtract(
            self.optimum, [unknown if np.isnan(b) else self.model.outcome(b) for b in self.beta]
        )
        return [Estimate(float(row[0]), float(np.nanmin(row)), float(np.nanmax(row))) for row in lost.T]


def infer(
    model: WealthModel, decisions: Decisions, noise: float | None = None, goal: bool = False
) -> Inference:
    """Estimate `beta` by maximum likelihood.

    Args:
        noise: the standard deviation of log reported wealth about the truth; estimated unless given.
        goal: also estimate the amount of the plan's last goal.
    """
    if noise is not None and not 0 <= noise <= MAX_NOISE:
        raise ValueError(f"noise must be from 0 to {MAX_NOISE:g}, such as 0.05 for 5%, not {noise:g}")
    decisions.check(model)
    if not decisions.counts.any():
        raise ValueError("the records hold no portfolio chosen before the horizon with wealth to invest")
    scale, planned = _scale(model), model.goal if goal else np.nan
    noise_axis = _NOISE_AXIS if noise is None else Axis.fixed(float(np.arcsinh(noise / _NOISE_UNIT)))
    random = [Axis.fixed(0.0), noise_axis, Axis.fixed(0.0)]
    noise_axis = random[1] = _pilot(model, decisions, random)[1]
    model = replace(model, known_start=model.known_start or _start_as_planned(model, decisions, noise_axis))
    _, (at_zero, *_) = _search(model, decisions, random)
    axes, (by_beta, by_noise, _) = _search(
        model, decisions, _pilot(model, decisions, [scale.axis, *random[1:]])
    )
    [fit] = scale.fits(by_beta.points, by_beta.log_likelihoods[None], at_zero.log_likelihoods)
    noises = [noise] * 3 if noise is not None else (_NOISE_UNIT * np.sinh(_interval(by_noise))).tolist()
    result = Inference(model, decisions, fit, Estimate(*noises))
    if not goal:
        return result
    # The noise hardly moves with the goal, so it is held while the goal is sought and freed afterwards.
    held = Axis.fixed(float(by_noise.points[by_noise.log_likelihoods.argmax()]))
    start = [replace(scale.axis, n_points=7, most_points=17), held, _GOAL_AXIS]
    beta_axis, _, goal_axis = _pilot(model, decisions, start)
    _, (by_beta, _, by_goal) = _search(
        model, decisions, [beta_axis, replace(axes[1], fewest_points=3), goal_axis]
    )
    [joint] = scale.fits(by_beta.points, by_beta.log_likelihoods[None], at_zero.log_likelihoods)
    gain = joint.log_likelihood - fit.log_likelihood
    return replace(result, goal=_goal_fit(planned, by_goal, joint.beta, gain))


def _goal_fit(planned: float, profile: Profile, beta: Estimate, gain: float) -> GoalFit:
    """From the profile by log ratio to the plan's goal, and the log-likelihood gained by freeing the goal."""
    best, low, high = _interval(profile)
    ratios = np.array([best, np.fmin(low, best - _GOAL_RESOLUTION), np.fmax(high, best + _GOAL_RESOLUTION)])
    ratios = np.where(np.abs(ratios) >= _GOAL_AXIS.bounds[1] - 1e-9, np.copysign(np.inf, ratios), ratios)
    deviations = np.fmin(np.sqrt(max(2 * gain, 0)), Z95 * abs(best) / _GOAL_RESOLUTION)
    by_amount = Profile(planned * np.exp(profile.points), profile.log_likelihoods)
    return GoalFit(
        Estimate(*(planned * np.exp(ratios)).tolist()), beta, float(2 * ndtr(-deviations)), by_amount
    )


def score(
    strategy: Any, problem: Problem | None = None, scenarios: Scenarios | None = None, goal: bool = False
) -> Inference:
    """Infer from a strategy's own decisions on up to `SCORED_PATHS` scenarios that it was not trained on.

    For an SB3 agent, pass `as_strategy(model, env)`.
    """
    problem = strategy.problem if problem is None else problem
    scenarios = unseen_scenarios(strategy, problem, scenarios)
    model = WealthModel.from_plan(problem, scenarios)
    return infer(
        model, Decisions.of_strategy(strategy, model, scenarios[:SCORED_PATHS]), noise=0.0, goal=goal
    )


def _scale(model: WealthModel) -> BetaScale:
    return BetaScale(model.stakes, _HIGHEST_BETA)


def _interval(profile: Profile) -> Array:
    return np.ravel(peaks(profile.points, profile.log_likelihoods[None])[:3])


def _start_as_planned(model: WealthModel, decisions: Decisions, noise_axis: Axis) -> bool:
    """Whether noise alone explains how the reports of year 0 differ from the plan's wealth."""
    reports = decisions.wealth[decisions.wealth[:, 0] > 0, 0]
    if not len(reports) or model.start <= 0:
        return False
    errors = np.log(reports / model.start) / max(_NOISE_UNIT * np.sinh(noise_axis.window[1]), 1e-9)
    return bool(
        (errors**2).sum() <= chdtri(len(errors), 1e-4) and errors.sum() ** 2 <= len(errors) * chdtri(1, 1e-4)
    )


def _stride(decisions: Decisions) -> int:
    return int(np.clip(decisions.counts.sum() // _PILOT_DECISIONS, 1, 100))


def _pilot(model: WealthModel, decisions: Decisions, axes: Sequence[Axis]) -> Sequence[Axis]:
    """The axes, narrowed on a sample of the records and a coarse grid."""
    sample = decisions[np.flatnonzero(decisions.counts)[:: _stride(decisions)]]
    return search(partial(_surface, replace(model, step=_COARSE_STEP), sample), axes)[0]


def _search(
    model: WealthModel, decisions: Decisions, axes: Sequence[Axis]
) -> tuple[Sequence[Axis], list[Profile]]:
    return search(partial(_surface, model, decisions), axes, _stride(decisions))


def _surface(model: WealthModel, decisions: Decisions, betas: Array, noises: Array, goals: Array) -> Array:
    """The pooled log-likelihood on a grid of the three axes' points."""
    betas, noises = _scale(model).betas(betas), _NOISE_UNIT * np.sinh(noises)
    models = [model.with_goal(model.goal * np.exp(ratio)) if ratio else model for ratio in goals]
    return np.stack([log_likelihoods(each, decisions, betas, noises).sum(2) for each in models], axis=2)
