"""Header detection: the header may follow a title, or be absent."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

from ...rules.common.errors import ConjoinError
from ...rules.labels import normalize_name
from ...rules.runtime.categories import MISSING_TEXTS
from . import dates, numbers
from .limits import check_width
from .normalization import normalize_text
from .source import FormatHints

HEAD_ROWS = 200
_OUTLIER_RANGES = 3
"""A number is unlike a column if it lies more than this many times the column's range outside it."""


class Header(NamedTuple):
    names: list[str]
    body_start: int
    """The index of the first data row."""
    has_names: bool = True


def find_header(
    rows: Sequence[Sequence[str]], column_names: Collection[str], expected_names: Collection[str], file_name: str
) -> Header:
    """Return the column names and the first data row of a table that starts with `rows`.

    `column_names` are the user's names for all columns, if any. `expected_names` are likely to occur in the header.
    """
    check_width(max(map(len, rows), default=0), file_name)
    normalize_cell = cache(normalize_text)
    normalized_rows = enumerate(list(map(normalize_cell, row)) for row in rows)
    nonempty_rows = dict(islice(((index, row) for index, row in normalized_rows if any(row)), 60))
    if not nonempty_rows:
        raise ConjoinError(f"{file_name}: the table is empty. Check that this is the right file.")
    keys = set(map(normalize_name, column_names or expected_names))
    # Short names may also be values, so `column_names` count only if one row has most of them at the same index.
    if column_names and not any(
        _count_matching_names(row, column_names) > len(column_names) / 2 for row in nonempty_rows.values()
    ):
        keys.clear()
    start = _find_first_table_row(nonempty_rows, keys)
    first_row = nonempty_rows[start]
    rows_below = [row for index, row in nonempty_rows.items() if index > start]
    width = Counter(map(len, (first_row, *rows_below))).most_common(1)[0][0]
    evidence = _compute_header_evidence(first_row, rows_below, keys)
    if column_names:
        if len(column_names) != width:
            raise ConjoinError(
                f"{file_name}: it has {width} columns, but {len(column_names)} names were given. Name each one."
            )
        return Header(list(column_names), start + (evidence > 0))
    if evidence < 0:
        return Header([f"column{index + 1}" for index in range(width)], start, has_names=False)
    names = list(rows[start])
    if len(names) < width and not any(cell for row in rows_below for cell in row[len(names) :]):
        names += [""] * (width - len(names))
    elif len(names) == width - 1 and _are_consecutive_integers([row[0] for row in rows_below]):
        names.insert(0, "")  # R gives its row names no header.
    while len(names) > width and not normalize_text(names[-1]):
        names.pop()
    return Header(names, start + 1)


def infer_format_hints(rows: Sequence[Sequence[str]], separator: str = ",") -> FormatHints:
    """Return the decimal mark that the cells of `rows` imply, together with `separator`."""
    cells = {cell for cell in islice(chain.from_iterable(rows), 20_000) if "." in cell or "," in cell}
    return FormatHints(numbers.infer_decimal_mark(set(map(normalize_text, cells))), separator)


def _count_matching_names(row: list[str], names: Collection[str]) -> int:
    return sum(normalize_name(cell) == normalize_name(name) for cell, name in zip(row, names, strict=False))


def _find_first_table_row(rows: dict[int, list[str]], expected_keys: set[str]) -> int:
    """Return the key in `rows` of the first row that is not a title or a comment."""
    match_counts = {
        index: len(expected_keys.intersection(map(normalize_name, row))) for index, row in rows.items() if expected_keys
    }
    if max(match_counts.values(), default=0) >= 2:
        return max(match_counts, key=match_counts.__getitem__)
    row_indices = list(rows)
    cells = list(rows.values())
    sizes = [sum(map(bool, row)) for row in cells]
    typical_size = sorted(sizes)[len(sizes) * 3 // 4]
    for index, row in enumerate(cells[:-1]):
        # A title is shorter than the table's rows. So is a row with missing values, but no header follows that.
        is_short = sizes[index] <= typical_size / 2 or (
            row[0].startswith("# ") and _is_comment(row, cells[index + 1 :])
        )
        next_is_words = sizes[index] < sizes[index + 1] and not any(map(_is_number_or_date, cells[index + 1]))
        next_is_header = next_is_words and _compute_header_evidence(cells[index + 1], cells[index + 2 :], ()) > 0
        is_data = sum(map(_is_number_or_date, row)) > 1 or (len(row) == 2 and not row[0])
        if not next_is_header and (is_data or not is_short):
            return row_indices[index]
    return row_indices[-1] if sizes[-1] > sizes[0] else row_indices[0]


def _is_comment(row: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether a `row` that starts with "# " is a comment, and not a header such as "# of children,age"."""
    next_row, *later_rows = rows_below
    if len(row) != len(next_row) or next_row[0].startswith("# "):
        return True
    if evidence := _compute_header_evidence(next_row, later_rows, ()):
        return evidence > 0
    has_recurring_cell = any(
        cell == other for later in later_rows for cell, other in zip(next_row, later, strict=False)
    )
    return not (has_recurring_cell or row[0].lower().startswith("# of "))


def _compute_header_evidence(first_row: list[str], rows_below: list[list[str]], expected_keys: Collection[str]) -> int:
    """Return 1 if `first_row` is a header, -1 if it is data, or 0 if `rows_below` and `expected_keys` fit both."""
    if any(normalize_name(cell) in expected_keys for cell in first_row):
        return 1
    columns = []
    for index in range(len(first_row)):
        columns.append([row[index] for row in rows_below[:20] if index < len(row) and row[index] not in MISSING_TEXTS])
    if any(
        cell not in MISSING_TEXTS
        and not _is_number_or_date(cell)
        and sum(map(_is_number_or_date, column)) > len(column) / 2
        for cell, column in zip(first_row, columns, strict=True)
    ):
        return 1
    if values := [cell for cell in first_row if _is_number_or_date(cell)]:
        is_numbering = len(values) > 2 and _are_consecutive_integers(values)
        return 1 if is_numbering or _has_numeric_names(first_row, columns) else -1
    recurring_count = sum(cell in column for cell, column in zip(first_row, columns, strict=True))
    return -1 if recurring_count > len(first_row) / 2 and first_row not in rows_below else 0


def _has_numeric_names(first_row: list[str], columns: list[list[str]]) -> bool:
    """Return whether the numbers and dates in `first_row`, such as years, are unlike their `columns`."""
    pairs = list(zip(first_row, columns, strict=True))
    if any(cell in column for cell, column in pairs if not _is_number_or_date(cell)):
        return False
    value_pairs = [(cell, column) for cell, column in pairs if _is_number_or_date(cell)]
    cells = [cell for cell, _ in value_pairs]
    if len(set(cells)) < len(cells) or not all(column for _, column in value_pairs):
        return False
    if all(_is_period(cell) and not any(map(_is_period, column)) for cell, column in value_pairs):
        return len(cells) > 1 or _has_category_name(pairs)
    names = _parse_numbers(cells)
    is_sequence = len(names) > 2 and names in (sorted(names), sorted(names, reverse=True))
    if not (is_sequence or _has_category_name(pairs)):
        return False
    return all(_is_outlier(cell, column) for cell, column in value_pairs)


def _has_category_name(pairs: list[tuple[str, list[str]]]) -> bool:
    """Return whether a word heads a column in which every other value repeats."""
    return any(
        cell not in MISSING_TEXTS and not _is_number_or_date(cell) and min(Counter(column).values(), default=0) > 1
        for cell, column in pairs
    )


def _is_period(cell: str) -> bool:
    return bool(re.fullmatch("(19|20)[0-9]{2}", cell) or dates.parse_date_candidates(cell))


def _is_outlier(cell: str, column: list[str]) -> bool:
    """Return whether the number in `cell` is far outside `column`, or is an integer above only fractions or words."""
    parsed = _parse_numbers([cell])
    if not parsed or len(column) < 2:
        return False
    values = _parse_numbers(column)
    if not values:
        return True
    if len(values) >= 5 and cell.isdecimal() and parsed[0] != 0 and not any(value.is_integer() for value in values):
        return True
    margin = (max(values) - min(values)) * _OUTLIER_RANGES
    return margin > 0 and not min(values) - margin <= parsed[0] <= max(values) + margin


def _parse_numbers(cells: list[str]) -> list[float]:
    return [next(iter(candidates.values())) for cell in cells if (candidates := numbers.parse_number_candidates(cell))]


def _are_consecutive_integers(cells: list[str]) -> bool:
    return cells[0].isdecimal() and cells == [str(int(cells[0]) + step) for step in range(len(cells))]


def _is_number_or_date(cell: str) -> bool:
    return bool(numbers.parse_number_candidates(cell) or dates.parse_date_candidates(cell))
