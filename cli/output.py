"""Results go to standard output, and progress to standard error. Control characters in users' text are escaped.

Colour only emphasizes the text, so a pipe or NO_COLOR loses no information.
"""

import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event, RLock, Thread
from time import monotonic
from typing import TextIO
lazy import json

lazy import msgspec
lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

EXIT_COUNTEREXAMPLE = 1
EXIT_BAD_INPUT = 2
EXIT_UNKNOWN = 3
EXIT_SURROGATE = 4
PROGRESS = logging.getLogger("conjoin.progress")

_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NUMBER = re.compile(r"[-+]?[\d,.]*(e[-+]?\d+)?%?")
_HIGHLIGHT_STYLES = {
    r"^Proved\b|(?<=: )(always|never)(?=$|, as expected)": "bold blue",
    r"^Refuted\b|^The models disagree\b|NOT AS EXPECTED": "bold red",
    r"^(Unknown|Warning)\b|(?<=: )unknown(?=$|, )": "bold yellow",
    r"^Found\b|^Row \d+:|(?<=: )sometimes(?=$|, )|(?<=^    )unless\b|(?<= is predicted )[^(),.;\n]*[^(),.;\s]": "bold",
    r"(?<=with a risk of )[^()%]*%": "bold",
    r"\((right for|probability|[\d,]+ of [\d,]+ rows? were) [^()]*\)|^This covers every case.*": "dim",
}
_PROGRESS_DELAY_SECONDS = 2.0
_TERMINAL_INTERVAL_SECONDS = 0.5
_PIPE_INTERVAL_SECONDS = 10.0
_ERASE_LINE = "\x1b[K"


class _StatusLine:
    """The terminal's last line, which shows progress. It is erased before any other output."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._is_drawn = False

    def erase_line(self) -> None:
        if self._is_drawn:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
        self._is_drawn = False

    def draw_line(self, text: str) -> None:
        with self.suspend_drawing():
            print(text + _ERASE_LINE, end="\r", file=sys.stderr, flush=True)
            self._is_drawn = True

    @contextmanager
    def suspend_drawing(self) -> Iterator[None]:
        """Erase the line, and keep other threads from drawing it during the block."""
        with self._lock:
            self.erase_line()
            yield


class _LastMessageHandler(logging.Handler):
    """Stores the most recent log message."""

    message = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.message = escape_control_characters(record.getMessage())


_STATUS_LINE = _StatusLine()


def escape_control_characters(text: str) -> str:
    """Return `text` with terminal and bidirectional control characters as backslash escapes."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def print_stdout(text: str = "") -> None:
    _write_text(escape_control_characters(text), sys.stdout)


def print_stderr(text: str) -> None:
    _write_text(escape_control_characters(text), sys.stderr)


def print_json(result: object) -> None:
    """Print `result` as ASCII, which is valid JSON in any encoding. NaN and infinities become null."""
    encoded = msgspec.json.encode(result, enc_hook=lambda array: array.tolist())
    text = msgspec.json.format(encoded).decode()
    ascii_text = re.sub("[^\n -~]", lambda match: json.dumps(match[0])[1:-1], text)
    with _STATUS_LINE.suspend_drawing():
        print(ascii_text, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` under `header`, with numeric columns aligned to the right. In a pipe, no cell is wrapped."""
    text_rows = [[escape_control_characters(str(value)) for value in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column_index, name in enumerate(header):
        is_numeric = all(_NUMBER.fullmatch(row[column_index]) for row in text_rows)
        justification = "right" if is_numeric else "left"
        table.add_column(Text(escape_control_characters(name)), justify=justification, overflow="fold")
    for row in text_rows:
        table.add_row(*map(Text, row))
    width = None if sys.stdout.isatty() else 10_000
    console = Console(width=width, color_system="auto" if _supports_colour(sys.stdout) else None)
    with console.capture() as capture:
        console.print(table)
    with _STATUS_LINE.suspend_drawing():
        print("\n".join(line.rstrip() for line in capture.get().splitlines()), flush=True)


@contextmanager
def show_progress() -> Iterator[None]:
    """After a delay, show the elapsed time and the last message logged to `PROGRESS`, until the block ends."""
    start_time = monotonic()
    finished = Event()
    handler = _LastMessageHandler()
    is_terminal = _is_terminal(sys.stderr)

    def report_progress() -> None:
        interval = _PROGRESS_DELAY_SECONDS
        while not finished.wait(interval):
            text = f"Working for {monotonic() - start_time:.0f} s"
            if handler.message:
                text += f": {handler.message}"
            if is_terminal:
                _STATUS_LINE.draw_line(f"{text}. Ctrl-C stops.")
            elif handler.message:
                print_stderr(f"{text}.")
            interval = _TERMINAL_INTERVAL_SECONDS if is_terminal else _PIPE_INTERVAL_SECONDS

    PROGRESS.setLevel(logging.INFO)
    PROGRESS.addHandler(handler)
    thread = Thread(target=report_progress, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
        PROGRESS.removeHandler(handler)
        _STATUS_LINE.erase_line()


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _supports_colour(stream: TextIO) -> bool:
    return _is_terminal(stream) and not os.environ.get("NO_COLOR")


def _write_text(text: str, stream: TextIO) -> None:
    with _STATUS_LINE.suspend_drawing():
        if not _supports_colour(stream):
            print(text, file=stream, flush=True)
            return
        styled_text = Text(text)
        for pattern, style in _HIGHLIGHT_STYLES.items():
            styled_text.highlight_regex(re.compile(pattern, re.MULTILINE), style)
        Console(file=stream).print(styled_text, soft_wrap=True)
