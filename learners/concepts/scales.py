"""Normalization of numbers to a common scale, from about 0 to 1, that is independent of their units.

Scales are refitted to all cases at rescale points that depend only on the cases. They therefore need no storage, retain
nothing of a forgotten case, and are independent of batching.
"""

import numpy as np

from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.common.jit import Kernel

_INTERVAL_COUNT = 32


class Scales:
    """Normalizer that averages a quantile rank, which reduces skew, and a min-max value, which preserves gaps."""

    def __init__(self, values: FloatArray, is_numeric: BoolArray) -> None:
        self._knots, self._ranks = np.zeros((2, len(is_numeric), _INTERVAL_COUNT + 1))
        if len(values) and is_numeric.any():
            sorted_columns = np.sort(values.T[is_numeric], axis=1)
            counts = (~np.isnan(sorted_columns)).sum(axis=1, keepdims=True)
            knots = np.take_along_axis(
                sorted_columns, np.arange(_INTERVAL_COUNT + 1) * np.maximum(counts - 1, 0) // _INTERVAL_COUNT, axis=1
            )
            knots[np.isnan(knots)] = 0
            self._knots[is_numeric] = knots
            # Equal knots share the middle one's rank.
            self._ranks[is_numeric] = np.sign(knots[:, :, None] - knots[:, None, :]).sum(axis=2)

    def normalize_values(self, values: FloatArray, is_numeric: BoolArray) -> FloatArray:
        """Return a copy of `values` with the `is_numeric` columns normalized."""
        normalized_values = values.copy()
        if is_numeric.any():
            new_attribute_count = len(is_numeric) - len(self._knots)
            if new_attribute_count > 0:
                padding = ((0, new_attribute_count), (0, 0))
                self._knots = np.pad(self._knots, padding)
                self._ranks = np.pad(self._ranks, padding)
            _normalize_in_place.select_implementation(10 * normalized_values.size)(
                normalized_values, is_numeric, self._knots, self._ranks
            )
        return normalized_values


@Kernel
def _normalize_in_place(cells: FloatArray, is_numeric: BoolArray, knots: FloatArray, ranks: FloatArray) -> None:
    """Normalize the `is_numeric` columns of `cells`, interpolating `ranks` between the quantile `knots`."""
    for row in range(len(cells)):
        for attribute_index in range(len(is_numeric)):
            cell = cells[row, attribute_index]
            if not is_numeric[attribute_index] or np.isnan(cell):
                continue
            low = knots[attribute_index, 0]
            high = knots[attribute_index, _INTERVAL_COUNT]
            if low == high:
                normalized = 0.5 + (cell - low) / (abs(low) if low else 1.0)
            else:
                knot_index = 0
                step = _INTERVAL_COUNT // 2
                while step:
                    knot_index += step * (knots[attribute_index, knot_index + step] <= cell)
                    step //= 2
                rank = ranks[attribute_index, 0 if cell < low else _INTERVAL_COUNT]
                if low <= cell < high:
                    fraction = (cell - knots[attribute_index, knot_index]) / (
                        knots[attribute_index, knot_index + 1] - knots[attribute_index, knot_index]
                    )
                    rank = ranks[attribute_index, knot_index] + fraction * (
                        ranks[attribute_index, knot_index + 1] - ranks[attribute_index, knot_index]
                    )
                relative_rank = (rank - ranks[attribute_index, 0]) / (
                    ranks[attribute_index, _INTERVAL_COUNT] - ranks[attribute_index, 0]
                )
                normalized = (relative_rank + (cell - low) / (high - low)) / 2
            if abs(normalized) > 1e6:
                normalized = 1e6 if normalized > 0 else -1e6
            cells[row, attribute_index] = normalized


def compute_rescale_points(numbers: FloatArray, previous_case_count: int, previous_counts: IntArray) -> list[int]:
    """Return the case counts, within the new rows `numbers`, at which the scales are refitted.

    Those are 2, 8, 32 and 128, every doubling after that, and three early points for a column that was added late or is
    mostly missing. `previous_counts` has each column's number of earlier non-missing values.
    """
    if not numbers.size:
        return []
    case_counts = np.arange(previous_case_count + 1, previous_case_count + len(numbers) + 1)
    is_present = ~np.isnan(numbers)
    counts = is_present.cumsum(axis=0, dtype=np.int32) + previous_counts.astype(np.int32)
    is_early_point = (
        is_present & ((counts == 2) | (counts == 16) | (counts == 128)) & (8 * counts <= case_counts[:, None])
    )
    is_doubling_point = (case_counts & (case_counts - 1) == 0) & ((case_counts > 128) | (case_counts % 3 == 2))
    return case_counts[is_doubling_point | is_early_point.any(axis=1)].tolist()
