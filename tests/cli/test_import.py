import json
from importlib import import_module

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from conjoin.formats import load
from tests.support.conformance_models import MODELS
from tests.support.importer_cases import NUMBERS, TEXTS, as_categories, generate_patients

ROWS, LABELS = generate_patients(with_missing=True)
ROWS = ROWS.assign(old=ROWS.age > 60, smoker=np.where(ROWS.age % 2, "yes", "no"), ward=ROWS.age % 3)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.assign(state=np.array(["well", "ill"])[LABELS]).to_csv("train.csv", index=False)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_import_applies_data_classes_and_threshold_to_a_booster(library, conjoin):
    module = import_module(library)
    rows = as_categories(ROWS).astype({"smoker": "category", "ward": "category"})
    if library == "xgboost":
        source = module.XGBClassifier(n_estimators=5, enable_categorical=True).fit(rows, LABELS)
    else:
        source = module.LGBMClassifier(n_estimators=5, verbose=-1).fit(rows, LABELS)
    getattr(source, "booster_", source).save_model("booster.json")
    options = "--data train.csv --target state --classes well,ill --threshold 0.4 --positive ill"
    run = conjoin("import", "booster.json", "-o", "m.json", *options.split())
    assert run.status == 0, run.err
    assert "state is predicted ill from a probability of 0.4 up" in run.out
    assert "may reveal single training rows" in run.err
    model, expected = load("m.json"), source.predict_proba(rows)[:, 1] >= 0.4
    assert model.decision.sites and model.feature("age").kind == "integer"
    assert model.feature("old").categories == (False, True) and model.feature("ward").categories == (0, 1, 2)
    assert ((model.predict(ROWS) == "ill") == expected).all()
    assert conjoin("predict", "m.json", "train.csv", "-o", "out.csv").status == 0
    assert ((pd.read_csv("out.csv").prediction == "ill") == expected).all()


def test_import_requires_trusted_for_a_pickle(conjoin):
    steps = make_column_transformer((OneHotEncoder(), [*TEXTS, "old", "smoker", "ward"]), (SimpleImputer(), NUMBERS))
    source = make_pipeline(steps, RidgeClassifier()).fit(ROWS, LABELS)
    joblib.dump(source, "m.pkl")
    refused = conjoin("import", "m.pkl", "-o", "m.json")
    assert refused.status == 2 and "--trusted" in refused.err
    run = conjoin("import", "m.pkl", "-o", "m.json", "--trusted", "--data", "train.csv", "--json")
    assert run.status == 0, run.err
    assert json.loads(run.out)["features"]["ward"] == "category"
    assert conjoin("predict", "m.json", "train.csv", "-o", "out.csv").status == 0
    assert (pd.read_csv("out.csv").prediction == source.predict(ROWS)).all()


def test_import_builds_a_surrogate_only_on_request(conjoin):
    joblib.dump(GaussianNB().fit(ROWS[["age", "blood sugar"]], LABELS), "m.pkl")
    command = ["import", "m.pkl", "-o", "m.json", "--trusted"]
    assert "GaussianNB cannot be imported exactly" in conjoin(*command).err
    assert "needs --data" in conjoin(*command, "--surrogate").err
    assert "only mimics GaussianNB" in conjoin(*command, "--surrogate", "--data", "train.csv").out
    assert "only mimics GaussianNB" in conjoin("show", "m.json").out


def test_import_keeps_files_on_failure(conjoin, tmp_path):
    (tmp_path / "m.json").write_text("kept")
    (tmp_path / "cut.txt").write_text("tree\nversion=v4\n")
    assert conjoin("import", "cut.txt", "-o", "m.json").status == 2
    assert "would be lost" in conjoin("import", "m.json", "-o", "m.json").err
    assert (tmp_path / "m.json").read_text() == "kept"


def test_import_warns_that_a_native_file_ignores_data(conjoin):
    MODELS["tree"].save("own.json")
    run = conjoin("import", "own.json", "-o", "m.json", "--data", "train.csv")
    assert (run.status, load("m.json")) == (0, MODELS["tree"])
    assert "--data and --dictionary were not used" in run.err
