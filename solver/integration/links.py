"""Link functions in NumPy. Importing SciPy's would double the time of `conjoin integrate`."""

import numpy as np

from ...rules.common.arrays import FloatArray


def compute_log_expit(log_odds: FloatArray) -> FloatArray:
    return -np.logaddexp(0.0, -log_odds)


def compute_expit(log_odds: FloatArray) -> FloatArray:
    return np.exp(compute_log_expit(log_odds))


def compute_logit(probabilities: FloatArray) -> FloatArray:
    """Return the log-odds of `probabilities`, which are kept 1e-12 away from 0 and 1."""
    probabilities = probabilities.clip(1e-12, 1 - 1e-12)
    return np.log(probabilities / (1 - probabilities))


def compute_softmax(scores: FloatArray) -> FloatArray:
    """Return the probabilities for `scores`, along the last axis."""
    return np.exp(scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True))
