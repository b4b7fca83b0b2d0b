"""Detecting a vacuous property: `given` allows no two samples that it could compare."""

from dataclasses import replace

import numpy as np

from ...rules import AllOf, Condition, Inequality, Linear, Member, Missing, Slope, Threshold
from ...rules.analysis.dependencies import iter_atomic_conditions
from ...rules.conditions import build_disjunction
from ..context import QueryContext
from ..engines.asp.engine import solve_problem
from ..engines.sampling import sample_points
from ..problem import Deadline, Verdict
from .self_composition import SelfComposition

_SAMPLE_RADII = np.geomspace(0.5, 3, 64)
_RELATIVE_MIN_STEP = 1e-6


def search_comparable_pair(
    context: QueryContext, feature_index: int, deadline: Deadline, *, include_missing: bool
) -> Verdict:
    """Return whether the constraints allow two samples that differ only in the feature at `feature_index`.

    With `include_missing`, a missing and a non-missing value count as different.
    """
    if not context.constraints.declared_logic.rules or _has_sampled_pair(context, feature_index):
        return Verdict.FOUND
    feature = context.features[feature_index]
    composition = SelfComposition(context, feature_index, {})
    first_name = composition.original_name
    second_name = composition.copy_name
    alternatives: list[Condition] = []
    if feature.categorical:
        for index, label in enumerate(feature.categories[:-1]):
            later_labels = feature.categories[index + 1 :]
            alternatives.append(AllOf((Member(first_name, (label,)), Member(second_name, later_labels))))
    else:
        difference = Linear((Slope(second_name, 1.0), Slope(first_name, -1.0)))
        alternatives.append(Inequality(difference, ">", _compute_min_step(context, feature_index)))
    if include_missing:
        alternatives.append(AllOf((Missing(first_name), Missing(second_name, negated=True))))
    goal = build_disjunction(*alternatives)
    problem = replace(composition.build_problem(goal), tolerates_rounding=True)
    return solve_problem(problem, [goal], deadline).verdict


def _has_sampled_pair(context: QueryContext, feature_index: int) -> bool:
    first = sample_points(context.features, context.feature_statistics, _SAMPLE_RADII)
    second = first.copy()
    second[feature_index] = np.roll(first[feature_index], 1)
    is_comparable = np.abs(first[feature_index] - second[feature_index]) > 0
    is_comparable = context.constraints.compute_allowed_mask(first, is_comparable)
    is_comparable = context.constraints.compute_allowed_mask(second, is_comparable)
    return bool(is_comparable.any())


def _compute_min_step(context: QueryContext, feature_index: int) -> float:
    """Return the difference in the feature at `feature_index` up to which two samples count as equal.

    Rounding lets a real feature move by a few ulps even where an equation determines it.
    """
    feature = context.features[feature_index]
    scales = [context.feature_statistics.scale[feature_index], feature.low, feature.high]
    is_in_linear_form = False
    for condition in iter_atomic_conditions(context.constraints.declared_logic.inputs.values()):
        if isinstance(condition, Threshold) and condition.feature == feature.name:
            scales.append(condition.bound)
        elif isinstance(condition, Inequality):
            for term in condition.form.terms:
                if isinstance(term, Slope) and term.feature == feature.name and term.weight:
                    is_in_linear_form = True
                    scales.append(condition.bound / term.weight)
    if feature.is_integer or not is_in_linear_form:
        return 0.0
    return _RELATIVE_MIN_STEP * float(min(abs(scale) for scale in scales if scale))
