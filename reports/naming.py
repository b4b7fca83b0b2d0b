"""Naming of the models that are passed to a function."""

from collections.abc import Mapping
from typing import Any

from ..rules import ConjoinError


def assign_model_names(models: Any) -> dict[str, Any]:
    """Return `models`, which is one model, a list or a mapping, as a dict by name."""
    if isinstance(models, Mapping):
        named_models = {str(name): model for name, model in models.items()}
    elif isinstance(models, list | tuple):
        named_models = {f"model {number}": model for number, model in enumerate(models, 1)}
    else:
        named_models = {"model": models}
    if not named_models:
        raise ConjoinError(f"models must contain at least one model, got {models!r}.")
    return named_models
