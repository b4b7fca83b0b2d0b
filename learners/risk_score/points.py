"""Rounding of weights to integer points, and the calibration of their total."""

import math

import numpy as np

from ...rules.common.arrays import FloatArray, IntArray
from ...rules.disclosure import round_to_error
from ..logistic import WEAK_PRIOR_VARIANCE, LogisticFit, add_intercept, fit_maximum_likelihood, fit_weighted_logistic
from .binning import Sample

_SCALE_COUNT = 60
_LOSS_TOLERANCE = 0.05
"""The increase in loss, in nats, that smaller points may cost."""


def round_points(fit: LogisticFit, max_points: int) -> IntArray:
    """Return points from 0 to `max_points` that, after rescaling, best replace the weights of `fit`.

    The loss is approximated by its quadratic at `fit`, whose first weight is the intercept.
    """
    weights = fit.weights[1:]
    if weights.max(initial=0) <= 0:
        return np.zeros(len(weights), np.intp)
    hessian = fit.hessian[1:, 1:] - np.outer(fit.hessian[0, 1:], fit.hessian[0, 1:]) / fit.hessian[0, 0]

    def compute_gains(points: FloatArray) -> FloatArray:
        products = points @ hessian
        return np.square((products @ weights).clip(min=0)) / (products * points).sum(axis=1).clip(min=1e-300) / 2

    scales = np.linspace(1, 1.5 * max_points, _SCALE_COUNT) / weights.max()
    options = np.rint(scales[:, None] * weights).clip(0, max_points)
    steps = np.vstack([np.eye(len(weights)), -np.eye(len(weights))])

    def select_first_best(options: FloatArray) -> FloatArray:
        gains = compute_gains(options)
        return options[np.argmax(gains >= gains.max() - _LOSS_TOLERANCE)]

    points = select_first_best(options)
    for _ in range(len(weights) * max_points):
        neighbor = select_first_best(np.vstack([points, (points + steps).clip(0, max_points)]))
        if np.array_equal(neighbor, points):
            break
        points = neighbor
    integers = points.astype(np.intp)
    return integers // np.gcd.reduce(integers)


def calibrate_totals(totals: IntArray, smoothed: Sample, sample: Sample) -> tuple[float, float]:
    """Return the intercept and slope from `totals` to the log-odds, rounded for disclosure control.

    The slope is fitted to `smoothed`, which shrinks it. The intercept makes the mean risk that of `sample`.
    """
    weights = np.bincount(totals, sample.weights)
    distinct_totals = np.flatnonzero(weights)
    weights = weights[distinct_totals]
    smoothed_rates = np.bincount(totals, sample.weights * smoothed.outcomes)[distinct_totals] / weights
    design = add_intercept(distinct_totals[None].astype(np.float64))
    fit = fit_weighted_logistic(design, smoothed_rates, weights, np.full(2, 1 / WEAK_PRIOR_VARIANCE), tolerance=1e-3)
    slope = float(fit.weights[1])
    slope_error = math.sqrt(np.linalg.inv(fit.hessian)[1, 1])
    slope = round_to_error(slope, min(slope_error, abs(slope) or 1.0) / 4)
    margins = fit.weights[0] + slope * distinct_totals
    rates = np.full(len(weights), sample.compute_rate())
    shift = fit_maximum_likelihood(design[:1], rates, margins, weights).weights[0]
    return round_to_error(float(fit.weights[0] + shift), 0.25 / math.sqrt(max(fit.hessian[0, 0], 1.0))), slope
