"""Draws the README's picture: `python benchmarks/picture.py STRATEGY [--scenarios FILE] [--out FILE]`."""

import argparse
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from gbwm_gym import Scenarios, Strategy, evaluate
from gbwm_gym.analysis.report import plot_policy_map, plot_wealth
from gbwm_gym.analysis.report.charts import STYLE
from gbwm_gym.files import atomic_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("strategy")
    parser.add_argument("--scenarios", type=Scenarios.read, help="needed if it was trained on a file")
    parser.add_argument("--out", default=Path(__file__).parents[1] / "docs" / "picture.png")
    arguments = parser.parse_args()
    strategy = Strategy.load(arguments.strategy)
    evaluation = evaluate(strategy, scenarios=arguments.scenarios)
    with matplotlib.rc_context(STYLE), atomic_path(arguments.out) as scratch:
        figure = Figure((11, 3.8), dpi=120, layout="constrained")
        left, right = figure.subplots(1, 2)
        plot_wealth(evaluation, left).set_title(f"Wealth in {evaluation.n_scenarios:,} unseen markets")
        plot_policy_map(strategy, arguments.scenarios, right).set_title("Risk taken, by year and wealth")
        figure.savefig(scratch)


if __name__ == "__main__":
    main()
