"""The argument parser and the Markdown results page that all benchmarks share."""

import argparse
import datetime
import os
import platform
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

OUTPUT_DIRECTORY = Path(__file__).parent.parent / "docs" / "measurements"


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with `description` and the required `--data` option."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the directory of public tables")
    return parser


class ResultsPage:
    """A context manager that prints each block as it is added, and writes docs/measurements/`name`.md on success."""

    def __init__(self, name: str, title: str) -> None:
        self._path = OUTPUT_DIRECTORY / f"{name}.md"
        self._blocks: list[str] = []
        self.add_text(f"# {title}")
        self.add_text(
            f"Written by `python -m benchmarks.{name} --data DIR` on {datetime.date.today()}: Python "
            f"{platform.python_version()}, {platform.system()} on {platform.machine()}, {os.cpu_count()} cores."
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        if exception_type is None:
            OUTPUT_DIRECTORY.mkdir(exist_ok=True)
            self._path.write_text("\n\n".join(self._blocks) + "\n", encoding="utf-8")

    def add_text(self, markdown: str) -> None:
        print(markdown, end="\n\n", flush=True)
        self._blocks.append(markdown)

    def add_table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Append a table of `rows` under `header`. Floats below 100 get three significant digits."""
        lines = [_format_row(header), _format_row(["---"] * len(header))]
        lines.extend(map(_format_row, rows))
        self.add_text("\n".join(lines))


def _format_row(values: Sequence[object]) -> str:
    return f"| {' | '.join(map(_format_value, values))} |"


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return str(value)
