"""The default method's share of the optimum on published cases. Training never calls the solver."""

from collections.abc import Iterator

import numpy as np
from joblib import Parallel, delayed

from benchmarks.harness import Result
from benchmarks.leaderboard import chosen_cases, ours, score


def run(quick: bool) -> Iterator[Result]:
    cases = chosen_cases()[::13] if quick else chosen_cases()
    shares = [
        share for share, _ in Parallel(2)(delayed(score)(ours, case, 0.2 if quick else 1) for case in cases)
    ]
    worst = cases[int(np.argmin(shares))].name
    yield Result(
        f"Share of the optimum, mean of {len(cases)} cases",
        np.mean(shares),
        "quality",
        0.99,
        beside="published meta-RL: 0.978",
    )
    yield Result(
        "Share of the optimum, worst case",
        min(shares),
        "quality",
        0.97,
        beside=f"`{worst}`; published meta-RL: 0.917",
    )
