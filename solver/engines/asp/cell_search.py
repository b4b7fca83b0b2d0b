"""Branch and bound within one cell of the thresholds, over integer variables and floating-point ties.

A node is pruned by an exact certificate, or by scoring its points with the code that predicts.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ....rules.common.arrays import BoolArray, FloatArray
from ....rules.common.floats import MAX_FLOAT, find_last_float, get_next_float, get_previous_float
from ....rules.ir.instructions import LessEqual
from ...problem import Point
from ..lp.certificates import Conflict
from ..lp.checker import LinearChecker, Solution
from ..lp.half_spaces import (
    NO_ROUNDING,
    Bound,
    HalfSpace,
    Intervals,
    compute_rounding_error,
    estimate_excess,
    get_minimizing_corner,
    is_fixed,
    tighten_for_integers,
)
from ..lp.margins import add_margins, relax_rows, shrink_box
from ..lp.variables import LinkedVariable, Variable

type Verifier = Callable[[FloatArray, Collection[LessEqual] | None], BoolArray]
"""Returns which columns of the points give some predicates, or for None all, their required truth values."""

_BATCH_SIZE = 2**14
"""A node with up to this many points is enumerated."""
_MAX_TIED_POINTS = 2**22
"""The same for a tie, which has no certificate that holds after rounding."""
_MAX_NODES = 20_000
_MAX_TIED_NODES = 12
_MAX_UNCONFIRMED_NODES = 24
_INTERIOR_SEARCH_NODE = 8
_PROBE_COUNT = 512


class _Node(NamedTuple):
    spaces: Sequence[HalfSpace]
    box: Intervals
    tied_predicates: frozenset[LessEqual] | None = None
    """Set if the node is infeasible in exact arithmetic and no point has been seen to satisfy these predicates."""


class CellSearch:
    """If `find_witness` returns None, the cell is refuted unless `unconfirmed_point` or `has_open_tie` is set."""

    def __init__(
        self,
        checker: LinearChecker,
        slots: Mapping[Variable, int],
        point: Point,
        low: Point,
        high: Point,
        verify: Verifier,
    ) -> None:
        """Search the cell from `low` to `high`. `point` has the values of the features that are not in `slots`."""
        self.unconfirmed_point: Point | None = None
        """A point of a node that could be neither refuted nor confirmed."""
        self.used_rows: set[int] = set()
        """The indices of the half-spaces on which the refutation depends."""
        self.used_scoring = False
        """Whether the refutation also depends on results of `verify`."""
        self.joint_tie: Conflict | None = None
        """A certificate for the whole cell, if several half-spaces are tied in it."""
        self.has_open_tie = False
        """Whether a tie had too many points to score them all. It is refuted in exact arithmetic only."""
        self.batch_count = 0
        """How many batches of points were enumerated."""
        self._checker = checker
        self._slots = slots
        self._point = point
        self._low = low
        self._high = high
        self._verify = verify
        self._spaces: Sequence[HalfSpace] = ()
        self._stack: list[_Node] = []
        self._node_count = 0
        self._tied_count = 0
        self._unconfirmed_count = 0

    def find_witness(self, spaces: Sequence[HalfSpace], box: Intervals) -> Point | None:
        """Return a verified point of `spaces` in `box`, or None. Raises `OutOfBudget` if the deadline expires."""
        self._spaces = spaces
        self._stack = [_Node(spaces, box)]
        while self._stack and self._unconfirmed_count < _MAX_UNCONFIRMED_NODES:
            self._checker.deadline.check()
            self._node_count += 1
            if self._node_count > _MAX_NODES:
                self.unconfirmed_point = self._point
                break
            if (witness := self._visit_node(self._stack.pop())) is not None:
                return witness
        return None

    def round_solution(self, solution: Solution, box: Intervals) -> FloatArray:
        """Return points of `box` near `solution`. An equation is often met exactly by a nearby short decimal."""
        point = self._point.copy()
        for variable, slot in self._slots.items():
            if variable in solution:
                point[slot] = min(max(solution[variable], -MAX_FLOAT), MAX_FLOAT)
        shortened = ([float(f"{value:.{digits}g}") for value in point.tolist()] for digits in (12, 4))
        return self._clip_points(np.column_stack([point, *shortened, point.clip(-1e290, 1e290).round(9)]), box)

    def select_witness(self, points: FloatArray) -> Point | None:
        """Return the first column of `points` that passes all predicates, or None."""
        is_valid = self._verify(points, None)
        return points[:, is_valid.argmax()].copy() if is_valid.any() else None

    def _visit_node(self, node: _Node) -> Point | None:
        spaces = [tighten_for_integers(space, node.box) for space in node.spaces]
        if self._resolve_corner_tie(node, spaces):
            return None
        result = self._checker.solve(spaces, node.box)
        if isinstance(result, Conflict) and not result.is_tie:
            self.used_rows.update(result.row_indices)
            return None
        if isinstance(result, Conflict) and self._node_count == 1:
            self.joint_tie = result
        max_point_count = _MAX_TIED_POINTS if node.tied_predicates else _BATCH_SIZE
        if (slot_values := self._list_values(self._bound_last_variable(node.box), max_point_count)) is not None:
            self.used_rows.update(range(len(spaces)))
            self.used_scoring = True
            return self._enumerate_points(slot_values)
        if isinstance(result, Conflict):
            return self._relax_conflict(node, spaces, result)
        return self._search_near(node, spaces, result)

    def _search_near(self, node: _Node, spaces: Sequence[HalfSpace], solution: Solution) -> Point | None:
        """Try points near `solution` of the relaxation, and branch if none is a witness."""
        points = self.round_solution(solution, node.box)
        if (witness := self.select_witness(points)) is not None:
            return witness
        integers = [variable for variable in solution if variable.is_integer and not is_fixed(node.box[variable])]
        fractional = [variable for variable in integers if 1e-9 < solution[variable] % 1 < 1 - 1e-9]
        # Below a limit on the distance there is rarely an interior, and the exact simplex is slow.
        tries_interior = self._node_count == _INTERIOR_SEARCH_NODE and self._checker.objective is None
        if not fractional or node.tied_predicates is not None or tries_interior:
            exact_solution = self._checker.solve_exactly(spaces, node.box)
            if isinstance(exact_solution, Conflict):
                return self._relax_conflict(node, spaces, exact_solution)
            probes = np.hstack(list(self._generate_probes(node, spaces, exact_solution, points)))
            if (witness := self.select_witness(probes)) is not None:
                return witness
            if node.tied_predicates and self._verify(probes, node.tied_predicates).any():
                node = node._replace(tied_predicates=None)
            if not fractional:
                solution = exact_solution
                fractional = [variable for variable in integers if solution[variable] % 1]
        if not integers and (boundary_point := self._bisect_last_variable(node.box)) is not None:
            self.used_rows.update(range(len(spaces)))
            self.used_scoring = True
            return self.select_witness(boundary_point)
        if node.tied_predicates is not None:
            self._tied_count += 1
            if not integers or self._tied_count > _MAX_TIED_NODES:
                self.has_open_tie = self.used_scoring = True
                return None
        elif not fractional:
            self._unconfirmed_count += 1
            has_link = any(isinstance(variable, LinkedVariable) for variable in node.box)
            if has_link:
                self._stack.clear()  # The caller refines the link's bounds, which gains more than branching.
            if has_link or not integers or self._unconfirmed_count >= _MAX_UNCONFIRMED_NODES:
                self.unconfirmed_point = points[:, 0].copy()
                return None
        variable = max(fractional or integers, key=lambda variable: self._rank_variable(variable, spaces, node.box))
        self._branch_on(node, variable, solution[variable])
        return None

    def _rank_variable(self, variable: Variable, spaces: Sequence[HalfSpace], box: Intervals) -> tuple[bool, float]:
        """Branch on bounded variables first, which terminates, and among those on the coarsest."""
        weight = max((abs(space.float_weights.get(variable, 0.0)) for space in spaces if space.predicate), default=0.0)
        return math.isfinite(box[variable][1].value - box[variable][0].value), weight

    def _branch_on(self, node: _Node, variable: Variable, value: float | Fraction) -> None:
        low, high = (end.value for end in node.box[variable])
        nearest = min(max(float(round(min(max(value, -MAX_FLOAT), MAX_FLOAT))), low), high)
        lower = low, min(nearest - 1, get_previous_float(nearest))
        upper = max(nearest + 1, get_next_float(nearest)), high
        if abs(value - nearest) <= 1e-9:
            intervals = [lower, upper, (nearest, nearest)]
        elif value < nearest:
            intervals = [lower, (nearest, high)]
        else:
            intervals = [upper, (low, nearest)]
        if (low, high) in intervals:
            intervals = [lower, upper, (nearest, nearest)]
        for first, last in intervals:
            if first <= last:
                self._stack.append(node._replace(box=node.box | {variable: (Bound(first), Bound(last))}))

    def _resolve_corner_tie(self, node: _Node, spaces: Sequence[HalfSpace]) -> bool:
        """If a half-space touches the box only within rounding, score its corner. Return whether there was one."""
        for index, space in enumerate(spaces):
            if space.predicate is None or space.rounding is NO_ROUNDING or not space.rounding.monotone:
                continue
            corner = get_minimizing_corner(space, node.box)
            excess, estimate_error = estimate_excess(space, corner)
            if excess == -math.inf or abs(excess) > estimate_error + compute_rounding_error(space, corner, node.box):
                continue
            if not all(variable in self._slots or is_fixed(node.box[variable]) for variable in space.weights):
                continue
            point = self._point.copy()
            corner_box = dict(node.box)
            for variable in corner.keys() & self._slots.keys():
                low, high = self._get_range(variable, node.box)
                value = high if space.weights[variable] < 0 else low
                point[self._slots[variable]] = value
                corner_box[variable] = Bound(value), Bound(value)
            self.used_rows.add(index)
            self.used_scoring = True
            if self._verify(point[:, None], [space.predicate])[0]:
                relaxed = relax_rows(node.spaces, [index], node.box, corner)
                box = shrink_box(space, node.box)
                self._stack.append(node._replace(spaces=relaxed, box=box))
                if self._list_values(box, _BATCH_SIZE) is None and not all(
                    is_fixed(box[variable]) for variable in corner
                ):
                    self._stack.append(node._replace(spaces=relaxed, box=corner_box))
            return True
        return False

    def _relax_conflict(self, node: _Node, spaces: Sequence[HalfSpace], conflict: Conflict) -> None:
        """Prune `node`. If `conflict` is a tie, continue with the points that are within rounding of it."""
        self.used_rows.update(conflict.row_indices)
        if conflict.is_unbounded:
            self.has_open_tie = self.used_scoring = True
        elif conflict.is_tie:
            predicates = frozenset(
                predicate for index in conflict.row_indices if (predicate := spaces[index].predicate)
            )
            box = shrink_box(conflict.combined, node.box)
            relaxed = relax_rows(spaces, conflict.row_indices, box, {})
            self._stack.append(_Node(relaxed, box, predicates))

    def _bound_last_variable(self, box: Intervals) -> Intervals:
        """If one feature is the only free variable of `box`, narrow it to where every half-space can hold."""
        free = [variable for variable in box if not is_fixed(box[variable])]
        if len(free) != 1 or free[0] not in self._slots:
            return box
        (variable,) = free
        low, high = self._get_range(variable, box)
        for space in self._spaces:
            weight = space.float_weights.get(variable, 0.0)
            if abs(weight) <= 4 * space.rounding.relative.get(variable, 0.0):
                continue
            corner = get_minimizing_corner(space, box) | {variable: Bound(0.0)}
            crossing = -estimate_excess(space, corner)[0] / weight
            corner[variable] = Bound(crossing)
            if math.isfinite(crossing):
                error = compute_rounding_error(space, corner, box) + estimate_excess(space, corner)[1]
                limit = crossing + 2 * error / weight
                if weight > 0:
                    high = min(high, limit // 1 if variable.is_integer else limit)
                else:
                    low = max(low, -(-limit // 1) if variable.is_integer else limit)
        return box | {variable: (Bound(low), Bound(high))} if low <= high else box

    def _bisect_last_variable(self, box: Intervals) -> FloatArray | None:
        """If one feature is free and all predicates are monotone, return a point that passes if any in `box` does."""
        free = [variable for variable in box if not is_fixed(box[variable])]
        if len(free) != 1 or free[0] not in self._slots:
            return None
        (variable,) = free
        low, high = self._get_range(variable, self._bound_last_variable(box))
        if max(-low, high) > 1e300 or not all(space.predicate and space.rounding.monotone for space in self._spaces):
            return None
        point = self._clip_points(self._point[:, None].copy(), box)
        upper_predicates = [
            row.predicate for row in self._spaces if row.predicate and row.float_weights.get(variable, 0.0) > 0
        ]

        def is_below_upper_bounds(value: float) -> bool:
            point[self._slots[variable]] = value
            return value <= low or (value <= high and bool(self._verify(point, upper_predicates)[0]))

        # The other predicates are lower bounds, so the largest value that the upper bounds allow is the best for them.
        point[self._slots[variable]] = find_last_float(is_below_upper_bounds)
        return point

    def _get_range(self, variable: Variable, box: Intervals) -> tuple[float, float]:
        """Return the smallest and the largest float that the feature `variable` can take in `box`."""
        slot = self._slots[variable]
        low, high = box[variable]
        return max(low.value, float(self._low[slot]), -MAX_FLOAT), min(high.value, float(self._high[slot]), MAX_FLOAT)

    def _clip_points(self, points: FloatArray, box: Intervals) -> FloatArray:
        for variable, slot in self._slots.items():
            values = points[slot].round() if variable.is_integer else points[slot]
            low, high = self._get_range(variable, box)
            points[slot] = np.minimum(np.maximum(values, low), high) + 0.0
        return points

    def _list_values(self, box: Intervals, max_point_count: int) -> dict[int, Point] | None:
        """Return every value of each feature in `box`, or None if it has more than `max_point_count` points."""
        slot_values = {}
        point_count = 1
        for variable, slot in self._slots.items():
            low, high = self._get_range(variable, box)
            step = max(math.ulp(min(max(0.0, low), high)), float(variable.is_integer))
            step_count = (high - low) / step
            if not point_count * (step_count + 1) <= max_point_count:
                return None
            slot_values[slot] = low + step * np.arange(round(step_count) + 1)
            point_count *= len(slot_values[slot])
        return slot_values

    def _enumerate_points(self, slot_values: Mapping[int, Point]) -> Point | None:
        """Score every combination of the values in `slot_values`, and return the first witness."""
        point_count = math.prod(map(len, slot_values.values()))
        for start in range(0, point_count, _BATCH_SIZE):
            self._checker.deadline.check()
            self.batch_count += 1
            indices = np.arange(start, min(start + _BATCH_SIZE, point_count))
            points = np.repeat(self._point[:, None], len(indices), axis=1)
            for slot, values in slot_values.items():
                indices, remainders = np.divmod(indices, len(values))
                points[slot] = values[remainders]
            if (witness := self.select_witness(points)) is not None:
                return witness
        return None

    def _generate_probes(
        self, node: _Node, spaces: Sequence[HalfSpace], solution: Solution, points: FloatArray
    ) -> Iterator[FloatArray]:
        """Yield points in the interior of `spaces`, and points within rounding of `solution` and of `points`."""
        bases = [points, self.round_solution(solution, node.box)]
        rng = np.random.default_rng(self._node_count)
        if node.tied_predicates is None:
            for relative_margin in (1e-3, 1e-8, 1e-13):
                interior = self._checker.solve_exactly(add_margins(spaces, solution, relative_margin), node.box)
                if not isinstance(interior, Conflict):
                    yield self.round_solution(interior, node.box)
                    break
        statistics = {variable: self._checker.statistics[variable] for variable in self._slots}
        for _ in range(0 if self._tied_count else 2):
            start = {variable: rng.normal(location, scale) for variable, (location, scale) in statistics.items()}
            start = {variable: round(value) if variable.is_integer else value for variable, value in start.items()}
            if not isinstance(other := self._checker.solve_exactly(spaces, node.box, start), Conflict):
                bases.append(self.round_solution(other, node.box))
        yield from bases
        probes = np.repeat(np.hstack([base[:, :2] for base in bases]), _PROBE_COUNT // 4, axis=1)
        lattice_points = np.repeat(points[:, :1], 4 * _PROBE_COUNT, axis=1)
        for variable, slot in self._slots.items():
            if variable.is_integer:
                lattice_points[slot] += rng.normal(0.0, max(statistics[variable][1], 1.0), lattice_points.shape[1])
            else:
                scales = statistics[variable][1] * rng.integers(2, size=probes.shape[1])
                magnitudes = np.maximum(np.abs(probes[slot]), scales)
                probes[slot] += magnitudes * 2.0**-53 * rng.integers(-4, 5, probes.shape[1])
        yield self._clip_points(np.hstack([probes, lattice_points]), node.box)
