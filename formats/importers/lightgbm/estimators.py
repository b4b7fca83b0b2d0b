"""LightGBM's Python objects. Each is serialized first, so that objects and files share one reader."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core.boosting import convert_booster_predictions, reject_custom_objective
from ..core.builder import ClassifierOutputs, ModelBuilder
from ..core.columns import Column
from ..core.dispatch import EstimatorReader
from .model import LightGBMModel


def _extract_model(estimator: Any) -> LightGBMModel:
    booster = getattr(estimator, "booster_", estimator)
    return LightGBMModel(booster.model_to_string())


def _read_outputs(estimator: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    reject_custom_objective(estimator)
    return _extract_model(estimator).read_outputs(columns, builder)


_CLASSIFIER_READER = EstimatorReader(
    _read_outputs, get_input_names=lambda estimator, options: _extract_model(estimator).get_input_names(options)
)

READERS = {
    "LGBMClassifier": _CLASSIFIER_READER,
    "Booster": replace(
        _CLASSIFIER_READER,
        count_classes=lambda booster: _extract_model(booster).class_count,
        predict=lambda booster, rows: convert_booster_predictions(booster.predict(rows)),
    ),
}
