"""Folding: converting conditions on a source's transformed columns into conditions on the user's features."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ....rules import AllOf, Condition, Feature, Member, Missing, Threshold
from ....rules.analysis.dependencies import iter_atomic_conditions
from ....rules.common.arrays import BoolArray, FloatArray, Int64Array
from ....rules.common.floats import MAX_FLOAT, get_next_float, get_previous_float
from ....rules.conditions import build_disjunction
from .columns import UNSEEN, Column, Encode, Replace, Scale, ValueArray, invert_float32_cast, to_floats

type Interval = tuple[float, float]
"""Inclusive at both ends."""


class CategoryTables:
    """Maps a column to its value for each category of its feature, then for an unseen one, then for a missing value."""

    def __init__(self, categories: Mapping[str, Collection[Any]], missing_markers: Mapping[str, float | None]) -> None:
        self._inputs = {
            name: np.array([*labels, UNSEEN, missing_markers[name]], object) for name, labels in categories.items()
        }
        self._parent_cache: dict[Column, ValueArray] = {}

    def __getitem__(self, column: Column) -> FloatArray:
        with np.errstate(all="ignore"):
            return to_floats(self._evaluate_column(column))

    def _evaluate_column(self, column: Column) -> ValueArray:
        if column.parent is None or column.step is None:
            return self._inputs[column.feature]
        if column.parent not in self._parent_cache:
            self._parent_cache[column.parent] = self._evaluate_column(column.parent)
        return column.step(self._parent_cache[column.parent])


def get_missing_marker(columns: Collection[Column]) -> float | None:
    """Return the value, None or NaN, that the steps of `columns` expect for a missing input."""
    for column in columns:
        for step in column.iter_steps():
            if isinstance(step, Encode) and step.missing_is_none:
                return None
            if isinstance(step, Replace) and step.old is None:
                return None
    return math.nan


class Folding:
    """Converts conditions on columns into equivalent conditions on `features`."""

    def __init__(self, features: Mapping[str, Feature], missing_markers: Mapping[str, float | None]) -> None:
        self.features = features
        self.tables = CategoryTables({name: feature.categories for name, feature in features.items()}, missing_markers)
        self._interval_cache: dict[Column, list[Interval]] = {}

    def fold_thresholds(self, column: Column, bounds: FloatArray, result_if_nan: BoolArray) -> list[Condition]:
        """Return `column <= bound` for each of `bounds`. `result_if_nan` gives each result where `column` is NaN."""
        feature = self.features[column.feature]
        table = self.tables[column]
        if feature.categorical:
            masks = np.where(np.isnan(table), result_if_nan[:, None], table <= bounds[:, None])
            return [_build_membership(feature, mask) for mask in masks]
        result_if_missing = result_if_nan if np.isnan(table[-1]) else table[-1] <= bounds
        intervals = self.list_monotone_intervals(column)
        input_bounds = [_invert_bounds(column, interval, bounds, result_if_nan) for interval in intervals]
        if len(intervals) == 1:
            return _build_upper_thresholds(feature.name, input_bounds[0], result_if_missing)
        starts = [start for start, _ in intervals]
        return [
            _build_interval_union(feature.name, list(zip(starts, ends, strict=True)), result)
            for ends, result in zip(np.transpose(input_bounds).tolist(), result_if_missing.tolist(), strict=True)
        ]

    def fold_membership(self, column: Column, codes: Collection[float], result_if_nan: bool) -> Condition:
        """Return the condition that `column` is in `codes`. It is `result_if_nan` where `column` is NaN."""

        def compute_mask(values: FloatArray) -> BoolArray:
            return np.where(np.isnan(values), result_if_nan, np.isin(values, list(codes)))

        feature = self.features[column.feature]
        category_mask = compute_mask(self.tables[column])
        if feature.categorical:
            return _build_membership(feature, category_mask)
        intervals = np.array(self.list_monotone_intervals(column))
        interval_mask = compute_mask(column(intervals[:, 0]))
        return _build_interval_union(feature.name, intervals[interval_mask].tolist(), bool(category_mask[-1]))

    def simplify_condition(self, condition: Condition) -> Condition:
        """Return `condition` in its simplest form if it is a compound on one feature, and otherwise unchanged."""
        atoms = list(iter_atomic_conditions([condition]))
        names = {getattr(atom, "feature", None) for atom in atoms}
        if not isinstance(condition, AllOf) or len(names) != 1:
            return condition
        name = names.pop()
        if name is None:
            return condition
        feature = self.features[name]
        if feature.categorical:
            codes = np.append(range(len(feature.categories) + 1), np.nan)
            return _build_membership(feature, _evaluate_condition(condition, feature, codes))
        bounds = [atom.inclusive_bound for atom in atoms if isinstance(atom, Threshold)]
        intervals = np.array(split_float_range(bounds))
        mask = _evaluate_condition(condition, feature, np.append(intervals[:, 0], np.nan))
        return _build_interval_union(name, intervals[mask[:-1]].tolist(), bool(mask[-1]))

    def list_monotone_intervals(self, column: Column) -> list[Interval]:
        """Partition the range of a numeric feature into intervals on which `column` is non-decreasing."""
        if column.parent is None or column.step is None:
            return [(-MAX_FLOAT, MAX_FLOAT)]
        if column not in self._interval_cache:
            edges = np.array(column.step.edges, np.float64)
            parent_intervals = self.list_monotone_intervals(column.parent)
            ends = {end for _, end in parent_intervals}
            if len(edges):
                for interval in parent_intervals:
                    ends.update(_invert_bounds(column.parent, interval, edges, np.zeros(len(edges), bool)).tolist())
            self._interval_cache[column] = split_float_range(ends)
        return self._interval_cache[column]


def _evaluate_condition(condition: Condition, feature: Feature, values: FloatArray) -> BoolArray:
    """Return which of the encoded `values` of `feature` satisfy `condition`."""
    match condition:
        case AllOf(operands, negated):
            mask = np.ones(len(values), bool)
            for operand in operands:
                mask &= _evaluate_condition(operand, feature, values)
            return mask != negated
        case Missing(_, negated):
            return np.isnan(values) != negated
        case Member(_, labels, negated, result_if_missing):
            is_listed = np.isin(values, [feature.codes[label] for label in labels])
            return np.where(np.isnan(values), result_if_missing, is_listed != negated)
        case Threshold(_, operator, _, result_if_missing):
            is_below = values <= condition.inclusive_bound
            return np.where(np.isnan(values), result_if_missing, is_below == operator.startswith("<"))
    raise TypeError(condition)


def split_float_range(ends: Collection[float]) -> list[Interval]:
    """Partition the finite floats into intervals, with one ending at each of `ends`."""
    sorted_ends = sorted({*ends, MAX_FLOAT} - {-math.inf})
    starts = [-MAX_FLOAT, *map(get_next_float, sorted_ends[:-1])]
    return list(zip(starts, sorted_ends, strict=True))


def _invert_bounds(column: Column, interval: Interval, bounds: FloatArray, result_if_nan: BoolArray) -> FloatArray:
    """Return, for each of `bounds`, the last input in `interval` with `column <= bound`, or -inf if there is none."""
    minimum, maximum = column(np.array(interval))
    if np.isnan(minimum):
        return np.where(result_if_nan, interval[1], -np.inf)
    input_bounds = np.where(bounds >= maximum, interval[1], -np.inf)
    is_crossed = (bounds >= minimum) & (bounds < maximum)
    if all(isinstance(step, Replace) for step in column.iter_steps()):
        input_bounds[is_crossed] = bounds[is_crossed]
    elif is_crossed.any():
        unique_bounds, inverse = np.unique(bounds[is_crossed], return_inverse=True)
        input_bounds[is_crossed] = _search_crossings(column, interval, unique_bounds)[inverse]
    return input_bounds


def _search_crossings(column: Column, interval: Interval, bounds: FloatArray) -> FloatArray:
    """Return the last input with `column <= bound` for each of `bounds`, which `column` crosses within `interval`.

    A call into the source costs more than its arithmetic, so with few `bounds` each call tests many candidates.
    """
    first_rank, last_rank = _convert_float_ranks(np.array(interval).view(np.int64))
    # The column is at most the bound at each low rank, and exceeds it at each high rank.
    low_ranks = np.full(len(bounds), first_rank)
    high_ranks = np.full(len(bounds), last_rank)
    pending = np.arange(len(bounds))
    estimates = _estimate_crossings(column, bounds).clip(*interval)
    ranks = _convert_float_ranks(estimates.view(np.int64))
    while True:
        candidates = _convert_float_ranks(ranks).view(np.float64)
        is_below = column(candidates.ravel()).reshape(ranks.shape) <= bounds[pending]
        low_ranks[pending] = np.where(is_below, ranks, low_ranks[pending]).max(axis=0)
        high_ranks[pending] = np.where(is_below, high_ranks[pending], ranks).min(axis=0)
        pending = pending[low_ranks[pending] + 1 < high_ranks[pending]]
        if not len(pending):
            return _convert_float_ranks(low_ranks).view(np.float64)
        # A difference of ranks can overflow int64, though every rank fits.
        starts = low_ranks[pending].view(np.uint64)
        gaps = high_ranks[pending].view(np.uint64) - starts
        candidate_count = max(1, min(255, 4096 // len(pending)))
        strides = (gaps - 1) // (candidate_count + 1) + 1
        multipliers = np.arange(1, candidate_count + 1, dtype=np.uint64)[:, None]
        ranks = (starts + np.minimum(multipliers * strides, gaps)).view(np.int64)


def _estimate_crossings(column: Column, bounds: FloatArray) -> FloatArray:
    """Return rows of inputs that probably bracket where `column` crosses `bounds`. They affect only the speed."""
    estimates = bounds
    magnitudes = np.abs(bounds)
    with np.errstate(all="ignore"):
        for step in reversed(list(column.iter_steps())):
            if isinstance(step, Scale):
                estimates = (estimates - step.intercept) / step.slope
                magnitudes = (magnitudes + abs(step.intercept)) / step.slope
        if column.dtype != np.float32:
            errors = magnitudes * 2.0**-51
            return np.nan_to_num([estimates - errors, estimates + errors])
        # A column in float32 changes only where the cast of its input does.
        offsets = np.arange(-2, 2)[:, None] * np.abs(np.spacing(estimates.astype(np.float32)))
        cast_bounds = invert_float32_cast(estimates + offsets)
        return np.nan_to_num(np.concatenate([cast_bounds, np.nextafter(cast_bounds, np.inf)]))


def _convert_float_ranks(bits: Int64Array) -> Int64Array:
    """Convert the `bits` of floats to their ranks among all floats. The function is its own inverse."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


def _build_upper_thresholds(name: str, bounds: FloatArray, result_if_missing: BoolArray) -> list[Condition]:
    """Return `name <= bound` for each of `bounds`, written as `name < next_float` if that has fewer digits."""
    with np.errstate(all="ignore"):
        next_floats = np.nextafter(bounds, np.inf)
        is_strict = (next_floats.round(9) == next_floats) & (bounds.round(9) != bounds)
    operators = np.array(["<=", "<"], object)[is_strict.astype(np.intp)]
    written_bounds = np.where(is_strict, next_floats, bounds) + 0.0  # Not -0.0.
    arguments = ([name] * len(bounds), operators.tolist(), written_bounds.tolist(), result_if_missing.tolist())
    conditions: list[Condition] = list(map(Threshold, *arguments, strict=True))
    for index in np.flatnonzero((bounds == -np.inf) | (bounds == MAX_FLOAT)):
        conditions[index] = _build_interval_union(name, [(-MAX_FLOAT, bounds[index])], bool(result_if_missing[index]))
    return conditions


def build_upper_threshold(name: str, bound: float, result_if_missing: bool) -> Condition:
    """Return the condition that the feature `name` is at most `bound`."""
    return _build_upper_thresholds(name, np.array([bound]), np.array([result_if_missing]))[0]


def _build_interval_union(name: str, intervals: list[Interval], result_if_missing: bool) -> Condition:
    """Return the condition that the feature `name` is in one of `intervals`, which are sorted and may be empty."""
    merged: list[Interval] = []
    for start, end in intervals:
        if not start <= end:
            continue
        if merged and get_next_float(merged[-1][1]) == start:
            start, _ = merged.pop()
        merged.append((start, end))
    if not merged:
        return Missing(name) if result_if_missing else AllOf((), negated=True)
    if merged == [(-MAX_FLOAT, MAX_FLOAT)]:
        return AllOf(()) if result_if_missing else Missing(name, negated=True)
    return build_disjunction(*(_build_interval(name, start, end, result_if_missing) for start, end in merged))


def _build_interval(name: str, start: float, end: float, result_if_missing: bool) -> Condition:
    """Return the condition `start <= name <= end`."""
    conditions = []
    if start > -MAX_FLOAT:
        conditions.append(~build_upper_threshold(name, get_previous_float(start), not result_if_missing))
    if end < MAX_FLOAT:
        conditions.append(build_upper_threshold(name, end, result_if_missing))
    return conditions[0] if len(conditions) == 1 else AllOf(tuple(conditions))


def _build_membership(feature: Feature, mask: BoolArray) -> Condition:
    """Return the condition on `feature` whose results are `mask`, in the order of `CategoryTables`."""
    category_mask = mask[:-2]
    result_if_missing = bool(mask[-1])
    # If unseen categories are errors, either form is correct, so the shorter list is used.
    negated = bool(2 * category_mask.sum() > len(category_mask) if feature.rejects_unseen else mask[-2])
    labels = tuple(feature.categories[code] for code in np.flatnonzero(category_mask != negated))
    if labels:
        return Member(feature.name, labels, negated, result_if_missing)
    if negated != result_if_missing:
        return Missing(feature.name, negated)
    return AllOf((), negated=not negated)
