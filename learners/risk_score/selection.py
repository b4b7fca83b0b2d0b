"""The choice of a score's conditions, by forward selection and exchanges in a ridge logistic regression."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ..logistic import WEAK_PRIOR_VARIANCE, LogisticFit, fit_weighted_logistic
from .binning import BinnedFeature, Sample

_PRIOR_PRECISION = 1.0
"""The prior precision of the log-odds of one condition."""
_MIN_ADDITION_GAIN = 0.2
_MIN_EXCHANGE_GAIN = 0.5
"""The decreases in loss, in nats, that justify a new condition and the exchange of one."""
_CHANCE_GAIN = 5.0
"""About the most that the best of many useless conditions gains on raw labels."""
_SEARCH_TOLERANCE = 0.2
_MAX_FAILED_MOVES = 2
_MAX_MOVES_PER_CONDITION = 4


class BinRange(NamedTuple):
    """The condition that a feature's bin is at least `start` and less than `stop`."""

    feature_index: int
    start: int
    stop: int
    sign: int
    """The sign that its weight must have, or 0 for any."""


class _Move(NamedTuple):
    """The indices of the candidates after an addition or exchange, and their estimated weights after the intercept."""

    selected: list[int]
    weights: FloatArray


def fit_conditions(
    design: FloatArray, sample: Sample, initial_weights: FloatArray | None = None, tolerance: float = 0.01
) -> LogisticFit:
    """Fit `design`, which has a row of ones and a row of indicators for each condition, to `sample`."""
    precisions = np.full(len(design), _PRIOR_PRECISION)
    precisions[0] = 1 / WEAK_PRIOR_VARIANCE
    return fit_weighted_logistic(design, sample.outcomes, sample.weights, precisions, initial_weights, tolerance)


def compute_range_mask(features: list[BinnedFeature], bin_range: BinRange) -> BoolArray:
    """Return the rows that meet `bin_range`, which refers to one of `features`."""
    bins = features[bin_range.feature_index].bins
    return (bins >= bin_range.start) & (bins < bin_range.stop)


class ConditionSelector:
    """Selects ranges of the bins of `features` that predict `sample`, whose outcomes are `label_share` raw labels."""

    def __init__(self, features: list[BinnedFeature], sample: Sample, label_share: float) -> None:
        self._features = features
        self._sample = sample
        self._masks: dict[int, BoolArray] = {}
        self._candidates = np.vstack([_list_candidates(index, binned) for index, binned in enumerate(features)])
        feature_indices, starts, stops, self._signs = self._candidates.T
        # Categories were sorted by their outcomes, so a set of them gains up to half a nat more for each.
        free_bin_counts = np.array([max(item.bin_count - 2, 0) if item.order is None else 0 for item in features])
        self._costs = label_share**2 * (_CHANCE_GAIN + free_bin_counts[feature_indices] / 2)
        # Bin 0 stays empty, so that the sum of any range is a difference of two cumulative sums.
        offsets = np.cumsum([1, *(binned.bin_count + 2 for binned in features)])
        self._starts = offsets[feature_indices] + starts - 1
        self._stops = offsets[feature_indices] + stops - 1
        bins = (np.column_stack([binned.bins for binned in features]) + offsets[:-1]).ravel()
        row_starts = np.arange(0, len(bins) + 1, len(features))
        shape = (offsets[-1], len(sample.outcomes))
        self._membership = sparse.csc_array((np.ones(len(bins)), bins, row_starts), shape=shape)

    def select_ranges(self, max_count: int) -> tuple[list[BinRange], FloatArray]:
        """Return at most `max_count` ranges, and the fitted intercept followed by their weights."""
        selected: list[int] = []
        design = self._build_design(selected)
        fit = fit_conditions(design, self._sample, logit([self._sample.compute_rate()]))
        for _ in range(_MAX_MOVES_PER_CONDITION * max_count):
            for move in self._list_moves(selected, design, fit, may_add=len(selected) < max_count):
                new_design = self._build_design(move.selected)
                new_fit = fit_conditions(new_design, self._sample, move.weights, _SEARCH_TOLERANCE)
                min_gain = _MIN_ADDITION_GAIN if len(move.selected) > len(selected) else _MIN_EXCHANGE_GAIN
                min_gain += self._costs[move.selected].sum() - self._costs[selected].sum()
                has_valid_signs = (new_fit.weights[1:] * self._signs[move.selected] >= 0).all()
                if has_valid_signs and new_fit.loss < fit.loss - min_gain:
                    selected = move.selected
                    design = new_design
                    fit = new_fit
                    break
            else:
                break
        return list(map(self._get_range, selected)), fit.weights

    def _get_range(self, candidate_index: int) -> BinRange:
        return BinRange(*self._candidates[candidate_index].tolist())

    def _build_design(self, selected: list[int]) -> FloatArray:
        for index in selected:
            if index not in self._masks:
                self._masks[index] = compute_range_mask(self._features, self._get_range(index))
        intercept_mask = np.ones(len(self._sample.outcomes), np.bool_)
        return np.array([intercept_mask, *(self._masks[index] for index in selected)], np.float64)

    def _list_moves(self, selected: list[int], design: FloatArray, fit: LogisticFit, may_add: bool) -> Iterator[_Move]:
        """Yield the best additions and then the best exchanges, according to the quadratic approximation at `fit`."""
        curvatures = self._sample.weights * fit.probabilities * (1 - fit.probabilities)
        residuals = self._sample.weights * (self._sample.outcomes - fit.probabilities)
        row_terms = np.vstack([design * curvatures, residuals])
        cumulative_sums = (self._membership @ row_terms.T).cumsum(axis=0)
        sums = (cumulative_sums[self._stops] - cumulative_sums[self._starts]).T
        covariance = np.linalg.inv(fit.hessian)
        projections = covariance @ sums[:-1]
        information = sums[0] + _PRIOR_PRECISION - (projections * sums[:-1]).sum(axis=0)

        # Row 0 removes no condition. Row i removes the one in row i of `design`, and adjusts the other weights.
        inverse_variances = 1 / covariance.diagonal()
        inverse_variances[0] = 0.0
        removal_steps = fit.weights * inverse_variances
        gradients = sums[-1] + projections * removal_steps[:, None]
        new_weights = gradients / (information + np.square(projections) * inverse_variances[:, None])
        gains = (gradients * new_weights - (fit.weights * removal_steps)[:, None]) / 2
        gains += np.append(0.0, self._costs[selected])[:, None] - self._costs
        gains[new_weights * self._signs < 0] = -np.inf
        gains[:, _find_duplicates(sums[:-1], design @ curvatures)] = -np.inf

        additions = []
        if may_add:
            best_additions = np.argsort(-gains[0])[:_MAX_FAILED_MOVES]
            additions = [(0, index) for index in best_additions.tolist() if gains[0, index] > _MIN_ADDITION_GAIN]
        best_candidates = gains.argmax(axis=1)
        best_gains = gains.max(axis=1)
        best_rows = np.argsort(-best_gains[1:])[:_MAX_FAILED_MOVES] + 1
        exchanges = [(row, best_candidates[row]) for row in best_rows.tolist() if best_gains[row] > _MIN_EXCHANGE_GAIN]
        for row, candidate_index in additions + exchanges:
            # A larger step is outside the range of the approximation.
            new_weight = np.clip(new_weights[row, candidate_index], -3.0, 3.0)
            weights = fit.weights - projections[:, candidate_index] * new_weight
            if not row:
                yield _Move([*selected, candidate_index], np.append(weights, new_weight))
                continue
            weights -= covariance[row] * weights[row] * inverse_variances[row]
            weights[row] = new_weight
            yield _Move([*selected[: row - 1], int(candidate_index), *selected[row:]], weights)


def _find_duplicates(overlaps: FloatArray, sizes: FloatArray) -> BoolArray:
    """Return the candidates that have the same rows as a row of the design, or all the other rows.

    The ridge penalty would favor splitting a weight between them. `sizes` has the total row weight of each row of the
    design, of which the first is all ones, and `overlaps` has the part of it that each candidate shares.
    """
    differences = (overlaps[0] + sizes[:, None] - 2 * overlaps) / sizes[0]
    return (np.minimum(differences, 1 - differences) < 1e-9).any(axis=0)


def _list_candidates(feature_index: int, binned: BinnedFeature) -> IntArray:
    """Return the candidates on `binned`, each as a row with the fields of `BinRange`."""
    bin_count = binned.bin_count
    cuts = range(1, bin_count)
    ranges = [(cut, bin_count, binned.direction) for cut in cuts]
    if binned.has_missing or binned.order is None:
        ranges += [(0, cut, -binned.direction) for cut in cuts]
    if binned.order is None:
        ranges += [(index, index + 1, 0) for index in range(1, bin_count - 1)]
    if binned.has_missing:
        ranges.append((bin_count + 1, bin_count + 2, 0))
    return np.column_stack([np.full(len(ranges), feature_index), ranges])
