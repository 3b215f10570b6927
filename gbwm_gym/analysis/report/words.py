"""What the report says in sentences."""

from typing import NamedTuple

import numpy as np

import gbwm_gym
from gbwm_gym.analysis.advice import money_places
from gbwm_gym.analysis.comparison import Comparison
from gbwm_gym.analysis.evaluation import TAIL, Evaluation
from gbwm_gym.analysis.intervals import Estimate
from gbwm_gym.forecasts.windows import moments
from gbwm_gym.markets import Scenarios
from gbwm_gym.problem import HistoryMarket, Problem

_MOST_SENTENCES = 5
_MARKETS = {
    "thesis": "The built-in research market. It is more predictable than real markets have been.",
    "lognormal": "Independent lognormal years, with the plan's means, deviations and correlations.",
    "frontier": "A frontier: one of the portfolios below is held each year, and years are independent.",
}


class GoalResult(NamedTuple):
    label: str
    year: int
    amounts: list[tuple[float, float]]  # each alternative's, and how often it is funded
    chance: Estimate
    wealth_if_missed: float | None  # the median, in the goal's year


def chance(share: float) -> str:
    """A percentage that shows 0% or 100% only for none or all."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.05 else f"{share:.0%}"


def money_style(problem: Problem) -> str:
    return f"z,.{money_places(problem) - 2}f"


def headline(evaluation: Evaluation) -> str:
    problem, rate = evaluation.problem, evaluation.success_rate
    aim = "every goal" if len(problem.schedule.groups) > 1 else "its goal"
    often = {0: "none", 1: "all"}.get(rate, chance(rate))  # type: ignore[call-overload]
    return f"This plan meets {aim} in {often} of {evaluation.n_scenarios:,} simulated markets."


def goal_results(evaluation: Evaluation) -> list[GoalResult]:
    problem, paths, results = evaluation.problem, evaluation.paths, []
    for label, group in problem.schedule.groups.items():
        year = problem.goals[group[0]].year
        missed = paths.wealth[~evaluation.goal_outcomes[label], year]
        amounts = [(problem.goals[i].amount, float(paths.funded[:, i].mean())) for i in group]
        typical = float(np.median(missed)) if len(missed) else None
        results.append(GoalResult(label, year, amounts, evaluation.goal_chances[label], typical))
    return sorted(results, key=lambda result: result.year)


def goal_sentences(evaluation: Evaluation) -> list[tuple[str, str]]:
    """A subject and what is said of it: for each goal, or the least likely of many, and for bad cases."""
    goals, paths, sentences = goal_results(evaluation), evaluation.paths, []
    if len(goals) > _MOST_SENTENCES:
        least_likely = sorted(goals, key=lambda goal: goal.chance.value)[:_MOST_SENTENCES]
        sentences.append(
            (f"The plan has {len(goals):,} goals.", "These are the least likely; all are listed at the end.")
        )
        goals = least_likely
    sentences += [(f"{goal.label}:", _of_goal(goal, evaluation)) for goal in goals]
    if evaluation.ruin_rate < TAIL:
        worst = f"{evaluation.conditional_value_at_risk:{money_style(evaluation.problem)}}"
        sentences.append((f"The worst {TAIL:.0%} of markets", f"end with {worst} on average."))
    if paths.ruined.any():
        solvent = paths.wealth[paths.ruined] > 0
        empty_from = (solvent * np.arange(1, solvent.shape[1] + 1)).max(1)
        withdrawals = np.flatnonzero(evaluation.problem.schedule.flows < 0)
        years = withdrawals[withdrawals.searchsorted(empty_from)]  # having nothing is not yet ruin
        sentences.append(
            (
                "The money runs out",
                f"in {chance(evaluation.ruin_rate)} of markets, typically in year {np.median(years):.0f}.",
            )
        )
    return sentences


def _of_goal(goal: GoalResult, evaluation: Evaluation) -> str:
    money, least = money_style(evaluation.problem), min(amount for amount, _ in goal.amounts)
    text = f"the chance is {chance(goal.chance.value)}"
    if len(goal.amounts) > 1:
        text += f" ({', '.join(f'{chance(share)} for {amount:{money}}' for amount, share in goal.amounts)})"
    elif least:
        text = f"the chance of having {least:{money}} for it is {chance(goal.chance.value)}"
    if (wealth := goal.wealth_if_missed) is None:
        return f"{text}. It was never missed in these markets."
    if wealth == 0:
        return f"{text}. When it is missed, there is typically no money left."
    if wealth >= least:
        return (
            f"{text}. When it is missed, wealth is typically {wealth:{money}}, which is kept for other needs."
        )
    return (
        f"{text}. When it is missed, wealth is typically {wealth:{money}}, or {least - wealth:{money}} short."
    )


def assumptions(comparison: Comparison) -> dict[str, list[str]]:
    """Lines by topic."""
    problem, record = comparison.evaluation.problem, getattr(comparison.strategy, "record", None)
    money, downside, market = money_style(problem), problem.downside, problem.market
    weights = ", ".join(f"{name} {weight:.1%}" for name, weight in (problem.initial_weights or {}).items())
    holdings = weights or "equal weights"
    if record is not None and not record.drawn:
        described = "The scenarios that were supplied."
    elif isinstance(market, HistoryMarket):
        blocks = f"blocks of {market.block_years} years" if market.block_years else "block bootstrap"
        method = blocks if market.method == "bootstrap" else "a fitted VAR"
        described = f"Resampled from {market.file or 'the built-in US history'}, by {method}."
        described += "".join(
            f" The mean of {a} is moved to {r:.2%}." for a, r in market.expected_returns.items()
        )
    else:
        described = _MARKETS[market.model]
    topics = {
        "Start": [f"{problem.initial_wealth:{money}}, held in {holdings}, for {problem.years} years"],
        "Cash flows": [
            f"{flow.amount:+{money[1:]}} a year in years {flow.first_year} to {flow.last_year}"
            + f", growing by {flow.growth:.1%} a year" * bool(flow.growth)
            for flow in problem.cash_flows
        ],
        "Training market" if record else "The plan's market": [described],
        "Inflation": [
            "As in the scenarios" if problem.inflation is None else f"{problem.inflation:.2%} a year"
        ],
        "Costs": [f"{problem.trading_cost:.2%} of each amount bought or sold. No taxes or other fees."],
        "Limits": [
            f"{name}: {limit.min * 100:g}% to {limit.max * 100:g}% in {', '.join(limit.assets)}"
            for name, limit in problem.limits.items()
        ],
        "Downside": [
            *(
                [f"The worst {downside.tail:.0%} should average {downside.floor:{money}}"]
                if downside.floor
                else []
            ),
            *[f"Shortfall costs up to {downside.shortfall_penalty:g} of utility"]
            * bool(downside.shortfall_penalty),
        ],
        "Tested on": [
            f"{len(comparison.scenarios):,} scenarios, whose returns are summarised below",
            f"Their SHA-256 is {comparison.scenarios.digest}",
        ],
        "Versions": [f"gbwm-gym {gbwm_gym.__version__} for this report"],
    }
    if problem.frontier:
        del topics["Inflation"]
    if record is not None:
        topics["Versions"].append(", ".join(map(" ".join, record.versions.items())) + " for training")
        topics["Training"] = [
            f"Method {record.method}, seed {record.seed}",
            "{:,} scenarios to train, {:,} to choose and {:,} held back".format(*record.split_sizes),
            f"Their SHA-256 is {record.data_digest}",
        ]
    return {topic: lines or ["None"] for topic, lines in topics.items()}


def series_moments(scenarios: Scenarios) -> list[tuple[str, float, float]]:
    """Each series' name, and the mean and deviation of its yearly returns."""
    return list(zip(scenarios.series, *moments(scenarios), strict=True))
