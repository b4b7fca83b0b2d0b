import itertools

import numpy as np
import pandas as pd
import pytest

from conjoin.formats import load
from conjoin.learners import ExceptionRulesClassifier, find_exceptions
from conjoin.learners.exceptions import mining, sampling
from conjoin.rules import ConjoinError, Member, Same
from conjoin.rules.analysis.paths import list_alternatives
from conjoin.rules.values import flatten_clauses
from tests.support.estimator_contract import assert_passes_estimator_checks
from tests.support.heart import DICTIONARY, load_hospital
from tests.support.planted_exceptions import generate_patients
from tests.support.reference import predict


def get_clauses(classifier):
    (rules,) = classifier.model_.values.values()
    return rules.clauses


def list_exceptions(classifier):
    return [exception for clause in get_clauses(classifier) for exception in clause.exceptions]


def format_rules(classifier):
    return [str(rule) for rule in classifier.model_.rules()]


def test_learner_passes_estimator_checks():
    assert_passes_estimator_checks(ExceptionRulesClassifier())


@pytest.mark.parametrize("seed", range(3))
def test_fit_recovers_a_planted_exception(seed):
    X, y, inside = generate_patients(seed)
    fitted = ExceptionRulesClassifier().fit(X, y)
    (exception,) = list_exceptions(fitted)
    assert {condition.feature for condition in exception.conditions} == {"ward", "dose"}
    assert fitted.model_.size.conditions == 3
    assert (fitted.predict(X)[inside] == "well").mean() > 0.9


def test_fit_finds_no_exceptions_in_shuffled_labels():
    X, y, _ = generate_patients(0, rows=400)
    rng = np.random.default_rng(0)
    assert sum(bool(list_exceptions(ExceptionRulesClassifier().fit(X, rng.permutation(y)))) for _ in range(20)) <= 1


def test_fit_runs_apriori_on_misclassified_rows(monkeypatch):
    sizes, apriori = [], mining.apriori
    monkeypatch.setattr(mining, "apriori", lambda rows, *a, **k: sizes.append(len(rows)) or apriori(rows, *a, **k))
    X, y, inside = generate_patients(0, noise=0)
    ExceptionRulesClassifier().fit(X, y)
    assert inside.sum() in sizes


def test_fit_ignores_column_order():
    X, y = load_hospital("cleveland")
    X = X.assign(twin=X["thal"])
    first, *others = (
        format_rules(ExceptionRulesClassifier().fit(X[np.random.default_rng(seed).permutation(X.columns)], y))
        for seed in range(4)
    )
    assert all(other == first for other in others)


@pytest.mark.parametrize("preset", (None, "paper"))
def test_rule_counts_match_training_rows_and_minimum(preset):
    X, y, _ = generate_patients(1, rows=2500)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    model = ExceptionRulesClassifier(preset=preset).fit(X, y).model_
    rules = [rule for top in model.rules() for rule in (top, *top.exceptions)]
    assert min(sum(rule.counts) for rule in rules) >= 5
    if preset is None:
        predicted = model.predict(X)
        for label, (index, actual) in itertools.product(model.classes, enumerate(model.classes)):
            counted = sum(rule.counts[index] for rule in rules if rule.label == label)
            assert counted == ((predicted == label) & (y == actual)).sum()


@pytest.mark.parametrize("preset", (None, "paper"))
@pytest.mark.parametrize("limit", (0, 1, 2, 4))
def test_fit_respects_max_conditions(limit, preset):
    X, y = load_hospital("cleveland")
    fitted = ExceptionRulesClassifier(max_conditions=limit, preset=preset).fit(X, y)
    assert fitted.model_.size.conditions <= limit
    assert limit < 2 or fitted.score(X, y) > 0.73


def test_fit_searches_a_sample_and_counts_all_rows(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SEARCH_ROWS", 5000)
    X, y, inside = generate_patients(0, rows=20_000)
    rare = (X["lab0"] > 2.7).to_numpy()
    y[rare] = "odd"
    fitted = ExceptionRulesClassifier().fit(X, y)
    assert np.sum([clause.counts for clause in flatten_clauses(get_clauses(fitted))], axis=0).tolist() == [
        (y == label).sum() for label in fitted.classes_
    ]
    assert (fitted.predict(X)[inside] == "well").mean() > 0.9
    assert (fitted.predict(X)[rare] == "odd").mean() > 0.9


def test_zero_significance_disables_exceptions():
    X, y, _ = generate_patients(0)
    assert not list_exceptions(ExceptionRulesClassifier(significance=0).fit(X, y))


def test_class_and_sample_weights_raise_sensitivity():
    X, y = load_hospital("cleveland")
    baseline = ExceptionRulesClassifier().fit(X, y).predict(X)
    by_class = ExceptionRulesClassifier(class_weight={0: 1, 1: 8}).fit(X, y).predict(X)
    by_row = ExceptionRulesClassifier().fit(X, y, sample_weight=np.where(y == 1, 8.0, 1.0)).predict(X)
    assert by_class[y == 1].mean() > baseline[y == 1].mean() + 0.05
    assert by_row[y == 1].mean() > baseline[y == 1].mean() + 0.05


def test_large_weights_do_not_create_noise_rules():
    rng = np.random.default_rng(0)
    fitted = ExceptionRulesClassifier(class_weight="balanced").fit(rng.random((3000, 10)), rng.random(3000) < 0.01)
    assert fitted.model_.size.conditions <= 4


def test_fit_handles_missing_values_and_multiple_classes():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(600) < 0.2, np.nan, rng.random(600))
    y = np.select([np.isnan(x), x < 0.3], ["unmeasured", "low"], "high")
    fitted = ExceptionRulesClassifier().fit(pd.DataFrame({"x": x}), y)
    assert fitted.predict(pd.DataFrame({"x": [None, -5, 5]})).tolist() == ["unmeasured", "low", "high"]
    assert fitted.model_.size.conditions == 2


def test_fit_learns_equality_of_two_columns():
    names, sizes = ("head", "body", "smiling", "holding", "jacket", "tie"), (3, 3, 2, 3, 4, 2)
    X = pd.DataFrame(itertools.product(*(range(1, size + 1) for size in sizes)), columns=names)
    y = (X["head"] == X["body"]) | (X["jacket"] == 1)
    some = X.sample(124, random_state=0).index
    fitted = ExceptionRulesClassifier(categorical=names).fit(X.loc[some], y[some])
    assert fitted.score(X, y) == 1
    assert fitted.model_.size.conditions == 2
    assert any(isinstance(test, Same) for clause in flatten_clauses(get_clauses(fitted)) for test in clause.conditions)


def test_named_group_covers_unseen_categories():
    rng = np.random.default_rng(0)
    letters = list("ACDEFGHIKLMNPQRSTVWY")
    X = pd.DataFrame({"p": rng.choice([letter for letter in letters if letter != "W"], 300)})
    dictionary = {"columns": {"p": {"categories": letters, "groups": {"aromatic": ["F", "W", "Y"]}}}}
    fitted = ExceptionRulesClassifier(dictionary=dictionary).fit(X, X["p"].isin(["F", "Y"]))
    assert "aromatic" in format_rules(fitted)[0]
    assert fitted.predict(pd.DataFrame({"p": ["W", "A"]})).tolist() == [True, False]


def test_fit_ignores_an_uninformative_high_cardinality_column():
    X, y, _ = generate_patients(0, noise=0.2, planted=False)
    X["doctor"] = [f"d{code}" for code in np.random.default_rng(1).integers(600, size=len(X))]
    tests = [
        test
        for clause in flatten_clauses(get_clauses(ExceptionRulesClassifier().fit(X, y)))
        for test in clause.conditions
    ]
    assert not any(isinstance(test, Member) for test in tests)


def test_saved_model_matches_the_reference(tmp_path):
    X, y, _ = generate_patients(2, rows=3000)
    fitted = ExceptionRulesClassifier().fit(X, y)
    fitted.model_.save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert [predict(model, case) for case in X[:500].to_dict("records")] == fitted.predict(X[:500]).tolist()
    assert (fitted.classes_[fitted.predict_proba(X).argmax(axis=1)] == fitted.predict(X)).all()
    assert len(list_alternatives(model.values, model.decision).classes) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "prati"}, "preset must be 'paper' or None, got 'prati'"),
        ({"significance": 5}, "significance must be a number between 0 and 1, got 5"),
        ({"max_conditions": -1}, "max_conditions must be an integer >= 0, got -1"),
    ],
)
def test_fit_rejects_invalid_parameters(options, message):
    with pytest.raises(ConjoinError, match=message):
        ExceptionRulesClassifier(**options).fit(*load_hospital("cleveland"))


def test_exceptions_apply_at_a_site_with_an_unmeasured_feature():
    model = ExceptionRulesClassifier(dictionary=DICTIONARY).fit(*load_hospital("cleveland")).model_
    X, y = load_hospital("long_beach")
    assert (model.predict(X) == y).mean() > 0.65
    warnings = [note for note in find_exceptions(model, X, y).notes if note.startswith("Warning")]
    assert "'ca' is missing in 99% of these rows, but was in few or none" in " ".join(warnings)
    assert not [note for note in find_exceptions(model, *load_hospital("cleveland")).notes if "blank" in note]


def test_missing_value_passes_a_common_condition_with_a_note():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"rare": random.random(1000) < 0.2, "usual": random.random(1000) < 0.85})
    model = ExceptionRulesClassifier().fit(X, X["rare"] & X["usual"]).model_
    assert model.predict([{"rare": True, "usual": None}, {"rare": None, "usual": True}]).tolist() == [True, False]
    (note,) = model.decision.notes
    assert note.startswith("These conditions also hold for a missing value: ")
