"""Attempts to get one patient's value out of a learned file, above all Zurich's, which has 8 healthy patients."""

import json

import numpy as np
import pandas as pd
import pytest

from conjoin.learners import ConceptTreeClassifier, ExceptionRulesClassifier, LinearRulesClassifier, TreeRulesClassifier
from conjoin.rules import ConjoinError, Linear, Member, Slope, Threshold, Tree
from conjoin.rules.model_file import encode_model
from conjoin.rules.site_statistics import Frequencies, Moments, Mostly
from conjoin.rules.values import flatten_clauses
from tests.support.heart import DICTIONARY, load_hospital

LEARNERS = {
    "tree": lambda **options: TreeRulesClassifier(pruning=0, **options),
    "exceptions": ExceptionRulesClassifier,
    "logistic": LinearRulesClassifier,
    "svm": lambda **options: LinearRulesClassifier("hinge", **options),
}
every_learner = pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)


def fit_site_statistics(X, y, **options):
    return TreeRulesClassifier(max_depth=0, **options).fit(X, y).model_.decision.sites[0]


def test_no_summary_rests_on_few_values():
    X, y = load_hospital("zurich")
    site = fit_site_statistics(X, y)
    for name in X:
        for label, summary in zip(site.classes, site.features.get(name, (None, None)), strict=True):
            values = X.loc[y == label, name].dropna()
            assert summary is None or len(values) >= 5
            assert not isinstance(summary, Mostly) or (values == summary.value).sum() >= 5
    assert site.features["thal"][0] is None and all(site.features["age"])


def test_the_mean_for_blanks_less_the_ill_patients_mean_does_not_give_the_one_healthy_value():
    X, y = load_hospital("zurich")
    (patient,) = X.index[(y == 0) & X["thal"].notna()]
    ill, guesses = X.loc[y == 1, "thal"].count(), []
    truths = np.linspace(3, 7, 9)
    for shift in np.random.default_rng(0).normal(size=(9, len(X))):
        rows = X.assign(thal=X["thal"] + shift)
        rows.loc[patient, "thal"] = truths[len(guesses)]
        model = LinearRulesClassifier().fit(rows, y).model_
        term = next(term for term in model.values["score"].terms if term.feature == "thal")
        overall = term.blank / term.weight
        # The attacker is even granted the exact counts, which the file does not have.
        guesses.append(overall * (ill + 1) - ill * model.decision.sites[0].features["thal"][1].mean)
    assert np.abs(guesses - truths).mean() > np.abs(truths.mean() - truths).mean()


@pytest.mark.parametrize("loss", ["log", "hinge"])
def test_a_weight_does_not_follow_the_one_healthy_value(loss):
    X, y = load_hospital("zurich")
    (patient,) = X.index[(y == 0) & X["thal"].notna()]
    weights = []
    for value in (3, 7):
        X.loc[patient, "thal"] = value
        terms = LinearRulesClassifier(loss).fit(X, y).model_.values["score"].terms
        weights.append(next(term.weight for term in terms if term.feature == "thal"))
    assert abs(weights[0] - weights[1]) < 0.02


def test_knowing_seven_healthy_patients_leaves_the_eighth_open():
    X, y = load_hospital("zurich")
    for name in ("age", "trestbps", "thalach"):
        rows, stated = X[[name]].copy(), fit_site_statistics(X, y).features[name]
        for patient in X.index[y == 0]:
            candidates = []
            for value in X.loc[patient, name] + np.array([-4, -2, -1, 1, 2, 4]):
                rows.loc[patient, name] = value
                candidates.append(fit_site_statistics(rows, y).features[name] == stated)
            rows.loc[patient, name] = X.loc[patient, name]
            assert any(candidates)


def test_a_nearly_constant_column_hides_whether_anybody_differs():
    y = np.arange(40) % 2
    files = set()
    for odd in ([], [3.5], [0.25, 9.5, 1.5, 2.5]):
        X = pd.DataFrame({"dose": np.append(odd, np.full(40 - len(odd), 0.5)), "age": np.arange(40) + 9 * y})
        files.add(encode_model(LinearRulesClassifier().fit(X, y).model_))
        assert fit_site_statistics(X, y).features["dose"] == (Mostly(20, 0.5), Mostly(20, 0.5))
    assert len(files) == 1


def test_counts_by_category_against_totals_leave_no_small_remainder():
    X, y = load_hospital("zurich")
    site = fit_site_statistics(X, y, dictionary=DICTIONARY)
    tables = [
        (total, statistics)
        for class_statistics in site.features.values()
        for total, statistics in zip(site.class_counts, class_statistics, strict=True)
    ]
    assert sum(isinstance(statistics, Frequencies) for _, statistics in tables) > 8
    for total, statistics in tables:
        if statistics:
            counts = [statistics.count, *(count for _, count in getattr(statistics, "categories", ()))]
            assert all(count % 5 == 0 and 5 <= count <= total for count in counts)
    # All 8 healthy patients are men, and the file would be the same if one were not.
    assert X.loc[y == 0, "sex"].all()
    X.loc[X.index[y == 0][0], "sex"] = 0
    assert fit_site_statistics(X, y, dictionary=DICTIONARY) == site


@pytest.mark.parametrize("name", ["zurich", "budapest"])
def test_no_node_less_its_child_is_small_and_no_threshold_is_a_value(name):
    X, y = load_hospital(name)
    tree = LEARNERS["tree"]().fit(X, y).model_.values["tree"]
    assert isinstance(tree, Tree) and len(tree.tests) > 3
    # What is left of a parent without one child is the other child, a union of leaves.
    assert min(map(sum, tree.counts)) >= 5
    for test in tree.tests:
        if isinstance(test, Threshold):
            column = X[test.feature]
            assert (column.dropna() % 1 == 0).all() or not (column == test.bound).any()
            assert min((column <= test.bound).sum(), (column > test.bound).sum()) >= 5


def test_a_rule_names_no_category_that_few_of_its_rows_have():
    X = pd.DataFrame({"old": [0] * 100 + [1] * 15, "job": [*"abcde" * 20, *"abcde", *"f" * 10]})
    y = [0] * 100 + [1] * 5 + [0] * 10
    tests = LEARNERS["tree"]().fit(X, y).model_.values["tree"].tests
    assert [test.values for test in tests if test.feature == "job"] == [("f",)]


def test_where_one_blank_goes_does_not_tell_its_class():
    X = pd.DataFrame({"x": [*range(30), None]})
    tests = {
        LEARNERS["tree"]().fit(X, [0] * 10 + [1] * 20 + [label]).model_.values["tree"].tests[0] for label in (0, 1)
    }
    assert len(tests) == 1


@every_learner
def test_rare_categories_and_tiny_classes_leave_no_trace(learner):
    X, y = load_hospital("zurich")
    X["job"] = pd.Categorical(np.where(y, "clerk", "baker").tolist()[:-4] + ["astronaut"] * 4)
    y = y.map({0: "well", 1: "ill"})
    stranger = X.iloc[:3].assign(age=104, job="king")
    fitted = learner().fit(pd.concat([X, stranger]), pd.concat([y, pd.Series(["kuru"] * 3, name=y.name)]))
    text = encode_model(fitted.model_).decode()
    assert "clerk" in text and not any(secret in text for secret in ("astronaut", "king", "kuru"))
    assert fitted.model_.values == learner().fit(X, y).model_.values
    assert fitted.classes_.tolist() == ["ill", "kuru", "well"] and not fitted.predict_proba(X)[:, 1].any()


@every_learner
def test_with_three_healthy_patients_the_file_does_not_depend_on_their_values(learner):
    X, y = load_hospital("zurich")
    included = X.index[y == 1].union(X.index[y == 0][:3])
    X, y = X.loc[included, ["age", "cp", "sex"]], y[included]
    model = learner().fit(X, y).model_
    X.loc[y == 0] = [99, 1, 0]
    assert learner().fit(X, y).model_ == model
    assert "every case gets the same prediction" in str(model)


def test_an_svms_margins_are_not_at_its_support_vectors():
    x = np.array([10, 12, 13, 15, 17.3, 31.9, 33, 35, 36, 40])
    form = LinearRulesClassifier("hinge", C=100).fit(x[:, None], x > 25).model_.values["score"]
    assert isinstance(form, Linear) and isinstance(form.terms[0], Slope)
    for margin in (-1, 1):
        assert np.abs((margin - form.offset) / form.terms[0].weight - x).min() > 0.5


@every_learner
def test_no_number_in_the_file_is_a_patients_measurement(learner):
    X, y = load_hospital("zurich")
    X = X + np.random.default_rng(0).random(X.shape).round(6) / 10
    numbers = []
    json.loads(encode_model(learner().fit(X, y).model_), parse_float=lambda text: numbers.append(float(text)))
    assert len(numbers) > 30 and not np.isin(numbers, X.to_numpy()).any()
    assert isinstance(fit_site_statistics(X, y).features["age"][0], Moments)


@pytest.mark.parametrize("seed", range(6))
def test_a_rules_threshold_or_value_rests_on_five_rows(seed):
    """Three outliers and three astronauts go against a clean rule, so tests that singled them out would pay."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"x": random.normal(size=150), "dose": random.random(150), "job": random.choice([*"abc"], 150)})
    y = X["x"] > 0
    X.loc[X.index[y][:3], "dose"], X.loc[X.index[y][3:6], "job"] = 9.0, "astronaut"
    y[X.index[y][:6]] = False
    weights = np.where((X["dose"] > 1) | (X["job"] == "astronaut"), 5, 1)
    rules = ExceptionRulesClassifier().fit(X, y, weights).model_.values["rules"]
    tests = [test for clause in flatten_clauses(rules.clauses) for test in clause.conditions]
    assert tests and min(sum(clause.counts) for clause in flatten_clauses(rules.clauses)) >= 5
    for test in tests:
        column = X[test.feature]
        sides = [column == value for value in test.values] if isinstance(test, Member) else [column < test.bound]
        assert all(5 <= side.sum() <= len(X) - 5 for side in sides)


@pytest.mark.parametrize("learner", [TreeRulesClassifier, ExceptionRulesClassifier, ConceptTreeClassifier])
def test_rare_classes_are_not_named_even_if_no_others_are_left(learner):
    X = pd.DataFrame({"x": range(30)})
    model = learner().fit(X, ["well"] * 26 + ["kuru"] * 3 + ["pox"]).model_
    assert model.classes == ["well"] and b"kuru" not in encode_model(model)
    with pytest.raises(ConjoinError, match="5"):
        _ = learner().fit(X, [f"name {row // 2}" for row in range(30)]).model_
