"""Constraints on two samples that differ in one feature only, by pairing each tree with itself.

The feature is fixed to one cell for each sample. Most of a tree treats the two alike, and cancels.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from ....rules.common.arrays import BoolArray, FloatArray, IntArray
from ..lp.affine import Affine, Choice
from .ensemble import Ensemble, SumConstraint, Term
from .grid import BITS, WORD_SIZE

type Fork = tuple[IntArray, IntArray]
"""Below a node that separates the two samples: the leaves that the first can reach, and those of the second."""


class TreePairing:
    """Finds the nodes of `ensemble` that separate two cells of the feature at `feature_index`."""

    def __init__(self, ensemble: Ensemble, feature_index: int) -> None:
        self.ensemble = ensemble
        self.feature_index = feature_index
        self._node_indices = ensemble.nodes_by_feature[feature_index]
        nodes = ensemble.trees.nodes[self._node_indices]
        self.ranks = nodes["rank"].copy()
        self._set_indices = nodes["set"].copy()
        self._choices = list(ensemble.node_offsets)
        self._tree_indices = np.searchsorted(list(ensemble.node_offsets.values()), self._node_indices, "right") - 1
        self._get_leaves = cache(self._collect_leaves)
        self._get_children = cache(self._list_children)

    def find_forks(self, first_cell: int, second_cell: int) -> dict[Choice, list[Fork]]:
        """Return the forks of each tree that may separate `first_cell` from `second_cell`, the lower forks first."""
        first_is_yes = self._evaluate_nodes(first_cell)
        forks: dict[Choice, list[Fork]] = defaultdict(list)
        for index in np.flatnonzero(first_is_yes != self._evaluate_nodes(second_cell)).tolist():
            choice = self._choices[self._tree_indices[index]]
            if choice in self.ensemble.shared_choices:
                all_leaves = np.arange(len(choice.literals))
                forks[choice] = [(all_leaves, all_leaves)]
                continue
            node = self._node_indices[index] - self.ensemble.node_offsets[choice]
            yes_leaves, no_leaves = (self._get_leaves(choice, child) for child in self._get_children(choice)[node])
            forks[choice].append((yes_leaves, no_leaves) if first_is_yes[index] else (no_leaves, yes_leaves))
        for tree_forks in forks.values():
            tree_forks.sort(key=lambda fork: len(fork[0]) + len(fork[1]))
        return dict(forks)

    def _evaluate_nodes(self, cell: int) -> BoolArray:
        """Return, for each node that tests the feature, whether `cell` goes to its `yes` branch."""
        bit = cell - self.ensemble.grid.missing_cells[self.feature_index]
        if bit < 0:
            return self.ranks >= cell
        return self.ensemble.trees.sets[self._set_indices, bit // WORD_SIZE] & BITS[bit % WORD_SIZE] != 0

    def _list_children(self, choice: Choice) -> list[list[int]]:
        diagram = self.ensemble.diagrams[choice]
        return np.column_stack([diagram.yes, diagram.no]).tolist()

    def _collect_leaves(self, choice: Choice, root: int) -> IntArray:
        """Return the leaves of the subtree at `root`."""
        children = self._get_children(choice)
        queue = [root]
        for node in queue:
            if node >= 0:
                queue += children[node]
        return np.array([~node for node in queue if node < 0], np.intp)


def build_difference_sum(value: Affine, forks: dict[Choice, list[Fork]], offset: float, error: float) -> SumConstraint:
    """Return the constraint that the tables of `value` for the first sample, minus the second, exceed `-offset`."""
    terms = []
    for choice, table, baseline in _iter_baselines(value, forks):
        terms += [Term(choice, table - baseline, side=0), Term(choice, baseline - table, side=1)]
    return SumConstraint(offset, error, terms)


def build_any_tree_greater(value: Affine, forks: dict[Choice, list[Fork]]) -> SumConstraint:
    """Return the constraint that some tree of `value` may be larger for the first sample than for the second.

    Rounding never reverses an order, so the sum can be larger only if one of its terms is.
    """
    terms = []
    for choice, table, baseline in _iter_baselines(value, forks):
        is_lower = np.zeros(len(table))
        for _, second_leaves in forks[choice]:
            is_lower[second_leaves] = baseline[second_leaves] > table[second_leaves]
        if is_lower.any():
            terms.append(Term(choice, is_lower, side=1))
    return SumConstraint(-0.5, 0.0, terms)


def build_any_tree_differs(forks: dict[Choice, list[Fork]]) -> SumConstraint:
    """Return the constraint that the samples reach one of `forks`."""
    terms = []
    for choice, tree_forks in forks.items():
        is_below_fork = np.zeros(len(choice.literals))
        is_below_fork[np.concatenate([first_leaves for first_leaves, _ in tree_forks])] = 1.0
        terms.append(Term(choice, is_below_fork, side=0))
    return SumConstraint(-0.5, 0.0, terms)


def _iter_baselines(value: Affine, forks: dict[Choice, list[Fork]]) -> Iterator[tuple[Choice, FloatArray, FloatArray]]:
    """Yield each tree of `value` that has `forks`, its table, and a baseline table that is equal for both samples.

    Below a fork, the baseline is the largest leaf that the first sample can reach.
    """
    for choice, tree_forks in forks.items():
        table = value.tables.get(choice)
        if table is None:
            continue
        baseline = table.copy()
        for first_leaves, second_leaves in tree_forks:
            baseline[first_leaves] = baseline[second_leaves] = table[first_leaves].max()
        yield choice, table, baseline
