"""The six operators that grow and repair a hierarchy: extend, create, merge, pull in, delete and pull out.

A case is a sparse integer vector and a concept is the sum of its cases. Counts are therefore exact, and the tree
depends only on the cases and their order, not on batching. The squared distance between two cases counts their
distinctive features, and each choice minimizes the increase of that distance within concepts.
"""

from typing import Any, NamedTuple

import numpy as np

from ...rules.common.arrays import FloatArray
from ...rules.common.jit import Kernel, register_helper, register_inline_helper
from .vectors import UNIT, Vectors

type IntegerArray = Any
"""An integer array. Typed as Any so that its items can be used as ints."""

ROOT = 0
MAX_MEMBERS = 6
MAX_REVIEW_PARTS = 16
"""A review splits a concept into at most this many parts."""
_REINSERTION_DECAY_CASES = 8192
_TIE_BREAKER = 1e-3 * UNIT**2
"""Added to every distance, so that among equals the smaller concept wins and the tree stays shallow."""


class Nodes(NamedTuple):
    """The concepts. A member is another concept, or `~i` for case i."""

    members: IntegerArray
    fanout: IntegerArray
    parent: IntegerArray
    """For a deleted concept, the next node of the free list."""
    size: IntegerArray
    review_countdown: IntegerArray
    """How many more cases may pass through before its next review."""
    squared_norm: IntegerArray
    """The squared norm of its counts."""
    counts: IntegerArray
    case_parent: IntegerArray
    """For each case, the concept of which it is a member."""
    allocator: IntegerArray
    """The head of the free list, or 0 if it is empty; and the first node that was never used."""


@Kernel
def insert_cases(nodes: Nodes, vectors: Vectors, start: int, end: int) -> None:
    """Insert the cases from `start` to `end`.

    With each, reinsert a pseudo-random earlier case, to repair old choices.
    """
    scratch = np.zeros((MAX_REVIEW_PARTS, nodes.counts.shape[1]), np.int32)
    dense = np.zeros(nodes.counts.shape[1], np.int32)
    for step in range(2 * start, 2 * end):
        case = step // 2
        if step % 2:
            # Once concepts are large their centroids barely move, so fewer cases are reinserted.
            if case % min(1 + case // _REINSERTION_DECAY_CASES, 8):
                continue
            case = (case * 2654435761 % 4294967296) * (case + 1) // 4294967296
            _pull_out_case(nodes, vectors, case)
        overdue_node = _insert_case(nodes, vectors, case, dense)
        if overdue_node >= 0:
            _review_concept(nodes, vectors, overdue_node, scratch)


@Kernel
def remove_cases(nodes: Nodes, vectors: Vectors, cases: IntegerArray) -> None:
    for case in cases:
        _pull_out_case(nodes, vectors, case)


@Kernel
def rebuild_counts(nodes: Nodes, vectors: Vectors) -> None:
    """Recompute the counts, sizes and norms of `nodes` from their membership, bottom-up."""
    order = np.zeros(nodes.allocator[1], np.int64)
    queue_length = 1
    queue_index = 0
    while queue_index < queue_length:
        node = order[queue_index]
        for member_index in range(nodes.fanout[node]):
            if nodes.members[node, member_index] >= 0:
                order[queue_length] = nodes.members[node, member_index]
                queue_length += 1
        queue_index += 1
    for queue_index in range(queue_length - 1, -1, -1):
        _sum_members(nodes, vectors, order[queue_index])


@register_inline_helper
def _insert_case(nodes: Nodes, vectors: Vectors, case: int, dense: IntegerArray) -> int:
    """Insert `case` by greedy descent. Returns the highest concept on its path that is due for review, or -1."""
    squared_norm = _add_vector(vectors, case, 1, dense)
    node = ROOT
    overdue_node = -1
    while True:
        _extend_concept(nodes, vectors, node, case, 1)
        nodes.review_countdown[node] -= 1
        if overdue_node < 0 and nodes.review_countdown[node] <= 0:
            overdue_node = node
        if nodes.size[node] == nodes.fanout[node] + 1 <= MAX_MEMBERS:
            _pull_in_member(nodes, node, ~case)
            break
        member_index = _find_closest_member(nodes, vectors, node, case, dense, squared_norm)
        member = nodes.members[node, member_index]
        if member < 0:
            nodes.members[node, member_index] = pair = _create_concept(nodes)
            nodes.parent[pair] = node
            _pull_in_member(nodes, pair, member)
            _pull_in_member(nodes, pair, ~case)
            _sum_members(nodes, vectors, pair)
            nodes.review_countdown[pair] = _get_review_interval(nodes.size[pair])
            break
        node = member
    _add_vector(vectors, case, -1, dense)
    return overdue_node


@register_inline_helper
def _find_closest_member(
    nodes: Nodes, vectors: Vectors, node: int, case: int, dense: IntegerArray, squared_norm: int
) -> int:
    """Return the index of the member of `node` with the lowest Ward loss for `case`, whose dense vector is `dense`."""
    best_index = 0
    min_loss = np.inf
    for member_index in range(nodes.fanout[node]):
        member = nodes.members[node, member_index]
        size = 1
        dot_product = 0
        member_squared_norm = 0
        if member >= 0:
            size = nodes.size[member]
            member_squared_norm = nodes.squared_norm[member]
            for entry in range(vectors.starts[case], vectors.starts[case + 1]):
                dot_product += np.int64(vectors.amounts[entry]) * nodes.counts[member, vectors.slots[entry]]
        else:
            for entry in range(vectors.starts[~member], vectors.starts[~member + 1]):
                dot_product += np.int64(vectors.amounts[entry]) * dense[vectors.slots[entry]]
                member_squared_norm += np.int64(vectors.amounts[entry]) * vectors.amounts[entry]
        loss = _compute_ward_loss(squared_norm + (member_squared_norm / size - 2 * dot_product) / size, 1.0, 1.0 * size)
        if loss < min_loss:
            best_index = member_index
            min_loss = loss
    return best_index


@register_inline_helper
def _compute_ward_loss(distance: Any, size: Any, other_size: Any) -> float:
    """Return Ward's criterion for merging groups of `size` and `other_size`, at the squared centroid `distance`."""
    return (distance + _TIE_BREAKER) * size * other_size / (size + other_size)


@register_inline_helper
def _get_review_interval(size: int) -> int:
    return max(MAX_MEMBERS - 1, size // 2)


@register_helper
def _review_concept(nodes: Nodes, vectors: Vectors, node: int, scratch: IntegerArray) -> None:
    """Delete the largest concepts under `node`, and rebuild it from their members by agglomerative clustering."""
    parts = np.zeros(MAX_REVIEW_PARTS, np.int64)
    part_count = _split_concept(nodes, node, parts)
    sizes, distances = _compute_part_distances(nodes, vectors, parts, part_count, scratch)
    merge_losses = np.full(part_count, -1.0)
    for remaining_count in range(part_count, 1, -1):
        first = 0
        second = 1
        min_loss = np.inf
        for i in range(remaining_count):
            for j in range(i + 1, remaining_count):
                loss = _compute_ward_loss(distances[i, j], sizes[i], sizes[j])
                if loss < min_loss:
                    first = i
                    second = j
                    min_loss = loss
        union = node if remaining_count == 2 else _create_concept(nodes)
        # A part whose own merge cost almost as much as this one is dissolved into the union.
        dissolve_threshold = 0.0 if sizes[first] + sizes[second] <= 3 else min_loss / 2
        _merge_part(nodes, union, parts[first], merge_losses[first] >= dissolve_threshold, MAX_MEMBERS - 1)
        _merge_part(nodes, union, parts[second], merge_losses[second] >= dissolve_threshold, MAX_MEMBERS)
        _sum_members(nodes, vectors, union)
        nodes.review_countdown[union] = _get_review_interval(nodes.size[union])

        # Lance-Williams update of the centroid distances.
        first_fraction = sizes[first] / (sizes[first] + sizes[second])
        gap = distances[first, second]
        for i in range(remaining_count):
            merged_distance = first_fraction * distances[first, i] + (1 - first_fraction) * (
                distances[second, i] - first_fraction * gap
            )
            distances[first, i] = distances[i, first] = merged_distance
        parts[first] = union
        sizes[first] += sizes[second]
        merge_losses[first] = min_loss
        last = remaining_count - 1
        parts[second] = parts[last]
        sizes[second] = sizes[last]
        merge_losses[second] = merge_losses[last]
        for i in range(last):
            distances[second, i] = distances[i, second] = distances[last, i]


@register_inline_helper
def _split_concept(nodes: Nodes, node: int, parts: IntegerArray) -> int:
    """Fill `parts` by repeatedly expanding the largest concept under `node`, and return their number."""
    part_count = 0
    expanded_node = node
    while True:
        for member_index in range(nodes.fanout[expanded_node]):
            parts[part_count] = nodes.members[expanded_node, member_index]
            part_count += 1
        nodes.fanout[expanded_node] = 0
        if expanded_node != node:
            _free_node(nodes, expanded_node)
        largest = -1
        for i in range(part_count):
            if parts[i] >= 0 and (largest < 0 or nodes.size[parts[i]] > nodes.size[parts[largest]]):
                largest = i
        if largest < 0 or part_count + nodes.fanout[parts[largest]] > MAX_REVIEW_PARTS + 1:
            return part_count
        part_count -= 1
        expanded_node = parts[largest]
        parts[largest] = parts[part_count]


@register_helper
def _compute_part_distances(
    nodes: Nodes, vectors: Vectors, parts: IntegerArray, count: int, scratch: IntegerArray
) -> tuple[FloatArray, FloatArray]:
    """Return the sizes of the first `count` of `parts`, and the squared distances between their centroids."""
    sizes = np.ones(count)
    squares = np.ones(count)
    distances = np.zeros((count, count))
    for i in range(count):
        part = parts[i]
        if part < 0:
            squares[i] = _add_vector(vectors, ~part, 1, scratch[i])
        else:
            sizes[i] = nodes.size[part]
            squares[i] = nodes.squared_norm[part]
        counts = scratch[i] if part < 0 else nodes.counts[part]
        for j in range(i):
            product = _compute_dot_product(counts, scratch[j] if parts[j] < 0 else nodes.counts[parts[j]])
            distance = squares[i] / sizes[i] / sizes[i] + (squares[j] / sizes[j] - 2 * product / sizes[i]) / sizes[j]
            distances[i, j] = distances[j, i] = distance
    for i in range(count):
        if parts[i] < 0:
            _add_vector(vectors, ~parts[i], -1, scratch[i])
    return sizes, distances


@register_inline_helper
def _extend_concept(nodes: Nodes, vectors: Vectors, node: int, case: int, sign: int) -> None:
    nodes.size[node] += sign
    nodes.squared_norm[node] += _add_vector(vectors, case, sign, nodes.counts[node])


@register_inline_helper
def _create_concept(nodes: Nodes) -> int:
    node = nodes.allocator[0]
    if node:
        nodes.allocator[0] = nodes.parent[node]
    else:
        node = nodes.allocator[1]
        nodes.allocator[1] += 1
    nodes.fanout[node] = 0
    return node


@register_inline_helper
def _merge_part(nodes: Nodes, union: int, part: int, dissolve: bool, max_members: int) -> None:
    if dissolve and nodes.fanout[union] + nodes.fanout[part] <= max_members:
        _delete_concept(nodes, part, union)
    else:
        _pull_in_member(nodes, union, part)


@register_inline_helper
def _pull_in_member(nodes: Nodes, node: int, member: int) -> None:
    nodes.members[node, nodes.fanout[node]] = member
    nodes.fanout[node] += 1
    if member < 0:
        nodes.case_parent[~member] = node
    else:
        nodes.parent[member] = node


@register_inline_helper
def _delete_concept(nodes: Nodes, node: int, new_parent: int) -> None:
    for member_index in range(nodes.fanout[node]):
        _pull_in_member(nodes, new_parent, nodes.members[node, member_index])
    _free_node(nodes, node)


@register_inline_helper
def _pull_out_case(nodes: Nodes, vectors: Vectors, case: int) -> None:
    node = ancestor = nodes.case_parent[case]
    while ancestor >= 0:
        _extend_concept(nodes, vectors, ancestor, case, -1)
        ancestor = nodes.parent[ancestor]
    _remove_member(nodes, node, ~case)
    # A concept with one member is redundant.
    if nodes.fanout[node] == 1:
        redundant_node = nodes.members[node, 0] if node == ROOT else node
        if redundant_node >= 0:
            _remove_member(nodes, nodes.parent[redundant_node], redundant_node)
            _delete_concept(nodes, redundant_node, nodes.parent[redundant_node])


@register_inline_helper
def _remove_member(nodes: Nodes, node: int, member: int) -> None:
    nodes.fanout[node] -= 1
    for member_index in range(nodes.fanout[node]):
        if nodes.members[node, member_index] == member:
            nodes.members[node, member_index] = nodes.members[node, nodes.fanout[node]]


@register_inline_helper
def _free_node(nodes: Nodes, node: int) -> None:
    nodes.parent[node] = nodes.allocator[0]
    nodes.allocator[0] = node


@register_inline_helper
def _sum_members(nodes: Nodes, vectors: Vectors, node: int) -> None:
    """Set the counts of `node` to the sum of those of its members."""
    counts = nodes.counts[node]
    size = 0
    for slot in range(len(counts)):
        counts[slot] = 0
    for member_index in range(nodes.fanout[node]):
        member = nodes.members[node, member_index]
        if member < 0:
            _add_vector(vectors, ~member, 1, counts)
            size += 1
        else:
            for slot in range(len(counts)):
                counts[slot] += nodes.counts[member, slot]
            size += nodes.size[member]
    nodes.size[node] = size
    nodes.squared_norm[node] = _compute_dot_product(counts, counts)


@register_inline_helper
def _add_vector(vectors: Vectors, case: int, sign: int, counts: IntegerArray) -> int:
    """Add `sign` times the vector of `case` to `counts`, and return the change in their squared norm."""
    change: Any = 0
    for entry in range(vectors.starts[case], vectors.starts[case + 1]):
        slot = vectors.slots[entry]
        amount = np.int64(vectors.amounts[entry]) * sign
        change += amount * (amount + counts[slot] + counts[slot])
        counts[slot] += amount
    return change


@register_inline_helper
def _compute_dot_product(first: IntegerArray, second: IntegerArray) -> int:
    total: Any = 0
    for slot in range(len(first)):
        total += np.int64(first[slot]) * np.int64(second[slot])
    return total
