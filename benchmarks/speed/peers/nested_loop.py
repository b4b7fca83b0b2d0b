"""The nested-loop join of Revesz and Triplet."""

import math

from conjoin.rules import Model
from conjoin.rules.analysis.domains import Box

type Relation = list[tuple[dict[str, tuple[float, float]], object]]


def extract_constraint_tuples(model: Model) -> Relation:
    """Return the bounds by feature name, and the label, of each rule of `model`."""
    features = {feature.name: feature for feature in model.features}
    relation = []
    for rule in model.rules():
        box = Box(features, rule.conditions)
        bounds = {name: (box.get_domain(name).low, box.get_domain(name).high) for name in box.domains}
        relation.append((bounds, rule.label))
    return relation


def join_nested_loop(left: Relation, right: Relation) -> Relation:
    """Return the satisfiable intersections of a tuple of `left` with one of `right` (the paper's section 4.3)."""
    joined = []
    for left_bounds, left_label in left:
        for right_bounds, right_label in right:
            bounds = dict(left_bounds)
            for name, (low, high) in right_bounds.items():
                left_low, left_high = bounds.get(name, (-math.inf, math.inf))
                bounds[name] = max(left_low, low), min(left_high, high)
            if all(low <= high for low, high in bounds.values()):
                joined.append((bounds, (left_label, right_label)))
    return joined
