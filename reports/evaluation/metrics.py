"""Computation of metrics from predictions and true classes."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...learners.design_effects import compute_area_error, compute_design_effect
from ...learners.ranking import compute_influences
from ...rules import Cut, Label, Model
from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import Groups, count_people, count_people_by_code, select_groups
from .calibration import build_calibration_bins, estimate_intercept, estimate_observed_expected, estimate_slope
from .decision_curves import build_decision_curve
from .estimates import build_normal_estimate, estimate_mean, estimate_proportion, estimate_proportion_difference
from .histograms import build_histograms
from .metric_keys import Metric, index_evaluated_classes, sort_by_metric
from .ranking_metrics import estimate_auc, estimate_average_precision, estimate_ks
from .results import Estimate, Matrix, Origin, Performance
from .score_tables import ScoreTable, tabulate_scores

_MIN_LIKELIHOOD = float(np.finfo(np.float64).eps)
"""The log loss clips probabilities as scikit-learn's does."""


class Predictions(NamedTuple):
    """One model's predictions for each row."""

    class_indices: IntArray
    """Indices into the evaluation's classes. The class count means no prediction."""
    scores: FloatArray
    """Shape (row_count, class_count): higher for a likelier class, and NaN where there is no prediction."""
    are_probabilities: bool

    @property
    def scored_mask(self) -> BoolArray:
        return ~np.isnan(self.scores[:, 0])


class _Ranking(NamedTuple):
    """The AUC of one class against the rest, with each row's DeLong placement."""

    is_positive: BoolArray
    auc: float
    influences: FloatArray

    @property
    def weight(self) -> float:
        """The weight among sites. Like the precision of an AUC, it grows with the rarer class."""
        positive_count = int(np.count_nonzero(self.is_positive))
        row_count = len(self.is_positive)
        return positive_count * (row_count - positive_count) / row_count


def compute_predictions(model: Model, encoded: FloatArray, classes: Sequence[Label]) -> Predictions:
    """Return the predictions of `model` for the `encoded` rows, in terms of the evaluation's `classes`."""
    decision = model.decision
    index_map = np.array([*map(classes.index, decision.classes), len(classes)])
    model_indices = model.class_scorer.score_encoded(encoded)[0]
    class_indices = index_map[np.where(np.isnan(model_indices), -1, model_indices).astype(np.intp)]
    model_scores = _compute_class_scores(model, encoded)
    scores = np.zeros((len(class_indices), len(classes)))
    scores[:, index_map[:-1]] = model_scores
    scores[(class_indices == len(classes)) | np.isnan(model_scores).any(axis=1)] = np.nan
    return Predictions(class_indices, scores, bool(decision.probabilities))


def _compute_class_scores(model: Model, encoded: FloatArray) -> FloatArray:
    """Return a column for each class of `model`: its probability or, without probabilities, its raw score."""
    decision = model.decision
    if decision.probabilities:
        return model.probability_scorer.score_encoded(encoded).T
    outputs = decision.scores
    signs = 1
    if isinstance(decision.choice, Cut):
        # One score ranks both classes, in opposite directions.
        outputs = outputs * 2
        signs = np.where(np.arange(2) == decision.choice.above, 1, -1)
    score_model = replace(model, decisions=(replace(decision, probabilities=outputs),))
    return score_model.probability_scorer.score_encoded(encoded).T * signs


class MetricCalculator:
    """Computes metrics against `true_indices`, which index `classes`.

    The `positive` class is evaluated against the rest. If it is None, each class is in turn.
    """

    def __init__(
        self, true_indices: IntArray, classes: Sequence[Label], positive: Label | None, groups: Groups
    ) -> None:
        self._true_indices = true_indices
        self._groups = groups
        self._classes = classes
        self._positive = positive
        self._class_count = len(classes)
        self._evaluated_classes = index_evaluated_classes(classes, positive)
        self._positive_index = self._evaluated_classes.get(None)

    def build_performance(
        self, name: str, origin: Origin, predictions: Predictions, risk_thresholds: Sequence[float]
    ) -> Performance:
        """Return all estimates for `predictions`, with the net benefit at `risk_thresholds`."""
        confusion = self._count_cells(predictions, None)
        confusion_people = None if self._groups is None else self._count_cells(predictions, self._groups)
        table = self._tabulate_forecasts(predictions)
        estimates = self._estimate_proportions(predictions) | self._estimate_score_metrics(predictions, table)
        estimates = sort_by_metric(estimates, self._classes, self._positive)
        performance = Performance(name, origin, estimates, confusion, confusion_people=confusion_people)
        if not predictions.are_probabilities or not len(table.scores):
            return performance
        performance = replace(performance, calibration=build_calibration_bins(table))
        if self._positive_index is None:
            return performance
        event_count = sum(confusion[self._positive_index])
        curve = build_decision_curve(table, risk_thresholds, len(self._true_indices), event_count)
        return replace(performance, decision_curve=curve, histograms=build_histograms(table))

    def compute_differences(self, predictions: Predictions, baseline: Predictions) -> dict[str, Estimate]:
        """Return the paired differences of `predictions` minus `baseline`, by metric key."""
        estimates = {}
        pairs = zip(self._iter_successes(predictions), self._iter_successes(baseline), strict=True)
        for (key, is_correct, groups), (_, is_baseline_correct, _) in pairs:
            estimates[key] = _compare_successes(is_correct, is_baseline_correct, groups)
        is_scored = predictions.scored_mask & baseline.scored_mask
        groups = select_groups(self._groups, is_scored)
        baseline_rankings = self._compute_rankings(baseline, is_scored)
        for key, ranking in self._compute_rankings(predictions, is_scored).items():
            baseline_ranking = baseline_rankings[key]
            error = compute_area_error(ranking.is_positive, ranking.influences - baseline_ranking.influences, groups)
            auc_difference = ranking.auc - baseline_ranking.auc
            estimates[key] = build_normal_estimate("difference", auc_difference, error, ranking.weight)
        if predictions.are_probabilities and baseline.are_probabilities and np.count_nonzero(is_scored) > 1:
            baseline_losses = self._compute_losses(baseline)
            for key, losses in self._compute_losses(predictions).items():
                estimates[key] = estimate_mean("difference", (losses - baseline_losses[key])[is_scored], groups)
        return estimates

    def _estimate_proportions(self, predictions: Predictions) -> dict[str, Estimate]:
        """Return the estimates that depend only on the predicted classes of `predictions`, by metric key."""
        is_majority = self._true_indices == np.bincount(self._true_indices).argmax()
        proportions = chain(
            self._iter_successes(predictions),
            self._iter_predictive_successes(predictions),
            [("baseline_accuracy", is_majority, self._groups)],
        )
        estimates = {}
        for key, is_correct, groups in proportions:
            design_effect = compute_design_effect(is_correct, groups)
            estimates[key] = estimate_proportion(int(np.count_nonzero(is_correct)), len(is_correct), design_effect)
        return estimates

    def _estimate_score_metrics(self, predictions: Predictions, table: ScoreTable) -> dict[str, Estimate]:
        """Return the estimates that depend on the scores of `predictions`, whose forecasts are in `table`."""
        estimates: dict[str, Estimate | None] = {}
        is_scored = predictions.scored_mask
        groups = select_groups(self._groups, is_scored)
        if self._positive_index is None:
            for key, ranking in self._compute_rankings(predictions, is_scored).items():
                error = compute_area_error(ranking.is_positive, ranking.influences, groups)
                estimates[key] = build_normal_estimate("area", ranking.auc, error, ranking.weight)
        elif table.has_both_classes:
            estimates["auc"] = estimate_auc(table)
            estimates["average_precision"] = estimate_average_precision(table)
            estimates["ks"] = estimate_ks(table)
        if predictions.are_probabilities and np.count_nonzero(is_scored) > 1:
            for key, losses in self._compute_losses(predictions).items():
                estimates[key] = estimate_mean("mean", losses[is_scored], groups)
            if self._positive_index is not None:
                estimates["observed_expected"] = estimate_observed_expected(table)
            estimates["calibration_slope"] = estimate_slope(table)
            estimates["calibration_intercept"] = estimate_intercept(table)
        return {key: estimate for key, estimate in estimates.items() if estimate is not None}

    def _count_cells(self, predictions: Predictions, groups: Groups) -> Matrix:
        column_count = self._class_count + 1
        cell_codes = self._true_indices * column_count + predictions.class_indices
        counts = count_people_by_code(cell_codes, self._class_count * column_count, groups)
        return tuple(map(tuple, counts.reshape(-1, column_count).tolist()))

    def _iter_successes(self, predictions: Predictions) -> Iterator[tuple[str, BoolArray, Groups]]:
        """Yield each proportion's key, whether each row in its denominator is correct, and those rows' groups.

        A row without a prediction is never correct.
        """
        predicted = predictions.class_indices
        yield "accuracy", predicted == self._true_indices, self._groups
        for label, class_index in self._evaluated_classes.items():
            is_positive = self._true_indices == class_index
            is_negative = ~is_positive
            if is_positive.any():
                is_correct = predicted[is_positive] == class_index
                yield Metric("sensitivity", label).key, is_correct, select_groups(self._groups, is_positive)
            if is_negative.any():
                is_correct = ((predicted != class_index) & (predicted < self._class_count))[is_negative]
                yield Metric("specificity", label).key, is_correct, select_groups(self._groups, is_negative)

    def _iter_predictive_successes(self, predictions: Predictions) -> Iterator[tuple[str, BoolArray, Groups]]:
        """Yield the same as `_iter_successes` for the predictive values, whose denominators are predictions."""
        predicted = predictions.class_indices
        for label, class_index in self._evaluated_classes.items():
            is_flagged = predicted == class_index
            is_correct = is_flagged == (self._true_indices == class_index)
            for name, in_denominator in (("ppv", is_flagged), ("npv", ~is_flagged & (predicted < self._class_count))):
                if in_denominator.any():
                    groups = select_groups(self._groups, in_denominator)
                    yield Metric(name, label).key, is_correct[in_denominator], groups

    def _compute_rankings(self, predictions: Predictions, row_mask: BoolArray) -> dict[str, _Ranking]:
        """Return the ranking of each evaluated class that has positives and negatives in `row_mask`, by metric key."""
        rankings = {}
        for label, class_index in self._evaluated_classes.items():
            is_positive = self._true_indices[row_mask] == class_index
            if is_positive.any() and not is_positive.all():
                influences = compute_influences(is_positive, predictions.scores[row_mask, class_index])
                # The AUC is the mean placement of the positives.
                auc = float(influences[is_positive].mean())
                rankings[Metric("auc", label).key] = _Ranking(is_positive, auc, influences)
        return rankings

    def _compute_losses(self, predictions: Predictions) -> dict[str, FloatArray]:
        """Return each row's squared error and negative log likelihood, by the key of their mean."""
        if self._positive_index is None:
            errors = predictions.scores - np.eye(self._class_count)[self._true_indices]
            squared_errors = np.square(errors).sum(axis=1)
            likelihoods = predictions.scores[np.arange(len(errors)), self._true_indices]
        else:
            probabilities = predictions.scores[:, self._positive_index]
            is_positive = self._true_indices == self._positive_index
            squared_errors = np.square(probabilities - is_positive)
            likelihoods = np.where(is_positive, probabilities, 1 - probabilities)
        return {"brier": squared_errors, "log_loss": -np.log(likelihoods.clip(_MIN_LIKELIHOOD, 1.0))}

    def _tabulate_forecasts(self, predictions: Predictions) -> ScoreTable:
        """Return the table of the scores of the positive class, or else of the predicted one."""
        rows = np.flatnonzero(predictions.scored_mask)
        class_indices = predictions.class_indices[rows] if self._positive_index is None else self._positive_index
        outcomes = self._true_indices[rows] == class_indices
        return tabulate_scores(predictions.scores[rows, class_indices], outcomes, select_groups(self._groups, rows))


def _compare_successes(is_correct: BoolArray, is_baseline_correct: BoolArray, groups: Groups) -> Estimate:
    """Return the paired difference of the proportions of `is_correct` and `is_baseline_correct`."""
    gained = is_correct & ~is_baseline_correct
    lost = is_baseline_correct & ~is_correct
    design_effect = compute_design_effect(gained.astype(float) - lost, groups)
    estimate = estimate_proportion_difference(int(gained.sum()), int(lost.sum()), len(is_correct), design_effect)
    if groups is None:
        return estimate
    return replace(estimate, discordant_people=(count_people(groups, gained), count_people(groups, lost)))
