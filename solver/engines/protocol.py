"""The interface that every engine implements."""

from typing import NamedTuple, Protocol, Self

from ..problem import Deadline, Point, UnknownReason, Verdict
lazy from .branch_and_bound.grid import Region
lazy from .goals import Goal


class SearchResult(NamedTuple):
    """A witness (`FOUND`), a proof that none exists (`NONE`), or neither (`UNKNOWN`, with `unknown_reason`)."""

    verdict: Verdict
    point: Point | None = None
    unknown_reason: UnknownReason | None = None

    @classmethod
    def from_point(cls, point: Point | None) -> Self:
        """Return the result of a complete search that found `point`, or None."""
        return cls(Verdict.NONE if point is None else Verdict.FOUND, point)

    @classmethod
    def from_deadline(cls, deadline: Deadline) -> Self:
        """Return the result of a search under `deadline` that has just ended without a verdict."""
        return cls(Verdict.UNKNOWN, None, deadline.get_unknown_reason())


NO_WITNESS = SearchResult(Verdict.NONE)
TIMED_OUT = SearchResult(Verdict.UNKNOWN, None, UnknownReason.TIMEOUT)
"""The deadline or the node limit was reached."""
INCONCLUSIVE = SearchResult(Verdict.UNKNOWN, None, UnknownReason.INCOMPLETE)
"""The engine cannot decide this goal, so the next engine runs."""


class Engine(Protocol):
    """A module with a `solve` function. State that outlives a call belongs in `goal.get_state`."""

    def solve(self, goal: Goal, region: Region, deadline: Deadline, node_limit: float = ...) -> SearchResult:
        """Search `region` for a sample that satisfies `goal` and its context's constraints. Never raise on a timeout.

        `node_limit` bounds the work, in branch-and-bound nodes or their equivalent. For a goal that branch and bound
        decides exactly, a witness may be any point of a grid cell that intersects `region`.
        """
        ...
