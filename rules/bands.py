"""Bands: the intervals of a measurement that a categorical feature's labels stand for."""

import sys
from collections.abc import Sequence

import numpy as np

from .common.arrays import FloatArray, IntArray
from .common.record import Record
from .runtime.categories import PADDING, parse_number


class Band(Record, frozen=True):
    """The numbers from `low` to `high`, where None is unbounded. A bound of two bands belongs to the upper one."""

    label: str
    low: float | None = None
    high: float | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        """`low` and `high` as finite numbers, so that no band contains an infinity."""
        low = -sys.float_info.max if self.low is None else self.low
        high = sys.float_info.max if self.high is None else self.high
        return low, high


def find_band_label(bands: Sequence[Band], value: object) -> str | None:
    """Return the label of the one of `bands` that contains `value`, which is a number or its text, or else None."""
    if isinstance(value, str):
        value = parse_number(value.strip(PADDING))
    if isinstance(value, bool | np.bool_):
        return None
    try:
        number = float(value)  # pyright: ignore[reportArgumentType]
    except TypeError, ValueError, OverflowError:
        return None
    for band in reversed(bands):
        low, high = band.bounds
        if low <= number <= high:
            return band.label
    return None


def find_band_indices(bands: Sequence[Band], numbers: FloatArray) -> IntArray:
    """Return the index of the one of `bands` that contains each of `numbers`, or -1 if none does."""
    lows, highs = np.array([band.bounds for band in bands]).T
    indices = np.searchsorted(lows, numbers, side="right") - 1
    return np.where(numbers <= highs[indices], indices, -1)


def describe_invalid_bands(bands: Sequence[Band]) -> str | None:
    """Return why `bands` do not give each number one meaning, or None if they do."""
    previous_high = -np.inf
    for band in bands:
        if parse_number(band.label.strip(PADDING)) is not None:
            return f"the band label {band.label!r} could also be a measurement"
        low, high = band.bounds
        if not (previous_high <= low < high < np.inf and low > -np.inf):
            return f"the bounds of the band {band.label!r} are not finite and increasing"
        previous_high = high
    return None
