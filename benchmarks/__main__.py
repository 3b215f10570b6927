"""Measure every target beside its peer: `python -m benchmarks [--quick] [SUITE...]`."""

import argparse
import json
import os
import platform
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Result
from gbwm_gym.files import write_text

ROOT = Path(__file__).parents[1]
RESULTS, PAGE = ROOT / "benchmarks" / "results.json", ROOT / "docs" / "benchmarks.md"
MARKER = "<!-- The harness writes everything below this line. -->"
SUITES = {
    "training": "Training",
    "frontier": "Share of the optimum",
    "leaderboard": "Leaderboard",
    "environments": "Environments, projection and start-up",
    "optimum": "The exact solver",
    "forecasts": "Forecasters and experts",
    "study": "Cloning and studies",
    "inference": "Inference",
    "files": "Files",
    "advice": "Advice, report and export",
    "scale": "Scale",
}


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{4 if 0.99 < value < 1 else 3}g}"


def row(result: Result) -> str:
    bounds = [
        f"{sign} {number(bound)}"
        for sign, bound in (("≥", result.at_least), ("≤", result.at_most))
        if bound is not None
    ]
    target = ", ".join(bounds) + ("" if result.met else " **missed**")
    return f"| {result.name} | {number(result.value)} | {target} | {result.beside} |"


def publish(measured: dict[str, list[Result]]) -> None:
    """Merge these suites into the stored results, and rewrite the docs' tables from them."""
    stored = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    for suite, results in measured.items():
        stored[suite] = {"machine": machine, "results": [asdict(result) for result in results]}
    write_text(RESULTS, json.dumps(stored, indent=1, default=float) + "\n")
    lines = [PAGE.read_text(encoding="utf-8").split(MARKER)[0] + MARKER]
    for suite in filter(stored.__contains__, SUITES):
        lines += [
            "",
            f"## {SUITES[suite]}",
            "",
            f"`python -m benchmarks {suite}`; {stored[suite]['machine']}.",
            "",
        ]
        lines += ["| What | Measured | Target | Beside |", "|---|--:|---|---|"]
        lines += [row(Result(**result)) for result in stored[suite]["results"]]
    write_text(PAGE, "\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"all unless given: {', '.join(SUITES)}")
    parser.add_argument("--quick", action="store_true", help="small sizes; the docs are left as they are")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suites: {', '.join(unknown)}")
    lost = []
    for suite in arguments.suites or SUITES:
        results = []
        for result in import_module(f"benchmarks.suites.{suite}").run(arguments.quick):
            print(row(result), flush=True)
            results.append(result)
        lost += [result.name for result in results if result.kind == "quality" and not result.met]
        if not arguments.quick:
            publish({suite: results})
    if lost:
        sys.exit(f"Quality targets missed: {'; '.join(lost)}")


if __name__ == "__main__":
    main()
