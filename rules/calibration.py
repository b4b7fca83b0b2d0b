"""Logistic calibration of class scores: an intercept for each class, and one slope."""

from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize
lazy from scipy.special import log_softmax, softmax

from .common.arrays import FloatArray, IntArray

MIN_PROBABILITY = 1e-4
"""A probability is raised to this before its logarithm is taken, since no intercept moves a probability of 0."""

_PRIOR_PRECISION = 1e-3
"""Keeps the estimates finite if the scores separate the classes."""


class Calibration(NamedTuple):
    """The calibrated probabilities are the softmax of `intercepts + slope * scores`. The first intercept is 0."""

    intercepts: FloatArray
    slope: float
    errors: FloatArray
    """The standard errors of the other intercepts, followed by that of the slope if it was fitted."""


def fit_calibration(scores: FloatArray, labels: IntArray, slope: float | None = None) -> Calibration:
    """Fit `scores`, with a column for each class, to `labels` by maximum likelihood. A `slope` of None is fitted."""
    row_count, class_count = scores.shape
    contrasts = scores - scores[:, :1]
    center = np.median(contrasts, axis=0)
    contrasts = contrasts - center
    scale = float(contrasts[:, 1:].std()) or 1.0
    design = np.broadcast_to(np.eye(class_count)[:, 1:], (row_count, class_count, class_count - 1))
    if slope is None:
        design = np.concatenate([design, contrasts[:, :, None] / scale], axis=2)
    offset = (slope or 0.0) * contrasts
    rows = np.arange(row_count)
    observed = design[rows, labels].sum(axis=0)

    def compute_loss(weights: FloatArray) -> tuple[float, FloatArray]:
        log_probabilities = log_softmax(offset + design @ weights, axis=1)
        loss = _PRIOR_PRECISION * weights @ weights / 2 - log_probabilities[rows, labels].sum()
        expected = np.einsum("ik,ikp->p", np.exp(log_probabilities), design)
        return loss, expected - observed + _PRIOR_PRECISION * weights

    def compute_hessian(weights: FloatArray) -> FloatArray:
        probabilities = softmax(offset + design @ weights, axis=1)
        means = np.einsum("ik,ikp->ip", probabilities, design)
        second_moments = np.einsum("ik,ikp,ikq->pq", probabilities, design, design, optimize=True)
        return second_moments - means.T @ means + _PRIOR_PRECISION * np.eye(len(weights))

    weights = minimize(compute_loss, np.zeros(design.shape[2]), jac=True, hess=compute_hessian, method="trust-exact").x
    errors = np.sqrt(np.linalg.inv(compute_hessian(weights)).diagonal())
    if slope is None:
        slope = float(weights[-1]) / scale
        errors[-1] /= scale
    return Calibration(np.append(0.0, weights[: class_count - 1]) - slope * center, slope, errors)


def round_prior(proportions: FloatArray) -> tuple[float, ...]:
    """Round class `proportions` to two digits, as `Decision.implied_prior` stores them."""
    return tuple(float(f"{proportion:.2g}") for proportion in proportions / proportions.sum())
