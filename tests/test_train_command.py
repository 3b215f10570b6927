import subprocess
import sys
from pathlib import Path

import pytest

from gbwm_gym import Problem, Strategy
from gbwm_gym.cli import build_app
from gbwm_gym.markets import draw
from sb3_extensions.callbacks import ValidationCallback

PLAN = "years = 5\ninitial_wealth = 100\n[[goals]]\nname = '[red]Boat'\nyear = 5\namount = 120\n"


@pytest.fixture
def files(tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN)
    table = draw(Problem(years=5), 400).to_frame().query("year > 0")
    table.to_csv(tmp_path / "market.csv", index=False)
    return table


def test_train_then_evaluate(gbwm, files):
    trained = gbwm("train", "plan.toml", "--scenarios", "market.csv", "--effort", 0.01, "--json")
    assert trained.status == 0 and "Training" in trained.err
    files[files.columns[::-1]].to_parquet("market.parquet")
    judged = gbwm("evaluate", "plan.gbwm", "--scenarios", "market.parquet", "--json").json()
    assert judged["n_scenarios"] == 60
    assert judged["success_rate"] == judged["utility"] == trained.json()["success_rate"]
    text = gbwm("evaluate", "plan.gbwm", "--scenarios", "market.csv").out
    assert all(
        words in text for words in ("best glide path", "shuffled", "CVaR", f"{judged['success_rate']:.1%}")
    )
    assert "give scenarios" in gbwm("evaluate", "plan.gbwm").err


def test_a_frontier_plan_gets_its_share_of_the_optimum_and_no_file_is_replaced(gbwm):
    Path("frontier.gbwm").write_text("mine")
    plan = Path(sys.modules["gbwm_gym"].__file__).parent / "data" / "frontier.toml"
    assert "Share of the optimum: 9" in gbwm("train", plan, "--effort", 0.02).out
    assert Path("frontier.gbwm").read_text() == "mine" and Path("frontier-2.gbwm").exists()


def test_ctrl_c_saves_beside_an_existing_file(gbwm, files, monkeypatch):
    def interrupt(self):
        self.check()
        raise KeyboardInterrupt

    monkeypatch.setattr(ValidationCallback, "_on_rollout_end", interrupt)
    Path("old.gbwm").write_text("mine")
    assert (
        gbwm("train", "plan.toml", "--scenarios", "market.csv", "--effort", 0.01, "--out", "old.gbwm").status
        == 130
    )
    assert Path("old.gbwm").read_text() == "mine"
    assert "interrupted" in Strategy.load("old-2.gbwm").record.notes[0]


def test_tradeoff_prints_a_row_for_each_penalty(gbwm, files):
    rows = gbwm(
        "tradeoff",
        "plan.toml",
        "--scenarios",
        "market.csv",
        "--effort",
        0.01,
        "--penalty",
        0,
        "--penalty",
        3,
        "--json",
    ).json()["rows"]
    assert [row["shortfall_penalty"] for row in rows] == [0, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.toml"], "absent.toml: No such file"),
        (["plan.toml", "--scenarios", "absent.csv"], "absent.csv"),
        (["--scenarios", "market.csv"], "needs 40 years"),
        (["plan.toml", "--method", "pop"], "unknown method 'pop'"),
        (["plan.toml", "--out", "absent/plan.gbwm"], "cannot write"),
        (["plan.toml", "--out", "plan.toml"], "cannot write"),
        (["plan.toml", "--report", "."], "cannot write"),
    ],
)
def test_bad_input_gets_a_short_message_and_touches_nothing(gbwm, files, tmp_path, arguments, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = gbwm("train", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1) and message in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_every_command_takes_json(gbwm):
    for command in build_app().registered_commands:
        assert "--json" in gbwm(command.name or command.callback.__name__.replace("_", "-"), "--help").out


def test_help_loads_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "gbwm_gym.cli", "--help"], capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {"torch", "pandas", "scipy", "pydantic", "cvxpy"}
