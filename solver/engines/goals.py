"""Goals: conditions for which the engines search a witness."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np

from ...rules import Condition
from ...rules.analysis.domains import convert_domain_to_conditions
from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.runtime.predicates import PredicateEvaluator
from ..context import QueryContext
from ..problem import Point
from .branch_and_bound.grid import Region


class Goal:
    """A `condition` over the values of `context`. A witness must also satisfy the context's constraints."""

    def __init__(self, context: QueryContext, condition: Condition) -> None:
        self.context = context
        self.condition = condition
        self.predicate = context.lowered.lower_condition(condition)
        self.dnf = context.lowered.sums.to_dnf(self.predicate)
        """`condition` in disjunctive normal form over sums of trees, or None if it has none."""
        self._states: dict[Hashable, Any] = {}

    def get_state[T](self, create: Callable[[Goal], T]) -> T:
        """Return `create(self)`, cached by `create`. An engine stores what it prepares for this goal here."""
        if create not in self._states:
            return self._states.setdefault(create, create(self))
        return self._states[create]

    def evaluate_condition(self, points: FloatArray) -> BoolArray:
        """Return which columns of `points` satisfy `condition`, regardless of the constraints."""
        return self._evaluator.evaluate_points(points)[0]

    def evaluate_points(self, points: FloatArray) -> BoolArray:
        """Return which columns of `points`, of shape (feature_count, sample_count), are witnesses."""
        return self.context.constraints.compute_allowed_mask(points, self.evaluate_condition(points))

    def evaluate_points_without_ties(self, points: FloatArray) -> BoolArray:
        """Like `evaluate_points`, but reject near-ties of a linear score, where a source library may be unstable."""
        return self.evaluate_points(points) & (self._evaluator.count_ties(points) == 0)

    def is_witness(self, point: Point) -> bool:
        return bool(self.evaluate_points(point[:, None])[0])

    def verify_witness(self, point: Point) -> Point:
        """Return `point` after scoring it with the model. Raise `RuntimeError` if it is not a witness."""
        if not self.is_witness(point):
            raise RuntimeError("The search returned a witness that the model rejects. This is a bug in Conjoin.")
        return point

    @cached_property
    def _evaluator(self) -> PredicateEvaluator:
        return PredicateEvaluator(self.context.lowered.program, [self.predicate])


def get_goal(context: QueryContext, key: Hashable, build_condition: Callable[[], Condition]) -> Goal:
    """Return the goal cached in `context` under `key`. `build_condition` is called on the first request only."""
    return context.get_or_create(key, lambda: Goal(context, build_condition()))


def get_class_goal(context: QueryContext, class_index: int | None) -> Goal:
    """Return the goal that the class at `class_index` is predicted or, for None, no class."""
    return get_goal(context, ("class", class_index), lambda: context.lowered.get_class_condition(class_index))


def convert_region_to_conditions(context: QueryContext, region: Region) -> list[Condition]:
    conditions = []
    for feature_index, domain in region.items():
        conditions += convert_domain_to_conditions(context.features[feature_index], domain)
    return conditions


def is_empty_region(region: Region) -> bool:
    return any(low > high and not codes and not allows_missing for low, high, codes, allows_missing in region.values())


def compute_region_mask(region: Region, points: FloatArray) -> BoolArray:
    """Return which columns of `points`, of shape (feature_count, sample_count), lie in `region`."""
    values = points[list(region)]
    limits = np.array([(domain.low, domain.high, domain.allows_missing) for domain in region.values()])
    lows, highs, allows_missing = limits.reshape(-1, 3).T[..., None]
    in_domain = (lows <= values) & (values <= highs)
    in_domain |= np.isnan(values) & (allows_missing > 0)
    for row_index, domain in enumerate(region.values()):
        if domain.codes:
            in_domain[row_index] |= np.isin(values[row_index], list(domain.codes))
    return in_domain.all(axis=0)
