"""A map of the predictions over two features, with the other features fixed."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...rules import ConjoinError
from ...rules.common.arrays import FloatArray, IntArray
from ...rules.features import FeatureValue
from ...rules.text.formatting import format_list
from .axes import Axis, build_feature_axis
from .synthetic_samples import MAX_CATEGORIES, SyntheticSamples, predict_class_indices

_GRID_STEPS = 160
_MAX_BATCH_VALUES = 4_000_000
_MAX_BASE_CANDIDATES = 20

type OutcomeFunction = Callable[[FloatArray], IntArray]
"""Maps samples of shape (feature_count, sample_count) to a column of outcome indices for each sample."""
type LegendFunction = Callable[[tuple[int, ...]], tuple[str, int]]
"""Maps such a column to its legend text and its colour index, which is -1 for no colour."""


class RegionMap(NamedTuple):
    x: Axis
    y: Axis
    x_edges: FloatArray
    y_edges: FloatArray
    cells: IntArray
    """Indices into `legend`, of shape (y_step_count, x_step_count)."""
    legend: list[tuple[str, int]]
    fixed_values: dict[str, FeatureValue]
    """The values of the other features, in descending order of importance."""

    def iter_boxes(self, legend_index: int) -> Iterator[tuple[float, float, float, float]]:
        """Yield the left, right, bottom and top of boxes that together cover the cells with `legend_index`."""
        differs_from_previous_row = (self.cells[1:] != self.cells[:-1]).any(axis=1)
        starts = np.flatnonzero(np.append(True, differs_from_previous_row))
        for start, end in zip(starts, [*starts[1:], len(self.cells)], strict=True):
            transitions = np.flatnonzero(np.diff(self.cells[start] == legend_index, prepend=False, append=False))
            for left, right in self.x_edges[transitions].reshape(-1, 2).tolist():
                yield left, right, float(self.y_edges[start]), float(self.y_edges[end])


def build_region_map(synthetic: SyntheticSamples, features: Sequence[str] | None = None) -> RegionMap | None:
    """Return the map of `synthetic.model` over `features`, by default the two most important, or None without two."""
    model = synthetic.model

    def build_legend_entry(class_indices: tuple[int, ...]) -> tuple[str, int]:
        texts = []
        for decision, class_index in zip(model.decisions, class_indices, strict=True):
            label = None if class_index < 0 else decision.classes[class_index]
            texts.append(synthetic.formatter.format_prediction(decision.target, label))
        if min(class_indices) < 0:
            return format_list(texts), -1
        class_counts = [len(decision.classes) for decision in model.decisions]
        return format_list(texts), int(np.ravel_multi_index(class_indices, class_counts))

    return build_outcome_map(synthetic, features, partial(predict_class_indices, model), build_legend_entry)


def build_outcome_map(
    synthetic: SyntheticSamples,
    feature_names: Sequence[str] | None,
    compute_outcomes: OutcomeFunction,
    build_legend_entry: LegendFunction,
) -> RegionMap | None:
    """Return the map of `compute_outcomes` over `feature_names`, or None if no two features can be axes."""
    if feature_names is None:
        feature_indices = _select_default_features(synthetic)
    else:
        feature_indices = _resolve_features(synthetic, feature_names)
    if len(feature_indices) < 2:
        return None
    features = synthetic.model.features
    x_index, y_index = feature_indices
    x_edges, x_values = _build_grid_axis(synthetic, x_index)
    y_edges, y_values = _build_grid_axis(synthetic, y_index)
    grid = np.stack(np.meshgrid(x_values, y_values)).reshape(2, -1)
    base_sample = _select_base_sample(synthetic, feature_indices, compute_outcomes)
    batch_count = 1 + grid.shape[1] * len(base_sample) // _MAX_BATCH_VALUES
    outcomes = []
    for batch in np.array_split(grid, batch_count, axis=1):
        outcomes.append(compute_outcomes(_vary_features(base_sample, feature_indices, batch)))
    distinct_outcomes, cells = np.unique(np.hstack(outcomes), axis=1, return_inverse=True)
    fixed_values = {}
    for index in synthetic.features_by_importance:
        if index not in feature_indices:
            fixed_values[features[index].name] = features[index].decode(base_sample[index])
    return RegionMap(
        x=build_feature_axis(features[x_index], x_edges[0], x_edges[-1]),
        y=build_feature_axis(features[y_index], y_edges[0], y_edges[-1]),
        x_edges=x_edges,
        y_edges=y_edges,
        cells=cells.reshape(len(y_values), len(x_values)),
        legend=[build_legend_entry(tuple(outcome)) for outcome in distinct_outcomes.T.tolist()],
        fixed_values=fixed_values,
    )


def _select_default_features(synthetic: SyntheticSamples) -> list[int]:
    """Return the indices of up to two of the most important features that can be axes."""
    candidates = [
        index
        for index in synthetic.features_by_importance
        if synthetic.permutation_importance[index] and _is_drawable(synthetic, index)
    ]
    # Category names fit better on the y axis.
    return sorted(candidates[:2], key=lambda index: len(synthetic.model.features[index].categories))


def _resolve_features(synthetic: SyntheticSamples, names: Sequence[str]) -> list[int]:
    """Return the indices of the features `names`, which must be two different features that can be axes."""
    if isinstance(names, str) or len(names) != 2 or names[0] == names[1]:
        raise ConjoinError(f"A map needs two different features, one for each axis, got {names!r}.")
    model = synthetic.model
    feature_indices = [model.features.index(model.feature(name)) for name in names]
    for name, feature_index in zip(names, feature_indices, strict=True):
        if not _is_drawable(synthetic, feature_index):
            raise ConjoinError(
                f"{name!r} cannot be an axis of the map. A categorical feature needs 2 to {MAX_CATEGORIES} values, and "
                "a numeric one a range or training statistics. Choose another feature."
            )
    return feature_indices


def _is_drawable(synthetic: SyntheticSamples, feature_index: int) -> bool:
    feature = synthetic.model.features[feature_index]
    if feature.categorical:
        return 1 < len(feature.categories) <= MAX_CATEGORIES
    low, high = synthetic.get_typical_range(feature_index)
    return synthetic.has_scale(feature_index) and 1e-9 * abs(high) < high - low < 1e30


def _build_grid_axis(synthetic: SyntheticSamples, feature_index: int) -> tuple[FloatArray, FloatArray]:
    """Return the cell edges along `feature_index`, which include the model's thresholds, and a value in each cell."""
    feature = synthetic.model.features[feature_index]
    if feature.categorical:
        edges = np.arange(len(feature.categories) + 1) - 0.5
    else:
        low, high = synthetic.get_typical_range(feature_index)
        thresholds = synthetic.thresholds[feature.name]
        thresholds = thresholds[(low < thresholds) & (thresholds < high)]
        stride = 1 + len(thresholds) // _GRID_STEPS
        edges = np.union1d(np.linspace(low, high, _GRID_STEPS + 1), thresholds[::stride])
        if feature.is_integer:
            edges = np.union1d(np.floor(edges) + 0.5, np.ceil(edges) - 0.5)
    midpoints = (edges[1:] + edges[:-1]) / 2
    return edges.astype(np.float64), midpoints.round() if feature.is_integer else midpoints


def _select_base_sample(
    synthetic: SyntheticSamples, feature_indices: list[int], compute_outcomes: OutcomeFunction
) -> FloatArray:
    """Return the typical sample or, if `feature_indices` do not affect its outcome, a synthetic one where they do."""
    for candidate in (synthetic.typical_sample, *synthetic.samples.T[:_MAX_BASE_CANDIDATES]):
        rounded = synthetic.round_point(candidate)
        samples = _vary_features(rounded, feature_indices, synthetic.samples[feature_indices])
        if np.ptp(compute_outcomes(samples), axis=1).any():
            return rounded
    return synthetic.typical_sample


def _vary_features(base_sample: FloatArray, feature_indices: list[int], values: FloatArray) -> FloatArray:
    """Return a copy of `base_sample` for each column of `values`, which replaces the features at `feature_indices`."""
    samples = np.repeat(base_sample[:, None], values.shape[1], axis=1)
    samples[feature_indices] = values
    return samples
