"""Predicates in disjunctive normal form, where each conjunction requires some sums of trees to be positive."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, combinations, product
from typing import NamedTuple

import numpy as np

from ....rules.common.arrays import BoolArray, FloatArray
from ....rules.common.floats import find_last_float
from ....rules.ir.instructions import (
    And,
    CallOp,
    InSet,
    Instruction,
    LessEqual,
    LinearOp,
    LookupTerm,
    Not,
    Predicate,
    Program,
    RuleListOp,
    RuleNode,
    ScaleTerm,
    SumOp,
    TreeOp,
    get_input_slots,
    get_output_slots,
    get_predicate_slots,
)
from ....rules.runtime.predicates import evaluate_predicate
from ..lp.affine import (
    Affine,
    Choice,
    add_affines,
    build_lookup_table,
    collect_sloped_features,
    get_compared_slots,
    is_difference,
    make_table_affine,
    scale_affine,
    subtract_affines,
    translate_linear,
    translate_sum,
)
from ..lp.half_spaces import DYADIC_GRAIN
from .residuals import find_residual

_RESOLUTION = 2.0**-30
"""Sums of multiples of this value are exact in any order while they stay below 2**20."""
_LEAF_MARGIN = 4 * _RESOLUTION
_MAX_CONJUNCTIONS = 5000


class _TooManyConjunctionsError(Exception):
    pass


class PositiveSum(NamedTuple):
    """The constraint `value > 0`. The sum is never exactly 0, but within `value.error` of it rounding decides."""

    value: Affine
    predicate: LessEqual | None = None
    """The comparison that it encodes, if any."""
    sign: int = 0
    """1 if the compared slot must exceed the bound of `predicate`, and -1 if it must not."""


type Conjunction = tuple[PositiveSum, ...]


class SumTranslator:
    """Finds the tables of `program` (trees, rule lists and categorical terms), and the slots that are their sums."""

    def __init__(self, program: Program) -> None:
        self.tables: dict[Choice, TreeOp | RuleListOp] = {}
        self.additive: set[int] = set()
        """The slots that are sums of tables."""
        self.complete = True
        """Whether the selected rows of the tables determine every slot."""
        self._feature_count = len(program.features)
        self._choices: list[Choice] = []
        self._indicator_choices: dict[Predicate, Choice] = {}
        self._slot_choices: dict[int, Choice] = {}
        """For each output slot of a tree or rule list, its choice."""
        self._sum_ops: dict[int, SumOp] = {}
        self._affines: dict[int, Affine] = {}
        self._residual_slots: dict[int, tuple[Predicate, ...]] = {}
        """For each residual, and each sum that includes one, the predicates under which the residuals are defined."""
        self._get_numerator = cache(lambda mean: self._translate_sum(replace(mean, divisor=1.0)))
        self._get_leaf_margins = cache(self._compute_leaf_margins)
        for instruction in program.instructions:
            is_table = isinstance(instruction, TreeOp | RuleListOp)
            if is_table and max(get_input_slots(instruction), default=-1) < self._feature_count:
                self._slot_choices |= dict.fromkeys(get_output_slots(instruction), self._add_table(instruction))
            elif isinstance(instruction, LinearOp) and not collect_sloped_features(instruction):
                terms = map(self._translate_term, instruction.terms)
                self._affines[instruction.output_slot] = translate_linear(instruction, terms)
            elif isinstance(instruction, SumOp) and self.additive.issuperset(instruction.slots):
                self._sum_ops[instruction.output_slot] = instruction
            else:
                self.complete &= self._add_residual(instruction) or isinstance(instruction, SumOp | CallOp)
                continue
            self.additive.update(get_output_slots(instruction))

    def get_affine(self, slot: int) -> Affine:
        """Return the affine form of `slot`, which must be in `additive` or include a residual."""
        if slot in self._slot_choices:
            return make_table_affine(self._slot_choices[slot], self._get_column(slot))
        if slot not in self._affines:
            self._affines[slot] = self._translate_sum(self._sum_ops[slot])
        return self._affines[slot]

    def to_dnf(self, predicate: Predicate) -> list[Conjunction] | None:
        """Return the conjunctions of `predicate`, adding a table for each part that tests only features.

        Return None if it tests a slot that is neither a feature nor additive, or if there are too many conjunctions.
        """
        other_slots = get_predicate_slots(predicate) - self.additive - self._residual_slots.keys()
        if any(slot >= self._feature_count for slot in other_slots):
            return None
        try:
            conjunctions = self._expand_predicate(predicate, truth=True)
        except _TooManyConjunctionsError:
            return None
        return [conjunction for conjunction in conjunctions if not _is_contradictory(conjunction)]

    def build_defined_dnf(self, value: Affine, truth: bool = True) -> list[Conjunction]:
        """Return the conjunctions under which `value` is defined or, if not `truth`, undefined."""
        if not value.undefined:
            return [()] if truth else []
        sign = -1.0 if truth else 1.0
        choices = [self._choices[index] for index in sorted(value.undefined)]
        tables = {choice: sign * np.isnan(self.tables[choice].table[:, 0]) for choice in choices}
        return [(PositiveSum(Affine(-0.5 * sign, tables=tables)),)]

    def _add_residual(self, instruction: Instruction) -> bool:
        """Register `instruction` and return True if it is a residual of additive slots, or a sum with residuals."""
        if isinstance(instruction, SumOp):
            slots = [slot for slot in instruction.slots if slot not in self.additive]
            if not all(slot in self._residual_slots for slot in slots):
                return False
            predicates = chain.from_iterable(self._residual_slots[slot] for slot in slots)
            self._residual_slots[instruction.output_slot] = tuple(dict.fromkeys(predicates))
            self._sum_ops[instruction.output_slot] = instruction
            return True
        residual = find_residual(instruction)
        if residual is None or not self.additive.issuperset(get_input_slots(instruction)):
            return False
        self._residual_slots[instruction.output_slot] = residual.defined_if
        self._affines[instruction.output_slot] = Affine(error=residual.max_magnitude)
        return True

    def _add_table(self, instruction: TreeOp | RuleListOp) -> Choice:
        # Each row's literal is the index of the table, so `Affine.undefined` lists the tables that contain NaN.
        choice = Choice([len(self._choices)] * len(instruction.table))
        self._choices.append(choice)
        self.tables[choice] = instruction
        return choice

    def _get_column(self, slot: int) -> FloatArray:
        """Return the value of the table output `slot` for each row."""
        instruction = self.tables[self._slot_choices[slot]]
        return instruction.table[:, slot - instruction.output_slot]

    def _translate_term(self, term: LookupTerm | ScaleTerm) -> Affine:
        rule_list = _convert_term_to_rule_list(term)
        return make_table_affine(self._add_table(rule_list), rule_list.table[:, 0])

    def _translate_sum(self, sum_op: SumOp) -> Affine:
        return translate_sum(sum_op, [self.get_affine(slot) for slot in sum_op.slots])

    def _expand_predicate(self, predicate: Predicate, truth: bool) -> list[Conjunction]:
        """Return the conjunctions under which `predicate` has the value `truth`."""
        if isinstance(predicate, Not):
            return self._expand_predicate(predicate.operand, not truth)
        if self._tests_only_features(predicate):
            return [_build_row_constraint(self._get_indicator(predicate), np.array([truth, not truth]))]
        if single_table := self._find_single_table(predicate):
            choice, slot_values = single_table
            row_mask = evaluate_predicate(predicate, slot_values, len(choice.literals)) == truth
            if row_mask.all():
                return [()]
            return [_build_row_constraint(choice, row_mask)] if row_mask.any() else []
        if isinstance(predicate, And):
            return self._expand_and(predicate.operands, truth)
        assert isinstance(predicate, LessEqual)
        return self._expand_comparison(predicate, truth)

    def _expand_and(self, operands: Sequence[Predicate], truth: bool) -> list[Conjunction]:
        feature_operands = tuple(filter(self._tests_only_features, operands))
        if feature_operands:
            other_operands = [operand for operand in operands if operand not in feature_operands]
            operands = [And(feature_operands), *other_operands]
        dnfs = [self._expand_predicate(operand, truth) for operand in operands]
        conjunction_count = math.prod(map(len, dnfs)) if truth else sum(map(len, dnfs))
        if conjunction_count > _MAX_CONJUNCTIONS:
            raise _TooManyConjunctionsError
        if truth:
            return [sum(conjunctions, ()) for conjunctions in product(*dnfs)]
        return list(chain.from_iterable(dnfs))

    def _expand_comparison(self, predicate: LessEqual, truth: bool) -> list[Conjunction]:
        value = self.get_affine(predicate.slot)
        if abs(predicate.bound) > 1e200:
            conjunctions = self.build_defined_dnf(value) if (predicate.bound > 0) == truth else []
        else:
            sign = -1 if truth else 1
            margin = self._build_vote_sum(predicate, sign) or build_threshold_sum(value, predicate.bound, sign)
            comparison = PositiveSum(margin, predicate, sign)
            conjunctions = [(comparison, *is_defined) for is_defined in self.build_defined_dnf(value)]
        defined_if = self._residual_slots.get(predicate.slot, ())
        if defined_if:
            defined_dnf = self._expand_and(defined_if, truth=True)
            conjunctions = [(*first, *second) for first, second in product(conjunctions, defined_dnf)]
        if predicate.result_if_missing == truth:
            conjunctions += self.build_defined_dnf(value, truth=False)
            conjunctions += self._expand_and(defined_if, truth=False)
        return conjunctions

    def _tests_only_features(self, predicate: Predicate) -> bool:
        """Return whether `predicate` tests at least one feature, and no computed slot."""
        slots = get_predicate_slots(predicate)
        return bool(slots) and max(slots) < self._feature_count

    def _get_indicator(self, predicate: Predicate) -> Choice:
        """Return the choice of a table that selects row 0 where `predicate` is true, and row 1 elsewhere."""
        if predicate not in self._indicator_choices:
            rules = RuleNode((predicate,), 0, ()), RuleNode((), 1, ())
            self._indicator_choices[predicate] = self._add_table(RuleListOp(-1, rules, np.zeros((2, 1))))
        return self._indicator_choices[predicate]

    def _build_vote_sum(self, predicate: LessEqual, sign: int) -> Affine | None:
        """As `build_threshold_sum`, if `predicate` tests a forest's mean or compares two. Otherwise return None.

        Ties between integer votes are common and exact. So the rounding error is not charged to the whole sum, but
        to each leaf that is not a short binary fraction.
        """
        compared_slots = get_compared_slots(predicate, self._sum_ops)
        slots = compared_slots or (predicate.slot,)
        if not all(map(self._is_mean, slots)):
            return None
        means = [self._sum_ops[slot] for slot in slots]
        divisor = means[0].divisor
        if means[-1].divisor != divisor:
            return None
        numerators = list(map(self._get_numerator, means))
        votes = subtract_affines(*numerators) if compared_slots else numerators[0]
        if votes.error > _RESOLUTION or sum(numerator.magnitude for numerator in numerators) > 2**12:
            return None
        limit = predicate.bound
        if not compared_slots:
            limit = find_last_float(lambda vote_count: vote_count / divisor <= predicate.bound)
        tables = {choice: sign * table + self._get_leaf_margins(choice) for choice, table in votes.tables.items()}
        error = _LEAF_MARGIN * len(tables)
        return Affine(-sign * _round_to_midpoint(limit) - error, tables=tables, error=error)

    def _compute_leaf_margins(self, choice: Choice) -> FloatArray:
        is_inexact = (self.tables[choice].table % DYADIC_GRAIN).any(axis=1)
        return np.where(is_inexact, _LEAF_MARGIN, 0.0)

    def _is_mean(self, slot: int) -> bool:
        """Return whether `slot` is an unweighted float64 mean of table outputs."""
        sum_op = self._sum_ops.get(slot)
        if sum_op is None or sum_op.divisor <= 1 or sum_op.offset or sum_op.float32:
            return False
        return set(sum_op.weights) == {1.0} and all(operand in self._slot_choices for operand in sum_op.slots)

    def _find_single_table(self, predicate: Predicate) -> tuple[Choice, dict[int, FloatArray]] | None:
        """If `predicate` depends on only one table, return its choice, and each tested slot's value in each row."""
        choices = set()
        slot_values = {}
        for slot in get_predicate_slots(predicate):
            sum_op = self._sum_ops.get(slot)
            if sum_op and not is_difference(sum_op):
                return None
            operands = sum_op.slots if sum_op else (slot,)
            if any(operand not in self._slot_choices for operand in operands):
                return None
            choices.update(self._slot_choices[operand] for operand in operands)
            if len(choices) > 1:
                return None
            columns = list(map(self._get_column, operands))
            slot_values[slot] = columns[0] - columns[1] if sum_op else columns[0]
        return (choices.pop(), slot_values) if choices else None


def build_threshold_sum(value: Affine, limit: float, sign: int) -> Affine:
    """Return a sum that is positive where `value > limit` or, for a `sign` of -1, where `value <= limit`."""
    if not value.error and value.magnitude < 2**20 and value.is_multiple_of(_RESOLUTION):
        offset = Affine(-_round_to_midpoint(limit))
    else:
        # The search adds the leaves in a different order from `predict`, and subtracts them again.
        error = (len(value.tables) + 8) * (value.magnitude + abs(limit)) * 2.0**-50 + 1e-300
        offset = Affine(-limit, error=error)
    return scale_affine(add_affines([value, offset]), sign)


def derive_implied_sums(conjunction: Conjunction) -> Iterator[PositiveSum]:
    """Yield positive combinations of two sums of `conjunction` in which a third of the tables or more cancel."""
    comparisons = [constraint.value for constraint in conjunction if constraint.predicate]
    for first, second in combinations(comparisons, 2):
        shared = [choice for choice in first.tables if choice in second.tables]
        pivot = next((choice for choice in shared if first.tables[choice].any()), None)
        if pivot is None or not second.tables[pivot].any():
            continue
        second_magnitude = np.abs(second.tables[pivot]).max()
        factor = float(np.abs(first.tables[pivot]).max() / second_magnitude)
        residual = np.abs(first.tables[pivot] + factor * second.tables[pivot]).max()
        if residual > 1e-6 * factor * second_magnitude:
            continue
        combined = add_affines([first, scale_affine(second, factor)])
        magnitudes = {choice: float(np.abs(table).max()) for choice, table in combined.tables.items()}
        cancelled = {choice for choice in shared if magnitudes[choice] <= 1e-6 * np.abs(first.tables[choice]).max()}
        if 3 * len(cancelled) >= len(magnitudes):
            tables = {choice: table for choice, table in combined.tables.items() if choice not in cancelled}
            error = combined.error + sum(magnitudes[choice] for choice in cancelled)
            yield PositiveSum(replace(combined, tables=tables, error=error))


def _round_to_midpoint(limit: float) -> float:
    """Return the midpoint between the last multiple of `_RESOLUTION` up to `limit` and the next one."""
    return (limit // _RESOLUTION + 0.5) * _RESOLUTION


def _is_contradictory(conjunction: Conjunction) -> bool:
    """Return whether `conjunction` requires a slot to exceed one bound, and not to exceed an equal or lower one."""
    lower_bounds: dict[int, float] = {}
    for _, predicate, sign in conjunction:
        if predicate and sign > 0:
            lower_bounds[predicate.slot] = max(predicate.bound, lower_bounds.get(predicate.slot, -math.inf))
    return any(
        predicate and sign < 0 and lower_bounds.get(predicate.slot, -math.inf) >= predicate.bound
        for _, predicate, sign in conjunction
    )


def _build_row_constraint(choice: Choice, row_mask: BoolArray) -> Conjunction:
    """Return the constraint that `choice` selects a row in `row_mask`."""
    return (PositiveSum(Affine(-0.5, tables={choice: row_mask.astype(np.float64)})),)


def _convert_term_to_rule_list(term: LookupTerm | ScaleTerm) -> RuleListOp:
    """Return a rule list with the values of `term`, which must have no slope. Its last row is for a missing value."""
    predicates: list[Predicate]
    if isinstance(term, ScaleTerm):
        predicates = [LessEqual(term.slot, math.inf, False)]
        values = np.array([0.0, term.value_if_missing])
    else:
        predicates = [InSet(term.slot, frozenset((code,)), False) for code in range(len(term.points) - 1)]
        values = build_lookup_table(term)
    rules = [RuleNode((predicate,), row, ()) for row, predicate in enumerate(predicates)]
    return RuleListOp(-1, (*rules, RuleNode((), len(rules), ())), values[:, None])
