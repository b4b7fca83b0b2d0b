"""The model type that every learner, importer and query shares."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
lazy import narwhals
lazy import pandas

from .common.arrays import FloatArray
from .common.errors import ConjoinError, suggest_name
from .common.files import FilePath
from .features import Feature, Label
from .ir.instructions import Program
from .ir.lowering import Lowering
from .model_data import ModelData
from .runtime.missing_markers import reject_missing_markers
from .runtime.precision import apply_float32_bounds, find_float32_groups
from .runtime.rows import Rows
from .runtime.scorer import Scorer
from .text.formatting import format_count
from .text.notebook import render_notebook_html
lazy from .model_file.writer import write_model
lazy from .text.description import describe_model
lazy from .text.rules import Rule, Size, list_rules, measure_size
lazy from .validation import validate_model


class Model(ModelData, frozen=True, dict=True, weakref=True):
    """Features, named values that each depend only on earlier ones, and a decision for each target."""

    def feature(self, name: str) -> Feature:
        """Return the feature called `name`, or raise ConjoinError."""
        if name not in self._features_by_name:
            raise ConjoinError(f"The model has no feature {name!r}. {suggest_name(name, self._features_by_name)}")
        return self._features_by_name[name]

    def only(self, target: str) -> Model:
        """Return the model that predicts only `target`."""
        if target not in self.targets:
            raise ConjoinError(f"The model has no target {target!r}. {suggest_name(target, self.targets)}")
        return Model(self.features, self.values, (self.decisions[self.targets.index(target)],))

    def predict(self, rows: Rows) -> Any:
        """Return an array of labels for `rows`, with None for no prediction. Several targets give a data frame."""
        class_indices = self.resolve_precision(rows).class_scorer(rows)
        # The general path would take a third of the time for a single row.
        if class_indices.size == 1 and not math.isnan(class_index := class_indices.item()):
            return self._label_arrays[0][int(class_index), None].copy()
        columns = list(map(_decode_labels, self._label_arrays, class_indices, strict=True))
        if len(columns) == 1:
            return columns[0]
        return _build_frame(dict(zip(self.targets, columns, strict=True)), rows)

    def predict_proba(self, rows: Rows) -> FloatArray:
        """Return probabilities for `rows`, with a column for each of `classes` and NaN for no prediction."""
        return self.resolve_precision(rows).probability_scorer(rows).T

    def resolve_precision(self, rows: Rows) -> Model:
        """Return the model with the thresholds that its sources' scalers give for the dtypes of `rows`.

        Raises:
            ConjoinError: If a source would not recognize how `rows` write a missing value.
        """
        if not self._depends_on_dtypes:
            return self
        reject_missing_markers(self.features, rows)
        groups = find_float32_groups(self.features, rows)
        if not groups:
            return self
        if groups not in self._float32_variants:
            features = tuple(_remove_scalings(feature, groups) for feature in self.features)
            values = apply_float32_bounds(self.features, self.values, groups)
            self._float32_variants[groups] = Model(features, values, self.decisions)
        return self._float32_variants[groups]

    def rules(self) -> Sequence[Rule]:
        """Return the model as a lazy sequence of readable rules."""
        return self._rules

    @cached_property
    def size(self) -> Size:
        """The number of rules, conditions and listed values."""
        return measure_size(self, self._rules)

    def save(self, path: FilePath) -> None:
        """Write the model to `path` atomically, as JSON."""
        write_model(self, path)

    def __repr__(self) -> str:
        methods = "; ".join(f"{decision.method} for {decision.target.name}" for decision in self.decisions)
        return f"<Model: {methods}, over {format_count(len(self.features), 'feature')}>"

    def __str__(self) -> str:
        _ = self.program  # Validates the model.
        return describe_model(self)

    _repr_html_ = render_notebook_html

    @cached_property
    def program(self) -> Program:
        """The lowered model. It is validated first, so a malformed model never reaches a back end."""
        validate_model(self)
        return Lowering(self.features, self.values).build_program(self.decisions)

    @cached_property
    def class_scorer(self) -> Scorer:
        """Computes, for each decision, the index of the predicted class or NaN."""
        return Scorer(self.program, [slots.choice for slots in self.program.decision_slots])

    @cached_property
    def probability_scorer(self) -> Scorer:
        """Computes the probability of each class."""
        if self.decision.probabilities is None:
            raise ConjoinError(f"This model ({self.decision.method}) gives no probabilities. Use predict.")
        return Scorer(self.program, self.program.decision_slots[0].probabilities or ())

    @cached_property
    def _depends_on_dtypes(self) -> bool:
        return any(feature.float32 or feature.rejected_markers for feature in self.features)

    @cached_property
    def _float32_variants(self) -> dict[frozenset[int], Model]:
        return {}

    @cached_property
    def _rules(self) -> Sequence[Rule]:
        _ = self.program  # Validates the model.
        return list_rules(self)

    @cached_property
    def _features_by_name(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    @cached_property
    def _label_arrays(self) -> list[NDArray[Any]]:
        return [_build_label_array(decision.classes) for decision in self.decisions]


def as_model(model: object) -> Model:
    """Return `model` if it is a Model, or the model of a fitted Conjoin estimator."""
    unwrapped = getattr(model, "model_", model)
    if not isinstance(unwrapped, Model):
        raise ConjoinError(
            f"Expected a Conjoin model or a fitted Conjoin estimator, but got {type(model).__name__}. "
            "Fit it first, open a file with load(), or convert another library's model with from_estimator()."
        )
    return unwrapped


def _remove_scalings(feature: Feature, groups: frozenset[int]) -> Feature:
    return replace(feature, float32=tuple(scaling for scaling in feature.float32 if scaling.group not in groups))


def _build_frame(columns: dict[str, NDArray[Any]], rows: Rows) -> Any:
    """Return `columns` as a data frame of the same library as `rows`, and with their index."""
    if hasattr(rows, "schema") and not isinstance(rows, pandas.DataFrame):
        lists = {name: column.tolist() for name, column in columns.items()}
        return narwhals.from_dict(lists, backend=narwhals.get_native_namespace(rows)).to_native()
    frame = pandas.DataFrame({name: pandas.Series(column, dtype=column.dtype) for name, column in columns.items()})
    return frame.set_axis(rows.index) if isinstance(rows, pandas.DataFrame) else frame


def _build_label_array(classes: tuple[Label, ...]) -> NDArray[Any]:
    is_numeric = len(set(map(type, classes))) == 1 and not isinstance(classes[0], str)
    return np.array(classes, None if is_numeric else object)


def _decode_labels(classes: NDArray[Any], class_indices: FloatArray) -> NDArray[Any]:
    """Return the entries of `classes` at `class_indices`, with None for NaN."""
    if math.isnan(class_indices.sum()):
        classes = np.array([*classes.tolist(), None], object)
        class_indices = np.nan_to_num(class_indices, nan=-1)
    return classes[class_indices.astype(np.intp)]
