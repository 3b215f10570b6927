"""The base of everything that users describe in TOML: frozen, strict about keys, and brief about errors."""

import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from gbwm_gym.files import PathLike


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """A message for a name that is not among the known ones, with the nearest of them."""
    names = list(known)
    nearest = get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"expected one of {', '.join(names)}"
    return f"unknown {what} {name!r}; {hint}"


def read_toml(path: PathLike) -> dict[str, Any]:
    return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))


def _describe(problem: Mapping[str, Any]) -> str:
    place = " ".join(f"no. {part + 1}" if isinstance(part, int) else part for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "union_tag_not_found":
        message = "the key model is missing"
    elif problem["type"] == "union_tag_invalid":
        message = unknown(
            "model", problem["ctx"]["tag"], problem["ctx"]["expected_tags"].replace("'", "").split(", ")
        )
    elif problem["type"] not in ("value_error", "missing"):
        message += f", not {problem['input']!r:.60}"
    return f"{place}: {message}" if place else message


class Section(BaseModel):
    """A table of a TOML file."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, content: Any) -> Any:
        for key, value in content.items() if isinstance(content, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
            if isinstance(value, bool) and cls.model_fields[key].annotation in (int, float, float | None):
                raise ValueError(f"{key} must be a number, not {str(value).lower()}")
        return content

    def replace(self, /, **changes: Any) -> Self:
        """A checked copy with some keys changed."""
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)


class Document(Section):
    """A whole TOML file. Bad content raises a plain ValueError that names the first bad place."""

    def __init__(self, /, **content: Any) -> None:
        try:
            super().__init__(**content)
        except ValidationError as error:
            first = error.errors()[0]
            cause = first.get("ctx", {}).get("error")
            raise (type(cause) if isinstance(cause, ValueError) else ValueError)(_describe(first)) from None
