"""Integration by information: which sources it applies to, and their joint fit."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ...rules import Feature, Label, Source, Tree
from ...rules.site_statistics import Site
from .joint_fit import JointFit
from .likelihoods import SiteLikelihood, read_likelihood
from .scores import Values, build_class_mapping

_MIN_ROWS = 200
_MIN_EVENTS_PER_SLOPE = 10
"""Below both limits the sites' fits are too unstable to add, and their class statistics predict better."""


class InformationResult(NamedTuple):
    fit: JointFit
    likelihoods: dict[str, SiteLikelihood]
    """By the name of the source."""
    constant_sites: list[tuple[float, Site]]
    """The weighted sites that were too small to fit a model. They count toward the overall prevalence."""


def fit_by_information(
    features: Sequence[Feature],
    values: Values,
    classes: Sequence[Label],
    sources: Sequence[Source],
    suspect_features: Collection[str],
) -> InformationResult | None:
    """Fit one linear model to `sources`, or return None unless each has information or is a constant learned model."""
    likelihoods = {}
    for source in sources:
        if likelihood := read_likelihood(values, source.decision):
            likelihoods[source.name] = likelihood
        elif not _is_constant(values, source):
            return None
    if not likelihoods or not _are_classes_connected(list(likelihoods.values()), classes):
        return None
    if _is_underpowered(list(likelihoods.values())):
        return None
    weights = []
    constant_sites = []
    for source, (weight, site) in zip(sources, weight_sites(sources), strict=True):
        if source.name in likelihoods:
            weights.append(weight)
        else:
            constant_sites.append((weight, site))
    fit = JointFit(features, classes, list(likelihoods.values()), weights, suspect_features)
    return InformationResult(fit, likelihoods, constant_sites)


def weight_sites(sources: Sequence[Source]) -> list[tuple[float, Site]]:
    """Return each site of `sources` with the number of times that its rows count, which is 1 under default weights."""
    row_counts = [sum(sum(site.class_counts) for site in source.decision.sites) for source in sources]
    sized_sources = [(source, count) for source, count in zip(sources, row_counts, strict=True) if count]
    total_weight = sum(source.weight for source, _ in sized_sources)
    weighted_sites = []
    for source, row_count in sized_sources:
        weight = source.weight / total_weight * sum(row_counts) / row_count
        weighted_sites += [(weight, site) for site in source.decision.sites]
    return weighted_sites


def _is_constant(values: Values, source: Source) -> bool:
    """Return whether `source` was learned at one site and predicts the same for every row."""
    sites = source.decision.sites
    if len(sites) != 1 or not sum(sites[0].class_counts):
        return False
    score_values = (values[ref.value] for ref in source.decision.scores)
    return all(isinstance(value, Tree) and not value.tests for value in score_values)


def _are_classes_connected(likelihoods: Sequence[SiteLikelihood], classes: Sequence[Label]) -> bool:
    """Return whether `likelihoods` compare each of `classes` with every other, directly or through further classes."""
    memberships = [build_class_mapping(likelihood.site.classes, classes).sum(axis=1) for likelihood in likelihoods]
    is_adjacent = np.transpose(memberships) @ memberships > 0
    return bool(np.linalg.matrix_power(is_adjacent, len(classes)).all())


def _is_underpowered(likelihoods: Sequence[SiteLikelihood]) -> bool:
    row_count = sum(likelihood.row_count for likelihood in likelihoods)
    event_count = sum(min(likelihood.site.class_counts) for likelihood in likelihoods)
    slope_count = max(len(likelihood.slopes) for likelihood in likelihoods)
    return row_count < _MIN_ROWS and event_count < _MIN_EVENTS_PER_SLOPE * slope_count
