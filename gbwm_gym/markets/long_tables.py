"""Long tables: a row for each scenario and step, and a column for each series."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbwm_gym.arrays import Array
from gbwm_gym.markets.columns import Columns, choose_columns, read_columns, signed_series
from gbwm_gym.markets.timelines import STEPS_BY_UNIT, Steps, dated_timeline, month_numbers, numbered_timeline
from gbwm_gym.sizes import MAX_SCENARIOS, check_size
from gbwm_gym.tables import Table, name_key

_SCENARIO = r"(scenario|scen|trial|simulation|sim|path|run)[ .]?(id|no\.?|number|#)?"
_TIME = r"(projection[ .]?)?(?P<unit>year|quarter|month|date|time|time ?step|step|period|t)s?"


def is_scenario_header(header: str) -> bool:
    return re.fullmatch(_SCENARIO, name_key(header)) is not None


def time_unit(header: str) -> str | None:
    """Such as `year` for `Projection.year`, or None if the header is not one of time."""
    match = re.fullmatch(_TIME, name_key(header))
    return match["unit"] if match else None


def scenario_ids(table: Table, header: str) -> tuple[Array, Array | None]:
    """A number for each row that sorts the scenarios, and their names by that number if they are text."""
    column = table.column(header)
    if column.null_count or (pa.types.is_string(column.type) and pc.any(pc.equal(column, "")).as_py()):
        raise ValueError(
            f"{table.place(int((table.text(header) == '').argmax()), header)}: the value is missing"
        )
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.int64()).to_numpy(), None
    labels = pc.unique(column)
    names = Table(table.source, pa.table({header: labels}), range(len(labels))).text(header)
    padded = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in names]  # s2 before s10
    order = np.lexsort(np.array([names, padded], dtype=str))
    return pc.index_in(column, labels.take(order)).to_numpy(), names[order]


def read_long(
    table: Table, columns: Columns | None, steps_per_year: int | None, day_first: bool | None
) -> Steps:
    scenario = next(filter(is_scenario_header, table.columns), None)
    clocks = {unit: header for header in reversed(table.columns) if (unit := time_unit(header))}
    if len(clocks) > 1:
        clocks.pop("t", None)  # then it is an asset
    if scenario is None or not clocks:
        raise ValueError(
            f"{table.source} has no column {'year' if scenario else 'scenario'!r}, as a long table has. "
            "Give a file with a row for each scenario as {NAME: PATH} (NAME=PATH)"
        )
    headers = choose_columns(table, columns, (scenario, *clocks.values()))
    ids, names = scenario_ids(table, scenario)
    unit, times = _times(table, clocks, day_first)
    table = replace(table, keys=(scenario, *clocks.values()))
    if _starts_blank(table, times, [first for first, *_ in headers.values()]):
        kept = np.flatnonzero(times != 0)
        table, ids, times = table.take(kept), ids[kept], times[kept]
    order, ids, times = _arrange(table, unit, ids, times, names)
    if unit == "date":
        timeline = dated_timeline(table.source, times, steps_per_year)
    else:
        timeline = numbered_timeline(table.source, unit, times, steps_per_year)
    numbers, extremes = read_columns(table, headers, allow_missing=False)
    numbers = (numbers if order is None else numbers[order]).reshape(len(ids), len(times), -1)

    def place(position: int, step: int, series: int) -> str:
        row = position * len(times) + step
        return table.place(row if order is None else order[row], list(headers)[series])

    labels, signed = ids if names is None else names, signed_series(table, headers)
    return Steps(table.source, numbers, extremes, tuple(headers), labels, timeline, signed, place)


def _times(table: Table, clocks: dict[str, str], day_first: bool | None) -> tuple[str, Array]:
    """Each row's time, and its unit. A month within a year is counted on from the first year."""
    if list(clocks) == ["date"]:
        labels = pc.unique(column := table.column(clocks["date"]))
        months = month_numbers(table.source, [str(label) for label in labels.to_pylist()], day_first)
        if months is None:
            raise ValueError(
                f"{table.source}: the column {clocks['date']!r} holds something other than dates"
            )
        return "date", months[pc.index_in(column, labels).to_numpy()]
    unit = next(
        unit for unit in ("month", "quarter", "year", *sorted(clocks, key="date".__eq__)) if unit in clocks
    )
    column = table.column(clocks[unit])
    whole = pa.types.is_integer(column.type) and not column.null_count
    times = column.to_numpy() if whole else table.numbers(clocks[unit])
    if unit in ("month", "quarter") and "year" in clocks and times.max() <= STEPS_BY_UNIT[unit]:
        times = times + STEPS_BY_UNIT[unit] * (table.numbers(clocks["year"]) - 1).clip(
            min=np.where(times, -np.inf, 0)
        )
    return unit, times


def _starts_blank(table: Table, times: Array, headers: list[str]) -> bool:
    """Whether there are rows for time 0 that hold nothing, since no return has been earned by then."""
    if times[0] != 0 and times.min() != 0:
        return False
    start = table.take(np.flatnonzero(times == 0))
    return len(start) < len(table) and bool(np.isnan(start.matrix(headers, allow_missing=True)).all())


def _arrange(
    table: Table, unit: str, ids: Array, times: Array, names: Array | None
) -> tuple[Array | None, Array, Array]:
    """The order that sorts the rows (None if they are sorted), and the distinct ids and times."""
    order = None
    if not (n_steps := _steps_if_sorted(ids, times)):
        order = np.lexsort((times, ids))
        ids, times = ids[order], times[order]
        if not (n_steps := _steps_if_sorted(ids, times)):
            raise ValueError(_irregularity(table, unit, order, ids, times, names))
    check_size("scenarios", len(ids) // n_steps, MAX_SCENARIOS)
    return order, ids[::n_steps].copy(), times[:n_steps].astype(float)


def _steps_if_sorted(ids: Array, times: Array) -> int:
    """The steps in each scenario, if all have the same ones and everything is in order; otherwise 0."""
    n_steps = int(np.searchsorted(ids, ids[0], side="right"))
    if not n_steps or len(ids) % n_steps:
        return 0
    ids, times = ids.reshape(-1, n_steps), times.reshape(-1, n_steps)
    ascending = (ids[1:, 0] > ids[:-1, 0]).all() and (times[0, 1:] > times[0, :-1]).all()
    return n_steps if ascending and (ids == ids[:, :1]).all() and (times == times[0]).all() else 0


def _irregularity(
    table: Table, unit: str, order: Array, ids: Array, times: Array, names: Array | None
) -> str:
    if (repeats := np.flatnonzero((ids[1:] == ids[:-1]) & (times[1:] == times[:-1]))).size:
        earlier, later = order[repeats[0]], order[repeats[0] + 1]
        return f"{table.place(later)}: this {unit} is repeated from row {table.rows[earlier]}"
    scenarios = np.unique(ids)
    distinct, counts = np.unique(times, return_counts=True)
    rarest = distinct[counts.argmin()]
    holders = times == rarest
    if 2 * counts.min() < len(scenarios):
        return f"{table.place(order[holders.argmax()])}: most scenarios are missing this {unit}"
    lacking = np.setdiff1d(scenarios, ids[holders])[0]
    when = f"{(rarest - 1) // 12}-{(rarest - 1) % 12 + 1:02}" if unit == "date" else f"{rarest:g}"
    return (
        f"{table.source}, scenario {lacking if names is None else names[lacking]}: {unit} {when} is missing"
    )
