"""The recent returns that a strategy reads before it advises."""

import numpy as np
from numpy.typing import ArrayLike

from gbwm_gym.arrays import Array
from gbwm_gym.files import PathLike
from gbwm_gym.markets import INFLATION
from gbwm_gym.strategies import Strategy

MOST_DEVIATIONS = 6  # of a log return from the training market's mean
_LARGEST_RETURN, _LARGEST_TYPICAL_RETURN = 5.0, 0.7


def needed_series(strategy: Strategy) -> tuple[str, ...]:
    """The assets, then inflation unless the plan fixes it."""
    fixed = strategy.problem.inflation is not None or strategy.problem.frontier
    return strategy.assets if fixed else (*strategy.assets, INFLATION)


def read_recent(
    path: PathLike, strategy: Strategy, values: str | None = None, sheet: str | None = None
) -> tuple[Array, Array]:
    """The last `strategy.memory` years of a table with a row a year, and their `(memory, n_series)` returns.

    Args:
        values: `returns`, `percent` or `factors`, where the numbers leave doubt.
    """
    from gbwm_gym.markets.units import settle_units, to_fractions
    from gbwm_gym.tables import read_table

    series = needed_series(strategy)
    table = read_table(path, series, sheet)
    converter = "`gbwm history FILE --out yearly.csv` makes yearly returns from dated prices or returns"
    if not table.has("year") or table.find("month", "quarter"):
        raise ValueError(f"{table.source} needs a column 'year' and one row for each year; {converter}")
    years = table.numbers("year")
    order = np.argsort(years, kind="stable")
    table, years = table.take(order), years[order]
    first = max(len(years) - strategy.memory, 0)
    steps = np.diff(years)
    if (wrong := (steps == 0) | ((steps != 1) & (np.arange(len(steps)) >= first))).any():
        row = int(wrong.argmax()) + 1
        raise ValueError(f"{table.place(row)}: the year {years[row]:g} follows {years[row - 1]:g}")
    # Earlier years may have gaps, and still help to tell the units.
    everything = {name: table.numbers(name, allow_missing=True)[None] for name in series}
    returns = table.take(np.arange(first, len(years))).matrix(series)
    kinds = settle_units(table.source, everything, values, 1, list(filter(table.has_percent_signs, series)))
    if "levels" in kinds.values():
        raise ValueError(
            f"{table.source} seems to hold levels; {converter}, or set values (--values) to percent"
        )
    columns = [to_fractions(column, kinds[name]) for name, column in zip(series, returns.T, strict=True)]
    return years[first:].astype(int), np.stack(columns, axis=1)


def checked_past(strategy: Strategy, recent: ArrayLike | None) -> Array:
    """`(memory, n_assets + 1)` as the strategy reads it, from yearly fractions of `needed_series`."""
    series, memory = needed_series(strategy), strategy.memory
    years = "last year's returns" if memory == 1 else f"the last {memory} years' returns"
    need = f"the strategy needs {years} of {', '.join(series)}"
    if recent is None:
        raise ValueError(f"{need}; give them as recent (--recent FILE)")
    returns = np.asarray(recent, dtype=float)
    if returns.ndim != 2 or returns.shape[1] not in (len(series), len(strategy.assets) + 1):
        raise ValueError(f"{need}, as ({memory}, {len(series)}) and not {returns.shape}")
    if len(returns) < memory:
        raise ValueError(f"{need}, and has been given {len(returns)}")
    returns = returns[-memory:, : len(series)]
    units = (
        "returns are yearly fractions, such as 0.05; for a file in percent, set values (--values) to percent"
    )
    if np.median(np.abs(returns)) > _LARGEST_TYPICAL_RETURN:
        raise ValueError(f"the recent returns are typically {np.median(np.abs(returns)):.3g}; {units}")
    low, high = _trained_bounds(strategy, len(series))
    for row, column in np.argwhere(~((returns > low) & (returns <= high))):
        when = "last year" if row == memory - 1 else f"{memory - row} years ago"
        raise ValueError(
            f"{series[column]} returned {returns[row, column]:.2%} {when}, outside the "
            f"{low[column]:.2%} to {high[column]:.2%} that the strategy was made for ({units})"
        )
    fixed_inflation = np.full(
        (memory, len(strategy.assets) + 1 - len(series)), strategy.problem.inflation or 0
    )
    return np.hstack([returns, fixed_inflation])


def _trained_bounds(strategy: Strategy, n_series: int) -> tuple[Array, Array]:
    interface = getattr(strategy, "interface", None)
    if interface is None or interface.signal_scaling is None or interface.mean_returns is None:
        return np.full(n_series, -1.0), np.full(n_series, _LARGEST_RETURN)
    mean, deviation = interface.signal_scaling[:, :n_series].astype(float)
    reach = np.exp(MOST_DEVIATIONS * deviation / (1 + mean))
    return (1 + mean) / reach - 1, (1 + mean) * reach - 1
