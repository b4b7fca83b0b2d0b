"""The operations of `Function` values, as one table. Adding an operation takes one row of `OPERATIONS`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from .common.arrays import FloatArray
from .common.errors import ConjoinError
from .common.floats import compute_logistic

type Interval = tuple[float, float]
"""An inclusive lower and upper bound."""

_UNBOUNDED = (-math.inf, math.inf)


class Link(NamedTuple):
    """A strictly increasing function of one argument, in the form that the solver approximates piecewise."""

    function: Callable[[float], float]
    """Defined on all floats: -inf below the domain, and inf on overflow."""
    inverse: Callable[[float], float]
    initial_cuts: tuple[float, ...]
    """The arguments at which the solver splits the domain first."""


@dataclass(frozen=True, slots=True)
class OperationSpec:
    """What validation, analysis and the back ends know about one operation. NaN is the undefined value."""

    arity: int | None
    """The number of arguments, or None for one or more."""
    function: Callable[..., Any]
    """The NumPy implementation, with one array for each argument. It returns NaN outside the domain."""
    is_increasing: bool = False
    """Whether the result never decreases when any one argument increases."""
    is_partial: bool = False
    """Whether the result can be undefined although all arguments are defined."""
    domain_start: float | None = None
    """For a partial operation of one argument: it is defined exactly where the argument exceeds this."""
    undefined_if: Literal["any", "selected", "all"] = "any"
    """Which arguments make the result undefined by being undefined: any, those that it selects, or only all."""
    has_column_per_argument: bool = False
    interval_extension: Callable[[Sequence[Interval]], Interval] | None = None
    """Bounds on the result, given bounds on the arguments. An increasing operation needs none."""
    link: Link | None = None
    """Gives the solver support for an increasing operation of one argument."""
    sql: str | None = None
    """A portable SQL template over {0}, {1}, ..., which is NULL where the result is undefined."""

    def count_columns(self, argument_count: int) -> int:
        """Return the number of result columns for `argument_count` arguments."""
        return argument_count if self.has_column_per_argument else 1

    def evaluate(self, *arguments: FloatArray | float) -> FloatArray:
        """Apply the operation elementwise to `arguments`. Several result columns are stacked along axis 0."""
        with np.errstate(all="ignore"):
            return np.asarray(self.function(*map(np.asarray, arguments)), np.float64)

    def compute_bounds(self, intervals: Sequence[Interval]) -> Interval:
        """Return bounds on every defined result for arguments within `intervals`, up to the rounding of exp and log."""
        if self.interval_extension:
            return self.interval_extension(intervals)
        if not self.is_increasing:
            return _UNBOUNDED
        low, high = self.evaluate(*np.array(intervals, np.float64)).tolist()
        return -math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high


def _evaluate_logistic(margin: FloatArray) -> FloatArray:
    return np.where(margin > -700.0, 1.0 / (1.0 + np.exp(-margin)), np.exp(margin))


def _evaluate_softmax(*margins: FloatArray) -> FloatArray:
    powers = np.exp(np.array(margins) - np.max(margins, axis=0))
    return powers / powers.sum(axis=0)


def _evaluate_choose(selector: FloatArray, if_positive: FloatArray, otherwise: FloatArray) -> FloatArray:
    selected = np.where(selector > 0, if_positive, otherwise)
    return np.where(np.isnan(selector), np.nan, selected)


def _evaluate_coalesce(*arguments: FloatArray) -> FloatArray:
    return reduce(lambda first, second: np.where(np.isnan(first), second, first), arguments)


def _compute_hull(intervals: Sequence[Interval]) -> Interval:
    return min(low for low, _ in intervals), max(high for _, high in intervals)


def _bound_corners(function: np.ufunc, first: Interval, second: Interval) -> Interval:
    """Return the range of `function` over the four corners, or no bounds if one is NaN, such as 0 times inf."""
    with np.errstate(all="ignore"):
        corners = function.outer(first, second)
    return _UNBOUNDED if np.isnan(corners).any() else (float(corners.min()), float(corners.max()))


def _bound_product(intervals: Sequence[Interval]) -> Interval:
    return reduce(lambda first, second: _bound_corners(np.multiply, first, second), intervals)


def _bound_quotient(intervals: Sequence[Interval]) -> Interval:
    numerator, denominator = intervals
    if denominator[0] <= 0 <= denominator[1]:
        return _UNBOUNDED
    return _bound_corners(np.divide, numerator, denominator)


def _bound_choose(intervals: Sequence[Interval]) -> Interval:
    (low, high), if_positive, otherwise = intervals
    if low > 0:
        return if_positive
    if high <= 0:
        return otherwise
    return _compute_hull([if_positive, otherwise])


def _compute_exp(number: float) -> float:
    return math.exp(number) if number < 709 else math.inf


def _compute_log(number: float) -> float:
    return math.log(number) if number > 0 else -math.inf


def _compute_logit(probability: float) -> float:
    return _compute_log(probability) - _compute_log(1 - probability) if probability > 0 else -math.inf


_CUTS_AROUND_ZERO = (-8, -4, -3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 8)

OPERATIONS: dict[str, OperationSpec] = {
    "logistic": OperationSpec(
        1, _evaluate_logistic, is_increasing=True, link=Link(compute_logistic, _compute_logit, _CUTS_AROUND_ZERO)
    ),
    "softmax": OperationSpec(
        None, _evaluate_softmax, has_column_per_argument=True, interval_extension=lambda _: (0.0, 1.0)
    ),
    "exp": OperationSpec(1, np.exp, is_increasing=True, link=Link(_compute_exp, _compute_log, _CUTS_AROUND_ZERO)),
    "log": OperationSpec(
        1,
        lambda number: np.where(number > 0, np.log(number), np.nan),
        is_increasing=True,
        is_partial=True,
        domain_start=0.0,
        link=Link(_compute_log, _compute_exp, (0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 1, 2, 4, 16)),
        sql="CASE WHEN {0} > 0 THEN LN({0}) END",
    ),
    "min": OperationSpec(None, lambda *arguments: reduce(np.minimum, arguments), is_increasing=True),
    "max": OperationSpec(None, lambda *arguments: reduce(np.maximum, arguments), is_increasing=True),
    "product": OperationSpec(
        None, lambda *arguments: reduce(np.multiply, arguments), interval_extension=_bound_product
    ),
    "quotient": OperationSpec(
        2,
        lambda numerator, denominator: np.where(denominator != 0, numerator / denominator, np.nan),
        is_partial=True,
        interval_extension=_bound_quotient,
    ),
    "choose": OperationSpec(
        3,
        _evaluate_choose,
        undefined_if="selected",
        interval_extension=_bound_choose,
        sql="CASE WHEN {0} > 0 THEN {1} WHEN {0} <= 0 THEN {2} END",
    ),
    "coalesce": OperationSpec(None, _evaluate_coalesce, undefined_if="all", interval_extension=_compute_hull),
}

# Not a `type` alias: msgspec reads the metadata for the JSON Schema.
Operation = Annotated[str, Meta(extra_json_schema={"enum": list(OPERATIONS)})]
"""A key of `OPERATIONS`."""


class UnsupportedOperationError(ConjoinError):
    """A back end has no translation for an operation."""

    @classmethod
    def from_operation(cls, operation: Operation, backend: str) -> UnsupportedOperationError:
        """Return the error for `operation`, in which `backend` is a phrase such as "The ASP exporter"."""
        return cls(f"{backend} does not support the operation {operation!r}. Use a model without it, or use predict.")
