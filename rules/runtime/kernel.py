"""A register machine that runs each instruction over a block of rows. `registers` has shape (register, row).

Trees are evaluated in two branch-free ways. A traversal follows each row's own path. A sweep applies each test to all
rows at once, on 16-bit ranks, which is much faster near the root. Indices are unsigned in hot loops, so that Numba
emits no wraparound check for negative ones. `x == x` tests that x is not NaN.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.arrays import FloatArray, Int64Array
from ..common.jit import Kernel, register_helper

type UInt16Array = NDArray[np.uint16]
type UInt32Array = NDArray[np.uint32]
type NodeArray = NDArray[Any]
type Scalar = Any
"""One float64. A type checker infers an array for an element whose index is a NumPy integer."""

# An instruction is six integers: opcode, output register, three operands, precision.
TREES, FILL, ADD, SCALE, LOOKUP, SET_IF_EQUAL, DIVIDE = range(7)
MIN, MAX, PRODUCT, QUOTIENT, CHOOSE, COALESCE, EXP, LOG, LOGISTIC = range(7, 16)
FLOAT64, FLOAT32 = range(2)

NODE = np.dtype([("bound", np.float64), ("next", np.uint32), ("register", np.uint32)])
"""A node's two children are at an even index and the next one. `next` is the child for a missing value.

A leaf is its own `next`, and has the bound NaN. A register with `CATEGORY_FLAG` contains a category code. The bound is
then the offset of a table in the constant pool, which maps each code to a number on the correct side of that bound.
"""
CATEGORY_FLAG = 1 << 31

ROOT, TABLE, HAS_SETS, FIRST_TEST, LAST_TEST, EXITS = range(6)
"""The columns of `trees`. The last three describe the sweep; EXITS is -1 if the sweep ends at the leaves."""

LOCKSTEP_ROW_COUNT = 1024
"""The number of paths (lanes) that advance together, which hides memory latency."""


@register_helper
def _compute_ranks(
    registers: FloatArray,
    row_count: int,
    rank_tables: Int64Array,
    rank_data: FloatArray,
    ranks: UInt16Array,
    search_indices: UInt32Array,
) -> None:
    """Fill one row of `ranks` for each of `rank_tables`: (register, offset in `rank_data`, binary search depth).

    A missing number has rank 0. For a category, the depth is minus the size of a lookup table, whose last entry is
    the rank of a missing value.
    """
    for table_index in range(len(rank_tables)):
        table = rank_data[rank_tables[table_index, 1] :]
        depth = rank_tables[table_index, 2]
        for start in range(0, row_count, LOCKSTEP_ROW_COUNT):
            values = registers[rank_tables[table_index, 0], start:]
            output = ranks[table_index, start:]
            size = min(LOCKSTEP_ROW_COUNT, row_count - start)
            if depth < 0:
                for i in range(size):
                    output[i] = table[np.uint32(values[i] if values[i] == values[i] else -depth - 1)]
                continue
            # The table has the Eytzinger layout: the children of entry k are 2k and 2k + 1.
            for i in range(size):
                search_indices[i] = 2 + (values[i] > table[1])
            for _ in range(depth - 1):
                for i in range(size):
                    search_indices[i] = 2 * search_indices[i] + (values[i] > table[search_indices[i]])
            for i in range(size):
                output[i] = search_indices[i] + 1 - (1 << depth) if values[i] == values[i] else 0


@register_helper
def _sweep_tests(ranks: UInt16Array, start: int, row_count: int, tests: UInt16Array, states: UInt16Array) -> None:
    """Apply `tests` in order, the root's first. Each moves the rows that are in its state to one of two others."""
    for i in range(row_count):
        states[i] = tests[0, 1]
    for test in tests:
        feature_ranks = ranks[test[0], start:]
        state = test[1]
        shift = test[2]
        mask = test[3]
        bound = test[4]
        yes = test[5]
        no = test[6]
        for i in range(row_count):
            next_state = no if np.uint16(np.uint16(feature_ranks[i] - shift) & mask) > bound else yes
            states[i] = next_state if states[i] == state else states[i]


@register_helper
def _select_child(node: Any, value: Scalar) -> np.uint32:
    """Return the index of the child of `node` for `value`. Both comparisons are false for NaN."""
    return np.uint32((node["next"] | np.uint32(value > node["bound"])) & ~np.uint32(value <= node["bound"]))


@register_helper
def _traverse_lanes(
    registers: FloatArray,
    start: np.uint32,
    row_mask: np.uint32,
    active_count: np.uint32,
    has_sets: bool,
    nodes: NodeArray,
    pool: FloatArray,
    workspace: UInt32Array,
) -> None:
    """Follow each lane in `workspace[0]` from its node in `workspace[1]`, and store its leaf in `workspace[2]`.

    A lane's row is `start + (lane & row_mask)`.
    """
    lanes = workspace[0]
    node_indices = workspace[1]
    leaves = workspace[2]
    while active_count:
        for _ in range(3):
            if has_sets:
                for i in range(active_count):
                    node = nodes[node_indices[i]]
                    value = registers[node["register"] & np.uint32(CATEGORY_FLAG - 1), start + (lanes[i] & row_mask)]
                    is_code = (node["register"] >= CATEGORY_FLAG) & (value == value)
                    side = pool[np.uint64(node["bound"] + value if is_code else 0.0)]
                    node_indices[i] = _select_child(node, side if is_code else value)
            else:
                for i in range(active_count):
                    node = nodes[node_indices[i]]
                    node_indices[i] = _select_child(node, registers[node["register"], start + (lanes[i] & row_mask)])
        for i in range(active_count):
            leaves[lanes[i]] = node_indices[i]
        # Compact the lanes that have not reached a leaf.
        remaining_count = np.uint32(0)
        for i in range(active_count):
            lane = lanes[i]
            node_index = node_indices[i]
            lanes[remaining_count] = lane
            node_indices[remaining_count] = node_index
            remaining_count = np.uint32(remaining_count + (nodes[node_index]["next"] != node_index))
        active_count = remaining_count


@register_helper
def _add_rounded(total: float, term: Scalar, precision: int) -> float:
    return np.float64(np.float32(total + term)) if precision == FLOAT32 else total + term


@register_helper
def _add_trees_in_lockstep(
    registers: FloatArray,
    row_count: int,
    instruction: Int64Array,
    trees: Int64Array,
    nodes: NodeArray,
    leaf_rows: UInt32Array,
    pool: FloatArray,
    workspace: UInt32Array,
) -> None:
    """Add each tree's leaf to the output registers, in order. With few rows, several trees share one traversal."""
    output_register = instruction[1]
    end_tree = instruction[3]
    column_count = instruction[4]
    precision = instruction[5]
    row_bits = 0
    while 1 << row_bits < row_count:
        row_bits += 1
    batch_size = LOCKSTEP_ROW_COUNT >> row_bits
    row_mask = np.uint32((1 << row_bits) - 1)
    for batch_start in range(instruction[2], end_tree, batch_size):
        batch_end = min(batch_start + batch_size, end_tree)
        lane_count = 0
        has_sets = False
        for tree in range(batch_start, batch_end):
            has_sets |= trees[tree, HAS_SETS] > 0
            for i in range(row_count):
                workspace[0, lane_count] = ((tree - batch_start) << row_bits) + i
                workspace[1, lane_count] = trees[tree, ROOT]
                lane_count += 1
        _traverse_lanes(registers, np.uint32(0), row_mask, np.uint32(lane_count), has_sets, nodes, pool, workspace)
        for column in range(column_count):
            for i in range(row_count):
                total = registers[output_register + column, i]
                for tree in range(batch_start, batch_end):
                    table_row = int(leaf_rows[workspace[2, ((tree - batch_start) << row_bits) + i]])
                    total = _add_rounded(total, pool[trees[tree, TABLE] + table_row * column_count + column], precision)
                registers[output_register + column, i] = total


@register_helper
def _add_tree(
    registers: FloatArray,
    row_count: int,
    instruction: Int64Array,
    tree: Int64Array,
    nodes: NodeArray,
    leaf_rows: UInt32Array,
    pool: FloatArray,
    workspace: UInt32Array,
    sweep_arrays: Any,
) -> None:
    """Add the leaves of `tree` to the output registers: sweep its planned tests, then traverse the rest."""
    ranks, tests, exits, states = sweep_arrays
    lanes = workspace[0]
    node_indices = workspace[1]
    table_rows = workspace[2]
    tree_tests = tests[tree[FIRST_TEST] : tree[LAST_TEST]]
    exit_nodes = exits[tree[EXITS] :]
    column_count = np.uint64(instruction[4])
    precision = instruction[5]
    row_mask = np.uint32(LOCKSTEP_ROW_COUNT - 1)
    has_sets = tree[HAS_SETS] > 0
    for start in range(0, row_count, LOCKSTEP_ROW_COUNT):
        size = min(LOCKSTEP_ROW_COUNT, row_count - start)
        if len(tree_tests):
            _sweep_tests(ranks, start, size, tree_tests, states)
        if tree[EXITS] < 0:
            for i in range(size):
                table_rows[i] = states[i]
        else:
            for i in range(size):
                lanes[i] = i
                node_indices[i] = exit_nodes[states[i]] if len(tree_tests) else tree[ROOT]
            _traverse_lanes(registers, np.uint32(start), row_mask, np.uint32(size), has_sets, nodes, pool, workspace)
            for i in range(size):
                table_rows[i] = leaf_rows[table_rows[i]]
        for column in range(instruction[4]):
            output = registers[instruction[1] + column, start:]
            table = pool[tree[TABLE] + column :]
            for i in range(size):
                output[i] = _add_rounded(output[i], table[table_rows[i] * column_count], precision)


@register_helper
def _update_register(
    registers: FloatArray,
    row_count: int,
    instruction: Int64Array,
    constant: float,
    value_if_missing: float,
    pool: FloatArray,
) -> None:
    """Run one of the instructions from FILL to DIVIDE, which update their output register in place."""
    opcode = instruction[0]
    output = registers[instruction[1]]
    source = registers[instruction[2]]
    is_float32 = instruction[5] == FLOAT32
    if opcode == FILL:
        for i in range(row_count):
            output[i] = constant
    elif opcode == SCALE:
        for i in range(row_count):
            output[i] += constant * source[i] if source[i] == source[i] else value_if_missing
    elif opcode == LOOKUP:
        for i in range(row_count):
            output[i] += pool[instruction[3] + int(source[i])] if source[i] == source[i] else value_if_missing
    elif opcode == SET_IF_EQUAL:
        other = registers[instruction[3]]
        for i in range(row_count):
            output[i] = constant if source[i] == other[i] else output[i]
    elif opcode == ADD:
        for i in range(row_count):
            term = constant * source[i]
            output[i] = np.float32(output[i] + np.float32(term)) if is_float32 else output[i] + term
    else:
        for i in range(row_count):
            output[i] = np.float32(output[i] / constant) if is_float32 else output[i] / constant


@register_helper
def _apply_operation(opcode: int, first: float, second: float, third: float) -> float:
    """Return the result of one of the opcodes from MIN to LOGISTIC."""
    if opcode == COALESCE:
        return first if first == first else second
    if first != first:
        return first
    if opcode == MIN:
        return first if first <= second else second
    if opcode == MAX:
        return first if first >= second else second
    if opcode == CHOOSE:
        return second if first > 0 else third
    if opcode == PRODUCT:
        return first * second
    if opcode == QUOTIENT:
        return first / second if second != 0 else np.nan
    if opcode == LOG:
        return np.log(first) if first > 0 else np.nan
    if opcode == LOGISTIC and first > -700.0:
        return 1.0 / (1.0 + np.exp(-first))
    return np.exp(first)


@Kernel
def run_instructions(
    registers: FloatArray,
    row_count: int,
    instructions: Int64Array,
    constants: FloatArray,
    nodes: NodeArray,
    leaf_rows: UInt32Array,
    pool: FloatArray,
    trees: Int64Array,
    rank_tables: Int64Array,
    rank_data: FloatArray,
    tests: UInt16Array,
    exits: UInt32Array,
) -> None:
    """Run `instructions` on the first `row_count` rows. The arrays are an `AssemblyArrays` and a `SweepPlan`."""
    workspace = np.empty((3, LOCKSTEP_ROW_COUNT), np.uint32)
    ranks = np.empty((len(rank_tables) + 1, registers.shape[1]), np.uint16)
    sweep_arrays = (ranks, tests, exits, ranks[-1])  # The extra row of `ranks` stores the sweep states.
    _compute_ranks(registers, row_count, rank_tables, rank_data, ranks, workspace[0])
    for index in range(len(instructions)):
        instruction = instructions[index]
        opcode = instruction[0]
        if opcode == TREES and row_count <= LOCKSTEP_ROW_COUNT // 8:
            _add_trees_in_lockstep(registers, row_count, instruction, trees, nodes, leaf_rows, pool, workspace)
        elif opcode == TREES:
            for tree in range(instruction[2], instruction[3]):
                _add_tree(
                    registers, row_count, instruction, trees[tree], nodes, leaf_rows, pool, workspace, sweep_arrays
                )
        elif opcode <= DIVIDE:
            _update_register(registers, row_count, instruction, constants[index, 0], constants[index, 1], pool)
        else:
            output = registers[instruction[1]]
            first = registers[instruction[2]]
            second = registers[instruction[3]]
            third = registers[instruction[4]]
            for i in range(row_count):
                output[i] = _apply_operation(opcode, first[i], second[i], third[i])
