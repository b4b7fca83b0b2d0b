"""Adapting a model's features to the user's table, and encoding its rows for the exception search."""

from collections.abc import Collection
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...formats.groups import compact_groups
from ...formats.tables.dictionary import Dictionary
from ...formats.training import as_category, infer_feature, sort_labels
from ...rules import ConjoinError, Decision, Feature, Model
from ...rules.common.arrays import FloatArray
from ...rules.common.errors import suggest_name
from ...rules.disclosure import MIN_PEOPLE, Groups, Note, count_people_by_code, select_groups
from ...rules.runtime.rows import (
    Rows,
    Table,
    encode_column,
    encode_rows,
    encode_value,
    factorize_column,
    match_column_keys,
)
from ...rules.text.formatting import format_count, format_list
from .corrections import get_decision_costs
from .discovery import LabelledRows
from .general import GeneralRules


def extend_features(
    model: Model, table: Table, extra_columns: Collection[str], dictionary: Dictionary, groups: Groups
) -> Model:
    """Return `model` with features that cover the values in `table` and its `extra_columns`. No prediction changes."""
    target = model.decision.target
    keys = match_column_keys(model.features, table)
    features = [
        _widen_feature(feature, table.get_column(key), groups)
        for feature, key in zip(model.features, keys, strict=True)
    ]
    for name in dict.fromkeys(extra_columns):
        if name not in table.keys:
            raise ConjoinError(f"There is no column {name!r} to search. {suggest_name(name, table.keys)}")
        if name == target.name:
            raise ConjoinError(f"{name!r} is the model's target, so it cannot be searched. Remove it from also.")
        if name not in keys:
            features.append(infer_feature(name, table.get_column(name), dictionary, groups=groups))
    for index, feature in enumerate(features):
        value_groups = dictionary.annotate_feature(Feature(feature.name)).groups
        features[index] = replace(feature, groups=value_groups or feature.groups)
    return Model(tuple(features), model.values, model.decisions)


def _widen_feature(feature: Feature, column: Any, groups: Groups) -> Feature:
    """Return `feature` extended to the missing values, fractions and common new categories in `column`."""
    values = encode_column(feature, column).astype(float)
    non_missing = values[~np.isnan(values)]
    if np.isinf(non_missing).any():
        raise ConjoinError(
            f"Row {np.isinf(values).argmax() + 1}: {feature.name!r} is infinite. Replace it with a finite or missing "
            "value."
        )
    feature = replace(feature, optional=feature.optional or len(non_missing) < len(values))
    if feature.kind == "integer" and (non_missing % 1).any():
        return replace(feature, kind="real")
    unseen_code = len(feature.categories)
    if feature.kind != "category" or not (non_missing == unseen_code).any():
        return feature
    codes, distinct_values = factorize_column(column)
    non_missing_codes = codes[codes >= 0].astype(np.intp)
    person_counts = count_people_by_code(non_missing_codes, len(distinct_values), select_groups(groups, codes >= 0))
    recode = dict(feature.recode)
    new_categories = []
    for code in np.flatnonzero(person_counts >= MIN_PEOPLE):
        value = distinct_values[code]
        if encode_value(feature, value) == unseen_code:
            new_categories.append(as_category(recode.get(value, value)))
    return replace(feature, categories=feature.categories + sort_labels(new_categories))


def encode_labelled_rows(
    model: Model, general: GeneralRules, mimicked: Any, X: Rows, y: Any, groups: Groups
) -> tuple[LabelledRows, list[Note]]:
    """Return the rows of `X` that have a label in `y` and a prediction from `model`, and notes on the other rows.

    If `model` is a surrogate of the classifier `mimicked`, the rows on which they disagree are excluded too.
    """
    target = model.decision.target
    matrix = encode_rows(model.features, X)
    if not matrix.shape[1]:
        raise ConjoinError("The table has no rows to search. Pass rows with their true labels.")
    labels = _encode_labels(target, y, matrix.shape[1])
    parts = general.assign_parts(matrix)
    predicted = model.class_scorer.score_encoded(matrix)[0]
    if not (labels < len(target.categories)).any():
        class_names = format_list(list(map(repr, model.classes)), "or")
        raise ConjoinError(
            f"No row has one of the model's classes ({class_names}). Check the labels, or recode them in a data "
            "dictionary."
        )

    exclusions = {"no label": np.isnan(labels), "no prediction from the model": np.isnan(predicted)}
    if mimicked is not None:
        names = getattr(mimicked, "feature_names_in_", None)
        inputs = X[list(names)] if names is not None and hasattr(X, "columns") else X
        mimicked_labels = _encode_labels(target, mimicked.predict(inputs), len(labels))
        exclusions["a prediction that the surrogate doesn't mimic"] = mimicked_labels != predicted
    notes = []
    for reason, mask in exclusions.items():
        if mask.any():
            row_count = format_count(int(mask.sum()), "row")
            notes.append(Note(f"Left out {row_count} with {reason}.", f"Left out some rows with {reason}."))
    unknown_class_count = int(np.count_nonzero(labels == len(target.categories)))
    if unknown_class_count:
        template = "No exception can correct {} with a class that the model lacks."
        notes.append(Note(template.format(format_count(unknown_class_count, "row")), template.format("the rows")))

    included = ~np.any(list(exclusions.values()), axis=0)
    if not included.any():
        raise ConjoinError("No row has both a label and a prediction. Check that the table matches the model.")
    labels = labels[included].astype(np.intp)
    weights = np.append(_compute_misclassification_costs(model.decision), 1.0)[labels]
    weights /= weights.mean()
    return LabelledRows(matrix[:, included], labels, parts[included], weights, compact_groups(groups, included)), notes


def _compute_misclassification_costs(decision: Decision) -> FloatArray:
    """Return each class's error cost under the threshold or class weights of `decision`, which exceptions respect."""
    costs = np.ones(len(decision.classes))
    if len(decision.sites) == 1:
        (site,) = decision.sites
        if site.shares and site.classes == decision.classes:
            costs = np.divide(site.shares, np.maximum(site.class_counts, 1)) * sum(site.class_counts)
    return (costs * get_decision_costs(decision)).clip(min=1e-6)


def _encode_labels(target: Feature, y: Any, row_count: int) -> FloatArray:
    """Return the class index of each label in `y`: NaN if missing, and one past the end if `target` lacks it."""
    labels = np.asarray(y, object)
    if labels.shape[1:] == (1,):
        labels = labels[:, 0]
    if labels.shape != (row_count,):
        raise ConjoinError(f"y must have one label for each of the {row_count} rows, got the shape {labels.shape}.")
    return encode_column(replace(target, rejects_blank=False, rejects_unseen=False), labels)
