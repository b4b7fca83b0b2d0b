"""The scikit-learn estimator for decision trees."""

from typing import Any

from ...rules import Label, Model
from ..base import RulesClassifier
from ..training import TrainingData
from .growing import grow_tree


class TreeRulesClassifier(RulesClassifier):
    """A decision tree over numeric, categorical and missing values. Every leaf has at least 5 people.

    A subtree is retained only if its information gain exceeds `pruning` times its description length, so 0 disables
    pruning. With `max_conditions`, pruning continues until the rules have at most that many conditions in total.
    """

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        max_conditions: int | None = None,
        pruning: float = 0.5,
        class_weight: Any = None,
        threshold: float | None = None,
        costs: tuple[float, float] | None = None,
        positive: Label | None = None,
        categorical: Any = None,
        dictionary: Any = None,
    ) -> None:
        self.max_depth = max_depth
        self.max_conditions = max_conditions
        self.pruning = pruning
        self.class_weight = class_weight
        self.threshold = threshold
        self.costs = costs
        self.positive = positive
        self.categorical = categorical
        self.dictionary = dictionary

    def _learn_model(self, training: TrainingData) -> Model:
        return grow_tree(training, max_depth=self.max_depth, max_conditions=self.max_conditions, pruning=self.pruning)
