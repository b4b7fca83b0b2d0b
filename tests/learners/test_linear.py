import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from conjoin.learners import LinearRulesClassifier
from conjoin.rules import ConjoinError
from conjoin.rules.disclosure import winsorize
from tests.support.heart import load_hospital


@pytest.mark.parametrize("rows", [load_hospital("cleveland"), load_wine(return_X_y=True)])
def test_fit_matches_logistic_regression_on_standardized_features(rows):
    X, y = rows
    winsorized = np.apply_along_axis(winsorize, 0, np.asarray(X, float))
    baseline = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression()).fit(winsorized, y)
    differences = np.abs(LinearRulesClassifier().fit(X, y).predict_proba(X) - baseline.predict_proba(np.asarray(X)))
    # The weights are rounded to a quarter of a standard error.
    assert differences.max() < 0.05 and differences.mean() < 0.006


@pytest.mark.parametrize("loss", ["log", "hinge"])
def test_fit_stores_weights_in_feature_units(loss):
    X, y = load_hospital("cleveland")
    years, hundredths = (
        LinearRulesClassifier(loss).fit(rows, y).model_.values["score"].terms[0]
        for rows in (X, X.assign(age=X.age * 100))
    )
    assert years.weight == pytest.approx(100 * hundredths.weight)


def test_predict_imputes_missing_and_unseen_values_with_the_mean():
    X, y = load_hospital("budapest")
    X["cp"] = X["cp"].astype(str)
    fitted = LinearRulesClassifier().fit(X, y)

    def compute_log_odds(**cells):
        no, yes = fitted.predict_proba(X.iloc[0].to_dict() | cells)[0]
        return np.log(yes / no)

    rounding = abs(compute_log_odds(chol=X["chol"].sem()) - compute_log_odds(chol=0))
    assert compute_log_odds(chol=None) == pytest.approx(compute_log_odds(chol=X["chol"].mean()), abs=rounding)
    typical = sum(share * compute_log_odds(cp=kind) for kind, share in X["cp"].value_counts(normalize=True).items())
    assert compute_log_odds(cp=None) == compute_log_odds(cp="new") == pytest.approx(typical, abs=0.05)


def test_fit_learns_a_high_cardinality_column():
    codes = np.arange(3000) % 500
    X = pd.DataFrame({"district": codes.astype(str)})
    assert LinearRulesClassifier(categorical=["district"]).fit(X, codes % 2).score(X, codes % 2) == 1


def test_fit_rejects_an_unknown_loss():
    with pytest.raises(ConjoinError, match="loss must be 'log' or 'hinge', got 'square'"):
        LinearRulesClassifier("square").fit(*load_hospital("zurich"))


def test_svm_ranks_and_calibrates_a_rare_outcome():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 8))
    log_odds = -3.5 + X[:, 0]
    y = rng.logistic(size=3000) < log_odds
    risks = LinearRulesClassifier("hinge").fit(X, y).predict_proba(X)[:, 1]
    assert np.corrcoef(np.log(risks), log_odds)[0, 1] > 0.9
    assert risks.mean() == pytest.approx(y.mean(), rel=0.05)
