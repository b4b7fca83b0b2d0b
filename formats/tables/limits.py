"""Size limits of tables and data dictionaries."""

from ...rules.common.errors import ConjoinError

MAX_COLUMNS = 20_000
MAX_ROW_BYTES = 4_000_000
"""Bytes in a row of CSV or ARFF."""
MAX_CELLS = 500_000_000
"""For a table that is loaded into memory at once."""
MAX_SHEET_CELLS = 30_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000
"""After decompression."""
MAX_COMPRESSION_RATIO = 500
MIN_DECOMPRESSION_LIMIT = 5_000_000
"""A gzip file may decompress to this many bytes even if that exceeds `MAX_COMPRESSION_RATIO`."""
MAX_DICTIONARY_BYTES = 5_000_000


def check_width(column_count: int, file_name: str) -> None:
    """Raise ConjoinError if `column_count` exceeds `MAX_COLUMNS`."""
    if column_count > MAX_COLUMNS:
        raise ConjoinError(
            f"{file_name}: it has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. Keep those needed."
        )


def check_cells(cell_count: float, file_name: str) -> None:
    """Raise ConjoinError if `cell_count` exceeds `MAX_CELLS`."""
    if cell_count > MAX_CELLS:
        raise ConjoinError(f"{file_name}: it has over {MAX_CELLS:,} cells, the limit for a whole table. Use a sample.")
