"""Nearest-neighbour search among the known cases."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from .attributes import CategorySets
from .distances import CaseGroups, Measure, collect_candidates, compute_centroid_distances, compute_distances
from .storage import subsample_evenly
from .tree import ConceptTree

NEIGHBOUR_COUNT = 32
MAX_CASES_FOR_FULL_SCAN = 4096
"""Up to this size, a full scan is as fast as a search through the hierarchy."""
_SAMPLE_SIZE = 8192
_PROBE_COUNT = 256
_GROUP_SIZE = 128
_ROWS_PER_CHUNK = 64


class Neighbours(NamedTuple):
    """For each of `rows`, candidate `cases` and their `distances`, both of shape (row_count, candidate_count)."""

    rows: IntArray
    cases: IntArray
    distances: FloatArray

    def get_kth_distance(self, rank: int) -> FloatArray:
        """Return each row's distance to its neighbour of one-based `rank`, plus a tolerance for ties, as a column
        vector.
        """
        index = min(rank, self.distances.shape[1]) - 1
        return np.partition(self.distances, index, axis=1)[:, index, None] + 1e-9


class NeighbourFinder:
    """Search over the eligible cases of a tree. It is valid only while the tree is unchanged."""

    def __init__(self, tree: ConceptTree, is_eligible: BoolArray, measure: Measure) -> None:
        self._tree = tree
        self.measure = measure
        self.cases = np.flatnonzero(is_eligible)

    def find_neighbours(self, normalized_values: FloatArray, sets: CategorySets) -> Iterator[Neighbours]:
        """Yield the candidate neighbours of the rows of `normalized_values`, in chunks."""
        measure = self.measure._replace(pool=sets.pool)
        step_count = normalized_values.size * min(len(self.cases), MAX_CASES_FOR_FULL_SCAN)
        kernel = compute_distances.select_implementation(3 * step_count)
        for start in range(0, len(normalized_values), _ROWS_PER_CHUNK):
            chunk = normalized_values[start : start + _ROWS_PER_CHUNK]
            rows = np.arange(start, start + len(chunk))
            if len(self.cases) > MAX_CASES_FOR_FULL_SCAN:
                candidates = Neighbours(rows, *self._find_candidates(chunk, sets, measure))
                # If random probes are often as near as the candidates, the row has too little information to select
                # a concept, and the candidates are a biased sample. An even sample of all cases is used instead.
                probe_distances = kernel(chunk, self._probes, measure)
                near_probe_counts = (probe_distances <= candidates.get_kth_distance(NEIGHBOUR_COUNT)).sum(axis=1)
                is_underdetermined = near_probe_counts >= 3
                yield Neighbours._make(field[~is_underdetermined] for field in candidates)
                chunk = chunk[is_underdetermined]
                rows = rows[is_underdetermined]
            if len(rows):
                cases, columns = self._sample
                yield Neighbours(rows, np.broadcast_to(cases, (len(rows), len(cases))), kernel(chunk, columns, measure))

    def _find_candidates(
        self, normalized_values: FloatArray, sets: CategorySets, measure: Measure
    ) -> tuple[IntArray, FloatArray]:
        """Return the cases of the small concepts nearest to each row of `normalized_values`, and their distances."""
        tree = self._tree
        groups = self._groups
        weights = measure.weights[tree.slot_attributes].astype(np.float32)
        centroid_distances = compute_centroid_distances(
            tree.build_vectors(normalized_values, sets), weights, groups.centroids
        )
        return collect_candidates(
            normalized_values, tree.normalized_values, groups, centroid_distances.argsort(axis=1), measure
        )

    @cached_property
    def _groups(self) -> CaseGroups:
        centroids, group_by_case = self._tree.partition_cases(_GROUP_SIZE)
        case_groups = group_by_case[self.cases]
        starts = np.append(0, np.bincount(case_groups, minlength=len(centroids)).cumsum())
        return CaseGroups(
            centroids.T.astype(np.float32, order="C"), starts, self.cases[case_groups.argsort(stable=True)]
        )

    @cached_property
    def _sample(self) -> tuple[IntArray, FloatArray]:
        cases = subsample_evenly(self.cases, _SAMPLE_SIZE)
        return cases, self._tree.normalized_values[cases].T.copy()

    @cached_property
    def _probes(self) -> FloatArray:
        return self._tree.normalized_values[subsample_evenly(self.cases, _PROBE_COUNT)].T.copy()
