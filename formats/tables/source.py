"""The interface between the file formats and the reader: column names, and batches of unparsed cells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...rules.features import Label


class CellBatch(NamedTuple):
    columns: list[pa.Array]
    rows: NDArray[np.integer]
    """Each row's number, as the user's editor or spreadsheet shows it."""
    progress: float | None = None
    """The fraction of the file that has been read, if that is known."""


class FormatHints(NamedTuple):
    """File-wide conventions for numbers and dates."""

    decimal: str | None = None
    separator: str = ","
    dates_from_1904: bool = False
    """Whether a spreadsheet's serial numbers count from 1904, not 1900."""


class Declaration(NamedTuple):
    """The type information that the file declares for one column. It takes precedence over inference."""

    kind: Literal["number", "date", "category"] | None = None
    order: tuple[Label, ...] = ()
    """The categories, if they are ordered."""
    verbatim: bool = False
    """Whether each cell that is not null is a category as written, even "NA"."""
    textual: bool = False
    """Whether categories stay text even if they look like numbers."""
    date_pattern: re.Pattern[str] | None = None
    stored_numbers: frozenset[str] = frozenset()
    """In a column that also has text, the cells stored as numbers. They have a decimal point in every locale."""


@dataclass
class TableSource:
    header: list[str]
    batches: Iterator[CellBatch]
    hints: FormatHints = field(default_factory=FormatHints)
    has_names: bool = True
    """Whether the names come from the file or the user, as opposed to being generated."""
    text_rows: bool = False
    """Whether the data may contain empty rows, repeated headers or a totals row."""
    declarations: dict[int, Declaration] = field(default_factory=dict)
    """By column index."""
    notes: list[str] = field(default_factory=list)
