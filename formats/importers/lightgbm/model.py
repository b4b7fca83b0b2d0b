"""LightGBM's text format, as its files and objects store it."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ....rules import Cut, Feature, Function, Label, Largest, Ref, Sum
from ....rules.common.floats import compute_logistic, find_last_float, get_previous_float
from ....rules.validation import MAX_CLASSES, check_limit
from ..core.builder import ClassifierOutputs, ModelBuilder, make_score_names
from ..core.columns import Column, Replace, get_pandas_categories, to_python_label
from ..core.options import ImportOptions, make_unsupported_error
from ..core.trees import SourceTree, list_set_bits
from .categories import ColumnInfo, assign_labels, parse_codes, parse_range
from .schema import check_footer, check_keys, parse_objective

_ZERO_THRESHOLD = float(np.float32(1e-35))
"""LightGBM treats every number up to this magnitude as 0."""
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING_IS_MISSING, _ZERO_IS_MISSING, _NAN_IS_MISSING = 0, 1, 2


class LightGBMModel:
    """A model parsed from its saved `text`."""

    def __init__(self, text: str) -> None:
        lines = text.lstrip().replace("\r\n", "\n").replace("\r", "\n").split("\n")
        text = "\n".join(line.rstrip(" \t") for line in lines)
        body, terminator, footer = text.partition("\nend of trees")
        if not terminator:
            raise ValueError("it is truncated before 'end of trees'")
        self._header, *self._trees = map(_parse_fields, re.split(r"\nTree=\d+\n", body))
        self.objective, self._sigmoid_slope = parse_objective(self._header)
        check_keys(self._header, self._trees)
        self._feature_infos = self._header["feature_infos"].split(" ")
        self._categorical_columns = {
            index for index, info in enumerate(self._feature_infos) if info != "none" and info[0] != "["
        }
        if parameter := re.search(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE):
            self._categorical_columns.update(map(int, parameter[1].split(",")))
        parameters = dict(re.findall(r"^\[(is_unbalance|scale_pos_weight): ([\d.e+-]+)\]$", footer, re.MULTILINE))
        defaults = {} if self.objective == "multiclass" else {"is_unbalance": 0, "scale_pos_weight": 1}
        self._reweighted_by = [name for name, value in defaults.items() if float(parameters.get(name, value)) != value]
        stored_labels = re.findall(r"^pandas_categorical:(.*)$", footer, re.MULTILINE)
        if not stored_labels and "end of parameters" not in footer:
            raise ValueError("it is truncated after 'end of trees'")
        check_footer(footer)
        self._label_lists: list[list[Label]] | None = json.loads(stored_labels[-1]) if stored_labels else None
        """None unless the model was trained on a pandas frame."""
        self._group_count = check_limit(int(self._header["num_class"]), MAX_CLASSES, "classes")
        self.class_count = max(2, self._group_count)
        self._check_counts()

    def _check_counts(self) -> None:
        tree_count = len(self._trees)
        if self._group_count != int(self._header["num_tree_per_iteration"]) or tree_count % self._group_count:
            raise ValueError(f"its {tree_count} trees do not match num_class and num_tree_per_iteration")
        tree_sizes = self._header.get("tree_sizes", "").split()
        if tree_sizes and len(tree_sizes) != tree_count:
            raise ValueError(f"it has {tree_count} trees, but tree_sizes lists {len(tree_sizes)}")
        if len(self._feature_infos) != len(self._header["feature_names"].split(" ")):
            raise ValueError("feature_infos and feature_names differ in length")

    def get_input_names(self, options: ImportOptions) -> Sequence[str] | int:
        """Return the column names, or their count. LightGBM saves "x y" as "x_y"; `options.data` restores that."""
        names = self._header["feature_names"].split(" ")
        indices = range(len(names))
        is_numbered = names == [str(index) for index in indices] and not self._label_lists
        if is_numbered or names == [f"Column_{index}" for index in indices]:
            return len(names)
        data_names = [] if options.frame is None else [str(name) for name in options.frame]
        original_names = {name.replace(" ", "_"): name for name in data_names}
        return [name if name in data_names else original_names.get(name, name) for name in names]

    def read_outputs(self, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
        """Add the trees over `columns` to `builder`, and return the classifier's outputs."""
        builder.reweighted_by += self._reweighted_by
        builder.inputs.sparse = False  # LightGBM reads a sparse zero as 0, so verification can use dense rows.
        columns = self._prepare_columns(columns, builder)
        if any(_ZERO_IS_MISSING in _parse_array(tree, "decision_type", np.intp) >> 2 for tree in self._trees):
            zero_to_missing = Replace((-_ZERO_THRESHOLD, _ZERO_THRESHOLD), math.nan)
            columns += [
                column if index in self._categorical_columns else column.append_step(zero_to_missing)
                for index, column in enumerate(columns)
            ]
        group_count = self._group_count
        divisor = len(self._trees) / group_count if "average_output" in self._header else 1.0
        margins: list[Ref] = []
        for group, name in enumerate(make_score_names(builder.options.classes or range(self.class_count), group_count)):
            suffix = name.removeprefix("score")
            terms = []
            for number, stored_tree in enumerate(self._trees[group::group_count], 1):
                tree = _convert_tree(stored_tree, columns, len(self._feature_infos))
                terms.append(builder.add_value(f"tree {number}{suffix}", tree))
            margins.append(builder.add_value(name, Sum(tuple(terms), divisor=divisor)))
        if self.objective == "multiclass":
            return builder.add_softmax("LightGBM", tuple(margins))
        slope = self._sigmoid_slope
        if group_count > 1:
            logits = [builder.add_value("log-odds", Sum((margin,), (slope,))) for margin in margins]
            probabilities = tuple(builder.add_value("probability", Function("logistic", (logit,))) for logit in logits)
            return ClassifierOutputs("LightGBM", Largest(tuple(margins)), probabilities, tuple(margins))
        bound = find_last_float(lambda margin: compute_logistic(slope * margin) <= 0.5)
        return replace(builder.add_logistic("LightGBM", margins[0], slope), choice=Cut(margins[0], bound))

    @cached_property
    def _split_codes(self) -> dict[int, set[int]]:
        """For each column index, the category codes that any split lists."""
        codes = defaultdict(set)
        for tree in self._trees:
            column_indices = tree.get("split_feature", "").split()
            for node, node_codes in _parse_category_sets(tree).items():
                codes[int(column_indices[node])].update(node_codes)
        return dict(codes)

    @cached_property
    def _numeric_split_columns(self) -> set[int]:
        """The indices of the columns that any split compares with a threshold."""
        indices = set()
        for tree in self._trees:
            is_numeric = _parse_array(tree, "decision_type", np.intp) & _CATEGORICAL == 0
            indices.update(_parse_array(tree, "split_feature", np.intp)[is_numeric].tolist())
        return indices

    def _prepare_columns(self, columns: Sequence[Column], builder: ModelBuilder) -> list[Column]:
        """Return `columns` after LightGBM's encoding of categories."""
        inputs = builder.inputs
        labels_by_index = self._find_labels(columns, builder)
        prepared_columns = []
        for index, column in enumerate(columns):
            name = column.feature
            if column.step is None and "_" in name and inputs.data is None and inputs.has_names:
                inputs.declared.setdefault(name, Feature(name, aliases=(name.replace("_", " "),)))
            if index in labels_by_index:
                labels = [to_python_label(label) for label in labels_by_index[index]]
                inputs.pandas_categories[name] = labels
                column = column.recode_categories(labels, range(len(labels)))
            elif index in self._categorical_columns or index in self._split_codes:
                column = self._read_code_column(index, column, builder)
            prepared_columns.append(column)
        return prepared_columns

    def _read_code_column(self, index: int, column: Column, builder: ModelBuilder) -> Column:
        """Return `column`, at `index`, for a categorical column that the user gives as integer codes."""
        if index in self._numeric_split_columns:
            raise make_unsupported_error(
                f"A LightGBM model that splits {column.feature!r} both as a number and as a category"
            )
        if index in self._split_codes:
            builder.inputs.require_integer_codes(column)
        # After continued training, `feature_infos` has only the codes of the last data set.
        codes = sorted({*parse_codes(self._feature_infos[index]), *self._split_codes.get(index, ())})
        return column.recode_categories(codes, codes)

    def _find_labels(self, columns: Sequence[Column], builder: ModelBuilder) -> dict[int, Sequence[Label]]:
        """Return the labels, in code order, of each column that LightGBM encodes from pandas's category dtype."""
        data_columns = [None if column.step else builder.inputs.get_data_column(column.feature) for column in columns]
        if self._label_lists is None and builder.inputs.has_names:
            # With no stored labels, Booster.predict takes those of the frame that it is given.
            categories = enumerate(map(get_pandas_categories, data_columns))
            return {index: labels for index, labels in categories if labels is not None}
        if not self._label_lists:
            return {}
        infos = [
            ColumnInfo(index in self._categorical_columns, parse_range(feature_info), data_columns[index])
            for index, feature_info in enumerate(self._feature_infos)
        ]
        label_lists = [list(map(to_python_label, labels)) for labels in self._label_lists]
        return assign_labels(label_lists, infos)


def _parse_fields(block: str) -> dict[str, str]:
    """Return the key=value lines of `block`. A line without "=" has an empty value."""
    fields = {}
    for line in filter(None, block.split("\n")):
        key, _, value = line.partition("=")
        fields[key] = value
    return fields


def _parse_category_sets(tree: dict[str, str]) -> dict[int, list[int]]:
    """Return the codes that go left at each categorical split of `tree`, by node index."""
    nodes = np.flatnonzero(_parse_array(tree, "decision_type", np.intp) & _CATEGORICAL).tolist()
    if not nodes:
        return {}
    set_indices = _parse_array(tree, "threshold", float).astype(np.intp)
    starts = _parse_array(tree, "cat_boundaries", np.intp)
    words = _parse_array(tree, "cat_threshold", np.uint32)
    return {node: list_set_bits(words[starts[set_indices[node]] : starts[set_indices[node] + 1]]) for node in nodes}


def _parse_array(tree: dict[str, str], key: str, dtype: type) -> np.ndarray:
    return np.array(tree.get(key, "").split(), dtype)


def _convert_tree(tree: dict[str, str], columns: Sequence[Column], feature_count: int) -> SourceTree:
    """Return the stored `tree`, with its leaves numbered after its splits.

    Those of `columns` from `feature_count` on repeat the features, with 0 as a missing value.
    """
    leaf_values = _parse_array(tree, "leaf_value", float)
    decision_types = _parse_array(tree, "decision_type", np.intp)
    split_count = len(decision_types)
    if len(leaf_values) != int(tree["num_leaves"]) or split_count != len(leaf_values) - 1:
        raise ValueError("a tree's num_leaves does not match its leaf_value and decision_type")
    bounds = _parse_array(tree, "threshold", float)
    feature_indices = _parse_array(tree, "split_feature", np.intp)
    if np.isnan(bounds).any() or (feature_indices >= feature_count).any():
        raise ValueError("a split has a NaN threshold or a feature index that is out of range")
    missing_types = decision_types >> 2
    is_unknown = (missing_types < 0) | (missing_types > _NAN_IS_MISSING)
    if is_unknown.any():
        raise make_unsupported_error(
            f"A LightGBM split with the unknown decision_type {decision_types[is_unknown][0]}", "Upgrade Conjoin."
        )
    # Without a missing type, LightGBM treats NaN as 0. At a categorical split, NaN always goes right.
    missing_goes_left = np.where(missing_types == _NOTHING_IS_MISSING, bounds >= 0, decision_types & _DEFAULT_LEFT > 0)
    missing_goes_left &= decision_types & _CATEGORICAL == 0
    zero_bounds = np.where(bounds < 0, get_previous_float(-_ZERO_THRESHOLD), _ZERO_THRESHOLD)

    def parse_children(key: str) -> np.ndarray:
        children = _parse_array(tree, key, np.intp)
        node_indices = np.where(children < 0, split_count + ~children, children)
        return np.concatenate([node_indices, np.full(len(leaf_values), -1)])

    return SourceTree(
        columns,
        left_children=parse_children("left_child"),
        right_children=parse_children("right_child"),
        column_indices=feature_indices + feature_count * (missing_types == _ZERO_IS_MISSING),
        bounds=np.where(np.abs(bounds) <= _ZERO_THRESHOLD, zero_bounds, bounds),
        missing_goes_left=missing_goes_left,
        outputs=np.append(np.zeros(split_count), leaf_values)[:, None],
        left_codes=_parse_category_sets(tree),
    )
