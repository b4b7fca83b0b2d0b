"""Evaluation of a learner by stratified cross-validation."""

import warnings
from typing import Any

import numpy as np
lazy import pandas
lazy from sklearn.base import clone
lazy from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from ...formats.groups import compact_groups, resolve_groups
from ...formats.tables.dictionary import get_frame_dictionary
from ...formats.training import infer_target, select_rows
from ...rules import ConjoinError, Label
from ...rules.common.arrays import IntArray
from ...rules.disclosure import Groups
from ...rules.runtime.rows import Rows, as_table, encode_rows
from .assembly import ModelPredictions, build_evaluation
from .metrics import Predictions, compute_predictions
from .results import Evaluation


def cross_validate(
    learner: Any, X: Rows, y: Any, *, folds: int = 5, groups: Any = None, positive: Label | None = None
) -> Evaluation:
    """Evaluate `learner` by predicting each row of `X` with a model that was fitted without the row's fold.

    Args:
        y: The true classes.
        folds: The number of folds.
        groups: Each row's person, as a column name or an array. By default, an identifier column with repeats.
            A person's rows share a fold.
        positive: The class to detect, as in `evaluate`.
    """
    table = as_table(X)
    dictionary = get_frame_dictionary(X, learner.dictionary)
    target_name = str(getattr(y, "name", None) or "class")
    y = np.asarray(y)
    target, true_indices = infer_target(target_name, y, dictionary)
    if (true_indices < 0).any():
        raise ConjoinError(
            f"Row {true_indices.argmin() + 1}: target {target_name!r} is missing. Remove the rows without a class."
        )
    categorical = getattr(learner, "categorical", None)
    grouping = resolve_groups(table, dictionary, groups, categorical=categorical, labels=true_indices)
    notes = [f"Each row was predicted by a model learned without its fold, one of {folds}."]
    person_codes = np.arange(len(true_indices))
    if grouping.codes is not None:
        person_codes = grouping.codes
        notes += [*grouping.group_notes, "No group is split between folds."]
    splits = _split_folds(true_indices, grouping.codes, folds)

    estimator: Any = clone(learner)
    fold_dictionary = grouping.dictionary
    if target_name not in table.keys and not fold_dictionary.get_column(target_name).type:
        # The target was accepted as classes, which a fold's frequencies must not overturn.
        fold_dictionary = fold_dictionary.with_column_fields(target_name, type="category")
    estimator.set_params(dictionary=fold_dictionary)
    fold_predictions = []
    for train_rows, test_rows in splits:
        labels = pandas.Series(y[train_rows], name=target_name)
        model = estimator.fit(select_rows(table, train_rows), labels, groups=person_codes[train_rows]).model_
        test_table = select_rows(table, test_rows)
        encoded = encode_rows(model.features, test_table)
        fold_predictions.append(compute_predictions(model.resolve_precision(test_table), encoded, target.categories))
    class_indices, scores, are_probabilities = zip(*fold_predictions, strict=True)
    predictions = Predictions(np.concatenate(class_indices), np.concatenate(scores), all(are_probabilities))
    models = {estimator.model_.decision.method: ModelPredictions(predictions, "cross-validation")}
    row_order = np.concatenate([test_rows for _, test_rows in splits])
    ordered_groups = compact_groups(grouping.codes, row_order)
    return build_evaluation(models, target, true_indices[row_order], positive, notes, ordered_groups)


def _split_folds(true_indices: IntArray, groups: Groups, fold_count: int) -> list[tuple[IntArray, IntArray]]:
    """Return the training and test rows of `fold_count` stratified folds, without those that have no test rows."""
    splitter_class = StratifiedKFold
    unit = "rows"
    max_fold_count = int(np.bincount(true_indices).max())
    if groups is not None:
        splitter_class = StratifiedGroupKFold
        unit = "groups"
        max_fold_count = min(max_fold_count, len(np.unique(groups)))
    if not 2 <= fold_count <= max_fold_count:
        raise ConjoinError(f"folds must be from 2 to {max_fold_count} for this number of {unit}, got {fold_count}.")
    splitter = splitter_class(fold_count, shuffle=True, random_state=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = list(splitter.split(true_indices, true_indices, groups))
    return [(train_rows, test_rows) for train_rows, test_rows in splits if len(test_rows)]
