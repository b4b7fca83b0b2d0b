"""The scikit-learn estimator for risk scores."""

from collections.abc import Sequence
from typing import Any

from sklearn.utils import Tags

from ...rules import Label, Model
from ..base import RulesClassifier
from ..training import TrainingData
from .fitting import fit_risk_score


class RiskScoreClassifier(RulesClassifier):
    """Integer points for a few conditions, and a risk for each total. The target must have two classes.

    Points count toward the second class if it is a number or means "yes", and else toward the rarer class.

    Args:
        max_conditions: The maximum number of lines in the points table.
        max_points: The maximum points of one condition. The minimum is 1.
        increasing: Features in which the probability of `positive`, by default the second class, never falls.
        decreasing: Features in which it never rises.

    `RulesClassifier` describes the other parameters.
    """

    def __init__(
        self,
        max_conditions: int = 10,
        *,
        max_points: int = 5,
        increasing: Sequence[str] | None = None,
        decreasing: Sequence[str] | None = None,
        class_weight: Any = None,
        threshold: float | None = None,
        costs: tuple[float, float] | None = None,
        positive: Label | None = None,
        categorical: Any = None,
        dictionary: Any = None,
    ) -> None:
        self.max_conditions = max_conditions
        self.max_points = max_points
        self.increasing = increasing
        self.decreasing = decreasing
        self.class_weight = class_weight
        self.threshold = threshold
        self.costs = costs
        self.positive = positive
        self.categorical = categorical
        self.dictionary = dictionary

    def _learn_model(self, training: TrainingData) -> Model:
        return fit_risk_score(training, self.max_conditions, self.max_points, self.increasing, self.decreasing)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        assert tags.classifier_tags is not None
        tags.classifier_tags.multi_class = False
        return tags
