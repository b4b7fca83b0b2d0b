"""Compare an imported model with its source estimator, on the user's rows and on probes."""

import warnings
from typing import Any

import joblib
import numpy as np
from msgspec.structs import replace

from ....rules import ConjoinError, Cut, Largest, Linear, Model
from ....rules.common.arrays import BoolArray, FloatArray, IntArray
from ....rules.ir.decision_diagram import build_decision_diagram
from ....rules.ir.instructions import Program, TreeOp, get_output_slots
from ....rules.runtime.rows import encode_rows
from ....rules.runtime.scorer import Scorer
from .builder import ClassifierOutputs, ForestAccess, ModelBuilder
from .options import SURROGATE_HINT
from .probes import ProbeGenerator
from .source import SourceEstimator

_RANDOM_ROW_COUNT = 500
_MAX_PROBE_COST = 10_000_000
"""Probes times trees and columns. Above this, a forest is compared tree by tree, and any other model on a sample."""


def verify_against_source(fitted: Any, model: Model, builder: ModelBuilder, outputs: ClassifierOutputs) -> None:
    """Raise ConjoinError if `model`, which `builder` made from `outputs`, predicts differently from `fitted`."""
    # A single job adds a forest's trees in order; several jobs add them as they finish.
    with warnings.catch_warnings(action="ignore"), joblib.parallel_config(backend="sequential"):
        _Verifier(fitted, model, builder).verify_outputs(outputs)


class _Verifier:
    def __init__(self, fitted: Any, model: Model, builder: ModelBuilder) -> None:
        self._source = SourceEstimator(fitted, model.features, builder)
        self._model = model
        self._builder = builder
        self._linear_values = {name: value for name, value in model.values.items() if isinstance(value, Linear)}
        self._tolerance = 1e-7
        if builder.single_precision:
            self._tolerance = 1e-4 if self._linear_values else 1e-5
        slots = model.program.decision_slots[0]
        self._scorer = Scorer(model.program, [slots.choice, *(slots.probabilities or ())])

    def verify_outputs(self, outputs: ClassifierOutputs) -> None:
        features = self._model.features
        source = self._source
        data = self._builder.inputs.data
        training_rows = None
        if data is not None:
            training_rows = encode_rows(features, data)
            if self._builder.options.has_training_dtypes and not self._builder.options.assumes_float64:
                source_rows = source.convert_frame(data)
            else:
                source_rows = source.decode_rows(training_rows)
            predicts_argmax = outputs.forest is not None and isinstance(outputs.choice, Largest)
            self._compare_predictions(training_rows, source_rows, "a row of the data", predicts_argmax)

        trees = [instruction for instruction in self._model.program.instructions if isinstance(instruction, TreeOp)]
        diagrams = [build_decision_diagram(tree) for tree in trees]
        generator = ProbeGenerator(features, diagrams, training_rows, _RANDOM_ROW_COUNT)
        node_mask = generator.mask_distinct_nodes()
        batches = [generator.random_rows]
        cost = 2 * int(node_mask.sum()) * (len(trees) + len(self._builder.inputs.names))
        if cost > _MAX_PROBE_COST and outputs.forest:
            for probes, tree_indices in generator.iter_batches(node_mask):
                self._compare_trees(outputs.forest, trees, probes, tree_indices)
        else:
            is_sampled = np.random.default_rng(0).random(len(node_mask)) * cost < _MAX_PROBE_COST
            batches += (probes for probes, _ in generator.iter_batches(node_mask & is_sampled))
        probes = np.concatenate(batches, axis=1)
        self._compare_predictions(probes, source.decode_rows(probes), "a probe")

    def _compare_trees(
        self, forest: ForestAccess, trees: list[TreeOp], probes: FloatArray, tree_indices: IntArray
    ) -> None:
        """Compare each of `trees` with its source in `forest`, on the `probes` that `tree_indices` assigns to it."""
        if not len(tree_indices):
            return
        matrix = self._source.call_method(forest.preprocess, self._source.decode_rows(probes))
        for tree_index in np.unique(tree_indices).tolist():
            tree = trees[tree_index]
            row_indices = np.flatnonzero(tree_indices == tree_index)
            rows = probes.T[row_indices].T
            scorer = Scorer(Program(self._model.features, (tree,), ()), get_output_slots(tree))
            differs = forest.tree_predictors[tree_index](matrix[row_indices]) != scorer.score_encoded(rows).T
            self._reject_differences(rows, differs.any(axis=1), "a probe", "a tree's leaf")

    def _compare_predictions(
        self, rows: FloatArray, source_rows: Any, row_description: str, predicts_argmax: bool = False
    ) -> None:
        """Compare the model on the encoded `rows` with the source on the equivalent `source_rows`."""
        classes, *probabilities = self._scorer.score_encoded(rows)
        expected_classes, expected_probabilities = self._source.predict_rows(
            source_rows, bool(probabilities), predicts_argmax
        )
        if expected_probabilities is not None:
            is_close = np.abs(np.transpose(probabilities) - expected_probabilities) <= self._tolerance
            self._reject_differences(rows, ~is_close.all(axis=1), row_description, "a probability")
            threshold = self._builder.options.threshold
            choice = self._model.decision.choice
            if threshold is not None and isinstance(choice, Cut):
                is_positive = expected_probabilities[:, choice.above] >= threshold
                expected_classes = np.where(is_positive, choice.above, 1 - choice.above)
        differs = classes != expected_classes
        if differs.any() and self._linear_values:
            differs[differs] = ~self._mask_near_ties(rows[:, differs], classes[differs])
        self._reject_differences(rows, differs, row_description, "the class")

    def _mask_near_ties(self, rows: FloatArray, classes: FloatArray) -> BoolArray:
        """Return for which `rows` rounding in a linear score can change `classes`. The source is unstable there too."""
        is_near_tie = np.zeros(len(classes), bool)
        perturbations = np.random.default_rng(0).normal(size=(6, len(self._linear_values))) * self._tolerance
        for shifts in np.concatenate([perturbations, -perturbations]).tolist():
            values = dict(self._model.values)
            for (name, linear), shift in zip(self._linear_values.items(), shifts, strict=True):
                values[name] = replace(linear, offset=linear.offset + shift)
            perturbed_model = replace(self._model, values=values)
            is_near_tie |= perturbed_model.class_scorer.score_encoded(rows)[0] != classes
        return is_near_tie

    def _reject_differences(
        self, rows: FloatArray, differs: BoolArray, row_description: str, output_description: str
    ) -> None:
        """Raise ConjoinError with the first of `rows` for which `differs` is true, if there is one."""
        if not differs.any():
            return
        columns = self._source.decode_columns(rows[:, [differs.argmax()]])
        row = {name: values.tolist()[0] for name, values in columns.items()}
        raise ConjoinError(
            f"This {self._source.name} cannot be imported exactly: {output_description} differs from its own on "
            f"{row_description}, {row}. {SURROGATE_HINT}"
        )
