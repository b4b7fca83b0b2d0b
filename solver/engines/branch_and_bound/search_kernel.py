"""The branch and bound kernel: find cells of a region in which several sums of trees are all positive."""

import numpy as np

from ....rules.common.jit import Kernel, register_helper
from .grid import BITS, EMPTY_FIRST, EMPTY_LAST, FIRST, LAST, WORD_SIZE, WORDS
from .nodes import KernelArray, copy_region, evaluate_node, get_lowest_bit_index, restrict_region
from .pruning import prune_trees
from .regrets import (
    TIE_BREAKER,
    apply_joint_bound,
    compute_branch_regrets,
    initialize_regrets,
    merge_regrets,
    partition_regrets,
    trace_best_paths,
)
from .workspace import (
    ARENA_END,
    ARENA_SIZE,
    BRANCH_COUNT,
    CHANGED_MASK,
    END,
    ENTRY_IS_YES,
    ENTRY_NODE,
    FRAME_COUNT,
    ORDERED_START,
    STEP_COUNT,
    TOTAL,
    UNLOADED,
    PackedSums,
    PackedTrees,
    Workspace,
)

EXHAUSTED, CERTAIN, UNCERTAIN, PAUSED, FULL = range(5)
"""The statuses of `search_cells`. `CERTAIN` and `UNCERTAIN` leave a candidate; rounding decides an uncertain one."""

_COST_WEIGHT = 0.6
"""The Lagrange multiplier of the cost limit, relative to a sum's slack. Any value gives a valid bound."""


@register_helper
def _select_candidate(workspace: Workspace, costs: KernelArray) -> float:
    """Set each feature's candidate to its cell of minimum total regret, and return the sum of their `costs`."""
    cell_ranges = workspace.cell_ranges
    cost = 0.0
    for feature in range(len(cell_ranges)):
        min_regret = np.inf
        for index in range(cell_ranges[feature, ORDERED_START], cell_ranges[feature, END]):
            cell = workspace.cells[index]
            if workspace.total_regrets[cell, TOTAL] < min_regret:
                min_regret = workspace.total_regrets[cell, TOTAL]
                workspace.candidate[feature] = cell
        cost += costs[workspace.candidate[feature]]
    return cost


@register_helper
def _remove_cells_above(missing_cells: KernelArray, region: KernelArray, values: KernelArray, max_value: float) -> int:
    """Remove from `region` the unordered and the outer ordered cells whose `values` exceed `max_value`.

    Return a bit mask of the features that lost cells, or -1 if one has none left.
    """
    changed_mask = 0
    for feature in range(len(region)):
        first = region[feature, FIRST]
        last = region[feature, LAST]
        while first <= last and values[first] > max_value:
            first += 1
        while first <= last and values[last] > max_value:
            last -= 1
        has_cells = first <= last
        has_changed = first != region[feature, FIRST] or last != region[feature, LAST]
        region[feature, FIRST] = first if has_cells else EMPTY_FIRST
        region[feature, LAST] = last if has_cells else EMPTY_LAST
        for word in range(region.shape[1] - WORDS):
            bits = region[feature, WORDS + word]
            while bits:
                if values[missing_cells[feature] + get_lowest_bit_index(bits, word)] > max_value:
                    region[feature, WORDS + word] &= ~(bits & -bits)
                    has_changed = True
                bits &= bits - 1
            has_cells |= region[feature, WORDS + word] != 0
        if not has_cells:
            return -1
        if has_changed:
            changed_mask |= BITS[feature % WORD_SIZE]
    return changed_mask


@register_helper
def _is_candidate_certain(trees: PackedTrees, sums: PackedSums, workspace: Workspace) -> bool:
    """Return whether every sum exceeds its rounding error at the candidate."""
    frame = workspace.state[FRAME_COUNT] - 1
    for sum_index in range(len(sums.offsets)):
        slack = workspace.slacks[sum_index] - 2 * sums.errors[sum_index]
        for term in range(sums.starts[sum_index], sums.starts[sum_index + 1]):
            index = workspace.roots[frame, term]
            value = workspace.maxima[frame, term]
            slack -= value
            while index >= 0:
                node = workspace.arena[index]
                is_yes = evaluate_node(node, trees.sets, trees.missing_cells, workspace.candidate[node["feature"]])
                index = node["yes"] if is_yes else node["no"]
                value = node["yes_max"] if is_yes else node["no_max"]
            slack += value
            if slack <= 0:
                return False
        if slack <= 0:
            return False
    return True


@register_helper
def _select_branch_node(
    trees: PackedTrees, workspace: Workspace, region: KernelArray, entry_count: int
) -> tuple[int, bool]:
    """Return the path node with the largest product of branch regrets, or -1, and whether `yes` has the smaller."""
    entries = workspace.path_entries
    best_index = -1
    prefers_yes = True
    best_score = 0.0
    for entry in range(entry_count):
        node = workspace.arena[entries[entry, ENTRY_NODE]]
        feature = node["feature"]
        # Scoring unordered cells is slow, so it is done only for a node at which the candidate leaves the path.
        if region[feature, LAST] == EMPTY_LAST and best_index >= 0:
            is_yes = evaluate_node(node, trees.sets, trees.missing_cells, workspace.candidate[feature])
            if is_yes == entries[entry, ENTRY_IS_YES]:
                continue
        yes_regret, no_regret = compute_branch_regrets(
            node, trees.sets, trees.missing_cells, region, workspace.total_regrets
        )
        score = (yes_regret + TIE_BREAKER) * (no_regret + TIE_BREAKER)
        if best_score < score < np.inf:
            best_index = entries[entry, ENTRY_NODE]
            prefers_yes = yes_regret <= no_regret
            best_score = score
    return best_index, prefers_yes


@register_helper
def _split_frame(trees: PackedTrees, sums: PackedSums, workspace: Workspace, index: int, prefers_yes: bool) -> None:
    """Push a frame for the preferred branch of the node at `index`, and restrict the current frame to the other."""
    frames = workspace.frames
    frame = workspace.state[FRAME_COUNT] - 1
    node = workspace.arena[index]
    frames[frame, CHANGED_MASK] |= BITS[node["feature"] % WORD_SIZE]
    frames[frame, BRANCH_COUNT] += 1
    for column in range(frames.shape[1]):
        frames[frame + 1, column] = frames[frame, column]
    for term in range(len(sums.terms)):
        workspace.roots[frame + 1, term] = workspace.roots[frame, term]
        workspace.maxima[frame + 1, term] = workspace.maxima[frame, term]
    copy_region(workspace.regions[frame], workspace.regions[frame + 1])
    restrict_region(node, not prefers_yes, trees.sets, workspace.regions[frame])
    restrict_region(node, prefers_yes, trees.sets, workspace.regions[frame + 1])
    workspace.state[FRAME_COUNT] += 1


@Kernel
def search_cells(
    trees: PackedTrees,
    sums: PackedSums,
    workspace: Workspace,
    initial_regions: KernelArray,
    costs: KernelArray,
    cost_limit: float,
    max_steps: int,
) -> int:
    """Visit up to `max_steps` frames in search of cells whose `costs` sum to less than `cost_limit`. Return a status.

    A `STEP_COUNT` of 0 in `workspace.state` starts a search in `initial_regions`. Any other value resumes it.
    """
    state = workspace.state
    frames = workspace.frames
    if not state[STEP_COUNT]:
        state[FRAME_COUNT] = 1
        frames[0, ARENA_END] = 0
        frames[0, CHANGED_MASK] = UNLOADED
        frames[0, BRANCH_COUNT] = 0
        copy_region(initial_regions[0], workspace.regions[0])
    for _ in range(max_steps):
        frame = state[FRAME_COUNT] - 1
        if frame < 0:
            break
        if frame + 2 > len(frames) or frames[frame, ARENA_END] + sums.node_count > len(workspace.arena):
            return FULL
        state[STEP_COUNT] += 1

        # Bound the sums, and remove the cells that the bounds exclude.
        region = workspace.regions[frame]
        entry_count = 0
        is_feasible = prune_trees(trees, sums, workspace, initial_regions)
        is_feasible = is_feasible and initialize_regrets(trees, workspace, region, costs, cost_limit) > 0
        for sum_index in range(len(sums.offsets)):
            if not is_feasible:
                break
            first_entry = entry_count
            entry_count = trace_best_paths(trees, sums, workspace, sum_index, entry_count)
            merge_regrets(workspace, 1.0 + 2 * TIE_BREAKER * (entry_count + 1))
            # The first frame is often the last, and rarely needs the tighter bound.
            if state[STEP_COUNT] > 1:
                partition_regrets(trees, workspace, region, first_entry, entry_count)
                is_feasible = apply_joint_bound(workspace, _COST_WEIGHT if cost_limit < np.inf else 0.0)
        changed_mask = -1
        if is_feasible:
            changed_mask = _remove_cells_above(trees.missing_cells, region, workspace.total_regrets[:, TOTAL], 1e300)
        if changed_mask < 0:
            state[FRAME_COUNT] -= 1
            continue
        frames[frame, ARENA_END] = state[ARENA_SIZE]
        frames[frame, CHANGED_MASK] = changed_mask

        # Branch before returning a candidate, so that the search can resume.
        is_affordable = _select_candidate(workspace, costs) < cost_limit
        is_certain = is_affordable and _is_candidate_certain(trees, sums, workspace)
        index, prefers_yes = _select_branch_node(trees, workspace, region, entry_count)
        if index >= 0:
            _split_frame(trees, sums, workspace, index, prefers_yes)
        elif not entry_count:
            state[FRAME_COUNT] -= 1
        if is_certain:
            return CERTAIN
        if is_affordable and not entry_count:
            return UNCERTAIN
    return PAUSED if state[FRAME_COUNT] else EXHAUSTED


# A call copies the descriptors of all the helper's arrays, which costs more than most helpers do.
search_cells.options = {"forceinline": True}


@Kernel
def trim_region(missing_cells: KernelArray, region: KernelArray, costs: KernelArray, max_cost: float) -> bool:
    """Keep the cells of `region` whose `costs` are at most `max_cost`. Return whether each feature has one left."""
    return _remove_cells_above(missing_cells, region, costs, max_cost) >= 0
