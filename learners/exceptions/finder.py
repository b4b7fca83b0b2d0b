"""`find_exceptions`: the regions in which an existing model fails on the user's rows."""

import dataclasses
import os
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...formats.groups import resolve_groups, split_groups
from ...formats.missing_notes import collect_missing_rate_notes
from ...formats.tables.dictionary import Dictionary, DictionaryLike, get_frame_dictionary
from ...rules import ConjoinError, Model, Same, as_model
from ...rules.disclosure import Note, select_note_texts
from ...rules.runtime.rows import Rows, Table, as_table, match_column_keys
from ...rules.text.description import list_caveats
from ...rules.text.formatting import format_count, format_list
from ..training import get_target_name, make_random_state
from .discovery import LabelledRows
from .findings import Findings
from .general import GeneralRules
from .preparation import encode_labelled_rows, extend_features
from .repair import find_and_add_exceptions
from .settings import get_settings
lazy from ...formats import from_estimator, load
lazy from ..surrogates import surrogate

_MAX_LISTED_COLUMNS = 8


def find_exceptions(
    model: Any,
    X: Rows,
    y: Any,
    *,
    held_out: float | tuple[Rows, Any] | None = None,
    also: Collection[str] = (),
    significance: float = 0.05,
    preset: str | None = None,
    dictionary: DictionaryLike = None,
    groups: Any = None,
    random_state: Any = 0,
) -> Findings:
    """Return the subgroups in which `model` predicts the wrong class or the wrong rate, and the repaired model.

    Args:
        model: A Conjoin model, a path that `load` opens, or any fitted classifier. A classifier that cannot be
            imported exactly is replaced by a surrogate.
        X: The rows to search.
        y: Their true labels.
        held_out: Rows and their labels, or a proportion of `X`. They are not searched, and give the statistics.
        also: Columns to search besides the model's features.
        significance: The maximum p-value of an exception on the searched rows.
        preset: "paper" requires instead a support of 0.5 among the rule's errors, and recurrence in 2 of 3 folds.
        dictionary: A data dictionary, for its groups of values and for the columns in `also`.
        groups: Each row's person, as a column name or an array. By default, an identifier column with repeats.
            P-values and intervals allow for the correlation of a person's rows.
        random_state: Seeds the folds and the held-out rows.
    """
    settings = get_settings(preset, significance)
    random = make_random_state(random_state)
    base_model, mimicked = _resolve_model(model, X, y)
    table = as_table(X)
    base_model = base_model.resolve_precision(table)
    also = [also] if isinstance(also, str) else also
    dictionary = get_frame_dictionary(X, dictionary)
    feature_keys = match_column_keys(base_model.features, table)
    grouping = resolve_groups(table, dictionary, groups, categorical=feature_keys, labels=np.asarray(y).ravel())
    for name in also:
        if grouping.dictionary.get_column(name).type == "id":
            raise ConjoinError(
                f"{name!r} is an id, so it cannot be searched. To search it, declare its type in a dictionary."
            )
    model = extend_features(base_model, table, also, dictionary, grouping.codes)
    general = GeneralRules(model)

    search_rows, row_notes = encode_labelled_rows(model, general, mimicked, X, y, grouping.codes)
    notes: list[str | Note] = [*list_caveats(model.decision), *row_notes, *grouping.group_notes]
    notes += collect_missing_rate_notes(base_model, search_rows.matrix[: len(base_model.features)], search_rows.groups)
    test_rows = None
    if isinstance(held_out, tuple | list) and len(held_out) == 2:
        X_test, y_test = held_out
        test_table = as_table(X_test)
        test_column = grouping.column if grouping.column in test_table.keys else None
        test_groups = resolve_groups(test_table, dictionary, test_column, categorical=feature_keys).codes
        test_rows, test_notes = encode_labelled_rows(model, general, mimicked, X_test, y_test, test_groups)
        notes += [Note(f"Held out: {note.text}", f"Held out: {note.public_text}") for note in test_notes]
    elif held_out is not None:
        search_rows, test_rows = _split_rows(search_rows, held_out, random)
    findings = find_and_add_exceptions(model, general, search_rows, test_rows, settings, random)

    if np.ptp(search_rows.weights):
        notes.append("Errors are weighed as the model's threshold or class weights ask, so their number may rise.")
    notes += _describe_unsearched_columns(model, table, grouping.dictionary, str(getattr(y, "name", "")))
    reported_groups = (search_rows if test_rows is None else test_rows).groups
    return dataclasses.replace(
        findings,
        model=_finalize_model(findings, base_model, len(search_rows.labels)) if findings else base_model,
        notes=(*select_note_texts(notes, public=False), *findings.notes),
        public_notes=(*select_note_texts(notes, public=True), *findings.public_notes),
        rows_per_person=1.0 if reported_groups is None else len(reported_groups) / (int(reported_groups.max()) + 1),
    )


def _resolve_model(source: Any, X: Rows, y: Any) -> tuple[Model, Any]:
    """Return `source` as a Conjoin model and, if that is a surrogate, the classifier that it mimics."""
    if isinstance(source, str | os.PathLike):
        return load(source), None
    if isinstance(getattr(source, "model_", source), Model) or not hasattr(source, "predict"):
        model = as_model(source)
        is_surrogate = model is not source and model.decision.mimics
        return model, source if is_surrogate else None
    target = get_target_name(y)
    try:
        return from_estimator(source, data=X, target=target), None
    except ConjoinError:
        return surrogate(source, X, target=target), source


def _split_rows(
    rows: LabelledRows, proportion: Any, random: np.random.RandomState
) -> tuple[LabelledRows, LabelledRows]:
    """Return the rows to search, and a random `proportion` of `rows` to hold out."""
    row_count = len(rows.labels)
    test_count = round(float(proportion) * row_count) if isinstance(proportion, Real) else 0
    if not 0 < test_count < row_count:
        raise ConjoinError(
            f"held_out must be a proportion that leaves rows on both sides, such as 0.3, got {proportion!r}."
        )
    test_indices, search_indices = split_groups(rows.groups, row_count, test_count, random)
    return rows.select_rows(np.sort(search_indices)), rows.select_rows(np.sort(test_indices))


def _describe_unsearched_columns(model: Model, table: Table, dictionary: Dictionary, label_name: str) -> list[str]:
    """Return a note on the columns of `table` that are not features of `model`, identifiers or labels, if any."""
    names = set(map(str, table.keys)) - set(map(str, match_column_keys(model.features, table)))
    names -= {model.decision.target.name, label_name}
    items = [repr(name) for name in sorted(names) if dictionary.get_column(name).type != "id"]
    if not items:
        return []
    if len(items) > _MAX_LISTED_COLUMNS:
        items[_MAX_LISTED_COLUMNS:] = [f"{len(items) - _MAX_LISTED_COLUMNS} more"]
    return [f"Not searched, since the model lacks them: {format_list(items)}. Add any with --also, or also= in Python."]


def _finalize_model(findings: Findings, base_model: Model, row_count: int) -> Model:
    """Return the model of `findings` with a note on the repair, and without features that it does not need."""
    model = findings.model
    required_names = {feature.name for feature in base_model.features}
    for finding in findings:
        for condition in finding.conditions:
            required_names.add(getattr(condition, "feature", ""))
            if isinstance(condition, Same):
                required_names.add(condition.other)
    features = tuple(feature for feature in model.features if feature.name in required_names)
    note = f"Added later: {format_count(len(findings), 'exception')}, found and counted on {row_count:,} rows."
    decision = replace(model.decision, notes=(*model.decision.notes, note))
    return Model(features, model.values, (decision,))
