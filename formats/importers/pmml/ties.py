"""Ties between classes. As in JPMML-Evaluator, the class that a model computes first wins, not the first declared."""

from collections.abc import Sequence
from dataclasses import dataclass

from ....rules import Clause, Cut, Largest, Ref, RuleSet, Score, Sum
from ....rules.builder import make_column_refs
from ..core.builder import ClassifierOutputs, ModelBuilder, Refs


@dataclass(frozen=True)
class OrderedOutputs(ClassifierOutputs):
    class_order: tuple[int, ...] | None = None
    """The class indices in the order in which the model computes their probabilities. None if that varies by row."""


def attach_class_order(classifier: ClassifierOutputs, class_order: Sequence[int] | None) -> OrderedOutputs:
    return OrderedOutputs(**vars(classifier), class_order=None if class_order is None else tuple(class_order))


def choose_largest(scores: Refs, class_order: Sequence[int], builder: ModelBuilder) -> Largest | Cut:
    """Return a choice of the class with the largest of `scores`. A tie goes to the earliest in `class_order`."""
    if list(class_order) == sorted(class_order):
        return Largest(scores)
    if len(scores) == 2:
        return Cut(builder.add_value("score difference", Sum(scores, (-1.0, 1.0))), inclusive=True)
    clauses = [
        Clause(require_maximum(scores, class_index), make_one_hot(class_index, len(scores)))
        for class_index in class_order
    ]
    return Largest(make_column_refs(builder.add_value("largest score", RuleSet(tuple(clauses))).value, len(scores)))


def require_maximum(scores: Sequence[Ref], index: int) -> tuple[Score, ...]:
    """Return conditions that all hold if `scores[index]` is defined and no other score exceeds it."""
    return tuple(Score(scores[index], ">=", minus=other) for other in (*scores[:index], *scores[index + 1 :]))


def make_one_hot(index: int, length: int) -> tuple[float, ...]:
    return tuple(float(entry_index == index) for entry_index in range(length))
