"""A strategy's decisions by year and wealth."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from gbwm_gym.analysis.advice import funded_names
from gbwm_gym.arrays import Array
from gbwm_gym.strategies import Strategy

_REACH = 20  # below the plan's smallest amount and above its total, where a strategy states no range
_MARGIN = 1.001  # keeps rounded wealths within the range


def policy_table(strategy: Strategy, n_wealths: int = 100) -> pa.Table:
    """`decide(year, wealth)` before the horizon: from the plan's initial holdings, after average returns."""
    parts = []
    for year in range(strategy.problem.years):
        wealth = _wealths(strategy, year, n_wealths)
        weights, funded = strategy.decide(year, wealth)
        columns = {"year": np.full(len(wealth), year), "wealth": wealth}
        with suppress(ValueError):  # it does not know its chance
            columns["chance"] = strategy.chance(year, wealth).round(4)
        if strategy.problem.schedule.has_early_goals:
            columns["fund"] = funded_names(strategy.problem, funded)
        by_asset = zip(strategy.assets, weights.round(8).T, strict=True)
        parts.append(pa.table(columns | {f"weight_{asset}": column for asset, column in by_asset}))
    return pa.concat_tables(parts)


def _wealths(strategy: Strategy, year: int, count: int) -> Array:
    """Evenly spaced in their logarithm, and rounded to four figures."""
    problem, schedule = strategy.problem, strategy.problem.schedule
    amounts = np.abs([problem.initial_wealth, *schedule.amounts, *schedule.flows])
    low, high = amounts[amounts > 0].min(initial=amounts.max() or 1) / _REACH, (amounts.sum() or 1) * _REACH
    if strategy.wealth_range is not None:
        least, most = strategy.wealth_range[year]
        high = most / _MARGIN if np.isfinite(most) else high
        low = least * _MARGIN or min(low, high / _REACH)
    return np.unique([float(f"{wealth:.4g}") for wealth in np.geomspace(low, high, count)])
