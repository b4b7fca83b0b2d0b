import io
import json

import duckdb
import pandas as pd
import pytest

from conjoin.formats import load, to_asp
from tests.support.conformance_models import MODELS, list_probe_samples


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODELS["tree"].save("health.json")
    return MODELS["tree"]


def test_export_writes_each_format(conjoin, model, tmp_path):
    patients = pd.DataFrame(list_probe_samples()).rename(columns={"chol": "c"})  # noqa: F841
    sql = conjoin("export", "health.json", "--to", "sql", "--table", "patients", "--column", "chol=c").out
    assert duckdb.sql(sql).df()["prediction"].tolist() == model.predict(list_probe_samples()).tolist()
    assert json.loads(conjoin("export", "health.json", "--to", "asp", "--json").out) == {"text": to_asp(model)}
    assert len(pd.read_csv(io.StringIO(conjoin("export", "health.json", "--to", "table").out))) == 5
    assert len(json.loads(conjoin("export", "health.json", "--to", "table", "--json").out)) == 5
    assert conjoin("export", "health.json", "--to", "rules", "-o", "health.lp").status == 0
    assert (
        load(tmp_path / "health.lp").predict(list_probe_samples()).tolist()
        == model.predict(list_probe_samples()).tolist()
    )
    assert "prediction" in conjoin("export", "health.lp", "--to", "sql").out


def test_export_writes_a_query_as_a_sql_view(conjoin, model, tmp_path):
    (tmp_path / "q.lp").write_text('alarm :- health("ill"), dose > 2.')
    (tmp_path / "sample.csv").write_text("Dose,note\n1,a\n")
    run = conjoin("export", "q.lp", "health.json", "--to", "sql", "--view", "alarms", "--data", "sample.csv")
    with duckdb.connect() as database:
        database.from_df(pd.DataFrame(list_probe_samples()).assign(dose=2.5)).create("cases")
        database.execute(run.out)
        assert (
            database.sql("FROM alarms").df()["alarm"].tolist()
            == (model.predict(list_probe_samples()) == "ill").tolist()
        )


@pytest.mark.parametrize(
    "options", [["--to", "sql", "--dialect", "none"], ["--to", "sql", "--column", "x"], ["--to", "asp", "health.json"]]
)
def test_export_keeps_the_output_on_bad_input(conjoin, tmp_path, options):
    (tmp_path / "out").write_text("earlier")
    assert conjoin("export", "health.json", *options, "-o", "out").status == 2
    assert (tmp_path / "out").read_text() == "earlier"
