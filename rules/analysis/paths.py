"""A decision as a constraint relation: regions that each have one class. Joins combine these alternatives.

Stored joins refer to alternatives by index, so their order is part of the file format: a tree's leaves by number,
a rule set's clauses in pre-order, and for any other value the classes.
"""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ..common.arrays import IntArray
from ..common.lazy_sequence import LazySequence
from ..conditions import AllOf, Condition, Inequality
from ..ir.lowering import choose_classes
from ..outputs import Decision
from ..text.formatting import ConditionFormatter
from ..values import Clause, RuleSet, Tree, Value, build_output_table, get_outputs
from .linear import expand_linear_scores

type Region = tuple[Condition, ...]


class Alternatives(NamedTuple):
    source: Tree | RuleSet | None
    """The value whose leaves or clauses these are, or None if there is one alternative for each class."""
    classes: IntArray
    """Each alternative's class index, or -1 for no prediction."""
    regions: Sequence[Region]


def list_alternatives(values: Mapping[str, Value], decision: Decision, by_class: bool = False) -> Alternatives:
    """Return the leaves or clauses of `decision`, or its classes if `by_class` or if its scores are computed."""
    source = values[decision.scores[0].value]
    has_one_source = len({score.value for score in decision.scores}) == 1
    if by_class or not has_one_source or not isinstance(source, Tree | RuleSet):
        class_count = len(decision.classes)
        class_regions = LazySequence(class_count, partial(_build_class_region, values, decision))
        return Alternatives(None, np.arange(class_count), class_regions)
    table = source.arrays.leaves if isinstance(source, Tree) else build_output_table(get_outputs(source))
    class_indices = choose_classes(decision.choice, table[:, [score.column for score in decision.scores]])
    scored_regions = list_scored_regions(decision, source)
    regions = LazySequence(len(scored_regions), lambda index: _expand_region(values, scored_regions[index]))
    return Alternatives(source, np.nan_to_num(class_indices, nan=-1).astype(np.intp), regions)


def list_scored_regions(decision: Decision, source: Tree | RuleSet | None) -> Sequence[Region]:
    """Return the regions of the alternatives of `decision` from `source`, with the tests that `predict` evaluates.

    `Alternatives.regions` rewrites tests on linear values as inequalities, which can round differently.
    """
    if source is None:
        return LazySequence(len(decision.classes), decision.get_class_conditions)
    if isinstance(source, Tree):
        return list_leaf_paths(source)
    return _list_clause_regions(source.clauses, (), (), source.ordered)


def build_class_condition(decision: Decision, class_index: int) -> Condition:
    """Return the condition that `decision` predicts the class at `class_index`, named after that prediction."""
    name = ConditionFormatter().format_prediction(decision.target, decision.classes[class_index])
    return AllOf(decision.get_class_conditions(class_index), name=name)


def list_leaf_paths(tree: Tree) -> Sequence[Region]:
    """Return, for each leaf of `tree`, the conditions on the path from the root."""

    @cache
    def compute_parents() -> dict[int, int]:
        return {child: split for children in (tree.yes, tree.no) for split, child in enumerate(children)}

    def build_path(leaf: int) -> Region:
        parents = compute_parents()
        node = ~leaf
        path = []
        while node in parents:
            parent = parents[node]
            test = tree.tests[parent]
            path.append(test if tree.yes[parent] == node else ~test)
            node = parent
        return tuple(reversed(path))

    return LazySequence(len(tree.leaves), build_path)


def _expand_region(values: Mapping[str, Value], region: Region) -> Region:
    return tuple(expand_linear_scores(values, condition) for condition in region)


def _build_class_region(values: Mapping[str, Value], decision: Decision, class_index: int) -> Region:
    region = _expand_region(values, decision.get_class_conditions(class_index))
    if all(isinstance(condition, Inequality) for condition in region):
        return region
    return (build_class_condition(decision, class_index),)


def _list_clause_regions(
    clauses: tuple[Clause, ...], parent_conditions: Region, negated_predecessors: Region, ordered: bool
) -> list[Region]:
    """Return the region that each of `clauses` and their exceptions decides, in pre-order."""
    regions = []
    for clause in clauses:
        conditions = (*parent_conditions, *clause.conditions)
        negated_exceptions = (AllOf(exception.conditions, negated=True) for exception in clause.exceptions)
        regions.append((*conditions, *negated_predecessors, *negated_exceptions))
        regions += _list_clause_regions(clause.exceptions, conditions, negated_predecessors, True)
        if ordered:
            negated_predecessors += (AllOf(clause.conditions, negated=True),)
    return regions
