import json

import msgspec
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from conjoin.formats import from_estimator, load
from conjoin.learners import ExceptionRulesClassifier, LinearRulesClassifier, TreeRulesClassifier, recalibrate_model
from conjoin.reports import summarize_coefficients
from conjoin.rules import ConjoinError
from conjoin.solver import check, find, integrate


def generate_site(seed, intercept=-3.0, slope=1.0, row_count=2000):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 2)).round(2), columns=["a", "b"])
    return X, pd.Series(rng.random(row_count) < expit(intercept + slope * (X.a + X.b)), name="event").astype(int)


def fit_model(estimator, X, y):
    return from_estimator(estimator.fit(X, y), X.assign(event=y), "event")


@pytest.mark.parametrize("slope", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        LinearRulesClassifier(),
        TreeRulesClassifier(),
        ExceptionRulesClassifier(),
        RandomForestClassifier(5, max_depth=3, random_state=0),
        XGBClassifier(n_estimators=5, max_depth=2, n_jobs=1),
        LinearSVC(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_mean_risk_matches_the_new_site(estimator, slope):
    X, y = generate_site(1, intercept=-1)
    model = recalibrate_model(fit_model(estimator, *generate_site(0)), X, y, slope=slope)
    risks = model.predict_proba(X)[:, 1]
    assert risks.mean() == pytest.approx(y.mean(), abs=0.005)
    np.testing.assert_array_equal(model.predict(X), risks > 0.5)
    assert "It was recalibrated on about 2,000 rows" in str(model)
    assert find(model, 1).verdict == "found"


def test_slope_matches_logistic_regression_and_keeps_the_scorecard():
    original = LinearRulesClassifier(threshold=0.2).fit(*generate_site(0)).model_
    X, y = generate_site(1, -1, 0.5)
    model = recalibrate_model(original, X, y, slope=True)
    log_odds = logit(original.predict_proba(X)[:, 1:])
    expected = LogisticRegression().fit(log_odds, y, np.full(len(y), 1e6)).predict_proba(log_odds)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=0.01)
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] >= 0.2)
    assert "Add up the points" in str(model)
    assert check(model, increasing="a").verdict == "none"
    assert summarize_coefficients(model).standard_error.isna().all()


@pytest.mark.parametrize("learner", [LinearRulesClassifier, TreeRulesClassifier])
def test_multiclass_means_match_the_new_site(learner):
    X, y = generate_site(0, -1)
    original = learner(class_weight="balanced").fit(X, y + y * (X.a > 1))
    X, y = generate_site(1, 1)
    y += y * (X.a > 0.5)
    model = recalibrate_model(original, X, y)
    probabilities = model.predict_proba(X)
    assert probabilities.mean(axis=0) == pytest.approx(np.bincount(y) / len(y), abs=0.005)
    np.testing.assert_array_equal(model.predict(X), (probabilities * model.decision.class_weights).argmax(axis=1))


def test_minimum_counts_people():
    X, y = generate_site(0)
    model = LinearRulesClassifier().fit(X, y)
    with pytest.raises(ConjoinError, match="needs 5 people with a prediction in each class.* 1 has 4"):
        recalibrate_model(model, X, y, groups=np.where(y, np.arange(len(y)) % 4, 4 + np.arange(len(y))))
    with pytest.raises(ConjoinError, match="7 is not one of the model's classes"):
        recalibrate_model(model, X, y * 7)


def test_stored_numbers_do_not_reveal_an_extreme_value():
    original = LinearRulesClassifier().fit(*generate_site(0))
    X, y = generate_site(1, -1, row_count=200)
    models = [recalibrate_model(original, X.assign(a=[value, *X.a[1:]]), y, slope=True) for value in (1e3, 1e6)]
    assert models[0] == models[1]


@pytest.mark.parametrize(
    ("estimator", "option"),
    [
        (LogisticRegression(class_weight="balanced"), "class_weight"),
        (XGBClassifier(n_estimators=5, scale_pos_weight=9, n_jobs=1), "scale_pos_weight"),
        (LGBMClassifier(n_estimators=5, is_unbalance=True, verbose=-1, n_jobs=1), "is_unbalance"),
        (LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1), None),
        (CalibratedClassifierCV(LogisticRegression(class_weight="balanced"), cv=2), None),
    ],
)
def test_reweighted_import_has_a_caveat_until_recalibrated(estimator, option):
    X, y = generate_site(0)
    model = fit_model(estimator, X, y)
    assert model.decision.reweighted_by == ((option,) if option else ())
    assert ("probabilities are not risks" in str(model)) == bool(option)
    assert "not risks" not in str(recalibrate_model(model, X, y))


def test_version_1_model_with_shares_has_the_caveat(tmp_path):
    X, y = generate_site(0)
    model = TreeRulesClassifier().fit(X, y, sample_weight=1 + 9 * y).model_
    stored = {"format": "conjoin-model", "version": 1, "model": msgspec.to_builtins(model)}
    (tmp_path / "old.json").write_text(json.dumps(stored))
    assert "probabilities are not risks" in str(load(tmp_path / "old.json"))


@pytest.mark.filterwarnings("ignore:The threshold of")
@pytest.mark.parametrize("case", ["imported", "tree", "recalibrated"])
def test_integration_gives_the_mean_risk_of_the_training_rows(case):
    sites = [generate_site(seed) for seed in range(2)]
    if case == "imported":
        first = fit_model(LogisticRegression(class_weight="balanced"), *sites[0])
    elif case == "tree":
        first = TreeRulesClassifier(class_weight="balanced").fit(*sites[0])
    else:
        first = recalibrate_model(LinearRulesClassifier().fit(*sites[0]), *generate_site(5, -1))
    model = integrate([first, LinearRulesClassifier().fit(*sites[1])])
    X, y = map(pd.concat, zip(*sites, strict=True))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.2)
    assert not model.decision.reweighted_by
