"""Results keep their attributes and methods after a pickle round trip, and carry no solver state."""

import gc
import io
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from conjoin.formats import from_estimator
from conjoin.learners import GeneticFusionClassifier, TreeRulesClassifier, find_exceptions
from conjoin.reports import evidence
from conjoin.solver import check, counterfactual, diff, explain, find, join, query
from conjoin.solver.context import get_query_context
from conjoin.solver.problem import Deadline

ROW = {"age": 30, "dose": 0.2}
RULES = "flagged :- m(1), age > 40.\nimpossible :- m(1), m(0).\n:- age < 20."
SOLVER_CLASSES = {"QueryContext", "Goal", "Session", "Prover", "GroundProgram", "ProgramEvaluator", "Scorer", "Program"}


class DataUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith(("clingo", "threading"))
        assert name not in SOLVER_CLASSES
        return super().find_class(module, name)


def round_trip(value):
    return DataUnpickler(io.BytesIO(pickle.dumps(value))).load()


@pytest.fixture(scope="module")
def rows():
    generator = np.random.default_rng(0)
    return pd.DataFrame({"age": generator.integers(10, 90, 400), "dose": generator.random(400).round(2)})


@pytest.fixture(scope="module")
def labels(rows):
    return ((rows.age > 50) ^ (rows.dose > 0.8)).astype(int)


@pytest.fixture(scope="module")
def tree(rows, labels):
    return TreeRulesClassifier().fit(rows, labels).model_


@pytest.fixture(scope="module")
def linear(rows, labels):
    return from_estimator(LogisticRegression().fit(rows, labels))


QUESTIONS = {
    "find": lambda tree, _: find(tree, 1, {"age": (30, 60)}, given=":- age < 35."),
    "find_none": lambda tree, _: find(tree, 1, {"age": (20, 30), "dose": (0, 0.3)}),
    "find_empty_region": lambda tree, _: find(tree, 1, {"age": (20.2, 20.8)}),
    "find_timeout": lambda _, linear: find(linear, 1, timeout=0),
    "diff": diff,
    "diff_none": lambda tree, _: diff(tree, tree),
    "check": lambda tree, _: check(tree, increasing=["age"], ignores=["dose"]),
    "check_none": lambda _, linear: check(linear, increasing=["age"]),
    "counterfactual": lambda tree, _: counterfactual(tree, ROW, count=2),
    "counterfactual_none": lambda tree, _: counterfactual(tree, ROW, freeze=["age", "dose"]),
    "explain": lambda tree, _: explain(tree, ROW),
    "explain_linear": lambda _, linear: explain(linear, ROW),
    "query": lambda tree, _: query(RULES, {"m": tree}),
    "derivation": lambda tree, _: query(RULES, {"m": tree})["flagged"].why(),
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_round_trip_preserves_public_attributes(question, tree, linear):
    result = QUESTIONS[question](tree, linear)
    restored = round_trip(round_trip(result))
    assert restored.as_dict() == result.as_dict()
    assert str(restored) == str(result)
    assert evidence(restored).html
    for name in dir(result):
        if name.startswith("_") or name in ("excluded", "wording") or callable(getattr(result, name)):
            continue
        assert repr(getattr(restored, name)) == repr(getattr(result, name))


def test_check_does_not_compute_examples_until_read(tree):
    finding = check(tree, increasing=["age"], ignores=["dose"])
    assert all("example" not in vars(claim) for claim in finding.claims)


def test_restored_difference_scores_rows_under_constraints(tree, linear, rows):
    difference = diff(tree, linear, given=":- age < 30.")
    restored = round_trip(difference)
    expected = (tree.predict(rows) != linear.predict(rows)) & (rows.age >= 30)
    assert restored.disagreements(rows).tolist() == expected.tolist()
    assert restored.rows(rows).tolist() == difference.rows(rows).tolist()


@pytest.mark.parametrize("with_data", [False, True])
def test_restored_answers_do_not_reread_the_rule_file(with_data, tree, rows, tmp_path):
    path = tmp_path / "rules.lp"
    path.write_text(RULES)
    answers = query(path, {"m": tree}, rows if with_data else None)
    path.unlink()
    restored = round_trip(answers)
    assert [answer.verdict for answer in restored.values()] == ["sometimes", "never"]
    assert restored.program == answers.program
    assert restored["flagged"].why(ROW) == answers["flagged"].why(ROW)
    assert restored.scan(rows).masks["flagged"].tolist() == ((tree.predict(rows) == 1) & (rows.age > 40)).tolist()
    if with_data:
        assert restored["flagged"].rows.tolist() == answers["flagged"].rows.tolist()
        assert restored.excluded.tolist() == (rows.age < 20).tolist()


@pytest.mark.parametrize("read_count", [0, 1])
def test_restored_regions_resume_the_search(read_count, tree, monkeypatch):
    monkeypatch.setattr("conjoin.solver.generalization.regions._MAX_REGIONS_TO_PRUNE", 0)
    regions = query(RULES, {"m": tree})["flagged"].regions()
    first_regions = regions[:read_count] if read_count else []
    restored = round_trip(regions)
    assert restored[:read_count] == first_regions
    assert len(restored) > 1
    assert set(restored) == set(regions)


def test_round_trip_preserves_rule_lists(tree, linear):
    other = TreeRulesClassifier().fit(pd.DataFrame({"age": range(100)}), pd.Series([0] * 40 + [1] * 60, name="old"))
    for model in (tree, linear, join(tree, other)):
        restored = round_trip(model.rules())
        assert list(restored) == list(model.rules())
        assert repr(restored) == repr(model.rules())


def test_round_trip_preserves_exceptions_and_fusion(rows, labels, linear):
    findings = find_exceptions(TreeRulesClassifier(max_depth=1).fit(rows, labels), rows, labels)
    assert len(findings) > 0
    members = [("linear", linear), ("bayes", GaussianNB())]
    fusion = GeneticFusionClassifier(members, generations=2, random_state=0).fit(rows, labels).fusion()
    for result in (findings, fusion):
        restored = round_trip(result)
        assert restored.as_dict() == result.as_dict()
        assert str(restored) == str(result)


def test_model_cache_is_not_pickled_compared_or_stale(tree, tmp_path):
    model = round_trip(tree)
    path = tmp_path / "given.lp"
    for minimum_age, verdict in ((20, "found"), (70, "none")):
        path.write_text(f":- age < {minimum_age}.")
        assert find(model, 1, {"age": (None, 60)}, given=path).verdict == verdict
    restored = round_trip(model)
    assert vars(restored) == {}
    assert restored == model


def test_context_cache_is_outside_model_and_freed_with_it(tree):
    model = round_trip(tree)
    context = get_query_context(model, None, Deadline(None))
    assert get_query_context(model, None, Deadline(None)) is context
    assert not any(isinstance(value, dict) and context in value.values() for value in vars(model).values())
    assert str(explain(model, ROW))
    context_reference = weakref.ref(context)
    del model, context
    # The first collection frees the model, whose finalizer releases the context for the second.
    gc.collect()
    gc.collect()
    assert context_reference() is None


def test_joblib_workers_return_explanations(tree):
    cases = [ROW, {"age": 70, "dose": 0.2}]
    explanations = Parallel(2)(delayed(explain)(tree, case) for case in cases)
    assert [explanation.label for explanation in explanations] == [0, 1]
    assert [explanation.counterfactual.label for explanation in explanations] == [1, 0]
