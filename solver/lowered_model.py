"""The decisions of a query, lowered to instructions, and their predictions on encoded samples."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

from ..rules import AllOf, Condition, Decision, Feature, Score, Value
from ..rules.common.arrays import FloatArray
from ..rules.ir.instructions import Predicate
from ..rules.ir.lowering import Lowering
from ..rules.runtime.encoder import Encoder
from ..rules.runtime.scorer import Scorer
from .engines.branch_and_bound.sums import SumTranslator
from .problem import Point


class LoweredModel:
    """The program that evaluates `decisions` and the extra `conditions` that goals may refer to."""

    def __init__(
        self,
        features: tuple[Feature, ...],
        values: Mapping[str, Value],
        decisions: Sequence[Decision],
        conditions: Sequence[Condition],
    ) -> None:
        self._features = features
        self._decisions = decisions
        self._class_conditions = [_build_class_conditions(decision) for decision in decisions]
        self.lowering = Lowering(features, values)
        for class_conditions in self._class_conditions:
            for condition in class_conditions:
                self.lower_condition(condition)
        predicates = [self.lower_condition(condition) for condition in conditions]
        for decision in decisions:
            for ref in decision.probabilities or ():
                self.lowering.get_slot(ref)
        self.sums = SumTranslator(self.lowering.build_program())
        # Predicates on features become tables, and the grid needs every table before it is built.
        self.condition_dnfs = [self.sums.to_dnf(predicate) for predicate in predicates]
        """Each of `conditions` in disjunctive normal form over sums of trees, or None if it has none."""
        self.program = self.lowering.build_program(decisions)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self._features, range(len(self._features)))

    def lower_condition(self, condition: Condition) -> Predicate:
        return self.lowering.lower_condition(condition)

    def get_class_condition(self, class_index: int | None, decision_index: int = 0) -> Condition:
        """Return the condition that a decision predicts the class at `class_index` or, for None, no class."""
        if class_index is not None:
            return self._class_conditions[decision_index][class_index]
        scores = self._decisions[decision_index].scores
        return AllOf(tuple(Score(ref, "<=", math.inf) for ref in scores), negated=True)

    def predict_class_indices(self, points: FloatArray) -> FloatArray:
        """Return class indices, of shape (decision_count, sample_count), for `points`. NaN means no prediction."""
        return self._class_scorer.score_encoded(points)

    def predict_point(self, point: Point) -> list[int | None]:
        """Return each decision's class index for `point`, or None where it makes no prediction."""
        class_indices = self.predict_class_indices(point[:, None])[:, 0].tolist()
        return [None if math.isnan(class_index) else int(class_index) for class_index in class_indices]

    @cached_property
    def _class_scorer(self) -> Scorer:
        return Scorer(self.program, [slots.choice for slots in self.program.decision_slots])


def _build_class_conditions(decision: Decision) -> list[Condition]:
    return [AllOf(decision.get_class_conditions(class_index)) for class_index in range(len(decision.classes))]
