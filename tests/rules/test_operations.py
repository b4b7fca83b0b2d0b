"""The table of operations, against the reference implementation."""

import itertools
import math

import numpy as np
import pytest

from conjoin.rules import ConjoinError, Cut, Decision, Feature, Function, Linear, Model, Ref, Slope, Sum
from conjoin.rules.model_file import decode_model, encode_model, schema
from conjoin.rules.operations import OPERATIONS, Link, OperationSpec
from conjoin.solver import find
from tests.support.reference import apply_operation

NUMBERS = (-800.0, -2.5, 0.0, 0.25, 3.0, 800.0)


def list_argument_tuples(name, numbers):
    return list(itertools.product(numbers, repeat=OPERATIONS[name].arity or 3))


def build_model(operation):
    """Return a model that predicts whether operation(x) + x > 5."""
    values = {
        "x": Linear((Slope("x", 1.0),)),
        "result": Function(operation, (Ref("x"),)),
        "total": Sum((Ref("result"), Ref("x"))),
    }
    target = Feature("y", "category", ("low", "high"))
    return Model((Feature("x"),), values, (Decision(target, Cut(Ref("total"), 5.0)),))


@pytest.mark.parametrize("name", OPERATIONS)
def test_evaluate_matches_reference(name):
    spec = OPERATIONS[name]
    for arguments in list_argument_tuples(name, (None, *NUMBERS)):
        expected = apply_operation(name, arguments)
        actual = spec.evaluate(*(math.nan if number is None else number for number in arguments))
        np.testing.assert_allclose(actual, math.nan if expected is None else expected, rtol=1e-14)


@pytest.mark.parametrize("name", OPERATIONS)
def test_domain_fields_match_evaluate(name):
    spec = OPERATIONS[name]
    is_defined = ~np.isnan(spec.evaluate(*np.array(list_argument_tuples(name, NUMBERS)).T))
    assert spec.is_partial == (not is_defined.all())
    if spec.domain_start is not None:
        assert is_defined.tolist() == [number > spec.domain_start for number in NUMBERS]
    arguments = np.array(list_argument_tuples(name, (1.0, math.nan)))
    is_undefined = np.isnan(np.atleast_2d(spec.evaluate(*arguments.T))[0])
    assert (spec.undefined_if == "any") == (is_undefined == np.isnan(arguments).any(axis=1)).all()
    assert (spec.undefined_if == "all") == (len(arguments[0]) > 1 and is_undefined.sum() == 1)


@pytest.mark.parametrize("name", OPERATIONS)
def test_compute_bounds_contains_every_result(name):
    spec = OPERATIONS[name]
    rng = np.random.default_rng(0)
    for _ in range(100):
        intervals = np.sort(rng.choice([-math.inf, *NUMBERS, math.inf], (spec.arity or 3, 2)))
        arguments = [rng.choice(NUMBERS, 50).clip(low, high) for low, high in intervals]
        results = spec.evaluate(*arguments)
        low, high = spec.compute_bounds(intervals.tolist())
        assert low <= high
        assert not ((results < low) | (results > high)).any(), intervals


@pytest.mark.parametrize(
    ("name", "intervals", "expected"),
    [
        ("product", [(-2, 3), (4, 5)], (-10, 15)),
        ("quotient", [(-2, 3), (2, 4)], (-1, 1.5)),
        ("log", [(-1, 1)], (-math.inf, 0)),
        ("min", [(0, 9), (1, 2)], (0, 2)),
        ("choose", [(1, 2), (3, 4), (5, 6)], (3, 4)),
    ],
)
def test_compute_bounds_is_tight(name, intervals, expected):
    assert OPERATIONS[name].compute_bounds(intervals) == expected


@pytest.mark.parametrize("name", [name for name, spec in OPERATIONS.items() if spec.link])
def test_link_matches_evaluate_and_its_inverse(name):
    spec = OPERATIONS[name]
    for number in spec.link.initial_cuts:
        assert spec.link.function(number) == pytest.approx(spec.evaluate(number))
        assert spec.link.inverse(spec.link.function(number)) == pytest.approx(number)


@pytest.mark.parametrize("repeat_count", [1, 30_000])
def test_new_table_row_is_stored_printed_and_scored(repeat_count, monkeypatch):
    monkeypatch.setitem(OPERATIONS, "sqrt", OperationSpec(1, np.sqrt, is_increasing=True, is_partial=True))
    model = decode_model(encode_model(build_model("sqrt")), "model.json")
    rows = np.tile([[-1.0], [3.0], [4.0]], (repeat_count, 1))
    assert model.predict(rows).tolist() == [None, "low", "high"] * repeat_count
    assert "result = sqrt(x)" in str(model)


def test_find_solves_new_table_row_with_link(monkeypatch):
    link = Link(math.cbrt, lambda number: number**3, (-8, -1, 0, 1, 8))
    monkeypatch.setitem(OPERATIONS, "cbrt", OperationSpec(1, np.cbrt, is_increasing=True, link=link))
    model = build_model("cbrt")
    assert find(model, "high", {"x": (0, 3.4)}).verdict == "none"
    assert model.predict(find(model, "high", {"x": (0, 3.6)}).example).tolist() == ["high"]


def test_find_rejects_new_table_row_without_link(monkeypatch):
    monkeypatch.setitem(OPERATIONS, "cbrt", OperationSpec(1, np.cbrt))
    with pytest.raises(ConjoinError, match="cbrt"):
        find(build_model("cbrt"), "high", {"x": (0, 3.4)})


@pytest.mark.parametrize(
    ("operation", "message"),
    [("cube", "the operation 'cube' is unknown"), ("quotient", "quotient has 1 arguments, expected 2")],
)
def test_predict_rejects_invalid_function(operation, message):
    with pytest.raises(ConjoinError, match=f"in the value 'result', {message}"):
        build_model(operation).predict({"x": 1.0})


def test_schema_lists_every_operation():
    assert schema()["$defs"]["Function"]["properties"]["operation"]["enum"] == list(OPERATIONS)
