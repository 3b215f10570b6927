"""NumPy arrays of scenarios, in memory or in `.npy` and `.npz` files."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets.columns import series_name
from gbwm_gym.markets.timelines import Steps, Timeline
from gbwm_gym.markets.wide_tables import starts_in_first_row
from gbwm_gym.sizes import MAX_UNPACKED_TABLE_BYTES, MAX_VALUES, check_size
from gbwm_gym.tables.cells import MISSING_CODES

ARRAY_SUFFIXES = (".npy", ".npz")


def load_arrays(path: Path) -> dict[str, Array]:
    """The arrays of a file by name. Pickles are refused."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_size(f"bytes in {path} once unpacked", unpacked, MAX_UNPACKED_TABLE_BYTES)
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {path.stem: loaded}
        with loaded:
            return dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise ValueError(f"{path} is not a whole NumPy file of plain numbers") from None


def read_array(
    source: str, array: Array, series: Sequence[str], steps_per_year: int | None, transposed: bool | None
) -> Steps:
    """Read `(n_scenarios, n_steps)` for one series, or `(n_scenarios, n_steps, n_series)`."""
    if array.ndim not in (2, 3) or array.dtype.kind not in "fiu" or not array.size:
        raise ValueError(
            f"{source} must be numbers shaped (scenarios, steps), not {array.dtype} {array.shape}"
        )
    check_size(f"values in {source}", array.size, MAX_VALUES)
    array = np.atleast_3d(array)
    if array.shape[2] != len(series):
        raise ValueError(f"{source} holds {array.shape[2]} series: give their names in series (--series)")
    if starts_in_first_row(array[..., 0]) if transposed is None else transposed:
        array = array.swapaxes(0, 1)
    numbers, names = np.array(array, dtype=float, order="C"), tuple(map(series_name, series))

    def place(scenario: int, step: int, position: int) -> str:
        return f"{source}, scenario {scenario + 1}, position {step + 1}, {names[position]}"

    extremes = np.array([numbers.min(), numbers.max()])
    if not (extremes[0] > max(MISSING_CODES) and extremes[1] < np.inf):
        for cell in np.argwhere(~np.isfinite(numbers) | np.isin(numbers.round(4), MISSING_CODES))[:1]:
            raise ValueError(f"{place(*cell)}: {numbers[tuple(cell)]:g} is a missing value")
    return Steps(source, numbers, extremes, names, None, Timeline(None, steps_per_year), (), place)
