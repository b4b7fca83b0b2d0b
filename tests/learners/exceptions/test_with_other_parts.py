"""Learned and repaired models join, integrate, export and answer questions as any other."""

import duckdb
import numpy as np
import pytest

from conjoin.formats import load, to_asp, to_rules, to_sql
from conjoin.learners import ExceptionRulesClassifier, LinearRulesClassifier, TreeRulesClassifier, find_exceptions
from conjoin.solver import integrate, join, query
from tests.support.planted_exceptions import generate_patients

X, y, inside = generate_patients(0, rows=3000)
X = X[["age", "dose", "ward"]]


@pytest.fixture(scope="module", params=("learned", "tree", "linear"))
def model(request):
    if request.param == "learned":
        return ExceptionRulesClassifier().fit(X, y).model_
    old, labels, _ = generate_patients(1, planted=False)
    learner = TreeRulesClassifier() if request.param == "tree" else LinearRulesClassifier()
    return find_exceptions(learner.fit(old[X.columns], labels), X, y).model


def test_a_query_sees_the_exception(model):
    rules = """
        excused :- m("well"), age > 70, ward = "C".
        overlooked :- m("ill"), age > 70, ward = "C", dose > 90, dose <= 100.
    """
    answers = query(rules, models={"m": model})
    assert answers["excused"].example["dose"] > 75
    assert answers["overlooked"].verdict == "never"


def test_a_join_predicts_as_its_parts(model):
    other = TreeRulesClassifier().fit(X, (X["dose"] > 85).rename("high"))
    predicted = join(model, other).predict(X)
    assert (predicted["state"] == model.predict(X)).all() and (predicted["high"] == other.predict(X)).all()


@pytest.mark.parametrize("method", ("auto", "average"))
def test_integration_keeps_the_exception(model, method):
    twin = ExceptionRulesClassifier().fit(X[::2], y[::2])
    assert np.mean(integrate([model, twin], weights=[9, 1], method=method).predict(X)[inside] == "well") > 0.85


def test_exports_predict_as_the_model(model, tmp_path):
    assert "not ab(" in to_asp(model)
    rows = duckdb.from_df(X).query("patients", to_sql(model, "patients", dialect="duckdb")).df()
    assert (rows["prediction"] == model.predict(X)).all()
    if len(model.values) == 1:
        (tmp_path / "model.lp").write_text(to_rules(model))
        assert (load(tmp_path / "model.lp").predict(X) == model.predict(X)).all()
