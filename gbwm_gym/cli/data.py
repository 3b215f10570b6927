"""`gbwm convert`, `gbwm history` and `gbwm generate`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gbwm_gym.cli.common import AsJson, PlanFile, Seed, load_plan, print_json, print_table
from gbwm_gym.cli.data_options import (
    Columns,
    DayFirst,
    Out,
    Texts,
    Values,
    by_name,
    for_all_or_by_name,
    named_file,
    repeatable,
    row_range,
    summed_columns,
)
from gbwm_gym.files import check_writable, unused_path

if TYPE_CHECKING:
    from gbwm_gym import History, Scenarios
    from gbwm_gym.arrays import Array


class Method(StrEnum):
    bootstrap = "bootstrap"
    var = "var"


def register(app: typer.Typer) -> None:
    for command in (convert, history, generate):
        app.command()(command)


def convert(
    files: Annotated[
        list[str], typer.Argument(help="One long table or array, or NAME=PATH for each series.")
    ],
    out: Out = None,
    values: Values = None,
    steps_per_year: Annotated[
        int | None, typer.Option(help="12 for months, 4 for quarters, 1 for years.")
    ] = None,
    sheet: Annotated[
        Texts, repeatable("--sheet", "[NAME=]SHEET", "The sheet, for all series or one.")
    ] = None,
    column: Columns = None,
    series: Annotated[
        str | None, typer.Option(help="The names along an array's last axis, as a,b,c.")
    ] = None,
    rows: Annotated[
        Texts, repeatable("--rows", "NAME=FIRST-LAST", "The rows of a series in a stacked file.")
    ] = None,
    transposed: Annotated[
        bool | None, typer.Option(help="Whether wide files have a row for each step.")
    ] = None,
    day_first: DayFirst = None,
    as_json: AsJson = False,
) -> None:
    """Show what scenario files hold, and convert them to the long table."""
    from gbwm_gym.markets import Scenarios

    is_path = len(files) == 1 and named_file(files[0])[0] is None
    source = files[0] if is_path else by_name(files, "PATH")
    _check_output(out, *([source] if isinstance(source, str) else source.values()))
    scenarios = Scenarios.read(
        source,
        values=for_all_or_by_name(values, "KIND"),
        steps_per_year=steps_per_year,
        sheet=for_all_or_by_name(sheet, "SHEET"),
        columns=summed_columns(column),
        series=[name.strip() for name in series.split(",")] if series else None,
        rows={name: row_range(text) for name, text in by_name(rows, "FIRST-LAST").items()},
        transposed=transposed,
        day_first=day_first,
    )
    _finish(scenarios, out, as_json)


def history(
    files: Annotated[
        Texts,
        typer.Argument(
            help="Dated tables, as PATH or as NAME=PATH for one series; the built-in history if none."
        ),
    ] = None,
    out: Out = None,
    column: Columns = None,
    values: Values = None,
    sheet: Annotated[
        str | None, typer.Option(help="The sheet of a workbook that has several tables.")
    ] = None,
    day_first: DayFirst = None,
    first_year: Annotated[int | None, typer.Option(help="Leave out earlier years, and their gaps.")] = None,
    last_year: Annotated[int | None, typer.Option(help="Leave out later years, and their gaps.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compound dated prices or returns to full years, and join files by year."""
    from gbwm_gym.markets.history import History
    from gbwm_gym.tables import write_table

    sources = [named_file(file) for file in files or ()]
    _check_output(out, *(path for _, path in sources))
    if not sources and (column or values or sheet):
        raise ValueError("--column, --values and --sheet describe files, and none is given")
    read = partial(History.read, day_first=day_first, first_year=first_year, last_year=last_year)
    parts = _read_histories(sources, summed_columns(column), for_all_or_by_name(values, "KIND"), sheet, read)
    joined = reduce(History.join, parts or [History.built_in()]).between(first_year, last_year)
    if out:
        write_table(joined.to_frame().reset_index(), out)
    first, last = joined.years[[0, -1]]
    counts = {"years": len(joined), "first_year": first, "last_year": last}
    _show(
        f"{len(joined)} full years, {first} to {last}",
        counts,
        joined.series,
        joined.returns[None],
        out,
        as_json,
    )


def generate(
    plan: PlanFile = None,
    out: Annotated[
        Path | None, typer.Option(help="A .csv or .parquet file; scenarios.parquet unless given.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="How many scenarios.")] = 15_000,
    years: Annotated[int | None, typer.Option(help="The horizon, in place of the plan's.")] = None,
    history: Annotated[
        Path | None, typer.Option(help="Resample this history, in place of the plan's market.")
    ] = None,
    method: Annotated[
        Method | None,
        typer.Option(help="Resample by this method; the built-in history unless another is named."),
    ] = None,
    block_years: Annotated[
        int | None,
        typer.Option(min=1, help="The bootstrap's run of years; chosen from the history unless given."),
    ] = None,
    expect: Annotated[
        Texts, repeatable("--expect", "NAME=RATE", "A series' expected return, such as 0.06.")
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Write scenarios from a plan's market, or resampled from a history."""
    from gbwm_gym.markets import draw
    from gbwm_gym.problem import HistoryMarket, Problem

    problem = load_plan(plan)
    market: Any = problem.market
    changes: dict[str, Any] = {
        "file": history and str(history),
        "method": method and method.value,
        "block_years": block_years,
        "expected_returns": by_name(expect, "RATE"),
    }
    changes = {key: value for key, value in changes.items() if value}
    if isinstance(market, HistoryMarket) or history or method:
        kept = market if isinstance(market, HistoryMarket) else HistoryMarket()
        if expect:
            changes["expected_returns"] = kept.expected_returns | by_name(expect, "RATE")
        market = kept.model_dump() | changes
    elif changes:
        raise ValueError("--block-years and --expect need a history: give --history FILE or --method")
    drawn = Problem(years=problem.years if years is None else years, market=market)
    out = out or unused_path("scenarios.parquet")
    _check_output(out, plan, getattr(drawn.market, "file", None))
    _finish(draw(drawn, count, seed), out, as_json)


def _read_histories(
    sources: Sequence[tuple[str | None, str]],
    columns: dict[str, list[str]] | None,
    values: str | dict[str, str] | None,
    sheet: str | None,
    read: Callable[..., History],
) -> list[History]:
    """A named file takes the options given for its name, and the other file takes the rest."""
    from gbwm_gym.markets.columns import series_name
    from gbwm_gym.tables.reading import WORKBOOK_SUFFIXES

    names, columns = [name for name, _ in sources], columns or {}
    other_columns = {name: headers for name, headers in columns.items() if name not in names}
    other_values = (
        {n: kind for n, kind in values.items() if n not in names} if isinstance(values, dict) else {}
    )
    if (stray := next(iter([*other_columns, *other_values]), None)) and names.count(None) != 1:
        raise ValueError(f"it is not clear which file has {stray!r}: give that file as {stray}=PATH")
    histories = []
    for name, path in sources:
        own_sheet = sheet if len(sources) == 1 or path.lower().endswith(WORKBOOK_SUFFIXES) else None
        if name is None:
            kinds = other_values if isinstance(values, dict) else values
            histories.append(read(path, other_columns or None, kinds, own_sheet))
            continue
        kind = values.get(name) if isinstance(values, dict) else values
        one = read(path, {name: columns[name]} if name in columns else None, kind, own_sheet)
        if len(one.series) > 1:
            raise ValueError(f"{path} has {len(one.series)} series; choose one with --column {name}=HEADER")
        histories.append(replace(one, series=(series_name(name),)))
    return histories


def _check_output(out: Path | None, *inputs: str | Path | None) -> None:
    from gbwm_gym.tables import check_table_suffix

    if out:
        check_table_suffix(out)
        check_writable(out, *inputs)


def _finish(scenarios: Scenarios, out: Path | None, as_json: bool) -> None:
    from gbwm_gym.tables import write_table

    if out:
        write_table(scenarios.to_frame(), out)
    counts = {"scenarios": len(scenarios), "years": scenarios.n_years, "past_years": scenarios.n_past}
    headline = "{scenarios:,} scenarios of {years} years, with {past_years} past years".format(**counts)
    _show(headline, counts, scenarios.series, scenarios.future, out, as_json)


def _show(
    headline: str,
    counts: dict[str, Any],
    series: Sequence[str],
    returns: Array,
    out: Path | None,
    as_json: bool,
) -> None:
    """Print the counts, and the moments of yearly returns `(n_paths, n_years, n_series)`."""
    from gbwm_gym.markets import INFLATION

    figures = {}
    for position, name in enumerate(series):
        one = returns[..., position].ravel()
        figures[name] = {
            "mean": one.mean(),
            "deviation": one.std(),
            "lowest": one.min(),
            "highest": one.max(),
        }
    if as_json:
        return print_json(counts | {"series": figures, "out": out})
    print(headline)
    rows = ([name, *(f"{figure:.2%}" for figure in row.values())] for name, row in figures.items())
    print_table(["Yearly return", "Mean", "Deviation", "Lowest", "Highest"], rows)
    if INFLATION not in series:
        print("There is no inflation series, so a plan must state a rate, such as inflation = 0.02.")
        print("Every series above counts as an asset. If one of them is inflation, give it that name.")
    if out:
        print(f"Wrote {out}")
