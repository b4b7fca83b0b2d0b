"""Planning the kernel's sweeps, which cover all of each small tree and the top of each large one."""

from collections import defaultdict
from graphlib import TopologicalSorter
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common.arrays import FloatArray, Int64Array
from ..ir.decision_diagram import DecisionDiagram
from . import kernel
from .assembly import Assembly, get_first_child

_MAX_FULL_SWEEP_NODES = 400
_MAX_PARTIAL_SWEEP_NODES = 127
_FIRST_NODE_STATE = 1 << 15
"""In a full sweep, a leaf's state is its table row, and the states of inner nodes start here."""
_MAX_BOUNDS_PER_TABLE = (1 << 15) - 1
_MAX_SETS_PER_TABLE = 16
_UINT16_MASK = 0xFFFF

type NodeTest = tuple[int, float | frozenset[int], bool]
"""A register, a bound or a set of codes, and the result for a missing value."""


class SweepPlan(NamedTuple):
    """The kernel's arguments from `trees` on. With the defaults, every tree is traversed and none is swept."""

    trees: Int64Array
    rank_tables: Int64Array = np.empty((0, 3), np.int64)
    rank_data: FloatArray = np.empty(0)
    tests: NDArray[np.uint16] = np.empty((0, 7), np.uint16)
    exits: NDArray[np.uint32] = np.empty(0, np.uint32)


class _TreeSweep(NamedTuple):
    nodes: list[int]
    """The nodes to sweep, in order."""
    states: dict[int, int]
    """The state of each of those nodes, and of their children."""
    exit_offsets: list[int]
    """For each state, the packed node at which the traversal continues. Empty for a full sweep."""


def plan_sweeps(assembly: Assembly) -> SweepPlan:
    """Return the sweeps for the trees of `assembly`."""
    trees = assembly.trees.copy()
    transitions: list[tuple[NodeTest, int, int, int]] = []
    exits: list[int] = []
    for tree, diagram in zip(trees, assembly.diagrams, strict=True):
        # Ranks are computed before the first instruction, so only features have them.
        if diagram.root < 0 or diagram.slot.max() >= len(assembly.input_slots):
            continue
        leaf_count = -min(diagram.yes.min(), diagram.no.min())
        is_full = len(diagram.slot) <= _MAX_FULL_SWEEP_NODES and leaf_count <= _FIRST_NODE_STATE
        sweep = _plan_full_sweep(diagram) if is_full else _plan_partial_sweep(diagram)
        tree[kernel.FIRST_TEST] = len(transitions)
        tree[kernel.LAST_TEST] = len(transitions) + len(sweep.nodes)
        tree[kernel.EXITS] = -1 if is_full else len(exits)
        for node in sweep.nodes:
            yes, no = _get_children(diagram, node)
            transitions.append((_get_test(diagram, node), sweep.states[node], sweep.states[yes], sweep.states[no]))
        exits += [tree[kernel.ROOT] + offset for offset in sweep.exit_offsets]
    rank_tables = _RankTables(assembly.code_counts, {transition[0] for transition in transitions})
    if len(rank_tables.headers) > _UINT16_MASK:
        return SweepPlan(assembly.trees)
    tests = []
    for test, state, yes, no in transitions:
        table_index, shift, mask, bound = rank_tables.encoded_tests[test]
        tests.append((table_index, state, shift, mask, bound, yes, no))
    return SweepPlan(
        trees,
        np.array(rank_tables.headers, np.int64).reshape(-1, 3),
        np.array(rank_tables.data, np.float64),
        np.array(tests, np.uint16).reshape(-1, 7),
        np.array(exits, np.uint32),
    )


def _get_children(diagram: DecisionDiagram, node: int) -> tuple[int, int]:
    return diagram.yes.item(node), diagram.no.item(node)


def _get_test(diagram: DecisionDiagram, node: int) -> NodeTest:
    operand = diagram.sets.get(node, diagram.bound.item(node))
    return diagram.slot.item(node), operand, diagram.result_if_missing.item(node)


def _plan_full_sweep(diagram: DecisionDiagram) -> _TreeSweep:
    """Sweep all reachable nodes of `diagram`, in topological order."""
    children = {}
    stack = [diagram.root]
    while stack:
        node = stack.pop()
        if node >= 0 and node not in children:
            children[node] = _get_children(diagram, node)
            stack += children[node]
    order = list(TopologicalSorter(children).static_order())[::-1]
    states = {node: _FIRST_NODE_STATE + node if node >= 0 else ~node for node in order}
    return _TreeSweep([node for node in order if node >= 0], states, [])


def _plan_partial_sweep(diagram: DecisionDiagram) -> _TreeSweep:
    """Sweep the top of `diagram` breadth-first. A row that reaches a shared node after its test is traversed later."""
    nodes = [diagram.root]
    states = {diagram.root: 0}
    exit_offsets = [0]
    for node in nodes:
        for offset, child in enumerate(_get_children(diagram, node), get_first_child(node)):
            if child in states:
                continue
            states[child] = len(states)
            exit_offsets.append(offset)
            if child >= 0 and len(nodes) < _MAX_PARTIAL_SWEEP_NODES:
                nodes.append(child)
    return _TreeSweep(nodes, states, exit_offsets)


class _RankTables:
    """The tables that map feature values to 16-bit ranks, and `tests` as comparisons on those ranks."""

    def __init__(self, code_counts: list[int], tests: set[NodeTest]) -> None:
        self.headers: list[tuple[int, int, int]] = []
        self.data: list[float] = []
        self.encoded_tests: dict[NodeTest, tuple[int, int, int, int]] = {}
        """(table index, shift, mask, bound). The test is false if `(rank - shift) & mask > bound`."""
        bounds_by_register = defaultdict(set)
        sets_by_register = defaultdict(list)
        for register, operand, result_if_missing in tests:
            if isinstance(operand, frozenset):
                sets_by_register[register].append((operand, result_if_missing))
            else:
                bounds_by_register[register].add(operand)
        for register, bounds in bounds_by_register.items():
            for batch in batched(sorted(bounds), _MAX_BOUNDS_PER_TABLE, strict=False):
                self._add_numeric_table(register, list(batch))
        for register, sets in sets_by_register.items():
            for batch in batched(sets, _MAX_SETS_PER_TABLE, strict=False):
                self._add_categorical_table(register, code_counts[register], list(batch))

    def _add_numeric_table(self, register: int, bounds: list[float]) -> None:
        """Add a binary search tree over the sorted `bounds`, in the Eytzinger layout."""
        table_index = len(self.headers)
        for rank, bound in enumerate(bounds):
            self.encoded_tests[register, bound, True] = (table_index, 0, _UINT16_MASK, rank + 1)
            # Subtracting 1 wraps a missing value's rank of 0 around to the highest rank.
            self.encoded_tests[register, bound, False] = (table_index, 1, _UINT16_MASK, rank)
        depth = len(bounds).bit_length()
        padded_bounds = bounds + [np.inf] * ((1 << depth) - 1 - len(bounds))
        self.headers.append((register, len(self.data), depth))
        self.data.append(np.nan)
        for level in reversed(range(depth)):
            self.data += padded_bounds[(1 << level) - 1 :: 2 << level]

    def _add_categorical_table(self, register: int, code_count: int, sets: list[tuple[frozenset[int], bool]]) -> None:
        """Add a lookup table with one bit for each of `sets` that a code is not in. The last entry is for missing."""
        ranks = np.full(code_count + 1, _UINT16_MASK)
        for bit, (codes, result_if_missing) in enumerate(sets):
            ranks[list(codes)] -= 1 << bit
            if result_if_missing:
                ranks[code_count] -= 1 << bit
            self.encoded_tests[register, codes, result_if_missing] = (len(self.headers), 0, 1 << bit, 0)
        self.headers.append((register, len(self.data), -len(ranks)))
        self.data += ranks.tolist()
