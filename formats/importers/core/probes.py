"""Probes: synthetic encoded rows that exercise a model's conditions, including unseen categories."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas

from ....rules import Feature
from ....rules.common.arrays import BoolArray, FloatArray, IntArray
from ....rules.ir.decision_diagram import DecisionDiagram

_MAX_MAGNITUDE = 1e30
"""A source that casts to float32 raises on a number that overflows it."""
_VALUES_PER_BATCH = 1 << 21
_MAX_SAMPLED_THRESHOLDS = 20_000


class ProbeGenerator:
    """Generates probes for `trees`, whose nodes are numbered consecutively across all trees."""

    def __init__(
        self,
        features: Sequence[Feature],
        trees: Sequence[DecisionDiagram],
        training_rows: FloatArray | None,
        random_row_count: int,
    ) -> None:
        self._features = features
        self._accepts_missing = np.array([not feature.rejects_blank for feature in features])
        self._tree_offsets = np.cumsum([0, *(len(tree.slot) for tree in trees)])
        self._roots = np.array([tree.root for tree in trees], np.intp)
        self._slots = _concatenate_arrays([tree.slot for tree in trees], np.int32)
        self._true_children = _concatenate_arrays([tree.yes for tree in trees], np.int32)
        self._false_children = _concatenate_arrays([tree.no for tree in trees], np.int32)
        self._bounds = _concatenate_arrays([tree.bound for tree in trees], np.float64)
        self._results_if_missing = _concatenate_arrays([tree.result_if_missing for tree in trees], bool)

        set_indices: dict[tuple[int, frozenset[int]], int] = {}
        self._set_indices = np.full(len(self._slots), -1, np.int32)
        """For each node, the index of its category set, or -1 if it has a threshold."""
        for tree, offset in zip(trees, self._tree_offsets, strict=False):
            nodes = offset + np.fromiter(tree.sets, np.intp)
            keys = zip(self._slots[nodes].tolist(), tree.sets.values(), strict=True)
            self._set_indices[nodes] = [set_indices.setdefault(key, len(set_indices)) for key in keys]
        masks = [np.isin(np.arange(len(features[slot].categories) + 1), list(codes)) for slot, codes in set_indices]
        self._set_masks = _concatenate_arrays(masks, bool)
        self._set_offsets = np.cumsum([0, *map(len, masks)])
        examples = [_choose_set_examples(features[slot], codes) for slot, codes in set_indices]
        self._set_examples = np.array(examples, float).reshape(-1, 2)

        self.random_rows = self._generate_random_rows(training_rows, random_row_count)
        """Random combinations of training values, thresholds, missing values and unseen categories."""

    def mask_distinct_nodes(self) -> BoolArray:
        """Return which nodes have a condition that no earlier node has. A hash collision only loses a probe."""
        operands = np.where(self._set_indices < 0, self._bounds.view(np.int64), self._set_indices)
        hashes = operands * 31 + self._slots * np.int64(0x3779B97F4A7C15)
        return ~pandas.Index(hashes).duplicated()

    def iter_batches(self, node_mask: BoolArray) -> Iterator[tuple[FloatArray, IntArray]]:
        """Yield probes and their tree indices. Each node in `node_mask` is reached by a probe on each of its sides."""
        batch_indices = self._tree_offsets[:-1] * len(self._features) // _VALUES_PER_BATCH
        batch_starts = np.flatnonzero(np.diff(batch_indices)) + 1
        for tree_indices in np.split(np.arange(len(batch_indices)), batch_starts):
            yield self._traverse_trees(tree_indices[self._roots[tree_indices] >= 0], node_mask)

    def _traverse_trees(self, tree_indices: IntArray, node_mask: BoolArray) -> tuple[FloatArray, IntArray]:
        """Visit `tree_indices` level by level. A node's probes reach its children, so one value changes per level."""
        nodes = self._tree_offsets[tree_indices] + self._roots[tree_indices]
        rows = self.random_rows.T[tree_indices % self.random_rows.shape[1]]
        probes = [rows[:0]]
        probe_trees = [tree_indices[:0]]
        visiting_edges = np.full(len(node_mask), -1, np.int32)
        while len(nodes):
            row_indices = np.arange(len(nodes))
            slots = self._slots[nodes]
            is_selected = node_mask[nodes]
            row_pairs = np.stack([rows, rows])
            row_pairs[:, row_indices, slots] = self._choose_branch_values(nodes, rows[row_indices, slots])
            probes += [*row_pairs[:, is_selected]]
            probe_trees += [tree_indices[is_selected]] * 2

            children = np.concatenate([self._true_children[nodes], self._false_children[nodes]])
            tree_indices = np.tile(tree_indices, 2)
            edges = np.flatnonzero(children >= 0)
            nodes = children[edges] + self._tree_offsets[tree_indices[edges]]
            # If several edges lead to one node, only one row continues.
            is_unvisited = visiting_edges[nodes] < 0
            visiting_edges[nodes] = edges
            continues = is_unvisited & (visiting_edges[nodes] == edges)
            nodes = nodes[continues]
            rows = row_pairs.reshape(2 * len(rows), -1)[edges[continues]]
            tree_indices = tree_indices[edges[continues]]
        return np.concatenate(probes).T, np.concatenate(probe_trees)

    def _choose_branch_values(self, nodes: IntArray, values: FloatArray) -> FloatArray:
        """Return a passing and a failing value for each of `nodes`. A category in `values` is kept on its own side."""
        bounds = self._bounds[nodes]
        non_missing = np.nan_to_num(values)
        missing = np.where(self._accepts_missing[self._slots[nodes]], np.nan, values)
        has_finite_bound = np.abs(bounds) < _MAX_MAGNITUDE
        branch_values = np.where(has_finite_bound, [bounds, np.nextafter(bounds, np.inf)], [non_missing, missing])

        is_categorical = self._set_indices[nodes] >= 0
        nodes = nodes[is_categorical]
        codes = values[is_categorical]
        set_indices = self._set_indices[nodes]
        is_in_set = self._set_masks[self._set_offsets[set_indices] + np.nan_to_num(codes).astype(np.intp)]
        passes = np.where(np.isnan(codes), self._results_if_missing[nodes], is_in_set)
        branch_values[:, is_categorical] = np.where([passes, ~passes], codes, self._set_examples[set_indices].T)
        return branch_values

    def _generate_random_rows(self, training_rows: FloatArray | None, row_count: int) -> FloatArray:
        random = np.random.default_rng(0)
        stride = len(self._slots) // _MAX_SAMPLED_THRESHOLDS + 1
        slots = self._slots[::stride]
        bounds = self._bounds[::stride]
        rows = np.empty((len(self._features), row_count))
        for slot, (values, feature) in enumerate(zip(rows, self._features, strict=True)):
            if feature.categorical:
                special_values = _list_accepted_codes(feature)
            else:
                feature_bounds = bounds[(slots == slot) & (np.abs(bounds) < _MAX_MAGNITUDE)]
                special_values = np.concatenate([feature_bounds, np.nextafter(feature_bounds, np.inf)])
            if training_rows is None:
                values[:] = random.normal(size=row_count) * 10.0 ** random.integers(-1, 3, row_count)
            else:
                values[:] = random.choice(training_rows[slot], row_count)
            if len(special_values):
                is_special = random.random(row_count) < (1.0 if training_rows is None else 0.5)
                values[is_special] = random.choice(special_values, is_special.sum())
            if not feature.rejects_blank:
                values[random.random(row_count) < 0.1] = np.nan
        return rows


def _concatenate_arrays(arrays: Sequence[Any], dtype: type) -> Any:
    """Concatenate `arrays`. If there are none, return an empty array of `dtype`."""
    return np.concatenate([np.zeros(0, dtype), *arrays])


def _choose_set_examples(feature: Feature, codes: frozenset[int]) -> tuple[float, float]:
    """Return an accepted code of `feature` that is in `codes`, and one that is not, as far as they exist."""
    accepted_codes = _list_accepted_codes(feature)
    member = next((code for code in accepted_codes if code in codes), accepted_codes[-1])
    non_member = next((code for code in accepted_codes if code not in codes), accepted_codes[-1])
    return member, non_member


def _list_accepted_codes(feature: Feature) -> list[float]:
    """Return the category codes of `feature`, with the unseen code and NaN if the source accepts them."""
    codes: list[float] = list(range(len(feature.categories)))
    if not feature.rejects_unseen:
        codes.append(len(feature.categories))
    if not feature.rejects_blank:
        codes.append(np.nan)
    return codes
