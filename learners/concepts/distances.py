"""Contrasts and distances between cases.

In the contrast model, similarity increases with shared features and decreases with distinctive ones. An attribute's
contrast is the fraction of its features that two cases do not share. A distance is the weighted sum of the contrasts
over the attributes that the query case has.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.common.jit import Kernel, register_helper, register_inline_helper
from .vectors import Vectors

CANDIDATE_COUNT = 392
"""An odd number of cache lines, so that array rows of this length do not map to the same cache sets."""


class Measure(NamedTuple):
    weights: FloatArray
    missing_contrast: FloatArray
    """The contrast with a case in which the attribute is missing."""
    is_numeric: BoolArray
    pool: IntArray
    """As in `CategorySets`."""


class CaseGroups(NamedTuple):
    """Small concepts. The cases of the i-th are those from `starts[i]` up to `starts[i + 1]`."""

    centroids: NDArray[np.float32]
    """Of shape (slot_count, group_count)."""
    starts: IntArray
    cases: IntArray


@Kernel
def compute_contrasts(first: FloatArray, second: FloatArray, measure: Measure) -> FloatArray:
    """Return each attribute's contrast for each pair of rows of `first` and `second`, or 0 where `first` is missing."""
    result = np.zeros(first.shape)
    for row in range(len(first)):
        for attribute_index in range(first.shape[1]):
            if not np.isnan(first[row, attribute_index]):
                result[row, attribute_index] = _compute_contrast(
                    first[row, attribute_index], second[row, attribute_index], measure.missing_contrast[attribute_index]
                )
                if not measure.is_numeric[attribute_index] and (
                    first[row, attribute_index] < 0 or second[row, attribute_index] < 0
                ):
                    result[row, attribute_index] -= _compute_overlap(
                        first[row, attribute_index], second[row, attribute_index], measure.pool
                    )
    return result


@Kernel
def compute_distances(rows: FloatArray, columns: FloatArray, measure: Measure) -> FloatArray:
    """Return the distance from each of `rows` to each case in `columns`, of shape (attribute_count, case_count)."""
    result = np.zeros((len(rows), columns.shape[1]))
    _add_distances(rows, columns, measure, result)
    return result


@Kernel
def compute_centroid_distances(
    vectors: Vectors, weights: NDArray[np.float32], centroids: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return the squared distance from each of `vectors` to each of `centroids`, over its slots, with `weights`."""
    result = np.zeros((len(vectors.starts) - 1, centroids.shape[1]), np.float32)
    for row in range(len(result)):
        for entry in range(vectors.starts[row], vectors.starts[row + 1]):
            slot = vectors.slots[entry]
            amount = np.float32(vectors.amounts[entry])
            weight = weights[slot]
            column = centroids[slot]
            row_distances = result[row]
            for group in range(len(column)):
                row_distances[group] += weight * (amount - column[group]) * (amount - column[group])
    return result


@Kernel
def collect_candidates(
    rows: FloatArray, normalized_values: FloatArray, groups: CaseGroups, ranked_groups: IntArray, measure: Measure
) -> tuple[IntArray, FloatArray]:
    """Return, for each of `rows`, the first `CANDIDATE_COUNT` cases of its `ranked_groups`, and their distances."""
    cases = np.zeros((len(rows), CANDIDATE_COUNT), np.int64)
    result = np.zeros((len(rows), CANDIDATE_COUNT))
    columns = np.zeros((rows.shape[1], CANDIDATE_COUNT))
    for row in range(len(rows)):
        count = rank = 0
        while count < CANDIDATE_COUNT:
            group = ranked_groups[row, rank]
            for case in groups.cases[groups.starts[group] : groups.starts[group + 1]][: CANDIDATE_COUNT - count]:
                cases[row, count] = case
                for attribute_index in range(len(columns)):
                    columns[attribute_index, count] = normalized_values[case, attribute_index]
                count += 1
            rank += 1
        _add_distances(rows[row : row + 1], columns, measure, result[row : row + 1])
    return cases, result


@register_helper
def _add_distances(rows: FloatArray, columns: FloatArray, measure: Measure, result: FloatArray) -> None:
    """Add to `result` the distance from each of `rows` to each case in `columns`."""
    for attribute_index in range(len(columns)):
        column = columns[attribute_index]
        weight = measure.weights[attribute_index]
        missing_contrast = measure.missing_contrast[attribute_index]
        has_sets = False
        if len(measure.pool) and not measure.is_numeric[attribute_index]:
            for other in column:
                has_sets |= other < 0
        for row in range(len(rows)):
            cell = rows[row, attribute_index]
            distances = result[row]
            if weight == 0 or np.isnan(cell):
                continue
            for case in range(len(column)):
                distances[case] += weight * _compute_contrast(cell, column[case], missing_contrast)
            if has_sets or (cell < 0 and not measure.is_numeric[attribute_index]):
                for case in range(len(column)):
                    if cell < 0 or column[case] < 0:
                        distances[case] -= weight * _compute_overlap(cell, column[case], measure.pool)


@register_inline_helper
def _compute_contrast(cell: float, other: float, missing_contrast: float) -> float:
    """Return the contrast of `cell` and `other`. Category codes differ by at least 1, so this applies to them too."""
    gap = abs(cell - other)
    capped_gap = 1.0 if gap > 1 else gap
    return missing_contrast if np.isnan(gap) else capped_gap


@register_inline_helper
def _compute_overlap(cell: float, other: float, pool: IntArray) -> float:
    """Return the Dice coefficient of `cell` and `other`, at least one being a set code, or 0 if they are equal."""
    if cell == other or np.isnan(other):
        return 0.0
    set_code = int(min(cell, other))
    second_code = int(max(cell, other))
    size = pool[~set_code]
    second_size = pool[~second_code] if second_code < 0 else 1
    common_count = 0
    for i in range(size):
        for j in range(second_size):
            common_count += pool[i - set_code] == (pool[j - second_code] if second_code < 0 else second_code)
    return 2 * common_count / (size + second_size)
