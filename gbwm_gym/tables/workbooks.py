"""Sheets of Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from gbwm_gym.names import name_key
from gbwm_gym.sizes import MAX_SHEET_CELLS, MAX_UNPACKED_TABLE_BYTES, check_size
from gbwm_gym.tables.cells import decimal_mark, is_value
from gbwm_gym.tables.layout import HEAD_ROWS, column_names, find_header
from gbwm_gym.tables.table import Table


def read_sheet(path: Path, required: Sequence[str] | None, name: str | None) -> Table:
    try:
        if zipfile.is_zipfile(path):
            _check_unpacked_size(path)
        with CalamineWorkbook.from_path(path) as workbook:
            sheet = _choose(path, workbook, required or (), name)
            rows = sheet.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as a workbook: {error}") from None
    header = find_header([[_text(cell) for cell in row] for row in rows[:HEAD_ROWS]], required)
    body = rows[header + 1 :]
    names = column_names(
        [_text(cell) for cell in rows[header]] if header >= 0 else [], len(rows[0]) if rows else 0
    )
    columns = [_column([row[position] for row in body]) for position in range(len(names))]
    typed = (cell.strip() for cell in chain.from_iterable(body[:HEAD_ROWS]) if isinstance(cell, str))
    source = f"{path}, sheet {sheet.name!r}"
    return Table(
        source, pa.table(columns, names=names), range(header + 2, len(rows) + 1), decimal_mark(typed)
    )


def _choose(
    path: Path, workbook: CalamineWorkbook, required: Sequence[str], name: str | None
) -> CalamineSheet:
    """The named sheet, or the only one with a table of numbers."""
    names, load = workbook.sheet_names, partial(workbook.get_sheet_by_name, load_merged_cells=False)
    listed = ", ".join(map(repr, names))
    if name is not None:
        if not (matches := [known for known in names if name_key(known) == name_key(name)]):
            raise ValueError(f"{path} has no sheet {name!r}; it has {listed}")
        return load(matches[0])
    sheets = map(load, names)
    tables = list(islice((sheet for sheet in sheets if _holds_table(sheet, required)), 2))
    if len(tables) > 1:
        raise ValueError(f"{path} has several tables; choose with sheet (--sheet) among {listed}")
    if not tables and required:  # the error should then be about the table, not about a sheet of notes
        return _choose(path, workbook, (), None)
    return tables[0] if tables else load(names[0])


def _holds_table(sheet: CalamineSheet, required: Sequence[str]) -> bool:
    head = [[_text(cell) for cell in row] for row in sheet.to_python(nrows=HEAD_ROWS)]
    if required:
        return any(set(map(name_key, required)) <= set(map(name_key, row)) for row in head)
    return sum(sum(map(is_value, row)) > 1 for row in head) > 1


def _column(cells: list[Any]) -> pa.Array:
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    # A fourth decimal keeps a true number such as 1.125 from reading as thousands.
    texts = [
        _text(cell) + "0" * (type(cell) is float and len(str(cell).partition(".")[2]) == 3) for cell in cells
    ]
    return pa.array(texts, pa.string())


def _text(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _check_unpacked_size(path: Path) -> None:
    """A sheet is held as a full rectangle, so one stray cell far away can cost more memory than there is."""
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        check_size(f"bytes in {path} once unpacked", unpacked, MAX_UNPACKED_TABLE_BYTES)
        for name in archive.namelist():
            if "worksheets/" not in name or not name.endswith(".xml"):
                continue
            height = width = 0
            with archive.open(name) as sheet:
                while chunk := sheet.read(2**22):
                    height = max([height, *map(int, re.findall(rb'row r="(\d+)', chunk))])
                    width = max([width, *map(_column_number, set(re.findall(rb' r="([A-Z]{1,3})\d', chunk)))])
                    check_size(f"cells in a sheet of {path}", height * width, MAX_SHEET_CELLS)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
