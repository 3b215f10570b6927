"""Each agent's share of the optimum, on the base case and the four of `rl2024`, two runs at a time."""

from collections.abc import Iterator

import numpy as np
from joblib import Parallel, delayed

from benchmarks.harness import Result
from benchmarks.leaderboard import AGENTS, chosen_cases, score


def run(quick: bool) -> Iterator[Result]:
    cases = [
        case
        for case in chosen_cases()
        if case.name == "single-base" or (case.source == "rl2024" and not quick)
    ]
    for name, agent in AGENTS.items():
        shares, times = np.transpose(
            Parallel(2)(delayed(score)(agent, case, 0.02 if quick else 1) for case in cases)
        )
        beside = f"worst {shares.min():.3f}; {times.mean():.0f} s a case"
        yield Result(f"{name}: mean share of the optimum", shares.mean(), "quality", beside=beside)
