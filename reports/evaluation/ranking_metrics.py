"""Metrics of how well scores rank the positive rows. Each takes a `ScoreTable` that has both classes."""

import math

import numpy as np

from ...rules.common.arrays import FloatArray
from .estimates import build_normal_estimate
from .results import Estimate
from .score_tables import ScoreTable


def estimate_auc(table: ScoreTable) -> Estimate:
    """Return the area under the ROC curve of `table`, with DeLong's error."""
    positive_count = table.positives.sum()
    negative_count = table.negatives.sum()
    positive_placements = 1 - (_sum_from_top(table.negatives) - table.negatives / 2) / negative_count
    negative_placements = (_sum_from_top(table.positives) - table.positives / 2) / positive_count
    auc = min(float(table.positives @ positive_placements / positive_count), 1.0)
    if_positive = (positive_placements - auc) / math.sqrt(positive_count * max(positive_count - 1, 1))
    if_negative = (negative_placements - auc) / math.sqrt(negative_count * max(negative_count - 1, 1))
    return build_normal_estimate("area", auc, table.compute_error(if_positive, if_negative), _compute_weight(table))


def estimate_average_precision(table: ScoreTable) -> Estimate:
    """Return the mean precision at the scores of the positive rows of `table`, with the delta method's error."""
    positive_count = table.positives.sum()
    flagged_counts = _sum_from_top(table.row_counts)
    precisions = _sum_from_top(table.positives) / flagged_counts
    value = min(float(table.positives @ precisions / positive_count), 1.0)
    # A row changes the precision at its own score and at every lower one.
    leverages = table.positives / (positive_count * flagged_counts)
    if_negative = -np.cumsum(leverages * precisions)
    if_positive = (precisions - value) / positive_count + np.cumsum(leverages) + if_negative
    return build_normal_estimate("area", value, table.compute_error(if_positive, if_negative), _compute_weight(table))


def estimate_ks(table: ScoreTable) -> Estimate:
    """Return the Kolmogorov-Smirnov distance between the classes of `table`, with its error at the best threshold."""
    positive_count = table.positives.sum()
    negative_count = table.negatives.sum()
    true_rates = _sum_from_top(table.positives) / positive_count
    false_rates = _sum_from_top(table.negatives) / negative_count
    distances = np.abs(true_rates - false_rates)
    best_index = int(distances.argmax())
    is_flagged = np.arange(len(distances)) >= best_index
    if_positive = (is_flagged - true_rates[best_index]) / positive_count
    if_negative = (false_rates[best_index] - is_flagged) / negative_count
    error = table.compute_error(if_positive, if_negative)
    return build_normal_estimate("distance", float(distances[best_index]), error, _compute_weight(table))


def _sum_from_top(counts: FloatArray) -> FloatArray:
    """Return, for each score, the sum of `counts` at that score and above."""
    return np.cumsum(counts[::-1])[::-1]


def _compute_weight(table: ScoreTable) -> float:
    """Return the weight of `table` among sites. Like the precision of an AUC, it grows with the rarer class."""
    return float(table.positives.sum() * table.negatives.sum() / table.row_counts.sum())
