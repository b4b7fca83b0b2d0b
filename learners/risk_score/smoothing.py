"""A smooth additive model of the risk. A score varies less if it is fitted to this model than to the labels."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from ...rules.common.arrays import FloatArray
from ...rules.disclosure import MIN_PEOPLE
from ..logistic import WEAK_PRIOR_VARIANCE, fit_weighted_logistic
from .binning import BinnedFeature, Sample

_BASIS_SIZE = 6
_SPECTRAL_DECAY = 1.25
_MAX_REGRESSORS = 400
_INITIAL_VARIANCE = 0.25
_MAX_ITERATIONS = 10
_RELATIVE_TOLERANCE = 0.04
_POOLING_STRENGTH = 2.0
"""The degrees of freedom with which each feature's prior variance is drawn toward that of all features."""


class SmoothFit(NamedTuple):
    """The result of `fit_smooth_model`."""

    risks: FloatArray
    effects: list[FloatArray]
    """For each feature, the log-odds that each bin adds."""


def screen_features(features: list[BinnedFeature], sample: Sample) -> list[BinnedFeature]:
    """Return as many of `features` as the smooth model has room for: those that best predict `sample` on their own."""
    sizes = np.array([len(_build_basis(binned)) for binned in features])
    if sizes.sum() <= _MAX_REGRESSORS:
        return features
    order = np.argsort([-_compute_association(binned, sample) for binned in features], stable=True)
    return [features[index] for index in np.sort(order[sizes[order].cumsum() <= _MAX_REGRESSORS])]


def _compute_association(binned: BinnedFeature, sample: Sample) -> float:
    """Return the largest score statistic for `sample` of one bin of `binned` or, with an order, of one cut."""
    weights = np.bincount(binned.bins, sample.weights)
    residuals = np.bincount(binned.bins, sample.weights * (sample.outcomes - sample.compute_rate()))
    total_weight = weights.sum()
    if binned.order is not None:
        weights = weights.cumsum()
        residuals = residuals.cumsum()
    return float(np.max(np.square(residuals) / (weights * (1 - weights / total_weight) + MIN_PEOPLE)))


def fit_smooth_model(features: list[BinnedFeature], sample: Sample) -> SmoothFit:
    """Fit a logistic additive model of `features` to `sample`, with a prior variance that is learned for each."""
    bases = [_build_basis(binned) for binned in features]
    blocks = [basis.take(binned.bins, axis=1) for basis, binned in zip(bases, features, strict=True)]
    design: NDArray[Any] = np.vstack([np.ones(len(sample.outcomes), np.float32), *blocks])
    sizes = [len(basis) for basis in bases]
    starts = np.cumsum([0, *sizes[:-1]])
    variances = np.full(len(features), _INITIAL_VARIANCE)
    weights = np.zeros(len(design))
    # At the full log-odds of a rare class the curvature is so low that the first Newton step would overshoot.
    weights[0] = 0.6 * logit(sample.compute_rate())
    risks = sample.outcomes
    previous_loss = np.inf
    for _ in range(_MAX_ITERATIONS):
        precisions = 1 / np.append(WEAK_PRIOR_VARIANCE, variances.repeat(sizes))
        fit = fit_weighted_logistic(design, sample.outcomes, sample.weights, precisions, weights, max_iterations=1)
        weights = fit.weights
        risks = fit.probabilities
        if fit.loss > (1 - _RELATIVE_TOLERANCE) * previous_loss:
            break
        previous_loss = fit.loss
        # MacKay's update, which moves the variances toward the maximum of the marginal likelihood.
        weight_degrees = 1 - precisions * np.linalg.inv(fit.hessian).diagonal()
        degrees = np.add.reduceat(weight_degrees[1:], starts)
        squares = np.add.reduceat(np.square(weights[1:]), starts)
        pooled_variance = max(squares.sum() / max(degrees.sum(), 1e-9), 1e-6)
        variances = (squares + _POOLING_STRENGTH * pooled_variance) / (degrees + _POOLING_STRENGTH)
    feature_weights = np.split(weights[1:], starts[1:])
    return SmoothFit(risks, [row @ basis for row, basis in zip(feature_weights, bases, strict=True)])


def _build_basis(binned: BinnedFeature) -> NDArray[np.float32]:
    """Return the regressors of `binned`, with a column for each bin, scaled so that their weights have one prior."""
    return _build_cached_basis(binned.bin_count, binned.order is not None, binned.has_missing)


@cache
def _build_cached_basis(bin_count: int, is_ordered: bool, has_missing: bool) -> NDArray[np.float32]:
    if is_ordered:
        # Cosines are the principal components of a random walk over the bins.
        frequencies = np.arange(1, min(_BASIS_SIZE + 1, bin_count))[:, None]
        positions = (np.arange(bin_count) + 0.5) / bin_count
        value_basis = np.cos(np.pi * frequencies * positions) / frequencies**_SPECTRAL_DECAY
    else:
        value_basis = np.eye(bin_count)
    basis = np.zeros((len(value_basis) + has_missing, bin_count + 2), np.float32)
    basis[: len(value_basis), :bin_count] = value_basis
    if has_missing:
        basis[-1, -1] = 1.0
    return basis
