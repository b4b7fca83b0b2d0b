"""How logistic coefficients change when a normally distributed part of the score is left out of the model.

Each class is taken against the rest, which is exact for two classes.
"""

import numpy as np

from ...rules.common.arrays import FloatArray
from .links import compute_expit, compute_logit

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()
_NEWTON_ITERATIONS = 12
_MAX_NEWTON_STEP = 3.0
_MAX_DEVIATION = 8.0
_DEVIATION_TOLERANCE = 0.07
_MAX_LINEAR_SHIFT = 0.5
"""Up to this shift of the log-odds, the logit of the mean risk is practically linear in it."""


def find_conditional_log_odds(probabilities: FloatArray, deviations: FloatArray) -> FloatArray:
    """Return the log-odds that average to `probabilities` when normal noise with these `deviations` is added."""
    targets = compute_logit(probabilities.clip(1e-9, 1 - 1e-9))
    log_odds = targets.copy()
    for _ in range(_NEWTON_ITERATIONS):
        risks = compute_expit(log_odds[:, None] + deviations[:, None] * _NODES)
        mean_risks = (risks @ _NODE_WEIGHTS).clip(1e-12, 1 - 1e-12)
        derivatives = (risks * (1 - risks)) @ _NODE_WEIGHTS / (mean_risks * (1 - mean_risks))
        steps = (targets - compute_logit(mean_risks)) / derivatives.clip(min=0.05)
        log_odds += steps.clip(-_MAX_NEWTON_STEP, _MAX_NEWTON_STEP)
        if abs(steps).max() < 1e-4:
            break
    return log_odds


def compute_attenuation(
    prevalences: FloatArray, measured_deviations: FloatArray, omitted_deviations: FloatArray
) -> float:
    """Return the factor by which slopes shrink when an independent part of the score is omitted.

    Args:
        prevalences: The proportion of each class.
        measured_deviations: For each class, the standard deviation of the part of its log-odds that stays.
        omitted_deviations: The same for the part that is omitted.
    """
    intercepts = find_conditional_log_odds(prevalences, np.hypot(measured_deviations, omitted_deviations))
    measured_scores = intercepts[:, None] + measured_deviations[:, None] * _NODES
    risks = compute_expit(measured_scores[:, :, None] + omitted_deviations[:, None, None] * _NODES)
    marginal_risks = risks @ _NODE_WEIGHTS
    conditional_variance = ((risks * (1 - risks)) @ _NODE_WEIGHTS @ _NODE_WEIGHTS).sum()
    marginal_variance = ((marginal_risks * (1 - marginal_risks)) @ _NODE_WEIGHTS).sum()
    return float(np.clip(conditional_variance / max(marginal_variance, 1e-300), 0.05, 1.0))


def compute_class_deviations(score_covariance: FloatArray, prevalences: FloatArray) -> FloatArray:
    """Return the standard deviation of each class's score less the mean score of the other classes.

    Args:
        score_covariance: The covariance of the scores of every class but the first, whose score is 0.
        prevalences: The proportion of each class, by which the other classes are weighted.
    """
    contrasts = _build_class_contrasts(prevalences)[:, 1:]
    return np.sqrt(((contrasts @ score_covariance) * contrasts).sum(axis=1).clip(min=0))


def compute_secant_slope(prevalences: FloatArray, tangent_slope: float, shifts: FloatArray) -> float:
    """Return the change in the logit of the mean risk, for each unit of `shifts` that is added to the classes' scores.

    The scores are taken as normally distributed, with the deviation that gives `tangent_slope` for a small shift.
    """
    log_odds_shifts = _build_class_contrasts(prevalences) @ shifts
    if abs(log_odds_shifts).max() < _MAX_LINEAR_SHIFT:
        return tangent_slope
    zeros = np.zeros(len(prevalences))
    low = 0.0
    high = _MAX_DEVIATION
    while high - low > _DEVIATION_TOLERANCE:
        middle = (low + high) / 2
        if compute_attenuation(prevalences, zeros, zeros + middle) > tangent_slope:
            low = middle
        else:
            high = middle
    if high == _MAX_DEVIATION:
        return tangent_slope
    deviations = zeros + (low + high) / 2
    log_odds = find_conditional_log_odds(prevalences, deviations) + log_odds_shifts
    mean_risks = compute_expit(log_odds[:, None] + deviations[:, None] * _NODES) @ _NODE_WEIGHTS
    changes = compute_logit(mean_risks) - compute_logit(prevalences)
    return max(float(changes @ log_odds_shifts / (log_odds_shifts @ log_odds_shifts)), 0.02)


def _build_class_contrasts(prevalences: FloatArray) -> FloatArray:
    """Return the matrix that subtracts from each class's score the mean of the others, weighted by `prevalences`."""
    return (np.eye(len(prevalences)) - prevalences) / (1 - prevalences).clip(min=1e-9)[:, None]
