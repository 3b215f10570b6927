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
    """The headers behind each series: as given, or else every named column but the `keys`."""
    if columns is None:
        columns = {name: name for name in table.columns if name not in keys and not is_unnamed(name)}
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


def read_columns(
    table: Table, headers: Mapping[str, list[str]], allow_missing: bool
) -> tuple[Array, set[str]]:
    """The numbers, `(n_rows, n_series)`, and the series whose cells have % signs."""
    numbers = table.matrix([first for first, *_ in headers.values()], allow_missing)
    signed = set()
    for position, (name, summed) in enumerate(headers.items()):
        if len(summed) > 1:
            numbers[:, position] += np.sum(table.matrix(summed[1:], allow_missing), axis=1)
        signs = {table.has_percent_signs(header) for header in summed}
        if len(signs) > 1:
            raise ValueError(f"{table.source}, {name}: only some of the summed columns have % signs")
        if True in signs:
            signed.add(name)
    return numbers, signed
