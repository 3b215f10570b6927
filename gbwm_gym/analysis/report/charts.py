"""The report's charts. They hold no name of a user's: those stay in the page, where they are escaped."""

import io
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gbwm_gym.analysis.evaluation import Evaluation
from gbwm_gym.arrays import Array
from gbwm_gym.markets import Scenarios
from gbwm_gym.problem import Problem
from gbwm_gym.strategies.simulation import simulate

BLUE, ORANGE = "#1f5fa8", "#c2500a"
STYLE: Any = {
    "font.size": 11,
    "figure.constrained_layout.w_pad": 0.08,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "svg.fonttype": "none",
}
_COLOURS = (
    BLUE,
    "#56b4e9",
    "#e69f00",
    "#009e73",
    "#f0e442",
    "#cc79a7",
    ORANGE,
    "#5b3f94",
    "#99c98f",
    "#333333",
)
_UNITS = ((1e12, "tn"), (1e9, "bn"), (1e6, "m"), (1e3, "k"))
_MOST_FRONTIER_BANDS, _SAMPLED_PATHS = 20, 1000


class Band(NamedTuple):
    name: str
    colour: str
    weights: Array  # (years,)


def inline_svg(plot: Callable[[Axes], object], name: str) -> Markup:
    """A chart small enough to be read on a phone. `name` keeps its ids apart from other charts'."""
    with matplotlib.style.context(["default", STYLE, {"svg.hashsalt": name}]):
        figure = Figure((5, 3.4), layout="constrained")
        plot(figure.add_subplot())
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = text.getvalue()
    return Markup(
        re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
    )  # every chart numbers its groups alike


def short_money(amount: float, _: object = None) -> str:
    size, suffix = next((unit for unit in _UNITS if amount >= unit[0]), (1, ""))
    return f"{amount / size:.4g}{suffix}"


def short_percent(share: float, _: object = None) -> str:
    return f"{100 * share:.3g}%"


def year_axis(axes: Axes, years: int) -> None:
    axes.set(xlabel="Year", xlim=(0, years))
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))


def plot_wealth(evaluation: Evaluation, axes: Axes | None = None) -> Axes:
    """A fan chart of real wealth, with the cost of each year's goals."""
    axes, problem = axes or Figure(layout="constrained").add_subplot(), evaluation.problem
    years = np.arange(problem.years + 1)
    lowest, low, median, high, highest = np.quantile(
        evaluation.paths.wealth, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0
    )
    axes.plot(years, median, color=BLUE, linewidth=2, label="Median")
    axes.fill_between(years, low, high, color=BLUE, alpha=0.3, linewidth=0, label="Middle 50%")
    axes.fill_between(years, lowest, highest, color=BLUE, alpha=0.15, linewidth=0, label="Middle 90%")
    costs = np.array([menu.costs[-1] for menu in problem.schedule.menus])
    if (due := costs > 0).any():
        size = 7 if due.sum() < 10 else 3
        axes.plot(years[due], costs[due], "D", color=ORANGE, markersize=size, clip_on=False, label="Goals")
    if problem.downside.floor:
        axes.axhline(problem.downside.floor, color=ORANGE, linestyle=":", label="Floor")
    axes.set(ylabel="Wealth in today's money", ylim=(0, 1.25 * axes.get_ylim()[1]))
    axes.yaxis.set_major_formatter(short_money)
    year_axis(axes, problem.years)
    axes.legend(loc="upper left", frameon=False, ncols=2, fontsize="small", columnspacing=1, handlelength=1.4)
    return axes


def allocation(strategy: Any, problem: Problem, scenarios: Scenarios) -> list[Band]:
    """Each asset's mean weight among investors who have money. Of many assets, the least held are pooled."""
    paths = simulate(strategy, problem, scenarios[:_SAMPLED_PATHS], keep_weights=True)
    counted = np.where(paths.wealth[:, :-1] > 0, 1, 1e-9)
    means = np.einsum("nt,nta->at", counted / counted.sum(0), paths.weights)
    most = _MOST_FRONTIER_BANDS if problem.frontier else len(_COLOURS)
    shown = np.sort(np.argsort(-means.mean(1), kind="stable")[:most])
    colours = list(_COLOURS)
    if problem.frontier:
        ranks = np.argsort(np.argsort(np.take(problem.frontier.sigma, shown)))
        colours = list(map(to_hex, matplotlib.colormaps["viridis"](ranks / max(len(shown) - 1, 1))))
    bands = [Band(scenarios.assets[i], colour, means[i]) for i, colour in zip(shown, colours, strict=False)]
    if len(others := np.delete(means, shown, axis=0)):
        bands.append(Band(f"{len(others)} more", "#cccccc", others.sum(0)))
    return bands


def plot_allocation(bands: list[Band], axes: Axes) -> None:
    weights = np.array([np.append(band.weights, band.weights[-1]) for band in bands])
    years = np.arange(weights.shape[1])
    axes.stackplot(years, weights, colors=[band.colour for band in bands], step="post", linewidth=0)
    axes.set(ylabel="Mean weight", ylim=(0, 1))
    axes.yaxis.set_major_formatter(short_percent)
    year_axis(axes, years[-1])


def plot_curve(curve: dict[str, Array], by_utility: bool, axes: Axes) -> None:
    scores = curve["utility" if by_utility else "success_rate"]
    axes.plot(curve["seconds"], scores, "o-", color=BLUE, markersize=3)
    axes.set(xlabel="Seconds of training", ylabel="Expected utility" if by_utility else "Chance of success")
    axes.set_xlim(left=0)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(short_money if by_utility else short_percent)
