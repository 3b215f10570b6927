"""`gbwm train`, `gbwm evaluate` and `gbwm tradeoff`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gbwm_gym.cli.common import (
    AsJson,
    PlanFile,
    ScenarioFile,
    Seed,
    StrategyFile,
    load_plan,
    load_scenarios,
    print_json,
    print_table,
)
from gbwm_gym.cli.results import print_comparison
from gbwm_gym.files import check_writable, unused_path

if TYPE_CHECKING:
    from gbwm_gym.analysis.comparison import Comparison

INTERRUPTED = 130
Effort = Annotated[float, typer.Option(help="Scales the length of training.")]
Report = Annotated[Path | None, typer.Option(help="Also write a report, as one HTML file.")]


def register(app: typer.Typer) -> None:
    for command in (train, evaluate, tradeoff):
        app.command()(command)


def train(
    plan: PlanFile = None,
    scenarios: ScenarioFile = None,
    method: Annotated[str, typer.Option(help="default, ppo (PPO alone) or thesis.")] = "default",
    seed: Seed = 0,
    out: Annotated[
        Path | None, typer.Option(help="Where to save; unless given, a free name like the plan's.")
    ] = None,
    report: Report = None,
    effort: Effort = 1.0,
    forecaster: Annotated[
        str | None, typer.Option(help="Such as var3, ar1, dybm or forest; or none.")
    ] = None,
    history: Annotated[
        Path | None, typer.Option(help="Yearly history, for a forecaster like var1-history.")
    ] = None,
    device: Annotated[str, typer.Option(help="torch's device.")] = "cpu",
    as_json: AsJson = False,
) -> None:
    """Train a strategy, test it beside the baselines and save it."""
    from gbwm_gym.markets import scenarios_for
    from gbwm_gym.markets.history import History

    target = out or unused_path(f"{plan.stem if plan else 'plan'}.gbwm")
    check_writable(target, plan, scenarios, history)
    if report:
        check_writable(report, plan, scenarios, history, target)
    problem, market = load_plan(plan), load_scenarios(scenarios)
    if market is not None:  # bad input should not wait for torch to load
        market = scenarios_for(problem.on_assets(market.assets), market)
    past = History.read(history) if history else None

    import sb3_extensions

    changes = {} if forecaster is None else {"forecaster": None if forecaster == "none" else forecaster}
    settings = sb3_extensions.preset(method, effort=effort, **changes)
    try:
        training = sb3_extensions.train(
            problem, market, seed, settings=settings, device=device, history=past, progress=True
        )
        interrupted = False
    except sb3_extensions.TrainingInterrupted as stop:
        training, interrupted = stop.training, True
    if interrupted or out is None:
        target = unused_path(target)
    training.strategy.save(target)
    print(f"Saved the strategy as {target}", file=sys.stderr)
    if interrupted and report:
        report = unused_path(report)
    _present(training.comparison, report, as_json, strategy=target)
    if interrupted:
        raise typer.Exit(INTERRUPTED)


def evaluate(
    strategy: StrategyFile, scenarios: ScenarioFile = None, report: Report = None, as_json: AsJson = False
) -> None:
    """Judge a saved strategy beside the baselines, on scenarios that it has not seen."""
    from gbwm_gym import Strategy, compare

    if report:
        check_writable(report, strategy, scenarios)
    _present(compare(Strategy.load(strategy), scenarios=load_scenarios(scenarios)), report, as_json, strategy)


def tradeoff(
    plan: PlanFile = None,
    scenarios: ScenarioFile = None,
    penalty: Annotated[
        list[float] | None,
        typer.Option(
            min=0, help="In multiples of the plan's total utility; repeat it. Unless given: 0, 1, 4, 16."
        ),
    ] = None,
    seed: Seed = 0,
    effort: Effort = 0.3,
    as_json: AsJson = False,
) -> None:
    """Show what less shortfall costs in success, by training with several penalties on it."""
    from sb3_extensions.tradeoff import PENALTIES, shortfall_tradeoff

    rows = {}
    for weight, result in shortfall_tradeoff(
        load_plan(plan), load_scenarios(scenarios), penalty or PENALTIES, seed, effort
    ):
        print(f"Trained with shortfall_penalty = {weight:g}", file=sys.stderr)
        rows[weight] = result
    if as_json:
        print_json(
            {"rows": [{"shortfall_penalty": weight} | result.to_dict() for weight, result in rows.items()]}
        )
        return
    styles = {"success_rate": ".1%", "shortfall": ",.0f", "conditional_value_at_risk": ",.0f"}
    print_table(
        ["shortfall_penalty", "Success", "Shortfall", "Mean of the worst 5%"],
        [
            [f"{weight:g}", *(f"{result.measures[name]:{style}}" for name, style in styles.items())]
            for weight, result in rows.items()
        ],
    )


def _present(comparison: Comparison, report: Path | None, as_json: bool, strategy: Path) -> None:
    if as_json:
        print_json(comparison.to_dict() | {"strategy": strategy})
    else:
        print_comparison(comparison)
    if report:
        from gbwm_gym.analysis.report import write_report

        write_report(comparison, report)
        print(f"Wrote the report {report}", file=sys.stderr)
