"""Record the thresholds for float32 rows beside those for float64 rows.

A scaler computes in the dtype of its rows, so the source is read once for each dtype.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from ....rules import AllOf, Model, Threshold, Tree
from ....rules.analysis.dependencies import iter_atomic_conditions
from ....rules.common.arrays import BoolArray, FloatArray
from ....rules.runtime.precision import attach_scalings
from .options import make_unsupported_error


def attach_float32_bounds(model: Model, float32_model: Model, groups: Iterable[Collection[str]]) -> Model:
    """Return `model` with the thresholds of `float32_model`, for each of the `groups` of jointly scaled features."""
    float64_entries = list(_iter_bounds(model))
    float32_entries = list(_iter_bounds(float32_model))
    float64_layout = [(name, len(bounds)) for name, bounds, _ in float64_entries]
    float32_layout = [(name, len(bounds)) for name, bounds, _ in float32_entries]
    if float64_layout != float32_layout:
        raise make_unsupported_error(
            "A pipeline whose conditions have another form for float32 rows than for float64 rows"
        )
    packed_pairs = defaultdict(list)
    missing_sides = defaultdict(set)
    for float64_entry, float32_entry in zip(float64_entries, float32_entries, strict=True):
        name, float64_bounds, float64_sides = float64_entry
        _, float32_bounds, float32_sides = float32_entry
        for index in np.flatnonzero(float64_sides != float32_sides):
            missing_sides[name].add((float(float64_bounds[index]), bool(float32_sides[index])))
        # NumPy sorts complex numbers much faster than pairs.
        packed_pairs[name].append(float32_bounds + 1j * float64_bounds)
    pairs = {}
    for name, arrays in packed_pairs.items():
        unique_pairs = np.unique(np.concatenate(arrays))
        pairs[name] = tuple(zip(np.real(unique_pairs).tolist(), np.imag(unique_pairs).tolist(), strict=True))
    numeric_names = [feature.name for feature in model.features if not feature.categorical]
    scalings = []
    for group in groups:
        scalings.append({name: pairs.get(name, ()) for name in numeric_names if name in group})
    return replace(model, features=attach_scalings(model.features, scalings, missing_sides))


def _iter_bounds(model: Model) -> Iterator[tuple[str, FloatArray, BoolArray]]:
    """Yield feature names, inclusive bounds, and whether a missing value is below each, from the trees of `model`.

    Their order depends only on the source.
    """
    for value in model.values.values():
        if not isinstance(value, Tree):
            continue
        arrays = value.arrays
        for feature_index, name in enumerate(arrays.names):
            mask = arrays.feature == feature_index
            yield name, arrays.bound[mask], arrays.result_if_missing[mask]
        compounds = [condition for condition in arrays.other_conditions.values() if isinstance(condition, AllOf)]
        for condition in iter_atomic_conditions(compounds):
            if isinstance(condition, Threshold):
                is_missing_below = condition.blank == condition.op.startswith("<")
                yield condition.feature, np.array([condition.inclusive_bound]), np.array([is_missing_below])
