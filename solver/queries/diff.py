"""The `diff` query: whether two models ever disagree."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from ...rules import AllOf, Condition, ConjoinError, Decision, Label, Model, Value, as_model
from ...rules.analysis.dependencies import rename_decision, rename_values
from ...rules.analysis.merge import merge_features, merge_models
from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.conditions import build_disjunction
from ...rules.runtime.missing_markers import reject_missing_markers
from ...rules.runtime.precision import apply_float32_bounds, find_float32_groups
from ...rules.runtime.rows import Rows, encode_rows
from ..constraints import Rules, read_constraints
from ..context import QueryContext
from ..engines.goals import Goal, compute_region_mask
from ..engines.portfolio import solve_goal
from ..engines.protocol import SearchResult
from ..generalization.reasons import Reason, find_reason
from ..lowered_model import LoweredModel
from ..problem import Deadline, Verdict
from ..witnesses.examples import build_example
from .find import Finding

_MODEL_NAMES = "the first model", "the second model"
_MAX_REGION_SECONDS = 5.0
_NO_PREDICTION = -1
_NO_MATCHING_CLASS = -2


class Difference(Finding):
    """The two models' `labels` differ on the `example`, and are the same pair throughout its `region`."""

    _transient_attributes = (*Finding._transient_attributes, "_scoring_context")

    def __init__(self, goal: Goal, result: SearchResult, region_timeout: float) -> None:
        super().__init__(goal.context, result, partial(build_example, goal, region={}))
        self._region_timeout = region_timeout
        self._values = goal.context.values
        self._decisions = goal.context.decisions
        self._constraints = goal.context.constraints.declared_logic
        self._scoring_context = goal.context

    @cached_property
    def labels(self) -> tuple[Label | None, ...] | None:
        """Each model's prediction for the example."""
        if self.example is None:
            return None
        return self._predict_label(self._point, 0), self._predict_label(self._point, 1)

    @property
    def region(self) -> tuple[Condition, ...] | None:
        """The widest region around the example that was proved. The models may disagree elsewhere too."""
        return None if self._reason is None else self._reason.conditions

    def rows(self, data: Rows) -> BoolArray:
        """Return which rows of `data` lie in the region and satisfy the `given` rules."""
        points = encode_rows(self.features, data)
        if self._reason is None:
            return np.zeros(points.shape[1], np.bool_)
        return compute_region_mask(self._reason.region, points) & self._compute_disagreement_mask(data, points)

    def disagreements(self, data: Rows) -> BoolArray:
        """Return on which rows of `data` the models disagree, in the region or outside it."""
        return self._compute_disagreement_mask(data, encode_rows(self.features, data))

    def sentences(self, *, include_example: bool = True) -> list[str]:
        if self.verdict == Verdict.NONE:
            return ["Proved: the two models agree on every case."]
        if self.example is None or self.labels is None:
            return [self._describe_unknown()]
        formatter = self._formatter
        old_prediction = formatter.format_prediction(self._decisions[0].target, self.labels[0])
        new_prediction = formatter.format_prediction(self._decisions[1].target, self.labels[1])
        scope = f"where {formatter.format_conditions(self.region)}" if self.region else "in every case"
        lines = [
            f"The models disagree {scope}.",
            f"There, {old_prediction} by the first model, but {new_prediction} by the second. For example:",
        ]
        if include_example:
            lines.append(f"  {formatter.format_sample(self.example)}")
        return lines

    def as_dict(self) -> dict[str, Any]:
        region = None if self.region is None else list(map(self._formatter.format_condition, self.region))
        return super().as_dict() | {"labels": self.labels, "region": region}

    def _compute_disagreement_mask(self, data: Rows, points: FloatArray) -> BoolArray:
        lowered = self._scoring_context.lowered
        reject_missing_markers(self.features, data)
        float32_groups = find_float32_groups(self.features, data)
        if float32_groups:
            values = apply_float32_bounds(self.features, self._values, float32_groups)
            lowered = LoweredModel(self.features, values, self._decisions, ())
        old_indices, new_indices = np.nan_to_num(lowered.predict_class_indices(points), nan=_NO_PREDICTION).astype(int)
        class_map = [_NO_MATCHING_CLASS if index is None else index for index in _map_classes(*self._decisions)]
        # The index -1 of "no prediction" selects the appended entry.
        mapped_indices = np.array([*class_map, _NO_PREDICTION])[old_indices]
        return self._scoring_context.constraints.check_constraints(points, mapped_indices != new_indices)

    @cached_property
    def _scoring_context(self) -> QueryContext:
        """The context that scores rows, rebuilt after unpickling."""
        return QueryContext(self.features, self._values, self._decisions, self._constraints)

    @cached_property
    def _reason(self) -> Reason | None:
        if self.example is None:
            return None
        lowered = self._context.lowered
        old_index, new_index = lowered.predict_point(self._point)
        same_labels = AllOf((lowered.get_class_condition(old_index, 0), lowered.get_class_condition(new_index, 1)))
        return find_reason(Goal(self._context, ~same_labels), self._point, Deadline(self._region_timeout), widest=True)


def diff(old: object, new: object, *, given: Rules | None = None, timeout: float | None = 60) -> Difference:
    """Search for a case on which the models `old` and `new` disagree. No prediction differs from every class.

    `given` and `timeout` are as in `find`.
    """
    deadline = Deadline(timeout)
    context = _build_joint_context(as_model(old), as_model(new), given, deadline)
    alternatives = []
    for old_index, new_index in [*enumerate(_map_classes(*context.decisions)), (None, None)]:
        condition = context.lowered.get_class_condition(old_index, 0)
        if old_index is None or new_index is not None:
            condition = AllOf((condition, ~context.lowered.get_class_condition(new_index, 1)))
        alternatives.append(condition)
    goal = Goal(context, build_disjunction(*alternatives))
    return Difference(goal, solve_goal(goal, {}, deadline), min(deadline.seconds, _MAX_REGION_SECONDS))


def _map_classes(old: Decision, new: Decision) -> list[int | None]:
    """Return the index in `new` of each class of `old`, or None if `new` lacks it."""
    return [new.target.codes.get(label) for label in old.classes]


def _build_joint_context(old: Model, new: Model, given: Rules | None, deadline: Deadline) -> QueryContext:
    """Return a context with both decisions. Equal values are merged, so that the search can cancel them."""
    if all(index is None for index in _map_classes(old.decision, new.decision)):
        raise ConjoinError(
            f"The models have no class in common: {old.classes} and {new.classes}. "
            "Import them with the same class names."
        )
    merge_features(old.decision.target, new.decision.target, *_MODEL_NAMES)
    features, values, decisions = merge_models([old, new], _MODEL_NAMES, common_inputs=True)
    canonical_names: dict[str, str] = {}
    names_by_value: dict[Value, str] = {}
    for name, value in values.items():
        canonical_names[name] = name
        canonical_value = rename_values({name: value}, canonical_names.__getitem__)[name]
        canonical_names[name] = names_by_value.setdefault(canonical_value, name)
    distinct_values = {name: value for value, name in names_by_value.items()}
    renamed_decisions = [rename_decision(decision, canonical_names.__getitem__) for (decision,) in decisions]
    return QueryContext(features, distinct_values, renamed_decisions, read_constraints(given, [old, new], deadline))
