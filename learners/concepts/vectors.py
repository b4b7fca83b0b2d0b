"""Cases as sparse integer vectors, whose sums are the concepts' counts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.common.jit import Kernel

UNIT = 128
"""What one case adds to the count of a category that it has."""
MAX_SLOTS = 256
"""Further categories of an attribute share slots with earlier ones, which bounds the memory for a column of names.

That affects only the insertion of cases. Predictions and descriptions use the cases' exact values.
"""
_SPAN = round(UNIT * 2**0.5)
"""The two ends of a scale are as far apart as two categories. Its middle contributes 0, as does a missing value."""


class Vectors(NamedTuple):
    """Case i adds `amounts[e]` to `slots[e]`, for each e from `starts[i]` up to `starts[i + 1]`."""

    starts: IntArray
    slots: NDArray[np.int32]
    amounts: NDArray[np.int32]


def build_vectors(
    normalized_values: FloatArray, is_numeric: BoolArray, slots: NDArray[np.int32], pool: IntArray
) -> Vectors:
    """Return the sparse vectors of the rows of `normalized_values`.

    `slots` maps an attribute and a category to a slot, or to -1 if it is not counted. `pool` is as in `CategorySets`.
    """
    max_entries = normalized_values.size
    if len(pool):
        max_entries += int(pool[~normalized_values[(normalized_values < 0) & ~is_numeric].astype(np.int64)].sum())
    starts = np.zeros(len(normalized_values) + 1, np.int64)
    entry_slots = np.empty(max_entries, np.int32)
    amounts = np.empty(max_entries, np.int32)
    _fill_vectors.select_implementation(8 * max_entries)(
        Vectors(starts, entry_slots, amounts), normalized_values, is_numeric, slots, pool
    )
    return Vectors(starts, entry_slots[: starts[-1]], amounts[: starts[-1]])


@Kernel
def _fill_vectors(
    vectors: Vectors,
    normalized_values: FloatArray,
    is_numeric: BoolArray,
    slots: NDArray[np.int32],
    pool: IntArray,
) -> None:
    entry = 0
    for row in range(len(normalized_values)):
        for attribute_index in range(len(is_numeric)):
            cell = normalized_values[row, attribute_index]
            if np.isnan(cell):
                continue
            code = int(cell)
            amount = UNIT
            if is_numeric[attribute_index]:
                code = 0
                clipped = min(max(cell, -1.0), 2.0)
                amount = int(np.rint((clipped - 0.5) * _SPAN))
            for i in range(pool[~code] if code < 0 else 1):
                slot = slots[attribute_index, (pool[i - code] if code < 0 else code) % MAX_SLOTS]
                if slot >= 0:
                    vectors.slots[entry] = slot
                    vectors.amounts[entry] = amount
                    entry += 1
        vectors.starts[row + 1] = entry
