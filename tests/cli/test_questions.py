import json

import pytest

from conjoin.rules import Model, RuleSet
from tests.support.exception_rules import MODEL


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    general, default = MODEL.values["rules"].clauses
    plainer = type(general)(general.conditions, general.outputs, general.exceptions[1:])
    MODEL.save("old.json")
    Model(MODEL.features, {"rules": RuleSet((plainer, default))}, MODEL.decisions).save("new.json")
    (tmp_path / "people.csv").write_text("age,chol,sex\n70,200,f\n65,120,m\n30,100,m\n")
    (tmp_path / "given.lp").write_text(":- chol < 160.")


@pytest.mark.parametrize(
    ("command", "status", "text"),
    [
        (
            "find old.json ill --within age=..60",
            0,
            "Proved: there is no case where age <= 60 and state is predicted ill.",
        ),
        ("find old.json ill --within sex=f --within chol=150 --expect none", 1, "age = 81, chol = 150, sex = f"),
        ("find old.json ill --timeout 0", 3, "Unknown"),
        ("check old.json --increasing age", 0, "Proved"),
        ("check old.json --decreasing age --label ill", 1, "It rises from 0 to 1 as age goes from"),
        ("check old.json --increasing age --ignores sex", 1, "Refuted: it is not true that sex never changes"),
        ("diff old.json old.json", 0, "agree on every case"),
        ("diff old.json new.json --data people.csv", 1, "They disagree on 1 of 3 rows: 2."),
        ("diff old.json new.json --given given.lp", 0, "that the constraints allow"),
        ("counterfactual old.json people.csv --row 3 --scale age=100 --increase-only chol", 0, "age = 61 (now 30)"),
        ("counterfactual old.json people.csv --freeze age --freeze sex", 0, "no allowed change"),
        ("explain old.json people.csv --row 2", 0, "Row 2: state is predicted well."),
        ("explain old.json people.csv --norm l0 --count 2", 0, "Or: With"),
        ("find old.json ill --within age", 2, "has no '='"),
        ("find old.json ill --within age=1..2..3", 2, "(lowest, highest)"),
        ("explain old.json people.csv --row 4", 2, "There is no row 4: the table has 3 rows"),
        ("explain old.json people.csv --scale age=big", 2, "scale['age'] must be a positive finite number, got 'big'"),
        ("check old.json --ignores sex --given absent.lp", 2, "absent.lp"),
    ],
)
def test_solver_commands_return_expected_text_and_status(conjoin, command, status, text):
    run = conjoin(*command.split())
    assert run.status == status and text in (run.err if status == 2 else run.out)


def test_solver_commands_print_json(conjoin):
    def run_json(command):
        return json.loads(conjoin(*command.split(), "--json").out)

    assert run_json("find old.json ill")["verdict"] == "found"
    assert run_json("check old.json --decreasing age")["claims"][0]["size"] == 1
    assert run_json("diff old.json new.json --data people.csv")["rows_that_differ"] == [2]
    assert run_json("counterfactual old.json people.csv --freeze sex")["changes"] == {"age": [70, 81]}
    assert [row["label"] for row in run_json("explain old.json people.csv")["rows"]] == ["well"] * 3
