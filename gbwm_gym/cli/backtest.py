"""`gbwm backtest`: a strategy on history."""

from __future__ import annotations

import math
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gbwm_gym.cli.common import AsJson, Seed, print_json, print_table

if TYPE_CHECKING:
    from gbwm_gym import History, Problem, Strategy
    from gbwm_gym.analysis.backtest import Backtest

_MEASURES = {
    "final_wealth": ("Final wealth", ",.0f"),
    "mean_return": ("Mean return", ".2%"),
    "downside_deviation_ratio": ("Downside deviation ratio", ".3f"),
    "volatility": ("Volatility", ".2%"),
}
_IN_SAMPLE = "A strategy whose market was built from these years has seen them; --rolling avoids that."


def register(app: typer.Typer) -> None:
    app.command("backtest")(backtest_command)


def backtest_command(
    source: Annotated[Path, typer.Argument(help="A saved strategy or, with --rolling, a TOML plan.")],
    history: Annotated[
        Path | None,
        typer.Option(help="A table of yearly returns; the plan's own or the built-in US one unless given."),
    ] = None,
    first_year: Annotated[int | None, typer.Option(help="The first year invested.")] = None,
    last_year: Annotated[int | None, typer.Option(help="The last year invested.")] = None,
    rolling: Annotated[
        bool, typer.Option("--rolling", help="Train anew for each start, on the years before it.")
    ] = False,
    every: Annotated[int, typer.Option(min=1, help="With --rolling: years between starts.")] = 10,
    effort: Annotated[float, typer.Option(help="With --rolling: scales the length of each training.")] = 1.0,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Follow a strategy through history, beside equal weights."""
    from gbwm_gym import History, Problem, Strategy
    from gbwm_gym.analysis.backtest import backtest, history_for, rolling_backtest, start_years

    if not rolling and (source.suffix == ".toml" or (every, effort, seed) != (10, 1.0, 0)):
        raise ValueError("a plan, --every, --effort and --seed are for training anew: add --rolling")
    strategy = None if source.suffix == ".toml" else Strategy.load(source)
    problem = Problem.load(source) if strategy is None else strategy.problem
    table = None if history is None else History.read(history)
    if strategy is not None and not rolling:
        runs = [backtest(strategy, table, first_year, last_year)]
        result, notes = runs[0].to_dict(), [_IN_SAMPLE]
    else:
        table = history_for(problem, table, strategy.assets if strategy else None).between(None, last_year)
        starts = start_years(problem, table, every, first_year)
        runs = list(rolling_backtest(problem, partial(_train, effort=effort, seed=seed), table, starts))
        result, notes = {"backtests": [run.to_dict() for run in runs]}, []
    notes += _notes(problem, runs)
    if as_json:
        print_json(result | {"notes": notes})
    else:
        _print(runs, notes)


def _train(problem: Problem, earlier: History, effort: float, seed: int) -> Strategy:
    """The default method, on the earlier years resampled as the plan says, or else by block bootstrap."""
    from gbwm_gym.markets.generators import DEFAULT_SCENARIOS
    from gbwm_gym.markets.resampling import block_bootstrap, var_scenarios
    from gbwm_gym.problem import HistoryMarket
    from sb3_extensions import Settings, train

    settings = Settings(effort=effort, baselines=False, critic=False)
    print(f"Training on {earlier.years[0]} to {earlier.years[-1]}", file=sys.stderr)
    market = problem.market if isinstance(problem.market, HistoryMarket) else HistoryMarket()
    request = earlier, DEFAULT_SCENARIOS, problem.years, market.expected_returns, seed
    scenarios = (
        var_scenarios(*request) if market.method == "var" else block_bootstrap(*request, market.block_years)
    )
    training = train(problem, scenarios, seed=seed, settings=settings)
    return training.strategy


def _notes(problem: Problem, runs: list[Backtest]) -> list[str]:
    notes = list(problem.notes)
    if any(run.rescaled for run in runs):
        notes.append(
            f"The plan's {problem.years} years are rescaled to the period, and its goal is unchanged."
        )
    if problem.inflation is not None:
        notes.append(
            f"Wealth is deflated at the plan's {problem.inflation:.1%} a year, not by actual inflation."
        )
    return notes


def _print(runs: list[Backtest], notes: list[str]) -> None:
    rows = []
    for run in runs:
        for name, track in {"Strategy": run.strategy, "Equal weights": run.equal_weights}.items():
            values = ((getattr(track, measure), spec) for measure, (_, spec) in _MEASURES.items())
            cells = ["-" if math.isnan(value) else f"{value:{spec}}" for value, spec in values]
            rows.append(
                [name, f"{run.first_year} to {run.last_year}", "yes" if track.success else "no", *cells]
            )
    print(f"Assets: {', '.join(runs[0].assets)}")
    print_table(["", "Years", "Goals met", *(title for title, _ in _MEASURES.values())], rows)
    if len(runs) == 1:
        (run,) = runs
        years = range(run.first_year - 1, run.last_year + 1)
        path = zip(years, run.strategy.wealth, run.equal_weights.wealth, strict=True)
        print_table(
            ["Wealth at the end of", "Strategy", "Equal weights"],
            ([str(year), f"{ours:,.0f}", f"{equal:,.0f}"] for year, ours, equal in path),
        )
    print(
        "Wealth is in the money of each period's start; returns are nominal and after costs.",
        *notes,
        sep="\n",
    )
