"""What every join engine reads: each decision's alternatives, and the integer key of a tuple of them."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ...rules import AllOf, Condition, ConjoinError, Decision, Inequality, Linear, Model, RuleSet, Score, Tree, Value
from ...rules.analysis.linear import expand_linear_scores, invert_link
from ...rules.analysis.paths import Region, list_alternatives, list_scored_regions
from ...rules.common.arrays import Int64Array
from ...rules.ir.instructions import TreeOp
from ...rules.ir.lowering import Lowering
from ...rules.values import get_outputs
from ..engines.selection import ProblemSize

_MAX_COMBINATIONS = 2**62


class JoinInputs:
    """The alternatives (leaves, clauses or classes) of each decision of `model`, which merges all sources.

    A tuple has one alternative of each decision. Its key is the dot product of their indices with `strides`.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.alternatives = [list_alternatives(model.values, decision) for decision in model.decisions]
        self.relations = list(zip(model.decisions, self.alternatives, strict=True))
        shape = [len(alternatives.classes) for alternatives in self.alternatives]
        self.combination_count = math.prod(shape)
        if self.combination_count >= _MAX_COMBINATIONS:
            raise ConjoinError(
                f"The models' rules have {self.combination_count:.1e} combinations, and the limit is "
                f"{_MAX_COMBINATIONS:.1e}. Join fewer models at once."
            )
        self.strides = [math.prod(shape[index + 1 :]) for index in range(len(shape))]

    def measure_size(self) -> ProblemSize:
        """Return the measures by which the selector chooses an engine."""
        return ProblemSize(
            combination_count=self.combination_count,
            term_count=sum(map(_count_terms, self.model.values.values())),
            has_class_regions=any(not alternatives.source for alternatives in self.alternatives),
        )

    def decode_keys(self, keys: Int64Array) -> NDArray[np.int32]:
        """Return a row of alternative indices for each of `keys`, in ascending order. It may overwrite `keys`."""
        # Sorting and division are about twice as fast with 32 bits.
        remainders = keys.astype(np.int32) if self.combination_count < 2**31 else keys
        remainders.sort()
        indices = np.empty((len(keys), len(self.strides)), "<i4")
        for column, stride in enumerate(self.strides[:-1]):
            quotients = remainders // stride
            indices[:, column] = quotients
            quotients *= stride
            remainders -= quotients
        indices[:, -1] = remainders
        return indices

    @cached_property
    def scored_regions(self) -> list[Sequence[Region]]:
        """Each decision's regions as `predict` evaluates them, not as they are printed."""
        return [list_scored_regions(decision, alternatives.source) for decision, alternatives in self.relations]

    @cached_property
    def has_merged_forms(self) -> bool:
        """Whether a printed inequality combines several linear forms, and so rounds differently from `predict`."""
        values = self.model.values
        if not any(isinstance(value, Linear) for value in values.values()):
            return False
        conditions = set().union(*chain.from_iterable(self.scored_regions))
        return any(_merges_forms(values, condition) for condition in conditions)


def get_tree_op(lowering: Lowering, decision: Decision) -> TreeOp:
    """Return the instruction in `lowering` of the single tree that `decision` is based on."""
    instruction = lowering.get_instruction(decision.scores[0].value)
    assert isinstance(instruction, TreeOp)
    return instruction


def _count_terms(value: Value) -> int:
    if isinstance(value, Tree):
        return len(value.arrays.leaves)
    if isinstance(value, RuleSet):
        return len(get_outputs(value))
    return len(value.terms) if isinstance(value, Linear) else 0


def _merges_forms(values: Mapping[str, Value], condition: Condition) -> bool:
    """Return whether `expand_linear_scores` combines several of `values` into one inequality of `condition`."""
    if isinstance(condition, AllOf):
        return any(_merges_forms(values, operand) for operand in condition.conditions)
    if not isinstance(condition, Score):
        return False
    inequality = expand_linear_scores(values, condition)
    if not isinstance(inequality, Inequality):
        return False
    score = invert_link(values, condition)
    return score.minus is not None or inequality.form != values[score.of.value]
