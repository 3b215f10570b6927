"""Finding the table among titles, notes and empty rows."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbwm_gym.arrays import Array
from gbwm_gym.names import name_key
from gbwm_gym.tables.cells import is_value, plain_name
from gbwm_gym.tables.table import Table

HEAD_ROWS = 100  # how far down a header may be
_SURE_HEADERS = {"scenario", "year", "date"}  # beside these, a number such as 2040 is a name
_NOTE = re.compile(r"#.*|(sources?|notes?)\b.*", re.IGNORECASE)
_SUMMARY = re.compile(r"((grand )?totals?|sum|average|mean|sources?|notes?):?", re.IGNORECASE)
_UNIT = re.compile(r"[(\[]?(|-|[%$€£]|usd|eur|gbp|chf|percent|fraction|years?)[)\]]?", re.IGNORECASE)


def find_header(head: Sequence[Sequence[str]], required: Sequence[str] | None) -> int:
    """The position of the header among the first rows, or -1. With `required=None` there is no header."""
    if required is None:
        return -1
    wanted = {name_key(name) for name in required}
    filled = [(position, [cell for cell in row if cell]) for position, row in enumerate(head) if any(row)]
    has_values = [any(map(is_value, cells)) for _, cells in filled] + [False]
    best, header = (0, 0, False), -1
    for index, (position, cells) in enumerate(filled):
        names = {name_key(cell) for cell in cells}
        merit = (len(wanted & names), len(names), has_values[index + 1])
        if (merit[0] or names & _SURE_HEADERS or not has_values[index]) and merit > best:
            # A header that is repeated further down starts no new table.
            best, header = merit, header if header >= 0 and head[header] == head[position] else position
    return header


def column_names(header: Sequence[str], width: int) -> list[str]:
    cells = [*header[:width], *[""] * (width - len(header))]
    return [plain_name(cell) or f"column {number}" for number, cell in enumerate(cells, start=1)]


def is_unnamed(name: str) -> bool:
    """Whether a column had no header, or only the one that pandas gives an index."""
    return re.fullmatch(r"column \d+|Unnamed: \d+|__index_level_\d+__", name) is not None


def tidy(table: Table) -> Table:
    """Drop stray spaces, empty rows, empty unnamed columns, repeated headers, units and footers."""
    columns = [_plain(column) for column in table.cells.columns]
    kept = [
        (name, column)
        for name, column in zip(table.columns, columns, strict=True)
        if not is_unnamed(name) or pc.any(_is_filled(column)).as_py()
    ]
    table = replace(table, cells=pa.table([column for _, column in kept], names=[name for name, _ in kept]))
    if not kept:
        return replace(table, rows=range(0))
    if all(pa.types.is_string(column.type) or column.null_count for _, column in kept):
        n_filled = filled_counts(table)
        repeats = [pc.equal(cells, name).to_numpy() for name, cells in kept if pa.types.is_string(cells.type)]
        keep = (n_filled > 0) & (np.sum(repeats, axis=0) < len(kept))
        table = table if keep.all() else table.take(np.flatnonzero(keep))
    end = len(table)
    while end > max(1, len(table) - HEAD_ROWS) and _is_footer(table, end - 1):
        end -= 1
    start = int(end > 1 and all(map(_UNIT.fullmatch, row_text(table, 0))))
    return replace(table, cells=table.cells[start:end], rows=table.rows[start:end])


def filled_counts(table: Table) -> Array:
    """How many cells of each row hold something."""
    counts = np.zeros(len(table), dtype=np.int32)
    for column in table.cells.columns:
        counts += _is_filled(column).to_numpy()
    return counts


def row_text(table: Table, row: int) -> list[str]:
    cells = (column[row].as_py() for column in table.cells.columns)
    return ["" if cell is None else str(cell) for cell in cells]


def _is_footer(table: Table, row: int) -> bool:
    cells = [cell for cell in row_text(table, row) if cell]
    if _SUMMARY.fullmatch(cells[0]) or (len(cells) == 1 and _NOTE.fullmatch(cells[0])):
        return True
    # A lone cell straight under the data may be a record that lacks its values, so that one stays.
    if len(cells) > 1 or len(table.columns) == 1 or is_value(cells[0]) or cells[0].isalnum():
        return False
    return bool(table.rows[row] > table.rows[row - 1] + 1) or (row > 1 and _is_footer(table, row - 1))


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column
    return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))


def _is_filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.not_equal(column, "") if pa.types.is_string(column.type) else column.is_valid()
