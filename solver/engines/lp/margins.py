"""Moving half-spaces and boxes by their rounding errors, to search near a tie or away from it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from .checker import Solution
from .half_spaces import (
    NO_ROUNDING,
    Bound,
    HalfSpace,
    Intervals,
    compute_rounding_error,
    estimate_excess,
    get_magnitude,
    get_minimizing_corner,
)
from .variables import Variable


def shrink_box(space: HalfSpace, box: Intervals) -> Intervals:
    """Return the part of `box` in which `space`, which is tied at its corner, can hold after rounding."""
    corner = get_minimizing_corner(space, box)
    excess, estimate_error = estimate_excess(space, corner)
    slack = 2 * (compute_rounding_error(space, corner, box) + estimate_error + abs(excess))
    box = dict(box)
    for variable, end in corner.items():
        weight = space.float_weights[variable]
        if abs(weight) <= 2 * space.rounding.relative.get(variable, 0.0):
            continue
        width = slack / abs(weight)
        if variable.is_integer and width < math.inf:
            width //= 1
        low, high = box[variable]
        # An open end must keep the float next to it.
        if end.is_open:
            width = max(width, math.ulp(end.value))
        if weight > 0 and end.value + width < high.value:
            box[variable] = low, Bound(end.value + width)
        elif weight < 0 and end.value - width > low.value:
            box[variable] = Bound(end.value - width), high
    return box


def relax_rows(
    spaces: Sequence[HalfSpace], indices: Collection[int], box: Intervals, corner: Mapping[Variable, Bound]
) -> list[HalfSpace]:
    """Move the bound of each of `indices` outward by its rounding error at `corner`, or else anywhere in `box`."""
    relaxed = list(spaces)
    for index in indices:
        space = spaces[index]
        if space.rounding is not NO_ROUNDING:
            error = space.rounding.absolute
            for variable, relative_error in space.rounding.relative.items():
                magnitude = abs(corner[variable].value) if variable in corner else get_magnitude(box[variable])
                error += relative_error * magnitude
            relaxed[index] = replace(space, bound=space.bound + 2 * Fraction(error), rounding=NO_ROUNDING)
    return relaxed


def add_margins(spaces: Sequence[HalfSpace], solution: Solution, relative_margin: float) -> list[HalfSpace]:
    """Tighten `spaces` by `relative_margin` of their magnitude at `solution`, and by the effect of integer rounding."""
    tightened = []
    for space in spaces:
        if not space.defining:
            terms = (abs(weight * Fraction(solution[variable])) for variable, weight in space.weights.items())
            margin = Fraction(relative_margin) * sum(terms, abs(space.bound))
            for variable, weight in space.weights.items():
                if variable.is_integer and solution[variable] % 1:
                    margin += abs(weight)
            space = replace(space, bound=space.bound - margin)
        tightened.append(space)
    return tightened
