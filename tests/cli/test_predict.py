import csv
import io
import json
import resource

import numpy as np
import pandas as pd
import pytest

from conjoin.formats.tables import write_table
from conjoin.rules import ConjoinError, Model
from tests.support.conformance_models import FEATURES, MODELS, list_probe_samples

HEADER = "note,age,chol,pain,pain before,seen"


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("tree", "abstaining", "forest_averaged_with_logistic"):
        MODELS[name].save(f"{name}.json")
    pd.DataFrame(list_probe_samples()).to_csv("cases.csv", index=False)
    return tmp_path


def parse_rows(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("output", ["out.csv", "out.csv.gz", "out.parquet", "out.json"])
def test_predict_matches_python_on_every_batch(conjoin, working_directory, monkeypatch, output):
    monkeypatch.setattr("conjoin.formats.tables.text.BLOCK_BYTES", 2000)
    model = MODELS["forest_averaged_with_logistic"]
    run = conjoin("predict", "forest_averaged_with_logistic.json", "cases.csv", "-o", output)
    assert (run.status, run.out) == (0, "")
    assert "'pain' has a category that the model does not know in" in run.err
    found = {"out.parquet": pd.read_parquet, "out.json": pd.read_json}.get(output, pd.read_csv)(output)
    assert list(found)[5:] == ["prediction", "probability_well", "probability_ill"]
    assert found["prediction"].tolist() == model.predict(list_probe_samples()).tolist()
    np.testing.assert_allclose(found.iloc[:, 6:], model.predict_proba(list_probe_samples()), rtol=1e-14)


def test_predict_preserves_values_and_escapes_formulas(conjoin, working_directory):
    notes = ["008", " NA ", 'a "b", c\nd', "-5", "+1.5e3", "-1,5", "-", "=1+1", "-2+3", "@cmd", " =A1", "\t1x"]
    rows = [[note, "063", "?", " MILD", "none", "31.1.2024"] for note in notes]
    with open("odd.csv", "w", newline="") as file:
        csv.writer(file).writerows([HEADER.upper().split(","), *rows])
    header, *found = parse_rows(conjoin("predict", "tree.json", "odd.csv", "--no-probabilities", "--rule").out)
    assert header == [*HEADER.upper().split(","), "prediction", "rule"]
    assert found == [["'" * (i > 6) + row[0], *row[1:], "ill", "1"] for i, row in enumerate(rows)]


def test_predict_handles_several_targets_and_abstention(conjoin, working_directory):
    first, second = MODELS["abstaining"], MODELS["softmax"]
    Model(FEATURES, first.values | second.values, first.decisions + second.decisions).save("both.json")
    run = conjoin("predict", "both.json", "cases.csv", "--json")
    found = json.loads(run.out)
    assert list(found[0])[5:] == [
        "prediction_health",
        "prediction_grade",
        *(f"probability_grade_{k}" for k in (1, 2, 3)),
    ]
    assert [row["prediction_health"] for row in found] == first.predict(list_probe_samples()).tolist()
    assert [row["prediction_grade"] for row in found] == second.predict(list_probe_samples()).tolist()
    assert f"no prediction for {first.predict(list_probe_samples()).tolist().count(None)} rows" in run.err


def test_predict_applies_table_options(conjoin, working_directory):
    (working_directory / "bare.csv").write_text("x;60;1.234;mild;none;01/02/2024\n")
    run = conjoin("predict", "tree.json", "bare.csv", "--columns", HEADER, "--decimal", ",", "--dates", "dmy", "--rule")
    assert parse_rows(run.out)[1][-1] == "3"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER.replace("chol", "col") + "\nx,1,2,a,b,2024-01-01", "the column 'chol' is absent"),
        (HEADER + "\nx,1,2,a,b,2024-01-01" * 500 + "\nx,1,high,a,b,", "row 502, column 'chol': 'high' is not a number"),
        (HEADER.replace("note", "prediction") + "\nx,1,2,a,b,", "already has a column 'prediction'"),
        (HEADER + "\nx,1,2,a,b," * 9 + "\nTotal,9,18,,,", "row 11: 'Total' starts a row of totals"),
        (HEADER, "the table is empty"),
    ],
    ids=["absent", "late stray", "taken", "totals", "empty"],
)
def test_predict_keeps_the_output_on_failure(conjoin, working_directory, monkeypatch, content, message):
    monkeypatch.setattr("conjoin.formats.tables.text.BLOCK_BYTES", 2000)
    (working_directory / "bad.csv").write_text(content)
    (working_directory / "out.csv").write_text("earlier")
    before = set(working_directory.iterdir())
    run = conjoin("predict", "tree.json", "bad.csv", "-o", "out.csv")
    assert run.status == 2
    assert message in run.err
    assert (working_directory / "out.csv").read_text() == "earlier"
    assert set(working_directory.iterdir()) == before


@pytest.mark.parametrize(
    ("output", "message"),
    [("cases.csv", "is also an input"), ("tree.json", "is also an input"), ("out.xlsx", ".xlsx is not written")],
)
def test_predict_rejects_invalid_outputs(conjoin, working_directory, output, message):
    before = {path: path.read_bytes() for path in working_directory.iterdir()}
    run = conjoin("predict", "tree.json", "cases.csv", "-o", output)
    assert run.status == 2
    assert message in run.err
    assert {path: path.read_bytes() for path in working_directory.iterdir()} == before


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.json.gz"])
def test_predict_keeps_the_output_on_a_full_disk(working_directory, output):
    (working_directory / output).write_text("earlier")
    before, limits = set(working_directory.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
    try:
        with pytest.raises(ConjoinError, match="cannot be written"):
            write_table(pd.DataFrame(list_probe_samples()), output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (working_directory / output).read_text() == "earlier"
    assert set(working_directory.iterdir()) == before
