"""The row that `counterfactual` and `explain` start from, and the changes that their options allow."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np

from ...rules import ConjoinError, Label, Model
from ...rules.analysis.domains import FeatureDomain, get_feature_domain
from ...rules.features import FeatureValue
from ...rules.runtime.rows import Rows, as_table, match_column_keys
from ..constraints import Rules
from ..context import QueryContext, get_query_context, widen_features
from ..optimization.metric import Metric, Norm
from ..problem import Deadline, Point
from ..witnesses.simplification import decode_point
from .arguments import Names, encode_points, ensure_table, get_feature_index, get_feature_indices, parse_region

_NO_CODES: frozenset[int] = frozenset()
_NORMS = get_args(Norm)
_NUMBER_TYPES = int | float | np.number


@dataclass(frozen=True)
class CounterfactualOptions:
    """The arguments of `counterfactual` that describe the change. They are documented there."""

    to: Label | None = None
    freeze: Names = ()
    norm: Norm = "l1"
    scale: Mapping[str, float] | None = None
    within: Mapping[str, Any] | None = None
    increase_only: Names = ()
    decrease_only: Names = ()
    count: int = 1

    def __post_init__(self) -> None:
        if self.norm not in _NORMS:
            raise ConjoinError(f"norm must be 'l1', 'linf' or 'l0', got {self.norm!r}.")
        if not isinstance(self.count, int | np.integer) or self.count < 1:
            raise ConjoinError(f"count must be a positive integer, got {self.count!r}.")
        if self.scale is not None and not hasattr(self.scale, "items"):
            raise ConjoinError(
                f"scale must map features to the change that counts as 1, as in {{'age': 10}}, got {self.scale!r}."
            )


class StartingPoint(NamedTuple):
    """A row, encoded as `point` and decoded as `values`, in a `context` whose feature domains contain it."""

    model: Model
    context: QueryContext
    point: Point
    class_index: int | None
    """The index of the predicted class."""
    values: dict[str, FeatureValue]

    def get_value_domain(self, feature_index: int) -> FeatureDomain:
        """Return the domain that contains only this row's value of the feature at `feature_index`."""
        value = float(self.point[feature_index])
        if math.isnan(value):
            return FeatureDomain(math.inf, -math.inf, _NO_CODES, True)
        if self.context.features[feature_index].categorical:
            return FeatureDomain(math.inf, -math.inf, frozenset((int(value),)), False)
        return FeatureDomain(value, value, _NO_CODES, False)


def build_starting_points(model: Model, rows: Rows, given: Rules | None, deadline: Deadline) -> list[StartingPoint]:
    """Encode and predict `rows`. A row outside the declared domains of `model` gets a context with wider ones."""
    rows = ensure_table(rows)
    model = model.resolve_precision(rows)
    model_context = get_query_context(model, given, deadline)
    points = encode_points(model_context, rows)
    predictions = model_context.lowered.predict_class_indices(points)[0].tolist()
    starts = []
    for row_index, (point, prediction) in enumerate(zip(points.T.copy(), predictions, strict=True)):
        widened_features = widen_features(model_context.features, point)
        context = model_context
        if widened_features is not None:
            context = get_query_context(model, given, deadline, widened_features)
        values = decode_point(context.features, point)
        for feature_index, widened_feature in enumerate(widened_features or ()):
            if widened_feature.categories != model.features[feature_index].categories:
                values[widened_feature.name] = _get_raw_value(model, rows, row_index, feature_index)
        class_index = None if math.isnan(prediction) else int(prediction)
        starts.append(StartingPoint(model, context, point, class_index, values))
    return starts


def build_metric(start: StartingPoint, options: CounterfactualOptions) -> Metric:
    """Return the distance from `start` under the norm and the scale of `options`."""
    context = start.context
    units = context.feature_statistics.scale.copy()
    if options.scale is not None:
        for name, unit in options.scale.items():
            feature_index = get_feature_index(context, name)
            if not isinstance(unit, _NUMBER_TYPES) or not 0 < unit < math.inf:
                raise ConjoinError(f"scale[{name!r}] must be a positive finite number, got {unit!r}.")
            units[feature_index] = unit
    discrete_costs = np.where(context.is_categorical, 1 / units, 1.0)
    return Metric(start.point, options.norm, units, discrete_costs, context.is_categorical)


def build_allowed_region(start: StartingPoint, options: CounterfactualOptions) -> dict[int, FeatureDomain]:
    """Return the values that `options` allow each feature to take."""
    context = start.context
    region = dict(enumerate(context.domains))
    for index, declared_feature in enumerate(start.model.features):
        if declared_feature is not context.features[index]:
            region[index] = _compute_hull(get_feature_domain(declared_feature), start.get_value_domain(index))
    for index, domain in parse_region(context, options.within).items():
        region[index] &= domain
    for index in get_feature_indices(context, options.freeze):
        region[index] &= start.get_value_domain(index)
    for index in get_feature_indices(context, options.increase_only):
        region[index] &= _build_one_sided_domain(start, index, is_increasing=True)
    for index in get_feature_indices(context, options.decrease_only):
        region[index] &= _build_one_sided_domain(start, index, is_increasing=False)
    return region


def _get_raw_value(model: Model, rows: Rows, row_index: int, feature_index: int) -> FeatureValue:
    """Return a value as it is in `rows`. Encoding loses the name of an unseen category."""
    table = as_table(rows)
    column_key = match_column_keys(model.features, table)[feature_index]
    return np.asarray(table.get_column(column_key), object)[row_index]


def _compute_hull(first: FeatureDomain, second: FeatureDomain) -> FeatureDomain:
    return FeatureDomain(
        min(first.low, second.low),
        max(first.high, second.high),
        first.codes | second.codes,
        first.allows_missing or second.allows_missing,
    )


def _build_one_sided_domain(start: StartingPoint, feature_index: int, *, is_increasing: bool) -> FeatureDomain:
    """Return the values on one side of the start's, inclusive. A missing or unseen value has no order, and stays."""
    feature = start.model.features[feature_index]
    value = float(start.point[feature_index])
    if feature.kind == "category":
        raise ConjoinError(
            f"The values of {feature.name!r} have no order, so it cannot move one way. List the allowed ones in within."
        )
    if math.isnan(value) or (feature.categorical and value == len(feature.categories)):
        return start.get_value_domain(feature_index)
    if feature.categorical:
        codes = range(int(value), len(feature.categories)) if is_increasing else range(int(value) + 1)
        return FeatureDomain(math.inf, -math.inf, frozenset(codes), False)
    if is_increasing:
        return FeatureDomain(value, math.inf, _NO_CODES, False)
    return FeatureDomain(-math.inf, value, _NO_CODES, False)
