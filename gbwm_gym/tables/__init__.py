"""One tolerant reader, and one safe writer, for every table. See docs/files.md."""

from gbwm_gym.names import name_key
from gbwm_gym.tables.reading import read_cells, read_table
from gbwm_gym.tables.table import Table
from gbwm_gym.tables.writing import check_table_suffix, write_table

__all__ = ["Table", "check_table_suffix", "name_key", "read_cells", "read_table", "write_table"]
