"""Running the kernel over rows, in blocks and on all cores."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.arrays import FloatArray
from ..ir.instructions import Program
from . import kernel
from .assembly import assemble_program
from .encoder import Encoder
from .rows import Rows, as_table
from .sweeps import SweepPlan, plan_sweeps

_MAX_SMALL_TABLE_ROWS = 16

# The number of float64 values in a block's registers: the size that fits the CPU cache, and the limit.
_PREFERRED_BLOCK_VALUES = 1 << 16
_MAX_BLOCK_VALUES = 1 << 22

# Work is the number of rows times the number of trees and other instructions.
_MIN_WORK_PER_THREAD = 100_000
_MIN_WORK_TO_SWEEP = 100_000

# The cost of a row in the interpreter. A small table counts for more, since it is likely to be one of many.
_STEPS_PER_TREE = 10
_INSTRUCTIONS_PER_STEP = 5
_SMALL_TABLE_STEPS_PER_INSTRUCTION = 40

# Ranking the features pays off for several trees, or if the ranks and all splits together are cheap.
_MIN_TREES_TO_SWEEP = 4
_MAX_CHEAP_SWEEP_COST = 120
_RANKING_COST_IN_SPLITS = 4


class Scorer:
    """Computes `slots` of `program`. Results have shape (slot_count, row_count)."""

    def __init__(self, program: Program, slots: Sequence[int]) -> None:
        with np.errstate(all="ignore"):  # A number beyond float32 becomes infinite, as it would in the kernel.
            assembly = assemble_program(program, slots)
        self._assembly = assembly
        self.input_slots = assembly.input_slots
        """The indices of the features that are read."""
        self._encoder = Encoder(program.features, assembly.input_slots)
        self._work_per_row = len(assembly.arrays.instructions) + len(assembly.trees)
        split_count = sum(len(diagram.slot) for diagram in assembly.diagrams)
        sweep_cost = split_count + _RANKING_COST_IN_SPLITS * len(assembly.input_slots)
        self._can_sweep = len(assembly.trees) >= _MIN_TREES_TO_SWEEP or sweep_cost <= _MAX_CHEAP_SWEEP_COST
        self._traversal_arguments: tuple[Any, ...] = (*assembly.arrays, *SweepPlan(assembly.trees))

    def __call__(self, rows: Rows) -> FloatArray:
        """Encode, validate and score the user's `rows`."""
        table = as_table(rows)
        row_count = table.row_count
        if not 0 < row_count <= _MAX_SMALL_TABLE_ROWS:
            return self._score_columns(self._encoder.encode_unchecked(table), row_count, validate=True)
        assembly = self._assembly
        registers = np.empty((assembly.register_count, row_count))
        registers[: len(assembly.input_slots)] = self._encoder.encode_small_table(table)
        steps = _SMALL_TABLE_STEPS_PER_INSTRUCTION * row_count * self._work_per_row
        run_kernel = kernel.run_instructions.select_implementation(steps)
        if assembly.numpy_calls:
            run_kernel = partial(self._run_with_numpy_calls, run_kernel)
        run_kernel(registers, row_count, *self._traversal_arguments)
        return registers.take(assembly.output_registers, axis=0)

    def score_encoded(self, matrix: FloatArray) -> FloatArray:
        """Score `matrix`, of shape (feature_count, row_count) as from `encode_rows`, without validation."""
        columns = [matrix[slot] for slot in self._assembly.input_slots]
        return self._score_columns(columns, matrix.shape[1], validate=False)

    @cached_property
    def _sweep_arguments(self) -> tuple[Any, ...]:
        return *self._assembly.arrays, *plan_sweeps(self._assembly)

    def _score_columns(self, columns: Sequence[NDArray[Any]], row_count: int, validate: bool) -> FloatArray:
        assembly = self._assembly
        result = np.empty((len(assembly.output_registers), row_count))
        work = row_count * self._work_per_row
        steps = row_count * _STEPS_PER_TREE * len(assembly.trees) + work // _INSTRUCTIONS_PER_STEP
        run_kernel = kernel.run_instructions.select_implementation(steps)
        is_compiled = run_kernel != kernel.run_instructions.run_interpreted
        if assembly.numpy_calls:
            run_kernel = partial(self._run_with_numpy_calls, run_kernel)
        is_large = row_count >= kernel.LOCKSTEP_ROW_COUNT and work >= _MIN_WORK_TO_SWEEP
        arguments = self._sweep_arguments if is_compiled and is_large and self._can_sweep else self._traversal_arguments
        thread_count = min(
            count_available_cores() if is_compiled else 1,
            1 + work // _MIN_WORK_PER_THREAD,
            1 + row_count // kernel.LOCKSTEP_ROW_COUNT,
        )
        block_size = self._choose_block_size(row_count, thread_count)
        block_starts = iter(range(0, row_count, block_size))  # Shared by the threads, as a work queue.

        def score_blocks(_thread_index: int = 0) -> None:
            # Padding keeps the registers from mapping to the same cache sets.
            registers = np.empty((assembly.register_count, block_size + 32 if block_size > 256 else block_size))
            for start in block_starts:
                size = min(block_size, row_count - start)
                for register, column in zip(registers, columns, strict=False):
                    register[:size] = column[start : start + size]
                if validate:
                    self._encoder.check_block(registers[: len(columns), :size], start)
                run_kernel(registers, size, *arguments)
                for output, register_index in zip(result, assembly.output_registers, strict=True):
                    output[start : start + size] = registers[register_index, :size]

        if thread_count == 1:
            score_blocks()
        else:
            with ThreadPoolExecutor(thread_count) as executor:
                list(executor.map(score_blocks, range(thread_count)))
        return result

    def _run_with_numpy_calls(
        self, run_kernel: Callable[..., None], registers: FloatArray, row_count: int, *arguments: Any
    ) -> None:
        """Call `run_kernel` on the instructions between the operations that have no opcode, and NumPy on those."""
        instructions, constants, *other_arguments = arguments
        start = 0
        for call in self._assembly.numpy_calls:
            stop = call.instruction_index
            run_kernel(registers, row_count, instructions[start:stop], constants[start:stop], *other_arguments)
            operands = registers[call.argument_registers, :row_count]
            registers[call.output_registers, :row_count] = call.operation.evaluate(*operands)
            start = stop
        run_kernel(registers, row_count, instructions[start:], constants[start:], *other_arguments)

    def _choose_block_size(self, row_count: int, thread_count: int) -> int:
        """Return the rows per block. Each tree is loaded once per block, so large trees need large blocks."""
        if row_count <= 64:
            return max(1, row_count)
        register_count = max(1, self._assembly.register_count)
        tree_count = len(self._assembly.trees)
        nodes_per_tree = len(self._assembly.arrays.nodes) // tree_count if tree_count > 1 else 0
        max_size = max(_PREFERRED_BLOCK_VALUES // register_count, 2 * nodes_per_tree, 2 * kernel.LOCKSTEP_ROW_COUNT)
        max_size = min(max_size, _MAX_BLOCK_VALUES // register_count + 1)
        block_count = thread_count * math.ceil(row_count / (max_size * thread_count))
        return 64 * math.ceil(row_count / block_count / 64)


def count_available_cores() -> int:
    """Return the number of cores that this process may use, limited by OMP_NUM_THREADS."""
    core_count = os.process_cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(core_count, int(limit))) if limit.isdecimal() else core_count
