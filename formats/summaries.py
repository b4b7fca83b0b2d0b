"""Summary statistics of training rows that may leave the site. docs/privacy.md gives the reason for each safeguard."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..rules import Feature, Model
from ..rules.common.arrays import FloatArray, IntArray
from ..rules.disclosure import (
    MIN_PEOPLE,
    Groups,
    compute_winsor_bounds,
    count_people,
    count_people_by_code,
    find_dominant_value,
    round_count,
    round_to_error,
    select_groups,
    winsorize,
)
from ..rules.site_statistics import Frequencies, Moments, Mostly, Site, Summary

_MISSING_RATE_MARGIN = 0.1
"""A missing rate is unusual if it exceeds twice the training rate by this much."""


def summarize_site(
    features: Sequence[Feature],
    columns: FloatArray,
    target: Feature,
    labels: IntArray,
    groups: Groups = None,
) -> Site:
    """Return the class counts and the per-class summaries of `columns`, of shape (feature_count, row_count).

    `labels` are indices into the classes of `target`; rows with another value are skipped. `groups` has each row's
    person, or is None if each row is a different person.
    """
    rows_by_class = [np.flatnonzero(labels == class_index) for class_index in range(len(target.categories))]
    summaries = {
        feature.name: _summarize_by_class(feature, column, rows_by_class, groups)
        for feature, column in zip(features, columns, strict=True)
    }
    return Site(
        target.categories,
        tuple(map(len, rows_by_class)),
        {name: by_class for name, by_class in summaries.items() if any(by_class)},
        winsorized=True,
        rows_per_person=_estimate_rows_per_person(groups),
    )


def report_unusual_missing_rates(model: Model, missing_counts: Mapping[str, int], row_count: int) -> list[str]:
    """Return a warning for each feature that `model` uses and that is missing far more often than in training.

    `missing_counts` has the number of missing values by feature name, in a table of `row_count` rows.
    """
    if max(missing_counts.values(), default=0) <= _MISSING_RATE_MARGIN * row_count:
        return []
    sites = [site for decision in model.decisions for site in decision.sites]
    warnings = []
    for feature_index in model.class_scorer.input_slots:
        feature = model.features[feature_index]
        training_rate = _estimate_missing_rate(feature, sites)
        missing_rate = missing_counts.get(feature.name, 0) / row_count
        if missing_rate > 2 * training_rate + _MISSING_RATE_MARGIN:
            training_text = f"about {training_rate:.0%}" if training_rate > 0.05 else "few or none"
            warnings.append(
                f"Warning: {feature.name!r} is missing in {missing_rate:.0%} of these rows, but was in {training_text} "
                "of the training rows. The model relies on it, so its predictions here may be much worse."
            )
    return warnings


def _estimate_rows_per_person(groups: Groups) -> float:
    """Return the mean row count of a row's person in `groups`, winsorized and rounded to about a tenth of itself."""
    if groups is None or not len(groups):
        return 1.0
    row_counts = winsorize(np.unique_counts(groups).counts.astype(np.float64))
    mean_count = float(row_counts @ row_counts / row_counts.sum())
    return round_to_error(mean_count, mean_count / 10)


def _estimate_missing_rate(feature: Feature, sites: Sequence[Site]) -> float:
    """Return the fraction of the rows of `sites` in which `feature` was missing. It is 1 if optional and unknown."""
    if not feature.optional:
        return 0.0
    summaries = [summary for site in sites for summary in site.features.get(feature.name, ()) if summary]
    row_count = sum(sum(site.class_counts) for site in sites)
    return 1 - sum(summary.count for summary in summaries) / max(row_count, 1)


def _summarize_by_class(
    feature: Feature, column: FloatArray, rows_by_class: list[IntArray], groups: Groups
) -> tuple[Summary | None, ...]:
    """Return the summary of `column` for each index array in `rows_by_class`, or None where it is withheld."""
    # An imported model may list categories that few people have.
    common_codes = None
    if feature.categorical:
        is_listed = column < len(feature.categories)
        person_counts = count_people_by_code(column[is_listed].astype(np.intp), 0, select_groups(groups, is_listed))
        common_codes = np.flatnonzero(person_counts >= MIN_PEOPLE)
    return tuple(
        _summarize_column(feature, column[rows], common_codes, select_groups(groups, rows)) for rows in rows_by_class
    )


def _summarize_column(
    feature: Feature, column: FloatArray, common_codes: IntArray | None, groups: Groups
) -> Summary | None:
    """Return the summary of one class's `column`. `common_codes` are the categories that may be listed, or None."""
    is_present = np.isfinite(column)
    person_count = count_people(groups, is_present)
    if person_count < MIN_PEOPLE:
        return None
    values = column if person_count == len(column) else column[is_present]
    rows_per_person = len(values) / person_count
    count = round_count(len(values), len(column), rows_per_person)
    if common_codes is None:
        return _summarize_numbers(values, select_groups(groups, is_present), person_count, count)
    if not len(common_codes):
        return None
    counts = np.bincount(values.astype(np.intp), minlength=len(feature.categories)).tolist()
    frequencies = []
    for code in common_codes.tolist():
        if rounded_count := round_count(counts[code], len(values), rows_per_person):
            frequencies.append((feature.categories[code], rounded_count))
    return Frequencies(count, tuple(frequencies))


def _summarize_numbers(values: FloatArray, groups: Groups, person_count: int, count: int) -> Summary | None:
    """Return the summary of the finite `values` of `person_count` people. `count` is their rounded row count."""
    dominant_value = find_dominant_value(values, groups)
    if dominant_value is None:
        low, high = compute_winsor_bounds(values, groups)
        if low < high:
            return _compute_moments(np.minimum(np.maximum(values, low), high), person_count, count)
        dominant_value = low
    if count_people(groups, values == dominant_value) < MIN_PEOPLE:
        return None
    return Mostly(count, dominant_value)


def _compute_moments(values: FloatArray, person_count: int, count: int) -> Moments | None:
    """Return the rounded moments of the winsorized `values`, or None if the variance overflows or underflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        mean = float(np.add.reduce(values)) / len(values)
        centered = values - mean
        deviation = math.sqrt(centered.dot(centered) / (len(values) - 1))
    if not 1e-150 < deviation < 1e150:
        return None
    error = deviation / math.sqrt(person_count)
    variance = round_to_error(deviation, error) ** 2
    return Moments(count, round_to_error(mean, error), float(f"{variance:.12g}"))
