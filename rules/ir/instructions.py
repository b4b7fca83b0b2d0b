"""The instructions that every back end consumes. They read and write numbered float64 slots.

The first slots contain the features, encoded as `Feature` describes. NaN is a missing or undefined value.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..common.arrays import BoolArray, FloatArray
from ..features import Feature
from ..operations import OPERATIONS, Operation


@dataclass(frozen=True, slots=True)
class LessEqual:
    """The slot is at most `bound`. `LessEqual(slot, inf, False)` tests that it is not NaN."""

    slot: int
    bound: float
    result_if_missing: bool


@dataclass(frozen=True, slots=True)
class InSet:
    """A categorical feature's code is one of `codes`, which may include the code of an unseen category."""

    slot: int
    codes: frozenset[int]
    result_if_missing: bool


@dataclass(frozen=True, slots=True)
class Not:
    operand: Predicate


@dataclass(frozen=True, slots=True)
class And:
    operands: tuple[Predicate, ...]


Predicate = LessEqual | InSet | Not | And


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class TreeOp:
    """A tree, numbered as `Tree` is. The leaf's row of `table` fills the slots from `output_slot` on.

    The arrays give each split's `LessEqual`, except where `slot` is -1: that split is in `other_predicates`.
    """

    output_slot: int
    slot: NDArray[np.int32]
    bound: FloatArray
    result_if_missing: BoolArray
    yes: NDArray[np.int32]
    no: NDArray[np.int32]
    other_predicates: dict[int, Predicate]
    table: FloatArray

    def get_predicate(self, split: int) -> Predicate:
        """Return the predicate that sends `split` to its `yes` child."""
        if split in self.other_predicates:
            return self.other_predicates[split]
        return LessEqual(int(self.slot[split]), float(self.bound[split]), bool(self.result_if_missing[split]))


@dataclass(frozen=True, slots=True)
class RuleNode:
    predicates: tuple[Predicate, ...]
    row: int
    exceptions: tuple[RuleNode, ...]


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class RuleListOp:
    """The first matching rule, or its first matching exception, selects the row of `table` for the output slots.

    Rows are in pre-order. The last rule has no predicates, so one always matches.
    """

    output_slot: int
    rules: tuple[RuleNode, ...]
    table: FloatArray


@dataclass(frozen=True, slots=True)
class ScaleTerm:
    slot: int
    weight: float
    value_if_missing: float


@dataclass(frozen=True, slots=True)
class LookupTerm:
    """`points` has an entry for each category, then one for an unseen category."""

    slot: int
    points: tuple[float, ...]
    value_if_missing: float


@dataclass(frozen=True, slots=True, eq=False)
class LinearOp:
    """`offset` plus each term, in order. `points` and `value_if_missing` may be NaN."""

    output_slot: int
    terms: tuple[ScaleTerm | LookupTerm, ...]
    offset: float


@dataclass(frozen=True, slots=True, eq=False)
class SumOp:
    """The lowered form of `Sum`."""

    output_slot: int
    slots: tuple[int, ...]
    weights: tuple[float, ...]
    offset: float
    divisor: float
    float32: bool


@dataclass(frozen=True, slots=True, eq=False)
class CallOp:
    """A lowered `Function`, or "argmax": the index of the first largest argument, or NaN if any argument is NaN."""

    output_slot: int
    operation: Operation
    slots: tuple[int, ...]


Instruction = TreeOp | RuleListOp | LinearOp | SumOp | CallOp


@dataclass(frozen=True, slots=True)
class DecisionSlots:
    choice: int
    """The slot with the predicted class's index, or NaN for no prediction."""
    probabilities: tuple[int, ...] | None


@dataclass(frozen=True, slots=True, eq=False)
class Program:
    features: tuple[Feature, ...]
    instructions: tuple[Instruction, ...]
    decision_slots: tuple[DecisionSlots, ...]
    """One for each decision."""


def get_output_slots(instruction: Instruction) -> range:
    """Return the slots that `instruction` writes."""
    column_count = 1
    if isinstance(instruction, TreeOp | RuleListOp):
        column_count = instruction.table.shape[1]
    elif isinstance(instruction, CallOp) and instruction.operation != "argmax":
        column_count = OPERATIONS[instruction.operation].count_columns(len(instruction.slots))
    return range(instruction.output_slot, instruction.output_slot + column_count)


def get_input_slots(instruction: Instruction) -> set[int]:
    """Return the slots that `instruction` reads."""
    match instruction:
        case TreeOp():
            predicates = instruction.other_predicates.values()
            distinct_predicates = dict(zip(map(id, predicates), predicates, strict=True)).values()
            threshold_slots = set(np.unique(instruction.slot).tolist()) - {-1}
            return threshold_slots.union(*map(get_predicate_slots, distinct_predicates))
        case RuleListOp():
            rules = flatten_rule_nodes(instruction.rules)
            return set().union(*(get_predicate_slots(And(rule.predicates)) for rule in rules))
        case LinearOp():
            return {term.slot for term in instruction.terms}
        case SumOp() | CallOp():
            return set(instruction.slots)


def get_predicate_slots(predicate: Predicate) -> set[int]:
    """Return the slots that `predicate` reads."""
    match predicate:
        case Not():
            return get_predicate_slots(predicate.operand)
        case And():
            return set().union(*map(get_predicate_slots, predicate.operands))
        case _:
            return {predicate.slot}


def flatten_rule_nodes(rules: tuple[RuleNode, ...]) -> list[RuleNode]:
    """Return `rules` in pre-order: each is followed by its exceptions."""
    flattened = []
    for rule in rules:
        flattened.append(rule)
        flattened.extend(flatten_rule_nodes(rule.exceptions))
    return flattened


def select_required_instructions(instructions: tuple[Instruction, ...], slots: set[int]) -> tuple[Instruction, ...]:
    """Return those of `instructions` that `slots` depend on, in order."""
    required_slots = set(slots)
    selected = []
    for instruction in reversed(instructions):
        if not required_slots.isdisjoint(get_output_slots(instruction)):
            required_slots |= get_input_slots(instruction)
            selected.append(instruction)
    return tuple(reversed(selected))
