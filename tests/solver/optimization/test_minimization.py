"""`minimize_objective` with an objective that is not a distance."""

import math

from conjoin.solver.optimization.minimization import Incumbent, LimitedSearch, minimize_objective
from conjoin.solver.problem import Verdict


class ListSearch(LimitedSearch):
    """Minimizes over integers. The verdict is unknown after `max_calls` searches."""

    def __init__(self, values, max_calls=math.inf):
        super().__init__(Incumbent(lower_bound=-100))
        self.values = values
        self.remaining_calls = max_calls

    def choose_limit(self):
        return math.inf if self.best.solution is None else (self.best.lower_bound + self.best.value) // 2

    def search_within(self, limit):
        self.remaining_calls -= 1
        if self.remaining_calls < 0:
            return Verdict.UNKNOWN
        for index, value in enumerate(self.values):
            if value <= limit:
                self.best.update_solution(index, value)
                return Verdict.FOUND
        return Verdict.NONE

    def tighten_bound(self, limit):
        return limit + 1


def test_minimize_objective_finds_negative_minimum():
    assert minimize_objective(ListSearch([40, -3, 12, -17, -16])) == Incumbent(3, -17, -17, True)


def test_minimize_objective_proves_infeasibility():
    assert minimize_objective(ListSearch([])) == Incumbent(None, math.inf, math.inf, True)


def test_minimize_objective_keeps_valid_bounds_when_unknown():
    assert minimize_objective(ListSearch([40, -3, -17], max_calls=2)) == Incumbent(0, 40, -29, False)
