"""Values: what a model computes from its features and from earlier values.

A value has one or more columns of numbers. It may be undefined for a sample, and then so is any sum that includes it.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from .common.arrays import BoolArray, FloatArray
from .common.record import Record
from .conditions import Condition, Linear, Ref, Threshold
from .operations import OPERATIONS, Operation

type Outputs = tuple[float, ...]
type Counts = tuple[int, ...]

_OPERATOR_CODES = {"<=": 0, "<": 1, ">": 2, ">=": 3}
_PLACEHOLDER_THRESHOLD = Threshold("", "<=", 0.0)


class TreeArrays(NamedTuple):
    """A tree with normalized thresholds: a split goes to `yes` if its feature is at most `bound`."""

    names: tuple[str, ...]
    feature: NDArray[np.int32]
    """An index into `names`, or -1 for a split that is in `other_conditions`."""
    bound: FloatArray
    result_if_missing: BoolArray
    yes: NDArray[np.int32]
    no: NDArray[np.int32]
    leaves: FloatArray
    other_conditions: dict[int, Condition]
    """The conditions that are not thresholds, by split index. Equal conditions are one object."""

    def get_distinct_conditions(self) -> dict[int, Condition]:
        """Return the distinct `other_conditions` by their `id`. A large tree repeats a few conditions many times."""
        conditions = self.other_conditions.values()
        return dict(zip(map(id, conditions), conditions, strict=True))


class Tree(Record, frozen=True, dict=True, tag="tree"):
    """Split i goes to `yes[i]` if `tests[i]` is true, else to `no[i]`: a later split, or `~j` for leaf j.

    Split 0 is the root. A tree with no split has one leaf. A leaf that is None makes the value undefined.
    """

    tests: tuple[Condition, ...]
    yes: tuple[int, ...]
    no: tuple[int, ...]
    leaves: tuple[Outputs | None, ...]
    counts: tuple[Counts, ...] | None = None
    """For each leaf, the number of training rows of each class."""

    @cached_property
    def arrays(self) -> TreeArrays:
        """The tree as NumPy arrays."""
        interned: dict[Condition, Condition] = {}
        other_conditions = {
            split: interned.setdefault(test, test)
            for split, test in enumerate(self.tests)
            if type(test) is not Threshold
        }
        thresholds = [test if type(test) is Threshold else _PLACEHOLDER_THRESHOLD for test in self.tests]
        name_indices: dict[str, int] = {}
        feature_indices = [
            -1 if test is _PLACEHOLDER_THRESHOLD else name_indices.setdefault(test.feature, len(name_indices))
            for test in thresholds
        ]
        operator_codes = np.array([_OPERATOR_CODES[test.op] for test in thresholds], np.int8)
        is_flipped = operator_codes >= 2
        excludes_bound = operator_codes % 2 == 1
        bounds = np.array([test.bound for test in thresholds], np.float64)
        bounds[excludes_bound] = np.nextafter(bounds[excludes_bound], -np.inf)
        yes = np.array(self.yes, np.int32)
        no = np.array(self.no, np.int32)
        return TreeArrays(
            names=tuple(name_indices),
            feature=np.array(feature_indices, np.int32),
            bound=bounds,
            result_if_missing=np.array([test.blank for test in thresholds], np.bool_) ^ is_flipped,
            yes=np.where(is_flipped, no, yes),
            no=np.where(is_flipped, yes, no),
            leaves=build_output_table(self.leaves),
            other_conditions=other_conditions,
        )


class Clause(Record, frozen=True):
    """If all `conditions` are true, the result is that of the first matching exception, or else `outputs`."""

    conditions: tuple[Condition, ...]
    outputs: Outputs | None
    exceptions: tuple[Clause, ...] = ()
    counts: Counts | None = None
    """The number of training rows of each class that this clause decides, excluding its exceptions' rows."""


class RuleSet(Record, frozen=True, tag="rules"):
    """The first matching clause decides; with none, the value is undefined. A default clause has no conditions.

    `ordered=False` guarantees that overlapping clauses give the same class, so each can be read alone.
    """

    clauses: tuple[Clause, ...]
    ordered: bool = True


class Sum(Record, frozen=True, tag="sum"):
    """`offset` plus each term times its weight, added in order, over `divisor`. With no terms it is a constant."""

    terms: tuple[Ref, ...]
    weights: tuple[float, ...] | None = None
    offset: float = 0.0
    divisor: float = 1.0
    float32: bool = False
    """Round the offset, each product, each partial sum and the quotient to float32."""

    def get_weighted_terms(self) -> list[tuple[Ref, float]]:
        """Return each term with its weight, which is 1 by default."""
        weights = self.weights or (1.0,) * len(self.terms)
        return list(zip(self.terms, weights, strict=True))


class Function(Record, frozen=True, tag="function"):
    """An operation applied to earlier values. `softmax` has a column for each argument, and the rest have one.

    `log` is undefined at or below 0, and `quotient(a, b)` where b is 0. `choose(t, a, b)` is a where t > 0, else b.
    `coalesce` is its first defined argument. Otherwise an undefined argument, if used, makes the result undefined.
    """

    operation: Operation
    arguments: tuple[Ref, ...]


Value = Tree | RuleSet | Linear | Sum | Function


def flatten_clauses(clauses: tuple[Clause, ...]) -> list[Clause]:
    """Return `clauses` in pre-order: each is followed by its exceptions."""
    flattened = []
    for clause in clauses:
        flattened.append(clause)
        flattened.extend(flatten_clauses(clause.exceptions))
    return flattened


def get_outputs(value: Tree | RuleSet) -> tuple[Outputs | None, ...]:
    """Return the outputs of each leaf of `value`, or of each clause in pre-order."""
    if isinstance(value, Tree):
        return value.leaves
    return tuple(clause.outputs for clause in flatten_clauses(value.clauses))


def map_outputs(value: Tree | RuleSet, transform: Callable[[Outputs], Outputs]) -> Tree | RuleSet:
    """Return `value` with `transform` applied to the outputs of each leaf or clause that has any."""
    if isinstance(value, Tree):
        return replace(value, leaves=tuple(outputs and transform(outputs) for outputs in value.leaves))

    def map_clause(clause: Clause) -> Clause:
        outputs = clause.outputs and transform(clause.outputs)
        return replace(clause, outputs=outputs, exceptions=tuple(map(map_clause, clause.exceptions)))

    return replace(value, clauses=tuple(map(map_clause, value.clauses)))


def build_output_table(rows: tuple[Outputs | None, ...]) -> FloatArray:
    """Return `rows` as a matrix, with NaN for each row that is None."""
    undefined_row = (np.nan,) * _get_output_width(rows)
    return np.array([row or undefined_row for row in rows], np.float64).reshape(len(rows), len(undefined_row))


def count_columns(value: Value) -> int:
    """Return the number of columns of `value`."""
    if isinstance(value, Tree | RuleSet):
        return _get_output_width(get_outputs(value))
    if isinstance(value, Function):
        return OPERATIONS[value.operation].count_columns(len(value.arguments))
    return 1


def _get_output_width(rows: tuple[Outputs | None, ...]) -> int:
    return next((len(row) for row in rows if row), 1)
