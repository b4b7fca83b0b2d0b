"""Calibration of predicted probabilities: slope, intercept, observed against expected, and bins by quantiles."""

import math
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace
from scipy.special import logit

from ...learners.logistic import add_intercept, fit_maximum_likelihood
from ...rules.common.arrays import FloatArray
from ...rules.disclosure import MIN_PEOPLE, count_people_by_code
from .estimates import build_normal_estimate
from .results import CalibrationBin, Estimate
from .score_tables import ScoreTable, merge_score_tables

_BIN_COUNT = 10
_MIN_PROBABILITY = 1e-6


def compute_log_odds(probabilities: FloatArray) -> FloatArray:
    """Return the log-odds of `probabilities`, which are clipped so that the result is finite."""
    return logit(probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))


def estimate_slope(table: ScoreTable) -> Estimate | None:
    """Return the slope, ideally 1, of the outcomes of `table` on its log-odds, or None if it is not finite."""
    log_odds = compute_log_odds(table.scores)
    if not np.ptp(log_odds):
        return None
    return _estimate_last_coefficient(table, add_intercept(log_odds[None]), 0.0)


def estimate_intercept(table: ScoreTable) -> Estimate | None:
    """Return the shift, ideally 0, of the log-odds of `table` that fits its outcomes, or None if it is not finite."""
    return _estimate_last_coefficient(table, np.ones((1, len(table.scores))), compute_log_odds(table.scores))


def estimate_observed_expected(table: ScoreTable) -> Estimate | None:
    """Return the events of `table` divided by the sum of its probabilities, or None if that sum is 0."""
    expected_count = float(table.row_counts @ table.scores)
    if expected_count < _MIN_PROBABILITY:
        return None
    ratio = float(table.positives.sum()) / expected_count
    if_negative = -ratio * table.scores / expected_count
    error = table.compute_error(if_negative + 1 / expected_count, if_negative)
    return build_normal_estimate("ratio", ratio, error, expected_count)


def build_calibration_bins(table: ScoreTable) -> tuple[CalibrationBin, ...]:
    """Bin the rows of `table` by deciles of probability. If they are grouped, also count the people in each bin."""
    row_counts = table.row_counts
    if row_counts.sum() < MIN_PEOPLE:
        return ()
    starts = _find_bin_starts(row_counts)
    quantities = (row_counts, row_counts * table.scores, table.positives)
    bins = []
    for row_count, probability_sum, event_count in np.add.reduceat(quantities, starts, axis=1).T.tolist():
        bins.append(CalibrationBin(round(row_count), float(f"{probability_sum / row_count:.4g}"), round(event_count)))
    if table.grouped_rows is None:
        return tuple(bins)
    score_indices, outcomes, groups = table.grouped_rows
    bin_indices = np.searchsorted(starts, score_indices, side="right") - 1
    person_counts = count_people_by_code(2 * bin_indices + ~outcomes, 2 * len(bins), groups).reshape(-1, 2).tolist()
    return tuple(replace(bin_, people=tuple(counts)) for bin_, counts in zip(bins, person_counts, strict=True))


def tabulate_bins(bins: Iterable[CalibrationBin]) -> ScoreTable:
    """Return a table in which all rows of each of `bins` have its mean probability."""
    columns = np.array([(bin_.predicted, bin_.observed, bin_.rows - bin_.observed) for bin_ in bins], np.float64)
    probabilities, positives, negatives = columns.reshape(-1, 3).T
    return merge_score_tables([ScoreTable(probabilities, positives, negatives)])


def _estimate_last_coefficient(table: ScoreTable, design: FloatArray, offset: FloatArray | float) -> Estimate | None:
    """Return the last coefficient of the logistic regression of `table` on `design`, or None if it diverges."""
    fit = fit_maximum_likelihood(design, table.positives / table.row_counts, offset, table.row_counts)
    if not fit.converged:
        return None
    covariance = np.linalg.inv(fit.hessian)
    leverages = covariance[-1] @ design
    cluster_error = table.compute_cluster_error(leverages * (1 - fit.probabilities), -leverages * fit.probabilities)
    error = max(math.sqrt(covariance[-1, -1]), cluster_error)
    return build_normal_estimate("coefficient", float(fit.weights[-1]), error, 1 / error**2)


def _find_bin_starts(row_counts: FloatArray) -> list[int]:
    """Return the first index of each bin of the scores with `row_counts`. Equal scores are never split.

    A bin of under `MIN_PEOPLE` rows is merged with its neighbour, since one row's probability reveals its values.
    """
    rows_below = np.cumsum(row_counts) - row_counts
    total = row_counts.sum()
    candidates = np.arange(1, len(row_counts))
    if len(row_counts) > _BIN_COUNT:
        deciles = np.floor(_BIN_COUNT * (rows_below + row_counts / 2) / total)
        candidates = candidates[np.diff(deciles) > 0]
    starts = [0]
    for index in candidates.tolist():
        if min(rows_below[index] - rows_below[starts[-1]], total - rows_below[index]) >= MIN_PEOPLE:
            starts.append(index)
    return starts
