"""For a wanted confidence: how much to save, how much to withdraw, and how large a goal to aim for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from gbwm_gym.analysis.evaluation import Evaluation
from gbwm_gym.analysis.intervals import Estimate
from gbwm_gym.analysis.questions import Question
from gbwm_gym.markets import Scenarios, scenarios_for
from gbwm_gym.optimum import solve
from gbwm_gym.optimum.frontier import Frontier
from gbwm_gym.optimum.programme import starting_wealth
from gbwm_gym.problem import Problem
from gbwm_gym.strategies import Strategy
from gbwm_gym.strategies.simulation import simulate

MakeStrategy = Callable[[Problem, Scenarios], Strategy]
QUICK_ROUNDS, TRAINED_ROUNDS = 6, 3
_FEWEST_FAILURES = 5  # expected among the test scenarios; with fewer, they say nothing of the confidence
_MOST_DOUBLINGS = 24
_LARGEST_SCORE = 4.5  # of a chance, in normal deviations; the solver cannot tell chances apart beyond it


@dataclass(frozen=True, eq=False)
class Answer:
    """The least saving, or the largest withdrawal or goal, that gives the confidence.

    Attributes:
        amount: in today's money, with a 95% interval unless `exact`.
        success_rate: of `strategy` at that amount; on test scenarios unless `exact`.
        stated: the plan's own amount.
        plan: the plan with the amount filled in.
        strategy: the one that gives the confidence. Its own plan treats every goal as an obligation.
    """

    find: str
    description: str
    confidence: float
    amount: Estimate
    success_rate: Estimate
    stated: float
    exact: bool
    notes: list[str]
    plan: Problem = field(repr=False)
    strategy: Strategy = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        estimates = {"amount": self.amount, "success_rate": self.success_rate}
        names = ("find", "description", "confidence", "stated", "exact", "notes")
        return (
            {name: estimate.value for name, estimate in estimates.items()}
            | {"intervals": {name: estimate[1:] for name, estimate in estimates.items()}}
            | {name: getattr(self, name) for name in names}
        )


class _Found(NamedTuple):
    amount: Estimate
    success_rate: Estimate
    strategy: Strategy


def afford(
    problem: Problem,
    find: str,
    confidence: float = 0.9,
    scenarios: Scenarios | None = None,
    *,
    goal: str | None = None,
    make_strategy: MakeStrategy | None = None,
    seed: int = 0,
) -> Answer:
    """Find the "saving", "withdrawal" or "goal" at which every goal is funded, without ruin, this often.

    Args:
        goal: the name of the goal to find, if the plan has several.
        make_strategy: makes a strategy from a plan and training scenarios, and is called three times at
            most. Without it the answer is exact on a frontier market, and uses `frontier_strategy` elsewhere.
    """
    if not 0.001 <= confidence <= 0.9999:
        raise ValueError(f"confidence must be from 0.001 to 0.9999, such as 0.9, not {confidence:g}")
    question = Question.ask(problem, find, goal)
    exact = problem.frontier is not None and scenarios is None and make_strategy is None
    if exact:
        found = _exactly(question, confidence)
    else:
        found = _by_simulation(
            question, confidence, scenarios_for(problem, scenarios, seed=seed), make_strategy, seed
        )
    amount, groups = found.amount.value, problem.schedule.groups.values()
    notes = {
        "A goal with alternatives counts as funded in its cheapest one.": any(
            len(group) > 1 and tuple(group) != question.goal for group in groups
        ),
        "The plan's downside settings play no part in this answer.": bool(
            problem.downside.floor or problem.downside.shortfall_penalty
        ),
        "The plan reaches this confidence with no saving.": amount == 0,
    }
    return Answer(
        find=find,
        description=question.description,
        confidence=confidence,
        stated=question.stated,
        exact=exact,
        notes=[note for note, applies in notes.items() if applies],
        plan=question.plan(amount),
        **found._asdict(),
    )


def _exactly(question: Question, confidence: float) -> _Found:
    best = cache(lambda amount: solve(question.all_or_nothing(amount)))
    amount = _amount_for(question, lambda amount: best(amount).value, confidence)
    chance = best(amount).value
    if chance < confidence or (amount == 0 and not question.helps):
        raise _out_of_reach(question, confidence, chance)
    return _Found(Estimate(amount, amount, amount), Estimate(chance, chance, chance), best(amount).strategy)


def _by_simulation(
    question: Question, confidence: float, scenarios: Scenarios, make: MakeStrategy | None, seed: int
) -> _Found:
    """Correct the frontier's programme by simulation.

    A strategy aims at its own plan's amount, so each amount needs its own. To make few, the search moves
    along the programme's chance as a normal score, in which a real strategy's score is nearly linear.
    """
    train, validation, test = scenarios.split(seed)
    if len(test) * (rarer := min(confidence, 1 - confidence)) < _FEWEST_FAILURES:
        needed = round(_FEWEST_FAILURES / rarer * len(scenarios) / len(test))
        raise ValueError(
            f"a confidence of {confidence:g} needs about {needed:,} scenarios, not {len(scenarios):,}"
        )
    frontier = Frontier.fit(question.problem, train)

    @cache
    def modelled(amount: float) -> float:
        plan = question.all_or_nothing(amount)
        return float(frontier.programme(plan).value(starting_wealth(plan))[0])

    def amount_at(score: float) -> float:
        return _amount_for(question, modelled, ndtr(np.clip(score, -_LARGEST_SCORE, _LARGEST_SCORE)), 1e-3)

    def success(strategy: Strategy, paths: Scenarios) -> Estimate:
        return Evaluation(strategy.problem, simulate(strategy, strategy.problem, paths)).measures[
            "success_rate"
        ]

    tried: dict[float, tuple[Estimate, Strategy]] = {}
    wanted, slope = _score(confidence), 1.0
    amount = amount_at(wanted)
    for _ in range(QUICK_ROUNDS if make is None else TRAINED_ROUNDS):
        plan = question.all_or_nothing(amount)
        strategy = frontier.strategy(plan) if make is None else make(plan, train)
        rate = success(strategy, validation)
        tried[amount] = rate, strategy
        model, real = np.array([(_score(modelled(a)), _inner_score(r)) for a, (r, _) in tried.items()]).T
        if np.ptp(model) > 0.1:  # nearer points would give noise for a slope
            slope = float(np.clip(np.polyfit(model, real, 1)[0], 0.25, 2.5))
        if abs(rate.value - confidence) < (rate.high - rate.low) / 16:
            break
        if (amount := amount_at(model[-1] + (wanted - real[-1]) / slope)) in tried:
            break
    amount = min(tried, key=lambda amount: abs(_inner_score(tried[amount][0]) - wanted))
    rate, strategy = tried[amount]
    beyond_help = question.helps and modelled(2 * amount + _scale(question)) <= modelled(amount) < confidence
    if (amount == 0 and not question.helps) or (beyond_help and rate.high < confidence):
        raise _out_of_reach(question, confidence, rate.value)
    rate = success(strategy, test)
    ends = [amount_at(_score(modelled(amount)) + (wanted - _score(end)) / slope) for end in rate[1:]]
    return _Found(Estimate(amount, min(amount, *ends), max(amount, *ends)), rate, strategy)


def _score(chance: float) -> float:
    return float(np.clip(ndtri(np.clip(chance, 0, 1)), -_LARGEST_SCORE, _LARGEST_SCORE))


def _inner_score(rate: Estimate) -> float:
    """The score of the interval's middle, which stays finite when every path succeeds."""
    return _score((rate.low + rate.high) / 2 if rate.value in (0, 1) else rate.value)


def _scale(question: Question) -> float:
    """A first guess at the amount."""
    plan = question.problem
    money = plan.initial_wealth + np.abs(plan.schedule.flows).sum() + plan.schedule.amounts.sum()
    return float(question.stated or money / plan.years or 1)


def _amount_for(
    question: Question, chance: Callable[[float], float], confidence: float, precision: float = 1e-6
) -> float:
    """The boldest amount whose `chance` is at least `confidence`, or the nearest to it if there is none."""
    safe = {0.0: chance(0.0) >= confidence}
    if safe[0] == question.helps:
        return 0.0

    def margin(amount: float) -> float:
        safe[amount] = chance(amount) >= confidence
        return chance(amount) - confidence

    low, high = 0.0, _scale(question)
    for _ in range(_MOST_DOUBLINGS):
        if (margin(high) >= 0) == question.helps:
            brentq(margin, low, high, xtol=1e-9 * high, rtol=precision)
            return (min if question.helps else max)(amount for amount, is_safe in safe.items() if is_safe)
        if high > 1e14:
            break
        low, high = high, 2 * high
    return low


def _out_of_reach(question: Question, confidence: float, chance: float) -> ValueError:
    extreme = "however much is saved in those years" if question.helps else "even with an amount of 0"
    return ValueError(
        f"{question.description}: no amount gives a confidence of {confidence:g}; "
        f"{extreme}, the chance of funding every goal without ruin is {chance:.1%}"
    )
