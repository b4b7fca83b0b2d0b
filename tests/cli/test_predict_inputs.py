"""`conjoin predict` agrees with Python and SQL on spellings, invalid values and colliding column names."""

from pathlib import Path

import duckdb
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from conjoin.formats import from_estimator, load, to_sql

SPELLINGS = ["Male", "male", " MALE ", "Male.", "Female", "female ", "Other", "unlisted"]
GUIDELINE = """
feature(age, integer, 0, 120).  feature(item, category(0; 1)).
target(refer).
refer("yes") :- age > 60, item = 1.
refer("no") :- not refer("yes").
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("guideline.lp").write_text(GUIDELINE)


def assert_interfaces_agree(conjoin, rows, expected):
    rows.to_csv("rows.csv", index=False)
    run = conjoin("predict", "model.json", "rows.csv", "-o", "scored.csv")
    model = load("model.json")
    with duckdb.connect() as connection:
        connection.register("cases", rows)
        assert connection.sql(to_sql(model, "cases")).df().prediction.tolist() == expected
    assert model.predict(rows).tolist() == expected
    assert pd.read_csv("scored.csv").prediction.tolist() == expected
    return run


def test_predict_normalizes_spellings_for_a_learned_model(conjoin):
    training_rows = pd.DataFrame({"sex": ["Male", "male", "Female", "Other", "?"] * 30, "y": [1, 1, 0, 0, 1] * 30})
    training_rows.to_csv("train.csv", index=False)
    conjoin("learn", "train.csv", "--target", "y", "--method", "tree", "-o", "model.json")
    rows = pd.DataFrame({"row_id": range(8), "sex": [*SPELLINGS[:-1], "?"]})
    assert_interfaces_agree(conjoin, rows, [1, 1, 1, 1, 0, 0, 0, 1])


def test_predict_matches_spellings_exactly_for_an_imported_model(conjoin):
    source = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier(random_state=0))
    source.fit(pd.DataFrame({"sex": ["Male", "Female", "Other"]}), [1, 0, 0])
    from_estimator(source).save("model.json")
    rows = pd.DataFrame({"row_id": range(8), "sex": SPELLINGS})
    run = assert_interfaces_agree(conjoin, rows, source.predict(rows[["sex"]]).tolist())
    assert "because the model's source matches text exactly" in run.err

    Path("study.toml").write_text('[columns.sex]\nrecode = { male = "Male" }')
    conjoin("predict", "model.json", "rows.csv", "--dictionary", "study.toml", "-o", "scored.csv")
    assert pd.read_csv("scored.csv").prediction.tolist() == [1, 1, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("400,1", "row 3, column 'age': 400 is outside the declared range, 0 to 120"),
        ("60.2,1", "row 3, column 'age': 60.2 is not a whole number"),
        ("70,2", "row 3, column 'item': '2' is not one of the column's categories"),
    ],
)
def test_predict_rejects_invalid_values(conjoin, row, message):
    Path("rows.csv").write_text(f"age,item\n70,1\n{row}\n")
    run = conjoin("predict", "guideline.lp", "rows.csv", "-o", "scored.csv")
    assert run.status != 0
    assert message in " ".join(run.err.split())
    assert not Path("scored.csv").exists()


@pytest.mark.parametrize("name", ["prediction", "Prediction", "PREDICTION "])
def test_predict_rejects_an_input_column_named_as_an_output(conjoin, name):
    Path("rows.csv").write_text(f"age,item,{name}\n70,1,stale\n")
    run = conjoin("predict", "guideline.lp", "rows.csv")
    assert run.status != 0
    assert "--prefix" in run.err
    assert conjoin("predict", "guideline.lp", "rows.csv", "--prefix", "new_").out.split()[-1] == "70,1,stale,yes"
