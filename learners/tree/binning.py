"""Discretization of features into bins, and conversion of sets of bins to conditions."""

import numpy as np

from ...rules import Condition, Member, Missing, Threshold
from ...rules.common.arrays import BoolArray, FloatArray
from ..thresholds import compute_cut_points, round_cut
from ..training import TrainingData

_MAX_CATEGORIES = 65_000


class Binning:
    """The bin of each training value. A feature's last bin is for missing values.

    A numeric feature has a bin between adjacent cut points. A categorical feature has a bin for each category, and one
    for all unlisted categories.
    """

    def __init__(self, training: TrainingData) -> None:
        self._features = training.features
        self._cuts = compute_cut_points(training.features, training.columns)
        self.bins = np.empty(training.columns.shape[::-1], np.uint16)
        bin_counts = [0]
        for feature_index, (feature, column) in enumerate(zip(self._features, training.columns, strict=True)):
            if feature.categorical:
                last_bin = min(len(feature.categories), _MAX_CATEGORIES)
                bins = np.minimum(column, last_bin)
            else:
                cuts = self._cuts[feature.name]
                last_bin = len(cuts)
                bins = cuts.searchsorted(column)
            bins[np.isnan(column)] = last_bin + 1
            self.bins[:, feature_index] = bins
            bin_counts.append(last_bin + 2)
        self.starts = np.cumsum(bin_counts)
        self.unordered = np.array([feature.kind == "category" for feature in self._features], np.bool_)

    def build_condition(self, feature_index: int, passing: BoolArray, row_counts: FloatArray) -> Condition:
        """Return the condition that holds for the `passing` bins. `row_counts` has the node's rows in each bin."""
        feature = self._features[feature_index]
        missing_passes = bool(passing[-1])
        (passing_bins,) = passing[:-1].nonzero()
        if not len(passing_bins):
            return Missing(feature.name)
        if feature.kind == "ordered":
            return Member(feature.name, feature.categories[: passing_bins[-1] + 1], blank=missing_passes)
        if feature.categorical:
            # Categories that are rare in the node follow the unlisted ones or, if it has none, the larger side.
            larger_side_passes = row_counts[passing_bins].sum() * 2 > row_counts[:-1].sum()
            negated = bool(passing[-2] if row_counts[-2] else larger_side_passes)
            codes = np.flatnonzero((passing[:-2] != negated) & (row_counts[:-2] > 0))
            return Member(feature.name, tuple(feature.categories[code] for code in codes), negated, missing_passes)
        # All cuts in the gap between the two sides are equivalent. Prefer the fewest digits, then the most central.
        first_failing_bin = (~passing[:-1] & (row_counts[:-1] > 0)).argmax()
        cuts = self._cuts[feature.name][passing_bins[-1] : first_failing_bin].tolist()
        midpoint = cuts[0] / 2 + cuts[-1] / 2
        cut = min(cuts, key=lambda cut: (_count_significant_digits(cut), abs(cut - midpoint)))
        return Threshold(feature.name, "<=", round_cut(feature, cut), missing_passes)


def _count_significant_digits(number: float) -> int:
    mantissa = repr(number).partition("e")[0]
    return len(mantissa.replace(".", "").strip("-0"))
