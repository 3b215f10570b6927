"""Imports that wait until they are needed, so that starting up stays quick."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any


class MissingExtraError(ImportError):
    """A feature needs a library that only an extra installs."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or name the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'this needs {module}; in the gbwm-gym checkout, run: pip install ".[{extra}]"'
        ) from error


def lazy_names(package: str, **modules: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, which finds each public name in its submodule."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return find
