"""Thresholds and probabilities with few digits. A threshold lies between data values, so it discloses none."""

import math
from collections.abc import Iterable
from decimal import ROUND_DOWN, Context

import numpy as np
from numpy.typing import ArrayLike

from ..rules import Feature
from ..rules.common.arrays import FloatArray

_MAX_DIGITS = 18
_NEIGHBOR_OFFSETS = np.array([[0.0], [-1.0], [1.0]])
_THREE_DIGITS = Context(prec=3, rounding=ROUND_DOWN)


def find_shortest_between(low: ArrayLike, high: ArrayLike, excluded: FloatArray | None = None) -> FloatArray:
    """Return the number with the fewest digits strictly between each `low` and `high`, and not in sorted `excluded`.

    Ties go to the number nearest to the midpoint. Where no float lies between the two, the result is `low`.
    """
    low = np.atleast_1d(np.asarray(low, float))
    high = np.atleast_1d(np.asarray(high, float))
    result = low.copy()
    midpoints = low / 2 + high / 2
    pending = np.arange(len(low))
    with np.errstate(all="ignore"):
        decimals = -np.ceil(np.log10(high / 2 - low / 2) + 0.31)
        for _ in range(_MAX_DIGITS):
            for step in (1.0, 0.5):
                candidates = _list_nearest_multiples(midpoints[pending], decimals[pending], step)
                is_valid = (low[pending] < candidates) & (candidates < high[pending])
                if excluded is not None:
                    indices = np.minimum(np.searchsorted(excluded, candidates), len(excluded) - 1)
                    is_valid &= excluded[indices] != candidates
                is_solved = is_valid.any(axis=0)
                result[pending[is_solved]] = candidates[is_valid.argmax(axis=0)[is_solved], is_solved]
                pending = pending[~is_solved]
                if not len(pending):
                    return result + 0.0
            decimals += 1
    return result


def _list_nearest_multiples(values: FloatArray, decimals: FloatArray, step: float) -> FloatArray:
    """Return the three multiples of `step * 10**-decimals` around each of `values`, the nearest first."""
    # Non-negative powers of ten are exact, so each result equals the float that its decimal text parses to.
    multiplier = 10.0 ** np.maximum(decimals, 0)
    divisor = 10.0 ** np.maximum(-decimals, 0)
    multiples = np.rint(values * multiplier / divisor / step) + _NEIGHBOR_OFFSETS
    return multiples * step * divisor / multiplier


def compute_cut_points(
    features: Iterable[Feature], columns: Iterable[FloatArray], max_count: int = 255
) -> dict[str, FloatArray]:
    """Return ascending thresholds for each numeric feature, by name.

    There is one in each gap between the values of its column or, if those are over `max_count`, between quantiles.
    """
    cuts = {}
    low_cardinality = {}
    for feature, column in zip(features, columns, strict=True):
        if feature.categorical:
            continue
        values = np.sort(column)[: np.count_nonzero(~np.isnan(column))]
        is_first = np.ones(len(values), np.bool_)
        is_first[1:] = values[1:] != values[:-1]
        distinct = values[is_first]
        if len(distinct) <= max_count + 1:
            low_cardinality[feature.name] = distinct
            continue
        # Some edges are quantiles of the distinct values, so that a sparse tail has cuts too.
        distinct_edges = distinct[np.linspace(0, len(distinct) - 1, max_count // 4).astype(np.intp)]
        row_edges = values[np.linspace(0, len(values) - 1, max_count + 1 - len(distinct_edges)).astype(np.intp)]
        edges = np.union1d(distinct_edges, row_edges)
        cuts[feature.name] = find_shortest_between(edges[:-1], edges[1:], distinct)

    # Call overhead dominates in a small table, so the low-cardinality columns share one call.
    low = np.concatenate([[], *(distinct[:-1] for distinct in low_cardinality.values())])
    high = np.concatenate([[], *(distinct[1:] for distinct in low_cardinality.values())])
    all_cuts = find_shortest_between(low, high)
    start = 0
    for name, distinct in low_cardinality.items():
        stop = start + max(len(distinct) - 1, 0)
        cuts[name] = all_cuts[start:stop]
        start = stop
    return cuts


def round_cut(feature: Feature, cut: float) -> float:
    """Return the bound of `feature <= cut`, floored for an integer feature so that 4.2 meets a printed "dose > 4"."""
    return float(math.floor(cut)) if feature.kind == "integer" else cut


def round_probabilities(probabilities: FloatArray) -> tuple[float, ...]:
    """Round `probabilities` down to three digits, and add the remainder to the largest so that it stays the largest."""
    rounded = [_THREE_DIGITS.create_decimal(repr(probability)) for probability in probabilities.tolist()]
    rounded[int(probabilities.argmax())] += 1 - sum(rounded)
    return tuple(map(float, rounded))
