"""Values that are computed from a tree on demand, and cached until it changes."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...rules import ConjoinError
from ...rules.common.arrays import FloatArray
from .attribute_weights import build_uniform_measure, learn_measure
from .attributes import CategorySets
from .descriptions import ROOT_NAME, ConceptDescriber, list_named_children
from .distances import Measure
from .neighbours import NeighbourFinder
from .operators import ROOT
from .storage import concatenate_ranges, subsample_evenly
from .tree import ConceptTree
from .voting import Voter

_ISOLATION_NEIGHBOUR_COUNT = 5
_REFERENCE_SAMPLE_SIZE = 500

type Measures = dict[int, tuple[tuple[int, int, int], Measure]]
"""For each attribute, the cache key and the value of its latest measure."""


class TreeCache:
    def __init__(self, tree: ConceptTree, measures: Measures) -> None:
        self._tree = tree
        self._measures = measures
        self._voters: dict[int, Voter] = {}

    def get_voter(self, attribute_index: int) -> Voter:
        if attribute_index not in self._voters:
            self._voters[attribute_index] = Voter(self._tree, attribute_index, self._get_measure(attribute_index))
        return self._voters[attribute_index]

    @cached_property
    def uniform_measure(self) -> Measure:
        return build_uniform_measure(self._tree, np.arange(self._tree.cases.count))

    @cached_property
    def finder(self) -> NeighbourFinder:
        return NeighbourFinder(self._tree, np.ones(self._tree.cases.count, np.bool_), self.uniform_measure)

    @cached_property
    def describer(self) -> ConceptDescriber:
        return ConceptDescriber(self._tree, self.uniform_measure)

    def list_concepts(self, depth: int, name: str = ROOT_NAME, node: int = ROOT) -> list[tuple[str, int, bool]]:
        """Return the name, node and leaf status of each concept down to `depth` below `node`, in pre-order."""
        children = list_named_children(self._tree, name, node) if depth else []
        concepts = [(name, node, not children)]
        for child_name, child in children:
            concepts += self.list_concepts(depth - 1, child_name, child)
        return concepts

    def get_cluster_names(self, level: int) -> NDArray[np.object_]:
        names = np.empty(self._tree.cases.count, object)
        for name, node, is_leaf in self.list_concepts(level):
            if is_leaf:
                names[self._tree.get_cases(node)] = name
        return names

    def assign_clusters(self, level: int, normalized_values: FloatArray, sets: CategorySets) -> NDArray[np.object_]:
        """Return each row's concept name at `level`, descending to the nearest centroid over the attributes that it
        has.
        """
        tree = self._tree
        names = np.empty(len(normalized_values), object)
        starts, slots, amounts = tree.build_vectors(normalized_values, sets)
        queue = [(level, ROOT_NAME, ROOT, np.arange(len(normalized_values)))]
        for depth, name, node, rows in queue:
            names[rows] = name
            if depth and len(rows) and (children := list_named_children(tree, name, node)):
                lengths = starts[rows + 1] - starts[rows]
                entries = concatenate_ranges(starts[rows], lengths)
                row_indices = np.repeat(np.arange(len(rows)), lengths)
                centroids = np.array([tree.compute_centroid(child) for _, child in children])
                has_attribute = np.zeros((len(rows), len(tree.is_numeric)))
                has_attribute[row_indices, tree.slot_attributes[slots[entries]]] = 1
                distances = [
                    has_attribute @ np.bincount(tree.slot_attributes, centroid**2, has_attribute.shape[1])
                    - 2 * np.bincount(row_indices, amounts[entries] * centroid[slots[entries]], len(rows))
                    for centroid in centroids
                ]
                nearest_children = np.argmin(distances, axis=0)
                queue += [
                    (depth - 1, *child, rows[nearest_children == child_index])
                    for child_index, child in enumerate(children)
                ]
        return names

    def compute_unusualness(self, normalized_values: FloatArray, sets: CategorySets, known: bool) -> FloatArray:
        """Return the fraction of known cases less isolated than each row. If `known`, the rows are themselves cases."""
        distinct, counts = np.unique(self._reference_isolation, return_counts=True)
        fractions_below = np.append(counts.cumsum() - counts, counts.sum()) / counts.sum()
        return np.interp(
            self._compute_isolation(normalized_values, sets, known), np.append(distinct, 1 + 1e-9), fractions_below
        )

    @cached_property
    def _reference_isolation(self) -> FloatArray:
        return self._compute_isolation(
            subsample_evenly(self._tree.normalized_values, _REFERENCE_SAMPLE_SIZE), self._tree.cases.sets, known=True
        )

    def _compute_isolation(self, normalized_values: FloatArray, sets: CategorySets, known: bool) -> FloatArray:
        """Return each row's mean contrast with its nearest cases.

        If `known`, the nearest is the row itself, and is skipped.
        """
        isolation = np.zeros(len(normalized_values))
        for rows, _, distances in self.finder.find_neighbours(normalized_values, sets):
            nearest = np.sort(distances, axis=1)[:, int(known) : int(known) + _ISOLATION_NEIGHBOUR_COUNT]
            isolation[rows] = nearest.sum(axis=1) / max(nearest.shape[1], 1)
        return isolation / np.maximum(~np.isnan(normalized_values) @ self.uniform_measure.weights, 1)

    def _get_measure(self, attribute_index: int) -> Measure:
        """Return the measure for `attribute_index`, which is relearned only if its cache key has changed."""
        tree = self._tree
        cases = np.flatnonzero(~np.isnan(tree.cases.values[:, attribute_index]))
        if not len(cases):
            raise ConjoinError(f"No case has a value for {tree.cases.names[attribute_index]!r} yet. Add some that do.")
        # Omitting the last few percent avoids relearning the weights after every new case.
        step = 2 ** max(len(cases).bit_length() - 5, 0)
        key = len(cases) // step * step, tree.rescale_point, len(tree.is_numeric)
        cached = self._measures.get(attribute_index)
        if cached is None or cached[0] != key or not np.array_equal(cached[1].is_numeric, tree.is_numeric):
            cached = self._measures[attribute_index] = key, learn_measure(tree, attribute_index, cases[: key[0]])
        return cached[1]
