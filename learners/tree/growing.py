"""Growing a tree by information gain, and pruning it by description length."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...rules import Condition, Model, Tree
from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import MIN_PEOPLE
from ..design_effects import compute_split_design_effect
from ..parameters import check_limit, check_number
from ..person_sets import get_kernel_groups
from ..thresholds import round_probabilities
from ..training import TrainingData
from .binning import Binning
from .splitting import split_node

_MAX_DEPTH = 60
_PRIOR_ROW_COUNT = 4


def grow_tree(
    training: TrainingData,
    method: str = "decision tree",
    *,
    max_depth: int | None = None,
    max_conditions: int | None = None,
    pruning: float = 0.5,
    row_probabilities: FloatArray | None = None,
    strata: IntArray | None = None,
) -> Model:
    """Return a pruned tree for `training`, described as `method`. `TreeRulesClassifier` documents the limits.

    If `row_probabilities` has class probabilities for each row, a leaf predicts their mean. With it, `strata` may
    give a non-negative code for each row, which the splits then separate instead of the labels.
    """
    depth_limit = min(check_limit("max_depth", max_depth), _MAX_DEPTH)
    condition_limit = check_limit("max_conditions", max_conditions)
    check_number("pruning", pruning, Real, 0)
    binning = Binning(training)
    nodes = _grow_nodes(training, strata, binning, depth_limit, pruning)
    while _prune_nodes(nodes, pruning) > condition_limit:
        pruning = pruning * 1.1 + 0.01
    tree = _build_tree(nodes[0], binning, training, row_probabilities)
    return training.build_probability_model("tree", tree, method)


class _Split(NamedTuple):
    feature_index: int
    passing: BoolArray
    row_counts: FloatArray
    """The node's rows in each bin of the feature."""
    gain: float
    """The decrease in entropy, divided by the design effect."""
    description_length: float
    """In nats."""


@dataclass(slots=True)
class _Node:
    rows: IntArray
    depth: int
    class_weights: list[float]
    entropy: float
    """In nats, summed over `rows`."""
    children: tuple[_Node, ...] = ()
    split: _Split | None = None
    net_gain: float = 0.0
    """The gains in the subtree, minus their penalties."""
    condition_count: int = 0


def _create_node(rows: IntArray, depth: int, class_weights: NDArray[Any]) -> _Node:
    weights = class_weights.tolist()
    total = sum(weights)
    entropy = -sum(weight * math.log(weight / total) for weight in weights if weight)
    return _Node(rows, depth, weights, entropy)


def _grow_nodes(
    training: TrainingData, strata: IntArray | None, binning: Binning, max_depth: float, pruning: float
) -> list[_Node]:
    """Return the nodes of the unpruned tree, each before its children."""
    labels = training.labels if strata is None else strata
    weights = training.weights / training.weights.mean()
    class_count = max(len(training.target.categories), int(labels.max()) + 1)
    feature_count = len(training.features)
    run_split = split_node.select_implementation(40 * len(labels) * feature_count)
    groups = get_kernel_groups(training.groups)

    nodes = [_create_node(np.arange(len(labels)), 0, np.bincount(labels, weights, class_count))]
    feature_nats = math.log(4 * max(feature_count, 1))
    for parent in nodes:
        rows = parent.rows
        if len(rows) < 2 * MIN_PEOPLE or parent.depth >= max_depth or parent.entropy <= pruning * feature_nats:
            continue
        feature_index, yes_count, condition_nats, passing, histogram = run_split(
            rows, binning.bins, labels, weights, binning.starts, binning.unordered, class_count, groups
        )
        if feature_index < 0:
            continue
        yes = _create_node(rows[:yes_count], parent.depth + 1, passing @ histogram[:, :-1])
        no = _create_node(rows[yes_count:], parent.depth + 1, ~passing @ histogram[:, :-1])
        design_effect = 1.0
        if training.groups is not None:
            design_effect = compute_split_design_effect(np.arange(len(rows)) < yes_count, labels[rows], groups[rows])
        gain = (parent.entropy - yes.entropy - no.entropy) / design_effect
        parameter_count = class_count - parent.class_weights.count(0.0) - 1
        parameter_nats = parameter_count / 2 * math.log(len(rows))
        description_length = feature_nats + condition_nats + parameter_nats
        parent.split = _Split(feature_index, passing, histogram[:, -1].copy(), gain, description_length)
        parent.children = (yes, no)
        nodes += parent.children
    return nodes


def _prune_nodes(nodes: list[_Node], pruning: float) -> int:
    """Remove the subtrees of `nodes` without a net gain, and return the condition count of all remaining paths."""
    for node in reversed(nodes):
        node.net_gain = 0.0
        node.condition_count = node.depth
        if not node.children or node.split is None:
            continue
        yes, no = node.children
        net_gain = node.split.gain - pruning * node.split.description_length + yes.net_gain + no.net_gain
        if net_gain > 1e-9:
            node.net_gain = net_gain
            node.condition_count = yes.condition_count + no.condition_count
        else:
            node.children = ()
    return nodes[0].condition_count


def _build_tree(root: _Node, binning: Binning, training: TrainingData, row_probabilities: FloatArray | None) -> Tree:
    """Return the subtree of `root` as a model value."""
    conditions: list[Condition] = []
    yes_children: list[int] = []
    no_children: list[int] = []
    leaves = []
    leaf_counts = []

    def add_node(node: _Node, prior: list[float]) -> int:
        probabilities = _smooth_probabilities(node, prior)
        if not node.children or node.split is None:
            if row_probabilities is None:
                leaves.append(tuple(probabilities))
            else:
                leaves.append(round_probabilities(row_probabilities[node.rows].mean(axis=0)))
            counts = np.bincount(training.labels[node.rows], minlength=len(training.target.categories))
            leaf_counts.append(tuple(counts.tolist()))
            return ~(len(leaves) - 1)
        index = len(conditions)
        conditions.append(binning.build_condition(node.split.feature_index, node.split.passing, node.split.row_counts))
        yes_children.append(0)
        no_children.append(0)
        yes_children[index] = add_node(node.children[0], probabilities)
        no_children[index] = add_node(node.children[1], probabilities)
        return index

    add_node(root, _normalize_weights(root.class_weights))
    return Tree(tuple(conditions), tuple(yes_children), tuple(no_children), tuple(leaves), tuple(leaf_counts))


def _smooth_probabilities(node: _Node, prior: list[float]) -> list[float]:
    """Return the class probabilities of `node`, shrunk toward `prior` without changing the majority class."""
    # For a few classes, lists are several times as fast as arrays.
    total = sum(node.class_weights)
    counts = [len(node.rows) * weight / total for weight in node.class_weights]
    smoothed = [count + _PRIOR_ROW_COUNT * probability for count, probability in zip(counts, prior, strict=True)]
    if counts[smoothed.index(max(smoothed))] < max(counts):
        smoothed = [count + probability for count, probability in zip(counts, prior, strict=True)]
    return _normalize_weights(smoothed)


def _normalize_weights(weights: list[float]) -> list[float]:
    total = sum(weights)
    return [weight / total for weight in weights]
