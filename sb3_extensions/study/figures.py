"""The thesis's Figures 4 to 7, and learning curves for any study. Intervals are over seeds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from gbwm_gym.analysis import intervals
from sb3_extensions.study.results import Results
from sb3_extensions.study.thesis import BASED, EQUAL_WEIGHTS, FREE, GOAL_SCALES, on_history, with_goal

_MOST_FEATURES = 12


def figures(results: Results) -> Iterator[tuple[str, str, Figure]]:
    """The name, caption and drawing of each figure that the study has the runs for."""
    if not results.is_thesis:
        if trained := [run for run in results.runs if _known(results, run, "curve")]:
            yield "curves", "Validation success during training", _curves(results, {"": trained})
        return
    both = (FREE, BASED)
    goals = {f"Goal x {scale:g}": [with_goal(name, scale) for name in both] for scale in GOAL_SCALES}
    if all(_known(results, run, "curve") for runs in goals.values() for run in runs):
        yield "4", "Figure 4: validation success during training", _curves(results, goals)
    if all(_known(results, on_history(name), "views", "backtest") for name in (*both, EQUAL_WEIGHTS)):
        yield "5", "Figure 5: real wealth in the backtest", _backtest(results)
    if all(_known(results, name, "shapley") for name in both):
        caption = "Figure 6: Shapley values of the chance of success, a dot for each state of each seed"
        yield "6", f"{caption} (red where the feature is high)", _critics(results)
        yield "7", "Figure 7: mean absolute Shapley values of the actors' weights", _actors(results)


def _known(results: Results, run: str, *path: str) -> list[Any]:
    return [each for each in results.found(run, *path) if each]


def _panels(count: int, height: float = 3.6, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(max(4.4 * count, 7), height), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False, **options)[0]


def _band(axes: Any, x: Any, by_seed: Any, label: str) -> None:
    value, low, high = np.transpose([intervals.mean(column) for column in np.transpose(by_seed)])
    (line,) = axes.plot(x, value, label=label)
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)


def _curves(results: Results, panels: dict[str, list[str]]) -> Figure:
    figure, row = _panels(len(panels), sharey=True)
    for axes, (title, runs) in zip(row, panels.items(), strict=True):
        for run in runs:
            curves = _known(results, run, "curve")
            steps = curves[0]["steps"]
            rates = [np.interp(steps, curve["steps"], curve["success_rate"]) for curve in curves]
            _band(axes, np.array(steps) / 1000, rates, run)
        axes.set(title=title, xlabel="Thousands of PPO's steps", ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
    return figure


def _backtest(results: Results) -> Figure:
    figure, (axes,) = _panels(1)
    for name in (FREE, BASED, EQUAL_WEIGHTS):
        tracks = _known(results, on_history(name), "views", "backtest")
        wealth = np.array([track["wealth"] for track in tracks])
        _band(axes, tracks[0]["first_year"] - 1 + np.arange(wealth.shape[1]), wealth, name)
    axes.set(xlabel="End of year", ylabel="Wealth")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.legend()
    return figure


def _importance(results: Results, run: str, network: str) -> dict[str, intervals.Estimate]:
    """The features that matter most, with the first last, as an axis lists them."""
    seeds = _known(results, run, "shapley", network)
    sizes = {name: intervals.mean(np.array([seed[name] for seed in seeds])) for name in seeds[0]}
    return dict(sorted(sizes.items(), key=lambda pair: pair[1].value)[-_MOST_FEATURES:])


def _critics(results: Results) -> Figure:
    figure, row = _panels(2, 4.2)
    rng = np.random.default_rng(0)
    for axes, run in zip(row, (FREE, BASED), strict=True):
        names, seeds = (
            list(_importance(results, run, "critic")),
            _known(results, run, "shapley", "critic_points"),
        )
        for position, name in enumerate(names):
            observed, values = np.concatenate([seed[name] for seed in seeds], axis=1)
            heights = position + rng.uniform(-0.3, 0.3, len(values))
            axes.scatter(values, heights, s=3, c=observed.argsort().argsort(), cmap="coolwarm")
        axes.set_yticks(range(len(names)), names)
        axes.set(title=run, xlabel="Shapley value")
    return figure


def _actors(results: Results) -> Figure:
    figure, row = _panels(2, 4.2, sharex=True)
    for axes, run in zip(row, (FREE, BASED), strict=True):
        sizes = _importance(results, run, "actor")
        value, low, _ = np.transpose(list(sizes.values()))
        axes.barh(list(sizes), value, xerr=value - low if np.isfinite(low).all() else None)
        axes.set(title=run, xlabel="Summed over the weights")
    return figure
