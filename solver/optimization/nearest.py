"""Finding the witness nearest to a starting point, with a lower bound on the distance if time runs out."""

import math
from dataclasses import replace

from ..engines.branch_and_bound.engine import get_compiled_goal
from ..engines.branch_and_bound.grid import Region
from ..engines.goals import Goal, is_empty_region
from ..problem import Deadline, Point
from .grid_distance import minimize_distance_on_grid
from .linear_distance import minimize_distance_by_lp
from .metric import Metric
from .minimization import Incumbent

_TIE_BREAK_TIMEOUT = 1.0


def find_nearest(goal: Goal, metric: Metric, region: Region, deadline: Deadline) -> Incumbent[Point]:
    """Return the witness of `goal` in `region` that minimizes `metric`. Ties of "l0" go to the smallest changes."""
    if is_empty_region(region):
        return Incumbent(lower_bound=math.inf, is_optimal=True)
    best = _minimize_distance(goal, metric, region, deadline)
    if metric.norm != "l0" or best.solution is None or not best.is_optimal:
        return best
    # A penalty above the current sum of changes keeps their number minimal, while "l1" makes them small.
    l1_metric = replace(metric, norm="l1")
    l1_metric = replace(l1_metric, change_penalty=l1_metric.compute_distance(best.solution) + 1)
    tie_break_deadline = Deadline(min(deadline.remaining, _TIE_BREAK_TIMEOUT))
    point = _minimize_distance(goal, l1_metric, region, tie_break_deadline).solution
    if point is not None and l1_metric.compute_distance(point) < l1_metric.compute_distance(best.solution):
        best.solution = point
    return best


def _minimize_distance(goal: Goal, metric: Metric, region: Region, deadline: Deadline) -> Incumbent[Point]:
    compiled_goal = get_compiled_goal(goal)
    if compiled_goal is None:
        return minimize_distance_by_lp(goal, metric, region, deadline, Incumbent(lower_bound=0.0))
    if compiled_goal.is_exact:
        return minimize_distance_on_grid(compiled_goal, metric, region, deadline)
    # The relaxation without the constraints gives a lower bound, and often a solution that satisfies them.
    best = minimize_distance_on_grid(compiled_goal, metric, region, Deadline(deadline.remaining / 2))
    if best.solution is not None and not goal.is_witness(best.solution):
        best = Incumbent[Point](lower_bound=best.lower_bound)
    if best.is_optimal:
        return best
    return minimize_distance_by_lp(goal, metric, region, deadline, best)
