"""What the suites share. A suite is a module in `suites/` with `run(quick: bool) -> Iterator[Result]`."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from benchmarks import yardstick
from gbwm_gym import Scenarios

_SCRATCH = tempfile.TemporaryDirectory()
SCRATCH = Path(_SCRATCH.name)


@dataclass(frozen=True)
class Result:
    """One figure. Only a missed `quality` target fails a run; a time never does."""

    name: str
    value: float
    kind: Literal["quality", "speed"]
    at_least: float | None = None
    at_most: float | None = None
    beside: str = ""  # the peer or baseline from the same run, and the raw times

    @property
    def met(self) -> bool:
        low = -np.inf if self.at_least is None else self.at_least
        return bool(low <= self.value <= (np.inf if self.at_most is None else self.at_most))


class Finished(NamedTuple):
    seconds: float
    peak_megabytes: float
    output: str


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of several timings."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def python(*arguments: object) -> Finished:
    """Run a new Python process in the scratch folder."""
    # A child's peak memory starts from its parent's, so a small process stands between them.
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "status = subprocess.call([sys.executable, *sys.argv[1:]]);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024,"
        " file=sys.stderr); sys.exit(status)"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-c", launcher, *map(str, arguments)]
    done = subprocess.run(command, cwd=SCRATCH, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{arguments} failed:\n{done.stderr}")
    elapsed, megabytes = map(float, done.stderr.split()[-2:])
    return Finished(elapsed, megabytes, done.stdout)


def gbwm(*arguments: object) -> Finished:
    return python("-m", "gbwm_gym.cli", *arguments)


@cache
def yardstick_scenarios(count: int, seed: int) -> Scenarios:
    """Seed 1 is for training and seed 2 for testing."""
    returns = yardstick.lognormal_returns(yardstick.standard_shocks(count, np.random.default_rng(seed)))
    return Scenarios(returns, tuple(yardstick.SERIES), yardstick.PAST)


@cache
def yardstick_file(count: int, seed: int, suffix: str = ".parquet") -> Path:
    path = SCRATCH / f"yardstick-{count}-{seed}{suffix}"
    python(yardstick.__file__, path, "--scenarios", count, "--seed", seed)
    return path
