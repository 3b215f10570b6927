"""Problems from the literature with their optimal values. The data file credits the papers."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from gbwm_gym.problem import CashFlow, FrontierMarket, Goal, Problem


class PublishedCase(NamedTuple):
    name: str
    source: str  # single2020, multi2022, rl2024 or meta2026
    problem: Problem
    converged: float  # the optimum, on a far finer grid than the paper's
    total_utility: float
    published: float | None  # the paper's own figure
    rl_efficiency: float | None  # the share of the optimum that the paper's agent reached


def published_cases() -> list[PublishedCase]:
    """Every case, in the order of the papers."""
    content = json.loads((Path(__file__).parents[1] / "data" / "published_cases.json").read_bytes())
    return [_case(case, case.get("portfolios", content["portfolios"])) for case in content["cases"]]


def _case(case: dict[str, Any], portfolios: dict[str, Any]) -> PublishedCase:
    problem = Problem(
        years=case["years"],
        initial_wealth=case["initial_wealth"],
        cash_flows=tuple(
            CashFlow(first_year=int(year), last_year=int(year), amount=amount)
            for year, amount in case["cash_flows"].items()
        ),
        goals=tuple(
            Goal(name=f"Goal {number}", year=goal["year"], amount=option["cost"], utility=option["utility"])
            for number, goal in enumerate(case["goals"], 1)
            for option in goal.get("options", [goal])
        ),
        market=FrontierMarket(**portfolios),
    )
    figures = case["converged"], problem.schedule.total_utility, case["published"], case.get("rl_efficiency")
    return PublishedCase(case["name"], case["source"], problem, *figures)
