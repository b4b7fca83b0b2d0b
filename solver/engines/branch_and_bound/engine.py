"""The engine for goals over sums of trees."""

import math
from collections.abc import Iterable, Iterator, Sequence

from ....rules import OutOfBudget
from ....rules.common.arrays import FloatArray
from ...problem import Deadline, Point, Verdict
from ...witnesses.simplification import round_point
from ..goals import Goal
from ..protocol import INCONCLUSIVE, NO_WITNESS, TIMED_OUT, SearchResult
from .ensemble import SumConstraint, select_kernel
from .grid import Cells, PackedRegion, Region
from .search import BranchAndBoundSearch
from .sums import Conjunction, derive_implied_sums

_NODE_LIMIT_SCHEDULE = 200, 20_000, math.inf
"""Any conjunction can yield a witness, so each gets short runs before one may use all the time."""


def solve(goal: Goal, region: Region, deadline: Deadline, node_limit: float = math.inf) -> SearchResult:
    """Implement `Engine.solve`. Constraints that cannot be encoded are relaxed, and checked on the witness."""
    compiled_goal = get_compiled_goal(goal)
    if compiled_goal is None:
        return INCONCLUSIVE
    grid = compiled_goal.grid
    costs = goal.context.compiled.cell_costs
    verdict, cells = compiled_goal.find_cells(grid.pack_region(region), deadline, costs, node_limit)
    if cells is None:
        return NO_WITNESS if verdict == Verdict.NONE else TIMED_OUT
    point = grid.representative_values[cells]
    if not compiled_goal.is_exact:
        point = compiled_goal.simplify_witness(point, region)
        if not goal.is_witness(point):
            return INCONCLUSIVE
    return SearchResult(Verdict.FOUND, point)


def get_compiled_goal(goal: Goal) -> CompiledGoal | None:
    """Return `goal` prepared for branch and bound, or None if it depends on more than features and sums of trees."""
    return goal.get_state(_compile_goal)


def _compile_goal(goal: Goal) -> CompiledGoal | None:
    return None if goal.dnf is None else CompiledGoal(goal, goal.dnf)


class CompiledGoal:
    """One search for each conjunction of a goal. Unless `is_exact`, the searches ignore the constraints."""

    def __init__(self, goal: Goal, dnf: Sequence[Conjunction]) -> None:
        self.goal = goal
        self._model = goal.context.compiled
        self.ensemble = self._model.ensemble
        self.grid = self.ensemble.grid
        self.is_exact = self._model.encodes_constraints
        self._conjunctions = [
            (*conjunction, *constraint) for conjunction in dnf for constraint in self._model.constraint_dnf
        ]
        self._searches: dict[int, BranchAndBoundSearch] = {}

    def iter_searches(self) -> Iterator[BranchAndBoundSearch]:
        """Yield the search of each conjunction, creating it on first use."""
        for index, conjunction in enumerate(self._conjunctions):
            if index not in self._searches:
                positive_sums = (*derive_implied_sums(conjunction), *conjunction)
                constraints = [SumConstraint.from_affine(positive_sum.value) for positive_sum in positive_sums]
                self._searches[index] = BranchAndBoundSearch(self.ensemble, constraints)
            yield self._searches[index]

    def find_cells(
        self, box: PackedRegion, deadline: Deadline, costs: FloatArray, node_limit: float = math.inf
    ) -> tuple[Verdict, Cells | None]:
        """Search `box` for cells that satisfy the goal. Among equivalent cells, those with low `costs` come first."""
        if not deadline.remaining:
            return Verdict.UNKNOWN, None
        pending: Iterable[BranchAndBoundSearch] = self.iter_searches()
        schedule = _NODE_LIMIT_SCHEDULE if len(self._conjunctions) > 1 else (math.inf,)
        for round_limit in schedule:
            undecided = []
            for search in pending:
                candidates = search.iter_candidates(
                    box[None], deadline, self.confirm_cells, costs, node_limit=min(round_limit, node_limit)
                )
                try:
                    cells = next(candidates, None)
                except OutOfBudget:
                    if round_limit >= node_limit or not deadline.remaining:
                        return Verdict.UNKNOWN, None
                    undecided.append(search)
                    continue
                if cells is not None:
                    return Verdict.FOUND, cells
            pending = undecided
        return Verdict.NONE, None

    def confirm_cells(self, cells: Cells, is_certain: bool) -> bool:
        """Return whether `cells` satisfy the goal. They are scored unless the search `is_certain` of them."""
        if is_certain:
            return True
        point = self.grid.representative_values[cells]
        if self.is_exact:
            return self.goal.is_witness(point)
        return bool(self.goal.evaluate_condition(point[:, None])[0])

    def reduce_cost(self, cells: Cells, box: PackedRegion, costs: FloatArray) -> Cells:
        """Return cells of `box` that satisfy the goal and cost no more than `cells`.

        Only the conjunctions that have been searched are tried, because there may be thousands.
        """
        cells = cells.copy()
        for search in list(self._searches.values()):
            search.reduce_cost(cells, box, costs)
        return cells

    def simplify_witness(self, point: Point, region: Region) -> Point:
        """Return a witness in `region` with round values, no further from the typical values than `point`."""
        cells = self.grid.locate_point(point)
        cells = self.reduce_cost(cells, self.grid.pack_region(region), self._model.cell_costs)
        low, high = self.grid.get_cell_bounds(cells, region)
        kernel = select_kernel(round_point, 20 * len(cells))
        kernel(low, high, *self.goal.context.feature_statistics, self._model.is_integer)
        return low
