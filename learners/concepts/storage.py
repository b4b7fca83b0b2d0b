"""Growable arrays, and stratified subsampling."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...rules.common.arrays import IntArray


def reserve_capacity(array: NDArray[Any], used_rows: int, min_rows: int, width: int = 0) -> NDArray[Any]:
    """Return `array`, or a zero-padded copy of its `used_rows` with at least `min_rows` rows and `width` columns."""
    if len(array) >= min_rows and (array.ndim == 1 or array.shape[1] >= width):
        return array
    length = len(array) if len(array) >= min_rows else max(min_rows, 2 * len(array))
    resized = np.zeros((length, *(max(width, old_width) for old_width in array.shape[1:])), array.dtype)
    resized[(slice(used_rows), *map(slice, array.shape[1:]))] = array[:used_rows]
    return resized


def subsample_evenly(items: NDArray[Any], max_count: int) -> NDArray[Any]:
    """Return at most `max_count` of `items`, in order: a random one from each equal stratum, which avoids aliasing."""
    if len(items) <= max_count:
        return items
    edges = np.arange(max_count + 1) * len(items) // max_count
    return items[edges[:-1] + (np.random.RandomState(0).random_sample(max_count) * np.diff(edges)).astype(np.intp)]


def concatenate_ranges(starts: NDArray[Any], lengths: NDArray[Any]) -> IntArray:
    """Return the concatenation of the integer ranges with these `starts` and `lengths`."""
    return np.arange(lengths.sum()) + np.repeat(starts - lengths.cumsum() + lengths, lengths)
