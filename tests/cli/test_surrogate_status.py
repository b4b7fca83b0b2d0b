"""CI reads only the exit status, so a result about a surrogate must not exit with 0."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from conjoin.formats import load
from conjoin.rules import Mimicry
from conjoin.solver import integrate, join

RULES = """
feature(age, integer). feature(weight, real). target({0}).
{0}(1) :- age > 60.
{0}(0) :- age <= 60.
"""


@pytest.fixture(autouse=True)
def write_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("exact.lp").write_text(RULES.format("risk"))
    Path("other.lp").write_text(RULES.format("frail"))
    Path("rows.csv").write_text("age,weight\n70,80\n")
    Path("ask.lp").write_text("young :- risk(1), age < 30. expect(never, young).")
    exact = load("exact.lp")
    surrogate = replace(exact, decisions=(replace(exact.decision, mimics=(Mimicry('a "deep" net', 0.9, 100),)),))
    surrogate.save("surrogate.json")
    integrate([exact, surrogate]).save("integrated.json")
    join(load("other.lp"), surrogate).save("joined.json")


@pytest.mark.parametrize("model", ["surrogate.json", "integrated.json"])
@pytest.mark.parametrize(
    "command",
    [
        "check {} --ignores weight",
        "find {} 1 --within age=..30 --expect none",
        "find {} 1",
        "diff {0} {0}",
        "query ask.lp risk={}",
        "query ask.lp risk={} --why young",
        "counterfactual {} rows.csv",
        "explain {} rows.csv",
    ],
)
def test_solver_commands_exit_with_4_for_a_surrogate(conjoin, command, model):
    run = conjoin(*command.format(model).split())
    assert run.status == 4
    assert "--allow-surrogate" in run.err
    assert conjoin(*command.format(model).split(), "--allow-surrogate").status == 0
    assert conjoin(*command.format("exact.lp").split()).status == 0


def test_solver_commands_exit_with_4_if_any_model_is_a_surrogate(conjoin):
    assert conjoin("query", "ask.lp", "joined.json").status == 4
    assert conjoin("diff", "exact.lp", "surrogate.json").status == 4


def test_counterexample_status_overrides_surrogate_status(conjoin):
    assert conjoin("check", "surrogate.json", "--ignores", "age").status == 1


def test_export_rules_preserves_surrogate_status(conjoin):
    assert conjoin("export", "surrogate.json", "--to", "rules", "-o", "exported.lp").status == 0
    assert load("exported.lp").decision.mimics == load("surrogate.json").decision.mimics
    assert conjoin("check", "exported.lp", "--ignores", "weight").status == 4
