"""Type inference for in-memory columns, shared by training and by queries on columns that no model declares."""

import datetime
from collections.abc import Collection
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..features import Feature
from .rows import factorize_column, is_missing_value, try_numeric_array


def infer_column_feature(name: str, column: Any) -> Feature:
    """Return a feature called `name` that can encode every value of `column`, with all its categories listed.

    Only an integer dtype gives the kind "integer", so the result also fits later batches of the same table.
    """
    numbers = try_number_array(column)
    if numbers is not None:
        kind = "real" if numbers.dtype.kind == "f" else "integer"
        return Feature(name, kind, optional=bool(np.isnan(numbers).any()))
    codes, distinct_values = factorize_column(column)
    values = [value for value in distinct_values if not is_missing_value(value)]
    has_missing = len(values) < len(distinct_values) or bool((codes < 0).any())
    kind = infer_value_kind(values) if values else "category"
    if kind != "category":
        return Feature(name, kind, optional=has_missing)
    if ordered_categories := get_ordered_categories(column):
        return Feature(name, "ordered", ordered_categories, has_missing)
    return Feature(name, "category", tuple(values), has_missing)


def try_number_array(column: Any) -> NDArray[Any] | None:
    """Return `column` as an array if its dtype is an integer or float type, or else None. Booleans are categories."""
    if getattr(column.dtype, "kind", None) == "b":
        return None
    return try_numeric_array(column)


def infer_value_kind(values: Collection[Any]) -> Literal["real", "date", "category"]:
    """Return the feature kind that fits all non-missing `values`. It is "real" if there are none."""
    if all(isinstance(value, Real | Decimal) and not isinstance(value, bool) for value in values):
        return "real"
    if all(isinstance(value, datetime.date) for value in values):
        return "date"
    return "category"


def has_categorical_dtype(column: Any) -> bool:
    """Return whether `column` has a categorical dtype of pandas, polars or Arrow."""
    return type(column.dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum")


def get_ordered_categories(column: Any) -> tuple[Any, ...]:
    """Return the categories of `column`, lowest first, if its dtype is an ordered categorical or an enum."""
    is_enum = type(column.dtype).__name__ == "Enum"
    if not getattr(column.dtype, "ordered", is_enum):
        return ()
    return tuple(column.dtype.categories)
