"""Encoding users' rows, in any supported container, as float64 columns."""

import datetime
import math
import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
lazy import narwhals
lazy import pandas
lazy import pyarrow

from ..bands import find_band_indices, find_band_label
from ..common.arrays import FloatArray
from ..common.errors import ConjoinError, suggest_name
from ..features import EPOCH, Feature, Label
from .ranges import check_numbers

type Rows = Any
"""A pandas, polars or Arrow table, a 2-D array, a list of dicts, or one row as a dict or Series."""


class Table(NamedTuple):
    """A column view of rows. `source` is a matrix, or any object that returns a column for a key."""

    keys: Sequence[Hashable]
    row_count: int
    source: Any

    @property
    def has_names(self) -> bool:
        return any(isinstance(key, str) for key in self.keys)

    def get_column(self, key: Any) -> Any:
        """Return the column for `key`, which is one of `keys` or comes from `match_column_keys`."""
        if isinstance(key, _OneHotKey):
            return key.gather_categories(self)
        return self.source[:, key] if isinstance(self.source, np.ndarray) else self.source[key]


@dataclass(frozen=True)
class Records:
    """Rows that are dicts."""

    rows: Sequence[Mapping[Hashable, Any]]

    def __getitem__(self, key: Hashable) -> NDArray[Any]:
        return np.fromiter((row[key] for row in self.rows), object, len(self.rows))


@dataclass(frozen=True)
class _OneHotKey:
    """The key of a categorical feature that a table stores as one-hot columns."""

    feature: Feature

    def gather_categories(self, table: Table) -> NDArray[Any]:
        """Return each row's category, from the one-hot columns of `table`."""
        labels_by_column = {name: label for label, name in self.feature.dummies}
        reference_label = labels_by_column.pop(None, None)
        columns = [encode_column(Feature(str(name)), table.get_column(name)) for name in labels_by_column]
        indicators = np.array(columns, np.float64)
        is_invalid = ~np.isin(indicators, (0, 1)).all(axis=0) | (indicators.sum(axis=0) > 1)
        if is_invalid.any():
            raise ConjoinError(
                f"Row {is_invalid.argmax() + 1}: the columns {', '.join(map(str, labels_by_column))} stand for the one "
                f"category {self.feature.name!r}. At most one of them may be 1, and the rest must be 0."
            )
        label_indices = np.where(indicators.any(axis=0), indicators.argmax(axis=0), -1)
        return np.array([*labels_by_column.values(), reference_label], object)[label_indices]


def as_table(rows: Rows) -> Table:
    """Return a column view of `rows`, or raise ConjoinError if their container is not supported."""
    if isinstance(rows, Table):
        return rows
    return _wrap_matrix(rows) if type(rows) is np.ndarray else _wrap_container(rows)


def _wrap_container(rows: Rows) -> Table:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(rows, pandas.DataFrame):
        return Table(rows.columns.tolist(), len(rows), rows)
    if pandas and isinstance(rows, pandas.Series):
        rows = rows.to_dict()
    if isinstance(rows, Mapping):
        if any(not isinstance(value, str | int | float) and np.ndim(value) for value in rows.values()):
            raise ConjoinError("A dict stands for one row, but this one contains lists. Convert it to a DataFrame.")
        rows = [rows]
    if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        keys = [key for key in rows[0] if len(rows) == 1 or all(key in row for row in rows)]
        return Table(keys, len(rows), Records(rows))
    if hasattr(rows, "schema"):
        frame = narwhals.from_native(cast(Any, rows), pass_through=True)
        if not isinstance(frame, narwhals.DataFrame):
            raise ConjoinError(f"The rows are a {type(rows).__name__}, not a table in memory. Collect them first.")
        return Table(frame.columns, len(frame), frame)
    if hasattr(rows, "toarray"):
        raise ConjoinError("The rows are a sparse matrix, which is not supported. Call .toarray() on it.")
    return _wrap_matrix(np.asarray(rows, dtype=object if isinstance(rows, list | tuple) else None))


def _wrap_matrix(matrix: NDArray[Any]) -> Table:
    if matrix.ndim != 2:
        raise ConjoinError(f"The rows have {matrix.ndim} dimensions. Pass a table, a 2-D array, or a dict for one row.")
    return Table(range(matrix.shape[1]), len(matrix), matrix)


def match_column_keys(features: Sequence[Feature], table: Table) -> Sequence[Hashable]:
    """Return the column key of each of `features`: by name or alias if `table` has names, else by position."""
    if not table.has_names:
        if len(table.keys) != len(features):
            names = ", ".join(feature.name for feature in features)
            raise ConjoinError(
                f"The rows have {len(table.keys)} columns, but the model needs {len(features)}: {names}."
            )
        return table.keys
    keys_by_name = {str(key): key for key in table.keys}
    keys = [_find_column_key(feature, keys_by_name) for feature in features]
    if len(keys_by_name) < len(table.keys):
        for key in keys:
            if table.keys.count(key) > 1:
                raise ConjoinError(f"There are two columns named {key!r}. Rename or drop one.")
    return keys


def _find_column_key(feature: Feature, keys_by_name: Mapping[str, Hashable]) -> Hashable:
    for name in (feature.name, *feature.aliases):
        if name in keys_by_name:
            return keys_by_name[name]
    one_hot_names = [name for _, name in feature.dummies if name is not None]
    absent_names = [name for name in one_hot_names if name not in keys_by_name]
    if one_hot_names and not absent_names:
        return _OneHotKey(feature)
    absent_name = absent_names[0] if len(absent_names) < len(one_hot_names) else feature.name
    hint = suggest_name(absent_name, keys_by_name)
    raise ConjoinError(f"The column {absent_name!r} is absent. Add it, empty if it was not measured. {hint}")


def encode_rows(features: Sequence[Feature], rows: Rows) -> FloatArray:
    """Return `rows` encoded and validated, with shape (feature_count, row_count)."""
    table = as_table(rows)
    matrix = np.empty((len(features), table.row_count))
    for encoded, feature, key in zip(matrix, features, match_column_keys(features, table), strict=True):
        encoded[:] = encode_column(feature, table.get_column(key))
        check_numbers(feature, encoded)
    return matrix


def encode_column(feature: Feature, column: Any) -> NDArray[Any]:
    """Return `column` encoded for `feature`. A numeric column keeps its dtype and is not copied."""
    numbers = encode_column_unchecked(feature, column)
    reject_missing(feature, numbers, 0)
    return numbers


def is_unrecoded_number(feature: Feature) -> bool:
    """Return whether `feature` is a number without a recoding."""
    return feature.kind in ("real", "integer") and not feature.recode


def encode_column_unchecked(feature: Feature, column: Any) -> NDArray[Any]:
    """Return `column` encoded as by `encode_column`, but without rejecting missing values."""
    numbers = try_numeric_array(column) if is_unrecoded_number(feature) else None
    if numbers is not None:
        missing_codes = [code for code in feature.missing_codes if not isinstance(code, str)]
        return np.where(np.isin(numbers, missing_codes), np.nan, numbers) if missing_codes else numbers
    if feature.bands and (band_codes := _try_encode_measurements(feature, column)) is not None:
        return band_codes
    codes, distinct_values = _get_pandas_categories(column) or factorize_column(column)
    encoded = np.full(len(distinct_values) + 1, np.nan)
    for code, value in enumerate(distinct_values):
        try:
            encoded[code] = encode_value(feature, value)
        except ConjoinError as error:
            mask = codes == code
            if mask.any():
                raise ConjoinError(f"Row {mask.argmax() + 1}: {error}") from None
    return encoded.take(codes)


def _try_encode_measurements(feature: Feature, column: Any) -> FloatArray | None:
    """Return the category codes of a numeric `column` of a banded `feature`, or None if a value is in no band."""
    numbers = try_numeric_array(column)
    if numbers is None or numbers.dtype.kind == "b":
        return None
    numbers = numbers.astype(np.float64)
    band_codes = np.array([*(feature.codes[band.label] for band in feature.bands), np.nan])
    encoded = band_codes[find_band_indices(feature.bands, numbers)]
    is_valid = ~np.isnan(encoded) | np.isnan(numbers)
    for number in feature.spelling_index.by_number:
        is_code = numbers == number
        encoded[is_code] = encode_value(feature, number)
        is_valid |= is_code
    return encoded if is_valid.all() else None


def _get_pandas_categories(column: Any) -> tuple[NDArray[np.integer], list[Any]] | None:
    """Return the codes and categories of a pandas categorical `column`, or else None. Some may be unused."""
    array = getattr(column, "array", None)
    if array is not None and hasattr(array, "codes") and len(array.categories) <= len(array):
        return array.codes, array.categories.tolist()
    return None


def reject_missing(feature: Feature, numbers: NDArray[Any], first_row: int) -> None:
    """Raise ConjoinError if `feature` rejects missing values and `numbers`, from row `first_row`, have one."""
    if feature.rejects_blank and numbers.dtype.kind == "f" and (is_missing := np.isnan(numbers)).any():
        raise ConjoinError(
            f"Row {first_row + is_missing.argmax() + 1}: {feature.name!r} is missing, and the model was imported from "
            "one that accepts no missing values. Fill it in, or import a pipeline that has an imputer."
        )


def try_numeric_array(column: Any) -> NDArray[Any] | None:
    """Return `column` as a numeric array with NaN for missing values, or None if its dtype is not numeric."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return np.asarray(column) if dtype.kind in "biuf" else None
    if hasattr(dtype, "kind"):  # A pandas extension dtype, whose missing value is pandas.NA.
        return column.to_numpy(np.float64, na_value=np.nan) if dtype.kind in "biuf" else None
    return column.to_numpy() if dtype.is_integer() or dtype.is_float() else None


def factorize_column(column: Any) -> tuple[NDArray[np.integer], list[Any]]:
    """Return codes for `column` and its distinct values. A missing value has code -1, or is among those values."""
    if hasattr(column, "to_arrow"):
        if column.dtype in (narwhals.Categorical, narwhals.Enum) and column.implementation.is_polars():
            column = column.cast(narwhals.String)
        arrow = column.to_arrow().dictionary_encode()
        return arrow.indices.cast(pyarrow.int64()).fill_null(-1).to_numpy(), arrow.dictionary.to_pylist()
    if len(column) == 1 and column.dtype.kind != "M":
        return np.zeros(1, np.intp), column.tolist()
    if isinstance(column.dtype, pandas.StringDtype):
        # The array's own method skips the Series and Index wrappers, which dominate the time for a short column.
        codes, distinct_values = getattr(column, "array", column).factorize()
        return codes, np.asarray(distinct_values, object).tolist()

    try:
        codes, distinct_values = pandas.factorize(column)
    except TypeError:
        raise ConjoinError("A value is a collection. Each argument must be a string or a number.") from None
    if isinstance(distinct_values, np.ndarray) and distinct_values.dtype.kind in "biufO":
        return codes, distinct_values.tolist()
    dtype = distinct_values.dtype if distinct_values.dtype.kind == "O" else None
    return codes, pandas.Index(distinct_values, dtype=dtype).tolist()


def is_missing_value(value: Any) -> bool:
    """Return whether `value` is None, NaN, NaT or pandas.NA."""
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and value is pandas.NA) or bool(value != value)


def encode_value(feature: Feature, value: Any) -> float:
    """Return the float that encodes `value` for `feature`, or raise ConjoinError if it is invalid."""
    if isinstance(value, list | dict | set | np.ndarray):
        raise ConjoinError(f"{feature.name!r} contains a collection. Each argument must be a string or a number.")
    if is_missing_value(value):
        return math.nan
    if feature.meanings and (value := resolve_value(feature, value)) is None:
        return math.nan
    if feature.categorical:
        return _encode_category(feature, value)
    try:
        if feature.kind == "date":
            return _encode_date(value)
        number = float(value)
    except TypeError, ValueError, OverflowError:
        expected = "a date such as 2024-01-31" if feature.kind == "date" else "a number"
        raise ConjoinError(
            f"{feature.name!r} contains {value!r}, which is not {expected}. Correct it, or leave it empty."
        ) from None
    return math.nan if number in feature.missing_codes else number


def resolve_value(feature: Feature, value: Any) -> Any:
    """Return the category or recoded value that `value` stands for, None if it is missing, or else `value` itself."""
    meanings = feature.meanings
    if value in meanings:
        return meanings[value]
    if feature.kind == "date" and not isinstance(value, str):
        return value
    for spelling in _list_equivalent_labels(value):
        if spelling in meanings:
            return meanings[spelling]
    if isinstance(value, str):
        resolved = feature.spelling_index.resolve_text(value)
    elif isinstance(value, bool) and not feature.exact_spelling:
        resolved = feature.spelling_index.by_folded_text.get(str(value).lower(), value)
    else:
        resolved = feature.spelling_index.by_number.get(value, value)
    if feature.bands and resolved not in feature.codes:
        return find_band_label(feature.bands, resolved) or resolved
    return resolved


def _encode_category(feature: Feature, value: Label) -> float:
    if (code := feature.codes.get(value)) is not None:
        return code
    for spelling in _list_equivalent_labels(value):
        if spelling in feature.codes:
            return feature.codes[spelling]
    if feature.declared and feature.bands:
        raise ConjoinError(
            f"{feature.name!r} contains {value!r}, which is neither a band's label nor a number in a band. "
            + suggest_name(value, feature.categories)
        )
    if feature.declared:
        raise ConjoinError(
            f"{feature.name!r} contains {value!r}, which is not one of its declared categories. "
            + suggest_name(value, feature.categories)
        )
    if feature.rejects_unseen:
        raise ConjoinError(
            f"{feature.name!r} contains {value!r}, and the model was imported from one that accepts no new categories. "
            + suggest_name(value, feature.categories)
        )
    if feature.integer_codes and not _is_integer(value):
        raise ConjoinError(
            f"{feature.name!r} contains {value!r}, but the model expects integer category codes. Pass the codes, or "
            "import the model with its training frame, in pandas's category types, as `data`."
        )
    return len(feature.categories)


def _is_integer(value: Any) -> bool:
    try:
        return float(value).is_integer()
    except TypeError, ValueError, OverflowError:
        return False


def _list_equivalent_labels(value: Label) -> tuple[Label, ...]:
    """Return `value` in the other types that a file reader could have given it: text, integer or boolean."""
    if not isinstance(value, str):
        is_integral_float = isinstance(value, float) and value.is_integer()
        return (str(int(value) if is_integral_float else value),)
    if value.lower() in ("true", "false"):
        return (value.lower() == "true",)
    if value.removeprefix("-").isdecimal() and str(int(value)) == value:
        return (int(value),)
    return ()


def _encode_date(value: Any) -> float:
    """Return the days since 1970 of `value`, a date or ISO text. A month such as 2024-07 means its first day."""
    if isinstance(value, str):
        is_month = len(value) == len("2024-07") and value[4] == "-" and value[5:].isdecimal()
        value = datetime.datetime.fromisoformat(f"{value}-01" if is_month else value)
    if not isinstance(value, datetime.date):
        raise TypeError
    return value.toordinal() - EPOCH.toordinal()
