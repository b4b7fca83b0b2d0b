"""Numeric variables that are bounded by order literals: features, outputs of trees, and link functions of them."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ....rules.common.floats import choose_shortest_bound
from .half_spaces import Bound

type IsTrue = Callable[[int], bool]
"""Returns the truth value of a literal in an assignment."""

_LINK_RELATIVE_ERROR = 1e-14


class OrderLiteral(NamedTuple):
    """If `literal` is true the variable is at most `last`, and otherwise it is at least `following`."""

    last: float
    following: float
    literal: int


@dataclass(eq=False)
class Variable:
    """A number from `low` to `high`. Its order literals divide that range into cells."""

    low: float = -math.inf
    high: float = math.inf
    is_integer: bool = False
    is_discrete: bool = False
    """Whether it takes only the values that its order literals name."""
    order_literals: list[OrderLiteral] = field(default_factory=list)
    """In ascending order, so each literal implies the next."""

    def get_cell_index(self, is_true: IsTrue) -> int:
        """Return the index of the cell that the assignment `is_true` selects."""
        return bisect_left(self.order_literals, True, key=lambda order_literal: is_true(order_literal.literal))

    def get_float_range(self, cell_index: int) -> tuple[float, float]:
        """Return the smallest and the largest float of the cell at `cell_index`."""
        low = self.order_literals[cell_index - 1].following if cell_index else self.low
        high = self.order_literals[cell_index].last if cell_index < len(self.order_literals) else self.high
        return low, high

    def get_interval(self, cell_index: int) -> tuple[Bound, Bound]:
        """Return the exact bounds of the cell at `cell_index`, each with the literal that implies it."""
        lower = next(self.iter_bounds(cell_index, upper=False))
        upper = next(self.iter_bounds(cell_index, upper=True))
        if self.order_literals and (lower.is_open or upper.is_open):
            low, high = self.get_float_range(cell_index)
            # With an open end, an interval that contains a single float would count as empty.
            if low == high:
                return Bound(low, False, lower.reason), Bound(low, False, upper.reason)
        return lower, upper

    def iter_bounds(self, cell_index: int, upper: bool) -> Iterator[Bound]:
        """Yield the lower or `upper` bounds that are valid in a cell, from the tightest to the declared one."""
        indices = range(cell_index, len(self.order_literals)) if upper else range(cell_index - 1, -1, -1)
        for index in indices:
            last, following, literal = self.order_literals[index]
            if self.is_integer or self.is_discrete:
                yield Bound(last, False, literal) if upper else Bound(following, False, -literal)
            else:
                value, strict = choose_shortest_bound(last)
                yield Bound(value, strict, literal) if upper else Bound(value, not strict, -literal)
        yield Bound(self.high if upper else self.low)


@dataclass(eq=False)
class LinkedVariable(Variable):
    """An increasing `function` of `argument`, known only to lie between the images of the argument's bounds."""

    argument: Variable = field(default_factory=Variable)
    function: Callable[[float], float] = float

    def get_cell_index(self, is_true: IsTrue) -> int:
        return self.argument.get_cell_index(is_true)

    def iter_bounds(self, cell_index: int, upper: bool) -> Iterator[Bound]:
        relative_margin = _LINK_RELATIVE_ERROR if upper else -_LINK_RELATIVE_ERROR
        for bound in self.argument.iter_bounds(cell_index, upper):
            value = self.function(bound.value)
            if math.isfinite(value):
                value += relative_margin * abs(value)
            yield Bound(value, False, bound.reason)
