"""Calls to the fitted source estimator, with rows in the types that it requires."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas
from scipy.sparse import csr_matrix

from ....rules import ConjoinError, Feature
from ....rules.common.arrays import FloatArray
from .builder import ModelBuilder
from .columns import make_unseen_label
from .dispatch import find_reader, get_classes
from .options import make_unsupported_error


class SourceEstimator:
    """The estimator `fitted`, which `builder` has read into a model over `features`."""

    def __init__(self, fitted: Any, features: Sequence[Feature], builder: ModelBuilder) -> None:
        self._fitted = fitted
        self._features = features
        self._builder = builder
        self.name = type(fitted).__name__

    def predict_rows(self, rows: Any, with_probabilities: bool, predicts_argmax: bool) -> tuple[Any, Any]:
        """Return the class indices for `rows`, and the probabilities or None.

        Args:
            with_probabilities: Also compute the probabilities, if the source has them.
            predicts_argmax: The source is known to predict its most probable class, which saves a call.
        """
        fitted = self._fitted
        if predict := find_reader(fitted).predict:
            return self.call_method(lambda batch: predict(fitted, batch), rows)
        probabilities = None
        if with_probabilities and hasattr(fitted, "predict_proba"):
            probabilities = self.call_method(fitted.predict_proba, rows)
        if predicts_argmax and probabilities is not None:
            return probabilities.argmax(axis=1), probabilities
        labels = self.call_method(fitted.predict, rows)
        if np.ndim(labels) != 1:
            raise make_unsupported_error(
                f"This {self.name} predicts several labels per row, so it", "Fit it on a single target."
            )
        return pandas.Index(get_classes(fitted)).get_indexer(labels), probabilities

    def call_method(self, method: Callable[[Any], Any], rows: Any) -> Any:
        """Return `method(rows)`, and report any exception of the source as a ConjoinError."""
        try:
            return method(rows)
        except Exception as error:  # Each library has its own exception types.
            cause = str(error).strip().partition("\n")[0]
            raise ConjoinError(
                f"The import could not be verified, because {self.name} itself fails on the rows: {cause} "
                "Pass `data` as the model was fitted on it."
            ) from error

    def decode_columns(self, rows: FloatArray) -> dict[str, Any]:
        """Return each feature's values in the encoded `rows`, with labels in place of category codes."""
        columns = {}
        for feature, values in zip(self._features, rows, strict=True):
            columns[feature.name] = self._decode_categories(feature, values) if feature.categorical else values
        return columns

    def _decode_categories(self, feature: Feature, codes: FloatArray) -> Any:
        missing_marker = self._builder.missing_markers[feature.name]
        labels = [*feature.categories, make_unseen_label(feature.categories), missing_marker]
        labels = [self._builder.inputs.pandas_intervals.get(label, label) for label in labels]
        is_numeric = all(isinstance(label, int | float) for label in labels)
        indices = np.nan_to_num(codes, nan=-1).astype(np.intp)
        return np.array(labels, np.float64 if is_numeric else object)[indices]

    def decode_rows(self, rows: FloatArray) -> Any:
        """Return the encoded `rows` as the source accepts them. Its float32 features are also rounded in `rows`."""
        columns = self.decode_columns(rows)
        for values, feature in zip(rows, self._features, strict=True):
            if feature.name in self._builder.inputs.float32_features and not feature.categorical:
                columns[feature.name] = values.astype(np.float32)
                values[:] = columns[feature.name]
            elif columns[feature.name].dtype == object:
                # Without an explicit dtype, pandas would infer its string dtype, and convert None to NaN.
                columns[feature.name] = pandas.Series(columns[feature.name], dtype=object)
        return self.convert_frame(pandas.DataFrame(columns, copy=False))

    def convert_frame(self, frame: pandas.DataFrame) -> Any:
        """Convert `frame`, which has the user's features, to the columns and the container that the source accepts."""
        inputs = self._builder.inputs
        converted = {}
        for name, column in inputs.dummies.items():
            converted[name] = column(frame[column.feature].to_numpy(object, na_value=None)) > 0
        for name, missing_marker in self._builder.missing_markers.items():
            if missing_marker is None and frame[name].dtype != object:
                converted[name] = frame[name].astype(object).where(frame[name].notna(), None)
        for name, labels in inputs.pandas_categories.items():
            value_indices, unique_values = pandas.factorize(frame[name])
            codes_by_label = {label: code for code, label in enumerate(labels)}
            unique_codes = [codes_by_label.get(value, -1) for value in unique_values]
            codes = np.array([*unique_codes, -1])[value_indices]
            converted[name] = pandas.Categorical.from_codes(codes, pandas.Index(labels))
        frame = frame.assign(**converted).reindex(columns=inputs.names, fill_value=0.0)
        if inputs.sparse:
            return csr_matrix(frame.to_numpy())
        return frame if inputs.has_names else frame.to_numpy()
