"""The `conjoin` program: registers its commands, and turns errors into a message and an exit status."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from io import TextIOWrapper
from keyword import iskeyword
from typing import Annotated
lazy from importlib.metadata import version

import typer

from .output import EXIT_BAD_INPUT, EXIT_UNKNOWN, print_stderr, show_progress
lazy from ..rules import ConjoinError, OutOfBudget

_COMMANDS_BY_PANEL = {
    "Start": ("demo",),
    "Get a model": ("learn", "import", "recalibrate", "concepts"),
    "Combine models": ("integrate", "join", "fuse"),
    "Question a model": ("query", "find", "check", "diff", "explain", "counterfactual", "exceptions"),
    "Read and use a model": ("show", "coefficients", "report", "evaluate", "predict", "export"),
}
_PANEL_BY_COMMAND = {name: panel for panel, names in _COMMANDS_BY_PANEL.items() for name in names}
_COMMANDS_WITH_PROGRESS_BAR = ("fuse",)
_EXIT_BROKEN_PIPE = 141


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"conjoin {version('conjoin')}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Turn classifiers into logic: combine them, question them and read them. Start with `conjoin demo`."""


def build_app(command_name: str = "") -> typer.Typer:
    """Return the application. If `command_name` is a command, only that one is registered, which starts faster."""
    app = typer.Typer(
        callback=_declare_global_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
    )
    names = [command_name] if command_name in _PANEL_BY_COMMAND else _PANEL_BY_COMMAND
    for name in names:
        module_name = f"{name}_" if iskeyword(name) else name
        module = import_module(f".commands.{module_name}", __package__)
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, rich_help_panel=_PANEL_BY_COMMAND[name])
        else:
            app.command(name, rich_help_panel=_PANEL_BY_COMMAND[name])(module.run_command)
    return app


def start() -> None:
    """Run the program as its own process. This is the console script's entry point."""
    # Importing the libraries creates millions of long-lived objects, which the collector would scan repeatedly.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    main(sys.argv[1:])


def main(arguments: Sequence[str]) -> None:
    """Run the command line `arguments`, and exit with the command's status."""
    if isinstance(sys.stdout, TextIOWrapper):
        # A character that the terminal's encoding lacks is escaped instead of raising an error.
        sys.stdout.reconfigure(errors="backslashreplace")
    command_name = arguments[0] if arguments else ""
    try:
        with nullcontext() if command_name in _COMMANDS_WITH_PROGRESS_BAR else show_progress():
            build_app(command_name)(arguments, prog_name="conjoin")
    except SystemExit as system_exit:
        # Typer exits with 1 on a broken pipe, but that status means a counterexample.
        sys.exit(_EXIT_BROKEN_PIPE if isinstance(system_exit.__context__, BrokenPipeError) else system_exit.code)
    except MemoryError:
        print_stderr("Out of memory. Use a smaller input, or a machine with more memory.")
        sys.exit(EXIT_UNKNOWN)
    except ConjoinError as error:
        print_stderr(str(error))
        sys.exit(EXIT_UNKNOWN if isinstance(error, OutOfBudget) else EXIT_BAD_INPUT)
    except OSError as error:
        print_stderr(f"{error.filename or 'The output'}: {error.strerror or error}.")
        # Flushing the buffered output at exit would fail again.
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
        sys.exit(EXIT_BAD_INPUT)
