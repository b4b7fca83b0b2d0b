"""The arrays that the search kernel reads, and those that hold its state.

A frame of the search is a packed region with the trees pruned to it. Frames share the subtrees that they agree on.
"""

import threading
from typing import NamedTuple

import numpy as np

from .grid import WORDS
from .nodes import NODE, KernelArray

ROOT, LEAF_OFFSET, SIDE = range(3)
"""The columns of `PackedSums.terms`."""
FRAME_COUNT, ARENA_SIZE, STAMP, STEP_COUNT = range(4)
"""The indices of `Workspace.state`."""
ARENA_END, CHANGED_MASK, BRANCH_COUNT = range(3)
"""The columns of `Workspace.frames`."""
UNLOADED = -1
"""As `CHANGED_MASK`: the frame has no trees yet."""
ORDERED_START, UNORDERED_START, END = range(3)
"""The columns of `Workspace.cell_ranges`."""
ENTRY_NODE, ENTRY_IS_YES, ENTRY_TERM = range(3)
"""The columns of `Workspace.path_entries`."""
BELOW, ABOVE, COST, TOTAL = range(4)
"""The columns of `Workspace.total_regrets`. `Workspace.regrets` has the first two."""


class PackedTrees(NamedTuple):
    """The nodes of all trees of an ensemble, with their grid's layout."""

    nodes: KernelArray
    sets: KernelArray
    missing_cells: KernelArray
    """Each feature's first unordered cell."""
    first_cells: KernelArray
    """Each feature's first cell, and then the number of cells."""
    has_shared_nodes: bool
    max_depth: int
    """An upper bound on the number of nodes on a path."""


class PackedSums(NamedTuple):
    """Sum k is `offsets[k]` plus the terms from `starts[k]` to `starts[k + 1]`, to within `errors[k]`."""

    terms: KernelArray
    """For each term: its root, the start of its values in `leaves`, and the index of its initial region."""
    leaves: KernelArray
    starts: KernelArray
    offsets: KernelArray
    errors: KernelArray
    scales: KernelArray
    """A bound on the magnitude of each sum's terms."""
    node_count: int


class Workspace(NamedTuple):
    """The complete state of a search, so that it can be paused."""

    state: KernelArray
    arena: KernelArray
    """The nodes of the pruned trees of all frames."""
    copies: KernelArray
    """For each shared node: the stamp of the last pass that visited it, and its pruned copy."""
    frames: KernelArray
    regions: KernelArray
    roots: KernelArray
    """For each frame, the root of each term."""
    maxima: KernelArray
    """For each frame, the largest reachable leaf of each term."""
    stack: KernelArray
    """The path while a tree is pruned: each node, whether its yes branch is done, and that branch's pruned root."""
    stack_maxima: KernelArray
    cells: KernelArray
    """The cells of the current region."""
    cell_ranges: KernelArray
    """For each feature, the ranges of its ordered and its unordered cells in `cells`."""
    path_entries: KernelArray
    """The nodes on the paths to the trees' largest leaves, each with the branch that is taken and its term."""
    path_regrets: KernelArray
    """For each entry: what its tree loses, as a fraction of the sum's slack, if a sample has left the path by then."""
    regrets: KernelArray
    """For one sum: the increment of the regret at each cell, in descending and in ascending direction."""
    total_regrets: KernelArray
    """Over all sums: the regret of a cell or lower, that of the cell or higher, its cost, and their total.

    The total is infinite for an excluded cell.
    """
    slacks: KernelArray
    """The upper bound of each sum."""
    min_regrets: KernelArray
    candidate: KernelArray


class WorkspaceCapacity(NamedTuple):
    """The sizes of the arrays of a `Workspace`."""

    sum_count: int = 0
    term_count: int = 0
    entry_count: int = 0
    frame_count: int = 64
    arena_size: int = 1000

    def allocate_workspace(self, trees: PackedTrees) -> Workspace:
        """Return a new workspace of this capacity for `trees`."""
        feature_count = len(trees.missing_cells)
        cell_count = int(trees.first_cells[-1])
        copy_count = max(self.arena_size, len(trees.nodes)) if trees.has_shared_nodes else 0
        return Workspace(
            state=np.zeros(4, np.int64),
            arena=np.empty(self.arena_size, NODE),
            copies=np.full((copy_count, 2), -1),
            frames=np.empty((self.frame_count, 3), np.int64),
            regions=np.empty((self.frame_count, feature_count, WORDS + trees.sets.shape[1]), np.int64),
            roots=np.empty((self.frame_count, self.term_count), np.int64),
            maxima=np.empty((self.frame_count, self.term_count)),
            stack=np.empty((trees.max_depth, 3), np.int64),
            stack_maxima=np.empty(trees.max_depth),
            cells=np.empty(cell_count, np.int64),
            cell_ranges=np.empty((feature_count, 3), np.int64),
            path_entries=np.empty((self.entry_count, 3), np.int64),
            path_regrets=np.empty(self.entry_count),
            regrets=np.zeros((cell_count, 2)),
            total_regrets=np.empty((cell_count, 4)),
            slacks=np.empty(self.sum_count),
            min_regrets=np.empty(feature_count),
            candidate=np.empty(feature_count, np.int64),
        )


class WorkspacePool(threading.local):
    """One workspace per thread, reused for all its searches of `trees`."""

    def __init__(self, trees: PackedTrees) -> None:
        self._trees = trees
        self._reallocate_workspace(WorkspaceCapacity())

    def get_workspace(self, sums: PackedSums) -> Workspace:
        """Return a workspace that is large enough to start a search of `sums`."""
        capacity = self._capacity
        sum_count = len(sums.offsets)
        term_count = len(sums.terms)
        if sum_count > capacity.sum_count or term_count > capacity.term_count or sums.node_count > capacity.entry_count:
            required = WorkspaceCapacity(sum_count, term_count, sums.node_count, arena_size=4 * sums.node_count + 1000)
            self._reallocate_workspace(WorkspaceCapacity(*map(max, capacity, required, strict=True)))
        return self._workspace

    def grow_workspace(self) -> Workspace:
        """Return a larger copy of the workspace, for a search that has filled its frames or its arena."""
        previous = self._workspace
        capacity = self._capacity
        if previous.state[FRAME_COUNT] + 1 > capacity.frame_count:
            self._reallocate_workspace(capacity._replace(frame_count=2 * capacity.frame_count))
        else:
            self._reallocate_workspace(capacity._replace(arena_size=2 * capacity.arena_size))
        for name in ("state", "arena", "frames", "regions", "roots", "maxima"):
            array = getattr(previous, name)
            getattr(self._workspace, name)[: len(array)] = array
        return self._workspace

    def _reallocate_workspace(self, capacity: WorkspaceCapacity) -> None:
        self._capacity = capacity
        self._workspace = capacity.allocate_workspace(self._trees)
