import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from conjoin.learners import LinearRulesClassifier, TreeRulesClassifier
from conjoin.reports import summarize_coefficients
from conjoin.rules import ConjoinError
from conjoin.solver import integrate
from conjoin.solver.integration.heterogeneity import estimate_heterogeneity
from tests.support.simulated_sites import ODDS_RATIOS, simulate_site


def fit_maximum_likelihood(design, y):
    """Return the slopes of an unpenalized logistic regression, and their Wald standard errors."""
    estimator = LogisticRegression(tol=1e-8, max_iter=1000).fit(design, y, np.full(len(y), 1e6))
    risks = estimator.predict_proba(design)[:, 1]
    columns = np.column_stack([np.ones(len(y)), design])
    covariance = np.linalg.inv((columns.T * risks * (1 - risks)) @ columns)
    return estimator.coef_[0], np.sqrt(covariance.diagonal()[1:])


@pytest.mark.parametrize(("site_count", "row_count"), [(1, 4000), (4, 4000), (1, 30_000)])
def test_summarize_coefficients_matches_wald_errors_on_the_pooled_rows(site_count, row_count):
    rng = np.random.default_rng(0)
    X, y = simulate_site(rng, row_count)
    wards = rng.choice(["a", "b", "c"], row_count, p=[0.2, 0.7, 0.1])
    coefficients, errors = fit_maximum_likelihood(np.column_stack([X, wards == "b", wards == "c"]), y)
    X = X.assign(age=X.age * 1e9, ward=wards)
    sites = [LinearRulesClassifier().fit(X[start::site_count], y[start::site_count]) for start in range(site_count)]

    table = summarize_coefficients(integrate(sites))
    assert table.category.tolist() == [None, None, None, "a", "b", "c"]
    assert table.odds_ratio[3] == 1 and np.isnan(table.standard_error[3])
    table = table.drop(index=3)
    units = np.array([1, 1e9, 1, 1, 1])
    np.testing.assert_allclose(table.standard_error * units, errors, rtol=0.07)
    assert (abs(table.coefficient * units - coefficients) < errors / 2).all()
    np.testing.assert_allclose(table.high - table.low, 2 * 1.96 * table.standard_error, rtol=1e-4)
    assert (table.site_count == site_count).all()


def test_summarize_coefficients_counts_repeated_visits_as_one_person():
    X, y = simulate_site(np.random.default_rng(0), 600)
    _, errors = fit_maximum_likelihood(X, y)
    people = np.repeat(np.arange(600), 6)
    model = LinearRulesClassifier().fit(X.iloc[people], y.iloc[people], groups=people)
    np.testing.assert_allclose(summarize_coefficients(model).standard_error, errors, rtol=0.15)


def test_summarize_coefficients_reports_heterogeneity_only_where_sites_differ():
    rng = np.random.default_rng(1)
    sites = {}
    for name, treatment_effect in {"north": 0.4, "south": 0.7, "west": 1.3}.items():
        X, y = simulate_site(rng, 3000, odds_ratios=ODDS_RATIOS.mask(ODDS_RATIOS.index == "treated", treatment_effect))
        sites[name] = LinearRulesClassifier().fit(X, y)
    model = integrate(sites)
    table = summarize_coefficients(model).set_index("feature")
    assert (table.heterogeneity_p < 0.01).to_dict() == {"marker": False, "age": False, "treated": True}
    treated = table.loc["treated"]
    assert treated.i_squared > 0.9 and treated.random_low < treated.low < treated.high < treated.random_high
    by_site = summarize_coefficients(model, by_site=True).query("feature == 'treated'")
    assert by_site.site.tolist() == list(sites)
    np.testing.assert_allclose(by_site.odds_ratio, [0.4, 0.7, 1.3], rtol=0.15)


def test_summarize_coefficients_compares_each_class_with_the_first():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=5000)})
    y = (rng.gumbel(size=(5000, 3)) + np.outer(X.dose, [0, 0.5, -1])).argmax(axis=1)
    table = summarize_coefficients(LinearRulesClassifier().fit(X, y))
    assert table.label.tolist() == [1, 2]
    assert (abs(table.coefficient - [0.5, -1]) < 3 * table.standard_error).all()
    assert table.standard_error.between(0.03, 0.06).all()


def test_summarize_coefficients_gives_no_errors_for_an_svm_and_rejects_a_tree():
    X, y = simulate_site(np.random.default_rng(0), 500)
    assert summarize_coefficients(LinearRulesClassifier("hinge").fit(X, y)).standard_error.isna().all()
    with pytest.raises(ConjoinError, match="decision tree is not linear"):
        summarize_coefficients(TreeRulesClassifier().fit(X, y))


def test_estimate_heterogeneity_matches_a_worked_example():
    # Equal weights of 4: Q = 4 * (1 + 0 + 1), and tau^2 = (Q - 2) / (12 - 48 / 12).
    result = estimate_heterogeneity(np.array([0.0, 1.0, 2.0]), np.full(3, 0.5))
    assert result == pytest.approx((8, np.exp(-4), 0.75, 0.75, 1, np.sqrt(1 / 3)))
