"""Values that no witness may have, because `predict` would read them as missing or as another value."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...rules import Feature, Label
from ...rules.analysis.domains import get_feature_domain
from ...rules.analysis.missing_codes import find_overrides, strip_codes
from ...rules.analysis.overrides import build_equality
from ...rules.common.arrays import BoolArray, FloatArray
from ..problem import GroundRule, Logic, Problem


class Exclusions:
    """The missing codes and recoded values that lie inside the domains of `features`."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self.values: dict[int, list[Label]] = {}
        """The excluded values, by feature index."""
        for index, feature in enumerate(features):
            has_codes = feature.missing_codes or feature.recode or feature.partial_recode
            if has_codes and (values := _list_excluded_values(feature)):
                self.values[index] = values

    def constrain_logic(self, logic: Logic) -> Logic:
        """Return `logic` with an integrity constraint against each excluded value."""
        if not self.values:
            return logic
        conditions = [
            build_equality(self._features[index], value) for index, values in self.values.items() for value in values
        ]
        inputs = dict(enumerate(conditions, logic.last_atom + 1))
        constraints = [GroundRule((), (atom,)) for atom in inputs]
        return Logic((*logic.rules, *constraints), {**logic.inputs, **inputs})

    def constrain_problem(self, problem: Problem) -> Problem:
        return replace(problem, logic=self.constrain_logic(problem.logic))

    def compute_valid_mask(self, points: FloatArray) -> BoolArray:
        """Return which columns of `points`, of shape (feature_count, sample_count), have no excluded value."""
        mask = np.ones(points.shape[1], np.bool_)
        for index, values in self.values.items():
            feature = self._features[index]
            for value in values:
                mask &= points[index] != (feature.codes[value] if feature.categorical else value)
        return mask


def _list_excluded_values(feature: Feature) -> list[Label]:
    values = list(find_overrides(feature, strip_codes(feature)))
    if feature.categorical:
        return values + [raw_value for raw_value, _ in feature.partial_recode]
    domain = get_feature_domain(feature)
    in_range = [number for number in map(float, values) if domain.low <= number <= domain.high]
    return [number for number in in_range if number.is_integer() or not feature.is_integer]
