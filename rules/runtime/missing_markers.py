"""Rejecting a missing value that an imported source would read as an unseen category.

A scikit-learn encoder or imputer recognizes either None or NaN, whereas a model has one missing value. Only the
containers that the source accepts are checked. A dict or a file has one way to write a missing value.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..common.arrays import BoolArray
from ..common.errors import ConjoinError
from ..features import Feature, MissingMarker
from .rows import Records, Rows, as_table, match_column_keys

_FIXES = {
    "None": "Use NaN, as pandas gives with .fillna(float('nan')).",
    "NaN": "Use None, as pandas gives with .astype(object).where(column.notna(), None).",
}


def reject_missing_markers(features: Sequence[Feature], rows: Rows) -> None:
    """Raise ConjoinError if `rows` have one of the `rejected_markers` of one of `features`."""
    if not any(feature.rejected_markers for feature in features):
        return
    table = as_table(rows)
    is_from_file = any(str(key).startswith("conjoin.") for key in getattr(table.source, "attrs", ()))
    if is_from_file or isinstance(table.source, Records):
        return
    for feature, key in zip(features, match_column_keys(features, table), strict=True):
        for marker in feature.rejected_markers:
            mask = _mask_marker(table.get_column(key), marker)
            if mask.any():
                raise ConjoinError(
                    f"Row {mask.argmax() + 1}: {feature.name!r} is {marker}, which the model's source does not "
                    f"recognize as a missing value. {_FIXES[marker]}"
                )


def _mask_marker(column: Any, marker: MissingMarker) -> BoolArray:
    """Return which values of `column` are `marker` after conversion to NumPy, as scikit-learn converts them."""
    # Text columns of pandas have no None, and converting one is slow.
    if getattr(column.dtype, "na_value", None) is np.nan:
        return np.asarray(column.isna()) & (marker == "NaN")
    values = np.asarray(column)
    if values.dtype.kind != "O":
        return np.isnan(values) if marker == "NaN" and values.dtype.kind == "f" else np.zeros(len(values), bool)
    if marker == "None":
        return np.array([value is None for value in values.tolist()], bool)
    return np.array([isinstance(value, float) and value != value for value in values.tolist()], bool)
