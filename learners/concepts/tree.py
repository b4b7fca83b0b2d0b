"""The tree of concepts over a case store."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ...rules import Feature
from ...rules.common.arrays import FloatArray, IntArray
from . import operators
from .attributes import CategorySets
from .cases import Batch, CaseStore
from .operators import MAX_MEMBERS, MAX_REVIEW_PARTS, ROOT, Nodes
from .scales import Scales, compute_rescale_points
from .storage import reserve_capacity
from .vectors import MAX_SLOTS, Vectors, build_vectors

_STEPS_PER_VALUE = 400

type Outline = list[tuple[int, tuple[int, ...]]]
"""For each concept, parents first: its review countdown and its members. Concepts are numbered by list index."""


class ConceptTree:
    def __init__(self) -> None:
        self.cases = CaseStore()
        self.target: str | None = None
        """The attribute that contains labels. It does not affect the concepts."""
        self.is_numeric = np.zeros(0, np.bool_)
        self.rescale_point = 0
        self.slot_attributes = np.zeros(0, np.int64)
        """The attribute of each slot."""
        self._scales = Scales(self.cases.values, self.is_numeric)
        self._slots = np.zeros((0, MAX_SLOTS), np.int32)
        self._normalized_values = np.zeros((0, 0))
        self.vectors = Vectors(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int32))
        self.nodes = Nodes(
            members=np.zeros((1, MAX_MEMBERS), np.int64),
            fanout=np.array([0]),
            parent=np.array([-1]),
            size=np.array([0]),
            review_countdown=np.array([MAX_MEMBERS]),
            squared_norm=np.array([0]),
            counts=np.zeros((1, 0), np.int32),
            case_parent=np.array([0]),
            allocator=np.array([0, 1]),
        )

    @property
    def normalized_values(self) -> FloatArray:
        """The cases' encoded values, with numbers normalized."""
        return self._normalized_values[: self.cases.count]

    def normalize_values(self, values: FloatArray) -> FloatArray:
        return self._scales.normalize_values(values, self.is_numeric)

    def add_batch(self, batch: Batch) -> None:
        """Insert the cases of `batch`, refitting the scales at each rescale point."""
        start = self.cases.count
        rescale_points = self._store_batch(batch)
        insert_cases = operators.insert_cases.select_implementation(_STEPS_PER_VALUE * batch.values.size)
        ends = [*(rescale_point - 1 for rescale_point in rescale_points), self.cases.count]
        self._compute_vectors(start, ends[0])
        insert_cases(self.nodes, self.vectors, start, ends[0])
        for rescale_point, end in zip(rescale_points, ends[1:], strict=True):
            self._refit_scales(rescale_point, end)
            insert_cases(self.nodes, self.vectors, rescale_point - 1, end)

    def restore_outline(self, batch: Batch, outline: Outline) -> None:
        """Fill an empty tree with the cases of `batch`, in the structure `outline`."""
        rescale_points = self._store_batch(batch)
        nodes = self.nodes
        concept_count = len(outline)
        nodes.allocator[1] = concept_count
        nodes.review_countdown[:concept_count] = [review_countdown for review_countdown, _ in outline]
        nodes.fanout[:concept_count] = [len(members) for _, members in outline]
        members = np.array([member for _, members in outline for member in members], np.int64)
        nodes.members[:concept_count][np.arange(MAX_MEMBERS) < nodes.fanout[:concept_count, None]] = members
        parents = np.repeat(np.arange(concept_count), nodes.fanout[:concept_count])
        is_concept = members >= 0
        nodes.parent[members[is_concept]] = parents[is_concept]
        nodes.case_parent[~members[~is_concept]] = parents[~is_concept]
        self._refit_scales(rescale_points[-1] if rescale_points else 0, self.cases.count)

    def get_outline(self, excluded_cases: IntArray | None = None) -> Outline:
        """Return the tree's structure, as it would be without `excluded_cases`. The tree is not modified."""
        nodes = self.nodes
        new_case_indices = np.arange(self.cases.count)
        if excluded_cases is not None:
            node_count = nodes.allocator[1]
            nodes = Nodes._make(
                [*(array[:node_count].copy() for array in nodes[:-2]), nodes.case_parent.copy(), nodes.allocator.copy()]
            )
            remove_cases = operators.remove_cases.select_implementation(50 * len(excluded_cases) * len(self.is_numeric))
            remove_cases(nodes, self.vectors, excluded_cases)
            new_case_indices -= np.isin(new_case_indices, excluded_cases).cumsum()
        order = np.concatenate(list(_iter_levels(nodes, ROOT)))
        new_node_indices = np.zeros(nodes.allocator[1], np.int64)
        new_node_indices[order] = np.arange(len(order))
        members = _collect_members(nodes, order)
        is_concept = members >= 0
        members[is_concept] = new_node_indices[members[is_concept]]
        members[~is_concept] = ~new_case_indices[~members[~is_concept]]
        member_list = members.tolist()
        ends = nodes.fanout[order].cumsum().tolist()
        spans = zip(nodes.review_countdown[order].tolist(), [0, *ends], ends, strict=False)
        return [(review_countdown, tuple(member_list[start:end])) for review_countdown, start, end in spans]

    def compute_depth(self) -> int:
        return sum(1 for _ in _iter_levels(self.nodes, ROOT))

    def get_cases(self, node: int) -> IntArray:
        """Return the sorted cases under `node`. A negative `node` is the single case `~node`."""
        if node < 0:
            return np.array([~node])
        members = _collect_members(self.nodes, np.concatenate(list(_iter_levels(self.nodes, node))))
        return np.sort(~members[members < 0])

    def get_children(self, node: int) -> list[int]:
        """Return the members of `node`, largest first. A case has none, nor has a concept of identical cases."""
        if node < 0 or self._is_uniform(node):
            return []
        members = self.nodes.members[node, : self.nodes.fanout[node]].tolist()
        return sorted(members, key=lambda member: (-self.get_size(member), ~member if member < 0 else 0))

    def get_size(self, node: int) -> int:
        return 1 if node < 0 else int(self.nodes.size[node])

    def compute_centroid(self, node: int) -> NDArray[np.floating]:
        """Return the mean vector of the cases under `node`."""
        if node >= 0:
            return self.nodes.counts[node, : len(self.slot_attributes)] / self.get_size(node)
        entries = slice(*self.vectors.starts[~node : ~node + 2])
        return np.bincount(self.vectors.slots[entries], self.vectors.amounts[entries], len(self.slot_attributes)) / 1

    def partition_cases(self, max_size: int) -> tuple[NDArray[np.floating], IntArray]:
        """Partition the cases into maximal concepts of at most `max_size`.

        Returns the centroids and each case's group.
        """
        nodes = self.nodes
        group_roots = np.zeros(0, np.int64)
        group_by_node = np.full(nodes.allocator[1] + 1, -1)  # The last stands for the root's parent.
        for level in _iter_levels(nodes, ROOT):
            group_by_node[level] = group_by_node[nodes.parent[level]]
            new_roots = level[(group_by_node[level] < 0) & (nodes.size[level] <= max_size)]
            group_by_node[new_roots] = len(group_roots) + np.arange(len(new_roots))
            group_roots = np.append(group_roots, new_roots)
        groups = group_by_node[nodes.case_parent[: self.cases.count]]
        ungrouped_cases = np.flatnonzero(groups < 0)
        groups[ungrouped_cases] = len(group_roots) + np.arange(len(ungrouped_cases))
        centroids = nodes.counts[group_roots, : len(self.slot_attributes)] / nodes.size[group_roots, None]
        return np.vstack([centroids, *map(self.compute_centroid, (~ungrouped_cases).tolist())]), groups

    def build_vectors(self, normalized_values: FloatArray, sets: CategorySets) -> Vectors:
        """Return the sparse vectors of `normalized_values`, omitting categories that no case has."""
        return build_vectors(normalized_values, self.is_numeric, self._slots, sets.pool)

    def _is_uniform(self, node: int) -> bool:
        size = self.get_size(node)
        if not size or (self.nodes.counts[node] % size).any():
            return not size
        cells = self.cases.values[self.get_cases(node)][:, self._slots[:, 0] >= 0]
        return np.array_equal(cells, np.broadcast_to(cells[0], cells.shape), equal_nan=True)

    def _store_batch(self, batch: Batch) -> list[int]:
        """Store the cases of `batch`, allocate slots and nodes for them, and return their rescale points."""
        old_count = self.cases.count
        old_width = len(self.is_numeric)
        previous_counts = np.zeros(len(batch.attributes), np.int64)
        previous_counts[:old_width] = self.cases.non_missing_counts
        self.cases.append_batch(batch)
        count = self.cases.count
        features = [attribute.feature for attribute in batch.attributes]
        self.is_numeric = np.array([not feature.categorical for feature in features], np.bool_)
        self._normalized_values = reserve_capacity(self._normalized_values, old_count, count, len(features))
        self._normalized_values[:old_count, old_width:] = np.nan

        if len(features) > old_width:
            self._slots = np.vstack([self._slots, np.full((len(features) - old_width, MAX_SLOTS), -1, np.int32)])
        slot_counts = list(map(self._count_slots, features))
        attribute_indices, slot_indices = np.nonzero(
            (np.arange(MAX_SLOTS) < np.array(slot_counts)[:, None]) & (self._slots < 0)
        )
        self._slots[attribute_indices, slot_indices] = len(self.slot_attributes) + np.arange(len(attribute_indices))
        self.slot_attributes = np.concatenate([self.slot_attributes, attribute_indices])

        *arrays, counts, case_parent, allocator = self.nodes
        node_count = int(allocator[1])
        capacity = count + MAX_REVIEW_PARTS
        arrays = [reserve_capacity(array, node_count, capacity) for array in arrays]
        counts = reserve_capacity(counts, node_count, capacity, -(-len(self.slot_attributes) // 8) * 8)
        self.nodes = Nodes._make([*arrays, counts, reserve_capacity(case_parent, old_count, count), allocator])
        return compute_rescale_points(batch.values[:, self.is_numeric], old_count, previous_counts[self.is_numeric])

    def _count_slots(self, feature: Feature) -> int:
        if feature.name == self.target:
            return 0
        return len(feature.categories) if feature.categorical else 1

    def _compute_vectors(self, start: int, end: int) -> None:
        """Compute the normalized values and vectors of the cases from `start` to `end`."""
        if start >= end:
            return
        self._normalized_values[start:end] = self.normalize_values(self.cases.values[start:end])
        new_vectors = self.build_vectors(self._normalized_values[start:end], self.cases.sets)
        entry_start = int(self.vectors.starts[start])
        entry_end = entry_start + len(new_vectors.slots)
        starts = reserve_capacity(self.vectors.starts, start + 1, end + 1)
        slots = reserve_capacity(self.vectors.slots, entry_start, entry_end)
        amounts = reserve_capacity(self.vectors.amounts, entry_start, entry_end)
        starts[start : end + 1] = new_vectors.starts + entry_start
        slots[entry_start:entry_end] = new_vectors.slots
        amounts[entry_start:entry_end] = new_vectors.amounts
        self.vectors = Vectors(starts, slots, amounts)

    def _refit_scales(self, rescale_point: int, case_count: int) -> None:
        """Fit the scales to the first `rescale_point` cases, and recompute the first `case_count` vectors."""
        self._scales = Scales(self.cases.values[:rescale_point], self.is_numeric)
        self.rescale_point = rescale_point
        self._compute_vectors(0, case_count)
        step_count = case_count * (len(self.is_numeric) + len(self.slot_attributes))
        operators.rebuild_counts.select_implementation(step_count)(self.nodes, self.vectors)


def _collect_members(nodes: Nodes, concepts: IntArray) -> IntArray:
    return nodes.members[concepts][np.arange(MAX_MEMBERS) < nodes.fanout[concepts, None]]


def _iter_levels(nodes: Nodes, top: int) -> Iterator[IntArray]:
    level = np.array([top])
    while len(level):
        yield level
        members = _collect_members(nodes, level)
        level = members[members >= 0]


def is_valid_outline(outline: Outline, case_count: int) -> bool:
    """Return whether the operators could have produced `outline` for `case_count` cases."""
    if not 0 < len(outline) <= max(case_count - 1, 1):
        return False
    all_members = sorted(member for _, members in outline for member in members)
    if all_members != [*range(-case_count, 0), *range(1, len(outline))]:
        return False
    for node, (review_countdown, members) in enumerate(outline):
        if not min(case_count, 2) <= len(members) <= MAX_MEMBERS or abs(review_countdown) >= 2**31:
            return False
        if any(0 <= member <= node for member in members):
            return False
    return True
