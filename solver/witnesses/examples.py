"""Turning an engine's witness into the example that is shown."""

from ...rules.common.arrays import BoolArray, FloatArray
from ..engines.branch_and_bound.engine import get_compiled_goal
from ..engines.branch_and_bound.grid import Region
from ..engines.goals import Goal, compute_region_mask
from ..engines.portfolio import solve_goal
from ..problem import Deadline, Point
from .plausibility import find_plausible_witness
from .simplification import simplify_witness


def build_example(goal: Goal, point: Point, region: Region) -> Point:
    """Return a plausible witness of `goal` in `region`, derived from the witness `point` and verified by scoring."""

    def search_subregion(subregion: Region, deadline: Deadline) -> Point | None:
        witness = solve_goal(goal, subregion, deadline).point
        return None if witness is None else _simplify_in_region(goal, witness, subregion)

    point = _simplify_in_region(goal, point, region)
    point = find_plausible_witness(goal.context, point, region, search_subregion)
    return goal.verify_witness(point)


def _simplify_in_region(goal: Goal, point: Point, region: Region) -> Point:
    compiled_goal = get_compiled_goal(goal)
    if compiled_goal and compiled_goal.is_exact:
        return compiled_goal.simplify_witness(point, region)

    def accept_points(points: FloatArray) -> BoolArray:
        return goal.evaluate_points_without_ties(points) & compute_region_mask(region, points)

    return simplify_witness(goal.context.features, point, goal.context.feature_statistics, accept_points)
