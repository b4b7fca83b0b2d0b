"""Parsing of one column's cells into the numbers, dates or categories of a feature."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...rules.bands import find_band_indices
from ...rules.common.arrays import FloatArray
from ...rules.common.errors import suggest_name
from ...rules.features import EPOCH, Feature, Label
from ...rules.runtime.categories import MISSING_TEXTS
from . import dates, numbers
from .arrow import MISSING_STRINGS, as_floats, compute, is_number, mask_strings, strip_times, to_text
from .declared_dates import parse_declared_date
from .dictionary import Layout
from .normalization import as_label, normalize_exact_value, normalize_text, normalize_value
from .source import Declaration, FormatHints

_MISSING_NUMBER_STRINGS = {text.casefold() for text in MISSING_TEXTS} | {"null", "nat", "n.a."}
_NOT_A_NUMBER = "is not a number. Correct it, leave it empty, or list it under `missing` in a data dictionary."
_MAX_CACHED_SPELLINGS = 100_000
_BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}
UNCALCULATED = "#UNCALCULATED!"
"""The text of a cell whose formula has no stored value."""
ERROR_CELL = r"^#((DIV/0|VALUE|REF|NUM|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|PYTHON|UNCALCULATED)!|NAME\?)$"
"""A spreadsheet's errors. #N/A and #NULL! are missing values."""


class InvalidCellError(Exception):
    """A cell cannot be parsed. `row` is its index in the batch."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


class AmbiguousCellError(InvalidCellError):
    """A cell has several interpretations. Another cell of the column may resolve the ambiguity."""


class DistinctValues(NamedTuple):
    """A dictionary-encoded column, whose distinct values are normalized and recoded."""

    codes: NDArray[np.integer]
    texts: list[str | None]
    """None is a missing value. The last entry is always None."""

    def make_error(
        self, text: str, reason: str, error_type: type[InvalidCellError] = InvalidCellError
    ) -> InvalidCellError:
        """Return an `error_type` for the first row that contains `text`, with `reason` as the rest of the message."""
        if text == UNCALCULATED:
            reason = (
                "stands for a formula with no stored value. Recalculate the workbook in a spreadsheet, and save it."
            )
        return error_type(int(np.argmax(self.codes == self.texts.index(text))), f"{text[:80]!r} {reason}")

    def reject_error_cells(self, categories: Collection[Label]) -> None:
        """Raise InvalidCellError for a spreadsheet error value, unless it is one of `categories`."""
        for text in self.texts:
            if text and text[0] == "#" and re.match(ERROR_CELL, text) and text not in categories:
                reason = (
                    "is a spreadsheet's error. Correct the formula, or list it under `missing` in a data dictionary."
                )
                raise self.make_error(text, reason)

    def count_values(self) -> Counter[str]:
        """Return the row count of each non-missing text."""
        counts = Counter[str]()
        for text, count in zip(self.texts, np.bincount(self.codes).tolist(), strict=False):
            if text is not None:
                counts[text] += count
        return counts

    def expand_values(self, value_by_text: dict[str, float]) -> FloatArray:
        """Return each row's value according to `value_by_text`, with NaN for a text that it omits."""
        values = [math.nan if text is None else value_by_text.get(text, math.nan) for text in self.texts]
        return np.array(values)[self.codes]


class CellReader:
    """Parser for one column. The decimal mark and date order inferred from one batch apply to later batches."""

    def __init__(self, feature: Feature, layout: Layout, hints: FormatHints, declaration: Declaration) -> None:
        self.feature = feature
        self.declaration = declaration
        self.notes: list[str] = []
        self._layout = layout
        self._hints = hints
        self._decimal = layout.decimal
        self._date_orders = [layout.dates] if layout.dates else list(dates.ORDERS)
        self._has_full_dates = False
        self._has_serials = False
        self._get_key = normalize_exact_value if feature.exact_spelling else normalize_value
        self._missing_keys = set(map(self._get_key, feature.missing_codes))
        self._recode = {self._get_key(old): str(new) for old, new in feature.recode}
        self._category_by_text = {str(category): category for category in feature.categories}
        self._is_textual = any(isinstance(label, str) for label in feature.categories)
        if not feature.categories:
            self._is_textual = declaration.textual
        self._spelling_by_key: dict[Label, str] = {}
        self._category_by_key = _index_unambiguous(feature.categories, self._get_key)

    def set_preferred_spellings(self, spellings: Collection[str]) -> None:
        """Give a new category the spelling of the entry of `spellings` that matches it, if exactly one does."""
        self._spelling_by_key = _index_unambiguous(spellings, normalize_value)

    def find_distinct(self, cells: pa.Array) -> DistinctValues:
        """Return `cells` dictionary-encoded, with missing codes, recodes and bands applied."""
        encoded = to_text(cells).dictionary_encode()
        texts = [*map(self._normalize_cell, encoded.dictionary.to_pylist()), None]
        column = DistinctValues(encoded.indices.fill_null(len(texts) - 1).to_numpy(), texts)
        return self._apply_bands(column) if self.feature.bands else column

    def try_parse_numbers(self, cells: pa.Array) -> FloatArray | None:
        """Parse `cells` with Arrow's cast, or return None if they need the slower `parse_numbers`."""
        if self._recode:
            return None
        if is_number(cells.type):
            values = as_floats(cells)
        else:
            text = self._normalize_decimal_marks(to_text(cells))
            if text is None:
                return None
            is_nonempty = compute.binary_length(text).cast(pa.bool_())
            values = as_floats(mask_strings(text, is_nonempty))
            if values is None:
                values = _parse_padded_floats(text)
        return None if values is None else self._mask_missing_codes(values)

    def parse_numbers(self, column: DistinctValues) -> FloatArray:
        """Return the number in each row of `column`, with NaN for a missing value."""
        candidates_by_text = {
            text: numbers.parse_number_candidates(text)
            for text in column.count_values()
            if text.casefold() not in _MISSING_NUMBER_STRINGS
        }
        stored_numbers = self.declaration.stored_numbers.intersection(candidates_by_text)
        candidates_by_text |= {text: dict.fromkeys(".,", float(text)) for text in stored_numbers}
        self._decimal = self._decimal or numbers.infer_decimal_mark(candidates_by_text.keys() - stored_numbers)
        booleans = {
            text: _BOOLEAN_VALUES[text.casefold()] for text in candidates_by_text if text.casefold() in _BOOLEAN_VALUES
        }
        values = {
            text: self._choose_number(text, candidates_by_text[text], column)
            for text in candidates_by_text
            if text not in booleans
        }
        if booleans and not set(values.values()) <= {0, 1}:
            raise column.make_error(next(iter(booleans)), _NOT_A_NUMBER)
        return self._mask_missing_codes(column.expand_values(values | booleans))

    def parse_dates(self, cells: pa.Array) -> FloatArray:
        """Return the date in each of `cells` as days since 1970, with NaN for a missing value."""
        column = self.find_distinct(cells if self.declaration.date_pattern else strip_times(cells))
        candidates_by_text = self._parse_date_candidates(column)
        from_1904 = self._hints.dates_from_1904
        serials = {}
        for text, candidates in candidates_by_text.items():
            if not candidates and (days := dates.parse_serial_date(text, from_1904)):
                serials[text] = days
        if not self._has_serials and any(days["ymd"] >= dates.MIN_UNAMBIGUOUS_SERIAL for days in serials.values()):
            self._has_serials = True
            text, days = next(iter(serials.items()))
            self.notes.append(
                f"In {self.feature.name!r}, numbers are read as a spreadsheet's dates: {text} is "
                f"{EPOCH + timedelta(days['ymd'])}."
            )
        if self._has_serials:
            candidates_by_text |= serials
        for text, candidates in candidates_by_text.items():
            if not candidates:
                raise column.make_error(text, "is not a date. Write it as in 2024-01-31, or leave it empty.")
            if candidates.keys().isdisjoint(self._date_orders):
                raise column.make_error(
                    text, f"is not in the order {self._date_orders[0]}, as other dates are. Correct it."
                )
            self._date_orders = [order for order in self._date_orders if order in candidates]
        # A two-digit year is taken to come first only between dashes, or if no other order is valid.
        for text, candidates in candidates_by_text.items():
            orders = [order for order in self._date_orders if order != "ymd" or "-" in text] or self._date_orders
            if len({candidates[order] for order in orders}) > 1:
                options = " or ".join(f"--dates {order}" for order in orders)
                reason = f"is ambiguous: which is the day, and which the month? Say {options}."
                raise column.make_error(text, reason, AmbiguousCellError)
        return column.expand_values(
            {text: candidates[self._date_orders[0]] for text, candidates in candidates_by_text.items()}
        )

    def parse_labels(self, column: DistinctValues, closed: bool) -> dict[str, Label]:
        """Return the category of each text in `column`.

        If `closed`, a text outside the feature's categories is an error.
        """
        counts = column.count_values()
        known_labels = {text: self._find_category(text) for text in counts}
        unknown_texts = [text for text, _ in counts.most_common() if known_labels[text] is None]
        if self._category_by_text and all(type(label) in (int, float) for label in self.feature.categories):
            for text in unknown_texts:
                if not numbers.parse_number_candidates(text):
                    raise column.make_error(text, _NOT_A_NUMBER)
        if unknown_texts and closed:
            hint = suggest_name(unknown_texts[-1], self.feature.categories)
            raise column.make_error(unknown_texts[-1], f"is not one of the column's categories. {hint}")
        labels = {text: label for text, label in known_labels.items() if label is not None}
        self._is_textual = self._is_textual or any(isinstance(self._as_label(text), str) for text in unknown_texts)
        if not self._is_textual:
            return labels | {text: self._as_label(text) for text in unknown_texts}
        if self.declaration.verbatim:
            return labels | {text: text for text in unknown_texts}
        spelling_by_key = dict(self._spelling_by_key)
        labels |= {text: spelling_by_key.setdefault(self._get_key(text), text) for text in unknown_texts}
        if len(spelling_by_key) <= _MAX_CACHED_SPELLINGS:
            self._spelling_by_key = spelling_by_key
        respelled_texts = [text for text in unknown_texts if labels[text] != text]
        if respelled_texts and not self._category_by_text and not self.notes:
            self.notes.append(
                f"In {self.feature.name!r}, {respelled_texts[0]!r} is read as {labels[respelled_texts[0]]!r}. "
                "To keep such spellings apart, list the categories in a dictionary."
            )
        return labels

    def _apply_bands(self, column: DistinctValues) -> DistinctValues:
        """Return `column` with each number replaced by the label of its band."""
        number_texts = [
            text if text and self._find_category(text) is None and numbers.parse_number_candidates(text) else None
            for text in column.texts
        ]
        measurements = np.full(len(number_texts), np.nan)
        measurements[column.codes] = self.parse_numbers(DistinctValues(column.codes, number_texts))
        band_indices = find_band_indices(self.feature.bands, measurements)
        texts = list(column.texts)
        for code, text in enumerate(number_texts):
            if text is None:
                continue
            if math.isnan(measurements[code]):
                texts[code] = None
            elif band_indices[code] < 0:
                reason = "is in none of the column's bands. Correct it, widen the range, or list it under `missing`."
                raise column.make_error(text, reason)
            else:
                texts[code] = self.feature.bands[band_indices[code]].label
        return DistinctValues(column.codes, texts)

    def _parse_date_candidates(self, column: DistinctValues) -> dict[str, dict[str, float]]:
        """Return each distinct text's day number by field order. The mapping is empty for a text that is not a date."""
        names = (self.feature.name, self.feature.display or "", *self.feature.aliases)
        past_only = any(map(dates.is_birth_name, names))
        texts = [text for text in column.count_values() if text.casefold() not in _MISSING_NUMBER_STRINGS]
        if pattern := self.declaration.date_pattern:
            candidates_by_text = {text: parse_declared_date(text, pattern, past_only) for text in texts}
            for text in texts:
                if not candidates_by_text[text]:
                    raise column.make_error(text, "is not a date in the format that the file declares. Correct either.")
            return candidates_by_text
        candidates_by_text = {text: dates.parse_date_candidates(text, past_only) for text in texts}
        self._has_full_dates = self._has_full_dates or any(candidates_by_text.values())
        if self._has_full_dates:  # Among them, a month is an incomplete date.
            return candidates_by_text
        return {text: dates.parse_period(text, past_only) for text in texts}

    def _normalize_cell(self, cell: str) -> str | None:
        """Return `cell` normalized and recoded, or None if it is missing."""
        if cell in self._category_by_text and not (self._missing_keys or self._recode):
            return cell
        text = normalize_text(cell)
        if self.feature.exact_spelling and self._is_textual and text not in MISSING_TEXTS:
            text = cell
        if self._missing_keys or self._recode:
            key = self._get_key(self._as_label(text))
            if key in self._missing_keys:
                return None
            if key in self._recode:
                return self._recode[key]
        if cell in self._category_by_text or (self.declaration.verbatim and self.feature.categorical):
            return cell
        return None if text in MISSING_TEXTS and self._find_category(text) is None else text

    def _as_label(self, text: str) -> Label:
        label = as_label(text.replace(",", ".")) if self._hints.decimal == "," else as_label(text)
        return text if isinstance(label, str) else label

    def _find_category(self, text: str) -> Label | None:
        """Return the category of the feature that `text` spells, or None."""
        if text in self._category_by_text or not self._category_by_text:
            return self._category_by_text.get(text)
        key = self._get_key(self._as_label(text))
        if key not in self._category_by_key:
            values = set(numbers.parse_number_candidates(text).values())
            if len(values) == 1:
                key = values.pop()  # Another reader may have parsed "008" as 8 before the model was fitted.
        return self._category_by_key.get(key)

    def _normalize_decimal_marks(self, cells: pa.Array) -> pa.Array | None:
        """Return `cells` with "." as the decimal mark, or None if a "." in them may be a thousands separator."""
        mark = self._decimal or self._hints.decimal
        if mark == "." or (mark is None and self._hints.separator != ";"):
            return cells
        if compute.match_substring(cells, ".").true_count:
            return None
        return compute.replace_substring(cells, ",", ".") if mark else cells

    def _choose_number(self, text: str, candidates: dict[str, float], column: DistinctValues) -> float:
        """Return the value of `text` among `candidates`, which are keyed by decimal mark."""
        if not candidates or (self._layout.decimal and self._layout.decimal not in candidates):
            raise column.make_error(text, _NOT_A_NUMBER)
        if len(set(candidates.values())) == 1:
            return next(iter(candidates.values()))
        mark = self._decimal or self._hints.decimal
        default_mark = "," if self._hints.separator == ";" else "."
        if mark is None and default_mark in text:
            mark = default_mark
        if mark:
            return candidates[mark]
        reason = f"is ambiguous: it is {candidates['.']:g} with --decimal . and {candidates[',']:g} with --decimal ,"
        raise column.make_error(text, reason, AmbiguousCellError)

    def _mask_missing_codes(self, values: FloatArray) -> FloatArray:
        codes = [code for code in self._missing_keys if not isinstance(code, str)]
        return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _index_unambiguous[T](values: Collection[T], get_key: Callable[[T], Label]) -> dict[Label, T]:
    """Return `values` indexed by `get_key`, omitting those that share their key with another."""
    keys = list(map(get_key, values))
    key_counts = Counter(keys)
    return {key: value for key, value in zip(keys, values, strict=True) if key_counts[key] == 1}


def _parse_padded_floats(text: pa.Array) -> FloatArray | None:
    """Like `as_floats`, but `text` may contain padding and missing-value strings such as "NA"."""
    if len(text) > 100 and _parse_padded_floats(text[:100]) is None:
        return None
    text = compute.ascii_trim_whitespace(text)
    return as_floats(mask_strings(text, compute.invert(compute.is_in(text, MISSING_STRINGS))))
