"""The state that all branch-and-bound searches in one query context share."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ....rules import Feature
from ....rules.common.arrays import FloatArray
from ...lowered_model import LoweredModel
from ...witnesses.statistics import FeatureStatistics
from .ensemble import Ensemble
from .sums import Conjunction

_MAX_CELL_COST = 100.0
_MISSING_CELL_COST = 200.0


class CompiledModel:
    """The trees of `lowered` on a grid. `constraint_dnf` is None if branch and bound cannot encode the constraints."""

    def __init__(
        self,
        features: Sequence[Feature],
        lowered: LoweredModel,
        constraint_dnf: list[Conjunction] | None,
        statistics: FeatureStatistics,
    ) -> None:
        self._features = features
        self._lowered = lowered
        self._statistics = statistics
        self.is_integer = np.array([feature.is_integer for feature in features], bool)
        self.encodes_constraints = constraint_dnf is not None
        self.constraint_dnf: list[Conjunction] = [()] if constraint_dnf is None else constraint_dnf
        """The constraints or, if they cannot be encoded, their relaxation to true."""

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self._features, self._lowered.sums)

    @cached_property
    def cell_costs(self) -> FloatArray:
        """Each grid cell's distance from its feature's typical value, in units of the feature's scale."""
        grid = self.ensemble.grid
        locations = self._statistics.location[grid.cell_features]
        scales = self._statistics.scale[grid.cell_features]
        is_categorical = np.array([feature.categorical for feature in self._features], bool)[grid.cell_features]
        gaps = np.maximum(np.maximum(grid.low - locations, locations - grid.high), 0)
        costs = np.where(is_categorical, gaps > 0, np.minimum(gaps / scales, _MAX_CELL_COST))
        return np.where(np.isfinite(gaps), costs, _MISSING_CELL_COST)
