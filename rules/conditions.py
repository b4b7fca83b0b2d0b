"""Conditions: the tests in rules and trees. Each is true or false for every sample, and `~` negates it.

A condition's `blank` field is its result when its input is missing or undefined.
"""

from functools import singledispatch
from typing import Literal, Self

from msgspec.structs import replace

from .common.floats import get_previous_float
from .common.record import Record
from .features import Label

type ComparisonOperator = Literal["<", "<=", ">", ">="]
NEGATED_OPERATORS: dict[ComparisonOperator, ComparisonOperator] = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class Ref(Record, frozen=True, array_like=True):
    """One column of a model's value."""

    value: str
    column: int = 0


class Slope(Record, frozen=True, tag="slope"):
    """Adds `weight` times a numeric feature, or `blank` if it is missing. None makes the form undefined."""

    feature: str
    weight: float
    blank: float | None = None


class Points(Record, frozen=True, tag="points"):
    """Adds a category's points: `other` if it is unlisted, `blank` if it is missing. None makes the form undefined."""

    feature: str
    points: tuple[tuple[Label, float], ...]
    other: float | None = 0.0
    blank: float | None = None


class Linear(Record, frozen=True, tag="linear"):
    """`offset` plus the terms, added in order. It is a value of one column, and the left side of an inequality."""

    terms: tuple[Slope | Points, ...]
    offset: float = 0.0


@singledispatch
def describe_condition(condition: object) -> str:
    """Return `str(condition)`. `text.formatting`, which depends on this module, registers the readable form."""
    return repr(condition)


class _BaseCondition(Record, frozen=True):
    def __str__(self) -> str:
        return describe_condition(self)


class Threshold(_BaseCondition, frozen=True, tag="threshold", gc=False):
    """Compares a number or a date with `bound`."""

    feature: str
    op: ComparisonOperator
    bound: float
    blank: bool = False

    @property
    def inclusive_bound(self) -> float:
        """The largest number on the lower side."""
        return self.bound if self.op in ("<=", ">") else get_previous_float(self.bound)

    def __invert__(self) -> Threshold:
        return Threshold(self.feature, NEGATED_OPERATORS[self.op], self.bound, not self.blank)


class Member(_BaseCondition, frozen=True, tag="member"):
    """A category is one of `values` or, if `negated`, is any other, including an unseen one."""

    feature: str
    values: tuple[Label, ...]
    negated: bool = False
    blank: bool = False

    def __invert__(self) -> Self:
        return replace(self, negated=not self.negated, blank=not self.blank)


class Missing(_BaseCondition, frozen=True, tag="missing"):
    """A feature is missing or, if `negated`, is not."""

    feature: str
    negated: bool = False

    def __invert__(self) -> Self:
        return replace(self, negated=not self.negated)


class Same(_BaseCondition, frozen=True, tag="same"):
    """Two categorical features have the same value, which is one of `values`. If `negated`, they do not."""

    feature: str
    other: str
    values: tuple[Label, ...]
    negated: bool = False
    blank: bool = False

    def expand(self) -> Condition:
        """Return the same condition in terms of tests on single features."""
        if self.negated:
            return ~(~self).expand()
        matches = [AllOf((Member(self.feature, (label,)), Member(self.other, (label,)))) for label in self.values]
        missing = (Missing(self.feature), Missing(self.other)) if self.blank else ()
        return build_disjunction(*matches, *missing)

    def __invert__(self) -> Self:
        return replace(self, negated=not self.negated, blank=not self.blank)


class Inequality(_BaseCondition, frozen=True, tag="inequality"):
    """Compares a linear form with `bound`."""

    form: Linear
    op: ComparisonOperator
    bound: float = 0.0
    blank: bool = False

    def __invert__(self) -> Self:
        return replace(self, op=NEGATED_OPERATORS[self.op], blank=not self.blank)


class Score(_BaseCondition, frozen=True, tag="score"):
    """Compares the earlier value `of`, less `minus` if that is set, with `bound`."""

    of: Ref
    op: ComparisonOperator
    bound: float = 0.0
    blank: bool = False
    minus: Ref | None = None

    def __invert__(self) -> Self:
        return replace(self, op=NEGATED_OPERATORS[self.op], blank=not self.blank)


class AllOf(_BaseCondition, frozen=True, tag="all"):
    """All `conditions` are true or, if `negated`, at least one is false. It is printed as `name` if that is set."""

    conditions: tuple[Condition, ...]
    negated: bool = False
    name: str | None = None

    def __invert__(self) -> Self:
        return replace(self, negated=not self.negated)


Condition = Threshold | Member | Missing | Same | Inequality | Score | AllOf


def build_disjunction(*conditions: Condition) -> Condition:
    """Return the condition that at least one of `conditions` is true."""
    if len(conditions) == 1:
        return conditions[0]
    return AllOf(tuple(~condition for condition in conditions), negated=True)
