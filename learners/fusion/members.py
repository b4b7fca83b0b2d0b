"""The member classifiers of a fusion, and their out-of-fold scores."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from ...formats.importers.estimators import from_estimator
from ...rules import ConjoinError, Feature, Label, Model
from ...rules.common.arrays import FloatArray, IntArray
from ...rules.disclosure import Groups, select_groups
from ...rules.runtime.rows import Rows
from ...rules.site_statistics import Site
from ..base import RulesClassifier
from .scores import build_model_scores, get_member_class_index
lazy from ..linear import LinearRulesClassifier
lazy from ..tree.estimator import TreeRulesClassifier

DEFAULT_MEMBER_COUNT = 16
"""The number of classifiers that `estimators="auto"` builds."""


@dataclass(frozen=True)
class Member:
    """A named classifier and, once it is fitted and imported, its model."""

    name: str
    estimator: Any
    columns: list[str] | None = None
    """The columns that it is fitted on, or None for all."""
    model: Model | None = None
    import_error: str | None = None
    """Why the fitted estimator has no model."""

    @property
    def is_fitted(self) -> bool:
        if isinstance(self.estimator, Model):
            return True
        try:
            check_is_fitted(self.estimator)
        except NotFittedError:
            return False
        return True

    def is_trained_on(self, site: Site) -> bool:
        """Return whether the estimator is a Conjoin model that stores the same class counts as `site`."""
        model = getattr(self.estimator, "model_", self.estimator)
        return isinstance(model, Model) and any(
            site.class_counts == other.class_counts for other in model.decision.sites
        )

    def fit_member(self, X: Rows, y: Any, seed: int, groups: Groups) -> Member:
        """Return this member fitted on `X` and `y` unless it is already fitted, and imported if possible."""
        estimator = self.estimator
        if not self.is_fitted:
            parameters = estimator.get_params()
            seeds = {key: seed for key, value in parameters.items() if value is None and key.endswith("random_state")}
            unfitted: Any = clone(estimator)
            estimator = unfitted.set_params(**seeds)
            options = {"groups": groups} if groups is not None and isinstance(estimator, RulesClassifier) else {}
            estimator.fit(X if self.columns is None else X[self.columns], y, **options)
        if self.import_error:
            return replace(self, estimator=estimator, model=None)
        model = getattr(estimator, "model_", estimator)
        if isinstance(model, Model):
            return replace(self, estimator=estimator, model=model)
        try:
            return replace(self, estimator=estimator, model=from_estimator(estimator, X))
        except ConjoinError as error:
            return replace(self, estimator=estimator, import_error=str(error))

    def predict_scores(self, X: Rows, labels: Sequence[Label]) -> FloatArray:
        """Return the scores of `X` for each of `labels`, of shape (label_count, row_count)."""
        if self.model is not None:
            return build_model_scores([self.model], [self.name], labels).build_scorer()(X)
        estimator = self.estimator
        target = Feature("target", "category", tuple(estimator.classes_.tolist()))
        class_indices = [get_member_class_index(self.name, target, label) for label in labels]
        if hasattr(estimator, "predict_proba"):
            scores = estimator.predict_proba(X).T
        elif hasattr(estimator, "decision_function"):
            margins = estimator.decision_function(X)
            scores = margins.T if margins.ndim == 2 else np.array([-margins, margins])
        else:
            scores = estimator.classes_[:, None] == estimator.predict(X)
        return np.asarray(scores, np.float64)[class_indices]


def train_member(
    member: Member, X: Rows, y: Any, folds: IntArray, labels: Sequence[Label], seed: int, groups: Groups
) -> tuple[Member, FloatArray]:
    """Return `member` fitted on all of `X` and `y`, and its scores for `labels`, out of fold if it was unfitted."""
    # The limit is set again in a worker process, so that results do not depend on `n_jobs`.
    with threadpool_limits(1, "blas"):
        fitted = member.fit_member(X, y, seed, groups)
        if member.is_fitted:
            return fitted, fitted.predict_scores(X, labels)
        unfitted = replace(member, import_error=fitted.import_error)
        scores = np.empty((len(labels), len(folds)))
        for fold in np.unique(folds):
            training_rows = np.flatnonzero(folds != fold)
            test_rows = np.flatnonzero(folds == fold)
            fold_member = unfitted.fit_member(
                _safe_indexing(X, training_rows), y[training_rows], seed, select_groups(groups, training_rows)
            )
            if fold_member.import_error != fitted.import_error:
                # An imported model's scores may be on another scale, so no fold is imported if one cannot be.
                unimported = replace(member, import_error=fold_member.import_error)
                return train_member(unimported, X, y, folds, labels, seed, groups)
            scores[:, test_rows] = fold_member.predict_scores(_safe_indexing(X, test_rows), labels)
        return fitted, scores


def parse_members(estimators: Any) -> list[Member]:
    """Return members for `estimators`: a dict, or a list of classifiers, models and (name, classifier) pairs."""
    entries = list(estimators.items()) if isinstance(estimators, dict) else estimators
    if not isinstance(entries, list | tuple) or not entries:
        raise ConjoinError(
            "estimators must be a list of classifiers, None if X contains their scores, or 'auto' to build "
            f"classifiers from the features in X, got {estimators!r}."
        )
    pairs = [entry if isinstance(entry, tuple) else (_get_default_name(entry), entry) for entry in entries]
    name_counts = Counter(str(name) for name, _ in pairs)
    occurrences = Counter[str]()
    members = []
    for key, estimator in pairs:
        if isinstance(estimator, Model):
            _ = estimator.decision  # Raises for a joined model.
        elif not isinstance(estimator, BaseEstimator) or is_regressor(estimator):
            raise ConjoinError(
                f"{estimator!r} is not a classifier. Pass scikit-learn classifiers, models opened with load(), or a "
                "table of scores."
            )
        name = str(key)
        occurrences[name] += 1
        members.append(Member(name if name_counts[name] == 1 else f"{name} {occurrences[name]}", estimator))
    return members


def build_default_members(column_names: Sequence[str], dictionary: Any, random: Generator) -> list[Member]:
    """Return trees and logistic regressions: one of each on all `column_names`, and the rest on random subsets."""
    members = []
    for index in range(DEFAULT_MEMBER_COUNT):
        column_count = len(column_names) if index < 2 else math.ceil(len(column_names) * random.uniform(0.2, 0.6))
        column_indices = sorted(map(int, random.choice(len(column_names), column_count, replace=False)))
        columns = [column_names[column_index] for column_index in column_indices]
        name, learner = ("tree", TreeRulesClassifier) if index % 2 else ("logistic", LinearRulesClassifier)
        members.append(Member(f"{name}_{index // 2 + 1}", learner(dictionary=dictionary), columns))
    return members


def _get_default_name(estimator: Any) -> str:
    """Return a snake-case name from the method of a model, or from the class of the innermost `estimator`."""
    if isinstance(estimator, Model):
        return estimator.decisions[0].method.replace(" ", "_")
    if type(estimator).__name__ == "FrozenEstimator":
        estimator = estimator.estimator
    if hasattr(estimator, "steps"):
        estimator = estimator.steps[-1][1]
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", type(estimator).__name__.removesuffix("Classifier")).lower()
