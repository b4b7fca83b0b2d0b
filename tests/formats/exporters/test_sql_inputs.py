"""How the exported SQL reads a table: spellings, collations, invalid values and colliding column names."""

import math
import random
import unicodedata

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from conjoin.formats import to_sql
from conjoin.rules import ConjoinError, Cut, Decision, Feature, Linear, Member, Missing, Model, Ref, Slope, Threshold
from conjoin.rules.builder import add_link
from tests.support.exports import (
    assert_sql_matches_predict,
    build_first_match_model,
)
from tests.support.sql_engines import open_database

LABELS = ("Male", "New York", "Straße", "Zürich", "ΟΔΟΣ", "İzmir", "pos.", "AA", "Aa", "hiv", "HIV", "7", "008", "na")


def build_category_model(categories, **fields):
    tests = [*(Member("c", (label,)) for label in categories), Missing("c")]
    return build_first_match_model(Feature("c", "category", categories, **fields), tests)


def build_linear_model(classes, feature_name="x"):
    values = {"score": Linear((Slope(feature_name, 1.0),))}
    decision = Decision(Feature("y", "category", classes), Cut(Ref("score")), add_link(values, [Ref("score")]))
    return Model((Feature(feature_name),), values, (decision,))


def generate_spellings(labels, count):
    rng = random.Random(0)
    edits = [
        str.lower,
        str.upper,
        lambda text: f" {text}\t",
        lambda text: f"\ufeff{text}\xa0",
        lambda text: f"{text}.",
        lambda text: f"{text}0",
        lambda text: f"0{text}",
        lambda text: text[:-1],
        lambda text: text.replace(" ", " \n "),
        lambda text: text.replace("a", "\uff41"),
        lambda text: unicodedata.normalize("NFD", text),
    ]
    for _ in range(count):
        text = rng.choice(labels)
        for edit in rng.choices(edits, k=rng.randrange(3)):
            text = edit(text)
        yield text


@pytest.mark.parametrize("exact_spelling", [False, True])
def test_spellings_match_as_in_predict(engine, exact_spelling):
    model = build_category_model(
        LABELS, missing_codes=("unknown",), recode=(("man", "Male"),), exact_spelling=exact_spelling
    )
    cells = generate_spellings([*LABELS, "unknown", "man", "?", "N/A", "7d"], 400)
    assert_sql_matches_predict(engine, model, [{"c": cell} for cell in cells], {"c": "TEXT"})


def test_numeric_categories_in_a_text_column(engine):
    cells = ["1", " 2 ", "2.0", "02", "3", "?", "", "other", None]
    assert_sql_matches_predict(engine, build_category_model((1, 2)), [{"c": cell} for cell in cells], {"c": "TEXT"})


@pytest.mark.parametrize(("column_type", "cells"), [("INT", [1, 8]), ("DOUBLE", [1.0, 2.5]), ("BOOLEAN", [True])])
def test_exact_text_categories_in_columns_of_other_types(engine, column_type, cells):
    model = build_category_model(("1", "x", "True"), exact_spelling=True)
    if column_type == "BOOLEAN":
        model = build_category_model(("x", "True"), exact_spelling=True)
    assert_sql_matches_predict(engine, model, [{"c": cell} for cell in cells], {"c": column_type})


def test_spellings_of_a_numeric_features_codes(engine):
    feature = Feature("x", missing_codes=("n.d.",), recode=(("trace", 2.5),))
    model = build_first_match_model(feature, [Missing("x"), Threshold("x", "<", 3.0)])
    assert_sql_matches_predict(engine, model, [{"x": cell} for cell in (" N.D. ", "TRACE", "9")], {"x": "TEXT"})


@pytest.mark.parametrize("exact_spelling", [False, True])
def test_collation_and_char_padding_are_ignored(engine, exact_spelling):
    collated_type = {"postgres": "TEXT COLLATE caseless", "spark": "STRING COLLATE UTF8_LCASE"}
    if engine.dialect == "postgres":
        options = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
        engine.run_query(f"CREATE COLLATION IF NOT EXISTS caseless ({options})")
    model = build_category_model(("AA", "Aa", "aa"), exact_spelling=exact_spelling)
    for column_type in (collated_type.get(engine.dialect, "TEXT COLLATE NOCASE"), "CHAR(5)"):
        engine.run_query(f"CREATE TABLE genotypes (row_id INT, c {column_type})")
        engine.run_query("INSERT INTO genotypes VALUES (0, 'AA'), (1, 'Aa'), (2, 'aa'), (3, 'aA')")
        predictions = engine.run_query(to_sql(model, "genotypes", engine.dialect))["prediction"]
        engine.run_query("DROP TABLE genotypes")
        assert predictions == [0, 1, 2, 4], column_type


@pytest.mark.parametrize("values", [[1.0, 2.0, math.nan], [-math.inf, 2.0, math.nan], [1.0, math.inf, math.nan]])
def test_duckdb_reads_nan_in_parquet_as_missing(tmp_path, values):
    pq.write_table(pa.table({"row_id": [0, 1, 2], "x": values}), tmp_path / "cases.parquet")
    model = build_first_match_model(Feature("x"), [Missing("x"), Threshold("x", "<=", 1.5)])
    with open_database("duckdb") as engine:
        engine.connection.read_parquet(str(tmp_path / "cases.parquet")).create_view("cases")
        assert engine.run_query(to_sql(model, "cases"))["prediction"] == [1, 2, 0]
    assert model.predict(pd.DataFrame({"x": values})).tolist() == [1, 2, 0]


def test_values_outside_the_declared_range_or_type_get_no_prediction(engine):
    age = Feature("x", "integer", low=0.0, high=120.0, missing_codes=(-9,), declared=True)
    model = build_first_match_model(age, [Missing("x"), Threshold("x", "<=", 60.0)])
    engine.load_table({"x": "DOUBLE"}, [{"x": x} for x in (0.0, 120.0, -9.0, None, -1.0, 400.0, 4.2)])
    assert engine.run_query(to_sql(model, "cases", engine.dialect))["prediction"] == [1, 2, 0, 0, None, None, None]
    engine.load_table({"c": "INT"}, [{"c": c} for c in (0, 1, None, 2)])
    model = build_category_model((0, 1), declared=True)
    assert engine.run_query(to_sql(model, "cases", engine.dialect))["prediction"] == [0, 1, 2, None]


@pytest.mark.parametrize("name", ["prediction", "PREDICTION", "probability_ill"])
def test_an_input_column_cannot_shadow_an_output(engine, name):
    if engine.dialect == "postgres" and name.isupper():
        pytest.skip("quoted names are case-sensitive in PostgreSQL, so these two do not collide")
    model = build_linear_model(("well", "ill"))
    engine.load_table({"x": "DOUBLE", name: "TEXT"}, [{"x": 1.0, name: "stale"}])
    with pytest.raises(Exception, match="(?i)ambiguous"):
        engine.run_query(to_sql(model, "cases", engine.dialect, probabilities=True))
    with pytest.raises(Exception, match="(?i)ambiguous"):
        engine.run_query(to_sql(model, "cases", engine.dialect, probabilities=True, view="shadowed"))
        engine.run_query("SELECT prediction FROM shadowed")
    engine.run_query("DROP VIEW IF EXISTS shadowed")
    columns = engine.run_query(to_sql(model, "cases", engine.dialect, probabilities=True, prefix="new_"))
    assert columns["new_prediction"] == ["ill"]
    assert columns[name] == ["stale"]


def test_known_name_collisions_are_refused_on_export():
    with pytest.raises(ConjoinError, match="input column 'Prediction' would shadow .* --prefix"):
        to_sql(build_linear_model((0, 1), "Prediction"), "cases")
    with pytest.raises(ConjoinError, match="'probability_AA' and 'probability_aa' have one name in duckdb"):
        to_sql(build_linear_model(("AA", "aa")), "cases", probabilities=True)
    with pytest.raises(ConjoinError, match="postgres, which keeps 63 bytes"):
        to_sql(build_linear_model(("é" * 30 + "1", "é" * 30 + "2")), "cases", "postgres", probabilities=True)
