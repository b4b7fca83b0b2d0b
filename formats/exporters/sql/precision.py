"""The float32 thresholds of `rules/runtime/precision.py` in SQL, selected by the types of the table's columns.

A tree's bounds are constants. So a threshold that depends on the type tests a view of its feature instead: a column
that maps a float32 value to a number on the correct side of the float64 bounds, and leaves any other value as it is.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ....rules import Feature, Model, Threshold
from ....rules.common.floats import get_next_float
from ....rules.runtime.precision import BoundPairs, list_group_members, map_thresholds
from .dialects import Dialect

_TYPE_NAMES = {
    "duckdb": ("typeof({0})", "'FLOAT'", "'BOOLEAN', 'TINYINT', 'UTINYINT', 'SMALLINT', 'USMALLINT'"),
    "postgres": ("pg_typeof({0})::text", "'real'", "'boolean', 'smallint'"),
    "spark": ("typeof({0})", "'float'", "'boolean', 'tinyint', 'smallint'"),
}
"""For each dialect: a column's type name, that of float32, and those that NumPy promotes to float32 beside it."""


class Float32View(Feature, frozen=True, dict=True):
    """A view of the feature at `source_slot`, for the thresholds `bounds` of the scaler `group`."""

    source_slot: int = 0
    group: int = 0
    bounds: tuple[tuple[float, float], ...] = ()
    is_missing_below: bool | None = None
    """If set, the side of the only threshold on which a missing float32 value lies."""


def add_float32_views(model: Model, dialect: str) -> Model:
    """Return `model` with each threshold that depends on the column's type in `dialect` moved to a view."""
    if dialect not in _TYPE_NAMES:
        return model
    views = []
    view_names = {}
    for slot, feature in enumerate(model.features):
        for scaling in feature.float32:
            missing_sides = dict(scaling.missing_sides)
            float32_bounds = {float64_bound: float32_bound for float32_bound, float64_bound in scaling.bounds}
            other_pairs = [pair for pair in scaling.bounds if pair[1] not in missing_sides]
            single_pairs = [[(float32_bounds.get(bound, bound), bound)] for bound in missing_sides]
            for chain in _split_into_chains(other_pairs) + single_pairs:
                name = f"_cj_float32_{len(views)}"
                view = Float32View(name, source_slot=slot, group=scaling.group, bounds=tuple(chain))
                views.append(replace(view, is_missing_below=missing_sides.get(chain[0][1])))
                view_names |= {(feature.name, float64_bound): name for _, float64_bound in chain}
    if not views:
        return model

    def redirect_threshold(test: Threshold) -> Threshold:
        return replace(test, feature=view_names.get((test.feature, test.inclusive_bound), test.feature))

    return replace(model, features=(*model.features, *views), values=map_thresholds(model.values, redirect_threshold))


def build_type_check(group: int, features: Sequence[Feature], sources: Mapping[str, str], dialect: Dialect) -> str:
    """Return SQL that is true if the columns in `sources` of the features of `group` have float32 as common type."""
    template, float32_name, narrower_names = _TYPE_NAMES[dialect.name]
    types = [template.format(sources[features[slot].name]) for slot in list_group_members(features)[group]]
    checks = [f"{type_name} IN ({float32_name}, {narrower_names})" for type_name in types]
    checks.append(f"{float32_name} IN ({', '.join(types)})")
    # A flat CASE has no limit on expression depth, unlike a chain of AND.
    failures = " ".join(f"WHEN NOT ({check}) THEN FALSE" for check in checks)
    return f"CASE {failures} ELSE TRUE END"


def build_float32_view(view: Float32View, column: str, is_float32: str, dialect: Dialect) -> str:
    """Return SQL for `view`, given the encoded `column` of its source and the result of `build_type_check`."""
    representatives = [float64_bound for _, float64_bound in view.bounds]
    representatives.append(get_next_float(representatives[-1]))

    def build_search(first: int, last: int) -> str:
        if first == last:
            return dialect.format_number(representatives[first])
        middle = (first + last) // 2
        test = f"{column} <= {dialect.format_number(view.bounds[middle][0])}"
        return f"CASE WHEN {test} THEN {build_search(first, middle)} ELSE {build_search(middle + 1, last)} END"

    search = build_search(0, len(view.bounds))
    branches = f"WHEN {is_float32} AND {column} IS NOT NULL THEN {search}"
    if view.is_missing_below is not None:
        fill_value = representatives[0 if view.is_missing_below else 1]
        branches += f" WHEN {is_float32} THEN {dialect.format_number(fill_value)}"
    return f"CASE {branches} ELSE {column} END"


def _split_into_chains(pairs: BoundPairs) -> list[list[tuple[float, float]]]:
    """Partition `pairs` into lists in which both bounds increase. Two scalers may order two thresholds oppositely."""
    chains: list[list[tuple[float, float]]] = []
    for pair in sorted(pairs):
        chain = next((chain for chain in chains if chain[-1][1] < pair[1]), None)
        if chain is None:
            chains.append([pair])
        else:
            chain.append(pair)
    return chains
