"""A source's input columns: their names and dtypes, and the features that they define."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
lazy from pandas import DataFrame

from ....rules import ConjoinError, Feature, Label
from ....rules.common.errors import suggest_name
from ....rules.features import MissingMarker
from ....rules.runtime.rows import encode_value
from ....rules.validation import MAX_FEATURES, check_limit
from .columns import Column, Encode, Replace, is_nan, to_python_label
from .dummies import build_dummy_columns, build_dummy_features, decode_dummies
from .folding import CategoryTables, get_missing_marker
from .options import ImportOptions


class InputSchema:
    """What is known about a source's inputs. `names` is a count if the source takes its columns by position."""

    def __init__(self, names: Sequence[str] | int, options: ImportOptions) -> None:
        self.has_names = not isinstance(names, int)
        check_limit(names if isinstance(names, int) else len(names), MAX_FEATURES, "features")
        self.data = options.frame
        if isinstance(names, int):
            names = self._name_positional_columns(names, options.target)
        elif self.data is not None and not _has_column_names(self.data):
            self.data = _rename_columns(self.data, list(names))
        self.names = list(names)
        if len(set(self.names)) < len(self.names):
            raise ConjoinError("The model has two columns with one name. Rename one and fit the model again.")
        self.declared: dict[str, Feature] = {}
        """The properties that the source itself declares for a feature."""
        self.numeric_features: set[str] = set()
        """The features that the source declares numeric, even if it only tests them for equality."""
        self.pandas_categories: dict[str, Sequence[Label]] = {}
        """The categories of each column that the source requires in pandas's category dtype."""
        self.dummies: dict[str, Column] = {}
        for feature in build_dummy_features(options.dummies, self.names, self.data):
            self.declared[feature.name] = feature
            self.dummies |= build_dummy_columns(feature)
            if self.data is not None:
                self.data = self.data.assign(**{feature.name: decode_dummies(feature, self.data)})
        self.sparse = hasattr(options.data, "toarray")
        self.columns = [
            self.dummies.get(name) or Column(name, self._get_dtype(name, options), self.sparse) for name in self.names
        ]
        self.float32_features = {column.feature for column in self.columns if column.dtype == np.float32}
        """The features that the source was fitted on in float32."""
        self.dtype_groups: list[frozenset[str]] = []
        """Groups of features that are read in float64, but that a transformer computes in float32 for such rows."""
        self.has_dtype_dependent_step = False
        """Whether a transformer's rounding can move a number across a threshold."""
        self.pandas_intervals: dict[str, Any] = {}
        """The categories that `pandas.cut` created, by their labels."""

    def get_data_column(self, name: str) -> Any:
        """Return the column `name` of the user's data, or None."""
        return self.data[name] if self.data is not None and name in self.data else None

    def require_integer_codes(self, column: Column) -> None:
        """Record that a booster reads `column` as category codes: it would truncate a fraction or fail on text."""
        if all(isinstance(step, Replace) and step.otherwise is None for step in column.iter_steps()):
            declared = self.declared.get(column.feature, Feature(column.feature))
            self.declared[column.feature] = replace(declared, integer_codes=True)

    def build_features(
        self, used_columns: Iterable[Column], guards: Iterable[Column]
    ) -> tuple[dict[str, Feature], dict[str, float | None]]:
        """Return the features behind `used_columns` and `guards`, and the source's missing value for each, by name."""
        columns_by_feature = _group_by_feature(used_columns)
        guards_by_feature = _group_by_feature(guards)
        features = {}
        missing_markers = {}
        for name in dict.fromkeys(column.feature for column in self.columns):
            columns = columns_by_feature[name]
            feature_guards = guards_by_feature[name]
            if columns or feature_guards or not self.has_names:
                missing_markers[name] = get_missing_marker([*columns, *feature_guards])
                features[name] = self._build_feature(name, columns, feature_guards, missing_markers[name])
        return features, missing_markers

    def _build_feature(
        self, name: str, columns: list[Column], guards: list[Column], missing_marker: float | None
    ) -> Feature:
        """Infer the feature `name` from the `columns` that use it, from the `guards` on it, and from the data."""
        series = self.get_data_column(name)
        if series is None and self.data is not None and (columns or guards):
            hint = suggest_name(name, self.data)
            raise ConjoinError(f"`data` has no column {name!r}, which the model requires. {hint}")
        declared = self.declared.get(name, Feature(name))
        encodings = dict.fromkeys(filter(None, map(_find_encoding, (*columns, *guards))))
        is_numeric = name in self.numeric_features or any(map(_is_numeric_use, columns))
        is_declared_boolean = declared.is_integer and bool(declared.categories)
        is_boolean = is_declared_boolean or (series is not None and _has_boolean_values(series))
        is_numeric_boolean = is_boolean and is_numeric
        is_text = not (is_numeric or encodings) and series is not None and series.dtype.kind not in "iuf"
        is_categorical = is_text or (bool(encodings) and not is_numeric)

        labels: list[Any] = list(declared.categories)
        for encoding in encodings:
            labels += encoding.categories
        if is_numeric_boolean:
            labels += [False, True]
        if encodings:
            for column in columns:
                labels += _list_missing_codes(column)
        if is_categorical and series is not None and columns:
            labels += _list_unseen_labels(declared, labels, series)
        labels = list(dict.fromkeys(labels))

        tables = CategoryTables({name: labels}, {name: missing_marker})
        is_rejected = np.zeros(len(labels) + 2, bool)
        for guard in filter(_find_encoding, guards):
            is_rejected |= np.isnan(tables[guard])
        rejects_missing = any(math.isnan(tables[guard][-1]) for guard in guards)
        rejects_unseen = bool(is_rejected[-2]) or is_numeric_boolean
        optional = not rejects_missing and (series is None or bool(series.isna().any()))
        feature = replace(declared, optional=optional, rejects_blank=rejects_missing)
        if rejects_unseen or is_categorical:
            categories = tuple(label for code, label in enumerate(labels) if not is_rejected[code])
            if encodings and not rejects_missing:
                feature = replace(feature, rejected_markers=_find_rejected_markers([*columns, *guards], missing_marker))
            return replace(feature, kind="category", categories=categories, rejects_unseen=rejects_unseen)
        is_integer = declared.is_integer if series is None else _has_integer_values(name, series)
        return replace(feature, kind="integer" if is_integer else "real", categories=())

    def _name_positional_columns(self, column_count: int, target: str | None) -> list[str]:
        """Return `column_count` names: those of the data's columns except `target`, or else x0, x1 and so on."""
        default_names = [f"x{index}" for index in range(column_count)]
        if self.data is None:
            return default_names
        data_names = [name for name in self.data if name != target]
        if len(data_names) != column_count:
            raise ConjoinError(
                f"The model takes {column_count} columns by position, but `data` has {len(data_names)}. "
                "Pass only those columns, in training order, and set `target` if the data includes it."
            )
        if _has_column_names(self.data):
            return [str(name) for name in data_names]
        self.data = _rename_columns(self.data, default_names)
        return default_names

    def _get_dtype(self, name: str, options: ImportOptions) -> np.dtype[Any]:
        if name in options.float32_features:
            return np.dtype(np.float32)
        dtype = getattr(self.get_data_column(name), "dtype", None)
        if options.assumes_float64 and dtype == np.float32:
            return np.dtype(np.float64)
        return dtype if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else np.dtype(np.float64)


def _has_column_names(frame: DataFrame) -> bool:
    return any(isinstance(name, str) for name in frame)


def _rename_columns(frame: DataFrame, names: list[str]) -> DataFrame:
    if frame.shape[1] != len(names):
        raise ConjoinError(
            f"`data` has {frame.shape[1]} columns, but the model takes {len(names)}. Pass only the model's columns."
        )
    return frame.set_axis(names, axis=1)


def _group_by_feature(columns: Iterable[Column]) -> defaultdict[str, list[Column]]:
    groups = defaultdict(list)
    for column in dict.fromkeys(columns):
        groups[column.feature].append(column)
    return groups


def _find_encoding(column: Column) -> Encode | None:
    """Return the step with which `column` reads its feature as categorical, if it does."""
    for step in column.iter_steps():
        if not isinstance(step, Replace) or step.otherwise is not None:
            return step if isinstance(step, Encode) else None
    return None


def _find_rejected_markers(columns: list[Column], missing_marker: float | None) -> tuple[MissingMarker, ...]:
    """Return the alternative to `missing_marker`, None or NaN, if one of `columns` has another value for it."""
    for column in columns:
        for step in column.iter_steps():
            is_imputer = isinstance(step, Replace) and (step.old is None or is_nan(step.old))
            if is_imputer or (isinstance(step, Encode) and step.has_missing_category):
                return ("NaN",) if missing_marker is None else ("None",)
            if isinstance(step, Encode):
                break
    return ()


def _is_numeric_use(column: Column) -> bool:
    """Return whether `column` uses its feature as a number: it is neither encoded nor a missing-value indicator."""
    first_step = next(column.iter_steps(), None)
    is_indicator = isinstance(first_step, Replace) and first_step.otherwise is not None
    return not is_indicator and _find_encoding(column) is None


def _list_missing_codes(column: Column) -> list[Label]:
    """Return the label, such as "?", that an imputer on `column` treats as missing, if there is one."""
    first_step = next(column.iter_steps(), None)
    code = first_step.old if isinstance(first_step, Replace) else None
    return [code] if isinstance(code, str | int | float) and not is_nan(code) else []


def _list_unseen_labels(declared: Feature, labels: list[Label], series: Any) -> list[Label]:
    """Return the distinct values of `series` that the feature `declared` would match to none of `labels`."""
    categories = tuple(dict.fromkeys(labels))
    feature = Feature(declared.name, "category", categories, exact_spelling=True, integer_codes=declared.integer_codes)
    observed_labels = map(to_python_label, series.dropna().unique().tolist())
    return [label for label in observed_labels if encode_value(feature, label) == len(categories)]


def _has_boolean_values(series: Any) -> bool:
    if series.dtype.kind != "O":
        return series.dtype.kind == "b"
    texts = {str(value).lower() for value in series.dropna().unique()}
    return bool(texts) and texts <= {"true", "false"}


def _has_integer_values(name: str, series: Any) -> bool:
    """Return whether `series`, the data of the numeric feature `name`, has values and all are integers."""
    try:
        values = series.dropna().to_numpy(np.float64)
    except TypeError, ValueError:
        raise ConjoinError(
            f"The model takes {name!r} as a number, but that column of `data` has the dtype {series.dtype}. "
            "Pass the data as the model was fitted on it."
        ) from None
    return len(values) > 0 and bool((values == np.floor(values)).all())
