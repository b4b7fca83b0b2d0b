"""Correcting a model's probabilities in a subgroup, by a factor on the odds of each class."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from scipy.special import softmax

from ...rules import AllOf, Cut, Decision, Function, Largest, Ref, Score, Sum
from ...rules.builder import ValueBuilder, make_column_refs
from ...rules.common.arrays import FloatArray, IntArray
from ...rules.disclosure import round_to_error
from ...rules.values import Outputs
from ..logistic import WEAK_PRIOR_VARIANCE, fit_weighted_logistic
from .calibration import compute_log_odds

_MIN_PROBABILITY = 1e-12
"""Keeps the logarithm of a probability defined."""
_MIN_SHIFT_STEP = 0.05
_MAX_PASSES = 10


def fit_shifts(risks: FloatArray, labels: IntArray, rows_per_person: float) -> Outputs:
    """Return the addition to each class's log probability that fits `risks`, of shape (class_count, row_count).

    The shifts are rounded to half a standard error, since exact ones could be solved for the counts of `labels`.
    """
    class_count = len(risks)
    shifts = np.zeros(class_count)
    steps = np.full(class_count, _MIN_SHIFT_STEP)
    ones = np.ones(len(labels))
    # Only differences matter, so the shift of the most frequent class stays 0.
    free_labels = np.delete(np.arange(class_count), np.bincount(labels).argmax()).tolist()
    for _ in range(_MAX_PASSES if class_count > 2 else 1):
        for label in free_labels:
            offset = compute_log_odds(shift_probabilities(risks, shifts)[label]) - shifts[label]
            targets = (labels == label).astype(np.float64)
            precision = np.array([1 / WEAK_PRIOR_VARIANCE])
            fit = fit_weighted_logistic(ones[None], targets, ones, precision, shifts[[label]], offset=offset)
            shifts[label] = fit.weights[0]
            steps[label] = np.clip(math.sqrt(rows_per_person / fit.hessian[0, 0]) / 2, _MIN_SHIFT_STEP, 1.0)
    return tuple(map(round_to_error, shifts.tolist(), steps.tolist(), strict=True))


def shift_probabilities(probabilities: FloatArray, shifts: Outputs | FloatArray) -> FloatArray:
    """Return `probabilities`, of shape (class_count, row_count), with `shifts` added to their logarithms."""
    return softmax(np.log(probabilities.clip(min=_MIN_PROBABILITY)) + np.array(shifts)[:, None], axis=0)


def compute_log_loss(probabilities: FloatArray, labels: IntArray) -> float:
    """Return the mean log loss of `probabilities`, over the rows whose one of `labels` is a class of the model."""
    (rows,) = (labels < len(probabilities)).nonzero()
    return float(-np.log(probabilities[labels[rows], rows].clip(min=_MIN_PROBABILITY)).sum() / max(len(rows), 1))


def add_shifted_probabilities(builder: ValueBuilder, probabilities: Sequence[Ref], shifts: Ref) -> tuple[Ref, ...]:
    """Add `shift_probabilities` as values to `builder`. They are undefined where the value `shifts` is."""
    minimum = builder.add_value("_minimum probability", Sum((), offset=_MIN_PROBABILITY))
    margins = []
    for label, probability in enumerate(probabilities):
        positive = builder.add_value("_positive probability", Function("max", (probability, minimum)))
        logarithm = builder.add_value("_log probability", Function("log", (positive,)))
        margins.append(builder.add_value("_corrected margin", Sum((logarithm, Ref(shifts.value, label)))))
    corrected = builder.add_value("corrected probabilities", Function("softmax", tuple(margins)))
    return make_column_refs(corrected.value, len(margins))


def get_decision_costs(decision: Decision) -> FloatArray:
    """Return the factor for each class's probability, under which `decision` predicts the largest product."""
    if decision.threshold is None or not isinstance(decision.choice, Cut):
        return np.array(decision.class_weights or np.ones(len(decision.classes)))
    return np.where(np.arange(2) == decision.choice.above, 1 - decision.threshold, decision.threshold)


def build_class_conditions(
    builder: ValueBuilder, decision: Decision, factors: FloatArray, names: Sequence[str]
) -> list[AllOf]:
    """Return, for each class, the condition that its probability times its one of `factors` is the largest.

    The conditions are on the uncorrected probabilities of `decision`, so the repaired class needs no logarithm.
    """
    probabilities = decision.probabilities or ()
    if len(probabilities) == 2:
        bound = float(factors[0] / factors.sum())
        tests = [(Score(probabilities[1], "<=", bound),), (Score(probabilities[1], ">", bound),)]
    else:
        scores = []
        for probability, factor in zip(probabilities, factors.tolist(), strict=True):
            scores.append(builder.add_value("_weighted probability", Sum((probability,), (factor,))))
        weighted_decision = replace(decision, choice=Largest(tuple(scores)))
        tests = [weighted_decision.get_class_conditions(label) for label in range(len(scores))]
    conditions = []
    for name, class_tests in zip(names, tests, strict=True):
        conditions.append(AllOf(class_tests, name=f"the corrected probabilities favor {name}"))
    return conditions
