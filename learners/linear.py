"""Linear classifiers, with weights in the units of the user's features."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import structs
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import ThreadpoolController

from ..rules import ConjoinError, Cut, Feature, Label, Largest, Linear, Model, Points, Slope
from ..rules.builder import ValueBuilder, add_link
from ..rules.common.arrays import FloatArray, IntArray
from ..rules.disclosure import (
    MIN_PEOPLE,
    Groups,
    compute_weight_steps,
    compute_winsor_bounds,
    count_people,
    count_people_by_code,
    find_dominant_value,
    round_count,
    round_to_error,
    select_groups,
    select_usable_rows,
)
from ..rules.information import DesignTerm, Information
from .base import RulesClassifier
from .information import SiteDesign, compute_information
from .logistic import fit_weighted_logistic
from .parameters import check_number
from .svm import fit_svm
from .training import TrainingData
from .tree.growing import grow_tree

_METHOD_NAMES = {"log": "logistic regression", "hinge": "linear SVM"}
_MAX_IMPUTED_ENTRIES = 20_000_000
_CURVATURE_SAMPLE_SIZE = 5_000
_RARE_CLASS_PROPORTION = 0.2
"""Below this, the hinge loss is often least for a constant score, which ranks nothing."""
_BLAS_THREAD_POOLS = ThreadpoolController().select(user_api="blas")


class LinearRulesClassifier(RulesClassifier):
    """Logistic regression (`loss="log"`) or a linear SVM (`loss="hinge"`).

    Numeric features are winsorized and standardized internally, and a smaller `C` shrinks the weights more. Missing
    values and unseen categories count as the rounded training mean. Weights are rounded to a fraction of their
    standard error. An SVM's score is rescaled to log-odds, so it has probabilities too.
    """

    def __init__(
        self,
        loss: Literal["log", "hinge"] = "log",
        *,
        C: float = 1.0,
        class_weight: Any = None,
        threshold: float | None = None,
        costs: tuple[float, float] | None = None,
        positive: Label | None = None,
        categorical: Any = None,
        dictionary: Any = None,
    ) -> None:
        self.loss = loss
        self.C = C
        self.class_weight = class_weight
        self.threshold = threshold
        self.costs = costs
        self.positive = positive
        self.categorical = categorical
        self.dictionary = dictionary

    def _learn_model(self, training: TrainingData) -> Model:
        if self.loss not in _METHOD_NAMES:
            raise ConjoinError(f"loss must be 'log' or 'hinge', got {self.loss!r}.")
        check_number("C", self.C, Real, 1e-12, 1e12)
        method = _METHOD_NAMES[self.loss]
        blocks = []
        for feature, column in zip(training.features, training.columns, strict=True):
            block = _build_design_block(feature, column, training.labels, training.groups)
            if block is not None:
                blocks.append(block)
        if not blocks:
            return grow_tree(training, method, max_depth=0)
        matrix = _stack_blocks(blocks)
        coefficients, intercepts = self._fit_coefficients(matrix, training)
        steps = self._compute_rounding_steps(blocks, matrix, coefficients, intercepts, training)

        classes = training.target.categories
        names = ["score"] if len(classes) == 2 else [f"score of {label!r}" for label in classes]
        builder = ValueBuilder()
        scores = tuple(
            builder.add_value(name, _build_linear_value(blocks, coefficients[index], intercepts[index], steps[index]))
            for index, name in enumerate(names)
        )
        probabilities = add_link(builder.values, scores)
        choice = Cut(scores[0]) if len(classes) == 2 else Largest(scores)
        if self.loss == "log":
            information = self._compute_information(blocks, matrix, coefficients, intercepts, training)
            training = replace(training, site=structs.replace(training.site, information=information))
        return training.build_model(builder.values, choice, probabilities, method)

    def _compute_information(
        self,
        blocks: Sequence[_DesignBlock],
        matrix: Any,
        coefficients: FloatArray,
        intercepts: FloatArray,
        training: TrainingData,
    ) -> Information | None:
        """Return what `integrate` needs to add this fit's likelihood to those of other sites."""
        terms = []
        columns = []
        rescaling = []
        start = 0
        for block in blocks:
            term, offsets = _describe_block(block)
            terms.append(term)
            columns += [start + offset for offset in offsets]
            rescaling += [block.deviation / term.scale] * len(offsets)
            start += len(block.means)
        design = SiteDesign(terms, matrix, np.array(columns), np.array(rescaling))
        probabilities = _compute_probabilities(matrix @ coefficients.T + intercepts)
        with _BLAS_THREAD_POOLS.limit(limits=1):
            return compute_information(design, probabilities, training, 1 / self.C)

    def _fit_coefficients(self, matrix: Any, training: TrainingData) -> tuple[Any, Any]:
        """Return the coefficients and the intercept of each score, fitted on the design `matrix`."""
        # Scaling the sample weights is equivalent to setting C, which has another name in later scikit-learn.
        costs = self.C * training.weights
        # NumPy and SciPy each have a BLAS thread pool, and the two contend when the solver alternates between them.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), _BLAS_THREAD_POOLS.limit(limits=1):
            if self.loss == "log":
                solver = LogisticRegression(max_iter=1000).fit(matrix, training.labels, costs)
                return solver.coef_, solver.intercept_
            proportions = np.bincount(training.labels, costs) / costs.sum()
            if len(proportions) == 2 and proportions.min() < _RARE_CLASS_PROPORTION:
                return _fit_rare_class_svm(matrix, training, costs / (2 * proportions[training.labels]))
            coefficients, intercepts = fit_svm(matrix, training.labels, costs)
        # An unscaled SVM score is exactly 1 or -1 at support vectors, whose values could be solved for.
        scale = _fit_platt_scale(matrix @ coefficients.T + intercepts, training)
        return coefficients * scale, intercepts * scale

    def _compute_rounding_steps(
        self,
        blocks: Sequence[_DesignBlock],
        matrix: Any,
        coefficients: FloatArray,
        intercepts: FloatArray,
        training: TrainingData,
    ) -> list[FloatArray]:
        """Return, for each score, the rounding step of each column's weight, followed by that of the intercept."""
        row_count = len(training.labels)
        person_count = count_people(training.groups, np.arange(row_count))
        scores = matrix[:: row_count // _CURVATURE_SAMPLE_SIZE + 1] @ coefficients.T + intercepts
        probabilities = _compute_probabilities(scores)[:, -len(intercepts) :]
        curvatures = (probabilities * (1 - probabilities)).mean(axis=0)
        column_sizes = np.concatenate([*(block.person_counts for block in blocks), [person_count]])
        penalty = person_count / (self.C * training.weights.sum())
        return [
            compute_weight_steps(row, curvature * column_sizes, penalty)
            for row, curvature in zip(coefficients, curvatures, strict=True)
        ]


class _DesignBlock(NamedTuple):
    """One feature's columns in the design matrix. Missing values are imputed with `means`."""

    feature: Feature
    matrix: Any
    means: FloatArray
    """Rounded, because they can be derived from the stored model."""
    person_counts: IntArray
    """For each column, the number of people with a value in it."""
    deviation: float = 1.0
    codes: tuple[int, ...] = ()
    """For a categorical feature, the category of each column."""


def _build_design_block(feature: Feature, column: FloatArray, labels: IntArray, groups: Groups) -> _DesignBlock | None:
    """Return the design columns for the encoded `column`, or None if it is constant or has too few people."""
    non_missing = column < len(feature.categories) if feature.categorical else ~np.isnan(column)
    usable = select_usable_rows(non_missing, labels, groups)
    is_complete = usable.all()
    values = column if is_complete else column[usable]
    groups = select_groups(groups, usable)
    if not len(values) or find_dominant_value(values, groups) is not None:
        return None
    if feature.categorical:
        codes = values.astype(np.intp)
        person_counts = count_people_by_code(codes, 0, groups)
        row_codes = np.where(usable, column, -1).astype(np.intp)
        return _build_indicator_block(feature, row_codes, np.bincount(codes), person_counts)
    low, high = compute_winsor_bounds(values, groups)
    if low == high:
        return None
    values = values.clip(low, high)
    person_count = count_people(groups, np.ones(len(values), np.bool_))
    # Squares of the unscaled values might overflow.
    magnitude = max(float(values.max()), -float(values.min()))
    values /= magnitude
    scaled_mean = float(values.sum()) / len(values)
    values -= scaled_mean
    scaled_deviation = math.sqrt(np.einsum("i,i", values, values) / len(values))
    deviation = scaled_deviation * magnitude
    mean = round_to_error(scaled_mean * magnitude, deviation / math.sqrt(person_count))
    values += scaled_mean - mean / magnitude
    values /= scaled_deviation
    standardized = values
    if not is_complete:
        standardized = np.zeros(len(column))
        standardized[usable] = values
    return _DesignBlock(feature, standardized[:, None], np.array([mean]), np.array([person_count]), deviation)


def _build_indicator_block(
    feature: Feature, row_codes: IntArray, row_counts: IntArray, person_counts: IntArray
) -> _DesignBlock | None:
    """Return one-hot columns for the categories in `row_codes` that have enough people, or None if under 2 do."""
    codes = np.argsort(-person_counts, stable=True)[: np.count_nonzero(person_counts >= MIN_PEOPLE)]
    if len(codes) < 2:
        return None
    # A row outside the selected categories is dense, which limits how many categories can be selected.
    imputed_entries = (len(row_codes) - row_counts[codes].cumsum()) * np.arange(1, len(codes) + 1)
    last_index = np.flatnonzero(imputed_entries <= _MAX_IMPUTED_ENTRIES).max(initial=1)
    codes = np.sort(codes[: last_index + 1])
    # The points average to 0 under these proportions, so the points' ratio would disclose unrounded counts.
    rounded_counts = np.array([round_count(count, 2 * count) for count in person_counts[codes].tolist()])
    proportions = rounded_counts / rounded_counts.sum()
    pattern_indices = np.full(len(feature.categories) + 1, len(codes))
    pattern_indices[codes] = np.arange(len(codes))
    patterns: Any = sparse.vstack([sparse.identity(len(codes)), sparse.csr_matrix(proportions)], format="csr")
    matrix = patterns[pattern_indices[row_codes]]
    return _DesignBlock(feature, matrix, proportions, person_counts[codes], codes=tuple(codes.tolist()))


def _describe_block(block: _DesignBlock) -> tuple[DesignTerm, list[int]]:
    """Return the stored description of `block`, and its columns other than that of the most frequent category."""
    name = block.feature.name
    if not block.codes:
        scale = round_to_error(block.deviation, block.deviation / math.sqrt(block.person_counts[0]))
        return DesignTerm(name, float(block.means[0]), scale), [0]
    reference = int(block.means.argmax())
    columns = [column for column in range(len(block.codes)) if column != reference]
    categories = tuple(block.feature.categories[block.codes[column]] for column in (reference, *columns))
    return DesignTerm(name, categories=categories), columns


def _stack_blocks(blocks: Sequence[_DesignBlock]) -> Any:
    """Return the design matrix of `blocks`, which is sparse if any of them is."""
    matrices = [block.matrix for block in blocks]
    if not any(map(sparse.issparse, matrices)):
        return np.hstack(matrices)
    return sparse.hstack([sparse.csr_matrix(matrix) for matrix in matrices], format="csr")


def _expand_binary_scores(scores: FloatArray) -> FloatArray:
    """Return `scores` with a column for each class. Of two classes, the first has the score 0."""
    return scores if scores.shape[1] > 1 else np.column_stack([np.zeros(len(scores)), scores])


def _compute_probabilities(scores: FloatArray) -> FloatArray:
    """Return a column for each class, given the log-odds of the second of two or a score for each class."""
    if scores.shape[1] > 1:
        return softmax(scores, axis=1)
    risks = expit(scores)
    return np.hstack([1 - risks, risks])


def _fit_rare_class_svm(matrix: Any, training: TrainingData, balanced_costs: FloatArray) -> tuple[Any, Any]:
    """Fit a binary SVM with `balanced_costs`, and convert its score to the log-odds of the rows as they are."""
    coefficients, intercepts = fit_svm(matrix, training.labels, balanced_costs)
    scores = matrix @ coefficients[0] + intercepts[0]
    design = np.vstack([np.ones(len(scores)), scores])
    precisions = np.array([1e-6, 1e-1])
    fit = fit_weighted_logistic(design, training.labels.astype(np.float64), training.weights, precisions)
    offset, scale = fit.weights
    return coefficients * scale, intercepts * scale + offset


def _fit_platt_scale(scores: FloatArray, training: TrainingData) -> float:
    """Return the factor that converts `scores` to log-odds. There is no intercept, so no prediction changes."""
    scores = _expand_binary_scores(scores)
    smoothing = 1 / (np.bincount(training.labels)[training.labels] + 2)

    def compute_loss(scale: float) -> float:
        log_probabilities = log_softmax(scale * scores, axis=1)
        true_class = log_probabilities[np.arange(len(scores)), training.labels]
        other_classes = (log_probabilities.sum(axis=1) - true_class) / (scores.shape[1] - 1)
        return -float(training.weights @ ((1 - smoothing) * true_class + smoothing * other_classes))

    result: Any = minimize_scalar(compute_loss, bounds=(0.1, 20), options={"xatol": 1e-2})
    return float(result.x)


def _build_linear_value(
    blocks: Sequence[_DesignBlock], coefficients: FloatArray, intercept: float, steps: FloatArray
) -> Linear:
    """Return the score in the user's units. `steps` has the rounding steps of `coefficients`, then of `intercept`."""
    terms: list[Slope | Points] = []
    score_at_means = 0.0
    start = 0
    for block in blocks:
        feature = block.feature
        columns = slice(start, start + len(block.means))
        start = columns.stop
        weights = coefficients[columns]
        if feature.categorical:
            mean_weight = float(weights @ block.means)
            labels = (feature.categories[code] for code in block.codes)
            points = map(round_to_error, (weights - mean_weight).tolist(), steps[columns].tolist(), strict=True)
            terms.append(Points(feature.name, tuple(zip(labels, points, strict=True)), other=0.0, blank=0.0))
            intercept += mean_weight
        else:
            weight = round_to_error(float(weights[0]) / block.deviation, float(steps[columns.start]) / block.deviation)
            value_if_missing = float(f"{weight * block.means[0]:.15g}") + 0.0
            terms.append(Slope(feature.name, weight, blank=value_if_missing))
            score_at_means += value_if_missing
    offset = round_to_error(float(intercept), float(steps[-1])) - score_at_means
    return Linear(tuple(terms), round(offset, 10) + 0.0)
