"""Which columns of a table make which series."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets.scenarios import INFLATION
from gbwm_gym.sizes import MAX_ASSETS
from gbwm_gym.tables import Table, name_key
from gbwm_gym.tables.layout import is_unnamed

Columns: TypeAlias = Mapping[str, str | Sequence[str]]  # by series name, a header or several to sum


def series_name(name: str) -> str:
    """Assets keep their spelling; inflation has only one."""
    return INFLATION if name_key(name) == INFLATION else name.strip()


def choose_columns(table: Table, columns: Columns | None, keys: Collection[str]) -> dict[str, list[str]]:
    """The headers behind each series: as given, or else every named column but `keys` and remarks."""
    if columns is None:
        columns = {
            name: name
            for name in table.columns
            if not (name in keys or is_unnamed(name) or table.is_words(name))
        }
    if not columns:
        raise ValueError(f"{table.source} has no series: it needs a header row that names them")
    if len(columns) > MAX_ASSETS + 1:
        raise ValueError(
            f"{table.source} has {len(columns):,} series, and the limit is {MAX_ASSETS} assets; "
            "choose with columns (--column NAME=HEADER)"
        )
    return {
        series_name(name): [given] if isinstance(given, str) else list(given)
        for name, given in columns.items()
    }


def read_columns(table: Table, headers: Mapping[str, list[str]], allow_missing: bool) -> tuple[Array, Array]:
    """The numbers, `(n_rows, n_series)`, and the lowest and highest of them."""
    numbers, extremes = table.measured_matrix([first for first, *_ in headers.values()], allow_missing)
    for position, (_, *added) in enumerate(headers.values()):
        if added:
            numbers[:, position] += table.matrix(added, allow_missing).sum(axis=1)
            extremes = np.array([numbers.min(), numbers.max()])
    return numbers, extremes


def signed_series(table: Table, headers: Mapping[str, Sequence[str]]) -> list[str]:
    """The series whose cells have % signs."""
    signs = {name: set(map(table.has_percent_signs, columns)) for name, columns in headers.items()}
    if mixed := [name for name in signs if len(signs[name]) > 1]:
        raise ValueError(f"{table.source}, {mixed[0]}: only some of its columns have % signs")
    return [name for name in signs if True in signs[name]]
