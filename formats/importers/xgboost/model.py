"""XGBoost's model document, as its files and objects store it."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....rules import ConjoinError, Cut, Feature, Label, Ref, Sum
from ....rules.common.floats import find_last_float, get_next_float
from ....rules.validation import MAX_CLASSES, check_limit
from ...tables.dictionary import get_frame_dictionary
from ..core.builder import ClassifierOutputs, ModelBuilder, make_score_names
from ..core.columns import Column, Encode, Lookup, Replace, get_pandas_categories, invert_float32_cast, to_python_label
from ..core.options import make_unsupported_error
from ..core.trees import SourceTree
from .schema import check_document, check_ensemble

_BASE_SCORE_MARGIN = np.float32(1e-6)
"""Since version 3.2, a binary `base_score` is clamped to at least this distance from 0 and 1."""
_CATEGORY_DTYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=9))
"""The dtype for each `type` of integer category labels. UBJSON stores unsigned labels in signed arrays."""


class XGBoostModel:
    """A validated model `document`."""

    def __init__(self, document: dict[str, Any]) -> None:
        check_document(document)
        learner = document["learner"]
        self._parameters = learner["learner_model_param"]
        self.objective = learner["objective"]["name"]
        self._positive_weight = float(learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1))
        booster = learner["gradient_booster"]
        self._ensemble = booster.get("gbtree", booster)["model"]
        self._tree_weights = booster.get("weight_drop", self._ensemble.get("weight_drop"))
        self._feature_types = learner.get("feature_types") or []
        self._attributes = learner.get("attributes", {})
        self._version = tuple(document["version"])
        # Before version 2.0, XGBClassifier saved its parameters here.
        self._estimator_state = json.loads(self._attributes.get("scikit_learn", "{}"))
        self.input_names: Sequence[str] | int = learner.get("feature_names") or int(self._parameters["num_feature"])
        self.class_count = max(2, check_limit(int(self._parameters["num_class"]), MAX_CLASSES, "classes"))
        if not self._ensemble["trees"]:
            raise make_unsupported_error("An XGBoost model with no trees", "Fit it for one round or more.")
        check_ensemble(self._ensemble, self._tree_weights)
        if not isinstance(self.input_names, int) and len(self.input_names) != int(self._parameters["num_feature"]):
            raise ValueError("feature_names and num_feature do not match")

    def get_class_labels(self) -> Sequence[Label]:
        """Return the labels of an XGBClassifier that had a label encoder, and otherwise the class indices."""
        if "_le" not in self._estimator_state:
            return range(self.class_count)
        labels = [to_python_label(label) for label in self._estimator_state["_le"]["classes_"]]
        if len(labels) != self.class_count:
            raise ValueError(f"its label encoder has {len(labels)} labels for {self.class_count} classes")
        return labels

    def resolve_missing_code(self, requested: float | None) -> float:
        """Return the number that stands for a missing value: the saved one, else `requested`, else NaN."""
        saved = self._estimator_state.get("missing")
        if saved is None or math.isnan(saved):
            return math.nan if requested is None else requested
        if requested is not None and requested != saved:
            raise ConjoinError(f"The model was saved with missing={saved:g}, not {requested:g}. Omit that option.")
        return saved

    @property
    def is_saved_by_classifier(self) -> bool:
        return "scikit_learn" in self._attributes

    @cached_property
    def _split_codes(self) -> dict[int, set[int]]:
        """For each column index, the category codes that any split lists."""
        codes = defaultdict(set)
        for tree in self._ensemble["trees"]:
            for node, node_codes in _parse_category_sets(tree).items():
                codes[tree["split_indices"][node]].update(node_codes)
        return codes

    @cached_property
    def _numeric_split_columns(self) -> set[int]:
        """The indices of the columns that any split compares with a threshold."""
        indices = set()
        for tree in self._ensemble["trees"]:
            is_numeric = np.array(tree["left_children"]) >= 0
            is_numeric[list(tree.get("categories_nodes", ()))] = False
            indices.update(np.array(tree["split_indices"])[is_numeric].tolist())
        return indices

    def read_outputs(
        self, columns: Sequence[Column], builder: ModelBuilder, stops_early: bool, missing_code: float
    ) -> ClassifierOutputs:
        """Add the trees over `columns` to `builder`, and return the classifier's outputs.

        Args:
            stops_early: Ignore the trees after the best iteration, as XGBClassifier does and Booster does not.
            missing_code: The number that stands for a missing value.
        """
        builder.single_precision = True
        if self._positive_weight != 1:
            builder.reweighted_by.append("scale_pos_weight")
        columns = [self._prepare_column(index, column, builder, missing_code) for index, column in enumerate(columns)]
        group_count = max(1, int(self._parameters["num_class"]))
        base_margins = self._compute_base_margins(group_count)
        names = make_score_names(builder.options.classes or self.get_class_labels(), group_count)
        terms_by_group: list[list[Ref]] = [[] for _ in range(group_count)]
        for tree_index, stored_tree in enumerate(self._select_trees(stops_early, builder)):
            weight = self._tree_weights[tree_index] if self._tree_weights else 1.0
            tree = _convert_tree(stored_tree, columns, weight)
            if tree.outputs.shape[1] > 1:
                name = builder.add_value(f"tree {tree_index + 1}", tree).value
                for group, terms in enumerate(terms_by_group):
                    terms.append(Ref(name, group))
                continue
            group = self._ensemble["tree_info"][tree_index]
            if group < 0:
                raise ValueError(f"tree_info has the negative class index {group}")
            terms = terms_by_group[group]
            suffix = names[group].removeprefix("score")
            terms.append(builder.add_value(f"tree {len(terms) + 1}{suffix}", tree))
        margins = tuple(
            builder.add_value(name, Sum(tuple(terms), offset=base_margin, float32=True))
            for name, terms, base_margin in zip(names, terms_by_group, base_margins.tolist(), strict=True)
        )
        if group_count > 1:
            return replace(builder.add_softmax("XGBoost", margins), margins=None)
        (margin,) = margins
        if self.objective == "binary:hinge":
            return ClassifierOutputs("XGBoost", Cut(margin))
        bound = find_last_float(lambda value: float(_compute_sigmoid(value)) <= 0.5)
        outputs = builder.add_logistic("XGBoost", margin)
        return replace(outputs, choice=Cut(margin, bound), link=(margin, _compute_sigmoid), margins=None)

    def _compute_base_margins(self, group_count: int) -> NDArray[np.float32]:
        base_scores = np.broadcast_to(np.array(json.loads(self._parameters["base_score"]), np.float32), group_count)
        if self.objective != "binary:logistic":
            return base_scores
        probability = base_scores[0]
        if self._version >= (3, 2):
            probability = np.clip(probability, _BASE_SCORE_MARGIN, 1 - _BASE_SCORE_MARGIN)
        return np.array([-math.log(1 / probability - 1)], np.float32)

    def _select_trees(self, stops_early: bool, builder: ModelBuilder) -> list[dict[str, Any]]:
        """Return the trees that predictions use. If `stops_early` affects that, add a note to `builder`."""
        trees = self._ensemble["trees"]
        if "best_iteration" not in self._attributes:
            return trees
        round_count = int(self._attributes["best_iteration"]) + 1
        if "iteration_indptr" in self._ensemble:
            tree_count = self._ensemble["iteration_indptr"][round_count]
        else:
            # Before version 1.6, only XGBClassifier saved `num_parallel_tree`.
            parameters = self._estimator_state | self._ensemble["gbtree_model_param"]
            group_count = max(1, int(self._parameters["num_class"]))
            tree_count = round_count * group_count * int(parameters.get("num_parallel_tree") or 1)
        if tree_count >= len(trees):
            return trees
        if stops_early:
            builder.notes.append(f"It stops at its best round, {round_count}, as XGBClassifier does.")
            return trees[:tree_count]
        builder.notes.append(f"It uses every round, as Booster.predict does, though its best was round {round_count}.")
        return trees

    def _prepare_column(self, index: int, column: Column, builder: ModelBuilder, missing_code: float) -> Column:
        """Return `column`, at `index`, after XGBoost's encoding of categories and of `missing_code`."""
        feature_type = self._feature_types[index] if self._feature_types else "float"
        if index in self._split_codes:
            feature_type = "c"
        labels = self._read_labels(index, column, builder) if feature_type == "c" else None
        if labels is not None:
            return _encode_labels(column, labels, builder, missing_code)
        if column.step is None and feature_type in ("i", "int"):
            categories = (False, True) if feature_type == "i" else ()
            builder.inputs.declared[column.feature] = Feature(column.feature, "integer", categories)
        if not math.isnan(missing_code):
            column = column.append_step(Replace(_find_float32_preimage(missing_code), math.nan))
        if column.sparse:
            column = column.append_step(Replace(0.0, math.nan))
        if feature_type != "c":
            return column
        if index in self._numeric_split_columns:
            raise make_unsupported_error(
                f"An XGBoost model that splits {column.feature!r} both as a number and as a category"
            )
        codes = sorted(self._split_codes.get(index, ()))
        if codes:
            builder.inputs.require_integer_codes(column)
        return column.recode_categories(codes, codes, unseen_value=-1.0)

    def _read_labels(self, index: int, column: Column, builder: ModelBuilder) -> list[Label] | None:
        """Return the labels of `column`, at `index`, in code order. None if the user passes the codes themselves."""
        encodings = self._ensemble.get("cats", {}).get("enc")
        encoding = encodings[index] if encodings else {}
        offsets = list(encoding.get("offsets", ()))
        values = encoding.get("utf8_bytes", encoding.get("values", ()))  # Version 3.5 renamed the key for text.
        if len(offsets) < 2 and not len(values):
            if column.step or not builder.inputs.has_names:
                return None
            return self._find_user_labels(column.feature, builder)
        if "offsets" not in encoding:
            if encoding["type"] not in _CATEGORY_DTYPES:
                raise make_unsupported_error(
                    f"The categories of {column.feature!r}, which have XGBoost's type {encoding['type']},"
                )
            return np.array(values, np.int64).astype(_CATEGORY_DTYPES[encoding["type"]]).tolist()
        text = bytes(byte % 256 for byte in values)
        if text.isascii() or self._version >= (3, 4):
            return [text[start:end].decode() for start, end in pairwise(offsets)]
        # Earlier versions count characters but store bytes, which truncates and shifts labels that are not ASCII.
        series = builder.inputs.get_data_column(column.feature)
        labels = [] if series is None else list(series.astype("category").cat.categories)
        if "".join(map(str, labels)).encode().startswith(text) and len(labels) == len(offsets) - 1:
            return labels
        raise ConjoinError(
            f"This version of XGBoost corrupted the categories of {column.feature!r}, which are not all ASCII. "
            "Pass the training rows as `data`, so that they can be read from there."
        )

    def _find_user_labels(self, name: str, builder: ModelBuilder) -> list[Label] | None:
        """Return the labels of the feature `name` from the dictionary or the data. XGBoost saves them since 3.1."""
        dictionary = get_frame_dictionary(builder.options.data, builder.options.dictionary)
        if declared_labels := dictionary.get_column(name).categories:
            return list(declared_labels)
        labels = get_pandas_categories(builder.inputs.get_data_column(name))
        if labels is not None or "cats" in self._ensemble:
            return labels
        raise ConjoinError(
            f"This version of XGBoost did not save the categories of {name!r}. List them in a data dictionary, in the "
            "order that they had in pandas, or pass the training frame with its category dtypes as `data`."
        )


def _encode_labels(column: Column, labels: list[Label], builder: ModelBuilder, missing_code: float) -> Column:
    """Return the indices of `column` in `labels`, and record in `builder` that XGBoost rejects any other label."""
    if missing_code in range(len(labels)):
        raise make_unsupported_error(
            f"An XGBoost model with missing={missing_code:g}, which is also a category code of {column.feature!r},",
            "Fit it with missing=nan.",
        )
    builder.inputs.pandas_categories[column.feature] = labels
    encoded = column.append_step(Encode(tuple(labels)))
    builder.guards.append(encoded.append_step(Lookup(np.array([len(labels)]), np.array([np.nan]))))
    return column.recode_categories(labels, range(len(labels)))


def _find_float32_preimage(value: float) -> tuple[float, float]:
    """Return the inclusive range of float64 numbers that equal `value` after a cast to float32."""
    rounded = np.array([value], np.float32)
    previous_bound = invert_float32_cast(np.nextafter(rounded, -np.inf))[0]
    return get_next_float(previous_bound), invert_float32_cast(rounded)[0]


def _compute_sigmoid(margin: float) -> np.float32:
    """Return the logistic function of `margin` with XGBoost's float32 rounding."""
    with np.errstate(over="ignore"):
        exponent = min(-float(np.float32(margin)), 88.7)
    return 1 / (1 + np.float32(math.exp(exponent)))


def _parse_category_sets(tree: dict[str, Any]) -> dict[int, list[int]]:
    """Return the codes that go right at each categorical split of `tree`, by node index."""
    nodes = tree.get("categories_nodes", ())
    starts = tree.get("categories_segments", ())
    sizes = tree.get("categories_sizes", ())
    return {
        node: list(tree["categories"][start : start + size])
        for node, start, size in zip(nodes, starts, sizes, strict=True)
    }


def _convert_tree(tree: dict[str, Any], columns: Sequence[Column], weight: float) -> SourceTree:
    """Return the stored `tree` over `columns`, with its leaves multiplied by `weight`."""
    split_types = tree.get("split_type", ())
    if unknown_types := set(split_types) - {0, 1}:
        raise make_unsupported_error(f"An XGBoost tree with splits of the kind {unknown_types.pop()}")
    left_children = np.array(tree["left_children"], np.intp)
    right_children = np.array(tree["right_children"], np.intp)
    missing_goes_left = np.array(tree["default_left"], bool)
    node_values = np.array(tree["split_conditions"], np.float32)  # A split's threshold, or a leaf's output.
    leaf_width = int(tree["tree_param"].get("size_leaf_vector", 1))
    if leaf_width <= 1:
        outputs = node_values[:, None]
    elif "leaf_weights" in tree:
        leaf_indices = np.where(left_children < 0, right_children, 0)
        outputs = np.array(tree["leaf_weights"], np.float32).reshape(-1, leaf_width)[leaf_indices]
    else:
        outputs = np.array(tree["base_weights"], np.float32).reshape(-1, leaf_width)

    category_sets = {node: codes for node, codes in _parse_category_sets(tree).items() if left_children[node] >= 0}
    categorical_nodes = [node for node in np.flatnonzero(split_types).tolist() if left_children[node] >= 0]
    if category_sets.keys() != set(categorical_nodes):
        raise ValueError("a tree's split_type and categories_nodes do not match")
    # XGBoost sends the listed categories right, and SourceTree sends them left.
    previous_left = left_children[categorical_nodes]
    left_children[categorical_nodes] = right_children[categorical_nodes]
    right_children[categorical_nodes] = previous_left
    missing_goes_left[categorical_nodes] ^= True
    return SourceTree(
        columns,
        left_children,
        right_children,
        column_indices=np.array(tree["split_indices"], np.intp),
        bounds=invert_float32_cast(np.nextafter(node_values, -np.inf)),
        missing_goes_left=missing_goes_left,
        outputs=(outputs * np.float32(weight)).astype(np.float64),
        left_codes=category_sets,
    )
