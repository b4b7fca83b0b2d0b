"""The predictive values and the majority-class baseline, which follow from counts or from their published ranges."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from ...rules import Label
from ...rules.common.arrays import IntArray
from .estimates import bound_proportion, estimate_proportion
from .metric_keys import Metric, index_evaluated_classes
from .results import Bounds, Estimate


def derive_predictive_values(
    confusion_bounds: IntArray, classes: Sequence[Label], positive: Label | None, design_effects: Mapping[str, float]
) -> dict[str, Estimate]:
    """Return, by key, the predictive values that `confusion_bounds` determine or constrain.

    `design_effects` has an entry for each key whose design effect is not 1.
    """
    estimates = {}
    for key, correct, wrong in _iter_prediction_counts(confusion_bounds, classes, positive):
        estimate = _bound_predictive_value(correct, wrong, design_effects.get(key, 1.0))
        if estimate is not None:
            estimates[key] = estimate
    return estimates


def estimate_baseline(class_rows: Sequence[Bounds], row_count: int, design_effect: float = 1.0) -> Estimate:
    """Return the accuracy of always predicting the largest class, given the range of each of the `class_rows`."""
    minimum, maximum = np.max(class_rows, axis=0).tolist()
    return bound_proportion((minimum, min(maximum, row_count)), row_count, design_effect)


def _iter_prediction_counts(
    confusion_bounds: IntArray, classes: Sequence[Label], positive: Label | None
) -> Iterator[tuple[str, Bounds, Bounds]]:
    """Yield the key of each predictive value, and the ranges of its correct and of its wrong predictions."""
    predicted_bounds = confusion_bounds[:, :-1]
    for label, class_index in index_evaluated_classes(classes, positive).items():
        is_positive = np.arange(len(classes)) == class_index
        for name, in_side in (("ppv", is_positive), ("npv", ~is_positive)):
            by_true_class = predicted_bounds[:, in_side].sum(axis=1)
            correct = tuple(by_true_class[in_side].sum(axis=0).tolist())
            wrong = tuple(by_true_class[~in_side].sum(axis=0).tolist())
            yield Metric(name, label).key, correct, wrong


def _bound_predictive_value(correct: Bounds, wrong: Bounds, design_effect: float) -> Estimate | None:
    """Return `correct / (correct + wrong)` with an interval that covers all counts in those ranges.

    Returns None if there may be no such prediction.
    """
    if not correct[0] and not wrong[0]:
        return None
    lowest = estimate_proportion(correct[0], correct[0] + wrong[1], design_effect)
    highest = estimate_proportion(correct[1], correct[1] + wrong[0], design_effect)
    if lowest == highest:
        return lowest
    return replace(
        lowest,
        value=(lowest.value + highest.value) / 2,
        high=highest.high,
        weight=(lowest.weight + highest.weight) / 2,
        value_bounds=(lowest.value, highest.value),
    )
