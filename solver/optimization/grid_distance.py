"""Distance as the objective of branch and bound: each grid cell has a cost."""

import math

import numpy as np

from ...rules import OutOfBudget
from ..engines.branch_and_bound.engine import CompiledGoal
from ..engines.branch_and_bound.grid import Cells, PackedRegion, Region
from ..problem import Deadline, Point, Verdict
from ..witnesses.simplification import find_round_number
from .metric import Metric, find_shortest_number, limit_unit
from .minimization import Incumbent, LimitedSearch, minimize_objective

_INITIAL_NODE_LIMIT = 3000
_NEIGHBORHOOD_NODE_LIMIT = 100


def minimize_distance_on_grid(
    goal: CompiledGoal, metric: Metric, region: Region, deadline: Deadline
) -> Incumbent[Point]:
    """Return the witness of `goal` in `region` that minimizes `metric`."""
    search_type = _MaxCostSearch if metric.norm == "linf" else _TotalCostSearch
    search = search_type(goal, metric, region, deadline)
    best = minimize_objective(search)
    if best.solution is None:
        return Incumbent(None, math.inf, best.lower_bound, best.is_optimal)
    point = search.choose_point(best.solution)
    return Incumbent(point, metric.compute_distance(point), best.lower_bound, best.is_optimal)


class _GridSearch(LimitedSearch[Cells]):
    """The cell costs and the steps that both norms share."""

    def __init__(self, goal: CompiledGoal, metric: Metric, region: Region, deadline: Deadline) -> None:
        super().__init__(Incumbent(lower_bound=0.0))
        self._goal = goal
        self._metric = metric
        self._deadline = deadline
        self._box = goal.grid.pack_region(region)
        self._cell_lows, self._cell_highs = goal.grid.get_cell_bounds(slice(None), region)
        self._costs = metric.compute_costs(self._cell_lows, self._cell_highs, goal.grid.cell_features)

    def choose_point(self, cells: Cells) -> Point:
        """Reduce the cost of `cells`, and return their point nearest to the start, with short decimal values."""
        cells = self._goal.reduce_cost(cells, self._box, self._costs)
        context = self._goal.goal.context
        columns = self._metric.start, self._cell_lows[cells], self._cell_highs[cells], self._metric.units
        rows = np.array([*columns, *context.feature_statistics]).T.tolist()
        values = []
        for feature, (start, low, high, unit, location, scale) in zip(context.features, rows, strict=True):
            if not low < high:
                value = low
            elif math.isnan(start):
                value = find_round_number(low, high, location, scale, feature.is_integer)
            else:
                value = min(max(start, low), high)
                if value != start and not feature.is_integer:
                    value = find_shortest_number(value, low, high, limit_unit(unit, start, value))
            values.append(value)
        return np.array(values)

    def _record_cells(self, cells: Cells) -> None:
        self.best.update_solution(cells, float(self._metric.aggregate_costs(self._costs[cells])))

    def _record_reduced_cells(self, cells: Cells) -> None:
        self._record_cells(self._goal.reduce_cost(cells, self._box, self._costs))

    def _find_cells(self, max_cost: float, node_limit: float = math.inf) -> tuple[Verdict, Cells | None]:
        """Search for a witness in which no feature costs more than `max_cost`."""
        box = self._box if max_cost == math.inf else self._goal.ensemble.trim_box(self._box, self._costs, max_cost)
        if box is None:
            return Verdict.NONE, None
        return self._goal.find_cells(box, self._deadline, self._costs, node_limit)


class _MaxCostSearch(_GridSearch):
    """The norm "linf", by bisection over the costs of the cells."""

    _limits: np.ndarray | None = None

    def choose_limit(self) -> float | None:
        if self.best.solution is None:
            return math.inf
        if self._limits is None:
            self._limits = np.sort(self._costs[self._costs < self.best.value])
        self._limits = self._limits[: self._limits.searchsorted(self.best.value)]
        if not len(self._limits):
            return None
        # Proofs are cheap under a low limit, so the pivot is below the median.
        return float(self._limits[len(self._limits) // 3])

    def search_within(self, limit: float) -> Verdict:
        verdict, cells = self._find_cells(limit)
        if cells is not None:
            self._record_cells(cells)
        elif verdict == Verdict.NONE and self._limits is not None:
            self._limits = self._limits[self._limits.searchsorted(limit, "right") :]
        return verdict


class _TotalCostSearch(_GridSearch):
    """The norms "l1" and "l0", by iterative deepening. When a proof is hard, some time goes to local search."""

    _node_limit = _INITIAL_NODE_LIMIT

    def choose_limit(self) -> float:
        if self.best.solution is None:
            return math.inf
        if self._metric.norm == "l0":
            return max(2.0, self.best.lower_bound + 1)
        return 1.5 * self.best.lower_bound or self.best.value / 10

    def search_within(self, limit: float) -> Verdict:
        if self.best.solution is not None:
            return self._exhaust_box(self._box, limit, self._node_limit)
        verdict, cells = self._find_cells(limit)
        if cells is not None:
            self._record_cells(cells)
            self._record_reduced_cells(cells)
        return verdict

    def recover_from_unknown(self) -> bool:
        if self.best.solution is None or not self._deadline.remaining:
            return False
        self._shrink_largest_change(self.best.solution)
        self._search_neighborhoods(self._node_limit // 4)
        self._node_limit *= 4
        return True

    def _exhaust_box(self, box: PackedRegion, limit: float, node_limit: float) -> Verdict:
        """Record the nearest witness in `box` under `limit`. The verdict is `UNKNOWN` if `node_limit` is too low."""
        costs = np.sign(self._costs) if self._metric.norm == "l0" else self._costs

        def get_budget() -> float:
            return min(limit, self.best.value) * (1 - 1e-10)

        confirm = self._goal.confirm_cells
        try:
            for search in self._goal.iter_searches():
                for cells in search.iter_candidates(box[None], self._deadline, confirm, costs, get_budget, node_limit):
                    self._record_reduced_cells(cells)
        except OutOfBudget:
            return Verdict.UNKNOWN
        return Verdict.NONE

    def _shrink_largest_change(self, cells: Cells | None) -> None:
        """Starting from `cells`, run short searches that each allow a smaller largest change than the last."""
        while cells is not None and self._costs[cells].any():
            self._record_reduced_cells(cells)
            _, cells = self._find_cells(0.8 * self._costs[cells].max(), _NEIGHBORHOOD_NODE_LIMIT)

    def _search_neighborhoods(self, node_limit: int) -> None:
        """Spend `node_limit` on short searches in which random features are fixed as in the best solution."""
        generator = np.random.default_rng(node_limit)
        grid = self._goal.grid
        for _ in range(node_limit // _NEIGHBORHOOD_NODE_LIMIT):
            cells = self.best.solution
            if cells is None or not self._deadline.remaining:
                return
            is_fixed = generator.random(len(cells)) < generator.uniform(0.2, 0.8)
            fixed_indices = np.flatnonzero(is_fixed).tolist()
            fixed_region = {index: grid.get_domain(index, int(cells[index])) for index in fixed_indices}
            box = self._box.copy()
            box[fixed_indices] = grid.pack_region(fixed_region)[fixed_indices]
            self._exhaust_box(box, math.inf, _NEIGHBORHOOD_NODE_LIMIT)
