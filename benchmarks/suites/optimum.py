"""The exact solver: its accuracy on the published cases, and its speed."""

import time
import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.dense_programme import dense_value
from benchmarks.harness import SCRATCH, Result, gbwm, python, seconds
from gbwm_gym import Problem, evaluate
from gbwm_gym.markets import draw
from gbwm_gym.optimum import PublishedCase, policy_value, published_cases, solve
from gbwm_gym.optimum.growth import Growth
from gbwm_gym.optimum.refinement import DEFAULT_TOLERANCE

TARGET = 1e-4
N_PATHS = 10_000
DENSE_NODES = (300, 400, 550, 750, 1000, 1400, 1900, 2600)


def run(quick: bool) -> Iterator[Result]:
    cases = published_cases()
    yield from _accuracy(cases, simulated=cases[:: 12 if quick else 1])
    forty_years = [case for case in cases if case.problem.years == 40]
    yield from _against_dense(forty_years[::2] if quick else forty_years)
    yield from _by_size(quick)


def _accuracy(cases: list[PublishedCase], simulated: list[PublishedCase]) -> Iterator[Result]:
    solutions = {case.name: solve(case.problem) for case in cases}
    errors = {c.name: abs(solutions[c.name].value - c.converged) / c.total_utility for c in cases}
    papers = max(abs(c.published - c.converged) / c.total_utility for c in cases if c.published is not None)
    yield Result(
        f"Solver's worst error on {len(cases)} published cases, share of total utility",
        max(errors.values()),
        "quality",
        at_most=TARGET,
        beside=f"{max(errors, key=errors.__getitem__)}; the papers' own values are off by up to {papers:.2g}",
    )
    scores, losses = [], []
    for seed, case in enumerate(simulated):
        solution = solutions[case.name]
        paths = draw(case.problem, N_PATHS, seed)
        utility = evaluate(solution.strategy, case.problem, paths).outcomes["utility"]
        # One path's worth is added, because a case that nearly never fails may show no spread.
        scores.append(
            (utility.mean() - case.converged)
            / np.hypot(utility.std() / N_PATHS**0.5, case.total_utility / N_PATHS)
        )
        losses.append(abs(policy_value(solution.strategy) - case.converged) / case.total_utility)
    yield Result(
        f"Simulating its strategy on {len(simulated)} cases: largest gap, in standard errors",
        float(np.abs(scores).max()),
        "quality",
        at_most=4,
        beside=f"{N_PATHS:,} paths each; mean gap {np.mean(scores):+.2f}, deviation {np.std(scores):.2f}",
    )
    yield Result(
        "Its strategy's worst error by recursion, share of total utility",
        max(losses),
        "quality",
        at_most=TARGET,
    )


def _dense_ladder(case: PublishedCase, truth: float) -> tuple[list[float], list[float]]:
    """Times and errors on ever finer grids, until two in a row meet the solver's tolerance."""
    times: list[float] = []
    errors: list[float] = []
    span = Growth.of(case.problem).span(case.problem)
    for n_nodes in DENSE_NODES:
        start = time.perf_counter()
        errors.append(abs(dense_value(case.problem, *span, n_nodes) - truth) / case.total_utility)
        times.append(time.perf_counter() - start)
        if len(errors) > 1 and max(errors[-2:]) <= DEFAULT_TOLERANCE:
            break
    return times, errors


def _against_dense(cases: list[PublishedCase]) -> Iterator[Result]:
    """The dense programme is timed on one grid, and not for finding it. Ours includes its error control.

    Its error swings with where a goal falls in a cell, so a coarse grid can be right by luck. It is timed
    from where it stays accurate, or on the finest grid tried; the luckiest grid is reported beside that.
    """
    ours, worst, ladders = 0.0, 0.0, []
    for case in cases:
        truth = solve(case.problem, 1e-6).value
        ours += seconds(partial(solve, case.problem), repeats=7)
        worst = max(worst, abs(solve(case.problem).value - truth) / case.total_utility)
        ladders.append(_dense_ladder(case, truth))
    for accuracy, at_least, name in (
        (DEFAULT_TOLERANCE, 50, "held to the solver's tolerance"),
        (TARGET, None, "held only to 0.01%"),
    ):
        steady = lucky = 0.0
        for times, errors in ladders:
            steady += next((t for k, t in enumerate(times) if max(errors[k:]) <= accuracy), times[-1])
            lucky += next((t for k, t in enumerate(times) if errors[k] <= accuracy), times[-1])
        yield Result(
            f"Solver's speed-up at 40 years over a dense programme {name}",
            steady / ours,
            "speed",
            at_least=at_least,
            beside=f"{ours / len(cases) * 1e3:.1f} ms with errors up to {worst:.1g}, against "
            f"{steady / len(cases) * 1e3:.0f} ms for {accuracy:g}; means of {len(cases)} cases; "
            f"{lucky / ours:.0f} times on the dense programme's luckiest grids",
        )


def _plan(years: int) -> str:
    """Yearly saving and a goal every fourth year, so that the job grows with the years."""
    market = Problem.built_in("frontier").market
    goals = "".join(f"[[goals]]\nyear = {year}\namount = 70\n" for year in range(4, years + 1, 4))
    return (
        f"years = {years}\ninitial_wealth = 50\n{goals}"
        f"[[cash_flows]]\nfirst_year = 1\nlast_year = {years}\namount = 5\n"
        f'[market]\nmodel = "frontier"\nmu = {list(market.mu)}\nsigma = {list(market.sigma)}\n'
    )


def _by_size(quick: bool) -> Iterator[Result]:
    start_up = python("-c", "import gymnasium, pydantic, typer").seconds
    measured = {}
    for years in (4, 20) if quick else (4, 20, 200):
        path = SCRATCH / f"solve-{years}.toml"
        path.write_text(_plan(years))
        job = partial(solve, Problem.load(path))
        tracemalloc.start()
        job()
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        measured[years] = seconds(job), megabytes
        command = gbwm("solve", path, "--json")
        yield Result(
            f"gbwm solve, {years} years, over importing its libraries",
            command.seconds / start_up,
            "speed",
            beside=f"{command.seconds:.2f} s and {command.peak_megabytes:.0f} MB, against {start_up:.2f} s",
        )
    for years, (elapsed, megabytes) in measured.items():
        yield Result(
            f"solve(), {years} years: time for each year, over that at 20 years",
            elapsed / years / (measured[20][0] / 20),
            "speed",
            beside=f"{elapsed * 1e3:.1f} ms and {megabytes:.1f} MB",
        )
