"""Advice for many clients, the report, and the ONNX model's agreement with the strategy."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

from benchmarks.harness import SCRATCH, Result, gbwm, python, seconds, yardstick_scenarios
from benchmarks.suites.training import default_strategy_file
from gbwm_gym import Problem, Strategy, compare
from gbwm_gym.analysis.advice import Clients, advise
from gbwm_gym.analysis.export import to_onnx
from gbwm_gym.analysis.report import report_html
from gbwm_gym.tables import write_table

USUAL_CLIENTS = 100_000
_IMPORT_PANDAS = "import time; t = time.perf_counter(); import pandas; print(time.perf_counter() - t)"


def run(quick: bool) -> Iterator[Result]:
    path = default_strategy_file(quick)
    strategy = Strategy.load(path)
    for count in (1, USUAL_CLIENTS) if quick else (1, 1000, USUAL_CLIENTS, 10 * USUAL_CLIENTS):
        yield from _advice(strategy, path, count, repeats=1 if quick or count > USUAL_CLIENTS else 3)
    yield from _onnx(strategy, 100 if quick else 2000)
    for count in (2250,) if quick else (225, 2250, 22_500):
        scenarios = yardstick_scenarios(count, 2)
        comparing, comparison = (
            seconds(partial(compare, strategy, None, scenarios), 1),
            compare(strategy, None, scenarios),
        )
        writing = seconds(partial(report_html, comparison), 2)
        yield Result(
            f"Report on {count:,} scenarios, over the time of the comparison that it shows",
            writing / comparing,
            "speed",
            beside=f"{writing:.2f} s and {comparing:.2f} s",
        )


def _advice(strategy: Strategy, path: Path, count: int, repeats: int) -> Iterator[Result]:
    rng, scenarios = np.random.default_rng(0), yardstick_scenarios(2250, 2)
    years = rng.integers(strategy.problem.years, size=count)
    levels = (1.02**years).round(4)
    wealth = strategy.record.typical_wealth[years] * levels * 4 ** rng.uniform(-1, 1, count)
    money = (rng.dirichlet(np.ones(len(strategy.assets)), count) * wealth[:, None]).round(2)
    about = {"client": np.char.add("C", np.arange(count).astype(str)), "year": years, "price_level": levels}
    clients, recent, past = SCRATCH / "clients.csv", SCRATCH / "recent.csv", scenarios.future[0, :10]
    write_table(pd.DataFrame(about | dict(zip(strategy.assets, money.T, strict=True))), clients)
    write_table(pd.DataFrame(past, columns=scenarios.series).assign(year=range(2017, 2027)), recent)

    arguments = ("advise", path, "--clients", clients, "--recent", recent, "--out", "advice.csv")
    ours = min(gbwm(*arguments) for _ in range(repeats))
    starting = min(gbwm("advise", "--help").seconds for _ in range(repeats))
    importing = min(float(python("-c", _IMPORT_PANDAS).output) for _ in range(repeats))
    reading = seconds(lambda: pd.read_csv(clients), repeats)
    yield Result(
        f"gbwm advise on {count:,} clients, over gbwm advise --help plus pandas.read_csv of their file",
        ours.seconds / (starting + reading),
        "speed",
        at_most=3 if count == USUAL_CLIENTS else None,
        beside=f"{ours.seconds:.2f} s, {starting:.2f} s and {reading:.2f} s; "
        f"{ours.seconds / (starting + importing + reading):.1f} times if importing pandas counts as reading; "
        f"{ours.peak_megabytes:.0f} MB at the peak",
    )
    advising = seconds(lambda: advise(strategy, Clients.read(clients, strategy), past), repeats)
    yield Result(
        f"Reading and advising {count:,} clients in Python, over reading their file with pandas",
        advising / reading,
        "speed",
        beside=f"{advising:.3f} s and {reading:.3f} s",
    )


def _onnx(strategy: Strategy, count: int) -> Iterator[Result]:
    equities, others = strategy.assets[:2], strategy.assets[1:5]
    crossing = {
        "first": {"assets": equities, "min": 0.2, "max": 0.5},
        "second": {"assets": others, "max": 0.4},
    }
    scenarios, rng = yardstick_scenarios(2250, 2)[:count], np.random.default_rng(0)
    for name, limits in {
        "no": {},
        "the thesis's": Problem.built_in("thesis-limits").limits,
        "crossing": crossing,
    }.items():
        problem = strategy.problem.replace(limits=limits)
        limited = replace(strategy, problem=problem, interface=replace(strategy.interface, problem=problem))
        session = onnxruntime.InferenceSession(to_onnx(limited).SerializeToString())
        weight_errors, chance_errors = [], []
        for year in range(0, problem.years + 1, 4):
            state = {
                "wealth": strategy.record.typical_wealth[year] * 5 ** rng.uniform(-1, 1, count),
                "holdings": rng.dirichlet(np.ones(len(strategy.assets)), count),
                "past": scenarios.past(year),
            }
            weights, chance = session.run(["weights", "chance"], state | {"year": np.array(year)})
            weight_errors.append(np.abs(weights - limited.decide(year, **state).weights).max())
            chance_errors.append(np.abs(chance - limited.chance(year, **state)).max())
        yield Result(
            f"ONNX under onnxruntime with {name} limits: largest difference in a weight",
            max(weight_errors),
            "quality",
            at_most=1e-5,
            beside=f"{count * len(weight_errors):,} states; in the chance, {max(chance_errors):.1g}",
        )
