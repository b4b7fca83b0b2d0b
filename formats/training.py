"""Inference of typed features and classes from training rows."""

import datetime
import math
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
lazy import pandas

from ..rules import ConjoinError, Feature, Label
from ..rules.common.arrays import IntArray
from ..rules.common.errors import suggest_name
from ..rules.disclosure import MIN_PEOPLE, Groups, count_people_by_code
from ..rules.runtime.categories import MISSING_TEXTS
from ..rules.runtime.column_types import (
    get_ordered_categories,
    has_categorical_dtype,
    infer_value_kind,
    try_number_array,
)
from ..rules.runtime.ranges import check_numbers
from ..rules.runtime.rows import (
    Rows,
    Table,
    as_table,
    encode_column,
    encode_value,
    factorize_column,
    is_missing_value,
    resolve_value,
)
from .tables.dictionary import Dictionary, DictionaryLike, get_frame_dictionary, read_dictionary

_MAX_UNCHECKED_CLASSES = 10
_MIN_TAIL_RATIO = 8


def infer_features(
    rows: Rows, dictionary: DictionaryLike = None, categorical: Collection[Hashable] = (), groups: Groups = None
) -> dict[Hashable, Feature]:
    """Return a feature for each column of `rows` that `dictionary` does not ignore, by column key.

    Unnamed columns become x0, x1 and so on. The columns in `categorical` are categories even if they are numeric.
    """
    table = as_table(rows)
    dictionary = get_frame_dictionary(rows, dictionary)
    names = [str(key) if table.has_names else f"x{index}" for index, key in enumerate(table.keys)]
    canonical_names = [dictionary.get_canonical_name(name) for name in names]
    if len(set(canonical_names)) < len(canonical_names):
        duplicate = next(name for name in canonical_names if canonical_names.count(name) > 1)
        raise ConjoinError(f"There are two columns named {duplicate!r}. Rename or drop one.")
    name_by_key = dict(zip(table.keys, canonical_names, strict=True)) | {name: name for name in canonical_names}
    categorical = [categorical] if isinstance(categorical, str) else categorical
    if unknown := [name for name in categorical if name not in name_by_key]:
        raise ConjoinError(f"There is no column {unknown[0]!r} to make categorical. {suggest_name(unknown[0], names)}")
    categorical_names = {name_by_key[name] for name in categorical}
    return {
        key: infer_feature(
            name, table.get_column(key), dictionary, name_by_key[key] in categorical_names, groups=groups
        )
        for name, key in zip(names, table.keys, strict=True)
        if not dictionary.get_column(name).ignored
    }


def infer_feature(
    name: str,
    column: Any,
    dictionary: DictionaryLike = None,
    categorical: bool = False,
    min_people: int = MIN_PEOPLE,
    groups: Groups = None,
) -> Feature:
    """Return the feature for `column`. A category is listed if it is declared, or at least `min_people` have it."""
    dictionary = read_dictionary(dictionary)
    entry = dictionary.get_column(name)
    feature = _get_declared_feature(name, dictionary)
    if categorical and not feature.categorical:
        feature = replace(feature, kind="category", low=None, high=None)
    if not feature.categorical and entry.type in ("real", "integer", "date"):
        numbers = encode_column(feature, column)
        feature = replace(_check_and_mark_optional(feature, numbers), declared=feature.kind == "integer")
        check_numbers(feature, numbers)
        return feature
    if not feature.categorical and not feature.recode and try_number_array(column) is not None:
        return _infer_numeric_feature(feature, column)

    counts, has_missing = _count_decoded_values(feature, column)
    if not feature.categorical and not has_categorical_dtype(column):
        kind = infer_value_kind(counts)
        if kind == "date":
            return replace(feature, kind="date", optional=has_missing)
        if kind == "real":
            return _infer_numeric_feature(feature, column)
        _reject_measurements(feature, counts)

    feature = _infer_categorical_kind(feature, column, counts)
    new_values = list(counts)
    if feature.meanings:
        new_values = [value for value in counts if encode_value(feature, value) == len(feature.categories)]
    if new_values and feature.kind == "ordered":
        raise ConjoinError(
            f"{feature.name!r} contains {new_values[0]!r}, which is not one of its ordered categories. "
            "Declare it or recode it."
        )
    if groups is not None:
        counts = _count_people_by_value(feature, column, groups)
    common_values = (as_category(value) for value in new_values if counts[value] >= min_people)
    categories = feature.categories + sort_labels(common_values)
    feature = replace(feature, categories=categories, declared=bool(entry.categories) and not new_values)
    # A string such as "?" that is too rare to be listed is scored as missing.
    has_missing |= any(math.isnan(encode_value(feature, value)) for value in new_values if value in MISSING_TEXTS)
    return replace(feature, optional=has_missing or not categories)


def infer_target(
    name: str, column: Any, dictionary: DictionaryLike = None, *, allow_counts: bool = False
) -> tuple[Feature, IntArray]:
    """Return the target with its sorted classes, and each row's class index, which is -1 for a missing label.

    Raises:
        ConjoinError: If `column` contains fractions or, without `allow_counts`, undeclared integers that are counts.
    """
    declared = _get_declared_feature(name, read_dictionary(dictionary))
    counts, _ = _count_decoded_values(declared, column)
    if any(isinstance(label, float) and not label.is_integer() for label in counts):
        raise ConjoinError(
            f"Unknown label type: {name!r} contains continuous numbers, not classes. "
            "Choose another target, or bin the values."
        )
    if not allow_counts and not declared.categorical and is_count_distribution(counts):
        raise ConjoinError(
            f"Unknown label type: {name!r} has {len(counts):,} integer values from {min(counts):.0f} to "
            f"{max(counts):.0f}, distributed like counts or amounts rather than classes. Bin the values, for example "
            'into 0 and 1 or more. If each is a class, declare the target\'s type "category" in a data dictionary, '
            "pass it to --categorical, or use strings as labels."
        )
    labels = [label if isinstance(label, Label) else str(label) for label in counts]
    if len(labels) == 1 and len(declared.categories) == 2 and labels[0] in declared.categories:
        labels = declared.categories
    target = replace(declared, kind="category", categories=sort_labels(labels), low=None, high=None)
    return target, np.nan_to_num(encode_column(target, column), nan=-1).astype(np.intp)


def is_count_distribution(row_counts: Mapping[Any, int]) -> bool:
    """Return whether the keys of `row_counts` are many integers that are distributed like a quantity.

    A quantity has a tail of rare values, and adjacent values have similar frequencies. The frequencies of class codes
    are either balanced or unrelated to their order.
    """
    if len(row_counts) <= _MAX_UNCHECKED_CLASSES or not all(isinstance(value, int | float) for value in row_counts):
        return False
    frequencies = np.array([row_counts[value] for value in sorted(row_counts)])
    rare_row_count = frequencies[frequencies < MIN_PEOPLE].sum()
    if len(frequencies) > 2 * _MAX_UNCHECKED_CLASSES and 2 * rare_row_count > frequencies.sum():
        return True
    if frequencies.max() < _MIN_TAIL_RATIO * frequencies.min():
        return False
    log_frequencies = np.log(frequencies)
    # By von Neumann's ratio. For frequencies in random order, its standard deviation is about 1 / sqrt(value count).
    autocorrelation = 1 - np.square(np.diff(log_frequencies)).mean() / (2 * log_frequencies.var(ddof=1))
    return bool(autocorrelation > max(0.5, 2 / math.sqrt(len(frequencies))))


def select_rows(table: Table, rows: IntArray) -> Table:
    """Return the rows of `table` at the indices `rows`, which are distinct and increasing."""
    if len(rows) == table.row_count:
        return table
    if isinstance(table.source, np.ndarray):
        return Table(table.keys, len(rows), table.source[rows])
    columns = {key: table.get_column(key) for key in table.keys}
    return Table(table.keys, len(rows), {key: getattr(column, "iloc", column)[rows] for key, column in columns.items()})


def as_category(cell: Any) -> Label:
    """Return `cell` as a label.

    An integral float becomes an int, since missing values turn integer codes into floats.
    """
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return cell if isinstance(cell, Label) else str(cell)


def sort_labels(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Return the distinct `labels`, sorted: the order of first occurrence would disclose the first rows' values."""
    return tuple(sorted(set(labels), key=lambda label: (isinstance(label, str), label)))


def _get_declared_feature(name: str, dictionary: Dictionary) -> Feature:
    if not dictionary.columns and not dictionary.missing:
        return Feature(name)
    canonical_name = dictionary.get_canonical_name(name)
    return dictionary.annotate_feature(Feature(canonical_name, aliases=() if canonical_name == name else (name,)))


def _infer_numeric_feature(feature: Feature, column: Any) -> Feature:
    """Return `feature` with the kind "integer" if all non-missing values of `column` are integral, or else "real"."""
    numbers = encode_column(feature, column)
    if numbers.dtype.kind == "f":
        is_missing = np.isnan(numbers)
        is_integer = not is_missing.all() and (is_missing | (numbers == np.floor(numbers))).all()
    else:
        is_integer = len(numbers) > 0
    return _check_and_mark_optional(replace(feature, kind="integer" if is_integer else "real"), numbers)


def _infer_categorical_kind(feature: Feature, column: Any, values: Collection[Any]) -> Feature:
    """Return `feature` as a categorical one, with the categories that the dtype of `column` or its `values` imply."""
    if not feature.categories:
        if ordered_categories := get_ordered_categories(column):
            return replace(feature, kind="ordered", categories=tuple(map(as_category, ordered_categories)))
        if values and all(isinstance(value, bool) for value in values):
            return replace(feature, kind="category", categories=(False, True))
    return feature if feature.kind == "ordered" else replace(feature, kind="category")


def _check_and_mark_optional(feature: Feature, numbers: NDArray[Any]) -> Feature:
    """Check `numbers` against the declared range, and return `feature` with `optional` set if one is NaN."""
    if feature.low is not None:
        is_outside = (numbers < feature.low) | (numbers > feature.high)
        if is_outside.any():
            raise ConjoinError(
                f"{feature.name!r} contains {feature.decode(numbers[is_outside.argmax()])}, which is outside the "
                "dictionary's range. Correct it, declare it a code for missing, or widen the range."
            )
    return replace(feature, optional=numbers.dtype.kind == "f" and bool(np.isnan(numbers).any()))


def _decode_cell(feature: Feature, cell: Any) -> Any:
    """Return the value that `cell` stands for according to the dictionary, or None if it is missing."""
    if is_missing_value(cell):
        return None
    if not feature.meanings or (cell in feature.codes and cell not in feature.missing_codes and not feature.recode):
        return cell  # A label keeps its own type, such as 1.0 for the declared 1.
    return resolve_value(feature, cell)


def _count_decoded_values(feature: Feature, column: Any) -> tuple[dict[Any, int], bool]:
    """Return the row count of each value of `column` after recoding, and whether any value is missing."""
    codes, cells = factorize_column(column)
    counts: dict[Any, int] = {}
    for cell, count in zip(cells, np.bincount(codes + 1, minlength=len(cells) + 1)[1:].tolist(), strict=True):
        cell = cell.item() if isinstance(cell, np.generic) else cell
        if (value := _decode_cell(feature, cell)) is not None:
            counts[value] = counts.get(value, 0) + count
    return counts, sum(counts.values()) < len(codes)


def _count_people_by_value(feature: Feature, column: Any, groups: IntArray) -> dict[Any, int]:
    """Return the number of distinct `groups` that have each value of `column`, after recoding."""
    codes, cells = factorize_column(column)
    value_codes: dict[Any, int] = {}
    recoded = [value_codes.setdefault(_decode_cell(feature, cell), len(value_codes)) for cell in cells]
    codes = np.array([*recoded, len(value_codes)])[codes]
    counts = count_people_by_code(codes, len(value_codes), groups)
    return dict(zip(value_codes, counts.tolist(), strict=False))


def _reject_measurements(feature: Feature, counts: Mapping[Any, int]) -> None:
    """Raise ConjoinError if the values in `counts` are measurements stored as text, or times.

    A single "?" makes a numeric column textual. As categories, such values would be too rare to learn from.
    """
    if len(counts) <= 20 or any(isinstance(cell, str) and cell[:1] == "0" and cell[1:2].isdigit() for cell in counts):
        return

    if all(isinstance(cell, datetime.timedelta | datetime.time | pandas.Period) for cell in counts):
        raise ConjoinError(
            f"{feature.name!r} contains durations, periods or times of day. Convert it to numbers or dates, or drop it."
        )
    cells = pandas.Series(list(counts), dtype=object)
    non_numbers = cells[pandas.isna(pandas.to_numeric(cells, errors="coerce"))].tolist()
    if len(non_numbers) <= 0.1 * len(counts):
        description = f"numbers, but also {non_numbers[0]!r}" if non_numbers else "numbers written as text"
        raise ConjoinError(
            f"{feature.name!r} contains {description}. Convert it to numbers, declare its type and missing codes in a "
            "data dictionary, or declare it categorical."
        )
