import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from conjoin.learners import LinearRulesClassifier, TreeRulesClassifier
from conjoin.learners.thresholds import compute_cut_points, find_shortest_between
from conjoin.rules import ConjoinError, Feature
from tests.support.estimator_contract import assert_passes_estimator_checks
from tests.support.heart import load_hospital

LEARNERS = [TreeRulesClassifier, LinearRulesClassifier]


@pytest.mark.parametrize("learner", [TreeRulesClassifier(), LinearRulesClassifier(), LinearRulesClassifier("hinge")])
def test_learner_passes_estimator_checks(learner):
    assert_passes_estimator_checks(learner)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([False, True]),
        pd.Series([-1, 7], dtype="Int64"),
        pd.Series([0.0, 1.0]),
        pd.Series(["no", "yes"], dtype="category"),
        np.array(["no", "yes"]),
        pd.Series(pd.cut([1, 9], 2)),
        pd.Series([datetime.date(2024, 1, 1), datetime.date(2025, 1, 1)]),
    ],
)
def test_predict_returns_labels_in_their_original_type(labels):
    y = labels.take([0] * 10 + [1] * 10)
    X = np.arange(20.0)[:, None]
    predicted = TreeRulesClassifier().fit(X, y).predict(X).tolist()
    assert [(label, type(label)) for label in predicted] == [(label, type(label)) for label in y.tolist()]


@pytest.mark.parametrize("learner", LEARNERS)
def test_predict_matches_columns_by_name_in_any_container(learner):
    X, y = load_hospital("budapest")
    fitted = learner().fit(X, y)
    expected = fitted.predict_proba(X)
    for rows in (X[X.columns[::-1]].assign(extra=1), pl.from_pandas(X), X.to_numpy()):
        np.testing.assert_array_equal(fitted.predict_proba(rows), expected)
    for row in (X.iloc[0], X.iloc[0].to_dict()):
        np.testing.assert_allclose(fitted.predict_proba(row), expected[:1])
    assert learner().fit(pl.from_pandas(X), pl.from_pandas(y)).model_ == fitted.model_
    with pytest.raises(ConjoinError, match="'age' is absent"):
        fitted.predict(X.drop(columns="age"))


@pytest.mark.parametrize("learner", LEARNERS)
def test_fit_ignores_rows_of_zero_weight(learner):
    X, y = load_hospital("cleveland")
    X["ward"] = np.where(np.arange(len(X)) % 3, "east", "west")
    included = X["ward"] == "east"
    assert learner().fit(X, y, included.astype(float)).model_ == learner().fit(X[included], y[included]).model_


@pytest.mark.parametrize("learner", LEARNERS)
def test_class_weight_shifts_predictions(learner):
    X, y = load_hospital("zurich")
    baseline, balanced = (learner(class_weight=weight).fit(X, y) for weight in (None, "balanced"))
    assert (balanced.predict(X) == 0).sum() > (baseline.predict(X) == 0).sum()
    np.testing.assert_array_equal(balanced.predict_proba(X), baseline.predict_proba(X))


@pytest.mark.parametrize("learner", LEARNERS)
def test_saved_model_predicts_with_extreme_columns(learner, tmp_path):
    from conjoin.formats import load

    rng = np.random.default_rng(0)
    y = rng.integers(3, size=90)
    X = pd.DataFrame(
        {
            "huge": (y + rng.normal(size=90)) * 1e200,
            "tiny": (y + rng.normal(size=90)) * 1e-200,
            "empty": np.nan,
            "same": 1,
            "name": [f"p{row}" for row in range(90)],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(y * 30 + rng.integers(20, size=90), "D"),
        }
    )
    fitted = learner().fit(X, y)
    fitted.model_.save(tmp_path / "m.json")
    assert (load(tmp_path / "m.json").predict(X) == y).mean() > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.full((10, 1), np.inf)}, "Row 1: 'x0' is infinite"),
        ({"y": [0, 1, None] + [0] * 7}, "Row 3: 'class' is missing"),
        ({"y": np.linspace(0, 1, 10)}, "continuous"),
        ({"X": pd.DataFrame({"stay": pd.to_timedelta(range(30), "D")}), "y": [0, 1] * 15}, "'stay' contains durations"),
        ({"y": [0, 1]}, "10 rows but 2 labels"),
        ({"sample_weight": [-1] * 10}, "negative"),
        ({"sample_weight": [1] * 4 + [0] * 6}, "at least 5 rows"),
    ],
)
def test_fit_rejects_invalid_training_data(change, message):
    with pytest.raises(ConjoinError, match=message):
        TreeRulesClassifier().fit(**{"X": np.zeros((10, 1)), "y": [0, 1] * 5} | change)


def test_cut_points_have_few_digits_and_equal_no_value():
    assert find_shortest_between([0.11, 54, -1, 233], [0.19, 55, 1, 245], np.array([240.0])).tolist() == [
        0.15,
        54.5,
        0,
        235,
    ]
    rng = np.random.default_rng(0)
    for column in (rng.normal(size=5000), rng.integers(3000, size=5000) * 1.0, rng.lognormal(0, 9, 100).round(1)):
        cuts = compute_cut_points([Feature("x")], [column])["x"]
        assert (np.diff(cuts) > 0).all() and not np.isin(cuts, column).any()
        assert column.min() < cuts[0] and cuts[-1] < column.max()
        assert all(float(f"{cut:.6g}") == cut for cut in cuts)
