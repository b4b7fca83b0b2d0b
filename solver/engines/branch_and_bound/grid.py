"""The feature space as numbered cells between thresholds, and the packed form of regions that all kernels use."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np

from ....rules import Feature
from ....rules.analysis.domains import FeatureDomain, get_feature_domain
from ....rules.common.arrays import FloatArray, Int64Array
from ....rules.common.floats import MAX_FLOAT
from ...problem import Point

type Region = Mapping[int, FeatureDomain]
"""The domains of some features, by index. Each is a subset of its feature's declared domain."""
type PackedRegion = Int64Array
"""A `Region` on a grid. A feature's row has its first and last ordered cell, then a bit set of its unordered cells.

Bit 0 is the missing value, and bit `code + 1` is a category. Each word has `WORD_SIZE` bits.
"""
type Cells = Int64Array
"""One cell for each feature."""

FIRST, LAST, WORDS = range(3)
"""The columns of a `PackedRegion`. The bit set starts at `WORDS`."""
EMPTY_FIRST = 2**31
EMPTY_LAST = -1
"""`FIRST` and `LAST` of a feature that has no ordered cell in the region."""
WORD_SIZE = 62
BITS = 1 << np.arange(WORD_SIZE, dtype=np.int64)


class Grid:
    """The cells of `features`, where `bounds` has the thresholds of each.

    A numeric feature has ordered cells, which are the intervals between its thresholds. Every feature then has
    unordered cells: the missing value, followed by its categories. Cell c extends from `low[c]` to `high[c]`. For a
    category both are its code, and for the missing value NaN.
    """

    def __init__(self, features: Sequence[Feature], bounds: Sequence[FloatArray]) -> None:
        self.features = features
        self.word_count = max((len(feature.categories) // WORD_SIZE + 1 for feature in features), default=1)
        self.cuts: list[list[float]] = []
        """Each feature's distinct thresholds, in ascending order."""
        self.first: list[int] = []
        """Each feature's first cell, and then the number of cells."""
        self.missing_cells: list[int] = []
        """Each feature's cell for the missing value, which is its first unordered cell."""
        self._cut_arrays: list[FloatArray] = []
        cell_count = 0
        for feature, feature_bounds in zip(features, bounds, strict=True):
            finite_bounds = feature_bounds[(feature_bounds > -np.inf) & (feature_bounds < MAX_FLOAT)]
            cuts = np.unique(_floor_if_integer(feature, finite_bounds))
            self._cut_arrays.append(cuts)
            self.cuts.append(cuts.tolist())
            self.first.append(cell_count)
            if feature.categorical:
                self.missing_cells.append(cell_count)
                cell_count += 1 + len(feature.categories)
            else:
                self.missing_cells.append(cell_count + len(cuts) + 1)
                cell_count += len(cuts) + 2
        self.first.append(cell_count)
        self.domains = [get_feature_domain(feature) for feature in features]
        self._pack_bits_cached = lru_cache(4096)(self.pack_bits)
        self._full_region = [0] * len(features) * (WORDS + self.word_count)
        self._full_region = self.pack_region(dict(enumerate(self.domains))).ravel().tolist()

    @cached_property
    def low(self) -> FloatArray:
        """The lowest value of each cell."""
        low = np.full(self.first[-1], np.nan)
        for feature, first, cuts in zip(self.features, self.first, self._cut_arrays, strict=False):
            if feature.categorical:
                low[first + 1 : first + 1 + len(feature.categories)] = np.arange(len(feature.categories))
            else:
                low[first] = -np.inf
                next_values = np.maximum(np.nextafter(cuts, np.inf), cuts + feature.is_integer)
                low[first + 1 : first + 1 + len(cuts)] = next_values
        return low

    @cached_property
    def high(self) -> FloatArray:
        """The highest value of each cell."""
        high = self.low.copy()
        for feature, first, cuts in zip(self.features, self.first, self._cut_arrays, strict=False):
            if not feature.categorical:
                high[first : first + len(cuts)] = cuts
                high[first + len(cuts)] = np.inf
        return high

    @cached_property
    def cell_features(self) -> Int64Array:
        """The feature index of each cell."""
        return np.repeat(np.arange(len(self.features)), np.diff(self.first))

    def compute_ranks(self, feature_index: int, bounds: FloatArray) -> Int64Array:
        """Return, for each of `bounds`, the feature's last cell whose values do not exceed it."""
        offsets = self._cut_arrays[feature_index].searchsorted(_floor_if_integer(self.features[feature_index], bounds))
        offsets[bounds == -np.inf] = -1
        return self.first[feature_index] + offsets

    def pack_bits(self, codes: Iterable[int], allows_missing: bool) -> list[int]:
        """Return the words of the bit set with the categories `codes`, and the missing value if `allows_missing`."""
        words = [0] * self.word_count
        words[0] = int(allows_missing)
        for code in codes:
            word, bit = divmod(code + 1, WORD_SIZE)
            words[word] |= 1 << bit
        return words

    def pack_region(self, region: Region) -> PackedRegion:
        """Return the cells that intersect `region`."""
        entries = self._full_region.copy()
        width = WORDS + self.word_count
        for feature_index, (low, high, codes, allows_missing) in region.items():
            start = feature_index * width
            if low <= high:
                cuts = self.cuts[feature_index]
                first = self.first[feature_index]
                entries[start + FIRST] = first + bisect_left(cuts, low)
                entries[start + LAST] = first + bisect_left(cuts, high)
                entries[start + WORDS] = allows_missing
            else:
                entries[start : start + width] = EMPTY_FIRST, EMPTY_LAST, *self._pack_bits_cached(codes, allows_missing)
        return np.array(entries, np.int64).reshape(len(self.features), width)

    def locate_value(self, feature_index: int, value: float) -> int:
        """Return the feature's cell that contains `value`, which is a number, a category's code or NaN."""
        missing_cell = self.missing_cells[feature_index]
        if math.isnan(value):
            return missing_cell
        if self.first[feature_index] == missing_cell:
            return missing_cell + 1 + int(value)
        return self.first[feature_index] + bisect_left(self.cuts[feature_index], value)

    def locate_point(self, point: Point) -> Cells:
        """Return the cell of each feature of `point`."""
        cells = [self.locate_value(feature_index, value) for feature_index, value in enumerate(point.tolist())]
        return np.array(cells, np.int64)

    def list_cells(self, feature_index: int, domain: FeatureDomain) -> list[int]:
        """Return the feature's cells that intersect `domain`, in ascending order."""
        cells: list[int] = []
        if domain.low <= domain.high:
            first = self.locate_value(feature_index, domain.low)
            last = self.locate_value(feature_index, domain.high)
            cells += range(first, last + 1)
        if domain.allows_missing:
            cells.append(self.missing_cells[feature_index])
        return cells + [self.locate_value(feature_index, code) for code in sorted(domain.codes)]

    @cached_property
    def representative_values(self) -> Point:
        """The value nearest to 0 in each cell."""
        return np.clip(0.0, self.low, self.high)

    def get_domain(self, feature_index: int, first: int, last: int | None = None) -> FeatureDomain:
        """Return the values of the feature's cell `first`, or of its ordered cells from `first` to `last`."""
        missing_cell = self.missing_cells[feature_index]
        if first < missing_cell:
            high = self.high[first if last is None else last]
            return FeatureDomain(float(self.low[first]), float(high), frozenset(), False)
        if first == missing_cell:
            return FeatureDomain(math.inf, -math.inf, frozenset(), True)
        return FeatureDomain(math.inf, -math.inf, frozenset({int(self.low[first])}), False)

    def get_cell_bounds(self, cells: Cells | slice, region: Region) -> tuple[Point, Point]:
        """Return the lowest and highest value of each of `cells` in `region`. They are arbitrary for cells outside."""
        region_low, region_high = (bounds.copy() for bounds in self._declared_bounds)
        for feature_index, (low, high, _, _) in region.items():
            if low <= high:
                region_low[feature_index] = low
                region_high[feature_index] = high
        feature_indices = self.cell_features[cells]
        return (
            np.maximum(self.low[cells], np.array(region_low)[feature_indices]),
            np.minimum(self.high[cells], np.array(region_high)[feature_indices]),
        )

    @cached_property
    def _declared_bounds(self) -> tuple[list[float], list[float]]:
        """The lowest and the highest value of each feature. They are infinite for a categorical one."""
        intervals = [(low, high) if low <= high else (-math.inf, math.inf) for low, high, _, _ in self.domains]
        return [low for low, _ in intervals], [high for _, high in intervals]


def _floor_if_integer(feature: Feature, bounds: FloatArray) -> FloatArray:
    return np.floor(bounds) if feature.is_integer else bounds
