"""An exporter rejects an operation that it cannot translate."""

import numpy as np
import pytest

from conjoin.formats import to_asp, to_sql
from conjoin.rules import Cut, Decision, Feature, Function, Linear, Model, Ref, Slope
from conjoin.rules.operations import OPERATIONS, OperationSpec, UnsupportedOperationError
from tests.support.conformance_models import HEALTH


def build_model_with_sine(monkeypatch, sql=None):
    monkeypatch.setitem(OPERATIONS, "sine", OperationSpec(1, np.sin, sql=sql))
    values = {"angle": Linear((Slope("x", 1.0),)), "score": Function("sine", (Ref("angle"),))}
    return Model((Feature("x"),), values, (Decision(HEALTH, Cut(Ref("score"))),))


def test_exporters_reject_an_unsupported_operation_by_name(monkeypatch):
    model = build_model_with_sine(monkeypatch)
    with pytest.raises(UnsupportedOperationError, match="The SQL exporter does not support the operation 'sine'"):
        to_sql(model, "cases")
    with pytest.raises(UnsupportedOperationError, match="The ASP exporter does not support the operation 'sine'"):
        to_asp(model)


def test_to_sql_uses_the_template_of_an_operation(monkeypatch, engine):
    model = build_model_with_sine(monkeypatch, sql="SIN({0})")
    engine.load_table({"x": "DOUBLE"}, [{"x": 1.0}, {"x": 4.0}, {"x": None}])
    assert engine.run_query(to_sql(model, "cases", engine.dialect))["prediction"] == ["ill", "well", None]
