"""What the text in a cell means: a name, a number in one of the usual spellings, or nothing."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbwm_gym.arrays import Array

MISSING_WORDS = ("", ".", "..", "-", "--", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "nd")
MISSING_CODES = (-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999)
FORMULA_START = r"\s*[=+\-@]|[\t\r]"

_SPELLING = r"^[+-]?((\d+|[1-9]\d{0,2}(G\d{3})+)(D\d*)?|D\d+)([eE][+-]?\d+)?$"
_WITH_POINT = _SPELLING.replace("G", "[, ]").replace("D", r"\.")
_WITH_COMMA = _SPELLING.replace("G", "[. ]").replace("D", ",")
_ORNAMENT = r"\s*([$€£¥%]|USD|EUR|GBP|CHF)\s*|^'"
_VALUE = re.compile(r"[-+\u2212(]?[\d.,]*\d[-\d.,:/'\sT)]*([eE][+-]?\d+)?")


class Numbers(NamedTuple):
    """A column's values, NaN where there is none, and the cells that could not be read."""

    values: Array
    unreadable: Array
    ambiguous: Array


def plain_name(cell: str) -> str:
    """A header without stray spaces, or the apostrophe that kept it from being a formula."""
    return " ".join(re.sub(f"^'(?={FORMULA_START})", "", cell).split())


def replace_matches(cells: pa.ChunkedArray, pattern: str, replacement: str) -> pa.ChunkedArray:
    """Most columns have no match, and looking for one is quicker than replacing."""
    if pc.any(pc.match_substring_regex(cells, pattern)).as_py():
        return pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def is_value(cell: str) -> bool:
    """Whether a cell holds a number, or a date in figures."""
    return _VALUE.fullmatch(re.sub(_ORNAMENT, "", cell)) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The one decimal mark that these cells prove, if there is one."""
    marks = set()
    for cell in cells:
        bare = re.sub(_ORNAMENT, "", cell)
        point, comma = re.match(_WITH_POINT, bare), re.match(_WITH_COMMA, bare)
        if bool(point) != bool(comma):
            marks.add("." if point else ",")
    return marks.pop() if len(marks) == 1 else None


def parse_numbers(cells: pa.ChunkedArray, decimal: str | None) -> Numbers:
    """Read trimmed text. `5%` is 0.05. Where the column proves no decimal mark, `decimal` settles `1,234`."""
    bare = cells
    for pattern, replacement in (
        (_ORNAMENT, ""),
        ("[\u2212\u2013]", "-"),
        ("[\u00a0\u202f\u2009'\u2019]", " "),
        (r"^\((.+)\)$|^([^-]+)-$", r"-\1\2"),  # accountants' negatives
    ):
        bare = replace_matches(bare, pattern, replacement)
    point, comma = _read(bare, _WITH_POINT, "[, ]"), _read(bare, _WITH_COMMA, "[. ]")
    no_point, no_comma = np.isnan(point), np.isnan(comma)
    proves_point, proves_comma = (no_comma & ~no_point).any(), (no_point & ~no_comma).any()
    if proves_point or proves_comma:
        decimal = None if proves_point and proves_comma else "." if proves_point else ","
    values = np.where(no_point | (~no_comma & (decimal == ",")), comma, point)
    values[pc.match_substring(cells, "%").to_numpy()] /= 100
    missing = pc.is_in(pc.utf8_lower(cells), pa.array(MISSING_WORDS)).to_numpy()
    ambiguous = ~no_point & ~no_comma & (point != comma) & (decimal is None)
    return Numbers(values, no_point & no_comma & ~missing, ambiguous)


def _read(cells: pa.ChunkedArray, spelling: str, grouping: str) -> Array:
    # Not if_else, which garbles sliced text in older pyarrow.
    fits, numbers = pc.match_substring_regex(cells, spelling), np.full(len(cells), np.nan)
    digits = pc.replace_substring(pc.replace_substring_regex(cells.filter(fits), grouping, ""), ",", ".")
    numbers[fits.fill_null(False).to_numpy()] = digits.cast(pa.float64()).to_numpy()
    return numbers
