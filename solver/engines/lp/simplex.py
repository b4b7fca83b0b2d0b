"""A feasibility simplex in exact rationals, for systems on which the floating-point solver is inconclusive."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from ...problem import Deadline
from .certificates import Multipliers, substitute_variable
from .half_spaces import Bound, HalfSpace, Intervals, to_fraction

type Number = tuple[Fraction, Fraction]
"""A rational plus a multiple of a positive infinitesimal, which turns strict bounds into non-strict ones."""

_ZERO = Fraction(0)


class Simplex:
    """Columns are the variables, followed by one column for the weighted sum of each half-space.

    Nonbasic columns are within their bounds at all times. Each basic column is a linear expression in them.
    """

    def __init__(self, spaces: Sequence[HalfSpace], box: Intervals, start: Mapping[Any, float]) -> None:
        """Prepare to solve `spaces` in `box`. Variables stay at their `start`, or 0, unless they have to move."""
        self._variables = list(dict.fromkeys(variable for space in spaces for variable in space.weights))
        self._lower = [_convert_end(box[variable][0], 1) for variable in self._variables]
        self._upper = [_convert_end(box[variable][1], -1) for variable in self._variables]
        self._values: list[Number] = []
        for variable, lower, upper in zip(self._variables, self._lower, self._upper, strict=True):
            value = to_fraction(start.get(variable, 0.0)), _ZERO
            value = max(value, lower or value)
            self._values.append(min(value, upper or value))
        columns = {variable: column for column, variable in enumerate(self._variables)}
        self._rows: dict[int, dict[int, Fraction]] = {}
        for space in spaces:
            row = {columns[variable]: weight for variable, weight in space.weights.items() if weight}
            total = _ZERO, _ZERO
            for column, weight in row.items():
                total = _add_multiple(total, weight, self._values[column])
            self._rows[len(self._values)] = row
            self._values.append(total)
            self._lower.append(None)
            self._upper.append((space.bound, Fraction(-space.strict)))

    def solve(self, deadline: Deadline) -> Multipliers | None:
        """Return multipliers that certify infeasibility, or None if there is a solution.

        Raises:
            OutOfBudget: If `deadline` expires.
        """
        # Choosing the lowest column each time is Bland's rule, which prevents cycling.
        while violation := next(filter(None, map(self._find_violation, sorted(self._rows))), None):
            deadline.check()
            basic, target = violation
            direction = 1 if self._values[basic] < target else -1
            row = self._rows[basic]
            entering = next((column for column in sorted(row) if self._can_move(column, direction * row[column])), None)
            if entering is None:
                weights = {column: direction * weight for column, weight in row.items()} | {basic: Fraction(-direction)}
                offset = len(self._variables)
                return {column - offset: weight for column, weight in weights.items() if column >= offset}
            self._pivot(basic, entering, target)
        return None

    def get_solution(self) -> dict[Any, Fraction]:
        """Return a solution, after `solve` has returned None. The infinitesimal is replaced by a small rational."""
        epsilon = Fraction(1)
        for lower, value, upper in zip(self._lower, self._values, self._upper, strict=True):
            for smaller, larger in ((lower, value), (value, upper)):
                if smaller and larger and smaller[1] > larger[1]:
                    epsilon = min(epsilon, (larger[0] - smaller[0]) / (smaller[1] - larger[1]))
        pairs = zip(self._variables, self._values, strict=False)
        return {variable: rational + epsilon * multiple for variable, (rational, multiple) in pairs}

    def _find_violation(self, column: int) -> tuple[int, Number] | None:
        if (lower := self._lower[column]) and self._values[column] < lower:
            return column, lower
        if (upper := self._upper[column]) and self._values[column] > upper:
            return column, upper
        return None

    def _can_move(self, column: int, direction: Fraction) -> bool:
        return self._values[column] != (self._upper if direction > 0 else self._lower)[column]

    def _pivot(self, basic: int, entering: int, target: Number) -> None:
        row = self._rows.pop(basic)
        inverse = 1 / row.pop(entering)
        change = _add_multiple(target, Fraction(-1), self._values[basic])
        self._values[basic] = target
        self._values[entering] = _add_multiple(self._values[entering], inverse, change)
        expression = {column: -weight * inverse for column, weight in row.items()} | {basic: inverse}
        for column, other_row in self._rows.items():
            if entering in other_row:
                self._values[column] = _add_multiple(self._values[column], other_row[entering] * inverse, change)
                substitute_variable(other_row, entering, expression)
        self._rows[entering] = expression


def _convert_end(end: Bound, inward: int) -> Number | None:
    return (to_fraction(end.value), Fraction(inward * end.is_open)) if math.isfinite(end.value) else None


def _add_multiple(number: Number, factor: Fraction, other: Number) -> Number:
    return number[0] + factor * other[0], number[1] + factor * other[1] if other[1] else number[1]
