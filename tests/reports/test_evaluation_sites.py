"""Combined evaluations against those of the pooled rows, their heterogeneity, and leave-one-site-out validation."""

import msgspec
import numpy as np
import pandas as pd
import pytest

from conjoin.learners import LinearRulesClassifier
from conjoin.reports import combine, disclosure, evaluate, protect_evaluation, read_evaluation, save_evaluation
from conjoin.rules import ConjoinError
from conjoin.solver import integrate
from tests.support.environment import ROOT
from tests.support.heart import DICTIONARY, load_hospital
from tests.support.risk_sites import build_risk_model, simulate_risk_site

MODEL = build_risk_model()
SCENARIOS = {
    "intercepts": [(1500, -1.0, intercept, 1.0) for intercept in (-0.9, -1.1, -0.9, 0.9)],
    "case mix": [(2000, -4.0, 0.0, 1.0), (400, 1.0, 0.0, 1.0), (800, -1.5, 0.0, 1.0)],
    "slopes": [(1000, -2.0, 0.5, 0.3), (1000, 0.0, -0.5, 1.6)],
    "small sites": [(150, -2.0 + index / 6, 0.3 * (-1) ** index, 1.0) for index in range(12)],
}


def simulate_sites(scenario, decimals=6):
    random = np.random.default_rng(0)
    return [simulate_risk_site(random, *parameters).round(decimals) for parameters in SCENARIOS[scenario]]


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("decimals", [0, 6])
@pytest.mark.parametrize("protected", [False, True])
def test_combine_matches_the_pooled_rows(scenario, decimals, protected):
    tables = simulate_sites(scenario, decimals)
    models = [MODEL, build_risk_model(0.5, -0.3)]
    sites = [evaluate(models, table) for table in tables]
    combined = combine(list(map(protect_evaluation, sites)) if protected else sites)
    pooled = evaluate(models, pd.concat(tables))
    for key, expected in pooled.models[0].figures.items():
        actual = combined.models[0].figures[key]
        width = expected.high - expected.low
        if actual.count_bounds or actual.value_bounds:
            assert actual.low <= expected.low <= expected.high <= actual.high, key
        else:
            assert actual.value == pytest.approx(expected.value, abs=width * (0.3 if protected else 0.03)), key
            assert actual.high - actual.low == pytest.approx(width, rel=0.3), key
    curves = (result.models[0].decision_curve.points for result in (combined, pooled))
    for actual, expected in zip(*curves, strict=True):
        minimum, maximum = actual.net_benefit.value_bounds or [actual.net_benefit.value] * 2
        assert minimum <= expected.net_benefit.value <= maximum
    aucs = [model.figures["auc"].value for model in combined.models]
    assert combined.differences[0].figures["auc"].value == pytest.approx(aucs[1] - aucs[0])


def test_combine_keeps_the_wider_intervals_of_grouped_rows():
    tables = [table[:300] for table in simulate_sites("intercepts")]
    expected = combine([evaluate(MODEL, table) for table in tables]).models[0].figures
    visits = [table.loc[table.index.repeat(5)] for table in tables]
    actual = combine([evaluate(MODEL, table, groups=table.index) for table in visits]).models[0].figures
    for key, estimate in expected.items():
        assert actual[key].high - actual[key].low == pytest.approx(estimate.high - estimate.low, rel=0.2), key


def test_combine_shows_each_site_and_names_a_disagreement(tmp_path):
    sites = {name: evaluate(MODEL, table) for name, table in zip("abcd", simulate_sites("intercepts"), strict=True)}
    combined = combine(sites)
    intercepts = [site.models[0].figures["calibration_intercept"] for site in sites.values()]
    values, errors = np.array([(estimate.value, estimate.error) for estimate in intercepts]).T
    q = np.sum(((values - np.average(values, weights=errors**-2)) / errors) ** 2)
    result = combined.models[0].heterogeneity["calibration_intercept"]
    assert (result.q, result.i_squared) == pytest.approx((q, 1 - 3 / q))
    (sentence,) = [note for note in combined.notes if "disagree beyond chance" in note]
    assert f"to {values[3]:.3f} at d)" in sentence
    assert "slope" not in sentence
    assert all(str(estimate) in str(combined) for estimate in intercepts)
    save_evaluation(combined, tmp_path / "all.json")
    assert read_evaluation(tmp_path / "all.json") == protect_evaluation(combined)
    assert "d: Model model" in disclosure(combined).sections


def test_equal_sites_seldom_disagree():
    random = np.random.default_rng(1)
    alarm_count = 0
    for _ in range(60):
        sites = [protect_evaluation(evaluate(MODEL, simulate_risk_site(random, 300))) for _ in range(3)]
        alarm_count += any("disagree" in note for note in combine(sites).notes)
    assert alarm_count <= 6


def test_combining_in_steps_equals_combining_at_once():
    sites = [evaluate(MODEL, table) for table in simulate_sites("intercepts")]
    assert combine([combine(sites[:2]), *sites[2:]]) == combine(sites)
    with pytest.raises(ConjoinError, match="repeats an earlier evaluation"):
        combine([combine(sites[:2]), sites[0]])


def test_sites_without_histograms_still_pool_the_intercept():
    tables = simulate_sites("intercepts")
    sites = []
    for table in tables:
        site = evaluate(MODEL, table)
        sites.append(msgspec.structs.replace(site, models=(msgspec.structs.replace(site.models[0], histograms=None),)))
    combined = combine(sites)
    expected = evaluate(MODEL, pd.concat(tables)).models[0].figures["calibration_intercept"].value
    assert combined.models[0].figures["calibration_intercept"].value == pytest.approx(expected, abs=0.01)
    assert "weighted means of the sites' own AUC, average precision, KS and calibration slope" in str(combined)


def test_version_1_files_get_a_baseline_and_predictive_values():
    stored = read_evaluation(ROOT / "tests" / "golden" / "evaluation-1.json")
    estimates = combine([stored, msgspec.structs.replace(stored, notes=("Another site.",))]).models[0].figures
    assert estimates["baseline_accuracy"].value == 149 / 200
    assert estimates["ppv"].value == 118 / (118 + 24)
    for key in ("auc", "calibration_slope", "calibration_intercept"):
        assert estimates[key].value == pytest.approx(stored.models[0].figures[key].value)


@pytest.fixture(scope="module")
def hospitals():
    tables = {name: load_hospital(name) for name in ("cleveland", "budapest", "long_beach")}
    models = {name: LinearRulesClassifier(dictionary=DICTIONARY).fit(*table) for name, table in tables.items()}
    without = {name: integrate([model for other, model in models.items() if other != name]) for name in models}
    return tables, without, integrate(models)


def test_combine_recognises_leave_one_site_out(hospitals):
    tables, without, _ = hospitals
    combined = combine({name: evaluate(without[name], *table) for name, table in tables.items()})
    assert combined.models[0].origin == "leave-one-site-out"
    correct = np.concatenate([without[name].predict(X) == y for name, (X, y) in tables.items()])
    assert combined.models[0].figures["accuracy"].value == pytest.approx(correct.mean())
    assert protect_evaluation(combined).models[0].origin == "leave-one-site-out"


def test_combine_rejects_a_model_that_contains_the_evaluated_site(hospitals):
    tables, without, full_model = hospitals
    cleveland, budapest, _ = (evaluate(without[name], *table) for name, table in tables.items())
    X, y = tables["long_beach"]
    with pytest.raises(ConjoinError, match="Site 1 evaluated model, .* contains that site"):
        combine([evaluate(without["cleveland"], X, y), budapest])
    with pytest.raises(ConjoinError, match="Site 3 evaluated model, .* contains that site"):
        combine([cleveland, budapest, evaluate(full_model, X[:100], y[:100])])
    with pytest.raises(ConjoinError, match="leave out the same site"):
        combine([cleveland, budapest, evaluate(without["budapest"], X[:100], y[:100])])
