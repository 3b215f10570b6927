"""The steps of a scenario file: how long they are, where time 0 lies, and the years that they make."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets.dates import parse_dates
from gbwm_gym.markets.units import to_fractions
from gbwm_gym.sizes import MAX_YEARS

STEPS_BY_UNIT = {"year": 1, "quarter": 4, "month": 12}
_FIRST_CALENDAR_YEAR = 1900
_YEARLY_DEVIATION = 0.12  # the least that equities show in a year
_YEARLY_MEAN = 0.035  # as a quarter's, it would be 15% a year


class Timeline(NamedTuple):
    """What a file's labels say about its steps. Step 1 is the first to end after today."""

    first_step: int | None = None
    steps_per_year: int | None = None


class Steps(NamedTuple):
    """A file's numbers, `(n_scenarios, n_steps, n_series)`, with `place(scenario, step, series)`."""

    source: str
    numbers: Array
    extremes: Array  # the lowest and the highest number
    series: tuple[str, ...]
    ids: Array | None
    timeline: Timeline
    signed: Collection[str]
    place: Callable[[int, int, int], str]


def numbered_timeline(source: str, unit: str, times: Array, stated: int | None) -> Timeline:
    """The timeline of ascending labels in a unit such as `year`, `month` or `step`."""
    gaps = np.diff(times)
    gap = float(gaps.min()) if gaps.size else 1.0
    if gap <= 0:
        raise ValueError(f"{source}: {unit} {times[gaps.argmin() + 1]:g} is repeated or out of order")
    per_year: int | None
    if gap < 1:  # fractions of a year
        gap = 1 / round(1 / float(np.median(gaps)))
        per_year = round(1 / gap)
    elif unit == "year":
        gap, per_year = 1, stated or (1 if times[-1] - max(times[0], 0) <= MAX_YEARS else None)
    else:
        per_year = STEPS_BY_UNIT[unit] // int(gap) if STEPS_BY_UNIT.get(unit, 0.5) % gap == 0 else None
    if (skips := np.flatnonzero(np.abs(gaps / gap - 1) > 0.2)).size:
        raise ValueError(f"{source}: {unit} {times[skips[0]] + gap:g} is missing")
    first = round(times[0] / gap)
    if times[0] >= _FIRST_CALENDAR_YEAR:
        return _checked(source, None, per_year, stated)
    if first > 1 or times[-1] <= 0:
        raise ValueError(
            f"{source}: {unit} {gap:g} is missing; the {unit}s run from {times[0]:g} to {times[-1]:g}"
        )
    # Only a year 0 is surely the past. Other steps are often just counted from 0.
    return _checked(source, None if first == 0 and unit != "year" else first, per_year, stated)


def month_numbers(source: str, cells: Collection[str], day_first: bool | None) -> Array | None:
    """Months since the year 0, if every cell is a date with a month."""
    dates = parse_dates(source, list(cells), day_first)
    months = [12 * when.year + when.month for when in dates if when and when.month]
    return np.array(months) if len(months) == len(dates) else None


def dated_timeline(source: str, months: Array, stated: int | None) -> Timeline:
    """The timeline of ascending `month_numbers`."""
    gaps = np.diff(months)
    if not gaps.size or gaps.min() not in (1, 3, 6, 12) or gaps.max() != gaps.min():
        raise ValueError(
            f"{source}: the dates must be one month, one quarter or one year apart, without gaps"
        )
    return _checked(source, None, 12 // int(gaps[0]), stated)


def looks_yearly(numbers: Array, kind: str) -> bool:
    """Whether unlabelled steps, `(n_scenarios, n_steps)`, can only be years."""
    sample = numbers[:500]
    returns = sample[:, 1:] / sample[:, :-1] - 1 if kind == "levels" else to_fractions(sample, kind)
    if not 0 < returns.shape[1] <= MAX_YEARS:
        return False
    mean, deviation = returns.mean(), returns.std()
    if deviation >= _YEARLY_DEVIATION:
        # A volatile asset moves as much in a quarter, but does not earn as much.
        return bool(mean < deviation and (mean >= _YEARLY_MEAN or returns.shape[1] % 4))
    # Too much for a month, and no whole quarters.
    return bool(returns.shape[1] % 4 > 1 and 0.02 <= mean <= 0.12)


def to_years(steps: Steps, kinds: list[str], steps_per_year: int) -> tuple[Array, int]:
    """Yearly returns, `(n_scenarios, n_years, n_series)`, and how many of the years are in the past."""
    numbers, first = steps.numbers, steps.timeline.first_step
    if set(kinds) != {"returns"}:
        numbers = numbers if numbers.flags.writeable else numbers.copy()
        for position, kind in enumerate(kinds):
            column = numbers[..., position]
            if kind == "levels":
                column[:, 1:] = column[:, 1:] / column[:, :-1] - 1
            else:
                column[:] = to_fractions(column, kind)
    spare_step = first is None and numbers.shape[1] % steps_per_year == 1 % steps_per_year
    # Levels start with today's, and returns often with a placeholder of zeros.
    if "levels" in kinds or ((first == 0 or spare_step) and numbers.shape[1] > 1 and not numbers[:, 0].any()):
        if first == 1 and (np.ptp(numbers[:, 0], axis=0) > 0).any():
            raise ValueError(
                f"{steps.source}: levels need a start value at time 0, and the first is at time 1"
            )
        numbers, first = numbers[:, 1:], None if first in (None, 1) else first + 1
    n_past, skipped = divmod(0 if first is None else 1 - first, steps_per_year)
    n_years, left_over = divmod(numbers.shape[1] - skipped, steps_per_year)
    if n_years <= n_past or (left_over and first is None):
        raise ValueError(
            f"{steps.source}: {numbers.shape[1]} steps do not make whole years of {steps_per_year} steps; "
            "check steps_per_year (--steps-per-year) and values (--values)"
        )
    if steps_per_year == 1:
        return numbers, n_past
    yearly = np.ones((len(numbers), n_years, numbers.shape[2]))
    for step in range(skipped, skipped + steps_per_year):
        yearly *= 1 + numbers[:, step::steps_per_year][:, :n_years]
    return np.subtract(yearly, 1, out=yearly), n_past


def _checked(source: str, first_step: int | None, per_year: int | None, stated: int | None) -> Timeline:
    if per_year and stated and per_year != stated:
        raise ValueError(f"{source}: steps_per_year is {stated}, and the file's labels say {per_year}")
    return Timeline(first_step, per_year or stated)
