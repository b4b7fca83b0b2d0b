"""Validation of the learners' numeric parameters."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from ..rules import ConjoinError
from ..rules.common.arrays import FloatArray


def check_number(name: str, value: Any, number_type: Any, minimum: float, maximum: float = math.inf) -> None:
    """Raise unless the parameter `name` has a `value` of `number_type` (`Integral` or `Real`) within the bounds."""
    if isinstance(value, number_type) and minimum <= value <= maximum:
        return
    type_name = "an integer" if number_type is Integral else "a number"
    bounds = f"between {minimum:g} and {maximum:g}" if maximum < math.inf else f">= {minimum:g}"
    raise ConjoinError(f"{name} must be {type_name} {bounds}, got {value!r}.")


def check_limit(name: str, value: Any, minimum: int = 0) -> float:
    """Return the `value` of the parameter `name`, which must be an integer >= `minimum`, or infinity for None."""
    if value is None:
        return math.inf
    check_number(name, value, Integral, minimum)
    return value


def validate_weights(parameter: str, value: Any, length: int) -> FloatArray:
    """Return the `value` of `parameter` as an array of `length` non-negative weights, or ones for None."""
    if value is None:
        return np.ones(length)
    weights = np.asarray(value, np.float64)
    if weights.shape not in ((), (length,)):
        raise ConjoinError(f"{parameter} must have the shape ({length},), got {weights.shape}.")
    is_valid = np.isfinite(weights) & (weights >= 0)
    if not is_valid.all():
        raise ConjoinError(f"{parameter} must be finite and non-negative, got {weights[~is_valid][0]:g}.")
    return np.broadcast_to(weights, length)
