"""CalibratedClassifierCV with the sigmoid, isotonic and temperature methods."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sklearn.calibration

from ....rules import Clause, Cut, Function, Largest, Ref, RuleSet, Score, Sum
from ....rules.common.floats import find_last_float
from ..core.builder import ClassifierOutputs, ModelBuilder
from ..core.columns import Column
from ..core.dispatch import EstimatorReader, read_estimator
from ..core.options import make_unsupported_error
from .ensembles import require_probabilities

_CALIBRATES_LOG_ODDS = hasattr(sklearn.calibration, "_ensure_logits")
"""Since version 1.10, scikit-learn prefers probabilities to margins, and converts them to log-odds first."""
_MAX_SCORE = 1e30


def read_calibrated(calibrated: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    """Read `calibrated` as the mean of its cross-validation folds' probabilities."""
    folds = [_read_fold(fold, columns, builder) for fold in calibrated.calibrated_classifiers_]
    if len(folds) == 1:
        return folds[0]
    probabilities = [require_probabilities(fold, calibrated) for fold in folds]
    means = builder.add_class_sums("probability of", calibrated.classes_, probabilities, divisor=float(len(folds)))
    return ClassifierOutputs(folds[0].method, Largest(means), means)


def _read_fold(fold: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    """Read `fold`, which has one base estimator and its calibrators."""
    estimator = fold.estimator
    class_count = len(fold.classes)
    if len(estimator.classes_) != class_count:
        raise make_unsupported_error("CalibratedClassifierCV with a fold that lacks a class")
    was_single_precision = builder.single_precision
    builder.single_precision = False
    option_count = len(builder.reweighted_by)
    base = read_estimator(estimator, columns, builder)
    del builder.reweighted_by[option_count:]  # The calibrator undoes them.
    epsilon = float(np.finfo(np.float32 if builder.single_precision else np.float64).eps)
    builder.single_precision |= was_single_precision

    method = f"calibrated {base.method}"
    prefers_probabilities = _CALIBRATES_LOG_ODDS and hasattr(estimator, "predict_proba")
    uses_margins = hasattr(estimator, "decision_function") and not prefers_probabilities
    scores = base.margins if uses_margins else require_probabilities(base, fold)
    if scores is None:
        raise make_unsupported_error(
            f"CalibratedClassifierCV over the decision function of a {base.method} with {class_count} classes"
        )
    if fold.method == "temperature":
        logits = scores if uses_margins else tuple(_add_logarithm(score, epsilon, builder) for score in scores)
        inverse_temperature = float(fold.calibrators[0].beta_)
        if len(logits) == 1:
            return replace(builder.add_logistic(method, logits[0], 2 * inverse_temperature), margins=None)
        return replace(builder.add_softmax(method, logits, inverse_temperature), margins=None, choice=Largest(scores))

    if fold.method not in ("isotonic", "sigmoid"):
        raise make_unsupported_error(f"CalibratedClassifierCV with method={fold.method!r}")
    if class_count == 2:
        scores = scores[-1:]
    if fold.method == "sigmoid" and _CALIBRATES_LOG_ODDS and not uses_margins:
        scores = tuple(_add_log_odds(score, epsilon, builder) for score in scores)
    add_calibrator = _add_isotonic if fold.method == "isotonic" else _add_sigmoid
    calibrated_scores = [
        add_calibrator(calibrator, score, builder) for calibrator, score in zip(fold.calibrators, scores, strict=True)
    ]
    if class_count != 2:
        probabilities = builder.add_normalized(calibrated_scores, 1 / class_count)
        return ClassifierOutputs(method, Largest(probabilities), probabilities)
    probabilities = builder.add_binary_probabilities(calibrated_scores[0])
    outputs = ClassifierOutputs(method, Largest(probabilities), probabilities)
    return _decide_on_base_score(outputs, fold, base, uses_margins, epsilon)


def _decide_on_base_score(
    outputs: ClassifierOutputs, fold: Any, base: ClassifierOutputs, uses_margins: bool, epsilon: float
) -> ClassifierOutputs:
    """Return the binary `outputs` with an equivalent cut on the score of `base`, on which the solver is exact."""
    calibrator = fold.calibrators[0]
    if fold.method == "sigmoid" and calibrator.a_ >= 0:
        return outputs  # The calibrator is not increasing.
    base_link = float
    if uses_margins and base.margins:
        score = base.margins[0]
    elif base.link:
        score, base_link = base.link
    else:
        score = require_probabilities(base, fold)[1]

    def compute_probability(value: float) -> float:
        inputs = np.array([base_link(min(max(value, -_MAX_SCORE), _MAX_SCORE))])
        if _CALIBRATES_LOG_ODDS and not uses_margins and fold.method == "sigmoid":
            inputs = inputs.clip(epsilon, 1 - epsilon)
            inputs = np.log(inputs / (1 - inputs))
        return float(calibrator.predict(inputs)[0])

    def predicts_first_class(value: float) -> bool:
        probability = compute_probability(value)
        return probability <= 1 - probability

    bound = find_last_float(predicts_first_class)
    if abs(bound) >= _MAX_SCORE:
        return outputs
    return replace(outputs, choice=Cut(score, bound), link=(score, compute_probability))


def _add_sigmoid(calibrator: Any, score: Ref, builder: ModelBuilder) -> Ref:
    log_odds = builder.add_value("calibrated log-odds", Sum((score,), (-float(calibrator.a_),), -float(calibrator.b_)))
    return builder.add_value("calibrated probability", Function("logistic", (log_odds,)))


def _add_isotonic(calibrator: Any, score: Ref, builder: ModelBuilder) -> Ref:
    """Add `calibrator` at `score`: the level at the start of the score's segment, plus the increase within it."""
    knots = calibrator.X_thresholds_.tolist()
    levels = calibrator.y_thresholds_.tolist()
    increasing_segments = [index for index in range(len(knots) - 1) if levels[index] < levels[index + 1]]
    # Column 0 is the level. Each increasing segment has a column with its width, which is 0 outside the segment.
    clauses = []
    for index in reversed(range(len(knots))):
        widths = [knots[index + 1] - knots[index] if segment == index else 0.0 for segment in increasing_segments]
        clauses.append(Clause((Score(score, ">=", knots[index]),), (levels[index], *widths)))
    clauses.append(Clause((), (levels[0], *[0.0] * len(increasing_segments))))
    level = builder.add_value("calibration", RuleSet(tuple(clauses)))
    zero = builder.add_constant(0)
    terms = [level]
    slopes = [1.0]
    for column, index in enumerate(increasing_segments, 1):
        shifted_score = builder.add_value("offset score", Sum((score,), offset=-knots[index]))
        distance = builder.add_value("distance", Function("max", (shifted_score, zero)))
        terms.append(builder.add_value("rise", Function("min", (distance, Ref(level.value, column)))))
        slopes.append((levels[index + 1] - levels[index]) / (knots[index + 1] - knots[index]))
    return builder.add_value("calibrated probability", Sum(tuple(terms), tuple(slopes)))


def _add_logarithm(probability: Ref, epsilon: float, builder: ModelBuilder) -> Ref:
    if _CALIBRATES_LOG_ODDS:
        nonzero_probability = builder.add_clipped(probability, epsilon, 1 - epsilon)
    else:
        nonzero_probability = builder.add_value("raised", Sum((probability,), offset=1e-12))
    return builder.add_value("logarithm", Function("log", (nonzero_probability,)))


def _add_log_odds(probability: Ref, epsilon: float, builder: ModelBuilder) -> Ref:
    complement, clipped = builder.add_binary_probabilities(builder.add_clipped(probability, epsilon, 1 - epsilon))
    odds = builder.add_value("odds", Function("quotient", (clipped, complement)))
    return builder.add_value("log-odds", Function("log", (odds,)))


READERS = {
    "CalibratedClassifierCV": EstimatorReader(
        read_calibrated, get_delegate=lambda calibrated: calibrated.calibrated_classifiers_[0].estimator
    )
}
