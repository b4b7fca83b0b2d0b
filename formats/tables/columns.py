"""Type inference for a column of a file, and its conversion to a pandas array."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from ...rules.common.arrays import FloatArray
from ...rules.features import Feature, Label
from ...rules.runtime.ranges import find_invalid_number
from . import dates, numbers
from .arrow import MISSING_STRINGS, compute, get_string_buffers, is_number, mask_strings, strip_times, to_text
from .cells import ERROR_CELL, AmbiguousCellError, CellReader, DistinctValues, InvalidCellError

type Converter = Callable[[CellReader, pa.Array], Any]

_DIGIT_CODE = r"^\s*(0[0-9]+|[0-9]{16,})\s*$"
"""Digit strings that conversion to a number would alter: leading zeros, or more digits than a float64 has."""
_UNNORMALIZED_TEXT = r"[^ -~]|^[ +-]|[ .]$|  |^[0-9]+\.[0-9]+$"
"""Text that may be another spelling of some other text."""
_MIN_ROWS_FOR_KEY_PATH = 5_000


def convert_for_model(reader: CellReader, cells: pa.Array) -> Any:
    """Convert `cells` for a model's feature. Raises InvalidCellError for a value that `predict` would reject."""
    feature = reader.feature
    if feature.categorical:
        column = _parse_categories(reader, reader.find_distinct(cells), closed=feature.restricts_categories)
    elif feature.kind == "date":
        column = _to_datetimes(_check_numbers(feature, reader.parse_dates(cells)))
    else:
        column = _check_numbers(feature, _parse_numbers(reader, cells))
        if feature.float32:
            column = _restore_narrow_dtype(column, cells.type)
    if feature.rejects_blank and (is_missing := np.asarray(pd.isna(column))).any():
        raise InvalidCellError(
            int(is_missing.argmax()),
            "the value is missing, and the model was imported from one that rejects missing values. "
            "Fill it in, or import a pipeline that has an imputer.",
        )
    return column


def _restore_narrow_dtype(values: FloatArray, stored_type: pa.DataType) -> NDArray[Any]:
    """Return `values` in the file's `stored_type` if a scaler may compute in float32 for it, and no value changes."""
    is_small_integer = pa.types.is_integer(stored_type) and stored_type.bit_width <= 16
    if not (is_small_integer or pa.types.is_float32(stored_type)):
        return values
    with np.errstate(all="ignore"):
        narrowed = values.astype(stored_type.to_pandas_dtype())
    return narrowed if np.array_equal(narrowed, values, equal_nan=True) else values


def convert_declared(reader: CellReader, cells: pa.Array) -> Any:
    """Convert `cells` to the declared kind of `reader.feature`, and check its declared range or categories."""
    feature = reader.feature
    if feature.categorical:
        return _parse_categories(reader, reader.find_distinct(cells), closed=bool(feature.categories))
    if feature.kind == "date":
        return _to_datetimes(_check_declared_range(feature, reader.parse_dates(cells)))
    values = _check_declared_range(feature, _parse_numbers(reader, cells))
    if feature.kind == "integer" and (is_fractional := values > np.floor(values)).any():
        row = int(is_fractional.argmax())
        raise InvalidCellError(row, f'{values[row]} is not a whole number. Correct it, or declare the type "real".')
    return _downcast_to_integers(values) if feature.kind == "integer" else values


def convert_inferred(reader: CellReader, cells: pa.Array) -> Any:
    """Convert `cells` to numbers, dates or categories, whichever most of them are.

    A cell of another type is an error.
    """
    if reader.declaration.kind == "number":
        return _downcast_to_integers(_check_declared_range(reader.feature, _parse_numbers(reader, cells)))
    if reader.declaration.kind == "date":
        return _to_datetimes(_check_declared_range(reader.feature, reader.parse_dates(cells)))
    values = reader.try_parse_numbers(cells)
    if values is not None and _is_serial_date_column(reader.feature.name, values):
        return _to_datetimes(_check_declared_range(reader.feature, reader.parse_dates(cells)))
    if values is not None and not _may_be_codes_or_dates(cells, values):
        return _downcast_to_integers(_check_declared_range(reader.feature, values))
    if (keys := _try_convert_keys(reader, cells)) is not None:
        return keys
    cells_without_times = strip_times(cells)
    column = reader.find_distinct(cells_without_times)
    kind = _infer_kind(column)
    if kind == "category":
        if cells_without_times is not cells:
            column = reader.find_distinct(cells)
        return _order_months(_parse_categories(reader, column, closed=False))
    try:
        if kind == "date":
            return _to_datetimes(_check_declared_range(reader.feature, reader.parse_dates(cells_without_times)))
        values = reader.parse_numbers(column)
    except AmbiguousCellError:
        raise
    except InvalidCellError as error:
        column.reject_error_cells(())
        raise InvalidCellError(
            error.row, f"{error} If these are categories, say --categorical {reader.feature.name!r}."
        ) from None
    return _downcast_to_integers(_check_declared_range(reader.feature, values))


def convert_categories(reader: CellReader, cells: pa.Array) -> Any:
    """Convert `cells` to categories, even if they are numbers."""
    return _parse_categories(reader, reader.find_distinct(cells), closed=False)


def convert_classes(reader: CellReader, cells: pa.Array) -> Any:
    """Convert the target's `cells` to categories. A word in a column of numbers is still an error."""
    column = reader.find_distinct(cells)
    if _infer_kind(column) == "number":
        convert_inferred(reader, cells)
    return _parse_categories(reader, column, closed=False)


def convert_inferred_or_text(reader: CellReader, cells: pa.Array) -> Any:
    """Like `convert_inferred`, but return categories if a cell is invalid. For a column that no model uses."""
    try:
        return convert_inferred(reader, cells)
    except InvalidCellError:
        return _build_categorical(reader, reader.find_distinct(cells), closed=False)


class FirstBatchConverter:
    """Converter that fixes the column's kind at the first batch with a non-missing value."""

    def __init__(self, convert: Converter) -> None:
        self._convert = convert

    def __call__(self, reader: CellReader, cells: pa.Array) -> Any:
        column = self._convert(reader, cells)
        if self._convert in (convert_inferred, convert_inferred_or_text) and not pd.isna(column).all():
            self._convert = convert_declared
            if isinstance(column, pd.Categorical):
                kind = "category"
            elif column.dtype.kind == "M":
                kind = "date"
            else:
                kind = "real"
            reader.feature = replace(reader.feature, kind=kind)
        return column


def _is_serial_date_column(name: str, values: FloatArray) -> bool:
    """Return whether `name` and `values` indicate spreadsheet serial dates, between 1927 and 2064."""
    if not dates.is_date_name(name):
        return False
    return np.fmin.reduce(values) >= 10_000 and 30_000 <= np.fmax.reduce(values) < 60_000


def _may_be_codes_or_dates(cells: pa.Array, values: FloatArray) -> bool:
    """Return whether `cells`, which parse as the numbers `values`, may be codes or dates such as 20240131."""
    low = np.fmin.reduce(values)
    high = np.fmax.reduce(values)
    if 1900_01_01 <= low <= high <= 2099_12_31:
        return True
    if is_number(cells.type):
        return pa.types.is_integer(cells.type) and max(high, -low) >= 1e15
    text = to_text(cells)
    if max(high, -low) < 1e15:  # A code then has several characters, and starts with a zero or a space.
        data, offsets = get_string_buffers(text)
        text = text.filter((np.diff(offsets) > 1) & (data.take(offsets[:-1], mode="clip") <= ord("0")))
    return compute.match_substring_regex(text, _DIGIT_CODE).true_count > 0


def _try_convert_keys(reader: CellReader, cells: pa.Array) -> pd.Categorical | None:
    """Convert high-cardinality `cells`, such as identifiers, in Arrow. Returns None if any text needs normalization."""
    feature = reader.feature
    if (
        len(cells) < _MIN_ROWS_FOR_KEY_PATH
        or not pa.types.is_string(cells.type)
        or feature.missing_codes
        or feature.recode
    ):
        return None
    sample = cells.take(np.linspace(0, len(cells) - 1, 500, dtype=int))
    if len(sample.unique()) < 400 or _infer_kind(reader.find_distinct(sample)) != "category":
        return None
    encoded = mask_strings(cells, compute.invert(compute.is_in(cells, MISSING_STRINGS))).dictionary_encode()
    texts = encoded.dictionary
    if compute.match_substring_regex(texts, f"{_UNNORMALIZED_TEXT}|{ERROR_CELL}").true_count:
        return None
    if len(compute.ascii_lower(texts).unique()) < len(texts):
        return None
    order = compute.sort_indices(texts).to_numpy()
    codes = np.append(order.argsort(), -1)[encoded.indices.fill_null(len(texts)).to_numpy()]
    return pd.Categorical.from_codes(codes, pd.Index(texts.take(order).to_pandas()), validate=False)  # pyright: ignore[reportArgumentType]


def _infer_kind(column: DistinctValues) -> str:
    """Return "number", "date" or "category", according to what most rows of `column` parse as."""
    counts = column.count_values()
    row_count = counts.total()
    digit_texts = [text for text in counts if re.search(r"\d", text)]
    number_texts = {text for text in digit_texts if numbers.parse_number_candidates(text)}
    date_texts = {text for text in digit_texts if len(text) > 5 and dates.parse_date_candidates(text)}
    if any(re.match(_DIGIT_CODE, text) for text in number_texts):
        return "category"
    if date_texts < number_texts:
        date_texts.clear()
    period_texts = set()
    if not all(map(dates.is_year_span, digit_texts)):
        period_texts = {text for text in digit_texts if text not in number_texts and dates.parse_period(text)}
    for kind, matching_texts in (("date", date_texts | period_texts), ("number", number_texts)):
        mismatch_count = row_count - sum(counts[text] for text in matching_texts)
        # "1, 2, 3, many" is categorical. With many distinct numbers or very few words, the words are errors.
        if mismatch_count < row_count / 2 and (mismatch_count <= max(1, row_count / 20) or len(matching_texts) > 10):
            return kind
    return "category" if row_count else "number"


def _parse_numbers(reader: CellReader, cells: pa.Array) -> FloatArray:
    values = reader.try_parse_numbers(cells)
    return reader.parse_numbers(reader.find_distinct(cells)) if values is None else values


def _parse_categories(reader: CellReader, column: DistinctValues, closed: bool) -> pd.Categorical:
    if not reader.declaration.verbatim:
        column.reject_error_cells(reader.feature.categories)
    return _build_categorical(reader, column, closed)


def _order_months(column: pd.Categorical) -> pd.Categorical:
    """Return `column` ordered by the calendar if its categories are month names, and otherwise unchanged."""
    if len(column.categories) > 12:
        return column
    months = dates.order_month_names(list(map(str, column.categories)))
    return column.set_categories(months, ordered=True) if months else column


def _build_categorical(reader: CellReader, column: DistinctValues, closed: bool) -> pd.Categorical:
    """Return `column` as a Categorical: the feature's categories first, then any new ones in sorted order."""
    feature = reader.feature
    labels = reader.parse_labels(column, closed)
    categories = [*feature.categories, *sorted(set(labels.values()) - set(feature.categories), key=_get_label_sort_key)]
    code_by_label = {label: code for code, label in enumerate(categories)}
    codes = np.array([-1 if text is None else code_by_label[labels[text]] for text in column.texts], np.int32)
    index = pd.Index(categories, dtype=object if len(set(map(type, categories))) != 1 else None)
    dtype = pd.CategoricalDtype(index, ordered=feature.kind == "ordered")
    return pd.Categorical.from_codes(codes[column.codes], dtype=dtype, validate=False)  # pyright: ignore[reportArgumentType]


def _get_label_sort_key(label: Label) -> tuple[bool, Label]:
    return isinstance(label, str), label


def _check_declared_range(feature: Feature, values: FloatArray) -> FloatArray:
    """Return `values`, or raise InvalidCellError if one is outside `feature.low` and `feature.high`."""
    if feature.low is None or feature.high is None:
        return values
    is_outside = (values < feature.low) | (values > feature.high)
    if not is_outside.any():
        return values

    def format_value(number: float) -> str:
        return str(feature.decode(number)) if feature.kind == "date" and np.isfinite(number) else f"{number:g}"

    row = int(is_outside.argmax())
    raise InvalidCellError(
        row,
        f"{format_value(values[row])} is outside the dictionary's range, {format_value(feature.low)} to "
        f"{format_value(feature.high)}. Correct it, widen the range, or list it under `missing`.",
    )


def _check_numbers(feature: Feature, values: FloatArray) -> FloatArray:
    """Return `values`, or raise InvalidCellError if one is outside the declared range or type of `feature`."""
    if violation := find_invalid_number(feature, values):
        raise InvalidCellError(*violation)
    return values


def _downcast_to_integers(values: FloatArray) -> Any:
    """Return `values` as an integer array, nullable if some are NaN, or unchanged if any is fractional or too large."""
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int64)
    is_inexact = integers != values
    if np.count_nonzero(is_inexact) > np.count_nonzero(np.isnan(values)) or is_inexact.all():
        return values
    np.putmask(integers, is_inexact, 0)
    if max(int(integers.max()), -int(integers.min())) >= 2**53:
        return values
    return pd.arrays.IntegerArray(integers, is_inexact) if is_inexact.any() else integers


def _to_datetimes(days: FloatArray) -> NDArray[np.datetime64]:
    return (days * 86_400).astype("datetime64[s]")
