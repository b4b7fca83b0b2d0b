"""Import a fitted estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...rules import Label, Model, Tree, as_model
from ...rules.common.record import disable_garbage_collection
from ...rules.runtime.rows import Rows
from .core.builder import ClassifierOutputs, ModelBuilder
from .core.dispatch import get_classes, get_estimator_kind, get_input_names, read_estimator
from .core.finalization import attach_metadata, build_model
from .core.options import Dummies, ImportOptions
from .core.precision import attach_float32_bounds
from .core.verification import verify_against_source
from .native import apply_import_options


def from_estimator(
    fitted: Any,
    data: Rows = None,
    target: str | None = None,
    threshold: float | None = None,
    positive: Label | None = None,
    *,
    classes: Sequence[Label] | None = None,
    dummies: Dummies = (),
    dictionary: Any = None,
) -> Model:
    """Return a model that predicts exactly as the scikit-learn, XGBoost or LightGBM classifier `fitted`.

    The result is compared with `fitted` before it is returned.

    Args:
        fitted: A fitted classifier or pipeline.
        data: The training rows. They determine which features are integers and which may be missing.
        target: The name of the predicted column. If `data` has it, the model stores the summary statistics that
            `integrate` uses.
        threshold: Predict the class `positive` if its probability is at least this.
        positive: The class that `threshold` applies to. The default is the second of two.
        classes: New names for the source's classes, in their order. A booster stores only 0, 1 and so on.
        dummies: The features that `pandas.get_dummies` encoded: a list of their names, or for each name the
            column of each value, as in `{"sex": {"f": None, "m": "sex_m"}}`.
        dictionary: A data dictionary, for units, ranges and display names.

    Raises:
        ConjoinError: If a part of `fitted` cannot be imported exactly. The message names that part.
    """
    return import_estimator(
        fitted, ImportOptions(data, target, threshold, positive, classes, dummies, dictionary=dictionary)
    )


def import_estimator(fitted: Any, options: ImportOptions) -> Model:
    """Import `fitted` with `options`, and verify the result against it."""
    best_estimator = getattr(fitted, "best_estimator_", fitted)
    has_native_model = isinstance(getattr(best_estimator, "model_", None), Model)
    if has_native_model or get_estimator_kind(best_estimator).startswith("conjoin."):
        return apply_import_options(as_model(best_estimator), options)
    with disable_garbage_collection():
        builder, outputs = _read_source(fitted, options)
        if builder.inputs.float32_features and not options.has_typed_data:
            # A later step revealed the dtype of the rows, which also applies to the earlier steps.
            builder, outputs = _read_source(fitted, replace(options, float32_features=builder.inputs.float32_features))
        classes = get_classes(fitted)
        model = build_model(builder, outputs, classes)
        verify_against_source(fitted, model, builder, outputs)
        has_trees = any(isinstance(value, Tree) for value in model.values.values())
        if has_trees and builder.inputs.has_dtype_dependent_step:
            model = _add_other_dtype(fitted, options, model, builder)
    return attach_metadata(model, builder)


def _add_other_dtype(fitted: Any, options: ImportOptions, model: Model, builder: ModelBuilder) -> Model:
    """Return `model`, which `builder` read for the training dtypes, with thresholds for both float32 and float64."""
    classes = get_classes(fitted)
    float32_features = builder.inputs.float32_features
    float64_groups = builder.inputs.dtype_groups
    if float32_features:
        float64_builder, outputs = _read_source(fitted, replace(options, assumes_float64=True))
        float64_model = build_model(float64_builder, outputs, classes)
        verify_against_source(fitted, float64_model, float64_builder, outputs)
        groups = [group for group in float64_builder.inputs.dtype_groups if group <= float32_features]
        if ungrouped_features := float32_features.difference(*groups):
            groups.append(frozenset(ungrouped_features))
        result = attach_float32_bounds(float64_model, model, groups)
    else:
        result = model
    if float64_groups:
        float32_options = replace(options, float32_features=float32_features.union(*float64_groups))
        float32_model = build_model(*_read_source(fitted, float32_options), classes)
        result = attach_float32_bounds(result, float32_model, float64_groups)
    return result


def _read_source(fitted: Any, options: ImportOptions) -> tuple[ModelBuilder, ClassifierOutputs]:
    builder = ModelBuilder(get_input_names(fitted, options), options)
    return builder, read_estimator(fitted, builder.inputs.columns, builder)
