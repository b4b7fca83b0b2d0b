"""Covering a goal with readable regions: find an uncovered witness, widen it, and repeat."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import overload

import numpy as np
from msgspec.structs import replace

from ...rules import AllOf, Condition, Inequality, OutOfBudget, RuleSet, Score, Tree
from ...rules.analysis.dependencies import collect_refs, iter_atomic_conditions, select_required_values
from ...rules.analysis.domains import convert_domain_to_conditions, simplify_conditions
from ...rules.analysis.linear import expand_linear_scores
from ...rules.ir.instructions import get_predicate_slots
from ...rules.ir.lowering import Lowering
from ...rules.runtime.predicates import PredicateEvaluator
from ...rules.text.formatting import ConditionFormatter
from ...rules.text.rules import Rule
from ...rules.values import flatten_clauses
from ..engines.asp.session import Session
from ..engines.branch_and_bound.grid import Grid, Region
from ..engines.protocol import INCONCLUSIVE, NO_WITNESS, TIMED_OUT, SearchResult
from ..problem import Deadline, Point, Problem, Undecided, Verdict
from ..results import LazyResult
from .widening import RegionWidener

_MAX_REGIONS_TO_PRUNE = 16
"""Up to this count, regions that the others cover are removed."""
_MAX_REGIONS_IN_REPR = 20


class Regions(LazyResult, Sequence[Rule]):
    """Rules that together cover exactly the cases where a goal holds. They may overlap.

    Each is computed on first access, within `timeout`. Only `len` and negative indices need them all.
    `create_search` returns the session and the goal's literal. It is called again to resume after unpickling.
    """

    _transient_attributes = ("_search", "_literals", "_inequalities")

    def __init__(
        self, create_search: Callable[[], tuple[Session, int]], conclusion: str, timeout: float | None
    ) -> None:
        self._create_search = create_search
        self._conclusion = conclusion
        self._timeout = timeout
        session, _ = self._search
        self._values = session.problem.values
        self._formatter = ConditionFormatter(session.problem.features)
        self._regions: list[tuple[Condition, ...]] = []
        self._is_complete = False

    def __iter__(self) -> Iterator[Rule]:
        for index in count():
            self._compute_regions(index + 1)
            if index >= len(self._regions):
                return
            yield self._build_rule(self._regions[index])

    def __len__(self) -> int:
        self._compute_regions(math.inf)
        return len(self._regions)

    def __bool__(self) -> bool:
        return bool(self[:1])

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice) -> list[Rule]: ...
    def __getitem__(self, index: int | slice) -> Rule | list[Rule]:
        if not isinstance(index, slice):
            self._compute_regions(math.inf if index < 0 else index + 1)
            return self._build_rule(self._regions[index])
        start = index.start or 0
        stop = -1 if index.stop is None else index.stop
        self._compute_regions(math.inf if min(start, stop) < 0 else max(1, start + 1, stop))
        return [self._build_rule(region) for region in self._regions[index]]

    def __repr__(self) -> str:
        lines = [str(rule) for rule in self[: _MAX_REGIONS_IN_REPR + 1]]
        if len(lines) > _MAX_REGIONS_IN_REPR:
            lines[-1] = "..."
        return "\n".join(lines) or "Nowhere."

    def _build_rule(self, region: tuple[Condition, ...]) -> Rule:
        conditions = (expand_linear_scores(self._values, condition) for condition in region)
        return Rule(simplify_conditions(self._formatter.features, conditions), self._conclusion, self._formatter)

    def _compute_regions(self, min_count: float) -> None:
        """Search until there are `min_count` regions or the goal is covered. Raise `Undecided` if neither happens."""
        deadline = Deadline(self._timeout)
        while not self._is_complete and len(self._regions) < max(min_count, _MAX_REGIONS_TO_PRUNE + 1):
            session, goal_literal = self._search
            outcome = session.solve_literals([goal_literal, *(-literal for literal in self._literals)], deadline)
            if outcome.verdict == Verdict.NONE:
                self._is_complete = True
                self._remove_covered_regions(session, deadline)
                return
            region = ()
            if outcome.point is not None:
                region = _widen_witness(session, goal_literal, outcome.point, deadline, self._inequalities)
            if outcome.point is None or not deadline.remaining:
                question = f"After {len(self._regions):,} regions it is unknown whether there are more."
                raise Undecided(question, deadline.get_unknown_reason())
            self._literals.append(session.get_literal(AllOf(region)))
            self._regions.append(region)

    def _remove_covered_regions(self, session: Session, deadline: Deadline) -> None:
        if len(self._regions) > _MAX_REGIONS_TO_PRUNE:
            return
        for region in sorted(self._regions, key=len, reverse=True):
            outside_others = [~AllOf(other) for other in self._regions if other != region]
            if session.solve_goals([*region, *outside_others], deadline).verdict == Verdict.NONE:
                self._regions.remove(region)

    @cached_property
    def _search(self) -> tuple[Session, int]:
        return self._create_search()

    @cached_property
    def _literals(self) -> list[int]:
        """The session's literal for each region so far."""
        session, _ = self._search
        return [session.get_literal(AllOf(region)) for region in self._regions]

    @cached_property
    def _inequalities(self) -> _Inequalities:
        session, _ = self._search
        return _Inequalities(session)


class _Inequalities:
    """The conditions of a session's problem that vary within a grid cell: linear ones, and other ("opaque") ones."""

    def __init__(self, session: Session) -> None:
        problem = session.problem
        top_conditions = [*problem.conditions, *problem.logic.inputs.values()]
        named_parents = {}
        for parent in top_conditions:
            if isinstance(parent, AllOf) and parent.name:
                named_parents |= dict.fromkeys(parent.conditions, parent)
        self._linear_conditions: list[Condition] = []
        opaque_conditions = []
        all_conditions = [*_iter_model_conditions(problem, top_conditions), *top_conditions]
        for condition in dict.fromkeys(iter_atomic_conditions(all_conditions)):
            if not isinstance(condition, Inequality | Score):
                continue
            if isinstance(expand_linear_scores(problem.values, condition), Inequality):
                self._linear_conditions.append(condition)
            elif any(map(session.is_continuous_slot, get_predicate_slots(session.lower_condition(condition)))):
                opaque_conditions.append(named_parents.get(condition, condition))
        self._opaque_conditions: list[Condition] = list(dict.fromkeys(opaque_conditions))
        lowering = Lowering(problem.features, problem.values)
        predicates = list(map(lowering.lower_condition, (*self._opaque_conditions, *self._linear_conditions)))
        self._evaluator = PredicateEvaluator(lowering.build_program(), predicates)

    def orient_at_point(self, point: Point) -> tuple[list[Condition], list[Condition]]:
        """Return the opaque and the linear conditions, each negated if it is false at `point`."""
        masks = self._evaluator.evaluate_points(point[:, None])
        conditions = (*self._opaque_conditions, *self._linear_conditions)
        oriented: list[Condition] = [
            condition if mask[0] else ~condition for condition, mask in zip(conditions, masks, strict=True)
        ]
        opaque_count = len(self._opaque_conditions)
        return oriented[:opaque_count], oriented[opaque_count:]


def _iter_model_conditions(problem: Problem, top_conditions: Sequence[Condition]) -> Iterator[Condition]:
    """Yield the conditions inside the trees and rule sets that `top_conditions` depend on, except plain splits."""
    for value in select_required_values(problem.values, collect_refs(top_conditions)).values():
        if isinstance(value, Tree):
            yield from value.arrays.other_conditions.values()
        elif isinstance(value, RuleSet):
            for clause in flatten_clauses(value.clauses):
                yield from clause.conditions


def _widen_witness(
    session: Session, goal_literal: int, point: Point, deadline: Deadline, inequalities: _Inequalities
) -> tuple[Condition, ...]:
    """Return conditions that hold at `point` and imply `goal_literal`, none of which can be dropped or loosened."""
    features = session.problem.features
    opaque_conditions, linear_conditions = inequalities.orient_at_point(point)
    retained_inequalities = dict.fromkeys([*linear_conditions, *opaque_conditions], True)

    def list_conditions(region: Region) -> list[Condition]:
        conditions = []
        for index, domain in region.items():
            conditions += convert_domain_to_conditions(features[index], domain)
        return conditions + [condition for condition, is_retained in retained_inequalities.items() if is_retained]

    def search_counterexample(region: Region, deadline: Deadline, _node_limit: float) -> SearchResult:
        literals = [*map(session.get_literal, list_conditions(region)), -goal_literal]
        try:
            return NO_WITNESS if session.is_unsatisfiable(literals, deadline) else INCONCLUSIVE
        except OutOfBudget:
            return TIMED_OUT

    def drop_inequalities(conditions: Sequence[Condition]) -> None:
        for condition in conditions:
            retained_inequalities[condition] = False
            if search_counterexample(widener.region, deadline, math.inf).verdict != Verdict.NONE:
                retained_inequalities[condition] = True

    # The least readable conditions are dropped first. A linear inequality is preferred to a box around the point.
    widener = RegionWidener(search_counterexample, _build_session_grid(session), point, deadline)
    drop_inequalities(opaque_conditions)
    widener.drop_features(list(widener.region), [math.inf])
    drop_inequalities(linear_conditions)
    for index, domain in list(widener.region.items()):
        if features[index].categorical:
            widener.add_categories(index, math.inf)
        elif domain.allows_non_missing:
            widener.maximize_bound((index, 1))
            widener.maximize_bound((index, -1))
        widener.add_missing_value(index)
    return tuple(list_conditions(widener.get_region()))


def _build_session_grid(session: Session) -> Grid:
    """Return the grid of the thresholds that `session` has encoded so far."""
    # A grid snaps integer bounds, which would print the user's "age > 90" as "age >= 91".
    features = session.problem.features
    features = [replace(feature, kind="real") if feature.is_integer else feature for feature in features]
    cuts = [np.empty(0)] * len(features)
    for index, variable in session.facts.numbers.items():
        cuts[index] = np.array([literal.last for literal in variable.order_literals], np.float64)
    return Grid(features, cuts)
