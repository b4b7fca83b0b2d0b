"""Linear scores over a source's columns, rewritten in the user's units and categories."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ....rules import Feature, Function, Linear, Points, Ref, Slope, Sum, Tree, Value
from ....rules.common.arrays import FloatArray
from .columns import Bin, Column, Encode, Replace, Scale
from .folding import Folding, build_upper_threshold, split_float_range

type ValueAdder = Callable[[str, Value], Ref]
type WeightedColumns = list[tuple[Column, float]]


@dataclass(frozen=True)
class LinearScore:
    """The dot product of `columns` and `weights`, plus `intercept`."""

    columns: Sequence[Column]
    weights: FloatArray
    intercept: float


def fold_linear_score(name: str, score: LinearScore, folding: Folding, add_value: ValueAdder) -> Value:
    """Return `score` as a Linear value over the features of `folding`.

    Columns that are binned, clipped or have a missing-value code need nonlinear terms. Those are passed to `add_value`
    under names derived from `name`, and the result is a Sum.
    """
    columns_by_feature: dict[str, WeightedColumns] = defaultdict(list)
    for column, weight in zip(score.columns, score.weights.tolist(), strict=True):
        if weight:
            columns_by_feature[column.feature].append((column, weight))
    terms: list[Slope | Points] = []
    offsets = [float(score.intercept)]
    nonlinear_terms: list[Ref] = []
    for feature in folding.features.values():
        weighted_columns = columns_by_feature.get(feature.name)
        if not weighted_columns:
            continue
        table = sum((weight * folding.tables[column] for column, weight in weighted_columns), np.zeros(1))
        if feature.categorical:
            terms.append(_build_points(feature, table))
            continue

        term_name = f"{name}: {feature.name}"
        affine_columns = []
        for column, weight in weighted_columns:
            if _replaces_range(column):
                nonlinear_terms.append(_add_piecewise(term_name, column, weight, folding, add_value))
            else:
                affine_columns.append((column, weight))
        affines = [(_compose_affine(column), weight) for column, weight in affine_columns]
        slope = math.fsum(weight * affine.slope for affine, weight in affines if not affine.is_clipped)
        offset = math.fsum(weight * affine.intercept for affine, weight in affines if not affine.is_clipped)
        value_if_missing = None if feature.rejects_blank else _nan_to_none(table[-1] - offset)
        if slope or (value_if_missing != 0 and not feature.rejects_blank):
            terms.append(Slope(feature.name, slope, value_if_missing))
        offsets.append(offset)
        for affine, weight in affines:
            if affine.is_clipped:
                nonlinear_terms.append(_add_clipped_affine(term_name, feature.name, affine, weight, add_value))
        if step_function := _build_step_function(feature.name, affine_columns, folding):
            nonlinear_terms.append(add_value(term_name, step_function))
    linear = Linear(tuple(terms), math.fsum(offsets))
    if not nonlinear_terms:
        return linear
    return Sum((add_value(f"{name}: linear part", linear), *nonlinear_terms))


def _build_points(feature: Feature, table: FloatArray) -> Points:
    """Return the term for the categorical `feature` whose values are `table`, in the order of `CategoryTables`."""
    points = tuple(zip(feature.categories, table[:-2].tolist(), strict=True))
    value_if_unseen = None if feature.rejects_unseen else _nan_to_none(table[-2])
    value_if_missing = None if feature.rejects_blank else _nan_to_none(table[-1])
    return Points(feature.name, points, value_if_unseen, value_if_missing)


def _nan_to_none(number: float) -> float | None:
    return None if math.isnan(number) else float(number)


@dataclass(frozen=True)
class _ClippedAffine:
    slope: float = 1.0
    intercept: float = 0.0
    low: float = -math.inf
    high: float = math.inf

    @property
    def is_clipped(self) -> bool:
        return -math.inf < self.low or self.high < math.inf

    def __call__(self, number: float) -> float:
        return min(max(self.slope * number + self.intercept, self.low), self.high)


def _compose_affine(column: Column) -> _ClippedAffine:
    """Return `column` as a function of its feature, ignoring the intervals on which it is constant."""
    affine = _ClippedAffine()
    for step in column.iter_steps():
        if isinstance(step, Bin | Encode) or (isinstance(step, Replace) and step.otherwise is not None):
            return _ClippedAffine(slope=0.0)
        if isinstance(step, Scale):
            outer = _ClippedAffine(step.slope, step.intercept, step.low, step.high)
            intercept = affine.intercept * step.slope + step.intercept
            affine = _ClippedAffine(affine.slope * step.slope, intercept, outer(affine.low), outer(affine.high))
    return affine


def _add_clipped_affine(name: str, feature: str, affine: _ClippedAffine, weight: float, add_value: ValueAdder) -> Ref:
    """Add `weight * affine(feature)`. It is 0 for a missing value, whose contribution is in the Linear value."""
    term = add_value(f"{name} scaled", Linear((Slope(feature, weight * affine.slope),), weight * affine.intercept))
    low, high = sorted((weight * affine.low, weight * affine.high))
    if low > -math.inf:
        floor = add_value(f"{name} floor", Sum((), offset=low))
        term = add_value(f"{name} raised", Function("max", (term, floor)))
    if high < math.inf:
        ceiling = add_value(f"{name} ceiling", Sum((), offset=high))
        term = add_value(f"{name} clipped", Function("min", (term, ceiling)))
    zero = add_value(f"{name} if missing", Sum(()))
    return add_value(name, Function("coalesce", (term, zero)))


def _replaces_range(column: Column) -> bool:
    """Return whether `column` has a slope, but is constant or missing on an entire range of its feature."""
    has_range = any(isinstance(step, Replace) and isinstance(step.old, tuple) for step in column.iter_steps())
    return has_range and _compose_affine(column).slope != 0


def _add_piecewise(name: str, column: Column, weight: float, folding: Folding, add_value: ValueAdder) -> Ref:
    """Add `weight * column`, which is affine on some intervals and constant on the rest. A missing value adds 0."""
    intervals = folding.list_monotone_intervals(column)
    leaves: list[tuple[float, ...] | None] = []  # Whether the interval is affine, and otherwise its value.
    for interval in intervals:
        minimum, maximum = column(np.array(interval)).tolist()
        if minimum < maximum:
            leaves.append((1.0, 0.0))
        elif math.isfinite(minimum):
            leaves.append((0.0, weight * minimum))
        else:
            leaves.append(None)
    tree = _build_interval_tree(column.feature, [end for _, end in intervals], [*leaves, (0.0, 0.0)])
    is_affine = add_value(f"{name} pieces", tree)
    affine_term = _add_clipped_affine(name, column.feature, _compose_affine(column), weight, add_value)
    return add_value(name, Function("choose", (is_affine, affine_term, Ref(is_affine.value, 1))))


def _build_interval_tree(feature: str, ends: list[float], leaves: list[tuple[float, ...] | None]) -> Tree:
    """Return a tree on `feature` with one of `leaves` up to each of `ends`, and the last leaf for a missing value."""
    conditions = tuple(build_upper_threshold(feature, end, False) for end in ends)
    true_children = tuple(~split for split in range(len(ends)))
    false_children = (*range(1, len(ends)), ~len(ends))
    return Tree(conditions, true_children, false_children, tuple(leaves))


def _build_step_function(feature: str, weighted_columns: WeightedColumns, folding: Folding) -> Tree | None:
    """Return what `weighted_columns` add, beyond their affine parts, where they are constant. None if that is 0."""
    ends = []
    for column, _ in weighted_columns:
        ends += [end for _, end in folding.list_monotone_intervals(column)]
    intervals = split_float_range(ends)
    levels = np.zeros(len(intervals))
    for column, weight in weighted_columns:
        affine = _compose_affine(column)
        if affine.slope and len(intervals) == 1:
            continue
        for index, (start, end) in enumerate(intervals):
            minimum, maximum = column(np.array([start, end]))
            is_saturated = affine.is_clipped and minimum == affine(start)
            if not minimum < maximum and not is_saturated:
                levels[index] += weight * (minimum - affine(start))
    if not levels.any():
        return None
    run_ends = [*np.flatnonzero(levels[:-1] != levels[1:]).tolist(), len(intervals) - 1]
    leaves = [None if math.isnan(level) else (level,) for level in levels[run_ends].tolist()]
    return _build_interval_tree(feature, [intervals[index][1] for index in run_ends], [*leaves, (0.0,)])
