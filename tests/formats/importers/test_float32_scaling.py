"""A scaler that is imported without data follows the dtype of the rows, in every operation that scores rows."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from conjoin.formats import from_estimator, to_sql
from conjoin.learners import find_exceptions
from conjoin.reports import evaluate
from conjoin.rules import ConjoinError, Tree
from conjoin.rules.model_file import decode_model, encode_model
from conjoin.solver import counterfactual, diff, explain, integrate, join, query


def generate_rows(seed, row_count):
    """Values on a grid of tenths, so that many rows lie at a midpoint that a tree takes as its threshold."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(20, 10, (row_count, 3)).round(1), columns=list("abc")).astype(np.float32)
    return rows, (rows.a + rows.b + random.normal(0, 15, row_count) > 40).astype(int)


def fit_source(seed, *steps):
    return make_pipeline(*steps, DecisionTreeClassifier(random_state=0)).fit(*generate_rows(seed, 150))


@pytest.fixture(scope="module")
def sources():
    """Two scaled trees, whose scalers round differently, and a tree with no scaler."""
    return {"p": fit_source(0, StandardScaler()), "q": fit_source(1, StandardScaler()), "r": fit_source(2)}


@pytest.fixture(scope="module")
def models(sources):
    return {name: from_estimator(source, target=name) for name, source in sources.items()}


@pytest.fixture(scope="module")
def float32_rows(sources):
    rows, _ = generate_rows(3, 5000)
    for name in "pq":
        assert (sources[name].predict(rows) != sources[name].predict(rows.astype(float))).any()
    return rows


@pytest.fixture(params=["float32", "float64", "mixed"])
def rows(request, float32_rows):
    return float32_rows.astype({"c": float} if request.param == "mixed" else request.param)


@pytest.fixture(scope="module")
def sensitive_rows(sources, float32_rows):
    """The rows whose class depends on their dtype."""
    return float32_rows[sources["p"].predict(float32_rows) != sources["p"].predict(float32_rows.astype(float))]


@pytest.fixture(scope="module")
def joined(models):
    return decode_model(encode_model(join(models["r"], models["p"], models["q"])), "joined")


def run_sql(statement, rows):
    with duckdb.connect() as connection:
        connection.register("cases", rows)
        return connection.sql(statement).df()


def test_join_predicts_the_labels_of_each_source(sources, joined, rows):
    predictions = joined.predict(rows)
    sql_predictions = run_sql(to_sql(joined, "cases"), rows)
    for name, source in sources.items():
        expected = source.predict(rows).tolist()
        assert predictions[name].tolist() == expected
        assert sql_predictions[f"prediction_{name}"].tolist() == expected
        assert joined.only(name).predict(rows).tolist() == expected


def test_an_integrated_model_averages_its_sources(sources, rows):
    model = integrate([from_estimator(source) for source in sources.values()], method="average")
    expected = np.mean([source.predict_proba(rows) for source in sources.values()], axis=0)
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-12)
    assert run_sql(to_sql(model, "cases"), rows).prediction.tolist() == expected.argmax(axis=1).tolist()


def test_to_sql_matches_a_forest_on_missing_values_and_small_integers(float32_rows):
    rows = float32_rows.assign(a=float32_rows.a.mask(float32_rows.c > 30), c=float32_rows.c.astype(np.int16))
    source = make_pipeline(StandardScaler(), RandomForestClassifier(5, random_state=0))
    source.fit(rows[:150], generate_rows(3, 5000)[1][:150])
    assert (source.predict_proba(rows) != source.predict_proba(rows.astype(float))).any()
    result = run_sql(to_sql(from_estimator(source), "cases", probabilities=True), rows)
    np.testing.assert_allclose(result.probability_1, source.predict_proba(rows)[:, 1], atol=1e-12)


@pytest.mark.parametrize("training_dtype", [np.float32, np.float64])
def test_imputed_value_at_a_threshold_follows_the_dtype_of_the_rows(training_dtype):
    """The median, 2, is midway between 1 and 3, where a tree that never saw it splits."""
    differing_count = 0
    for outlier in range(4, 16):
        values = pd.DataFrame({"a": [0, 1, 1, 3, 3, outlier]}, dtype=training_dtype)
        source = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), DecisionTreeClassifier())
        source.fit(values, [0, 0, 0, 1, 1, 1])
        model = decode_model(encode_model(from_estimator(source, values)), "model")
        labels = []
        for dtype in (np.float32, np.float64):
            rows = pd.DataFrame({"a": [np.nan, 1, 2, 3]}, dtype=dtype)
            labels.append(source.predict(rows).tolist())
            assert model.predict(rows).tolist() == labels[-1]
            assert run_sql(to_sql(model, "cases"), rows).prediction.tolist() == labels[-1]
        differing_count += labels[0][0] != labels[1][0]
    assert differing_count


def test_queries_and_differences_follow_the_sources(sources, models, rows):
    first, second = sources["p"].predict(rows), sources["q"].predict(rows)
    rules = "positive :- p(1). low :- a <= 20."
    answers = query(rules, {"p": models["p"]}, rows)
    assert answers["positive"].rows.tolist() == (first == 1).tolist()
    assert answers["low"].rows.tolist() == (rows.a <= 20).tolist()
    assert run_sql(to_sql(rules, "cases", models={"p": models["p"]}), rows).positive.tolist() == (first == 1).tolist()
    difference = diff(from_estimator(sources["p"]), from_estimator(sources["q"]))
    assert difference.disagreements(rows).tolist() == (first != second).tolist()


def test_explanations_start_from_the_label_of_the_source(sources, models, sensitive_rows):
    row = sensitive_rows[:1]
    (expected,) = sources["p"].predict(row)
    assert explain(models["p"], row)[0].label == expected
    assert query("positive :- p(1).", {"p": models["p"]})["positive"].why(row).holds == (expected == 1)
    changed = pd.DataFrame([counterfactual(models["p"], row).example]).astype(np.float32)
    assert sources["p"].predict(changed)[0] != expected


def test_evaluation_and_exceptions_see_no_errors_in_the_labels_of_the_source(sources, models, sensitive_rows):
    labels = sources["p"].predict(sensitive_rows)
    for truth in (labels, [None, *labels[1:]]):
        assert evaluate(models["p"], sensitive_rows, truth).models[0].figures["accuracy"].value == 1
    repeated = pd.concat([sensitive_rows] * 30, ignore_index=True)
    assert not len(find_exceptions(models["p"], repeated, np.tile(labels, 30)))


def test_the_command_line_follows_the_types_of_a_parquet_file(sources, models, rows, conjoin, tmp_path):
    rows.to_parquet(tmp_path / "rows.parquet")
    models["p"].save(tmp_path / "model.json")
    output_path = tmp_path / "predictions.csv"
    assert conjoin("predict", tmp_path / "model.json", tmp_path / "rows.parquet", "-o", output_path).status == 0
    assert pd.read_csv(output_path).prediction.tolist() == sources["p"].predict(rows).tolist()


def test_a_file_with_the_bounds_beside_its_features_is_migrated(sources, models, rows):
    document = json.loads(encode_model(models["p"]))
    group = {feature["name"]: feature.pop("float32")[0].get("bounds", []) for feature in document["model"]["features"]}
    # Release 0.1.0 also listed the thresholds that do not move.
    (tree,) = (value for value in models["p"].values.values() if isinstance(value, Tree))
    for test in tree.tests:
        if all(test.inclusive_bound != bound for _, bound in group[test.feature]):
            group[test.feature].append([test.inclusive_bound, test.inclusive_bound])
    document["version"] = 1
    document["model"]["float32"] = [group]
    model = decode_model(json.dumps(document), "old.json")
    assert model == models["p"]
    assert model.predict(rows).tolist() == sources["p"].predict(rows).tolist()
    document["model"]["float32"] = [{"d": []}]
    with pytest.raises(ConjoinError, match="float32 names the unknown feature 'd'"):
        decode_model(json.dumps(document), "old.json")
