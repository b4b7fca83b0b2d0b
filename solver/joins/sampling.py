"""Random samples for a join's tuples. A sample can prove a tuple satisfiable, or one of its conditions necessary."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...rules import Condition, Feature, Member, Missing, Threshold, Value
from ...rules.analysis.domains import Box
from ...rules.common.arrays import FloatArray
from ...rules.ir.lowering import Lowering
from ...rules.runtime.predicates import PredicateEvaluator
from ..engines.sampling import clip_to_domain, sample_points
from ..witnesses.statistics import FeatureStatistics

type FeatureCondition = Threshold | Member | Missing

_SAMPLE_COUNT = 1024
_VIOLATION_STRIDE = 8
"""One in this many samples is also moved outside each bound of the box."""


class WitnessSampler:
    """Tests conditions on `features` and `values`, with one fixed set of samples around `statistics`."""

    def __init__(self, features: Sequence[Feature], values: Mapping[str, Value], statistics: FeatureStatistics) -> None:
        self._features = {feature.name: feature for feature in features}
        self._values = values
        self._slots = {name: slot for slot, name in enumerate(self._features)}
        self._points = sample_points(features, statistics, np.geomspace(1, 1000, _SAMPLE_COUNT))
        self._evaluators: dict[tuple[Condition, ...], PredicateEvaluator] = {}

    def sample_box(self, box: Box) -> tuple[bool, set[Condition]]:
        """Return whether a sample satisfies `box`, and each of its conditions that is the only one a sample fails."""
        inside_points = self._points.copy()
        for name in box.domains:
            clip_to_domain(inside_points[self._slots[name]], box.get_domain(name))
        bounds = [condition for condition in box.to_conditions() if isinstance(condition, Threshold | Member | Missing)]
        blocks = [inside_points, *(self._move_outside(inside_points, bound, bounds) for bound in bounds)]
        points = np.hstack(blocks)
        evaluator = self._get_evaluator(tuple(box.other_conditions))
        failure_masks = ~np.array(evaluator.evaluate_points(points))
        # A sample within rounding of a tie proves nothing, and gets the count -1.
        failure_counts = np.where(evaluator.count_ties(points) == 0, failure_masks.sum(axis=0), -1)
        block_ends = np.cumsum([block.shape[1] for block in blocks[:-1]])
        inside_counts, *outside_counts = np.split(failure_counts, block_ends)
        required: set[Condition] = {bound for bound, counts in zip(bounds, outside_counts, strict=True) if 0 in counts}
        for condition, failure_mask in zip(box.other_conditions, failure_masks, strict=True):
            if failure_mask[:_SAMPLE_COUNT][inside_counts == 1].any():
                required.add(condition)
        return 0 in inside_counts, required

    def _move_outside(
        self, points: FloatArray, bound: FeatureCondition, bounds: Sequence[FeatureCondition]
    ) -> FloatArray:
        """Return some of `points`, changed to violate `bound` and no other of `bounds`. There may be none."""
        other_bounds = [other for other in bounds if other is not bound and other.feature == bound.feature]
        domain = Box(self._features, [*other_bounds, ~bound]).get_domain(bound.feature)
        if not domain.allows_non_missing and not domain.allows_missing:
            return points[:, :0]
        moved_points = points[:, ::_VIOLATION_STRIDE].copy()
        clip_to_domain(moved_points[self._slots[bound.feature]], domain)
        return moved_points

    def _get_evaluator(self, conditions: tuple[Condition, ...]) -> PredicateEvaluator:
        if conditions not in self._evaluators:
            lowering = Lowering(tuple(self._features.values()), self._values)
            predicates = list(map(lowering.lower_condition, conditions))
            self._evaluators[conditions] = PredicateEvaluator(lowering.build_program(), predicates)
        return self._evaluators[conditions]
