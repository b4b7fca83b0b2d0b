"""Subgroups whose observed rate differs from the predicted one."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_ndtr, logit, softmax
from sklearn.linear_model import LogisticRegression

from conjoin.formats import from_estimator, load, to_asp, to_sql
from conjoin.learners import TreeRulesClassifier, find_exceptions
from conjoin.learners.exceptions.calibration import SUBGROUP_TOLERANCE, ClassCalibration
from conjoin.reports.html.exceptions import build_exceptions_page
from conjoin.solver import query
from tests.support import reference


def generate_rows(seed, odds_ratio=1.0, intercept=-3.0, slope=1.0, visit_count=1):
    """Return 6,000 rows, their labels, and the mask of the 8% whose odds are multiplied by `odds_ratio`."""
    random = np.random.default_rng(seed)
    person_count = 6000 // visit_count
    X = pd.DataFrame(random.normal(size=(person_count, 4)).round(2).repeat(visit_count, axis=0), columns=list("abcd"))
    in_subgroup = ((X["c"] > 0.25) & (X["d"] < -0.84)).to_numpy()
    margins = intercept + slope * (0.6 * X["a"] + 0.4 * X["b"]) + np.log(odds_ratio) * in_subgroup
    return X, (random.random(person_count).repeat(visit_count) < expit(margins)).astype(int), in_subgroup


def build_true_model(intercept=-3.0, threshold=None):
    estimator = LogisticRegression().fit(*generate_rows(0)[:2])
    estimator.coef_[:] = [0.6, 0.4, 0.0, 0.0]
    estimator.intercept_[:] = intercept
    return from_estimator(estimator, threshold=threshold)


@pytest.mark.parametrize(("odds_ratio", "intercept", "word"), [(7, -3.5, "higher"), (1 / 12, -1.201, "lower")])
def test_find_exceptions_reports_and_corrects_a_rate(odds_ratio, intercept, word, tmp_path):
    model = build_true_model(intercept)
    X, y, in_subgroup = generate_rows(1, odds_ratio, intercept)
    (finding,) = findings = find_exceptions(model, X, y)
    findings.model.save(tmp_path / "repaired.json")
    repaired = load(tmp_path / "repaired.json")
    before = model.predict_proba(X)[:, 1]
    after = repaired.predict_proba(X)[:, 1]
    changed = before != after
    assert {condition.feature for condition in finding.conditions} == {"c", "d"}
    assert (changed & in_subgroup).sum() > 0.8 * (changed | in_subgroup).sum()
    assert (finding.kind, finding.exception.rows) == ("rate", changed.sum())
    assert (finding.observed, finding.predicted) == pytest.approx((y[changed].mean(), before[changed].mean()))
    assert after[changed].mean() == pytest.approx(finding.observed, rel=0.12)
    assert np.ptp(logit(after[changed]) - logit(before[changed])) < 1e-9
    assert (repaired.predict(X) == (after > 0.5)).all()
    assert repaired.predict(X[:100]).tolist() == [
        reference.predict(repaired, row) for row in X[:100].to_dict("records")
    ]
    assert findings.log_loss_after < findings.log_loss_before
    assert f"the rate is {word} than predicted" in str(finding)
    assert f"observed {finding.observed:.1%}" in str(finding)
    assert findings.as_dict()["findings"][0]["predicted"] == finding.predicted
    assert "with the outcome" in repr(build_exceptions_page(findings).sections)
    assert not findings.miscalibrated
    assert not find_exceptions(repaired, X, y)


def test_model_with_a_corrected_rate_exports_and_answers_queries():
    X, y, _ = generate_rows(1, 7, -3.5)
    repaired = find_exceptions(build_true_model(-3.5), X, y).model
    assert "the odds of 1 are multiplied by" in " ".join(str(repaired).split())
    assert "not ab(" in to_asp(repaired)
    rows = duckdb.from_df(X).query("patients", to_sql(repaired, "patients", dialect="duckdb")).df()
    assert (rows["prediction"] == repaired.predict(X)).all()
    answers = query("inside :- m(1), a < 3, b < 1.  outside :- m(1), a < 3, b < 1, c < 0.", models={"m": repaired})
    assert answers["inside"].example["c"] > 0
    assert answers["outside"].verdict == "never"


def test_repaired_class_follows_the_threshold():
    X, y, _ = generate_rows(1, 7, -3.5)
    findings = find_exceptions(build_true_model(-3.5, threshold=0.35), X, y)
    is_above = findings.model.predict_proba(X)[:, 1] >= 0.35
    assert is_above.any()
    assert (findings.model.predict(X) == is_above).all()


def test_repair_of_a_tree_adds_the_exception_under_its_rules():
    model = TreeRulesClassifier(max_conditions=2).fit(*generate_rows(2)[:2]).model_
    X, y, in_subgroup = generate_rows(1, 7)
    repaired = find_exceptions(model, X, y).model
    assert all(rule.exceptions for rule in repaired.rules())
    assert repaired.predict_proba(X)[in_subgroup, 1].mean() == pytest.approx(y[in_subgroup].mean(), abs=0.04)


def test_repair_corrects_each_of_three_classes():
    X, _, in_subgroup = generate_rows(1)
    random = np.random.default_rng(0)
    margins = np.column_stack([np.zeros(6000), X["a"] - 2, X["b"] / 2 - 3])

    def draw_labels(margins):
        return (softmax(margins, axis=1).cumsum(axis=1) < random.random((6000, 1))).sum(axis=1)

    estimator = LogisticRegression().fit(X, draw_labels(margins))
    y = draw_labels(margins + np.outer(in_subgroup, [0, 0, 2]))
    repaired = find_exceptions(estimator, X, y).model
    probabilities = repaired.predict_proba(X)
    rates = np.bincount(y[in_subgroup]) / in_subgroup.sum()
    assert probabilities[in_subgroup].mean(axis=0) == pytest.approx(rates, abs=0.04)
    assert (repaired.predict(X) == probabilities.argmax(axis=1)).all()


def test_held_out_rows_can_refute_a_rate():
    X, y, _ = generate_rows(1, 7, -3.5)
    (finding,) = find_exceptions(build_true_model(-3.5), X, y, held_out=generate_rows(2, 1, -3.5)[:2])
    assert finding.p_value > 0.05
    assert finding.observed == pytest.approx(finding.predicted, abs=0.02)


@pytest.mark.parametrize("visit_count", [1, 20])
def test_find_exceptions_reports_nothing_for_the_true_model(visit_count):
    model = build_true_model()
    groups = np.arange(6000) // visit_count
    for seed in range(5):
        findings = find_exceptions(model, *generate_rows(seed, visit_count=visit_count)[:2], groups=groups)
        assert not findings and not findings.miscalibrated


@pytest.mark.parametrize(("intercept", "slope"), [(-0.5, 1.0), (-4.0, 1.0), (-3.0, 3.0)])
def test_overall_miscalibration_gives_a_note_and_no_subgroups(intercept, slope):
    findings = find_exceptions(build_true_model(), *generate_rows(1, intercept=intercept, slope=slope)[:2])
    assert not findings and findings.miscalibrated
    assert "is miscalibrated overall: observed" in str(findings)
    assert ("calibration slope" in str(findings)) == (slope != 1)


def test_subgroup_p_value_matches_a_likelihood_ratio_test_on_the_rows():
    _, y, mask = generate_rows(1, 4, slope=0)
    is_hit = y.to_numpy() == 1

    def compute_loss(weights):
        margins = weights[0] + weights[1] * mask
        return np.logaddexp(0, margins).sum() - margins @ is_hit

    free_loss = minimize(compute_loss, [0, 0]).fun
    null_loss = minimize(lambda weights: compute_loss([weights[0], np.log(SUBGROUP_TOLERANCE)]), [0]).fun
    calibration = ClassCalibration(np.full(6000, expit(-3.0)), is_hit, None)
    log_p = calibration.compute_subgroup_log_p(mask, np.ones(6000, bool), 1)
    assert log_p == pytest.approx(log_ndtr(-np.sqrt(2 * (null_loss - free_loss))), rel=0.01)
