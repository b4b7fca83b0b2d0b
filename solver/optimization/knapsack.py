"""The least "l1" distance across the threshold of one linear score, solved as a covering knapsack.

Each feature is an item: a unit of change has a cost, and a gain towards the threshold. The floating-point score is
monotone in each feature, so no other direction helps. The required gain is reduced by the rounding error of `predict`,
which makes the result a lower bound for every witness.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...rules.common.arrays import FloatArray
from ...rules.ir.instructions import And, LessEqual, LinearOp, Not, Predicate, ScaleTerm
from ..engines.branch_and_bound.grid import Region
from ..engines.goals import Goal, compute_region_mask
from ..problem import Point
from .metric import Metric
from .minimization import Incumbent

_MAX_STATES = 200_000
"""Partial solutions at one step, beyond which the general engine takes over."""
_COST_TOLERANCE = 1e-9
"""Relative. It exceeds the rounding error of every sum of costs."""


class _Item(NamedTuple):
    """A feature. `gain` and `cost` are for one unit of change in `direction`, and `capacity` counts such units."""

    feature_index: int
    direction: float
    gain: float
    cost: float
    capacity: float
    is_integer: bool


def solve_knapsack(goal: Goal, metric: Metric, region: Region, best: Incumbent[Point]) -> None:
    """Improve the lower bound and the solution of `best`, in place, if `goal` implies a threshold on a linear score."""
    if metric.norm != "l1" or metric.change_penalty or not compute_region_mask(region, metric.start[:, None])[0]:
        return
    instructions = goal.context.lowered.program.instructions
    forms = {instruction.output_slot: instruction for instruction in instructions if isinstance(instruction, LinearOp)}
    for predicate, is_true in _iter_implied_comparisons(goal.predicate, True):
        if predicate.slot in forms and abs(predicate.bound) < 1e300:
            _cross_threshold(goal, metric, region, best, forms[predicate.slot], predicate.bound, -1 if is_true else 1)


def _iter_implied_comparisons(predicate: Predicate, is_true: bool) -> Iterator[tuple[LessEqual, bool]]:
    """Yield comparisons with the truth values that they must have where `predicate` equals `is_true`."""
    match predicate:
        case LessEqual():
            yield predicate, is_true
        case Not(operand):
            yield from _iter_implied_comparisons(operand, not is_true)
        case And(operands) if is_true or len(operands) == 1:
            for operand in operands:
                yield from _iter_implied_comparisons(operand, is_true)


def _cross_threshold(
    goal: Goal, metric: Metric, region: Region, best: Incumbent[Point], form: LinearOp, bound: float, sign: int
) -> None:
    """Update `best` with the cheapest change that moves `form` to `bound`, upwards if `sign` is 1."""
    terms = [term for term in form.terms if isinstance(term, ScaleTerm)]
    if len({term.slot for term in terms}) < len(form.terms):
        return
    summands = [form.offset, -bound, *(term.weight * float(metric.start[term.slot]) for term in terms)]
    magnitude = sum(map(abs, summands))
    if not magnitude < 1e290:
        return
    error = (len(terms) + 4) * magnitude * 2.0**-48 + 1e-290
    required_gain = -sign * math.fsum(summands) - error
    if required_gain <= 0:
        return
    items = _build_items(goal, metric, region, terms, sign, required_gain + 4 * error)
    solution = None if items is None else _pack_integer_items(items, required_gain)
    if items is None or solution is None:
        return
    lower_bound, changes = solution
    best.lower_bound = max(best.lower_bound, lower_bound * (1 - _COST_TOLERANCE))
    point = metric.start.copy()
    remaining_gain = required_gain + 3 * error - sum(item.gain * change for item, change in changes.items())
    for item in items:
        if not item.is_integer and remaining_gain > 0:
            changes[item] = min(item.capacity, remaining_gain / item.gain)
            remaining_gain -= changes[item] * item.gain
        domain = region[item.feature_index]
        value = point[item.feature_index] + item.direction * changes.get(item, 0.0)
        point[item.feature_index] = min(max(value, domain.low), domain.high)
    if goal.is_witness(point):
        best.update_solution(point, metric.compute_distance(point))


def _build_items(
    goal: Goal, metric: Metric, region: Region, terms: list[ScaleTerm], sign: int, max_gain: float
) -> list[_Item] | None:
    """Return an item for each of `terms` that can move, cheapest gain first, or None if one is not a plain number."""
    items = []
    for term in terms:
        domain = region[term.slot]
        start = float(metric.start[term.slot])
        is_integer = goal.context.features[term.slot].is_integer
        if domain.allows_missing or metric.is_categorical[term.slot] or (is_integer and start % 1):
            return None
        direction = math.copysign(1.0, sign * term.weight)
        capacity = domain.high - start if direction > 0 else start - domain.low
        if not term.weight or not capacity:
            continue
        gain = abs(term.weight)
        cost = 1 / float(metric.units[term.slot])
        capacity = min(capacity, max_gain / gain + is_integer)
        if not capacity * cost < 1e90:
            return None
        items.append(_Item(term.slot, direction, gain, cost, capacity // 1 if is_integer else capacity, is_integer))
    return sorted(items, key=lambda item: item.cost / item.gain)


def _compute_relaxed_costs(items: list[_Item], gains: FloatArray) -> FloatArray:
    """Return the least cost of each of `gains` if `items`, which are sorted, may be fractional."""
    total_gains = np.cumsum([0.0, *(item.gain * item.capacity for item in items)])
    total_costs = np.cumsum([0.0, *(item.cost * item.capacity for item in items)])
    return np.interp(gains, total_gains, total_costs, right=np.inf)


def _compute_greedy_cost(items: list[_Item], required_gain: float) -> float:
    """Return the cost of some choice of `items` that has `required_gain`, or inf if there is none."""
    best_cost = math.inf
    cost = 0.0
    for item in items:
        count = math.ceil(required_gain / item.gain) if item.is_integer else required_gain / item.gain
        if count <= item.capacity:
            best_cost = min(best_cost, cost + count * item.cost)
            count = max(count - 1, 0) if item.is_integer else 0.0
        count = min(count, item.capacity)
        cost += count * item.cost
        required_gain -= count * item.gain
    return best_cost


def _pack_integer_items(items: list[_Item], required_gain: float) -> tuple[float, dict[_Item, float]] | None:
    """Return the least cost of `required_gain`, and the count of each integer item. None proves nothing.

    A partial solution is dropped if another has more gain at no more cost, or if its relaxation exceeds a known cost.
    """
    max_cost = _compute_greedy_cost(items, required_gain) * (1 + _COST_TOLERANCE)
    if max_cost == math.inf:
        return None
    integer_items = [item for item in reversed(items) if item.is_integer]
    remaining_items = list(items)
    costs = np.zeros(1)
    gains = np.zeros(1)
    counts = np.zeros((1, 0))
    for item in integer_items:
        remaining_items.remove(item)
        option_count = int(min(item.capacity, max_cost / item.cost)) + 1
        if option_count * len(costs) > _MAX_STATES:
            return None
        parents, options = np.divmod(np.arange(option_count * len(costs)), option_count)
        costs = costs[parents] + options * item.cost
        gains = gains[parents] + options * item.gain
        kept = np.flatnonzero(costs + _compute_relaxed_costs(remaining_items, required_gain - gains) <= max_cost)
        if not len(kept):
            return None
        kept = kept[np.lexsort((-gains[kept], costs[kept]))]
        kept = kept[np.r_[True, gains[kept[1:]] > np.maximum.accumulate(gains[kept[:-1]])]]
        costs = costs[kept]
        gains = gains[kept]
        counts = np.column_stack([counts[parents[kept]], options[kept]])
    total_costs = costs + _compute_relaxed_costs(remaining_items, required_gain - gains)
    best_index = total_costs.argmin()
    return float(total_costs[best_index]), dict(zip(integer_items, counts[best_index].tolist(), strict=True))
