"""The text of explanations and of errors."""

import math

import numpy as np
import pandas as pd
import pytest

from conjoin.rules import Clause, ConjoinError, Model, RuleSet, Threshold
from conjoin.solver import check, counterfactual, diff, explain, find
from tests.support.exception_rules import FEATURES, ILL, MODEL, WELL
from tests.support.random_models import generate_model

ROW = {"age": 70, "chol": 200.0, "sex": "f"}


def test_explain_names_rule_and_exceptions():
    assert explain(MODEL, ROW, scale={"age": 20}, freeze="sex").sentences() == [
        "state is predicted well.",
        "Rule: If age > 60, then state is predicted ill.",
        "Exception that applies: If sex is f, then state is predicted well.",
        "Exception that does not apply: chol < 150.",
        "Exception that does not apply: age > 80.",
        "Reason: so is every case where age <= 80 and sex is f.",
        "Least change: With age = 81 (now 70), state is predicted ill. "
        "Distance 0.55, as the sum of the changes: the least possible.",
    ]


def test_explain_applies_given_to_counterfactual_but_not_to_row():
    explanation = explain(MODEL, ROW, freeze="sex", given=":- age < 85.")
    assert explanation.excluded and explanation.counterfactual.example == ROW | {"age": 85}
    assert {condition.feature for condition in explanation.reason} == {"age", "sex"}


def test_find_rereads_edited_rule_file(tmp_path):
    path = tmp_path / "given.lp"
    for rules, verdict in ((":- age > 60.", "none"), (":- age > 61.", "found")):
        path.write_text(rules)
        assert find(MODEL, "ill", given=path).verdict == verdict


def test_check_states_coverage_and_rejects_bool():
    finding = check(MODEL, increasing=["age", "chol"], ignores="sex")
    assert [claim.verdict for claim in finding.claims] == ["none", "none", "found"] and finding.feature == "sex"
    assert "Proved: the predicted probability of state = ill never falls as age rises." in str(finding)
    assert "This covers every case" in str(finding)
    with pytest.raises(TypeError, match="verdict"):
        bool(finding)


@pytest.mark.parametrize(
    ("run_query", "message"),
    [
        (lambda: find(MODEL, "il"), "label='il' is not a class of target 'state'. Did you mean 'ill'?"),
        (lambda: find(MODEL, "ill", {"aeg": (1, 2)}), "no feature 'aeg'. Did you mean 'age'?"),
        (lambda: find(MODEL, "ill", {"age": (60, 40)}), "No value of 'age' lies within (60, 40)"),
        (lambda: find(MODEL, "ill", {"chol": (math.nan, 1.0)}), "No value of 'chol' lies within"),
        (lambda: find(MODEL, "ill", {"age": [1, 2, 3]}), "must be one value or (lowest, highest)"),
        (lambda: find(MODEL, "ill", {"age": ("young", 3)}), "'young', which is not a number"),
        (lambda: find(MODEL, "ill", {"sex": ["x"]}), "'sex' has no value 'x'"),
        (lambda: find(MODEL, "ill", {"sex": [None]}), "do not cover a missing 'sex'"),
        (lambda: find(MODEL, "ill", "age > 3"), "within must map features to"),
        (lambda: find(MODEL, "ill", given=':- state("ill").'), "cannot depend on a prediction"),
        (lambda: find(MODEL, "ill", timeout=-1), "timeout must be a non-negative number of seconds or None, got -1"),
        (lambda: find(MODEL, "ill", timeout="5"), "timeout must be a non-negative number of seconds or None, got '5'"),
        (lambda: find(MODEL, ["ill"]), "label must be a single class"),
        (lambda: check(MODEL, increasing=5), "no feature 5"),
        (lambda: counterfactual(MODEL, ROW, scale=2), "scale must map features"),
        (lambda: check(MODEL), "nothing to check"),
        (lambda: check(MODEL, increasing="sex"), "'sex' have no order"),
        (lambda: check(generate_model(1, classes=("a", "b", "c")), "x"), "has 3 classes, so label must name"),
        (lambda: diff(MODEL, generate_model(1)), "no class in common"),
        (lambda: counterfactual(MODEL, ROW, norm="l2"), "norm must be 'l1', 'linf' or 'l0', got 'l2'"),
        (lambda: counterfactual(MODEL, ROW, scale={"age": 0}), "scale['age'] must be a positive finite number, got 0"),
        (lambda: counterfactual(MODEL, ROW, increase_only="sex"), "cannot move one way"),
        (lambda: counterfactual(MODEL, [ROW, ROW]), "got 2 rows. Use explain"),
        (lambda: counterfactual(MODEL, ROW | {"chol": math.inf}), "Row 1: 'chol' is infinite"),
        (lambda: explain(MODEL, ROW, freeze="aeg"), "no feature 'aeg'"),
        (lambda: explain(MODEL, ROW, to="dead"), "to='dead' is not a class"),
        (lambda: explain(MODEL, {"age": 3}), "'chol' is absent"),
    ],
)
def test_queries_reject_invalid_arguments(run_query, message):
    with pytest.raises(ConjoinError) as error:
        run_query()
    assert message in str(error.value)


def test_counterfactual_accepts_pandas_and_numpy_arguments():
    expected = counterfactual(MODEL, ROW, freeze=["age", "chol"], count=2).changes
    for row in (list(ROW.values()), np.array(list(ROW.values()), object), pd.Series(ROW)):
        assert counterfactual(MODEL, row, freeze=pd.Index(["age", "chol"]), count=np.int64(2)).changes == expected
        assert explain(MODEL, row, freeze=np.array(["age", "chol"])).counterfactual.changes == expected


def test_find_reports_empty_region():
    assert find(MODEL, "ill", {"age": (40.2, 40.7)}).sentences() == [
        "Proved: there is no such case, as no value of age lies within the limits."
    ]


def test_check_finds_decrease_across_unpredicted_interval():
    clauses = Clause((Threshold("age", "<=", 30.0),), ILL), Clause((Threshold("age", ">", 60.0),), WELL)
    finding = check(Model(FEATURES, {"rules": RuleSet(clauses)}, MODEL.decisions), increasing="age")
    assert finding.example["age"] <= 30 and finding.other["age"] > 60
