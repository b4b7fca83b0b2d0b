import json

import pytest

from conjoin.formats import load
from conjoin.learners import LinearRulesClassifier
from tests.support.fusion_data import generate_screen

X, Y = generate_screen(400)
QUICK = ("--target", "activity", "--population", 50, "--generations", 3)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"compound": [f"C{row}" for row in range(400)], "scaffold": [f"S{row % 40}" for row in range(400)]}
    X.assign(**names, activity=Y.mask(Y.index == 7)).to_csv("scores.csv", index=False)


def test_fuse_writes_a_model_a_ranking_and_a_plot(conjoin, tmp_path):
    run = conjoin("fuse", "scores.csv", *QUICK, "-o", "f.json", "--group", "scaffold", "--top", 3, "--plot", "roc.svg")
    assert run.status == 0
    assert "Left out: 1 row in which activity is missing." in run.err
    model = load("f.json")
    assert [feature.name for feature in model.features] == ["docking", "qsar", "noise"]
    assert run.out.startswith("log-odds of active =")
    assert f"C{model.predict_proba(X)[:, 0].argmax()} " in run.out.splitlines()[-3]
    assert "MRROC" in (tmp_path / "roc.svg").read_text()


def test_fuse_combines_models_and_screens_another_table(conjoin):
    other, labels = generate_screen(300, seed=1)
    other.to_csv("new.csv", index=False)
    for name in ("docking", "qsar"):
        LinearRulesClassifier().fit(other[[name]], labels).model_.save(f"{name}.json")
    options = "--screen", "new.csv", "--costs", 1, 3, "--json"
    run = conjoin("fuse", "scores.csv", *QUICK, "-o", "f.json", "docking.json", "qsar.json", *options)
    result = json.loads(run.out)
    (fusion,) = result["fusions"]
    assert (result["threshold"], fusion["classifiers"]) == (0.25, ["docking", "qsar"])
    best = sorted(load("f.json").predict_proba(other)[:, 0])[:-11:-1]
    assert [row["probability"] for row in fusion["top"]] == pytest.approx(best)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "scores.csv"], "is also an input"),
        (["-o", "nowhere/f.json"], "there is no directory 'nowhere'"),
        (["-o", "f.json", "--plot", "roc.bmp"], "must end in .png, .svg or .pdf"),
        (["-o", "f.json", "--positive", "hit"], "positive='hit' is not a class"),
        (["-o", "f.json", "--group", "scafold"], "Did you mean 'scaffold'"),
        (["-o", "f.json", "--group", "activity"], "is the target, so it can be neither dropped nor the group"),
        (["-o", "f.json", "--drop", "activity"], "is the target"),
        (["-o", "f.json", "a.json", "--from-features"], "not both"),
    ],
)
def test_fuse_writes_nothing_on_bad_input(conjoin, tmp_path, arguments, message):
    run = conjoin("fuse", "scores.csv", *QUICK, *arguments)
    assert run.status == 2
    assert message in run.err
    assert [path.name for path in tmp_path.iterdir()] == ["scores.csv"]
