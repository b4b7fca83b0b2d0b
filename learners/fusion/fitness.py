"""The compiled fitness kernels: evaluating programs over columns, and the areas under their ROC convex hulls."""

import numpy as np
from numpy.typing import NDArray

from ...rules.common.arrays import FloatArray, Int64Array
from ...rules.common.jit import Kernel, register_helper
from .genes import (
    ABOVE,
    ADD,
    CONSTANT,
    DIVIDE,
    HUNDREDTHS,
    INPUT,
    KINDS,
    MAX,
    MAX_PROGRAM_LENGTH,
    MIN,
    MULTIPLY,
    Genes,
    count_genes,
    get_arity,
)

BLOCK_SIZE = 32
"""Each program's keys are padded with `PADDING_KEY` to a multiple of this."""
PADDING_KEY = 2**31 - 1


@Kernel
def compute_rank_keys(
    programs: Genes, registers: NDArray[np.float32], positive: NDArray[np.int32], keys: NDArray[np.int32]
) -> None:
    """Evaluate `programs`, and write `keys` that sort the highest score first and have `positive` as their last bit.

    `registers` contains the inputs, followed by `2 * MAX_PROGRAM_LENGTH` scratch registers.
    """
    first_scratch = len(registers) - 2 * MAX_PROGRAM_LENGTH
    bits = registers.view(np.int32)
    stack = np.zeros(MAX_PROGRAM_LENGTH + 2, np.int64)
    for program_index in range(len(programs)):
        depth = 0
        for gene in programs[program_index, : count_genes(programs[program_index])]:
            depth -= get_arity(gene)
            if gene % KINDS == INPUT:
                stack[depth] = gene // KINDS
            else:
                # Two registers alternate at each depth, because a loop that overwrites its operand is not vectorized.
                output = first_scratch + 2 * depth
                output += stack[depth] == output
                _apply_gene(gene, registers, output, stack[depth], stack[depth + 1], stack[depth + 2])
                stack[depth] = output
            depth += 1
        result = stack[0]
        for row in range(len(positive)):
            magnitude = np.int32(bits[result, row] & 0x7FFFFFFE)
            keys[program_index, row] = (magnitude if bits[result, row] < 0 else np.int32(-magnitude)) | positive[row]


@register_helper
def _apply_gene(gene: int, registers: NDArray[np.float32], output: int, a: int, b: int, c: int) -> None:
    """Write the result of `gene` on the registers `a`, `b` and `c` to the register `output`."""
    kind = gene % KINDS
    row_count = registers.shape[1]
    number = np.float32(gene // KINDS / HUNDREDTHS)
    zero = np.float32(0)
    one = np.float32(1)
    # Each kind has its own loop, so that the loop is vectorized.
    if kind == CONSTANT:
        for row in range(row_count):
            registers[output, row] = number
    elif kind == ABOVE:
        for row in range(row_count):
            registers[output, row] = one if registers[a, row] > number else zero
    elif kind == ADD:
        for row in range(row_count):
            registers[output, row] = registers[a, row] + number * registers[b, row]
    elif kind == MULTIPLY:
        for row in range(row_count):
            registers[output, row] = registers[a, row] * registers[b, row]
    elif kind == DIVIDE:
        for row in range(row_count):
            registers[output, row] = registers[a, row] / max(registers[b, row], one)
    elif kind == MIN:
        for row in range(row_count):
            registers[output, row] = min(registers[a, row], registers[b, row])
    elif kind == MAX:
        for row in range(row_count):
            registers[output, row] = max(registers[a, row], registers[b, row])
    else:
        for row in range(row_count):
            if_true = registers[b, row]
            if_false = registers[c, row]
            registers[output, row] = if_true if registers[a, row] > number else if_false


@Kernel
def compute_hull_areas(
    keys: NDArray[np.int32], negative_count: int, positive_count: int, max_fpr: float, areas: FloatArray
) -> None:
    """Write to `areas` the mean height, up to `max_fpr`, of the ROC convex hull of each program's sorted `keys`.

    Among tied rows the negatives rank first. That puts the curve below the tie's chord, so the hull is exact.
    """
    x = np.zeros(positive_count + 2, np.int64)
    y = np.zeros(positive_count + 2, np.int64)
    max_x = max_fpr * negative_count
    for program_index in range(len(keys)):
        last = _find_corners(keys[program_index], x, y)
        x[last] = negative_count
        y[last] = positive_count
        area = 0.0
        for index in range(1, _reduce_to_hull(x, y, last + 1)):
            width = min(x[index], max_x) - x[index - 1]
            if width > 0:
                area += width * (y[index - 1] + 0.5 * (y[index] - y[index - 1]) * width / (x[index] - x[index - 1]))
        areas[program_index] = area / (max_x * positive_count)


@register_helper
def _find_corners(keys: NDArray[np.int32], x: Int64Array, y: Int64Array) -> int:
    """Write the false and true positive counts after each run of positive `keys` to `x[1:]` and `y[1:]`.

    Returns the index after the last corner.
    """
    count = 1
    negative_count = 0
    previous_bit = 1
    for block in range(len(keys) // BLOCK_SIZE):
        # With a block's classes packed into one word, the work is proportional to the corners instead of the rows.
        word = np.uint32(0)
        for offset in range(BLOCK_SIZE):
            is_negative = np.uint32(~keys[np.uint64(block * BLOCK_SIZE + offset)] & 1)
            word = np.uint32(word | is_negative << np.uint32(offset))
        negative_bits = int(np.int64(word))  # Without the cast, Numba would keep it unsigned.
        corner_bits = negative_bits & ~(negative_bits << 1 | previous_bit)
        while corner_bits:
            lower_bits = (corner_bits & -corner_bits) - 1
            false_positives = negative_count + _count_set_bits(negative_bits & lower_bits)
            x[np.uint64(count)] = false_positives
            y[np.uint64(count)] = block * BLOCK_SIZE + _count_set_bits(lower_bits) - false_positives
            count += 1
            corner_bits &= corner_bits - 1
        negative_count += _count_set_bits(negative_bits)
        previous_bit = negative_bits >> (BLOCK_SIZE - 1)
    return count


@register_helper
def _count_set_bits(word: int) -> int:
    """Return the population count of the 32-bit `word`. LLVM compiles this idiom to one instruction."""
    word -= (word >> 1) & 0x55555555
    word = (word & 0x33333333) + ((word >> 2) & 0x33333333)
    return ((((word + (word >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24) & 0xFF


@register_helper
def _reduce_to_hull(x: Int64Array, y: Int64Array, count: int) -> int:
    """Reduce the first `count` points of `x` and `y` to their upper hull by branchless passes, and return its size."""
    while True:
        retained_count = 1
        x0, y0 = x[0], y[0]
        x1, y1 = x[1], y[1]
        for index in range(2, count):
            x2, y2 = x[np.uint64(index)], y[np.uint64(index)]
            x[np.uint64(retained_count)] = x1
            y[np.uint64(retained_count)] = y1
            is_right_turn = (y1 - y0) * (x2 - x1) > (y2 - y1) * (x1 - x0)
            retained_count += is_right_turn
            x0, y0 = x1, y1
            x1, y1 = x2, y2
        x[retained_count] = x1
        y[retained_count] = y1
        if retained_count + 1 == count:
            return count
        count = retained_count + 1
