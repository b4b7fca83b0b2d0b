"""The distance of a sample from a starting point."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ..problem import Point
from ..witnesses.simplification import find_round_number

Norm = Literal["l1", "linf", "l0"]

TOLERANCE = 1e-6
"""In units of the scale. No value is nearest beyond a strict threshold, so distances are exact only to this."""
_MIN_COST = 1e-30
_MAX_COST = 1e100


@dataclass(frozen=True)
class Metric:
    """The `norm` of the per-feature costs of a change from `start`. A numeric change is divided by its unit."""

    start: Point
    norm: Norm
    units: FloatArray
    discrete_costs: FloatArray
    """For each feature, the cost of changing its category, or of changing between missing and non-missing."""
    is_categorical: BoolArray
    change_penalty: float = 0.0
    """A constant added to the cost of each changed feature."""

    def compute_costs(
        self, low: FloatArray, high: FloatArray, feature_indices: IntArray | slice = slice(None)
    ) -> FloatArray:
        """Return the least cost of reaching each interval from `low` to `high` of the feature at `feature_indices`."""
        start = self.start[feature_indices]
        gaps = np.maximum(np.maximum(low - start, start - high), 0.0)
        involves_missing = np.isnan(gaps)
        is_changed = np.where(involves_missing, np.isnan(low) != np.isnan(start), gaps > 0)
        # The limits keep the smallest change positive, and any sum of changes finite.
        numeric_costs = np.minimum(np.maximum(gaps / self.units[feature_indices], _MIN_COST), _MAX_COST)
        is_discrete = self.is_categorical[feature_indices] | involves_missing
        costs = np.where(is_discrete, self.discrete_costs[feature_indices], numeric_costs)
        return is_changed * (self.change_penalty + costs)

    def aggregate_costs(self, costs: FloatArray) -> FloatArray:
        """Return the norm of `costs` along their last axis."""
        if self.norm == "linf":
            return costs.max(axis=-1, initial=0.0)
        if self.norm == "l0":
            return np.sign(costs).sum(axis=-1)
        return costs.sum(axis=-1)

    def compute_distance(self, point: Point) -> float:
        return float(self.aggregate_costs(self.compute_costs(point, point)))


def limit_unit(unit: float, start: float, value: float) -> float:
    """Return `unit`, reduced if the change from `start` to `value` involves only far smaller magnitudes."""
    magnitude = max(abs(start), abs(value))
    return min(unit, 100 * magnitude) if magnitude > _MIN_COST else unit


def find_shortest_number(value: float, low: float, high: float, unit: float) -> float:
    """Return the number from `low` to `high` with the fewest digits that equals `value` to within the tolerance."""
    # Thresholds that were stored in single precision are inexact in the 7th digit.
    float32_slack = min(2e-7 * abs(value), 50 * TOLERANCE * unit)
    slack = max(TOLERANCE * unit, float32_slack)
    return find_round_number(max(low, value - slack), min(high, value + slack), value, 1000 * slack, False)
