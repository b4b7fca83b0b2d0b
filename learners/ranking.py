"""ROC curves, and the area under them with its standard error."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.spatial import ConvexHull

from ..rules.common.arrays import BoolArray, FloatArray, IntArray

Z95 = 1.959964


class Curve(NamedTuple):
    """The false and true positive rates of `score >= threshold` for each threshold, starting at (0, 0)."""

    fpr: FloatArray
    tpr: FloatArray
    thresholds: FloatArray

    def area(self, max_fpr: float = 1.0) -> float:
        """Return the mean height of the curve up to `max_fpr`, which is the AUC for 1. Ties count half."""
        in_range = self.fpr <= max_fpr
        heights = np.append(self.tpr[in_range], np.interp(max_fpr, self.fpr, self.tpr))
        return float(np.trapezoid(heights, np.append(self.fpr[in_range], max_fpr))) / max_fpr

    def hull(self) -> Curve:
        """Return the upper convex hull of the curve."""
        corners = self.find_hull_corners()
        return Curve(self.fpr[corners], self.tpr[corners], self.thresholds[corners])

    def find_hull_corners(self) -> IntArray:
        """Return the indices of the upper convex hull's vertices, in ascending order."""
        # The extra point closes the hull from below, and keeps it from being degenerate.
        points = np.column_stack([np.append(self.fpr, 1.0), np.append(self.tpr, -1.0)])
        return np.sort(ConvexHull(points).vertices)[:-1].astype(np.intp)


class Area(NamedTuple):
    """An area under a ROC curve, and its standard error."""

    value: float
    error: float

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval, computed on the logit scale so that it stays between 0 and 1."""
        if not 1e-12 < self.value < 1 - 1e-12:
            return self.value, self.value
        odds = self.value / (1 - self.value)
        factor = math.exp(min(Z95 * self.error / (self.value * (1 - self.value)), 100.0))
        return odds / (odds + factor), odds * factor / (odds * factor + 1)


def compute_roc_curve(positive: BoolArray, scores: FloatArray) -> Curve:
    """Return the ROC curve of `scores`, which must not be NaN. `positive` must contain both classes."""
    sorted_scores = np.sort(scores)
    tie_starts = np.flatnonzero(np.append(True, sorted_scores[1:] != sorted_scores[:-1]))[::-1]
    thresholds = sorted_scores[tie_starts]
    positive_scores = np.sort(scores[positive])
    true_positives = np.append(0, len(positive_scores) - np.searchsorted(positive_scores, thresholds))
    false_positives = np.append(0, len(scores) - tie_starts) - true_positives
    fpr = false_positives / false_positives[-1]
    tpr = true_positives / true_positives[-1]
    return Curve(fpr, tpr, np.append(np.inf, thresholds))


def average_curves(curves: Sequence[Curve], weights: FloatArray) -> Curve:
    """Return the vertical average of `curves` under `weights`. Its area is the weighted mean of their areas."""
    fpr = np.unique(np.concatenate([curve.fpr for curve in curves]))
    heights = []
    for curve in curves:
        # On a vertical segment, `np.interp` returns the last endpoint, so each direction gives one of the two.
        lower = np.interp(-fpr, -curve.fpr[::-1], curve.tpr[::-1])
        upper = np.interp(fpr, curve.fpr, curve.tpr)
        heights.append(np.column_stack([lower, upper]))
    tpr = np.average(heights, axis=0, weights=weights).ravel()
    return Curve(np.repeat(fpr, 2), tpr, np.full(len(tpr), np.nan))


def compute_auc(positive: BoolArray, scores: FloatArray, max_fpr: float = 1.0) -> Area:
    """Return the area under the ROC curve of `scores` up to `max_fpr`, with DeLong's standard error."""
    area = compute_roc_curve(positive, scores).area(max_fpr)
    influences = compute_influences(positive, scores, max_fpr)
    return Area(area, compute_standard_error(positive, influences))


def compute_influences(positive: BoolArray, scores: FloatArray, max_fpr: float = 1.0) -> FloatArray:
    """Return each row's DeLong placement value, truncated at `max_fpr`, up to a constant for its class."""
    curve = compute_roc_curve(positive, scores)
    midpoint_fpr = (curve.fpr[1:] + curve.fpr[:-1]) / 2
    midpoint_tpr = (curve.tpr[1:] + curve.tpr[:-1]) / 2
    segments = np.searchsorted(-curve.thresholds[1:], -scores)
    max_tpr = np.interp(max_fpr, curve.fpr, curve.tpr)
    if_positive = np.maximum(max_fpr - midpoint_fpr, 0)[segments]
    if_negative = np.minimum(midpoint_tpr, max_tpr)[segments]
    return np.where(positive, if_positive, if_negative) / max_fpr


def compute_standard_error(positive: BoolArray, influences: FloatArray) -> float:
    """Return the standard error of an area from its `influences`, or of a difference of areas from their difference."""
    by_class = influences[positive], influences[~positive]
    return math.sqrt(sum(values.var(ddof=1) / len(values) for values in by_class if len(values) > 1))
