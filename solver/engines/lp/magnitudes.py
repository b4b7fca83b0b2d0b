"""Bounds on the variables that cancel in a certificate. Their rounding errors do not cancel, and grow with them."""

from collections.abc import Sequence

import numpy as np

from ....rules.common.arrays import FloatArray
from .half_spaces import Bound, HalfSpace, Intervals

_MIN_SINGULAR_VALUE = 1e-9
"""Relative to the largest. Below it, rounding errors are amplified too much to bound the variables."""
_SAFETY_FACTOR = 2.0


def bound_magnitudes(spaces: Sequence[HalfSpace], box: Intervals) -> Intervals | None:
    """Return finite intervals for all points of `box` at which every one of `spaces` is tight to within rounding.

    Only such points can satisfy the rows of a certificate. The result is None if they may be arbitrarily large.
    """
    variables = list(dict.fromkeys(variable for space in spaces for variable in space.weights))
    matrix = np.array([[space.float_weights.get(variable, 0.0) for variable in variables] for space in spaces])
    bounds = np.array([space.float_bound for space in spaces])
    ends = np.array([(box[variable][0].value, box[variable][1].value) for variable in variables])
    low, high = np.where(np.abs(ends) < 1e300, ends, np.copysign(np.inf, ends)).T
    with np.errstate(all="ignore"):
        while _propagate_bounds(matrix, bounds, low, high):
            pass
        magnitudes = np.maximum(np.abs(low), np.abs(high))
        is_unbounded = np.isinf(magnitudes)
        if is_unbounded.any():
            row_magnitudes = np.abs(bounds) + np.abs(matrix[:, ~is_unbounded]) @ magnitudes[~is_unbounded]
            solution_magnitudes = _bound_solution(matrix[:, is_unbounded], row_magnitudes)
            if solution_magnitudes is None:
                return None
            magnitudes[is_unbounded] = solution_magnitudes
    limits = (_SAFETY_FACTOR * magnitudes).tolist()
    if not all(limit < 1e300 for limit in limits):
        return None
    return {variable: (Bound(-limit), Bound(limit)) for variable, limit in zip(variables, limits, strict=True)}


def _propagate_bounds(matrix: FloatArray, bounds: FloatArray, low: FloatArray, high: FloatArray) -> bool:
    """Replace, in place, the infinite ends that a single row bounds. Return whether there was one."""
    minima = np.where(matrix == 0, 0.0, matrix * np.where(matrix > 0, low, high))
    is_infinite = np.isinf(minima)
    minima[is_infinite] = 0.0
    has_finite_rest = is_infinite.sum(axis=1, keepdims=True) == is_infinite
    limits = (bounds[:, None] - minima.sum(axis=1, keepdims=True) + minima) / matrix
    implied_high = np.where(has_finite_rest & (matrix > 0), limits, np.inf).min(axis=0)
    implied_low = np.where(has_finite_rest & (matrix < 0), limits, -np.inf).max(axis=0)
    is_new_high = np.isinf(high) & np.isfinite(implied_high)
    is_new_low = np.isinf(low) & np.isfinite(implied_low)
    high[is_new_high] = implied_high[is_new_high]
    low[is_new_low] = implied_low[is_new_low]
    return bool(is_new_high.any() or is_new_low.any())


def _bound_solution(matrix: FloatArray, row_magnitudes: FloatArray) -> FloatArray | None:
    """Return a bound on `abs(x)` where `abs(matrix @ x) <= row_magnitudes`, or None if `matrix` has a null space."""
    column_scales = np.abs(matrix).max(axis=0)
    if len(matrix) < len(column_scales) or not column_scales.all():
        return None
    matrix = matrix / column_scales
    row_scales = np.abs(matrix).max(axis=1)
    row_scales[row_scales == 0] = 1.0
    matrix /= row_scales[:, None]
    if np.linalg.matrix_rank(matrix, rtol=_MIN_SINGULAR_VALUE) < len(column_scales):
        return None
    return np.abs(np.linalg.pinv(matrix)) @ (row_magnitudes / row_scales) / column_scales
