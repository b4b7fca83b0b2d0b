"""Decision nodes on a grid, and the kernel helpers that apply them to cells and packed regions."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ....rules import Feature
from ....rules.common.arrays import FloatArray, Int64Array, IntArray
from ....rules.common.jit import register_helper, register_inline_helper
from .grid import BITS, EMPTY_FIRST, EMPTY_LAST, FIRST, LAST, WORD_SIZE, WORDS, Grid

type KernelArray = Any
"""An array in a kernel. NumPy's stubs would type each of its elements as an array too."""
type Node = Any
"""An element of an array of `NODE`."""

NODE = np.dtype(
    [(name, np.int32) for name in ("feature", "rank", "set", "yes", "no")]
    + [("yes_max", np.float64), ("no_max", np.float64), ("feature_mask", np.int64)],
    align=True,
)
"""A sample goes to `yes` if its cell is at most `rank` or is in the bit set `set`. A negative child is a leaf.

During a search, a node also has the largest leaf of each branch, and a bit for each feature that its subtree tests.
"""

_BIT_INDICES = np.zeros(67, np.int64)
"""Indexed by a power of 2 modulo 67. Those remainders are distinct."""
_BIT_INDICES[BITS % 67] = np.arange(WORD_SIZE)


class NodeIndex(NamedTuple):
    """The grid of some nodes, the bit sets that they refer to, and the indices of the nodes that test each feature."""

    grid: Grid
    sets: Int64Array
    nodes_by_feature: list[IntArray]


def index_nodes(
    features: Sequence[Feature], nodes: KernelArray, bounds: FloatArray, code_sets: Mapping[int, frozenset[int]]
) -> NodeIndex:
    """Build the grid of `nodes`, and fill in their `rank` and `set`.

    Args:
        features: The features that the nodes' `feature` refers to.
        nodes: An array of `NODE`, whose `set` is 1 if a missing value goes to `yes`, and otherwise 0.
        bounds: The threshold of each node on a numeric feature.
        code_sets: By node index, the categories that go to `yes`. The default is all of them.
    """
    # NumPy's stable sort is a radix sort for 16 bits.
    node_features = nodes["feature"].astype(np.int16 if len(features) < 2**15 else np.int32)
    order = node_features.argsort(kind="stable")
    starts = node_features[order].searchsorted(np.arange(1, len(features))).tolist()
    nodes_by_feature = [order[start:stop] for start, stop in pairwise([0, *starts, len(order)])]
    groups = list(zip(features, nodes_by_feature, strict=False))
    grid = Grid(features, [bounds[:0] if feature.categorical else bounds[indices] for feature, indices in groups])
    set_indices: dict[tuple[frozenset[int], bool], int] = {(frozenset(), False): 0, (frozenset(), True): 1}
    for feature_index, (feature, indices) in enumerate(groups):
        if not feature.categorical:
            nodes["rank"][indices] = grid.compute_ranks(feature_index, bounds[indices])
            continue
        all_codes = frozenset(range(len(feature.categories)))
        node_codes = [code_sets.get(index, all_codes) for index in indices.tolist()]
        keys = zip(node_codes, nodes["set"][indices].astype(bool).tolist(), strict=True)
        nodes["set"][indices] = [set_indices.setdefault(key, len(set_indices)) for key in keys]
    # The code of an unseen category is in no region, and may not fit.
    code_limit = grid.word_count * WORD_SIZE - 1
    sets = [
        grid.pack_bits((code for code in codes if code < code_limit), allows_missing)
        for codes, allows_missing in set_indices
    ]
    return NodeIndex(grid, np.array(sets, np.int64), nodes_by_feature)


@register_inline_helper
def evaluate_node(node: Node, sets: KernelArray, missing_cells: KernelArray, cell: int) -> bool:
    """Return whether `cell` goes to the `yes` branch of `node`."""
    bit = cell - missing_cells[node["feature"]]
    if bit < 0:
        return cell <= node["rank"]
    return sets[node["set"], bit // WORD_SIZE] & BITS[bit % WORD_SIZE] != 0


@register_inline_helper
def get_reachable_branches(node: Node, sets: KernelArray, region: KernelArray) -> tuple[bool, bool]:
    """Return whether some cell of `region` goes to the `yes` branch of `node`, and whether one goes to `no`."""
    feature = node["feature"]
    # Most bit sets have one word, which is faster outside the loop.
    yes_bits = region[feature, WORDS] & sets[node["set"], 0]
    no_bits = region[feature, WORDS] & ~sets[node["set"], 0]
    for word in range(1, sets.shape[1]):
        yes_bits |= region[feature, WORDS + word] & sets[node["set"], word]
        no_bits |= region[feature, WORDS + word] & ~sets[node["set"], word]
    reaches_yes = (region[feature, FIRST] <= node["rank"]) | (yes_bits != 0)
    reaches_no = (region[feature, LAST] > node["rank"]) | (no_bits != 0)
    return reaches_yes, reaches_no


@register_inline_helper
def restrict_region(node: Node, is_yes: bool, sets: KernelArray, region: KernelArray) -> None:
    """Keep the cells of `region` that go to the `yes` branch of `node` if `is_yes`, or else those that go to `no`."""
    feature = node["feature"]
    first = region[feature, FIRST] if is_yes else max(region[feature, FIRST], node["rank"] + 1)
    last = min(region[feature, LAST], node["rank"]) if is_yes else region[feature, LAST]
    region[feature, FIRST] = first if first <= last else EMPTY_FIRST
    region[feature, LAST] = last if first <= last else EMPTY_LAST
    region[feature, WORDS] &= sets[node["set"], 0] if is_yes else ~sets[node["set"], 0]
    for word in range(1, sets.shape[1]):
        region[feature, WORDS + word] &= sets[node["set"], word] if is_yes else ~sets[node["set"], word]


@register_inline_helper
def copy_row(source: KernelArray, source_row: int, target: KernelArray, target_row: int) -> None:
    """Copy one feature's row of a packed region from `source[source_row]` to `target[target_row]`."""
    target[target_row, FIRST] = source[source_row, FIRST]
    target[target_row, LAST] = source[source_row, LAST]
    target[target_row, WORDS] = source[source_row, WORDS]
    for column in range(WORDS + 1, source.shape[1]):
        target[target_row, column] = source[source_row, column]


@register_helper
def copy_region(source: KernelArray, target: KernelArray) -> None:
    """Copy the packed region `source` to `target`. Numba's slice assignment is slower, and slow to compile."""
    for feature in range(len(source)):
        copy_row(source, feature, target, feature)


@register_helper
def get_lowest_bit_index(bits: int, word: int) -> int:
    """Return the index in a bit set of the lowest bit of `bits`, which is the set's word number `word`."""
    return word * WORD_SIZE + _BIT_INDICES[(bits & -bits) % 67]
