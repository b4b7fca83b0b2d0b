"""Conversion of a range of bins to a condition, with a round threshold."""

import numpy as np

from ...rules import Condition, Member, Missing, Threshold
from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.text.formatting import choose_shorter_category_list
from ..thresholds import find_shortest_between, round_cut
from .binning import BinnedFeature
from .selection import BinRange

_LOSS_TOLERANCE = 0.1
"""The increase in loss, in nats, that a threshold with fewer digits may cost."""


def build_condition(
    binned: BinnedFeature, bin_range: BinRange, is_negated: bool, row_costs: FloatArray
) -> tuple[Condition, BoolArray]:
    """Return the condition for `bin_range` of `binned` or, if `is_negated`, for the other bins, and its rows.

    A missing value meets it only if that is printed. `row_costs` has the change in loss if a row is in `bin_range`.
    """
    name = binned.feature.name
    is_missing = np.isnan(binned.column)
    if bin_range.start > binned.bin_count:
        return Missing(name, is_negated), is_missing != is_negated
    includes_missing = is_negated and binned.has_missing
    if binned.feature.categorical:
        return _build_member(binned, bin_range, is_negated, includes_missing)
    is_upper_range = bin_range.start > 0
    bound = _find_round_bound(binned, bin_range.start or bin_range.stop, -row_costs if is_upper_range else row_costs)
    if is_upper_range == is_negated:
        condition = Threshold(name, "<=", bound, includes_missing)
        mask = binned.column <= bound
    else:
        condition = Threshold(name, ">", bound, includes_missing)
        mask = binned.column > bound
    return condition, mask | (is_missing & includes_missing)


def _build_member(
    binned: BinnedFeature, bin_range: BinRange, is_negated: bool, includes_missing: bool
) -> tuple[Member, BoolArray]:
    """Return the result of `build_condition` for a categorical feature."""
    feature = binned.feature
    if binned.codes is not None:
        labels = tuple(feature.categories[code] for code in np.sort(binned.codes[bin_range.start : bin_range.stop]))
    else:
        assert binned.order is not None and binned.edges is not None
        first_upper_row = binned.order[binned.edges[bin_range.start or bin_range.stop]]
        rank = int(binned.column[first_upper_row])
        labels = feature.categories[rank:] if bin_range.start else feature.categories[:rank]
    # The printed list is the stored one, so that the table also tells the points of an unlisted category.
    labels, negated = choose_shorter_category_list(feature, Member(feature.name, labels, is_negated))
    label_set = set(labels)
    is_met_by_code = [(label in label_set) != negated for label in feature.categories] + [negated, includes_missing]
    row_codes = np.nan_to_num(binned.column, nan=-1).astype(np.intp)
    return Member(feature.name, labels, negated, includes_missing), np.array(is_met_by_code)[row_codes]


def _find_round_bound(binned: BinnedFeature, edge_index: int, row_costs: FloatArray) -> float:
    """Return the bound with the fewest digits among the best within one bin of `binned.edges[edge_index]`.

    `row_costs` has the change in loss if a row is below the bound.
    """
    assert binned.order is not None and binned.edges is not None
    first_cut = max(binned.edges[edge_index - 1] + 1, binned.cut_range[0])
    last_cut = min(binned.edges[edge_index + 1] - 1, binned.cut_range[1])
    rows = binned.order[first_cut - 1 : last_cut + 1]
    values = binned.column[rows]
    gaps = np.flatnonzero(values[1:] != values[:-1])
    losses = row_costs[rows].cumsum()[gaps]
    best_index = losses.argmin()
    is_worse = losses > losses[best_index] + _LOSS_TOLERANCE
    run_indices = is_worse.cumsum()
    best_gaps = gaps[(run_indices == run_indices[best_index]) & ~is_worse]
    cuts = find_shortest_between(values[best_gaps[0]], values[best_gaps[-1] + 1], values)
    return round_cut(binned.feature, float(cuts[0]))
