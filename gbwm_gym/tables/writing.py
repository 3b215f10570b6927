"""Writing a table in which users' text stays text."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.csv

from gbwm_gym.files import PathLike, atomic_path
from gbwm_gym.tables.cells import FORMULA_START, replace_matches
from gbwm_gym.tables.reading import PARQUET_SUFFIXES

if TYPE_CHECKING:
    import pandas as pd


def check_table_suffix(path: PathLike) -> None:
    """Refuse, before any long work, a name that `write_table` would refuse."""
    if Path(path).suffix.lower() not in (".csv", *PARQUET_SUFFIXES):
        raise ValueError(f"cannot write {path}: the name must end in .csv or .parquet")


def write_table(frame: pd.DataFrame | pa.Table, path: PathLike) -> None:
    """Write the columns, without any index, as CSV or Parquet by the suffix, atomically.

    In CSV, text that would run as a formula gets a leading apostrophe, which `read_table` drops.
    """
    check_table_suffix(path)
    table = frame if isinstance(frame, pa.Table) else pa.Table.from_pandas(frame, preserve_index=False)
    with atomic_path(path) as scratch:
        if Path(path).suffix.lower() == ".csv":
            names = _as_text(pa.array(table.column_names)).to_pylist()
            pyarrow.csv.write_csv(
                pa.table([_as_text(column) for column in table.columns], names=names), scratch
            )
        else:
            import pyarrow.parquet as pq

            pq.write_table(table, scratch, use_dictionary=False)


def _as_text(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells
    return replace_matches(cells.cast(pa.string()), f"^({FORMULA_START})", r"'\1")
