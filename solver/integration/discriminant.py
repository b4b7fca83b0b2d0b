"""The sites' pooled class statistics, and the diagonal discriminant that follows from them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ...rules import Feature, Label, Linear, Points, Slope
from ...rules.common.arrays import FloatArray
from ...rules.site_statistics import Frequencies, Moments, Mostly, Site

_MEAN_SHRINKAGE_ROWS = 3
"""A class's mean is shrunk toward the overall mean by this many pseudo-rows."""


class SampleMoments(NamedTuple):
    """The size, mean and variance of some non-missing values."""

    row_count: float
    mean: float
    variance: float


class PooledStatistics(NamedTuple):
    """One feature over all sites. A class that no site describes has the count 0 and the overall figures."""

    counts: FloatArray
    means: FloatArray
    """For each class: a numeric mean, or the proportion of each category and then of the unlisted ones."""
    variance: float = 0.0
    """Of a numeric feature, within classes."""


def to_sample_moments(summary: Moments | Mostly) -> SampleMoments:
    if isinstance(summary, Moments):
        return SampleMoments(summary.count, summary.mean, summary.variance)
    return SampleMoments(summary.count, summary.value, 0.0)


def combine_moments(samples: Sequence[SampleMoments]) -> SampleMoments:
    """Return the moments of the union of `samples`."""
    row_count = sum(sample.row_count for sample in samples)
    mean = sum(sample.row_count * sample.mean for sample in samples) / row_count
    squares = sum(sample.row_count * (sample.variance + (sample.mean - mean) ** 2) for sample in samples)
    return SampleMoments(row_count, mean, squares / row_count)


def pool_statistics(
    features: Sequence[Feature], classes: Sequence[Label], weighted_sites: Sequence[tuple[float, Site]]
) -> dict[Feature, PooledStatistics]:
    """Pool each of `features` that has summaries for two or more `classes`, with each site's rows weighted."""
    pooled = {}
    for feature in features:
        summary_type = Frequencies if feature.categorical else Moments | Mostly
        by_class: list[list[Any]] = [[] for _ in classes]
        for weight, site in weighted_sites:
            for label, summary in zip(site.classes, site.features.get(feature.name, ()), strict=False):
                if isinstance(summary, summary_type) and label in classes:
                    by_class[classes.index(label)].append((weight, summary))
        if sum(map(bool, by_class)) < 2:
            continue
        statistics = _pool_frequencies(feature, by_class) if feature.categorical else _pool_moments(by_class)
        if statistics is not None:
            pooled[feature] = statistics
    return pooled


def build_discriminant(pooled: dict[Feature, PooledStatistics], class_count: int) -> list[Linear]:
    """Return each class's log-likelihood up to a constant, for independent features. A missing value adds 0."""
    terms: list[list[Slope | Points]] = [[] for _ in range(class_count)]
    offsets = np.zeros(class_count)
    for feature, (counts, means, variance) in pooled.items():
        overall_mean = counts @ means / counts.sum()
        for class_index, class_terms in enumerate(terms):
            if feature.categorical:
                codes = np.flatnonzero(overall_mean[:-1])
                points = np.log(means[class_index, codes] / overall_mean[codes]).tolist()
                labels = (feature.categories[code] for code in codes)
                class_terms.append(Points(feature.name, tuple(zip(labels, points, strict=True)), 0.0, 0.0))
                continue
            shrinkage = counts[class_index] / (counts[class_index] + _MEAN_SHRINKAGE_ROWS)
            difference = (means[class_index] - overall_mean) * shrinkage
            weight = float(difference / variance)
            score_at_midpoint = weight * float(overall_mean + difference / 2)
            class_terms.append(Slope(feature.name, weight, score_at_midpoint))
            offsets[class_index] -= score_at_midpoint
    return [Linear(tuple(class_terms), float(offset)) for class_terms, offset in zip(terms, offsets, strict=True)]


def compute_class_means(form: Linear, pooled: dict[Feature, PooledStatistics], class_count: int) -> FloatArray:
    """Return the mean of `form` in each class, up to a constant."""
    terms = {term.feature: term for term in form.terms}
    means = np.zeros(class_count)
    for feature, statistics in pooled.items():
        if feature.name in terms:
            means += statistics.means.reshape(class_count, -1) @ _get_weights(terms[feature.name], feature)
    return means


def round_linear_form(form: Linear, pooled: dict[Feature, PooledStatistics]) -> Linear:
    """Return `form` with few digits. The offset compensates at each feature's mean, so typical scores hardly move."""
    means = {feature.name: float(statistics.means.mean()) for feature, statistics in pooled.items()}
    terms: list[Slope | Points] = []
    offset = form.offset
    for term in form.terms:
        if isinstance(term, Points):
            term = replace(term, points=tuple((label, round(points, 4)) for label, points in term.points))
        elif term.feature in means:
            weight = float(f"{term.weight:.4g}")
            error_at_mean = (term.weight - weight) * means[term.feature]
            score_if_missing = None if term.blank is None else round(term.blank - error_at_mean, 4)
            term = Slope(term.feature, weight, score_if_missing)
            offset += error_at_mean
        terms.append(term)
    return Linear(tuple(terms), round(offset, 4) if pooled else offset)


def _pool_moments(by_class: list[list[tuple[float, Moments | Mostly]]]) -> PooledStatistics | None:
    samples = [to_sample_moments(summary) for entries in by_class for _, summary in entries]
    if len({sample.mean for sample in samples}) == 1:
        return None
    typical = combine_moments(samples)
    class_samples = {
        class_index: combine_moments([_weight_summary(weight, summary, typical) for weight, summary in entries])
        for class_index, entries in enumerate(by_class)
        if entries
    }
    overall = combine_moments(list(class_samples.values()))
    within_squares = sum(sample.row_count * sample.variance for sample in class_samples.values())
    # A part of the total variance is mixed in, so that no single feature is decisive.
    variance = 0.75 * within_squares / overall.row_count + 0.25 * overall.variance
    if not 0 < variance < np.inf:
        return None
    absent_class = SampleMoments(0, overall.mean, 0)
    counts, means, _ = np.array([class_samples.get(index, absent_class) for index in range(len(by_class))]).T
    return PooledStatistics(counts, means, variance)


def _weight_summary(weight: float, summary: Moments | Mostly, typical: SampleMoments) -> SampleMoments:
    row_count, mean, variance = to_sample_moments(summary)
    if isinstance(summary, Mostly):
        # Up to four rows have other values. Two are assumed to follow the `typical` distribution.
        other_proportion = min(2 / row_count, 0.3)
        mean += other_proportion * (typical.mean - mean)
        variance = 2 * other_proportion * typical.variance
    return SampleMoments(weight * row_count, mean, variance)


def _pool_frequencies(feature: Feature, by_class: list[list[tuple[float, Frequencies]]]) -> PooledStatistics | None:
    counts = np.zeros((len(by_class), len(feature.categories) + 1))
    for class_counts, entries in zip(counts, by_class, strict=True):
        for weight, summary in entries:
            for label, count in summary.categories:
                class_counts[feature.codes.get(label, -1)] += weight * count
    is_present = counts.sum(axis=0) > 0
    if is_present.sum() < 2:
        return None
    # A count that is rounded to 0 can be up to two rows.
    smoothed = counts + (is_present + is_present.sum() * counts.sum(axis=0) / counts.sum()) / 2
    smoothed[counts.sum(axis=1) == 0] = smoothed.sum(axis=0)
    return PooledStatistics(counts.sum(axis=1), smoothed / smoothed.sum(axis=1, keepdims=True))


def _get_weights(term: Slope | Points, feature: Feature) -> FloatArray:
    """Return the one weight of a numeric `term`, or the points of each category and then of the unlisted ones."""
    if isinstance(term, Slope):
        return np.array([term.weight])
    points = dict(term.points)
    other_points = term.other or 0.0
    return np.array([*(points.get(label, other_points) for label in feature.categories), other_points])
