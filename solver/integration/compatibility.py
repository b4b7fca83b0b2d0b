"""Checks that the sources describe the same target, classes and measurements."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from msgspec.structs import replace

from ...rules import ConjoinError, Feature, Model, Source
from ...rules.analysis.merge import merge_features
from ...rules.analysis.missing_codes import find_overrides
from ...rules.site_statistics import Frequencies, Moments, Mostly, Site
from ...rules.text.formatting import ConditionFormatter, format_list, format_number
from .discriminant import SampleMoments, combine_moments, to_sample_moments

DEFAULT_TARGET_NAME = "class"

_MIN_FINGERPRINT_SIZE = 20
"""Disjoint sites can agree by chance on fewer rounded statistics than this."""
_MIN_STANDARD_ERRORS = 4
"""Two sites' means must differ by this many standard errors to be implausible."""


def find_common_target(models: Sequence[Model], names: Sequence[str]) -> Feature:
    """Return the target of `models` with the classes of all. `names` identify the models in errors."""
    targets = [model.decision.target for model in models]
    target_name = _find_target_name(targets, names)
    targets = [replace(target, name=target_name) for target in targets]
    common = targets[0]
    for index, target in enumerate(targets):
        if target != common:
            common = merge_features(common, target, format_list(names[:index], "or"), names[index])
    _reject_unrelated_classes(targets, names)
    has_one_type = len({isinstance(label, str) for label in common.categories}) == 1
    if has_one_type and all(list(target.categories) == sorted(target.categories) for target in targets):
        return replace(common, categories=tuple(sorted(common.categories)))
    return common


def report_class_differences(target: Feature, sources: Sequence[Source]) -> Iterator[str]:
    """Yield a warning for each of `sources` that lacks a class of `target`."""
    for source in sources:
        absent_classes = [label for label in target.categories if label not in source.decision.classes]
        if absent_classes:
            descriptions = [ConditionFormatter().format_value(target, label) for label in absent_classes]
            yield (
                f"The classes differ: {source.name} lacks {format_list(descriptions)}. "
                "Check that each class means the same at every site."
            )


def report_category_differences(models: Sequence[Model], names: Sequence[str]) -> Iterator[str]:
    """Yield a warning for each feature of which two `models` share no category."""
    versions: dict[str, dict[frozenset[object], tuple[str, Feature]]] = {}
    for name, model in zip(names, models, strict=True):
        for feature in model.features:
            if len(feature.categories) > 1:
                versions.setdefault(feature.name, {}).setdefault(frozenset(feature.categories), (name, feature))
    for feature_versions in versions.values():
        for (first_name, first), (second_name, second) in combinations(feature_versions.values(), 2):
            if first.codes.keys().isdisjoint(second.codes):
                yield (
                    f"{first.name!r} has no value in common at {first_name} ({_format_categories(first)}) and "
                    f"{second_name} ({_format_categories(second)}). If they mean the same, recode them in a data "
                    "dictionary."
                )
                break


def describe_differing_codes(
    features: Sequence[Feature], models: Sequence[Model], names: Sequence[str]
) -> Iterator[str]:
    """Yield a warning for each of `models` that has codes which the merged `features` do not apply."""
    merged = {feature.name: feature for feature in features}
    for name, model in zip(names, models, strict=True):
        differing = [repr(feature.name) for feature in model.features if find_overrides(feature, merged[feature.name])]
        if differing:
            yield (
                f"{name} has missing codes or recodings for {format_list(differing)} that not all sources share. The "
                "other sources read those values as recorded. If they apply at every site, learn with one data "
                "dictionary."
            )


def report_repeated_sites(sites: Sequence[Site]) -> Iterator[str]:
    """Yield a warning for each of `sites` that equals an earlier one in more statistics than chance explains."""
    first_sites: dict[str, Site] = {}
    for site in sites:
        first_site = first_sites.setdefault(repr(replace(site, name=None, information=None)), site)
        if first_site is not site and _count_varying_statistics(site) >= _MIN_FINGERPRINT_SIZE:
            yield f"{first_site.name} and {site.name} have the same statistics, so the same rows may be counted twice."


def report_implausible_means(features: Sequence[Feature], sites: Sequence[Site]) -> dict[str, str]:
    """Return a warning for each numeric feature that two `sites` can hardly have recorded in the same way."""
    messages = {}
    for feature in features:
        if not feature.categorical and feature.kind != "date" and (message := _describe_implausible(feature, sites)):
            messages[feature.name] = message
    return messages


def _find_target_name(targets: Sequence[Feature], names: Sequence[str]) -> str:
    """Return the one name of `targets`. `DEFAULT_TARGET_NAME` matches any."""
    owners: dict[str, str] = {}
    for model_name, target in zip(names, targets, strict=True):
        if target.name != DEFAULT_TARGET_NAME:
            owners.setdefault(target.name, model_name)
    if len(owners) > 1:
        first, second, *_ = owners
        raise ConjoinError(
            f"{owners[first]} predicts {first!r} and {owners[second]} predicts {second!r}. If that is one target, "
            "list one name among the other's aliases in a data dictionary, and learn with --dictionary. To combine "
            "different targets, use join."
        )
    return next(iter(owners), DEFAULT_TARGET_NAME)


def _reject_unrelated_classes(targets: Sequence[Feature], names: Sequence[str]) -> None:
    """Raise ConjoinError unless shared classes connect all `targets`. One with a single class need not share it."""
    remaining = {name: target.categories for name, target in zip(names, targets, strict=True) if target.categories[1:]}
    if not remaining:
        return
    first_name, first_classes = next(iter(remaining.items()))
    reached_classes = set(first_classes)
    while connected_names := [name for name, classes in remaining.items() if not reached_classes.isdisjoint(classes)]:
        for name in connected_names:
            reached_classes.update(remaining.pop(name))
    if remaining:
        name, classes = next(iter(remaining.items()))
        raise ConjoinError(
            f"{first_name} has the classes {list(first_classes)} and {name} has {list(classes)}, with none in common. "
            "Recode one site's classes as the other's in a data dictionary, and learn with --dictionary."
        )


def _format_categories(feature: Feature) -> str:
    text = ", ".join(map(str, feature.categories[:3]))
    return f"{text}, ..." if len(feature.categories) > 3 else text


def _count_varying_statistics(site: Site) -> int:
    """Return how many of the stored numbers of `site` vary between samples of one population."""
    count = 0
    for summaries in site.features.values():
        for summary in summaries:
            if isinstance(summary, Moments):
                count += 2
            elif isinstance(summary, Frequencies):
                count += max(len(summary.categories) - 1, 0)
    return count


def _describe_implausible(feature: Feature, sites: Sequence[Site]) -> str | None:
    """Return a warning about the first pair of `sites` whose means of `feature` suggest a recording error."""
    samples = [(site.name, moments) for site in sites if (moments := _get_moments(site, feature.name))]
    if len(samples) < 2:
        return None
    row_counts, means, variances = np.array([moments for _, moments in samples]).T
    deviations = np.sqrt(variances)
    errors = np.maximum(deviations[:, None], deviations) * np.sqrt(1 / row_counts[:, None] + 1 / row_counts)
    chance_differences = _MIN_STANDARD_ERRORS * errors
    for first, second in np.argwhere(abs(means[:, None] - means) > chance_differences).tolist():
        first_name, reference = samples[first]
        second_name, suspect = samples[second]
        if hint := _diagnose_difference(feature, reference, suspect, chance_differences[first, second]):
            return (
                f"The means of {feature.name!r} are implausibly far apart: {format_number(reference.mean, 3)} at "
                f"{first_name} and {format_number(suspect.mean, 3)} at {second_name}. {hint}"
            )
    return None


def _get_moments(site: Site, name: str) -> SampleMoments | None:
    summaries = site.features.get(name, ())
    samples = [to_sample_moments(summary) for summary in summaries if isinstance(summary, Moments | Mostly)]
    return combine_moments(samples) if samples else None


def _diagnose_difference(
    feature: Feature, reference: SampleMoments, suspect: SampleMoments, chance_difference: float
) -> str | None:
    """Return a hint if `suspect` looks like `reference` with zeros for missing values, or in another unit."""
    reference_deviation = math.sqrt(reference.variance)
    suspect_deviation = math.sqrt(suspect.variance)
    is_flag_or_grade = feature.kind == "integer" and max(abs(reference.mean), abs(suspect.mean)) < 5
    if is_flag_or_grade or not reference_deviation:
        return None
    has_enough_rows = min(reference.row_count, suspect.row_count) >= 20

    if reference.mean > 2 * reference_deviation and 0 <= suspect.mean < 0.9 * reference.mean:
        # The variance of the reference values, mixed with as many zeros as give the suspect mean.
        mixture_variance = suspect.mean / reference.mean * (reference.variance + reference.mean**2) - suspect.mean**2
        is_wider = has_enough_rows and suspect_deviation > 1.5 * reference_deviation
        is_mixture = is_wider and 0.7 * mixture_variance <= suspect.variance <= 1.4 * mixture_variance
        is_all_zero = suspect.mean == suspect_deviation == 0 and reference.row_count + suspect.row_count >= 40
        if is_mixture or is_all_zero:
            return "If 0 stands for missing there, say so in a data dictionary and learn again."

    # Another unit scales the mean and the deviation alike.
    unit_ratio = 0.0
    if has_enough_rows and suspect_deviation and suspect.mean > 0:
        unit_ratio = min(reference_deviation / suspect_deviation, reference.mean / suspect.mean)
    difference = abs(reference.mean - suspect.mean)
    is_far = difference > 2.5 * reference_deviation + chance_difference
    max_ratio = 1.8 if difference > 2 * reference_deviation else 3
    if reference_deviation >= suspect_deviation and (is_far or unit_ratio > max_ratio):
        return "Check that they use one unit, and that no code stands for missing."
    return None
