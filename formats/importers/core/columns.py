"""The columns that a source model receives. Each is one of the user's features after a chain of steps.

A step maps an array of values to another. On numbers it is non-decreasing, except across its `edges`: each edge is the
last float of an interval. That suffices to convert a condition on a column into a condition on its feature.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....rules.common.arrays import FloatArray
from ....rules.common.floats import get_previous_float
from ....rules.features import Label

type ValueArray = NDArray[Any]
"""Numbers or category labels."""

UNSEEN = object()
"""The value that stands for any category that the source was not fitted on."""


def to_floats(values: ValueArray) -> FloatArray:
    """Return `values` as float64, with NaN for each value that is not a number."""
    if values.dtype == object:
        values = np.array(
            [math.nan if value is None or value is UNSEEN or isinstance(value, str) else value for value in values]
        )
    return values.astype(np.float64, copy=False)


def is_nan(value: object) -> bool:
    return isinstance(value, float | np.floating) and math.isnan(value)


@dataclass(frozen=True)
class Scale:
    """Compute `slope * x + intercept`, clipped to `low` and `high`. `function` does so with the source's rounding."""

    function: Callable[[FloatArray], ValueArray]
    slope: float
    intercept: float
    low: float = -math.inf
    high: float = math.inf
    edges = ()

    def __call__(self, values: ValueArray) -> ValueArray:
        numbers = to_floats(values)
        if np.isnan(numbers).all():
            return numbers  # Scaling keeps NaN, and a call into the source is slow.
        return to_floats(self.function(numbers))


@dataclass(frozen=True)
class Replace:
    """Replace `old`, a value or an inclusive range, with `new`. Other values become `otherwise`, if that is set."""

    old: Label | tuple[float, float] | None
    new: Any
    otherwise: float | None = None

    @property
    def edges(self) -> tuple[float, ...]:
        if self.old is None or isinstance(self.old, str) or is_nan(self.old):
            return ()
        low, high = self.old if isinstance(self.old, tuple) else (self.old, self.old)
        return get_previous_float(low), high

    def __call__(self, values: ValueArray) -> ValueArray:
        if edges := self.edges:
            numbers = to_floats(values)
            matches = (numbers > edges[0]) & (numbers <= edges[1])
        elif is_nan(self.old):
            matches = values != values
        else:
            matches = values == self.old
        if self.otherwise is not None:
            return np.where(matches, self.new, self.otherwise)
        replaced = values.astype(object if isinstance(self.new, str) else values.dtype)
        replaced[matches] = self.new
        return replaced


@dataclass(frozen=True)
class Bin:
    """Map a number to the count of `edges` that it exceeds."""

    edges: tuple[float, ...]

    def __call__(self, values: ValueArray) -> ValueArray:
        numbers = to_floats(values)
        return np.where(np.isnan(numbers), np.nan, np.searchsorted(self.edges, numbers))


@dataclass(frozen=True, eq=False)
class Encode:
    """Map a label to its index in `categories`. An unseen label gets the next code, and a missing value the last."""

    categories: tuple[Label, ...]
    missing_is_none: bool = False
    """Whether the source was fitted on None as its missing value, which it distinguishes from NaN."""
    has_missing_category: bool = False
    """Whether the source has a category for its missing value, None or NaN, and reads the other as unseen."""

    @property
    def edges(self) -> list[float]:
        edges = []
        for label in self.categories:
            if not isinstance(label, str):
                edges += [get_previous_float(label), label]
        return edges

    @cached_property
    def _codes(self) -> dict[object, int]:
        return {None: len(self.categories) + 1, **{label: code for code, label in enumerate(self.categories)}}

    def __call__(self, values: ValueArray) -> ValueArray:
        unseen_code = len(self.categories)
        codes = (self._codes.get(None if value != value else value, unseen_code) for value in values.tolist())
        return np.fromiter(codes, np.float64, len(values))


@dataclass(frozen=True, eq=False)
class KeepCategories(Encode):
    """Keep the labels in `categories`, and make any other value missing."""

    def __call__(self, values: ValueArray) -> ValueArray:
        return np.where(super().__call__(values) < len(self.categories), values, np.nan)


@dataclass(frozen=True)
class Lookup:
    """Map each of `codes`, which an `Encode` step produces, to its entry in `results`. Any other code maps to 0."""

    codes: ValueArray
    results: ValueArray
    edges = ()

    def __call__(self, values: ValueArray) -> ValueArray:
        indices = values.astype(np.intp)
        table = np.zeros(max(indices.max(initial=0), self.codes.max(initial=0)) + 1)
        table[self.codes] = self.results
        return table[indices]


type Step = Scale | Replace | Bin | Encode | Lookup


@dataclass(frozen=True, eq=False)
class Column:
    """The result of `step` on the column `parent`, or the unchanged `feature` if both are None."""

    feature: str
    dtype: np.dtype[Any] = field(default=np.dtype(np.float64))
    """The dtype in the source, which determines the precision of its arithmetic."""
    sparse: bool = False
    parent: Column | None = None
    step: Step | None = None

    def append_step(self, step: Step, **changes: Any) -> Column:
        """Return the result of `step` on this column. `changes` may set `dtype` and `sparse`."""
        return replace(self, parent=self, step=step, **changes)

    def recode_categories(
        self, categories: Sequence[Label], values: Sequence[float], unseen_value: float = math.nan
    ) -> Column:
        """Map `categories` to `values`, and any other label to `unseen_value`. A missing value stays missing."""
        table = np.array([*values, unseen_value, math.nan])
        encoded = self.append_step(Encode(tuple(categories)))
        return encoded.append_step(Lookup(np.arange(len(table)), table))

    def iter_steps(self) -> Iterator[Step]:
        if self.parent and self.step:
            yield from self.parent.iter_steps()
            yield self.step

    def __call__(self, values: ValueArray) -> FloatArray:
        """Apply all steps to `values` of the feature."""
        with np.errstate(all="ignore"):
            for step in self.iter_steps():
                values = step(values)
        return to_floats(values)


def invert_float32_cast(bounds: ValueArray) -> FloatArray:
    """Return, for each of `bounds`, the largest float64 that is at most the bound after a cast to float32."""
    with np.errstate(over="ignore", invalid="ignore"):
        low = bounds.astype(np.float32)
        low = np.where(low > bounds, np.nextafter(low, np.float32(-np.inf)), low)
        high = np.nextafter(low, np.float32(np.inf))
        # A cast overflows halfway to where the next float32 would be.
        midpoints = np.clip([low, high], -(2.0**128), 2.0**128, dtype=np.float64).mean(axis=0)
        inverted = np.where(midpoints.astype(np.float32) == low, midpoints, np.nextafter(midpoints, -np.inf))
    return np.where(bounds == np.inf, np.inf, inverted)


def to_python_label(value: Any) -> Label:
    """Convert the category or class `value` to a Python scalar. An integer-valued float becomes an int."""
    if type(value).__name__ == "Interval":  # From pandas.cut.
        return str(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value


def get_pandas_categories(series: Any) -> list[Label] | None:
    """Return the categories of `series` in code order, if the user gave that column pandas's category dtype."""
    # `read_table` chooses the order of its categories, which need not be the training order.
    if not hasattr(series, "cat") or any(str(key).startswith("conjoin.") for key in series.attrs):
        return None
    return [to_python_label(label) for label in series.cat.categories]


def make_unseen_label(labels: Sequence[Label]) -> Label:
    """Return a label that has the same type as `labels` but is not among them."""
    if not labels or any(isinstance(label, str) for label in labels):
        max_length = max((len(str(label)) for label in labels), default=0)
        return "?" * (max_length + 1)
    max_magnitude = max(abs(float(label)) for label in labels)
    return 2 * math.ceil(max_magnitude) + 2
