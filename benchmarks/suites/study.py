"""Cloning's added time, two workers against one, and what the study costs beside the training in it."""

import tempfile
from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.harness import SCRATCH, Result, gbwm, seconds, yardstick_scenarios
from gbwm_gym import Problem
from gbwm_gym.markets import draw
from sb3_extensions import preset, train
from sb3_extensions.callbacks import CloningCallback
from sb3_extensions.study import Recipe, Study
from sb3_extensions.study.inputs import Inputs, Job
from sb3_extensions.study.measuring import measure
from sb3_extensions.study.workers import connect


def run(quick: bool) -> Iterator[Result]:
    yield from _cloning(quick)
    yield from _overhead(quick)
    yield from _workers(quick)
    if not quick:
        yield from _resuming()


def _cloning(quick: bool) -> Iterator[Result]:
    """Each expert is built within its timing, which weighs more in these short runs than in a whole one."""
    scenarios = yardstick_scenarios(1000 if quick else 5000, 1)
    settings = preset("ppo", effort=0.01 if quick else 0.12, baselines=False, critic=False)

    def training(plan: Problem, expert: str | None) -> None:
        train(plan, scenarios, settings=settings, callbacks=[CloningCallback(expert)] if expert else [])

    free, limited = Problem(), Problem.built_in("thesis-limits")
    cases = {
        "hindsight expert": (free, "hindsight"),
        "hindsight expert within limits": (limited, "hindsight"),
        "goal-aware expert": (free, "goal-aware"),
    }
    train(free, scenarios[:100], settings=preset("ppo", effort=0.001))  # loads the libraries
    for name, (plan, expert) in cases.items():
        # A machine's speed drifts, so each pair is timed back to back.
        pairs = [
            [seconds(partial(training, plan, each), 1) for each in (expert, None)]
            for _ in range(1 if quick else 5)
        ]
        added = sorted(taught / plain - 1 for taught, plain in pairs)
        yield Result(
            f"Share added to PPO's training time by cloning the {name}",
            median(added),
            "speed",
            at_most=0.2,
            beside=f"median of {len(pairs)} pairs, from {added[0]:.2f} to {added[-1]:.2f}",
        )


def _overhead(quick: bool) -> Iterator[Result]:
    recipe = Recipe(method="ppo", effort=0.01 if quick else 0.03)
    for n_scenarios in (1500,) if quick else (1500, 15_000, 150_000):
        inputs, scenarios = Inputs.read(Study(n_scenarios=n_scenarios)), draw(Problem(), n_scenarios)
        alone = seconds(partial(train, Problem(), scenarios, settings=recipe.settings()), 1)
        whole = seconds(partial(measure, inputs, Job(recipe, 0)), 1)
        yield Result(
            f"A very short run of a study over its training alone, {n_scenarios:,} scenarios",
            whole / alone,
            "speed",
            beside=f"{whole:.2f} s, with drawing and six evaluations, against {alone:.2f} s",
        )


def _workers(quick: bool) -> Iterator[Result]:
    inputs = Inputs.read(Study(n_scenarios=1500))

    def jobs(count: int, effort: float) -> dict[str, Job]:
        return {str(seed): Job(Recipe(method="ppo", effort=effort), seed) for seed in range(count)}

    timed, ratios = jobs(2, 0.01 if quick else 0.08), []
    with connect(inputs, 2, None) as workers:

        def finish(*batches: dict[str, Job]) -> None:
            for batch in batches:
                for _, outcome in workers.run(batch):
                    if "error" in outcome:
                        raise RuntimeError(outcome["error"])

        starting = seconds(partial(finish, jobs(2, 0.001)), 1)
        for _ in range(1 if quick else 5):
            one = seconds(partial(finish, *({key: job} for key, job in timed.items())), 1)
            ratios.append(one / seconds(partial(finish, timed), 1))
    beside = f"median of {len(ratios)} pairs, from {min(ratios):.2f} to {max(ratios):.2f}"
    beside += f"; starting took {starting:.1f} s"
    yield Result("Speed of two workers over one, a thread each", median(ratios), "speed", 1.7, beside=beside)


def _resuming() -> Iterator[Result]:
    command = ("study", "--quick", "--only", "7", "--out", tempfile.mkdtemp(dir=SCRATCH))
    first, again = gbwm(*command).seconds, gbwm(*command).seconds
    yield Result(
        "`gbwm study --quick --only 7` repeated, over its first time",
        again / first,
        "speed",
        beside=f"{again:.1f} s against {first:.1f} s",
    )
