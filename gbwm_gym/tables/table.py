"""A table that has been read, whose errors name the file, the row and the column."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbwm_gym.arrays import Array
from gbwm_gym.names import name_key
from gbwm_gym.tables.cells import FORMULA_START, MISSING_CODES, MISSING_WORDS, parse_numbers, replace_matches

_BLOCK_ROWS = 65536  # a block of a matrix stays in the cache while it is filled and checked


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are found by name, whatever the letter case and stray spaces. Rows count from 0.

    Attributes:
        source: the file, and the sheet if any, for messages.
        cells: numbers, or trimmed text.
        rows: the number that a spreadsheet would show beside each row.
        decimal: the file's decimal mark, if known.
        keys: columns that identify a row in messages.
    """

    source: str
    cells: pa.Table
    rows: Array | range
    decimal: str | None = "."
    keys: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> tuple[str, ...]:
        """The headers as written. A column without one is called `column 1`, `column 2`..."""
        return tuple(self.cells.column_names)

    def has(self, name: str) -> bool:
        return name_key(name) in self._positions

    def find(self, *names: str) -> str | None:
        """The header that matches the earliest of these names."""
        return next((self.columns[self._positions[name_key(n)][0]] for n in names if self.has(n)), None)

    def place(self, row: int, name: str | None = None) -> str:
        """Such as `clients.csv, row 7, wealth`."""
        keys = (f"{key} {self.column(key)[int(row)].as_py()}".removesuffix(".0") for key in self.keys)
        return ", ".join([self.source, f"row {self.rows[row]}", *keys, *([] if name is None else [name])])

    def take(self, positions: Array) -> Self:
        """The rows at these positions."""
        return replace(self, cells=self.cells.take(positions), rows=np.asarray(self.rows)[positions])

    def text(self, name: str) -> Array:
        """Strings, `(n_rows,)`, as written: `007` stays `007`. An empty cell gives an empty string."""
        cells = self.column(name).cast(pa.string()).fill_null("")
        return replace_matches(cells, f"^'({FORMULA_START})", r"\1").to_numpy()

    def numbers(self, name: str, allow_missing: bool = False) -> Array:
        """Finite floats, `(n_rows,)`. A gap or a code such as -99.99 is refused, or is NaN if allowed."""
        return self.matrix([name], allow_missing)[:, 0]

    def matrix(self, names: Sequence[str], allow_missing: bool = False) -> Array:
        """The `numbers` of several columns, `(n_rows, n_names)`."""
        return self.measured_matrix(names, allow_missing)[0]

    def measured_matrix(self, names: Sequence[str], allow_missing: bool = False) -> tuple[Array, Array]:
        """The `matrix`, and its lowest and highest value (NaN with gaps), which cost little on the way."""
        # Arrow's pool has memory at hand from the reading, which is quicker than fresh pages.
        matrix = np.ndarray((len(self), len(names)), float, pa.allocate_buffer(8 * len(self) * len(names)))
        batches = pa.table([self._numeric(name) for name in names], names=list(names)).to_batches(_BLOCK_ROWS)

        def fill(batch: pa.RecordBatch, start: int) -> tuple[float, float]:
            block = matrix[start : start + len(batch)]
            for position, column in enumerate(batch.columns):
                block[:, position] = column.to_numpy(zero_copy_only=False)
            low, high = block.min(initial=np.inf), block.max(initial=-np.inf)
            if not (low > max(MISSING_CODES) and high < np.inf):
                self._check_gaps(block, start, names, allow_missing)
            return low, high

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            ranges = np.array(
                [(np.inf, -np.inf), *pool.map(fill, batches, accumulate([0, *map(len, batches)]))]
            )
        return matrix, np.array([ranges[:, 0].min(), ranges[:, 1].max()])

    def has_percent_signs(self, name: str) -> bool:
        """Whether the cells are such as `5%`, which `numbers` gives as 0.05."""
        column = self.column(name)
        return pa.types.is_string(column.type) and bool(pc.any(pc.match_substring(column, "%")).as_py())

    def is_words(self, name: str) -> bool:
        """Whether a column holds words and not one figure, as remarks do."""
        column = self.column(name)
        if not pa.types.is_string(column.type) or pc.any(pc.match_substring_regex(column, r"\d|^#")).as_py():
            return False
        return not pc.all(pc.is_in(pc.utf8_lower(column), pa.array(MISSING_WORDS))).as_py()

    def column(self, name: str) -> pa.ChunkedArray:
        positions = self._positions.get(name_key(name), [])
        if len(positions) > 1:
            raise ValueError(f"{self.source}: {len(positions)} columns are called {name!r}")
        if not positions:
            nearest = get_close_matches(name_key(name), self._positions, n=1)
            listed = ", ".join(self.columns[:12]) + ("..." if len(self.columns) > 12 else "")
            hint = f"did you mean {self.find(*nearest)!r}?" if nearest else f"it has {listed}"
            raise ValueError(f"{self.source} has no column {name!r}; {hint}")
        return self.cells.column(positions[0])

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.columns):
            positions.setdefault(name_key(name), []).append(position)
        return positions

    def _numeric(self, name: str) -> pa.ChunkedArray | Array:
        column = self.column(name)
        if not pa.types.is_string(column.type):
            return column
        if self.decimal == "." or not pc.any(pc.match_substring(column, ".")).as_py():
            with suppress(pa.ArrowInvalid):
                return column.cast(pa.float64())
        parsed = parse_numbers(column, self.decimal)
        for cells, cause in (
            (parsed.unreadable, "is not a number"),
            (
                parsed.ambiguous,
                "may have a decimal mark or a thousands separator; save it without the latter",
            ),
        ):
            if cells.any():
                row = int(cells.argmax())
                raise ValueError(f"{self.place(row, name)}: {column[row].as_py()!r:.60} {cause}")
        if self.has_percent_signs(name):
            unsigned = ~pc.match_substring(column, "%").to_numpy() & (np.abs(parsed.values) > 0)
            if (unsigned := unsigned & ~np.isin(parsed.values, MISSING_CODES)).any():
                place = self.place(int(unsigned.argmax()), name)
                raise ValueError(f"{place}: the cell has no % sign, and others in its column have")
            parsed.values[np.isin((100 * parsed.values).round(6), MISSING_CODES)] = np.nan
        return parsed.values

    def _check_gaps(self, block: Array, start: int, names: Sequence[str], allow_missing: bool) -> None:
        codes = np.isin(block.round(4), MISSING_CODES)
        bad = np.isinf(block) if allow_missing else codes | ~np.isfinite(block)
        if bad.any():
            row, position = map(int, np.unravel_index(bad.argmax(), bad.shape))
            value = block[row, position]
            cause = (
                f"{value:g} is a code for a missing value"
                if codes[row, position]
                else "the value is infinite"
            )
            if np.isnan(value):
                cause = "the value is missing (empty or NaN)"
            raise ValueError(f"{self.place(start + row, names[position])}: {cause}")
        block[codes] = np.nan
