"""Reader for CSV and TSV. The layout is inferred from the first rows, and Arrow parses each block as strings."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ...rules.common.errors import ConjoinError
from .arrow import compute
from .header import HEAD_ROWS, find_header, infer_format_hints
from .limits import MAX_ROW_BYTES
from .source import CellBatch, TableSource

_SAMPLE_BYTES = 100_000
_MAX_EMPTY_CELLS = 20_000_000
"""In one block. Arrow gives an empty line a cell for each column."""


def open_delimited(
    blocks: Iterator[bytes], file_name: str, column_names: Collection[str], expected_names: Collection[str]
) -> TableSource:
    """Return a source for the UTF-8 `blocks`. `column_names` and `expected_names` are as in `find_header`."""
    head = next(blocks)
    if re.search(b"[\1-\6]", head[:1000]) and b"\0" in head[:1000]:
        raise ConjoinError(f"{file_name}: this is not a table. Expected CSV, TSV, xlsx, Parquet or ARFF.")
    sample = head[:_SAMPLE_BYTES].decode(errors="ignore")
    if directive := re.match(r'"?sep=([\t -!#-~])"?[ ,;\t]*(?=[\r\n])', sample):
        separator = directive[1]
        head = head[directive.end() :]
    else:
        separator = _infer_separator(sample)
    rows, row_offsets = _parse_first_rows(head, separator, file_name)
    header = find_header(rows, column_names, expected_names, file_name)
    parser = _BlockParser(
        file_name, separator, len(header.names), header.body_start, has_padding=f'{separator} "' in sample
    )
    first_block = head[row_offsets[header.body_start] :]
    batches = parser.iter_batches(filter(None, chain([first_block], blocks)))
    return TableSource(
        header.names,
        batches,
        infer_format_hints(rows[header.body_start :], separator),
        header.has_names,
        text_rows=True,
    )


def _parse_first_rows(head: bytes, separator: str, file_name: str) -> tuple[list[list[str]], list[int]]:
    """Return the first rows of `head`, and the byte offsets that delimit them."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    rows = []
    row_offsets = [0]
    end_offset = 0

    def iter_lines() -> Iterator[str]:
        nonlocal end_offset
        for line in re.finditer(rb"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++", head):
            end_offset = line.end()
            yield line[0].decode()

    try:
        for row in islice(csv.reader(iter_lines(), delimiter=separator, skipinitialspace=True), HEAD_ROWS):
            rows.append(row)
            row_offsets.append(end_offset)
    except csv.Error:
        raise _make_unclosed_quote_error(file_name, len(rows) + 1) from None
    return rows, row_offsets


def _infer_separator(sample: str) -> str:
    """Return the separator that splits the most rows of `sample` into the same number of cells."""

    def count_consistent_rows(separator: str) -> int:
        if separator not in sample:
            return 0
        rows = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in islice(rows, 100) if any(row))
        return max((count for width, count in widths.items() if width > 1 and count >= widths[1] / 2), default=0)

    if re.fullmatch(r"[^,\r\n0-9][^,\r\n]*([\r\n]+-?[0-9]+(,[0-9]+)?)+\s*", sample):
        return ";"  # One column, with decimal commas.
    best_separator = max("\t;,|", key=count_consistent_rows)
    return best_separator if count_consistent_rows(best_separator) else ","


def _make_unclosed_quote_error(file_name: str, row: int) -> ConjoinError:
    return ConjoinError(
        f'{file_name}, row {row}: a quote (") is opened and not closed within {MAX_ROW_BYTES:,} bytes. '
        "Close it, or remove it."
    )


class _BlockParser:
    """Parser of consecutive blocks of one file, which tracks row numbers across them."""

    def __init__(self, file_name: str, separator: str, width: int, row_offset: int, has_padding: bool) -> None:
        self._file_name = file_name
        self._separator = separator
        self._names = [str(index) for index in range(width)]
        self._row_offset = row_offset
        mark = re.escape(separator)
        quoted = '(?:[^"]++|"")*+"'
        # Arrow takes a quote after a space for part of the cell.
        self._padding = rf'(?<![^{mark}\r\n]) *+("{quoted}) *'.encode() if has_padding else None
        self._rest_of_row = re.compile(rf'{quoted}?(?:[^{mark}\r\n]*+{mark}(?: *"{quoted}?)?)*+[^\r\n]*\r?\n?'.encode())

    def iter_batches(self, blocks: Iterator[bytes]) -> Iterator[CellBatch]:
        """Yield a batch for each of `blocks`. A block that ends inside quotes is extended to the end of that row."""
        remainder = b""
        while block := remainder or next(blocks, b""):
            remainder = b""
            max_length = len(block) + MAX_ROW_BYTES
            while isinstance(result := self._parse_block(block), int):
                remainder = remainder or next(blocks, b"")
                match = self._rest_of_row.match(remainder) if remainder else None
                if not match or len(block) + match.end() > max_length:
                    raise _make_unclosed_quote_error(self._file_name, row=result)
                block += match[0]
                remainder = remainder[match.end() :]
            yield result

    def _parse_block(self, block: bytes) -> CellBatch | int:
        """Return the rows of `block` or, if it ends inside quotes, the number of the unfinished row."""
        if self._padding:
            block = re.sub(self._padding, rb"\1", block)
        self._check_empty_cell_count(block)
        # A sentinel empty row is appended. It parses as a row only if no quote is open.
        content = block.removesuffix(b"\x1a") + (b"\r\n" if block.endswith((b"\r", b"\n")) else b"\n\n")
        malformed_rows: list[Any] = []
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            # With threads, Arrow would not number the malformed rows, and each thread would keep memory of its own.
            pyarrow.csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(content) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=b'"' in content,
                ignore_empty_lines=False,
                invalid_row_handler=lambda row: malformed_rows.append(row) or "skip",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self._names, pa.string()), check_utf8=False),
        )
        row_count = len(table) + len(malformed_rows)
        if (malformed_rows and malformed_rows[-1].number == row_count) or table.column(len(self._names) - 1)[
            -1
        ].as_py():
            return self._row_offset + row_count
        # Where values start with #, as order numbers do, a malformed row is no comment.
        has_hash_values = bool(malformed_rows) and compute.any(compute.match_substring_regex(table[0], r"^#\w")).as_py()
        for row in malformed_rows:
            is_comment = row.text.startswith("# " if has_hash_values else "#")
            if row.text.replace(self._separator, "").strip() and not is_comment:
                raise ConjoinError(
                    f"{self._file_name}, row {self._row_offset + row.number}: {row.text[:60]!r} has "
                    f"{row.actual_columns} cells, and the header has {row.expected_columns}. Complete or remove the "
                    f"row, or put quotes around a cell that contains {self._separator!r}."
                )
        row_numbers = self._row_offset + np.delete(np.arange(1, row_count), [row.number - 1 for row in malformed_rows])
        self._row_offset += row_count - 1
        return CellBatch([column.chunk(0)[:-1] for column in table.columns], row_numbers)

    def _check_empty_cell_count(self, block: bytes) -> None:
        """Raise ConjoinError if `block` has so many short lines that Arrow would allocate over `_MAX_EMPTY_CELLS`."""
        line_count = max(map(block.count, b"\r\n")) if len(self._names) > 20 else 0
        if line_count * len(self._names) > _MAX_EMPTY_CELLS:
            raise ConjoinError(
                f"{self._file_name}: most of the {line_count:,} lines after row {self._row_offset} are empty, "
                "or far shorter than the header. Remove them."
            )
