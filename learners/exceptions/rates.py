"""The search for subgroups in which a class's observed rate differs from its predicted probability."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...rules import Model
from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import MIN_PEOPLE, count_people
from .calibration import ClassCalibration, Miscalibration
from .discovery import MAX_SEARCHED_CLASSES, LabelledRows
from .mining import mine_candidates
from .search import Conjunction, ConjunctionSearch
from .settings import Settings
from .significance import compute_log_bonferroni_factor

_SEARCH_LOG_ODDS_RATIO = math.log(3.0)
"""The alternative hypothesis, for which a row's gain is its log-likelihood ratio."""
_REFINEMENT_SCALE = 0.4
"""Scales the gains so that a condition must gain about as much as it adds to the Bonferroni factor."""
_MIN_SAMPLE_SIZE = 2_500
_SAMPLE_PROPORTION = 0.1


class RateDeviation(NamedTuple):
    """A subgroup in which the class `label` is more (`direction` 1) or less (-1) frequent than predicted."""

    predicates: Conjunction
    label: int
    direction: int
    mask: BoolArray
    """Its rows, excluding those of earlier findings."""
    population: BoolArray
    """The rows that it was tested among."""
    log_p: float


def predict_risks(model: Model, rows: LabelledRows) -> FloatArray | None:
    """Return the class probabilities for `rows`, of shape (class_count, row_count).

    Returns None if `model` predicts no rates: it has no probabilities, only those of 0 and 1, or a surrogate's.
    """
    decision = model.decision
    if decision.probabilities is None or decision.mimics or len(decision.classes) < 2:
        return None
    probabilities = model.probability_scorer.score_encoded(rows.matrix)
    if np.isnan(probabilities).any() or not (probabilities * (1 - probabilities)).any():
        return None
    return probabilities


def calibrate_classes(risks: FloatArray, rows: LabelledRows) -> dict[int, ClassCalibration]:
    """Return the calibration of `risks` for the rarer of two classes, or for the most frequent of several."""
    class_sizes = np.bincount(rows.labels, minlength=len(risks))[: len(risks)]
    by_frequency = np.argsort(-class_sizes, stable=True).tolist()
    labels = by_frequency[1:] if len(risks) == 2 else by_frequency[:MAX_SEARCHED_CLASSES]
    return {label: ClassCalibration(risks[label], rows.labels == label, rows.groups) for label in labels}


def find_miscalibrated_classes(
    calibrations: dict[int, ClassCalibration], row_mask: BoolArray, significance: float
) -> dict[int, Miscalibration]:
    """Return the classes in `calibrations` that are miscalibrated on `row_mask`, at the family-wise `significance`."""
    results = {}
    for label, calibration in calibrations.items():
        miscalibration = calibration.find_miscalibration(row_mask, significance / len(calibrations))
        if miscalibration is not None:
            results[label] = miscalibration
    return results


class RateSearch:
    """Searches `rows` for subgroups that deviate from `calibrations`, with the predicates of `search`."""

    def __init__(
        self,
        search: ConjunctionSearch,
        calibrations: dict[int, ClassCalibration],
        class_count: int,
        rows: LabelledRows,
        settings: Settings,
    ) -> None:
        self._has_known_class = rows.labels < class_count
        self._search = search
        self._calibrations = calibrations
        self._rows = rows
        self._settings = settings

    def find_all(self, row_mask: BoolArray, max_count: int) -> list[RateDeviation]:
        """Return up to `max_count` disjoint subgroups of `row_mask`, each tested without the earlier ones' rows."""
        deviations: list[RateDeviation] = []
        hypotheses = [(label, direction) for label in self._calibrations for direction in (1, -1)]
        while hypotheses and len(deviations) < max_count:
            best_by_hypothesis = [self._find_best(label, direction, row_mask) for label, direction in hypotheses]
            candidates = sorted(filter(None, best_by_hypothesis), key=lambda candidate: candidate.log_p)
            hypotheses = [(candidate.label, candidate.direction) for candidate in candidates]
            for candidate in candidates:
                deviation = self._evaluate_candidate(
                    candidate.predicates, candidate.label, candidate.direction, row_mask
                )
                if deviation is not None:
                    deviations.append(deviation)
                    row_mask = row_mask & ~deviation.mask
        return deviations[:max_count]

    def count_recurrences(self, deviation: RateDeviation, folds: IntArray) -> int:
        """Return the number of `folds` without which `deviation` is still significant."""
        count = 0
        for excluded_fold in range(self._settings.fold_count):
            row_mask = deviation.population & (folds != excluded_fold)
            if self._evaluate_candidate(deviation.predicates, deviation.label, deviation.direction, row_mask):
                count += 1
        return count

    def _find_best(self, label: int, direction: int, row_mask: BoolArray) -> RateDeviation | None:
        """Return the most significant subgroup that mining finds in `row_mask`, or None if none is significant."""
        if np.count_nonzero(row_mask) < 2 * MIN_PEOPLE:
            return None
        search = self._search
        gains = self._calibrations[label].compute_log_likelihood_ratios(row_mask, direction * _SEARCH_LOG_ODDS_RATIO)
        sample_mask, sample_gains = _sample_by_gain(row_mask, gains)
        error_mask = sample_mask & (gains > 0)
        if np.count_nonzero(error_mask) <= MIN_PEOPLE // 2:
            return None
        itemsets = mine_candidates(search, sample_mask, error_mask, sample_gains, self._settings.min_support)
        sample_gains = _REFINEMENT_SCALE * sample_gains
        conjunctions = [search.refine_conjunction(itemset, sample_mask, sample_gains) for itemset in itemsets]
        return self._choose_candidate(conjunctions, label, direction, row_mask, gains)

    def _choose_candidate(
        self, conjunctions: Sequence[Conjunction], label: int, direction: int, row_mask: BoolArray, gains: FloatArray
    ) -> RateDeviation | None:
        """Refine the best of `conjunctions` by `gains` on all of `row_mask`, and return it if it is significant."""

        def compute_net_gain(predicates: Conjunction) -> float:
            covered = self._search.compute_coverage(predicates, row_mask)
            return gains.compress(covered).sum() - self._compute_log_factor(predicates) / 2

        best = max(filter(None, conjunctions), key=compute_net_gain, default=())
        if not best or compute_net_gain(best) <= 0:
            return None
        best = self._search.refine_conjunction(best, row_mask, _REFINEMENT_SCALE * gains)
        return self._evaluate_candidate(best, label, direction, row_mask)

    def _evaluate_candidate(
        self, predicates: Conjunction, label: int, direction: int, row_mask: BoolArray
    ) -> RateDeviation | None:
        """Return the subgroup of `predicates` within `row_mask`, or None if it is too small or not significant."""
        mask = self._search.compute_coverage(predicates, row_mask)
        if count_people(self._rows.groups, mask & self._has_known_class) < MIN_PEOPLE:
            return None
        log_p = self._calibrations[label].compute_subgroup_log_p(mask, row_mask, direction)
        adjusted_log_p = min(log_p + self._compute_log_factor(predicates), 0.0)
        if not log_p or math.exp(adjusted_log_p) > self._settings.significance:
            return None
        return RateDeviation(predicates, label, direction, mask, row_mask, adjusted_log_p)

    def _compute_log_factor(self, predicates: Conjunction) -> float:
        """Return the log Bonferroni factor for `predicates`, over each searched class and both directions."""
        nats = [predicate.nats for predicate in predicates]
        return compute_log_bonferroni_factor(nats, 2 * len(self._calibrations), 2)


def _sample_by_gain(row_mask: BoolArray, gains: FloatArray) -> tuple[BoolArray, FloatArray]:
    """Return a systematic sample of `row_mask` in proportion to the magnitude of `gains`, and its reweighted gains.

    Most rows have the expected class and a gain near 0, so few of them are needed.
    """
    (rows,) = row_mask.nonzero()
    if len(rows) <= _MIN_SAMPLE_SIZE:
        return row_mask, gains
    magnitudes = np.abs(gains.take(rows))
    step = magnitudes.sum() / max(_MIN_SAMPLE_SIZE, _SAMPLE_PROPORTION * len(rows))
    step_counts = (np.minimum(magnitudes / step, 1.0).cumsum() + 0.5).astype(np.intp)
    sampled_rows = rows.compress(np.diff(step_counts, prepend=0) > 0)
    sample_mask = np.zeros(len(row_mask), np.bool_)
    sample_mask[sampled_rows] = True
    sample_gains = np.zeros(len(gains))
    sample_gains[sampled_rows] = np.copysign(np.maximum(np.abs(gains[sampled_rows]), step), gains[sampled_rows])
    return sample_mask, sample_gains
