"""Writer for CSV, TSV, JSON and Parquet, at once or in batches."""

import gzip
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
lazy from pyarrow.parquet import ParquetWriter

from ...rules.common.errors import ConjoinError
from ...rules.common.files import FilePath, open_atomic_writer
from . import numbers
from .arrow import compute, get_string_buffers, is_number, to_text
from .column_lookup import make_names_unique
from .normalization import normalize_text

type Writer = Callable[[pa.RecordBatch], None]

_FORMULA = r"^\s*[=+@-]|^[\t\r]"


def write_table(frame: Any, path: FilePath | None = None, default: str = ".csv") -> None:
    """Write the pandas `frame`. `path` and `default` are as in `open_table_writer`."""
    with open_table_writer(path, default) as write_batch:
        arrays = [_to_arrow_array(frame[name]) for name in frame.columns]
        write_batch(pa.RecordBatch.from_arrays(arrays, list(map(str, frame.columns))))


@contextmanager
def open_table_writer(path: FilePath | None = None, default: str = ".csv") -> Iterator[Writer]:
    """Yield a function that writes a batch, in the format of the suffix of `path` or else of the suffix `default`.

    The file is created only if the block exits without an error. If `path` is None, output goes to standard output.
    """
    name = Path(path or "-").name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".arff"):
        raise ConjoinError(f"{path}: {suffix} is not written. End the name in .csv, .tsv, .json or .parquet.")
    with ExitStack() as stack:
        stream: Any = sys.stdout.buffer if name == "-" else stack.enter_context(open_atomic_writer(path or name))
        stack.callback(stream.flush)
        if name.endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 1, stream, mtime=0))
        elif stream.isatty():
            stream = _TerminalStream(stream)
        open_writer = _WRITERS_BY_SUFFIX.get(suffix) or _WRITERS_BY_SUFFIX[default]
        write_batch = stack.enter_context(open_writer(stream))
        yield stack.enter_context(_open_background_writer(write_batch))


@contextmanager
def _open_background_writer(write_batch: Writer) -> Iterator[Writer]:
    """Yield a writer that calls `write_batch` in a thread, so that one batch is written while the next is computed."""
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(lambda: None)

        def submit_batch(batch: pa.RecordBatch) -> None:
            nonlocal pending
            pending.result()
            pending = pool.submit(write_batch, batch)

        yield submit_batch
        pending.result()


class _TerminalStream(NamedTuple):
    """Stream wrapper that replaces control characters, so that cell text cannot inject terminal escapes."""

    stream: Any

    def write(self, content: bytes) -> None:
        self.stream.write(re.sub(rb"[\0-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]", "\ufffd".encode(), content))


@contextmanager
def _open_json_writer(stream: Any) -> Iterator[Writer]:
    prefix = b"["

    def write_batch(batch: pa.RecordBatch) -> None:
        nonlocal prefix
        batch = batch.rename_columns(make_names_unique(batch.schema.names))
        stream.write(prefix + b",\n".join(map(msgspec.json.Encoder(enc_hook=str).encode, batch.to_pylist())))
        prefix = b",\n"

    yield write_batch
    stream.write(b"[]\n" if prefix == b"[" else b"]\n")


def _to_arrow_array(column: Any) -> pa.Array:
    try:
        cells = pa.array(column, from_pandas=True)
    except pa.ArrowException:  # Numbers among text.
        cells = pa.array(column.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


@contextmanager
def _open_parquet_writer(stream: Any) -> Iterator[Writer]:

    writer = None

    def write_batch(batch: pa.RecordBatch) -> None:
        nonlocal writer
        batch = batch.rename_columns(make_names_unique(batch.schema.names))
        writer = writer or stack.enter_context(ParquetWriter(stream, batch.schema))
        writer.write_batch(batch)

    with ExitStack() as stack:
        yield write_batch


@contextmanager
def _open_text_writer(stream: Any, separator: str = ",") -> Iterator[Writer]:
    has_header = False

    def write_batch(batch: pa.RecordBatch) -> None:
        nonlocal has_header
        if not has_header:
            stream.write(_format_rows([pa.array([name]) for name in batch.schema.names], separator))
            has_header = True
        stream.write(_format_rows(batch.columns, separator))

    yield write_batch


_WRITERS_BY_SUFFIX = {
    ".csv": _open_text_writer,
    ".tsv": partial(_open_text_writer, separator="\t"),
    ".json": _open_json_writer,
    ".parquet": _open_parquet_writer,
}


def _format_rows(columns: list[pa.Array], separator: str) -> memoryview:
    """Return the bytes of the rows of `columns`, with cells joined by `separator`."""
    cells = [_format_cells(column, separator) for column in columns]
    cells[-1] = compute.binary_join_element_wise(cells[-1], "", "\n")
    return _get_string_bytes(compute.binary_join_element_wise(*cells, separator))


def _format_cells(cells: pa.Array, separator: str) -> pa.Array:
    """Return `cells` as escaped and quoted CSV fields.

    A scan of the column's bytes skips unnecessary per-cell steps.
    """
    if pa.types.is_dictionary(cells.type):
        return _format_cells(cells.dictionary, separator).take(cells.indices).fill_null("")
    text = to_text(cells).fill_null("")
    if is_number(cells.type):
        return text
    content = bytes(_get_string_bytes(text))
    if any(sign in content for sign in b"=+@-\t\r"):
        text = _escape_formulas(text)
    if any(mark in content for mark in f'{separator}"\r\n'.encode()):
        quoted = compute.binary_join_element_wise('"', compute.replace_substring(text, '"', '""'), '"', "")
        text = compute.if_else(compute.match_substring_regex(text, f'[{separator}"\r\n]'), quoted, text)
    return text


def _escape_formulas(text: pa.Array) -> pa.Array:
    """Return `text` with an apostrophe before each cell that a spreadsheet would evaluate, other than numbers."""
    candidates = text.filter(compute.match_substring_regex(text, _FORMULA))
    candidates = candidates.filter(compute.invert(compute.match_substring_regex(candidates, r"^-[0-9]+[.,]?[0-9]*$")))
    formulas = [
        cell
        for cell in candidates.unique().to_pylist()
        if len(cell) > 1 and not numbers.parse_number_candidates(normalize_text(cell))
    ]
    if not formulas:
        return text
    return compute.if_else(
        compute.is_in(text, pa.array(formulas)), compute.binary_join_element_wise("'", text, ""), text
    )


def _get_string_bytes(text: pa.Array) -> memoryview:
    content, offsets = get_string_buffers(text)
    return content[offsets[0] : offsets[-1]].data
