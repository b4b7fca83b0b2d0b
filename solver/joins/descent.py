"""The join by descent: each leaf region of one model is propagated down the next. The work grows with the output."""

import math
from collections.abc import Sequence

import numpy as np

from ...rules import AllOf, Feature, Tree
from ...rules.common.arrays import BoolArray, FloatArray, Int64Array
from ...rules.common.jit import Kernel
from ...rules.ir.instructions import And, InSet, LessEqual, Not, Predicate, TreeOp
from ...rules.ir.lowering import Lowering
from ..engines.branch_and_bound.nodes import (
    NODE,
    KernelArray,
    copy_row,
    get_reachable_branches,
    index_nodes,
    restrict_region,
)
from .inputs import JoinInputs, get_tree_op

_BOTH_BRANCHES = -1
"""As the feature of a node: every region takes both branches."""
_NODE_INDEX, _MODEL, _KEY, _IS_YES = range(4)
"""The columns of the kernel's stack."""


def find_keys_by_descent(inputs: JoinInputs, max_count: int) -> tuple[Int64Array, bool]:
    """Return the keys of the candidate tuples of `inputs`, and whether each is known to be satisfiable.

    The search stops once it has more than `max_count` keys.
    """
    model = inputs.model
    lowering = Lowering(model.features, model.values)
    forest = _Forest(model.features)
    leaf_keys = []
    for (decision, alternatives), stride in zip(inputs.relations, inputs.strides, strict=True):
        has_class = alternatives.classes >= 0
        if isinstance(alternatives.source, Tree):
            forest.add_tree(get_tree_op(lowering, decision))
        else:
            forest.add_regions([lowering.lower_condition(AllOf(region)) for region in alternatives.regions], has_class)
            has_class = np.append(has_class, False)
        leaf_keys.append(np.where(has_class, np.arange(len(has_class)) * stride, -1))
    nodes = np.concatenate(forest.nodes, dtype=NODE)
    grid, sets, _ = index_nodes(model.features, nodes, np.concatenate(forest.bounds), forest.code_sets)
    roots = np.array(forest.roots, np.int64)
    leaf_offsets = np.cumsum([0, *map(len, leaf_keys[:-1])])
    descend = _descend_trees.select_implementation(5 * math.prod(map(len, leaf_keys)))
    keys = descend(nodes, sets, grid.pack_region({}), roots, leaf_offsets, np.concatenate(leaf_keys), max_count)
    return keys, forest.is_exact


class _Forest:
    """One tree for each model, whose leaves are its alternatives, in the form that `index_nodes` takes."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.nodes: list[KernelArray] = []
        self.bounds: list[FloatArray] = []
        self.code_sets: dict[int, frozenset[int]] = {}
        self.roots: list[int] = []
        self.is_exact = True
        """False if a predicate is not on a single feature, so that some tuples may be unsatisfiable."""
        self._features = features
        self._node_count = 0

    def add_tree(self, tree: TreeOp) -> None:
        """Add `tree` as the next model."""
        nodes = np.zeros(len(tree.slot), NODE)
        nodes["feature"] = tree.slot
        nodes["set"] = tree.result_if_missing
        nodes["yes"] = tree.yes
        nodes["no"] = tree.no
        root = 0 if len(nodes) else ~0
        self._append_nodes(nodes, tree.bound.copy(), tree.other_predicates, root)

    def add_regions(self, regions: Sequence[Predicate], has_class: BoolArray) -> None:
        """Add a tree that tries each of `regions` that `has_class`. An additional last leaf means failure."""
        children = []
        predicates = {}
        failure = ~len(regions)
        root = failure
        for region_index in np.flatnonzero(has_class).tolist():
            region = regions[region_index]
            entry = ~region_index
            for predicate in region.operands if isinstance(region, And) else (region,):
                predicates[len(children)] = predicate
                children.append((entry, failure))
                entry = len(children) - 1
            children.append((entry, root))
            root = len(children) - 1
        nodes = np.zeros(len(children), NODE)
        nodes["feature"] = _BOTH_BRANCHES
        nodes["yes"] = [yes for yes, _ in children]
        nodes["no"] = [no for _, no in children]
        self._append_nodes(nodes, np.full(len(nodes), np.inf), predicates, root)

    def _append_nodes(
        self, nodes: KernelArray, bounds: FloatArray, predicates: dict[int, Predicate], root: int
    ) -> None:
        """Append a tree, after writing `predicates`, by node index, to its `nodes` and `bounds`."""
        offset = self._node_count
        for index, predicate in predicates.items():
            bounds[index] = self._write_predicate(nodes[index], offset + index, predicate)
        for branch in ("yes", "no"):
            children = nodes[branch]
            children += (children >= 0) * np.int32(offset)
        self.nodes.append(nodes)
        self.bounds.append(bounds)
        self.roots.append(root if root < 0 else root + offset)
        self._node_count += len(nodes)

    def _write_predicate(self, node: KernelArray, node_index: int, predicate: Predicate) -> float:
        """Make `node` test `predicate`, and return its threshold, which is infinite if it has none."""
        while isinstance(predicate, Not):
            node["yes"], node["no"] = node["no"], node["yes"]
            predicate = predicate.operand
        if not isinstance(predicate, LessEqual | InSet) or predicate.slot >= len(self._features):
            self.is_exact = False
            node["feature"] = _BOTH_BRANCHES
            return math.inf
        node["feature"] = predicate.slot
        node["set"] = predicate.result_if_missing
        if isinstance(predicate, InSet):
            self.code_sets[node_index] = predicate.codes
            return math.inf
        if categories := self._features[predicate.slot].categories:
            self.code_sets[node_index] = frozenset(code for code in range(len(categories)) if code <= predicate.bound)
        return predicate.bound


@Kernel
def _descend_trees(
    nodes: KernelArray,
    sets: KernelArray,
    region: KernelArray,
    roots: KernelArray,
    leaf_offsets: KernelArray,
    leaf_keys: KernelArray,
    max_count: int,
) -> Int64Array:
    """Return the key of each tuple of leaves that a cell of `region` reaches, by depth-first search from `roots`.

    A tuple's key is the sum of its `leaf_keys`, in which each model starts at its `leaf_offsets` and -1 means no
    class. The search stops once it has more than `max_count` keys.
    """
    keys = np.empty(1 << 16, np.int64)
    key_count = 0
    # Only a node at which the region takes both branches restricts it, and pushes the row to restore.
    stack = np.empty((len(nodes) + 1, 4), np.int64)
    saved_rows = np.empty((len(nodes) + 1, region.shape[1]), np.int64)
    depth = 0
    model = 0
    key = 0
    index = roots[0]
    while key_count <= max_count:
        while index >= 0:
            node = nodes[index]
            feature = node["feature"]
            if feature != _BOTH_BRANCHES:
                reaches_yes, reaches_no = get_reachable_branches(node, sets, region)
                if not (reaches_yes and reaches_no):
                    index = node["yes"] if reaches_yes else node["no"]
                    continue
                copy_row(region, feature, saved_rows, depth)
                restrict_region(node, True, sets, region)
            stack[depth, _NODE_INDEX] = index
            stack[depth, _MODEL] = model
            stack[depth, _KEY] = key
            stack[depth, _IS_YES] = True
            depth += 1
            index = node["yes"]

        leaf_key = leaf_keys[leaf_offsets[model] + ~index]
        if leaf_key >= 0 and model + 1 < len(roots):
            model += 1
            key += leaf_key
            index = roots[model]
            continue
        if leaf_key >= 0:
            if key_count == len(keys):
                keys = np.concatenate((keys, keys))
            keys[key_count] = key + leaf_key
            key_count += 1

        # Backtrack to the deepest node whose no branch is still to be visited.
        while True:
            if depth == 0:
                return keys[:key_count]
            node = nodes[stack[depth - 1, _NODE_INDEX]]
            feature = node["feature"]
            if feature != _BOTH_BRANCHES:
                copy_row(saved_rows, depth - 1, region, feature)
            if stack[depth - 1, _IS_YES]:
                break
            depth -= 1
        stack[depth - 1, _IS_YES] = False
        model = stack[depth - 1, _MODEL]
        key = stack[depth - 1, _KEY]
        index = node["no"]
        if feature != _BOTH_BRANCHES:
            restrict_region(node, False, sets, region)
    return keys[:key_count]
