"""Encode a program's instructions as facts for tests.lp, numbers.lp and functions.lp. A slot is a number or a term."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations, count, product

from ....rules.common.floats import get_previous_float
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
    get_output_slots,
)
from ....rules.operations import UnsupportedOperationError
from ....solver.engines.asp.facts import TRUE, Facts
from .terms import find_last_decimal, format_value

type Slot = int | str


class InstructionFacts(Facts):
    """The facts for the instructions of `program`. Each private method adds facts and returns the result's slot."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._features = program.features
        self._free_slots = count(get_output_slots(program.instructions[-1]).stop)
        self._constants: dict[str, int] = {}
        self.functions: set[str] = set()
        """Which of "exp" and "log" are used."""

    def encode_atomic_predicate(self, predicate: LessEqual | InSet) -> int:
        proposition = self.allocate_propositions()
        slot = predicate.slot
        if slot < len(self._features) and self._features[slot].categorical:
            category_count = len(self._features[slot].categories)
            self.add_fact("among", proposition, slot)
            for code in sorted(predicate.codes) if isinstance(predicate, InSet) else range(category_count + 1):
                self.add_fact("accepts", proposition, f"code({code if code < category_count else 'unseen'})")
        elif isinstance(predicate, LessEqual) and predicate.bound < math.inf:
            self.add_fact("at_most", proposition, slot, *find_last_decimal(max(predicate.bound, -1e308)))
        else:
            self.add_fact("recorded", proposition, slot)
        if predicate.result_if_missing:
            self.add_fact("accepts", proposition, "blank")
        return proposition

    def encode_instruction(self, instruction: Instruction) -> None:
        match instruction:
            case TreeOp() | RuleListOp():
                for proposition, row in zip(
                    self.encode_table_rows(instruction), instruction.table.tolist(), strict=True
                ):
                    for slot, number in enumerate(row, instruction.output_slot):
                        self.add_fact("gives", proposition, slot, format_value(number))
            case LinearOp():
                terms = [self._add_constant(instruction.offset), *map(self._encode_term, instruction.terms)]
                self.add_fact("copies", TRUE, instruction.output_slot, self._add_slots(terms))
            case SumOp():
                self.add_fact("copies", TRUE, instruction.output_slot, self._encode_sum(instruction))
            case CallOp(operation="softmax"):
                powers = list(map(self._encode_exp, instruction.slots))
                normalizer = self._add_operation("invert", self._add_slots(powers))
                for slot, power in enumerate(powers, instruction.output_slot):
                    self.add_fact("multiply", slot, power, normalizer)
            case CallOp():
                self.add_fact(
                    "copies", TRUE, instruction.output_slot, self._encode_call(instruction.operation, instruction.slots)
                )

    def encode_interval(self, slot: int, low: float, high: float) -> int:
        """Return the proposition that `slot` is above `low` and at most `high`."""
        return self.encode_conjunction(
            [-self.encode_predicate(LessEqual(slot, low, True)), self.encode_predicate(LessEqual(slot, high, False))]
        )

    def _add_operation(self, name: str, *arguments: Slot) -> int:
        output_slot = next(self._free_slots)
        self.add_fact(name, output_slot, *arguments)
        return output_slot

    def _add_constant(self, number: float, extra_radius: int = 0) -> int:
        text = format_value(number, extra_radius)
        if text not in self._constants:
            self._constants[text] = next(self._free_slots)
            self.add_fact("gives", TRUE, self._constants[text], text)
        return self._constants[text]

    def _select_slot(self, *branches: tuple[int, Slot]) -> int:
        """Copy the slot of the one of `branches` whose proposition is true."""
        output_slot = next(self._free_slots)
        for proposition, slot in branches:
            self.add_fact("copies", proposition, output_slot, slot)
        return output_slot

    def _add_slots(self, slots: Sequence[Slot]) -> Slot:
        """Add `slots` by pairwise summation, which minimizes the rounding error."""
        if len(slots) == 1:
            return slots[0]
        middle = len(slots) // 2
        return self._add_operation("add", self._add_slots(slots[:middle]), self._add_slots(slots[middle:]))

    def _multiply_slots(self, first: Slot, second: Slot) -> Slot:
        return self._add_operation("multiply", first, second)

    def _scale_slot(self, weight: float, slot: Slot) -> Slot:
        return slot if weight == 1 else self._multiply_slots(self._add_constant(weight), slot)

    def _subtract_slots(self, first: Slot, second: Slot) -> int:
        return self._add_operation("add", first, self._scale_slot(-1, second))

    def _divide_slots(self, numerator: Slot, denominator: Slot) -> Slot:
        return self._multiply_slots(numerator, self._add_operation("invert", denominator))

    def _encode_is_defined(self, slot: int) -> int:
        """Return the proposition that `slot` is not missing."""
        return self.encode_predicate(LessEqual(slot, math.inf, False))

    def _encode_is_positive(self, slot: int) -> int:
        """Return the proposition that `slot` is positive, which is false if it is missing."""
        return -self.encode_predicate(LessEqual(slot, 0.0, True))

    def _encode_term(self, term: ScaleTerm | LookupTerm) -> int:
        is_defined = self._encode_is_defined(term.slot)
        branches: list[tuple[int, Slot]] = []
        if isinstance(term, ScaleTerm):
            branches.append((is_defined, self._scale_slot(term.weight, f"binary({term.slot})")))
        else:
            for code, points in enumerate(term.points):
                has_code = self.encode_predicate(InSet(term.slot, frozenset([code]), False))
                branches.append((has_code, self._add_constant(points)))
        return self._select_slot(*branches, (-is_defined, self._add_constant(term.value_if_missing)))

    def _encode_sum(self, sum_op: SumOp) -> Slot:
        def round_slot(slot: Slot) -> Slot:
            return self._add_operation("to_float32", slot) if sum_op.float32 else slot

        terms = [round_slot(self._add_constant(sum_op.offset))]
        for weight, slot in zip(sum_op.weights, sum_op.slots, strict=True):
            terms.append(round_slot(self._scale_slot(weight, slot)))
        if sum_op.float32:
            total = reduce(lambda partial_sum, term: round_slot(self._add_slots([partial_sum, term])), terms)
        else:
            total = self._add_slots(terms)
        if sum_op.divisor == 1:
            return total
        return round_slot(self._divide_slots(total, self._add_constant(sum_op.divisor)))

    def _encode_call(self, operation: str, slots: Sequence[int]) -> Slot:
        first = slots[0]
        undefined = self._add_constant(math.nan)
        match operation:
            case "logistic":
                terms = [self._add_constant(1), self._encode_exp(self._scale_slot(-1, first))]
                return self._add_operation("invert", self._add_slots(terms))
            case "exp":
                return self._encode_exp(first)
            case "log":
                is_positive = self._encode_is_positive(first)
                return self._select_slot((is_positive, self._encode_log(first)), (-is_positive, undefined))
            case "product":
                return reduce(self._multiply_slots, slots)
            case "quotient":
                is_zero = self.encode_interval(slots[1], get_previous_float(0.0), 0.0)
                return self._select_slot((is_zero, undefined), (-is_zero, self._divide_slots(first, slots[1])))
            case "choose":
                return self._select_slot(
                    (self._encode_is_positive(first), slots[1]),
                    (self.encode_predicate(LessEqual(first, 0.0, False)), slots[2]),
                    (-self._encode_is_defined(first), undefined),
                )
            case "coalesce":
                return reduce(self._encode_coalesce, slots)
            case "argmax":
                return self._encode_argmax(slots)
            case "max":
                return reduce(self._encode_max, slots)
            case "min":
                return reduce(self._encode_min, slots)
        raise UnsupportedOperationError.from_operation(operation, "The ASP exporter")

    def _encode_coalesce(self, first: int, second: int) -> int:
        is_defined = self._encode_is_defined(first)
        return self._select_slot((is_defined, first), (-is_defined, second))

    def _encode_max(self, first: int, second: int) -> int:
        return self._add_operation("pick", self._subtract_slots(first, second), first, second)

    def _encode_min(self, first: int, second: int) -> int:
        return self._add_operation("pick", self._subtract_slots(second, first), first, second)

    def _encode_argmax(self, slots: Sequence[int]) -> int:
        all_defined = self.encode_conjunction(map(self._encode_is_defined, slots))
        win_conditions = [[all_defined] for _ in slots]
        for earlier, later in combinations(range(len(slots)), 2):
            difference = self._subtract_slots(slots[later], slots[earlier])
            earlier_wins = self.encode_predicate(LessEqual(difference, 0.0, False))
            win_conditions[earlier].append(earlier_wins)
            win_conditions[later].append(-earlier_wins)
        branches = [
            (self.encode_conjunction(conditions), self._add_constant(index))
            for index, conditions in enumerate(win_conditions)
        ]
        return self._select_slot(*branches, (-all_defined, self._add_constant(math.nan)))

    def _encode_exp(self, slot: Slot) -> int:
        if "exp" not in self.functions:
            self.functions.add("exp")
            for digit_index, digit in product(range(9), range(-9, 10)):
                exponent = digit * 10.0 ** (digit_index - 6)
                if abs(exponent) <= 700:
                    self.add_fact("gives", TRUE, f"exp({digit_index},{digit})", format_value(math.exp(exponent)))
        return self._add_operation("exponential", slot)

    def _encode_log(self, slot: int) -> Slot:
        if "log" not in self.functions:
            self.functions.add("log")
            for leading_digits in range(9, 100):
                self.add_fact("gives", TRUE, f"ln({leading_digits})", format_value(math.log(leading_digits)))
                self.add_fact("gives", TRUE, f"over({leading_digits})", format_value(1 / leading_digits))
        decomposition = self._add_operation("leading", slot)
        residual = self._add_slots([f"ratio({decomposition})", self._add_constant(-1)])
        # The series of ln(1 + residual), for a residual under 1/8. The first coefficient's radius covers the remainder.
        series: Slot = self._add_constant(0)
        for power in range(7, 0, -1):
            coefficient = self._add_constant((-1) ** (power + 1) / power, extra_radius=int(power == 1))
            series = self._multiply_slots(residual, self._add_slots([coefficient, series]))
        decades = self._scale_slot(math.log(10), f"tens({decomposition})")
        return self._add_slots([series, f"ln_of({decomposition})", decades])
