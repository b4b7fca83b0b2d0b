"""Properties of a model with respect to one feature, and the search for two samples that violate one.

A pair is a point with one extra entry: the feature's value in the second sample.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...rules import Condition
from ...rules.common.arrays import BoolArray, FloatArray
from ..context import QueryContext
from ..engines.asp.engine import solve_problem
from ..engines.branch_and_bound.grid import Region
from ..engines.goals import compute_region_mask, convert_region_to_conditions
from ..engines.protocol import TIMED_OUT, SearchResult
from ..engines.sampling import sample_points
from ..engines.selection import select_engines
from ..problem import Deadline, Point, Verdict
from ..witnesses.plausibility import find_plausible_witness
from ..witnesses.simplification import simplify_witness
from ..witnesses.statistics import FeatureStatistics
from .paired_search import PairedSearch
from .self_composition import SelfComposition

_MIN_SAMPLED_MARGIN = 1e-6
"""A smaller margin may be a rounding error."""
_SAMPLE_RADII = np.r_[np.linspace(0.5, 1.5, 1536), np.geomspace(1.5, 30, 512)]


class Property(ABC):
    """A statement about all pairs of samples that differ only in the feature at `feature_index`."""

    is_quantitative = False
    """Whether it concerns a number, which may be undefined, and whose largest violation is worth showing."""

    def __init__(self, context: QueryContext, feature_index: int) -> None:
        self.context = context
        self.feature_index = feature_index
        self.feature = context.features[feature_index]
        self.region: Region = {}
        """The region that contains both samples."""
        self._engines = select_engines("pair", context.size)
        self._pair_feature_indices = [*range(len(context.features)), feature_index]
        self._pair_features = [*context.features, self.feature]

    @abstractmethod
    def search_violation(self, deadline: Deadline) -> SearchResult:
        """Run a complete search for a pair that violates the property."""

    @abstractmethod
    def compute_violation_margin(self, first: FloatArray, second: FloatArray) -> FloatArray:
        """Return a margin for each column of `first` and `second`, positive if they violate the property."""

    def find_violation(self, deadline: Deadline) -> SearchResult:
        """Like `search_violation`, but try random pairs first where the search is slow."""
        if not deadline.remaining:
            return TIMED_OUT
        if "sampling" in self._engines:
            for pairs in self._iter_sample_batches():
                pairs = self._filter_by_region(pairs)
                margins = self.compute_pair_margins(pairs)
                if (margins > _MIN_SAMPLED_MARGIN).any():
                    pair = self._maximize_margin(pairs[:, np.nanargmax(margins)], deadline)
                    return SearchResult(Verdict.FOUND, pair)
        return self.search_violation(deadline)

    def split_pair(self, pairs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the first and the second samples of `pairs`, which is one pair or has one per column."""
        second = pairs[:-1].copy()
        second[self.feature_index] = pairs[-1]
        return pairs[:-1], second

    def compute_pair_margins(self, pairs: FloatArray) -> FloatArray:
        """Return the violation margin of each column of `pairs`, or NaN if the constraints exclude a sample."""
        first, second = self.split_pair(pairs)
        margins = self.compute_violation_margin(first, second)
        is_allowed = self.context.constraints.compute_allowed_mask(first, ~np.isnan(margins))
        is_allowed = self.context.constraints.compute_allowed_mask(second, is_allowed)
        return np.where(is_allowed, margins, np.nan)

    def compute_pair_margin(self, pair: Point) -> float:
        return float(self.compute_pair_margins(pair[:, None])[0])

    def is_violation(self, pair: Point) -> bool:
        return self.compute_pair_margin(pair) > 0

    def build_example(self, pair: Point) -> Point:
        """Return a plausible violation, derived from `pair` and verified by scoring."""

        def search_subregion(region: Region, deadline: Deadline) -> Point | None:
            restricted = copy(self)
            restricted.region = region
            violation = restricted.find_violation(deadline).point
            return None if violation is None else self._simplify_pair(violation)

        pair = self._simplify_pair(pair)
        if not self.is_quantitative or np.isnan(pair).any():
            pair = find_plausible_witness(self.context, pair, {}, search_subregion)
        if not self.is_violation(pair):
            raise RuntimeError("The search returned a violation that the model rejects. This is a bug in Conjoin.")
        return pair

    @cached_property
    def _pair_statistics(self) -> FeatureStatistics:
        location, scale = self.context.feature_statistics
        return FeatureStatistics(location[self._pair_feature_indices], scale[self._pair_feature_indices])

    @cached_property
    def _paired_search(self) -> PairedSearch:
        return PairedSearch(self.context, self.feature_index, self._pair_statistics, self.is_quantitative)

    def _iter_sample_batches(self) -> Iterator[FloatArray]:
        yield sample_points(self._pair_features, self._pair_statistics, _SAMPLE_RADII)

    def _filter_by_region(self, pairs: FloatArray) -> FloatArray:
        pair_region = {
            row_index: self.region[feature_index]
            for row_index, feature_index in enumerate(self._pair_feature_indices)
            if feature_index in self.region
        }
        return pairs[:, compute_region_mask(pair_region, pairs)] if pair_region else pairs

    def _maximize_margin(self, pair: Point, deadline: Deadline) -> Point:
        """Return a pair whose margin is at least that of `pair`."""
        return pair

    def _simplify_pair(self, pair: Point) -> Point:
        """Move `pair` towards typical values, without reducing its margin noticeably."""
        min_margin = 0.999 * self.compute_pair_margin(pair)

        def accept_pairs(pairs: FloatArray) -> BoolArray:
            return self.compute_pair_margins(pairs) >= min_margin

        return simplify_witness(self._pair_features, pair, self._pair_statistics, accept_pairs)

    def _search_with_clingo(self, composition: SelfComposition, goal: Condition, deadline: Deadline) -> SearchResult:
        region_conditions = convert_region_to_conditions(self.context, self.region)
        conditions = [goal, *region_conditions, *map(composition.rename_for_copy, region_conditions)]
        problem = replace(composition.build_problem(goal), tolerates_rounding=self.is_quantitative)
        return solve_problem(problem, conditions, deadline, self._pair_statistics)
