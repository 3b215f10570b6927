"""Wide tables: one series, with a row for each scenario and a column for each step, or the reverse."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets.columns import signed_series
from gbwm_gym.markets.long_tables import is_scenario_header, read_long, scenario_ids, time_unit
from gbwm_gym.markets.timelines import Steps, Timeline, dated_timeline, month_numbers, numbered_timeline
from gbwm_gym.tables import Table, name_key
from gbwm_gym.tables.cells import is_value
from gbwm_gym.tables.layout import HEAD_ROWS, column_names, filled_counts, is_unnamed, row_text, tidy

_LABEL = re.compile(r"(?P<prefix>[^\d]*?)[ .=]?(?P<number>-?\d+([.,]\d+)?) ?(?P<suffix>[a-z]*)")
_SHORT_UNITS = {"y": "year", "yr": "year", "q": "quarter", "m": "month"}


def read_wide(
    cells: Table, name: str, steps_per_year: int | None, transposed: bool | None, day_first: bool | None
) -> Steps:
    """Read the `cells` of one series. Headers and labels are optional."""
    table = _under_header(cells)
    if any(map(is_scenario_header, table.columns)) and any(map(time_unit, table.columns)):
        steps = read_long(table, None, steps_per_year, day_first)
        if len(steps.series) > 1:
            raise ValueError(
                f"{table.source} is a long table of several series; give its path without a name"
            )
        return steps._replace(series=(name,), signed=[name] * len(steps.signed))
    label = _label_column(table)
    headers = [header for header in table.columns if header != label]
    if not headers:
        raise ValueError(f"{table.source} has labels and no values")
    numbers, extremes = table.measured_matrix(headers)
    signed = signed_series(table, {name: headers[1:] or headers})  # time 0 may hold a bare 0
    if transposed is None:
        transposed = _has_steps_in_rows(table, label, headers, numbers)
    if transposed:
        numbers, ids, labels = numbers.T, None, list(table.text(label)) if label else []
    else:
        ids, labels = _ids(table, label), [] if is_unnamed(headers[0]) else headers
    timeline = _timeline(
        table.source, labels, time_unit(label or "") if transposed else None, steps_per_year, day_first
    )

    def place(scenario: int, step: int, series: int) -> str:
        row, column = (step, scenario) if transposed else (scenario, step)
        return table.place(row, headers[column])

    return Steps(table.source, numbers[..., None], extremes, (name,), ids, timeline, signed, place)


def _under_header(cells: Table) -> Table:
    """The rows below any titles, named by their header if they have one."""
    if not all(map(is_unnamed, cells.columns)):
        return cells
    start = _first_row(cells)
    first = row_text(cells, start)
    if len(cells) > start + 1 and _is_header(cells.source, first):
        names = column_names([cell.removesuffix(".0") for cell in first], len(first))
        cells, start = replace(cells, cells=cells.cells.rename_columns(names)), start + 1
    return tidy(replace(cells, cells=cells.cells.slice(start), rows=cells.rows[start:]))


def _first_row(cells: Table) -> int:
    """The first row that is mostly values, or the row of words above it that is as wide as the table."""
    counts = filled_counts(cells)
    width = np.median(counts[len(counts) // 2 :][:HEAD_ROWS])
    head = range(min(len(cells), HEAD_ROWS))
    start = next((row for row in head if 2 * sum(map(is_value, row_text(cells, row))) > width), 0)
    if start and counts[start - 1] >= width - (cells.rows[start] == cells.rows[start - 1] + 1) > 1:
        return start - 1
    return start


def _is_header(source: str, row: Sequence[str]) -> bool:
    """Whether a row is mostly words, or counts steps, or holds dates."""
    cells = [cell for cell in row[1:] if cell]
    if is_scenario_header(row[0]) or time_unit(row[0]) or 2 * sum(map(is_value, cells)) < len(cells):
        return True
    if not all(map(_LABEL.fullmatch, cells)):
        return (
            month_numbers(source, cells, True) is not None or month_numbers(source, cells, False) is not None
        )
    numbers = _label_numbers(cells if len(cells) > 2 else row)
    if len(numbers) < 2 or 12 < numbers[0] < 1900:
        return False
    counts = any(np.allclose(np.diff(numbers), gap, atol=0.01) for gap in (1 / 12, 1 / 4, 1, 3, 12))
    return (counts and (len(numbers) > 2 or not row[0])) or month_numbers(source, cells, True) is not None


def _label_numbers(labels: Sequence[str]) -> Array:
    matches = filter(None, (_LABEL.fullmatch(name_key(label)) for label in labels))
    return np.array([float(match["number"].replace(",", ".")) for match in matches])


def _label_column(table: Table) -> str | None:
    """The column that names the rows, if there is one."""
    for header in table.columns:
        if is_scenario_header(header) or time_unit(header) or header.startswith("__index"):
            return header
    first = table.columns[0]
    if len(table.columns) > 1 and not is_unnamed(table.columns[1]):
        return (
            first
            if is_unnamed(first) or (not _LABEL.fullmatch(name_key(first)) and not is_value(first))
            else None
        )
    cells = table.take(np.arange(min(len(table), 100))).text(first)
    if 2 * sum(map(is_value, cells)) < len(cells) or month_numbers(table.source, cells, True) is not None:
        return first
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return None
    ids = table.numbers(first)
    if len(np.unique(ids)) < 0.9 * len(ids):
        return None  # the start value
    counts_up = (np.diff(np.sort(ids)) == 1).all()
    return first if counts_up or (table.numbers(table.columns[-1]) % 1).any() else None


def _ids(table: Table, label: str | None) -> Array | None:
    if label is None:
        return None
    numbers, names = scenario_ids(table, label)
    order = np.argsort(numbers, kind="stable")
    if (repeats := np.flatnonzero(np.diff(numbers[order]) == 0)).size:
        earlier, later = order[repeats[0]], order[repeats[0] + 1]
        raise ValueError(f"{table.place(later)}: this scenario is repeated from row {table.rows[earlier]}")
    return numbers if names is None else names[numbers]


def _has_steps_in_rows(table: Table, label: str | None, headers: Sequence[str], numbers: Array) -> bool:
    if label and (time_unit(label) or is_scenario_header(label)):
        return not is_scenario_header(label)
    if is_scenario_header(re.sub(r"[\s_]*\d+$", "", headers[0])):
        return True
    if label and month_numbers(table.source, table.take(np.arange(1)).text(label), True) is not None:
        return True
    return starts_in_first_row(numbers)


def starts_in_first_row(numbers: Array) -> bool:
    """Whether the common start value lies along the first row, and not down the first column."""
    return min(numbers.shape) > 2 and np.ptp(numbers[0]) == 0 < np.ptp(numbers[:, 0]) * np.ptp(numbers[1])


def _timeline(
    source: str, labels: Sequence[str], unit: str | None, steps_per_year: int | None, day_first: bool | None
) -> Timeline:
    if not labels:
        return Timeline(None, steps_per_year)
    if (months := month_numbers(source, labels, day_first)) is not None:
        return dated_timeline(source, months, steps_per_year)
    matches = [match for label in labels if (match := _LABEL.fullmatch(name_key(label)))]
    words = {match["prefix"].strip() + match["suffix"] for match in matches}
    if len(matches) < len(labels) or len(words) > 1:
        odd = next((label for label in labels if not _LABEL.fullmatch(name_key(label))), labels[-1])
        raise ValueError(f"{source}: {odd!r:.60} does not name a step, as 3, year 3 or month 3 would")
    times, word = _label_numbers(labels), words.pop()
    unit = (
        time_unit(word) or _SHORT_UNITS.get(word) or unit or ("year" if 1900 <= times[0] < 2200 else "step")
    )
    return numbered_timeline(source, unit, times, steps_per_year)
