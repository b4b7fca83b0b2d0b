"""Reader for Parquet."""

from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from .source import CellBatch, Declaration, FormatHints, TableSource

_CELLS_PER_BATCH = 1_000_000


def open_parquet(stream: BinaryIO) -> TableSource:
    """Return a source for the seekable `stream`, omitting the index columns that pandas stores."""
    parquet_file = ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
    names = [name for name in parquet_file.schema_arrow.names if not name.startswith("__index_level_")]
    batches = _iter_batches(parquet_file, names)
    first_batch = next(batches, None)
    declarations = {}
    for index, column in enumerate(first_batch.columns if first_batch else ()):
        if pa.types.is_dictionary(column.type):
            order = tuple(column.dictionary.to_pylist()) if column.type.ordered else ()
            declarations[index] = Declaration("category", order)
    return TableSource(
        names, chain([first_batch] if first_batch else [], batches), FormatHints("."), declarations=declarations
    )


def _iter_batches(parquet_file: ParquetFile, names: list[str]) -> Iterator[CellBatch]:
    row_count = 0
    batch_size = _CELLS_PER_BATCH // max(len(names), 1) + 1
    column_indices = [index for index, name in enumerate(parquet_file.schema_arrow.names) if name in names]
    for row_group in range(parquet_file.num_row_groups):
        for batch in parquet_file.iter_batches(batch_size, row_groups=[row_group], use_threads=False):
            row_numbers = np.arange(row_count, row_count + len(batch)) + 1
            row_count += len(batch)
            yield CellBatch(
                [batch.column(index) for index in column_indices],
                row_numbers,
                row_count / parquet_file.metadata.num_rows,
            )
