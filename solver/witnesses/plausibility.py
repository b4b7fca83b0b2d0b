"""Searching again for a plausible witness, when simplifying one feature at a time ends in a local optimum."""

import math
from collections.abc import Callable

import numpy as np

from ...rules.analysis.domains import FeatureDomain
from ..context import QueryContext
from ..engines.branch_and_bound.grid import Region
from ..problem import Deadline, Point

type WitnessSearch = Callable[[Region, Deadline], Point | None]
"""Returns a simplified witness in the region, or None if it finds none before the deadline."""

_TIMEOUT = 2.0
_MAX_DEVIATION = 2.5
"""In units of the feature's scale."""


def get_plausible_domains(context: QueryContext) -> list[FeatureDomain]:
    """Return each feature's non-missing values near its location. A typically positive feature stays at or above 0."""
    return context.get_or_create("plausible domains", lambda: _compute_plausible_domains(context))


def find_plausible_witness(context: QueryContext, point: Point, region: Region, search: WitnessSearch) -> Point:
    """Return `point`, or a witness in `region` from `search` with fewer extreme or missing values.

    `point` may also be a pair, which has one more entry than there are features.
    """
    deadline = Deadline(_TIMEOUT)
    plausible_domains = get_plausible_domains(context)
    extreme_domains = {
        index: domain
        for index, (domain, value) in enumerate(zip(plausible_domains, point.tolist(), strict=False))
        if not (domain.low <= value <= domain.high or value in domain.codes)
    }
    if _intersect_domains(region, extreme_domains):
        plausible_region = _intersect_domains(region, dict(enumerate(plausible_domains)))
        witness = search({**region, **plausible_region}, Deadline(_TIMEOUT / 2))
        if witness is not None:
            return witness
    if np.isnan(point).any():
        return _fill_missing_values(context, point, region, search, deadline)
    return point


def _fill_missing_values(
    context: QueryContext, point: Point, region: Region, search: WitnessSearch, deadline: Deadline
) -> Point:
    """Return a witness without missing values or, failing that, with as many filled in as a greedy search can."""
    domains = {index: domain._replace(allows_missing=False) for index, domain in enumerate(context.domains)}
    domains = _intersect_domains(region, domains)
    if np.isnan(point[list(domains)]).any():
        witness = search({**region, **domains}, deadline)
        if witness is not None:
            return witness
    for missing_index in domains:
        if not math.isnan(point[missing_index]):
            continue
        required_domains = {
            index: domain for index, domain in domains.items() if index == missing_index or not math.isnan(point[index])
        }
        witness = search({**region, **required_domains}, deadline)
        if witness is not None:
            point = witness
    return point


def _intersect_domains(region: Region, domains: Region) -> dict[int, FeatureDomain]:
    """Return `domains` intersected with `region`, omitting those that are left with no non-missing value."""
    intersections = {index: region.get(index, domain) & domain for index, domain in domains.items()}
    return {index: domain for index, domain in intersections.items() if domain.allows_non_missing}


def _compute_plausible_domains(context: QueryContext) -> list[FeatureDomain]:
    location, scale = context.feature_statistics
    floors = np.where(location > scale / 4, 0.0, -np.inf)
    lows = np.maximum(location - _MAX_DEVIATION * scale, floors)
    highs = location + _MAX_DEVIATION * scale
    is_integer = [feature.is_integer for feature in context.features]
    lows = np.where(is_integer, np.floor(lows), lows)
    highs = np.where(is_integer, np.ceil(highs), highs)
    return [
        domain & FeatureDomain(low, high, domain.codes, False)
        for domain, low, high in zip(context.domains, lows.tolist(), highs.tolist(), strict=True)
    ]
