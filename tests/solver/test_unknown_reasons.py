"""An unknown verdict blames the timeout only if the timeout was reached."""

import pytest

from conjoin.reports.answers import format_answers
from conjoin.solver import check, counterfactual, diff, explain, find, query
from conjoin.solver.engines.asp.session import Outcome, Session
from conjoin.solver.problem import Verdict
from tests.support.random_models import generate_model

ROW = {"x": 1.0, "n": 2, "colour": "red", "trim": "red"}


def run_all_queries(timeout):
    model = generate_model(3, "linear", classes=("a", "b"))
    other_model = generate_model(4, "linear", classes=("a", "b"))
    return [
        find(model, "a", timeout=timeout),
        diff(model, other_model, timeout=timeout),
        check(model, ignores="x", timeout=timeout),
        counterfactual(model, ROW, timeout=timeout),
        explain(model, ROW, timeout=timeout),
    ]


@pytest.fixture
def undecided_solver(monkeypatch):
    monkeypatch.setattr(Session, "solve_literals", lambda *_, **__: Outcome(Verdict.UNKNOWN))


def test_queries_report_timeout():
    for result in run_all_queries(timeout=0):
        assert result.as_dict()["unknown_reason"] == "timeout"
        assert "A longer timeout may settle it" in str(result)


def test_queries_report_numerical_limit(undecided_solver):
    for result in run_all_queries(timeout=None):
        assert result.as_dict()["unknown_reason"] == "precision"
        assert "ran out" not in str(result)
        assert "longer timeout" not in str(result)


def test_query_reports_a_numerical_limit(undecided_solver):
    answers = query('first :- y("a").', generate_model(3, "linear"), timeout=None)
    text = format_answers(answers.as_dict(page=slice(0, 5)), answers.wording)
    assert answers["first"].unknown_reason == "precision"
    assert text.count("numerical precision") == 2
    assert "ran out" not in text


def test_query_reports_a_timeout():
    answers = query('first :- y("a").', generate_model(3, "linear"), timeout=0)
    assert answers["first"].unknown_reason == "timeout"


def test_known_verdict_has_no_unknown_reason():
    model = generate_model(3, "linear")
    assert find(model, "a").unknown_reason is None
    assert query('first :- y("a").', model)["first"].unknown_reason is None
