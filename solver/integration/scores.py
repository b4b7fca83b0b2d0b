"""A source's class scores, on a scale where they can be added to those of other sources."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...rules import Clause, Cut, Decision, Function, Label, Ref, RuleSet, Tree, Value
from ...rules.analysis.linear import get_linear_form
from ...rules.common.arrays import FloatArray
from ...rules.ir.lowering import choose_classes
from ...rules.values import build_output_table, flatten_clauses, get_outputs

type Values = Mapping[str, Value]

LEAF_SHRINKAGE = 10.0
"""A leaf's probabilities are shrunk toward its parent's by this many pseudo-rows, divided by the class count."""
MIN_PRIOR_RATIO = 0.02
"""The lower limit of a rule's probability for a class, as a proportion of that class's prior."""
SVM_SCALE = 1.5
"""The log-odds that a margin of 1 represents."""
PROBABILITY_SCALE = 2.5
"""Over most of their range, log-odds are about this multiple of the difference of two probabilities."""


class AffineScores(NamedTuple):
    """Class scores that equal `matrix @ inputs + offset`.

    If `inputs` is a tree or a rule set, the rule that applies selects a column of `matrix`. A NaN column abstains.
    """

    inputs: tuple[Ref, ...] | Tree | RuleSet
    matrix: FloatArray
    offset: FloatArray

    def apply_matrix(self, weights: FloatArray, offset: FloatArray | float = 0.0) -> AffineScores:
        """Return the scores `weights @ self + offset`."""
        return AffineScores(self.inputs, weights @ self.matrix, weights @ self.offset + offset)


def extract_log_odds(values: Values, decision: Decision, prior: FloatArray) -> AffineScores:
    """Return each class's log-probability under `decision`, up to a constant. Rules are shrunk toward `prior`."""
    class_count = len(decision.classes)
    table = _get_rule_table(values, decision)
    if table is not None:
        probabilities = _get_rule_probabilities(table, decision)
        counts = get_rule_counts(table)
        if decision.probabilities and counts is not None:
            probabilities = _shrink_probabilities(table, probabilities, counts.sum(axis=1), prior)
        log_probabilities = np.log(np.maximum(probabilities, MIN_PRIOR_RATIO * prior))
        return AffineScores(table, log_probabilities.T, np.zeros(class_count))
    if margins := extract_link_margins(values, decision):
        return margins
    if decision.probabilities is None and (margins := extract_linear_margins(values, decision)):
        return margins.apply_matrix(SVM_SCALE * np.eye(class_count))
    scale = PROBABILITY_SCALE + np.log(max(class_count - 1, 1))
    return extract_probabilities(values, decision).apply_matrix(scale * np.eye(class_count))


def extract_probabilities(values: Values, decision: Decision) -> AffineScores:
    """Return the probabilities of `decision`. If it has none, the predicted class gets 1."""
    class_count = len(decision.classes)
    offset = np.zeros(class_count)
    table = _get_rule_table(values, decision)
    if table is not None:
        return AffineScores(table, _get_rule_probabilities(table, decision).T, offset)
    if decision.probabilities:
        return AffineScores(decision.probabilities, np.eye(class_count), offset)
    votes = tuple(Clause(decision.get_class_conditions(index), (1.0,)) for index in range(class_count))
    return AffineScores(RuleSet(votes, ordered=False), np.eye(class_count), offset)


def extract_link_margins(values: Values, decision: Decision) -> AffineScores | None:
    """Return the arguments of the logistic or softmax that gives the probabilities of `decision`, if one does."""
    refs = decision.probabilities or ()
    for class_index, ref in enumerate(refs):
        link = values[ref.value]
        if not isinstance(link, Function):
            continue
        if link.operation == "logistic" and len(refs) == 2:
            return AffineScores(link.arguments, np.eye(2)[:, [class_index]], np.zeros(2))
        if link.operation == "softmax" and all(other.value == ref.value for other in refs):
            margins = tuple(link.arguments[other.column] for other in refs)
            return AffineScores(margins, np.eye(len(refs)), np.zeros(len(refs)))
    return None


def extract_linear_margins(values: Values, decision: Decision) -> AffineScores | None:
    """Return the scores that `decision` compares, if they are linear forms."""
    if any(get_linear_form(values, score) is None for score in decision.scores):
        return None
    if isinstance(decision.choice, Cut):
        upper_class = np.eye(2)[decision.choice.above]
        return AffineScores(decision.scores, upper_class[:, None], -decision.choice.bound * upper_class)
    class_count = len(decision.classes)
    return AffineScores(decision.scores, np.eye(class_count), np.zeros(class_count))


def build_class_mapping(source_classes: Sequence[Label], classes: Sequence[Label]) -> FloatArray:
    """Return the 0/1 matrix that maps a vector over `source_classes` to one over `classes`."""
    return np.array([[label == source_label for source_label in source_classes] for label in classes], np.float64)


def get_class_counts(values: Values, decision: Decision, *, weighted: bool = False) -> FloatArray | None:
    """Return the training rows of each class of `decision`, if known. With `weighted`, as the learner weighted them."""
    totals = np.zeros(len(decision.classes))
    for site in decision.sites:
        counts = np.array(site.class_counts, np.float64)
        if weighted and site.shares:
            counts = counts.sum() * np.array(site.shares)
        totals += build_class_mapping(site.classes, decision.classes) @ counts
    if totals.any():
        if weighted and decision.implied_prior and len(decision.implied_prior) == len(totals):
            return totals.sum() * np.array(decision.implied_prior)
        return totals
    table = _get_rule_table(values, decision)
    rule_counts = None if table is None else get_rule_counts(table)
    if rule_counts is None or rule_counts.shape[1] != len(decision.classes):
        return None
    return rule_counts.sum(axis=0)


def get_rule_counts(table: Tree | RuleSet) -> FloatArray | None:
    """Return the training rows of `table` with a row for each rule and a column for each class, if it has them."""
    counts = table.counts if isinstance(table, Tree) else [clause.counts for clause in flatten_clauses(table.clauses)]
    if not counts or not all(counts):
        return None
    matrix = np.array(counts, np.float64)
    return matrix if matrix.any() else None


def _get_rule_table(values: Values, decision: Decision) -> Tree | RuleSet | None:
    """Return the one tree or rule set that gives all outputs of `decision`, if there is one."""
    refs = decision.probabilities or decision.scores
    value = values[refs[0].value]
    if isinstance(value, Tree | RuleSet) and all(ref.value == refs[0].value for ref in refs):
        return value
    return None


def _get_rule_probabilities(table: Tree | RuleSet, decision: Decision) -> FloatArray:
    """Return each rule's class probabilities, or its one-hot class if `decision` has none. NaN abstains."""
    outputs = build_output_table(get_outputs(table))
    if decision.probabilities:
        return outputs[:, [ref.column for ref in decision.probabilities]]
    scores = outputs[:, [ref.column for ref in decision.scores]]
    class_indices = choose_classes(decision.choice, scores)[:, None]
    return np.where(np.isnan(class_indices), np.nan, class_indices == np.arange(len(decision.classes)))


def _shrink_probabilities(
    table: Tree | RuleSet, probabilities: FloatArray, row_counts: FloatArray, prior: FloatArray
) -> FloatArray:
    """Shrink each rule's `probabilities` toward those of its parent split, and the root's toward `prior`."""
    split_count = len(table.tests) if isinstance(table, Tree) else 0
    parents = [-1] * (split_count + len(probabilities))
    node_rows = np.append(np.zeros(split_count), np.where(np.isnan(probabilities[:, 0]), 0, row_counts))
    totals = np.vstack([np.zeros((split_count, len(prior))), np.nan_to_num(probabilities)]) * node_rows[:, None]
    if isinstance(table, Tree):
        for split in reversed(range(split_count)):
            for child in (table.yes[split], table.no[split]):
                node = child if child >= 0 else split_count + ~child
                parents[node] = split
                totals[split] += totals[node]
                node_rows[split] += node_rows[node]
    strength = LEAF_SHRINKAGE / len(prior)
    for node, parent in enumerate(parents):
        parent_probabilities = prior if parent < 0 else totals[parent]
        totals[node] = (totals[node] + strength * parent_probabilities) / (node_rows[node] + strength)
    return np.where(np.isnan(probabilities), np.nan, totals[split_count:])
