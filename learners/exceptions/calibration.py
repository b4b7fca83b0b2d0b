"""Likelihood-ratio tests of predicted probabilities against observed rates, in a subgroup and overall."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import Groups, select_groups
from ..design_effects import compute_design_effect, compute_split_design_effect
from ..logistic import WEAK_PRIOR_VARIANCE, LogisticFit, fit_weighted_logistic

SUBGROUP_TOLERANCE = 1.4
"""The odds ratio that a subgroup must exceed. Any fitted model has smaller errors, which enough rows would detect."""

_OVERALL_TOLERANCE = 1.2
"""The factor by which the overall odds, or the calibration slope, may differ from the model's."""
_MAX_LOG_ODDS = 9.0
_BIN_WIDTH = 0.05
_BIN_COUNT = round(2 * _MAX_LOG_ODDS / _BIN_WIDTH) + 1
_BIN_LOG_ODDS = np.linspace(-_MAX_LOG_ODDS, _MAX_LOG_ODDS, _BIN_COUNT)
_KNOT_QUANTILES = (0.25, 0.75)
_SLOPE_CHANGE_VARIANCE = 1.0
_TRIMMED_PROPORTION = 0.01


class _Counts(NamedTuple):
    """The occupied bins of log-odds, with the number of rows and of hits in each."""

    bins: IntArray
    rows: FloatArray
    hits: FloatArray


class Miscalibration(NamedTuple):
    """How the probabilities of one class differ from its rates overall."""

    predicted: float
    observed: float
    slope: float | None
    """The calibration slope, if it differs from 1."""


class ClassCalibration:
    """The predicted `probabilities` of one class, and the mask `is_hit` of the rows that have it.

    The fits use counts by binned log-odds, so their cost does not depend on the number of rows.
    """

    def __init__(self, probabilities: FloatArray, is_hit: BoolArray, groups: Groups) -> None:
        self.probabilities = probabilities
        self.is_hit = is_hit
        self._groups = groups
        log_odds = compute_log_odds(probabilities).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        self._bins = np.rint((log_odds + _MAX_LOG_ODDS) / _BIN_WIDTH).astype(np.intp)
        self._cells = 2 * self._bins + is_hit
        cumulative_counts = np.bincount(self._bins).cumsum()
        knot_bins = np.unique(np.searchsorted(cumulative_counts, np.multiply(_KNOT_QUANTILES, len(is_hit))))
        hinges = np.maximum(_BIN_LOG_ODDS - _BIN_LOG_ODDS[knot_bins, None], 0)
        # The recalibration curve adds a linear spline to the log-odds: an intercept, a slope and a hinge at each knot.
        self._basis = np.vstack([np.ones(_BIN_COUNT), _BIN_LOG_ODDS - log_odds.mean(), hinges])
        self._precisions = np.full(len(self._basis), 1 / _SLOPE_CHANGE_VARIANCE)
        self._precisions[0] = 1 / WEAK_PRIOR_VARIANCE

    def compute_log_likelihood_ratios(self, row_mask: BoolArray, log_odds_ratio: float) -> FloatArray:
        """Return each row's evidence for `log_odds_ratio` against 0, relative to the recalibration on `row_mask`."""
        counts = self._count_rows(row_mask)
        fit = _fit_counts(counts, self._basis[:, counts.bins], self._precisions)
        log_odds = _BIN_LOG_ODDS + fit.weights @ self._basis
        if_miss = np.logaddexp(0, log_odds) - np.logaddexp(0, log_odds + log_odds_ratio)
        return np.column_stack([if_miss, if_miss + log_odds_ratio]).take(self._cells)

    def compute_subgroup_log_p(self, mask: BoolArray, row_mask: BoolArray, direction: int) -> float:
        """Return the log p-value for the odds in `mask` being higher (`direction` 1) or lower (-1) than predicted.

        They must exceed `SUBGROUP_TOLERANCE`, both against the model and against its recalibration on `row_mask`,
        which includes `mask`.
        """
        inside = self._count_rows(mask)
        outside = self._count_rows(row_mask & ~mask)
        if not len(inside.bins) or not len(outside.bins):
            return 0.0
        null_shift = direction * math.log(SUBGROUP_TOLERANCE)
        intercept = np.ones((1, len(inside.bins)))
        absolute = _compute_likelihood_gain(inside, intercept, self._precisions[:1], null_shift, direction)
        if not absolute:
            return 0.0
        counts = _Counts(
            np.append(inside.bins, outside.bins),
            np.append(inside.rows, outside.rows),
            np.append(inside.hits, outside.hits),
        )
        indicator = np.repeat([1.0, 0.0], [len(inside.bins), len(outside.bins)])
        design = np.vstack([self._basis[:, counts.bins], indicator])
        precisions = np.append(self._precisions, 1 / WEAK_PRIOR_VARIANCE)
        relative = _compute_likelihood_gain(counts, design, precisions, null_shift, direction)
        if not relative:
            return 0.0
        return _convert_gain_to_log_p(min(absolute, relative) / self._compute_subgroup_design_effect(mask, row_mask))

    def find_miscalibration(self, row_mask: BoolArray, significance: float) -> Miscalibration | None:
        """Return how the overall odds or the slope on `row_mask` exceed their tolerance at `significance`, if so."""
        counts = self._count_rows(row_mask)
        if not len(counts.bins) or not significance:
            return None
        # A few extreme probabilities, such as those of a tiny leaf, must not determine the overall slope.
        cumulative_rows = counts.rows.cumsum()
        trimmed_rows = _TRIMMED_PROPORTION * cumulative_rows[-1]
        is_central = np.minimum(cumulative_rows, cumulative_rows[-1] - cumulative_rows + counts.rows) > trimmed_rows
        counts = _Counts(counts.bins[is_central], counts.rows[is_central], counts.hits[is_central])
        is_hit = self.is_hit[row_mask]
        probabilities = self.probabilities[row_mask]
        design_effect = compute_design_effect(is_hit - probabilities, select_groups(self._groups, row_mask))
        design = self._basis[:2, counts.bins]
        precisions = self._precisions[:2]

        def is_significant(regressor_count: int, null_weight: float) -> bool:
            gain = _compute_likelihood_gain(
                counts, design[:regressor_count], precisions[:regressor_count], null_weight, np.sign(null_weight)
            )
            # There are two tests, in two directions each.
            return gain > 0 and _convert_gain_to_log_p(gain / design_effect) <= math.log(significance / 4)

        slope = None
        if is_significant(2, _OVERALL_TOLERANCE - 1) or is_significant(2, 1 / _OVERALL_TOLERANCE - 1):
            slope = 1 + float(_fit_counts(counts, design, precisions).weights[1])
        predicted = float(probabilities.mean())
        observed = float(is_hit.mean())
        if slope is None and not is_significant(1, math.copysign(math.log(_OVERALL_TOLERANCE), observed - predicted)):
            return None
        return Miscalibration(predicted, observed, slope)

    def _count_rows(self, mask: BoolArray) -> _Counts:
        table = np.bincount(self._cells.compress(mask), minlength=2 * _BIN_COUNT).reshape(_BIN_COUNT, 2)
        row_counts = table[:, 0] + table[:, 1]
        (bins,) = row_counts.nonzero()
        return _Counts(bins, row_counts[bins].astype(np.float64), table[bins, 1].astype(np.float64))

    def _compute_subgroup_design_effect(self, mask: BoolArray, row_mask: BoolArray) -> float:
        """Return Moulton's factor for `mask` within `row_mask` or, if larger, the design effect of its own rate."""
        if self._groups is None:
            return 1.0
        split_effect = compute_split_design_effect(mask[row_mask], self.is_hit[row_mask], self._groups[row_mask])
        if not self.is_hit[mask].any() or self.is_hit[mask].all():
            return split_effect
        return max(split_effect, compute_design_effect(self.is_hit[mask], self._groups[mask]))


def compute_log_odds(probabilities: FloatArray) -> FloatArray:
    """Return the log-odds of `probabilities`, which are finite even for 0 and 1."""
    return np.log((probabilities + 1e-12) / (1 - probabilities + 1e-12).clip(min=1e-12))


def _fit_counts(
    counts: _Counts,
    design: FloatArray,
    precisions: FloatArray,
    offset: FloatArray | float = 0.0,
    initial_weights: FloatArray | None = None,
) -> LogisticFit:
    """Fit `design` to `counts`, as a correction to the model's log-odds plus `offset`."""
    offset = _BIN_LOG_ODDS[counts.bins] + offset
    rates = counts.hits / counts.rows
    return fit_weighted_logistic(design, rates, counts.rows, precisions, initial_weights, offset=offset)


def _compute_likelihood_gain(
    counts: _Counts, design: FloatArray, precisions: FloatArray, null_weight: float, direction: int
) -> float:
    """Return the log-likelihood gained as the last weight of `design` moves from `null_weight` in `direction`, or 0."""
    offset = null_weight * design[-1]
    null_design = design.copy()
    null_design[-1] = 0
    null_fit = _fit_counts(counts, null_design, precisions, offset)
    score = design[-1] @ (counts.hits - counts.rows * null_fit.probabilities)
    if direction * score <= 0:
        return 0.0
    return max(null_fit.loss - _fit_counts(counts, design, precisions, offset, null_fit.weights).loss, 0.0)


def _convert_gain_to_log_p(gain: float) -> float:
    """Return the one-sided log p-value of the log-likelihood `gain` of one parameter."""
    return float(log_ndtr(-math.sqrt(2 * gain)))
