"""scikit-learn's linear classifiers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ....rules import Cut, Function, Largest, Sum
from ..core.builder import ClassifierOutputs, ModelBuilder, Refs, make_score_names
from ..core.columns import Column
from ..core.dispatch import EstimatorReader
from ..core.linear import LinearScore
from ..core.options import MULTI_TARGET_HINT, make_unsupported_error

_METHOD_NAMES = {
    "LogisticRegression": "logistic regression",
    "LogisticRegressionCV": "logistic regression",
    "LinearDiscriminantAnalysis": "linear discriminant",
    "LinearSVC": "linear SVM",
    "RidgeClassifier": "ridge classifier",
    "RidgeClassifierCV": "ridge classifier",
    "Perceptron": "perceptron",
    "PassiveAggressiveClassifier": "linear classifier",
    "SGDClassifier": "linear classifier",
}


def read_linear(estimator: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    """Read `estimator`, whose margins are `coef_ @ columns + intercept_`."""
    class_name = type(estimator).__name__
    label_binarizer = getattr(estimator, "_label_binarizer", None)
    if getattr(label_binarizer, "y_type_", "").startswith("multilabel"):
        raise make_unsupported_error(f"{class_name} with several targets", MULTI_TARGET_HINT)
    class_count = len(estimator.classes_)
    is_binary = class_count == 2
    names = make_score_names(estimator.classes_, 1 if is_binary else class_count)
    margins = _add_margins(estimator, names, columns, builder)
    method = _METHOD_NAMES[class_name]
    outputs = ClassifierOutputs(method, Cut(margins[0]) if is_binary else Largest(margins), margins=margins)
    if not hasattr(estimator, "predict_proba"):
        return outputs
    if getattr(estimator, "loss", None) == "modified_huber":
        scores = []
        for margin in margins:
            clipped = builder.add_clipped(margin, -1, 1)
            scores.append(builder.add_value("share", Sum((clipped,), offset=1.0, divisor=2.0)))
        if is_binary:
            return replace(outputs, probabilities=builder.add_binary_probabilities(scores[0]))
        return replace(outputs, probabilities=builder.add_normalized(scores, 1 / class_count))
    if is_binary:
        return builder.add_logistic(method, margins[0])
    if class_name == "SGDClassifier":
        scores = [builder.add_value("share", Function("logistic", (margin,))) for margin in margins]
        return replace(outputs, probabilities=builder.add_normalized(scores, 1 / class_count))
    return builder.add_softmax(method, margins)


def read_svc(estimator: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    """Read the SVC or NuSVC `estimator`, which votes one-vs-one if it has more than two classes."""
    class_name = type(estimator).__name__
    classes = estimator.classes_
    if estimator.kernel != "linear":
        kernel_name = getattr(estimator.kernel, "__name__", estimator.kernel)
        raise make_unsupported_error(f"{class_name} with the kernel {kernel_name!r}")
    if hasattr(estimator, "predict_proba"):
        builder.notes.append(
            f"Its source, {class_name}, finds probabilities by iteration, so only its classes were imported."
        )
    if len(classes) == 2:
        margins = _add_margins(estimator, ["score"], columns, builder)
        return ClassifierOutputs("linear SVM", Cut(margins[0], inclusive=True), margins=margins)
    if estimator.break_ties:
        raise make_unsupported_error(f"{class_name} with break_ties=True", "Set break_ties=False; no refit is needed.")
    pairs = list(combinations(range(len(classes)), 2))
    names = [f"{classes[first]} against {classes[second]}" for first, second in pairs]
    margins = _add_margins(estimator, names, columns, builder)
    votes = [builder.add_pairwise_vote(pair, margin, len(classes)) for pair, margin in zip(pairs, margins, strict=True)]
    return ClassifierOutputs("linear SVM", Largest(builder.add_class_sums("votes for", classes, votes)))


def _add_margins(estimator: Any, names: list[str], columns: Sequence[Column], builder: ModelBuilder) -> Refs:
    """Add a linear score over `columns` for each row of `estimator.coef_`, under `names`."""
    builder.guards += columns
    coefficients = estimator.coef_.toarray() if hasattr(estimator.coef_, "toarray") else np.atleast_2d(estimator.coef_)
    builder.single_precision |= coefficients.dtype == np.float32
    intercepts = np.broadcast_to(estimator.intercept_, len(names)).tolist()
    return tuple(
        builder.add_value(name, LinearScore(columns, weights.astype(np.float64), intercept))
        for name, weights, intercept in zip(names, coefficients, intercepts, strict=True)
    )


READERS = {
    **dict.fromkeys(_METHOD_NAMES, EstimatorReader(read_linear)),
    **dict.fromkeys(("SVC", "NuSVC"), EstimatorReader(read_svc)),
}
