"""`gbwm infer`: how well investors decide."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gbwm_gym.cli.common import AsJson, ScenarioFile, load_plan, load_scenarios, print_json, print_table

if TYPE_CHECKING:
    from gbwm_gym.analysis.intervals import Estimate
    from sb3_extensions.expert.inference import Inference

_INVESTORS_SHOWN = 50
_VERDICTS = {
    "zero": "The likelihood is highest at beta = 0: these choices serve the plan no better than random ones.",
    "infinite": "The likelihood is highest at infinity: these choices cannot be told from optimal ones.",
    "unidentified": "The data cannot identify beta: both random and optimal choice fit them.",
}


def register(app: typer.Typer) -> None:
    app.command()(infer)


def infer(
    source: Annotated[
        Path,
        typer.Argument(
            help="A table of investor, year, wealth, and portfolio or weights; or a saved strategy."
        ),
    ],
    plan: Annotated[
        Path | None, typer.Argument(help="The TOML plan to judge by. A strategy has its own.")
    ] = None,
    scenarios: ScenarioFile = None,
    noise: Annotated[
        float | None,
        typer.Option(
            help="The deviation of log reported wealth, such as 0.05; 0 if exact. Estimated unless given."
        ),
    ] = None,
    goal: Annotated[bool, typer.Option("--goal", help="Also estimate the amount of the last goal.")] = False,
    each: Annotated[bool, typer.Option("--each", help="Also estimate each investor's own beta.")] = False,
    out: Annotated[
        Path | None, typer.Option(help="Write each investor's estimates, as .csv or .parquet.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the likelihood, as .png, .svg or .pdf.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet, if the workbook has several tables.")] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate from observed decisions how well investors decide, and what that costs them.

    Beta runs from 0, random choice, to infinity, the optimum. A portfolio worth 1/beta more utility is e
    times as likely. Wealth is in today's money, after the year's cash flow and before its goals.
    """
    import pyarrow as pa

    from gbwm_gym.files import check_writable
    from gbwm_gym.tables import check_table_suffix, write_table
    from sb3_extensions.expert.plots import check_plot_suffix, plot_likelihood

    for path, check_suffix in ((out, check_table_suffix), (plot, check_plot_suffix)):
        if path is not None:
            check_suffix(path)
            check_writable(path, source, plan, scenarios)
    result = _inference(source, plan, scenarios, noise, goal, sheet)
    investors = pa.table(result.each_table()) if each or out else None
    if out is not None:
        write_table(investors, out)
    if plot is not None:
        plot_likelihood(result, plot)
    rows = investors.to_pylist() if each and investors is not None else []
    if as_json:
        print_json(result.to_dict() | ({"investors": rows} if each else {}))
    else:
        _print_pooled(result)
        _print_each(rows)
    for path in filter(None, (out, plot)):
        typer.echo(f"Wrote {path}", err=True)


def _inference(
    source: Path,
    plan: Path | None,
    scenarios: Path | None,
    noise: float | None,
    goal: bool,
    sheet: str | None,
) -> Inference:
    from gbwm_gym import Strategy
    from gbwm_gym.tables.reading import WORKBOOK_SUFFIXES
    from sb3_extensions import expert

    suffix = source.suffix.lower()
    if suffix == ".zip":
        raise ValueError(
            f"{source} is not opened, since loading an SB3 file can run code; in Python, save the agent "
            'with as_strategy(model, env).save("agent.gbwm") and give that file'
        )
    if suffix == ".gbwm" or (suffix not in WORKBOOK_SUFFIXES and zipfile.is_zipfile(source)):
        if noise is not None or sheet is not None:
            raise ValueError("--noise and --sheet are for tables; a strategy's wealth is known exactly")
        problem = None if plan is None else load_plan(plan)
        return expert.score(Strategy.load(source), problem, load_scenarios(scenarios), goal)
    if plan is None:
        raise ValueError(f"give the plan by which to judge the decisions: gbwm infer {source} PLAN")
    model = expert.WealthModel.from_plan(load_plan(plan), load_scenarios(scenarios))
    return expert.infer(model, expert.Decisions.read(source, model, sheet), noise, goal)


def _cells(estimate: Estimate | tuple[float, ...], spec: str) -> list[str]:
    value, low, high = ("unknown" if number != number else format(number, spec) for number in estimate)
    return [value, f"{low} to {high}"]


def _p_value(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"


def _print_pooled(result: Inference) -> None:
    from sb3_extensions.expert.plots import text_plot

    print(f"Investors: {len(result.decisions):,}. Decisions: {result.decisions.counts.sum():,}.")
    rows = [
        ["Beta, per unit of utility", *_cells(result.beta, ",.5g")],
        ["Optimum's chance of success", f"{result.optimum.success_rate:.2%}", ""],
        ["Chance of success given up", *_cells(result.success_given_up, ".2%")],
        ["Expected utility given up", *_cells(result.utility_given_up, ".4f")],
    ]
    if result.noise.low < result.noise.high:
        rows.append(["Noise in reported wealth", *_cells(result.noise, ".2%")])
    if result.goal:
        rows.append(
            ["Implied goal", *_cells(result.goal.amount, ",.0f" if result.model.goal >= 1000 else ".5g")]
        )
        rows.append(["Beta towards that goal", *_cells(result.goal.beta, ",.5g")])
    print_table(["", "Estimate", "95% interval"], rows)
    print(f"Against random choice: {_p_value(result.fit.p_random)}.")
    if result.goal:
        print(f"Against the plan's goal of {result.model.goal:,.10g}: {_p_value(result.goal.p_planned)}.")
    for note in filter(None, [_VERDICTS.get(result.fit.status), *result.notes]):
        print(note)
    print("\nLikelihood by beta (# within the interval)", *text_plot(result.fit.profile, ",.5g"), sep="\n")


def _print_each(rows: list[dict[str, Any]]) -> None:
    def cells(row: dict[str, Any], name: str, spec: str) -> list[str]:
        return _cells((row[name], row[f"{name}_low"], row[f"{name}_high"]), spec)

    def label(text: str) -> str:
        return text if text.isprintable() else repr(text)

    if rows:
        print_table(
            ["Investor", "Decisions", "Beta", "95% interval", "Success given up", "95% interval", "Status"],
            (
                [
                    label(str(r["investor"])),
                    str(r["decisions"]),
                    *cells(r, "beta", ",.4g"),
                    *cells(r, "success_given_up", ".1%"),
                    r["status"],
                ]
                for r in rows[:_INVESTORS_SHOWN]
            ),
        )
    if len(rows) > _INVESTORS_SHOWN:
        print(f"The first {_INVESTORS_SHOWN} of {len(rows):,}; --out or --json gives them all.")
