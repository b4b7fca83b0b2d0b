"""Attribute weights of the distance by which another attribute is predicted.

A weight is initialized from the attribute's mutual information with the predicted one, and then optimized for the
leave-one-out likelihood of the known cases. That finds interactions, and sets the decay of votes with distance.
"""

import numpy as np
import pandas
lazy from scipy.optimize import minimize

from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from .distances import Measure, compute_contrasts, compute_distances
from .neighbours import NEIGHBOUR_COUNT
from .storage import subsample_evenly
from .tree import ConceptTree

_MAX_CASES = 2000
_MAX_TRIALS = 500
_PRIOR_PRECISION = 8.0
"""The precision of the prior on each log weight, which is centered on its initial value."""
_INITIAL_MEAN_DISTANCE = 8.0
_LIKELIHOOD_FLOOR = 0.02


def build_uniform_measure(tree: ConceptTree, cases: IntArray) -> Measure:
    """Return a measure with weight 1 for every attribute but the target, and the mean contrasts among `cases`."""
    normalized_values = tree.normalized_values[subsample_evenly(cases, _MAX_CASES)]
    mean_contrasts = np.ones(len(tree.is_numeric))
    for attribute_index, column in enumerate(normalized_values.T):
        values = np.sort(column[~np.isnan(column)])
        count = len(values)
        if count and tree.is_numeric[attribute_index]:
            mean_difference = 2 * values @ (2 * np.arange(count) - count + 1) / count**2
            mean_contrasts[attribute_index] = min(1.0, mean_difference)
        elif count:
            _, category_counts = np.unique(values, return_counts=True)
            mean_contrasts[attribute_index] = 1 - (category_counts**2).sum() / count**2
    weights = np.array([name != tree.target for name in tree.cases.names], np.float64)
    return Measure(weights, mean_contrasts, tree.is_numeric, tree.cases.sets.pool)


def learn_measure(tree: ConceptTree, attribute_index: int, cases: IntArray) -> Measure:
    """Return the measure for predicting the attribute `attribute_index`, learned from `cases`, which have a value for
    it.
    """
    measure = build_uniform_measure(tree, cases)
    normalized_values = tree.normalized_values[subsample_evenly(cases, _MAX_CASES)]
    classes = _discretize_column(normalized_values[:, attribute_index], tree.is_numeric[attribute_index], 5)
    normalized_values[:, attribute_index] = np.nan
    is_observed = np.isnan(normalized_values).sum(axis=0) < len(normalized_values)
    information = np.array(
        [
            _compute_mutual_information(_discretize_column(*pair, 8), classes)
            for pair in zip(normalized_values.T, tree.is_numeric, strict=True)
        ]
    )
    # Chance alone gives information of about 1 / cases, so differences of that size must not affect the weights.
    weights = information + 0.2 * information.sum() / max(is_observed.sum(), 1) + 3 / len(normalized_values)
    weights /= np.sqrt(np.maximum(measure.missing_contrast, 0.05))
    weights *= _INITIAL_MEAN_DISTANCE / (
        weights[is_observed] @ np.maximum(measure.missing_contrast[is_observed], 0.05) or weights.max()
    )
    weights[attribute_index] = 0.0
    measure = measure._replace(weights=weights)
    if len(normalized_values) > 2 and classes.any() and is_observed.any():
        return measure._replace(weights=_optimize_weights(measure, normalized_values, classes, is_observed))
    return measure


def _discretize_column(column: FloatArray, is_numeric: bool | np.bool_, bin_count: int) -> IntArray:
    """Return a code for each value of `column`, by first occurrence, or -1 if missing. Numbers get quantile bins."""
    if is_numeric and len(values := np.sort(column[~np.isnan(column)])):
        cuts = values[np.arange(1, bin_count) * len(values) // bin_count]
        column = np.where(np.isnan(column), np.nan, cuts.searchsorted(column) + cuts.searchsorted(column, "right"))
    return pandas.factorize(column)[0]


def _compute_mutual_information(codes: IntArray, classes: IntArray) -> float:
    """Return the mutual information of `codes` and `classes`, less a permutation baseline that offsets cardinality."""
    classes = classes[codes >= 0]
    codes = codes[codes >= 0]
    if not len(codes):
        return 0.0

    def compute_negative_entropy(labels: IntArray) -> float:
        counts = np.unique(codes * (classes.max() + 1) + labels, return_counts=True)[1]
        return float(counts @ np.log(counts)) / len(codes)

    # Shuffling from sorted rows makes the result independent of the row order.
    order = np.lexsort((classes, codes))
    codes = codes[order]
    classes = classes[order]
    random = np.random.RandomState(0)
    baseline = np.mean([compute_negative_entropy(random.permutation(classes)) for _ in range(4)]).item()
    return max(0.0, compute_negative_entropy(classes) - baseline)


def _optimize_weights(
    measure: Measure, normalized_values: FloatArray, classes: IntArray, is_observed: BoolArray
) -> FloatArray:
    """Return the weights of `measure`, optimized for the likelihood of `classes` under the neighbours' votes."""

    trials = subsample_evenly(np.arange(len(normalized_values)), _MAX_TRIALS)
    neighbour_count = min(NEIGHBOUR_COUNT, len(normalized_values) - 1)
    kernel = compute_distances.select_implementation(3 * len(trials) * normalized_values.size)
    distances = kernel(normalized_values[trials], normalized_values.T.copy(), measure)
    distances[np.arange(len(trials)), trials] = np.inf
    neighbours = np.argsort(distances, axis=1, stable=True)[:, :neighbour_count]
    pairs = normalized_values[np.repeat(trials, neighbour_count)], normalized_values[neighbours.ravel()]
    contrasts = compute_contrasts.select_implementation(5 * pairs[0].size)(*pairs, measure)[:, is_observed]
    is_same_class = classes[neighbours] == classes[trials, None]
    floor = _LIKELIHOOD_FLOOR * np.bincount(classes)[classes[trials]] / len(classes)

    def compute_loss(log_factors: FloatArray) -> tuple[float, FloatArray]:
        shared_factor = log_factors[0]
        attribute_factors = log_factors[1:]
        weights = measure.weights[is_observed] * np.exp(shared_factor + attribute_factors)
        distances = (contrasts @ weights).reshape(is_same_class.shape)
        votes = np.exp(distances.min(axis=1, keepdims=True) - distances)
        votes /= votes.sum(axis=1, keepdims=True)
        likelihoods = (votes * is_same_class).sum(axis=1)
        gradient = (
            (votes * (is_same_class - likelihoods[:, None]) / (likelihoods + floor)[:, None]).ravel()
            @ contrasts
            * weights
        )
        cost = (
            -np.log(likelihoods + floor).sum()
            + (shared_factor**2 + _PRIOR_PRECISION * attribute_factors @ attribute_factors) / 2
        )
        return cost, np.append(gradient.sum() + shared_factor, gradient + _PRIOR_PRECISION * attribute_factors)

    parameter_count = is_observed.sum() + 1
    solution = minimize(
        compute_loss, np.zeros(parameter_count), jac=True, bounds=[(-8, 8)] * parameter_count, options={"maxiter": 15}
    ).x
    weights = measure.weights * np.exp(solution[0])
    weights[is_observed] *= np.exp(solution[1:])
    return weights
