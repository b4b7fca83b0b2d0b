"""The driver of the search kernel. It checks the deadline, interleaves hill climbing, and confirms each candidate."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from ....rules import OutOfBudget
from ....rules.common.arrays import FloatArray
from ...problem import Deadline
from . import local_search, search_kernel
from .ensemble import Ensemble, SumConstraint, Term, select_kernel
from .grid import Cells, PackedRegion
from .workspace import ARENA_END, BRANCH_COUNT, FRAME_COUNT, STEP_COUNT, PackedSums, Workspace

_progress_logger = logging.getLogger("conjoin.progress")

_OPERATIONS_PER_CALL = 20_000_000
"""The approximate work of one kernel call. The deadline and Ctrl-C take effect between calls."""
_TREE_NODES_PER_MOVE = 300_000
"""Hill climbing makes one move for each time that the kernel has visited this many tree nodes."""
_PROGRESS_INTERVAL_SECONDS = 1


class BranchAndBoundSearch:
    """A reusable search for cells of `ensemble` that satisfy `constraints`, which refer to `side_count` samples."""

    def __init__(self, ensemble: Ensemble, constraints: Sequence[SumConstraint], side_count: int = 1) -> None:
        self.ensemble = ensemble
        self.sums = ensemble.pack_sums(constraints)
        self._constraints = constraints
        self._side_count = side_count
        cell_count = len(ensemble.zero_costs)
        self._operations_per_step = 100 + 30 * len(self.sums.terms) + 2 * self.sums.node_count + 3 * cell_count

    def iter_candidates(
        self,
        regions: PackedRegion,
        deadline: Deadline,
        confirm: Callable[[Cells, bool], bool],
        costs: FloatArray | None = None,
        get_cost_limit: Callable[[], float] = lambda: math.inf,
        node_limit: float = math.inf,
    ) -> Iterator[Cells]:
        """Yield confirmed cells that cost less than the limit. If any exist, at least one is yielded.

        Args:
            regions: A packed region for each sample, stacked along axis 0.
            deadline: The time limit.
            confirm: Decides a candidate, given its cells and whether all sums exceed their rounding errors there.
            costs: The cost of each cell of the grid. The default is 0.
            get_cost_limit: Returns the exclusive limit on the total cost, which may decrease during the search.
            node_limit: The maximum number of search nodes.

        Raises:
            OutOfBudget: If `deadline` expires or `node_limit` is reached.
        """
        if costs is None:
            costs = self.ensemble.zero_costs
        for cells, is_certain in self._run_kernel(self.sums, regions, deadline, costs, get_cost_limit, node_limit):
            if not confirm(cells, is_certain):
                break
            yield cells
        else:
            return
        # A rejected candidate excludes its region only if no tree at all distinguishes the region's cells.
        sums = self._sums_with_all_trees
        for cells, is_certain in self._run_kernel(sums, regions, deadline, costs, get_cost_limit, node_limit):
            if confirm(cells, is_certain):
                yield cells

    def compute_shortfalls(self, cells: Cells, region: PackedRegion) -> FloatArray:
        """Return the shortfall of every cell, if only its feature moves there from `cells`: 0 where all sums hold."""
        shortfalls = np.empty(len(self.ensemble.zero_costs))
        kernel = select_kernel(local_search.compute_shortfalls, self._operations_per_step)
        kernel(self.ensemble.trees, self.sums, cells, region, shortfalls)
        return shortfalls

    def reduce_cost(self, cells: Cells, region: PackedRegion, costs: FloatArray) -> None:
        """Move each feature of `cells`, in place, to its cheapest cell in `region` at which all sums still hold."""
        kernel = select_kernel(local_search.reduce_cost, self._operations_per_step)
        kernel(self.ensemble.trees, self.sums, cells, region, costs)

    @cached_property
    def _sums_with_all_trees(self) -> PackedSums:
        """The constraints, and one that is always true and makes the kernel branch on every leaf of every tree."""
        terms = []
        for choice, instruction in self.ensemble.sums.tables.items():
            distinct_leaves = np.arange(len(instruction.table), dtype=float)
            terms += [Term(choice, distinct_leaves, side) for side in range(self._side_count)]
        return self.ensemble.pack_sums([*self._constraints, SumConstraint(1e100, 0.0, terms)])

    def _iter_hill_climbing_moves(self, start: Cells, region: PackedRegion) -> Iterator[Cells | None]:
        """After each move from `start`, yield the cells if all sums hold there, and otherwise None."""
        rng = np.random.default_rng(0)
        cell_features = self.ensemble.grid.cell_features
        cells = start.copy()
        while True:
            shortfalls = self.compute_shortfalls(cells, region)
            best_cell = shortfalls.argmin()
            new_cells = [best_cell]
            is_local_minimum = shortfalls[best_cell] and shortfalls[best_cell] > shortfalls[cells[0]] * (1 - 1e-9)
            if is_local_minimum:
                allowed_cells = np.flatnonzero(shortfalls < np.inf)
                allowed_features = cell_features[allowed_cells]
                random_features = rng.integers(len(cells), size=2 + len(cells) // 8)
                starts = allowed_features.searchsorted(random_features)
                stops = allowed_features.searchsorted(random_features, "right")
                new_cells = allowed_cells[rng.integers(starts, stops)]
            cells[cell_features[new_cells]] = new_cells
            yield None if shortfalls[best_cell] else cells.copy()

    def _run_kernel(
        self,
        sums: PackedSums,
        regions: PackedRegion,
        deadline: Deadline,
        costs: FloatArray,
        get_cost_limit: Callable[[], float],
        node_limit: float,
    ) -> Iterator[tuple[Cells, bool]]:
        """Yield each candidate for `sums`, and whether all sums exceed their rounding errors there."""
        ensemble = self.ensemble
        kernel = search_kernel.search_cells
        next_report_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS
        moves = None
        visited_count = 0
        workspace = ensemble.workspace_pool.get_workspace(sums)
        workspace.state[STEP_COUNT] = 0
        while True:
            deadline.check()
            search_cells = kernel.select_implementation(self._operations_per_step)
            max_steps = 1
            if search_cells != kernel.run_interpreted:
                max_steps = int(min(1 + _OPERATIONS_PER_CALL // self._operations_per_step, node_limit))
            status = search_cells(ensemble.trees, sums, workspace, regions, costs, get_cost_limit(), max_steps)
            if status == search_kernel.EXHAUSTED:
                return
            if status == search_kernel.FULL:
                workspace = ensemble.workspace_pool.grow_workspace()
            elif status != search_kernel.PAUSED:
                yield workspace.candidate.copy(), status == search_kernel.CERTAIN
            elif self._side_count == 1 and get_cost_limit() == math.inf:
                # The bounds of deep trees are so loose that hill climbing often finds a witness much sooner.
                moves = moves or self._iter_hill_climbing_moves(workspace.candidate, regions[0])
                visited_count += max_steps * int(workspace.frames[0, ARENA_END])
                move_count, visited_count = divmod(visited_count, _TREE_NODES_PER_MOVE)
                yield from ((cells, True) for cells in islice(moves, move_count) if cells is not None)
            if workspace.state[STEP_COUNT] >= node_limit:
                raise OutOfBudget(f"The search reached node_limit={node_limit:g}.")
            if time.monotonic() > next_report_time:
                next_report_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS
                _log_progress(workspace)


def _log_progress(workspace: Workspace) -> None:
    """Log the number of search nodes, and an estimate of the progress in which each branch counts as a half."""
    branch_counts = workspace.frames[: workspace.state[FRAME_COUNT], BRANCH_COUNT]
    remaining_fraction = (0.5**branch_counts).sum()
    _progress_logger.info(f"{workspace.state[STEP_COUNT]:,} nodes, about {1 - remaining_fraction:.0%} of this search")
