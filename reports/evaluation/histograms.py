"""Histograms of each class's predicted risks, from which several sites' rows can be pooled approximately."""

import numpy as np
from msgspec.structs import replace
from scipy.special import expit, softmax

from ...rules.common.arrays import FloatArray, IntArray
from ...rules.disclosure import coarsen_histogram, compute_count_bounds, compute_winsor_bounds
from .calibration import compute_log_odds, tabulate_bins
from .results import Histogram, Performance
from .score_tables import ScoreTable, merge_score_tables

PUBLISHED_STEP = 0.25
_EXACT_STEP = PUBLISHED_STEP / 32


def build_histograms(table: ScoreTable) -> tuple[Histogram, Histogram]:
    """Return the histograms of the positive and of the negative rows of `table`, whose scores are probabilities."""
    cells = np.floor(compute_log_odds(table.scores) / _EXACT_STEP).astype(np.intp)
    histograms = []
    for outcome, counts in ((True, table.positives), (False, table.negatives)):
        histogram = _build_histogram(round(counts.sum()), _EXACT_STEP, *_sum_by_cell(cells, counts))
        if table.grouped_rows is not None and histogram.rows:
            score_indices, outcomes, groups = table.grouped_rows
            in_class = outcomes == outcome
            bounds = compute_winsor_bounds(cells[score_indices[in_class]].astype(np.float64), groups[in_class])
            histogram = replace(histogram, winsor_bounds=(round(bounds[0]), round(bounds[1])))
        histograms.append(histogram)
    return histograms[0], histograms[1]


def protect_histogram(histogram: Histogram, class_size: int, rows_per_person: float) -> Histogram:
    """Return `histogram` with wide cells and coarse counts. `class_size` includes the rows without a prediction."""
    if not histogram.rows:
        return Histogram(0, PUBLISHED_STEP)
    cells = np.array(histogram.cells)
    if histogram.winsor_bounds:
        cells = cells.clip(*histogram.winsor_bounds)
    cells, counts = _sum_by_cell(cells // round(PUBLISHED_STEP / histogram.step), np.array(histogram.counts, float))
    # Counted from the top, the ranges are those of the true and false positives at each threshold.
    counts = coarsen_histogram(counts[::-1], class_size, rows_per_person)[::-1]
    row_count = histogram.rows
    if row_count < class_size:
        row_count = sum(compute_count_bounds(row_count, class_size, rows_per_person)) // 2
    return _build_histogram(row_count, PUBLISHED_STEP, cells, counts)


def tabulate_histograms(performance: Performance) -> ScoreTable | None:
    """Return a table that approximates the rows behind `performance`, or None if it has no histograms."""
    if performance.histograms is None:
        return None
    positive, negative = performance.histograms
    if not positive.cells and not negative.cells:
        return tabulate_bins(performance.calibration) if performance.calibration else None
    slope = performance.figures.get("calibration_slope")
    tilt = 1.0 if slope is None else slope.value
    positive_log_odds, positives = _expand_histogram(positive, negative, tilt)
    negative_log_odds, negatives = _expand_histogram(negative, positive, -tilt)
    positive_table = ScoreTable(expit(positive_log_odds), positives, np.zeros(len(positives)))
    negative_table = ScoreTable(expit(negative_log_odds), np.zeros(len(negatives)), negatives)
    return merge_score_tables([positive_table, negative_table])


def _expand_histogram(histogram: Histogram, other: Histogram, tilt: float) -> tuple[FloatArray, FloatArray]:
    """Return the log-odds and the row count of each cell of `histogram`, with the counts adding up to its rows.

    A class that is too small to have any cell gets those of the `other` class, weighted by `exp(tilt * log_odds)`.
    That is the ratio of the two densities in the logistic regression that the calibration slope comes from.
    """
    if not histogram.cells:
        log_odds, other_counts = _expand_histogram(other, histogram, -tilt)
        return log_odds, histogram.rows * softmax(np.log(other_counts) + tilt * log_odds)
    counts = np.array(histogram.counts, np.float64)
    unlisted_count = histogram.rows - counts.sum()
    counts[0] += unlisted_count / 2
    counts[-1] += unlisted_count / 2
    return (np.array(histogram.cells) + 0.5) * histogram.step, counts


def _sum_by_cell(cells: IntArray, counts: FloatArray) -> tuple[IntArray, IntArray]:
    """Return every cell from the first to the last of the sorted `cells`, and the sum of `counts` in each."""
    sums = np.bincount(cells - cells[0], counts).round().astype(np.intp)
    return np.arange(cells[0], cells[-1] + 1), sums


def _build_histogram(row_count: int, step: float, cells: IntArray, counts: IntArray) -> Histogram:
    is_occupied = counts > 0
    return Histogram(row_count, step, tuple(cells[is_occupied].tolist()), tuple(counts[is_occupied].tolist()))
