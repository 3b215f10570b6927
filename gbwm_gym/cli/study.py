"""`gbwm study` and `gbwm tune`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gbwm_gym.cli.common import AsJson, PlanFile, ScenarioFile, Seed, print_json, print_table
from gbwm_gym.files import check_writable

Folder = Annotated[
    Path | None, typer.Option(help="The folder of results; unless given, one named after the runs.")
]
Workers = Annotated[int | None, typer.Option(min=1, help="Local processes; one for each core unless given.")]
Cluster = Annotated[str | None, typer.Option(help="An existing cluster: dask=ADDRESS or ray=ADDRESS.")]
History = Annotated[Path | None, typer.Option(help="Yearly history of the same assets.")]


def register(app: typer.Typer) -> None:
    for command in (study, tune):
        app.command()(command)


def study(
    source: Annotated[
        Path | None,
        typer.Argument(help="A TOML study to run, or a study's folder to show; the thesis's unless given."),
    ] = None,
    plan: Annotated[Path | None, typer.Option(help="A TOML plan; the thesis's plan unless given.")] = None,
    scenarios: ScenarioFile = None,
    history: History = None,
    test_on: Annotated[
        list[Path] | None, typer.Option(help="Scenarios of another market to test on; repeat it.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="How many; 5 unless given.")] = None,
    effort: Annotated[float | None, typer.Option(help="Multiplies the length of every run.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(help="A table to make, such as 3 or ablation; repeat it.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Runs too short to learn, to try it out.")] = False,
    out: Folder = None,
    page: Annotated[
        Path | None, typer.Option(help="The Markdown page to write; results.md in the folder unless given.")
    ] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Compare methods over seeds, with intervals and paired tests. Run it again to resume."""
    from sb3_extensions.study import Results, Study, run_study
    from sb3_extensions.study import page as presenting

    changes = _given(plan=plan, scenarios=scenarios, history=history, seeds=seeds, effort=effort)
    if page:
        check_writable(page, source, plan, scenarios, history, *test_on or ())
    if source is not None and source.is_dir():
        if changes or any((test_on, only, quick, out, workers, cluster)):
            raise ValueError(
                f"{source} is a folder, which is only shown; to run a study in it, pass it as --out"
            )
        results = Results(source)
    else:
        described = Study() if source is None else Study.load(source)
        others = {file.stem: file for file in test_on or ()}
        if len(others) < len(test_on or ()):
            raise ValueError("each --test-on file needs a name of its own, which heads its column")
        described = described.replace(**changes, test_on=described.test_on | others)
        results = run_study(
            described, out, only=only, quick=quick, n_workers=workers, cluster=cluster, progress=True
        )
        page = page or results.folder / "results.md"
    if page:
        presenting.write_page(results, page)
        print(f"Wrote {page}", file=sys.stderr)
    if as_json:
        print_json(presenting.as_json(results))
    else:
        print(*presenting.introduction(results), sep="\n")
        for sheet in presenting.sheets(results):
            print(f"\n{sheet.title}\n{sheet.note}".rstrip())
            print_table(sheet.header, sheet.rows)
    if results.failures:
        raise typer.Exit(1)


def tune(
    plan: PlanFile = None,
    scenarios: ScenarioFile = None,
    history: History = None,
    trials: Annotated[int, typer.Option(min=1, max=10_000)] = 24,
    sampler: Annotated[str, typer.Option(help="tpe, or random as in the thesis.")] = "tpe",
    forecaster: Annotated[str, typer.Option(help="Such as var3; the thesis tuned with none.")] = "none",
    expert: Annotated[
        str | None, typer.Option(help="hindsight or goal-aware: clone it, and tune the weight too.")
    ] = None,
    effort: Annotated[float, typer.Option(help="The length of a trial, as a share of a whole run.")] = 0.25,
    seeds: Annotated[int, typer.Option(help="How many each trial is averaged over.")] = 1,
    batch: Annotated[int, typer.Option(min=1, help="How many trials TPE proposes at a time.")] = 4,
    seed: Seed = 0,
    out: Folder = None,
    workers: Workers = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Search the thesis's Table C1 for its agent's best settings, on validation scenarios only."""
    from sb3_extensions.study import Study, tuning

    ranked = tuning.tune(
        Study(plan=plan, scenarios=scenarios, history=history, seeds=seeds, effort=effort),
        out,
        n_trials=trials,
        sampler=sampler,
        seed=seed,
        forecaster=forecaster,
        expert=expert,
        batch=batch,
        n_workers=workers,
        cluster=cluster,
        progress=True,
    )
    if ranked[0].error:
        raise ValueError(f"every trial failed: {ranked[0].error}")
    best = ranked[0].recipe.model_dump(exclude_defaults=True)
    if as_json:
        rows = [{key: value for key, value in trial._asdict().items() if key != "recipe"} for trial in ranked]
        print_json({"best": best, "trials": rows})
        return
    print_table(
        ["Trial", "Validation utility", *ranked[0].parameters],
        (
            [
                str(trial.number),
                trial.error or f"{trial.score:.4f}",
                *map("{:g}".format, trial.parameters.values()),
            ]
            for trial in ranked
        ),
    )
    print("The best score is partly luck. To test it, put this in a study file:\n\n[runs.tuned]")
    print(*_toml_lines(best), sep="\n")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _toml_lines(table: dict[str, Any], prefix: str = "") -> list[str]:
    lines = []
    for key, value in table.items():
        nested = isinstance(value, dict)
        lines += _toml_lines(value, f"{prefix}{key}.") if nested else [f"{prefix}{key} = {json.dumps(value)}"]
    return lines
