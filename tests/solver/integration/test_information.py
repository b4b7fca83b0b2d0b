import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from conjoin.learners import LinearRulesClassifier
from conjoin.reports import summarize_coefficients
from conjoin.rules import ConjoinError
from conjoin.rules.model_file import decode_model, encode_model
from conjoin.rules.text.description import build_scorecard
from conjoin.solver import integrate
from conjoin.solver.integration.attenuation import compute_attenuation
from tests.support.environment import ROUNDS
from tests.support.simulated_sites import ODDS_RATIOS, simulate_site


def fit_sites(sites, **options):
    return [LinearRulesClassifier(**options).fit(X, y).model_ for X, y in sites]


def compute_expected_over_observed(model, sites):
    X, y = map(pd.concat, zip(*sites, strict=True))
    return model.predict_proba(X)[:, 1].sum() / y.sum()


def replace_site(model, **fields):
    (site,) = model.decision.sites
    return replace(model, decisions=(replace(model.decision, sites=(replace(site, **fields),)),))


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_integrate_matches_logistic_regression_on_the_pooled_rows(seed):
    rng = np.random.default_rng(seed)
    class_count = 2 + seed % 2
    numbers = rng.normal(size=(9000, 3)) @ rng.normal(size=(3, 3))
    numbers /= numbers.std(axis=0)
    wards = rng.choice(["a", "b", "c"], len(numbers), p=[0.6, 0.3, 0.1])
    design = np.column_stack([numbers, wards[:, None] == np.array(["a", "b", "c"])])
    scores = design @ rng.normal(0, 0.5, (6, class_count))
    scores[:, 0] += seed % 3
    y = (rng.random((len(scores), 1)) > softmax(scores, axis=1).cumsum(axis=1)).sum(axis=1)
    units = 10.0 ** rng.integers(-9, 13, 3)
    X = pd.DataFrame((numbers + 5) * units, columns=["x", "y", "z"]).assign(ward=wards)

    sites = fit_sites((X[start:6000:3], y[start:6000:3]) for start in range(3))
    integrated = integrate([decode_model(encode_model(site), "site") for site in sites])
    pooled = LogisticRegression(max_iter=1000).fit(design[:6000], y[:6000])
    expected_loss = log_loss(y[6000:], pooled.predict_proba(design[6000:]))
    assert log_loss(y[6000:], integrated.predict_proba(X[6000:])) == pytest.approx(expected_loss, abs=0.001)
    assert build_scorecard(integrated) is not None


def test_integrate_recovers_the_odds_ratios_when_one_site_of_four_measured_the_marker():
    rng = np.random.default_rng(0)
    sites = [simulate_site(rng, 5000) for _ in range(4)]
    models = fit_sites([sites[0], *((X.drop(columns="marker"), y) for X, y in sites[1:])])
    integrated = integrate(models)
    table = summarize_coefficients(integrated).set_index("feature")
    np.testing.assert_allclose(table.odds_ratio[ODDS_RATIOS.index], ODDS_RATIOS, rtol=0.1)
    assert table.site_count.to_dict() == {"marker": 1, "age": 4, "treated": 4}
    assert (table.heterogeneity_p.dropna() > 0.01).all()
    assert ((table.random_high - table.random_low) / (table.high - table.low)).min() > 0.999
    assert compute_expected_over_observed(integrated, sites) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("case", ["severity", "baseline risk", "balanced", "many features", "too few events"])
def test_integrate_predicts_the_overall_prevalence(case):
    rng = np.random.default_rng(0)
    if case == "severity":
        sites = [simulate_site(rng, 1500, intercept=-2, severity=severity) for severity in (-1, 0, 0.5, 1)]
    elif case == "baseline risk":
        sites = [simulate_site(rng, 1500, intercept=intercept) for intercept in (-4, -3, -2, 0)]
    elif case == "balanced":
        sites = [simulate_site(rng, 1500, intercept=-3.5) for _ in range(4)]
    elif case == "many features":
        odds_ratios = pd.Series(np.exp(rng.normal(0, 0.2, 10))).add_prefix("x")
        sites = [simulate_site(rng, 400, intercept=-3.3, odds_ratios=odds_ratios) for _ in range(10)]
    else:
        sites = [simulate_site(rng, 100, intercept=-4) for _ in range(40)]
    models = fit_sites(sites)
    if case == "balanced":
        models[:2] = fit_sites(sites[:2], class_weight="balanced")
    integrated = integrate(models)
    tolerance = 0.08 if case in ("many features", "too few events") else 0.04
    assert compute_expected_over_observed(integrated, sites) == pytest.approx(1, abs=tolerance)


def test_integrate_does_not_shrink_an_odds_ratio_over_many_small_sites():
    rng = np.random.default_rng(0)
    odds_ratios = ODDS_RATIOS[["age", "treated"]]
    sites = [simulate_site(rng, 100, odds_ratios=odds_ratios) for _ in range(40)]
    table = summarize_coefficients(integrate(fit_sites(sites)))
    pooled = LogisticRegression().fit(*map(pd.concat, zip(*sites, strict=True)))
    np.testing.assert_allclose(table.coefficient, pooled.coef_[0], atol=0.025)


def test_integrate_does_not_impute_a_feature_that_is_constant_at_a_site():
    rng = np.random.default_rng(0)
    sites = []
    for male_proportion in (0.5, 1.0):
        X = pd.DataFrame({"male": (rng.random(4000) < male_proportion).astype(int)})
        X["height"] = rng.normal(size=4000) + 2 * X.male
        sites.append((X, pd.Series(rng.logistic(size=4000) < -2 + 1.5 * X.male + 0.3 * X.height)))
    integrated = integrate(fit_sites(sites))
    np.testing.assert_allclose(summarize_coefficients(integrated).coefficient, [1.5, 0.3], rtol=0.2)
    assert compute_expected_over_observed(integrated, sites[1:]) == pytest.approx(1, abs=0.03)


def test_integrate_accepts_linear_models_without_information():
    rng = np.random.default_rng(0)
    first, second = fit_sites(simulate_site(rng, 2000) for _ in range(2))
    table = summarize_coefficients(integrate([first, replace_site(second, information=None)]))
    np.testing.assert_allclose(table.odds_ratio, ODDS_RATIOS, rtol=0.15)
    assert table.standard_error.isna().all()


def test_integrate_rejects_an_information_matrix_of_the_wrong_size():
    first, second = fit_sites(simulate_site(np.random.default_rng(seed), 500) for seed in range(2))
    information = second.decision.sites[0].information
    truncated = replace(information, hessian=replace(information.hessian, multiples=(1,)))
    with pytest.raises(ConjoinError, match="information matrix is invalid"):
        integrate([first, replace_site(second, information=truncated)])


@pytest.mark.parametrize("intercept", [0.0, -4.0])
def test_compute_attenuation_matches_a_fit_without_the_omitted_feature(intercept):
    measured, omitted = np.random.default_rng(0).normal(size=(2, 200_000))
    risks = expit(intercept + measured + 1.5 * omitted)
    marginal = LogisticRegression().fit(
        np.tile(measured, 2)[:, None], np.repeat([1, 0], len(risks)), np.concatenate([risks, 1 - risks])
    )
    prevalences = np.array([1 - risks.mean(), risks.mean()])
    assert compute_attenuation(prevalences, np.ones(2), np.full(2, 1.5)) == pytest.approx(
        marginal.coef_[0, 0], abs=0.01
    )
