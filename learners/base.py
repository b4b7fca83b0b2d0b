"""The scikit-learn contract that every learner shares."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted

from ..formats.groups import resolve_groups
from ..formats.tables.dictionary import get_frame_dictionary
from ..rules import ConjoinError, Label, Model
from ..rules.common.arrays import FloatArray, IntArray
from ..rules.disclosure import MIN_PEOPLE, count_people_by_code
from ..rules.runtime.rows import Rows, Table, as_table, factorize_column, is_missing_value
from .decisions import DecisionOptions
from .training import TrainingData, extract_columns, get_target_name, prepare_training_data


class NoModelError(ConjoinError, AttributeError):
    """Raised by `model_`. It is an AttributeError so that `hasattr`, `dir` and notebooks skip the attribute."""


class RulesClassifier(ClassifierMixin, BaseEstimator):
    """Base class of the learners. A subclass implements `__init__` and `_learn_model`.

    These parameters are applied here if the subclass has them. The last four change the predicted class, and never the
    probabilities.

    Args:
        dictionary: A data dictionary, or its path.
        categorical: Numeric columns to treat as categorical.
        class_weight: "balanced", or a dict from classes to weights. The largest probability times weight wins.
        threshold: Or predict `positive` from this probability up.
        costs: Or predict at the least cost, given those of (a false positive, a false negative).
        positive: The class that `threshold` and `costs` refer to. The default is the second of two.
    """

    dictionary: Any = None
    categorical: Any = None

    def _learn_model(self, training: TrainingData) -> Model:
        """Return the model that is learned from `training`."""
        raise NotImplementedError

    def fit(self, X: Rows, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from the rows `X` and the labels `y`, with an optional `sample_weight` for each row.

        `groups` gives each row's person, as a column name or an array. It defaults to an identifier column of `X` that
        has repeated values. Minimum counts, pruning and p-values then refer to people.
        """
        training = self._prepare_training(X, y, groups=groups, sample_weight=sample_weight)
        self._model = training.decision_rule.apply_to_model(self._learn_model(training))
        return self

    @property
    def model_(self) -> Model:
        """The learned model."""
        check_is_fitted(self, "_model")
        if self._no_model_reason:
            raise NoModelError(self._no_model_reason)
        return self._model

    def predict(self, X: Rows) -> NDArray[Any]:
        """Return the predicted label of each row of `X`."""
        rows = self._prepare_inputs(X)
        class_indices = self._model.resolve_precision(rows).class_scorer(rows)[0]
        return self._decode_labels(class_indices.astype(np.intp))

    def predict_proba(self, X: Rows) -> FloatArray:
        """Return the probabilities for each row of `X`, with a column for each of `classes_`."""
        rows = self._prepare_inputs(X)
        probabilities = self._model.predict_proba(rows)
        if len(self._model_class_indices) == len(self.classes_):
            return probabilities
        all_probabilities = np.zeros((len(probabilities), len(self.classes_)))
        all_probabilities[:, self._model_class_indices] = probabilities
        return all_probabilities

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _get_decision_options(self) -> DecisionOptions:
        return DecisionOptions.from_estimator(self)

    def _prepare_training(
        self, X: Rows, y: Any, encode_features: bool = True, groups: Any = None, **options: Any
    ) -> TrainingData:
        """Validate `X`, `y` and `groups`, and set `classes_`, `n_features_in_` and `feature_names_in_`.

        Without `encode_features`, the result has no features. `options` are passed to `prepare_training_data`.
        """
        table = validate_table(X)
        labels = validate_labels(y, table.row_count, type(self).__name__)
        dictionary = get_frame_dictionary(X, self.dictionary)
        if hasattr(table.source, "iloc"):
            table = extract_columns(table)
        grouping = resolve_groups(table, dictionary, groups, categorical=self.categorical, labels=labels)
        training = prepare_training_data(
            table if encode_features else Table([], table.row_count, {}),
            get_target_name(y),
            labels,
            dictionary,
            grouping=grouping if encode_features else grouping._replace(identifiers=()),
            decision_options=self._get_decision_options(),
            categorical=self.categorical,
            **options,
        )
        dtypes = () if training.target.recode else (labels.dtype,)
        self.classes_ = build_class_array(training.classes, dtypes, collect_non_scalar_labels(labels))
        self._model_class_indices = np.flatnonzero([label in training.target.codes for label in training.classes])
        self._column_indices = training.column_indices if encode_features else range(len(table.keys))
        self._no_model_reason = _describe_unsafe_classes(training)
        self.n_features_in_ = len(table.keys)
        vars(self).pop("feature_names_in_", None)
        if table.has_names:
            self.feature_names_in_ = np.array(list(map(str, table.keys)), object)
        return training

    def _prepare_inputs(self, X: Rows) -> Rows:
        """Return `X` in the form that the model accepts."""
        check_is_fitted(self, "_model")
        return self._select_columns(X)

    def _select_columns(self, X: Rows) -> Table:
        """Return the model's columns of `X`: by name if both `X` and the training data have names, else by index."""
        table = validate_table(X, allow_empty=True)
        if matches_by_name(self, table):
            return table
        if not table.has_names and len(self._column_indices) == len(table.keys):
            return table
        columns = [table.get_column(table.keys[index]) for index in self._column_indices]
        return Table(range(len(columns)), table.row_count, columns)

    def _decode_labels(self, class_indices: IntArray) -> NDArray[Any]:
        """Return the user's labels for `class_indices`, which index the categories of `TrainingData.target`."""
        return self.classes_[self._model_class_indices][class_indices]


def _describe_unsafe_classes(training: TrainingData) -> str | None:
    """Return an error message if the class names of `training` could identify people, else None."""
    if len(training.target.categories) <= 2:
        return None
    if count_people_by_code(training.labels, 0, training.groups).max() >= MIN_PEOPLE:
        return None
    unit = "rows" if training.groups is None else "people"
    return f"No class has {MIN_PEOPLE} {unit}, so a model would disclose individuals. Merge classes."


def collect_non_scalar_labels(labels: NDArray[Any]) -> dict[Label, Any]:
    """Return the `labels` that a model stores as text, such as dates and pandas intervals, keyed by that text."""
    if labels.dtype.kind not in "OM":
        return {}
    _, distinct_labels = factorize_column(labels)
    return {
        str(label): label
        for label in distinct_labels
        if not isinstance(label, Label | np.generic) and not is_missing_value(label)
    }


def build_class_array(
    classes: tuple[Label, ...], label_dtypes: tuple[np.dtype[Any], ...], non_scalar_labels: Mapping[Label, Any]
) -> NDArray[Any]:
    """Return `classes` as an array in the user's `label_dtypes`, with the objects of `non_scalar_labels` restored."""
    if non_scalar_labels:
        return np.fromiter((non_scalar_labels.get(label, label) for label in classes), object)
    kinds = {dtype.kind for dtype in label_dtypes}
    types = set(map(type, classes))
    if kinds and kinds <= set("biuf") and str not in types:
        return np.array(classes, np.result_type(*label_dtypes))
    has_native_dtype = len(types) <= 1 and (str not in types or kinds == {"U"})
    return np.array(classes, None if has_native_dtype else object)


def matches_by_name(estimator: Any, table: Table) -> bool:
    """Return whether both `table` and the training data of `estimator` have column names.

    Raises:
        ConjoinError: If they are matched by index, and the column counts differ.
    """
    if table.has_names and hasattr(estimator, "feature_names_in_"):
        return True
    if len(table.keys) != estimator.n_features_in_:
        raise ConjoinError(
            f"X has {len(table.keys)} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return False


def validate_table(X: Rows, allow_empty: bool = False) -> Table:
    """Return `X` as a table. It must have rows and columns unless `allow_empty` is set, as it is for prediction."""
    is_record_list = isinstance(X, list | tuple) and len(X) and isinstance(X[0], Mapping)
    is_single_row = (isinstance(X, Mapping) and not hasattr(X, "toarray")) or (hasattr(X, "to_dict") and allow_empty)
    if not (isinstance(X, Table) or hasattr(X, "columns") or is_record_list or is_single_row):
        dtype: Any = object if isinstance(X, list | tuple) else None
        X = check_array(X, dtype=dtype, ensure_all_finite=False, ensure_min_samples=0 if allow_empty else 1)
    table = as_table(X)
    if not allow_empty and not (table.row_count and len(table.keys)):
        raise ConjoinError(f"The table has no {'columns' if table.row_count else 'rows'} to learn from.")
    return table


def validate_labels(y: Any, row_count: int, estimator_name: str) -> NDArray[Any]:
    """Return `y` as a one-dimensional array of `row_count` labels. Errors name `estimator_name`."""
    if y is None:
        raise ConjoinError(f"{estimator_name} requires y to be passed, but the target y is None.")
    if getattr(getattr(y, "dtype", None), "na_value", None) is not None:
        # NumPy would convert pandas's nullable integers and booleans to floats.
        y = y.astype(object)
    labels = np.asarray(y)
    if labels.dtype.kind == "c":
        raise ConjoinError("Complex data not supported.")
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if len(labels) != row_count:
        raise ConjoinError(f"y must have one label for each row of X, got {row_count} rows but {len(labels)} labels.")
    return labels
