"""CSV files, whatever their separator and decimal mark."""

import csv
import re
from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from gbwm_gym.tables.cells import decimal_mark, is_value
from gbwm_gym.tables.layout import HEAD_ROWS, column_names, find_header
from gbwm_gym.tables.table import Table

_HEAD_CHARACTERS = 2**22
_SAMPLED_COLUMNS = 50
_LARGE_BYTES = 2**25


class _Layout(NamedTuple):
    separator: str
    decimal: str | None
    names: list[str]
    n_skipped: int  # the rows above the data, the header included
    sample: list[list[str]]  # the first rows of data


def read_delimited(path: Path, required: Sequence[str] | None) -> Table:
    try:
        with path.open(encoding="utf-8-sig") as file:
            layout = _layout(path, file.read(_HEAD_CHARACTERS), required)
        try:
            cells = _read_regular(path, layout)
        except pa.ArrowInvalid:
            cells = _read_irregular(path, layout)
    except UnicodeDecodeError:
        raise ValueError(
            f"{path} is not UTF-8 text: save it as 'CSV UTF-8', or give an Excel or Parquet file"
        ) from None
    first = layout.n_skipped + 1
    return Table(
        str(path), cells.rename_columns(layout.names), range(first, first + len(cells)), layout.decimal
    )


def _read_regular(path: Path, layout: _Layout) -> pa.Table:
    """The fast path, for rows of one length. Columns of fractions are parsed as they are read."""
    types = {str(position): pa.string() for position in range(len(layout.names))}
    if layout.decimal:
        # A label such as 12.10 must stay text, which is affordable unless the file is large.
        decimals = 1 if path.stat().st_size > _LARGE_BYTES else 4
        fraction = re.compile(rf"-?\d*[{layout.decimal}]\d{{{decimals},}}([eE][-+]?\d+)?")
        for position, cells in enumerate(zip_longest(*layout.sample[:10], fillvalue="")):
            if any(map(fraction.fullmatch, cells)) and all(map(is_value, filter(None, cells))):
                types[str(position)] = pa.float64()
    block_size = max(2**20, 2**14 * len(types))
    return pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(skip_rows=layout.n_skipped, column_names=list(types), block_size=block_size),
        pyarrow.csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=types, decimal_point=layout.decimal or "."),
    )


def _read_irregular(path: Path, layout: _Layout) -> pa.Table:
    """For short rows, such as notes, and for words among fractions, both of which Arrow refuses."""
    import pandas as pd

    try:
        frame = pd.read_csv(
            path,
            encoding="utf-8-sig",
            compression=None,
            sep=layout.separator,
            names=range(len(layout.names)),
            dtype="string[pyarrow]",
            na_filter=False,
            skip_blank_lines=False,
        )
    except pd.errors.ParserError as error:
        raise ValueError(f"{path}: {str(error).split('C error: ')[-1].strip()}") from None
    return pa.Table.from_pandas(frame, preserve_index=False).slice(layout.n_skipped)


def _layout(path: Path, start: str, required: Sequence[str] | None) -> _Layout:
    if "\0" in start:
        raise ValueError(f"{path} is not a table: give a CSV, Excel (.xlsx, .xls) or Parquet (.parquet) file")
    lines = [f"{line}\n" for line in start.split("\n", HEAD_ROWS)[:HEAD_ROWS]]
    separator = _separator(lines)
    try:
        head = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator)]
    except csv.Error as error:
        raise ValueError(f"{path} is not a table: {error}") from None
    header = find_header(head, required)
    names = column_names(head[header] if header >= 0 else [], max([1, *map(len, head)]))
    sample = head[header + 1 :]
    for number, row in enumerate(sample, start=header + 2):
        if header >= 0 and any(row[len(head[header]) :]):
            raise ValueError(
                f"{path}, row {number}: there are more cells than headers; is a {separator!r} out of place?"
            )
    decimal = decimal_mark(chain.from_iterable(row[:_SAMPLED_COLUMNS] for row in sample))
    return _Layout(separator, decimal or ("." if separator == "," else None), names, header + 1, sample)


def _separator(lines: Sequence[str]) -> str:
    """Commas also occur within numbers, so any other separator that most rows have comes first."""
    unquoted = [re.sub('"[^"]*"', "", line) for line in lines if line.strip()]
    with_figures = [line for line in unquoted if re.search(r"\d", line)] or unquoted
    last_half = with_figures[len(with_figures) // 2 :]  # below any titles
    for separator in ";\t|":
        if 2 * sum(separator in line for line in last_half) >= max(1, len(last_half)):
            return separator
    return ","
