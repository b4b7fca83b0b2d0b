"""The prepared state that the queries on one model share, and its cache."""

import math
import operator
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..rules import Condition, Decision, Feature, Model, Value
from ..rules.analysis.domains import get_feature_domain
from .constraints import Constraints, Rules, get_constraints_key, read_constraints
from .engines.branch_and_bound.compiled_model import CompiledModel
from .engines.selection import ProblemSize
from .lowered_model import LoweredModel
from .problem import Deadline, Logic, Point
from .witnesses.statistics import FeatureStatistics, estimate_feature_statistics

UNSEEN_CATEGORY = "(any other)"
"""The placeholder for a row's category when the model does not know it."""

_MAX_CONTEXTS_PER_MODEL = 64

_contexts_by_model_id: dict[int, dict[Hashable, QueryContext]] = {}
"""Models are unhashable, so the key is their `id`. A finalizer removes the entry along with the model."""


class QueryContext:
    """Decisions over shared `values`, under the integrity constraints of `logic`.

    Goals may refer to the decisions and to the extra `conditions`. The work is done by the parts: `constraints`,
    `lowered` for prediction, `compiled` for branch and bound, and `feature_statistics` for plausible witnesses.
    """

    def __init__(
        self,
        features: tuple[Feature, ...],
        values: Mapping[str, Value],
        decisions: Sequence[Decision],
        logic: Logic,
        conditions: Sequence[Condition] = (),
    ) -> None:
        self.features = features
        self.values = values
        self.decisions = decisions
        self.feature_indices = {feature.name: index for index, feature in enumerate(features)}
        self.domains = [get_feature_domain(feature) for feature in features]
        self.is_categorical = np.array([feature.categorical for feature in features], bool)
        self.constraints = Constraints(features, logic)
        constraint = self.constraints.condition
        if constraint is not None:
            conditions = (constraint, *conditions)
        self.lowered = LoweredModel(features, {**values, **self.constraints.values}, decisions, conditions)
        self._cache: dict[Hashable, Any] = {}

    @cached_property
    def feature_statistics(self) -> FeatureStatistics:
        return estimate_feature_statistics(self.lowered.program, self.decisions)

    @cached_property
    def compiled(self) -> CompiledModel:
        constraint_dnf = None if self.constraints.condition is None else self.lowered.condition_dnfs[0]
        return CompiledModel(self.features, self.lowered, constraint_dnf, self.feature_statistics)

    @cached_property
    def size(self) -> ProblemSize:
        sums = self.lowered.sums
        return ProblemSize(
            leaf_count=sum(len(instruction.table) for instruction in sums.tables.values()),
            tree_count=len(sums.tables),
            decision_count=len(self.decisions),
            score_count=sum(len(decision.classes) - 1 for decision in self.decisions),
            is_additive=sums.complete,
        )

    def get_or_create[T](self, key: Hashable, create: Callable[[], T]) -> T:
        """Return the object cached under `key`, such as a goal. `create` is called on the first request only."""
        if key not in self._cache:
            return self._cache.setdefault(key, create())
        return self._cache[key]


def get_query_context(
    model: Model, given: Rules | None, deadline: Deadline, features: tuple[Feature, ...] | None = None
) -> QueryContext:
    """Return the context for `model` under the rules `given`, with `features` in place of the model's if set.

    Contexts are cached for the model's lifetime, because most queries take less time than their preparation.
    """
    contexts = _contexts_by_model_id.get(id(model))
    if contexts is None:
        contexts = _contexts_by_model_id.setdefault(id(model), {})
        weakref.finalize(model, _contexts_by_model_id.pop, id(model), None)
    key = get_constraints_key(given), features
    context = contexts.get(key)
    if context is None:
        decision = model.decision
        _ = model.program  # Lowering validates the model.
        if len(contexts) >= _MAX_CONTEXTS_PER_MODEL:
            contexts.clear()
        logic = read_constraints(given, [model], deadline)
        context = QueryContext(features or model.features, model.values, [decision], logic)
        contexts[key] = context
    return context


def widen_features(features: tuple[Feature, ...], point: Point) -> tuple[Feature, ...] | None:
    """Return `features` with their domains extended to contain `point`, or None if they contain it already."""
    widened = tuple(map(_widen_feature, features, point.tolist(), strict=True))
    return None if all(map(operator.is_, widened, features, strict=True)) else widened


def _widen_feature(feature: Feature, value: float) -> Feature:
    if math.isnan(value):
        return feature if feature.optional else replace(feature, optional=True)
    if feature.categorical:
        if value >= len(feature.categories):
            return replace(feature, categories=(*feature.categories, UNSEEN_CATEGORY))
        if not feature.partial_recode:
            return feature
        other_recodes = tuple(pair for pair in feature.partial_recode if feature.codes[pair[0]] != value)
        return feature if other_recodes == feature.partial_recode else replace(feature, partial_recode=other_recodes)
    if feature.is_integer and not value.is_integer():
        feature = replace(feature, kind="real")
    is_below_range = feature.low is not None and value < feature.low
    is_above_range = feature.high is not None and value > feature.high
    if is_below_range or is_above_range:
        feature = replace(feature, low=None, high=None)
    return feature
