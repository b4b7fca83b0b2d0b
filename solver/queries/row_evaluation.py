"""Evaluate a ground program on rows: with arrays if it is stratified, otherwise with clingo for each input pattern."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce

import numpy as np
from msgspec.structs import replace

from ...rules import Feature
from ...rules.common.arrays import BoolArray
from ...rules.ir.lowering import Lowering
from ...rules.runtime.column_types import infer_column_feature
from ...rules.runtime.predicates import PredicateEvaluator
from ...rules.runtime.rows import (
    Table,
    encode_rows,
    factorize_column,
    is_missing_value,
    match_column_keys,
    resolve_value,
)
from ..language.answer_sets import AnswerSets
from ..language.strata import Strata
from ..problem import Deadline, Problem

_MAX_MASK_BYTES = 100_000_000
_MIN_BATCH_SIZE = 1024

type AtomMasks = tuple[dict[int, BoolArray], BoolArray]
"""The rows where each atom is true in some answer set, and the rows that have an answer set."""


class ArrayAlgebra:
    """The `Algebra` of boolean masks over `row_count` rows."""

    def __init__(self, row_count: int) -> None:
        self._row_count = row_count

    def build_negation(self, operand: BoolArray) -> BoolArray:
        return ~operand

    def build_conjunction(self, operands: Sequence[BoolArray]) -> BoolArray:
        return reduce(np.logical_and, operands) if operands else np.ones(self._row_count, np.bool_)

    def build_weight_constraint(
        self, lower_bound: int, weights: Sequence[int], operands: Sequence[BoolArray]
    ) -> BoolArray:
        total = np.zeros(self._row_count, np.int64)
        for weight, operand in zip(weights, operands, strict=True):
            total += operand if weight == 1 else weight * operand
        return total >= lower_bound

    def define_atom(self, atom: int, bodies: Sequence[BoolArray]) -> BoolArray:
        return reduce(np.logical_or, bodies) if bodies else np.zeros(self._row_count, np.bool_)

    def are_equal(self, first: BoolArray, second: BoolArray) -> bool:
        return np.array_equal(first, second)


class ProgramEvaluator:
    """Evaluates the rules in `strata`, whose input atoms `problem` defines."""

    def __init__(self, problem: Problem, strata: Strata) -> None:
        lowering = Lowering(problem.features, problem.values)
        self.problem = problem
        self.inputs = list(problem.logic.inputs)
        self.predicates = {
            atom: lowering.lower_condition(condition) for atom, condition in problem.logic.inputs.items()
        }
        self.program = lowering.build_program()
        self.evaluator = PredicateEvaluator(self.program, list(self.predicates.values()))
        self._strata = strata

    def evaluate_atoms(
        self, input_masks: list[BoolArray], row_count: int, atoms: Sequence[int], deadline: Deadline
    ) -> AtomMasks:
        """Return the masks of `atoms`, given `input_masks`, which has one for each of `inputs`."""
        if not self._strata.is_stratified:
            return self._solve_patterns(input_masks, row_count, atoms, deadline)
        inputs = dict(zip(self.inputs, input_masks, strict=True))
        masks, allowed = self._strata.evaluate(inputs, atoms, ArrayAlgebra(row_count))
        return {atom: mask & allowed for atom, mask in masks.items()}, allowed

    def evaluate_rows(self, table: Table, atoms: Sequence[int], deadline: Deadline) -> AtomMasks:
        """Return the masks of `atoms` on `table`. A large program works in batches, since each atom has a mask."""
        atom_count = len(self.inputs) + len(self._strata.rules_by_head) + 1
        batch_size = max(_MIN_BATCH_SIZE, _MAX_MASK_BYTES // atom_count)
        if table.row_count <= batch_size:
            return self.evaluate_atoms(self.evaluator.evaluate_rows(table), table.row_count, atoms, deadline)
        points = encode_rows(self.problem.features, table)
        results = [
            self.evaluate_atoms(self.evaluator.evaluate_points(batch), batch.shape[1], atoms, deadline)
            for batch in np.array_split(points, math.ceil(table.row_count / batch_size), axis=1)
        ]
        masks = {atom: np.concatenate([batch_masks[atom] for batch_masks, _ in results]) for atom in atoms}
        return masks, np.concatenate([allowed for _, allowed in results])

    @cached_property
    def answer_sets(self) -> AnswerSets:
        return AnswerSets(self._strata.rules, self.inputs)

    def _solve_patterns(
        self, input_masks: list[BoolArray], row_count: int, atoms: Sequence[int], deadline: Deadline
    ) -> AtomMasks:
        """Call clingo once for each distinct row of `input_masks`."""
        # The constant column keeps the matrix valid without inputs.
        matrix = np.array([*input_masks, np.ones(row_count, np.bool_)]).T
        packed_bits = np.ascontiguousarray(np.packbits(matrix, axis=1))
        row_keys = packed_bits.view(f"V{packed_bits.shape[1]}").ravel()
        _, first_rows, pattern_indices = np.unique(row_keys, return_index=True, return_inverse=True)
        consequences = []
        for row in first_rows:
            pattern = dict(zip(self.inputs, matrix[row].tolist(), strict=False))
            consequences.append(self.answer_sets.compute_brave_consequences(pattern, deadline))
        masks = {}
        for atom in atoms:
            is_true = np.array([atom in (true_atoms or ()) for true_atoms in consequences], np.bool_)
            masks[atom] = is_true[pattern_indices]
        has_answer_set = np.array([true_atoms is not None for true_atoms in consequences], np.bool_)
        return masks, has_answer_set[pattern_indices]


def infer_column_features(table: Table, names: Sequence[str]) -> Mapping[str, Feature]:
    """Return a feature for each of the columns `names` of `table`."""
    return {name: infer_column_feature(name, table.get_column(name)) for name in names}


def add_unseen_categories(features: Sequence[Feature], table: Table) -> dict[str, Feature]:
    """Return, by name, those of `features` for which `table` has unseen categories, with these listed too.

    A model scores them as before, and a comparison can tell them apart.
    """
    if not features:
        return {}
    extended = {}
    for feature, key in zip(features, match_column_keys(features, table), strict=True):
        if feature.restricts_categories:
            continue
        _, values = factorize_column(table.get_column(key))
        labels = dict.fromkeys(resolve_value(feature, value) for value in values if not is_missing_value(value))
        unseen = [label for label in labels if label is not None and label not in feature.codes]
        if not unseen:
            continue
        has_text = any(isinstance(label, str) for label in feature.categories)
        # These have no rank or no number, so every comparison but that of two features must see them as unseen.
        unranked = [label for label in unseen if feature.kind == "ordered" or (isinstance(label, str) and not has_text)]
        extended[feature.name] = replace(
            feature,
            categories=(*feature.categories, *unseen),
            partial_recode=(*feature.partial_recode, *((label, label) for label in unranked)),
        )
    return extended


def merge_column_types(earlier: Feature | None, current: Feature) -> Feature:
    """Return the type of a column that was `earlier` in the previous batches and is `current` in this one."""
    if earlier is None:
        return current
    categories = tuple(dict.fromkeys(earlier.categories + current.categories))
    kind = "real" if {earlier.kind, current.kind} == {"real", "integer"} else earlier.kind
    return Feature(current.name, kind, categories, earlier.optional or current.optional)
