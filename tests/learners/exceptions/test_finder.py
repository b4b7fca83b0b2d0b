import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from conjoin.formats import from_estimator
from conjoin.learners import ExceptionRulesClassifier, LinearRulesClassifier, TreeRulesClassifier, find_exceptions
from conjoin.rules import ConjoinError
from tests.support import reference
from tests.support.planted_exceptions import build_guideline, generate_patients
from tests.support.random_models import KINDS, generate_model, list_grid_samples


@pytest.fixture(scope="module")
def site():
    return generate_patients(0)


def test_finding_counts_its_three_rules(site):
    X, y, _ = site
    findings = find_exceptions(build_guideline(X), X, y)
    (finding,) = findings
    ward, dose = finding.conditions
    assert (str(ward), dose.op, dose.bound) == ("ward is C", ">", pytest.approx(80, abs=1))
    general, alone = finding
    old, marked = X["age"] > 50, (X["ward"] == "C") & (X["dose"] > dose.bound)
    for rule, rows, label in (
        (general, old, "ill"),
        (finding.exception, old & marked, "well"),
        (alone, marked, "well"),
    ):
        assert (rule.label, rule.counts) == (label, y[rows].value_counts().to_dict())
        assert (rule.support, rule.confidence) == (rows.mean(), (y[rows] == label).mean())
        assert rule.interval[0] < rule.confidence < rule.interval[1]
    assert finding.p_value < 1e-50
    assert (finding.recurrence, finding.folds, finding.held_out) == (5, 5, False)
    assert findings.errors_after == (findings.model.predict(X) != y).sum() < findings.errors_before
    assert "On the rows searched" in str(finding)


def test_repair_preserves_general_rules(site):
    X, y, _ = site
    for model in (build_guideline(X), TreeRulesClassifier().fit(*generate_patients(1, planted=False)[:2]).model_):
        repaired = find_exceptions(model, X, y).model
        assert [(r.conditions, r.conclusion) for r in repaired.rules()] == [
            (r.conditions, r.conclusion) for r in model.rules()
        ]
        assert repaired.size.conditions == model.size.conditions + 2
        assert not find_exceptions(repaired, X, y)


@pytest.mark.parametrize("seed", range(2 * len(KINDS)))
def test_repair_changes_predictions_only_inside_exceptions(seed):
    model, cases = generate_model(seed, KINDS[seed % len(KINDS)]), list_grid_samples()
    X = pd.DataFrame(cases * 2)
    before = model.predict(X)
    if pd.isna(before).all():
        pytest.skip("the model never predicts")
    y = np.where((X["n"] >= 3) & (X["trim"] == "red"), np.where(before == "a", "b", "a"), before)
    findings = find_exceptions(model, X, y)
    assert findings.errors_after < findings.errors_before / 2
    after = findings.model.predict(X)
    changed = after != before
    covered_count = sum(finding.exception.rows for finding in findings)
    assert sum(finding.exception.rows for finding in findings if finding.kind == "class") <= changed.sum()
    assert after[: len(cases) : 7].tolist() == [reference.predict(findings.model, case) for case in cases[::7]]
    probabilities = findings.model.predict_proba(X)
    is_corrected = ~np.isclose(probabilities, model.predict_proba(X), rtol=0, atol=0, equal_nan=True).all(axis=1)
    assert (changed | is_corrected).sum() == covered_count
    assert (np.array(model.classes)[probabilities[changed].argmax(axis=1)] == after[changed]).all()


def test_failure_across_rules_gives_one_finding_per_class():
    X, _, _ = generate_patients(0)
    y = ((X["age"] // 20 + X["dose"] // 50) % 2 == 0) | (X["age"] > 90)
    model = TreeRulesClassifier(pruning=0.1).fit(X, y)
    assert model.model_.size.rules > 6
    findings = find_exceptions(model, X, y ^ (X["ward"] == "E"))
    assert [[str(test) for test in finding.conditions] for finding in findings] == [["ward is E"]] * 2


def test_find_exceptions_finds_nothing_in_shuffled_labels():
    X, y, _ = generate_patients(0, rows=600)
    rng = np.random.default_rng(0)
    assert sum(bool(find_exceptions(build_guideline(X), X, rng.permutation(y))) for _ in range(40)) <= 2


def test_find_exceptions_finds_nothing_for_the_bayes_classifier():
    X, _, _ = generate_patients(0, rows=3000)
    probability, rng = 1 / (1 + np.exp((50.5 - X["age"]) / 8)), np.random.default_rng(0)
    runs = [
        find_exceptions(build_guideline(X), X, np.where(rng.random(3000) < probability, "ill", "well"))
        for _ in range(20)
    ]
    assert sum(map(bool, runs)) <= 1


def test_repair_respects_threshold_and_class_weights():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=5000), "z": rng.random(5000)})
    y = (rng.random(5000) < 1 / (1 + np.exp(2 - 2 * X["x"]))) * 1
    cautious = from_estimator(LogisticRegression().fit(X, y), threshold=0.1)
    assert not find_exceptions(cautious, X, y)
    assert not find_exceptions(LinearRulesClassifier(class_weight="balanced").fit(X, y), X, y)

    inside = (X["x"] < -0.5) & (X["z"] > 0.8)
    findings = find_exceptions(cautious, X, y.mask(inside, rng.random(5000) < 0.4).astype(int))
    repaired, share = findings.model, findings[0].exception.confidence
    assert 0.1 < share < 0.5
    assert repaired.predict(X)[inside].mean() > 0.9
    assert np.median(repaired.predict_proba(X)[inside, 1]) == pytest.approx(share, abs=0.01)
    assert repaired.decision.threshold == 0.1


def test_find_exceptions_accepts_a_repaired_model(site):
    X, y, inside = site
    once = find_exceptions(LinearRulesClassifier().fit(X, y), X, y).model
    other = (X["code0"] == "p0") & (X["lab0"] > 1)
    twice = find_exceptions(once, X, y.mask(other, "ill")).model
    assert (twice.predict(X)[other] == "ill").mean() > 0.9
    assert (twice.predict(X)[inside & ~other] == "well").mean() > 0.9
    assert "the model after 1 repair predicts ill" in str(twice)


def test_held_out_statistics_use_held_out_rows(site):
    X, y, _ = site
    other, labels, _ = generate_patients(1, rows=2000, planted=False)
    (finding,) = findings = find_exceptions(build_guideline(X), X, y, held_out=(other, labels))
    assert finding.held_out and finding.general.all_rows == 2000
    assert finding.exception.confidence < 0.2 and finding.p_value > 0.05
    assert findings.errors_after > findings.errors_before
    (finding,) = find_exceptions(build_guideline(X), X, y, held_out=0.4)
    assert finding.general.all_rows == 2000 and finding.p_value < 1e-10
    assert "On the held-out rows" in str(finding)


@pytest.mark.parametrize(
    "kind", (LogisticRegression(), RandomForestClassifier(10, max_depth=4), KNeighborsClassifier())
)
def test_find_exceptions_accepts_any_fitted_classifier(kind):
    rng = np.random.default_rng(0)
    X = rng.random((4000, 3))
    fitted = kind.fit(X[:1000], (X[:1000, 0] > 0.5) * 1)
    inside = (X[:, 0] > 0.5) & (X[:, 1] > 0.7) & (X[:, 2] < 0.2)
    findings = find_exceptions(fitted, X, ((X[:, 0] > 0.5) & ~inside) * 1)
    assert {test.feature for test in findings[0].conditions} == {"x1", "x2"}
    assert (findings.model.predict(X)[inside] == 0).mean() > 0.85
    assert ("only mimics" in str(findings)) == isinstance(kind, KNeighborsClassifier)


def test_find_exceptions_uses_new_categories_and_missing_values():
    X, y, _ = generate_patients(0, planted=False)
    model = ExceptionRulesClassifier().fit(X, y)
    X.loc[:199, "ward"], X.loc[200:399, "dose"], y[:400] = "new", np.nan, "well"
    findings = find_exceptions(model, X, y)
    assert sorted(str(finding.conditions[0]) for finding in findings) == ["dose is missing", "ward is new"]
    assert (findings.model.predict(X[:400]) == "well").all()


def test_find_exceptions_searches_extra_columns_only_with_also(site):
    X, y, _ = site
    model = build_guideline(X[["age", "dose"]])
    findings = find_exceptions(model, X[["age", "dose", "ward", "lab0"]], y)
    assert not findings and findings.model is model
    assert "Not searched, since the model lacks them: 'lab0' and 'ward'" in str(findings)
    repaired = find_exceptions(model, X, y, also=["ward", "lab0"]).model
    assert [feature.name for feature in repaired.features] == ["age", "dose", "ward"]


def test_find_exceptions_ignores_column_order(site):
    X, y, _ = site
    X = X.assign(twin=X["dose"])
    backwards = X[X.columns[::-1]]
    assert str(find_exceptions(build_guideline(X), X, y)) == str(
        find_exceptions(build_guideline(backwards), backwards, y)
    )


def test_paper_preset_requires_half_of_the_errors():
    X, y, _ = generate_patients(0, noise=0.01)
    (finding,) = find_exceptions(build_guideline(X), X, y, preset="paper")
    assert finding.exception.right >= finding.general.wrong / 2
    assert (finding.recurrence, finding.folds) == (3, 3)
    X, y, _ = generate_patients(0, noise=0.1)
    assert not find_exceptions(build_guideline(X), X, y, preset="paper")


def test_notes_report_excluded_rows_and_failing_rules():
    X, y, _ = generate_patients(0, rows=500, planted=False)
    y[X["age"] > 50], y[:3], y[3:5] = "well", None, "dead"
    notes = " ".join(find_exceptions(build_guideline(X), X, y).notes)
    assert "Left out 3 rows with no label." in notes
    assert "No exception can correct 2 rows with a class that the model lacks." in notes
    assert "Where age > 50 (rule 1), the model is right for only 0 of" in notes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: {"y": y[1:]}, "one label for each of the 50 rows, got the shape"),
        (lambda X, y: {"y": y == "ill"}, r"No row has one of the model's classes \('ill' or 'well'\)"),
        (lambda X, y: {"X": X.drop(columns="dose")}, "The column 'dose' is absent"),
        (lambda X, y: {"X": X.assign(dose=np.inf)}, "Row 1: 'dose' is infinite"),
        (lambda X, y: {"X": X[:0], "y": y[:0]}, "The table has no rows"),
        (lambda X, y: {"held_out": 30}, "held_out must be a proportion .* got 30"),
        (lambda X, y: {"also": ["wart"]}, "There is no column 'wart' to search. Did you mean 'ward'"),
        (lambda X, y: {"model": "absent.json"}, "absent.json: cannot be read"),
        (lambda X, y: {"model": ExceptionRulesClassifier()}, "not fitted yet"),
    ],
)
def test_find_exceptions_rejects_invalid_input(change, message):
    X, y, _ = generate_patients(0, rows=50)
    with pytest.raises(ConjoinError, match=message):
        find_exceptions(**{"model": build_guideline(X), "X": X, "y": y} | change(X, y))
