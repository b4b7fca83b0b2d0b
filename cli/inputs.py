"""The options of every command that reads a table, and readers that print their notes and progress."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from enum import StrEnum
from functools import wraps
from typing import Annotated, Any

from typer import Option
lazy from pandas import DataFrame

from .output import PROGRESS, print_stderr
lazy from ..formats.tables import Batch, DictionaryLike, get_reader_notes, read_batches, read_dictionary, read_table
lazy from ..rules import Feature

DecimalMark = StrEnum("DecimalMark", {"point": ".", "comma": ","})
DateOrder = StrEnum("DateOrder", ["dmy", "mdy", "ymd"])


def _make_option(annotation: Any, help: str, metavar: str | None = None) -> Any:
    return Annotated[annotation | None, Option(help=help, metavar=metavar, rich_help_panel="Reading the table")]


_TABLE_OPTIONS = {
    "columns": _make_option(str, "Name the columns of a file that has no header.", "A,B,..."),
    "split": _make_option(list[str], "Make a feature of each position in a column of sequences.", "COL"),
    "sheet": _make_option(str, "The sheet of a spreadsheet.", "NAME"),
    "decimal": _make_option(DecimalMark, "The decimal mark, where 1,234 could be either."),
    "dates": _make_option(DateOrder, "The order of day, month and year, where 01/02/24 could be any."),
    "encoding": _make_option(str, "An encoding other than UTF-8, UTF-16 or Windows-1252.", "NAME"),
}


def add_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add `_TABLE_OPTIONS` to `command`, which receives them merged into its `dictionary` argument."""

    @wraps(command)
    def run_with_options(**arguments: Any) -> None:
        options = {name: arguments.pop(name) for name in _TABLE_OPTIONS}
        if any(options.values()):
            column_list = options.pop("columns")
            header = column_list and [name.strip() for name in column_list.split(",")]
            split_columns = options.pop("split") or ()
            text_options = {name: value and str(value) for name, value in options.items()}
            dictionary = read_dictionary(arguments["dictionary"])
            arguments["dictionary"] = dictionary.with_options(split_columns, header=header, **text_options)
        command(**arguments)

    signature = inspect.signature(command)
    parameters = list(signature.parameters.values())
    for name, annotation in _TABLE_OPTIONS.items():
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    vars(run_with_options)["__signature__"] = signature.replace(parameters=parameters)
    run_with_options.__annotations__ = command.__annotations__ | _TABLE_OPTIONS
    return run_with_options


def read_input_table(data: str, dictionary: DictionaryLike, group: str | None = None, **options: Any) -> DataFrame:
    """Call `read_table` on `data` with `options`, and print its notes. The column `group` is read as categorical."""
    if group:
        options["categorical"] = [*options.get("categorical", ()), group]
    frame = read_table(data, dictionary, **options)
    for note in get_reader_notes(frame):
        print_stderr(note)
    return frame


def read_input_batches(
    data: str, features: Iterable[Feature], dictionary: DictionaryLike, **options: Any
) -> Iterator[Batch]:
    """Call `read_batches` on `data` with `options`, print each of its notes once, and log the progress."""
    row_count = 0
    printed_notes = set[str]()
    with closing(read_batches(data, features, dictionary, **options)) as batches:
        for batch in batches:
            for note in get_reader_notes(batch.frame):
                if note not in printed_notes:
                    print_stderr(note)
                    printed_notes.add(note)
            yield batch
            row_count += len(batch.frame)
            percentage = "" if batch.progress is None else f" ({batch.progress:.0%})"
            PROGRESS.info(f"{row_count:,} rows{percentage}")
