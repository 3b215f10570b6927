"""`gbwm advise`, `gbwm export` and `gbwm init`."""

from __future__ import annotations

import atexit
import gc
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gbwm_gym.cli.common import AsJson, StrategyFile, print_json, print_table
from gbwm_gym.cli.data_options import Texts, by_name, repeatable
from gbwm_gym.files import check_writable, unused_path, write_text

if TYPE_CHECKING:
    from gbwm_gym.analysis.advice import Advice

STARTER_PLAN = Path(__file__).parents[1] / "data" / "starter.toml"


def register(app: typer.Typer) -> None:
    for command in (advise, export, init):
        app.command()(command)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Advice makes arrays, not cycles. Searching the imported libraries for them is slow."""
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_without_collection()
def advise(
    strategy: StrategyFile,
    year: Annotated[
        int | None, typer.Option(help="Years gone by since the plan's start; 0 is its first day.")
    ] = None,
    wealth: Annotated[
        float | None, typer.Option(help="In current money, AFTER this year's cash flow and before its goals.")
    ] = None,
    holding: Annotated[
        Texts, repeatable("--holding", "ASSET=AMOUNT", "Money, or a weight beside --wealth.")
    ] = None,
    price_level: Annotated[
        float | None,
        typer.Option(help="Prices now over prices in year 0, such as 1.25; needed after year 0."),
    ] = None,
    recent: Annotated[
        Path | None, typer.Option(help="Recent returns: the columns year, one for each asset, and inflation.")
    ] = None,
    values: Annotated[
        str | None,
        typer.Option(help="What the recent returns are, if in doubt: returns, percent or factors."),
    ] = None,
    clients: Annotated[
        Path | None,
        typer.Option(help="Many clients: client, year, wealth, price_level and a column for each asset."),
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="The clients' sheet, in a workbook with several.")] = None,
    skip_outside: Annotated[
        bool,
        typer.Option("--skip-outside", help="Leave out clients whose wealth is outside the trained range."),
    ] = False,
    out: Annotated[
        Path | None, typer.Option(help="Write .csv or .parquet; for --clients, a free name unless given.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """This year's weights, trades, goals and chance of success, for a client or a file of clients."""
    from gbwm_gym.analysis import advice as advising
    from gbwm_gym.strategies import Strategy

    if clients and not out and not as_json:
        out = unused_path(f"{clients.stem}-advice.csv")
    if out:
        from gbwm_gym.tables import check_table_suffix, write_table

        check_table_suffix(out)
        check_writable(out, strategy, recent, clients)
    rule = Strategy.load(strategy)
    if clients:
        if wealth is not None or holding:
            raise ValueError("--wealth and --holding describe one client; with --clients they are columns")
        people = advising.Clients.read(clients, rule, year, price_level, sheet)
    elif year is None:
        raise ValueError("give --year and the wealth or holdings of one client, or --clients FILE")
    else:
        holdings = {name: _number(name, text) for name, text in by_name(holding, "AMOUNT").items()}
        people = advising.Clients.of(rule, year, wealth, holdings, price_level)
    context: dict[str, Any] = {"recent_years": [], "notes": rule.problem.notes}
    returns = None
    if recent and rule.memory:
        years, returns = advising.read_recent(recent, rule, values)
        context["recent_years"] = years.tolist()
    skipped = []
    if skip_outside and not (outside := advising.outside_range(rule, people)).all():
        skipped, people = people.names[outside].tolist(), people[~outside]
    advice = advising.advise(rule, people, returns)
    if out:
        write_table(advice.to_table(), out)
    summary = {"n_clients": len(people), "skipped": skipped, "out": out and str(out)}
    if as_json and not clients:
        print_json(advice.to_dict() | context)
    elif as_json:
        rows = {} if out else {"clients": [advice.to_dict(row) for row in range(len(people))]}
        print(json.dumps(summary | context | rows))
    else:
        _print_summary(advice, out, skipped) if clients else _print_client(advice)
        if context["recent_years"]:
            print(f"It rests on the returns of {', '.join(map(str, context['recent_years']))}.")
        for note in context["notes"]:
            print(note)


def export(
    strategy: StrategyFile,
    onnx: Annotated[Path | None, typer.Option(help="Write the whole decision rule as ONNX.")] = None,
    table: Annotated[
        Path | None, typer.Option(help="Write weights by year and wealth, as .csv or .parquet.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a strategy for use and audit outside Python."""
    from gbwm_gym.analysis.export import write_onnx, write_policy_table
    from gbwm_gym.strategies import Strategy
    from gbwm_gym.tables import check_table_suffix

    if not onnx and not table:
        raise ValueError("give --onnx FILE, --table FILE or both")
    if onnx:
        check_writable(onnx, strategy, table)
    if table:
        check_table_suffix(table)
        check_writable(table, strategy)
    rule = Strategy.load(strategy)
    for path, write in ((onnx, write_onnx), (table, write_policy_table)):
        if path:
            write(rule, path)
            print(f"Wrote {path}", file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print_json({"onnx": onnx, "table": table, "assets": rule.assets, "years_of_past": rule.memory})


def init(
    file: Annotated[Path | None, typer.Argument(help="Where to write; a free name unless given.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a commented starter plan. It never overwrites a file."""
    target = file or unused_path("plan.toml")
    if target.exists():
        raise ValueError(f"{target} exists already; choose another name")
    write_text(target, STARTER_PLAN.read_text(encoding="utf-8"))
    if as_json:
        print_json({"plan": target})
    else:
        print(f"Wrote {target}. Edit it, then train on it with `gbwm train`.")


def _number(asset: str, text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ValueError(
            f"--holding {asset}: expected a number such as 25000, 0.25 or 25%, not {text!r}"
        ) from None


def _print_client(advice: Advice) -> None:
    from gbwm_gym.analysis.advice import money_places

    result, problem = advice.to_dict(), advice.strategy.problem
    money = f"z,.{money_places(problem)}f"
    print(f"Year {result['year']} of {problem.years}. All amounts are in current money.")
    flow = problem.schedule.flows[result["year"]] * result["price_level"]
    print(
        f"Wealth is {result['wealth']:{money}}"
        + (f", taken to be after this year's cash flow of {flow:{money}}." if flow else ".")
    )
    for label in dict.fromkeys(goal["goal"] for goal in result["goals"]):
        paid = [goal["amount"] for goal in result["goals"] if goal["goal"] == label and goal["fund"]]
        print(f"Fund {label} with {paid[0]:{money}}." if paid else f"Do not fund {label}.")
    by_asset = zip(
        advice.strategy.assets, advice.weights[0], advice.trades[0], advice.amounts[0], strict=True
    )
    print_table(
        ["Asset", "Target weight", "Held now", "Buy or sell", "Held after"],
        (
            [asset, f"{weight:.1%}", f"{amount - trade:{money}}", f"{trade:+{money}}", f"{amount:{money}}"]
            for asset, weight, trade, amount in by_asset
            if weight or trade or not problem.frontier
        ),
    )
    raised = f" They also raise {result['paid']:{money}} for the goals." if result["paid"] else ""
    print(f"The trades cost {result['cost']:{money}}.{raised}")
    if result["chance"] is None:
        print("This strategy does not know its chance of success; `gbwm evaluate` measures it from year 0.")
    elif result["year"] < problem.years:
        passed_over = result["chance"] < result["later_chance"]
        stated = min(max(result["later_chance"], 0.01), 0.99)  # an estimate is never certain
        bound = {0.01: " or less", 0.99: " or more"}.get(stated, "")
        goals = "every later goal" if passed_over else "every goal from here"
        print(f"Chance of funding {goals}, without ruin: {stated:.0%}{bound}")


def _print_summary(advice: Advice, out: Path | None, skipped: list[Any]) -> None:
    print(f"Wrote advice for {len(advice.clients):,} clients to {out}, in current money.")
    print("Each wealth was taken to be after that year's cash flow and before its goals.")
    if skipped:
        listed = ", ".join(map(str, skipped[:10])) + ("... (--json lists all)" if len(skipped) > 10 else "")
        print(f"Left out {len(skipped):,} whose wealth is outside the trained range: {listed}")
