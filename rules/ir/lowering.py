"""Lowering values to instructions. It resolves names, labels, strictness, missing values and ties for all back ends."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from ..analysis.dependencies import select_required_values
from ..analysis.linear import invert_link
from ..common.arrays import FloatArray
from ..common.floats import get_previous_float
from ..conditions import (
    AllOf,
    ComparisonOperator,
    Condition,
    Inequality,
    Linear,
    Member,
    Missing,
    Points,
    Ref,
    Same,
    Score,
    Slope,
    Threshold,
)
from ..features import Feature
from ..outputs import Cut, Decision, Largest
from ..values import Clause, Function, RuleSet, Sum, Tree, TreeArrays, Value, build_output_table, get_outputs
from .instructions import (
    And,
    CallOp,
    DecisionSlots,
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
    get_output_slots,
)


class Lowering:
    """Lowers values, conditions and decisions on demand, each with the `values` that it depends on."""

    def __init__(self, features: Sequence[Feature], values: Mapping[str, Value]) -> None:
        self.features = tuple(features)
        self.instructions: list[Instruction] = []
        self._values = values
        self._feature_slots = {feature.name: slot for slot, feature in enumerate(features)}
        self._named_instructions: dict[str, Instruction] = {}
        self._shared_instructions: dict[Linear | Sum, Instruction] = {}
        self._next_slot = len(features)

    def build_program(self, decisions: Sequence[Decision] = ()) -> Program:
        """Return the program for `decisions`, which also includes everything that was lowered earlier."""
        roots: list[Ref] = []
        for decision in decisions:
            roots += decision.scores
            roots += decision.probabilities or ()
        self._lower_dependencies(roots)
        decision_slots = tuple(map(self.lower_decision, decisions))
        return Program(self.features, tuple(self.instructions), decision_slots)

    def lower_decision(self, decision: Decision) -> DecisionSlots:
        """Return the slots of the class and the probabilities of `decision`."""
        probability_slots = tuple(map(self.get_slot, decision.probabilities or ())) or None
        return DecisionSlots(self._lower_choice(decision), probability_slots)

    def get_slot(self, ref: Ref) -> int:
        """Return the slot of `ref`, lowering its value if necessary."""
        return self.get_instruction(ref.value).output_slot + ref.column

    def get_instruction(self, name: str) -> Instruction:
        """Return the instruction of the value `name`, lowering it if necessary."""
        if name not in self._named_instructions:
            self._lower_dependencies([Ref(name)])
        return self._named_instructions[name]

    def lower_indicator(self, condition: Condition) -> int:
        """Return a new slot that is 1 where `condition` is true, and 0 elsewhere."""
        rules = (RuleNode((self.lower_condition(condition),), 0, ()), RuleNode((), 1, ()))
        return self._append_instruction(RuleListOp(self._next_slot, rules, np.array([[1.0], [0.0]]))).output_slot

    def lower_condition(self, condition: Condition) -> Predicate:
        """Return the predicate that is equivalent to `condition`."""
        match condition:
            case Threshold(name, op, bound, result_if_missing):
                return _lower_comparison(self._feature_slots[name], op, bound, result_if_missing)
            case Member(name, labels, negated, result_if_missing):
                slot = self._feature_slots[name]
                category_codes = self.features[slot].codes
                codes = frozenset(category_codes[label] for label in labels)
                if negated:
                    codes = frozenset(range(len(category_codes) + 1)) - codes
                return InSet(slot, codes, result_if_missing)
            case Missing(name, negated):
                is_present = LessEqual(self._feature_slots[name], math.inf, False)
                return is_present if negated else Not(is_present)
            case Same():
                return self.lower_condition(condition.expand())
            case Inequality(form, op, bound, result_if_missing):
                return _lower_comparison(self._lower_shared(form).output_slot, op, bound, result_if_missing)
            case Score():
                return self._lower_score(condition)
            case AllOf(operands, negated):
                conjunction = And(tuple(map(self.lower_condition, operands)))
                return Not(conjunction) if negated else conjunction

    def _lower_dependencies(self, roots: list[Ref]) -> None:
        for name, value in select_required_values(self._values, roots).items():
            if name not in self._named_instructions:
                instruction = self._lower_shared(value) if isinstance(value, Linear) else self._lower_value(value)
                self._named_instructions[name] = instruction

    def _lower_shared(self, value: Linear | Sum) -> Instruction:
        """Return the instruction for `value`, which equal values share."""
        if value not in self._shared_instructions:
            self._shared_instructions[value] = self._lower_value(value)
        return self._shared_instructions[value]

    def _append_instruction(self, instruction: Instruction) -> Instruction:
        self.instructions.append(instruction)
        self._next_slot = get_output_slots(instruction).stop
        return instruction

    def _lower_value(self, value: Value) -> Instruction:
        # Lowering an operand may append instructions, so `_next_slot` is read last.
        match value:
            case Tree():
                instruction = self._build_tree_op(value.arrays)
            case RuleSet(clauses):
                if not clauses or clauses[-1].conditions:
                    clauses = (*clauses, Clause((), None))
                rules = self._lower_clauses(clauses, count())
                instruction = RuleListOp(self._next_slot, rules, build_output_table(get_outputs(RuleSet(clauses))))
            case Linear(terms, offset):
                instruction = LinearOp(self._next_slot, tuple(map(self._lower_term, terms)), offset)
            case Sum(terms, weights, offset, divisor, float32):
                slots = tuple(map(self.get_slot, terms))
                instruction = SumOp(self._next_slot, slots, weights or (1.0,) * len(terms), offset, divisor, float32)
            case Function(operation, arguments):
                slots = tuple(map(self.get_slot, arguments))
                instruction = CallOp(self._next_slot, operation, slots)
        return self._append_instruction(instruction)

    def _build_tree_op(self, tree: TreeArrays) -> TreeOp:
        distinct_conditions = tree.get_distinct_conditions()
        predicates_by_id = {key: self.lower_condition(condition) for key, condition in distinct_conditions.items()}
        predicates = map(predicates_by_id.__getitem__, map(id, tree.other_conditions.values()))
        other_predicates = dict(zip(tree.other_conditions, predicates, strict=True))
        # The last entry maps the feature index -1 to the slot -1.
        slots_by_feature = np.array([*(self._feature_slots[name] for name in tree.names), -1], np.int32)
        slots = slots_by_feature[tree.feature]
        return TreeOp(
            self._next_slot, slots, tree.bound, tree.result_if_missing, tree.yes, tree.no, other_predicates, tree.leaves
        )

    def _lower_clauses(self, clauses: tuple[Clause, ...], row_counter: Iterator[int]) -> tuple[RuleNode, ...]:
        rules = []
        for clause in clauses:
            predicates = tuple(map(self.lower_condition, clause.conditions))
            row = next(row_counter)
            rules.append(RuleNode(predicates, row, self._lower_clauses(clause.exceptions, row_counter)))
        return tuple(rules)

    def _lower_term(self, term: Slope | Points) -> ScaleTerm | LookupTerm:
        slot = self._feature_slots[term.feature]
        value_if_missing = math.nan if term.blank is None else term.blank
        if isinstance(term, Slope):
            return ScaleTerm(slot, term.weight, value_if_missing)
        points_by_label = dict(term.points)
        default = math.nan if term.other is None else term.other
        points = [points_by_label.get(label, default) for label in self.features[slot].categories]
        return LookupTerm(slot, (*points, default), value_if_missing)

    def _lower_score(self, score: Score) -> Predicate:
        # Back ends agree on a margin, but not on the last digit of an exponential.
        score = invert_link(self._values, score)
        if score.minus:
            slot = self._lower_shared(Sum((score.of, score.minus), (1.0, -1.0))).output_slot
        else:
            slot = self.get_slot(score.of)
        return _lower_comparison(slot, score.op, score.bound, score.blank)

    def _lower_choice(self, decision: Decision) -> int:
        """Return the slot of the class index that `decision` predicts."""
        slots = tuple(map(self.get_slot, decision.scores))
        source = self.get_instruction(decision.scores[0].value)
        if isinstance(source, TreeOp | RuleListOp) and all(slot in get_output_slots(source) for slot in slots):
            # Each leaf's class is known in advance.
            columns = [slot - source.output_slot for slot in slots]
            table = choose_classes(decision.choice, source.table[:, columns])[:, None]
            return self._append_instruction(replace(source, output_slot=self._next_slot, table=table)).output_slot
        if isinstance(decision.choice, Largest):
            return self._append_instruction(CallOp(self._next_slot, "argmax", slots)).output_slot
        clauses = tuple(Clause(decision.get_class_conditions(index), (float(index),)) for index in (0, 1))
        return self._lower_value(RuleSet(clauses)).output_slot


def choose_classes(choice: Largest | Cut, scores: FloatArray) -> FloatArray:
    """Return the class index that `choice` gives for each row of `scores`, or NaN if a score is undefined."""
    if isinstance(choice, Largest):
        class_indices = scores.argmax(axis=1)
    else:
        is_above = scores[:, 0] >= choice.bound if choice.inclusive else scores[:, 0] > choice.bound
        class_indices = np.where(is_above, choice.above, 1 - choice.above)
    return np.where(np.isnan(scores).any(axis=1), np.nan, class_indices)


def _lower_comparison(slot: int, op: ComparisonOperator, bound: float, result_if_missing: bool) -> Predicate:
    inclusive_bound = get_previous_float(bound) if op in ("<", ">=") else bound
    if op in ("<", "<="):
        return LessEqual(slot, inclusive_bound, result_if_missing)
    return Not(LessEqual(slot, inclusive_bound, not result_if_missing))
