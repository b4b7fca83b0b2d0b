"""Simplifying a witness: round values near typical ones, with missing values only where they are required."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...rules import Feature
from ...rules.analysis.domains import get_feature_domain
from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.common.floats import MAX_FLOAT
from ...rules.common.jit import Kernel, register_helper
from ...rules.features import FeatureValue
from ..problem import Point
from .statistics import FeatureStatistics

_MAX_CATEGORY_CANDIDATES = 50
_IMPUTATION_OFFSETS = 0, 0.5, -0.5, 1, -1, 2, -2, 4, -4
"""Candidates for a missing value, in units of the scale from the location."""
_INTERPOLATION_FRACTIONS = 0, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1
"""Candidates between the location (0) and the current value (1)."""


@register_helper
def find_round_number(low: float, high: float, target: float, scale: float, is_integer: bool) -> float:
    """Return a number from `low` to `high`, close to `target`, with no more digits than `scale` requires."""
    target = min(max(target, low, -MAX_FLOAT), high, MAX_FLOAT)
    first_exponent = math.floor(math.log10(scale) - 0.5)
    stop_exponent = max(first_exponent - 18, -300)
    if is_integer:
        first_exponent = max(first_exponent, 0)
        stop_exponent = -1
    for exponent in range(first_exponent, stop_exponent, -1):
        # A power of ten below 1 is inexact as a float, so its reciprocal is used.
        power = 10.0 ** abs(exponent)
        mantissa = target / power if exponent > 0 else target * power
        if not abs(mantissa) < 2**53:
            break
        nearest = round(mantissa)
        for multiple in (nearest, nearest + 1, nearest - 1):
            candidate = multiple * power if exponent > 0 else multiple / power
            if low <= candidate <= high:
                return candidate
    return target


@Kernel
def round_point(low: Point, high: Point, location: Point, scale: Point, is_integer: BoolArray) -> None:
    """Overwrite `low` with round values from `low` to `high`. Entries with equal or NaN bounds are unchanged."""
    for index in range(len(low)):
        if low[index] < high[index]:
            low[index] = find_round_number(low[index], high[index], location[index], scale[index], is_integer[index])


def choose_point_in_box(features: Sequence[Feature], low: Point, high: Point, statistics: FeatureStatistics) -> Point:
    """Return a point from `low` to `high` with round values near `statistics.location`."""
    point = low.tolist()
    location = statistics.location.tolist()
    scale = statistics.scale.tolist()
    is_integer = [feature.is_integer for feature in features]
    # Without compilation, the kernel is faster on lists than on arrays.
    round_point.run_interpreted(point, high.tolist(), location, scale, is_integer)  # pyright: ignore
    return np.array(point, np.float64)


def simplify_witness(
    features: Sequence[Feature],
    point: Point,
    statistics: FeatureStatistics,
    accept: Callable[[FloatArray], BoolArray],
) -> Point:
    """Move each value of `point` towards its typical value, the most extreme first, as far as `accept` allows.

    `accept` receives candidates as columns, in order of preference, and returns which are still witnesses.
    """
    point = point.copy()
    deviations = np.nan_to_num(np.abs(point - statistics.location) / statistics.scale, nan=np.inf)
    for index in np.argsort(-deviations, kind="stable").tolist():
        location = float(statistics.location[index])
        scale = float(statistics.scale[index])
        values = _list_candidate_values(features[index], float(point[index]), location, scale)
        if not values:
            continue
        candidates = np.repeat(point[:, None], len(values), axis=1)
        candidates[index] = values
        is_accepted = accept(candidates)
        if is_accepted.any():
            point[index] = values[is_accepted.argmax()]
    return point


def decode_point(features: Sequence[Feature], point: Point) -> dict[str, FeatureValue]:
    """Return the values of `point` by feature name, as a user would write them."""
    return {feature.name: feature.decode(value) for feature, value in zip(features, point.tolist(), strict=True)}


def _list_candidate_values(feature: Feature, value: float, location: float, scale: float) -> list[float]:
    """Return replacements for `value`, in order of preference."""
    is_missing = math.isnan(value)
    if feature.categorical:
        other_codes = range(min(len(feature.categories), _MAX_CATEGORY_CANDIDATES)) if is_missing else ()
        return [location, *other_codes] if feature.categories else []
    if is_missing:
        targets = [location + scale * offset for offset in _IMPUTATION_OFFSETS]
    else:
        targets = [location + (value - location) * fraction for fraction in _INTERPOLATION_FRACTIONS]
    low, high, _, _ = get_feature_domain(feature)
    is_integer = feature.is_integer
    candidates = [find_round_number(low, high, target, scale, is_integer) for target in targets]
    if not is_missing:
        for extra_digits in range(8):
            finer_scale = scale / 10**extra_digits
            candidates.append(find_round_number(low, value, value, finer_scale, is_integer))
            candidates.append(find_round_number(value, high, value, finer_scale, is_integer))
    return list(dict.fromkeys(candidates))
