"""Evaluating what each fold learned on its held-out rows.

Rows are ranked only within their fold. If pooled, a fold that held out many positives would have too low scores.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.disclosure import Groups, select_groups
from ..design_effects import compute_area_error
from ..ranking import Curve, average_curves, compute_influences, compute_roc_curve
from .formulas import Formula, FormulaEvaluator
from .inputs import Input


class FoldResult(NamedTuple):
    """The mean ROC curve of the folds, and each held-out row's class, influence on the area and group."""

    curve: Curve
    positive: BoolArray
    influences: FloatArray
    groups: Groups

    def compute_standard_error(self, baseline: FoldResult | None = None) -> float:
        """Return the standard error of the area, or of its difference from that of `baseline`."""
        influences = self.influences if baseline is None else self.influences - baseline.influences
        return compute_area_error(self.positive, influences, self.groups)


class _TestFold(NamedTuple):
    fold_index: int
    evaluator: FormulaEvaluator
    positive: BoolArray


class FoldEvaluator:
    """Evaluates on the rows in `test_masks`. A fold is weighted by its positives, and skipped if it lacks a class."""

    def __init__(
        self, scores: FloatArray, positive: BoolArray, test_masks: Sequence[BoolArray], max_fpr: float, groups: Groups
    ) -> None:
        self._folds = [
            _TestFold(fold_index, FormulaEvaluator(scores[:, mask]), positive[mask])
            for fold_index, mask in enumerate(test_masks)
            if positive[mask].any() and not positive[mask].all()
        ]
        rows = np.concatenate([np.flatnonzero(test_masks[fold.fold_index]) for fold in self._folds])
        self._positive = positive[rows]
        self._groups = select_groups(groups, rows)
        self._weights = np.array([fold.positive.sum() for fold in self._folds], float)
        self._max_fpr = max_fpr

    def compute_area(self, formulas: Sequence[Formula]) -> float:
        """Return the mean held-out area of `formulas`, which has one formula for each fold."""
        areas = []
        for fold_index, evaluator, positive in self._folds:
            areas.append(compute_roc_curve(positive, evaluator(formulas[fold_index])).area(self._max_fpr))
        return float(np.average(areas, weights=self._weights))

    def evaluate_formulas(self, formulas: Sequence[Formula]) -> FoldResult:
        """Return the held-out result of `formulas`, which has one formula for each fold."""
        results = []
        for fold_index, evaluator, positive in self._folds:
            scores = evaluator(formulas[fold_index])
            results.append((compute_roc_curve(positive, scores), compute_influences(positive, scores, self._max_fpr)))
        return self._combine_folds(results)

    def evaluate_mrroc(self, training_sets: Sequence[tuple[Sequence[Input], FloatArray, BoolArray]]) -> FoldResult:
        """Return the MRROC's result. `training_sets` has each fold's inputs, their training values and classes."""
        results = []
        for fold_index, evaluator, positive in self._folds:
            inputs, training_scores, training_positive = training_sets[fold_index]
            test_scores = evaluator.evaluate_formulas(inputs)
            results.append(compute_mrroc(training_scores, training_positive, test_scores, positive, self._max_fpr))
        return self._combine_folds(results)

    def _combine_folds(self, results: Sequence[tuple[Curve, FloatArray]]) -> FoldResult:
        curves, influences = zip(*results, strict=True)
        curve = average_curves(curves, self._weights)
        return FoldResult(curve, self._positive, np.concatenate(influences), self._groups)


def compute_mrroc(
    training_scores: FloatArray,
    training_positive: BoolArray,
    test_scores: FloatArray,
    test_positive: BoolArray,
    max_fpr: float,
) -> tuple[Curve, FloatArray]:
    """Return the maximum realizable ROC on `test_scores`, and each test row's influence on its area.

    Its vertices are the classifiers and thresholds on the convex hull of all curves of `training_scores`.
    """
    curves = [compute_roc_curve(training_positive, scores) for scores in training_scores]
    classifier_indices = np.repeat(np.arange(len(curves)), [len(curve.fpr) for curve in curves])
    fpr, tpr, thresholds = (np.concatenate(field) for field in zip(*curves, strict=True))
    order = np.lexsort((tpr, fpr))
    corners = order[Curve(fpr[order], tpr[order], thresholds[order]).find_hull_corners()]
    predictions = test_scores[classifier_indices[corners]] >= thresholds[corners, None]
    predictions[-1] = True
    test_fpr = predictions[:, ~test_positive].mean(axis=1)
    test_tpr = predictions[:, test_positive].mean(axis=1)
    test_order = np.lexsort((test_tpr, test_fpr))
    predictions = predictions[test_order]
    curve = Curve(test_fpr[test_order], test_tpr[test_order], np.full(len(predictions), np.nan))
    # By the trapezoid rule, each segment contributes the mean of the predictions at its two ends.
    midpoints = (predictions[1:].astype(float) + predictions[:-1]) / 2
    if_positive = np.diff(np.minimum(curve.fpr, max_fpr)) @ midpoints
    if_negative = np.diff(curve.tpr) * (curve.fpr[1:] <= max_fpr) @ (1 - midpoints)
    return curve, np.where(test_positive, if_positive, if_negative) / max_fpr
