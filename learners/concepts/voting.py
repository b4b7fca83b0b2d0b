"""Prediction of an attribute by the weighted votes of the nearest cases that have a value for it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...rules.common.arrays import FloatArray, IntArray
from .attributes import CategorySets
from .distances import Measure
from .neighbours import NEIGHBOUR_COUNT, NeighbourFinder
from .tree import ConceptTree

_SMOOTHING = 0.02
"""The weight of the overall category frequencies in every prediction, so that no probability is 0."""


class Predictions(NamedTuple):
    """An entry for each row."""

    values: NDArray[Any]
    """A category, a number or a date. For an attribute that has several values at once, a tuple or separated text."""
    confidence: FloatArray
    """The value's share of the vote. For a number, the share within half a standard deviation of it."""
    low: NDArray[Any] | None = None
    high: NDArray[Any] | None = None
    """For a number or a date, the range that contains the middle 80% of the vote."""


class Votes(NamedTuple):
    """For each vote: an index into `rows`, the voting case, and its weight. Each row's weights sum to 1."""

    rows: IntArray
    row_indices: IntArray
    cases: IntArray
    weights: FloatArray


def collect_votes(
    finder: NeighbourFinder, normalized_values: FloatArray, sets: CategorySets, self_indices: IntArray | None = None
) -> Iterator[Votes]:
    """Yield the votes on the rows of `normalized_values`.

    If they are the cases `self_indices`, none votes on itself.
    """
    for neighbours in finder.find_neighbours(normalized_values, sets):
        if self_indices is not None:
            neighbours.distances[neighbours.cases == self_indices[neighbours.rows, None]] = 1e9
        row_indices, neighbour_indices = np.nonzero(
            neighbours.distances <= neighbours.get_kth_distance(NEIGHBOUR_COUNT)
        )
        proportions = np.exp(
            neighbours.distances.min(axis=1)[row_indices] - neighbours.distances[row_indices, neighbour_indices]
        )
        yield Votes(
            neighbours.rows,
            row_indices,
            neighbours.cases[row_indices, neighbour_indices],
            proportions / np.bincount(row_indices, proportions)[row_indices],
        )


class Voter:
    def __init__(self, tree: ConceptTree, attribute_index: int, measure: Measure) -> None:
        self._cases = tree.cases
        self._column = tree.cases.values[:, attribute_index]
        self.finder = NeighbourFinder(tree, ~np.isnan(self._column), measure)
        self._non_missing_values = self._column[self.finder.cases]
        self._feature = tree.cases.attributes[attribute_index].feature
        self.is_multivalued = tree.cases.is_multivalued(attribute_index)
        self._separator = tree.cases.attributes[attribute_index].separator

    def predict_probabilities(
        self, normalized_values: FloatArray, sets: CategorySets, self_indices: IntArray | None = None
    ) -> FloatArray:
        """Return a probability for each row of `normalized_values` and each category."""
        probabilities = np.zeros((len(normalized_values), len(self._feature.categories)))
        for rows, proportions in self._iter_probabilities(normalized_values, sets, self_indices):
            probabilities[rows] = proportions
        return probabilities

    def predict(self, normalized_values: FloatArray, sets: CategorySets) -> Predictions:
        """Return the predicted value and its confidence for each row of `normalized_values`."""
        if not self._feature.categorical:
            return self._predict_numbers(normalized_values, sets)
        categories = np.fromiter(self._feature.categories, object)
        values = np.empty(len(normalized_values), object)
        confidence = np.zeros(len(normalized_values))
        for rows, proportions in self._iter_probabilities(normalized_values, sets):
            values[rows] = categories[proportions.argmax(axis=1)]
            confidence[rows] = proportions.max(axis=1)
            if self.is_multivalued:
                is_chosen = proportions > 0.5
                is_chosen[np.arange(len(rows)), proportions.argmax(axis=1)] = True
                values[rows] = np.fromiter((self._join_categories(categories[mask]) for mask in is_chosen), object)
                confidence[rows] = np.where(is_chosen, proportions, 1).min(axis=1)
        return Predictions(values, confidence)

    def _join_categories(self, categories: NDArray[Any]) -> str | tuple[Any, ...]:
        return self._separator.join(map(str, categories)) if self._separator else tuple(categories)

    def _iter_probabilities(
        self, normalized_values: FloatArray, sets: CategorySets, self_indices: IntArray | None = None
    ) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield chunks of row indices, each with its smoothed vote proportions by category."""
        category_count = len(self._feature.categories)
        expand_codes = self._cases.sets.expand_codes
        overall = np.bincount(expand_codes(self._non_missing_values)[1], minlength=category_count) / len(
            self._non_missing_values
        )
        for rows, row_indices, cases, proportions in collect_votes(self.finder, normalized_values, sets, self_indices):
            vote_indices, category_indices = expand_codes(self._column[cases])
            tally = np.bincount(
                row_indices[vote_indices] * category_count + category_indices,
                proportions[vote_indices],
                len(rows) * category_count,
            )
            yield rows, (1 - _SMOOTHING) * tally.reshape(len(rows), category_count) + _SMOOTHING * overall

    def _predict_numbers(self, normalized_values: FloatArray, sets: CategorySets) -> Predictions:
        """Predict the weighted median of the votes, always an observed value, with the 10% and 90% quantiles."""
        quantiles = np.zeros((3, len(normalized_values)))
        confidence = np.zeros(len(normalized_values))
        scale = np.abs(self._non_missing_values).max() or 1.0
        tolerance = (self._non_missing_values / scale).std() * scale / 2
        for rows, row_indices, cases, proportions in collect_votes(self.finder, normalized_values, sets):
            cells = self._column[cases]
            order = np.lexsort((cells, row_indices))
            # Each row's shares add up to 1, so the running total reaches row i's quantile q at i + q.
            quantile_levels = np.arange(len(rows)) + np.array([[0.5], [0.1], [0.9]]) - 1e-9
            quantiles[:, rows] = cells[order][proportions[order].cumsum().searchsorted(quantile_levels)]
            is_close = np.abs(cells - quantiles[0, rows[row_indices]]) <= tolerance
            confidence[rows] = np.bincount(row_indices, proportions * is_close, len(rows))
        if self._feature.kind == "date":
            quantiles = np.array(
                [list(map(self._feature.decode, quantile_values)) for quantile_values in quantiles], object
            )
        return Predictions(quantiles[0], confidence.clip(0, 1), quantiles[1], quantiles[2])
