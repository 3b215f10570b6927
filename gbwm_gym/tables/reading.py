"""Reading a table from any of the file formats."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gbwm_gym.files import PathLike
from gbwm_gym.sizes import MAX_UNPACKED_TABLE_BYTES, check_size
from gbwm_gym.tables.delimited import read_delimited
from gbwm_gym.tables.layout import column_names, tidy
from gbwm_gym.tables.table import Table

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(path: PathLike, required: Sequence[str] = (), sheet: str | None = None) -> Table:
    """Read a CSV file, a workbook's sheet or a Parquet file that has a header and at least one row.

    Args:
        required: columns that must be there. They also tell the header from the titles above it.
        sheet: needed only where a workbook has several tables.
    """
    table = _read(Path(path), required, sheet)
    for name in required:
        table.column(name)
    return table


def read_cells(path: PathLike, sheet: str | None = None) -> Table:
    """Read every row that is not empty, taking none for a header. A Parquet file keeps its column names."""
    return _read(Path(path), None, sheet)


def _read(path: Path, required: Sequence[str] | None, sheet: str | None) -> Table:
    check_size(f"bytes in {path}", path.stat().st_size, MAX_UNPACKED_TABLE_BYTES)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        from gbwm_gym.tables.workbooks import read_sheet

        table = tidy(read_sheet(path, required, sheet))
    elif sheet is not None:
        raise ValueError(f"{path} is not a workbook, so it has no sheet {sheet!r}")
    elif path.suffix.lower() in PARQUET_SUFFIXES:
        table = _read_parquet(path)
    else:
        table = tidy(read_delimited(path, required))
    if not len(table):
        raise ValueError(f"{table.source} has no rows of data")
    return table


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet as pq

    try:
        about = pq.read_metadata(path)
        groups = [about.row_group(index) for index in range(about.num_row_groups)]
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
        unpacked = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)
        check_size(f"bytes in {path} once unpacked", unpacked, MAX_UNPACKED_TABLE_BYTES)
        texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
        with pq.ParquetFile(path, metadata=about, read_dictionary=list(texts), pre_buffer=False) as file:
            cells = file.read()
        unpacked += sum(_text_bytes(chunk) for column in cells.columns for chunk in column.chunks)
        check_size(f"bytes in {path} once unpacked", unpacked, MAX_UNPACKED_TABLE_BYTES)
        cells = cells.rename_columns(column_names(cells.column_names, cells.num_columns))
        return tidy(Table(str(path), cells, range(1, len(cells) + 1)))
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as a Parquet table: {error}") from None


def _text_bytes(cells: pa.Array) -> int:
    """A text is stored once, however many rows repeat it."""
    if not pa.types.is_dictionary(cells.type):
        return 0
    return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
