"""A model under construction. Its features are known only at the end, so trees and linear scores are folded last."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....rules import Clause, Cut, Decision, Feature, Function, Label, Largest, Ref, RuleSet, Sum, Value
from ....rules.analysis.decisions import MarginLink, build_threshold_cut
from ....rules.builder import ValueBuilder, make_column_refs
from ....rules.common.arrays import FloatArray
from ....rules.common.floats import compute_logistic
from ....rules.ir.lowering import choose_classes
from .columns import Column
from .folding import Folding
from .inputs import InputSchema
from .linear import LinearScore, fold_linear_score
from .options import ImportOptions, make_unsupported_error
from .trees import SourceTree, fold_trees

type Refs = tuple[Ref, ...]


@dataclass(frozen=True)
class DeferredValue:
    """A value over `columns`, which `build` creates once their features are known."""

    columns: Sequence[Column]
    build: Callable[[Folding], Value]


UnfoldedValue = SourceTree | LinearScore | DeferredValue


@dataclass(frozen=True)
class ForestAccess:
    """Functions that evaluate a source forest's trees individually."""

    preprocess: Callable[[Any], Any]
    """Converts the user's rows to the matrix that `tree_predictors` accept."""
    tree_predictors: Sequence[Callable[[Any], FloatArray]]


@dataclass(frozen=True)
class ClassifierOutputs:
    """The values that one classifier computes, and how it chooses a class from them."""

    method: str
    choice: Largest | Cut
    probabilities: Refs | None = None
    margins: Refs | None = None
    """The decision function: one value for a binary classifier, and otherwise one for each class."""
    link: MarginLink | None = None
    threshold: float | None = None
    forest: ForestAccess | None = None


class ModelBuilder(ValueBuilder[UnfoldedValue]):
    """Collects the values of an imported model. `input_names` is a count if the source's columns have no names."""

    def __init__(self, input_names: Sequence[str] | int, options: ImportOptions) -> None:
        super().__init__()
        self.options = options
        self.inputs = InputSchema(input_names, options)
        self.guards: list[Column] = []
        """The source raises on a row for which one of these columns is NaN."""
        self.notes: list[str] = []
        self.reweighted_by: list[str] = []
        """The source's options that reweighted the classes, unless a later step calibrated the result."""
        self.single_precision = False
        self.missing_markers: dict[str, float | None] = {}
        """For each feature, the source's missing value: NaN or None. `fold_values` sets it."""

    def add_constant(self, number: float) -> Ref:
        return self.add_value(f"the number {number:g}", Sum((), offset=float(number)))

    def add_negation(self, score: Ref) -> Ref:
        return self.add_value(f"minus {score.value}", Sum((score,), (-1.0,)))

    def add_logistic(self, method: str, margin: Ref, slope: float = 1.0) -> ClassifierOutputs:
        """Add a binary classifier whose second class has the log-odds `slope * margin`, and is predicted above 0."""
        log_odds = margin if slope == 1 else self.add_value("log-odds", Sum((margin,), (slope,)))
        probability = self.add_value("probability", Function("logistic", (log_odds,)))
        probabilities = self.add_binary_probabilities(probability)
        link = (margin, lambda score: compute_logistic(slope * score))
        return ClassifierOutputs(method, Cut(margin), probabilities, (margin,), link)

    def add_softmax(self, method: str, margins: Refs, slope: float = 1.0) -> ClassifierOutputs:
        """Add a classifier whose probabilities are the softmax of `slope * margins`."""
        logits = margins
        if slope != 1:
            logits = tuple(self.add_value("scaled score", Sum((margin,), (slope,))) for margin in margins)
        softmax = self.add_value("probability", Function("softmax", logits))
        return ClassifierOutputs(method, Largest(margins), make_column_refs(softmax.value, len(margins)), margins)

    def add_binary_probabilities(self, probability: Ref) -> Refs:
        """Return the probabilities of two classes, given the `probability` of the second."""
        complement = self.add_value(f"1 - {probability.value}", Sum((probability,), (-1.0,), 1.0))
        return complement, probability

    def add_normalized(self, scores: Sequence[Ref], default: float) -> Refs:
        """Return each of `scores` divided by their sum, or `default` where that sum is 0."""
        total = self.add_value("total", Sum(tuple(scores)))
        fallback = self.add_constant(default)
        quotients = [self.add_value("share", Function("quotient", (score, total))) for score in scores]
        return tuple(
            self.add_value("probability", Function("coalesce", (quotient, fallback))) for quotient in quotients
        )

    def add_clipped(self, score: Ref, low: float, high: float) -> Ref:
        """Return `score` clipped to the interval from `low` to `high`."""
        at_least_low = self.add_value("raised score", Function("max", (score, self.add_constant(low))))
        return self.add_value("clipped score", Function("min", (at_least_low, self.add_constant(high))))

    def add_class_sums(
        self, name: str, classes: Sequence[object], members: Sequence[Sequence[Ref | None]], **sum_options: Any
    ) -> Refs:
        """Return, for each of `classes`, the `Sum` with `sum_options` over the `members` that have a value for it."""
        sums = []
        for class_index, label in enumerate(classes):
            terms = [member[class_index] for member in members]
            present_terms = tuple(term for term in terms if term is not None)
            sums.append(self.add_value(f"{name} {label}", Sum(present_terms, **sum_options)))
        return tuple(sums)

    def add_votes(self, choice: Largest | Cut, ballots: FloatArray) -> Refs:
        """Return the row of `ballots` for the class that `choice` selects. This overwrites a single tree's leaves."""
        decision = Decision(Feature(""), choice)
        name = decision.scores[0].value
        tree = self.values[name]
        if isinstance(tree, SourceTree):
            leaf_scores = tree.outputs[:, [score.column for score in decision.scores]]
            leaf_classes = choose_classes(choice, leaf_scores).astype(np.intp)
            self.values[name] = replace(tree, outputs=ballots[leaf_classes], counts=None)
        else:
            clauses = tuple(
                Clause(decision.get_class_conditions(class_index), tuple(ballot))
                for class_index, ballot in enumerate(ballots.tolist())
            )
            name = self.add_value("vote", RuleSet(clauses, ordered=False)).value
        return make_column_refs(name, ballots.shape[1])

    def add_pairwise_vote(self, class_pair: tuple[int, int], margin: Ref, class_count: int) -> list[Ref | None]:
        """Return a ballot for the first class of `class_pair` if `margin` is above 0, and otherwise for the second."""
        votes = self.add_votes(Cut(margin), np.array([[0.0, 1.0], [1.0, 0.0]]))
        votes_by_class = dict(zip(class_pair, votes, strict=True))
        return [votes_by_class.get(class_index) for class_index in range(class_count)]

    def apply_threshold(self, outputs: ClassifierOutputs, threshold: Any, positive_index: int) -> ClassifierOutputs:
        """Return `outputs` changed to predict the class at `positive_index` if its probability is >= `threshold`."""
        if outputs.probabilities is None:
            raise make_unsupported_error(
                f"A threshold on {outputs.method}", "The model has no probabilities, so omit `threshold`."
            )
        if len(outputs.probabilities) != 2:
            raise make_unsupported_error(
                f"A threshold among {len(outputs.probabilities)} classes", "`threshold` requires a binary classifier."
            )
        choice = build_threshold_cut(self, outputs.probabilities, outputs.link, threshold, positive_index)
        return replace(outputs, choice=choice, threshold=float(threshold))

    def fold_values(self) -> tuple[tuple[Feature, ...], dict[str, Value]]:
        """Return the model's features, and its values expressed in those features."""
        # An ensemble's trees share one list of columns, which is visited once.
        column_lists = {
            id(value.columns): value.columns for value in self.values.values() if isinstance(value, UnfoldedValue)
        }
        used_columns = [column for columns in column_lists.values() for column in columns]
        features, self.missing_markers = self.inputs.build_features(used_columns, self.guards)
        folding = Folding(features, self.missing_markers)
        source_trees = {name: value for name, value in self.values.items() if isinstance(value, SourceTree)}
        trees = fold_trees(source_trees, folding)
        folded = ValueBuilder[Value](reserved_names=self.values)
        for name, value in self.values.items():
            if isinstance(value, SourceTree):
                value = trees[name]
            elif isinstance(value, LinearScore):
                value = fold_linear_score(name, value, folding, folded.add_value)
            elif isinstance(value, DeferredValue):
                value = value.build(folding)
            folded.values[name] = value
        return tuple(features.values()), folded.values


def make_score_names(classes: Sequence[Label], score_count: int) -> list[str]:
    """Return names for `score_count` margins: a single one, or one for each of `classes`."""
    return ["score"] if score_count == 1 else [f"score for {label}" for label in classes]
