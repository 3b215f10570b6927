"""A comparison as text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gbwm_gym.cli.common import print_table

if TYPE_CHECKING:
    from gbwm_gym.analysis.comparison import Comparison

_MOST_GOALS = 12


def print_comparison(comparison: Comparison) -> None:
    from gbwm_gym.analysis.evaluation import MEASURES

    evaluation = comparison.evaluation
    problem, measures = evaluation.problem, evaluation.measures
    money = "nominal" if problem.inflation == 0 else "in today's money"
    print(f"Tested on {evaluation.n_scenarios:,} unseen scenarios.", end=" ")
    print(f"Amounts are {money}; brackets are 95% intervals.")

    by_utility = len(problem.goals) > 1
    gains = comparison.gains("utility" if by_utility else "success_rate")
    rows = [
        [
            name,
            f"{each.measures['success_rate']:.1%}",
            *[f"{each.measures['utility']:,.3f}"] * by_utility,
            f"{each.shortfall:,.0f}",
            f"{gains[name]:{'+,.3f' if by_utility else '+.1%'}}" if each is not evaluation else "",
        ]
        for name, each in {"this strategy": evaluation, **comparison.baselines}.items()
    ]
    print_table(["", "Success", *["Utility"] * by_utility, "Shortfall", "The strategy's gain"], rows)

    rows = [[label, f"{measures[name]:{style}}"] for name, (label, style) in MEASURES.items()]
    if by_utility:
        chances = [[label, f"{chance:.1%}"] for label, chance in evaluation.goal_chances.items()]
        rows += (
            chances
            if len(chances) <= _MOST_GOALS
            else [*chances[:_MOST_GOALS], ["Other goals", "see --json"]]
        )
    print_table(["This strategy", ""], rows)

    effect = "a gap is no sign of skill" if comparison.scenarios.repeats_years else "nothing can be forecast"
    shuffled = comparison.shuffled.measures["success_rate"]
    print(f"Success with each year shuffled across scenarios ({effect}): {shuffled:.1%}")
    if comparison.share_of_optimum is not None:
        print(
            f"Share of the optimum: {comparison.share_of_optimum:.2%} "
            f"({comparison.exact_value:.6g} of {comparison.optimum:.6g}, both exact)"
        )
    for note in comparison.notes:
        print(note)
