"""The parameters that decide which class is predicted from the risks: `class_weight`, `threshold` and `costs`."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..rules import ConjoinError, Feature, Label, Model
from ..rules.analysis.decisions import apply_class_weights, apply_threshold
from ..rules.common.arrays import FloatArray, IntArray
from ..rules.common.errors import suggest_name
from ..rules.labels import get_class_index
from .parameters import check_number, validate_weights


class DecisionRule(NamedTuple):
    """How class probabilities become a class. By default, the likeliest one is predicted."""

    threshold: float | None = None
    """For two classes: the class at `positive_index` is predicted from this probability up."""
    positive_index: int = 1
    class_weights: tuple[float, ...] | None = None
    """For more classes: the class with the largest probability times weight is predicted."""

    def apply_to_model(self, model: Model) -> Model:
        """Return `model` with this rule as its decision, and with the same probabilities."""
        if self.threshold is not None:
            return apply_threshold(model, self.threshold, self.positive_index)
        if self.class_weights is not None:
            return apply_class_weights(model, self.class_weights)
        return model

    def choose_classes(self, probabilities: FloatArray) -> IntArray:
        """Return the index of the predicted class for each row of `probabilities`."""
        if self.threshold is not None:
            is_positive = probabilities[:, self.positive_index] >= self.threshold
            return np.where(is_positive, self.positive_index, 1 - self.positive_index)
        return (probabilities * (self.class_weights or 1.0)).argmax(axis=1)


class DecisionOptions(NamedTuple):
    """A learner's parameters of the same names. At most one of the first three may be set."""

    class_weight: Any = None
    threshold: float | None = None
    costs: tuple[float, float] | None = None
    positive: Label | None = None

    @classmethod
    def from_estimator(cls, estimator: Any) -> DecisionOptions:
        """Return the options that are attributes of `estimator`."""
        return cls(*(getattr(estimator, name, None) for name in cls._fields))

    def validate(self) -> None:
        """Raise `ConjoinError` if the options conflict, or if `threshold` or `costs` is invalid for any data."""
        names = [name for name in ("class_weight", "threshold", "costs") if getattr(self, name) is not None]
        if len(names) > 1:
            raise ConjoinError(f"{names[0]} and {names[1]} are mutually exclusive. Set only one of them.")
        if self.positive is not None and not names:
            raise ConjoinError(f"positive={self.positive!r} requires threshold or costs. Set one, or omit positive.")
        if self.threshold is not None and not (isinstance(self.threshold, Real) and 0 < self.threshold <= 1):
            raise ConjoinError(f"threshold must be a probability above 0, such as 0.3, got {self.threshold!r}.")
        if self.costs is not None:
            validate_costs(self.costs)

    def build_rule(self, target: Feature, class_totals: FloatArray, omitted: tuple[Label, ...] = ()) -> DecisionRule:
        """Return the rule for `target`, whose classes have the total sample weights `class_totals`.

        `omitted` has the classes of the training rows that are too rare for `target`.
        """
        self.validate()
        class_count = len(target.categories)
        threshold = self.threshold if self.costs is None else compute_cost_threshold(*self.costs)
        if threshold is not None:
            if class_count != 2:
                raise ConjoinError(
                    f"threshold and costs require two classes, but {target.name!r} has {class_count}. Use "
                    "class_weight (--balanced), or merge classes."
                )
            return DecisionRule(float(threshold), self._get_positive_index(target))
        if self.class_weight is None:
            return DecisionRule()
        weights = _compute_class_weights(self.class_weight, target.categories, class_totals, omitted)
        if not np.ptp(weights):
            return DecisionRule()
        if class_count > 2:
            return DecisionRule(class_weights=tuple(float(f"{weight:.3g}") for weight in weights))
        positive_index = self._get_positive_index(target)
        threshold = compute_cost_threshold(float(weights[1 - positive_index]), float(weights[positive_index]))
        return DecisionRule(threshold, positive_index)

    def _get_positive_index(self, target: Feature) -> int:
        return 1 if self.positive is None else get_class_index(target, self.positive, parameter="positive")


def validate_costs(costs: Any) -> None:
    """Raise `ConjoinError` unless `costs` is a pair of positive numbers."""
    if np.shape(costs) != (2,):
        raise ConjoinError(f"costs must be a pair (false positive cost, false negative cost), got {costs!r}.")
    for index, cost in enumerate(costs):
        check_number(f"costs[{index}]", cost, Real, 1e-6, 1e6)


def compute_cost_threshold(false_positive_cost: float, false_negative_cost: float) -> float:
    """Return the probability above which a positive prediction has the lower expected cost, to three digits."""
    threshold = false_positive_cost / (false_positive_cost + false_negative_cost)
    distance_to_bound = max(min(threshold, 1 - threshold), 1e-13)
    return round(threshold, 2 - math.floor(math.log10(distance_to_bound)))


def _compute_class_weights(
    class_weight: Any, classes: tuple[Label, ...], class_totals: FloatArray, omitted: tuple[Label, ...]
) -> FloatArray:
    """Return the weight of each of `classes` under `class_weight`, which is "balanced" or a mapping."""
    if class_weight == "balanced":
        is_present = class_totals > 0
        mean_total = class_totals[is_present].mean()
        return mean_total / np.where(is_present, class_totals, mean_total)
    if not isinstance(class_weight, Mapping):
        raise ConjoinError(f"class_weight must be 'balanced' or a dict from classes to weights, got {class_weight!r}.")
    # A fold may lack a class, so an unknown key is an error only if some class has no weight.
    unknown_labels = [label for label in class_weight if label not in (*classes, *omitted)]
    if unknown_labels and not set(classes) <= set(class_weight):
        label = unknown_labels[0]
        raise ConjoinError(f"class_weight has the key {label!r}, which is not a class. {suggest_name(label, classes)}")
    weights = validate_weights("class_weight", [class_weight.get(label, 1.0) for label in classes], len(classes))
    if not weights.any():
        raise ConjoinError("Every class's weight is zero. class_weight must leave some positive.")
    return weights
