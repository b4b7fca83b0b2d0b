"""Validating the arguments of queries, and converting them to indices, points and regions."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...rules import ConjoinError, Decision, Feature, Label
from ...rules.analysis.domains import FeatureDomain
from ...rules.common.arrays import FloatArray
from ...rules.common.errors import suggest_name
from ...rules.labels import get_class_index
from ...rules.runtime.rows import Rows, as_table, encode_rows, encode_value, is_missing_value
from ..context import QueryContext

type Names = str | Iterable[str]

_NUMERIC_KINDS = "real", "integer"
_NO_CODES: frozenset[int] = frozenset()


def get_feature_index(context: QueryContext, name: str) -> int:
    if name not in context.feature_indices:
        raise ConjoinError(f"The model has no feature {name!r}. {suggest_name(name, context.feature_indices)}")
    return context.feature_indices[name]


def get_feature_indices(context: QueryContext, names: Names | None) -> list[int]:
    """Return the distinct indices of `names`, which is one feature name, several, or None."""
    if names is None:
        return []
    if isinstance(names, str) or not isinstance(names, Iterable):
        names = [names]
    return list(dict.fromkeys(get_feature_index(context, name) for name in names))


def parse_class(decision: Decision, label: Label | None, *, parameter: str) -> int | None:
    """Return the class index of `label`, which may be a class's display name, or None if `label` is None."""
    if label is None:
        return None
    return get_class_index(decision.target, _resolve_display_name(decision.target, label), parameter=parameter)


def is_single_row(rows: Rows) -> bool:
    if isinstance(rows, list | tuple):
        return bool(rows) and not _is_collection(rows[0])
    return isinstance(rows, Mapping) or getattr(rows, "ndim", 2) == 1


def ensure_table(rows: Rows) -> Rows:
    """Return `rows` with a flat list or array made a one-row table. A dict or a Series is unchanged."""
    if isinstance(rows, np.ndarray):
        return np.atleast_2d(rows)
    return [rows] if isinstance(rows, list | tuple) and is_single_row(rows) else rows


def encode_points(context: QueryContext, rows: Rows) -> FloatArray:
    """Return `rows` as an array of shape (feature_count, row_count). Infinite values are rejected."""
    table = as_table(rows)
    if table.row_count == 1:
        points = np.array(context.lowered.encoder.encode_small_table(table), np.float64)
    else:
        points = encode_rows(context.features, table)
    is_infinite = np.isinf(points)
    if is_infinite.any():
        feature_index, row_index = divmod(int(is_infinite.argmax()), points.shape[1])
        name = context.features[feature_index].name
        raise ConjoinError(f"Row {row_index + 1}: {name!r} is infinite. Replace it with a finite or a missing value.")
    return points


def parse_region(context: QueryContext, within: Mapping[str, Any] | None) -> dict[int, FeatureDomain]:
    """Return `within` as a region. A domain is empty if it misses the declared range or contains no integer."""
    if within is None:
        return {}
    if not hasattr(within, "items"):
        raise ConjoinError(
            f"within must map features to their limits, as in {{'age': (40, 60)}}, got {within!r}. "
            "Pass rules as given=."
        )
    region = {}
    for name, limits in within.items():
        index = get_feature_index(context, name)
        feature = context.features[index]
        if type(limits) is tuple and len(limits) == 2 and feature.kind in _NUMERIC_KINDS:
            low, high = limits
            # The common case, two finite floats in order, needs no parsing.
            if not (isinstance(low, float) and isinstance(high, float) and -math.inf < low <= high < math.inf):
                low, high = _parse_interval(feature, limits)
        elif feature.categorical or (not _is_collection(limits) and is_missing_value(limits)):
            region[index] = _parse_value_list(feature, limits)
            continue
        else:
            low, high = _parse_interval(feature, limits)
        if feature.kind != "real":
            low = np.ceil(low)
            high = np.floor(high)
        min_value, max_value, _, _ = context.domains[index]
        low = float(low) if low > min_value else min_value
        high = float(high) if high < max_value else max_value
        region[index] = FeatureDomain(low, high, _NO_CODES, False)
    return region


def _parse_interval(feature: Feature, limits: Any) -> tuple[float, float]:
    bounds = limits if _is_collection(limits) else (limits, limits)
    if len(bounds) != 2 or isinstance(bounds, set | frozenset):
        raise ConjoinError(
            f"within[{feature.name!r}] must be one value or (lowest, highest) for a numeric feature, got {limits!r}."
        )
    low_bound, high_bound = bounds
    low = _parse_bound(feature, low_bound, -math.inf)
    high = _parse_bound(feature, high_bound, math.inf)
    if not low <= high or low == math.inf or high == -math.inf:
        raise ConjoinError(f"No value of {feature.name!r} lies within {limits!r}. The order is (lowest, highest).")
    return low, high


def _parse_bound(feature: Feature, bound: Any, default: float) -> float:
    if bound is None:
        return default
    if isinstance(bound, int | float) and feature.kind != "date":
        return float(bound)
    # The feature's missing-value codes apply to data, and not to bounds.
    return encode_value(Feature(feature.name, feature.kind), bound)


def _parse_value_list(feature: Feature, values: Any) -> FeatureDomain:
    labels = list(values) if _is_collection(values) else [values]
    if not labels:
        raise ConjoinError(f"within[{feature.name!r}] is empty. List at least one value.")
    allows_missing = any(map(is_missing_value, labels))
    if allows_missing and not feature.optional:
        raise ConjoinError(
            f"within[{feature.name!r}] includes a missing value, but proofs about this model do not cover a missing "
            f"{feature.name!r}. Remove it."
        )
    codes = frozenset(_get_category_code(feature, label) for label in labels if not is_missing_value(label))
    return FeatureDomain(math.inf, -math.inf, codes, allows_missing)


def _get_category_code(feature: Feature, label: Any) -> int:
    undeclared_feature = Feature(feature.name, "category", feature.categories, recode=feature.recode)
    code = encode_value(undeclared_feature, _resolve_display_name(feature, label))
    if not code < len(feature.categories):
        raise ConjoinError(f"{feature.name!r} has no value {label!r}. {suggest_name(label, feature.categories)}")
    return int(code)


def _resolve_display_name(feature: Feature, label: Any) -> Any:
    """Return the category that is printed or named as `label`. Any other `label` is returned unchanged."""
    if _is_collection(label) or label in feature.codes:
        return label
    categories_by_text = {name: category for category, name in feature.value_names if category in feature.codes}
    categories_by_text |= {str(category): category for category in feature.codes}
    return categories_by_text.get(str(label), label)


def _is_collection(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str)
