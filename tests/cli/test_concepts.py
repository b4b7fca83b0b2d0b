import io
import json

import pandas as pd
import pytest
from filelock import FileLock

from conjoin.learners import ConceptHierarchy
from tests.support.clinic import generate_patients


def write_rows(count, seed=0):
    rows = generate_patients(count, seed)
    return rows.assign(signs=rows.signs.str.join(";"), code=[f"{seed}{i:03}" for i in range(count)], note="x")


@pytest.fixture(autouse=True)
def clinic(conjoin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(200).to_csv("first.csv", index=False)
    write_rows(40, 1).to_csv("next.csv", index=False)
    options = "--target illness --id code --several signs --drop note -o h.json"
    assert conjoin("concepts", "build", "first.csv", *options.split()).out == "Added 200 cases. h.json now holds 200.\n"


def parse_output(run):
    assert run.status == 0, run.err
    return pd.read_csv(io.StringIO(run.out), dtype={"code": str})


def test_concepts_update_keeps_columns_and_spelling(conjoin, tmp_path):
    later = write_rows(40, 1).assign(pulse=70.5)
    later.assign(pain=later.pain.str.upper(), illness=later.illness.str.upper()).rename(columns={"age": "Age"}).to_csv(
        "next.csv", sep="\t", index=False
    )
    run = conjoin("concepts", "update", "h.json", "next.csv", "--json")
    assert (json.loads(run.out)["cases"], json.loads(run.out)["new_columns"]) == (240, ["pulse"])
    assert not [word for word in ("CHEST", "GOUT") if word in (tmp_path / "h.json").read_text()]
    assert "already a case '1000'" in conjoin("concepts", "update", "h.json", "next.csv").err


def test_concepts_update_accepts_unlabelled_rows(conjoin):
    write_rows(40, 1).drop(columns=["illness", "note"]).to_csv("next.csv", index=False)
    run = conjoin("concepts", "update", "h.json", "next.csv")
    assert "now holds 240" in run.out and "these cases have no labels" in run.err


def test_concepts_predict_appends_columns(conjoin):
    result = parse_output(conjoin("concepts", "predict", "h.json", "next.csv"))
    assert list(result)[-4:] == ["prediction", "confidence", "concept", "unusualness"]
    assert (result.prediction == result.illness).mean() > 0.9
    write_rows(40, 1).drop(columns=["age", "illness"]).to_csv("ageless.csv", index=False)
    ages = parse_output(conjoin("concepts", "predict", "h.json", "ageless.csv", "--target", "age"))
    assert (ages.prediction - write_rows(40, 1).age).abs().median() < 6


def test_concepts_impute_marks_imputed_columns(conjoin):
    result, original = parse_output(conjoin("concepts", "impute", "h.json", "next.csv")), write_rows(40, 1)
    assert result[list(original)].notna().all(axis=None)
    assert result.imputed.fillna("").tolist() == [
        "; ".join(original.columns[is_missing]) for is_missing in original.isna().to_numpy()
    ]
    assert ((result[list(original)] == original) | original.isna()).all(axis=None)


def test_concepts_show_explain_and_rules_describe_the_hierarchy(conjoin):
    assert conjoin("concepts", "show", "h.json").out.startswith("all: 200 cases, cohesiveness")
    shown = json.loads(conjoin("concepts", "show", "h.json", "--depth", "1", "--json").out)
    assert sum(concept["size"] for concept in shown["concepts"][1:]) == 200
    explained = conjoin("concepts", "explain", "h.json", "next.csv", "--row", "2")
    assert explained.out.startswith(f"Predicted illness: {write_rows(40, 1).illness[1]} (confidence")
    assert "only mimics a concept hierarchy" in conjoin("concepts", "rules", "h.json", "-o", "model.json").out
    assert conjoin("predict", "model.json", "next.csv").status == 0


def test_concepts_forget_matches_ids_as_written(conjoin, tmp_path):
    assert conjoin("concepts", "forget", "h.json", "0007", "0008").out == "Forgot 2 cases. h.json now holds 198.\n"
    assert '"0007"' not in (tmp_path / "h.json").read_text()


def test_learn_with_concepts_writes_a_surrogate(conjoin):
    run = conjoin(
        *["learn", "first.csv", "--target", "illness", "--method", "concepts", "--drop", "code", "-o", "model.json"]
    )
    assert run.status == 0 and "only mimics a concept hierarchy" in run.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build first.csv -o h.json", "h.json exists"),
        ("predict h.json next.csv -o h.json", "would be lost"),
        ("rules h.json -o h.json", "would be lost"),
        ("impute h.json next.csv -o next.csv", "would be lost"),
        ("forget h.json 0001 nobody", "no case 'nobody'"),
        ("predict h.json next.csv --target fevr", "Did you mean 'fever'"),
        ("explain h.json next.csv --row 41", "there is no row 41"),
        ("update h.json next.csv --drop age", "already learned from 'age'"),
        ("show first.csv", "not a concept hierarchy"),
    ],
)
def test_concepts_rejects_bad_input_without_changing_files(conjoin, tmp_path, arguments, message):
    before = (tmp_path / "h.json").read_bytes()
    run = conjoin("concepts", *arguments.split())
    assert run.status == 2 and message in run.err
    assert (tmp_path / "h.json").read_bytes() == before


def test_concepts_update_waits_for_the_lock_and_keeps_concurrent_rows(conjoin, monkeypatch):
    other = FileLock(".h.json.lock")
    other.acquire()

    def finish_concurrent_update(message):
        if "Waiting" in message:
            ConceptHierarchy.load("h.json").add(write_rows(10, 2)).save("h.json")
            other.release()

    monkeypatch.setattr("conjoin.cli.hierarchy_updates.print_stderr", finish_concurrent_update)
    assert conjoin("concepts", "update", "h.json", "next.csv").out == "Added 40 cases. h.json now holds 250.\n"
