"""The compiled scan: for each column, the condition that best separates positive gains from negative gains.

All columns share one histogram, in which a column's bins start at `starts[column]`. Its last bin is for missing values
and, in an unordered column, the one before it is for unlisted categories. A condition selects the lowest bins or a set
of listed categories, and may be negated. Its penalty is at index `starts[column]` plus the number of selected bins.
The additional penalty if missing values pass is at the index of the missing bin.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.common.jit import Kernel, register_helper
from ...rules.disclosure import MIN_PEOPLE
from ..person_sets import add_person, count_required_bins, create_person_sets, has_too_few_people

NET_GAIN = 0
"""The criterion for a complete conjunction: the sum of the covered rows' gains."""
INFORMATION = 1
"""The criterion for a growing conjunction: FOIL's information gain."""

# The histogram's fields.
_GAIN = 0
_LOSS = 1
_ROWS = 2


@Kernel
def scan_columns(
    bins: NDArray[np.uint16],
    starts: IntArray,
    unordered: BoolArray,
    penalties: FloatArray,
    rows: IntArray,
    gains: FloatArray,
    criterion: int,
    groups: IntArray,
) -> tuple[FloatArray, BoolArray, IntArray]:
    """Find each column's best condition on `rows` by `criterion`.

    Args:
        bins: The bin of each value, of shape (row_count, column_count).
        gains: The gain of covering each row, which is negative for a loss.
        groups: Each row's person, or an empty array if each row is a different person.

    Returns:
        Each column's penalized score, the mask of passing bins, and each column's index into `penalties`.
    """
    column_count = len(unordered)
    histogram = np.zeros((len(penalties), 3))
    total_gain = 0.0
    total_loss = 0.0
    for row in rows:
        gain = float(gains[row])
        total_gain += max(gain, 0.0)
        total_loss += max(-gain, 0.0)
        field = int(gain < 0)
        magnitude = abs(gain)
        for column in range(column_count if magnitude else 0):
            # An unsigned index avoids Numba's check for negative indices.
            unsigned_bin = np.uintp(starts[column] + bins[row, column])
            histogram[unsigned_bin, field] += magnitude
            histogram[unsigned_bin, _ROWS] += 1
    people = create_person_sets(len(penalties), groups)
    if len(groups):
        for row in rows:
            for column in range(column_count if gains[row] else 0):
                add_person(people, starts[column] + bins[row, column], int(groups[row]))

    scores = np.zeros(column_count)
    passing = np.zeros(len(penalties), np.bool_)
    penalty_indices = np.zeros(column_count, np.intp)
    order = np.zeros(len(penalties), np.intp)
    for column in range(column_count):
        start = starts[column]
        missing_bin = starts[column + 1] - 1
        is_set = unordered[column]
        bin_count = _order_occupied_bins(histogram, people, start, missing_bin - int(is_set), is_set, order)
        score, selected_count, from_end, negated, missing_passes = _find_best_condition(
            histogram,
            people,
            penalties,
            start,
            missing_bin,
            is_set,
            order,
            bin_count,
            total_gain,
            total_loss,
            criterion,
        )
        scores[column] = score
        penalty_indices[column] = start + selected_count
        for bin_index in range(start, missing_bin):
            passing[bin_index] = negated != (not is_set and bin_index < start + selected_count)
        for index in range(selected_count if is_set else 0):
            passing[order[bin_count - 1 - index if from_end else index]] = not negated
        passing[missing_bin] = missing_passes
    return scores, passing, penalty_indices


@register_helper
def _order_occupied_bins(
    histogram: FloatArray, people: IntArray, start: int, stop: int, is_set: bool, order: IntArray
) -> int:
    """Write the occupied bins from `start` to `stop` to `order`, sorted by gain if `is_set`, and return their count.

    Naming a category of too few `people` would disclose their values, so it is treated as unlisted.
    """
    min_rows = MIN_PEOPLE if is_set else 1
    bin_count = 0
    for bin_index in range(start, stop):
        if histogram[bin_index, _ROWS] >= min_rows and not (is_set and has_too_few_people(people, bin_index)):
            order[bin_count] = bin_index
            bin_count += 1
    # Shell sort, because Numba takes seconds to compile NumPy's sort.
    gap = bin_count if is_set else 0
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for index in range(gap, bin_count):
            key = _compute_gain_ratio(histogram, order[index])
            while index >= gap and _compute_gain_ratio(histogram, order[index - gap]) > key:
                order[index - gap], order[index] = order[index], order[index - gap]
                index -= gap
    return bin_count


@register_helper
def _compute_gain_ratio(histogram: FloatArray, bin_index: int) -> float:
    """Return the relative net gain of `bin_index`. A pseudocount shrinks that of a small category toward 0."""
    gain = histogram[bin_index, _GAIN]
    loss = histogram[bin_index, _LOSS]
    return (gain - loss) / (gain + loss + 1.0)


@register_helper
def _find_best_condition(
    histogram: FloatArray,
    people: IntArray,
    penalties: FloatArray,
    start: int,
    missing_bin: int,
    is_set: bool,
    order: IntArray,
    bin_count: int,
    total_gain: float,
    total_loss: float,
    criterion: int,
) -> tuple[float, int, bool, bool, bool]:
    """Find the best condition of one column, whose occupied bins are the first `bin_count` of `order`.

    Returns:
        Its penalized score, the number of selected bins, whether those are from the end of `order`, whether it is
        negated, and whether missing values pass.
    """
    missing_gain = histogram[missing_bin, _GAIN]
    missing_loss = histogram[missing_bin, _LOSS]
    # The direction of a few missing values would disclose their classes, so they never pass.
    has_enough_missing = histogram[missing_bin, _ROWS] >= MIN_PEOPLE and not has_too_few_people(people, missing_bin)
    min_length, max_length = _compute_length_range(people, start, missing_bin, is_set, order[:bin_count])
    non_missing_rows = 0.0
    for bin_index in range(start, missing_bin):
        non_missing_rows += histogram[bin_index, _ROWS]
    best = (-math.inf, 0, False, False, False)
    for direction in range(2 if is_set else 1):
        selected_gain = 0.0
        selected_loss = 0.0
        selected_rows = 0.0
        for length in range(0 if has_enough_missing else 1, bin_count + int(is_set)):
            selected_count = length
            if length:
                bin_index = order[bin_count - length if direction else length - 1]
                selected_gain += histogram[bin_index, _GAIN]
                selected_loss += histogram[bin_index, _LOSS]
                selected_rows += histogram[bin_index, _ROWS]
                # A side of too few people would disclose their values.
                if min(selected_rows, non_missing_rows - selected_rows) < MIN_PEOPLE:
                    continue
                if not min_length <= length <= max_length:
                    continue
                if not is_set:
                    selected_count = _choose_cut(penalties, bin_index + 1, order[length]) - start
            if penalties[start + selected_count] == math.inf:
                continue
            # Exactly half of the categories is printed as "is one of", which would misstate a negation's result for an
            # unseen category.
            can_negate = not is_set or 2 * selected_count != missing_bin - start - 1
            for variant in range(4 if has_enough_missing else 2):
                negated = variant % 2 == 1
                missing_passes = variant >= 2
                if (negated and not can_negate) or (length == 0 and negated == missing_passes):
                    continue
                gain = total_gain - missing_gain - selected_gain if negated else selected_gain
                loss = total_loss - missing_loss - selected_loss if negated else selected_loss
                penalty = penalties[start + selected_count]
                if missing_passes:
                    gain += missing_gain
                    loss += missing_loss
                    penalty += penalties[missing_bin]
                score = _compute_score(gain, loss, total_gain, total_loss, criterion) - penalty
                if score > best[0] + 1e-9:
                    best = (score, selected_count, direction == 1, negated, missing_passes)
    return best


@register_helper
def _compute_length_range(
    people: IntArray, start: int, missing_bin: int, is_set: bool, order: IntArray
) -> tuple[int, int]:
    """Return the minimum and maximum number of bins of `order` to select, so that each side has enough `people`."""
    if not is_set:
        return count_required_bins(people, order, False), len(order) - count_required_bins(people, order, True)
    if not len(people):
        return 0, len(order)
    # Each category in `order` has enough people, so only selecting all of them may leave too few.
    rare_bins = np.empty(missing_bin - start, np.intp)
    rare_count = 0
    for bin_index in range(start, missing_bin):
        if bin_index == missing_bin - 1 or has_too_few_people(people, bin_index):
            rare_bins[rare_count] = bin_index
            rare_count += 1
    leaves_too_few = count_required_bins(people, rare_bins[:rare_count], False) > rare_count
    return 0, len(order) - int(leaves_too_few)


@register_helper
def _choose_cut(penalties: FloatArray, first: int, last: int) -> int:
    """Return the middle of the equivalent cuts `first` to `last`, or one in their middle half with a lower penalty."""
    best_cut = (first + last) // 2
    margin = (last - first) // 4
    for cut in range(first + margin, last - margin + 1):
        if penalties[cut] < penalties[best_cut]:
            best_cut = cut
    return best_cut


@register_helper
def _compute_score(gain: float, loss: float, total_gain: float, total_loss: float, criterion: int) -> float:
    """Return the `criterion` for a condition that covers `gain` of `total_gain` and `loss` of `total_loss`."""
    if criterion == NET_GAIN:
        return gain - loss
    if gain < 1e-9 or gain * total_loss <= loss * total_gain:
        return -math.inf
    return gain * math.log(gain / (gain + loss) * (total_gain + total_loss) / total_gain)
