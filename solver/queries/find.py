"""The `find` query, and `Finding`, the base class of the results that have a verdict."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NoReturn

from ...rules import Condition, Label, as_model
from ...rules.features import FeatureValue
from ...rules.text.formatting import ConditionFormatter
from ...rules.text.notebook import render_notebook_html
from ..constraints import Rules
from ..context import QueryContext, get_query_context
from ..coverage import list_remarks
from ..engines.branch_and_bound.grid import Region
from ..engines.goals import Goal, convert_region_to_conditions, get_class_goal, is_empty_region
from ..engines.portfolio import solve_goal
from ..engines.protocol import NO_WITNESS, SearchResult
from ..problem import Deadline, Point, Verdict
from ..results import LazyResult
from ..witnesses.examples import build_example
from ..witnesses.simplification import decode_point
from .arguments import parse_class, parse_region


class Finding(LazyResult):
    """The `verdict` is "found", with an `example`; "none", which is proved; or "unknown", for `unknown_reason`.

    `build_point` turns the witness of `result` into the example's point. It is called on first access.
    """

    _transient_attributes = ("_context", "_witness", "_build_point", "_point")

    def __init__(self, context: QueryContext, result: SearchResult, build_point: Callable[[Point], Point]) -> None:
        self.verdict = result.verdict
        self.unknown_reason = result.unknown_reason
        self.features = context.features
        self._target = context.decisions[0].target
        self._context = context
        self._witness = result.point
        self._build_point = build_point

    @cached_property
    def example(self) -> dict[str, FeatureValue] | None:
        """A value for each feature, or None unless the verdict is "found"."""
        return None if self._witness is None else decode_point(self.features, self._point)

    @cached_property
    def remarks(self) -> list[str]:
        """The cases that the verdict covers, and the model's caveats."""
        return list_remarks(self._context)

    def sentences(self, *, include_example: bool = True) -> list[str]:
        """Return the verdict as text, without remarks. `include_example` adds the line that lists the example."""
        raise NotImplementedError

    def as_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict.value,
            "unknown_reason": self.unknown_reason,
            "text": self.sentences(),
            "example": self.example,
            "remarks": self.remarks,
        }

    def __str__(self) -> str:
        return "\n".join([*self.sentences(), *self.remarks])

    __repr__ = __str__
    _repr_html_ = render_notebook_html

    def __bool__(self) -> NoReturn:
        raise TypeError(
            'A finding has no truth value, because it may be unknown. Compare its .verdict with "found" or "none".'
        )

    def _describe_unknown(self, summary: str = "the search ended without a case or a proof") -> str:
        assert self.unknown_reason is not None
        return f"Unknown: {summary}. {self.unknown_reason.description}"

    def _predict_label(self, point: Point, decision_index: int = 0) -> Label | None:
        class_index = self._context.lowered.predict_point(point)[decision_index]
        return None if class_index is None else self._context.decisions[decision_index].classes[class_index]

    @cached_property
    def _formatter(self) -> ConditionFormatter:
        return ConditionFormatter(self.features)

    @cached_property
    def _point(self) -> Point:
        assert self._witness is not None
        return self._build_point(self._witness)


class Reachability(Finding):
    """Whether some case in a region is predicted `label`."""

    def __init__(self, goal: Goal, region: Region, result: SearchResult, label: Label | None) -> None:
        super().__init__(goal.context, result, partial(build_example, goal, region=region))
        self.label = label
        self._region = region

    def sentences(self, *, include_example: bool = True) -> list[str]:
        formatter = self._formatter
        for index, domain in self._region.items():
            if is_empty_region({index: domain}):
                name = formatter.format_name(self.features[index])
                return [f"Proved: there is no such case, as no value of {name} lies within the limits."]
        if self.verdict == Verdict.UNKNOWN:
            return [self._describe_unknown()]
        description = formatter.format_prediction(self._target, self.label)
        if self._region_conditions:
            description = f"{formatter.format_conditions(self._region_conditions)} and {description}"
        if self.example is None:
            return [f"Proved: there is no case where {description}."]
        lines = [f"Found a case where {description}:"]
        if include_example:
            lines.append(f"  {formatter.format_sample(self.example)}")
        return lines

    @cached_property
    def _region_conditions(self) -> tuple[Condition, ...]:
        if is_empty_region(self._region):
            return ()
        return tuple(convert_region_to_conditions(self._context, self._region))


def find(
    model: object,
    label: Label | None,
    within: Mapping[str, Any] | None = None,
    *,
    given: Rules | None = None,
    timeout: float | None = 60,
) -> Finding:
    """Search for a case that `model` predicts as `label`.

    Args:
        model: A model, or an object that converts to one.
        label: A class, or None for a case that gets no prediction.
        within: For a numeric feature, (lowest, highest), inclusive and with None for no limit. For a categorical
            feature, a list of values.
        given: A rule file, as text or a path, whose integrity constraints exclude cases.
        timeout: Seconds until the verdict is "unknown", or None for no limit.
    """
    deadline = Deadline(timeout)
    context = get_query_context(as_model(model), given, deadline)
    (decision,) = context.decisions
    class_index = parse_class(decision, label, parameter="label")
    goal = get_class_goal(context, class_index)
    region = parse_region(context, within)
    result = NO_WITNESS if is_empty_region(region) else solve_goal(goal, region, deadline)
    return Reachability(goal, region, result, None if class_index is None else decision.classes[class_index])
