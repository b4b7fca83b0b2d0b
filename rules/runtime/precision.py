"""Thresholds that depend on the dtype of the rows.

A scaler computes in float32 for float32 rows and in float64 otherwise, which can put one number on opposite sides of
a later threshold. A model's own thresholds are those for float64. `Feature.float32` maps them to those for float32,
so the map goes wherever the feature goes. The rows are never changed, so no other model or comparison is affected.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from ..common.errors import ConjoinError
from ..conditions import AllOf, Condition, Threshold
from ..features import Feature, Float32Scaling
from ..values import Clause, RuleSet, Tree, Value
from .rows import Rows, Table, as_table, match_column_keys

type BoundPairs = Sequence[tuple[float, float]]
"""For each threshold, the last number on its lower side: for float32 rows, then for float64 rows."""


def attach_scalings(
    features: Sequence[Feature],
    groups: Iterable[Mapping[str, BoundPairs]],
    missing_sides: Mapping[str, Iterable[tuple[float, bool]]] | None = None,
) -> tuple[Feature, ...]:
    """Return `features` with a scaling for each of `groups`, which maps the features of one scaler to their bounds.

    `missing_sides` has the field of that name in `Float32Scaling`, by feature name.
    """
    scalings = defaultdict(list)
    for group in groups:
        group_id = zlib.crc32(repr(sorted(group)).encode())
        for name, pairs in group.items():
            sides = tuple((missing_sides or {}).get(name, ()))
            scalings[name].append(Float32Scaling(group_id, _select_effective_pairs(pairs), sides))
    return tuple(
        replace(feature, float32=merge_scalings(feature.float32, scalings[feature.name])) for feature in features
    )


def merge_scalings(first: Iterable[Float32Scaling], second: Iterable[Float32Scaling]) -> tuple[Float32Scaling, ...]:
    """Return one scaling for each group in `first` or `second`, with the bounds of both."""
    pairs = defaultdict(set)
    sides = defaultdict(set)
    for scaling in (*first, *second):
        pairs[scaling.group].update(scaling.bounds)
        sides[scaling.group].update(scaling.missing_sides)
    return tuple(Float32Scaling(group, tuple(sorted(pairs[group])), tuple(sorted(sides[group]))) for group in pairs)


def list_group_members(features: Sequence[Feature]) -> dict[int, list[int]]:
    """Return, for each group of features that are scaled together, their indices in `features`."""
    members = defaultdict(list)
    for index, feature in enumerate(features):
        for scaling in feature.float32:
            members[scaling.group].append(index)
    return dict(members)


def find_float32_groups(features: Sequence[Feature], rows: Rows) -> frozenset[int]:
    """Return the groups of `features` that their scaler would compute in float32 for `rows`.

    Raises:
        ConjoinError: If it would compute in float16.
    """
    members = list_group_members(features)
    if not members or not _has_narrow_floats(table := as_table(rows)):
        return frozenset()
    keys = match_column_keys(features, table)
    groups = set()
    for group, indices in members.items():
        dtypes = [table.get_column(keys[index]).dtype for index in indices]
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            continue
        common_dtype = np.result_type(*dtypes)
        if common_dtype == np.float16:
            raise ConjoinError("The rows are in float16, which is not supported. Call .astype(float) on them.")
        if common_dtype == np.float32:
            groups.add(group)
    return frozenset(groups)


def apply_float32_bounds(
    features: Sequence[Feature], values: Mapping[str, Value], groups: frozenset[int]
) -> dict[str, Value]:
    """Return `values` with the float32 thresholds of each of `groups`."""
    float32_bounds = {}
    missing_sides = {}
    for feature in features:
        for scaling in feature.float32:
            if scaling.group in groups:
                float32_bounds |= {(feature.name, bound): float32_bound for float32_bound, bound in scaling.bounds}
                missing_sides |= {(feature.name, bound): is_below for bound, is_below in scaling.missing_sides}

    def convert_threshold(test: Threshold) -> Threshold:
        key = test.feature, test.inclusive_bound
        if key in missing_sides:
            test = replace(test, blank=missing_sides[key] == (test.op[0] == "<"))
        bound = float32_bounds.get(key)
        if bound is None:
            return test
        return Threshold(test.feature, "<=" if test.op[0] == "<" else ">", bound, test.blank)

    return map_thresholds(values, convert_threshold)


def map_thresholds(values: Mapping[str, Value], convert: Callable[[Threshold], Threshold]) -> dict[str, Value]:
    """Return `values` with `convert` applied to each threshold."""
    # Trees share their compound tests, and lowering relies on that identity for speed.
    converted_by_id: dict[int, Condition] = {}

    def convert_condition(condition: Condition) -> Condition:
        if not isinstance(condition, Threshold | AllOf):
            return condition
        if id(condition) not in converted_by_id:
            if isinstance(condition, Threshold):
                converted = convert(condition)
            else:
                converted = replace(condition, conditions=tuple(map(convert_condition, condition.conditions)))
            converted_by_id[id(condition)] = converted
        return converted_by_id[id(condition)]

    def convert_clause(clause: Clause) -> Clause:
        conditions = tuple(map(convert_condition, clause.conditions))
        return replace(clause, conditions=conditions, exceptions=tuple(map(convert_clause, clause.exceptions)))

    def convert_value(value: Value) -> Value:
        if isinstance(value, Tree):
            return replace(value, tests=tuple(map(convert_condition, value.tests)))
        if isinstance(value, RuleSet):
            return replace(value, clauses=tuple(map(convert_clause, value.clauses)))
        return value

    return {name: convert_value(value) for name, value in values.items()}


def _select_effective_pairs(pairs: BoundPairs) -> tuple[tuple[float, float], ...]:
    """Return those of `pairs` that have a float32 number between their two bounds. The others change no result."""
    bounds = np.array(pairs, np.float64).reshape(-1, 2)
    with np.errstate(over="ignore"):
        rounded = bounds.astype(np.float32)
        floors = np.where(rounded > bounds, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    return tuple(map(tuple, bounds[floors[:, 0] != floors[:, 1]].tolist()))


def _has_narrow_floats(table: Table) -> bool:
    """Return whether `table` has a NumPy float16 or float32 column. scikit-learn widens any other library's."""
    dtypes = getattr(table.source, "dtypes", None)
    if dtypes is None:
        arrays = table.source.values() if isinstance(table.source, dict) else [table.source]
        dtypes = [getattr(array, "dtype", None) for array in arrays]
    else:
        dtypes = dtypes.tolist()
    return any(isinstance(dtype, np.dtype) and dtype.char in "ef" for dtype in dtypes)
