"""The base classifiers' scores that the fusion benchmarks start from, and the configuration of gplearn."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
lazy from gplearn.fitness import make_fitness
lazy from gplearn.genetic import SymbolicRegressor

from .tables import split_target

BASE_CLASSIFIERS = {
    "network": make_pipeline(StandardScaler(), MLPClassifier((8,), solver="lbfgs", max_iter=80, random_state=0)),
    "bayes": GaussianNB(),
    "tree": DecisionTreeClassifier(min_samples_leaf=10, max_depth=8, random_state=0),
}


class Dataset(NamedTuple):
    """A train-test split. In a dataset of scores, a column is named `KIND_NUMBER` after its base classifier."""

    X_train: pd.DataFrame
    y_train: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray

    def select_kinds(self, kinds: Sequence[str]) -> Dataset:
        """Return the scores of the base classifiers of `kinds`."""
        names = [name for name in self.X_train if name.startswith(tuple(kinds))]
        return self._replace(X_train=self.X_train[names], X_test=self.X_test[names])


def build_landsat_scores(data_directory: Path) -> Dataset:
    """Return scores for the three grey soils against the rest, from each kind of classifier on each of four bands."""
    X_train = pd.read_csv(data_directory / "landsat_train.csv")
    X_test = pd.read_csv(data_directory / "landsat_test.csv")
    y_train = X_train.pop("land_cover").str.contains("grey").to_numpy(bool)
    y_test = X_test.pop("land_cover").str.contains("grey").to_numpy(bool)
    columns_by_classifier = {}
    for kind in BASE_CLASSIFIERS:
        for band in (1, 2, 3, 4):
            columns_by_classifier[f"{kind}_{band}"] = list(X_train.filter(like=f"band{band}"))
    return _compute_scores(Dataset(X_train, y_train, X_test, y_test), columns_by_classifier)


def build_subspace_scores(table: pd.DataFrame, classifier_count: int, seed: int) -> Dataset:
    """Return the scores of `classifier_count` classifiers, each fitted to a random quarter of `table`'s features."""
    X, labels = split_target(table)
    y = (labels == labels.value_counts().index[1]).to_numpy(bool)
    X = pd.get_dummies(X).astype(float)
    X = X.fillna(X.median())
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, stratify=y, random_state=seed)
    rng = np.random.default_rng(seed)
    column_count = max(X.shape[1] // 4, 2)
    kinds = list(BASE_CLASSIFIERS)
    columns_by_classifier = {}
    for index in range(classifier_count):
        kind = kinds[index % len(kinds)]
        columns_by_classifier[f"{kind}_{index}"] = list(rng.choice(X.columns, column_count, replace=False))
    return _compute_scores(Dataset(X_train, y_train, X_test, y_test), columns_by_classifier)


def compute_logits(probabilities: pd.DataFrame) -> np.ndarray:
    return logit(probabilities.to_numpy().clip(1e-6, 1 - 1e-6))


def compute_auc(y: np.ndarray, scores: np.ndarray, _weights: object = None) -> float:
    """Return the ROC AUC of `scores` for the labels `y`, many times faster than scikit-learn."""
    positives = np.sort(scores[y > 0])
    negatives = np.sort(scores[y <= 0])
    lower_count = np.searchsorted(negatives, positives).sum()
    lower_or_equal_count = np.searchsorted(negatives, positives, "right").sum()
    pair_count = max(len(positives) * len(negatives), 1)
    return float((lower_count + lower_or_equal_count) / 2 / pair_count)


def create_gplearn_regressor(seed: int) -> Any:
    """Return a regressor that evolves 500 programs for 50 generations from `seed`, with the AUC as fitness."""
    return SymbolicRegressor(
        population_size=500,
        generations=50,
        function_set=("add", "sub", "mul", "div", "min", "max"),
        metric=make_fitness(function=compute_auc, greater_is_better=True, wrap=False),
        stopping_criteria=2.0,
        parsimony_coefficient=2e-5,
        random_state=seed,
    )


def _compute_scores(dataset: Dataset, columns_by_classifier: dict[str, list[str]]) -> Dataset:
    """Replace the features of `dataset` by each classifier's probabilities, out of fold for the training rows."""
    train_scores = {}
    test_scores = {}
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for name, columns in columns_by_classifier.items():
        estimator = clone(BASE_CLASSIFIERS[name.partition("_")[0]])
        X_train = dataset.X_train[columns].to_numpy(float)
        X_test = dataset.X_test[columns].to_numpy(float)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            probabilities = cross_val_predict(estimator, X_train, dataset.y_train, cv=folds, method="predict_proba")
            estimator.fit(X_train, dataset.y_train)
        train_scores[name] = probabilities[:, 1]
        test_scores[name] = estimator.predict_proba(X_test)[:, 1]
    return dataset._replace(X_train=pd.DataFrame(train_scores), X_test=pd.DataFrame(test_scores))
