"""Checking encoded numbers against a feature's declared range and type."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.errors import ConjoinError
from ..features import Feature


def find_invalid_number(feature: Feature, numbers: NDArray[Any]) -> tuple[int, str] | None:
    """Return the index of the first of `numbers` that `feature` does not allow, and an error message. NaN is valid."""
    if not feature.restricts_numbers or not len(numbers):
        return None
    if numbers.dtype.kind == "f":
        numbers = numbers.astype(np.float64, copy=False)  # NumPy would round the bounds to float32.
    if feature.partial_recode:
        numbers = np.where(np.isin(numbers, list(dict(feature.partial_recode))), np.nan, numbers)
    has_fractions = feature.rejects_fractions and numbers.dtype.kind == "f" and (numbers > np.floor(numbers)).any()
    extremes = (float(extreme.reduce(numbers)) for extreme in (np.fmin, np.fmax))
    if not has_fractions and all(is_valid_number(feature, number) for number in extremes):
        return None
    invalid = np.zeros(len(numbers), np.bool_)
    if feature.low is not None:
        invalid |= numbers < feature.low
    if feature.high is not None:
        invalid |= numbers > feature.high
    if has_fractions:
        invalid |= numbers > np.floor(numbers)
    index = int(invalid.argmax())
    return index, _describe_invalid_number(feature, float(numbers[index]))


def check_numbers(feature: Feature, numbers: NDArray[Any], first_row: int = 0) -> None:
    """Raise ConjoinError if `feature` does not allow one of `numbers`, the first of which is in row `first_row`."""
    if violation := find_invalid_number(feature, numbers):
        index, message = violation
        raise ConjoinError(f"Row {first_row + index + 1}: {feature.name!r}: {message}")


def is_valid_number(feature: Feature, number: float) -> bool:
    """Return whether `feature` allows `number`. For a few rows, this is faster than `find_invalid_number`."""
    if feature.partial_recode and number in dict(feature.partial_recode):
        return True
    if feature.low is not None and number < feature.low:
        return False
    if feature.high is not None and number > feature.high:
        return False
    return not (feature.rejects_fractions and number % 1 > 0)


def _describe_invalid_number(feature: Feature, number: float) -> str:
    low = -math.inf if feature.low is None else feature.low
    high = math.inf if feature.high is None else feature.high
    value = _format_number(feature, number)
    if low <= number <= high:
        return f'{value} is not a whole number, but the declared type is integer. Correct it, or declare it "real".'
    return (
        f"{value} is outside the declared range, {_format_number(feature, low)} to {_format_number(feature, high)}. "
        "Correct it, widen the range, or declare it a code for missing."
    )


def _format_number(feature: Feature, number: float) -> str:
    if feature.kind == "date" and math.isfinite(number):
        return str(feature.decode(number))
    return repr(float(number)).removesuffix(".0")
