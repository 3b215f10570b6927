"""`gbwm solve` and `gbwm afford`."""

from __future__ import annotations

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gbwm_gym.cli.common import AsJson, ScenarioFile, Seed, load_plan, load_scenarios, print_json, print_table
from gbwm_gym.files import check_writable

if TYPE_CHECKING:
    from gbwm_gym import Problem, Scenarios, Strategy

Plan = Annotated[Path, typer.Argument(help="A TOML plan.")]


class Find(StrEnum):
    saving = "saving"
    withdrawal = "withdrawal"
    goal = "goal"


def register(app: typer.Typer) -> None:
    app.command()(solve)
    app.command()(afford)


def solve(
    plan: Plan,
    out: Annotated[Path | None, typer.Option(help="Save the optimal strategy to this file.")] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(help="The grid error to allow, as a share of total utility; 3e-5 unless given."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find the exact optimum of a plan on a frontier market."""
    from gbwm_gym import optimum

    problem = load_plan(plan)
    if out is not None:
        check_writable(out, plan)
    solution = optimum.solve(problem) if tolerance is None else optimum.solve(problem, tolerance)
    if out is not None:
        solution.strategy.save(out)
    if as_json:
        print_json(solution.to_dict() | {"strategy": out})
        return
    measure = "expected utility" + (
        ", less the shortfall penalty" if problem.downside.shortfall_penalty else ""
    )
    print(
        f"Optimal {measure}: {solution.value:,.6g} of {problem.schedule.total_utility:,.6g} "
        f"(grid error about {solution.error:.1g})"
    )
    chances = {
        "Every goal, without ruin": solution.success_rate,
        **solution.goal_chances,
        "Ruin": solution.ruin_rate,
    }
    print_table(("Outcome", "Chance"), ((label, f"{chance:.2%}") for label, chance in chances.items()))
    for note in solution.notes:
        print(note)
    if out is not None:
        print(f"Saved the strategy to {out}")


def afford(
    plan: Plan,
    find: Annotated[Find, typer.Option(help="The amount to find.")],
    confidence: Annotated[float, typer.Option(help="The wanted chance of every goal without ruin.")] = 0.9,
    goal: Annotated[str | None, typer.Option(help="The goal to find, if the plan has several.")] = None,
    scenarios: ScenarioFile = None,
    train: Annotated[
        bool, typer.Option("--train", help="Use trained strategies: up to three trainings.")
    ] = False,
    effort: Annotated[float, typer.Option(help="With --train, a multiple of the usual training.")] = 1.0,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Find the saving needed, or the withdrawal or goal affordable, at a confidence."""
    from gbwm_gym.analysis import affordability

    def trained(problem: Problem, paths: Scenarios) -> Strategy:
        import sb3_extensions

        print("Training a strategy for the next amount...", file=sys.stderr)
        settings = sb3_extensions.Settings(effort=effort, baselines=False, critic=False)
        return sb3_extensions.train(problem, paths, seed=seed, settings=settings).strategy

    problem = load_plan(plan)
    if effort != 1 and not train:
        raise ValueError("--effort needs --train")
    paths, make = load_scenarios(scenarios), trained if train else None
    answer = affordability.afford(
        problem, find.value, confidence, paths, goal=goal, make_strategy=make, seed=seed
    )
    if as_json:
        print_json(answer.to_dict())
        return
    amount, rate = (
        estimate.value if answer.exact else estimate for estimate in (answer.amount, answer.success_rate)
    )
    money = ",.0f" if answer.amount.value >= 1000 else ",.3f"
    print(f"{answer.description}: {'at least' if find is Find.saving else 'at most'} {amount:{money}}")
    if answer.stated:
        print(f"The plan states {answer.stated:{money}}.")
    used = "trained strategy" if train else "efficient frontier"
    basis = "exact" if answer.exact else f"{used}, on test scenarios; 95% intervals"
    print(f"Chance of every goal without ruin: {rate:.1%} ({basis})")
    for note in answer.notes:
        print(note)
