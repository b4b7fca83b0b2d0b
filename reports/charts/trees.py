"""A decision tree as nested nodes with display text."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...rules import Condition, Model, Tree
from ...rules.analysis.domains import simplify_conditions
from ...rules.analysis.linear import expand_linear_scores
from ...rules.analysis.paths import list_alternatives
from ...rules.text.formatting import ConditionFormatter, format_count

DEFAULT_DEPTH = 5


class TreeNode(NamedTuple):
    condition: str
    """The condition on the edge from the parent."""
    outcome: str
    """The prediction of a leaf, or the number of rules under a collapsed node."""
    colour: int | None
    """The class index of a leaf, -1 for no prediction, or None for any other node."""
    counts: tuple[int, ...]
    """The training row count of each class, if known."""
    children: tuple[TreeNode, ...] = ()

    @property
    def row_count_text(self) -> str:
        return format_count(sum(self.counts), "row") if self.counts else ""

    @property
    def is_truncated(self) -> bool:
        if self.children:
            return any(child.is_truncated for child in self.children)
        return self.colour is None


def build_tree_chart(model: Model, depth: int = DEFAULT_DEPTH) -> TreeNode | None:
    """Return the root of the first `depth` levels of `model`, or None if it is not one tree."""
    decision = model.decision
    formatter = ConditionFormatter(model.features)
    tree, leaf_classes, _ = list_alternatives(model.values, decision)
    if not isinstance(tree, Tree):
        return None
    has_counts = tree.counts is not None and len(tree.counts[0]) == len(decision.classes)
    leaf_counts = np.array(tree.counts if has_counts else [()] * len(tree.leaves), np.int64)

    def build_node(node_index: int, path: tuple[Condition, ...]) -> TreeNode:
        condition = _format_last_condition(formatter, path) if path else "all cases"
        leaf_indices = list(_iter_leaves(tree, node_index))
        counts = tuple(leaf_counts[leaf_indices].sum(axis=0).tolist())
        if node_index < 0:
            class_index = int(leaf_classes[~node_index])
            label = None if class_index < 0 else decision.classes[class_index]
            return TreeNode(condition, formatter.format_prediction(decision.target, label), class_index, counts)
        if len(path) >= depth:
            return TreeNode(condition, format_count(len(leaf_indices), "more rule"), None, counts)
        split = expand_linear_scores(model.values, tree.tests[node_index])
        true_child = build_node(tree.yes[node_index], (*path, split))
        false_child = build_node(tree.no[node_index], (*path, ~split))
        return TreeNode(condition, "", None, counts, (true_child, false_child))

    return build_node(0 if tree.tests else ~0, ())


def _format_last_condition(formatter: ConditionFormatter, path: tuple[Condition, ...]) -> str:
    """Return what the last condition of `path` adds. It omits "or is missing" if an earlier one excludes that."""
    earlier = simplify_conditions(formatter.features, path[:-1])
    added = [condition for condition in simplify_conditions(formatter.features, path) if condition not in earlier]
    return formatter.format_conditions(added or path[-1:])


def _iter_leaves(tree: Tree, root_index: int) -> Iterator[int]:
    stack = [root_index]
    while stack:
        node_index = stack.pop()
        if node_index < 0:
            yield ~node_index
        else:
            stack += (tree.yes[node_index], tree.no[node_index])
