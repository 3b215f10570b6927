"""Where jobs run: local processes, or an existing Dask or Ray cluster.

Workers only compute. Results come back to the caller, so a cluster needs no shared folder.
"""

import os
import traceback
import warnings
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import AbstractContextManager, closing, suppress
from typing import Any, Protocol

from gbwm_gym.imports import require
from sb3_extensions.study.inputs import Inputs, Job

Outcome = dict[str, Any]  # a result, or {"error": why}
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
_IDLE_SECONDS = 30  # after which a process ends, as it must if its study was killed
_held: list[Inputs] = []


class Workers(Protocol):
    def run(self, jobs: dict[str, Job]) -> Iterator[tuple[str, Outcome]]:
        """Each job's key and outcome, as they finish."""

    def close(self) -> None:
        """Stop this study's jobs, and leave any cluster running."""


def connect(inputs: Inputs, n_workers: int | None, cluster: str | None) -> AbstractContextManager[Workers]:
    """`cluster` is `dask=ADDRESS` or `ray=ADDRESS`. Without one, jobs run in local processes."""
    if cluster is None:
        return closing(_Processes(inputs, n_workers))
    kind, _, address = cluster.partition("=")
    if kind not in ("dask", "ray") or not address:
        raise ValueError(f"a cluster is dask=ADDRESS or ray=ADDRESS, not {cluster!r}")
    return closing(_Dask(inputs, address) if kind == "dask" else _Ray(inputs, address))


def attempt(inputs: Inputs, job: Job) -> Outcome:
    try:
        from sb3_extensions.study.measuring import measure

        return measure(inputs, job)
    except Exception as error:
        return _failure(error)


def _failure(error: BaseException) -> Outcome:
    message = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    return {"error": message, "traceback": "".join(traceback.format_exception(error))}


def _hold(inputs: Inputs) -> None:
    _held.append(inputs)


def _attempt_held(job: Job) -> Outcome:
    return attempt(_held[0], job)


class _Processes:
    """Each process is a pool of its own, since one that dies takes its whole pool's jobs with it."""

    def __init__(self, inputs: Inputs, n_workers: int | None) -> None:
        from joblib import cpu_count

        self.inputs, self.n_workers = inputs, n_workers or cpu_count()
        self.idle: list[Any] = []
        self.busy: dict[Future, tuple[str, Any]] = {}

    def run(self, jobs: dict[str, Job]) -> Iterator[tuple[str, Outcome]]:
        waiting = list(jobs)[::-1]
        while waiting or self.busy:
            while waiting and len(self.busy) < self.n_workers:
                pool = self.idle.pop() if self.idle else self._start()
                with suppress(BrokenExecutor):  # it died while idle
                    future = pool.submit(_attempt_held, jobs[waiting[-1]])
                    self.busy[future] = waiting.pop(), pool
            for future in wait(self.busy, return_when=FIRST_COMPLETED).done:
                key, pool = self.busy.pop(future)
                if (error := future.exception()) is None:
                    self.idle.append(pool)
                else:
                    pool.shutdown(kill_workers=True)
                yield key, future.result() if error is None else _failure(error)

    def close(self) -> None:
        for pool in (*self.idle, *(pool for _, pool in self.busy.values())):
            pool.shutdown(kill_workers=True)

    def _start(self) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        return ProcessPoolExecutor(
            1, timeout=_IDLE_SECONDS, initializer=_hold, initargs=(self.inputs,), env=_ONE_THREAD
        )


class _Dask:
    def __init__(self, inputs: Inputs, address: str) -> None:
        self.distributed = require("distributed", "dask")
        self.client = self.distributed.Client(address, set_as_default=False)
        if crowded := [name for name, count in self.client.nthreads().items() if count > 1]:
            self.client.close()
            # Jobs in one process would share its random generators, and no seed would repeat.
            raise ValueError(f"the Dask worker {crowded[0]} has several threads; start it with --nthreads 1")
        # Unlike scattered data, a task's result is made again if the worker that holds it dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self.inputs = self.client.submit(lambda: inputs, pure=False)

    def run(self, jobs: dict[str, Job]) -> Iterator[tuple[str, Outcome]]:
        keys = {self.client.submit(attempt, self.inputs, job, pure=False): key for key, job in jobs.items()}
        for future in self.distributed.as_completed(keys, loop=self.client.loop):
            try:
                outcome = future.result()
            except Exception as error:  # its workers died, or the cluster did
                outcome = _failure(error)
            yield keys[future], outcome

    def close(self) -> None:
        self.client.close()


class _Ray:
    def __init__(self, inputs: Inputs, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        self.ray = require("ray", "ray")
        self.ours = not self.ray.is_initialized()
        if self.ours:
            self.ray.init(address, log_to_driver=False, logging_level="ERROR")
        self.inputs, self.attempt = self.ray.put(inputs), self.ray.remote(num_cpus=1)(attempt)
        self.keys: dict[Any, str] = {}

    def run(self, jobs: dict[str, Job]) -> Iterator[tuple[str, Outcome]]:
        self.keys = {self.attempt.remote(self.inputs, job): key for key, job in jobs.items()}
        while self.keys:
            (done,), _ = self.ray.wait(list(self.keys))
            try:
                outcome = self.ray.get(done)
            except self.ray.exceptions.RayError as error:
                outcome = _failure(error)
            yield self.keys.pop(done), outcome

    def close(self) -> None:
        for task in self.keys:
            self.ray.cancel(task, force=True)
        if self.ours:
            self.ray.shutdown()
