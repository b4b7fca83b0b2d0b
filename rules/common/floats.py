"""Exact operations on the ordered set of float64 numbers."""

import math
import struct
import sys
from collections.abc import Callable

MAX_FLOAT = sys.float_info.max


def get_previous_float(number: float) -> float:
    """Return the largest float below `number`."""
    return math.nextafter(number, -math.inf)


def get_next_float(number: float) -> float:
    """Return the smallest float above `number`."""
    return math.nextafter(number, math.inf)


def compute_logistic(margin: float) -> float:
    """Return the logistic function of `margin`, without overflow."""
    return 1.0 / (1.0 + math.exp(-margin)) if margin > -700.0 else math.exp(margin)


def find_last_float(predicate: Callable[[float], bool]) -> float:
    """Return the largest finite float that satisfies `predicate`, or -inf. It must be true only up to some point."""
    if not predicate(-MAX_FLOAT):
        return -math.inf
    low = -_to_ordinal(MAX_FLOAT)
    high = _to_ordinal(MAX_FLOAT) + 1
    while high - low > 1:
        middle = (low + high) // 2
        if predicate(_from_ordinal(middle)):
            low = middle
        else:
            high = middle
    return _from_ordinal(low)


def choose_shortest_bound(inclusive_bound: float) -> tuple[float, bool]:
    """Return the bound and strictness of the shorter spelling of `x <= inclusive_bound`, which may be `x < next`."""
    strict_bound = get_next_float(inclusive_bound)
    is_shorter = len(repr(abs(strict_bound))) < len(repr(abs(inclusive_bound))) - 1
    if is_shorter and math.isfinite(inclusive_bound):
        return strict_bound + 0.0, True
    return inclusive_bound, False


def _to_ordinal(magnitude: float) -> int:
    """Return the number of non-negative floats below `magnitude`."""
    return struct.unpack("q", struct.pack("d", magnitude))[0]


def _from_ordinal(ordinal: int) -> float:
    magnitude = struct.unpack("d", struct.pack("q", abs(ordinal)))[0]
    return math.copysign(magnitude, ordinal)
