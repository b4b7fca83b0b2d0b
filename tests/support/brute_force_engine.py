"""An engine that scores every sample. It decides goals whose features all have finite domains."""

import itertools
import math

import numpy as np

from conjoin.solver.engines.protocol import INCONCLUSIVE, SearchResult


def solve(goal, region, deadline, node_limit=math.inf):
    feature_values = []
    for index, feature in enumerate(goal.context.features):
        domain = region.get(index, goal.context.domains[index])
        values = sorted(domain.codes)
        if domain.low <= domain.high:
            if not feature.is_integer or math.isinf(domain.high - domain.low):
                return INCONCLUSIVE
            values += range(int(domain.low), int(domain.high) + 1)
        if domain.allows_missing:
            values.append(math.nan)
        feature_values.append(values)
    points = np.array(list(itertools.product(*feature_values)), float).T.copy()
    witnesses = points[:, goal.evaluate_points(points)]
    return SearchResult.from_point(witnesses[:, 0].copy() if witnesses.size else None)
