"""The commands learn, show, integrate and evaluate."""

import json
import shutil

import pandas as pd
import pytest

from conjoin.formats import load
from tests.support.heart import HEART


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    shutil.copytree(HEART, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def learn(conjoin):
    def run(site, *options, method="tree"):
        return conjoin(
            "learn", f"{site}.csv", "--target", "disease", "-o", f"{site}.json", "--method", method, *options
        )

    return run


@pytest.mark.parametrize("method", ["exceptions", "tree", "svm", "logistic", "concepts"])
def test_learn_integrate_and_evaluate_run_end_to_end(conjoin, learn, method):
    for site, dropped in (("cleveland", "ca"), ("budapest", "chol"), ("zurich", "thal")):
        run = learn(site, "--drop", dropped, "--dictionary", "heart.toml", method=method)
        assert run.status == 0 and "training rows, which flatters it" in run.out
        assert dropped not in [feature.name for feature in load(f"{site}.json").features]
    run = conjoin("integrate", "cleveland.json", "budapest.json", "zurich.json", "-o", "all.json", "--json")
    assert [source["name"] for source in json.loads(run.out)["sources"]] == ["cleveland", "budapest", "zurich"]
    result = json.loads(conjoin("evaluate", "zurich.json", "all.json", "long_beach.csv", "--json").out)
    assert result["models"][1]["figures"]["auc"]["value"] > 0.65
    assert result["differences"][0]["minus"] == "zurich"


def test_integrate_warns_of_implausible_means(conjoin, learn):
    learn("cleveland"), learn("zurich")
    run = conjoin("integrate", "cleveland.json", "zurich.json", "-o", "all.json", "--weights", "2,1")
    assert run.status == 0 and "67%" in run.out
    assert "Warning: The means of 'chol' are implausibly far apart: 245 at cleveland and 0 at zurich" in run.err
    assert "(on its training rows)" in conjoin("evaluate", "all.json", "zurich.csv").out


def test_evaluate_combine_merges_site_results(conjoin, learn, tmp_path):
    learn("cleveland")
    for site in ("zurich", "budapest"):
        (tmp_path / f"{site}.json").write_text(conjoin("evaluate", "cleveland.json", f"{site}.csv", "--json").out)
    assert "on 417 rows" in conjoin("evaluate", "--combine", "zurich.json", "budapest.json").out


def test_learn_excludes_the_group_column_from_features(learn):
    rows = pd.read_csv("cleveland.csv")
    rows.assign(ward=rows.index % 7, disease=rows.disease.mask(rows.index < 3)).to_csv("wards.csv", index=False)
    run = learn("wards", "--group", "ward", "--categorical", "cp", "--max-conditions", 6, "--json")
    result = json.loads(run.out)
    assert result["evaluation"]["models"][0]["origin"] == "cross-validation" and result["evaluation"]["rows"] == 300
    assert result["size"]["conditions"] <= 6 and "3 rows in which disease is missing" in run.err
    kinds = {feature.name: feature.kind for feature in load("wards.json").features}
    assert "ward" not in kinds and kinds["cp"] == "category"


def test_evaluate_reports_shared_rows(conjoin, learn):
    learn("cleveland")
    pd.concat([pd.read_csv("cleveland.csv")[:10], pd.read_csv("zurich.csv")]).to_csv("test.csv", index=False)
    run = conjoin("evaluate", "cleveland.json", "test.csv", "--training", "cleveland.csv")
    assert "10 of the 133 rows also occur in the training table" in run.out


def test_show_prints_rules_and_disclosure(conjoin, learn):
    learn("zurich", "--dictionary", "heart.toml", method="logistic")
    assert "Logistic regression that predicts heart disease" in conjoin("show", "zurich.json").out
    revealed = conjoin("show", "zurich.json", "--disclosure").out
    assert "thal, with disease = absent: withheld" in revealed and "A missing age counts as 55 years" in revealed
    assert "Extreme values: winsorized" in revealed
    learn("cleveland")
    shown = json.loads(conjoin("show", "cleveland.json", "--json").out)
    assert len(shown["rules"]) == shown["size"]["rules"] > 3
    assert json.loads(conjoin("show", "cleveland.json", "--disclosure", "--json").out)["risks"] == []


def test_show_disclosure_lists_risks_of_an_imported_tree(conjoin):
    from sklearn.tree import DecisionTreeClassifier

    from conjoin.formats import from_estimator

    rows = pd.read_csv("zurich.csv")
    from_estimator(DecisionTreeClassifier().fit(rows[["age", "cp"]], rows.disease)).save("imported.json")
    assert "may rest on single rows" in conjoin("show", "imported.json", "--disclosure").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn absent.csv --target disease -o kept.json", "absent.csv"),
        ("learn zurich.csv --target diseas -o kept.json", "Did you mean 'disease'"),
        ("learn zurich.csv --target chol -o kept.json", "nothing to tell apart"),
        ("learn zurich.csv --target oldpeak -o kept.json", "continuous"),
        ("learn zurich.csv --target disease --drop disease -o kept.json", "is the target"),
        ("learn zurich.csv --target disease --method svm --preset paper -o kept.json", "--preset does not apply"),
        (
            "learn zurich.csv --target disease --method tree --cv 500 -o kept.json",
            "folds must be from 2 to 115 for this number of rows, got 500",
        ),
        ("learn zurich.csv --target disease --method tree --positive 7 -o kept.json", "positive='7' is not a class"),
        ("learn zurich.csv --target disease -o zurich.csv", "would be lost"),
        ("learn empty.csv --target disease -o kept.json", "empty.csv"),
        (
            "integrate zurich.json zurich.json --weights 1,x -o kept.json",
            "weights must contain a number for each model",
        ),
        ("integrate zurich.json kept.json -o kept.json", "kept.json"),
        ("evaluate zurich.json", "and then a table"),
        ("evaluate zurich.json empty.csv", "empty.csv"),
        ("evaluate zurich.json zurich.csv --target outcome", "outcome"),
        ("evaluate --combine zurich.json", "not an evaluation"),
        ("show absent.json", "cannot be read"),
    ],
)
def test_commands_reject_bad_input_without_changing_files(conjoin, learn, tmp_path, line, message):
    learn("zurich")
    (tmp_path / "kept.json").write_text('{"half": ')
    (tmp_path / "empty.csv").write_text((tmp_path / "zurich.csv").read_text().splitlines()[0])
    run = conjoin(*line.split())
    assert run.status == 2 and message in run.err
    assert (tmp_path / "kept.json").read_text() == '{"half": '
