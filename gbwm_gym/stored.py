"""Records that a strategy file can hold, as JSON and plain arrays."""

from dataclasses import fields
from typing import Any, ClassVar

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.problem import Problem


class Stored:
    """Base of the dataclasses that can be saved: `class Thing(Stored, kind="thing")`.

    The kind and the field names are part of the file format. Fields hold numbers, text, arrays, plans,
    other records, and tuples or text-keyed dicts of those.
    """

    kinds: ClassVar[dict[str, type]] = {}
    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind = kind
            Stored.kinds[kind] = cls


def encode(value: Any, arrays: list[Array]) -> Any:
    """The JSON form of `value`. Its arrays are appended to `arrays` and referred to by position."""
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, Problem):
        return {"plan": value.model_dump(mode="json")}
    if type(value) in Stored.kinds.values():
        content = {field.name: encode(getattr(value, field.name), arrays) for field in fields(value)}
        return {"kind": value.kind, "fields": content}
    if isinstance(value, dict):
        return {"dict": {key: encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "predict"):
        return {"own_forecaster": type(value).__name__}
    raise ValueError(f"a {type(value).__name__} cannot be saved: a strategy file holds no code")


def decode(value: Any, arrays: list[Array], forecaster: Any = None) -> Any:
    """The inverse of `encode`. `forecaster` stands in for a user's own, which files do not hold."""
    match value:
        case {"array": position}:
            return arrays[position]
        case {"plan": plan}:
            return Problem(**plan)
        case {"kind": kind, "fields": content}:
            return Stored.kinds[kind](**decode({"dict": content}, arrays, forecaster))
        case {"dict": content}:
            return {key: decode(item, arrays, forecaster) for key, item in content.items()}
        case {"own_forecaster": name}:
            if forecaster is None:
                raise ValueError(
                    f"it was trained with your own forecaster, {name}; "
                    "pass it, fitted, to Strategy.load(path, forecaster=...)"
                )
            return forecaster
        case list():
            return tuple(decode(item, arrays, forecaster) for item in value)
    return value
