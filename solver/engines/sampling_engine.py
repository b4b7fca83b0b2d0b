"""The engine that scores random samples. It can find a witness, but cannot prove that there is none."""

import math

import numpy as np

from ...rules.common.arrays import FloatArray
from ..problem import Deadline, Verdict
from .branch_and_bound.grid import Region
from .goals import Goal
from .protocol import INCONCLUSIVE, TIMED_OUT, SearchResult
from .sampling import clip_to_domain, sample_points

_SAMPLE_COUNT = 512


def solve(goal: Goal, region: Region, deadline: Deadline, node_limit: float = math.inf) -> SearchResult:
    """Implement `Engine.solve`."""
    if not deadline.remaining:
        return TIMED_OUT
    witnesses = sample_witnesses(goal, region)
    return SearchResult(Verdict.FOUND, witnesses[:, 0].copy()) if witnesses.size else INCONCLUSIVE


def sample_witnesses(goal: Goal, region: Region) -> FloatArray:
    """Return, as columns, the random samples in `region` that are witnesses of `goal`."""
    points = goal.get_state(_draw_samples).copy()
    for feature_index, domain in region.items():
        clip_to_domain(points[feature_index], domain)
    # Counting ties is slower than scoring, so it runs on the witnesses only.
    points = points[:, goal.evaluate_points(points)]
    return points[:, goal.evaluate_points_without_ties(points)]


def _draw_samples(goal: Goal) -> FloatArray:
    radii = np.geomspace(0.5, 30, _SAMPLE_COUNT)
    return sample_points(goal.context.features, goal.context.feature_statistics, radii)
