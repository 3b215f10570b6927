"""Reading dated prices or returns, and compounding them to full calendar years."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.files import PathLike
from gbwm_gym.markets.columns import Columns, choose_columns, read_columns, signed_series
from gbwm_gym.markets.dates import Dated, parse_dates
from gbwm_gym.markets.history import History
from gbwm_gym.markets.units import Values, impossible, settle_units, to_fractions
from gbwm_gym.tables import Table, name_key, read_table
from gbwm_gym.tables.cells import is_value
from gbwm_gym.tables.layout import row_text

_DATE_HEADERS = ("date", "observation date", "year", "month", "quarter", "period", "time", "datum")
_LONGEST_CLOSURE = 14  # days between two rows of a daily or weekly file


class _Yearly(NamedTuple):
    """One series, by calendar year."""

    returns: dict[int, float]
    filled: set[int]  # the years within its first and last value
    spanned: set[int]  # the years within the file's first and last row


def read_history(
    path: PathLike,
    columns: Columns | None,
    values: Values,
    sheet: str | None,
    day_first: bool | None,
    first_year: int | None,
    last_year: int | None,
) -> History:
    """See `History.read`."""
    wanted = [
        name
        for header in (columns or {}).values()
        for name in ([header] if isinstance(header, str) else header)
    ]
    table, dates, date_headers = _dated_rows(read_table(path, wanted, sheet), day_first)
    headers = choose_columns(table, columns or _default_columns(table, Path(path).stem), date_headers)
    numbers, signed = read_columns(table, headers, allow_missing=True)[0], signed_series(table, headers)
    series = dict(zip(headers, numbers.T, strict=True))
    if empty := [name for name, column in series.items() if np.isnan(column).all()]:
        raise ValueError(f"{table.source}, {empty[0]}: every value is missing")

    # A file may hold both yearly figures and months; its finer rows say most about the units.
    is_year = dates[:, 1] == 0
    finest = is_year if is_year.all() else ~is_year
    steps_per_year = _steps_per_year(table.source, dates[finest])
    samples = {name: column[None, finest] for name, column in series.items()}
    kinds = settle_units(
        table.source, samples, values, steps_per_year, signed, _numeric_columns(table, finest)
    )

    # Returns that were worked out from prices begin with an empty row.
    listed = np.arange(len(table)) >= all(table.text(header)[0] == "" for header, *_ in headers.values())
    blocks = [(finest & _is_usual(dates, finest, steps_per_year), steps_per_year), (is_year, 1)]
    yearly = {}
    for name, column in series.items():
        if kinds[name] in ("levels", "factors") and len(headers[name]) > 1:
            raise ValueError(
                f"{table.source}, {name}: only returns can be summed, and these are {kinds[name]}"
            )
        if fault := impossible(column, kinds[name]):
            raise ValueError(f"{table.place(fault[0], name)}: {fault[1]}")
        by_year: dict[int, float] = {}
        filled, spanned = set(), set()
        for rows, steps in blocks:
            by_year |= _full_years(dates[rows], column[rows], kinds[name], steps)
            filled |= _years_spanned(dates[rows & ~np.isnan(column)], kinds[name], steps)
            spanned |= _years_spanned(dates[rows & listed], kinds[name], steps)
        if not filled:
            raise ValueError(f"{table.source}, {name}: there is no full calendar year")
        yearly[name] = _Yearly(by_year, filled, spanned)

    years = _common_years(table.source, yearly, first_year, last_year)
    for name, own in yearly.items():
        for year in years:
            if year not in own.returns:
                blank = np.isnan(series[name]) & (dates[:, 0] <= year)
                blank &= dates[:, 0] >= year - (kinds[name] == "levels")
                raise ValueError(_gap(table, name, year, years, blank))
    returns = [[own.returns[year] for own in yearly.values()] for year in years]
    return History(np.array(returns), tuple(yearly), np.array(years))


def _common_years(
    source: str, yearly: Mapping[str, _Yearly], first_year: int | None, last_year: int | None
) -> range:
    """The years that must be whole. A series may start or end years from the file's edge, but not one."""
    first, last = (
        max(min(own.filled) for own in yearly.values()),
        min(max(own.filled) for own in yearly.values()),
    )
    spanned = set.intersection(*(own.spanned for own in yearly.values()))
    first -= first - 1 == min(spanned, default=None)
    last += last + 1 == max(spanned, default=None)
    years = range(
        first if first_year is None else max(first, first_year),
        1 + (last if last_year is None else min(last, last_year)),
    )
    if not years:
        shared = f"; they share only {first} to {last}" if first <= last else ""
        raise ValueError(f"{source}: no full year is left that all series have{shared}")
    return years


def _gap(table: Table, name: str, year: int, years: range, blank: Array) -> str:
    cause = f"{table.source}, {name}: the year {year} is missing, incomplete or repeated"
    if blank.any():
        place = table.place(int(blank.argmax()), name)
        cause = f"{place}: a value of {year} is missing (empty, NaN or a code such as -99.99)"
    if len(years) == 1:
        return cause
    if year - years[0] <= years[-1] - year:
        return f"{cause}; mend it, or set first_year (--first-year) to {year + 1}"
    return f"{cause}; mend it, or set last_year (--last-year) to {year - 1}"


def _numeric_columns(table: Table, rows: Array) -> Iterator[Array]:
    for name in table.columns:
        with suppress(ValueError):
            yield table.numbers(name, allow_missing=True)[None, rows]


def _dated_rows(table: Table, day_first: bool | None) -> tuple[Table, Array, list[str]]:
    """The dated rows, oldest first; their `(n_rows, 3)` years, months and days; and the date columns."""
    headers = [table.find(*_DATE_HEADERS) or table.columns[0]]
    cells = table.text(headers[0])
    if name_key(headers[0]) == "year" and (part := table.find("month", "quarter")):
        joint = "q" if name_key(part) == "quarter" else "-"
        cells = (
            cells
            + joint
            + np.array([re.sub(r"(?i)^[qm](?=\d)", "", cell) for cell in table.text(part)], dtype=object)
        )
    headers += filter(None, map(table.find, ("year", "month", "quarter", "day")))
    dates = parse_dates(table.source, list(cells), day_first)
    if name_key(headers[0]) == "year":  # a made-up history may count its years from 1
        dates = [
            Dated(int(cell), 0, 0) if re.fullmatch(r"[0-9]{1,4}", cell) else when
            for cell, when in zip(cells, dates, strict=True)
        ]
    if not any(dates):
        raise ValueError(f"{table.place(0, headers[0])}: {cells[0]!r:.60} is not a year or a date")
    for row, when in enumerate(dates):
        if when is None and _is_among_data(table, dates, row, cells[row]):
            raise ValueError(f"{table.place(row, headers[0])}: {cells[row]!r:.60} is not a year or a date")
    ordered = sorted((when, row) for row, when in enumerate(dates) if when)
    table, parts = table.take(np.array([row for _, row in ordered])), np.array([when for when, _ in ordered])
    if (repeats := np.flatnonzero((parts[1:] == parts[:-1]).all(axis=1))).size:
        row = int(repeats[0])
        raise ValueError(
            f"{table.place(row + 1)}: {cells[ordered[row][1]]} is repeated from row {table.rows[row]}"
        )
    return table, parts, headers


def _is_among_data(table: Table, dates: Sequence[object], row: int, cell: str) -> bool:
    """Whether a row without a date is a record with a bad one, and not a note, a header or an average."""
    neighbours = [other for other in (row - 1, row + 1) if 0 <= other < len(dates) and dates[other]]
    touches = any(abs(table.rows[other] - table.rows[row]) == 1 for other in neighbours)
    has_values = any(is_value(other) for other in row_text(table, row) if other != cell)
    return touches and has_values and not re.search("[a-z]{3}", cell, re.IGNORECASE)


def _default_columns(table: Table, stem: str) -> Mapping[str, str] | None:
    """A download of one fund's prices holds one series."""
    if adjusted := table.find("adj close", "adjusted close", "adj. close"):
        return {stem: adjusted}
    if all(table.has(month) for month in ("jan", "feb")) or table.has("january"):
        raise ValueError(f"{table.source} has a column for each month; it needs a row for each date")
    return None


def _steps_per_year(source: str, dates: Array) -> int:
    """1, 2, 4 or 12; 52 or 252 for weekly or daily rows."""
    if len(dates) == 1 or not dates[:, 1].any():
        return 1 if dates[0, 1] in (0, 12) else 12
    days = np.median(np.diff(_day_numbers(dates)))
    for steps, shortest, longest in (
        (252, 1, 4),
        (52, 5, 9),
        (12, 27, 34),
        (4, 85, 97),
        (2, 175, 190),
        (1, 355, 375),
    ):
        if shortest <= days <= longest:
            return steps
    raise ValueError(f"{source}: the rows are {days:g} days apart, so neither days, weeks, months nor years")


def _day_numbers(dates: Array) -> Array:
    months = (12 * (dates[:, 0] - 1970) + dates[:, 1] - 1).astype("datetime64[M]")
    return months.astype("datetime64[D]").astype(int) + dates[:, 2]


def _is_usual(dates: Array, rows: Array, steps_per_year: int) -> Array:
    """Among yearly rows, one from part of the way through its year is no year's end."""
    return (steps_per_year > 1) | (dates[:, 1] == np.bincount(dates[rows, 1]).argmax())


def _years_spanned(dates: Array, kind: str, steps_per_year: int) -> set[int]:
    """The years that would be full if nothing were missing between the first row and the last."""
    if not len(dates):
        return set()
    first = dates[0, 0] + (kind == "levels" or not _starts_year(dates[0], steps_per_year))
    return set(range(first, dates[-1, 0] + _ends_year(dates[-1], steps_per_year)))


def _full_years(dates: Array, numbers: Array, kind: str, steps_per_year: int) -> dict[int, float]:
    """The return of each year that these rows cover from end to end."""
    if kind == "levels":  # only the ends of the years matter
        dates, numbers = dates[~np.isnan(numbers)], numbers[~np.isnan(numbers)]
    years = {int(year): dates[:, 0] == year for year in np.unique(dates[:, 0])}
    closed = {year: rows for year, rows in years.items() if _ends_year(dates[rows][-1], steps_per_year)}
    if kind == "levels":
        levels = {year: numbers[rows][-1] for year, rows in closed.items()}
        return {year: levels[year] / levels[year - 1] - 1 for year in levels if year - 1 in levels}
    returns = to_fractions(numbers, kind)
    return {
        year: returns[rows][0] if steps_per_year == 1 else np.prod(1 + returns[rows]) - 1
        for year, rows in closed.items()
        if _has_every_step(dates[rows], steps_per_year) and not np.isnan(returns[rows]).any()
    }


def _starts_year(when: Array, steps_per_year: int) -> bool:
    _, month, day = when
    return bool(month == 1 and day <= 7 if steps_per_year > 12 else month <= 12 // steps_per_year)


def _ends_year(when: Array, steps_per_year: int) -> bool:
    _, month, day = when
    if steps_per_year > 12:
        return bool(month == 12 and day >= (25 if steps_per_year == 52 else 28))
    return steps_per_year == 1 or bool(month > 12 - 12 // steps_per_year)  # a period may bear its first day


def _has_every_step(dates: Array, steps_per_year: int) -> bool:
    if steps_per_year > 12:
        starts = _starts_year(dates[0], steps_per_year)
        return bool(starts and np.diff(_day_numbers(dates)).max(initial=0) <= _LONGEST_CLOSURE)
    steps = (dates[:, 1].clip(min=1) - 1) * steps_per_year // 12
    return np.array_equal(steps, np.arange(steps_per_year))
