"""Which columns of a table make which series."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets.scenarios import INFLATION
from gbwm_gym.sizes import MAX_ASSETS
from gbwm_gym.tables import Table, name_key
from gbwm_gym.tables.layout import is_unnamed

Columns: TypeAlias = Mapping[str, str | Sequence[str]]  # by series name, a header or several to sum
_OPTION = "columns (--column NAME=HEADER)"
_INFLATION = re.compile(rf"{INFLATION}( rate)? ?[(\[]?%?[)\]]?")
_NOT_A_RETURN = re.compile(
    r"-rf$|\bexcess\b|premium \(|risk premium|^(open|close|volume)$|(?<!high.)\byield$|\bspot rate$"
)


def series_name(name: str) -> str:
    """Assets keep their spelling; inflation has only one."""
    return INFLATION if _INFLATION.fullmatch(name_key(name)) else name.strip()


def choose_columns(table: Table, columns: Columns | None, keys: Collection[str]) -> dict[str, list[str]]:
    """The headers behind each series: as given, or else every named column but `keys` and remarks."""
    if columns is None:
        columns = {
            name: name
            for name in table.columns
            if not (name in keys or is_unnamed(name) or table.is_words(name))
        }
        _refuse_other_figures(table, columns)
    if not columns:
        raise ValueError(f"{table.source} has no series: it needs a header row that names them")
    if len(columns) > MAX_ASSETS + 1:
        raise ValueError(
            f"{table.source} has {len(columns):,} series, and the limit is {MAX_ASSETS} assets; "
            f"choose with {_OPTION}"
        )
    headers = {
        series_name(name): [given] if isinstance(given, str) else list(given)
        for name, given in columns.items()
    }
    if len(headers) < len(columns):
        raise ValueError(f"{table.source}: two columns make the same series; choose with {_OPTION}")
    return headers


def _refuse_other_figures(table: Table, names: Collection[str]) -> None:
    """Yields, excess returns and the two parts of a return look like returns, so only names can tell."""
    for name in names:
        key = name_key(name)
        is_part = key.endswith(" price") and table.has(key.removesuffix("price") + "income")
        if is_part or _NOT_A_RETURN.search(key):
            raise ValueError(
                f"{table.source}: {name!r} is not an asset's total return or price with dividends; "
                f"name the series to read with {_OPTION}, where several headers for one name are summed"
            )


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
