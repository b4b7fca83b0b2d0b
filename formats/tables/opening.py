"""Opening of a table, whose format is detected from its first bytes."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa

from ...rules.common.errors import ConjoinError
from ...rules.common.files import FilePath
from . import arff
from .arrow import compute, to_text
from .delimited import open_delimited
from .dictionary import Layout
from .limits import MAX_COMPRESSION_RATIO, MIN_DECOMPRESSION_LIMIT, check_width
from .normalization import normalize_text
from .source import CellBatch, TableSource
from .text import iter_text_blocks
lazy from .parquet import open_parquet
lazy from .sheets import open_sheet


def get_display_name(path: FilePath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


@contextmanager
def open_table(path: FilePath, layout: Layout, expected_names: Collection[str]) -> Iterator[TableSource]:
    """Open the table at `path`, or standard input for "-".

    `expected_names` help to distinguish the header from a title.
    """
    file_name = get_display_name(path)
    with ExitStack() as stack:
        with _translate_errors(file_name):
            raw_stream = _CountingStream(sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb")))
            source = _open_source(raw_stream, file_name, layout, expected_names, stack)
        check_width(len(source.header), file_name)
        yield replace(source, batches=_iter_batches(source, raw_stream, file_name))


class _CountingStream(io.RawIOBase):
    """Stream wrapper that counts the bytes read, since a pipe has no `tell`."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.byte_count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # One system call a step: `readinto` would block on a stalled pipe with a signal's handler still pending.
        view = memoryview(buffer)
        size = 0
        while size < len(view) and (read_size := self.stream.readinto1(view[size:])):
            size += read_size
        self.byte_count += size
        return size


class _DecompressingStream(_CountingStream):
    """Gzip stream that raises ConjoinError once the output exceeds `MAX_COMPRESSION_RATIO` times the input."""

    def __init__(self, stream: Any, compressed: _CountingStream, file_name: str) -> None:
        super().__init__(gzip.GzipFile(fileobj=stream))
        self._compressed = compressed
        self._file_name = file_name

    def readinto(self, buffer: Any) -> int:
        if self.byte_count > max(MIN_DECOMPRESSION_LIMIT, MAX_COMPRESSION_RATIO * self._compressed.byte_count):
            raise ConjoinError(
                f"{self._file_name}: it unpacks to over {MAX_COMPRESSION_RATIO} times its size, the limit. "
                "If it is a real table, unpack it first."
            )
        return super().readinto(memoryview(buffer)[: 1 << 22])


def _open_source(
    raw_stream: _CountingStream, file_name: str, layout: Layout, expected_names: Collection[str], stack: ExitStack
) -> TableSource:
    """Return the source for the format whose magic bytes start `raw_stream`.

    Temporary files are registered on `stack`.
    """
    stream: Any = io.BufferedReader(raw_stream)
    if is_compressed := stream.peek().startswith(b"\x1f\x8b"):
        stream = io.BufferedReader(_DecompressingStream(stream, raw_stream, file_name))
    if stream.peek().startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        return open_sheet(stream.read(), file_name, layout.sheet, layout.header, expected_names)
    if stream.peek().startswith(b"PAR1\x15"):
        if not is_compressed and raw_stream.stream.seekable():
            return open_parquet(raw_stream.stream)
        # Parquet's metadata is at the end of the file, so it needs a seekable copy.
        copy = stack.enter_context(TemporaryFile())  # noqa: SIM115
        copyfileobj(stream, copy)
        return open_parquet(copy)
    blocks = iter_text_blocks(stream, layout.encoding, file_name)
    head = next(blocks, b"")
    if arff.START.match(head):
        return arff.open_arff(chain([head], blocks), file_name)
    return open_delimited(chain([head], blocks), file_name, layout.header, expected_names)


def _iter_batches(source: TableSource, raw_stream: _CountingStream, file_name: str) -> Iterator[CellBatch]:
    """Yield the batches of `source` without empty rows and repeated headers, and with their progress set."""
    row_count = 0
    with _translate_errors(file_name):
        file_size = os.path.getsize(file_name) if os.path.isfile(file_name) else 0
        for cells in source.batches:
            if source.text_rows:
                cells = _drop_matching_rows(cells, [""] * len(source.header))
                cells = _drop_matching_rows(cells, source.header)
                _reject_totals_row(cells, file_name)
            if len(cells.rows):
                row_count += len(cells.rows)
                if cells.progress is None and file_size:
                    cells = cells._replace(progress=raw_stream.byte_count / file_size)
                yield cells
    if not row_count:
        raise ConjoinError(
            f"{file_name}: the table is empty: it has a header but no rows. Check that this is the right file."
        )


def _reject_totals_row(cells: CellBatch, file_name: str) -> None:
    """Raise ConjoinError if the last row of `cells` starts with a word such as "Total", and no other row does."""
    first_column = cells.columns[0]
    last_label = str(first_column[-1]) if len(first_column) and cells.rows[-1] > 6 else ""
    is_total = re.fullmatch(r"((grand )?totals?|sum|mean|average):?", normalize_text(last_label).lower())
    if is_total and first_column.index(last_label).as_py() + 1 == len(first_column):
        raise ConjoinError(
            f"{file_name}, row {cells.rows[-1]}: {last_label!r} starts a row of totals, which is no case. Remove it."
        )


def _drop_matching_rows(cells: CellBatch, texts: list[str]) -> CellBatch:
    """Return `cells` without the rows that equal `texts`, ignoring padding."""
    matching_rows = np.arange(len(cells.rows))
    for column, text in zip(cells.columns, texts, strict=True):
        if len(matching_rows) < len(column):
            column = column.take(matching_rows)
        trimmed = compute.utf8_trim_whitespace(to_text(column).fill_null(""))
        is_equal = compute.equal(trimmed, text.strip())
        if not is_equal.true_count:
            return cells
        matching_rows = matching_rows[is_equal.to_numpy(zero_copy_only=False)]
    retained_rows = np.delete(np.arange(len(cells.rows)), matching_rows)
    return CellBatch([column.take(retained_rows) for column in cells.columns], cells.rows[retained_rows])


@contextmanager
def _translate_errors(file_name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise ConjoinError(f"{file_name}: there is not enough memory to read it. Use a sample.") from None
    except UnicodeError as error:
        raise ConjoinError(
            f"{file_name}: cannot be decoded as text ({error}). "
            'Save it as UTF-8, or name its encoding, as in --encoding cp1250 (encoding="cp1250" in Python).'
        ) from None
    except (EOFError, zlib.error, pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise ConjoinError(f"{file_name}: cannot be read ({error.strerror}). Check the path.") from None
        raise ConjoinError(f"{file_name}: the file is corrupt or truncated ({error}). Get a complete copy.") from None
