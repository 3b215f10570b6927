"""Scenario files as they come, turned into yearly returns. docs/files.md describes the layouts."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias, cast

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.files import PathLike
from gbwm_gym.markets.array_files import ARRAY_SUFFIXES, load_arrays, read_array
from gbwm_gym.markets.columns import Columns, series_name
from gbwm_gym.markets.long_tables import read_long
from gbwm_gym.markets.scenarios import Scenarios
from gbwm_gym.markets.timelines import Steps, looks_yearly, to_years
from gbwm_gym.markets.units import Values, impossible, settle_units
from gbwm_gym.markets.wide_tables import read_wide
from gbwm_gym.tables import Table, read_cells, read_table
from gbwm_gym.tables.layout import tidy

Source: TypeAlias = PathLike | Array


def read_scenarios(
    source: Source | Mapping[str, Source],
    values: Values = None,
    steps_per_year: int | None = None,
    sheet: str | Mapping[str, str] | None = None,
    *,
    columns: Columns | None = None,
    series: Sequence[str] | None = None,
    rows: Mapping[str, tuple[int, int]] | None = None,
    transposed: bool | None = None,
    day_first: bool | None = None,
) -> Scenarios:
    """Read a long table or an array, or a mapping from series name to a wide file or an array.

    Args:
        values: `returns`, `percent`, `levels` or `factors`, for all series or for each by name.
        steps_per_year: 1, 4 or 12, say, where no label tells.
        sheet: a workbook's sheet, or the sheet of each series.
        columns: the header of each series in a long table; a list of headers is summed.
        series: the names along the last axis of an array `(n_scenarios, n_steps, n_series)`.
        rows: the first and last row of each series, where wide tables are stacked in one file.
        transposed: whether wide tables and arrays have a row for each step, not for each scenario.
        day_first: whether the date 01/02/2030 is in February.
    """
    if steps_per_year is not None and (steps_per_year < 1 or steps_per_year % 1):
        raise ValueError(f"steps_per_year must be a whole number from 1, not {steps_per_year}")
    steps_per_year = int(steps_per_year) if steps_per_year else None
    sheets, rows = dict(sheet) if isinstance(sheet, Mapping) else {}, rows or {}
    only_sheet = None if isinstance(sheet, Mapping) else sheet
    if not isinstance(source, Mapping) and (sheets or rows):
        source = dict.fromkeys([*sheets, *rows], source)
    if columns and (isinstance(source, Mapping) or _is_array(source)):
        raise ValueError("columns (--column) chooses among the columns of one long table")
    if series and not _is_array(source):
        raise ValueError("series (--series) names the last axis of one array")
    if not isinstance(source, Mapping):
        if _is_array(source):
            return _combine(_read_arrays(source, series, steps_per_year, transposed), values)
        table = read_table(cast(PathLike, source), sheet=only_sheet)
        return _combine([read_long(table, columns, steps_per_year, day_first)], values)

    if strays := [name for name in (*sheets, *rows) if name not in source]:
        raise ValueError(f"there is no file for {strays[0]!r}, only for {', '.join(source)}")
    cells_of, parts = lru_cache(1)(read_cells), []
    for name, file in source.items():
        if _is_array(file):
            parts += _read_arrays(file, [name], steps_per_year, transposed)
        else:
            cells = _between(
                cells_of(Path(cast(PathLike, file)), sheets.get(name, only_sheet)), rows.get(name)
            )
            parts.append(read_wide(cells, series_name(name), steps_per_year, transposed, day_first))
    return _combine(parts, values)


def _is_array(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        return Path(source).suffix.lower() in ARRAY_SUFFIXES
    return isinstance(source, np.ndarray)


def _read_arrays(
    source: Source, series: Sequence[str] | None, steps_per_year: int | None, transposed: bool | None
) -> list[Steps]:
    if isinstance(source, np.ndarray):
        return [read_array("the array", source, series or (), steps_per_year, transposed)]
    arrays = load_arrays(Path(source))
    if series and len(arrays) > 1:
        raise ValueError(f"{source} holds the series {', '.join(arrays)}; give its path without a name")
    return [
        read_array(str(source), arrays[name], series or [name], steps_per_year, transposed) for name in arrays
    ]


def _between(cells: Table, rows: tuple[int, int] | None) -> Table:
    if rows is None:
        return cells
    numbers = np.asarray(cells.rows)
    if not 1 <= rows[0] <= rows[1] <= numbers[-1]:
        raise ValueError(f"{cells.source} has {numbers[-1]} rows, so not rows {rows[0]} to {rows[1]}")
    return tidy(cells.take(np.flatnonzero((numbers >= rows[0]) & (numbers <= rows[1]))))


def _combine(parts: Sequence[Steps], values: Values) -> Scenarios:
    """Settle the units and the length of a step, for which the files are evidence for each other."""
    if not parts:
        raise ValueError("there are no series to read")
    source = ", ".join(dict.fromkeys(part.source for part in parts))
    numbers = {name: part.numbers[..., index] for part in parts for index, name in enumerate(part.series)}
    signed = [name for part in parts for name in part.signed]
    kinds = settle_units(
        source, numbers, values, min(part.timeline.steps_per_year or 1 for part in parts), signed
    )
    for part in parts:
        _check_possible(part, kinds)
    unlabelled = [part for part in parts if not part.timeline.steps_per_year]
    if unlabelled and not any(
        looks_yearly(numbers[name], kinds[name]) for part in unlabelled for name in part.series
    ):
        raise ValueError(
            f"{unlabelled[0].source}: its {unlabelled[0].numbers.shape[1]} steps may be months, quarters or "
            "years; set steps_per_year (--steps-per-year) to 12, 4 or 1"
        )
    yearly = [
        to_years(part, [kinds[name] for name in part.series], part.timeline.steps_per_year or 1)
        for part in parts
    ]
    shapes = [(len(returns), returns.shape[1] - n_past, n_past) for returns, n_past in yearly]
    for part, shape in zip(parts, shapes, strict=True):
        if shape != shapes[0]:
            counts = "{} has {} scenarios of {} years and {} past years".format
            raise ValueError(f"{counts(parts[0].source, *shapes[0])}, but {counts(part.source, *shape)}")
    series = tuple(name for part in parts for name in part.series)
    returns, ids = _align(parts, [returns for returns, _ in yearly])
    as_read = set(kinds.values()) == {"returns"} and all(part.timeline.steps_per_year == 1 for part in parts)
    checked = as_read and all(part.extremes[0] > -1 for part in parts)
    return Scenarios(returns, series, shapes[0][2], ids, checked)


def _check_possible(part: Steps, kinds: Mapping[str, str]) -> None:
    for position, name in enumerate(part.series):
        if impossible(part.extremes, kinds[name]) and (
            fault := impossible(part.numbers[..., position], kinds[name])
        ):
            scenario, step = divmod(fault[0], part.numbers.shape[1])
            raise ValueError(f"{part.place(scenario, step, position)}: {fault[1]}")


def _align(parts: Sequence[Steps], yearly: Sequence[Array]) -> tuple[Array, Array]:
    """One array, whose scenarios are matched by label among the files that have labels, else by position."""
    ids = next((part.ids for part in parts if part.ids is not None), np.arange(1, len(yearly[0]) + 1))
    aligned = []
    for part, returns in zip(parts, yearly, strict=True):
        if part.ids is not None and not np.array_equal(part.ids, ids):
            positions = {label: position for position, label in enumerate(part.ids)}
            if absent := [label for label in ids if label not in positions]:
                raise ValueError(f"{part.source}: scenario {absent[0]} is missing")
            returns = returns[[positions[label] for label in ids]]
        aligned.append(returns)
    returns = aligned[0] if len(aligned) == 1 else np.concatenate(aligned, axis=2)
    if ids.dtype.kind == "i" and (np.diff(ids) < 0).any():
        return returns[np.argsort(ids)], np.sort(ids)
    return returns, ids
