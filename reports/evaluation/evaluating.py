"""Evaluation of fitted models on a table."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...formats.groups import compact_groups
from ...formats.missing_notes import collect_missing_rate_notes
from ...formats.training import infer_target, is_count_distribution, select_rows
from ...rules import ConjoinError, Cut, Feature, Label, Model, as_model
from ...rules.analysis.merge import merge_feature_lists, merge_features
from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.common.errors import suggest_name
from ...rules.disclosure import Note, select_note_texts
from ...rules.labels import normalize_name
from ...rules.model_file import encode_model
from ...rules.runtime.rows import Rows, Table, as_table, encode_column, encode_rows, match_column_keys
from ...rules.text.description import list_probability_caveats
from ...rules.text.formatting import ConditionFormatter, format_count, format_list
from ..naming import assign_model_names
from ..people import resolve_people
from .assembly import ModelPredictions, build_evaluation
from .decision_curves import DEFAULT_RISK_THRESHOLDS
from .leave_one_out import identify_sources
from .metrics import compute_predictions
from .overlap import find_shared_rows, is_trained_on
from .results import Evaluation


def evaluate(
    models: Any,
    rows: Rows,
    y: Any = None,
    *,
    positive: Label | None = None,
    training: Rows = None,
    drop_shared: bool = False,
    groups: Any = None,
    risk_thresholds: Iterable[float] | None = None,
) -> Evaluation:
    """Evaluate `models` (one, a list, or a dict by name) on the same `rows`, and compare each pair.

    The result is exact. `protect_evaluation` and `save_evaluation` give the version that may be sent to others.

    Args:
        y: The true classes, or the name of their column. By default, the column of the models' target.
        positive: The class to detect. By default the second of two classes; with more, each in turn.
        training: The training table. Rows that also occur in it are counted.
        drop_shared: Whether to exclude the rows that occur in `training`.
        groups: Each row's person, as a column name or an array. By default, an identifier column with repeats.
        risk_thresholds: The risks at which net benefit is computed. By default 1% to 50%, and the models' thresholds.
    """
    if drop_shared and training is None:
        raise ConjoinError("drop_shared (--drop-shared) requires the training table. Pass training (--training).")
    named_models = _resolve_models(models, y)
    thresholds = _resolve_risk_thresholds(risk_thresholds, named_models.values())
    table = as_table(rows)
    model_target = _merge_targets(named_models, y)
    if positive is None:
        positive = _get_default_positive(model_target, named_models.values())
    target, true_indices, notes = _encode_true_classes(model_target, _get_true_column(table, model_target, y))
    features = [feature for model in named_models.values() for feature in model.features]
    grouping = resolve_people(rows, [target, *features], groups, labels=true_indices)
    notes += grouping.group_notes

    is_used = true_indices >= 0
    shared_count = None
    if training is not None:
        is_shared = _find_training_rows(named_models, rows, training)
        shared_count = int(is_shared.sum())
        notes.append(_describe_shared_rows(shared_count, table.row_count, drop_shared))
        if drop_shared:
            is_used &= ~is_shared
    if not is_used.any():
        raise ConjoinError(" ".join(["There are no rows to evaluate on.", *select_note_texts(notes, public=False)]))
    is_training_table = shared_count == table.row_count
    if not is_used.all():
        table = select_rows(table, np.flatnonzero(is_used))
        true_indices = true_indices[is_used]
    person_codes = compact_groups(grouping.codes, is_used)

    model_predictions = {}
    for name, model in named_models.items():
        is_trained = is_training_table or is_trained_on(model, table, target, true_indices, person_codes)
        encoded = encode_rows(model.features, table)
        predictions = compute_predictions(model.resolve_precision(table), encoded, target.categories)
        origin = "training" if is_trained else "given"
        model_predictions[name] = ModelPredictions(
            predictions, origin, _compute_fingerprint(model), identify_sources(model), model.decision.integration_method
        )
        suffix = f" (For {name}.)" if len(named_models) > 1 else ""
        notes += [f"{name}: {caveat}" for caveat in list_probability_caveats(model.decision)]
        for text, public_text in collect_missing_rate_notes(model, encoded, person_codes):
            notes.append(Note(text and text + suffix, public_text and public_text + suffix))
    evaluation = build_evaluation(model_predictions, target, true_indices, positive, notes, person_codes, thresholds)
    unknown_classes = target.categories[len(model_target.categories) :]
    return replace(evaluation, shared_rows=shared_count, unknown_classes=unknown_classes)


def _resolve_models(models: Any, y: Any) -> dict[str, Model]:
    """Return `models` by name, each reduced to the target `y` if it has several."""
    named_models = {}
    for name, estimator in assign_model_names(models).items():
        model = as_model(estimator)
        if len(model.targets) > 1:
            if not isinstance(y, str):
                raise ConjoinError(f"{name} predicts {format_list(model.targets)}. Select one with y (--target).")
            model = model.only(y)
        named_models[name] = model
    return named_models


def _resolve_risk_thresholds(thresholds: Iterable[float] | None, models: Iterable[Model]) -> list[float]:
    """Return the distinct `thresholds` in increasing order. None gives the defaults and those of `models`."""
    if thresholds is None:
        model_thresholds = [model.decision.threshold for model in models]
        return sorted({*DEFAULT_RISK_THRESHOLDS, *(value for value in model_thresholds if value and value < 1)})
    values = np.ravel(list(thresholds) if isinstance(thresholds, Iterable) else thresholds).tolist()
    for value in values:
        if not (isinstance(value, float) and 0 < value < 1):
            raise ConjoinError(
                f"risk_thresholds (--risk-threshold) must be between 0 and 1, got {value!r}. Write 10% as 0.1."
            )
    return sorted(set(values))


def _merge_targets(models: dict[str, Model], y: Any) -> Feature:
    """Return a target with the classes of all `models`, under the name `y` if that is a column name."""
    first_name, *other_names = models
    target = models[first_name].decision.target
    for name in other_names:
        other_target = models[name].decision.target
        if y is None and other_target.name != target.name:
            raise ConjoinError(
                f"{first_name} predicts {target.name!r} and {name} predicts {other_target.name!r}. Evaluate them "
                "separately, or pass the column with the true classes of both as y (--target)."
            )
        target = merge_features(target, replace(other_target, name=target.name), first_name, name)
    if isinstance(y, str) and y != target.name:
        return replace(target, name=y, aliases=())
    return target


def _get_true_column(table: Table, target: Feature, y: Any) -> Any:
    """Return the true classes: `y` if it is an array, and otherwise the column of `target` in `table`."""
    if y is not None and not isinstance(y, str):
        column = np.asarray(y).ravel()
        if len(column) != table.row_count:
            raise ConjoinError(f"There are {table.row_count} rows but {len(column)} labels. y must have one per row.")
        return column
    if not table.has_names or not any(name in table.keys for name in (target.name, *target.aliases)):
        raise ConjoinError(
            f"There is no column {target.name!r} with the true classes. Pass their column as y (--target). "
            + suggest_name(target.name, table.keys)
        )
    return table.get_column(match_column_keys([target], table)[0])


def _encode_true_classes(target: Feature, column: Any) -> tuple[Feature, IntArray, list[str | Note]]:
    """Return `target` extended by the classes that only `column` has, each row's class index, and notes.

    The index of a missing class is -1.
    """
    notes: list[str | Note] = []
    encoded = encode_column(target, column)
    is_missing = np.isnan(encoded)
    if is_missing.any():
        amount = format_count(int(is_missing.sum()), "row")
        reason = f"in which {target.name} is missing."
        notes.append(Note(f"Left out: {amount} {reason}", f"Left out: some rows {reason}"))
    is_unknown = encoded == len(target.categories)
    if is_unknown.any():
        unknown_values = np.asarray(column)[is_unknown]
        new_classes = _infer_new_classes(target, unknown_values, has_known_class=not (is_unknown | is_missing).all())
        names = format_list([ConditionFormatter().format_value(target, label) for label in new_classes], "or")
        text = f"No model has the class {names}, found in {format_count(len(unknown_values), 'row')}."
        notes.append(Note(text, "Some rows have a class that no model has."))
        is_mostly_unknown = len(new_classes) > len(target.categories)
        target = replace(target, categories=target.categories + new_classes)
        encoded = encode_column(target, column)
        if is_mostly_unknown:
            _reject_counts(target, encoded[~is_missing], len(new_classes))
    return target, np.where(np.isnan(encoded), -1, encoded).astype(np.intp), notes


def _reject_counts(target: Feature, class_indices: FloatArray, unknown_count: int) -> None:
    """Raise `ConjoinError` if the `class_indices` of `target`, whose last `unknown_count` no model has, are counts."""
    indices, row_counts = np.unique(class_indices.astype(np.intp), return_counts=True)
    labels = [target.categories[index] for index in indices]
    if is_count_distribution(dict(zip(labels, row_counts.tolist(), strict=True))):
        raise ConjoinError(
            f"{target.name!r} has {len(labels):,} integer values, distributed like counts or amounts, but the model's "
            f"classes are {list(target.categories[:-unknown_count])}. Bin the values as they were for training, or "
            "recode them in a data dictionary."
        )


def _infer_new_classes(target: Feature, values: Any, *, has_known_class: bool) -> tuple[Label, ...]:
    """Return the distinct classes in `values`, none of which is a class of `target`.

    Raises:
        ConjoinError: If they appear to be another coding of the same classes: one differs from a class of `target`
            only in spelling, or `has_known_class` is False.
    """
    recode = dict(target.recode)
    labels = infer_target(target.name, values, allow_counts=True)[0].categories
    new_classes = tuple(dict.fromkeys(recode.get(label, label) for label in labels))
    known_names = {normalize_name(str(label)) for label in target.categories}
    if not has_known_class or any(normalize_name(str(label)) in known_names for label in new_classes):
        raise ConjoinError(
            f"{target.name!r} contains {list(new_classes[:10])}, but the model's classes are "
            f"{list(target.categories)}. Recode them in a data dictionary."
        )
    return new_classes


def _get_default_positive(target: Feature, models: Iterable[Model]) -> Label | None:
    """Return the class of the first decision threshold in `models`, or else the second of two classes of `target`."""
    for model in models:
        decision = model.decision
        if decision.threshold is not None and isinstance(decision.choice, Cut):
            return decision.classes[decision.choice.above]
    return target.categories[1] if len(target.categories) == 2 else None


def _find_training_rows(models: dict[str, Model], rows: Rows, training: Rows) -> BoolArray:
    """Return which of `rows` equal a row of `training` in every feature of `models`."""
    features = merge_feature_lists([model.features for model in models.values()], list(models))
    if training is rows:
        return np.ones(as_table(rows).row_count, bool)
    return find_shared_rows(features, rows, training)


def _describe_shared_rows(shared_count: int, row_count: int, drop_shared: bool) -> str | Note:
    text = f"{shared_count:,} of the {format_count(row_count, 'row')} also occur in the training table"
    if not shared_count:
        return f"{text}."
    effect = "and are left out" if drop_shared else "which flatters the figures"
    return Note(f"{text}, {effect}.", f"Some rows also occur in the training table, {effect}.")


def _compute_fingerprint(model: Model) -> str:
    return hashlib.sha256(encode_model(model)).hexdigest()[:16]
