"""Affine forms, and the translation of instructions to them that both clingo and branch and bound use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from ....rules.common.arrays import FloatArray
from ....rules.common.floats import choose_shortest_bound
from ....rules.ir.instructions import Instruction, LessEqual, LinearOp, LookupTerm, ScaleTerm, SumOp
from .half_spaces import DYADIC_GRAIN, DYADIC_LIMIT, NO_ROUNDING, Rounding, to_fraction
from .variables import Variable

_FLOAT32_DYADIC_LIMIT = 2.0**13


@dataclass(frozen=True, eq=False)
class Choice:
    """Literals of which exactly one is true, such as a tree's leaves or a feature's categories."""

    literals: list[int]


@dataclass(frozen=True)
class Affine:
    """A constant, plus weighted variables, plus the selected entry of each choice's table."""

    constant: float = 0.0
    weights: dict[Variable, Fraction] = field(default_factory=dict)
    """Exact, so that they cancel. A variable that only contributes rounding error has the weight 0."""
    tables: dict[Choice, FloatArray] = field(default_factory=dict)
    error: float = 0.0
    """A bound on the difference between the computed float and this sum."""
    undefined: frozenset[int] = frozenset()
    """The slot is NaN if any of these literals is true."""
    rounding: Rounding = NO_ROUNDING
    """The additional error of a sum with variables, which grows with their magnitudes."""

    @cached_property
    def magnitude(self) -> float:
        """A bound on the absolute value of the constant plus the tables."""
        return abs(self.constant) + sum(float(np.abs(table).max()) for table in self.tables.values())

    def is_multiple_of(self, unit: float) -> bool:
        """Return whether the constant and all table entries are multiples of `unit`."""
        return self.constant % unit == 0 and not any((table % unit).any() for table in self.tables.values())


def collect_sloped_features(*instructions: Instruction) -> set[int]:
    """Return the slots of the features that have a nonzero slope in a linear form of `instructions`."""
    slots = set()
    for instruction in instructions:
        if isinstance(instruction, LinearOp):
            slots.update(term.slot for term in instruction.terms if isinstance(term, ScaleTerm) and term.weight)
    return slots


def is_difference(sum_op: SumOp) -> bool:
    """Return whether `sum_op` is one float64 subtraction, whose sign is always exact."""
    return sum_op.weights == (1.0, -1.0) and not sum_op.offset and sum_op.divisor == 1 and not sum_op.float32


def get_compared_slots(predicate: LessEqual, sum_ops: Mapping[int, SumOp]) -> tuple[int, ...] | None:
    """Return slots `(a, b)` if `predicate` is `a - b <= 0` or `a - b < 0`. `sum_ops` is keyed by output slot."""
    sum_op = sum_ops.get(predicate.slot)
    if sum_op is None or not is_difference(sum_op):
        return None
    bound, _ = choose_shortest_bound(predicate.bound)
    return sum_op.slots if bound == 0 else None


def make_table_affine(choice: Choice, table: FloatArray) -> Affine:
    """Return the entry of `table` that `choice` selects. It is undefined where the entry is NaN."""
    is_undefined = np.isnan(table)
    if not is_undefined.any():
        return Affine(tables={choice: np.array(table, np.float64)})
    undefined = frozenset(choice.literals[index] for index in np.flatnonzero(is_undefined))
    # An undefined entry may have any value, and one that is already in the table loosens no bound.
    fill_value = 0.0 if is_undefined.all() else table[np.argmin(is_undefined)]
    return Affine(tables={choice: np.where(is_undefined, fill_value, table)}, undefined=undefined)


def build_lookup_table(term: LookupTerm) -> FloatArray:
    """Return the points of `term` for each known category, followed by its value if missing."""
    return np.array([*term.points[:-1], term.value_if_missing])


def translate_linear(linear_op: LinearOp, terms: Iterable[Affine]) -> Affine:
    """Return the affine form of `linear_op`, given the forms of its `terms`."""
    return _add_with_rounding([Affine(linear_op.offset), *terms], divisor=1.0, float32=False)


def translate_sum(sum_op: SumOp, operands: Sequence[Affine]) -> Affine:
    """Return the affine form of `sum_op`, given the forms of its `operands`."""
    summands = [scale_affine(operand, weight) for operand, weight in zip(operands, sum_op.weights, strict=True)]
    choices = {choice for operand in operands for choice in operand.tables}
    is_single_table = len(choices) == 1 and not any(
        operand.weights or operand.error or operand.constant for operand in operands
    )
    if sum_op.float32 or not is_single_table:
        return _add_with_rounding([Affine(sum_op.offset), *summands], sum_op.divisor, sum_op.float32)
    # Within one tree, each leaf can repeat the float operations of `predict`, so there is no error.
    (choice,) = choices
    total = add_affines([Affine(tables={choice: np.array(sum_op.offset)}), *summands])
    return replace(total, tables={choice: total.tables[choice] / sum_op.divisor})


def scale_affine(affine: Affine, factor: float) -> Affine:
    """Return `affine` times `factor`."""
    weights = {variable: to_fraction(factor) * weight for variable, weight in affine.weights.items()}
    tables = {choice: factor * table for choice, table in affine.tables.items()}
    rounding = affine.rounding.scale(factor)
    return Affine(factor * affine.constant, weights, tables, abs(factor) * affine.error, affine.undefined, rounding)


def subtract_affines(minuend: Affine, subtrahend: Affine) -> Affine:
    """Return `minuend` minus `subtrahend`, without the rounding error of the subtraction."""
    return add_affines([minuend, scale_affine(subtrahend, -1.0)])


def add_affines(summands: Iterable[Affine]) -> Affine:
    """Return the sum of `summands`, without the rounding error of the additions."""
    constant = 0.0
    error = 0.0
    weights: dict[Variable, Fraction] = {}
    rounding = NO_ROUNDING
    tables: dict[Choice, FloatArray] = {}
    undefined: set[int] = set()
    for summand in summands:
        constant += summand.constant
        error += summand.error
        undefined |= summand.undefined
        if summand.weights:
            rounding += summand.rounding
        for variable, weight in summand.weights.items():
            if variable in weights:
                if rounding.monotone and weight * weights[variable] < 0 and rounding is not NO_ROUNDING:
                    rounding = replace(rounding, monotone=False)
                weight += weights[variable]
            weights[variable] = weight
        for choice, table in summand.tables.items():
            tables[choice] = tables[choice] + table if choice in tables else table
    weights = {variable: weight for variable, weight in weights.items() if weight or variable in rounding.relative}
    return Affine(constant, weights, tables, error, frozenset(undefined), rounding)


def _add_with_rounding(summands: list[Affine], divisor: float, float32: bool) -> Affine:
    """Return the sum of `summands` over `divisor`, with the error of adding them in float64 or `float32`."""
    total = add_affines(summands)
    magnitude = sum(summand.magnitude for summand in summands)
    is_exact = (
        magnitude < (_FLOAT32_DYADIC_LIMIT if float32 else DYADIC_LIMIT)
        and np.log2(abs(divisor)) % 1 == 0
        and all(summand.is_multiple_of(DYADIC_GRAIN) for summand in summands)
    )
    relative_error = (len(summands) + 3) * (2**-24 if float32 else 2**-52)
    if any(summand.weights for summand in summands):
        rounding = total.rounding + _compute_rounding(summands, magnitude, relative_error, is_exact and not float32)
        weights = dict.fromkeys(rounding.relative, Fraction(0)) | total.weights
        total = replace(total, weights=weights, rounding=rounding)
    elif not is_exact:
        total = replace(total, error=total.error + magnitude * relative_error)
    return scale_affine(total, 1 / divisor)


def _compute_rounding(summands: list[Affine], magnitude: float, relative_error: float, dyadic: bool) -> Rounding:
    """Bound the error of adding `summands`, whose constants and tables have the total `magnitude`."""
    relative: dict[Variable, float] = {}
    is_increasing: dict[Variable, bool] = {}
    monotone = True
    for summand in summands:
        for variable, exact_weight in summand.weights.items():
            weight = float(exact_weight)
            relative[variable] = relative.get(variable, 0.0) + abs(weight) * relative_error
            monotone &= is_increasing.setdefault(variable, weight > 0) == (weight > 0)
            dyadic &= weight % DYADIC_GRAIN == 0
    # The constant covers products that underflow.
    return Rounding(magnitude * relative_error + 1e-300, relative, dyadic, monotone)
