"""Telling fractions from percentages and levels, and refusing to guess where a file leaves doubt."""

from collections.abc import Collection, Iterable, Mapping
from typing import TypeAlias

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.markets.scenarios import INFLATION
from gbwm_gym.tables import name_key

Values: TypeAlias = str | Mapping[str, str] | None  # one kind for all series, or a kind for each
KINDS = ("returns", "percent", "levels", "factors")
_CHOICES = "returns (0.05), percent (5), levels (100, 105) or factors (1.05)"
_SAMPLED_PATHS = 500
_LARGEST_TYPICAL_RETURN = 0.5  # a year, as a fraction
_SMALLEST_SURE_LEVEL = 20  # no series that never loses earns this many percent in a typical step
_LARGEST_INFLATION = 0.2  # in a typical year; 0.4 is likelier to mean 0.4%
_LARGEST_RETURN = 98  # beyond it lie codes such as 99 and 9999


def settle_units(
    source: str,
    series: Mapping[str, Array],
    values: Values,
    steps_per_year: float,
    signed: Collection[str],
    beside: Iterable[Array] = (),
) -> dict[str, str]:
    """The kind of each series: as stated in `values`, or else as its numbers prove.

    Args:
        series: `(n_paths, n_steps)` by name, with NaN for gaps.
        signed: the series whose cells had % signs, and so are fractions already.
        beside: the file's other columns, which may prove that it is in percent.
    """
    kinds = _stated(values, series) | dict.fromkeys(signed, "returns")
    for name, kind in kinds.items():
        gains = to_fractions(series[name][:_SAMPLED_PATHS], kind)
        if kind != "levels" and gains.size > 2 and (gains > 0).all() and _typical(gains) * steps_per_year > 1:
            raise ValueError(
                f"{source}: as {kind}, {name} would more than double in a typical year and never lose; "
                f"set values (--values) to {_CHOICES}"
            )
    looks = {name: _looks_like(series[name], steps_per_year) for name in series if name not in kinds}
    if (
        looks.get(INFLATION) == "returns"
        and _typical(series[INFLATION]) * steps_per_year > _LARGEST_INFLATION
    ):
        looks[INFLATION] = "large"
    found = set(looks.values())
    if found == {"large"} and any(_looks_like(other, steps_per_year) == "percent" for other in beside):
        found.add("percent")
    if found == {"percent", "large"}:  # cash and inflation never lose enough to prove it themselves
        return kinds | dict.fromkeys(looks, "percent")
    if len(found) > 1 or not found <= set(KINDS):
        examples = {look: name for name, look in reversed(looks.items())}
        examples = examples if found <= set(KINDS) else {k: n for k, n in examples.items() if k not in KINDS}
        typical = ", ".join(f"{name} is typically {_typical(series[name]):.3g}" for name in examples.values())
        raise ValueError(
            f"{source}: the units are in doubt ({typical}). Set values (--values) to {_CHOICES}, "
            "for all series or for each by name"
        )
    return kinds | looks


def to_fractions(numbers: Array, kind: str) -> Array:
    """Simple returns from the numbers of any kind but levels."""
    return numbers / 100 if kind == "percent" else numbers - 1 if kind == "factors" else numbers


def impossible(numbers: Array, kind: str) -> tuple[int, str] | None:
    """The flat position of the first number that this kind cannot have, and why."""
    if kind == "levels":
        low, high = float(np.finfo(float).tiny), np.inf
    else:
        low, high = {"returns": (-1, _LARGEST_RETURN), "percent": (-100, 998), "factors": (0, 99)}[kind]
    bad = (numbers < low) | (numbers > high)
    if not bad.any():
        return None
    position = int(bad.argmax())
    value = numbers.flat[position]
    if kind == "levels":
        return position, f"a level must be above zero, not {value:g}"
    if value > high:
        return position, f"{value:g} is too large for a return; is it a level, or a code for a missing value?"
    hint = "; if the file is in percent, set values (--values) to percent" if kind == "returns" else ""
    return position, f"{value:g} is a return below -100%{hint}"


def _stated(values: Values, series: Collection[str]) -> dict[str, str]:
    if values is None:
        return {}
    known = {name_key(name): name for name in series}
    stated = dict.fromkeys(series, values) if isinstance(values, str) else values
    for name, kind in stated.items():
        if kind not in KINDS:
            raise ValueError(f"values must be {_CHOICES}, not {kind!r}")
        if name_key(name) not in known:
            raise ValueError(f"values names {name!r}, and the series are {', '.join(series)}")
    return {known[name_key(name)]: kind for name, kind in stated.items()}


def _typical(paths: Array) -> float:
    return float(np.nanmedian(np.abs(paths[:_SAMPLED_PATHS])))


def _looks_like(paths: Array, steps_per_year: float) -> str:
    """A kind; `large` for what percent would explain but does not prove; or `unclear`."""
    sample = paths[:: max(1, len(paths) // _SAMPLED_PATHS)]
    numbers = sample[np.isfinite(sample)]
    if not numbers.size:
        return "unclear"
    low, middle, high = np.quantile(numbers, [0.25, 0.5, 0.75])
    if (numbers > 0).mean() > 0.99:
        starts_as_index = (
            len(sample) > 1 and (sample[:, 0] == sample[0, 0]).all() and sample[0, 0] in (1, 100)
        )
        if middle > _SMALLEST_SURE_LEVEL or (starts_as_index and _wanders(sample)):
            return "levels"
    spread = max(high - low, np.quantile(np.abs(numbers), 0.9, method="lower") / steps_per_year**0.5) / 2
    size = max(abs(middle) * steps_per_year, spread * steps_per_year**0.5)
    if size <= _LARGEST_TYPICAL_RETURN:
        return "returns"
    if max(-low, high) > 100 or (low > 0.8 and high < 1.3):  # basis points, or factors
        return "unclear"
    if (numbers < -1).sum() >= 0.02 * numbers.size:
        return "percent"
    return "unclear" if low * steps_per_year > _SMALLEST_SURE_LEVEL else "large"


def _wanders(paths: Array) -> bool:
    """Whether each step builds on the last, as levels do and growth factors do not."""
    return paths.shape[1] < 4 or bool(np.nanvar(np.diff(paths[:, 1:])) < np.nanvar(paths[:, 1:]))
