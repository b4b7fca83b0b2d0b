"""Kernels that move one feature of a sample at a time, and evaluate sums of trees in each of its other cells.

A sample's shortfall is 0 if all sums exceed their rounding errors. Otherwise it is the total of their deficits, each
relative to its sum's scale.
"""

import numpy as np

from ....rules.common.jit import Kernel, register_helper, register_inline_helper
from .grid import BITS, FIRST, LAST, WORD_SIZE, WORDS
from .nodes import KernelArray, evaluate_node
from .workspace import LEAF_OFFSET, ROOT, PackedSums, PackedTrees

_ALL_FEATURES: KernelArray = np.int64(-1)
"""A mask with every feature's bit. For the literal -1, Numba would compile a helper a second time."""


@register_inline_helper
def _evaluate_terms(
    trees: PackedTrees,
    sums: PackedSums,
    cells: KernelArray,
    changed_mask: int,
    values: KernelArray,
    path_masks: KernelArray,
) -> None:
    """Update `values` and `path_masks`, the features on each term's path, for the terms that `changed_mask` affects."""
    for term in range(len(values)):
        if changed_mask == _ALL_FEATURES or path_masks[term] & changed_mask:
            index = sums.terms[term, ROOT]
            path_mask = 0
            while index >= 0:
                node = trees.nodes[index]
                path_mask |= BITS[node["feature"] % WORD_SIZE]
                is_yes = evaluate_node(node, trees.sets, trees.missing_cells, cells[node["feature"]])
                index = node["yes"] if is_yes else node["no"]
            values[term] = sums.leaves[sums.terms[term, LEAF_OFFSET] + ~index]
            path_masks[term] = path_mask


@register_inline_helper
def _add_term_increments(
    trees: PackedTrees,
    sums: PackedSums,
    term: int,
    cells: KernelArray,
    feature: int,
    start: int,
    increments: KernelArray,
) -> None:
    """Add to `increments` the changes in the value of `term` as `feature` moves through the cells from `start`."""
    missing_cell = trees.missing_cells[feature]
    stop = start + len(increments) - 1
    cell = start
    # Each descent after the first can begin at the highest node that tests `feature`.
    first_fork = sums.terms[term, ROOT]
    while cell < stop:
        index = first_fork
        last_equal_cell = stop - 1
        has_forked = False
        while index >= 0:
            node = trees.nodes[index]
            is_fork = node["feature"] == feature
            is_yes = evaluate_node(node, trees.sets, trees.missing_cells, cell if is_fork else cells[node["feature"]])
            if is_fork:
                if not has_forked:
                    first_fork = index
                    has_forked = True
                if cell >= missing_cell:
                    last_equal_cell = cell
                else:
                    last_equal_cell = min(last_equal_cell, node["rank"] if is_yes else missing_cell - 1)
            index = node["yes"] if is_yes else node["no"]
        value = sums.leaves[sums.terms[term, LEAF_OFFSET] + ~index]
        increments[cell - start] += value
        increments[last_equal_cell + 1 - start] -= value
        cell = last_equal_cell + 1


@register_helper
def _sweep_feature(
    trees: PackedTrees,
    sums: PackedSums,
    cells: KernelArray,
    feature: int,
    start: int,
    stop: int,
    values: KernelArray,
    path_masks: KernelArray,
    shortfalls: KernelArray,
) -> None:
    """Set `shortfalls[start:stop]`, for `feature` in each of those cells and the other features in `cells`."""
    increments = np.empty(stop - start + 1)
    for cell in range(start, stop):
        shortfalls[cell] = 0.0
    for sum_index in range(len(sums.offsets)):
        total = sums.offsets[sum_index] - sums.errors[sum_index]
        for index in range(len(increments)):
            increments[index] = 0.0
        for term in range(sums.starts[sum_index], sums.starts[sum_index + 1]):
            if path_masks[term] & BITS[feature % WORD_SIZE]:
                _add_term_increments(trees, sums, term, cells, feature, start, increments)
            else:
                total += values[term]
        for cell in range(start, stop):
            total += increments[cell - start]
            shortfalls[cell] += 0.0 if total > 0 else 1e-300 - total / sums.scales[sum_index]


@register_inline_helper
def _contains_cell(trees: PackedTrees, region: KernelArray, feature: int, cell: int) -> bool:
    bit = cell - trees.missing_cells[feature]
    if bit < 0:
        return region[feature, FIRST] <= cell <= region[feature, LAST]
    return region[feature, WORDS + bit // WORD_SIZE] & BITS[bit % WORD_SIZE] != 0


@Kernel
def compute_shortfalls(
    trees: PackedTrees, sums: PackedSums, cells: KernelArray, region: KernelArray, shortfalls: KernelArray
) -> None:
    """Set `shortfalls` for every cell, if only its feature moves there from `cells`. Outside `region` it is inf."""
    values = np.empty(len(sums.terms))
    path_masks = np.empty(len(sums.terms), np.int64)
    _evaluate_terms(trees, sums, cells, _ALL_FEATURES, values, path_masks)
    for feature in range(len(cells)):
        missing_cell = trees.missing_cells[feature]
        start = min(region[feature, FIRST], missing_cell)
        stop = trees.first_cells[feature + 1]
        if stop == missing_cell + 1 and not region[feature, WORDS]:
            stop = region[feature, LAST] + 1
        _sweep_feature(trees, sums, cells, feature, start, stop, values, path_masks, shortfalls)
        for cell in range(trees.first_cells[feature], trees.first_cells[feature + 1]):
            if not _contains_cell(trees, region, feature, cell):
                shortfalls[cell] = np.inf


@Kernel
def reduce_cost(
    trees: PackedTrees, sums: PackedSums, cells: KernelArray, region: KernelArray, costs: KernelArray
) -> None:
    """Move each feature of `cells` to its cheapest cell in `region` with no shortfall, by descending saving."""
    values = np.empty(len(sums.terms))
    path_masks = np.empty(len(sums.terms), np.int64)
    shortfalls = np.empty(len(costs))
    savings = np.empty(len(cells))
    cheaper_ranges = np.empty((len(cells), 2), np.int64)
    for feature in range(len(cells)):
        savings[feature] = 0.0
        for cell in range(trees.first_cells[feature], trees.first_cells[feature + 1]):
            if costs[cell] < costs[cells[feature]] and _contains_cell(trees, region, feature, cell):
                if not savings[feature]:
                    cheaper_ranges[feature, 0] = cell
                cheaper_ranges[feature, 1] = cell + 1
                savings[feature] = max(savings[feature], costs[cells[feature]] - costs[cell])
    changed_mask = _ALL_FEATURES
    for _ in range(len(cells)):
        feature = 0
        for other_feature in range(len(cells)):
            if savings[other_feature] > savings[feature]:
                feature = other_feature
        if not savings[feature]:
            return
        savings[feature] = 0.0
        start = cheaper_ranges[feature, 0]
        stop = cheaper_ranges[feature, 1]
        _evaluate_terms(trees, sums, cells, changed_mask, values, path_masks)
        _sweep_feature(trees, sums, cells, feature, start, stop, values, path_masks, shortfalls)
        changed_mask = 0
        for cell in range(start, stop):
            is_improvement = not shortfalls[cell] and costs[cell] < costs[cells[feature]]
            if is_improvement and _contains_cell(trees, region, feature, cell):
                cells[feature] = cell
                changed_mask = BITS[feature % WORD_SIZE]
