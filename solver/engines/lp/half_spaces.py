"""Half-spaces and intervals in exact arithmetic, with bounds on the rounding error of the scoring code."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from ....rules.ir.instructions import LessEqual

DYADIC_GRAIN = 2.0**-10
"""Sums of multiples of this value have no float64 rounding error while they stay below `DYADIC_LIMIT`."""
DYADIC_LIMIT = 2.0**40


@lru_cache(2**14)
def to_fraction(number: float) -> Fraction:
    """Return the shortest decimal that rounds to `number`, so that 0.1 + 0.2 equals 0.3.

    The mapping preserves order. Its error of under half an ulp is included in every `Rounding`.
    """
    return Fraction(Decimal(repr(float(number))))


class Bound(NamedTuple):
    """One end of an interval. `reason` is the literal that implies it, or 0 if it is unconditional."""

    value: float
    is_open: bool = False
    reason: int = 0


type Intervals = dict[Any, tuple[Bound, Bound]]
"""The lower and the upper bound of each LP variable.

A `FeatureDomain` is a closed range of floats. Certificates need intervals of rationals, whose ends may be open and
have reasons, and also bound variables that are not features.
"""


@dataclass(frozen=True)
class Rounding:
    """A bound on the difference between a floating-point sum and its exact value."""

    absolute: float = 0.0
    relative: Mapping[Any, float] = field(default_factory=dict)
    """The additional error per unit of each variable's magnitude."""
    dyadic: bool = True
    """Whether the error is 0 for integer variables, while the sum stays below `DYADIC_LIMIT`."""
    monotone: bool = True
    """Whether the floating-point sum is monotone in each variable, so that its minimum is at a corner of a box."""
    sources: Mapping[int, Fraction] = field(default_factory=dict)
    """The exact coefficient of each linear form, by identifier, whose own terms can cancel to rounding noise.

    A form has one float value, so its error drops out of a combination in which its coefficient is 0.
    """

    def scale(self, factor: float | Fraction) -> Rounding:
        """Return the bound after multiplying the sum by `factor`."""
        if self is NO_ROUNDING:
            return self
        magnitude = abs(float(factor))
        relative = {variable: magnitude * error for variable, error in self.relative.items()}
        sources = {
            form_id: coefficient * (factor if isinstance(factor, Fraction) else to_fraction(factor))
            for form_id, coefficient in self.sources.items()
        }
        dyadic = self.dyadic and magnitude % 1 == 0
        return Rounding(magnitude * self.absolute, relative, dyadic, self.monotone, sources)

    def __add__(self, other: Rounding) -> Rounding:
        if self is NO_ROUNDING or other is NO_ROUNDING:
            return other if self is NO_ROUNDING else self
        relative = dict(self.relative)
        for variable, error in other.relative.items():
            relative[variable] = relative.get(variable, 0.0) + error
        dyadic = self.dyadic and other.dyadic
        sources = dict(self.sources)
        for form_id, coefficient in other.sources.items():
            sources[form_id] = sources.get(form_id, 0) + coefficient
        return Rounding(self.absolute + other.absolute, relative, dyadic, self.monotone and other.monotone, sources)


NO_ROUNDING = Rounding()


@dataclass(frozen=True, eq=False)
class HalfSpace:
    """The weighted sum of the variables is at most `bound`, or below it if `strict`, to within `rounding`."""

    weights: Mapping[Any, Fraction]
    """A variable that only contributes rounding error has the weight 0."""
    bound: Fraction
    strict: bool = False
    defining: bool = False
    """Whether it is one side of an equation that defines a variable, and so has no slack."""
    rounding: Rounding = NO_ROUNDING
    predicate: LessEqual | None = None
    """The predicate on a computed slot that it encodes."""

    def __neg__(self) -> HalfSpace:
        weights = {variable: -weight for variable, weight in self.weights.items()}
        rounding = self.rounding.scale(-1.0)
        return replace(self, weights=weights, bound=-self.bound, strict=not self.strict, rounding=rounding)

    @cached_property
    def float_weights(self) -> dict[Any, float]:
        """The nonzero weights, rounded to floats."""
        return {variable: float(weight) for variable, weight in self.weights.items() if weight}

    @cached_property
    def float_bound(self) -> float:
        return float(self.bound)


def get_minimizing_corner(space: HalfSpace, box: Intervals) -> dict[Any, Bound]:
    """Return the corner of `box` at which the weighted sum of `space` is smallest."""
    return {variable: box[variable][1 if weight < 0 else 0] for variable, weight in space.float_weights.items()}


def get_magnitude(interval: tuple[Bound, Bound]) -> float:
    """Return the largest absolute value among the finite ends of `interval`, or 0 if it has none."""
    return max((abs(end.value) for end in interval if abs(end.value) < 1e300), default=0.0)


def compute_rounding_error(space: HalfSpace, corner: Mapping[Any, Bound], box: Intervals) -> float:
    """Return the rounding error of `space` at `corner`. Other variables count with their magnitude in `box`."""
    error = space.rounding.absolute
    for variable, relative_error in space.rounding.relative.items():
        # Away from the corner the sum grows faster than its error, unless the weight has almost cancelled.
        if abs(space.float_weights.get(variable, 0.0)) > relative_error:
            error += relative_error * abs(corner[variable].value)
        else:
            error += relative_error * get_magnitude(box[variable])
    return error


def has_unbounded_error(space: HalfSpace, box: Intervals) -> bool:
    """Return whether a variable that cancels in `space` is unbounded in `box`, and its rounding error remains."""
    if not any(space.rounding.sources.values()):
        return False
    return any(
        abs(space.float_weights.get(variable, 0.0)) <= relative_error
        and max(-box[variable][0].value, box[variable][1].value) >= 1e300
        for variable, relative_error in space.rounding.relative.items()
    )


def compute_excess(space: HalfSpace, corner: Mapping[Any, Bound]) -> Fraction:
    """Return the exact weighted sum at `corner`, which must be finite, minus the bound of `space`."""
    return sum((space.weights[variable] * to_fraction(end.value) for variable, end in corner.items()), -space.bound)


def estimate_excess(space: HalfSpace, corner: Mapping[Any, Bound]) -> tuple[float, float]:
    """Return `compute_excess` in floating point and a bound on its error. It is -inf for an unbounded `corner`."""
    terms = [space.float_weights[variable] * end.value for variable, end in corner.items()]
    magnitude = sum(map(abs, terms), abs(space.float_bound))
    if not magnitude < math.inf:
        return -math.inf, 0.0
    return sum(terms, -space.float_bound), (len(terms) + 4) * magnitude * 2.0**-52 + 1e-300


def tighten_for_integers(space: HalfSpace, box: Intervals) -> HalfSpace:
    """If every free variable of `space` is an integer, round its bound down to the next attainable sum."""
    free = [variable for variable in space.weights if not is_fixed(box[variable])]
    if not all(variable.is_integer for variable in free):
        return space
    weights = [space.weights[variable] for variable in free]
    if not any(weights):
        return space
    fixed = {variable: box[variable][0] for variable in space.float_weights if is_fixed(box[variable])}
    numerator = math.gcd(*(weight.numerator for weight in weights))
    step = Fraction(numerator, math.lcm(*(weight.denominator for weight in weights)))
    limit = -compute_excess(space, fixed)
    rounding = space.rounding
    error = rounding.absolute
    error += sum(relative * get_magnitude(box[variable]) for variable, relative in rounding.relative.items())
    is_dyadic = rounding.dyadic and all(end.value % 1 == 0 or variable.is_discrete for variable, end in fixed.items())
    # Each `Rounding` is at least 2**-52 times the magnitude of its sum.
    is_exact = not error or (is_dyadic and error < DYADIC_LIMIT * 2.0**-52)
    if is_exact:
        step_count = math.ceil(limit / step) - 1 if space.strict else math.floor(limit / step)
    else:
        step_count = math.floor((limit + Fraction(error)) / step)
        if step_count * step >= limit - Fraction(error):
            return space
    return replace(space, bound=space.bound - limit + step_count * step, strict=False, rounding=NO_ROUNDING)


def is_fixed(interval: tuple[Bound, Bound]) -> bool:
    """Return whether `interval` contains a single value."""
    return interval[0].value == interval[1].value
