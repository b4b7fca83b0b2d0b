"""The general engine: clingo with the LP checker. It accepts every goal."""

import math
import threading
from collections.abc import Sequence

from ....rules import Condition, OutOfBudget
from ....rules.analysis.domains import FeatureDomain, convert_domain_to_conditions
from ...problem import Deadline, Problem, Verdict
from ...witnesses.statistics import FeatureStatistics
from ..branch_and_bound.grid import Region
from ..goals import Goal
from ..protocol import TIMED_OUT, SearchResult
from .session import Session

_MAX_SOLVES_PER_SESSION = 400
"""Each solve leaves its thresholds in the session, which slows later solves."""
_SECONDS_PER_NODE = 2e-3
"""Converts a limit in branch-and-bound nodes to a timeout."""


def solve(goal: Goal, region: Region, deadline: Deadline, node_limit: float = math.inf) -> SearchResult:
    """Implement `Engine.solve`."""
    try:
        deadline.check()
        return goal.get_state(_GoalSession).solve(region, deadline, node_limit)
    except OutOfBudget:
        return TIMED_OUT


def build_problem(goal: Goal) -> Problem:
    context = goal.context
    return Problem(context.features, context.values, (goal.condition,), context.constraints.logic)


def solve_problem(
    problem: Problem, conditions: Sequence[Condition], deadline: Deadline, statistics: FeatureStatistics | None = None
) -> SearchResult:
    """Ground `problem` for a single search for a sample that satisfies `conditions`."""
    try:
        return solve_in_session(Session(problem, deadline, statistics), conditions, deadline)
    except OutOfBudget:
        return TIMED_OUT


def solve_in_session(
    session: Session, conditions: Sequence[Condition], deadline: Deadline, literals: Sequence[int] = ()
) -> SearchResult:
    """Search `session` for a sample that satisfies `conditions` and `literals`."""
    outcome = session.solve_literals([*map(session.get_literal, conditions), *literals], deadline)
    if outcome.verdict == Verdict.UNKNOWN:
        return SearchResult.from_deadline(deadline)
    return SearchResult(outcome.verdict, outcome.point)


class _GoalSession:
    """A session that is grounded once for `goal`, and reused for many regions."""

    def __init__(self, goal: Goal) -> None:
        self._goal = goal
        self._session: Session | None = None
        self._domain_literals: dict[tuple[int, FeatureDomain], list[int]] = {}
        self._solve_count = 0
        self._lock = threading.Lock()

    def solve(self, region: Region, deadline: Deadline, node_limit: float) -> SearchResult:
        with self._lock:
            if self._session is None or self._solve_count > _MAX_SOLVES_PER_SESSION:
                self._session = Session(build_problem(self._goal), deadline, self._goal.context.feature_statistics)
                self._solve_count = 0
                self._domain_literals.clear()
            self._solve_count += 1
            literals = self._encode_region(self._session, region)
            if node_limit < math.inf:
                deadline = Deadline(min(deadline.remaining, node_limit * _SECONDS_PER_NODE))
            return solve_in_session(self._session, [self._goal.condition], deadline, literals)

    def _encode_region(self, session: Session, region: Region) -> list[int]:
        literals = []
        for feature_index, domain in region.items():
            key = feature_index, domain
            if key not in self._domain_literals:
                conditions = convert_domain_to_conditions(self._goal.context.features[feature_index], domain)
                self._domain_literals[key] = list(map(session.get_literal, conditions))
            literals += self._domain_literals[key]
        return literals
