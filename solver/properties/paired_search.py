"""Branch and bound over pairs of samples, with the varied feature fixed to one grid cell in each."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ...rules import OutOfBudget
from ..context import QueryContext
from ..engines.branch_and_bound.ensemble import SumConstraint
from ..engines.branch_and_bound.grid import Cells, Region
from ..engines.branch_and_bound.pairs import Fork, TreePairing
from ..engines.branch_and_bound.search import BranchAndBoundSearch
from ..engines.branch_and_bound.sums import Conjunction
from ..engines.lp.affine import Choice
from ..engines.protocol import NO_WITNESS, TIMED_OUT, SearchResult
from ..problem import Deadline, Point, Verdict
from ..witnesses.simplification import choose_point_in_box
from ..witnesses.statistics import FeatureStatistics

type Forks = dict[Choice, list[Fork]]

_FIRST_PASS_NODE_LIMIT = 300


class PairGoal(NamedTuple):
    """What a pair must satisfy."""

    iter_conjunctions: Callable[[Forks], Iterator[list[SumConstraint]]]
    """Yields the alternatives, given the nodes at which the trees separate the two samples."""
    confirm_pair: Callable[[Point], bool]
    region: Region


class PairedSearch:
    """Searches pairs that differ in the feature at `feature_index`. `statistics` has an entry for each of a pair's."""

    def __init__(
        self, context: QueryContext, feature_index: int, statistics: FeatureStatistics, is_quantitative: bool
    ) -> None:
        self._context = context
        self._feature_index = feature_index
        self._statistics = statistics
        self._is_quantitative = is_quantitative
        self._features = [*context.features, context.features[feature_index]]
        self._model = context.compiled
        self._grid = self._model.ensemble.grid
        self._pairing = TreePairing(self._model.ensemble, feature_index)

    def list_cells(self, region: Region) -> list[int]:
        """Return the varied feature's cells that intersect `region`."""
        domain = region.get(self._feature_index, self._context.domains[self._feature_index])
        return self._grid.list_cells(self._feature_index, domain)

    def find_pairs(
        self, goal: PairGoal, cells: Sequence[int], deadline: Deadline, max_count: int = 1
    ) -> list[SearchResult]:
        """Return up to `max_count` pairs with the feature in two of `cells`, or else one result without a pair.

        Each two cells get a short search. The undecided ones are searched fully only if no short search succeeds.
        """
        results = []
        undecided_cell_pairs = []
        for cell_pair in self._iter_cell_pairs(cells):
            if not deadline.remaining:
                return results or [TIMED_OUT]
            result = self._search_cell_pair(goal, cell_pair, deadline, _FIRST_PASS_NODE_LIMIT)
            if result.verdict == Verdict.FOUND:
                results.append(result)
            elif result.verdict == Verdict.UNKNOWN:
                undecided_cell_pairs.append(cell_pair)
            if len(results) == max_count or (results and result.verdict == Verdict.UNKNOWN):
                break
        if results:
            return results
        for cell_pair in undecided_cell_pairs:
            result = self._search_cell_pair(goal, cell_pair, deadline, math.inf)
            if result.verdict != Verdict.NONE:
                return [result]
        return [NO_WITNESS]

    def _search_cell_pair(
        self, goal: PairGoal, cell_pair: tuple[int, int], deadline: Deadline, node_limit: float
    ) -> SearchResult:
        forks = self._pairing.find_forks(*cell_pair)
        if not forks:
            return NO_WITNESS

        def confirm_cells(cells: Cells, _is_certain: bool) -> bool:
            return goal.confirm_pair(self._choose_pair(cells, cell_pair[1], goal.region))

        domains = [self._grid.get_domain(self._feature_index, cell) for cell in cell_pair]
        boxes = np.array([self._grid.pack_region({**goal.region, self._feature_index: domain}) for domain in domains])
        constraint_dnf = self._model.constraint_dnf
        costs = self._model.cell_costs
        for conjunction, first, second in product(goal.iter_conjunctions(forks), constraint_dnf, constraint_dnf):
            constraints = [*conjunction, *build_side_constraints(first, 0), *build_side_constraints(second, 1)]
            search = BranchAndBoundSearch(self._model.ensemble, constraints, side_count=2)
            candidates = search.iter_candidates(boxes, deadline, confirm_cells, costs, node_limit=node_limit)
            try:
                cells = next(candidates, None)
            except OutOfBudget:
                return TIMED_OUT
            if cells is not None:
                return SearchResult(Verdict.FOUND, self._choose_pair(cells, cell_pair[1], goal.region))
        return NO_WITNESS

    def _choose_pair(self, first_cells: Cells, second_cell: int, region: Region) -> Point:
        """Return a pair in `region` whose first sample is in `first_cells`, and whose second is in `second_cell`."""
        low, high = self._grid.get_cell_bounds(np.append(first_cells, second_cell), region)
        return choose_point_in_box(self._features, low, high, self._statistics)

    def _iter_cell_pairs(self, cells: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Yield the pairs of `cells` to compare: the nearest first, and among those the most frequent splits."""
        split_counts = np.bincount(self._pairing.ranks + 1, minlength=len(self._grid.low) + 1)[1:]
        for gap in range(1, self._compute_max_gap(len(cells)) + 1):
            cell_pairs = zip(cells, cells[gap:], strict=False)
            yield from sorted(cell_pairs, key=lambda cell_pair: -split_counts[cell_pair[0]])

    def _compute_max_gap(self, cell_count: int) -> int:
        """Return how far apart compared cells must be. Neighbors suffice unless cells are excluded or undefined."""
        constraints = self._context.constraints
        tables = self._context.lowered.sums.tables.values()
        may_be_undefined = self._is_quantitative and any(np.isnan(instruction.table).any() for instruction in tables)
        is_constrained = self._model.encodes_constraints and self._feature_index in constraints.feature_indices
        if may_be_undefined or is_constrained:
            return cell_count - 1
        return 1 + len(constraints.exclusions.values.get(self._feature_index, ()))


def build_side_constraints(conjunction: Conjunction, side: int) -> list[SumConstraint]:
    """Return `conjunction` as constraints on the first sample (`side` 0) or on the second (`side` 1)."""
    return [SumConstraint.from_affine(positive_sum.value, side) for positive_sum in conjunction]
