import numpy as np
import pandas as pd
import pytest

from conjoin.learners import ExceptionRulesClassifier
from conjoin.rules import ConjoinError
from conjoin.solver import check
from tests.support.heart import load_hospital

INCREASING = ["age", "grade", "smoker"]
DECREASING = ["dose"]
DICTIONARY = {"columns": {"grade": {"type": "ordered", "categories": ["low", "medium", "high"]}}}


def generate_non_monotone_table(seed):
    """Return rows whose risk mostly follows the directions, and reverses in some regions."""
    rng = np.random.default_rng(seed)
    row_count = 2000
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 90, row_count),
            "dose": rng.random(row_count) * 10.0 ** rng.integers(-3, 9),
            "grade": rng.choice(["low", "medium", "high"], row_count),
            "smoker": rng.random(row_count) < 0.3,
            "ward": rng.choice(list("abc"), row_count),
        }
    )
    dose = X["dose"] / X["dose"].max()
    margins = rng.uniform(-3, 0) + (X["age"] - 55) / 20 - 4 * (X["age"] > 80) + 2 * (X["grade"] == "medium")
    margins += np.where(X["ward"] == "a", 2, -4) * (dose - 0.5) + np.where(X["ward"] == "b", -2, 1) * X["smoker"]
    X["dose"] = X["dose"].mask(rng.random(row_count) < 0.1 * (seed % 2))
    return X, rng.logistic(size=row_count) < margins


@pytest.mark.parametrize("seed", range(6))
def test_check_proves_the_learned_directions(seed):
    X, y = generate_non_monotone_table(seed)
    learner = ExceptionRulesClassifier(increasing=INCREASING, decreasing=DECREASING, dictionary=DICTIONARY)
    model = learner.fit(X, y).model_
    assert check(model, increasing=INCREASING, decreasing=DECREASING).verdict == "none"
    assert np.ptp(learner.predict_proba(X)[:, 1]) > 0.2


def test_check_refutes_the_directions_of_unconstrained_rules():
    model = ExceptionRulesClassifier(dictionary=DICTIONARY).fit(*generate_non_monotone_table(0)).model_
    assert check(model, increasing=INCREASING, decreasing=DECREASING).verdict == "found"


def test_direction_against_the_data_leaves_the_feature_unused():
    x = np.random.default_rng(0).random(500)
    model = ExceptionRulesClassifier(decreasing="x").fit(pd.DataFrame({"x": x}), x > 0.7).model_
    assert model.size.conditions == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"increasing": ["aeg"]}, "increasing='aeg' is not a feature. Did you mean 'age'"),
        ({"decreasing": ["ward"]}, "decreasing='ward' needs ordered values"),
        ({"increasing": ["age"], "decreasing": ["age"]}, "'age' is in both increasing and decreasing"),
        ({"increasing": ["age"], "preset": "paper"}, "preset='paper' does not support increasing or decreasing"),
    ],
)
def test_fit_rejects_invalid_directions(options, message):
    with pytest.raises(ConjoinError, match=message):
        ExceptionRulesClassifier(**options).fit(*generate_non_monotone_table(0))


def test_fit_rejects_directions_for_three_classes():
    X, _ = load_hospital("cleveland")
    with pytest.raises(ConjoinError, match="need two classes, but 'class' has 3"):
        ExceptionRulesClassifier(increasing=["age"]).fit(X, np.arange(len(X)) % 3)


@pytest.mark.parametrize("name", ("cleveland", "budapest", "long_beach"))
def test_check_proves_the_directions_of_rules_from_soft_labels(name):
    directions = {"increasing": ["age", "oldpeak", "chol", "cp", "exang"], "decreasing": ["thalach", "trestbps"]}
    model = ExceptionRulesClassifier(**directions).fit(*load_hospital(name)).model_
    assert model.size.conditions > 1
    assert check(model, **directions).verdict == "none"
