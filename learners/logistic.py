"""Logistic regression by Newton's method, with an offset or a full prior covariance, which scikit-learn lacks."""

from typing import NamedTuple

import numpy as np

from ..rules.common.arrays import BoolArray, FloatArray

WEAK_PRIOR_VARIANCE = 100.0
"""The prior variance of a weight about which nothing is assumed."""

_MAX_ITERATIONS = 100
_MIN_EIGENVALUE = 1e-8
_LOSS_ROUNDING_ERROR = 1e-12


class LogisticFit(NamedTuple):
    """The result of a logistic regression."""

    weights: FloatArray
    """One weight for each regressor of the design matrix."""
    hessian: FloatArray
    loss: float
    """The negative log posterior, up to a constant."""
    probabilities: FloatArray
    converged: bool


def fit_logistic(
    regressors: FloatArray, positive: BoolArray, covariance: FloatArray, initial_weights: FloatArray | None = None
) -> LogisticFit:
    """Fit an intercept (the first weight) and `regressors`, of shape (regressor_count, row_count), to `positive`.

    The weights of `regressors` have a Gaussian prior with mean 0 and the given `covariance`.
    """
    design = add_intercept(regressors)
    precision = np.zeros((len(design), len(design)))
    precision[0, 0] = 1 / WEAK_PRIOR_VARIANCE
    precision[1:, 1:] = np.linalg.inv(covariance)
    return _run_newton(design, positive, precision, initial_weights=initial_weights, tolerance=1e-3)


def fit_univariate(values: FloatArray, positive: BoolArray, initial_weights: FloatArray | None = None) -> LogisticFit:
    """Fit an intercept and one slope to `positive`, under a prior that is weak if `values` are standardized."""
    return fit_logistic(values[None], positive, np.array([[WEAK_PRIOR_VARIANCE]]), initial_weights)


def fit_maximum_likelihood(
    design: FloatArray,
    positive: BoolArray | FloatArray,
    offset: FloatArray | float = 0.0,
    row_weights: FloatArray | None = None,
) -> LogisticFit:
    """Fit `design`, of shape (regressor_count, row_count), to `positive` with no prior and no added intercept.

    `offset` is added to the log-odds. `converged` is False if the classes are separable or `design` is singular.
    A row may stand for `row_weights` rows, of which `positive` is then the positive proportion.
    """
    precision = np.zeros((len(design), len(design)))
    return _run_newton(design, positive, precision, offset=offset, row_weights=row_weights, tolerance=1e-16)


def fit_weighted_logistic(
    design: FloatArray,
    targets: FloatArray,
    row_weights: FloatArray,
    precisions: FloatArray,
    initial_weights: FloatArray | None = None,
    tolerance: float = 1e-2,
    offset: FloatArray | float = 0.0,
    max_iterations: int = _MAX_ITERATIONS,
) -> LogisticFit:
    """Fit `design`, of shape (regressor_count, row_count), to `targets` between 0 and 1, with no added intercept.

    The weights have independent Gaussian priors with mean 0 and the given positive `precisions`. `offset` is added to
    the log-odds. A float32 `design` is faster. If `max_iterations` is reached, the Hessian is one step old.
    """
    precision = np.diag(precisions)
    return _run_newton(
        design,
        targets,
        precision,
        row_weights=row_weights,
        initial_weights=initial_weights,
        max_iterations=max_iterations,
        tolerance=tolerance,
        offset=offset,
    )


def add_intercept(regressors: FloatArray) -> FloatArray:
    """Return `regressors` with a first regressor of ones."""
    return np.vstack([np.ones(regressors.shape[1]), regressors])


def _run_newton(
    design: FloatArray,
    positive: BoolArray | FloatArray,
    precision: FloatArray,
    *,
    tolerance: float,
    max_iterations: int = _MAX_ITERATIONS,
    row_weights: FloatArray | None = None,
    offset: FloatArray | float = 0.0,
    initial_weights: FloatArray | None = None,
) -> LogisticFit:
    """Minimize the loss under the prior `precision`, until the squared Newton decrement is below `tolerance`."""
    has_prior = precision.any()
    # Products with a float32 design must not convert it.
    dtype = np.float32 if design.dtype == np.float32 else np.float64

    def apply_row_weights(values: FloatArray) -> FloatArray:
        return values if row_weights is None else values * row_weights

    weighted_positive = apply_row_weights(positive.astype(np.float64))

    total_weight = len(positive) if row_weights is None else row_weights.sum()

    def evaluate_weights(weights: FloatArray) -> tuple[float, FloatArray]:
        margins = (weights.astype(dtype) @ design).astype(np.float64, copy=False)
        margins += offset
        exponentials = np.exp(-np.abs(margins))
        loss = apply_row_weights(np.log1p(exponentials) + np.maximum(margins, 0)).sum() - margins @ weighted_positive
        probabilities = np.where(margins > 0, 1.0, exponentials) / (1 + exponentials)
        return float(loss + weights @ precision @ weights / 2), probabilities

    weights = np.zeros(len(design)) if initial_weights is None else initial_weights
    loss, probabilities = evaluate_weights(weights)
    hessian = precision
    for _ in range(max_iterations):
        weighted_design = design * np.sqrt(apply_row_weights(probabilities * (1 - probabilities)), dtype=dtype)
        hessian = weighted_design @ weighted_design.T + precision
        if not has_prior and np.linalg.eigvalsh(hessian)[0] < _MIN_EIGENVALUE:
            break
        gradient = design @ apply_row_weights(positive - probabilities).astype(dtype, copy=False) - precision @ weights
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < tolerance:
            return LogisticFit(weights, hessian, loss, probabilities, converged=True)
        if not has_prior:
            # A full step may saturate the probabilities, which would make the Hessian singular.
            step /= max(1.0, np.abs(step).max())
        max_loss = loss + _LOSS_ROUNDING_ERROR * max(loss, total_weight)
        loss, probabilities = evaluate_weights(weights + step)
        while loss > max_loss:
            step /= 2
            loss, probabilities = evaluate_weights(weights + step)
        weights = weights + step
    return LogisticFit(weights, hessian, loss, probabilities, converged=False)
