"""Distance as the objective of the general engine: a variable of the LP, bounded by half-spaces."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial

import numpy as np

from ...rules import OutOfBudget, Threshold
from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.common.floats import get_previous_float
from ...rules.ir.lowering import Lowering
from ..engines.asp.arithmetic import ArithmeticEncoder
from ..engines.asp.engine import build_problem, solve_in_session
from ..engines.asp.facts import TRUE
from ..engines.asp.session import Session
from ..engines.branch_and_bound.grid import Region
from ..engines.goals import Goal, convert_region_to_conditions
from ..engines.lp.half_spaces import HalfSpace, to_fraction
from ..engines.lp.propagator import GuardedHalfSpace
from ..engines.lp.variables import OrderLiteral, Variable
from ..engines.portfolio import solve_goal
from ..engines.sampling_engine import sample_witnesses
from ..engines.selection import select_engines
from ..problem import Deadline, Point, Verdict
from ..witnesses.statistics import FeatureStatistics
from .coordinate_descent import move_towards_start
from .knapsack import solve_knapsack
from .metric import TOLERANCE, Metric
from .minimization import Incumbent, LimitedSearch, minimize_objective

_GRACE_SECONDS = 0.5
"""Time past the deadline for the final coordinate descent."""
_SAMPLED_START_COUNT = 2
_GAP_GROWTH = 30
_MAX_GAP = 0.1


def minimize_distance_by_lp(
    goal: Goal, metric: Metric, region: Region, deadline: Deadline, best: Incumbent[Point]
) -> Incumbent[Point]:
    """Improve `best`, in place, towards the witness of `goal` in `region` that minimizes `metric`, and return it."""
    if deadline.remaining:
        solve_knapsack(goal, metric, region, best)
    best.is_optimal = best.solution is not None and best.value <= best.lower_bound * (1 + TOLERANCE)
    if best.solution is None and "sampling" in select_engines("goal", goal.context.size):
        witnesses = sorted(sample_witnesses(goal, region).T, key=metric.compute_distance)
        for witness in witnesses[:_SAMPLED_START_COUNT]:
            point = move_towards_start(goal, metric, region, witness, deadline)
            best.update_solution(point, metric.compute_distance(point))
    if best.is_optimal:
        best.lower_bound = best.value
    else:
        with suppress(OutOfBudget):  # Grounding raises if the deadline is too near.
            minimize_objective(_LinearSearch(goal, metric, region, deadline, best))
    if best.solution is None and not best.is_optimal:
        best.solution = solve_goal(goal, region, deadline).point
    if best.solution is not None:
        grace_deadline = Deadline(deadline.remaining + _GRACE_SECONDS)
        best.solution = move_towards_start(goal, metric, region, best.solution, grace_deadline)
        best.value = metric.compute_distance(best.solution)
    return best


class _LinearSearch(LimitedSearch[Point]):
    """Alternates between the limit just under the best distance, and the midpoint between that and the bound."""

    def __init__(self, goal: Goal, metric: Metric, region: Region, deadline: Deadline, best: Incumbent[Point]) -> None:
        super().__init__(best)
        self._goal = goal
        self._metric = metric
        self._deadline = deadline
        self._distance = Variable(0.0)
        location = np.where(np.isnan(metric.start), goal.context.feature_statistics.location, metric.start)
        statistics = FeatureStatistics(location, metric.units)
        encode_distance = partial(_encode_distance, metric, self._distance)
        self._session = Session(build_problem(goal), deadline, statistics, encode_distance)
        self._session.engine.checker.objective = None if metric.norm == "l0" else self._distance
        self._conditions = [goal.condition, *convert_region_to_conditions(goal.context, region)]
        self._distance_step = _find_distance_step(goal, metric, region)
        self._relative_gap = 2 * TOLERANCE
        self._should_bisect = False
        self._is_exhausted = False

    def choose_limit(self) -> float | None:
        max_limit = self._compute_max_limit()
        if self._is_exhausted or max_limit < self.best.lower_bound:
            return None
        return (self.best.lower_bound + max_limit) / 2 if self._should_bisect else max_limit

    def search_within(self, limit: float) -> Verdict:
        lp_limit = limit
        if self._distance_step and limit < math.inf:
            # No distance lies between two multiples of the step, and the lower one gives a far tighter relaxation.
            lp_limit = min(limit, (limit // self._distance_step + TOLERANCE) * self._distance_step)
        filter_limit = limit
        if self.best.value < math.inf:
            # The filter accepts every point within the limit, and none as far as the best one.
            filter_limit += (self.best.value - self._compute_max_limit()) / 4
        self._session.point_filter = partial(_compute_distance_mask, self._metric, filter_limit)
        conditions = [*self._conditions, *_iter_integer_bounds(self._goal, self._metric, limit)]
        limit_literal = self._session.facts.encode_threshold(self._distance, lp_limit)
        result = solve_in_session(self._session, conditions, self._deadline, [limit_literal])
        if result.verdict == Verdict.UNKNOWN:
            return Verdict.UNKNOWN
        if result.point is None:
            self._is_exhausted = not self._should_bisect
        else:
            distance = self._metric.compute_distance(result.point)
            if distance >= self.best.value:
                return Verdict.UNKNOWN
            self.best.update_solution(result.point, distance)
        self._should_bisect = not self._should_bisect
        return result.verdict

    def recover_from_unknown(self) -> bool:
        # A link function is only bounded, so the solver may be unable to decide a limit very near the best distance.
        self._relative_gap *= _GAP_GROWTH
        is_gap_too_wide = self._relative_gap > _MAX_GAP and self.best.value > TOLERANCE
        return not is_gap_too_wide and self._deadline.remaining > 0

    def tighten_bound(self, limit: float) -> float:
        return math.floor(limit) + 1.0 if self._metric.norm == "l0" and limit < math.inf else limit

    def is_exact(self) -> bool:
        return self._relative_gap < 100 * TOLERANCE or self.best.value <= TOLERANCE

    def _compute_max_limit(self) -> float:
        """Return the largest distance that counts as less than the best one."""
        distance = self.best.value
        if self._metric.norm == "l0" or distance == math.inf:
            return distance - 0.5
        absolute_gap = self._relative_gap * min(1.0, max(10 * distance, 1e-12))
        return distance * (1 - self._relative_gap / 2) - absolute_gap


def _find_distance_step(goal: Goal, metric: Metric, region: Region) -> float:
    """Return a number of which every distance in `region` is an exact multiple, or 0 if none is known."""
    if metric.norm == "l0":
        return 1.0
    costs = [metric.change_penalty]
    for index, feature in enumerate(goal.context.features):
        domain = region[index]
        start = float(metric.start[index])
        if feature.categorical or domain.allows_missing or math.isnan(start):
            costs.append(float(metric.discrete_costs[index]))
        is_frozen = domain.low == domain.high == start
        if not feature.categorical and not math.isnan(start) and not is_frozen:
            if not feature.is_integer:
                return 0.0
            costs.append(1 / float(metric.units[index]))
    fractions = [Fraction(cost) for cost in costs]
    numerator = math.gcd(*(fraction.numerator for fraction in fractions))
    denominator = math.lcm(*(fraction.denominator for fraction in fractions))
    step = numerator / denominator
    return step if step > TOLERANCE else 0.0


def _iter_integer_bounds(goal: Goal, metric: Metric, limit: float) -> Iterator[Threshold]:
    """Yield the bounds that an "linf" distance of `limit` implies for integer features. They avoid most branching."""
    if metric.norm != "linf" or limit == math.inf:
        return
    for feature, start, unit in zip(goal.context.features, metric.start.tolist(), metric.units.tolist(), strict=True):
        if feature.is_integer and not math.isnan(start):
            max_change = math.floor(limit * unit * (1 + 1e-12))
            yield Threshold(feature.name, "<=", start + max_change, blank=True)
            yield Threshold(feature.name, ">=", start - max_change, blank=True)


def _compute_distance_mask(metric: Metric, limit: float, points: FloatArray) -> BoolArray:
    """Return which columns of `points` are at a distance of at most `limit`."""
    return metric.aggregate_costs(metric.compute_costs(points.T, points.T)) <= limit


def _encode_distance(metric: Metric, distance: Variable, _: Lowering, encoder: ArithmeticEncoder) -> str:
    """Add half-spaces to `encoder` that make `distance` an upper bound on `metric`. No ASP rules are needed."""
    cost_variables = []
    for feature_index in range(len(metric.start)):
        cost_variables += _encode_feature_costs(encoder, metric, feature_index)
    groups = [[variable] for variable in cost_variables] if metric.norm == "linf" else [cost_variables]
    for group in groups:
        weights = dict.fromkeys(group, Fraction(1)) | {distance: Fraction(-1)}
        encoder.guarded.append(GuardedHalfSpace(TRUE, HalfSpace(weights, Fraction(0), defining=True)))
    return ""


def _encode_feature_costs(encoder: ArithmeticEncoder, metric: Metric, feature_index: int) -> Iterator[Variable]:
    """Yield variables whose sum is at least the cost of the change in the feature at `feature_index`."""
    start = float(metric.start[feature_index])
    is_missing = encoder.missing_literals[feature_index]
    value = encoder.numbers.get(feature_index)
    discrete_cost = 1.0 if metric.norm == "l0" else float(metric.discrete_costs[feature_index])
    # Each entry is a literal, and the cost that applies unless it is true.
    fixed_costs: list[tuple[int, float]] = []
    if math.isnan(start):
        fixed_costs.append((is_missing, discrete_cost + metric.change_penalty))
    elif value is None:
        is_same_category = encoder.categories[feature_index].literals[int(start)]
        fixed_costs.append((is_same_category, discrete_cost + metric.change_penalty))
    else:
        if metric.norm != "l0":
            fixed_costs.append((-is_missing, discrete_cost))
        if metric.norm == "l0" or metric.change_penalty:
            is_at_most_start = encoder.encode_threshold(value, start)
            is_below_start = encoder.encode_threshold(value, get_previous_float(start))
            is_unchanged = encoder.encode_conjunction((-is_missing, is_at_most_start, -is_below_start))
            fixed_costs.append((is_unchanged, metric.change_penalty or 1.0))
        if metric.norm != "l0":
            absolute_change = Variable(0.0)
            inverse_unit = to_fraction(1 / metric.units[feature_index])
            for slope in (inverse_unit, -inverse_unit):
                weights = {value: slope, absolute_change: Fraction(-1)}
                half_space = HalfSpace(weights, slope * to_fraction(start), defining=True)
                encoder.guarded.append(GuardedHalfSpace(-is_missing, half_space))
            yield absolute_change
    for literal, cost in fixed_costs:
        if literal != TRUE:
            order_literal = OrderLiteral(0.0, cost, encoder.to_proposition(literal))
            yield Variable(0.0, cost, is_discrete=True, order_literals=[order_literal])
