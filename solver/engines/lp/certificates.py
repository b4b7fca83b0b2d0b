"""Infeasibility certificates: nonnegative multipliers whose combination of half-spaces misses a box."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from .half_spaces import (
    NO_ROUNDING,
    Bound,
    HalfSpace,
    Intervals,
    compute_excess,
    compute_rounding_error,
    estimate_excess,
    get_minimizing_corner,
    has_unbounded_error,
)
from .magnitudes import bound_magnitudes

type Multipliers = Mapping[int, Fraction]
"""A multiplier for each of some row indices."""


class Conflict(NamedTuple):
    """A verified certificate."""

    row_indices: Sequence[int]
    """The indices of the half-spaces that are jointly infeasible."""
    combined: HalfSpace
    """Their weighted sum, which misses the box."""
    is_tie: bool
    """Whether it misses by less than the rounding error, so that `predict` may still satisfy the half-spaces."""
    is_unbounded: bool = False
    """Whether it is a tie only because unbounded variables cancel, whose rounding error can exceed any margin."""


def is_violated(space: HalfSpace, corner: Mapping[Any, Bound], box: Intervals, *, beyond_rounding: bool) -> bool:
    """Return whether `space` is false at its minimizing `corner`: exactly, or also `beyond_rounding`."""
    estimate, estimate_error = estimate_excess(space, corner)
    if estimate < -estimate_error:
        return False
    margin = compute_rounding_error(space, corner, box) if beyond_rounding else 0.0
    if abs(estimate - margin) > estimate_error:
        return estimate > margin
    excess = compute_excess(space, corner)
    if excess == margin:
        return not margin and (space.strict or any(end.is_open for end in corner.values()))
    return excess > margin


def check_combination(
    spaces: Sequence[HalfSpace], row_indices: Sequence[int], combined: HalfSpace, box: Intervals
) -> Conflict | None:
    """Return a conflict if `combined`, a weighted sum of the `spaces` at `row_indices`, misses `box`."""
    corner = get_minimizing_corner(combined, box)
    if not is_violated(combined, corner, box, beyond_rounding=False):
        return None
    if not is_violated(combined, corner, box, beyond_rounding=True):
        return Conflict(row_indices, combined, is_tie=True)
    if has_unbounded_error(combined, box):
        finite_box = bound_magnitudes([combined, *(spaces[index] for index in row_indices)], box)
        if finite_box is None or not is_violated(combined, corner, finite_box, beyond_rounding=True):
            return Conflict(row_indices, combined, is_tie=True, is_unbounded=True)
    return Conflict(row_indices, combined, is_tie=False)


def verify_multipliers(spaces: Sequence[HalfSpace], multipliers: Multipliers, box: Intervals) -> Conflict | None:
    """Return the conflict that `multipliers` certify for `spaces` in `box`, or None if they certify nothing."""
    row_indices = sorted(index for index, multiplier in multipliers.items() if multiplier > 0)
    if not row_indices:
        return None
    largest = max(multipliers.values())
    weights: dict[Any, Fraction] = defaultdict(Fraction)
    bound = Fraction(0)
    rounding = NO_ROUNDING
    for index in row_indices:
        space = spaces[index]
        multiplier = multipliers[index] / largest
        for variable, weight in space.weights.items():
            weights[variable] += multiplier * weight
        bound += multiplier * space.bound
        rounding += space.rounding.scale(multiplier)
    if any(weight and not float(weight) for weight in weights.values()):
        return None  # An underflowed weight has no sign in `float_weights`.
    strict = any(spaces[index].strict for index in row_indices)
    return check_combination(spaces, row_indices, HalfSpace(dict(weights), bound, strict, rounding=rounding), box)


def repair_multipliers(spaces: Sequence[HalfSpace], hint: Mapping[int, float], box: Intervals) -> Multipliers:
    """Adjust the floating-point multipliers in `hint` so that variables that nearly cancel do so exactly.

    Otherwise a residual weight of 1e-17 on a variable that is unbounded in `box` would void the certificate.
    """
    columns: dict[Any, dict[int, float]] = defaultdict(dict)
    for index, multiplier in hint.items():
        for variable, weight in spaces[index].float_weights.items():
            if box[variable][0].value < box[variable][1].value:
                columns[variable][index] = multiplier * weight
    pivots: list[tuple[int, dict[int, Fraction]]] = []
    for variable, terms in sorted(columns.items(), key=lambda column: len(column[1])):
        if abs(math.fsum(terms.values())) > 1e-9 * sum(map(abs, terms.values())):
            continue
        equation = {index: spaces[index].weights[variable] for index in terms}
        for pivot_index, expression in pivots:
            substitute_variable(equation, pivot_index, expression)
        if equation and len(pivots) < len(hint) - 1:
            pivot_index = max(equation, key=lambda index: abs(equation[index]) * hint[index])
            divisor = -equation.pop(pivot_index)
            pivots.append((pivot_index, {index: weight / divisor for index, weight in equation.items()}))
    multipliers = {index: Fraction(multiplier) for index, multiplier in hint.items()}
    for pivot_index, expression in reversed(pivots):
        products = (weight * multipliers[index] for index, weight in expression.items())
        multipliers[pivot_index] = sum(products, Fraction(0))
    return multipliers


def substitute_variable(row: dict[int, Fraction], index: int, expression: Mapping[int, Fraction]) -> None:
    """Replace the variable `index` in the sparse `row` by `expression`, in place."""
    if factor := row.pop(index, None):
        for other_index, weight in expression.items():
            if total := row.get(other_index, 0) + factor * weight:
                row[other_index] = total
            else:
                del row[other_index]
