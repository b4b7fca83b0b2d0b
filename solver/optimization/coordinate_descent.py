"""Reducing a witness's distance one feature at a time, by scoring candidates."""

import math
from collections.abc import Sequence

import numpy as np

from ..engines.branch_and_bound.grid import Region
from ..engines.goals import Goal, compute_region_mask
from ..problem import Deadline, Point
from .metric import TOLERANCE, Metric, find_shortest_number, limit_unit

_LINE_SEARCH_POINTS = 32


def move_towards_start(goal: Goal, metric: Metric, region: Region, point: Point, deadline: Deadline) -> Point:
    """Return `point` with each value, cheapest first, as near to `metric.start` as `goal` and `region` allow."""
    point = point.copy()
    costs = metric.compute_costs(point, point)
    for index in sorted(np.flatnonzero(costs).tolist(), key=costs.__getitem__):
        if not deadline.remaining:
            break
        start = float(metric.start[index])
        _assign_first_valid(goal, region, point, index, [start])
        if not goal.context.features[index].categorical and abs(point[index] - start) > 0:
            _run_line_search(goal, metric, region, point, index)
    return point


def _run_line_search(goal: Goal, metric: Metric, region: Region, point: Point, index: int) -> None:
    """Move `point[index]`, in place, to the first valid value on the line from the start."""
    is_integer = goal.context.features[index].is_integer
    invalid_value = float(metric.start[index])
    direction = 1 if point[index] > invalid_value else -1
    feature_unit = float(metric.units[index])
    local_unit = limit_unit(feature_unit, invalid_value, float(point[index]))
    resolution = 1 if is_integer else TOLERANCE * local_unit
    while abs(point[index] - invalid_value) > max(resolution, 2 * math.ulp(invalid_value)):
        values = np.linspace(invalid_value, point[index], _LINE_SEARCH_POINTS + 1)[1:]
        if is_integer:
            values = values.round()
        value_index = _assign_first_valid(goal, region, point, index, values.tolist())
        if value_index:
            invalid_value = float(values[value_index - 1])
        if point[index] != values[value_index]:
            break
    if is_integer:
        return
    # Step slightly past the boundary, so that the witness is not within rounding error of a tie.
    short_values = []
    for unit in (local_unit, feature_unit):
        value = float(point[index]) + direction * 0.1 * TOLERANCE * unit
        low, high = sorted((value, direction * math.inf))
        short_values.append(find_shortest_number(value, low, high, unit))
    _assign_first_valid(goal, region, point, index, short_values)


def _assign_first_valid(goal: Goal, region: Region, point: Point, index: int, values: Sequence[float]) -> int:
    """Set `point[index]` to the first of `values` that gives a witness. Return its index, or else the last index."""
    candidates = np.repeat(point[:, None], len(values), axis=1)
    candidates[index] = values
    is_valid = goal.evaluate_points_without_ties(candidates) & compute_region_mask({index: region[index]}, candidates)
    if not is_valid.any():
        return len(values) - 1
    value_index = int(is_valid.argmax())
    point[index] = values[value_index]
    return value_index
