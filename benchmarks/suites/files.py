"""Reading scenario files and client lists beside pandas, the real files, and resampling a history."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import SCRATCH, Result, gbwm, python, seconds, yardstick_file
from gbwm_gym import History, Scenarios
from gbwm_gym.markets.resampling import block_bootstrap, fit_var, var_scenarios
from gbwm_gym.tables import read_table, write_table

REAL_FILES = Path(__file__).parents[3] / "shared" / "real-files"
PANDAS = {".parquet": pd.read_parquet, ".csv": pd.read_csv}


def run(quick: bool) -> Iterator[Result]:
    if REAL_FILES.is_dir():
        errors = real_file_errors(REAL_FILES)
        beside = f"{len(errors)} values computed with pandas and NumPy"
        yield Result("Real files: largest error", max(errors), "quality", at_most=1e-6, beside=beside)
    yield from _noise(100 if quick else 1000)
    for count in (5_000,) if quick else (1_500, 15_000, 100_000, 150_000):
        yield from _reading(count, ".parquet", command=count != 100_000)
        if count != 150_000:
            yield from _reading(count, ".csv", command=count == 15_000)
    yield from _clients(100_000)
    for count in (1_500,) if quick else (1_500, 15_000, 150_000):
        yield from _resampling(count)


def real_file_errors(folder: Path) -> list[float]:
    """How far each value read from the third-party files is from the right one."""
    funds = {name: folder / "airg" / f"{name}.csv" for name in ("US", "INT", "LTCORP", "MONEY")}
    airg = Scenarios.read(funds, steps_per_year=12).returns
    dnb = Scenarios.read({"equity": folder / "dnb_cp2022_p_2024q4_equity.xlsx"}).returns
    pyesg = Scenarios.read({"equity": folder / "pyesg_gbm.npy"}, steps_per_year=12).returns
    pairs = [
        (airg[0, 0], [0.125350, 0.094460, 0.045070, -0.001450]),
        (airg[0, 1], [-0.210308, 0.126683, -0.016497, 0.006860]),
        (airg[19, 29], [-0.179900, 0.029741, 0.011879, 0.019402]),
        (dnb[[0, 0, 59], [0, 1, 99], 0], [0.141780, -0.131530, 0.075052]),
        (pyesg[[0, 19], [0, 29], 0], [-0.075362, -0.342515]),
    ]
    for file, header, right in (
        ("Developed_3_Factors.csv", ["Mkt-RF", "RF"], {1991: 0.1777, 2008: -0.4040}),
        ("Developed_3_Factors.csv", "RF", {2023: 0.0495}),
        ("histretSP.xls", "S&P 500 (includes dividends)", {1928: 0.438112, 2008: -0.365523}),
        ("histretSP.xls", "US T. Bond (10-year)", {2022: -0.178282}),
        ("CPIAUCSL.csv", "CPIAUCSL", {2008: -0.000222, 2013: 0.015128, 2022: 0.064449}),
        ("VFINX.csv", "Adj Close", {2008: -0.372221, 2013: 0.323845}),
        ("edhec-hedgefundindices.csv", "Funds Of Funds", {1997: 0.173896, 2008: -0.197197}),
        ("edhec-hedgefundindices.csv", "Global Macro", {2008: -0.032210}),
    ):
        read = History.read(folder / file, {"series": header}).to_frame()["series"]
        pairs.append((read[list(right)].to_numpy(), list(right.values())))
    return np.concatenate([np.abs(found - right) for found, right in pairs]).tolist()


def _noise(n_histories: int) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    logs = rng.normal(0.04, 0.15, (n_histories, 35, 6))
    histories = (History(np.expm1(one), tuple("abcdef"), np.arange(1990, 2025)) for one in logs)
    share = np.mean([fit_var(history).effects.any() for history in histories])
    beside = f"{n_histories} histories of 35 years and 6 series; plain least squares finds effects in all"
    yield Result(
        "Noise histories in which the VAR finds an effect", share, "quality", at_most=0.03, beside=beside
    )


def _reading(count: int, suffix: str, command: bool) -> Iterator[Result]:
    path, is_target = yardstick_file(count, 1), count == 100_000
    if suffix == ".csv":
        write_table(pd.read_parquet(path).round(6), path := path.with_name(f"files-{count}.csv"))
    job = f"{count:,} scenarios from {suffix[1:]}"
    repeats = 3 if suffix == ".csv" else 9
    ours, bare = (
        seconds(partial(Scenarios.read, path), repeats),
        seconds(partial(PANDAS[suffix], path), repeats),
    )
    beside = f"{ours:.3f} s; pandas {bare:.3f} s"
    yield Result(
        f"Read {job}: time / pandas", ours / bare, "speed", at_most=1.5 if is_target else None, beside=beside
    )
    if is_target:
        done = python("-c", f"import gbwm_gym; print(gbwm_gym.Scenarios.read({str(path)!r}).returns.nbytes)")
        array = int(done.output) / 2**20
        beside = f"whole process {done.peak_megabytes:.0f} MB; array {array:.0f} MB"
        yield Result(
            f"Read {job}: peak memory / array", done.peak_megabytes / array, "speed", at_most=4, beside=beside
        )
    if command:
        done = gbwm("convert", path, "--json")
        assert json.loads(done.output)["scenarios"] == count
        script = python("-c", f"import pandas; pandas.{PANDAS[suffix].__name__}({str(path)!r})").seconds
        beside = f"{done.seconds:.2f} s; a script that only reads it with pandas {script:.2f} s"
        yield Result(f"gbwm convert, {job}: time / script", done.seconds / script, "speed", beside=beside)
    if suffix == ".csv":
        path.unlink()


def _clients(count: int) -> Iterator[Result]:
    path, names = SCRATCH / "files-clients.csv", ["wealth", *"abcdefg"]
    frame = pd.DataFrame(np.random.default_rng(0).random((count, len(names))).round(6), columns=names)
    write_table(frame.assign(client=[f"client {number}" for number in range(count)]), path)

    def read() -> None:
        table = read_table(path, ["client"])
        table.matrix(names), table.text("client")

    ours, bare = seconds(read), seconds(partial(pd.read_csv, path))
    yield Result(
        f"Read {count:,} clients: time / pandas",
        ours / bare,
        "speed",
        beside=f"{ours:.3f} s; pandas {bare:.3f} s",
    )


def _resampling(count: int) -> Iterator[Result]:
    history = History.built_in()
    bare = seconds(lambda: np.random.default_rng(0).standard_normal((count, 43, len(history.series))))
    for name, method in (("Bootstrap", block_bootstrap), ("VAR", var_scenarios)):
        ours = seconds(partial(method, history, count, 40))
        beside = f"{ours:.3f} s; NumPy draws as many normal numbers in {bare:.3f} s"
        yield Result(f"{name}, {count:,} scenarios: time / NumPy", ours / bare, "speed", beside=beside)
