"""`gbwm train` and `gbwm evaluate` at small, usual and large sizes."""

import json
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import SCRATCH, Result, gbwm, yardstick_file
from gbwm_gym import Problem
from gbwm_gym.markets import draw

EFFORT = 0.25


def _plan(name: str, years: int = 40, goal: float = 400_000, more: str = "") -> str:
    text = f"years = {years}\ninitial_wealth = 100_000\ninflation = 0.02\n"
    text += f"[[goals]]\nyear = {years}\namount = {goal}\n{more}"
    (SCRATCH / f"{name}.toml").write_text(text)
    return f"{name}.toml"


def _file(name: str, problem: Problem) -> str:
    draw(problem).to_frame().to_parquet(SCRATCH / f"{name}.parquet")
    return f"{name}.parquet"


def run(quick: bool) -> Iterator[Result]:
    if quick:
        return
    deviations = np.linspace(0.03, 0.3, 50)
    many = {
        "model": "lognormal",
        "assets": [f"fund_{number}" for number in range(50)],
        "means": 0.02 + 0.25 * deviations,
        "deviations": deviations,
        "correlations": 0.5 + 0.5 * np.eye(50),
    }
    crossing = "".join(
        f"[limits.{name}]\nassets = ['equity_emerging', '{name}']\nmax = 0.5\n"
        for name in ("equity_world", "high_yield")
    )
    sizes = {  # the plan, the scenarios, and how many times the usual data they are
        "usual": (_plan("usual"), yardstick_file(15_000, 1), 1),
        "1,500 scenarios": (_plan("usual"), yardstick_file(1500, 1), None),
        "150,000 scenarios": (_plan("usual"), yardstick_file(150_000, 1), 10),
        "50 assets": (_plan("usual"), _file("assets", Problem(market=many)), 51 / 8),
        "100 years": (_plan("long", 100, 2e7), _file("long", Problem(years=100)), 2.5),
        "crossing limits": (_plan("crossing", more=crossing), yardstick_file(15_000, 1), None),
    }
    usual = {}
    for size, (plan, scenarios, growth) in sizes.items():
        training = gbwm(
            "train", plan, "--scenarios", scenarios, "--effort", EFFORT, "--out", "scale.gbwm", "--json"
        )
        runs = {"train": training, "evaluate": gbwm("evaluate", "scale.gbwm", "--scenarios", scenarios)}
        usual = usual or runs
        if size == "usual":
            continue
        for command, done in runs.items():
            base = usual[command]
            beside = " against ".join(
                f"{r.seconds:.1f} s and {r.peak_megabytes:,.0f} MB" for r in (done, base)
            )
            ratio = max(done.seconds / base.seconds, done.peak_megabytes / base.peak_megabytes)
            yield Result(
                f"`gbwm {command}`, {size}: growth of time or memory",
                ratio,
                "speed",
                at_most=growth,
                beside=beside,
            )
        gain = min(
            each["gain"]["utility"]["high"] for each in json.loads(training.output)["baselines"].values()
        )
        yield Result(
            f"{size}: gain over the best baseline, upper bound",
            gain,
            "quality",
            0,
            beside="below 0, a baseline would be clearly better",
        )
