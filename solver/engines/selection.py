"""The table of engines, and the selector that picks among them by task and problem size."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

type Task = Literal["goal", "pair", "atom", "join"]
"""A search for one sample, for two that violate a property, for the verdicts of a rule file, or for a join's tuples."""


class ProblemSize(NamedTuple):
    """The measures that the selector reads. Each task fills in those that its predicates use."""

    leaf_count: int = 0
    tree_count: int = 0
    decision_count: int = 0
    score_count: int = 0
    """The number of classes less one, summed over the decisions."""
    is_additive: bool = False
    """Whether the leaves of the trees determine every score, so that branch and bound applies."""
    combination_count: int = 0
    """The product of the rule counts of the models in a join."""
    term_count: int = 0
    """Leaves, clauses and linear terms, summed over the models in a join."""
    has_class_regions: bool = False
    """Whether a join includes a linear model or an ensemble, which has one region per class."""


class EngineEntry(NamedTuple):
    """A row of `ENGINE_TABLE`."""

    name: str
    module: str | None
    """The module that implements `protocol.Engine`, imported on first use. None if the engine solves no goals."""
    tasks: Mapping[Task, Callable[[ProblemSize], bool]]
    """For each supported task, a predicate that accepts the sizes at which the engine is worth running."""


SIZE_LIMITS = {
    # Beyond these, scoring a few thousand random samples costs less than a search.
    "branch_and_bound_leaves": 20_000,
    "branch_and_bound_scores": 3,
    "clingo_leaves": 200,
    # From this size, sampling and branch and bound cost less than grounding the models of a rule file.
    "rule_file_leaves": 100,
    # Up to these, clingo joins about as fast as descent. It grounds every tree of an ensemble, and descent none.
    "join_combinations": 500,
    "join_combinations_with_class_regions": 64,
    "join_terms": 100,
}


def accept_any_size(size: ProblemSize) -> bool:
    return True


def _is_slow_to_search(size: ProblemSize) -> bool:
    if not size.is_additive:
        return size.leaf_count > SIZE_LIMITS["clingo_leaves"] or size.score_count > size.decision_count
    if size.leaf_count > SIZE_LIMITS["branch_and_bound_leaves"]:
        return True
    has_ensemble = size.tree_count > size.decision_count
    return has_ensemble and size.score_count > SIZE_LIMITS["branch_and_bound_scores"]


def _is_slow_to_ground(size: ProblemSize) -> bool:
    return size.leaf_count >= SIZE_LIMITS["rule_file_leaves"]


def _is_small_join(size: ProblemSize) -> bool:
    limit_name = "join_combinations_with_class_regions" if size.has_class_regions else "join_combinations"
    return size.combination_count <= SIZE_LIMITS[limit_name] and size.term_count <= SIZE_LIMITS["join_terms"]


ENGINE_TABLE = [
    EngineEntry(
        "branch_and_bound",
        ".branch_and_bound.engine",
        {"goal": accept_any_size, "pair": accept_any_size, "atom": _is_slow_to_ground},
    ),
    EngineEntry(
        "sampling",
        ".sampling_engine",
        {"goal": _is_slow_to_search, "pair": _is_slow_to_search, "atom": _is_slow_to_ground},
    ),
    EngineEntry(
        "clingo",
        ".asp.engine",
        {"goal": accept_any_size, "pair": accept_any_size, "atom": accept_any_size, "join": _is_small_join},
    ),
    EngineEntry("descent", None, {"join": accept_any_size}),
]


def select_engines(task: Task, size: ProblemSize) -> dict[str, EngineEntry]:
    """Return the engines to run for `task` on a problem of `size`, by name and in the order of `ENGINE_TABLE`."""
    return {entry.name: entry for entry in ENGINE_TABLE if task in entry.tasks and entry.tasks[task](size)}
