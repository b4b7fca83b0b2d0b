from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from conjoin.formats import from_estimator
from conjoin.learners import LinearRulesClassifier, TreeRulesClassifier
from conjoin.reports.evaluation import combine, cross_validate, evaluate, read_evaluation
from conjoin.rules import ConjoinError
from conjoin.solver import integrate
from tests.support import conformance_models as hard
from tests.support.heart import DICTIONARY, load_hospital


@pytest.fixture(scope="module")
def models():
    X, y = load_hospital("cleveland")
    return {"tree": TreeRulesClassifier().fit(X, y), "linear": LinearRulesClassifier().fit(X, y)}


def get_metric_values(performance):
    return {name: figure.value for name, figure in performance.figures.items()}


@pytest.mark.parametrize("positive", [0, 1])
def test_evaluate_matches_scikit_learn_and_scipy(models, positive):
    X, y = load_hospital("budapest")
    result = evaluate(models, X, y, positive=positive)
    for performance, fitted in zip(result.models, models.values(), strict=True):
        shares, predicted = fitted.predict_proba(X)[:, positive], fitted.predict(X)
        odds, unpenalised = np.log(shares / (1 - shares))[:, None], np.full(len(y), 1e9)
        slope = LogisticRegression(tol=1e-9).fit(odds, y == positive, unpenalised).coef_[0, 0]
        expected = {
            "accuracy": metrics.accuracy_score(y, predicted),
            "sensitivity": metrics.recall_score(y, predicted, pos_label=positive),
            "specificity": metrics.recall_score(y, predicted, pos_label=1 - positive),
            "auc": metrics.roc_auc_score(y == positive, shares),
            "brier": metrics.brier_score_loss(y == positive, shares),
            "calibration_slope": slope,
        }
        assert {name: get_metric_values(performance)[name] for name in expected} == pytest.approx(expected, abs=1e-4)
        intercept = get_metric_values(performance)["calibration_intercept"]
        assert (1 / (1 + (1 / shares - 1) * np.exp(-intercept))).mean() == pytest.approx((y == positive).mean())
        accuracy = performance.figures["accuracy"]
        wilson = binomtest(int((predicted == y).sum()), len(y)).proportion_ci(method="wilson")
        assert (accuracy.low, accuracy.high) == pytest.approx(wilson)
        assert sum(band.rows for band in performance.calibration) == len(y)
        assert min(band.rows for band in performance.calibration) >= 5


def test_evaluate_intervals_match_the_bootstrap(models):
    X, y = load_hospital("budapest")
    result, y = evaluate(models, X, y), y.to_numpy()
    tree, linear = (fitted.predict_proba(X)[:, 1] for fitted in models.values())

    def compute_metrics(shares, rows):
        truth, model = y[rows], shares[rows]
        area = np.sign(model[truth == 1, None] - model[truth == 0]).mean() / 2 + 0.5
        return np.array([((model > 0.5) == truth).mean(), area, ((model - truth) ** 2).mean()])

    samples = np.random.default_rng(0).integers(len(y), size=(3000, len(y)))
    draws = np.array(
        [
            [compute_metrics(linear, rows), compute_metrics(linear, rows) - compute_metrics(tree, rows)]
            for rows in samples
        ]
    )
    for actual, drawn in zip((result.models[1], result.differences[0]), draws.transpose(1, 2, 0), strict=True):
        for name, model in zip(("accuracy", "auc", "brier"), drawn, strict=True):
            figure = actual.figures[name]
            assert [figure.low, figure.high] == pytest.approx(np.quantile(model, [0.025, 0.975]), abs=0.008)
    accuracy = result.differences[0].figures["accuracy"]
    assert accuracy.p == pytest.approx(binomtest(accuracy.discordant[0], sum(accuracy.discordant)).pvalue)


def test_combine_matches_the_pooled_rows(models, tmp_path):
    sites = [load_hospital(name) for name in ("budapest", "zurich", "long_beach")]
    for position, (X, y) in enumerate(sites):
        (tmp_path / f"{position}.json").write_bytes(msgspec.json.encode(evaluate(models, X, y)))
    parts = [read_evaluation(tmp_path / f"{position}.json") for position in range(3)]
    combined, pooled = combine(parts), evaluate(models, *map(pd.concat, zip(*sites, strict=True)))
    for one, other in zip(
        (*combined.models, *combined.differences), (*pooled.models, *pooled.differences), strict=True
    ):
        for name in ("accuracy", "sensitivity", "specificity"):
            assert one.figures[name] == other.figures[name]
        assert one.figures["brier"].value == pytest.approx(other.figures["brier"].value)
    assert combined.models[0].confusion == pooled.models[0].confusion
    areas = [get_metric_values(part.models[0])["auc"] for part in parts]
    assert min(areas) < get_metric_values(combined.models[0])["auc"] < max(areas)
    with pytest.raises(ConjoinError, match="different models"):
        combine([parts[0], evaluate(models["tree"], *sites[1])])
    with pytest.raises(ConjoinError, match="repeats"):
        combine([parts[0], parts[0]])


def test_read_evaluation_opens_version_1():
    stored = read_evaluation(Path(__file__).parent.parent / "golden" / "evaluation-1.json")
    assert stored.rows == 200 and "accuracy" in str(combine([stored]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":2', '"version":3', "newer Conjoin"),
        ('"rows":294', '"rows":3', "do not add up"),
        ("}]", "", "damaged"),
    ],
)
def test_read_evaluation_rejects_an_invalid_file(models, tmp_path, old, new, message):
    text = msgspec.json.encode(evaluate(models, *load_hospital("budapest"))).decode()
    (tmp_path / "e.json").write_text(text.replace(old, new, 1))
    with pytest.raises(ConjoinError, match=message):
        read_evaluation(tmp_path / "e.json")


def test_evaluate_detects_training_rows_after_integration():
    sites = [load_hospital(name) for name in ("cleveland", "zurich")]
    learned = [LinearRulesClassifier(dictionary=DICTIONARY).fit(X, y) for X, y in sites]
    tables = [*sites, tuple(map(pd.concat, zip(*sites, strict=True))), load_hospital("budapest")]
    origins = [[model.origin for model in evaluate([learned[0], integrate(learned)], X, y).models] for X, y in tables]
    assert origins == [["training"] * 2, ["given", "training"], ["given", "training"], ["given"] * 2]
    assert "too good" in str(evaluate(learned[0], *sites[0]))


def test_evaluate_counts_and_drops_shared_rows():
    X = pd.DataFrame({"word": [f"w{row}" for row in range(40)], "x": [1.0, None] * 20})
    y = np.arange(40) % 2
    fitted = TreeRulesClassifier().fit(X[:25], y[:25])
    assert evaluate(fitted, X[20:], y[20:], training=X[:25]).shared_rows == 5
    assert evaluate(fitted, X[20:], y[20:], training=X[:25], drop_shared=True).rows == 15


def test_evaluate_handles_multiclass_and_raw_scores():
    X, y = load_wine(return_X_y=True)
    X = X[:, :2]
    fitted = LinearSVC().fit(X, y)
    actual = get_metric_values(evaluate(from_estimator(fitted), X, y).models[0])
    assert actual["auc for 2"] == pytest.approx(metrics.roc_auc_score(y == 2, fitted.decision_function(X)[:, 2]))
    assert "brier" not in actual
    binary = LinearSVC().fit(X, y == 1)
    expected = metrics.roc_auc_score(y == 1, binary.decision_function(X))
    assert get_metric_values(evaluate(from_estimator(binary), X, y == 1).models[0])["auc"] == pytest.approx(expected)
    model = LinearRulesClassifier().fit(X, y)
    assert get_metric_values(evaluate(model, X, y).models[0])["brier"] == pytest.approx(
        metrics.brier_score_loss(y, model.predict_proba(X))
    )


def test_evaluate_notes_abstentions_unknown_and_missing_classes():
    case = hard.list_probe_samples(1)[0]
    cases = [case | {"chol": chol} for chol in (100, 240, 300, 300, 300)]
    result = evaluate(hard.build_abstaining(), cases, np.array(["well", "well", "ill", "dead", None]))
    assert result.rows == 4 and get_metric_values(result.models[0])["accuracy"] == 0.5
    assert result.models[0].confusion == ((1, 0, 0, 1), (0, 1, 0, 0), (0, 1, 0, 0))
    assert len(result.notes) == 3


def test_cross_validate_keeps_a_group_in_one_fold():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(40), 12)
    X, y = rng.random((40, 3))[patient], rng.integers(2, size=40)[patient]
    plain, grouped = (cross_validate(TreeRulesClassifier(), X, y, groups=groups) for groups in (None, patient))
    assert (
        get_metric_values(plain.models[0])["accuracy"] > 0.9 and get_metric_values(grouped.models[0])["accuracy"] < 0.7
    )
    assert "cross-validated" in str(grouped)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no column 'disease'"),
        ({"y": ["yes"] * 294}, r"contains \['yes'\], but the model's classes are \[0, 1\]"),
        ({"y": [0] * 294, "positive": 2}, "positive=2 is not a class"),
        ({"y": [None] * 294}, "no rows to evaluate"),
        ({"y": [0]}, "294 rows but 1 labels"),
    ],
)
def test_evaluate_rejects_bad_input(models, options, message):
    with pytest.raises(ConjoinError, match=message):
        evaluate(models, load_hospital("budapest")[0], **options)


def test_evaluate_warns_of_unusual_missing_rates(models):
    X, y = load_hospital("cleveland")
    assert not [note for note in evaluate(models, X, y).notes if "missing" in note]
    (note,) = [note for note in evaluate(models["linear"], X.assign(age=np.nan), y).notes if "missing" in note]
    assert "'age' is missing in 100% of these rows" in note


def test_evaluate_recodes_the_positive_class():
    X, y = load_hospital("budapest")
    model = LinearRulesClassifier().fit(X, y).model_
    target = msgspec.structs.replace(model.decision.target, recode=(("healthy", 0),))
    model = msgspec.structs.replace(model, decisions=(msgspec.structs.replace(model.decision, target=target),))
    assert evaluate(model, X, y, positive="healthy").positive == 0
