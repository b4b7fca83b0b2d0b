import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from conjoin.learners import LinearRulesClassifier, TreeRulesClassifier
from conjoin.reports import disclosure, plot_forest, report, summarize_coefficients
from conjoin.reports.effects import build_interval_table
from conjoin.solver import integrate
from tests.support.simulated_sites import simulate_site


def integrate_sites(learner, marker_ratios, *, seed=0, row_count=1500, visit_count=1):
    rng = np.random.default_rng(seed)
    people = np.repeat(np.arange(row_count), visit_count)
    models = {}
    for number, ratio in enumerate(marker_ratios, 1):
        X, y = simulate_site(rng, row_count, odds_ratios=pd.Series({"amount": 1.5, "marker": ratio, "noise": 1.0}))
        X = X.assign(amount=X.amount * 1e9, noise=np.where(X.noise > 0, "high", "low"))
        models[f"site {number}"] = learner().fit(X.iloc[people], y.iloc[people], groups=people)
    return integrate(models)


@pytest.mark.parametrize("learner", [LinearRulesClassifier, TreeRulesClassifier])
def test_report_names_effects_of_one_sign_that_differ_in_size(learner):
    model = integrate_sites(learner, [6.0, 1.2])
    assert build_interval_table(model).disputed_features[0] == "marker"
    assert "The sites disagree beyond chance on marker (p &lt; 0.001)" in report(model).html


@pytest.mark.parametrize("learner", [LinearRulesClassifier, TreeRulesClassifier])
def test_disputed_features_allow_for_chance_and_repeated_visits(learner):
    models = [integrate_sites(learner, [2.0] * 3, seed=seed, row_count=200, visit_count=6) for seed in range(12)]
    tables = list(map(build_interval_table, models))
    assert all(len(table.adjusted_p_values) == 3 for table in tables)
    assert sum(bool(table.disputed_features) for table in tables) <= 2


def test_report_claims_nothing_about_sites_that_are_too_small():
    assert "beyond chance" not in report(integrate_sites(TreeRulesClassifier, [6.0, 0.2], row_count=24)).html


def test_coefficients_command_gives_the_same_numbers_in_each_format(conjoin, tmp_path):
    model = integrate_sites(LinearRulesClassifier, [4.0, 1.2])
    model.save(tmp_path / "model.json")
    amount = summarize_coefficients(model).iloc[0]
    assert amount.step == 1e9 and amount.step_low < 1.5 < amount.step_high
    options = ["--by-site", "-o", tmp_path / "sites.csv", "--html", tmp_path / "page.html"]
    run = conjoin("coefficients", tmp_path / "model.json", *options)
    interval = f"{amount.step_odds_ratio:.2f} ({amount.step_low:.2f} to {amount.step_high:.2f})"
    for text in (run.out, (tmp_path / "page.html").read_text(encoding="utf-8")):
        assert "amount, per 1,000,000,000" in text and interval in text and "site 2" in text
    expected = summarize_coefficients(model, by_site=True).coefficient
    np.testing.assert_allclose(pd.read_csv(tmp_path / "sites.csv").coefficient, expected)
    result = json.loads(conjoin("coefficients", tmp_path / "model.json", "--json").out)
    assert result["sites_disagree_on"] == ["marker"] and result["coefficients"][0]["low"] == amount.low


def test_plot_forest_starts_with_the_disputed_feature():
    ax = plot_forest(integrate_sites(LinearRulesClassifier, [4.0, 1.2]), ax=Figure().add_subplot())
    assert [label.get_text() for label in ax.get_yticklabels()][:3] == ["marker, per unit", "site 1", "site 2"]


def test_disclosure_lists_the_information_of_each_source():
    text = str(disclosure(integrate_sites(LinearRulesClassifier, [2.0, 2.0], row_count=300, visit_count=3)))
    assert "site 2: The Hessian of the log-likelihood: a 4 by 4 matrix" in text
    assert "site 1: The second moments" in text and "person has about 3 rows" in text
