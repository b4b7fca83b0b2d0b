import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold, cross_val_score

from conjoin.formats import read_table
from conjoin.learners import ConceptTreeClassifier
from conjoin.rules import ConjoinError
from conjoin.solver import find, integrate
from tests.support.clinic import generate_patients
from tests.support.estimator_contract import assert_passes_estimator_checks
from tests.support.heart import load_hospital


def generate_labelled_patients(count, seed=0):
    rows = generate_patients(count, seed)
    return rows, rows.pop("illness")


def test_estimator_checks():
    assert_passes_estimator_checks(ConceptTreeClassifier())


def test_partial_fit_accepts_late_and_sparse_labels():
    X, y = generate_labelled_patients(300)
    learner = ConceptTreeClassifier().partial_fit(X[:200])
    with pytest.raises(ConjoinError, match="No labels were given"):
        learner.predict(X)
    learner.partial_fit(X[200:], y[200:].where(X.index[200:] % 4 == 0)).partial_fit(X.iloc[0].to_dict(), y[0])
    assert learner.classes_.tolist() == ["angina", "flu", "gout"]
    assert learner.score(*generate_labelled_patients(200, 1)) > 0.9


@pytest.mark.parametrize("labels", [[True, False], [3, 1], [2.0, 1.0], ["1", "02"]])
def test_predict_preserves_label_types(labels):
    X, y = np.repeat([[0.0], [1.0]], 10, axis=0), np.repeat(labels, 10)
    predicted = ConceptTreeClassifier().fit(X, y).predict(X)
    assert (predicted.tolist(), predicted.dtype) == (y.tolist(), y.dtype)


def test_partial_fit_accepts_series_row_and_missing_label():
    X, _ = generate_labelled_patients(4)
    learner = ConceptTreeClassifier().partial_fit(X.iloc[0], "flu").partial_fit(X, ["flu", np.nan, "gout", None])
    assert learner.classes_.tolist() == ["flu", "gout"]
    assert "predict" in dir(learner)
    with pytest.raises(ConjoinError, match="need 20 cases"):
        _ = learner.model_


def test_predict_proba_is_zero_for_declared_unseen_class():
    learner = ConceptTreeClassifier().partial_fit([[0], [1]], ["c", "b"], classes=["a", "b", "c"])
    assert learner.predict_proba([[0]])[0, 0] == 0
    assert learner.predict([[0], [1]]).tolist() == ["c", "b"]


def test_load_then_partial_fit_matches_uninterrupted_fit(tmp_path):
    (X, y), (asked, _) = generate_labelled_patients(200), generate_labelled_patients(50, 1)
    ConceptTreeClassifier().fit(X[:90], y[:90]).save(tmp_path / "h.json")
    resumed = ConceptTreeClassifier.load(tmp_path / "h.json").partial_fit(X[90:], y[90:])
    assert np.array_equal(resumed.predict_proba(asked), ConceptTreeClassifier().fit(X, y).predict_proba(asked))


def test_model_tracks_hierarchy_and_supports_queries():
    X, y = generate_labelled_patients(300)
    learner = ConceptTreeClassifier().fit(X, y)
    assert learner.model_ is learner.model_
    assert "mimics" in str(find(learner, "gout"))
    learner.forget((np.flatnonzero(y == "gout") + 1).tolist())
    assert learner.classes_.tolist() == learner.model_.classes == ["angina", "flu"]


def test_fit_matches_array_columns_by_index():
    X = np.array([[0, 10.0], [1, 20.0]] * 10)
    learner = ConceptTreeClassifier(categorical=[0]).fit(X, X[:, 0])
    assert learner.predict_attribute([[1, np.nan]], "x1").values.tolist() == [20]
    assert learner.impute(np.array([[np.nan, 20.0]])).tolist() == [[1, 20]]
    assert learner.model_.predict(X).tolist() == X[:, 0].tolist()


def test_dictionary_applies_to_partial_fit_and_model():
    dictionary = {"columns": {"sex": {"recode": {"F": "f"}, "missing": ["?"], "aliases": ["gender"]}}}
    X, y = pd.DataFrame({"sex": ["F", "m", "?", "f"] * 10}), [1, 0, 0, 1] * 10
    learner = ConceptTreeClassifier(dictionary=dictionary).fit(X, y).partial_fit({"gender": "F"}, 1)
    assert learner.hierarchy_.attribute("sex").feature.categories == ("f", "m")
    assert learner.predict({"gender": "F"})[0] == learner.model_.predict({"gender": "F"})[0] == 1


@pytest.mark.parametrize(("name", "least"), [("votes", 0.94), ("breast_cancer_ljubljana", 0.70), ("soybean", 0.91)])
def test_cross_validation_reaches_expected_accuracy(shared_data, name, least):
    X = read_table(shared_data / f"{name}.csv")
    y, folds = X.pop(X.columns[-1]), StratifiedKFold(5, shuffle=True, random_state=0)
    assert cross_val_score(ConceptTreeClassifier(), X, y, cv=folds).mean() >= least


@pytest.mark.parametrize(("problem", "least"), [(1, 0.80), (2, 0.67), (3, 0.93)])
def test_predict_reaches_expected_accuracy_on_monks(shared_data, problem, least):
    train, test = (
        pd.read_csv(shared_data / f"monks/monk{problem}_{part}.csv", dtype=str) for part in ("train", "test")
    )
    y, truth = train.pop("class"), test.pop("class")
    assert ConceptTreeClassifier().fit(train, y).score(test, truth) >= least


def test_partial_fit_of_single_rows_matches_batch_fit(monkeypatch):
    monkeypatch.setattr("conjoin.learners.concepts.hierarchy._MAX_PENDING_CASES", 7)
    X, y = generate_labelled_patients(90)
    X = X.drop(columns="signs", errors="ignore")
    X.loc[60, "age"], X.loc[70, "ward"], y[80] = 40.5, "north", "pox"
    learner, pending_count = ConceptTreeClassifier().fit(X[:10], y[:10]), 0
    for row in range(10, 90):
        forms = (X.iloc[row].to_dict(), y[row]), (X[row : row + 1], y[row : row + 1]), (X.iloc[row], [y[row]])
        learner.partial_fit(*forms[row % 3])
        pending_count += bool(learner.hierarchy_._pending_cases)
    whole = ConceptTreeClassifier().fit(X, y)
    assert pending_count > 50 and learner.classes_.tolist() == whole.classes_.tolist()
    np.testing.assert_array_equal(learner.predict_proba(X), whole.predict_proba(X))
    assert learner.hierarchy_._build_record() == whole.hierarchy_._build_record()
    with pytest.raises(ConjoinError, match="'age' is infinite"):
        learner.partial_fit({"age": np.inf}, "flu")


@pytest.mark.filterwarnings("ignore:The means of")
def test_site_models_keep_rare_class_and_integrate():
    models = [ConceptTreeClassifier().fit(*load_hospital(name)).model_ for name in ("cleveland", "budapest", "zurich")]
    assert models[2].decision.sites[0].class_counts == (8, 115)
    X, y = load_hospital("long_beach")
    assert (integrate(models).predict(X) == y).mean() > 0.7
