"""The concept hierarchy as a scikit-learn classifier."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas
from msgspec.structs import replace
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ...formats.tables.dictionary import get_frame_dictionary
from ...formats.training import as_category, sort_labels
from ...rules import ConjoinError, Label, Model
from ...rules.common.arrays import FloatArray
from ...rules.common.files import FilePath
from ...rules.runtime.rows import Rows, Table
from ..base import (
    NoModelError,
    build_class_array,
    collect_non_scalar_labels,
    matches_by_name,
    validate_labels,
    validate_table,
)
from ..decisions import DecisionOptions
from ..training import get_target_name
from .cases import as_ragged_table
from .hierarchy import ConceptHierarchy
from .results import Concept, Explanation
from .voting import Predictions


class ConceptTreeClassifier(ClassifierMixin, BaseEstimator):
    """Learns a hierarchy of concepts one case at a time, after INC2.5, and predicts any attribute from the rest.

    Labels are optional, and may be missing. `hierarchy_` stores every case. `model_` stores none, and only mimics it.

    Args:
        class_weight: "balanced", or a dict from classes to weights. It changes the class, not the probabilities.
        threshold: Or predict `positive` from this probability up.
        costs: Or predict at the least cost, given those of (a false positive, a false negative).
        positive: The class that `threshold` and `costs` refer to. The default is the second of two.
        categorical: Columns whose numbers are codes.
        separators: The delimiter for each column that has multiple values in one string.
        id_column: The column that names each case, for `forget`. Without one, cases are numbered from 1.
        dictionary: A data dictionary.
    """

    def __init__(
        self,
        *,
        class_weight: Any = None,
        threshold: float | None = None,
        costs: tuple[float, float] | None = None,
        positive: Label | None = None,
        categorical: Any = None,
        separators: Any = None,
        id_column: str | None = None,
        dictionary: Any = None,
    ) -> None:
        self.class_weight = class_weight
        self.threshold = threshold
        self.costs = costs
        self.positive = positive
        self.categorical = categorical
        self.separators = separators
        self.id_column = id_column
        self.dictionary = dictionary

    def fit(self, X: Rows, y: Any = None, groups: Any = None) -> Self:
        """`groups` gives each row's person, as a column name or an array, for the minimum counts of `model_`."""
        if y is not None and np.asarray(y).size and np.all(pandas.isna(np.asarray(y))):
            raise ConjoinError("Input y contains NaN in every row. To learn without labels, omit y.")
        return self._add_rows(ConceptHierarchy(id_column=self.id_column), X, y, None, groups)

    def partial_fit(self, X: Rows, y: Any = None, classes: Any = None, groups: Any = None) -> Self:
        """Add cases. New columns, values and classes may come at any time, so `classes` is optional."""
        if not hasattr(self, "hierarchy_"):
            return self._add_rows(ConceptHierarchy(id_column=self.id_column), X, y, classes, groups)
        has_new_classes = classes is not None and not set(classes) <= set(self._declared_classes)
        allows_fast_path = groups is None and not has_new_classes
        if allows_fast_path and (case := self._try_build_case(X, y)) and self.hierarchy_.try_add_known_row(case):
            vars(self).pop("model_", None)
            return self
        return self._add_rows(self.hierarchy_, X, y, classes, groups)

    def predict(self, X: Rows) -> NDArray[Any]:
        probabilities = self.predict_proba(X)
        options = DecisionOptions.from_estimator(self)
        if all(option is None for option in options):
            return self.classes_[probabilities.argmax(axis=1)]
        feature = self.hierarchy_.attribute().feature
        classes = tuple(map(as_category, self.classes_.tolist()))
        class_counts = dict(zip(feature.categories, self.hierarchy_.count_classes().tolist(), strict=True))
        class_totals = np.array([class_counts.get(label, 0) for label in classes], np.float64)
        rule = options.build_rule(replace(feature, categories=classes), class_totals)
        return self.classes_[rule.choose_classes(probabilities)]

    def predict_proba(self, X: Rows) -> FloatArray:
        table = self._prepare_table(X)
        if self.hierarchy_.target is None:
            raise ConjoinError("No labels were given, so there is no class to predict. Use predict_attribute.")
        probabilities = self.hierarchy_.probabilities(table)
        codes = self.hierarchy_.attribute().feature.codes
        # A class that was declared in `partial_fit`, but has not been seen, gets the added column of zeros.
        columns = [codes.get(as_category(label), -1) for label in self.classes_.tolist()]
        return np.column_stack([probabilities, np.zeros(len(probabilities))])[:, columns]

    def predict_attribute(self, X: Rows, attribute: str) -> Predictions:
        """Predict the column `attribute` for each row of `X`, with confidences.

        Unnamed columns are x0, x1 and so on.
        """
        table = self._prepare_table(X)
        return self.hierarchy_.predict(table, attribute)

    def impute(self, X: Rows, min_confidence: float = 0.0) -> Any:
        """Return a copy of `X` with each missing value predicted, if its confidence reaches `min_confidence`."""
        return self._fitted_hierarchy.impute(X, min_confidence)

    def clusters(self, X: Rows = None, level: int = 1) -> NDArray[np.object_]:
        """Return each row's concept name at `level` below the root. If `X` is None, those of the known cases."""
        return self._fitted_hierarchy.clusters(X, level)

    def unusualness(self, X: Rows = None) -> FloatArray:
        """Return the fraction of known cases with closer neighbours than each row of `X`, or than each known case."""
        return self._fitted_hierarchy.unusualness(X)

    def concepts(self, depth: int = 1, smallest: int = 1) -> list[Concept]:
        return self._fitted_hierarchy.concepts(depth, smallest)

    def explain(self, row: Rows, attribute: str | None = None) -> Explanation:
        return self._fitted_hierarchy.explain(row, attribute)

    def forget(self, ids: Any) -> Self:
        """Remove the cases `ids`, and every value and class that only they had."""
        return self._set_hierarchy(self._fitted_hierarchy.forget(ids))

    def save(self, path: FilePath) -> None:
        """Write the hierarchy, with every case, to `path`. To share rules, save `model_` instead."""
        self._fitted_hierarchy.save(path)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        hierarchy = ConceptHierarchy.load(path)
        return cls(id_column=hierarchy.id_column)._set_hierarchy(hierarchy)

    @cached_property
    def model_(self) -> Model:
        """Rules that mimic `predict`, with their agreement rate. They are learned on first access."""
        hierarchy = self._fitted_hierarchy
        try:
            return hierarchy.model(decision_options=DecisionOptions.from_estimator(self))
        except ConjoinError as error:
            raise NoModelError(*error.args) from None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = False
        return tags

    @property
    def _fitted_hierarchy(self) -> ConceptHierarchy:
        check_is_fitted(self, "hierarchy_")
        return self.hierarchy_

    def _prepare_table(self, X: Rows) -> Table:
        check_is_fitted(self, "hierarchy_")
        table = _as_table(X, may_be_empty=True)
        return table if matches_by_name(self, table) else _rename_columns(table, self._column_names)

    def _try_build_case(self, X: Rows, y: Any) -> dict[Any, Any] | None:
        """Return `X` and `y` as one dict if they are a single row, or else None."""
        if type(X) is dict:
            case = X
        elif isinstance(X, pandas.Series):
            case = X.to_dict()
        elif isinstance(X, pandas.DataFrame) and len(X) == 1 and X.columns.is_unique:
            case = dict(zip(X.columns.tolist(), X.to_numpy(object)[0], strict=True))
        elif type(X) is np.ndarray and X.shape == (1, len(self._column_names)) and X.dtype.kind != "M":
            case = dict(zip(self._column_names, X[0].tolist(), strict=True))
        else:
            return None
        if isinstance(y, list | np.ndarray | pandas.Series) and np.shape(y) == (1,):
            (y,) = y
        target = self.hierarchy_.target
        if target in case or not (self._has_column_names or type(X) is np.ndarray):
            return None
        return case if y is None else case | {target: y}

    def _add_rows(self, hierarchy: ConceptHierarchy, X: Rows, y: Any, classes: Any, groups: Any) -> Self:
        """Add `X` and `y` to `hierarchy`, and update the fitted attributes."""
        DecisionOptions.from_estimator(self).validate()
        is_first_batch = not hierarchy.attributes
        dictionary = get_frame_dictionary(X, self.dictionary)
        table = _as_table(X) if is_first_batch else self._prepare_table(X)
        has_names = table.has_names
        keys = table.keys
        columns = [str(key) if has_names else f"x{index}" for index, key in enumerate(keys)]
        table = _rename_columns(table, columns)
        target = hierarchy.target
        labels = None
        if y is not None:
            target = target or dictionary.get_canonical_name(get_target_name(y))
            labels = _validate_partial_labels(y, table.row_count, target)
            if target in columns:
                raise ConjoinError(f"{target!r} names both the labels and a column of X. Drop or rename the column.")
            table = Table([*columns, target], table.row_count, {**table.source, target: labels})

        # An option may name a column that appears in a later batch, but in the first batch that is more likely a typo.
        categorical_keys = [self.categorical] if isinstance(self.categorical, str) else self.categorical
        categorical_names = [
            columns[keys.index(key)] if key in keys else key
            for key in (() if categorical_keys is None else categorical_keys)
        ]
        categorical_names = [name for name in categorical_names if is_first_batch or name in columns]
        separators = {
            name: separator for name, separator in (self.separators or {}).items() if is_first_batch or name in columns
        }
        hierarchy.add(
            table,
            target=target,
            dictionary=dictionary,
            categorical=categorical_names,
            separators=separators,
            groups=groups,
        )

        if is_first_batch:
            self._reset_state([], has_names)
        self._column_names = list(dict.fromkeys([*self._column_names, *(name for name in columns if name != target)]))
        if labels is not None:
            self._dtypes = tuple({*self._dtypes, labels.dtype})
            self._non_scalar_labels |= collect_non_scalar_labels(labels)
        if classes is not None:
            self._declared_classes = sort_labels(
                [*self._declared_classes, *map(as_category, np.asarray(classes).tolist())]
            )
        return self._set_hierarchy(hierarchy)

    def _reset_state(self, column_names: list[str], has_names: bool) -> None:
        self._column_names = column_names
        self._has_column_names = has_names
        self._dtypes: tuple[np.dtype[Any], ...] = ()
        self._non_scalar_labels = {}
        self._declared_classes: tuple[Label, ...] = ()

    def _set_hierarchy(self, hierarchy: ConceptHierarchy) -> Self:
        """Store `hierarchy`, and derive `classes_`, `n_features_in_` and `feature_names_in_` from it."""
        if not hasattr(self, "_column_names"):
            names = [attribute.name for attribute in hierarchy.attributes if attribute.name != hierarchy.target]
            self._reset_state(names, names != [f"x{index}" for index in range(len(names))])
        for cached_name in ("model_", "feature_names_in_"):
            vars(self).pop(cached_name, None)
        self.hierarchy_ = hierarchy
        self.n_features_in_ = len(self._column_names)
        if self._has_column_names:
            self.feature_names_in_ = np.array(self._column_names, object)
        target_features = [
            attribute.feature for attribute in hierarchy.attributes if attribute.name == hierarchy.target
        ]
        classes = sort_labels([*self._declared_classes, *(target_features[0].categories if target_features else ())])
        self.classes_ = build_class_array(classes, self._dtypes, self._non_scalar_labels)
        return self


def _as_table(X: Rows, may_be_empty: bool = False) -> Table:
    if isinstance(X, pandas.Series) and all(isinstance(key, str) for key in X.index):
        X = X.to_dict()
    is_records = isinstance(X, dict) or (isinstance(X, list | tuple) and len(X) and isinstance(X[0], dict))
    return validate_table(as_ragged_table(X) if is_records and not hasattr(X, "toarray") else X, may_be_empty)


def _rename_columns(table: Table, names: list[str]) -> Table:
    return Table(
        names, table.row_count, {name: table.get_column(key) for name, key in zip(names, table.keys, strict=True)}
    )


def _validate_partial_labels(y: Any, row_count: int, target: str) -> NDArray[Any]:
    y = [y] if isinstance(y, Label | np.generic) else y
    if isinstance(y, list | tuple) and any(isinstance(label, str) for label in y):
        y = np.array(y, object)  # Otherwise NumPy would convert NaN to the string "nan".
    labels = validate_labels(y, row_count, "ConceptTreeClassifier")
    if labels.dtype.kind == "f" and (np.isinf(labels) | (labels > np.floor(labels))).any():
        raise ConjoinError(
            f"Unknown label type: {target!r} contains continuous numbers, not classes. Make it a column of X, and "
            "use predict_attribute."
        )
    return labels
