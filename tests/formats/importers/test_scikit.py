import numpy as np
import pytest
import sklearn
from sklearn import ensemble, linear_model, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from conjoin.formats import from_estimator
from conjoin.rules import ConjoinError, Missing
from tests.support.importer_cases import (
    NUMBERS,
    as_categories,
    assert_imports,
    assert_same_predictions,
    fit_quietly,
    generate_edge_rows,
    generate_patients,
)

TREE = DecisionTreeClassifier(max_depth=4, random_state=0)
FOREST = ensemble.RandomForestClassifier(6, max_depth=5, random_state=0)
LOGISTIC = make_pipeline(StandardScaler(), linear_model.LogisticRegression())
SVM = make_pipeline(StandardScaler(), svm.LinearSVC())
BOOSTING = ensemble.GradientBoostingClassifier(n_estimators=6, random_state=0)

ACCEPT_MISSING = {
    "tree": DecisionTreeClassifier(random_state=0),
    "weighted best-first tree": DecisionTreeClassifier(max_leaf_nodes=12, class_weight={"ill": 3}, random_state=0),
    "extra tree": ExtraTreeClassifier(random_state=0),
    "forest": ensemble.RandomForestClassifier(6, random_state=0, n_jobs=1),
    "extra trees": ensemble.ExtraTreesClassifier(4, max_depth=6, random_state=0),
    "histogram boosting": ensemble.HistGradientBoostingClassifier(max_iter=6),
    "bagging": ensemble.BaggingClassifier(TREE, 5, max_features=2, random_state=0),
    "bagging of few rows": ensemble.BaggingClassifier(TREE, 8, max_samples=3, random_state=0),
    "search": GridSearchCV(TREE, {"max_depth": [2, 3]}, cv=2),
}
REJECT_MISSING = {
    "boosting": BOOSTING,
    "boosting from zero": clone(BOOSTING).set_params(init="zero", subsample=0.7),
    "AdaBoost": ensemble.AdaBoostClassifier(n_estimators=8, random_state=0),
    "AdaBoost of linear": ensemble.AdaBoostClassifier(linear_model.RidgeClassifier(), n_estimators=3, random_state=0),
    "bagged votes": ensemble.BaggingClassifier(linear_model.RidgeClassifier(), 4, random_state=0),
    "logistic": LOGISTIC,
    "no intercept": linear_model.LogisticRegression(fit_intercept=False),
    "LinearSVC": SVM,
    "SVC": make_pipeline(StandardScaler(), svm.SVC(kernel="linear")),
    "NuSVC": make_pipeline(StandardScaler(), svm.NuSVC(kernel="linear")),
    "ridge": linear_model.RidgeClassifier(),
    "perceptron": linear_model.Perceptron(),
    "SGD log": make_pipeline(StandardScaler(), linear_model.SGDClassifier("log_loss", alpha=0.1, random_state=0)),
    "SGD huber": make_pipeline(StandardScaler(), linear_model.SGDClassifier("modified_huber", random_state=0)),
    "LDA": LinearDiscriminantAnalysis(),
    "soft vote": ensemble.VotingClassifier([("a", FOREST), ("b", LOGISTIC)], voting="soft", weights=[2, 1]),
    "hard vote": ensemble.VotingClassifier([("a", FOREST), ("b", SVM), ("c", TREE), ("d", BOOSTING)]),
    "one against the rest": OneVsRestClassifier(LOGISTIC),
    "trees against the rest": OneVsRestClassifier(TREE),
    **{
        f"{method} {name}": CalibratedClassifierCV(inner, method=method, cv=2, ensemble=combined)
        for method in ("sigmoid", "isotonic", "temperature")
        for name, inner, combined in [("SVM", SVM, True), ("forest", FOREST, False), ("boosting", BOOSTING, False)]
    },
}


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", [*ACCEPT_MISSING, *REJECT_MISSING])
def test_from_estimator_predicts_as_its_source(name, classes):
    rows, labels = generate_patients(classes=classes, with_missing=name in ACCEPT_MISSING)
    source = clone((ACCEPT_MISSING | REJECT_MISSING)[name])
    model = assert_imports(source, rows[NUMBERS], np.array(["well", "ill", "dead", "cured"])[labels])
    assert model.feature("chol").rejects_blank == (
        name in REJECT_MISSING and "forest" not in name and "trees" not in name
    )


def test_import_matches_boosting_with_exponential_loss():
    rows, labels = generate_patients()
    assert_imports(clone(BOOSTING).set_params(loss="exponential"), rows[NUMBERS], labels)


@pytest.mark.parametrize("inner", [LOGISTIC, FOREST, SVM, BOOSTING], ids=["logistic", "forest", "SVM", "boosting"])
@pytest.mark.parametrize("positive", [0, 1])
def test_import_matches_a_fixed_threshold_classifier(inner, positive):
    rows, labels = generate_patients()
    assert_imports(FixedThresholdClassifier(inner, threshold=0.3, pos_label=positive), rows[NUMBERS], labels)


def test_import_matches_a_tuned_threshold_and_a_frozen_estimator():
    rows, labels = generate_patients()
    assert_imports(TunedThresholdClassifierCV(FOREST, cv=2, thresholds=10), rows[NUMBERS], labels)
    frozen = FrozenEstimator(fit_quietly(clone(LOGISTIC), rows[NUMBERS], labels))
    for source in (frozen, CalibratedClassifierCV(frozen), FixedThresholdClassifier(frozen, threshold=0.2)):
        assert_imports(source, rows[NUMBERS], labels)


def test_input_is_cast_to_float32():
    model = from_estimator(DecisionTreeClassifier().fit([[0.0], [1.0]], ["left", "right"]))
    assert model.predict([[0.5], [0.5 + 1e-9], [0.5 + 1e-7]]).tolist() == ["left", "left", "right"]


def test_histogram_boosting_is_not_cast():
    source = ensemble.HistGradientBoostingClassifier(max_iter=3).fit([[0.0], [1.0]] * 30, ["left", "right"] * 30)
    assert from_estimator(source).predict([[0.5], [0.5 + 1e-9]]).tolist() == ["left", "right"]


@pytest.mark.parametrize("source", [TREE, ensemble.HistGradientBoostingClassifier(max_iter=30)])
@pytest.mark.parametrize("larger", [0, 1])
def test_unseen_missing_value_goes_to_the_larger_child(source, larger):
    values = np.array([larger] * 60 + [1 - larger] * 30)
    assert from_estimator(clone(source).fit(values[:, None], values)).predict([[np.nan]]) == [larger]


def test_an_infinite_threshold_means_missing():
    model = from_estimator(DecisionTreeClassifier().fit([[1.0], [2.0], [np.nan], [np.nan]], [0, 0, 1, 1]))
    assert model.values["tree"].tests == (Missing("x0", negated=True),)


def test_histogram_boosting_moves_categories_to_the_front():
    rows, labels = generate_patients(with_missing=True)
    model = assert_imports(ensemble.HistGradientBoostingClassifier(max_iter=8), as_categories(rows), labels)
    assert [feature.name for feature in model.features] == list(rows)
    unseen, missing_row = (model.predict_proba(rows.assign(pain=value)) for value in ("never seen", np.nan))
    assert (unseen == missing_row).all()


@pytest.mark.skipif("categorical_features" not in TREE.get_params(), reason=f"not in {sklearn.__version__}")
@pytest.mark.parametrize("source", [TREE, FOREST, ensemble.ExtraTreesClassifier(4, max_depth=5, random_state=0)])
def test_import_matches_bitset_and_hashed_categorical_splits(source):
    rows, labels = generate_patients(with_missing=True)
    model = assert_imports(clone(source).set_params(categorical_features="from_dtype"), as_categories(rows), labels)
    assert model.feature("pain").categorical


def test_a_forest_averages_probabilities_and_does_not_vote():
    rows, labels = generate_patients(400)
    rows = rows[NUMBERS]
    source = ensemble.RandomForestClassifier(5, max_depth=2, random_state=0).fit(rows, labels)
    by_vote = np.mean([tree.predict(rows.to_numpy()) for tree in source.estimators_], axis=0) > 0.5
    assert (by_vote != source.predict(rows)).any()
    assert_same_predictions(from_estimator(source), source, rows, 0)


def test_a_forest_adds_before_it_divides():
    rows, labels = generate_patients(300)
    source = ensemble.RandomForestClassifier(10, random_state=0).fit(rows[NUMBERS], labels)
    fresh = generate_patients(2000, seed=5)[0][NUMBERS]
    assert (source.predict_proba(fresh)[:, 0] == 0.5).sum() > 20
    assert_same_predictions(from_estimator(source), source, fresh, 0)


def test_bagging_adds_job_by_job():
    rows, labels = generate_patients(classes=3)
    source = ensemble.BaggingClassifier(TREE, 7, random_state=0).fit(rows[NUMBERS], labels).set_params(n_jobs=2)
    with sklearn.utils.parallel.joblib.parallel_config(backend="threading"):
        assert_same_predictions(from_estimator(source), source, rows[NUMBERS], 0)


def test_boosting_starts_from_the_prior():
    source = clone(BOOSTING).fit(np.zeros((10, 1)), [0] * 8 + [1] * 2)
    np.testing.assert_allclose(from_estimator(source).predict_proba([[0.0]]), [[0.8, 0.2]])


@pytest.mark.parametrize(
    ("source", "winner"),
    [(TREE, 0), (FOREST, 0), (linear_model.LogisticRegression(), 0), (BOOSTING, 1), (svm.SVC(kernel="linear"), 1)],
)
def test_import_breaks_ties_as_the_source_does(source, winner):
    source = clone(source).set_params(**({"bootstrap": False} if source is FOREST else {}))
    source.fit(np.zeros((4, 1)), [0, 1, 0, 1])
    assert from_estimator(source).predict([[0.0]]) == source.predict([[0.0]]) == [winner]


def test_multi_class_svc_votes_one_against_one():
    random = np.random.default_rng(0)
    source = svm.SVC(kernel="linear").fit(random.normal(size=(60, 2)), random.integers(5, size=60))
    rows = random.normal(size=(3000, 2)) * 3
    assert (source.decision_function(rows).argmax(axis=1) != source.predict(rows)).any()
    assert_same_predictions(from_estimator(source), source, rows)


def test_platt_probabilities_are_left_out_and_the_model_says_so():
    rows, labels = generate_patients(60)
    source = fit_quietly(svm.SVC(kernel="linear", probability=True), rows[["blood sugar"]], labels)
    model = from_estimator(source)
    assert (model.predict(rows) == source.predict(rows[["blood sugar"]])).all()
    assert "only its classes" in model.decision.notes[0]
    with pytest.raises(ConjoinError, match="no probabilities"):
        model.predict_proba(rows)


def test_verification_compares_a_large_forest_tree_by_tree(monkeypatch):
    monkeypatch.setattr("conjoin.formats.importers.core.verification._MAX_PROBE_COST", 1)
    rows, labels = generate_patients()
    source = make_pipeline(StandardScaler(), clone(FOREST)).fit(rows[NUMBERS], labels)
    model = from_estimator(source)
    assert_same_predictions(model, source, generate_edge_rows(model, rows[NUMBERS]))
    monkeypatch.setattr("conjoin.formats.importers.sklearn.trees.invert_float32_cast", lambda bounds: bounds)
    with pytest.raises(ConjoinError, match="a tree's leaf differs"):
        from_estimator(source)
