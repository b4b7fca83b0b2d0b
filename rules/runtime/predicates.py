"""Evaluating predicates on many samples at once, with the same compiled code that predicts."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.arrays import BoolArray, FloatArray, IntArray
from ..ir.instructions import (
    And,
    InSet,
    LessEqual,
    LinearOp,
    Not,
    Predicate,
    Program,
    RuleListOp,
    ScaleTerm,
    TreeOp,
    flatten_rule_nodes,
    get_output_slots,
    get_predicate_slots,
)
from .ranges import check_numbers
from .rows import Rows, as_table, encode_column, match_column_keys
from .scorer import Scorer

_TIE_TOLERANCE = 1e-9


class PredicateEvaluator:
    """Evaluates `predicates` over the slots of `program`. All `points` have shape (feature_count, sample_count)."""

    def __init__(self, program: Program, predicates: Sequence[Predicate]) -> None:
        self._program = program
        self._predicates = predicates
        slots = sorted(set().union(*map(get_predicate_slots, predicates)))
        self._feature_slots = [slot for slot in slots if slot < len(program.features)]
        self._computed_slots = slots[len(self._feature_slots) :]
        self._scorer = Scorer(program, self._computed_slots) if self._computed_slots else None

    def compute_slot_values(self, points: FloatArray) -> dict[int, FloatArray]:
        """Return the values at `points` of each slot that a predicate reads."""
        slot_values = {slot: points[slot] for slot in self._feature_slots}
        if self._scorer:
            slot_values.update(zip(self._computed_slots, self._scorer.score_encoded(points), strict=True))
        return slot_values

    def evaluate_points(self, points: FloatArray) -> list[BoolArray]:
        """Return a mask over the encoded `points` for each predicate."""
        slot_values = self.compute_slot_values(points)
        return [evaluate_predicate(predicate, slot_values, points.shape[1]) for predicate in self._predicates]

    def evaluate_rows(self, rows: Rows) -> list[BoolArray]:
        """Return a mask over the user's `rows` for each predicate. Raises ConjoinError for an invalid value."""
        table = as_table(rows)
        features = self._program.features
        keys = match_column_keys(features, table)
        slot_values = {}
        for slot in self._feature_slots:
            slot_values[slot] = encode_column(features[slot], table.get_column(keys[slot]))
            check_numbers(features[slot], slot_values[slot])
        if self._scorer:
            slot_values.update(zip(self._computed_slots, self._scorer(table), strict=True))
        return [evaluate_predicate(predicate, slot_values, table.row_count) for predicate in self._predicates]

    def count_ties(self, points: FloatArray) -> IntArray:
        """Return, for each of `points`, how many comparisons on linear scores are within rounding error of a tie."""
        tie_counts = np.zeros(points.shape[1], np.intp)
        if not self._linear_bounds:
            return tie_counts
        scores = self._linear_scorer.score_encoded(points)
        for values, bounds in zip(scores, self._linear_bounds.values(), strict=True):
            for bound in bounds:
                tie_counts += np.abs(values - bound) <= _TIE_TOLERANCE * (1 + abs(bound))
        return tie_counts

    @cached_property
    def _linear_scorer(self) -> Scorer:
        return Scorer(self._program, list(self._linear_bounds))

    @cached_property
    def _linear_bounds(self) -> dict[int, set[float]]:
        """For each slot that varies continuously with a feature, the finite bounds that it is compared with."""
        stack = list(self._predicates)
        continuous_slots: set[int] = set()
        for instruction in self._program.instructions:
            if isinstance(instruction, TreeOp):
                stack += instruction.other_predicates.values()
            elif isinstance(instruction, RuleListOp):
                stack += (And(rule.predicates) for rule in flatten_rule_nodes(instruction.rules))
            elif isinstance(instruction, LinearOp):
                if any(isinstance(term, ScaleTerm) for term in instruction.terms):
                    continuous_slots.add(instruction.output_slot)
            elif not continuous_slots.isdisjoint(instruction.slots):
                continuous_slots.update(get_output_slots(instruction))
        bounds: dict[int, set[float]] = {}
        while continuous_slots and stack:
            match stack.pop():
                case Not(operand):
                    stack.append(operand)
                case And(operands):
                    stack += operands
                case LessEqual(slot, bound) if slot in continuous_slots and abs(bound) < 1e300:
                    bounds.setdefault(slot, set()).add(bound)
        return bounds


def evaluate_predicate(predicate: Predicate, slot_values: Mapping[int, NDArray[Any]], sample_count: int) -> BoolArray:
    """Return the mask of `predicate` over `slot_values`, each of which has length `sample_count`."""
    match predicate:
        case Not():
            return ~evaluate_predicate(predicate.operand, slot_values, sample_count)
        case And():
            mask = np.ones(sample_count, np.bool_)
            for operand in predicate.operands:
                mask &= evaluate_predicate(operand, slot_values, sample_count)
            return mask
        case LessEqual(slot, bound, result_if_missing):
            # A NumPy float keeps a float32 column from rounding the bound.
            if result_if_missing:
                return ~(slot_values[slot] > np.float64(bound))
            return slot_values[slot] <= np.float64(bound)
        case InSet(slot, codes, result_if_missing):
            mask = np.isin(slot_values[slot], list(codes))
            return mask | np.isnan(slot_values[slot]) if result_if_missing else mask
