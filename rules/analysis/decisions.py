"""Changing which class a model predicts from its probabilities, which stay the same."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ..builder import ValueBuilder
from ..common.floats import MAX_FLOAT, compute_logistic, find_last_float
from ..conditions import Ref
from ..model import Model
from ..outputs import Cut, Decision, Largest
from ..values import Function, RuleSet, Sum, Tree, Value, count_columns, map_outputs

type MarginLink = tuple[Ref, Callable[[float], Any]]
"""A margin, and the non-decreasing function from it to the probability of the second of two classes."""


def apply_threshold(model: Model, threshold: float, positive_index: int) -> Model:
    """Return the binary `model`, predicting the class at `positive_index` if its probability is >= `threshold`."""
    decision = model.decision
    assert decision.probabilities is not None
    builder = ValueBuilder[Value](dict(model.values))
    link = find_logistic_link(model.values, decision.probabilities)
    choice = build_threshold_cut(builder, decision.probabilities, link, threshold, positive_index)
    return Model(model.features, builder.values, (replace(decision, choice=choice, threshold=threshold),))


def find_logistic_link(values: Mapping[str, Value], probabilities: Sequence[Ref]) -> MarginLink | None:
    """Return the margin whose logistic is the last of two `probabilities`, if there is one."""
    probability = values[probabilities[-1].value]
    if isinstance(probability, Function) and probability.operation == "logistic":
        return probability.arguments[0], compute_logistic
    return None


def build_threshold_cut(
    builder: ValueBuilder[Any],
    probabilities: Sequence[Ref],
    link: MarginLink | None,
    threshold: Any,
    positive_index: int,
) -> Cut:
    """Return the cut for `probabilities[positive_index] >= threshold`. It may add a value to `builder`.

    With a `link`, it is the exactly equivalent cut on the margin, so that a linear model's decision stays linear.
    """
    if link is None or not threshold:
        return Cut(probabilities[positive_index], float(threshold), True, positive_index)
    margin, compute_probability = link
    if positive_index == 1:
        bound = find_last_float(lambda score: compute_probability(score) < threshold)
    else:
        margin = builder.add_value(f"minus {margin.value}", Sum((margin,), (-1.0,)))
        bound = find_last_float(lambda score: 1 - compute_probability(-score) < threshold)
    return Cut(margin, max(bound, -MAX_FLOAT), bound < -MAX_FLOAT, positive_index)


def apply_class_weights(model: Model, class_weights: tuple[float, ...]) -> Model:
    """Return `model`, predicting the class whose probability times its entry of `class_weights` is the largest."""
    decision = model.decision
    builder = ValueBuilder[Value](dict(model.values))
    scores = _add_weighted_scores(builder, decision, class_weights)
    decision = replace(decision, choice=Largest(scores), class_weights=class_weights)
    return Model(model.features, builder.values, (decision,))


def _add_weighted_scores(
    builder: ValueBuilder[Value], decision: Decision, class_weights: tuple[float, ...]
) -> tuple[Ref, ...]:
    """Add scores that rank the classes as the weighted probabilities do. Rules stay rules, and margins stay linear."""
    assert decision.probabilities is not None
    weighted_refs = list(zip(decision.probabilities, class_weights, strict=True))
    name = decision.probabilities[0].value
    source = builder.values[name]
    has_one_source = all(ref.value == name for ref in decision.probabilities)
    if has_one_source and isinstance(source, Tree | RuleSet):
        builder.values[name] = map_outputs(
            source, lambda outputs: (*outputs, *(weight * outputs[ref.column] for ref, weight in weighted_refs))
        )
        return tuple(Ref(name, count_columns(source) + index) for index in range(len(class_weights)))
    if has_one_source and isinstance(source, Function) and source.operation == "softmax" and all(class_weights):
        scores = [Sum((source.arguments[ref.column],), offset=math.log(weight)) for ref, weight in weighted_refs]
    else:
        scores = [Sum((ref,), (weight,)) for ref, weight in weighted_refs]
    return tuple(
        builder.add_value(f"weighted score of {label!r}", score)
        for label, score in zip(decision.classes, scores, strict=True)
    )
