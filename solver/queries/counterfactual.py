"""The `counterfactual` query: the smallest change to a row that changes its prediction."""

import heapq
import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from ...rules import AllOf, ConjoinError, Label, as_model
from ...rules.features import FeatureValue
from ...rules.runtime.rows import Rows
from ...rules.text.formatting import format_list, format_number
from ..constraints import Rules
from ..context import QueryContext
from ..engines.branch_and_bound.grid import Region
from ..engines.goals import Goal, get_class_goal, get_goal
from ..engines.protocol import SearchResult
from ..optimization.metric import Metric, Norm
from ..optimization.minimization import Incumbent
from ..optimization.nearest import find_nearest
from ..problem import Deadline, Point, Verdict
from .arguments import Names, parse_class
from .find import Finding
from .starting_points import (
    CounterfactualOptions,
    StartingPoint,
    build_allowed_region,
    build_metric,
    build_starting_points,
)

_NORM_DESCRIPTIONS = {"l1": "the sum of the changes", "linf": "the largest change", "l0": "the number of changes"}
_RESULT_FIELDS = "label", "changes", "distance", "optimal", "bound", "scale"


class Counterfactual(Finding):
    """The `example` is predicted `label`, and lies `distance` from the start.

    No case is nearer than `bound`. If `optimal`, that is the distance itself, to within rounding.
    """

    _transient_attributes = (*Finding._transient_attributes, "_metric")

    def __init__(
        self,
        start: StartingPoint,
        metric: Metric,
        result: SearchResult,
        best: Incumbent[Point],
        requested_label: Label | None,
    ) -> None:
        super().__init__(start.context, result, lambda point: point)
        self.distance: float | None = None
        self.optimal = best.is_optimal and result.point is not None
        self.bound = min(best.lower_bound, best.value)
        self.alternatives: list[Counterfactual] = []
        """With `count`: further counterfactuals. None changes all the features that an earlier one changes."""
        self.changes: dict[str, tuple[FeatureValue, FeatureValue]] = {}
        """For each changed feature, its old value and its new one."""
        self._metric = metric
        self._norm = metric.norm
        self._requested_label = requested_label
        if result.point is not None:
            self.distance = best.value
            self.changes = _collect_changes(start, result.point)
            self.example = start.values | {name: new_value for name, (_, new_value) in self.changes.items()}

    @cached_property
    def label(self) -> Label | None:
        return None if self.example is None else self._predict_label(self._point)

    @cached_property
    def scale(self) -> dict[str, float]:
        """For each numeric feature, the change that counts as 1."""
        units = zip(self.features, self._metric.units.tolist(), strict=True)
        return {feature.name: unit for feature, unit in units if not feature.categorical}

    def sentences(self, *, include_example: bool = True) -> list[str]:
        if self.verdict == Verdict.UNKNOWN:
            return [self._describe_unknown()]
        if self.distance is None:
            outcome = "another prediction"
            if self._requested_label is not None:
                outcome = f"a case where {self._formatter.format_prediction(self._target, self._requested_label)}"
            return [f"Proved: no allowed change gives {outcome}."]
        if not self.changes:
            return [f"No change is needed: {self._formatter.format_prediction(self._target, self.label)} already."]
        optimality = "the least possible"
        if not self.optimal:
            optimality = f"not proved the least, which is at least {format_number(self.bound, 3)}"
        lines = [f"{self._describe_changes()}, as {_NORM_DESCRIPTIONS[self._norm]}: {optimality}."]
        lines += [f"Or: {alternative._describe_changes()}." for alternative in self.alternatives]
        return lines

    def as_dict(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in _RESULT_FIELDS}
        fields["alternatives"] = [alternative.as_dict() for alternative in self.alternatives]
        return super().as_dict() | fields

    def _describe_changes(self) -> str:
        formatter = self._formatter
        changes = []
        for name, (old_value, new_value) in self.changes.items():
            old_text = formatter.format_value(name, old_value)
            new_text = formatter.format_value(name, new_value)
            changes.append(f"{formatter.format_name(name)} = {new_text} (now {old_text})")
        prediction = formatter.format_prediction(self._target, self.label)
        return f"With {format_list(changes)}, {prediction}. Distance {format_number(self.distance or 0, 3)}"


def counterfactual(
    model: object,
    row: Rows,
    to: Label | None = None,
    freeze: Names = (),
    norm: Norm = "l1",
    scale: Mapping[str, float] | None = None,
    *,
    within: Mapping[str, Any] | None = None,
    increase_only: Names = (),
    decrease_only: Names = (),
    count: int = 1,
    given: Rules | None = None,
    timeout: float | None = 60,
) -> Counterfactual:
    """Return the nearest case to `row` with another prediction. A value becomes missing only if nothing else works.

    Args:
        model: A model, or an object that converts to one.
        row: One row.
        to: The class to reach. The default is any class other than the row's.
        freeze: Features that keep their values.
        norm: The sum of the changes ("l1"), the largest change ("linf"), or the number of changes ("l0").
        scale: For each feature, the change that counts as 1. The default is its spread, or 1 for a category.
        within: Limits on the result, as in `find`.
        increase_only: Features that may not decrease.
        decrease_only: Features that may not increase.
        count: The number of counterfactuals. Those after the first are in `.alternatives`.
        given: As in `find`.
        timeout: Seconds until the best case so far is returned, or None for no limit.
    """
    deadline = Deadline(timeout)
    starts = build_starting_points(as_model(model), row, given, deadline)
    if len(starts) != 1:
        raise ConjoinError(f"row must be a single row, got {len(starts)} rows. Use explain for a table.")
    options = CounterfactualOptions(to, freeze, norm, scale, within, increase_only, decrease_only, count)
    return find_counterfactual(starts[0], options, deadline)


def find_counterfactual(start: StartingPoint, options: CounterfactualOptions, deadline: Deadline) -> Counterfactual:
    """Return the nearest counterfactual to `start` that `options` allow, with its alternatives."""
    (decision,) = start.context.decisions
    class_index = parse_class(decision, options.to, parameter="to")
    if class_index is None:
        goal = _get_other_class_goal(start.context, start.class_index)
        requested_label = None
    else:
        goal = get_class_goal(start.context, class_index)
        requested_label = decision.classes[class_index]
    metric = build_metric(start, options)

    def solve_region(region: Region) -> Counterfactual:
        best = find_nearest(goal, metric, region, deadline)
        if best.solution is not None:
            goal.verify_witness(best.solution)
        is_decided = best.solution is not None or best.is_optimal
        result = SearchResult.from_point(best.solution) if is_decided else SearchResult.from_deadline(deadline)
        return Counterfactual(start, metric, result, best, requested_label)

    allowed_region = build_allowed_region(start, options)
    non_missing_domains = {
        index: domain._replace(allows_missing=False)
        for index, domain in allowed_region.items()
        if domain.allows_missing and domain.allows_non_missing and not math.isnan(start.point[index])
    }
    region = allowed_region | non_missing_domains
    nearest = solve_region(region)
    if nearest.verdict == Verdict.NONE and non_missing_domains:
        region = allowed_region
        nearest = solve_region(region)
    if options.count > 1 and nearest.changes:
        alternatives = _iter_alternatives(nearest, start, region, solve_region, deadline)
        nearest.alternatives = list(islice(alternatives, options.count - 1))
    return nearest


def _iter_alternatives(
    nearest: Counterfactual,
    start: StartingPoint,
    region: Region,
    solve_region: Callable[[Region], Counterfactual],
    deadline: Deadline,
) -> Iterator[Counterfactual]:
    """Yield counterfactuals by distance, each of which leaves unchanged a feature that each earlier one changes."""
    accepted = [nearest]
    visited: set[frozenset[int]] = set()
    queue = [(0.0, 0, frozenset[int](), nearest)]
    while queue:
        _, _, frozen_indices, candidate = heapq.heappop(queue)
        subsumer = next((earlier for earlier in accepted if earlier.changes.keys() <= candidate.changes.keys()), None)
        if subsumer is None:
            subsumer = candidate
            accepted.append(candidate)
            yield candidate
        for name in subsumer.changes:
            child_indices = frozen_indices | {start.context.feature_indices[name]}
            if child_indices in visited or not deadline.remaining:
                continue
            visited.add(child_indices)
            frozen_domains = {index: start.get_value_domain(index) & region[index] for index in child_indices}
            child = solve_region({**region, **frozen_domains})
            if child.distance is not None:
                heapq.heappush(queue, (child.distance, len(visited), child_indices, child))


def _get_other_class_goal(context: QueryContext, class_index: int | None) -> Goal:
    """Return the goal that some class other than the one at `class_index` is predicted."""
    if class_index is not None and len(context.decisions[0].classes) == 2:
        return get_class_goal(context, 1 - class_index)
    is_other_class = ~context.lowered.get_class_condition(class_index)
    has_prediction = ~context.lowered.get_class_condition(None)
    return get_goal(context, ("other class", class_index), lambda: AllOf((is_other_class, has_prediction)))


def _collect_changes(start: StartingPoint, point: Point) -> dict[str, tuple[FeatureValue, FeatureValue]]:
    stays_missing = np.isnan(point) & np.isnan(start.point)
    changes = {}
    for index in np.flatnonzero((point != start.point) & ~stays_missing).tolist():
        feature = start.context.features[index]
        changes[feature.name] = start.values[feature.name], feature.decode(float(point[index]))
    return changes
