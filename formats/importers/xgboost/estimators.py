"""XGBoost's Python objects. Each is serialized first, so that objects and files share one reader."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

lazy import xgboost

from ..core.boosting import convert_booster_predictions, reject_custom_objective
from ..core.builder import ClassifierOutputs, ModelBuilder
from ..core.columns import Column
from ..core.dispatch import EstimatorReader
from .model import XGBoostModel


def _extract_model(estimator: Any) -> XGBoostModel:
    booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
    return XGBoostModel(json.loads(booster.save_raw("json")))


def _read_outputs(estimator: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    reject_custom_objective(estimator)
    missing_code = getattr(estimator, "missing", None)
    return _extract_model(estimator).read_outputs(
        columns,
        builder,
        stops_early=hasattr(estimator, "get_booster"),
        missing_code=math.nan if missing_code is None else missing_code,
    )


def _predict_with_booster(booster: Any, rows: Any) -> tuple[Any, Any]:
    """Return the class indices of `booster` for `rows`, and the probabilities if its objective has them."""
    matrix = xgboost.DMatrix(
        rows, enable_categorical=True, feature_names=booster.feature_names, feature_types=booster.feature_types
    )
    predictions = booster.predict(matrix)
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
    if objective in ("multi:softmax", "binary:hinge"):
        return predictions, None
    return convert_booster_predictions(predictions)


_CLASSIFIER_READER = EstimatorReader(
    _read_outputs, get_input_names=lambda estimator, _: _extract_model(estimator).input_names
)

READERS = {
    "XGBClassifier": _CLASSIFIER_READER,
    "XGBRFClassifier": _CLASSIFIER_READER,
    "Booster": replace(
        _CLASSIFIER_READER,
        count_classes=lambda booster: _extract_model(booster).class_count,
        predict=_predict_with_booster,
    ),
}
