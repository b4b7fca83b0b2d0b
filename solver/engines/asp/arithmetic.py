"""A program's computed slots as affine forms, and the predicates on them as propositions."""

import math
from collections.abc import Hashable
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np

from ....rules import ConjoinError
from ....rules.common.floats import choose_shortest_bound, get_previous_float
from ....rules.ir.instructions import (
    CallOp,
    InSet,
    Instruction,
    LessEqual,
    LinearOp,
    LookupTerm,
    Program,
    RuleListOp,
    ScaleTerm,
    SumOp,
    TreeOp,
    get_input_slots,
    select_required_instructions,
)
from ....rules.operations import OPERATIONS, Link
from ...problem import Deadline
from ..lp.affine import (
    Affine,
    Choice,
    add_affines,
    build_lookup_table,
    get_compared_slots,
    make_table_affine,
    scale_affine,
    subtract_affines,
    translate_linear,
    translate_sum,
)
from ..lp.half_spaces import NO_ROUNDING, Rounding, to_fraction
from .facts import FALSE, TRUE
from .feature_space import FeatureSpaceEncoder
from .inequalities import InequalityEncoder

_FACTS_PER_SECOND = 40_000
"""A low estimate of clingo's speed. Grounding cannot be interrupted, so it is not started if it would overrun."""
_FACTS_PER_LEAF = 3
_NEGATIVE_RECIPROCAL = Link(
    function=lambda value: -1 / value if value else math.inf,
    inverse=lambda value: -1 / value if value < 0 else math.inf,
    initial_cuts=(1.1, 1.25, 1.5, 2, 3, 5, 20),
)


def _find_exact_factor(linear_op: LinearOp) -> float:
    """Return the sign of the first slope of `linear_op`, times the power of 2 that divides all slopes.

    Dividing the form by it changes no rounding. That needs integer slopes, since other products can underflow.
    """
    slopes = [term.weight for term in linear_op.terms if isinstance(term, ScaleTerm) and term.weight]
    divisor = math.gcd(*map(int, slopes)) if all(slope % 1 == 0 for slope in slopes) else 1
    return math.copysign(divisor & -divisor, slopes[0])


class ArithmeticEncoder(FeatureSpaceEncoder):
    """Encodes `program`. Raises `OutOfBudget` if it could not be grounded before `deadline`."""

    def __init__(self, program: Program, deadline: Deadline) -> None:
        super().__init__(program.features)
        self._inequalities = InequalityEncoder(self)
        self.guarded = self._inequalities.guarded
        self.links = self._inequalities.links
        self.inexact: dict[LessEqual, int] = {}
        """The predicates whose literals may be wrong through rounding or a link's bounds, in order of evaluation."""
        self._instructions = program.instructions
        self._affines: dict[int, Affine] = {}
        self._sum_ops: dict[int, SumOp] = {}
        self._missing_choices: dict[int, Choice] = {}
        self._branching_slots: set[int] = set()
        """The output slots of the trees and rule lists that test computed values."""
        self._signatures: dict[Hashable, int] = {}
        self._representatives: dict[int, int] = {}
        """For a slot, the first one that has the same float value wherever both are defined."""
        self._multiples: dict[int, tuple[int, float]] = {}
        """For a linear form's slot: the identifier of a normalized form, and a factor that is exact in floats."""
        self._normalized_forms: dict[Hashable, int] = {}
        self._comparisons: dict[int, dict[float, int]] = {}
        """For a representative slot or a normalized form, the literal of each bound."""
        self._orderings: dict[tuple[int, int], int] = {}
        """For two slots with variables, the literal that the first is at most the second."""
        self._exact_sign_slots: set[int] = set()
        """The slots that are one addition or subtraction of two features, and so have the sign of the exact result."""
        leaf_count = sum(len(tree.table) for tree in program.instructions if isinstance(tree, TreeOp))
        deadline.check(_FACTS_PER_LEAF * leaf_count / _FACTS_PER_SECOND)
        for instruction in program.instructions:
            deadline.check()
            self._affines.update(enumerate(self._translate_instruction(instruction), instruction.output_slot))
            if isinstance(instruction, LinearOp | SumOp) and self._affines[instruction.output_slot].weights:
                self._register_signature(instruction)

    def encode_atomic_predicate(self, predicate: LessEqual | InSet, /) -> int:
        if predicate.slot < len(self.features):
            return super().encode_atomic_predicate(predicate)
        assert isinstance(predicate, LessEqual)
        value = self._affines[predicate.slot]
        key, bound, sign = self._normalize_comparison(predicate)
        literals = self._comparisons.setdefault(key, {})
        if bound not in literals:
            literals[bound] = sign * self._encode_comparison(predicate)
        is_undefined = self.encode_disjunction(value.undefined)
        literal = self.guard_missing(sign * literals[bound], is_undefined, predicate.result_if_missing)
        if value.weights or value.error or len(value.tables) > 1:
            self.inexact[predicate] = literal
        return literal

    def to_program_text(self) -> str:
        for literals in self._comparisons.values():
            for lower, higher in pairwise(sorted(literals)):
                self.add_implication(literals[lower], literals[higher])
        self._add_transitivity()
        return super().to_program_text()

    def _get_representative(self, slot: int) -> int:
        return self._representatives.get(slot, slot)

    def _register_signature(self, instruction: LinearOp | SumOp) -> None:
        """Record the earlier slots of which the result of `instruction` is a copy or an exact multiple."""
        representative = self._signatures.setdefault(self._get_signature(instruction), instruction.output_slot)
        self._representatives[instruction.output_slot] = representative
        if isinstance(instruction, LinearOp):
            factor = _find_exact_factor(instruction)
            signature = self._get_signature(instruction, factor)
            form_id = self._normalized_forms.setdefault(signature, ~len(self._normalized_forms))
            self._multiples[instruction.output_slot] = form_id, factor
            self._label_rounding(instruction)

    def _normalize_comparison(self, predicate: LessEqual) -> tuple[int, float, int]:
        """Return a key of `_comparisons`, a bound on it, and -1 if `predicate` is the negation of that, or else 1."""
        if predicate.slot not in self._multiples or abs(predicate.bound) > 1e300:
            return self._get_representative(predicate.slot), predicate.bound, 1
        form_id, factor = self._multiples[predicate.slot]
        limit = predicate.bound if factor > 0 else get_previous_float(-predicate.bound)
        bound = limit / abs(factor)
        if bound * abs(factor) > limit:  # A subnormal quotient was rounded up.
            bound = get_previous_float(bound)
        return form_id, bound, 1 if factor > 0 else -1

    def _label_rounding(self, linear_op: LinearOp) -> None:
        """Record whether the terms of `linear_op` can cancel to rounding noise. Those of one addition cannot."""
        slot = linear_op.output_slot
        value = self._affines[slot]
        has_unit_weights = all(isinstance(term, ScaleTerm) and abs(term.weight) == 1 for term in linear_op.terms)
        if len(linear_op.terms) == 2 and has_unit_weights and not linear_op.offset and not value.tables:
            self._exact_sign_slots.add(slot)
            return
        form_id, factor = self._multiples[slot]
        self._affines[slot] = replace(value, rounding=replace(value.rounding, sources={form_id: Fraction(factor)}))

    def _get_signature(self, instruction: LinearOp | SumOp, factor: float = 1.0) -> Hashable:
        """Return the float operations of `instruction`, except adding 0. A linear form is divided by `factor`."""
        if isinstance(instruction, SumOp):
            slots = tuple(map(self._get_representative, instruction.slots))
            return slots, instruction.weights, instruction.offset, instruction.divisor, instruction.float32
        terms = []
        for term in instruction.terms:
            weights = term.points if isinstance(term, LookupTerm) else (term.weight,)
            coefficients = (*weights, term.value_if_missing)
            divided = tuple(None if math.isnan(coefficient) else coefficient / factor for coefficient in coefficients)
            if any(divided):
                terms.append((term.slot, divided))
        return tuple(terms), instruction.offset / factor

    def _encode_comparison(self, predicate: LessEqual) -> int:
        """Return the literal of `predicate` where its slot is defined. `a - b <= 0` shares one with `b - a < 0`."""
        compared_slots = get_compared_slots(predicate, self._sum_ops)
        if compared_slots is None or not self._affines[predicate.slot].weights:
            return self._encode_inequality(predicate)
        # `a < b` is the negation of `b <= a`.
        sign = 1 if predicate.bound == 0 else -1
        first, second = map(self._get_representative, compared_slots[::sign])
        if first == second:
            return sign * TRUE
        if (first, second) not in self._orderings:
            self._orderings[first, second] = sign * self._encode_inequality(predicate)
        return sign * self._orderings[first, second]

    def _encode_inequality(self, predicate: LessEqual) -> int:
        """Return a new literal for `predicate`, and label the half-spaces that encode it."""
        assert self.pending_rules is None, "a condition on a computed value must be listed in Problem.conditions"
        first_row = len(self.guarded)
        value = self._subtract_numerators(predicate) or self._affines[predicate.slot]
        literal = self._inequalities.encode_at_most(value, predicate.bound)
        for index, row in enumerate(self.guarded[first_row:], first_row):
            if not row.space.defining:
                rounding = row.space.rounding
                if predicate.slot in self._exact_sign_slots and not row.space.bound:
                    rounding = NO_ROUNDING
                elif self._branching_slots and self._depends_on_branching(predicate.slot):
                    rounding = replace(rounding, monotone=False)
                self.guarded[index] = row._replace(space=replace(row.space, predicate=predicate, rounding=rounding))
        return literal

    def _subtract_numerators(self, predicate: LessEqual) -> Affine | None:
        """If `predicate` compares two means of exact sums, return the difference of the sums.

        They have the same order as the means, so tied votes are decided without a rounding error.
        """
        difference = self._sum_ops.get(predicate.slot)
        if not difference or difference.weights != (1.0, -1.0) or difference.offset:
            return None
        if choose_shortest_bound(predicate.bound)[0]:
            return None
        first, second = map(self._sum_ops.get, difference.slots)
        if not first or not second or not first.divisor == second.divisor > 1:
            return None
        numerators = [self._translate_sum(replace(mean, divisor=1.0)) for mean in (first, second)]
        if any(numerator.error or numerator.weights for numerator in numerators):
            return None
        return subtract_affines(*numerators)

    def _depends_on_branching(self, slot: int) -> bool:
        instructions = select_required_instructions(self._instructions, {slot})
        return any(instruction.output_slot in self._branching_slots for instruction in instructions)

    def _add_transitivity(self) -> None:
        """Add the total order of floats. The LP alone sees a cycle of comparisons only as a tie."""
        successors: dict[int, list[int]] = {}
        for first, second in self._orderings:
            successors.setdefault(first, []).append(second)
        for (first, second), first_literal in self._orderings.items():
            for third in successors.get(second, ()):
                conclusion = self._orderings.get((first, third))
                if conclusion is None:
                    continue
                second_literal = self._orderings[second, third]
                for sign in (1, -1):
                    premise = self.encode_conjunction((sign * first_literal, sign * second_literal))
                    self.add_implication(premise, sign * conclusion)

    def _translate_instruction(self, instruction: Instruction) -> list[Affine]:
        """Return the affine form of each output slot of `instruction`."""
        match instruction:
            case TreeOp() | RuleListOp():
                choice = Choice(self.encode_table_rows(instruction))
                if self.guarded and max(get_input_slots(instruction), default=-1) >= len(self.features):
                    self._branching_slots.add(instruction.output_slot)
                return [make_table_affine(choice, column) for column in instruction.table.T]
            case LinearOp():
                return [translate_linear(instruction, map(self._translate_term, instruction.terms))]
            case SumOp():
                self._sum_ops[instruction.output_slot] = instruction
                return [self._translate_sum(instruction)]
            case CallOp():
                return self._translate_call(instruction)

    def _translate_sum(self, sum_op: SumOp) -> Affine:
        return translate_sum(sum_op, [self._affines[slot] for slot in sum_op.slots])

    def _translate_term(self, term: ScaleTerm | LookupTerm) -> Affine:
        if isinstance(term, LookupTerm):
            return make_table_affine(self.categories[term.slot], build_lookup_table(term))
        variable = self.numbers[term.slot]
        missing_literal = self.missing_literals[term.slot]
        product = Affine(weights={variable: to_fraction(term.weight)} if term.weight else {})
        if missing_literal == FALSE or math.isnan(term.value_if_missing):
            return replace(product, undefined=frozenset({missing_literal} - {FALSE}))
        # A missing value fixes the variable at a placeholder, and a table corrects the product to `value_if_missing`.
        placeholder = min(max(0.0, variable.low), variable.high)
        if term.slot not in self._missing_choices:
            self._missing_choices[term.slot] = Choice([-missing_literal, missing_literal])
            self.add_implication(missing_literal, self.encode_threshold(variable, placeholder))
            self.add_implication(missing_literal, -self.encode_threshold(variable, get_previous_float(placeholder)))
        shift = term.weight * placeholder
        if shift:
            product = replace(product, rounding=Rounding(abs(shift) * 2.0**-50, dyadic=shift % 1 == 0))
        correction = make_table_affine(self._missing_choices[term.slot], np.array([0, term.value_if_missing - shift]))
        return add_affines([product, correction])

    def _translate_call(self, call: CallOp) -> list[Affine]:
        inequalities = self._inequalities
        arguments = [self._affines[slot] for slot in call.slots]
        undefined = frozenset().union(*(argument.undefined for argument in arguments))
        spec = OPERATIONS.get(call.operation)
        if spec and spec.link:
            if spec.domain_start is not None:
                undefined |= {self.encode_predicate(LessEqual(call.slots[0], spec.domain_start, False))}
            return [replace(inequalities.define_link(spec.link, arguments[0]), undefined=undefined)]
        match call.operation:
            case "softmax":
                probabilities = [self._translate_softmax(margin, arguments) for margin in arguments]
                return [replace(probability, undefined=undefined) for probability in probabilities]
            case "min" | "max":
                return [replace(self._translate_extremum(arguments, call.operation == "min"), undefined=undefined)]
            case "choose":
                is_positive = -self.encode_predicate(LessEqual(call.slots[0], 0.0, False))
                result = inequalities.define_conditional(is_positive, *arguments[1:])
                return [replace(result, undefined=result.undefined | arguments[0].undefined)]
            case "coalesce":
                result = arguments[0]
                for fallback in arguments[1:]:
                    is_defined = -self.encode_disjunction(result.undefined)
                    result = inequalities.define_conditional(is_defined, result, fallback)
                return [result]
            case _:
                raise ConjoinError(
                    f"The solver does not support a {call.operation} of computed values. Query predicted classes "
                    "instead of normalized probabilities or, for a fusion, learn it with piecewise-linear operations."
                )

    def _translate_extremum(self, arguments: list[Affine], is_minimum: bool) -> Affine:
        """Return the minimum of `arguments` if `is_minimum`, and otherwise their maximum."""
        undefined = frozenset().union(*(argument.undefined for argument in arguments))
        result = arguments[0]
        for argument in arguments[1:]:
            difference = subtract_affines(result, argument)
            if difference.weights:
                difference = replace(difference, error=0.0)
            is_lower = self._inequalities.encode_at_most(difference, 0.0)
            result = self._inequalities.define_conditional(is_lower if is_minimum else -is_lower, result, argument)
            result = replace(result, error=result.error + 2 * difference.error, undefined=undefined)
        return result

    def _translate_softmax(self, margin: Affine, margins: list[Affine]) -> Affine:
        """Return the probability of `margin`, as 1 over the sum of `exp(other - margin)` for all `margins`."""
        define_link = self._inequalities.define_link
        exp_link = OPERATIONS["exp"].link
        assert exp_link is not None
        other_margins = [other for other in margins if other is not margin]
        powers = [define_link(exp_link, subtract_affines(other, margin)) for other in other_margins]
        denominator = add_affines([Affine(float(len(margins) - len(powers))), *powers])
        return scale_affine(define_link(_NEGATIVE_RECIPROCAL, denominator, min_argument=1.0), -1.0)
