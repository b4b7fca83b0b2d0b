"""Add a model's predictions to the batches of a table."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ...rules import Feature, Label, Model
from ...rules.common.arrays import FloatArray
from ...rules.runtime.rows import resolve_value
from ...rules.runtime.scorer import Scorer
from ..tables import Batch
from .result_columns import ResultColumn, build_result_columns, unify_label_types


class Predictor:
    """A callable that adds the `build_result_columns` of `model` to a batch, and counts rows for warnings."""

    def __init__(self, model: Model, probabilities: bool = True, rule: bool = False, prefix: str = "") -> None:
        program, self.results = build_result_columns(model, probabilities, rule, prefix)
        self._scorers = {id(model): Scorer(program, [result.slot for result in self.results])}
        """By the identity of each result of `model.resolve_precision`, which the model keeps alive."""
        self._options = probabilities, rule, prefix
        self._model = model
        self.row_count = 0
        self.unpredicted_count = 0
        self.unseen = Counter[str]()
        """For each feature, the rows with a category that the model does not know."""
        self.missing_counts = Counter[str]()
        self.misspelled: dict[str, tuple[Label, Label]] = {}
        """For each feature with `exact_spelling`: an unseen value, and the category that it is another spelling of."""

    def __call__(self, batch: Batch) -> pa.RecordBatch:
        scores = self._get_scorer(batch)(batch.frame)
        self._update_counts(batch, scores)
        columns = {
            result.name: _build_column(result, values) for result, values in zip(self.results, scores, strict=True)
        }
        return batch.with_columns(columns, "Name the new ones with --prefix new_.")

    def _get_scorer(self, batch: Batch) -> Scorer:
        resolved = self._model.resolve_precision(batch.frame)
        if id(resolved) not in self._scorers:
            program, results = build_result_columns(resolved, *self._options)
            self._scorers[id(resolved)] = Scorer(program, [result.slot for result in results])
        return self._scorers[id(resolved)]

    def _update_counts(self, batch: Batch, scores: FloatArray) -> None:
        self.row_count += len(batch.frame)
        self.unpredicted_count += int(np.isnan(scores[: len(self._model.decisions)]).any(axis=0).sum())
        for feature in self._model.features:
            column: Any = batch.frame[feature.name].array
            self.missing_counts[feature.name] += int(np.count_nonzero(column.isna()))
            if feature.categorical and (unseen := np.count_nonzero(column.codes >= len(feature.categories))):
                self.unseen[feature.name] += int(unseen)
                if feature.exact_spelling and feature.name not in self.misspelled:
                    self._find_misspelling(feature, column.categories[len(feature.categories) :])

    def _find_misspelling(self, feature: Feature, unseen_values: Iterable[Label]) -> None:
        tolerant_feature = replace(feature, exact_spelling=False)
        for value in unseen_values:
            if (category := resolve_value(tolerant_feature, value)) in feature.codes:
                self.misspelled[feature.name] = value, category
                return


def _build_column(result: ResultColumn, scores: FloatArray) -> pa.Array:
    if result.labels is None:
        return pa.array(scores, mask=np.isnan(scores))
    indices = pa.array(np.nan_to_num(scores).astype(np.int32), mask=~(scores < len(result.labels)))
    return pa.DictionaryArray.from_arrays(indices, pa.array(unify_label_types(result.labels)))
