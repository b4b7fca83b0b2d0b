"""The Hessian and second moments that a linear model's file carries, after disclosure control."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy import sparse

from ..rules.common.arrays import FloatArray, IntArray
from ..rules.disclosure import (
    HESSIAN_STEP_PEOPLE,
    MIN_PEOPLE,
    round_second_moments,
    winsorize_row_weights,
    withhold_small_cells,
)
from ..rules.information import DesignTerm, Information
from .training import TrainingData

MAX_PARAMETERS = 700
"""A model with more columns times scores stores no information, because its size grows with their square."""

_MAX_SAMPLE_ROWS = 6_000
_MODE_SAMPLE_ROWS = 101


class SiteDesign(NamedTuple):
    """The columns of `terms` are `matrix[:, columns] * rescaling`. `matrix` is dense or sparse."""

    terms: Sequence[DesignTerm]
    matrix: Any
    columns: IntArray
    rescaling: FloatArray

    def select_columns(self, rows: Any) -> FloatArray:
        """Return the columns of `terms` as a dense array, given some `rows` or sums of rows of `matrix`."""
        dense_rows = rows.toarray() if sparse.issparse(rows) else rows
        return dense_rows[:, self.columns] * self.rescaling


def compute_information(
    site_design: SiteDesign, probabilities: FloatArray, training: TrainingData, penalty: float
) -> Information | None:
    """Return the information in `training` about a linear model's coefficients, or None past `MAX_PARAMETERS`.

    Args:
        probabilities: The fitted probabilities, with a column for each class.
        penalty: The precision of the prior under which the model was fitted.
    """
    terms = site_design.terms
    matrix = site_design.matrix
    score_count = probabilities.shape[1] - 1
    if (len(site_design.columns) + 1) * score_count > MAX_PARAMETERS:
        return None
    variances = training.weights * (1 - np.einsum("ij,ij->i", probabilities, probabilities)) / 2
    curvatures = winsorize_row_weights(variances)
    rows, expansion = _sample_rows(matrix, curvatures)
    sample = matrix if len(rows) == len(curvatures) else matrix[rows]
    design = np.column_stack([np.ones(len(rows)), site_design.select_columns(sample)])

    # With each column's mode as its origin, a cell's sum runs over just the people who differ from both modes.
    origins = _find_modes(terms, design)
    shifted = design - origins
    is_active = (shifted != 0) & (design != 0)
    term_indices = np.repeat(np.arange(len(terms) + 1), [1, *(term.column_count for term in terms)])
    is_indicator = np.array([False, *(bool(term.categories) for term in terms)])[term_indices]
    is_active[:, is_indicator] = design[:, is_indicator] == 1
    person_counts = _count_people_by_cell(is_active, training.groups, rows)
    is_structural = term_indices[:, None] == term_indices
    is_structural[0] = is_structural[:, 0] = True
    unshift = np.eye(len(origins))
    unshift[:, 0] += origins

    def protect_products(products: FloatArray) -> FloatArray:
        return unshift @ withhold_small_cells(products, person_counts, is_structural) @ unshift.T

    capping = np.divide(curvatures, variances, out=np.ones_like(variances), where=variances > 0)
    row_weights = (training.weights * capping)[rows] * expansion
    blocks = protect_products(_compute_hessian_blocks(shifted, probabilities[rows], row_weights))
    hessian = blocks.transpose(2, 0, 3, 1).reshape(score_count * len(origins), -1)
    moments = protect_products(_compute_gram_matrix(shifted, expansion))
    if training.groups is not None or np.ptp(training.weights):
        inflations = _compute_variance_inflations(site_design, probabilities, training, hessian, penalty)
        terms = [
            replace(term, variance_inflation=_round_inflation(inflations[term_indices == index].mean()))
            for index, term in enumerate(terms, 1)
        ]
    return Information(
        tuple(terms),
        round_second_moments(hessian, _sum_by_person(curvatures, training.groups), HESSIAN_STEP_PEOPLE),
        round_second_moments(moments, _sum_by_person(np.ones(len(curvatures)), training.groups), MIN_PEOPLE),
        float(penalty),
    )


def _sample_rows(matrix: Any, curvatures: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the indices of about `_MAX_SAMPLE_ROWS` rows of `matrix`, and the number of rows that each represents.

    Rows with a rare category or a high curvature are preferred, because they carry most of some coefficient's
    information.
    """
    row_count = len(curvatures)
    if row_count <= _MAX_SAMPLE_ROWS:
        return np.arange(row_count), np.ones(row_count)
    importances = curvatures + curvatures.mean()
    if sparse.issparse(matrix):
        squares = matrix.power(2)
        column_sums = squares.T @ np.ones(row_count)
        importances *= squares @ (1 / column_sums) + 1 / row_count
    inclusion = np.minimum(importances * (_MAX_SAMPLE_ROWS / importances.sum()), 1)
    rows = np.flatnonzero(np.random.default_rng(0).random(row_count) < inclusion)
    return rows, 1 / inclusion[rows]


def _find_modes(terms: Sequence[DesignTerm], design: FloatArray) -> FloatArray:
    """Return the median of each numeric column of `design`, which is its mode if most rows have it, or else 0."""
    sample = np.sort(design[:: len(design) // _MODE_SAMPLE_ROWS + 1], axis=0)
    is_numeric = [False]
    for term in terms:
        is_numeric += [not term.categories] * term.column_count
    return np.where(is_numeric, sample[len(sample) // 2], 0.0)


def _count_people_by_cell(is_active: Any, groups: IntArray | None, rows: IntArray) -> FloatArray:
    """Return, for each pair of columns of `is_active`, a lower bound on the number of people who are active in both."""
    active = is_active.astype(np.float32)
    if groups is not None:
        sampled_groups = groups[rows]
        active /= np.sqrt(np.bincount(sampled_groups)[sampled_groups], dtype=np.float32)[:, None]
    return (active.T @ active).astype(np.float64).round(3)


def _compute_gram_matrix(design: FloatArray, row_weights: FloatArray) -> FloatArray:
    weighted = design * np.sqrt(row_weights)[:, None]
    return weighted.T @ weighted


def _compute_hessian_blocks(design: FloatArray, probabilities: FloatArray, row_weights: FloatArray) -> FloatArray:
    """Return the Hessian with shape (score_count, score_count, column_count, column_count). Class 0 has no score."""
    score_count = probabilities.shape[1] - 1
    blocks = np.empty((score_count, score_count, design.shape[1], design.shape[1]))
    for first in range(score_count):
        weights = row_weights * probabilities[:, first + 1]
        blocks[first, first] = _compute_gram_matrix(design, weights * (1 - probabilities[:, first + 1]))
        for second in range(first):
            blocks[first, second] = -_compute_gram_matrix(design, weights * probabilities[:, second + 1])
            blocks[second, first] = blocks[first, second]
    return blocks


def _compute_variance_inflations(
    site_design: SiteDesign, probabilities: FloatArray, training: TrainingData, hessian: FloatArray, penalty: float
) -> FloatArray:
    """Return each column's sandwich variance, with people as clusters, over its model-based variance."""
    row_count, class_count = probabilities.shape
    groups = np.arange(row_count) if training.groups is None else training.groups
    person_count = int(groups.max()) + 1
    stride = math.ceil(person_count / _MAX_SAMPLE_ROWS)
    residuals = (np.eye(class_count)[training.labels] - probabilities) * training.weights[:, None]
    scores = []
    for class_residuals in residuals.T[1:]:
        summation = sparse.csr_array((class_residuals, (groups, np.arange(row_count))))[::stride]
        column_scores = site_design.select_columns(summation @ site_design.matrix)
        scores.append(np.column_stack([summation.sum(axis=1), column_scores]))
    person_scores = np.stack(scores, axis=2).reshape(len(scores[0]), -1)
    inverse = np.linalg.inv(hessian + max(penalty, 1e-6) * np.eye(len(hessian)))
    robust_variances = np.square(person_scores @ inverse).sum(axis=0) * person_count / len(person_scores)
    model_variances = ((inverse @ hessian) * inverse).sum(axis=1)
    ratios = robust_variances / model_variances.clip(min=1e-300)
    return ratios.reshape(-1, class_count - 1).mean(axis=1)


def _round_inflation(inflation: float) -> float:
    """Round `inflation` to a power of 1.1, and to at least 1."""
    return round(1.1 ** round(math.log(min(max(inflation, 1.0), 1e12), 1.1)), 2)


def _sum_by_person(values: FloatArray, groups: IntArray | None) -> FloatArray:
    return values if groups is None else np.bincount(groups, values)
