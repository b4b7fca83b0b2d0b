"""Generating random samples. Scoring a few thousand often finds a witness before a solver could start."""

from collections.abc import Callable, Sequence

import numpy as np

from ...rules import Feature
from ...rules.analysis.domains import FeatureDomain, get_feature_domain
from ...rules.common.arrays import FloatArray
from ..witnesses.statistics import FeatureStatistics

_MAX_BOUNDARY_PAIRS = 256
_BISECTION_STEPS = 12


def sample_points(features: Sequence[Feature], statistics: FeatureStatistics, radii: FloatArray) -> FloatArray:
    """Return one random column per entry of `radii`, its typical distance from the location in units of the scale.

    Missing values occur only at radii above 1.5.
    """
    generator = np.random.default_rng(0)
    sample_count = len(radii)
    points = np.full((len(features), sample_count), np.nan)
    for values, feature, location, scale in zip(points, features, *statistics, strict=True):
        if not feature.categorical:
            draws = location + scale * radii * generator.standard_normal(sample_count)
            if feature.is_integer:
                draws = draws.round()
            domain = get_feature_domain(feature)
            values[:] = np.clip(draws, domain.low, domain.high)
        elif feature.categories:
            values[:] = generator.integers(len(feature.categories), size=sample_count)
        if feature.optional:
            is_missing = 10 * generator.random(sample_count) < np.minimum(radii, 3) - 1.5
            values[is_missing] = np.nan
    return points


def clip_to_domain(values: FloatArray, domain: FeatureDomain) -> None:
    """Move one feature's `values` into `domain`, in place. They become missing only if it allows nothing else."""
    if domain.codes:
        ranks = np.argsort(values, kind="stable").argsort()
        values[:] = np.resize(sorted(domain.codes), len(values))[ranks]
    elif domain.allows_non_missing:
        values[:] = np.where(np.isnan(values), 0, values).clip(domain.low, domain.high)
    else:
        values[:] = np.nan


def bisect_boundary(
    features: Sequence[Feature], points: FloatArray, predict: Callable[[FloatArray], FloatArray]
) -> FloatArray:
    """Return samples on both sides of the decision boundary of `predict`, by bisecting between adjacent `points`."""
    generator = np.random.default_rng(0)
    predictions = predict(points)
    columns = np.flatnonzero(predictions != np.roll(predictions, 1))[:_MAX_BOUNDARY_PAIRS]
    inside = points[:, columns]
    outside = points[:, columns - 1]
    inside_predictions = predictions[columns]
    is_categorical = np.array([feature.categorical for feature in features])[:, None]
    is_integer = np.array([feature.is_integer for feature in features])[:, None]
    for _ in range(_BISECTION_STEPS):
        means = (inside + outside) / 2
        means = np.where(is_integer, means.round(), means)
        random_endpoints = np.where(generator.random(inside.shape) < 0.5, inside, outside)
        midpoints = np.where(is_categorical | np.isnan(means), random_endpoints, means)
        is_inside = predict(midpoints) == inside_predictions
        inside = np.where(is_inside, midpoints, inside)
        outside = np.where(is_inside, outside, midpoints)
    return np.hstack([inside, outside])
