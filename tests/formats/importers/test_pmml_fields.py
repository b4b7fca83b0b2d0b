"""Data types, and the treatment of missing, invalid and outlying values in PMML."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

from conjoin.rules import ConjoinError
from tests.support import pmml_files as files
from tests.support.pmml_files import load_document

INTERVAL = '<Interval closure="closedClosed" leftMargin="0.3" rightMargin="4.1"/>'
VALID_NUMBERS = (0.3, 1.7, 4.1)
MISSING_CODE = '<Value value="-7.7" property="missing"/>'


def list_values(*values):
    return "".join(f'<Value value="{value}"/>' for value in values)


def make_document(model, data_type, domain="", optype="continuous"):
    """Return a document for `model` in which the field x has `data_type`, `optype` and the child elements `domain`."""
    start = files.FIELDS.index('<DataField name="n"')
    field = f'<DataField name="x" optype="{optype}" dataType="{data_type}">{domain}</DataField>'
    return files.make_document(model).replace(files.FIELDS, field + files.FIELDS[start:])


def make_predicate(operator, value):
    return f'<SimplePredicate field="x" operator="{operator}" value="{value}"/>'


def make_rows(values):
    return [{"x": value, "n": 0, "c": "red"} for value in values]


def prepare_input(value, data_type, domain, invalid_replacement, outliers, limits):
    """The oracle: the number that a model sees for the input `value`, if missingValueReplacement is 2."""

    def cast_value(number):
        return float(np.float32(number)) if data_type == "float" else number

    if value is None or cast_value(value) == cast_value(-7.7):
        return 2.0
    value = cast_value(value)
    is_valid = 0.3 <= value <= 4.1 if domain == INTERVAL else value in map(cast_value, VALID_NUMBERS)
    if not is_valid:
        return 2.0 if invalid_replacement is None else cast_value(invalid_replacement)
    low = cast_value(limits.get("lowValue", -math.inf))
    high = cast_value(limits.get("highValue", math.inf))
    if outliers == "asIs" or low <= value <= high:
        return value
    return 2.0 if outliers == "asMissingValues" else min(max(value, low), high)


@pytest.mark.parametrize("data_type", ["double", "float"])
@pytest.mark.parametrize("domain", [INTERVAL, list_values(*VALID_NUMBERS)], ids=["interval", "values"])
def test_treatments_match_the_oracle_in_regressions_and_trees(data_type, domain, tmp_path):
    values = [None, -1e6, -7.7, float(np.float32(-7.7)), 0.2, 0.3, 0.6, 1.7, 1.7 + 1e-9, 3.3, 4.1, 4.2, 1e6]
    limit_options = [{"lowValue": 1.7}, {"highValue": 1.7}, {"lowValue": 0.6, "highValue": 3.3}]
    outlier_options = [("asIs", {}), *itertools.product(["asMissingValues", "asExtremeValues"], limit_options)]
    for replacement, (outliers, limits) in itertools.product([None, 1.7], outlier_options):
        attributes = {"missingValueReplacement": 2, "outliers": outliers, **limits}
        attributes["invalidValueTreatment"] = "asMissing" if replacement is None else "asValue"
        if replacement is not None:
            attributes["invalidValueReplacement"] = replacement
        treatment = " ".join(f'{name}="{value}"' for name, value in attributes.items())
        expected = [prepare_input(value, data_type, domain, replacement, outliers, limits) for value in values]

        tables = files.make_table("b", -1, x=0.5), files.make_table("a", 0)
        regression = files.make_regression("logit", *tables, fields=files.make_schema(x=treatment))
        model = load_document(tmp_path, make_document(regression, data_type, domain + MISSING_CODE))
        probabilities = 1 / (1 + np.exp(1 - 0.5 * np.array(expected)))
        np.testing.assert_allclose(model.predict_proba(make_rows(values))[:, 1], probabilities, atol=1e-7)

        tree = files.make_stump(make_predicate("lessOrEqual", 1.7), "a", "b", x=treatment)
        model = load_document(tmp_path, make_document(tree, data_type, domain + MISSING_CODE))
        bound = float(np.float32(1.7)) if data_type == "float" else 1.7
        assert model.predict(make_rows(values)).tolist() == ["a" if value <= bound else "b" for value in expected]


@pytest.mark.parametrize("optype", ["continuous", "categorical"])
def test_set_predicate_on_a_float_field_compares_in_float32(optype, tmp_path):
    predicate = '<SimpleSetPredicate field="x" booleanOperator="isIn"><Array>0.3 1.7</Array></SimpleSetPredicate>'
    model = load_document(tmp_path, make_document(files.make_stump(predicate, "a", "b"), "float", optype=optype))
    assert model.predict(make_rows([0.3, float(np.float32(0.3)), 0.3001])).tolist() == ["a", "a", "b"]


@pytest.mark.parametrize("attribute", ["invalidValueReplacement", "x-invalidValueReplacement"])
def test_invalid_category_is_replaced_and_missing_is_not(attribute, tmp_path):
    tree = files.make_stump(files.RED, "a", "b", c=f'{files.AS_IS} {attribute}="red"')
    rows = [{"x": 1, "n": 1, "c": category} for category in ("pink", "green", None, "?")]
    assert load_document(tmp_path, files.make_document(tree)).predict(rows).tolist() == ["a", "b", "b", "b"]


@pytest.mark.parametrize(("data_type", "order"), [("integer", (5, 9, 1)), ("string", ("low", "mid", "high"))])
def test_ordinal_field_is_compared_in_declared_order(data_type, order, tmp_path):
    tree = files.make_stump(make_predicate("greaterThan", order[1]), "a", "b")
    model = load_document(tmp_path, make_document(tree, data_type, list_values(*order), "ordinal"))
    assert model.predict(make_rows(order)).tolist() == ["b", "b", "a"]
    with pytest.raises(ConjoinError, match="'x'"):
        model.predict(make_rows([77]))


@pytest.mark.parametrize(
    ("data_type", "domain", "invalid_value"),
    [("double", INTERVAL, 4.2), ("float", INTERVAL, 0.2), ("double", list_values(1, 4), 2), ("integer", "", 1.5)],
)
def test_predict_raises_on_an_invalid_number_by_default(data_type, domain, invalid_value, tmp_path):
    tree = files.make_stump(make_predicate("lessOrEqual", 2), "a", "b", x='missingValueReplacement="4"')
    model = load_document(tmp_path, make_document(tree, data_type, domain + '<Value value="-7" property="missing"/>'))
    assert model.predict(make_rows([1, 4, -7, None])).tolist() == ["a", "b", "b", "b"]
    with pytest.raises(ConjoinError, match="'x'"):
        model.predict(make_rows([invalid_value]))


def test_dictionary_widens_the_declared_interval(tmp_path):
    text = make_document(files.make_stump(make_predicate("lessOrEqual", 2), "a", "b", x=""), "double", INTERVAL)
    dictionary = tmp_path / "dictionary.toml"
    dictionary.write_text("[columns.x]\nrange = [0, 100]\n")
    assert load_document(tmp_path, text, dictionary=dictionary).predict(make_rows([50])).tolist() == ["b"]


def test_string_field_matches_a_boolean_column(tmp_path):
    tree = files.make_stump(make_predicate("equal", "TRUE"), "a", "b", x="")
    model = load_document(tmp_path, make_document(tree, "string", list_values("FALSE", "TRUE"), "categorical"))
    assert model.predict(pd.DataFrame(make_rows([True, False]))).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "regression",
    [
        files.make_regression("logit", files.make_table("b", 1, x=0, n=1), files.make_table("a", 0)),
        files.make_regression("simplemax", files.make_table("b", 3, x=1), files.make_table("a", 1)),
    ],
    ids=["zero coefficient", "simplemax"],
)
def test_regression_predicts_nothing_for_a_missing_input(regression, tmp_path):
    assert load_document(tmp_path, files.make_document(regression)).predict(make_rows([1, None])).tolist() == [
        "b",
        None,
    ]
