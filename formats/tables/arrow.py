"""Helpers for Arrow arrays."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute
from numpy.typing import NDArray

from ...rules.common.arrays import FloatArray
from ...rules.runtime.categories import MISSING_TEXTS

compute: Any = pyarrow.compute
"""Typed as Any because its functions are generated at import time."""
_TIMESTAMP = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}[0-9:.+Z-]*$"
MISSING_STRINGS = pa.array(sorted(MISSING_TEXTS))


def is_number(data_type: pa.DataType) -> bool:
    return pa.types.is_integer(data_type) or pa.types.is_floating(data_type)


def to_text(cells: pa.Array) -> pa.Array:
    """Return `cells` as a string array. Nulls are preserved."""
    if pa.types.is_boolean(cells.type):
        return compute.if_else(cells, "True", "False")
    try:
        return cells.cast(pa.string())
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:  # Lists, records and bytes.
        return pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())


def mask_strings(text: pa.Array, mask: pa.Array) -> pa.Array:
    """Return `text` with nulls where `mask` is not true, sharing its buffers if possible."""
    if text.offset or mask.offset or mask.null_count:
        return compute.if_else(mask, text, None)
    return pa.Array.from_buffers(text.type, len(text), [mask.buffers()[1], *text.buffers()[1:]])


def get_string_buffers(text: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """Return the data buffer of `text`, and the `len(text) + 1` offsets that delimit its cells."""
    _, offsets, data = text.buffers()
    return np.frombuffer(data or b"", np.uint8), np.frombuffer(offsets, np.int32)[text.offset :][: len(text) + 1]


def as_floats(cells: pa.Array) -> FloatArray | None:
    """Return `cells` as floats with NaN for null, or None if Arrow cannot cast one of them."""
    try:
        cells[:100].cast(pa.float64(), safe=False)  # A cast is slow to fail on many cells.
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def strip_times(cells: pa.Array) -> pa.Array:
    """Return `cells` as strings with ISO timestamps truncated to dates, which reduces the distinct values to parse."""
    text = to_text(cells)
    if not compute.match_substring_regex(text[:1000], _TIMESTAMP).true_count:
        return text
    is_timestamp = compute.match_substring_regex(text, _TIMESTAMP)
    return compute.if_else(is_timestamp, compute.utf8_slice_codeunits(text, 0, 10), text)
