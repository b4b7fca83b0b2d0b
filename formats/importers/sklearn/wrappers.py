"""Meta-estimators around one classifier: pipelines, searches, feature elimination and thresholds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ....rules import Cut
from ..core.builder import ClassifierOutputs, ModelBuilder
from ..core.columns import Column
from ..core.dispatch import EstimatorReader, read_estimator
from ..core.options import make_unsupported_error
from .transformers import apply_transformer

_IDENTITY_STEPS = (None, "passthrough")


def read_pipeline(pipeline: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    *steps, classifier = (step for _, step in pipeline.steps)
    transformers = [step for step in steps if step not in _IDENTITY_STEPS]
    for transformer in transformers:
        columns = apply_transformer(transformer, columns, builder)
    outputs = read_estimator(classifier, columns, builder)
    forest = outputs.forest
    if forest is None:
        return outputs

    def preprocess_rows(rows: Any) -> Any:
        for transformer in transformers:
            rows = transformer.transform(rows)
        return forest.preprocess(rows)

    return replace(outputs, forest=replace(forest, preprocess=preprocess_rows))


def read_search(search: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    return read_estimator(search.best_estimator_, columns, builder)


def read_feature_elimination(selector: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    selected_columns = apply_transformer(selector, columns, builder)
    return replace(read_estimator(selector.estimator_, selected_columns, builder), forest=None)


def read_frozen(frozen: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    return read_estimator(frozen.estimator, columns, builder)


def read_threshold(wrapper: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    """Read `wrapper`, which applies a fixed or tuned threshold to a probability or a margin."""
    estimator = _get_thresholded_estimator(wrapper)
    outputs = read_estimator(estimator, columns, builder)
    uses_probability = wrapper.response_method != "decision_function" and hasattr(estimator, "predict_proba")
    if hasattr(wrapper, "best_threshold_"):
        threshold = wrapper.best_threshold_
        positive_label = wrapper._curve_scorer._get_pos_label()
    else:
        threshold = wrapper.threshold
        positive_label = wrapper.pos_label
    if threshold == "auto":
        threshold = 0.5 if uses_probability else 0.0
    positive_index = 1 if positive_label is None else wrapper.classes_.tolist().index(positive_label)
    if uses_probability:
        if outputs.probabilities is None:
            raise make_unsupported_error(f"{type(wrapper).__name__} on the probabilities of a {outputs.method}")
        return builder.apply_threshold(outputs, threshold, positive_index)
    if not outputs.margins or len(outputs.margins) != 1:
        raise make_unsupported_error(f"{type(wrapper).__name__} on the decision function of a {outputs.method}")
    margin = outputs.margins[0] if positive_index == 1 else builder.add_negation(outputs.margins[0])
    return replace(outputs, choice=Cut(margin, float(threshold), True, positive_index), threshold=None)


def _get_first_step(pipeline: Any) -> Any:
    return next(step for _, step in pipeline.steps if step not in _IDENTITY_STEPS)


def _get_thresholded_estimator(wrapper: Any) -> Any:
    return getattr(wrapper, "estimator_", wrapper.estimator)


_SEARCH_READER = EstimatorReader(read_search, get_delegate=lambda search: search.best_estimator_)
_THRESHOLD_READER = EstimatorReader(read_threshold, get_delegate=_get_thresholded_estimator)

READERS = {
    "Pipeline": EstimatorReader(read_pipeline, get_delegate=_get_first_step),
    "RFE": EstimatorReader(read_feature_elimination),
    "RFECV": EstimatorReader(read_feature_elimination),
    "FrozenEstimator": EstimatorReader(read_frozen, get_delegate=lambda frozen: frozen.estimator),
    "FixedThresholdClassifier": _THRESHOLD_READER,
    "TunedThresholdClassifierCV": _THRESHOLD_READER,
    "GridSearchCV": _SEARCH_READER,
    "RandomizedSearchCV": _SEARCH_READER,
    "HalvingGridSearchCV": _SEARCH_READER,
    "HalvingRandomSearchCV": _SEARCH_READER,
}
