import json

import pytest

from conjoin.formats import load
from tests.support.planted_exceptions import generate_patients

GUIDELINE = """
feature(age, integer).  feature(dose, real).  feature(ward, category("A"; "B"; "C"; "D"; "E")).
target(state).
state("ill") :- age > 50.
state("well") :- age <= 50.
"""


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, _ = generate_patients(0)
    X.assign(state=y).to_csv("site.csv", index=False)
    (tmp_path / "guideline.lp").write_text(GUIDELINE)
    return tmp_path


def test_exceptions_repairs_a_rule_model(conjoin, working_directory):
    run = conjoin("exceptions", "guideline.lp", "site.csv", "-o", "repaired.json")
    assert run.status == 0
    assert "unless ward is C and dose > 8" in run.out and "On the rows searched" in run.out
    cases = [{"age": 70, "dose": 95, "ward": ward} for ward in "CA"]
    repaired = load("repaired.json")
    assert repaired.predict(cases).tolist() == ["well", "ill"]
    assert [rule.conditions for rule in repaired.rules()] == [rule.conditions for rule in load("guideline.lp").rules()]


def test_exceptions_prints_json_for_a_renamed_target_and_held_out_rows(conjoin, working_directory):
    (working_directory / "other.csv").write_text(
        (working_directory / "site.csv").read_text().replace("state", "outcome", 1)
    )
    run = conjoin("exceptions", "guideline.lp", "other.csv", "--target", "outcome", "--hold-out", "0.3", "--json")
    result = json.loads(run.out)
    (finding,) = result["findings"]
    assert (result["rows"], finding["held_out"], finding["exception"]["label"]) == (1500, True, "well")
    assert finding["reference"]["rows"] > finding["exception"]["rows"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("-o", "site.csv"), "site.csv is also an input, and would be lost"),
        (("-o", "guideline.lp"), "guideline.lp is also an input"),
        (("--test", "site.csv", "--hold-out", "0.2"), "Pass only one of them"),
        (("--target", "stat"), "'stat'"),
        (("--preset", "book"), "preset must be 'paper' or None, got 'book'"),
    ],
)
def test_exceptions_rejects_bad_input(conjoin, working_directory, options, message):
    before = [path.read_bytes() for path in sorted(working_directory.iterdir())]
    run = conjoin("exceptions", "guideline.lp", "site.csv", *options)
    assert run.status == 2 and message in run.err
    assert [path.read_bytes() for path in sorted(working_directory.iterdir())] == before
