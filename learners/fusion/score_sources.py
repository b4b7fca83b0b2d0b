"""The two sources of scores to fuse: the columns of a table, and classifiers.

Each computes the training scores, builds the `Scores` of the selected classifiers, and prepares rows for those.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.utils import _safe_indexing
lazy import pandas

from ...rules import Feature, Label, Linear, Ref, Slope, Value
from ...rules.common.arrays import FloatArray, IntArray
from ...rules.disclosure import Groups
from ...rules.runtime.rows import Table, match_column_keys
from ..training import TrainingData
from .members import Member, train_member
from .scores import Scores, build_column_scores, build_model_scores


class ColumnSource:
    """The columns of `training`, each of which is a score for every one of `labels`."""

    import_error = None

    def __init__(self, training: TrainingData, labels: Sequence[Label]) -> None:
        values_by_name = build_column_scores(training.features, training.columns)
        self.names = tuple(values_by_name)
        self._label_count = len(labels)
        values = {f"_score {name}": value for name, value in values_by_name.items()}
        self._scores = Scores(training.features, values, [list(map(Ref, values))])

    def compute_training_scores(self, training: TrainingData) -> Sequence[FloatArray]:
        """Return, for each label, the scores of `training`, of shape (classifier_count, row_count)."""
        scores = training.columns
        if any(feature.categorical for feature in training.features):
            scores = self._scores.build_scorer().score_encoded(training.columns)
        return [scores] * self._label_count

    def select_scores(self, columns: Sequence[int]) -> Scores:
        """Return the scores with the indices `columns`."""
        refs = [self._scores.refs[0][column] for column in columns]
        return self._scores._replace(refs=[refs] * self._label_count)

    def prepare_rows(self, table: Table) -> Any:
        """Return the fused model's input for `table`."""
        return table


class ClassifierSource:
    """The scores of `members` for `labels`. `column_names` is None if the members are fitted on an array."""

    def __init__(self, members: Sequence[Member], column_names: Sequence[str] | None, labels: Sequence[Label]) -> None:
        self.names = tuple(member.name for member in members)
        self.members = list(members)
        self.import_error: str | None = None
        """Why a selected member cannot be imported. The model's features are then the members' scores."""
        self._column_names = column_names
        self._labels = labels

    def compute_training_scores(
        self,
        table: Table,
        y: Any,
        rows: IntArray,
        folds: IntArray,
        seed: int,
        n_jobs: Any,
        on_member_fitted: Callable[[], None],
        groups: Groups,
    ) -> Sequence[FloatArray]:
        """Fit the members on `rows` of `table`, and return their out-of-fold scores for each label."""
        X = self._to_member_input(table)
        if len(rows) != table.row_count:
            X = _safe_indexing(X, rows)
        tasks = [delayed(train_member)(member, X, y, folds, self._labels, seed, groups) for member in self.members]
        results: Any = Parallel(n_jobs, return_as="generator")(tasks)
        member_scores = []
        for index, (member, scores) in enumerate(results):
            self.members[index] = member
            member_scores.append(scores)
            on_member_fitted()
        return list(np.stack(member_scores, axis=1))

    def select_scores(self, columns: Sequence[int]) -> Scores:
        """Retain only the members with the indices `columns`, and return their scores."""
        first_member = self.members[0]
        self.members = [self.members[column] for column in columns]
        names = [member.name for member in self.members]
        errors = [f"{member.name}: {member.import_error}" for member in self.members if member.import_error]
        self.import_error = errors[0] if errors else None
        if self.import_error is None:
            scores = build_model_scores([member.model for member in self.members if member.model], names, self._labels)
            if first_member.columns and first_member.model:
                # The first default member has every feature, in the order of the columns.
                return scores._replace(features=first_member.model.features)
            return scores
        values: dict[str, Value] = {}
        refs = []
        for label_index in range(len(self._labels)):
            feature_names = [f"{label_index} {name}" for name in names]
            values |= {name: Linear((Slope(name, 1.0),)) for name in feature_names}
            refs.append(list(map(Ref, feature_names)))
        return Scores(tuple(map(Feature, values)), values, refs)

    def prepare_rows(self, table: Table) -> Any:
        """Return the fused model's input for `table`: its rows or, after an import error, the members' scores."""
        if self.import_error is None and table.has_names:
            return table
        X = self._to_member_input(table)
        if self.import_error is None:
            return X
        scores = np.stack([member.predict_scores(X, self._labels) for member in self.members], axis=1)
        return scores.reshape(-1, table.row_count).T

    def _to_member_input(self, table: Table) -> Any:
        """Return `table` in the container type and column order of training, which other libraries require."""
        if self._column_names is None:
            if isinstance(table.source, np.ndarray):
                return table.source
            return np.column_stack([table.get_column(key) for key in table.keys])
        keys = match_column_keys(list(map(Feature, self._column_names)), table)
        columns = {}
        for name, key in zip(self._column_names, keys, strict=True):
            column = table.get_column(key)
            columns[name] = column.to_pandas() if hasattr(column, "to_pandas") else column
        return pandas.DataFrame(columns)
