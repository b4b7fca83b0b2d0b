"""The compiled search for a node's best split over binned features.

All features share one histogram, in which a feature's bins start at `starts[feature]`. Its last bin is for missing
values. For each bin, the histogram has the weight of each class, followed by the row count.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.common.jit import Kernel, register_helper
from ...rules.disclosure import MIN_PEOPLE
from ..person_sets import add_person, count_required_bins, create_person_sets, has_too_few_people


@Kernel
def split_node(
    rows: IntArray,
    bins: NDArray[np.uint16],
    labels: IntArray,
    weights: FloatArray,
    starts: IntArray,
    unordered: BoolArray,
    class_count: int,
    groups: IntArray,
) -> tuple[int, int, float, BoolArray, FloatArray]:
    """Find the best split of `rows`, and move the rows that pass it to the front.

    Args:
        bins: The bin of each value, of shape (row_count, feature_count).
        groups: Each row's person, or an empty array if each row is a different person.

    Returns:
        The feature index (or -1), the number of passing rows, the condition's description length in nats, the mask
        of the feature's passing bins, and the feature's part of the histogram.
    """
    histogram = np.zeros((starts[-1], class_count + 1))
    for row in rows:
        for feature in range(len(unordered)):
            bin_index = starts[feature] + bins[row, feature]
            histogram[bin_index, labels[row]] += weights[row]
            histogram[bin_index, class_count] += 1
    people = create_person_sets(starts[-1], groups)
    if len(groups):
        for row in rows:
            for feature in range(len(unordered)):
                add_person(people, starts[feature] + bins[row, feature], int(groups[row]))

    best_feature = -1
    best_cost = math.inf
    best_nats = 0.0
    best_passing = np.zeros(0, np.bool_)
    for feature in range(len(unordered)):
        start = starts[feature]
        stop = starts[feature + 1]
        entropy, nats, passing = _find_best_split(histogram[start:stop], people[start:stop], unordered[feature])
        if entropy + nats < best_cost - 1e-9:
            best_feature = feature
            best_cost = entropy + nats
            best_nats = nats
            best_passing = passing
    if best_feature < 0:
        return best_feature, 0, best_nats, best_passing, histogram

    passing_count = 0
    for index in range(len(rows)):
        if best_passing[bins[rows[index], best_feature]]:
            rows[passing_count], rows[index] = rows[index], rows[passing_count]
            passing_count += 1
    feature_histogram = histogram[starts[best_feature] : starts[best_feature + 1]].copy()
    return best_feature, passing_count, best_nats, best_passing, feature_histogram


@register_helper
def _find_best_split(histogram: FloatArray, people: IntArray, unordered: bool) -> tuple[float, float, BoolArray]:
    """Return the remaining entropy, description length and passing bins of the best split of one `histogram`."""
    missing_bin = len(histogram) - 1
    class_count = histogram.shape[1] - 1
    if unordered:
        _pool_rare_categories(histogram, people)
    occupied_bins = np.empty(missing_bin, np.intp)
    occupied_count = 0
    non_missing = np.zeros(class_count + 1)
    for bin_index in range(missing_bin):
        if histogram[bin_index, class_count]:
            occupied_bins[occupied_count] = bin_index
            occupied_count += 1
            _add_totals(non_missing, histogram[bin_index])

    best_entropy = math.inf
    passing = np.zeros(missing_bin + 1, np.bool_)
    needs_sorting = unordered and occupied_count > 2
    for class_index in range(class_count if needs_sorting and class_count > 2 else 1):
        if needs_sorting:
            if class_index and not non_missing[class_index]:
                continue
            _sort_by_proportion(occupied_bins[:occupied_count], histogram, class_index)
        entropy, length, missing_passes = _find_best_prefix(
            histogram, people, occupied_bins[:occupied_count], non_missing
        )
        if entropy < best_entropy:
            best_entropy = entropy
            passing[:] = False
            for bin_index in occupied_bins[:length]:
                passing[bin_index] = True
            passing[missing_bin] = missing_passes
    for bin_index in range(missing_bin - 1):
        if unordered and not histogram[bin_index, class_count]:
            passing[bin_index] = passing[missing_bin - 1]
    nats = (occupied_count - 1) * math.log(2) if needs_sorting else math.log(max(occupied_count - 1, 1))
    return best_entropy, nats, passing


@register_helper
def _pool_rare_categories(histogram: FloatArray, people: IntArray) -> None:
    """Merge the categories with too few `people` into the unlisted bin, since naming them would disclose values."""
    unlisted_bin = len(histogram) - 2
    for bin_index in range(unlisted_bin):
        row_count = histogram[bin_index, -1]
        if row_count and (row_count < MIN_PEOPLE or has_too_few_people(people, bin_index)):
            _add_totals(histogram[unlisted_bin], histogram[bin_index])
            histogram[bin_index, :] = 0.0
            for index in range(MIN_PEOPLE if len(people) else 0):
                add_person(people, unlisted_bin, people[bin_index, index])


@register_helper
def _find_best_prefix(
    histogram: FloatArray, people: IntArray, order: IntArray, non_missing: FloatArray
) -> tuple[float, int, bool]:
    """Return the least entropy left by passing a prefix of `order`, its length, and whether missing values pass."""
    missing = histogram[-1]
    prefix = np.zeros(len(non_missing))
    has_enough_missing = missing[-1] >= MIN_PEOPLE and not has_too_few_people(people, len(histogram) - 1)
    min_length = count_required_bins(people, order, False)
    max_length = len(order) - count_required_bins(people, order, True)
    best_entropy = math.inf
    best_length = 0
    best_missing_passes = True
    if has_enough_missing and non_missing[-1] >= MIN_PEOPLE and max_length >= 0:
        best_entropy = _compute_split_entropy(prefix, non_missing, missing, True)
    for index in range(len(order) - 1):
        _add_totals(prefix, histogram[order[index]])
        if min(prefix[-1], non_missing[-1] - prefix[-1]) < MIN_PEOPLE or not min_length <= index + 1 <= max_length:
            continue
        # The direction of a few missing values would disclose their classes, so they follow the larger side.
        prefix_is_larger = 2 * prefix[-1] > non_missing[-1]
        for attempt in range(2 if has_enough_missing else 1):
            missing_passes = prefix_is_larger != (attempt == 1)
            entropy = _compute_split_entropy(prefix, non_missing, missing, missing_passes)
            if entropy < best_entropy - 1e-9:
                best_entropy = entropy
                best_length = index + 1
                best_missing_passes = missing_passes
    return best_entropy, best_length, best_missing_passes


@register_helper
def _compute_split_entropy(
    prefix: FloatArray, non_missing: FloatArray, missing: FloatArray, missing_passes: bool
) -> float:
    """Return the weighted sum of both sides' entropies in nats, where `prefix` has the totals of the passing bins."""
    entropy = 0.0
    yes_total = 0.0
    no_total = 0.0
    for class_index in range(len(prefix) - 1):
        yes_weight = prefix[class_index] + (missing[class_index] if missing_passes else 0.0)
        no_weight = non_missing[class_index] + missing[class_index] - yes_weight
        entropy -= _compute_x_log_x(yes_weight) + _compute_x_log_x(no_weight)
        yes_total += yes_weight
        no_total += no_weight
    return entropy + _compute_x_log_x(yes_total) + _compute_x_log_x(no_total)


@register_helper
def _sort_by_proportion(bin_indices: IntArray, histogram: FloatArray, class_index: int) -> None:
    """Sort `bin_indices` by their proportion of `class_index`. For two classes, the best subset is then a prefix."""
    proportions = np.empty(len(bin_indices))
    for index in range(len(bin_indices)):
        total = 0.0
        for weight in histogram[bin_indices[index], :-1]:
            total += weight
        proportions[index] = histogram[bin_indices[index], class_index] / total
    # Shell sort, because Numba takes seconds to compile NumPy's sort.
    gap = len(bin_indices)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for index in range(gap, len(bin_indices)):
            while index >= gap and proportions[index - gap] > proportions[index]:
                previous = index - gap
                proportions[previous], proportions[index] = proportions[index], proportions[previous]
                bin_indices[previous], bin_indices[index] = bin_indices[index], bin_indices[previous]
                index = previous


@register_helper
def _add_totals(totals: FloatArray, addend: FloatArray) -> None:
    for index in range(len(totals)):
        totals[index] += addend[index]


@register_helper
def _compute_x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0
