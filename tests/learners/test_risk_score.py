import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from conjoin.formats import load, to_rules
from conjoin.learners import RiskScoreClassifier
from conjoin.learners.risk_score import fitting, selection
from conjoin.learners.risk_score.binning import Sample, bin_feature
from conjoin.learners.risk_score.points import round_points
from conjoin.learners.risk_score.selection import ConditionSelector, fit_conditions
from conjoin.rules import ConjoinError, Feature, Member, Missing, RuleSet, Threshold
from conjoin.solver import check, find, integrate
from tests.support.estimator_contract import assert_passes_estimator_checks
from tests.support.exports import assert_sql_matches_predict, predict_with_asp
from tests.support.heart import DICTIONARY, HEART, load_hospital
from tests.support.sql_engines import get_column_types, open_database


def generate_patients(row_count, seed=0, intercept=-4.0):
    """Return rows, labels and true risks. The log-odds are 2, 1 and 1 times three conditions, one of each kind."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 90, row_count),
            "ward": rng.choice(list("abcdef"), row_count),
            "lactate": np.where(rng.random(row_count) < 0.3, np.nan, rng.normal(size=row_count)),
            "noise": rng.normal(size=row_count),
        }
    )
    risks = expit(intercept + 2.0 * (X["age"] > 65) + X["ward"].isin(["b", "e"]) + X["lactate"].isna())
    return X, pd.Series(rng.random(row_count) < risks, name="death").astype(int), risks.to_numpy()


def get_points(model):
    rule_sets = [value for value in model.values.values() if isinstance(value, RuleSet)]
    return {value.clauses[0].conditions[0]: value.clauses[0].outputs[0] for value in rule_sets}


def fit_hospital(name, **options):
    X, y = load_hospital(name)
    return RiskScoreClassifier(dictionary=DICTIONARY, **options).fit(X, y).model_


def test_estimator_checks():
    assert_passes_estimator_checks(RiskScoreClassifier())


def test_fit_recovers_a_planted_score_without_further_conditions():
    X, y, risks = generate_patients(20_000)
    model = RiskScoreClassifier().fit(X, y).model_
    expected = {Threshold("age", ">", 65): 2, Member("ward", ("b", "e")): 1, Missing("lactate"): 1}
    assert get_points(model) == expected
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], risks, rtol=0.15)


def test_risks_stay_calibrated_if_a_large_class_is_sampled(monkeypatch):
    monkeypatch.setattr(fitting, "_MAX_ROWS_PER_CLASS", 1_500)
    X, y, risks = generate_patients(20_000)
    predicted = RiskScoreClassifier().fit(X, y).predict_proba(X)[:, 1]
    assert predicted.mean() == pytest.approx(y.mean(), rel=0.05)
    assert roc_auc_score(y, predicted) > roc_auc_score(y, risks) - 0.01


@pytest.mark.parametrize(("max_conditions", "max_points"), [(0, 5), (1, 5), (4, 1), (7, 3)])
def test_fit_respects_the_limits(max_conditions, max_points):
    model = fit_hospital("cleveland", max_conditions=max_conditions, max_points=max_points)
    assert model.size.conditions == max_conditions
    assert set(get_points(model).values()) <= set(range(1, max_points + 1))


def test_smoothing_keeps_the_risks_for_random_labels_near_the_overall_rate(monkeypatch):
    def compute_deviation(seed):
        X, _, _ = generate_patients(500, seed)
        y = np.random.default_rng(100 + seed).random(len(X)) < 0.2
        return RiskScoreClassifier().fit(X, y).predict_proba(X)[:, 1].std()

    smoothed_total = sum(map(compute_deviation, range(5)))
    monkeypatch.setattr(fitting, "_SMOOTHING_EVENTS", 0.0)
    monkeypatch.setattr(selection, "_CHANCE_GAIN", 0.0)
    assert smoothed_total < sum(map(compute_deviation, range(5))) / 2


def test_the_ranking_does_not_depend_on_units_or_on_the_scale_of_weights():
    X, y = load_hospital("cleveland")
    expected = RiskScoreClassifier().fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(RiskScoreClassifier().fit(X, y, np.full(len(X), 1e9)).predict_proba(X), expected)
    for scale in (1e-9, 1e9):
        actual = RiskScoreClassifier().fit(X * scale, y).predict_proba(X * scale)
        assert np.corrcoef(actual[:, 1], expected[:, 1])[0, 1] > 0.97


def test_sample_weights_change_the_risks():
    X, y, _ = generate_patients(3_000)
    weights = np.where(y, 1.0, 4.0)
    predicted = RiskScoreClassifier().fit(X, y, weights).predict_proba(X)[:, 1]
    assert np.average(predicted, weights=weights) == pytest.approx(np.average(y, weights=weights), rel=0.1)


def test_copies_of_a_persons_row_add_no_evidence():
    X, y, _ = generate_patients(300, intercept=-2.0)
    people = np.arange(len(X)).repeat(10)
    expected = RiskScoreClassifier().fit(X, y).predict_proba(X)[:, 1]
    grouped = RiskScoreClassifier().fit(X.iloc[people], y.iloc[people], groups=people).predict_proba(X)[:, 1]
    ungrouped = RiskScoreClassifier().fit(X.iloc[people], y.iloc[people]).predict_proba(X)[:, 1]
    assert np.abs(grouped - expected).mean() < np.abs(ungrouped - expected).mean() / 2


def test_class_weights_move_only_the_decision():
    X, y, _ = generate_patients(2_000)
    plain = RiskScoreClassifier().fit(X, y)
    balanced = RiskScoreClassifier(class_weight="balanced").fit(X, y)
    np.testing.assert_array_equal(balanced.predict_proba(X), plain.predict_proba(X))
    assert balanced.predict(X).sum() > plain.predict(X).sum()


@pytest.mark.parametrize("options", [{}, {"threshold": 0.2, "positive": "died"}])
def test_points_count_toward_the_rarer_of_two_named_classes(options):
    X, y, _ = generate_patients(2_000)
    expected = RiskScoreClassifier().fit(X, y)
    actual = RiskScoreClassifier(**options).fit(X, y.map({1: "died", 0: "survived"}))
    assert get_points(actual.model_) == get_points(expected.model_)
    np.testing.assert_allclose(actual.predict_proba(X)[:, 0], expected.predict_proba(X)[:, 1])
    assert "risk of death = died" in str(actual.model_)


@pytest.mark.parametrize("options", [{}, {"positive": 0, "threshold": 0.5}])
@pytest.mark.parametrize("seed", range(3))
def test_check_proves_the_directions(seed, options):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"dose": rng.normal(size=800), "code": rng.integers(5, size=800), "weight": rng.normal(size=800)})
    grades = rng.integers(5, size=800)
    X["grade"] = pd.Categorical.from_codes(grades, list("vwxyz"), ordered=True)
    margins = X["dose"] ** 2 - X["weight"] ** 2 + (X["code"] % 2) + np.abs(grades - 2) - 2
    y = (rng.random(800) < expit(margins)).astype(int)
    X.loc[:99, "dose"] = np.nan
    directions = {"increasing": ["dose", "code"], "decreasing": ["weight", "grade"]}
    free = RiskScoreClassifier(categorical=["code"], **options).fit(X, y)
    constrained = RiskScoreClassifier(categorical=["code"], **directions, **options).fit(X, y)
    assert check(free, **directions).verdict == "found"
    assert check(constrained, **directions).verdict == "none"
    assert {"dose", "weight"} <= {condition.feature for condition in get_points(constrained.model_)}


def test_a_note_names_the_class_of_a_direction():
    X, y, _ = generate_patients(500)
    model = RiskScoreClassifier(decreasing=["age"]).fit(X, y.map({1: "died", 0: "survived"})).model_
    assert "As required, the risk of death = died never falls as age rises." in model.decision.notes


def test_a_copy_of_a_column_and_random_categories_get_no_condition():
    X, y, _ = generate_patients(20_000)
    X["is_old"] = X["age"] > 65
    X["is_young"] = X.pop("age") <= 65
    X["code"] = np.random.default_rng(1).integers(50, size=len(X))
    features = [item.feature for item in get_points(RiskScoreClassifier(categorical=["code"]).fit(X, y).model_)]
    assert features.count("is_old") + features.count("is_young") == 1
    assert "code" not in features


def test_a_wide_table_keeps_its_informative_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 150))
    y = rng.random(600) < expit(2 * X[:, 149] - 2 * X[:, 70])
    model = RiskScoreClassifier(4).fit(X, y).model_
    assert {condition.feature for condition in get_points(model)} == {"x70", "x149"}


def test_no_condition_tests_the_missing_values_of_few_people():
    X, y, _ = generate_patients(400, intercept=-2.0)
    X["noise"] = X["noise"].mask((y == 1) & (y.cumsum() <= 4))
    conditions = get_points(RiskScoreClassifier(30).fit(X, y).model_)
    assert not any(isinstance(item, Missing) or item.blank for item in conditions if item.feature == "noise")


@pytest.mark.parametrize(
    ("options", "target", "message"),
    [
        ({}, "cp", "A risk score needs two classes, but 'cp' has 4"),
        ({"max_conditions": -1}, "sex", "max_conditions must be an integer between 0 and 100, got -1"),
        ({"max_points": 0}, "sex", "max_points must be an integer between 1 and 100, got 0"),
        ({"increasing": ["agee"]}, "sex", "Did you mean 'age'"),
    ],
)
def test_fit_rejects_invalid_input(options, target, message):
    X, _ = load_hospital("cleveland")
    y = X.pop(target)
    with pytest.raises(ConjoinError, match=message):
        RiskScoreClassifier(**options).fit(X, y)


def test_saved_and_exported_scores_predict_the_same(tmp_path):
    X, y, _ = generate_patients(1_000, intercept=-2.0)
    model = RiskScoreClassifier(threshold=0.3).fit(X, y).model_
    model.save(tmp_path / "score.json")
    assert str(load(tmp_path / "score.json")) == str(model)
    (tmp_path / "score.lp").write_text(to_rules(model), encoding="utf-8")
    rule_model = load(tmp_path / "score.lp")
    assert rule_model.predict(X).tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(rule_model.predict_proba(X), model.predict_proba(X))
    samples = X[:20].astype(object).where(X[:20].notna(), None).to_dict("records")
    assert [predict_with_asp(model, sample) for sample in samples] == model.predict(X[:20]).tolist()
    with open_database("sqlite") as database:
        assert_sql_matches_predict(database, model, samples, get_column_types(model.features))


def test_learn_prints_the_points_table(conjoin, tmp_path):
    options = ["--method", "score", "--max-conditions", 4, "--max-points", 1, "--increasing", "age", "--cv", 2]
    result = conjoin("learn", HEART / "cleveland.csv", "--target", "disease", *options, "-o", tmp_path / "score.json")
    assert result.status == 0 and "total  risk of disease = 1" in result.out
    assert list(get_points(load(tmp_path / "score.json")).values()) == [1, 1, 1, 1]


def test_scores_are_questioned_and_integrated():
    models = [fit_hospital(name) for name in ("cleveland", "budapest")]
    assert models[0].predict(find(models[0], 1).example)[0] == 1
    X, y = load_hospital("cleveland")
    assert roc_auc_score(y, integrate(models).predict_proba(X)[:, 1]) > 0.87


@pytest.mark.parametrize("seed", range(5))
def test_select_ranges_is_close_to_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    columns = rng.integers(5, size=(3, 400)).astype(float)
    columns[1] = np.where(rng.random(400) < 0.6, columns[0], columns[1])
    outcomes = rng.random(400) < expit(rng.normal(size=3) @ (columns - 2) / 2)
    sample = Sample(outcomes.astype(float), np.ones(400), None)
    features = [bin_feature(Feature("x"), column, 0, sample) for column in columns]
    ranges, _ = ConditionSelector(features, sample, label_share=0.0).select_ranges(2)

    def compute_loss(cuts):
        return fit_conditions(np.vstack([np.ones(400), *(columns[index] >= cut for index, cut in cuts)]), sample).loss

    all_pairs = itertools.combinations(itertools.product(range(3), range(1, 5)), 2)
    assert compute_loss((item.feature_index, item.start) for item in ranges) < min(map(compute_loss, all_pairs)) + 0.5


@pytest.mark.parametrize("seed", range(5))
def test_round_points_is_close_to_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    design = np.vstack([np.ones(600), rng.random((3, 600)) < 0.4])
    outcomes = rng.random(600) < expit(rng.uniform(0.3, 1.5, 3) @ design[1:] - 1.5)
    sample = Sample(outcomes.astype(float), np.ones(600), None)

    def compute_loss(points):
        # The factor makes the prior on the slope negligible.
        return fit_conditions(np.vstack([design[0], 100.0 * np.array(points) @ design[1:]]), sample).loss

    best_loss = min(map(compute_loss, itertools.product(range(4), repeat=3)))
    assert compute_loss(round_points(fit_conditions(design, sample), 3)) < best_loss + 0.3
