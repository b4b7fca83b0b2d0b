"""Minimizing an objective by repeated searches under a limit. It knows nothing of distances or of engines."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from ..problem import Verdict


@dataclass
class Incumbent[Solution]:
    """The best `solution` so far, its objective `value`, and a proved `lower_bound` on the minimum.

    If `is_optimal` and `solution` is None, the problem is proved infeasible.
    """

    solution: Solution | None = None
    value: float = math.inf
    lower_bound: float = -math.inf
    is_optimal: bool = False

    def update_solution(self, solution: Solution, value: float) -> None:
        """Keep `solution` if its `value` is lower than the current one."""
        if value < self.value:
            self.solution = solution
            self.value = value


class LimitedSearch[Solution](ABC):
    """An objective, together with an engine that can search for solutions under a limit on it."""

    def __init__(self, best: Incumbent[Solution]) -> None:
        self.best = best

    @abstractmethod
    def choose_limit(self) -> float | None:
        """Return the next limit, or None if no solution can be better than `best`."""

    @abstractmethod
    def search_within(self, limit: float) -> Verdict:
        """Search under `limit`, and record each better solution in `best`.

        `NONE` is a proof that no solution under `limit` is better than `best` is now.
        """

    def recover_from_unknown(self) -> bool:
        """Prepare another attempt after an `UNKNOWN` search. Return False to stop."""
        return False

    def tighten_bound(self, limit: float) -> float:
        """Return the lower bound that follows from refuting `limit`."""
        return limit

    def is_exact(self) -> bool:
        """Return whether running out of limits proves `best` optimal."""
        return True


def minimize_objective[Solution](search: LimitedSearch[Solution]) -> Incumbent[Solution]:
    """Close the gap between the lower bound and the best value of `search`. Both remain valid if it stops early."""
    best = search.best
    while best.lower_bound < best.value:
        limit = search.choose_limit()
        if limit is None:
            break
        verdict = search.search_within(limit)
        if verdict == Verdict.NONE:
            best.lower_bound = min(search.tighten_bound(limit), best.value)
        elif verdict == Verdict.UNKNOWN and not search.recover_from_unknown():
            return best
    if search.is_exact():
        best.lower_bound = best.value
        best.is_optimal = True
    return best
