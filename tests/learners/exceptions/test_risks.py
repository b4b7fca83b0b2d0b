import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from conjoin.learners import ExceptionRulesClassifier
from conjoin.learners.exceptions import mining, smoothing
from conjoin.rules.values import flatten_clauses


def generate_features(rng, row_count):
    return pd.DataFrame(rng.normal(size=(row_count, 6)), columns=list("abcdef"))


def compute_smooth_risks(X, intercept=-3.6):
    return expit(intercept + 0.8 * X["a"] - 0.7 * X["b"] + 0.6 * X["c"]).to_numpy()


@pytest.mark.parametrize(("intercept", "scale"), [(-3.6, 1.0), (-3.6, 1e9), (3.6, 1e-6), (-1.0, 1.0)])
def test_fit_ranks_and_calibrates_smooth_risks(intercept, scale):
    rng = np.random.default_rng(0)
    X = generate_features(rng, 2000)
    y = rng.random(len(X)) < compute_smooth_risks(X, intercept)
    fitted = ExceptionRulesClassifier().fit(X * scale, y)
    X_test = generate_features(rng, 20_000)
    true_risks = compute_smooth_risks(X_test, intercept)
    y_test = rng.random(len(X_test)) < true_risks
    risks = fitted.predict_proba(X_test * scale)[:, 1]
    assert fitted.model_.size.conditions <= 25
    assert roc_auc_score(y_test, risks) > roc_auc_score(y_test, true_risks) - 0.07
    for mask in (risks <= risks.mean(), risks > risks.mean()):
        assert risks[mask].mean() == pytest.approx(true_risks[mask].mean(), abs=0.035)


@pytest.mark.parametrize(("rule_risk", "exception_risk"), [(0.12, 0.4), (0.3, 0.02)])
def test_exception_changes_the_risk_without_changing_the_class(rule_risk, exception_risk):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((12_000, 5)) < 0.4, columns=list("abcde"))
    true_risks = np.select(
        [X["a"] & X["b"] & X["c"], X["a"]], [exception_risk, rule_risk], 0.01 + 0.06 * (rule_risk > 0.2)
    )
    fitted = ExceptionRulesClassifier().fit(X, rng.random(len(X)) < true_risks)
    assert not fitted.predict(X).any()
    assert np.abs(fitted.predict_proba(X)[:, 1] - true_risks).max() < 0.05
    (exception,) = (exception for rule in fitted.model_.rules() for exception in rule.exceptions)
    assert {condition.feature for condition in exception.conditions} == {"b", "c"}


def test_apriori_mines_only_the_errors_of_rules_for_a_rare_outcome(monkeypatch):
    error_masks = []
    find_best_itemset = mining.find_best_itemset

    def record_error_rows(search, row_mask, error_rows, *arguments):
        error_masks.append((row_mask, error_rows))
        return find_best_itemset(search, row_mask, error_rows, *arguments)

    monkeypatch.setattr(mining, "find_best_itemset", record_error_rows)
    rng = np.random.default_rng(0)
    X = generate_features(rng, 2000)
    y = rng.random(len(X)) < compute_smooth_risks(X)
    ExceptionRulesClassifier().fit(X, y)
    assert error_masks
    for row_mask, error_rows in error_masks:
        assert (y[error_rows] != (y[row_mask].mean() > 0.5)).all()


@pytest.mark.parametrize("rate", (0.05, 0.4))
def test_fit_learns_almost_nothing_from_random_labels(rate):
    rng = np.random.default_rng(0)
    X = generate_features(rng, 800)
    models = [ExceptionRulesClassifier().fit(X, rng.random(len(X)) < rate).model_ for _ in range(20)]
    assert not any(rule.exceptions for model in models for rule in model.rules())
    assert sum(model.size.conditions > 0 for model in models) <= 1


def test_repeated_visits_do_not_make_random_labels_a_smooth_signal():
    rng = np.random.default_rng(0)
    people = np.repeat(np.arange(200), 8)
    X = generate_features(rng, 200).iloc[people]
    for _ in range(5):
        y = (rng.random(200) < 0.2)[people]
        assert ExceptionRulesClassifier().fit(X, y, groups=people).model_.size.conditions <= 2


@pytest.mark.parametrize("intercept", (-3.6, 3.6))
def test_regression_on_a_thinned_class_matches_the_overall_rate(monkeypatch, intercept):
    monkeypatch.setattr(smoothing, "_MAX_COMMON_CLASS_ROWS", 500)
    rng = np.random.default_rng(0)
    X = generate_features(rng, 3000)
    y = rng.random(len(X)) < compute_smooth_risks(X, intercept)
    risks = ExceptionRulesClassifier().fit(X, y).predict_proba(X)[:, 1]
    assert risks.mean() == pytest.approx(y.mean(), abs=0.006)


def test_fit_explains_a_risk_that_is_far_from_its_counts():
    has_notes = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(500, 8))
        model = ExceptionRulesClassifier().fit(X, rng.logistic(size=500) < X[:, :4].sum(axis=1) / 2 - 2.5).model_
        clauses = flatten_clauses(model.values["rules"].clauses)
        gaps = [abs(clause.outputs[1] - clause.counts[1] / sum(clause.counts)) for clause in clauses]
        has_notes.append("less extreme than its counts" in str(model))
        assert has_notes[-1] == (max(gaps) > 0.2)
    assert any(has_notes)
