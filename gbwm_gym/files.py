"""Writing files so that a failure never leaves a damaged one."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A scratch path with the same suffix, which replaces `path` once the block has succeeded."""
    target = Path(path).resolve()
    check_writable(target)
    scratch = target.with_name(f".{secrets.token_hex(6)}.partial{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def check_writable(path: PathLike, *inputs: PathLike | None) -> None:
    """Refuse, before any long work, an output that cannot be written or that is one of the inputs."""
    target = Path(path)
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {target}: it is a folder or a device, not a file")
    if any(source is not None and Path(source).resolve() == target.resolve() for source in inputs):
        raise ValueError(f"cannot write {target}: this command also uses it for something else")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise ValueError(f"cannot write {target}: {error.strerror}") from error


def unused_path(path: PathLike) -> Path:
    """`path`, or the first of `name-2.ext`, `name-3.ext`... that does not exist."""
    first = Path(path)
    names = (first if number == 1 else first.with_stem(f"{first.stem}-{number}") for number in count(1))
    return next(name for name in names if not name.exists())
