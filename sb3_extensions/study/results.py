"""A stored study's figures, with intervals over seeds."""

from collections.abc import Iterator
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gbwm_gym.analysis import intervals
from gbwm_gym.analysis.intervals import Estimate
from gbwm_gym.arrays import Array
from gbwm_gym.files import PathLike
from gbwm_gym.problem.section import unknown
from sb3_extensions.study.description import Table
from sb3_extensions.study.store import INDEX, Store


class Row(NamedTuple):
    """A run's line in a table. None stands for what was not measured."""

    run: str
    n_seeds: int
    cells: dict[str, dict[str, Estimate | None]]  # by view, then measure
    difference: Estimate | None  # of the first cell, paired by seed
    p_value: float | None


def over_seeds(values: Array) -> Estimate | None:
    """The mean of the seeds that have a value, with Student's 95% interval."""
    known = values[~np.isnan(values)]
    return intervals.mean(known) if len(known) else None


def paired_p_value(differences: Array) -> float | None:
    """Two-sided, by Student's t-test."""
    from scipy.special import stdtr

    known = differences[~np.isnan(differences)]
    if len(known) < 2:
        return None
    if not np.ptp(known):
        return float(known[0] == 0)
    return float(2 * stdtr(len(known) - 1, -abs(known.mean()) / known.std(ddof=1) * np.sqrt(len(known))))


class Results:
    """What a study's folder holds, finished or not.

    Attributes:
        runs: by name, each seed's result; None where there is none.
        failures: for each run that failed, its name, seed and error.
    """

    def __init__(self, folder: PathLike) -> None:
        store = Store(folder)
        if (index := store.read(INDEX)) is None:
            raise ValueError(f"{folder} holds no study: its {INDEX} is missing or damaged")
        self.folder, self.title, self.notes = Path(folder), index["title"], index["notes"]
        self.is_thesis: bool = index["thesis"]
        self.keys: dict[str, list[str]] = index["keys"]
        self.tables = {name: Table(**table) for name, table in index["tables"].items()}
        self.runs = {name: [store.result(key) for key in keys] for name, keys in self.keys.items()}
        self.failures = [
            {"run": name, "seed": seed, "error": stored["error"]}
            for name, keys in self.keys.items()
            for seed, key in enumerate(keys)
            if not self.runs[name][seed] and "error" in (stored := store.read(f"runs/{key}.json") or {})
        ]

    @property
    def n_seeds(self) -> int:
        return len(next(iter(self.keys.values())))

    @property
    def n_missing(self) -> int:
        return sum(result is None for results in self.runs.values() for result in results)

    @property
    def cpu_seconds(self) -> float:
        pairs = (pair for name in self.keys for pair in zip(self.keys[name], self.runs[name], strict=True))
        return sum({key: result["cpu_seconds"] for key, result in pairs if result}.values())

    def found(self, run: str, *path: str) -> list[Any]:
        """What each seed's result holds at a path of keys, or None."""
        return [_at(result, path) for result in self.runs.get(run, [None] * self.n_seeds)]

    def values(self, run: str, view: str = "test", measure: str = "success_rate") -> Array:
        """`(n_seeds,)`, with NaN where it was not measured."""
        if run not in self.runs and not self.is_thesis:
            raise ValueError(unknown("run", run, self.runs))
        return np.array(self.found(run, "views", view, measure), dtype=float)

    def rows(self, table: Table) -> Iterator[Row]:
        view, measure = table.views[0], table.measures[0]
        for run in table.runs:
            cells = {v: {m: over_seeds(self.values(run, v, m)) for m in table.measures} for v in table.views}
            other = (table.against or run, table.against_view or view)
            gaps = self.values(run, view, measure) - self.values(*other, measure)
            paired = (None, None) if other == (run, view) else (over_seeds(gaps), paired_p_value(gaps))
            yield Row(run, sum(result is not None for result in self.runs[run]), cells, *paired)


def _at(result: Any, path: tuple[str, ...]) -> Any:
    try:
        return reduce(getitem, path, result)
    except (KeyError, TypeError):
        return None
