"""What the estimator readers of XGBoost and LightGBM have in common."""

from typing import Any

import numpy as np

from .options import make_unsupported_error


def reject_custom_objective(estimator: Any) -> None:
    """Raise ConjoinError if the objective of `estimator` is a Python function."""
    objective = getattr(estimator, "objective", None)
    if callable(objective):
        objective_name = getattr(objective, "__name__", type(objective).__name__)
        raise make_unsupported_error(f"{type(estimator).__name__} with the objective {objective_name}")


def convert_booster_predictions(predictions: Any) -> tuple[Any, Any]:
    """Return class indices and probabilities for a Booster's `predictions`, as its classifier class computes them."""
    probabilities = predictions if predictions.ndim == 2 else np.column_stack([1 - predictions, predictions])
    return probabilities.argmax(axis=1), probabilities
