"""How well investors decide, what that costs them, and which goal they act as if they had."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr

from gbwm_gym.analysis.evaluation import unseen_scenarios
from gbwm_gym.analysis.intervals import Estimate
from gbwm_gym.arrays import Array
from gbwm_gym.markets import Scenarios
from gbwm_gym.problem import Problem
from sb3_extensions.expert.decisions import Decisions
from sb3_extensions.expert.estimation import BETA_AXIS, BetaFit, beta_fits, betas_at
from sb3_extensions.expert.profiles import Axis, Profile, peaks, search
from sb3_extensions.expert.wealth import Outcome, WealthModel
from sb3_extensions.expert.wealth_likelihood import log_likelihoods

MAX_NOISE = 1.0
SCORED_PATHS = 2_000
_NOISE_UNIT = 0.02  # the noise is searched as asinh(noise / unit), and the goal as log(goal / the plan's)
_NOISE_AXIS = Axis((0.0, float(np.arcsinh(MAX_NOISE / _NOISE_UNIT))), (0.0, 2.8), 0.5, 5, most_points=9)
_GOAL_AXIS = Axis((-3.0, 3.0), (-1.2, 1.2), 0.15, 7, most_points=13)
_PILOT_DECISIONS = 5_000  # a sample this large finds the region in which all the records are then fitted
_COARSE_STEP = 0.02  # of the wealth grid, where the sampling error dwarfs the grid's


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
        points, stakes = BETA_AXIS.points(complete=True), self.model.stakes
        noise = np.nan_to_num(self.noise.value)
        curves = log_likelihoods(self.model, self.decisions, betas_at(points, stakes), [noise])[:, 0].T
        return beta_fits(points, curves, curves[:, 0], stakes)

    def each_table(self) -> dict[str, Array]:
        """Columns with a row for each investor."""
        points, stakes = np.append(np.arange(0, 10, 0.5), [11, 13, BETA_AXIS.bounds[1]]), self.model.stakes
        chances = [self.model.outcome(beta).success_rate for beta in betas_at(points, stakes)]
        betas = np.array([fit.beta for fit in self.each])
        positions = np.arcsinh(betas * stakes).clip(max=points[-1])
        lost = self.optimum.success_rate - PchipInterpolator(points, chances)(positions)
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
    planned = model.goal if goal else np.nan
    noise_axis = _NOISE_AXIS if noise is None else Axis.fixed(float(np.arcsinh(noise / _NOISE_UNIT)))
    axes, (by_beta, by_noise, _) = _search(model, decisions, [BETA_AXIS, noise_axis, Axis.fixed(0.0)])
    _, (at_zero, *_) = _search(model, decisions, [Axis.fixed(0.0), noise_axis, Axis.fixed(0.0)])
    [fit] = beta_fits(by_beta.points, by_beta.log_likelihoods[None], at_zero.log_likelihoods, model.stakes)
    noises = [noise] * 3 if noise is not None else (_NOISE_UNIT * np.sinh(_interval(by_noise))).tolist()
    result = Inference(model, decisions, fit, Estimate(*noises))
    if not goal:
        return result
    # The noise hardly moves with the goal, so it is held while the goal is sought and freed afterwards.
    held = Axis.fixed(float(by_noise.points[by_noise.log_likelihoods.argmax()]))
    start = [replace(BETA_AXIS, window=(0.0, 9.0), n_points=7, most_points=25), held, _GOAL_AXIS]
    _, (by_beta, _, by_goal) = _search(model, decisions, start, noise_axis=replace(axes[1], fewest_points=3))
    [joint] = beta_fits(by_beta.points, by_beta.log_likelihoods[None], at_zero.log_likelihoods, model.stakes)
    ratios = _interval(by_goal)
    ratios = np.where(np.abs(ratios) >= _GOAL_AXIS.bounds[1] - 1e-9, np.copysign(np.inf, ratios), ratios)
    statistic = max(2 * (joint.log_likelihood - fit.log_likelihood), 0)
    amount = Estimate(*(planned * np.exp(ratios)).tolist())
    profile = Profile(planned * np.exp(by_goal.points), by_goal.log_likelihoods)
    return replace(result, goal=GoalFit(amount, joint.beta, float(2 * ndtr(-np.sqrt(statistic))), profile))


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


def _interval(profile: Profile) -> Array:
    return np.ravel(peaks(profile.points, profile.log_likelihoods[None])[:3])


def _search(
    model: WealthModel, decisions: Decisions, axes: Sequence[Axis], noise_axis: Axis | None = None
) -> tuple[Sequence[Axis], list[Profile]]:
    """Search a sample on a coarse grid, then all the records, with `noise_axis` if it is given."""
    total = decisions.counts.sum()
    stride, coarse = int(np.clip(total // _PILOT_DECISIONS, 1, 100)), replace(model, step=_COARSE_STEP)
    axes, _ = search(partial(_surface, coarse, decisions[np.flatnonzero(decisions.counts)[::stride]]), axes)
    axes = [axes[0], noise_axis or axes[1], axes[2]]
    return search(partial(_surface, model if total > _PILOT_DECISIONS else coarse, decisions), axes)


def _surface(model: WealthModel, decisions: Decisions, betas: Array, noises: Array, goals: Array) -> Array:
    """The pooled log-likelihood on a grid of the three axes' points."""
    betas, noises = betas_at(betas, model.stakes), _NOISE_UNIT * np.sinh(noises)
    models = [model.with_goal(model.goal * np.exp(ratio)) if ratio else model for ratio in goals]
    return np.stack([log_likelihoods(each, decisions, betas, noises).sum(2) for each in models], axis=2)
