"""scikit-learn's trees, forests and gradient boosting."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....rules import Cut, Largest, Ref, Sum
from ....rules.builder import make_column_refs
from ....rules.common.arrays import FloatArray
from ..core.builder import ClassifierOutputs, ForestAccess, ModelBuilder, make_score_names
from ..core.columns import Column, invert_float32_cast
from ..core.dispatch import EstimatorReader
from ..core.options import MULTI_TARGET_HINT, make_unsupported_error
from ..core.trees import SourceTree, list_set_bits
from .transformers import apply_transformer

_NUMERIC_SPLIT, _BITSET_SPLIT, _HASHED_SPLIT = range(3)


def read_tree(estimator: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    tree = _convert_tree(estimator, _prepare_columns(estimator, columns, builder), estimator.tree_.value[:, 0])
    sample_counts = estimator.tree_.n_node_samples
    if (estimator.tree_.weighted_n_node_samples == sample_counts).all():
        tree = replace(tree, counts=np.rint(tree.outputs * sample_counts[:, None]).astype(np.int64))
    probabilities = make_column_refs(builder.add_value("tree", tree).value, len(estimator.classes_))
    return ClassifierOutputs("decision tree", Largest(probabilities), probabilities)


def read_forest(forest: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    columns = _prepare_columns(forest, columns, builder)
    members = []
    for number, estimator in enumerate(forest.estimators_, 1):
        tree = _convert_tree(estimator, columns, estimator.tree_.value[:, 0], forest)
        name = builder.add_value(f"tree {number}", tree).value
        members.append(make_column_refs(name, len(forest.classes_)))
    means = builder.add_class_sums("probability of", forest.classes_, members, divisor=float(len(members)))
    access = ForestAccess(forest._validate_X_predict, [estimator.tree_.predict for estimator in forest.estimators_])
    method = "extra trees" if type(forest).__name__.startswith("Extra") else "random forest"
    return ClassifierOutputs(method, Largest(means), means, forest=access)


def read_boosting(boosting: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    if boosting.init not in (None, "zero"):
        raise make_unsupported_error(f"GradientBoostingClassifier that starts from a {type(boosting.init).__name__}")
    builder.guards += columns
    base_margins = boosting._raw_predict_init(np.zeros((1, len(columns)), np.float32))[0]
    rounds = []
    for trees in boosting.estimators_:
        rounds.append([_convert_tree(tree, columns, boosting.learning_rate * tree.tree_.value[:, 0]) for tree in trees])
    slope = 2.0 if boosting.loss == "exponential" else 1.0
    outputs = _add_boosted_trees("gradient boosting", boosting, base_margins, rounds, builder, slope)
    if isinstance(outputs.choice, Cut):
        return replace(outputs, choice=Cut(outputs.choice.score, inclusive=True))
    return outputs


def read_histogram_boosting(boosting: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    if boosting._preprocessor is not None:
        # The preprocessor also moves the categorical columns to the front.
        encoder = boosting._preprocessor.named_transformers_["encoder"]
        categorical_columns = [columns[index] for index in np.flatnonzero(boosting.is_categorical_).tolist()]
        numeric_columns = [columns[index] for index in np.flatnonzero(~boosting.is_categorical_).tolist()]
        columns = [*apply_transformer(encoder, categorical_columns, builder), *numeric_columns]
    rounds = []
    for predictors in boosting._predictors:
        rounds.append([_convert_histogram_tree(predictor, columns) for predictor in predictors])
    base_margins = boosting._baseline_prediction[0]
    return _add_boosted_trees("histogram gradient boosting", boosting, base_margins, rounds, builder)


def _add_boosted_trees(
    method: str,
    boosting: Any,
    base_margins: FloatArray,
    rounds: list[list[SourceTree]],
    builder: ModelBuilder,
    slope: float = 1.0,
) -> ClassifierOutputs:
    """Add a margin for each of `base_margins`, which sums one tree from each of `rounds`, and the probabilities."""
    margins: list[Ref] = []
    for index, name in enumerate(make_score_names(boosting.classes_, len(base_margins))):
        suffix = name.removeprefix("score")
        terms = [builder.add_value(f"tree {number}{suffix}", trees[index]) for number, trees in enumerate(rounds, 1)]
        margins.append(builder.add_value(name, Sum(tuple(terms), offset=float(base_margins[index]))))
    if len(margins) == 1:
        return builder.add_logistic(method, margins[0], slope)
    return builder.add_softmax(method, tuple(margins))


def _prepare_columns(estimator: Any, columns: Sequence[Column], builder: ModelBuilder) -> Sequence[Column]:
    """Return `columns` after the categorical encoding of the tree or forest `estimator`, and add its guards."""
    if estimator.n_outputs_ > 1:
        raise make_unsupported_error(f"{type(estimator).__name__} with several targets", MULTI_TARGET_HINT)
    if getattr(estimator, "is_categorical_", None) is not None:
        indices = np.flatnonzero(estimator.is_categorical_).tolist()
        encoded = apply_transformer(estimator._categorical_encoder, [columns[index] for index in indices], builder)
        columns = list(columns)
        for index, column in zip(indices, encoded, strict=True):
            columns[index] = column
    first_tree = getattr(estimator, "estimators_", [estimator])[0]
    if any(column.sparse for column in columns) or not first_tree._support_missing_values(np.zeros((1, 1))):
        builder.guards += columns
    return columns


def _convert_tree(estimator: Any, columns: Sequence[Column], outputs: FloatArray, forest: Any = None) -> SourceTree:
    """Return the tree of `estimator`, which may be a member of `forest`, with `outputs` at its nodes."""
    nodes = estimator.tree_.__getstate__()["nodes"]
    left_codes = {}
    if "split_kind" in nodes.dtype.names:
        owner = estimator if forest is None else forest
        is_categorical = (nodes["split_kind"] != _NUMERIC_SPLIT) & (nodes["left_child"] >= 0)
        for node in np.flatnonzero(is_categorical).tolist():
            category_count = owner._categorical_counts[nodes["feature"][node]]
            words = nodes["left_cat_bitset"][node]
            left_codes[node] = _list_left_codes(nodes["split_kind"][node], words, category_count)
    return SourceTree(
        columns,
        left_children=nodes["left_child"].copy(),
        right_children=nodes["right_child"].copy(),
        column_indices=nodes["feature"].copy(),
        bounds=invert_float32_cast(nodes["threshold"]),
        missing_goes_left=nodes["missing_go_to_left"] > 0,
        outputs=outputs,
        left_codes=left_codes,
    )


def _list_left_codes(split_kind: int, words: NDArray[np.uint32], category_count: int) -> list[int]:
    """Return the category codes that go left. `words` is a bitset or a hash seed, depending on `split_kind`."""
    if split_kind == _BITSET_SPLIT:
        return list_set_bits(words)
    if split_kind != _HASHED_SPLIT:
        raise make_unsupported_error(f"A scikit-learn tree with split_kind={split_kind}")
    hashes = np.arange(category_count, dtype=np.uint32) ^ words[0]
    hashes = (hashes ^ hashes >> 16) * np.uint32(0x7FEB352D)
    hashes = (hashes ^ hashes >> 15) * np.uint32(0x846CA68B)
    return np.flatnonzero((hashes ^ hashes >> 16) & 1).tolist()


def _convert_histogram_tree(predictor: Any, columns: Sequence[Column]) -> SourceTree:
    nodes = predictor.nodes
    is_split = nodes["is_leaf"] == 0
    left_codes = {
        node: list_set_bits(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
        for node in np.flatnonzero(is_split & (nodes["is_categorical"] > 0)).tolist()
    }
    return SourceTree(
        columns,
        left_children=np.where(is_split, nodes["left"].astype(np.intp), -1),
        right_children=nodes["right"].astype(np.intp),
        column_indices=nodes["feature_idx"],
        bounds=nodes["num_threshold"],
        missing_goes_left=nodes["missing_go_to_left"] > 0,
        outputs=nodes["value"][:, None],
        left_codes=left_codes,
    )


READERS = {
    "DecisionTreeClassifier": EstimatorReader(read_tree),
    "ExtraTreeClassifier": EstimatorReader(read_tree),
    "RandomForestClassifier": EstimatorReader(read_forest),
    "ExtraTreesClassifier": EstimatorReader(read_forest),
    "GradientBoostingClassifier": EstimatorReader(read_boosting),
    "HistGradientBoostingClassifier": EstimatorReader(read_histogram_boosting),
}
