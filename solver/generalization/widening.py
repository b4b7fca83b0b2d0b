"""Widening the grid cell of a point to a maximal region that contains no counterexample."""

import math
from collections.abc import Callable, Iterable, Sequence

from ...rules.analysis.domains import FeatureDomain
from ..engines.branch_and_bound.grid import Grid, Region
from ..engines.protocol import TIMED_OUT, SearchResult
from ..problem import Deadline, Point, Verdict

type CounterexampleSearch = Callable[[Region, Deadline, float], SearchResult]
"""Searches a region under a deadline and a node limit. It may return `UNKNOWN` in place of a counterexample."""
type Bound = tuple[int, int]
"""A feature index and a direction: -1 for the lower bound, and 1 for the upper."""

DIRECTIONS = -1, 1
_STEP_GROWTH = 4


class RegionWidener:
    """Grows `region`, which starts as the cell of `point` in `grid` and must contain no counterexample then.

    Every step preserves that invariant, so a step has to search only the part that it adds, and the region is valid
    whenever the `deadline` passes.
    """

    def __init__(self, search: CounterexampleSearch, grid: Grid, point: Point, deadline: Deadline) -> None:
        self._search = search
        self._grid = grid
        self._domains = grid.domains
        self._deadline = deadline
        self._blocking_cells: dict[Bound, int] = {}
        """For each bound, the nearest cell that it is known not to reach."""
        self.cells = grid.locate_point(point)
        self.region = {
            index: grid.get_domain(index, cell) & self._domains[index] for index, cell in enumerate(self.cells.tolist())
        }
        self.is_minimal = True
        """False if a feature or a bound was retained without a proof that it is required."""

    def drop_feature_batches(self, feature_indices: list[int], node_limit: float) -> list[int]:
        """Drop leading quarters of `feature_indices` at once, until one cannot be dropped. Return the remainder."""
        while len(feature_indices) >= 8:
            batch_size = len(feature_indices) // 4
            batch = set(feature_indices[:batch_size])
            region = {index: domain for index, domain in self.region.items() if index not in batch}
            if self._search(region, self._deadline, node_limit).verdict != Verdict.NONE:
                break
            self.region = region
            feature_indices = feature_indices[batch_size:]
        return feature_indices

    def drop_features(self, feature_indices: Sequence[int], node_limits: Iterable[float]) -> None:
        """Remove from the region each feature of `feature_indices` that is not required."""
        self._drop_easiest_first(feature_indices, self._drop_feature, node_limits)

    def drop_bounds(self, node_limits: Iterable[float]) -> None:
        """Remove each lower or upper bound that is not required."""
        numeric_indices = [index for index, domain in self.region.items() if domain.low <= domain.high]
        bounds = [(index, direction) for index in numeric_indices for direction in DIRECTIONS]
        self._drop_easiest_first(bounds, self._drop_bound, node_limits)

    def extend_bounds(self, feature_index: int, node_limit: float) -> None:
        """Extend those bounds of a feature that `drop_bounds` proved to be required."""
        for direction in DIRECTIONS:
            if (feature_index, direction) in self._blocking_cells:
                self._extend_bound((feature_index, direction), node_limit)

    def maximize_bound(self, bound: Bound) -> None:
        """Remove `bound` or, if that is not proved valid, extend it as far as possible."""
        feature_index, direction = bound
        if self._drop_bound(bound, math.inf) != Verdict.NONE:
            self.block_cell(feature_index, self._locate_bound(self._domains[feature_index], bound), direction)
            self._extend_bound(bound, math.inf)

    def add_categories(self, feature_index: int, node_limit: float) -> None:
        """Add every category of the feature at `feature_index` that brings no counterexample."""
        other_codes = sorted(self._domains[feature_index].codes - self.region[feature_index].codes)
        groups = [other_codes] if other_codes else []
        while groups and self._deadline.remaining:
            codes = groups.pop()
            added_domain = FeatureDomain(math.inf, -math.inf, frozenset(codes), False)
            result = self._search_domain(feature_index, added_domain, node_limit)
            if result.verdict == Verdict.NONE:
                domain = self.region[feature_index]
                self.region[feature_index] = domain._replace(codes=domain.codes | added_domain.codes)
            elif len(codes) == 1:
                continue
            elif result.point is None:
                groups += [codes[::2], codes[1::2]]
            else:
                groups.append([code for code in codes if code != result.point[feature_index]])

    def add_missing_value(self, feature_index: int) -> None:
        """Allow the feature at `feature_index` to be missing, if that brings no counterexample."""
        domain = self.region[feature_index]
        if domain.allows_missing or not self._domains[feature_index].allows_missing:
            return
        missing_domain = FeatureDomain(math.inf, -math.inf, frozenset(), True)
        if self._search_domain(feature_index, missing_domain, math.inf).verdict == Verdict.NONE:
            self.region[feature_index] = domain._replace(allows_missing=True)

    def block_cell(self, feature_index: int, cell: int, direction: int = 0) -> None:
        """Record that the feature's interval cannot reach `cell`. `direction` defaults to the side that it is on."""
        point_cell = int(self.cells[feature_index])
        if max(cell, point_cell) >= self._grid.missing_cells[feature_index]:
            return
        direction = direction or (1 if cell > point_cell else -1)
        previous_cell = self._blocking_cells.get((feature_index, direction), cell)
        nearer_cell = min(cell, previous_cell) if direction > 0 else max(cell, previous_cell)
        self._blocking_cells[feature_index, direction] = nearer_cell

    def get_region(self) -> dict[int, FeatureDomain]:
        """Return the region without the features and the bounds that every sample satisfies."""
        region = {}
        for index, domain in self.region.items():
            full_domain = self._domains[index]
            if domain == full_domain:
                continue
            if domain.low <= domain.high:
                low = -math.inf if domain.low == full_domain.low else domain.low
                high = math.inf if domain.high == full_domain.high else domain.high
                domain = FeatureDomain(low, high, domain.codes, domain.allows_missing)
            region[index] = domain
        return region

    def _drop_easiest_first[T](
        self, parts: Sequence[T], drop: Callable[[T, float], Verdict], node_limits: Iterable[float]
    ) -> None:
        """Call `drop` on `parts` under each of `node_limits` in turn, retrying those that remain unknown.

        A proof is hard when the region is barely valid. After easier drops, a counterexample is usually quick to find.
        """
        for node_limit in node_limits:
            parts = [part for part in parts if drop(part, node_limit) == Verdict.UNKNOWN]
        if parts:
            self.is_minimal = False

    def _drop_feature(self, feature_index: int, node_limit: float) -> Verdict:
        full_domain = self._domains[feature_index]
        verdict = Verdict.NONE
        if self.region[feature_index] != full_domain:
            verdict = self._search_and_block(feature_index, full_domain, node_limit)
        if verdict == Verdict.NONE:
            del self.region[feature_index]
        return verdict

    def _drop_bound(self, bound: Bound, node_limit: float) -> Verdict:
        if bound in self._blocking_cells:
            return Verdict.FOUND
        feature_index, _ = bound
        outermost_cell = self._locate_bound(self._domains[feature_index], bound)
        verdict = self._move_bound(bound, outermost_cell, node_limit)
        if verdict == Verdict.FOUND:
            self._blocking_cells.setdefault(bound, outermost_cell)
        return verdict

    def _extend_bound(self, bound: Bound, node_limit: float) -> None:
        """Move `bound` towards its blocking cell by exponential search, since most bounds move only a little."""
        feature_index, direction = bound
        edge_cell = self._locate_bound(self.region[feature_index], bound)
        step = 1
        while self._deadline.remaining:
            gap = (self._blocking_cells[bound] - edge_cell) * direction
            if gap <= 1:
                return
            cell = edge_cell + direction * min(step, gap // 2)
            if self._move_bound(bound, cell, node_limit) == Verdict.NONE:
                edge_cell = cell
                step *= _STEP_GROWTH
            else:
                self.block_cell(feature_index, cell)

    def _move_bound(self, bound: Bound, cell: int, node_limit: float) -> Verdict:
        """Search the cells from `bound` to `cell`, and add them to the region if the verdict is `NONE`."""
        feature_index, direction = bound
        domain = self.region[feature_index]
        edge_cell = self._locate_bound(domain, bound)
        if edge_cell == cell:
            return Verdict.NONE
        first_cell, last_cell = sorted((edge_cell + direction, cell))
        added_domain = self._grid.get_domain(feature_index, first_cell, last_cell) & self._domains[feature_index]
        verdict = self._search_and_block(feature_index, added_domain, node_limit)
        if verdict == Verdict.NONE:
            low = min(domain.low, added_domain.low)
            high = max(domain.high, added_domain.high)
            self.region[feature_index] = FeatureDomain(low, high, domain.codes, domain.allows_missing)
        return verdict

    def _search_and_block(self, feature_index: int, domain: FeatureDomain, node_limit: float) -> Verdict:
        result = self._search_domain(feature_index, domain, node_limit)
        if result.point is not None:
            cell = self._grid.locate_value(feature_index, float(result.point[feature_index]))
            self.block_cell(feature_index, cell)
        return result.verdict

    def _search_domain(self, feature_index: int, domain: FeatureDomain, node_limit: float) -> SearchResult:
        """Search the region with `domain` in place of the feature's current one."""
        if not self._deadline.remaining:
            return TIMED_OUT
        return self._search({**self.region, feature_index: domain}, self._deadline, node_limit)

    def _locate_bound(self, domain: FeatureDomain, bound: Bound) -> int:
        feature_index, direction = bound
        return self._grid.locate_value(feature_index, domain.high if direction > 0 else domain.low)
