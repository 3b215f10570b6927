"""Dates as data providers write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np

_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<name>{'|'.join(_MONTH_NAMES)})[a-z]*\.?"
_YEAR = r"(?P<year>[12]\d{3})"
_ANY_YEAR = r"'?(?P<year>[12]\d{3}|\d\d)"
_DAY = r"(?P<day>\d\d?)(st|nd|rd|th|\.)?"
_CLOCK = re.compile(r"[ t]+\d\d?:\d\d.*|\*+$|^'")
_SPELLINGS = [
    re.compile(pattern)
    for pattern in (
        rf"{_YEAR}(\.0)?",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)?",
        rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"{_YEAR}([-/]| ?m)(?P<month>\d\d?)",
        rf"{_YEAR}\.(?P<month>\d\d|(?P<october>1))",  # as a number, 1871.10 loses its zero
        rf"(?P<month>\d\d?)[-/.]{_YEAR}",
        rf"{_YEAR}[- :]?q(?P<quarter>[1-4])",
        rf"q(?P<quarter>[1-4])[- /]?{_YEAR}",
        rf"(?P<one>\d\d?)[-/.](?P<other>\d\d?)[-/.]{_ANY_YEAR}",
        rf"({_DAY}[- /]?)?{_MONTH}[-, /]*{_ANY_YEAR}",
        rf"{_MONTH} {_DAY},? {_ANY_YEAR}",
        rf"{_YEAR}[- ]{_MONTH}([- ]{_DAY})?",
        r"(?P<serial>[1-6]\d{4})(\.0)?",  # a spreadsheet's count of days
    )
]


class Dated(NamedTuple):
    """A cell's date. A year alone has month 0, and a month alone has day 0."""

    year: int
    month: int
    day: int


def parse_dates(source: str, cells: Sequence[str], day_first: bool | None = None) -> list[Dated | None]:
    """The date in each cell, or None. The column as a whole settles whether days or months come first."""
    parts = [_parts(cell) for cell in cells]
    if day_first is not None:
        return [_date(part, day_first) for part in parts]
    readings = [[_date(part, first) for part in parts] for first in (True, False)]
    if readings[0] == readings[1]:
        return readings[0]
    merits = [(-reading.count(None), _is_evenly_spaced(reading)) for reading in readings]
    if merits[0] == merits[1]:
        example = next(cell for cell, one, other in zip(cells, *readings, strict=True) if one != other)
        raise ValueError(
            f"{source}: {example!r} may have the day or the month first; "
            "set day_first (--day-first or --month-first)"
        )
    return readings[merits.index(max(merits))]


def _parts(cell: str) -> dict[str, str]:
    text = _CLOCK.sub("", " ".join(cell.lower().split()))
    match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    return {name: part for name, part in match.groupdict().items() if part} if match else {}


def _date(parts: dict[str, str], day_first: bool) -> Dated | None:
    if not parts:
        return None
    if "serial" in parts:
        return Dated(*(datetime(1899, 12, 30) + timedelta(int(parts["serial"]))).timetuple()[:3])
    year = int(parts["year"])
    if year < 100:  # a history has no future
        year += 2000 if 2000 + year <= date.today().year else 1900
    if parts.keys() == {"year"}:
        return Dated(year, 0, 0)
    day, month = int(parts.get("day", 0)), int(parts.get("month", 0))
    if "one" in parts:
        day, month = (int(parts["one"]), int(parts["other"]))[:: 1 if day_first else -1]
    elif "name" in parts:
        month = _MONTH_NAMES.index(parts["name"]) + 1
    elif "quarter" in parts:
        month = 3 * int(parts["quarter"])
    elif "october" in parts:
        month = 10
    with suppress(ValueError):
        date(year, month, day or 1)
        return Dated(year, month, day)
    return None


def _is_evenly_spaced(dates: Sequence[Dated | None]) -> bool:
    """Whether nearly all dates are the same number of months apart, as 01/02, 01/03... are in one reading."""
    gaps = np.diff([12 * when.year + when.month for when in sorted(set(filter(None, dates)))])
    return len(gaps) > 2 and any(np.mean(gaps == months) > 0.8 for months in (1, 3, 6))
