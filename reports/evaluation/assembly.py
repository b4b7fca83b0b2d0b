"""Construction of an `Evaluation` from predictions."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...rules import Feature, Label
from ...rules.common.arrays import IntArray
from ...rules.disclosure import Groups, Note, count_people_by_code, select_note_texts
from ...rules.labels import get_class_index
from ...rules.text.formatting import ConditionFormatter, format_count
from .decision_curves import DEFAULT_RISK_THRESHOLDS
from .metrics import MetricCalculator, Predictions
from .results import Difference, Evaluation, Origin, SourceIdentity


class ModelPredictions(NamedTuple):
    """The predictions of one model, with the fields of its `Performance` that do not follow from them."""

    predictions: Predictions
    origin: Origin
    fingerprint: str | None = None
    sources: tuple[SourceIdentity, ...] = ()
    integration_method: str | None = None


def build_evaluation(
    models: Mapping[str, ModelPredictions],
    target: Feature,
    true_indices: IntArray,
    positive: Label | None,
    notes: Iterable[str | Note],
    groups: Groups,
    risk_thresholds: Sequence[float] = DEFAULT_RISK_THRESHOLDS,
) -> Evaluation:
    """Evaluate `models` against `true_indices`, which index `target.categories`, and compare each pair.

    `positive` defaults to the second of two classes. The result's notes start with `notes`.
    """
    classes = target.categories
    if positive is not None:
        positive = classes[get_class_index(target, positive, parameter="positive")]
    elif len(classes) == 2:
        positive = classes[1]
    calculator = MetricCalculator(true_indices, classes, positive, groups)
    notes = list(notes)
    performances = []
    for name, model in models.items():
        performance = calculator.build_performance(name, model.origin, model.predictions, risk_thresholds)
        performance = replace(
            performance,
            fingerprint=model.fingerprint,
            sources=model.sources,
            integration_method=model.integration_method,
        )
        performances.append(performance)
        notes += _collect_model_notes(name, model, len(classes))
    differences = []
    for baseline_name, name in combinations(models, 2):
        estimates = calculator.compute_differences(models[name].predictions, models[baseline_name].predictions)
        differences.append(Difference(name, baseline_name, estimates))

    formatter = ConditionFormatter()
    positive_name = ""
    class_names = ()
    if positive is None:
        class_names = tuple((label, name) for label, name in target.value_names if label in classes)
    else:
        positive_name = formatter.format_value(target, positive)
    person_count = None
    class_people = None
    if groups is not None:
        person_count = int(groups.max()) + 1
        class_people = tuple(count_people_by_code(true_indices, len(classes), groups).tolist())
    return Evaluation(
        target=target.name,
        classes=classes,
        positive=positive,
        rows=len(true_indices),
        class_names=class_names,
        display=(formatter.format_name(target), positive_name),
        models=tuple(performances),
        differences=tuple(differences),
        notes=select_note_texts(notes, public=False),
        public_notes=select_note_texts(notes, public=True),
        people=person_count,
        class_people=class_people,
    )


def _collect_model_notes(name: str, model: ModelPredictions, class_count: int) -> list[str | Note]:
    """Return notes if the model `name` was trained on these rows, or gives no prediction for some."""
    notes: list[str | Note] = []
    if model.origin == "training":
        notes.append(f"These rows match those that {name} was learned from, so its figures are too good.")
    unpredicted_count = int(np.count_nonzero(model.predictions.class_indices == class_count))
    if unpredicted_count:
        prefix = f"{name} gives no prediction for"
        effect = "They count as wrong, and are left out of its figures of ranking, loss and calibration."
        exact_text = f"{prefix} {format_count(unpredicted_count, 'row')}. {effect}"
        notes.append(Note(exact_text, f"{prefix} some rows. {effect}"))
    return notes
