"""Smooth risks from a ridge logistic regression, which guide the rules where outcomes are too few to do so alone."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import MIN_PEOPLE
from ..logistic import LogisticFit, fit_logistic
from ..training import TrainingData
from .columns import Column

_MAX_RARE_CLASS_ROWS = 2_000
"""With more rows in the rarer class, the labels alone are enough evidence for a short list of rules."""
_MAX_COMMON_CLASS_ROWS = 4_000
_MAX_REGRESSORS = 200
_CURVATURE_SCALE = 0.5
"""The prior standard deviation of a change in slope at the median, relative to that of the slope."""
_INITIAL_VARIANCE = 0.1
_VARIANCE_RANGE = (1e-6, 10.0)
_VARIANCE_UPDATE_COUNT = 5


class SmoothRisks(NamedTuple):
    """The regression's probability of the second class for each training row, and its complexity."""

    risks: FloatArray
    log_loss: float
    """The total over the training rows, in nats."""
    nats: float
    """The description length of the weights: the negative log of the Occam factor."""


def fit_smooth_risks(training: TrainingData, columns: Sequence[Column]) -> SmoothRisks | None:
    """Regress the labels of `training` on the binned `columns`. None unless it is small, binary and unweighted."""
    class_counts = np.bincount(training.labels, minlength=2)
    if len(training.target.categories) != 2 or np.ptp(training.weights):
        return None
    if not MIN_PEOPLE <= class_counts.min() <= _MAX_RARE_CLASS_ROWS:
        return None
    regressors = list(islice(_iter_regressors(columns), _MAX_REGRESSORS))
    if not regressors:
        return None
    rows, log_odds_offset = _sample_rows(training)
    design = np.array([values[column.bins[rows]] for column, values in regressors])
    fit, nats = _maximize_evidence(design, training.labels[rows] == 1)
    margins = np.full(len(training.labels), fit.weights[0] + log_odds_offset)
    for (column, values), weight in zip(regressors, fit.weights[1:], strict=True):
        margins += (weight * values)[column.bins]
    log_loss = np.logaddexp(0, margins).sum() - margins @ training.labels
    return SmoothRisks(expit(margins), float(log_loss), nats)


def _iter_regressors(columns: Sequence[Column]) -> Iterator[tuple[Column, FloatArray]]:
    """Yield each regressor as one of `columns` and a centered value for each of its bins.

    An ordered column enters by the normal scores of its ranks, so units and extreme values have no influence.
    """
    for column in columns:
        counts = np.bincount(column.bins, minlength=len(column.nats))
        row_count = len(column.bins)
        has_indicator = (counts >= MIN_PEOPLE) & (counts <= row_count - MIN_PEOPLE)
        if not column.unordered:
            has_indicator[:-1] = False
            present_counts = counts[:-1]
            quantiles = (present_counts.cumsum() - present_counts / 2 + 0.5) / (present_counts.sum() + 1)
            scores = np.append(ndtri(quantiles), 0.0)
            for values in (scores, _CURVATURE_SCALE * np.abs(scores)):
                yield column, values - values @ counts / row_count
        for bin_index in np.flatnonzero(has_indicator):
            yield column, (np.arange(len(counts)) == bin_index) - counts[bin_index] / row_count


def _sample_rows(training: TrainingData) -> tuple[IntArray, float]:
    """Return one row for each person, with the common class thinned, and the log-odds that undo the thinning."""
    rows = np.arange(len(training.labels))
    if training.groups is not None:
        # A random row, since a person's first visit is not typical of the others.
        rows = np.random.RandomState(0).permutation(rows)
        rows = rows[np.unique(training.groups[rows], return_index=True)[1]]
    class_rows = [rows[training.labels[rows] == label] for label in (0, 1)]
    steps = [len(indices) // _MAX_COMMON_CLASS_ROWS + 1 for indices in class_rows]
    sample = np.concatenate([indices[::step] for indices, step in zip(class_rows, steps, strict=True)])
    return sample, math.log(steps[1] / steps[0])


def _maximize_evidence(design: FloatArray, is_positive: BoolArray) -> tuple[LogisticFit, float]:
    """Fit `design` under the prior variance of MacKay's fixed point, and return the fit and its description length."""
    identity = np.eye(len(design))
    variance = _INITIAL_VARIANCE
    fit = fit_logistic(design, is_positive, variance * identity)
    for _ in range(_VARIANCE_UPDATE_COUNT):
        degrees_of_freedom = len(design) - np.linalg.inv(fit.hessian).diagonal()[1:].sum() / variance
        variance = float(np.clip(np.square(fit.weights[1:]).sum() / max(degrees_of_freedom, 1e-6), *_VARIANCE_RANGE))
        fit = fit_logistic(design, is_positive, variance * identity, fit.weights)
    log_determinant = np.linalg.slogdet(variance * fit.hessian[1:, 1:]).logabsdet
    return fit, float(np.square(fit.weights[1:]).sum() / variance + log_determinant) / 2
