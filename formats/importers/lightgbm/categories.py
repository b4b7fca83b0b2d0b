"""Match LightGBM's `pandas_categorical` lists to columns.

The file has one list of labels for each column of pandas's category dtype, in column order, but does not name the
columns. They need not be the columns with categorical splits: an ordered category is split as a number, and a column
of integer codes is split as a category.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....rules import ConjoinError, Feature, Label
from ....rules.runtime.rows import encode_column
from ..core.columns import get_pandas_categories


class ColumnInfo(NamedTuple):
    """What is known about one column of a LightGBM model."""

    is_categorical: bool
    """Whether LightGBM treats it as categorical."""
    training_range: tuple[float, float] | None
    """The smallest and largest value or code in training. None if the column was constant."""
    series: Any
    """The column of the user's data, or None."""


def parse_codes(feature_info: str) -> list[int]:
    """Return the category codes in an entry of `feature_infos`. There are none for a numeric column."""
    if feature_info.startswith("["):
        return []
    return [int(code) for code in feature_info.split(":") if code.isdecimal()]


def parse_range(feature_info: str) -> tuple[float, float] | None:
    """Return the smallest and largest value or code in an entry of `feature_infos`, if it has any."""
    if feature_info.startswith("["):
        low, high = feature_info.strip("[]").split(":")
        return float(low), float(high)
    codes = parse_codes(feature_info)
    return (min(codes), max(codes)) if codes else None


def assign_labels(label_lists: Sequence[Sequence[Label]], columns: Sequence[ColumnInfo]) -> dict[int, Sequence[Label]]:
    """Return the entry of `label_lists` for each column index that has one.

    Raises:
        ConjoinError: If no assignment fits `columns`, or more than one does.
    """
    typed_indices = [index for index, column in enumerate(columns) if get_pandas_categories(column.series) is not None]
    if len(typed_indices) == len(label_lists):
        pairs = list(zip(typed_indices, label_lists, strict=True))
        if all(_can_hold_codes(columns[index], len(labels)) for index, labels in pairs):
            return dict(pairs)
    for strict in (True, False):
        candidates = [
            [index for index, column in enumerate(columns) if _is_candidate(column, labels, strict)]
            for labels in label_lists
        ]
        indices = _find_earliest_assignment(candidates)
        if indices is None:
            continue
        # The assignment is unique if the earliest one is also the latest.
        mirrored_candidates = [np.negative(column_indices).tolist() for column_indices in reversed(candidates)]
        mirrored = _find_earliest_assignment(mirrored_candidates)
        if mirrored != [-index for index in reversed(indices)]:
            break
        # Without data, an unused list could as well belong to an ordered column, so every categorical one needs a list.
        if all(
            index in indices for index, column in enumerate(columns) if column.is_categorical and column.series is None
        ):
            return dict(zip(indices, label_lists, strict=True))
    raise ConjoinError(
        f"This LightGBM model lists the values of {len(label_lists)} categories, but not their columns, "
        "as happens with ordered ones. Pass the training rows as `data`, if possible with their category dtypes."
    )


def _can_hold_codes(column: ColumnInfo, label_count: int) -> bool:
    if column.training_range is None:
        return True
    low, high = column.training_range
    return low >= 0 and high < label_count and float(low).is_integer() and float(high).is_integer()


def _is_candidate(column: ColumnInfo, labels: Sequence[Label], strict: bool) -> bool:
    """Return whether `labels` can belong to `column`. With `strict`, its values must all be among them."""
    if not _can_hold_codes(column, len(labels)):
        return False
    labels_are_codes = list(labels) == list(range(len(labels)))
    if column.series is None:
        # A numeric column rejects text labels on prediction, so only numeric labels could be misassigned silently.
        is_numeric = not any(isinstance(label, str) for label in labels)
        spans_codes = column.training_range == (0, len(labels) - 1)
        return column.is_categorical or (is_numeric and not labels_are_codes and spans_codes)
    feature = Feature(str(column.series.name), "category", tuple(labels), exact_spelling=True)
    codes = encode_column(feature, column.series)
    codes = codes[~np.isnan(codes)]
    if not len(codes):
        return column.is_categorical
    if not strict:
        return bool((codes < len(labels)).any())
    if column.is_categorical:
        return bool(codes.max() < len(labels))
    low, high = column.training_range or (0, len(labels) - 1)
    return not labels_are_codes and bool(low <= codes.min() and codes.max() <= high)


def _find_earliest_assignment(candidates: Sequence[Collection[int]]) -> list[int] | None:
    """Return the smallest increasing sequence with one index from each entry of `candidates`, if there is one."""
    indices: list[int] = []
    for column_indices in candidates:
        later = [index for index in column_indices if not indices or index > indices[-1]]
        if not later:
            return None
        indices.append(min(later))
    return indices
