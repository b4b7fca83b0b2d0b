"""Compile the lowest levels of an ensemble's trees to array lookups for DuckDB.

DuckDB evaluates every node of a CASE in every block of rows, however few rows reach it. One step of array lookups
costs the same however many nodes its level has.
"""

import math
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....rules.ir.instructions import And, LessEqual, Predicate, TreeOp
from .case_expressions import CaseBuilder
from .dialects import DUCKDB
from .layers import Layers

NODES_PER_STEP = 15
"""A step takes about as long as this many nodes of a CASE."""
_MAX_STEPS = 12
_MIN_SHARING_NODES = 4
"""A predicate other than a threshold is precomputed for all rows only if this many nodes share it."""


class _DescentPlan(NamedTuple):
    step_count: int
    splits: list[int]
    """The splits that the steps replace."""


class ArrayDescentBuilder:
    """Builds the lookups for those of `trees` that benefit. All of them share one array of the row's values."""

    def __init__(self, trees: Collection[TreeOp], cases: CaseBuilder, layers: Layers) -> None:
        self._cases = cases
        self._layers = layers
        self._node_counts = Counter(predicate for tree in trees for predicate in tree.other_predicates.values())
        self._plans: dict[TreeOp, _DescentPlan] = {}
        self._value_indices: dict[Predicate, int] = {}
        for tree in trees:
            plan = self._choose_plan(tree)
            if not plan.step_count:
                continue
            self._plans[tree] = plan
            for split in plan.splits:
                value_key, _ = self._to_value_and_bound(tree.get_predicate(split))
                # Array indices start at 1, and leaves use the first entry.
                self._value_indices.setdefault(value_key, len(self._value_indices) + 2)

    def __contains__(self, tree: object) -> bool:
        return tree in self._plans

    def add_leaf_column(self, tree: TreeOp, results: NDArray[np.number]) -> str:
        """Add a column with the entry of `results` for the leaf of `tree` that the row reaches."""
        step_count, splits = self._plans[tree]
        children = np.column_stack([tree.yes, tree.no])[splits].ravel().tolist()
        entry_nodes = sorted({*splits, *range(-len(results), 0)}.difference(children))
        # The two children of a split are adjacent. A leaf is its own first child.
        nodes = [*children, *entry_nodes]
        node_indices = {node: index for index, node in enumerate(nodes, 1)}
        records = {node: (1, 0.0, index) for node, index in node_indices.items()}
        for rank, split in enumerate(splits):
            value_key, bound = self._to_value_and_bound(tree.get_predicate(split))
            records[split] = (self._value_indices[value_key], bound, 2 * rank + 1)
        value_indices, bounds, first_children = (
            self._layers.add_column(DUCKDB.format_array(np.array(field)), "nodes")
            for field in zip(*(records[node] for node in nodes), strict=True)
        )
        entry_case = self._cases.build_partial_case(tree, {node: str(node_indices[node]) for node in entry_nodes})
        index = self._layers.add_column(entry_case, "node")
        for _ in range(step_count):
            takes_second_child = f"{self._values_column}[{value_indices}[{index}]] > {bounds}[{index}]"
            index = self._layers.add_column(f"{first_children}[{index}] + ({takes_second_child})::BIGINT", "node")
        node_results = results[np.maximum(~np.array(nodes), 0)]
        return self._layers.add_column(f"{DUCKDB.format_array(node_results)}[{index}]", "leaf")

    def _choose_plan(self, tree: TreeOp) -> _DescentPlan:
        """Return the plan for `tree` with the lowest estimated cost."""
        heights = np.zeros(len(tree.yes))
        child_pairs = list(zip(tree.yes.tolist(), tree.no.tolist(), strict=True))
        for split in reversed(range(len(child_pairs))):
            predicate = tree.other_predicates.get(split)
            if predicate is not None and self._node_counts[predicate] < _MIN_SHARING_NODES:
                heights[split] = math.inf
            else:
                heights[split] = 1 + max(heights[child] if child >= 0 else 0 for child in child_pairs[split])

        def estimate_cost(step_count: int) -> int:
            lookup_count = step_count + 1 if step_count else 0
            return lookup_count * NODES_PER_STEP + int((heights > step_count).sum())

        step_count = min(range(_MAX_STEPS + 1), key=estimate_cost)
        return _DescentPlan(step_count, np.flatnonzero(heights <= step_count).tolist())

    @cached_property
    def _values_column(self) -> str:
        """The array of the values that the steps compare with their bounds."""
        values = ["0e0", *map(self._build_value, self._value_indices)]
        return self._layers.add_column(f"[{', '.join(values)}]", "values")

    def _build_value(self, value_key: Predicate) -> str:
        if not isinstance(value_key, LessEqual):
            return f"CASE WHEN {self._cases.build_condition(value_key)} THEN 0e0 ELSE 1e0 END"
        # In DuckDB, NaN is greater than any other number.
        value_if_missing = "-inf" if value_key.result_if_missing else "nan"
        return f"COALESCE({self._cases.columns[value_key.slot]}, '{value_if_missing}'::DOUBLE)"

    def _to_value_and_bound(self, predicate: Predicate) -> tuple[Predicate, float]:
        """Return the key of a value and a bound, such that `predicate` is true where the value is at most the bound."""
        if isinstance(predicate, LessEqual) and not self._cases.is_category(predicate.slot):
            return LessEqual(predicate.slot, 0.0, predicate.result_if_missing), predicate.bound
        return And((predicate,)), 0.0
