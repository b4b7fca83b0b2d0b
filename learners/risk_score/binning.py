"""Discretization of features for a risk score. Each candidate condition is a range of one feature's bins."""

from typing import NamedTuple

import numpy as np

from ...rules import Feature
from ...rules.common.arrays import FloatArray, IntArray
from ...rules.disclosure import MIN_PEOPLE, Groups, count_people, count_people_by_code, select_groups

MAX_BINS = 24
_MAX_CATEGORY_BINS = 60


class Sample(NamedTuple):
    """The outcomes that a score is fitted to."""

    outcomes: FloatArray
    """1 for the positive class and 0 for the other, or smoothed values in between."""
    weights: FloatArray
    """They sum to the effective sample size."""
    groups: Groups

    def compute_rate(self) -> float:
        """Return the weighted mean of `outcomes`."""
        return float(self.weights @ self.outcomes / self.weights.sum())


class BinnedFeature(NamedTuple):
    """A feature with `bin_count` bins, followed by one for other categories and one for missing values."""

    feature: Feature
    column: FloatArray
    bins: IntArray
    bin_count: int
    has_missing: bool
    """Whether enough people have a missing value for a condition to depend on that."""
    direction: int
    """1 if the risk must not fall as the feature increases, -1 if it must not rise, else 0."""
    order: IntArray | None = None
    """For a feature with an order: the rows with a value, sorted by it. Each bin is a slice of them."""
    edges: IntArray | None = None
    """Indices into `order`: the start of each bin, and the end of the last."""
    cut_range: tuple[int, int] = (0, 0)
    """The first and last index into `order` before which a cut leaves `MIN_PEOPLE` people on each side."""
    codes: IntArray | None = None
    """For a feature without an order: the category of each bin."""


def bin_feature(feature: Feature, column: FloatArray, direction: int, sample: Sample) -> BinnedFeature | None:
    """Return the bins of the encoded `column` of `feature`, or None if no condition on it has enough people."""
    is_missing = np.isnan(column)
    has_missing = feature.optional and all(
        count_people(sample.groups, rows) >= MIN_PEOPLE for rows in (is_missing, ~is_missing)
    )
    if feature.kind == "category" and not direction:
        binned = _bin_categories(feature, column, has_missing, sample.groups)
    elif feature.categorical:
        # An unlisted category has no rank. It shares the bin of missing values, which no condition may then test.
        is_unlisted = column >= len(feature.categories)
        has_missing &= not is_unlisted.any()
        ranks = np.where(is_unlisted, np.nan, column)
        binned = _bin_ordered_values(feature, ranks, has_missing, direction, sample)._replace(column=column)
    else:
        binned = _bin_ordered_values(feature, column, has_missing, direction, sample)
    return binned if binned.bin_count > 1 or binned.has_missing else None


def sort_category_bins(binned: BinnedFeature, effects: FloatArray) -> BinnedFeature:
    """Return `binned` with its categories sorted by `effects`, so that the best sets of them are ranges of bins."""
    assert binned.codes is not None
    order = np.argsort(effects[: binned.bin_count], stable=True)
    new_bins = np.append(np.argsort(order), [binned.bin_count, binned.bin_count + 1])
    return binned._replace(bins=new_bins[binned.bins], codes=binned.codes[order])


def _bin_categories(feature: Feature, column: FloatArray, has_missing: bool, groups: Groups) -> BinnedFeature:
    """Return a bin for each of the most frequent categories in `column` that have `MIN_PEOPLE` people."""
    category_count = len(feature.categories)
    row_codes = np.nan_to_num(column, nan=category_count + 1).astype(np.intp)
    person_counts = count_people_by_code(row_codes, category_count, groups)[:category_count]
    bin_count = min(int(np.count_nonzero(person_counts >= MIN_PEOPLE)), _MAX_CATEGORY_BINS)
    codes = np.argsort(-person_counts, stable=True)[:bin_count]
    bins_by_code = np.full(category_count + 2, bin_count)
    bins_by_code[codes] = np.arange(bin_count)
    bins_by_code[-1] = bin_count + 1
    return BinnedFeature(feature, column, bins_by_code[row_codes], bin_count, has_missing, 0, codes=codes)


def _bin_ordered_values(
    feature: Feature, values: FloatArray, has_missing: bool, direction: int, sample: Sample
) -> BinnedFeature:
    """Return at most `MAX_BINS` bins of `values`. The classes count equally, so a rare class gets fine bins."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    sorted_values = values[order]
    first, last = _find_cut_range(len(order), select_groups(sample.groups, order))
    cuts = np.flatnonzero(sorted_values[1:] != sorted_values[:-1]) + 1
    cuts = cuts[(cuts >= first) & (cuts <= last)]
    if len(cuts) >= MAX_BINS:
        outcomes = sample.outcomes[order]
        rate = (outcomes.sum() + 1) / (len(outcomes) + 2)
        masses = np.abs(outcomes - rate).cumsum()[cuts - 1]
        # Half of the mass follows the distinct values, so that one frequent value does not use up the bins.
        masses += np.arange(len(cuts)) * (masses[-1] / len(cuts))
        quantiles = np.arange(1, MAX_BINS) / MAX_BINS * masses[-1]
        cuts = cuts[np.unique(masses.searchsorted(quantiles))]
    edges = np.concatenate([[0], cuts, [len(order)]])
    bin_count = len(edges) - 1
    bins = np.full(len(values), bin_count + 1)
    bins[order] = np.arange(bin_count).repeat(edges[1:] - edges[:-1])
    return BinnedFeature(feature, values, bins, bin_count, has_missing, direction, order, edges, (first, last))


def _find_cut_range(row_count: int, sorted_groups: Groups) -> tuple[int, int]:
    """Return the first and last index that split `row_count` sorted rows into two sides of `MIN_PEOPLE` people."""
    if sorted_groups is None:
        return MIN_PEOPLE, row_count - MIN_PEOPLE
    first_rows = np.sort(np.unique(sorted_groups, return_index=True)[1])
    last_rows = np.sort(np.unique(sorted_groups[::-1], return_index=True)[1])
    if len(first_rows) < MIN_PEOPLE:
        return row_count, 0
    return int(first_rows[MIN_PEOPLE - 1]) + 1, row_count - int(last_rows[MIN_PEOPLE - 1]) - 1
