"""Each site's unadjusted log odds ratios, from the class statistics that a model of any kind stores."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ...rules import Feature, Label, Model
from ...rules.disclosure import MIN_PEOPLE
from ...rules.site_statistics import Frequencies, Moments, Site, Summary
from .coefficients import CoefficientEstimate, SiteEstimate
from .heterogeneity import estimate_heterogeneity
from .integration import list_named_sites

_MIN_CLASS_PEOPLE = 15
"""With fewer people in a class, the normal approximation of an estimate is too poor."""
_ASSUMED_KURTOSIS = 9
"""That of an exponential distribution. A site's file has no fourth moments, and measurements are often skewed."""
_OMITTED_COUNT = 0.3
"""The count that replaces one that was rounded to 0, in rounding steps."""

type _Estimate = tuple[float, float]
"""A log odds ratio, and its variance if rows are independent."""


def estimate_unadjusted_effects(model: Model) -> list[CoefficientEstimate]:
    """Return the fixed-effect mean of each effect that two or more sites of the integrated `model` can estimate."""
    # Files of release 0.1.0 do not say whether rows are repeated visits, so their errors are unknown.
    sites = [site for site in list_named_sites(model.decision.sources) if site.winsorized]
    first_class, *other_classes = model.decision.classes
    estimates = []
    for label in other_classes:
        for feature in model.features:
            for category, reference in _list_contrasts(feature, sites):
                site_estimates = tuple(_iter_site_estimates(sites, feature, (first_class, label), category, reference))
                if len(site_estimates) < 2:
                    continue
                coefficients = np.array([estimate.coefficient for estimate in site_estimates])
                errors = np.array([estimate.standard_error for estimate in site_estimates])
                weights = (errors.min() / errors) ** 2
                mean = float(np.average(coefficients, weights=weights))
                error = float(errors.min() / math.sqrt(weights.sum()))
                heterogeneity = estimate_heterogeneity(coefficients, errors)
                keys = (label, feature.name, category, reference)
                estimates.append(CoefficientEstimate(*keys, mean, error, site_estimates, heterogeneity))
    return estimates


def _list_contrasts(feature: Feature, sites: Sequence[Site]) -> list[tuple[Label | None, Label | None]]:
    """Return each category of `feature` with the most frequent one as its reference, or (None, None) for a number."""
    if not feature.categorical:
        return [(None, None)]
    counts = Counter[Label]()
    for site in sites:
        for summary in site.features.get(feature.name, ()):
            if isinstance(summary, Frequencies):
                counts.update(dict(summary.categories))
    reference = max(counts, key=counts.__getitem__, default=None)
    return [(category, reference) for category in feature.categories if category in counts and category != reference]


def _iter_site_estimates(
    sites: Sequence[Site],
    feature: Feature,
    classes: tuple[Label, Label],
    category: Label | None,
    reference: Label | None,
) -> Iterator[SiteEstimate]:
    """Yield the effect of `feature` on the second of `classes` at each of `sites` that has enough people in both."""
    for site in sites:
        summaries = dict(zip(site.classes, site.features.get(feature.name, ()), strict=False))
        first, second = map(summaries.get, classes)
        if not (_has_enough_people(first, site) and _has_enough_people(second, site)):
            continue
        estimate = None
        if isinstance(first, Moments) and isinstance(second, Moments):
            estimate = _compare_moments(first, second)
        elif isinstance(first, Frequencies) and isinstance(second, Frequencies):
            estimate = _compare_frequencies(first, second, category, reference, site.rows_per_person)
        if estimate is not None and 1e-290 < estimate[1] < math.inf:
            yield SiteEstimate(site.name or "model", estimate[0], math.sqrt(estimate[1] * site.rows_per_person))


def _has_enough_people(summary: Summary | None, site: Site) -> bool:
    return summary is not None and summary.count >= _MIN_CLASS_PEOPLE * site.rows_per_person


def _compare_moments(first: Moments, second: Moments) -> _Estimate | None:
    """Return the discriminant estimate of the slope. The classes count equally, so prevalence does not affect it."""
    variance = (first.variance + second.variance) / 2
    if not variance > 0:
        return None
    slope = (second.mean - first.mean) / variance
    sampling_variance = 0.0
    for moments in (first, second):
        ratio = moments.variance / variance
        # Rounding to a step of one standard error adds a twelfth of the variance.
        mean_part = (1 + 1 / 12) * ratio / variance
        variance_part = (_ASSUMED_KURTOSIS - 1) * (slope * ratio / 2) ** 2
        sampling_variance += (mean_part + variance_part) / moments.count
    return slope, sampling_variance


def _compare_frequencies(
    first: Frequencies, second: Frequencies, category: Label | None, reference: Label | None, rows_per_person: float
) -> _Estimate | None:
    """Return Woolf's estimate for `category` against `reference`, or None if either is absent from both classes."""
    tables = [dict[Label | None, int](summary.categories) for summary in (first, second)]
    counts = np.array([[table.get(label, 0) for label in (reference, category)] for table in tables], np.float64)
    if not counts.any(axis=0).all():
        return None
    counts = counts.clip(min=_OMITTED_COUNT * MIN_PEOPLE * rows_per_person)
    rounding_variances = rows_per_person * (MIN_PEOPLE / counts) ** 2 / 12
    log_odds = np.log(counts[:, 1] / counts[:, 0])
    return float(log_odds[1] - log_odds[0]), float((1 / counts + rounding_variances).sum())
