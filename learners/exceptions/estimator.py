"""The scikit-learn estimator for rules with exceptions."""

from typing import Any

from ...rules import Label, Model
from ..base import RulesClassifier
from ..training import TrainingData
from .fitting import fit_exception_rules


class ExceptionRulesClassifier(RulesClassifier):
    """A short list of general rules, each with its exceptions: "if P then usually C, unless Q".

    Args:
        max_conditions: The maximum number of conditions, as `model_.size` counts them.
        significance: The maximum p-value of an exception, adjusted for the search. 0 allows no exceptions.
        preset: "paper" follows Prati, Monard and Carvalho: the general rules are a tree's, and an exception needs a
            support of 0.5 among its rule's errors and must recur in 2 of 3 folds, but needs no significance.
        increasing: Names of features in which the probability of the second class never falls.
        decreasing: Names of features in which it never rises.
        class_weight: "balanced", or a dict from classes to weights. It changes the class, not the probabilities.
        threshold: Or predict `positive` from this probability up.
        costs: Or predict at the least cost, given those of (a false positive, a false negative).
        positive: The class that `threshold` and `costs` refer to. The default is the second of two.
        categorical: Numeric columns to treat as categorical.
        dictionary: A data dictionary, or its path. Conditions may use its groups of values.
        random_state: Seeds the preset's folds, and the sample of 100,000 rows that is searched in a larger table.
    """

    def __init__(
        self,
        *,
        max_conditions: int | None = None,
        significance: float = 0.05,
        preset: str | None = None,
        increasing: Any = None,
        decreasing: Any = None,
        class_weight: Any = None,
        threshold: float | None = None,
        costs: tuple[float, float] | None = None,
        positive: Label | None = None,
        categorical: Any = None,
        dictionary: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.max_conditions = max_conditions
        self.significance = significance
        self.preset = preset
        self.increasing = increasing
        self.decreasing = decreasing
        self.class_weight = class_weight
        self.threshold = threshold
        self.costs = costs
        self.positive = positive
        self.categorical = categorical
        self.dictionary = dictionary
        self.random_state = random_state

    def _learn_model(self, training: TrainingData) -> Model:
        return fit_exception_rules(
            training,
            self.max_conditions,
            self.preset,
            self.significance,
            self.random_state,
            self.increasing,
            self.decreasing,
        )
