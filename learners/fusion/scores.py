"""Classifiers' scores as model values, built from the columns of a table or from Conjoin models."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...rules import (
    ConjoinError,
    Cut,
    Decision,
    Feature,
    Function,
    Label,
    Linear,
    Model,
    Points,
    Ref,
    Slope,
    Sum,
    Value,
)
from ...rules.analysis.merge import merge_models
from ...rules.common.arrays import FloatArray
from ...rules.ir.lowering import Lowering
from ...rules.labels import get_class_index
from ...rules.runtime.scorer import Scorer
from .values import FormulaValueBuilder

_MAX_INDICATORS = 10


class Scores(NamedTuple):
    """The features and values that compute the classifiers' scores."""

    features: tuple[Feature, ...]
    values: dict[str, Value]
    refs: list[list[Ref]]
    """For each ranked class, each classifier's score for it."""
    decisions: tuple[Decision, ...] = ()
    """The decisions of the classifiers that are models."""

    def build_scorer(self) -> Scorer:
        """Return a scorer of all `refs`, class by class."""
        lowering = Lowering(self.features, self.values)
        slots = [lowering.get_slot(ref) for class_refs in self.refs for ref in class_refs]
        return Scorer(lowering.build_program(), slots)


def build_column_scores(features: Sequence[Feature], columns: FloatArray) -> dict[str, Value]:
    """Return a score for each numeric feature, and an indicator for each category that is frequent in `columns`."""
    values: dict[str, Value] = {}
    for feature, column in zip(features, columns, strict=True):
        if not feature.categorical:
            values[feature.name] = Linear((Slope(feature.name, 1.0),))
            continue
        category_count = len(feature.categories)
        counts = np.bincount(column[column < category_count].astype(np.intp), minlength=category_count)
        codes = [1] if category_count == 2 else np.argsort(-counts, stable=True)[:_MAX_INDICATORS]
        for code in codes:
            category = feature.categories[code]
            values[f"{feature.name} is {category}"] = Linear((Points(feature.name, ((category, 1.0),)),))
    if not values:
        raise ConjoinError("No column contains scores. Pass numeric columns, or classifiers that compute the scores.")
    return values


def build_model_scores(models: Sequence[Model], names: Sequence[str], labels: Sequence[Label]) -> Scores:
    """Return the scores for each of `labels` of the `models`, which have the given `names`."""
    merged = merge_models(models, names)
    builder = FormulaValueBuilder(merged.values)
    refs = []
    for label in labels:
        named_decisions = zip(merged.decisions, names, strict=True)
        refs.append([_add_score(builder, decisions[0], label, name) for decisions, name in named_decisions])
    return Scores(merged.features, builder.values, refs, tuple(model.decision for model in models))


def get_member_class_index(member_name: str, target: Feature, label: Label) -> int:
    """Return the index of `label` among the classes of `target`. An error names the classifier `member_name`."""
    try:
        return get_class_index(target, label, parameter="label")
    except ConjoinError as error:
        raise ConjoinError(f"Classifier {member_name!r}: {error}") from None


def _add_score(builder: FormulaValueBuilder, decision: Decision, label: Label, member_name: str) -> Ref:
    """Add the score of `decision` for `label`: its probability or, if that has a link function, its margin.

    Proofs about a margin are exact.
    """
    class_index = get_member_class_index(member_name, decision.target, label)
    choice = decision.choice
    name = f"{member_name}'s score for {label}"
    probabilities = [builder.values[ref.value] for ref in decision.probabilities or ()]
    has_link = any(
        isinstance(value, Function) and value.operation in ("logistic", "softmax") for value in probabilities
    )
    if decision.probabilities and not has_link:
        return builder.add_value(Sum((decision.probabilities[class_index],)), name)
    if isinstance(choice, Cut):
        value = builder.values[choice.score.value]
        margin = value.arguments[0] if isinstance(value, Function) and value.operation == "logistic" else choice.score
        sign = 1.0 if class_index == choice.above else -1.0
        return builder.add_value(Sum((margin,), (sign,)), name)
    score = choice.scores[class_index]
    other_scores = choice.scores[:class_index] + choice.scores[class_index + 1 :]
    if not other_scores:
        return score
    best_other = other_scores[0] if len(other_scores) == 1 else builder.add_call("max", *other_scores)
    return builder.add_value(Sum((score, best_other), (1.0, -1.0)), name)
