"""Compile large trees for Spark to constant arrays and a short loop.

Spark generates Java for each CASE. For thousands of them it runs out of memory or exceeds the size limit of a method.
"""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import TopologicalSorter

import numpy as np
from numpy.typing import NDArray

from ....rules.features import Feature
from ....rules.ir.decision_diagram import DecisionDiagram, build_decision_diagram
from ....rules.ir.instructions import RuleListOp, TreeOp
from .inputs import MISSING_CODE
from .layers import Layers

MAX_LEAVES_AS_CASE = 60


class _NodeArrays:
    """The nodes of several decision diagrams over `features`, in flat arrays. A negative child is a leaf."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self._leaf_count = 0
        self.max_depth = 0
        self.roots: list[int] = []
        self.value_index_by_slot: dict[int, int] = {}
        self.value_indices: list[int] = []
        self.bounds: list[float] = []
        self.children: list[int] = []
        """Three for each node: for a true test, a false test, and NULL."""
        self.category_offsets: list[int] = []
        """For each node, the index of code 0 in `category_results`. It is 0 for a threshold."""
        self.category_results = [0]
        """1 for each code that fails its node's test, and 0 for each that passes."""

    def add_tree(self, tree: TreeOp | RuleListOp) -> None:
        diagram = build_decision_diagram(tree)
        node_offset = len(self.value_indices)
        missing_children = np.where(diagram.result_if_missing, diagram.yes, diagram.no)
        children = np.stack([diagram.yes, diagram.no, missing_children], axis=1)
        self.children += np.where(children < 0, children - self._leaf_count, children + node_offset).ravel().tolist()
        self.roots.append(diagram.root + (node_offset if diagram.root >= 0 else -self._leaf_count))
        for node, (slot, bound) in enumerate(zip(diagram.slot.tolist(), diagram.bound.tolist(), strict=True)):
            self.value_indices.append(self.value_index_by_slot.setdefault(slot, len(self.value_index_by_slot)))
            if slot < len(self._features) and self._features[slot].categorical:
                self.bounds.append(0.0)
                self.category_offsets.append(len(self.category_results) - MISSING_CODE)
                codes = range(len(self._features[slot].categories) + 1)
                self.category_results.append(int(not diagram.result_if_missing[node]))
                self.category_results += [int(code not in diagram.sets.get(node, codes)) for code in codes]
            else:
                self.bounds.append(bound)
                self.category_offsets.append(0)
        self._leaf_count += len(tree.table)
        self.max_depth = max(self.max_depth, _compute_depth(diagram))


def is_large(trees: Iterable[TreeOp | RuleListOp]) -> bool:
    """Return whether `trees` have too many leaves to be written as CASE expressions."""
    leaf_counts = [len(tree.table) for tree in trees]
    return sum(leaf_counts) > MAX_LEAVES_AS_CASE and max(leaf_counts) > 1


def add_leaf_index_array(
    trees: Sequence[TreeOp | RuleListOp], features: Sequence[Feature], columns: Mapping[int, str], layers: Layers
) -> str:
    """Add an array to `layers` with the leaf that each of `trees` reaches, as a row of their concatenated tables."""
    nodes = _NodeArrays(features)
    for tree in trees:
        nodes.add_tree(tree)
    elements = ", ".join(f"double({columns[slot]})" for slot in nodes.value_index_by_slot)
    values = layers.add_column(f"array({elements})", "values")
    value = f"{values}[{_format_array(nodes.value_indices, 'int')}[_cj_node]]"
    if any(nodes.category_offsets):
        offset = f"{_format_array(nodes.category_offsets, 'int')}[_cj_node]"
        category_result = f"{_format_array(nodes.category_results, 'double')}[{offset} + int({value})]"
        value = f"CASE WHEN {offset} = 0 THEN {value} ELSE {category_result} END"
    branch = f"coalesce(int({value} > {_format_array(nodes.bounds, 'double')}[_cj_node]), 2)"
    child = f"{_format_array(nodes.children, 'int')}[3 * _cj_node + {branch}]"
    step = f"CASE WHEN _cj_node < 0 THEN _cj_node ELSE {child} END"
    leaf = f"aggregate(array_repeat(0, {nodes.max_depth}), _cj_root, (_cj_node, _cj_level) -> {step})"
    return layers.add_column(f"transform({_format_array(nodes.roots, 'int')}, _cj_root -> -1 - {leaf})", "rows")


def build_leaf_sum(initial: str, leaf_indices: str, outputs: NDArray[np.floating]) -> str:
    """Return `initial` plus `outputs` at each of `leaf_indices`, added in order and in the precision of `outputs`."""
    sql_type = "float" if outputs.dtype == np.float32 else "double"
    step = f"(_cj_sum, _cj_leaf) -> _cj_sum + {_format_array(outputs.tolist(), sql_type)}[_cj_leaf]"
    return f"nanvl(aggregate({leaf_indices}, {initial}, {step}), {sql_type}(NULL))"


def _format_array(numbers: Iterable[float], sql_type: str) -> str:
    return f"CAST(split('{','.join(map(str, numbers))}', ',') AS array<{sql_type}>)"


def _compute_depth(diagram: DecisionDiagram) -> int:
    children = dict(enumerate(zip(diagram.yes.tolist(), diagram.no.tolist(), strict=True)))
    depths: dict[int, int] = {}
    for node in TopologicalSorter(children).static_order():
        depths[node] = 1 + max(depths[child] for child in children[node]) if node >= 0 else 0
    return depths.get(diagram.root, 0)
