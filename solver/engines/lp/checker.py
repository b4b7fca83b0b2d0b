"""The LP checker: do some half-spaces intersect inside a box? Every "no" has a verified certificate."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ....rules import OutOfBudget
from ...problem import Deadline
from .certificates import Conflict, check_combination, repair_multipliers, verify_multipliers
from .half_spaces import HalfSpace, Intervals, estimate_excess, is_fixed
from .highs import HintSolver, ScaledSystem, VariableStatistics
from .simplex import Simplex

type Solution = Mapping[Any, float | Fraction]


class LinearChecker:
    """All methods raise `OutOfBudget` if the deadline expires. It knows nothing of clingo."""

    def __init__(self) -> None:
        self.deadline = Deadline(None)
        self.statistics: VariableStatistics = {}
        self.objective: Any = None
        """If this is a variable, `suggest_point` minimizes it and ignores `statistics`."""
        self._hints = HintSolver()

    def find_conflict(self, spaces: Sequence[HalfSpace], box: Intervals) -> Conflict | None:
        """Return a certificate that `spaces` have no real solution in `box`. None proves nothing."""
        if conflict := _find_single_conflict(spaces, box):
            return conflict
        indices = [index for index, space in enumerate(spaces) if not _is_redundant(space, box)]
        occurrences = (variable for index in indices for variable in spaces[index].float_weights)
        free = [variable for variable in occurrences if not is_fixed(box[variable])]
        # Half-spaces that share no free variable are feasible together if each is by itself.
        if len(free) == len(set(free)):
            return None
        result = self._solve_jointly([spaces[index] for index in indices], box)
        if not isinstance(result, Conflict):
            return None
        return result._replace(row_indices=[indices[index] for index in result.row_indices])

    def solve(self, spaces: Sequence[HalfSpace], box: Intervals) -> Conflict | Solution:
        """Return a certificate that `spaces` have no real solution in `box`, or else an approximate solution."""
        return _find_single_conflict(spaces, box) or self._solve_jointly(spaces, box)

    def solve_exactly(
        self, spaces: Sequence[HalfSpace], box: Intervals, start: Mapping[Any, float] | None = None
    ) -> Conflict | Solution:
        """As `solve`, but the solution is exact, and near `start` or the variables' locations."""
        start = start or {variable: location for variable, (location, _) in self.statistics.items()}
        simplex = Simplex(spaces, box, start)
        if (multipliers := simplex.solve(self.deadline)) is None:
            return simplex.get_solution()
        if (conflict := verify_multipliers(spaces, multipliers, box)) is None:
            raise OutOfBudget("The weights of the linear inequalities differ by more than the range of float64.")
        return conflict

    def suggest_point(self, spaces: Sequence[HalfSpace], box: Intervals) -> Solution | None:
        """Return an approximate integer-feasible point with slack, near `statistics`. None proves nothing."""
        self._hints.deadline = self.deadline
        system = ScaledSystem(spaces, box, self.statistics, integral=True)
        for row_mask in (~system.defining, system.strict):
            solution = self._hints.maximize_slack(system, row_mask)
            if solution is None or solution.slack <= system.tolerance:
                continue
            if self.objective in system.variables:
                margins = np.minimum(solution.slack / 2, 1e-7 + system.rounding_slack)
                values = self._hints.minimize_variable(system, system.bounds - row_mask * margins, self.objective)
            else:
                margin = min(solution.slack / 2, 1e-3)
                values = self._hints.minimize_deviation(system, system.bounds - row_mask * margin, self.statistics)
            return system.unscale_point(solution.values if values is None else values)
        return None

    def _solve_jointly(self, spaces: Sequence[HalfSpace], box: Intervals) -> Conflict | Solution:
        self._hints.deadline = self.deadline
        system = ScaledSystem(spaces, box, self.statistics, integral=False)
        solution = self._hints.maximize_slack(system, np.ones_like(system.strict))
        if solution and abs(solution.slack) <= system.tolerance and not system.strict.all():
            solution = self._hints.maximize_slack(system, system.strict)
        if solution and solution.slack > system.tolerance:
            return system.unscale_point(solution.values)
        multipliers = repair_multipliers(spaces, solution.multipliers, box) if solution else {}
        return verify_multipliers(spaces, multipliers, box) or self.solve_exactly(spaces, box)


def _find_single_conflict(spaces: Sequence[HalfSpace], box: Intervals) -> Conflict | None:
    """Return a half-space that misses `box` by itself, preferring one that is not a tie."""
    tie = None
    for index, space in enumerate(spaces):
        conflict = check_combination(spaces, [index], space, box)
        if conflict and not conflict.is_tie:
            return conflict
        tie = tie or conflict
    return tie


def _is_redundant(space: HalfSpace, box: Intervals) -> bool:
    corner = {variable: box[variable][0 if weight < 0 else 1] for variable, weight in space.float_weights.items()}
    excess, error = estimate_excess(space, corner)
    return -np.inf < excess < -error
