"""Corrections for correlated rows of one person. A design effect is the ratio of rows to effective sample size."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import stdtrit

from ..rules.common.arrays import BoolArray, FloatArray, IntArray
from ..rules.disclosure import Groups
from .ranking import Z95, compute_standard_error


def compute_cluster_error(influences: FloatArray, groups: IntArray) -> float:
    """Return the cluster-robust standard error of an estimate whose error is the sum of the rows' `influences`.

    It is scaled so that a normal interval has the width of Student's, with one degree of freedom fewer than `groups`.
    """
    group_count = max(np.count_nonzero(np.bincount(groups)), 2)
    variance = np.square(np.bincount(groups, influences)).sum() * group_count / (group_count - 1)
    return math.sqrt(variance) * float(stdtrit(group_count - 1, 0.975)) / Z95


def compute_design_effect(values: NDArray[Any], groups: Groups) -> float:
    """Return the factor, at least 1, by which `groups` inflate the variance of the mean of `values`."""
    if groups is None or not len(values):
        return 1.0
    sizes = np.bincount(groups)
    residuals = values - values.mean()
    if not residuals.any() or np.count_nonzero(sizes) < 2:
        # The correlation of a person's rows cannot be estimated, so it is assumed to be 1.
        return float(np.square(sizes).sum() / len(values))
    design_effect = compute_cluster_error(residuals, groups) ** 2 / np.square(residuals).sum()
    return float(np.clip(design_effect, 1.0, len(values)))


def compute_area_error(positive: BoolArray, influences: FloatArray, groups: Groups) -> float:
    """Return DeLong's standard error from `influences` or, with `groups`, Obuchowski's, whichever is larger."""
    error = compute_standard_error(positive, influences)
    if groups is None:
        return error
    residuals = np.empty(len(influences))
    for in_class in (positive, ~positive):
        residuals[in_class] = (influences[in_class] - influences[in_class].mean()) / in_class.sum()
    return max(error, compute_cluster_error(residuals, groups))


def compute_split_design_effect(mask: BoolArray, labels: IntArray | BoolArray, groups: Groups) -> float:
    """Return Moulton's factor, by which `groups` inflate the evidence that `labels` differ between `mask` and the rest.

    It is 1 if either `mask` or `labels` vary independently within a person, and the number of rows of a person if
    both are constant within each.
    """
    if groups is None or mask.all() or not mask.any():
        return 1.0
    if groups.max() > 4 * len(groups):
        # Renumbering keeps the cost for a small subset of a large table independent of the table's size.
        groups = np.unique(groups, return_inverse=True)[1]
    residuals = mask - mask.mean()
    mask_design_effect = np.square(np.bincount(groups, residuals)).sum() / np.square(residuals).sum()
    return 1.0 + max(float(mask_design_effect) - 1.0, 0.0) * _estimate_intraclass_correlation(labels, groups)


def _estimate_intraclass_correlation(labels: IntArray | BoolArray, groups: IntArray) -> float:
    """Return 1 minus the ratio of the variance of the one-hot `labels` within `groups` to their total variance."""
    row_count = len(labels)
    group_sizes = np.bincount(groups)
    class_sizes = np.bincount(labels)
    within_degrees = row_count - np.count_nonzero(group_sizes)
    if not within_degrees or np.count_nonzero(class_sizes) < 2:
        return 1.0
    within_squares = float(row_count)
    for class_index in np.flatnonzero(class_sizes):
        counts = np.bincount(groups[labels == class_index], minlength=len(group_sizes))
        within_squares -= (np.square(counts) / group_sizes.clip(min=1)).sum()
    total_squares = row_count - np.square(class_sizes).sum() / row_count
    variance_ratio = (within_squares / within_degrees) / (total_squares / (row_count - 1))
    return float(np.clip(1 - variance_ratio, 0.0, 1.0))
