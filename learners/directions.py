"""Monotonicity constraints: the features in which a learned risk may only rise, or only fall."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from ..rules import ConjoinError, Feature
from ..rules.common.errors import suggest_name
from .training import TrainingData


def resolve_directions(training: TrainingData, increasing: Any, decreasing: Any) -> dict[str, int]:
    """Return 1 for each feature name in `increasing` and -1 for each in `decreasing`, which may be None or one name.

    As in `check`, the lists refer to the class of the decision threshold, if there is one, and else to the second. The
    result always refers to the second class. Each returned feature's encoded values ascend, also if it is categorical.

    Raises:
        ConjoinError: If a name is unknown, unordered or in both lists, or if `training` has over two classes.
    """
    features = {alias: feature for feature in training.features for alias in feature.aliases}
    features |= {feature.name: feature for feature in training.features}
    directions: dict[str, int] = {}
    for parameter, names, direction in (("increasing", increasing, 1), ("decreasing", decreasing, -1)):
        for name in _list_names(names):
            if name not in features:
                raise ConjoinError(f"{parameter}={name!r} is not a feature. {suggest_name(name, features)}")
            feature = features[name]
            if not _is_ordered(feature):
                raise ConjoinError(
                    f"{parameter}={name!r} needs ordered values, but that feature is categorical. Declare the order "
                    "of its values in a data dictionary."
                )
            if directions.setdefault(feature.name, direction) != direction:
                raise ConjoinError(f"{name!r} is in both increasing and decreasing. Remove it from one of them.")
    class_count = len(training.target.categories)
    if directions and class_count > 2:
        raise ConjoinError(
            f"increasing and decreasing need two classes, but {training.target.name!r} has {class_count}. Merge "
            "classes, or omit the directions."
        )
    sign = 1 if training.decision_rule.positive_index else -1
    return {name: sign * direction for name, direction in directions.items()}


def _list_names(names: Any) -> list[str]:
    if names is None:
        return []
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [str(names)]
    return list(map(str, names))


def _is_ordered(feature: Feature) -> bool:
    """Return whether `feature` is numeric, is declared as ordered, or has ascending numeric codes as categories."""
    if feature.kind != "category":
        return True
    codes = [label for label in feature.categories if not isinstance(label, str)]
    return len(codes) == len(feature.categories) and all(low < high for low, high in pairwise(codes))
