"""Single-tree models whose joins have a known number of tuples."""

from conjoin.rules import Decision, Feature, Largest, Model, Threshold, Tree
from conjoin.rules.builder import make_column_refs


def make_tree_model(target, feature, tree):
    """Return a model that predicts the classes 0 and 1 of `target` by `tree`, which tests only `feature`."""
    decision = Decision(Feature(target, "category", (0, 1)), Largest(make_column_refs("tree", 2)))
    return Model((feature,), {"tree": tree}, (decision,))


def make_interval_model(target, feature_name, leaf_count):
    """Return a tree with a threshold at each of 0, 1, 2, ..., whose even `leaf_count` leaves alternate in class."""
    thresholds = tuple(Threshold(feature_name, "<=", float(index)) for index in range(leaf_count - 1))
    yes_children = tuple(~index for index in range(leaf_count - 1))
    no_children = (*range(1, leaf_count - 1), ~(leaf_count - 1))
    leaves = ((1.0, 0.0), (0.0, 1.0)) * (leaf_count // 2)
    return make_tree_model(target, Feature(feature_name), Tree(thresholds, yes_children, no_children, leaves))
