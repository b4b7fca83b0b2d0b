import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from conjoin.formats import from_estimator
from conjoin.formats.importers.core.columns import invert_float32_cast
from conjoin.learners import LinearRulesClassifier
from conjoin.rules import ConjoinError
from tests.support.importer_cases import (
    NUMBERS,
    TEXTS,
    assert_same_predictions,
    fit_quietly,
    generate_edge_rows,
    generate_patients,
)


def make_tree():
    return DecisionTreeClassifier(max_depth=5, random_state=0)


def make_encoded_pipeline(last, numbers="passthrough"):
    texts = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((texts, TEXTS), (numbers, NUMBERS)), last)


class Contrary(DecisionTreeClassifier):
    def predict(self, X):
        return 1 - super().predict(X)


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        (KNeighborsClassifier(), "KNeighborsClassifier cannot be imported exactly.*surrogate"),
        (Contrary(), "Contrary cannot"),
        (svm.SVC(), "SVC with the kernel 'rbf'"),
        (DecisionTreeRegressor(), "DecisionTreeRegressor is not a classifier"),
        (make_pipeline(SimpleImputer(), linear_model.Ridge()), "Ridge is not a classifier"),
        (make_pipeline(PCA(), make_tree()), "The transformer PCA"),
        (make_pipeline(preprocessing.FunctionTransformer(np.abs), make_tree()), r"FunctionTransformer\(absolute\)"),
        (ensemble.BaggingClassifier(KNeighborsClassifier(), 2), "KNeighborsClassifier cannot"),
        (ensemble.GradientBoostingClassifier(n_estimators=1, init=make_tree()), "starts from a DecisionTreeClassifier"),
    ],
)
def test_import_rejects_an_unsupported_model_by_name(source, expected_message):
    rows, labels = generate_patients(60)
    with pytest.raises(ConjoinError, match=expected_message):
        from_estimator(fit_quietly(source, rows[NUMBERS], labels))


def test_from_estimator_rejects_invalid_arguments():
    rows, labels = generate_patients(classes=3)
    multiclass, binary = make_tree().fit(rows[NUMBERS], labels), make_tree().fit(rows[NUMBERS], labels > 0)
    for call, message in [
        (lambda: from_estimator(make_tree()), "is not fitted"),
        (lambda: from_estimator("model.json"), r"open a file with load\(\)"),
        (lambda: from_estimator(make_tree().fit(rows[NUMBERS], np.c_[labels, labels])), "several targets"),
        (
            lambda: from_estimator(binary, rows.rename(columns={"chol": "Chol"})),
            "no column 'chol'.*Did you mean 'Chol'",
        ),
        (lambda: from_estimator(binary, rows[:0]), "no rows"),
        (lambda: from_estimator(binary, rows.assign(chol="high")), "takes 'chol' as a number"),
        (lambda: from_estimator(binary, rows, labels), "`target` must be the name"),
        (lambda: from_estimator(binary, threshold=30), "must be a probability"),
        (lambda: from_estimator(binary, positive=True), "positive=True requires `threshold`"),
        (lambda: from_estimator(binary, threshold=0.3, positive="ill"), "positive='ill' is not a class"),
        (lambda: from_estimator(multiclass, threshold=0.3, positive=1), "among 3 classes"),
        (lambda: from_estimator(multiclass, classes=["a", "b"]), "one distinct name for each"),
        (lambda: from_estimator(svm.LinearSVC().fit([[0], [1]], [0, 1]), threshold=0.3), "has no probabilities"),
    ]:
        with pytest.raises(ConjoinError, match=message):
            call()


def test_verification_detects_a_threshold_that_is_one_float_off(monkeypatch):
    rows, labels = generate_patients()
    source = make_tree().fit(rows[NUMBERS], labels)
    for direction in (np.inf, -np.inf):
        shift_bounds = lambda bounds, direction=direction: np.nextafter(invert_float32_cast(bounds), direction)  # noqa: E731
        monkeypatch.setattr("conjoin.formats.importers.sklearn.trees.invert_float32_cast", shift_bounds)
        with pytest.raises(ConjoinError, match="differs from its own on a probe"):
            from_estimator(source)


def test_verification_detects_a_different_class_on_the_data():
    rows, labels = generate_patients()
    source = svm.LinearSVC().fit(rows[NUMBERS], labels)
    source.predict = lambda passed_rows: np.zeros(len(passed_rows), int)
    with pytest.raises(ConjoinError, match="the class differs from its own on a row of the data"):
        from_estimator(source, rows)


def test_invert_float32_cast_returns_the_last_float64_within_the_bound():
    bounds = np.concatenate([np.random.default_rng(0).normal(size=500) * 1e3, [0, 0.5, -1e-46, 1e-40, 3.4028235e38]])
    inverted_bounds = invert_float32_cast(bounds)
    with np.errstate(over="ignore"):
        assert (inverted_bounds.astype(np.float32) <= bounds).all()
        assert (np.nextafter(inverted_bounds, np.inf).astype(np.float32) > bounds).all()


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_data_sets_feature_types_optionality_and_statistics(container):
    rows, labels = generate_patients(with_missing=True)
    source = make_encoded_pipeline(make_tree()).fit(rows, labels)
    model = from_estimator(source, container(rows.assign(ill=labels)), "ill")
    kinds = {feature.name: (feature.kind, feature.optional) for feature in model.features}
    assert kinds == {
        "age": ("integer", False),
        "pain": ("category", True),
        "chol": ("real", True),
        "sex": ("category", False),
        "blood sugar": ("real", False),
    }
    assert model.targets == ["ill"] and model.decision.imported
    assert model.decision.sites[0].class_counts == (120, 120)
    assert_same_predictions(model, source, rows.assign(age=rows.age + 0.5))
    assert all(feature.optional for feature in from_estimator(source).features)


def test_classes_are_renamed_and_must_match_the_data_for_statistics():
    rows, labels = generate_patients()
    source, data = make_tree().fit(rows[NUMBERS], labels), rows.assign(state=np.array(["well", "ill"])[labels])
    assert "no statistics" in from_estimator(source, data, "state").decision.notes[0]
    model = from_estimator(source, data, "state", 0.2, "ill", classes=["well", "ill"])
    assert model.decision.sites[0].classes == ("well", "ill")
    assert ((model.predict(rows) == "ill") == (source.predict_proba(rows[NUMBERS])[:, 1] >= 0.2)).all()


@pytest.mark.parametrize("classes", [[False, True], [1.0, 2.0], ["1", "2"], [-1, 1]])
def test_predict_returns_labels_in_their_original_type(classes):
    predicted = from_estimator(make_tree().fit([[0], [1]], classes)).predict([[0], [1]]).tolist()
    assert predicted == classes and type(predicted[0]) is type(classes[0])


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(
    "last", [ensemble.RandomForestClassifier(10, random_state=0), linear_model.LogisticRegression()]
)
def test_threshold_selects_the_positive_class_from_that_probability(last, positive):
    rows, labels = generate_patients()
    source = make_encoded_pipeline(last, preprocessing.StandardScaler()).fit(rows, labels)
    model = from_estimator(source, threshold=0.3, positive=positive)
    assert ((model.predict(rows) == positive) == (source.predict_proba(rows)[:, positive] >= 0.3)).all()
    assert f"predicted {positive} from a probability of 0.3 up" in str(model)


def test_from_estimator_accepts_conjoin_estimators():
    rows, labels = generate_patients()
    native = LinearRulesClassifier(loss="log").fit(rows, labels)
    assert from_estimator(native) is native.model_
    search = GridSearchCV(LinearRulesClassifier(), {"loss": ["log"]}, cv=2).fit(rows, labels)
    assert from_estimator(search) is search.best_estimator_.model_
    with pytest.raises(ConjoinError, match="Fit it first"):
        from_estimator(LinearRulesClassifier())
    for positive in (0, 1):
        model = from_estimator(native, target="ill", threshold=0.2, positive=positive)
        assert ((model.predict(rows) == positive) == (native.predict_proba(rows)[:, positive] >= 0.2)).all()
        assert model.targets == ["ill"] and not model.decision.imported


def test_a_dictionary_adds_units_and_ranges():
    rows, labels = generate_patients()
    agreed = {"columns": {"chol": {"unit": "mg/dl", "range": [50, 700]}, "age": {"type": "category"}}}
    model = from_estimator(make_tree().fit(rows[NUMBERS], labels), dictionary=agreed)
    assert (model.feature("chol").unit, model.feature("chol").high) == ("mg/dl", 700)
    assert model.feature("age").kind == "real"


@pytest.mark.parametrize("last", [make_tree(), linear_model.RidgeClassifier()])
@pytest.mark.parametrize("options", [{}, {"drop_first": True}, {"dummy_na": True}, {"dtype": int}])
def test_dummy_columns_become_one_category(last, options):
    rows, labels = generate_patients(with_missing=True)
    rows = rows.fillna({"chol": 240})
    dummy_rows = pd.get_dummies(rows, **options)
    source = last.fit(dummy_rows, labels)
    for data in (None, dummy_rows, rows):
        model = from_estimator(source, data, dummies=TEXTS)
        assert {feature.name for feature in model.features} == set(rows)
        assert (model.predict(rows) == source.predict(dummy_rows)).all()
        assert_same_predictions(model, source, dummy_rows)
        assert model.predict(dummy_rows.iloc[0]) == source.predict(dummy_rows[:1])
    assert set(model.feature("sex").categories) == {"f", "m"}


def test_dummies_accepts_a_mapping_and_rejects_invalid_names():
    rows, labels = generate_patients()
    dummy_rows = pd.get_dummies(rows, drop_first=True)
    source = make_tree().fit(dummy_rows, labels)
    model = from_estimator(source, dummies={"sex": {"woman": None, "man": "sex_m"}})
    assert model.feature("sex").categories == ("woman", "man")
    assert from_estimator(source, dummies=["sex"]).feature("sex").categories == ("m", "other")
    with pytest.raises(ConjoinError, match="Row 1: .* stand for the one category 'pain'"):
        from_estimator(source, dummies=["pain"]).predict(dummy_rows.assign(pain_none=True, pain_mild=True))
    with pytest.raises(ConjoinError, match="starts with 'colour_'"):
        from_estimator(source, dummies=["colour"])


@pytest.mark.parametrize("table", ["german_credit.csv", "soybean.csv", "pbc.csv"])
def test_import_matches_the_source_on_real_tables(table, shared_data):
    rows = pd.read_csv(shared_data / table)
    labels, texts = rows.pop(rows.columns[-1]), rows.select_dtypes(exclude="number").columns
    numbers = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    steps = make_column_transformer((preprocessing.OneHotEncoder(handle_unknown="ignore"), texts), remainder=numbers)
    for last in (ensemble.RandomForestClassifier(5, random_state=0), linear_model.LogisticRegression()):
        source = fit_quietly(make_pipeline(steps, last), rows[::2], labels[::2])
        model = from_estimator(source, rows[::2])
        assert_same_predictions(model, source, generate_edge_rows(model, rows))
