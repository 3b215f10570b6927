"""The options that describe users' files, most of them given as NAME=VALUE."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer


def repeatable(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=f"{text} May be repeated.")


Texts = list[str] | None
Out = Annotated[Path | None, typer.Option(help="Write the table here, as .csv or .parquet.")]
Values = Annotated[
    Texts,
    repeatable("--values", "[NAME=]KIND", "returns, percent, levels or factors, for all series or one."),
]
Columns = Annotated[
    Texts,
    repeatable("--column", "NAME=HEADER", "Read this column as a series. Columns given one name are summed."),
]
DayFirst = Annotated[
    bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2030, where in doubt.")
]


def named_file(text: str) -> tuple[str | None, str]:
    """The name, if any, and the path. A file's own name may hold an equals sign."""
    return (None, text) if "=" not in text or Path(text).exists() else _pair(text, "PATH")


def _pair(text: str, what: str) -> tuple[str, str]:
    name, _, value = text[1:].partition("=")  # a name may begin with an equals sign
    name = text[:1] + name
    if not name.strip() or not value:
        raise ValueError(f"expected NAME={what}, not {text!r}")
    return name.strip(), value


def by_name(texts: Texts, what: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for name, value in (_pair(text, what) for text in texts or ()):
        if name in pairs:
            raise ValueError(f"{name!r} is given twice as NAME={what}")
        pairs[name] = value
    return pairs


def for_all_or_by_name(texts: Texts, what: str) -> str | dict[str, str] | None:
    return texts[0] if texts and len(texts) == 1 and "=" not in texts[0] else by_name(texts, what) or None


def summed_columns(texts: Texts) -> dict[str, list[str]] | None:
    columns: dict[str, list[str]] = {}
    for name, header in (_pair(text, "HEADER") for text in texts or ()):
        columns.setdefault(name, []).append(header)
    return columns or None


def row_range(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)-(\d+)", text)):
        raise ValueError(f"expected rows as FIRST-LAST, such as 1-1000, not {text!r}")
    return int(match[1]), int(match[2])
