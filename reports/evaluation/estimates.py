"""Estimates with confidence intervals, and their combination over several sites."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec.structs import replace
from scipy.special import betainc, ndtr

from ...learners.design_effects import compute_design_effect
from ...learners.ranking import Z95, Area
from ...rules.common.arrays import FloatArray
from ...rules.disclosure import Groups
from .results import Bounds, Estimate, NormalKind

_MAX_LOG_FACTOR = 100.0
_SUPREMUM_QUANTILE = 2 * 1.358
"""Kolmogorov's 95% quantile, in standard errors. It replaces `Z95` below a maximum, which is biased upward."""
_POISSON_UPPER_LIMIT_OF_ZERO = -math.log(0.025)


def estimate_proportion(success_count: float, row_count: int, design_effect: float = 1.0) -> Estimate:
    """Return `success_count / row_count` with Wilson's interval, for a sample size of `row_count / design_effect`."""
    z_squared = Z95**2 * design_effect
    centre = (success_count + z_squared / 2) / (row_count + z_squared)
    variance = success_count * (row_count - success_count) / row_count
    half_width = math.sqrt(z_squared * (variance + z_squared / 4)) / (row_count + z_squared)
    low = max(centre - half_width, 0.0)
    high = min(centre + half_width, 1.0)
    return Estimate(success_count / row_count, low, high, "share", row_count, design_effect=design_effect)


def bound_proportion(success_bounds: Bounds, row_count: int, design_effect: float = 1.0) -> Estimate:
    """Return a proportion of `row_count` whose interval covers those of all counts within `success_bounds`."""
    minimum, maximum = success_bounds
    lowest = estimate_proportion(minimum, row_count, design_effect)
    if minimum == maximum:
        return lowest
    highest = estimate_proportion(maximum, row_count, design_effect)
    return replace(lowest, value=(minimum + maximum) / 2 / row_count, high=highest.high, count_bounds=success_bounds)


def estimate_proportion_difference(gained: int, lost: int, row_count: int, design_effect: float = 1.0) -> Estimate:
    """Return `(gained - lost) / row_count` with Bonett and Price's interval and McNemar's exact test.

    Both use the counts divided by `design_effect`.
    """
    padded_count = row_count / design_effect + 2
    smaller, larger = sorted((gained / design_effect, lost / design_effect))
    centre = (gained - lost) / design_effect / padded_count
    error = math.sqrt(((smaller + larger + 2) / padded_count - centre**2) / padded_count)
    p_value = min(1.0, 2 * float(betainc(larger, smaller + 1, 0.5))) if larger else 1.0
    low = max(centre - Z95 * error, -1.0)
    high = min(centre + Z95 * error, 1.0)
    value = (gained - lost) / row_count
    discordant = (gained, lost)
    return Estimate(value, low, high, "difference", row_count, error, p_value, discordant, design_effect=design_effect)


def bound_difference(net_bounds: Bounds, cancelling_count: int, row_count: int, design_effect: float = 1.0) -> Estimate:
    """Return a difference of proportions whose interval and p-value hold for every net gain within `net_bounds`.

    `cancelling_count` is the smaller of the two discordant counts.
    """

    def compute_difference(net_gain: int) -> Estimate:
        common_count = min(cancelling_count, (row_count - abs(net_gain)) // 2)
        gained = common_count + max(net_gain, 0)
        return estimate_proportion_difference(gained, gained - net_gain, row_count, design_effect)

    minimum, maximum = net_bounds
    if minimum == maximum:
        return compute_difference(minimum)
    return replace(
        compute_difference((minimum + maximum) // 2),
        value=(minimum + maximum) / 2 / row_count,
        low=compute_difference(minimum).low,
        high=compute_difference(maximum).high,
        p=compute_difference(min(max(minimum, 0), maximum)).p,
        count_bounds=net_bounds,
    )


def build_normal_estimate(kind: NormalKind, value: float, error: float, weight: float) -> Estimate:
    """Return `value` with a normal interval from its standard `error`.

    An area's is normal on the logit scale, and a ratio's on the log scale. A ratio's `weight` is its denominator.
    """
    low = value - Z95 * error
    high = value + Z95 * error
    p_value = None
    if kind == "area":
        low, high = Area(value, error).interval
    elif kind == "mean":
        low = max(low, 0.0)
    elif kind == "distance":
        low = max(value - _SUPREMUM_QUANTILE * error, 0.0)
        high = min(high, 1.0)
    elif kind == "ratio" and value > 0:
        factor = math.exp(min(Z95 * error / value, _MAX_LOG_FACTOR))
        low = value / factor
        high = value * factor
    elif kind == "ratio":
        low = 0.0
        high = max(high, _POISSON_UPPER_LIMIT_OF_ZERO / weight)
    elif kind == "difference":
        p_value = 2 * float(ndtr(-abs(value) / error)) if error else float(value == 0)
    return Estimate(value, low, high, kind, weight, error, p_value)


def estimate_mean(kind: Literal["mean", "difference"], values: FloatArray, groups: Groups = None) -> Estimate:
    """Return the mean of `values`, with an interval that allows for `groups`."""
    error = float(values.std(ddof=1)) * math.sqrt(compute_design_effect(values, groups) / len(values))
    return build_normal_estimate(kind, float(values.mean()), error, len(values))


def combine_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Return the weighted mean of the sites' `estimates`. That pools the rows of proportions, means and ratios."""
    kind = estimates[0].kind
    weight = sum(estimate.weight for estimate in estimates)
    if kind != "share" and not estimates[0].discordant:
        value = sum(estimate.weight * estimate.value for estimate in estimates) / weight
        error = math.hypot(*(estimate.weight * estimate.error for estimate in estimates)) / weight
        return build_normal_estimate(kind, value, error, weight)

    minimum, maximum = np.sum([estimate.get_count_bounds() for estimate in estimates], axis=0).tolist()
    design_effect = sum(estimate.weight * estimate.design_effect for estimate in estimates) / weight
    if kind == "share":
        return bound_proportion((minimum, maximum), round(weight), design_effect)
    discordant = np.sum([estimate.discordant or (0, 0) for estimate in estimates], axis=0).tolist()
    return bound_difference((minimum, maximum), min(discordant), round(weight), design_effect)
