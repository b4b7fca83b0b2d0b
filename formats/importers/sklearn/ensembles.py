"""Estimators that aggregate other classifiers: AdaBoost, bagging, voting and one-vs-rest."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
lazy from sklearn.ensemble._base import _partition_estimators

from ....rules import Cut, Largest, Ref, Sum
from ..core.builder import ClassifierOutputs, ModelBuilder, Refs
from ..core.columns import Column
from ..core.dispatch import EstimatorReader, read_estimator
from ..core.options import MULTI_TARGET_HINT, make_unsupported_error


def read_adaboost(boosting: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    """Read `boosting` as SAMME: a member adds its weight to its class, and subtracts it evenly from the others."""
    class_count = len(boosting.classes_)
    total_weight = float(boosting.estimator_weights_.sum())
    builder.guards += columns
    votes = []
    for member, weight in zip(boosting.estimators_, boosting.estimator_weights_, strict=False):
        ballots = np.where(np.eye(class_count, dtype=bool), weight, -1 / (class_count - 1) * weight)
        if class_count == 2:
            ballots = 2 * ballots[:, 1:]
        votes.append(builder.add_votes(read_estimator(member, columns, builder).choice, ballots))
    if class_count == 2:
        margin = builder.add_value("score", Sum(tuple(vote for (vote,) in votes), divisor=total_weight))
        return builder.add_logistic("AdaBoost", margin)
    margins = builder.add_class_sums("score for", boosting.classes_, votes, divisor=total_weight)
    return builder.add_softmax("AdaBoost", margins, 1 / (class_count - 1))


def read_bagging(bagging: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    """Read `bagging` as the mean of its members' probabilities, or of their votes if they have none."""
    classes = bagging.classes_
    members = []
    # Members with the same features share one list of columns, so that their trees are folded together.
    column_subsets: dict[bytes, list[Column]] = {}
    for member, feature_indices in zip(bagging.estimators_, bagging.estimators_features_, strict=True):
        subset = column_subsets.setdefault(feature_indices.tobytes(), [columns[index] for index in feature_indices])
        outputs = read_estimator(member, subset, builder)
        if hasattr(member, "predict_proba"):
            scores = require_probabilities(outputs, bagging)
        else:
            scores = builder.add_votes(outputs.choice, np.eye(len(member.classes_)))
        scores_by_class: dict[int, Ref] = dict(zip(member.classes_.tolist(), scores, strict=True))
        members.append([scores_by_class.get(class_index) for class_index in range(len(classes))])
    # Each of the source's jobs sums its members first, and that rounding can decide a tie.
    job_count, _, starts = _partition_estimators(bagging.n_estimators, bagging.n_jobs)
    if job_count > 1:
        members = [builder.add_class_sums("part for", classes, members[start:stop]) for start, stop in pairwise(starts)]
    means = builder.add_class_sums("probability of", classes, members, divisor=float(bagging.n_estimators))
    return ClassifierOutputs("bagging", Largest(means), means)


def read_voting(voting: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    members = [read_estimator(member, columns, builder) for member in voting.estimators_]
    weights = None if voting._weights_not_none is None else tuple(map(float, voting._weights_not_none))
    if voting.voting == "hard":
        votes = [builder.add_votes(member.choice, np.eye(len(voting.classes_))) for member in members]
        totals = builder.add_class_sums("votes for", voting.classes_, votes, weights=weights)
        return ClassifierOutputs("vote", Largest(totals))
    probabilities = [require_probabilities(member, voting) for member in members]
    divisor = float(np.sum(weights or len(members)))
    means = builder.add_class_sums("probability of", voting.classes_, probabilities, weights=weights, divisor=divisor)
    return ClassifierOutputs("soft vote", Largest(means), means)


def read_one_vs_rest(ensemble: Any, columns: Sequence[Column], builder: ModelBuilder) -> ClassifierOutputs:
    if ensemble.multilabel_:
        raise make_unsupported_error("OneVsRestClassifier with several targets", MULTI_TARGET_HINT)
    members = [read_estimator(member, columns, builder) for member in ensemble.estimators_]
    uses_margins = hasattr(ensemble.estimators_[0], "decision_function")
    scores = []
    for member in members:
        member_scores = member.margins if uses_margins and member.margins else require_probabilities(member, ensemble)
        scores.append(member_scores[-1])
    if len(members) == 1:
        return replace(members[0], choice=Cut(scores[0], 0.0 if uses_margins else 0.5), threshold=None)
    unnormalized = [member.probabilities[1] for member in members if member.probabilities]
    return ClassifierOutputs(
        f"{members[0].method}, one class against the rest",
        Largest(tuple(scores)),
        probabilities=builder.add_normalized(unnormalized, 0.0) if unnormalized else None,
        margins=tuple(scores) if uses_margins else None,
    )


def require_probabilities(outputs: ClassifierOutputs, parent: object) -> Refs:
    """Return the probabilities of `outputs`, or reject the estimator `parent` that depends on them."""
    if outputs.probabilities is None:
        raise make_unsupported_error(f"{type(parent).__name__} over the probabilities of a {outputs.method}")
    return outputs.probabilities


def _get_first_member(ensemble: Any) -> Any:
    return ensemble.estimators_[0]


READERS = {
    "AdaBoostClassifier": EstimatorReader(read_adaboost),
    "BaggingClassifier": EstimatorReader(read_bagging),
    "VotingClassifier": EstimatorReader(read_voting, get_delegate=_get_first_member),
    "OneVsRestClassifier": EstimatorReader(read_one_vs_rest, get_delegate=_get_first_member),
}
