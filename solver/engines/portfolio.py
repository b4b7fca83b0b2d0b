"""Running the selected engines on a goal."""

import math
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import cast

from ..problem import Deadline, UnknownReason
from .branch_and_bound.grid import Region
from .goals import Goal
from .protocol import INCONCLUSIVE, Engine, SearchResult
from .selection import EngineEntry, select_engines


def solve_goal(goal: Goal, region: Region, deadline: Deadline, node_limit: float = math.inf) -> SearchResult:
    """Search `region` for a witness of `goal`, with the engines that suit the size of its context."""
    return run_engines(goal.get_state(_select_goal_engines), goal, region, deadline, node_limit)


def run_engines(
    entries: Iterable[EngineEntry], goal: Goal, region: Region, deadline: Deadline, node_limit: float = math.inf
) -> SearchResult:
    """Run the engines of `entries` in order, and return the first result that is not `INCONCLUSIVE`."""
    for entry in entries:
        result = _import_engine(entry.module).solve(goal, region, deadline, node_limit)
        if result.unknown_reason != UnknownReason.INCOMPLETE:
            return result
    return INCONCLUSIVE


def _select_goal_engines(goal: Goal) -> list[EngineEntry]:
    return list(select_engines("goal", goal.context.size).values())


@cache
def _import_engine(module: str) -> Engine:
    return cast(Engine, import_module(module, __package__))
