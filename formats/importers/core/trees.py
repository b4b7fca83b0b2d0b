"""Trees in the array layout of their source libraries, and the folding of entire ensembles."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....rules import Condition, Tree
from ....rules.common.arrays import BoolArray, FloatArray, Int64Array, IntArray
from ....rules.validation import MAX_TREE_DEPTH
from ....rules.values import TreeArrays
from .columns import Column
from .folding import Folding
from .options import make_unsupported_error


@dataclass(frozen=True)
class SourceTree:
    """A tree as arrays with one entry per node. Node 0 is the root, and a leaf's left child is -1.

    A row goes left if its column is at most the node's bound or, for a node in `left_codes`, is one of those codes.
    """

    columns: Sequence[Column]
    left_children: IntArray
    right_children: IntArray
    column_indices: IntArray
    bounds: FloatArray
    missing_goes_left: BoolArray
    outputs: FloatArray
    left_codes: Mapping[int, Collection[float]] = field(default_factory=dict)
    counts: Int64Array | None = None

    def find_reachable_nodes(self) -> tuple[IntArray, IntArray]:
        """Return the indices of the splits and of the leaves, each in breadth-first order."""
        node_count = len(self.left_children)
        level = np.zeros(1, np.intp)
        levels = [level]
        visited_count = 1
        while len(splits := level[self.left_children[level] != -1]):
            level = np.column_stack([self.left_children[splits], self.right_children[splits]]).ravel()
            levels.append(level)
            visited_count += len(level)
            if len(levels) > MAX_TREE_DEPTH + 1:
                raise make_unsupported_error(
                    f"A tree that is more than {MAX_TREE_DEPTH:,} levels deep", "Limit its depth."
                )
            if visited_count > node_count or not 0 < level.min() <= level.max() < node_count:
                raise ValueError("a tree has a cycle or a child index that is out of range")
        nodes = np.concatenate(levels)
        is_split = self.left_children[nodes] >= 0
        return nodes[is_split], nodes[~is_split]


def list_set_bits(words: NDArray[np.uint32]) -> list[int]:
    """Return the indices of the set bits in the bitset `words`."""
    bits = np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")
    return np.flatnonzero(bits).tolist()


def fold_trees(trees: Mapping[str, SourceTree], folding: Folding) -> dict[str, Tree]:
    """Convert each of `trees` to a tree over the features of `folding`."""
    splits = {}
    leaves = {}
    # Trees that share their columns are folded together, so that each distinct condition is built once.
    ensembles = defaultdict(list)
    for name, tree in trees.items():
        splits[name], leaves[name] = tree.find_reachable_nodes()
        ensembles[id(tree.columns)].append(name)
    folded_trees = {}
    for names in ensembles.values():
        conditions, indices_by_tree = _fold_conditions([(trees[name], splits[name]) for name in names], folding)
        pool = _ConditionPool(conditions)
        for name, condition_indices in zip(names, indices_by_tree, strict=True):
            folded_trees[name] = pool.build_tree(trees[name], splits[name], leaves[name], condition_indices)
    return folded_trees


def _fold_conditions(
    trees: list[tuple[SourceTree, IntArray]], folding: Folding
) -> tuple[list[Condition], list[IntArray]]:
    """Return the distinct conditions of `trees`, given with their splits, and each split's index into them."""
    columns = trees[0][0].columns
    column_indices = np.concatenate([tree.column_indices[splits] for tree, splits in trees])
    bounds = np.concatenate([tree.bounds[splits] for tree, splits in trees])
    missing_goes_left = np.concatenate([tree.missing_goes_left[splits] for tree, splits in trees])
    if len(column_indices) and not 0 <= column_indices.min() <= column_indices.max() < len(columns):
        raise ValueError("a split has a feature index that is out of range")
    tree_offsets = np.cumsum([0, *(len(splits) for _, splits in trees)])
    condition_indices = np.empty(len(column_indices), np.intp)

    memberships = {}
    for (tree, splits), offset in zip(trees, tree_offsets, strict=False):
        if not tree.left_codes:
            continue
        for index, node in enumerate(splits.tolist(), int(offset)):
            if node in tree.left_codes:
                key = columns[column_indices.item(index)], tuple(tree.left_codes[node]), missing_goes_left.item(index)
                condition_indices[index] = memberships.setdefault(key, len(memberships))
                column_indices[index] = -1  # Excludes the split from the thresholds below.
    conditions = [folding.fold_membership(*key) for key in memberships]

    # NumPy uses a radix sort for small integer types.
    order = np.argsort(column_indices.astype(np.min_scalar_type(-len(columns) - 1)), kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(column_indices[order])) + 1):
        if not len(group) or column_indices[group[0]] < 0:
            continue
        column = columns[column_indices.item(group[0])]
        unique_bounds, bound_indices = np.unique(bounds[group], return_inverse=True)
        keys = 2 * bound_indices + missing_goes_left[group]
        is_used = np.bincount(keys) > 0
        condition_indices[group] = len(conditions) + np.cumsum(is_used)[keys] - 1
        used_keys = np.flatnonzero(is_used)
        conditions += folding.fold_thresholds(column, unique_bounds[used_keys // 2], used_keys % 2 == 1)
    return conditions, np.split(condition_indices, tree_offsets[1:-1])


class _ConditionPool:
    """An ensemble's distinct conditions. Indexing their arrays saves each tree a pass over its condition objects."""

    def __init__(self, conditions: list[Condition]) -> None:
        count = len(conditions)
        self._conditions = np.fromiter(conditions, object, count)
        self._arrays = Tree(tuple(conditions), (0,) * count, (1,) * count, ()).arrays

    def build_tree(self, source: SourceTree, splits: IntArray, leaves: IntArray, condition_indices: IntArray) -> Tree:
        """Return the `splits` and `leaves` of `source` as a Tree, with the conditions at `condition_indices`."""
        node_ids = np.empty(len(source.left_children), np.int32)
        node_ids[splits] = np.arange(len(splits))
        node_ids[leaves] = ~np.arange(len(leaves))
        children = node_ids[np.array([source.left_children[splits], source.right_children[splits]])]
        conditions = self._conditions[condition_indices]
        outputs = source.outputs[leaves]
        counts = None if source.counts is None else _to_row_tuples(source.counts[leaves])
        true_children, false_children = map(tuple, children.tolist())
        tree = Tree(tuple(conditions.tolist()), true_children, false_children, _to_row_tuples(outputs), counts)

        pooled = self._arrays
        feature_indices = pooled.feature[condition_indices]
        used_features = np.flatnonzero(np.bincount(feature_indices + 1)[1:])
        other_splits = np.flatnonzero(feature_indices < 0)
        split_indices = np.arange(len(splits))
        vars(tree)["arrays"] = TreeArrays(
            tuple(pooled.names[index] for index in used_features.tolist()),
            np.where(feature_indices < 0, -1, np.searchsorted(used_features, feature_indices)).astype(np.int32),
            pooled.bound[condition_indices],
            pooled.result_if_missing[condition_indices],
            children[pooled.yes[condition_indices], split_indices],
            children[pooled.no[condition_indices], split_indices],
            outputs,
            dict(zip(other_splits.tolist(), conditions[other_splits].tolist(), strict=True)),
        )
        return tree


def _to_row_tuples(matrix: NDArray[Any]) -> tuple[tuple[Any, ...], ...]:
    """Return the rows of `matrix` as tuples. One-hot rows, which most leaves of a forest are, share their tuples."""
    width = matrix.shape[1]
    is_one_hot = (np.count_nonzero(matrix, axis=1) == 1) & (matrix.max(axis=1) == 1)
    rows = [*np.eye(width, dtype=matrix.dtype).tolist(), *matrix[~is_one_hot].tolist()]
    tuples = np.fromiter(map(tuple, rows), object, len(rows))
    tuple_indices = np.where(is_one_hot, matrix.argmax(axis=1), width - 1 + np.cumsum(~is_one_hot))
    return tuple(tuples[tuple_indices].tolist())
