import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import RFE, SelectKBest, VarianceThreshold
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier

from conjoin.formats import from_estimator
from conjoin.rules import ConjoinError, Member, Threshold
from tests.support.importer_cases import (
    NUMBERS,
    TEXTS,
    assert_imports,
    assert_same_predictions,
    fit_quietly,
    generate_edge_rows,
    generate_patients,
)

TREE = DecisionTreeClassifier(max_depth=7, random_state=0)
LOGISTIC = LogisticRegression(max_iter=30)
FILL, ONE_HOT = SimpleImputer(), pre.OneHotEncoder(handle_unknown="ignore")


def make_column_steps(numbers=(FILL,), texts=(ONE_HOT,), **options):
    return make_column_transformer((make_pipeline(*texts), TEXTS), (make_pipeline(*numbers), NUMBERS), **options)


def make_discretizer(encode):
    return pre.KBinsDiscretizer(4, encode=encode, strategy="uniform")


STEPS = {
    "standard": [make_column_steps([pre.StandardScaler(), FILL])],
    "min-max": [make_column_steps([FILL, pre.MinMaxScaler((-2, 3))])],
    "clipped": [make_column_steps([FILL, pre.MinMaxScaler(clip=True), pre.StandardScaler()])],
    "robust": [make_column_steps([FILL, pre.RobustScaler(), pre.MaxAbsScaler()])],
    "indicator": [make_column_steps([SimpleImputer(strategy="median", add_indicator=True), pre.StandardScaler()])],
    "zero is missing": [
        make_column_steps([FILL, SimpleImputer(missing_values=0, add_indicator=True), pre.StandardScaler()])
    ],
    "union": [make_column_steps([make_union(FILL, MissingIndicator())])],
    "ordinal bins": [make_column_steps([FILL, pre.StandardScaler(), make_discretizer("ordinal")])],
    "one-hot bins": [make_column_steps([FILL, make_discretizer("onehot")])],
    "binarizer": [make_column_steps([FILL, pre.StandardScaler(), pre.Binarizer(threshold=0.3)])],
    "strict one-hot": [make_column_steps(texts=[pre.OneHotEncoder(drop="if_binary")])],
    "filled text": [make_column_steps(texts=[SimpleImputer(strategy="most_frequent", add_indicator=True), ONE_HOT])],
    "constant text": [make_column_steps(texts=[SimpleImputer(strategy="constant"), pre.OneHotEncoder()])],
    "infrequent": [
        make_column_steps(texts=[pre.OneHotEncoder(min_frequency=15, handle_unknown="infrequent_if_exist")])
    ],
    "ordinal": [make_column_steps(texts=[pre.OrdinalEncoder(encoded_missing_value=-2)])],
    "open ordinal": [
        make_column_steps(texts=[pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan), FILL])
    ],
    "target": [make_column_steps(texts=[pre.TargetEncoder(), pre.StandardScaler()])],
    "sparse and scaled": [make_column_steps(sparse_threshold=1), pre.StandardScaler(with_mean=False)],
    "weighted": [make_column_steps().set_params(transformer_weights={"pipeline-2": 0.1})],
    "selected": [make_column_steps(), VarianceThreshold(0.05), SelectKBest(k=6), RFE(TREE, n_features_to_select=4)],
    "as frames": [
        make_column_steps(texts=[pre.OneHotEncoder(sparse_output=False)]).set_output(transform="pandas"),
        FILL,
    ],
    "remainder": [make_column_transformer((ONE_HOT, ["pain"]), ("drop", ["sex"]), remainder=FILL), "passthrough"],
    "number both ways": [make_column_transformer((ONE_HOT, ["age"]), (pre.StandardScaler(), ["age", "blood sugar"]))],
    "number as category": [make_column_transformer((ONE_HOT, ["age"]), (FILL, ["chol"]))],
}


@pytest.mark.parametrize(("last", "classes"), [(TREE, 2), (LOGISTIC, 3)], ids=["tree", "logistic"])
@pytest.mark.parametrize("name", STEPS)
def test_pipeline_import_folds_transformers_into_the_input_features(name, last, classes):
    rows, labels = generate_patients(classes=classes, with_missing=True)
    source = clone(make_pipeline(*STEPS[name], last))
    model = assert_imports(source, rows, labels)
    assert {feature.name for feature in model.features} <= set(rows)
    further = rows.assign(chol=rows.chol * 3 - 480)
    assert_same_predictions(model, source, further)


def test_scaler_is_folded_with_the_rounding_of_the_source():
    rows, labels = generate_patients(400)
    rows = rows[["chol"]]
    scaler, boosting = pre.StandardScaler(), HistGradientBoostingClassifier(max_iter=20, min_samples_leaf=2)
    source = make_pipeline(scaler, boosting).fit(rows, labels)
    naive = boosting._bin_mapper.bin_thresholds_[0] * scaler.scale_ + scaler.mean_
    probes = pd.DataFrame({"chol": [*naive, *np.nextafter(naive, np.inf), *np.nextafter(naive, 0)]})
    assert_same_predictions(from_estimator(source), source, probes, 1e-15)


def test_rules_use_the_original_units_and_categories():
    rows = pd.DataFrame({"chol": [100.0, 300.0] * 4, "sex": ["f", "f", "m", "m"] * 2})
    steps = make_column_transformer((pre.KBinsDiscretizer(2, strategy="uniform"), ["chol"]), (ONE_HOT, ["sex"]))
    source = make_pipeline(steps, clone(TREE)).fit(rows, [0, 0, 0, 1] * 2)
    tests = from_estimator(source).values["tree"].tests
    for test in tests:
        either = {test, ~test}
        assert (
            Threshold("chol", "<", 200.0) in either
            or Threshold("chol", ">=", 200.0) in either
            or isinstance(test, Member)
        )


def test_an_imputer_drops_an_empty_column_but_keeps_its_indicator():
    rows, labels = generate_patients(with_missing=True)
    rows = rows[NUMBERS].assign(age=np.nan)
    for last in (TREE, LOGISTIC):
        source = make_pipeline(SimpleImputer(add_indicator=True), clone(last))
        assert_same_predictions(assert_imports(source, rows, labels), source, rows.assign(age=50))


def test_an_unseen_category_acts_as_the_dropped_one():
    rows, labels = generate_patients()
    source = make_pipeline(
        make_column_steps(texts=[pre.OneHotEncoder(drop="first", handle_unknown="ignore")]), LOGISTIC
    )
    model = assert_imports(clone(source), rows, labels)
    assert (model.predict_proba(rows.assign(pain="new")) == model.predict_proba(rows.assign(pain="dull"))).all()


def test_predict_rejects_rows_that_the_source_rejects():
    rows, labels = generate_patients()
    model = from_estimator(
        fit_quietly(
            clone(make_pipeline(make_column_steps(["passthrough"], [pre.OneHotEncoder()]), LOGISTIC)), rows, labels
        )
    )
    with pytest.raises(ConjoinError, match="'pain' contains 'shrap'.*Did you mean 'sharp'"):
        model.predict(rows.assign(pain="shrap"))
    with pytest.raises(ConjoinError, match="'chol' is missing"):
        model.predict(rows.assign(chol=np.nan))


def test_import_matches_a_source_fitted_on_none_as_missing():
    rows, labels = generate_patients(with_missing=True)
    rows["pain"] = rows.pain.astype(object).where(rows.pain.notna(), None)
    for texts in ([ONE_HOT], [SimpleImputer(missing_values=None, strategy="most_frequent"), ONE_HOT]):
        source = fit_quietly(clone(make_pipeline(make_column_steps(texts=texts), LOGISTIC)), rows, labels)
        assert_same_predictions(from_estimator(source, rows), source, rows)


@pytest.mark.parametrize("imputes", [False, True])
@pytest.mark.parametrize(("fitted", "other", "message"), [(None, np.nan, "NaN"), (np.nan, None, "None")])
def test_predict_rejects_a_missing_value_that_the_source_reads_as_unseen(fitted, other, message, imputes):
    def build_rows(missing_value):
        return pd.DataFrame({"pain": pd.Series(["mild", "mild", "sharp", missing_value] * 10, dtype=object)})

    steps = [SimpleImputer(missing_values=fitted, strategy="most_frequent")] * imputes
    source = clone(make_pipeline(*steps, ONE_HOT, LOGISTIC)).fit(build_rows(fitted), [1, 1, 0, 1] * 10)
    if imputes and fitted is None:
        with pytest.raises(ValueError, match="NaN"):
            source.predict(build_rows(other))
    else:
        assert (source.predict_proba(build_rows(fitted)) != source.predict_proba(build_rows(other))).any()
    model = from_estimator(source)
    assert_same_predictions(model, source, build_rows(fitted))
    assert_same_predictions(model, source, build_rows(other)[:3])
    np.testing.assert_allclose(model.predict_proba({"pain": None}), source.predict_proba(build_rows(fitted))[3:4])
    for rows in (build_rows(other), build_rows(other).to_numpy()):
        with pytest.raises(ConjoinError, match=f"Row 4: 'pain' is {message}"):
            model.predict(rows)


def test_predict_accepts_none_and_nan_if_the_source_reads_both_as_unseen():
    source = clone(make_pipeline(ONE_HOT, LOGISTIC)).fit(pd.DataFrame({"pain": ["mild", "sharp"]}), [0, 1])
    rows = pd.DataFrame({"pain": pd.Series([None, np.nan], dtype=object)})
    assert_same_predictions(from_estimator(source), source, rows)


FLOAT32_DTYPES = dict.fromkeys(NUMBERS, np.float32)
SCALED = {
    "standard": [pre.StandardScaler()],
    "min-max": [pre.MinMaxScaler()],
    "then imputed": [pre.StandardScaler(), SimpleImputer()],
    "apart": [make_column_transformer((pre.StandardScaler(), ["age"]), remainder=pre.StandardScaler())],
}


@pytest.mark.parametrize(
    "types", [FLOAT32_DTYPES, FLOAT32_DTYPES | {"age": np.int8}, FLOAT32_DTYPES | {"age": np.int64}], ids=str
)
@pytest.mark.parametrize("name", SCALED)
def test_scaler_computes_in_the_training_dtype(name, types):
    rows, labels = generate_patients(600)
    rows = rows[NUMBERS].astype(types)
    source = clone(make_pipeline(*SCALED[name], TREE)).set_params(decisiontreeclassifier__max_depth=None)
    source.fit(rows[:300], labels[:300])
    for data in (None, rows):
        model = from_estimator(source, data)
        edge_rows = generate_edge_rows(model, rows).dropna()
        # At a threshold and one float32 either side of it.
        for direction in (-np.inf, 0, np.inf):
            nearby_rows = edge_rows.assign(
                chol=np.nextafter(chol := edge_rows.chol.astype(np.float32), direction or chol)
            )
            assert_same_predictions(model, source, nearby_rows.astype(types))
            assert_same_predictions(model, source, nearby_rows.astype(float))
        assert_same_predictions(model, source, edge_rows.astype(float))


@pytest.fixture(scope="module")
def float32_case():
    rows, labels = generate_patients(600)
    rows = rows[NUMBERS].astype(np.float32)
    pipeline = make_pipeline(pre.StandardScaler(), RandomForestClassifier(5, random_state=0))
    return pipeline.fit(rows[:300], labels[:300]), rows


def test_standard_scaler_without_data_follows_the_dtype_of_the_rows(float32_case):
    source, rows = float32_case
    model = from_estimator(source)
    float64_rows = rows.astype(float)
    assert (source.predict_proba(rows) != source.predict_proba(float64_rows)).any()
    for passed_rows in (rows, float64_rows, rows.to_numpy(), rows[:3], pl.from_pandas(rows)):
        assert_same_predictions(model, source, passed_rows)
    with pytest.raises(ConjoinError, match="float16"):
        model.predict(rows.astype(np.float16))


@pytest.mark.parametrize("name", SCALED)
def test_pipeline_fitted_on_float64_predicts_float32_rows_as_its_source(name):
    rows, labels = generate_patients(600)
    rows = rows[NUMBERS].astype(float)
    source = clone(make_pipeline(*SCALED[name], TREE)).set_params(decisiontreeclassifier__max_depth=None)
    source.fit(rows, labels)
    for data in (None, rows):
        model = from_estimator(source, data)
        edge_rows = generate_edge_rows(model, rows)
        assert_same_predictions(model, source, edge_rows)
        float32_rows = edge_rows.astype(np.float32)
        for direction in (-np.inf, float32_rows, np.inf):
            assert_same_predictions(model, source, np.nextafter(float32_rows, direction))


def test_polars_float32_is_scaled_as_the_source_does():
    rows, labels = generate_patients(600)
    rows = pl.from_pandas(rows[NUMBERS].astype(np.float32))
    source = make_pipeline(pre.StandardScaler(), RandomForestClassifier(5, random_state=0)).fit(
        rows[:300], labels[:300]
    )
    assert_same_predictions(from_estimator(source, rows[:300]), source, rows)


def test_ranges_from_pandas_cut_are_categories():
    rows, labels = generate_patients()
    rows = rows.assign(age=pd.cut(rows.age, [0, 40, 60, 99]))[["age", "sex"]]
    source = clone(make_pipeline(ONE_HOT, TREE)).fit(rows, labels)
    for data in (None, rows):
        assert_same_predictions(model := from_estimator(source, data), source, rows)
    assert model.feature("age").categories == ("(0, 40]", "(40, 60]", "(60, 99]")


def test_import_matches_feature_elimination_as_the_classifier():
    rows, labels = generate_patients()
    assert_imports(RFE(TREE, n_features_to_select=2), rows[NUMBERS], labels)


def test_import_accepts_columns_by_position():
    rows, labels = generate_patients()
    steps = make_column_transformer((ONE_HOT, [1]), (pre.StandardScaler(), [0, 2]))
    source = fit_quietly(clone(make_pipeline(steps, TREE)), rows.to_numpy(), labels)
    assert_same_predictions(from_estimator(source), source, rows.to_numpy())
    assert [feature.name for feature in from_estimator(source, rows).features] == list(rows)
