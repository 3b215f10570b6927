"""The `gbwm` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from importlib import import_module

import typer

from gbwm_gym.imports import MissingExtraError

# Each module has `register(app)`.
COMMAND_MODULES = ("train", "solve", "advise", "data", "backtest", "infer", "study")


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Near-optimal strategies for reaching financial goals, with honest error bars.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name in COMMAND_MODULES:
        import_module(f"{__name__}.{name}").register(app)
    return app


def main(arguments: list[str] | None = None) -> None:
    try:
        build_app()(arguments, prog_name="gbwm")
    except (ValueError, OSError, MissingExtraError, MemoryError) as error:
        message = str(error) or "out of memory"
        if isinstance(error, OSError) and error.strerror:
            message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        print(f"error: {message}", file=sys.stderr)
        raise SystemExit(2) from None
