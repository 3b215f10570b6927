"""How much risk a strategy takes, by year and wealth."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from gbwm_gym.analysis.report.charts import short_money, short_percent, year_axis
from gbwm_gym.arrays import Array
from gbwm_gym.markets import Scenarios, draw, scenarios_for
from gbwm_gym.problem import Problem
from gbwm_gym.problem.portfolios import AllowedPortfolios
from gbwm_gym.strategies.simulation import simulate

_N_WEALTHS, _SAMPLED_PATHS = 80, 1000
_REACH, _WIDEST = 2.0, 200.0  # beyond the usual paths; and the largest ratio of top to bottom
_ROUNDS = 3  # of deciding again from the weights just chosen, so that trading costs do not blur the map


def plot_policy_map(
    strategy: Any,
    scenarios: Scenarios | None = None,
    axes: Axes | None = None,
    problem: Problem | None = None,
) -> Axes:
    """Colour each year and wealth by the volatility of the portfolio held there after average returns.

    Wealth that the strategy was not made for stays blank, and a line shows the median path.

    Args:
        scenarios: the market that gives the volatilities; the plan's unless given.
    """
    problem = strategy.problem if problem is None else problem
    if scenarios is None and not getattr(getattr(strategy, "record", None), "drawn", True):
        raise ValueError("the strategy was trained on your own scenarios; give scenarios to draw its map")
    sample = draw(problem, _SAMPLED_PATHS) if scenarios is None else scenarios[:_SAMPLED_PATHS]
    sample = scenarios_for(problem, sample, getattr(strategy, "assets", None))
    low, median, high = np.quantile(simulate(strategy, problem, sample).wealth, [0.05, 0.5, 0.95], axis=0)
    top = _REACH * (high.max() or 1)
    edges = np.geomspace(max(low.min() / _REACH, top / _WIDEST), top, _N_WEALTHS + 1)
    risk = volatilities(strategy, problem, sample, np.sqrt(edges[1:] * edges[:-1]))

    axes = axes or Figure(layout="constrained").add_subplot()
    known = risk[np.isfinite(risk)] if np.isfinite(risk).any() else np.zeros(1)
    margin = max(0.02 - np.ptp(known), 0) / 2  # a constant mix shows one colour, not its rounding errors
    years, shades = (
        np.arange(problem.years + 1),
        {"vmin": max(known.min() - margin, 0), "vmax": known.max() + margin},
    )
    mesh = axes.pcolormesh(years, edges, risk.T, cmap="viridis", rasterized=True, **shades)
    axes.plot(years, median, color="white", path_effects=[withStroke(linewidth=3, foreground="black")])
    axes.set(yscale="log", ylim=(edges[0], edges[-1]), ylabel="Wealth in today's money")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(short_money)
    year_axis(axes, problem.years)
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10])
    axes.figure.colorbar(
        mesh,
        ax=axes,
        label="Portfolio volatility",
        ticks=ticks,
        format=short_percent,
        fraction=0.08,
        pad=0.03,
    )
    return axes


def volatilities(strategy: Any, problem: Problem, scenarios: Scenarios, wealth: Array) -> Array:
    """`(years, n_wealths)` deviations of the yearly return; NaN outside the strategy's range of wealth."""
    returns = scenarios.future[..., :-1].reshape(-1, len(scenarios.assets))
    covariance = np.atleast_2d(np.cov(returns.T, bias=True))
    average, allowed = scenarios.returns.mean(0), AllowedPortfolios(problem, scenarios.assets)
    weights = np.tile(problem.holdings(scenarios.assets), (len(wealth), 1))
    risk = np.empty((problem.years, len(wealth)))
    for year in range(problem.years):
        past = np.tile(average[: scenarios.n_past + year], (len(wealth), 1, 1))
        for _ in range(_ROUNDS if problem.trading_cost else 1):
            wanted = strategy.decide(year=year, wealth=wealth, holdings=weights, past=past).weights
            weights = allowed(np.broadcast_to(wanted, weights.shape))
        risk[year] = np.sqrt(((weights @ covariance) * weights).sum(1).clip(min=0))
    if (made_for := getattr(strategy, "wealth_range", None)) is not None:
        risk[(wealth < made_for[:-1, :1]) | (wealth > made_for[:-1, 1:])] = np.nan
    return risk
