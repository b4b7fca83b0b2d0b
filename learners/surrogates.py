"""Surrogate rules for a classifier that cannot be imported exactly."""

from typing import Any

import numpy as np
import pandas
from msgspec.structs import replace
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import check_random_state

from ..formats.groups import resolve_groups, split_groups
from ..formats.importers.core.options import ImportOptions
from ..formats.tables.dictionary import get_frame_dictionary
from ..rules import ConjoinError, Mimicry, Model
from ..rules.runtime.rows import Rows, as_table
from .tree.estimator import TreeRulesClassifier

_MIN_ROW_COUNT = 20


def surrogate(
    classifier: Any,
    data: Rows,
    target: str | None = None,
    *,
    learner: Any = None,
    held_out: float = 0.25,
    groups: Any = None,
    random_state: Any = 0,
) -> Model:
    """Return rules that are learned from the predictions of `classifier`, and marked as a surrogate.

    Args:
        classifier: An object with a `predict` method.
        data: Rows from the distribution that the surrogate will be used on. Their true labels are not needed.
        target: The name of the predicted variable. A column of that name is excluded.
        learner: One of Conjoin's estimators. By default, `TreeRulesClassifier()`.
        held_out: The proportion of rows that are used only to measure the agreement with `classifier`.
        groups: Each row's person, as a column name or an array. By default, an identifier column with repeats.
        random_state: Seeds the choice of held-out rows.
    """
    if not hasattr(classifier, "predict"):
        raise ConjoinError(f"classifier must have a predict method, got {type(classifier).__name__}.")
    if not 0 < held_out < 1:
        raise ConjoinError(f"held_out must be a proportion between 0 and 1, such as 0.25, got {held_out}.")
    frame = ImportOptions(data, target).frame
    if frame is None or len(frame) < _MIN_ROW_COUNT:
        row_count = 0 if frame is None else len(frame)
        raise ConjoinError(f"data must have at least {_MIN_ROW_COUNT} rows to fit a surrogate, got {row_count}.")
    grouping = resolve_groups(as_table(frame), get_frame_dictionary(data), groups)
    if isinstance(groups, str) and grouping.column not in getattr(classifier, "feature_names_in_", ()):
        frame = frame.drop(columns=[grouping.column])
    frame = _select_input_columns(classifier, frame, target)
    predictions = _predict_labels(classifier, frame if as_table(data).has_names else data)
    labels = pandas.Series(predictions, name=target or "class")

    test_count = max(1, round(held_out * len(frame)))
    test_rows, training_rows = split_groups(grouping.codes, len(frame), test_count, check_random_state(random_state))
    options = {} if grouping.codes is None else {"groups": grouping.codes[training_rows]}
    identifiers = [name for name in frame if grouping.dictionary.get_column(str(name)).type == "id"]
    frame = frame.drop(columns=identifiers)
    learner = TreeRulesClassifier() if learner is None else clone(learner)
    model = learner.fit(frame.iloc[training_rows], labels.iloc[training_rows], **options).model_
    agreement = float(np.mean(learner.predict(frame.iloc[test_rows]) == labels.iloc[test_rows].to_numpy()))
    mimicry = Mimicry(_get_classifier_name(classifier), agreement, len(test_rows))
    # The learner's probabilities and statistics describe the predictions, and would be mistaken for the outcome's.
    decision = replace(model.decision, mimics=(mimicry,), probabilities=None, sites=())
    return Model(model.features, model.values, (decision,))


def _select_input_columns(classifier: Any, frame: pandas.DataFrame, target: str | None) -> pandas.DataFrame:
    """Return the columns of `frame` that `classifier` was fitted on or, if those are unknown, all but `target`."""
    names = list(getattr(classifier, "feature_names_in_", ()))
    if names and set(names) <= set(frame):
        return frame.loc[:, names]
    return frame.drop(columns=[target]) if target in frame else frame


def _predict_labels(classifier: Any, rows: Rows) -> NDArray[Any]:
    """Return the predictions of `classifier` for `rows`, which must be one class label for each row."""
    name = _get_classifier_name(classifier)
    try:
        labels = np.asarray(classifier.predict(rows))
    except (ValueError, TypeError, KeyError) as error:
        raise ConjoinError(
            f"{name} fails on the data: {error} Pass the columns that it was fitted on, and set target if the "
            "data contains the target column."
        ) from error
    if labels.shape[1:] == (1,):
        labels = labels[:, 0]
    if labels.ndim != 1 or (labels.dtype.kind == "f" and (labels != labels.round()).any()):
        raise ConjoinError(f"{name} does not predict one class for each row, so it cannot have a surrogate.")
    return labels


def _get_classifier_name(classifier: Any) -> str:
    """Return the class name of `classifier`, or of the estimator inside a pipeline or a parameter search."""
    if hasattr(classifier, "steps"):
        return _get_classifier_name(classifier.steps[-1][1])
    return type(getattr(classifier, "best_estimator_", classifier)).__name__
