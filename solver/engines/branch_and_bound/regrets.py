"""Kernel helpers that bound sums by regrets.

The regret of a cell is how much a sum's upper bound falls if the feature is in that cell, as a fraction of the sum's
slack. A cell with a regret above 1 is excluded. Regrets also select the candidate and the node to branch on.
"""

import numpy as np

from ....rules.common.jit import register_helper
from .grid import FIRST, LAST, WORDS
from .nodes import KernelArray, Node, copy_region, get_lowest_bit_index, restrict_region
from .workspace import (
    ABOVE,
    BELOW,
    COST,
    END,
    ENTRY_IS_YES,
    ENTRY_NODE,
    ENTRY_TERM,
    FRAME_COUNT,
    ORDERED_START,
    TOTAL,
    UNORDERED_START,
    PackedSums,
    PackedTrees,
    Workspace,
)

TIE_BREAKER = 1e-9
"""Added to each regret, so that a tree's best path still counts where its leaves are tied."""


@register_helper
def initialize_regrets(
    trees: PackedTrees, workspace: Workspace, region: KernelArray, costs: KernelArray, cost_limit: float
) -> float:
    """List the cells of `region`, and set their total regrets from `costs`. Return `cost_limit` minus the minimum."""
    cells = workspace.cells
    cell_ranges = workspace.cell_ranges
    total_regrets = workspace.total_regrets
    cheapest_cells = workspace.candidate
    cell_count = 0
    cost_slack = cost_limit
    for feature in range(len(region)):
        cell_ranges[feature, ORDERED_START] = cell_count
        for cell in range(region[feature, FIRST], region[feature, LAST] + 1):
            cells[cell_count] = cell
            cell_count += 1
        cell_ranges[feature, UNORDERED_START] = cell_count
        for word in range(trees.sets.shape[1]):
            bits = region[feature, WORDS + word]
            while bits:
                cells[cell_count] = trees.missing_cells[feature] + get_lowest_bit_index(bits, word)
                cell_count += 1
                bits &= bits - 1
        cell_ranges[feature, END] = cell_count
        cheapest = cells[cell_ranges[feature, ORDERED_START]]
        if cost_limit < np.inf:
            for index in range(cell_ranges[feature, ORDERED_START], cell_count):
                if costs[cells[index]] < costs[cheapest]:
                    cheapest = cells[index]
        cheapest_cells[feature] = cheapest
        cost_slack -= costs[cheapest]
    if not cost_slack > 0:
        return cost_slack
    weight = 1.0 / cost_slack
    for feature in range(len(region)):
        cheapest = cheapest_cells[feature]
        for index in range(cell_ranges[feature, ORDERED_START], cell_ranges[feature, END]):
            cell = cells[index]
            regret = (costs[cell] - costs[cheapest]) * weight
            is_above = cheapest < cell and index < cell_ranges[feature, UNORDERED_START]
            total_regrets[cell, BELOW] = 0.0 if is_above else regret
            total_regrets[cell, ABOVE] = regret if is_above else 0.0
            total_regrets[cell, COST] = regret
            total_regrets[cell, TOTAL] = regret + 1e-13 * min(costs[cell], 1e3) if regret < 1 else np.inf
    return cost_slack


@register_helper
def _add_unordered_regrets(
    node: Node,
    is_yes: bool,
    sets: KernelArray,
    missing_cells: KernelArray,
    region: KernelArray,
    regrets: KernelArray,
    regret: float,
) -> None:
    """Add `regret` to each unordered cell of `region` that does not take the branch `is_yes` of `node`."""
    feature = node["feature"]
    for word in range(sets.shape[1]):
        other_branch = ~sets[node["set"], word] if is_yes else sets[node["set"], word]
        bits = region[feature, WORDS + word] & other_branch
        while bits:
            regrets[missing_cells[feature] + get_lowest_bit_index(bits, word), BELOW] += regret
            bits &= bits - 1


@register_helper
def trace_best_paths(
    trees: PackedTrees, sums: PackedSums, workspace: Workspace, sum_index: int, entry_count: int
) -> int:
    """Record the path to each tree's largest leaf in one sum, and the regret of each cell that leaves that path.

    The paths are appended after `entry_count` entries. Return the new number of entries.
    """
    arena = workspace.arena
    regrets = workspace.regrets
    entries = workspace.path_entries
    frame = workspace.state[FRAME_COUNT] - 1
    region = workspace.regions[frame]
    path_region = workspace.regions[frame + 1]
    weight = 1.0 / workspace.slacks[sum_index]
    copy_region(region, path_region)
    for term in range(sums.starts[sum_index], sums.starts[sum_index + 1]):
        index = workspace.roots[frame, term]
        maximum = workspace.maxima[frame, term]
        runner_up = -np.inf
        first_entry = entry_count
        while index >= 0:
            node = arena[index]
            feature = node["feature"]
            rank = node["rank"]
            is_yes = node["yes_max"] >= node["no_max"]
            runner_up = max(runner_up, node["no_max"] if is_yes else node["yes_max"])
            regret = min((maximum - runner_up) * weight, 2.0) + TIE_BREAKER
            # Only the cells that are still on the path leave it here.
            first = path_region[feature, FIRST]
            last = path_region[feature, LAST]
            if is_yes and last > rank:
                regrets[max(first, rank + 1), ABOVE] += regret
                if last < region[feature, LAST]:
                    regrets[last + 1, ABOVE] -= regret
            elif not is_yes and first <= rank:
                regrets[min(last, rank), BELOW] += regret
                if first > region[feature, FIRST]:
                    regrets[first - 1, BELOW] -= regret
            _add_unordered_regrets(node, is_yes, trees.sets, trees.missing_cells, path_region, regrets, regret)
            restrict_region(node, is_yes, trees.sets, path_region)
            entries[entry_count, ENTRY_NODE] = index
            entries[entry_count, ENTRY_IS_YES] = is_yes
            entries[entry_count, ENTRY_TERM] = term
            workspace.path_regrets[entry_count] = regret - TIE_BREAKER
            entry_count += 1
            index = node["yes"] if is_yes else node["no"]
        for entry in range(first_entry, entry_count):
            feature = arena[entries[entry, ENTRY_NODE]]["feature"]
            for column in range(region.shape[1]):
                path_region[feature, column] = region[feature, column]
    return entry_count


@register_helper
def _accumulate_increments(workspace: Workspace, feature: int) -> None:
    """Replace the regret increments of the ordered cells of `feature` by their cumulative sums."""
    regrets = workspace.regrets
    start = workspace.cell_ranges[feature, ORDERED_START]
    cell_count = workspace.cell_ranges[feature, UNORDERED_START] - start
    first = workspace.cells[start]
    last = first + cell_count - 1
    below = 0.0
    above = 0.0
    for offset in range(cell_count):
        above += regrets[first + offset, ABOVE]
        below += regrets[last - offset, BELOW]
        regrets[first + offset, ABOVE] = above
        regrets[last - offset, BELOW] = below


@register_helper
def merge_regrets(workspace: Workspace, max_regret: float) -> None:
    """Move one sum's regrets into the totals, and exclude each cell whose regret exceeds `max_regret`."""
    regrets = workspace.regrets
    total_regrets = workspace.total_regrets
    cell_ranges = workspace.cell_ranges
    for feature in range(len(cell_ranges)):
        if cell_ranges[feature, END] - cell_ranges[feature, ORDERED_START] <= 1:
            continue
        _accumulate_increments(workspace, feature)
        for index in range(cell_ranges[feature, ORDERED_START], cell_ranges[feature, END]):
            cell = workspace.cells[index]
            below = regrets[cell, BELOW]
            above = regrets[cell, ABOVE]
            regrets[cell, BELOW] = regrets[cell, ABOVE] = 0.0
            total_regrets[cell, BELOW] += below
            total_regrets[cell, ABOVE] += above
            total_regrets[cell, TOTAL] += below + above if below + above <= max_regret else np.inf


@register_helper
def compute_branch_regrets(
    node: Node, sets: KernelArray, missing_cells: KernelArray, region: KernelArray, total_regrets: KernelArray
) -> tuple[float, float]:
    """Return the minimum regret of the `yes` and the `no` branch of `node`. It is infinite outside `region`."""
    feature = node["feature"]
    rank = node["rank"]
    first = region[feature, FIRST]
    last = region[feature, LAST]
    yes_regret = total_regrets[min(rank, last), BELOW] if first <= rank else np.inf
    no_regret = total_regrets[max(rank + 1, first), ABOVE] if last > rank else np.inf
    for word in range(sets.shape[1]):
        bits = region[feature, WORDS + word]
        while bits:
            regret = total_regrets[missing_cells[feature] + get_lowest_bit_index(bits, word), BELOW]
            if bits & -bits & sets[node["set"], word]:
                yes_regret = min(yes_regret, regret)
            else:
                no_regret = min(no_regret, regret)
            bits &= bits - 1
    return abs(yes_regret), abs(no_regret)


@register_helper
def partition_regrets(
    trees: PackedTrees, workspace: Workspace, region: KernelArray, first_entry: int, entry_count: int
) -> None:
    """Partition each tree's regret among the nodes of its best path, so that regrets of different features add up.

    The portions from a node downward must not exceed its regret. A portion tightens the bound only as far as other
    trees prefer the opposite branch.
    """
    regrets = workspace.regrets
    entries = workspace.path_entries
    term = -1
    assigned = 0.0
    for entry in range(entry_count - 1, first_entry - 1, -1):
        if entries[entry, ENTRY_TERM] != term:
            term = entries[entry, ENTRY_TERM]
            assigned = 0.0
        regret = workspace.path_regrets[entry]
        if regret <= assigned:
            continue
        node = workspace.arena[entries[entry, ENTRY_NODE]]
        is_yes = entries[entry, ENTRY_IS_YES]
        feature = node["feature"]
        rank = node["rank"]
        yes_regret, no_regret = compute_branch_regrets(
            node, trees.sets, trees.missing_cells, region, workspace.total_regrets
        )
        opposition = yes_regret / (no_regret + TIE_BREAKER) if is_yes else no_regret / (yes_regret + TIE_BREAKER)
        portion = min(regret - assigned, 1.5 * opposition * regret)
        assigned += portion
        if is_yes and region[feature, LAST] > rank:
            regrets[max(rank + 1, region[feature, FIRST]), ABOVE] += portion
        elif not is_yes and region[feature, FIRST] <= rank:
            regrets[min(rank, region[feature, LAST]), BELOW] += portion
        _add_unordered_regrets(node, is_yes, trees.sets, trees.missing_cells, region, regrets, portion)


@register_helper
def apply_joint_bound(workspace: Workspace, cost_weight: float) -> bool:
    """Return whether the features' minimum regrets leave any slack, and exclude each cell that would exceed it.

    The regrets are those of `partition_regrets`, plus the costs times the Lagrange multiplier `cost_weight`.
    """
    regrets = workspace.regrets
    total_regrets = workspace.total_regrets
    cell_ranges = workspace.cell_ranges
    slack = 1.000001 + cost_weight
    for feature in range(len(cell_ranges)):
        if cell_ranges[feature, END] - cell_ranges[feature, ORDERED_START] <= 1:
            continue
        _accumulate_increments(workspace, feature)
        min_regret = np.inf
        for index in range(cell_ranges[feature, ORDERED_START], cell_ranges[feature, END]):
            cell = workspace.cells[index]
            regrets[cell, BELOW] += regrets[cell, ABOVE] + cost_weight * total_regrets[cell, COST]
            min_regret = min(min_regret, regrets[cell, BELOW]) if total_regrets[cell, TOTAL] < np.inf else min_regret
        workspace.min_regrets[feature] = min_regret
        slack -= min_regret
    for feature in range(len(cell_ranges)):
        if cell_ranges[feature, END] - cell_ranges[feature, ORDERED_START] <= 1:
            continue
        for index in range(cell_ranges[feature, ORDERED_START], cell_ranges[feature, END]):
            cell = workspace.cells[index]
            is_excluded = regrets[cell, BELOW] - workspace.min_regrets[feature] > slack
            total_regrets[cell, TOTAL] += np.inf if is_excluded else 0.0
            regrets[cell, BELOW] = regrets[cell, ABOVE] = 0.0
    return slack > 0
