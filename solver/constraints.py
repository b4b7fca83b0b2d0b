"""The `given=` parameter: a rule file whose integrity constraints restrict the samples that a query ranges over."""

import os
from collections.abc import Hashable, Sequence
from functools import cached_property
from pathlib import Path
from threading import Lock

from ..rules import Condition, Feature, Model, Value
from ..rules.analysis.dependencies import rename_condition, rename_values
from ..rules.common.arrays import BoolArray, FloatArray
from ..rules.ir.instructions import get_input_slots, get_predicate_slots
from ..rules.ir.lowering import Lowering
from .language.compiler import Rules
from .language.constraints import compile_constraints
from .language.strata import Strata
from .language.symbolic import ConditionAlgebra
from .problem import Deadline, Logic, Problem
from .queries.row_evaluation import ProgramEvaluator
from .witnesses.exclusions import Exclusions

__all__ = ["Constraints", "Rules", "get_constraints_key", "read_constraints"]


class Constraints:
    """`declared_logic` has the user's constraints. `logic` also excludes the features' missing-value codes."""

    def __init__(self, features: tuple[Feature, ...], logic: Logic) -> None:
        self._features = features
        self._lock = Lock()
        self.exclusions = Exclusions(features)
        self.declared_logic = logic
        self.logic = self.exclusions.constrain_logic(logic)
        self.values: dict[str, Value] = {}
        self.condition: Condition | None = None
        """The constraints as a condition on `values`, or None if `logic` is not stratified."""
        strata = Strata(self.logic.rules)
        if strata.is_stratified:
            self.condition, self.values = _convert_to_condition(features, self.logic, strata)

    def compute_allowed_mask(self, points: FloatArray, mask: BoolArray) -> BoolArray:
        """Return which of the `points` selected by `mask` satisfy the constraints and have no excluded value."""
        if self.exclusions.values:
            mask = mask & self.exclusions.compute_valid_mask(points)
        return self.check_constraints(points, mask)

    def check_constraints(self, points: FloatArray, mask: BoolArray) -> BoolArray:
        """Return which of the `points` selected by `mask` satisfy the user's constraints."""
        if not self.declared_logic.rules:
            return mask
        input_masks = self._program_evaluator.evaluator.evaluate_points(points)
        with self._lock:
            _, has_answer_set = self._program_evaluator.evaluate_atoms(input_masks, len(mask), (), Deadline(None))
        return mask & has_answer_set

    @cached_property
    def feature_indices(self) -> set[int]:
        """The indices of the features that the user's constraints depend on."""
        if not self.declared_logic.rules:
            return set()
        lowering = Lowering(self._features, {})
        slots: set[int] = set()
        for condition in self.declared_logic.inputs.values():
            slots.update(get_predicate_slots(lowering.lower_condition(condition)))
        for instruction in lowering.instructions:
            slots.update(get_input_slots(instruction))
        return {slot for slot in slots if slot < len(self._features)}

    @cached_property
    def _program_evaluator(self) -> ProgramEvaluator:
        problem = Problem(self._features, {}, logic=self.declared_logic)
        return ProgramEvaluator(problem, Strata(self.declared_logic.rules))


def read_constraints(given: Rules | None, models: Sequence[Model], deadline: Deadline) -> Logic:
    """Ground the rules `given` over the features of `models`. None gives an empty program."""
    return Logic() if given is None else compile_constraints(given, models, deadline)


def get_constraints_key(given: Rules | None) -> Hashable:
    """Return a cache key for `given`. A path is keyed by its content, because the file may be edited."""
    if given is None or isinstance(given, str):
        return given
    if isinstance(given, list | tuple):
        return tuple(map(get_constraints_key, given))
    if isinstance(given, os.PathLike) and Path(given).is_file():
        return Path(given).read_bytes()
    return object()


def _convert_to_condition(
    features: Sequence[Feature], logic: Logic, strata: Strata
) -> tuple[Condition, dict[str, Value]]:
    """Return the condition that the stratified `logic` has an answer set, and the values that it refers to."""
    values: dict[str, Value] = {}
    algebra = ConditionAlgebra({feature.name: feature for feature in features}, values, "atom {}".format)
    _, has_answer_set = strata.evaluate(logic.inputs, (), algebra)
    add_prefix = "(given) {}".format
    return rename_condition(has_answer_set, add_prefix), rename_values(values, add_prefix)
