"""Sufficient reasons: a wide region around a sample that contains no witness of the opposite goal."""

import math
from bisect import bisect_left
from functools import partial
from typing import NamedTuple

import numpy as np

from ...rules import Condition, Feature
from ...rules.analysis.domains import FeatureDomain
from ...rules.common.floats import get_next_float, get_previous_float
from ..context import QueryContext
from ..engines.branch_and_bound.engine import CompiledGoal, get_compiled_goal
from ..engines.branch_and_bound.grid import Grid
from ..engines.goals import Goal, convert_region_to_conditions
from ..engines.lp.affine import collect_sloped_features
from ..engines.portfolio import solve_goal
from ..problem import Deadline, Point
from ..witnesses.simplification import find_round_number
from ..witnesses.statistics import collect_thresholds
from .widening import RegionWidener

_DROP_NODE_LIMITS = 10, 200, math.inf
_THOROUGH_NODE_LIMIT = 1000
_QUICK_NODE_LIMIT = 4
"""Limits for extending a bound. Its last steps are the hardest proofs, and would take most of the time."""
_MAX_LEAVES_ALWAYS_THOROUGH = 500
_STEP_COUNTS = *range(30), *range(30, 100, 5), *range(100, 400, 50)
_CUT_OFFSETS = sorted({sign * step_count for sign in (-1, 1) for step_count in _STEP_COUNTS})
"""The candidate bounds of a feature in a linear score, in round steps from the sample's value."""


class Reason(NamedTuple):
    region: dict[int, FeatureDomain]
    conditions: tuple[Condition, ...]
    is_minimal: bool
    """False if the search ended before every condition was proved to be required."""


def find_reason(opposite_goal: Goal, point: Point, deadline: Deadline, widest: bool) -> Reason:
    """Return a region that contains `point` and no witness of `opposite_goal`. `widest` spends longer on bounds."""
    context = opposite_goal.context
    compiled_goal = get_compiled_goal(opposite_goal)
    if compiled_goal and not compiled_goal.is_exact:
        compiled_goal = None
    grid = compiled_goal.grid if compiled_goal else _build_grid_around(context, point)
    widener = RegionWidener(partial(solve_goal, opposite_goal), grid, point, deadline)

    feature_indices = _rank_droppable_features(compiled_goal, widener) if compiled_goal else list(widener.region)
    feature_indices = widener.drop_feature_batches(feature_indices, _QUICK_NODE_LIMIT)
    widener.drop_features(feature_indices, _DROP_NODE_LIMITS)
    widener.drop_bounds(_DROP_NODE_LIMITS)
    is_thorough = widest or context.size.leaf_count <= _MAX_LEAVES_ALWAYS_THOROUGH
    node_limit = _THOROUGH_NODE_LIMIT if is_thorough else _QUICK_NODE_LIMIT
    for index, domain in list(widener.region.items()):
        if domain.codes:
            widener.add_categories(index, node_limit)
        else:
            widener.extend_bounds(index, node_limit)

    region = widener.get_region()
    for index, domain in region.items():
        if domain.low <= domain.high and not context.features[index].is_integer:
            scale = float(context.feature_statistics.scale[index])
            region[index] = _round_inwards(grid, index, domain, float(point[index]), scale)
    return Reason(region, tuple(convert_region_to_conditions(context, region)), widener.is_minimal)


def _rank_droppable_features(goal: CompiledGoal, widener: RegionWidener) -> list[int]:
    """Return feature indices, least important first, by how near each gets to `goal` when it alone changes.

    Features that reach `goal` alone are omitted, and the cells in which they do are blocked in `widener`.
    """
    grid = goal.grid
    full_box = grid.pack_region({})
    shortfalls = np.full(len(grid.low), np.inf)
    for search in goal.iter_searches():
        np.minimum(shortfalls, search.compute_shortfalls(widener.cells, full_box), out=shortfalls)
    for cell in np.flatnonzero(shortfalls == 0).tolist():
        widener.block_cell(int(grid.cell_features[cell]), cell)
    min_shortfalls = np.minimum.reduceat(shortfalls, grid.first[:-1])
    return [index for index in np.argsort(-min_shortfalls, kind="stable").tolist() if min_shortfalls[index]]


def _round_inwards(grid: Grid, feature_index: int, domain: FeatureDomain, value: float, scale: float) -> FeatureDomain:
    """Shorten the long bounds of `domain`. Each stays in its cell of `grid`, and `value` stays inside."""
    max_shift = scale / 1000
    low, high, _, _ = domain
    if _has_many_digits(low) and _has_many_digits(get_previous_float(low)):
        cell_high = float(grid.high[grid.locate_value(feature_index, low)])
        low = find_round_number(low, min(value, low + max_shift, cell_high), low, 10 * max_shift, False)
    if _has_many_digits(high) and _has_many_digits(get_next_float(high)):
        cell_low = float(grid.low[grid.locate_value(feature_index, high)])
        high = find_round_number(max(value, high - max_shift, cell_low), high, high, 10 * max_shift, False)
    return domain._replace(low=low, high=high)


def _has_many_digits(value: float) -> bool:
    return math.isfinite(value) and float(f"{value:.7g}") != value


def _build_grid_around(context: QueryContext, point: Point) -> Grid:
    """Return the grid of the model's thresholds, with extra cuts around `point` for features in linear forms."""
    instructions = context.lowered.program.instructions
    thresholds = collect_thresholds(len(point), instructions)
    linear_indices = collect_sloped_features(*instructions) | context.constraints.feature_indices
    all_cuts = []
    for index, (feature, value) in enumerate(zip(context.features, point.tolist(), strict=True)):
        cuts = [] if feature.categorical else thresholds[index].tolist()
        if index in linear_indices and not feature.categorical and not math.isnan(value):
            cuts += _list_round_cuts(feature, value, context.feature_statistics.scale[index])
        all_cuts.append(np.array(cuts, np.float64))
    return Grid(context.features, all_cuts)


def _list_round_cuts(feature: Feature, value: float, scale: float) -> list[float]:
    """Return cuts that give `value` a cell of its own, and that end the other cells at round numbers."""
    digits = 1 - math.floor(math.log10(scale))
    if feature.is_integer:
        digits = min(digits, 0)
    round_values = [round(value + offset * 10.0**-digits, digits) for offset in _CUT_OFFSETS]
    split_index = bisect_left(round_values, value)
    lower_cuts = map(get_previous_float, (*round_values[:split_index], value))
    return [*lower_cuts, value, *round_values[split_index:]]
