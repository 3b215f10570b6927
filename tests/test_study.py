import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import tomllib
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gbwm_gym import Problem, evaluate
from gbwm_gym.analysis.intervals import Estimate
from gbwm_gym.markets import draw
from sb3_extensions import preset, train
from sb3_extensions.study import Recipe, Results, Study, run_study, running, tune
from sb3_extensions.study.findings import FAILS, HOLDS, UNCLEAR, findings, verdict
from sb3_extensions.study.inputs import Inputs, Job
from sb3_extensions.study.results import over_seeds, paired_p_value
from sb3_extensions.study.tuning import TABLE_C1
from sb3_extensions.study.workers import attempt, connect

STORED = Path(__file__).parent / "fixtures" / "study-v1"
PLAN = "years = 4\ninitial_wealth = 100\n[[goals]]\nyear = 4\namount = 105\n"
STUDY = """
plan = "plan.toml"
seeds = 2
n_scenarios = 200
effort = 0.02
[runs.ppo]
method = "ppo"
n_envs = 16
[runs."equal | <b>"]
method = "equal"
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN)
    (tmp_path / "study.toml").write_text(STUDY)
    return Study.load(tmp_path / "study.toml")


@pytest.fixture
def ran(monkeypatch):
    """Runs jobs in this process, which has torch loaded already, and lists them."""
    jobs = []

    def here(inputs, *_):
        def run(pending):
            for key, job in pending.items():
                jobs.append(job)
                yield key, attempt(inputs, job)

        return nullcontext(SimpleNamespace(run=run))

    monkeypatch.setattr(running, "connect", here)
    return jobs


def views(results):
    return {name: results.found(name, "views") for name in results.runs}


def test_the_quick_thesis_study_makes_every_table_figure_and_finding(gbwm, ran, tmp_path):
    done = gbwm("study", "--quick", "--seeds", 1, "--out", "all", "--json")
    assert done.status == 0, done.err
    result, results = done.json(), Results("all")
    assert {"3", "4", "5", "6", "7", "D1", "G1", "markets", "ablation"} <= set(result["tables"])
    for name, table in result["tables"].items():
        assert all(row["cells"][table["views"][0]][table["measures"][0]] for row in table["rows"]), name
    assert len(result["findings"]) >= 26
    assert {finding["verdict"] for finding in result["findings"]} == {UNCLEAR}  # one seed decides nothing
    assert all((tmp_path / f"all/results-figure-{number}.png").stat().st_size for number in (4, 5, 6, 7))
    assert len(ran) == len({keys[0] for keys in results.keys.values()}) < len(results.runs)
    assert results.values("Model-free", "limits", "mean_wealth") != results.values(
        "Model-free", "test", "mean_wealth"
    )

    # Findings read the stored figures: plant three seeds in which one forecaster hurts.
    def seeds(*rates):
        return [{"views": {"test": {"success_rate": rate}}} for rate in rates]

    results.keys = {"Model-free": ["a", "b", "c"]}
    results.runs = {name: seeds(0.8, 0.71, 0.9) for name in results.runs}
    results.runs |= {"Model-free": seeds(0.7, 0.6, 0.8), "DyBM": seeds(0.6, 0.51, 0.7)}
    decided = {finding.claim: finding for finding in findings(results)}
    assert decided["VAR(3) forecasts raise success"].verdict == HOLDS
    assert decided["Every forecaster raises success"][2::3] == ("DyBM", FAILS)
    assert "So it does within limits" not in decided


def test_a_users_history_is_backtested_on_and_resampled(gbwm, ran, shared):
    history = shared / "data" / "history_annual.csv"
    done = gbwm("study", "--quick", "--seeds", 1, "--history", history, "--only", "G1", "--out", "g1")
    assert done.status == 0 and len(ran) == 3, done.err
    result = Results("g1").runs["Model-free, on history"][0]
    assert result["views"]["backtest"]["first_year"] == 2015 and "resampled history" in result["views"]


def test_a_run_is_what_train_and_evaluate_give(study, ran, tmp_path):
    plan = Problem.load(study.plan)
    other = draw(plan, 60, seed=9)
    other.to_frame().to_csv(tmp_path / "other.csv", index=False)
    results = run_study(study.replace(test_on={"other": tmp_path / "other.csv"}), tmp_path / "out")
    settings = preset("ppo", effort=0.02, n_envs=16, baselines=False, critic=False)
    training = train(plan, draw(plan, 200, seed=1), seed=1, settings=settings)
    for view, scenarios in {"test": training.split.test, "other": other}.items():
        expected = evaluate(training.strategy, scenarios=scenarios).mean_wealth
        assert results.values("ppo", view, "mean_wealth")[1] == pytest.approx(expected)
    assert (
        results.values("ppo", "lower returns", "mean_wealth") < results.values("ppo", "test", "mean_wealth")
    ).all()


@given(st.lists(st.integers(-50, 50), min_size=2, max_size=9).filter(lambda gaps: len(set(gaps)) > 1))
def test_intervals_and_paired_tests_are_scipys(gaps):
    expected, padded = stats.ttest_1samp(gaps, 0), np.array([*gaps, np.nan])
    assert paired_p_value(padded) == pytest.approx(expected.pvalue)
    assert over_seeds(padded)[1:] == pytest.approx(tuple(expected.confidence_interval()))


def test_verdicts():
    estimates = [Estimate(2, 1, 3), Estimate(1, -1, 3), Estimate(-2, -3, -1), Estimate(0, -0.1, 0.1)]
    assert [verdict(each, (0, np.inf)) for each in estimates] == [HOLDS, UNCLEAR, FAILS, UNCLEAR]
    assert [verdict(each, (-0.5, 0.5)) for each in estimates] == [FAILS, UNCLEAR, FAILS, HOLDS]


def test_only_what_changed_or_is_damaged_runs_again(study, ran, tmp_path):
    def runs_made(study):
        ran.clear()
        run_study(study, tmp_path / "out")
        return len(ran)

    assert [runs_made(each) for each in (study, study, study.replace(seeds=3))] == [4, 0, 2]
    assert runs_made(study.replace(runs={"renamed": study.runs["ppo"], "again": study.runs["ppo"]})) == 0
    (tmp_path / "out/runs" / f"{Results(tmp_path / 'out').keys['again'][0]}.json").write_text('{"form')
    assert runs_made(study) == 1
    for seed, expected in [(1, 4), (1, 0), (2, 4)]:
        draw(Problem.load(study.plan), 40, seed).to_frame().to_csv(tmp_path / "own.csv", index=False)
        assert runs_made(study.replace(scenarios=tmp_path / "own.csv")) == expected


def test_a_failed_run_is_reported_and_loses_no_other(gbwm, study, ran, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY + "[runs.broken]\nmethod = 'ppo'\nppo.gamme = 1\n")
    done = gbwm("study", "study.toml", "--json")
    assert done.status == 1 and done.json()["missing"] == 2
    assert all("gamme" in failure["error"] for failure in done.json()["failures"])
    page = (Path(done.json()["folder"]) / "results.md").read_text()
    assert r"| equal \| \<b\> |" in page and "Failed: broken, seed 1" in page
    ran.clear()
    assert "4 of 6 runs are in" in gbwm("study", "study.toml").err and len(ran) == 2


def test_a_process_that_dies_costs_one_run(study):
    jobs = {str(seed): Job(Recipe(method="equal"), seed) for seed in range(3)}
    with connect(Inputs.read(study), 1, None) as workers:
        outcomes = workers.run(jobs)
        first = next(outcomes)
        (process,) = workers.idle[0]._processes
        os.kill(process, signal.SIGSTOP)  # so that it cannot finish the next job before it dies
        threading.Timer(0.5, os.kill, [process, signal.SIGKILL]).start()
        outcomes = dict([first, *outcomes])
    assert ["error" in outcomes[key] for key in jobs] == [False, True, False]


def test_a_killed_study_resumes(study, ran, tmp_path):
    command = [sys.executable, "-m", "gbwm_gym.cli", "study", "study.toml", "--seeds", "12", "--out", "out"]
    process = subprocess.Popen([*command, "--workers", "1"], cwd=tmp_path, start_new_session=True)
    while process.poll() is None and len(list(tmp_path.glob("out/runs/[!.]*.json"))) < 3:
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    missing = Results(tmp_path / "out").n_missing
    resumed = run_study(study.replace(seeds=12), tmp_path / "out")
    assert 0 < len(ran) == missing <= 21 and not resumed.n_missing
    fresh = run_study(study, tmp_path / "fresh")
    assert views(fresh) == {name: seeds[:2] for name, seeds in views(resumed).items()}


DASK = """
import sys
from distributed import LocalCluster
if __name__ == "__main__":
    here = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **here) as cluster:
        print(cluster.scheduler_address, flush=True)
        sys.stdin.read()
"""
RAY = """
import sys, ray
# Even with no dashboard and no usage statistics, this server queries cloud metadata addresses.
ray._private.node.Node.start_api_server = lambda *arguments, **keywords: None
cluster = ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 * 2**20)
print(cluster.address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""


@pytest.mark.parametrize("kind, script", [("dask", DASK), ("ray", RAY)], ids=["dask", "ray"])
def test_a_real_cluster_of_two_workers_gives_the_same_results(kind, script, study, ran, tmp_path):
    (tmp_path / "cluster.py").write_text(script)
    on_loopback = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    environment = on_loopback | {"HOME": str(tmp_path)}  # Ray writes a token there
    options = {"cwd": tmp_path, "env": environment, "text": True, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "cluster.py"], stdin=subprocess.PIPE, **options) as cluster:
        address = cluster.stdout.readline().strip()
        assert "127.0.0.1:" in address
        command = [
            "-m",
            "gbwm_gym.cli",
            "study",
            "study.toml",
            "--out",
            "far",
            "--cluster",
            f"{kind}={address}",
        ]
        subprocess.run([sys.executable, *command], check=True, timeout=300, **options)
        cluster.communicate()
    assert views(Results(tmp_path / "far")) == views(run_study(study, tmp_path / "near"))


def test_a_stored_study_of_format_1_opens(gbwm, tmp_path):
    shutil.copytree(STORED, tmp_path / "old")
    stored = [json.loads(file.read_text()) for file in STORED.glob("runs/*.json")]
    rates = [run["views"]["test"]["success_rate"] for run in stored if run["description"]["trained"]]
    row = gbwm("study", "old", "--json", "--page", "old.md").json()["tables"]["test"]["rows"][0]
    assert row["cells"]["test"]["success_rate"]["value"] == pytest.approx(np.mean(rates))
    assert "old-figure-curves.png" in (tmp_path / "old.md").read_text()
    (tmp_path / "old/study.json").write_text('{"format_version": 99}')
    assert "newer format" in gbwm("study", "old").err


@pytest.mark.parametrize(
    "more, arguments, message",
    [
        ("[runs.x]\nforcaster = 'ar1'", [], "did you mean 'forecaster'"),
        ("[runs.x]\nmethod = 'pop'", [], "unknown method"),
        ("[runs.x]\nforecaster = 'oracle'", [], "the run 'x': unknown forecaster"),
        ("[runs.x]\nbacktest = true", [], "the built-in history lacks"),
        ("[tables.t]\ntitle = 'T'\nruns = ['pp']", [], "did you mean 'ppo'"),
        ("[tables.t]\ntitle = 'T'\nruns = ['ppo']\nmeasures = ['error']", [], "unknown measure"),
        ("[limits.x]\nassets = ['tulips']\nmax = 0.1", [], "tulips"),
        ("", ["--only", "9"], "unknown table"),
        ("", ["--cluster", "spark=here"], "dask=ADDRESS or ray=ADDRESS"),
        ("", ["--out", "."], "holds other files"),
        ("", ["--page", "study.toml"], "also uses it"),
        ("", ["--seeds", "0"], "seeds"),
    ],
)
def test_bad_input_is_refused_before_any_run(gbwm, study, tmp_path, more, arguments, message):
    (tmp_path / "study.toml").write_text(STUDY + more)
    done = gbwm("study", "study.toml", *arguments)
    assert done.status == 2 and message in done.err
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("sampler, n_trials", [("random", 3), ("tpe", 10)])
def test_tuning_searches_table_c1_on_validation_alone_and_resumes(study, ran, tmp_path, sampler, n_trials):
    brief = study.replace(seeds=1, effort=0.003)
    trials = tune(brief, tmp_path / "out", n_trials=n_trials, sampler=sampler)
    assert [trial.score for trial in trials] == sorted((trial.score for trial in trials), reverse=True)
    assert all(trial.parameters[name] in values for trial in trials for name, values in TABLE_C1.items())
    stored = [json.loads(file.read_text()) for file in tmp_path.glob("out/runs/*.json")]
    assert len(stored) == n_trials and all(list(run["views"]) == ["validation"] for run in stored)
    assert (
        tune(brief, tmp_path / "out", n_trials=n_trials, sampler=sampler) == trials and len(ran) == n_trials
    )


def test_tune_prints_a_run_for_a_study_file(gbwm, study, ran):
    done = gbwm("tune", "plan.toml", "--trials", 1, "--effort", 0.003, "--expert", "hindsight")
    assert Study(**tomllib.loads(done.out[done.out.index("[runs.tuned]") :])).runs["tuned"] == ran[0].recipe
