"""The metrics for rare outcomes, against scikit-learn, SciPy and the bootstrap."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.datasets import load_wine

from conjoin.learners import LinearRulesClassifier, TreeRulesClassifier
from conjoin.reports import cross_validate, evaluate, report
from conjoin.rules import ConjoinError
from tests.support.risk_sites import build_risk_model, simulate_risk_site

MODEL = build_risk_model()


def compute_reference_metrics(risks, events):
    predicted = risks > 0.5
    is_treated = risks >= 0.2
    return {
        "baseline_accuracy": max(events.mean(), 1 - events.mean()),
        "ppv": events[predicted].mean(),
        "npv": 1 - events[~predicted].mean(),
        "average_precision": metrics.average_precision_score(events, risks),
        "ks": ks_2samp(risks[events == 1], risks[events == 0], method="asymp").statistic,
        "log_loss": metrics.log_loss(events, risks),
        "observed_expected": events.sum() / risks.sum(),
        "net_benefit": (events[is_treated].sum() - (1 - events[is_treated]).sum() / 4) / len(events),
    }


def compute_estimates(rows, groups=None):
    (performance,) = evaluate(MODEL, rows, groups=groups, risk_thresholds=[0.2]).models
    return performance.figures | {"net_benefit": performance.decision_curve.points[0].net_benefit}


@pytest.mark.parametrize("mean", [-3.0, -1.0, 1.0])
@pytest.mark.parametrize("decimals", [0, 6])
def test_evaluate_matches_reference_metrics(mean, decimals):
    rows = simulate_risk_site(np.random.default_rng(0), 3000, mean, intercept=0.3).round(decimals)
    expected = compute_reference_metrics(expit(rows.x.to_numpy()), rows.event.to_numpy())
    estimates = compute_estimates(rows)
    assert {key: estimates[key].value for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize("max_visits", [1, 8])
def test_intervals_match_the_cluster_bootstrap(max_visits):
    random = np.random.default_rng(1)
    people = simulate_risk_site(random, 500)
    visits = people.loc[people.index.repeat(random.integers(1, max_visits + 1, 500))]
    visits = visits.assign(x=visits.x + random.normal(0, 0.2, len(visits)))
    estimates = compute_estimates(visits, visits.index if max_visits > 1 else None)
    risks = expit(visits.x.to_numpy())
    draws = []
    for counts in random.multinomial(500, np.full(500, 1 / 500), 250):
        rows = np.arange(len(visits)).repeat(counts[visits.index])
        draws.append(compute_reference_metrics(risks[rows], visits.event.to_numpy()[rows]))
    for key, error in pd.DataFrame(draws).std().items():
        lower_quantile = 2.72 if key == "ks" else 1.96
        assert estimates[key].high - estimates[key].low == pytest.approx((lower_quantile + 1.96) * error, rel=0.2), key


def test_log_loss_of_several_classes_and_of_a_difference_match_scikit_learn():
    X, y = load_wine(return_X_y=True)
    X = X[:, :2]
    models = [TreeRulesClassifier().fit(X, y), LinearRulesClassifier().fit(X, y)]
    result = evaluate(models, X, y)
    losses = [metrics.log_loss(y, model.predict_proba(X)) for model in models]
    assert [model.figures["log_loss"].value for model in result.models] == pytest.approx(losses)
    assert result.differences[0].figures["log_loss"].value == pytest.approx(losses[1] - losses[0])
    precision = metrics.precision_score(y, models[1].predict(X), average=None)[2]
    assert result.models[1].figures["ppv for 2"].value == pytest.approx(precision)


def test_a_rare_outcome_gets_ten_calibration_bins_and_a_baseline():
    rows = simulate_risk_site(np.random.default_rng(2), 5000, mean=-5.5)
    result = evaluate(MODEL, rows)
    deciles = rows.groupby(pd.qcut(rows.x, 10), observed=True).event
    assert [bin_.rows for bin_ in result.models[0].calibration] == deciles.size().tolist()
    assert [bin_.observed for bin_ in result.models[0].calibration] == deciles.sum().tolist()
    baseline = f"{1 - rows.event.mean():.1%}"
    assert f"majority-class baseline {baseline}" in " ".join(str(result).split())
    page = report(MODEL, rows).html
    assert f"most common class would be right for {baseline}" in page
    assert "Net benefit" in page


def test_observed_expected_without_events_has_an_upper_limit():
    estimate = evaluate(MODEL, pd.DataFrame({"x": [0.0] * 20, "event": 0})).models[0].figures["observed_expected"]
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((0, 0, 0.369), abs=1e-3)


def test_evaluate_rejects_a_target_of_counts():
    random = np.random.default_rng(3)
    rows = simulate_risk_site(random, 2000).assign(event=random.geometric(0.2, 2000) - 1)
    with pytest.raises(ConjoinError, match=r"like counts or amounts, but the model's classes are \[0, 1\]. Bin"):
        evaluate(MODEL, rows)
    with pytest.raises(ConjoinError, match="like counts or amounts rather than classes"):
        TreeRulesClassifier().fit(rows[["x"]], rows.event)
    learner = TreeRulesClassifier(dictionary={"columns": {"event": {"type": "category"}}})
    assert len(cross_validate(learner, rows[["x"]], rows.event, folds=2).classes) == rows.event.nunique()


@pytest.mark.parametrize("threshold", [0.0, 1.0, 10, float("nan"), "high"])
def test_evaluate_rejects_invalid_risk_thresholds(threshold):
    with pytest.raises(ConjoinError, match="must be between 0 and 1"):
        evaluate(MODEL, pd.DataFrame({"x": [0.0], "event": 0}), risk_thresholds=[threshold])
