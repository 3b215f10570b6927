"""Running what a study still lacks."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gbwm_gym.files import PathLike
from gbwm_gym.forecasts import fit_forecaster
from gbwm_gym.markets import scenarios_for
from gbwm_gym.strategies import equal_weights
from sb3_extensions.study.backtests import backtest_view
from sb3_extensions.study.description import Recipe, Study, Table
from sb3_extensions.study.inputs import Inputs, Job, key_of
from sb3_extensions.study.results import Results
from sb3_extensions.study.store import INDEX, Store
from sb3_extensions.study.thesis import NOTE, quick_form, thesis_study
from sb3_extensions.study.workers import Workers, connect


class Runner:
    """Runs jobs that the store lacks, each once, and stores each as it finishes."""

    def __init__(self, inputs: Inputs, store: Store, workers: Workers, progress: bool) -> None:
        self.inputs, self.store, self.workers, self.progress = inputs, store, workers, progress

    def complete(self, jobs: dict[str, Job], names: dict[str, str]) -> None:
        """`jobs` and their `names` are by key."""
        pending = {key: job for key, job in jobs.items() if self.store.result(key) is None}
        if len(pending) < len(jobs):
            self._say(f"{len(jobs) - len(pending)} of {len(jobs)} runs are in {self.store.folder} already")
        for count, (key, outcome) in enumerate(self.workers.run(pending), 1):
            job = jobs[key]
            description = self.inputs.describe(job.recipe) | {"seed": job.seed}
            self.store.write(f"runs/{key}.json", {"description": description} | outcome)
            ending = outcome.get("error") or (
                f"validation success {outcome['views']['validation']['success_rate']:.1%}, "
                f"{outcome['cpu_seconds']:.1f} s"
            )
            self._say(f"[{count}/{len(pending)}] {names[key]}, seed {job.seed}: {ending}")

    def _say(self, text: str) -> None:
        if self.progress:
            print(text, file=sys.stderr, flush=True)


@contextmanager
def runner(
    inputs: Inputs, folder: PathLike, n_workers: int | None, cluster: str | None, progress: bool
) -> Iterator[Runner]:
    with connect(inputs, n_workers, cluster) as workers:
        store = Store(folder)
        store.prepare()
        yield Runner(inputs, store, workers, progress)


def job_key(description: dict[str, Any], job: Job) -> str:
    return key_of([description, job.seed, job.validation_only])


def run_study(
    study: Study | None = None,
    folder: PathLike | None = None,
    *,
    only: list[str] | None = None,
    quick: bool = False,
    n_workers: int | None = None,
    cluster: str | None = None,
    progress: bool = False,
) -> Results:
    """Run a study, or the rest of one. A run that fails is noted in `Results.failures`, and the others go on.

    Args:
        folder: unless given, `study-` and a hash of the runs, so that the same call resumes.
        only: names of tables; only their runs are made.
        quick: make every run too short to learn, to try a study out.
        cluster: `dask=ADDRESS` or `ray=ADDRESS`, in place of `n_workers` local processes.
    """
    study = study or Study()
    inputs, is_thesis = Inputs.read(study), not study.runs
    if quick:
        study, inputs = quick_form(study, inputs)
    if is_thesis:
        study, inputs = thesis_study(study, inputs)
    elif not study.tables:
        study = study.replace(tables=_usual_tables(study, inputs))
    study = study.only(only) if only else study
    check_runs(study, inputs)
    descriptions = {name: inputs.describe(recipe) for name, recipe in study.runs.items()}
    keys: dict[str, list[str]] = {name: [] for name in study.runs}
    jobs: dict[str, Job] = {}
    names: dict[str, str] = {}
    for seed in range(study.seeds):  # so that a study cut short has whole seeds
        for name, recipe in study.runs.items():
            keys[name].append(key := job_key(descriptions[name], job := Job(recipe, seed)))
            jobs[key], names[key] = job, names.get(key, name)
    folder = f"study-{key_of([each[0] for each in keys.values()])[:8]}" if folder is None else folder
    index = {
        "title": study.title,
        "thesis": is_thesis,
        "keys": keys,
        "tables": {name: table.model_dump() for name, table in study.tables.items()},
        "notes": _notes(study, inputs, quick) + [NOTE] * is_thesis,
    }
    with runner(inputs, folder, n_workers, cluster, progress) as running:
        running.store.write(INDEX, index)
        running.complete(jobs, names)
    return Results(folder)


def _usual_tables(study: Study, inputs: Inputs) -> dict[str, Table]:
    runs = tuple(study.runs)
    aim = ("utility", "success_rate") if len(inputs.problem.goals) > 1 else ("success_rate",)
    measures = (*aim, "shortfall", "median_wealth", "conditional_value_at_risk")
    views = ("validation", "test", "shuffled", "lower returns", *study.test_on)
    return {
        "test": Table(title="Test scenarios", runs=runs, measures=measures, against=runs[0]),
        "markets": Table(title="Other markets", runs=runs, views=views, measures=aim[:1], against=runs[0]),
    }


def check_runs(study: Study, inputs: Inputs) -> None:
    """Refuse now what would fail after training."""
    problem = inputs.problem
    scenarios_for(problem.replace(limits=problem.limits | study.limits), inputs.sample(Recipe()))
    inputs.sample(Recipe()).split()
    fitted = set()
    for name, recipe in study.runs.items():
        try:
            sample, history = inputs.sample(recipe), inputs.history_of(recipe)
            forecaster = recipe.settings(study.effort).forecaster
            if forecaster is not None and forecaster not in fitted:
                fit_forecaster(forecaster, sample, history)
                fitted.add(forecaster)
            if recipe.backtest:
                backtest_view(equal_weights(inputs.plan(recipe), sample.assets), history)
        except ValueError as error:
            raise ValueError(f"the run {name!r}: {error}") from None


def _notes(study: Study, inputs: Inputs, quick: bool) -> list[str]:
    problem = inputs.problem
    market = (
        f"Each seed draws {inputs.n_scenarios:,} scenarios of its own from the {problem.market.model} market"
        if inputs.scenarios is None
        else f"Each seed splits the same {len(inputs.scenarios):,} scenarios anew, so the intervals leave "
        "out some of the scenarios' own sampling error"
    )
    return [
        *["This is the quick form. Its runs are too short to learn, so its figures mean nothing."] * quick,
        f"The plan starts with {problem.initial_wealth:,.0f} and runs for {problem.years} years.",
        f"{market}. 70% train, 15% validate and 15% test.",
        *problem.notes,
    ]
