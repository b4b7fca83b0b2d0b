"""Kernel helpers that prune the trees of a frame to its region, which gives each sum an upper bound."""

from ....rules.common.jit import register_helper, register_inline_helper
from .grid import BITS, WORD_SIZE
from .nodes import KernelArray, Node, get_reachable_branches
from .workspace import (
    ARENA_END,
    ARENA_SIZE,
    CHANGED_MASK,
    FRAME_COUNT,
    LEAF_OFFSET,
    ROOT,
    SIDE,
    STAMP,
    UNLOADED,
    PackedSums,
    PackedTrees,
    Workspace,
)

_NODE, _IS_YES_DONE, _YES_CHILD = range(3)
"""The columns of `Workspace.stack`."""
_COPY_STAMP, _COPY = range(2)
"""The columns of `Workspace.copies`."""


@register_inline_helper
def _write_node(
    arena: KernelArray, index: int, original: Node, yes_child: int, yes_max: float, no_child: int, no_max: float
) -> None:
    """Write a node with the test of `original` and the given branches to `arena[index]`."""
    node = arena[index]
    node["feature"] = original["feature"]
    node["rank"] = original["rank"]
    node["set"] = original["set"]
    node["yes"] = yes_child
    node["yes_max"] = yes_max
    node["no"] = no_child
    node["no_max"] = no_max
    feature_mask = BITS[original["feature"] % WORD_SIZE]
    if no_child >= 0:
        feature_mask |= arena[no_child]["feature_mask"]
    if yes_child >= 0:
        feature_mask |= arena[yes_child]["feature_mask"]
    node["feature_mask"] = feature_mask


@register_helper
def prune_trees(trees: PackedTrees, sums: PackedSums, workspace: Workspace, initial_regions: KernelArray) -> bool:
    """Prune the trees of the top frame to its region. Return False as soon as a sum cannot be positive there.

    The first frame loads each term from `trees`, pruned to its region in `initial_regions`. Later frames copy only
    the subtrees that test a changed feature.
    """
    state = workspace.state
    arena = workspace.arena
    stack = workspace.stack
    copies = workspace.copies
    frame = state[FRAME_COUNT] - 1
    roots = workspace.roots[frame]
    maxima = workspace.maxima[frame]
    region = workspace.regions[frame]
    arena_size = workspace.frames[frame, ARENA_END]
    changed_mask = workspace.frames[frame, CHANGED_MASK]
    is_loading = changed_mask == UNLOADED
    source = trees.nodes if is_loading else arena
    for sum_index in range(len(sums.offsets)):
        slack = sums.offsets[sum_index] + sums.errors[sum_index]
        if not is_loading:
            for term in range(sums.starts[sum_index], sums.starts[sum_index + 1]):
                slack += maxima[term]
        for term in range(sums.starts[sum_index], sums.starts[sum_index + 1]):
            if is_loading:
                roots[term] = sums.terms[term, ROOT]
                maxima[term] = 0.0
                region = initial_regions[sums.terms[term, SIDE]]
            index = roots[term]
            maximum = maxima[term]
            depth = 0
            # A subtree below this value makes the sum negative by itself. It keeps its bound, and is not visited again.
            cutoff = maximum - 1.001 * slack - 1e-9 * abs(maximum)
            state[STAMP] += 1
            while True:
                # Descend to a subtree that needs no pruning.
                if index >= 0 and (
                    is_loading or (maximum > cutoff and source[index]["feature_mask"] & changed_mask != 0)
                ):
                    node = source[index]
                    if not trees.has_shared_nodes or copies[index, _COPY_STAMP] != state[STAMP]:
                        reaches_yes, reaches_no = get_reachable_branches(node, trees.sets, region)
                        if reaches_yes and reaches_no:
                            stack[depth, _NODE] = index
                            stack[depth, _IS_YES_DONE] = 0
                            depth += 1
                        index = node["yes"] if reaches_yes else node["no"]
                        maximum = node["yes_max"] if reaches_yes else node["no_max"]
                        continue
                    index = copies[index, _COPY]
                    maximum = max(arena[index]["yes_max"], arena[index]["no_max"])
                elif is_loading:
                    maximum = sums.leaves[sums.terms[term, LEAF_OFFSET] + ~index]
                    index = -1

                # Ascend, and copy each node whose two branches are done. Two equal leaves merge.
                while depth and stack[depth - 1, _IS_YES_DONE]:
                    depth -= 1
                    original = stack[depth, _NODE]
                    yes_child = stack[depth, _YES_CHILD]
                    yes_max = workspace.stack_maxima[depth]
                    if index < 0 and yes_child < 0 and maximum == yes_max:
                        continue
                    _write_node(arena, arena_size, source[original], yes_child, yes_max, index, maximum)
                    index = arena_size
                    maximum = max(maximum, yes_max)
                    arena_size += 1
                    if trees.has_shared_nodes:
                        copies[original, _COPY_STAMP] = state[STAMP]
                        copies[original, _COPY] = index
                if not depth:
                    break

                # Continue with the no branch of the deepest unfinished node.
                stack[depth - 1, _IS_YES_DONE] = 1
                stack[depth - 1, _YES_CHILD] = index
                workspace.stack_maxima[depth - 1] = maximum
                node = source[stack[depth - 1, _NODE]]
                index = node["no"]
                maximum = node["no_max"]
            slack += maximum - maxima[term]
            roots[term] = index
            maxima[term] = maximum
            if slack <= 0 and not is_loading:
                return False
        if slack <= 0:
            return False
        workspace.slacks[sum_index] = slack
    state[ARENA_SIZE] = arena_size
    return True
