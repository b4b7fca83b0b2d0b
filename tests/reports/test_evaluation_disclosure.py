"""Reconstruction attempts on evaluation files and reports. Each also runs on exact figures, where it must succeed."""

import itertools
import json
import re

import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_wine

from conjoin.learners import LinearRulesClassifier, TreeRulesClassifier
from conjoin.reports import combine, disclosure, evaluate, protect_evaluation, read_evaluation, report, save_evaluation
from conjoin.reports.charts.performance import build_roc_chart, evaluate_models
from conjoin.rules.disclosure import compute_count_bounds
from tests.support.environment import ROOT
from tests.support.heart import load_hospital
from tests.support.risk_sites import build_risk_model, simulate_risk_site

AGES = np.arange(40, 96)


def simulate_site(random, row_count, intercept=-8.0):
    age = random.choice(AGES, row_count)
    return pd.DataFrame({"age": age, "died": random.binomial(1, expit(intercept + 0.1 * age))})


@pytest.fixture(scope="module")
def model():
    rows = simulate_site(np.random.default_rng(0), 3000)
    return LinearRulesClassifier().fit(rows[["age"]], rows.died).model_


@pytest.fixture(scope="module")
def heart_models():
    X, y = load_hospital("cleveland")
    return {"tree": TreeRulesClassifier().fit(X, y), "linear": LinearRulesClassifier().fit(X, y)}


def predict_risks(model, ages):
    return model.predict_proba(pd.DataFrame({"age": ages}))[:, 1]


def encode_as_json(evaluation):
    return json.loads(msgspec.json.encode(evaluation))


def test_protect_evaluation_prevents_reconstruction_from_the_brier_score(model):
    site = pd.DataFrame({"age": [47, 66, 91], "died": [0, 0, 1]})
    exact = evaluate(model, site)
    brier = exact.models[0].figures["brier"]
    candidates = np.array(list(itertools.product(range(len(AGES)), repeat=3)))
    errors = (predict_risks(model, AGES)[candidates] - [0, 0, 1]) ** 2
    distances = np.hypot(errors.mean(axis=1) - brier.value, errors.std(axis=1, ddof=1) / 3**0.5 - brier.error)
    assert sorted(AGES[candidates[distances.argmin()]]) == [47, 66, 91]

    other_site = pd.DataFrame({"age": [80, 81, 52], "died": [1, 1, 0]})
    assert protect_evaluation(exact) == protect_evaluation(evaluate(model, other_site))
    assert not protect_evaluation(exact).models[0].figures


def test_protected_file_and_report_are_independent_of_a_single_event(model):
    survivors = pd.DataFrame({"age": np.random.default_rng(1).integers(40, 60, 49), "died": 0})
    files = set()
    pages = set()
    for age in (45, 70, 94):
        site = pd.concat([survivors, pd.DataFrame({"age": [age], "died": [1]})])
        exact = evaluate(model, site)
        survivor_errors = (predict_risks(model, survivors.age) ** 2).sum()
        event_error = 50 * exact.models[0].figures["brier"].value - survivor_errors
        assert AGES[np.abs((1 - predict_risks(model, AGES)) ** 2 - event_error).argmin()] == age
        files.add(msgspec.json.encode(protect_evaluation(exact)))
        pages.add(re.sub("Made on .* UTC", "", report(model, site).html))
    assert len(files) == len(pages) == 1


def test_protect_evaluation_withholds_small_class_sizes(model):
    sites = [pd.DataFrame({"age": 50, "died": np.arange(50) < death_count}).astype(int) for death_count in (1, 2, 3, 4)]
    assert len({msgspec.json.encode(protect_evaluation(evaluate(model, site))) for site in sites}) == 1


def test_protect_evaluation_hides_small_cells_from_differencing(model):
    """The sites differ in one cell of the confusion matrix, so counts that differ between them would expose it."""
    published = set()
    for missed_count in range(5):
        ages = [50] * 60 + [90] * 12 + [50] * missed_count + [90] * (30 - missed_count)
        exact = evaluate(model, pd.DataFrame({"age": ages, "died": [0] * 72 + [1] * 30}))
        accuracy, specificity = (exact.models[0].figures[name] for name in ("accuracy", "specificity"))
        assert 30 - round(accuracy.value * 102 - specificity.value * 72) == missed_count
        performance = protect_evaluation(exact).models[0]
        shares = [estimate for estimate in performance.figures.values() if estimate.kind == "share"]
        published.add((*shares, performance.confusion_bounds))
        assert all(bin_.observed >= 5 and bin_.rows - bin_.observed >= 5 for bin_ in performance.calibration)
    assert len(published) == 1


def test_protect_evaluation_counts_people_in_cells(model):
    patients = pd.DataFrame({"age": [50] * 20 + [90] * 20 + [50] + [90] * 20, "died": [0] * 40 + [1] * 21})
    visits = patients.loc[patients.index.repeat(6)]
    assert protect_evaluation(evaluate(model, visits)).models[0].confusion[1][0] == 6
    protected = protect_evaluation(evaluate(model, visits.assign(patient=visits.index)))
    assert protected.models[0].confusion_bounds[1][0] == (0, 29)
    assert protected.people == 61
    assert "_people" not in json.dumps(encode_as_json(protected)["models"])


def test_protect_evaluation_hides_rare_unknown_classes(model):
    site = simulate_site(np.random.default_rng(2), 200)
    site.loc[0, "died"] = 7531
    assert "7531" in str(evaluate(model, site))
    assert "7531" not in json.dumps(encode_as_json(protect_evaluation(evaluate(model, site))))
    assert "7531" not in report(model, site).html


def test_build_roc_chart_coarsens_a_protected_curve(heart_models):
    X, y = load_hospital("budapest")
    models = {"linear": heart_models["linear"].model_}
    min_steps = []
    for protected in (False, True):
        (line,) = build_roc_chart(evaluate_models(models, X.assign(disease=y), None, protected=protected)).lines
        min_steps.append(np.diff(np.unique(line.y)[1:-1]).min() * y.sum())
    assert min_steps[0] == pytest.approx(1)
    assert min_steps[1] > 2.5


@pytest.mark.parametrize("rows_per_person", [1.0, 2.5])
def test_count_bounds_partition_the_counts(rows_per_person):
    for total in range(1, 70):
        bounds = [compute_count_bounds(count, total, rows_per_person) for count in range(total + 1)]
        for count, (minimum, maximum) in enumerate(bounds):
            assert minimum <= count <= maximum
            assert set(bounds[minimum : maximum + 1]) == {(minimum, maximum)}
        assert bounds[0][1] >= min(4, total)


@pytest.mark.parametrize("seed", range(40))
def test_protected_figures_cover_the_exact_ones(heart_models, seed, tmp_path):
    random = np.random.default_rng(seed)
    X, y = load_hospital(["budapest", "zurich"][seed % 2])
    rows = random.choice(len(y), random.choice([2, 7, 12, 30, 60, 120]), replace=False)
    groups = random.integers(len(rows), size=len(rows)) if seed % 3 == 0 else None
    exact = evaluate(heart_models, X.iloc[rows], y.iloc[rows], groups=groups)
    save_evaluation(exact, tmp_path / "site.json")
    protected = read_evaluation(tmp_path / "site.json")
    for performance, published in zip(exact.models, protected.models, strict=True):
        bounds = published.get_confusion_bounds()
        assert (bounds[..., 0] <= performance.confusion).all()
        assert (bounds[..., 1] >= performance.confusion).all()
    for part, published in zip(
        (*exact.models, *exact.differences), (*protected.models, *protected.differences), strict=True
    ):
        for name, estimate in published.figures.items():
            assert estimate.low - 1e-9 <= part.figures[name].value <= estimate.high + 1e-9 or name == "auc"
            assert estimate.low <= estimate.value <= estimate.high
    assert "Safeguards" in disclosure(exact).sections
    assert combine([protected]).rows == len(rows)


def test_protected_sites_combine_accurately_and_name_what_was_withheld(heart_models):
    exact = [evaluate(heart_models, *load_hospital(name)) for name in ("budapest", "zurich", "long_beach")]
    expected = combine(exact)
    combined = combine(list(map(protect_evaluation, exact)))
    for performance, published in zip(expected.models, combined.models, strict=True):
        for name in ("accuracy", "sensitivity", "specificity", "auc", "brier"):
            assert published.figures[name].value == pytest.approx(performance.figures[name].value, abs=0.015)
    assert "1 site of 3, with 123 rows, withheld specificity" in str(combined)
    assert combine([exact[0], *map(protect_evaluation, exact[1:])]) == combined


def test_combine_protects_a_version_1_file():
    stored = read_evaluation(ROOT / "tests" / "golden" / "evaluation-1.json")
    other = protect_evaluation(msgspec.structs.replace(stored, target="other"))
    combined = combine([stored, other])
    assert combined.protected
    assert combined.rows == 2 * stored.rows
    expected = stored.models[0].figures["accuracy"].value
    assert combined.models[0].figures["accuracy"].value == pytest.approx(expected, abs=0.02)


def test_grouped_intervals_agree_with_the_cluster_bootstrap(model):
    random = np.random.default_rng(3)
    patients = simulate_site(random, 200)
    visits = patients.loc[patients.index.repeat(random.integers(1, 12, 200))]
    visits = visits.assign(age=visits.age + random.integers(-4, 5, len(visits)))
    figures = evaluate(model, visits, groups=visits.index).models[0].figures
    risks = predict_risks(model, visits.age)
    died = visits.died.to_numpy()
    wins = np.sign(risks[died == 1, None] - risks[died == 0]) / 2 + 0.5
    draws = []
    for weights in random.multinomial(200, np.full(200, 1 / 200), 1000)[:, visits.index]:
        event_weights, other_weights = (weights[died == label] / weights[died == label].sum() for label in (1, 0))
        accuracy = np.average((risks > 0.5) == died, weights=weights)
        draws.append((accuracy, event_weights @ wins @ other_weights, np.average((risks - died) ** 2, weights=weights)))
    for name, (low, high) in zip(
        ("accuracy", "auc", "brier"), np.quantile(draws, [0.025, 0.975], axis=0).T, strict=True
    ):
        assert figures[name].high - figures[name].low == pytest.approx(high - low, rel=0.12)


def test_evaluate_intervals_do_not_shrink_with_duplicated_rows(heart_models):
    X, y = load_hospital("budapest")
    rows = np.arange(len(y)).repeat(5)
    single = evaluate(heart_models, X, y)
    repeated = evaluate(heart_models, X.iloc[rows], y.iloc[rows], groups=rows)
    for expected, actual in zip(
        (single.models[1], *single.differences), (repeated.models[1], *repeated.differences), strict=True
    ):
        for name, estimate in expected.figures.items():
            assert actual.figures[name].high - actual.figures[name].low == pytest.approx(
                estimate.high - estimate.low, rel=0.2
            )


@pytest.fixture(scope="module")
def wine():
    X, y = load_wine(return_X_y=True, as_frame=True)
    X = X.iloc[:, :2]
    return {"tree": TreeRulesClassifier().fit(X, y), "linear": LinearRulesClassifier().fit(X, y)}, X, y


@pytest.mark.parametrize("seed", range(30))
def test_protected_ranges_cover_the_counts_of_several_classes(wine, seed, tmp_path):
    models, X, y = wine
    random = np.random.default_rng(seed)
    weights = random.dirichlet([0.6] * 3)[y]
    rows = random.choice(len(y), random.choice([6, 20, 80, 400]), p=weights / weights.sum())
    labels = np.where(np.arange(len(rows)) < seed % 3, 9, y.iloc[rows])
    groups = rows if seed % 4 == 0 else None
    exact = evaluate(models, X.iloc[rows], labels, positive=[None, 1][seed % 2], groups=groups)
    save_evaluation(exact, tmp_path / "site.json")
    protected = read_evaluation(tmp_path / "site.json")
    for performance, published in zip(exact.models, protected.models, strict=True):
        bounds = published.get_confusion_bounds()
        assert ((bounds[..., 0] <= performance.confusion) & (performance.confusion <= bounds[..., 1])).all()
        for name, estimate in published.figures.items():
            if estimate.kind == "share":
                assert estimate.low - 1e-9 <= performance.figures[name].value <= estimate.high + 1e-9
    other_site = evaluate(models, X, y, positive=exact.positive)
    save_evaluation(combine([protected, other_site]), tmp_path / "all.json")
    assert read_evaluation(tmp_path / "all.json").rows == len(rows) + len(y)


def test_combine_flags_and_bounds_the_estimates_that_omit_small_sites(model):
    large_site = pd.DataFrame({"age": [50] * 200 + [90] * 30 + [50] * 10, "died": [0] * 200 + [1] * 40})
    small_sites = [pd.DataFrame({"age": 50, "died": [0] * size + [1] * 4}) for size in (100, 120, 140)]
    exact = [evaluate(model, site) for site in (large_site, *small_sites)]
    combined = combine(list(map(protect_evaluation, exact)))
    estimates = combined.models[0].figures
    assert estimates["sensitivity"].value == 30 / 40
    assert str(estimates["sensitivity"]).endswith("without 3 sites")
    assert estimates["specificity"].omitted_sites == 0
    assert combined.notes[0].startswith("Warning: 3 sites of 4, with 372 rows, withheld")
    assert "may be biased" in combined.notes[0]
    # All 12 events of the small sites were missed, which is the worst case.
    assert combine(exact).models[0].figures["sensitivity"].value == 30 / 52
    assert f"sensitivity of model lies between {30 / 52:.1%} and {42 / 52:.1%}" in str(combined)


def build_site(event_log_odds, other_log_odds):
    events = [1] * len(event_log_odds) + [0] * len(other_log_odds)
    return pd.DataFrame({"x": [*event_log_odds, *other_log_odds], "event": events})


def test_predictive_values_and_net_benefit_do_not_give_a_small_cell():
    published = set()
    for false_count in range(5):
        site = build_site([-2.0] * 12 + [2.0] * 18, [2.0] * false_count + [-2.0] * (70 - false_count))
        exact = evaluate(build_risk_model(), site, risk_thresholds=[0.2, 0.5])
        figures = exact.models[0].figures
        assert round(18 / figures["ppv"].value - 18) == false_count
        assert round(70 - 12 * figures["npv"].value / (1 - figures["npv"].value)) == false_count
        assert round(18 - 100 * exact.models[0].decision_curve.points[1].net_benefit.value) == false_count
        performance = protect_evaluation(exact).models[0]
        proportions = [performance.figures[key] for key in ("ppv", "npv", "baseline_accuracy")]
        published.add((*proportions, performance.decision_curve, performance.histograms))
    assert len(published) == 1


def test_two_risk_thresholds_do_not_isolate_one_person():
    published = set()
    for log_odds in (-2.0, -1.0):
        site = build_site([log_odds] + [-2.0] * 11 + [2.0] * 18, [2.0] * 10 + [-2.0] * 60)
        exact = evaluate(build_risk_model(), site, risk_thresholds=[0.2, 0.3])
        lower, upper = exact.models[0].decision_curve.points
        assert lower.true_positives[0] - upper.true_positives[0] == (log_odds == -1.0)
        published.add(protect_evaluation(exact).models[0].decision_curve)
    assert len(published) == 1


def test_log_loss_and_histograms_do_not_give_the_risk_of_an_outlier():
    known_rows = build_site([2.0] * 30, [-2.0] * 69)
    known_loss = 99 * evaluate(build_risk_model(), known_rows).models[0].figures["log_loss"].value
    log_losses = set()
    histograms = set()
    for log_odds in np.linspace(-10, -5, 11):
        exact = evaluate(build_risk_model(), pd.concat([known_rows, build_site([log_odds], [])]))
        outlier_loss = 100 * exact.models[0].figures["log_loss"].value - known_loss
        assert -np.log(np.expm1(outlier_loss)) == pytest.approx(log_odds)
        performance = protect_evaluation(exact).models[0]
        log_losses.add(performance.figures["log_loss"])
        histograms.add(performance.histograms)
    assert len(log_losses) <= 3
    assert len(histograms) == 1


def test_histograms_do_not_give_the_risk_of_one_person_with_many_visits():
    people = simulate_risk_site(np.random.default_rng(4), 200)
    published = set()
    for log_odds in (10.0, 13.0):
        site = pd.concat([people, build_site([log_odds] * 12, [])])
        exact = evaluate(build_risk_model(), site, groups=[*range(200), *[200] * 12])
        histogram = exact.models[0].histograms[0]
        assert histogram.cells[-1] * histogram.step == pytest.approx(log_odds, abs=0.01)
        published.add(protect_evaluation(exact).models[0].histograms)
    assert len(published) == 1


def test_combined_totals_less_the_other_sites_do_not_give_a_small_site():
    large_site = evaluate(build_risk_model(), simulate_risk_site(np.random.default_rng(5), 400))
    published = set()
    for event_count in (1, 2, 3, 4):
        small_site = evaluate(build_risk_model(), build_site([-2.0] * event_count, [-2.0] * (50 - event_count)))
        exact = combine([large_site, small_site])
        assert exact.models[0].decision_curve.events - large_site.models[0].decision_curve.events == event_count
        published.add(msgspec.json.encode(protect_evaluation(exact)))
    assert len(published) == 1
