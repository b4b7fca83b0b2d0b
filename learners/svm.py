"""Fitting a linear SVM: one score for two classes, or else one-vs-rest."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.svm import LinearSVC

from ..rules.common.arrays import BoolArray, FloatArray, IntArray

MAX_LIBLINEAR_ROWS = 5_000
"""Above this, liblinear's time grows much faster than the row count, and it stops before it converges."""
_SMOOTHING_WIDTH = 0.03
"""The width over which the hinge is smoothed. No row's loss changes by more than an eighth of it."""


def fit_svm(matrix: Any, labels: IntArray, costs: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each score's coefficients and intercept. `costs` has the weight of each row of the design `matrix`."""
    if len(labels) <= MAX_LIBLINEAR_ROWS:
        # liblinear penalizes the intercept too, but less when it is scaled.
        solver: Any = LinearSVC(loss="hinge", intercept_scaling=3, tol=1e-2, random_state=0).fit(matrix, labels, costs)
        return solver.coef_, solver.intercept_
    classes = np.unique(labels)
    positive_classes = classes[1:] if len(classes) == 2 else classes
    parameters = np.array([_fit_smoothed_hinge(matrix, labels == label, costs) for label in positive_classes])
    return parameters[:, 1:], parameters[:, 0]


def _fit_smoothed_hinge(matrix: Any, positive: BoolArray, costs: FloatArray) -> FloatArray:
    """Return the intercept, then the coefficients, that minimize the smoothed hinge loss for `positive`."""
    signs = np.where(positive, 1.0, -1.0)
    row_weights = costs / costs.sum()
    penalty = 1 / costs.sum()

    def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        intercept = parameters[0]
        coefficients = parameters[1:]
        slacks = 1 - signs * (matrix @ coefficients + intercept)
        slopes = np.clip(slacks / _SMOOTHING_WIDTH + 0.5, 0, 1)
        losses = slopes**2 * (_SMOOTHING_WIDTH / 2) + np.maximum(slacks - _SMOOTHING_WIDTH / 2, 0)
        residuals = row_weights * signs * slopes
        gradient = np.append(-residuals.sum(), penalty * coefficients - residuals @ matrix)
        return row_weights @ losses + penalty * (coefficients @ coefficients) / 2, gradient

    initial_parameters = np.zeros(matrix.shape[1] + 1)
    tolerances = {"gtol": 1e-5, "ftol": 1e-7}
    return minimize(compute_loss_and_gradient, initial_parameters, method="L-BFGS-B", jac=True, options=tolerances).x
