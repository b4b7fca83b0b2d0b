"""scikit-learn's transformers, as steps on columns."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas
from scipy import sparse
from sklearn import config_context
from sklearn.utils import get_tags

from ....rules.common.arrays import FloatArray
from ..core.builder import ModelBuilder
from ..core.columns import Bin, Column, Replace, Scale, invert_float32_cast, is_nan, to_python_label
from ..core.dispatch import get_estimator_kind
from ..core.options import make_unsupported_error
from .encoders import apply_encoder

type Columns = Sequence[Column]

_DTYPE_ATTRIBUTES = {"MinMaxScaler": "data_min_", "MaxAbsScaler": "max_abs_", "RobustScaler": "center_"}
"""For each scaler that has one, a fitted attribute in the dtype of the training rows."""


def apply_transformer(transformer: Any, columns: Columns, builder: ModelBuilder) -> Columns:
    """Return the output of `transformer` on `columns`, and add guards to `builder` for the inputs that it rejects."""
    if transformer is None or isinstance(transformer, str):
        return [] if transformer == "drop" else columns
    class_name = get_estimator_kind(transformer).removeprefix("sklearn.")
    if class_name not in _TRANSFORMERS:
        raise make_unsupported_error(f"The transformer {type(transformer).__name__}")
    return _TRANSFORMERS[class_name](transformer, columns, builder)


def _apply_pipeline(pipeline: Any, columns: Columns, builder: ModelBuilder) -> Columns:
    for _, step in pipeline.steps:
        columns = apply_transformer(step, columns, builder)
    return columns


def _concatenate_branches(
    parent: Any, branches: Sequence[tuple[str, Any, Columns]], builder: ModelBuilder
) -> list[Column]:
    """Return the outputs of `branches`, each a name, a transformer and its inputs, with the weights of `parent`."""
    output_columns = []
    for name, transformer, columns in branches:
        weight = (parent.transformer_weights or {}).get(name)
        if weight is not None and weight <= 0:
            raise make_unsupported_error(f"{type(parent).__name__} with the weight {weight}")
        if not columns:
            continue
        for column in apply_transformer(transformer, columns, builder):
            if weight is not None:
                column = column.append_step(Scale(lambda values, factor=weight: values * factor, weight, 0.0))
            output_columns.append(column)
    return output_columns


def _apply_column_transformer(transformer: Any, columns: Columns, builder: ModelBuilder) -> Columns:
    branches = []
    for name, branch, _ in transformer.transformers_:
        input_indices = transformer._transformer_to_input_indices[name]
        branches.append((name, branch, [columns[index] for index in input_indices]))
    output_columns = _concatenate_branches(transformer, branches, builder)
    return [replace(column, sparse=transformer.sparse_output_) for column in output_columns]


def _apply_feature_union(union: Any, columns: Columns, builder: ModelBuilder) -> Columns:
    branches = [(name, branch, columns) for name, branch in union.transformer_list]
    output_columns = _concatenate_branches(union, branches, builder)
    is_sparse = any(column.sparse for column in output_columns)
    return [replace(column, sparse=is_sparse) for column in output_columns]


def _apply_function_transformer(transformer: Any, columns: Columns, builder: ModelBuilder) -> Columns:
    if transformer.func is not None:
        raise make_unsupported_error(f"FunctionTransformer({getattr(transformer.func, '__name__', 'a function')})")
    if transformer.validate:
        builder.guards += columns
    return columns


def _apply_selector(selector: Any, columns: Columns, builder: ModelBuilder) -> Columns:
    # A dropped column is still required, and must not be missing unless the selector allows NaN.
    if get_tags(selector).input_tags.allow_nan:
        builder.guards += [column.append_step(Replace(math.nan, 0.0)) for column in columns]
    else:
        builder.guards += columns
    return [columns[index] for index in selector.get_support(indices=True)]


def _resolve_dtype(columns: Columns, builder: ModelBuilder, fitted_dtype: Any = None) -> np.dtype[Any]:
    """Return the dtype in which a transformer computes on `columns`, and record it in `builder`.

    Without typed data, a narrow `fitted_dtype`, which the transformer stored during its fit, determines the result.
    """
    inputs = builder.inputs
    dtype = np.result_type(*{column.dtype for column in columns})
    if builder.options.assumes_float64:
        # The fitted parameters still have float32 precision.
        builder.single_precision = True
    elif not builder.options.has_typed_data and fitted_dtype in (np.float16, np.float32):
        dtype = np.dtype(fitted_dtype)
    if dtype == np.float16:
        raise make_unsupported_error("A pipeline that was fitted on float16", "Fit it on float32 or float64.")
    if dtype == np.float32:
        inputs.float32_features.update(column.feature for column in columns)
        builder.single_precision = True
        return dtype
    group = frozenset(column.feature for column in columns if column.step is None)
    derived_dtypes = {column.dtype for column in columns if column.step}
    may_be_float32 = np.result_type(np.float32, *derived_dtypes) == np.float32
    if group and may_be_float32 and group not in inputs.dtype_groups:
        inputs.dtype_groups.append(group)
    return np.dtype(np.float64)


def _apply_scaler(scaler: Any, columns: Columns, builder: ModelBuilder) -> Columns:
    builder.inputs.has_dtype_dependent_step = True
    class_name = type(scaler).__name__
    fitted_array = getattr(scaler, _DTYPE_ATTRIBUTES.get(class_name, ""), None)
    dtype = _resolve_dtype(columns, builder, getattr(fitted_array, "dtype", None))
    scales = np.ones(len(columns)) if scaler.scale_ is None else scaler.scale_.astype(np.float64)
    if class_name == "MinMaxScaler":
        slopes = scales
        intercepts = scaler.min_
    else:
        centers = scaler.mean_ if getattr(scaler, "with_mean", False) else getattr(scaler, "center_", None)
        slopes = 1 / scales
        intercepts = np.zeros(len(columns)) if centers is None else -centers / scales
    limits = getattr(scaler, "feature_range", (-1, 1)) if getattr(scaler, "clip", False) else ()
    output_columns = []
    for index, column in enumerate(columns):
        if np.isnan(slopes[index] + intercepts[index]):
            # The column was always missing in training, so the scaler maps every number to NaN.
            step = Replace((-math.inf, math.inf), math.nan)
        else:
            function = _make_column_scaler(scaler, index, dtype, column.sparse)
            step = Scale(function, float(slopes[index]), float(intercepts[index]), *limits)
        output_columns.append(column.append_step(step, dtype=dtype))
    return output_columns


def _make_column_scaler(scaler: Any, index: int, dtype: np.dtype[Any], is_sparse: bool) -> Callable[[FloatArray], Any]:
    """Return a function that applies `scaler` itself to values of its column at `index`, in `dtype`."""
    column_scaler = copy.copy(scaler)
    attributes = vars(column_scaler)
    attributes.pop("feature_names_in_", None)
    attributes |= {name: value[[index]] for name, value in attributes.items() if np.ndim(value) and name.endswith("_")}
    attributes |= {"n_features_in_": 1, "_sklearn_output_config": {"transform": "default"}}

    def scale_values(values: FloatArray) -> Any:
        with config_context(assume_finite=True, skip_parameter_validation=True):
            matrix = values.astype(dtype)[:, None]
            if is_sparse:
                return column_scaler.transform(sparse.csr_array(matrix)).toarray()[:, 0]
            return column_scaler.transform(matrix)[:, 0]

    return scale_values


def _read_missing_code(transformer: Any, columns: Columns, builder: ModelBuilder) -> Any:
    """Return `transformer.missing_values`. Unless that is NaN or None, the transformer rejects NaN in `columns`."""
    code = math.nan if transformer.missing_values is pandas.NA else to_python_label(transformer.missing_values)
    if code is not None and not is_nan(code):
        builder.guards += columns
    return code


def _apply_imputer(imputer: Any, columns: Columns, builder: ModelBuilder) -> Columns:
    missing_code = _read_missing_code(imputer, columns, builder)
    is_numeric = imputer._fit_dtype.kind != "O"
    dtype = _resolve_dtype(columns, builder, imputer._fit_dtype) if is_numeric else np.dtype(np.float64)
    output_columns = []
    for column, fill_value in zip(columns, imputer.statistics_, strict=True):
        if is_nan(fill_value):  # The imputer drops this column, but still requires it.
            builder.guards.append(column.append_step(Replace(math.nan, 0.0)))
            continue
        if is_numeric:
            fill_value = np.array(fill_value).astype(imputer._fill_dtype).astype(dtype)[()]
        output_columns.append(column.append_step(Replace(missing_code, to_python_label(fill_value)), dtype=dtype))
    if imputer.add_indicator:
        indicators = _apply_missing_indicator(imputer.indicator_, columns, builder)
        output_columns += [replace(column, dtype=dtype) for column in indicators]
    return output_columns


def _apply_missing_indicator(indicator: Any, columns: Columns, builder: ModelBuilder) -> Columns:
    missing_code = _read_missing_code(indicator, columns, builder)
    indices = indicator.features_.tolist()
    if indicator.error_on_new:
        if not is_nan(missing_code):
            raise make_unsupported_error(
                f"MissingIndicator with error_on_new and missing_values={missing_code!r}", "Set error_on_new=False."
            )
        builder.guards += [column for index, column in enumerate(columns) if index not in indices]
    step = Replace(missing_code, 1.0, otherwise=0.0)
    return [columns[index].append_step(step, dtype=np.dtype(bool)) for index in indices]


def _apply_discretizer(discretizer: Any, columns: Columns, builder: ModelBuilder) -> Columns:
    builder.guards += columns
    builder.inputs.has_dtype_dependent_step = True
    dtype = _resolve_dtype(columns, builder) if discretizer.dtype is None else np.dtype(discretizer.dtype)
    binned_columns = []
    for column, edges in zip(columns, discretizer.bin_edges_, strict=True):
        upper_bounds = np.nextafter(edges[1:-1].astype(np.float64), -np.inf)
        if dtype == np.float32:
            upper_bounds = invert_float32_cast(upper_bounds)
        binned_columns.append(column.append_step(Bin(tuple(upper_bounds)), dtype=dtype))
    if discretizer.encode == "ordinal":
        return binned_columns
    is_sparse = discretizer.encode == "onehot"
    indicators = []
    for column, bin_count in zip(binned_columns, discretizer.n_bins_, strict=True):
        for bin_index in range(bin_count):
            indicators.append(column.append_step(Replace(float(bin_index), 1.0, otherwise=0.0), sparse=is_sparse))
    return indicators


def _apply_binarizer(binarizer: Any, columns: Columns, builder: ModelBuilder) -> Columns:
    builder.guards += columns
    builder.inputs.has_dtype_dependent_step = True
    edge = binarizer.threshold
    if _resolve_dtype(columns, builder) == np.float32:
        edge = invert_float32_cast(np.array([edge], np.float32))[0]
    return [column.append_step(Bin((float(edge),))) for column in columns]


_SELECTORS = (
    "SelectKBest SelectPercentile SelectFpr SelectFdr SelectFwe GenericUnivariateSelect VarianceThreshold "
    "SelectFromModel RFE RFECV SequentialFeatureSelector"
)
_TRANSFORMERS: dict[str, Callable[[Any, Columns, ModelBuilder], Columns]] = {
    "Pipeline": _apply_pipeline,
    "ColumnTransformer": _apply_column_transformer,
    "FeatureUnion": _apply_feature_union,
    "FrozenEstimator": lambda frozen, columns, builder: apply_transformer(frozen.estimator, columns, builder),
    "FunctionTransformer": _apply_function_transformer,
    "SimpleImputer": _apply_imputer,
    "MissingIndicator": _apply_missing_indicator,
    "KBinsDiscretizer": _apply_discretizer,
    "Binarizer": _apply_binarizer,
    **dict.fromkeys(("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"), _apply_scaler),
    **dict.fromkeys(("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"), apply_encoder),
    **dict.fromkeys(_SELECTORS.split(), _apply_selector),
}
