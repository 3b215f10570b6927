"""Options and output that the commands share."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from gbwm_gym import Problem, Scenarios

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
PlanFile = Annotated[Path | None, typer.Argument(help="A TOML plan; the thesis's plan unless given.")]
StrategyFile = Annotated[Path, typer.Argument(help="A saved strategy.")]
ScenarioFile = Annotated[
    Path | None,
    typer.Option(help="A long table that replaces the plan's market; `gbwm convert` makes one."),
]


def load_plan(path: Path | None) -> Problem:
    from gbwm_gym.problem import Problem

    return Problem() if path is None else Problem.load(path)


def load_scenarios(path: Path | None) -> Scenarios | None:
    from gbwm_gym.markets import Scenarios

    return None if path is None else Scenarios.read(path)


def print_json(result: Any) -> None:
    """Print strict JSON, in which NaN and infinity become null."""
    print(json.dumps(_plain(result), indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print text cells, the first column to the left and the rest to the right. Nothing is read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = [
        Column(name, justify="right" if i else "left", overflow="fold") for i, name in enumerate(header)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
