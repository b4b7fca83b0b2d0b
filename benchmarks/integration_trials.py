"""The heart experiment of Revesz and Triplet, and the scikit-learn peers that the integration benchmarks share."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from conjoin.solver import IntegrationWarning

from .tables import LabelledData

# Small samples often lack a class.
warnings.simplefilter("ignore", IntegrationWarning)

HEART_FEATURES = ["age", "sex", "cp", "trestbps", "chol", "restecg", "thalach", "exang", "oldpeak"]
DROPPED_FEATURES = {
    "budapest": ["restecg", "exang"],
    "cleveland": ["trestbps", "restecg"],
    "zurich": ["trestbps", "exang"],
}
TEST_ROW_COUNT = 60
MIN_SITE_ROWS = 5


class Trial(NamedTuple):
    """The training data of each site, and one test set."""

    sites: list[LabelledData]
    test_set: LabelledData

    def pool_sites(self) -> LabelledData:
        features, targets = zip(*self.sites, strict=True)
        return pd.concat(features), pd.concat(targets)

    def compute_accuracy(self, model: Any) -> float:
        """Return the test accuracy of `model` in percent."""
        X_test, y_test = self.test_set
        X_pooled, _ = self.pool_sites()
        return 100 * float(np.mean(model.predict(X_test[X_pooled.columns]) == y_test))

    def fit_sites(self, create_learner: Callable[[], Any]) -> list[Any]:
        """Fit `create_learner()` at each site that has the MIN_SITE_ROWS rows that Conjoin needs."""
        return [create_learner().fit(X, y) for X, y in self.sites if len(X) >= MIN_SITE_ROWS]


def split_patients(shuffled_patients: pd.DataFrame, percent: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the training and test rows: the first of `shuffled_patients` test, and `percent` of the rest train."""
    remaining = shuffled_patients[TEST_ROW_COUNT:]
    train_count = round(len(remaining) * percent / 100)
    return remaining[:train_count], shuffled_patients[:TEST_ROW_COUNT]


def generate_heart_trials(
    data_directory: Path, percent: int, repeat_count: int, drop_features: bool
) -> Iterator[Trial]:
    """Yield `repeat_count` trials that train on `percent` of the rows. With `drop_features`, each site lacks two."""
    tables = [pd.read_csv(data_directory / "heart" / f"{site}.csv").assign(site=site) for site in DROPPED_FEATURES]
    patients = pd.concat(tables)
    patients["chol"] = patients["chol"].replace(0, np.nan)  # 0 is the missing code.
    for seed in range(repeat_count):
        train, test = split_patients(patients.sample(frac=1, random_state=seed, ignore_index=True), percent)
        sites = []
        for site, rows in train.groupby("site"):
            dropped_columns = DROPPED_FEATURES[str(site)] if drop_features else []
            sites.append((rows[HEART_FEATURES].drop(columns=dropped_columns), rows["disease"]))
        yield Trial(sites, (test[HEART_FEATURES], test["disease"]))


def fit_peer_pipeline(classifier: Any, X: pd.DataFrame, y: pd.Series) -> Pipeline:
    """Fit `classifier` to `X` and `y` after mean imputation, standardization and one-hot encoding."""
    preprocessor: Any = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    categorical_columns = X.select_dtypes(exclude="number").columns.tolist()
    if categorical_columns:
        encoder = OneHotEncoder(handle_unknown="ignore")
        preprocessor = make_column_transformer((encoder, categorical_columns), remainder=preprocessor)
    return make_pipeline(preprocessor, classifier).fit(X, y)
