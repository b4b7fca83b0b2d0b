import json

import numpy as np
import pytest

from conjoin.formats import load
from tests.support.heart import load_hospital


@pytest.fixture(autouse=True)
def write_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("cleveland", "long_beach"):
        X, y = load_hospital(name)
        X[["age", "sex"]].assign(disease=y, event=(y + (X.age > 60) * y)).to_csv(f"{name}.csv", index=False)


def test_recalibrate_keeps_the_threshold_from_learn(conjoin):
    options = ["--target", "disease", "--drop", "event", "--costs", 1, 4, "--positive", 1]
    assert conjoin("learn", "cleveland.csv", *options, "-o", "model.json").status == 0
    run = conjoin("recalibrate", "model.json", "long_beach.csv", "-o", "local.json", "--json", "--html", "local.html")
    assert "from a probability of 0.2 up" in json.loads(run.out)["notes"][0]
    X, y = load_hospital("long_beach")
    assert load("local.json").predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)
    with open("local.html", encoding="utf-8") as page:
        assert "It was recalibrated on about 200 rows" in page.read()


def test_balanced_multiclass_scorecard_survives_a_rule_file(conjoin):
    options = ["--target", "event", "--drop", "disease", "--method", "logistic", "--balanced"]
    conjoin("learn", "cleveland.csv", *options, "-o", "model.json")
    conjoin("export", "model.json", "--to", "rules", "-o", "model.lp")
    X, _ = load_hospital("cleveland")
    np.testing.assert_array_equal(load("model.lp").predict(X), load("model.json").predict(X))
    np.testing.assert_allclose(load("model.lp").predict_proba(X), load("model.json").predict_proba(X))
