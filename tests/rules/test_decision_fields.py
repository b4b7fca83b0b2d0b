"""A decision's formulas and integration method are fields, also when read from a file of release 0.1.0."""

import json

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from conjoin.learners import TreeRulesClassifier
from conjoin.reports import report
from conjoin.rules.model_file import decode_model, encode_model
from conjoin.solver import integrate


@pytest.fixture(scope="module")
def tree():
    rows = pd.DataFrame({"age": np.arange(100)})
    return TreeRulesClassifier().fit(rows, (rows.age > 50).astype(int)).model_


def replace_decision(model, **fields):
    return replace(model, decisions=(replace(model.decision, **fields),))


def test_decode_model_moves_formula_lines_out_of_notes(tree):
    notes = ("First verdict.", "log-odds of a =", "  + 2 * [x]", "Second verdict.", "log-odds of b = 1")
    released = replace_decision(tree, method="fusion of classifiers", notes=notes)
    model = decode_model(json.dumps(json.loads(encode_model(released)) | {"version": 1}), "model.json")
    assert model.decision.notes == ("First verdict.", "Second verdict.")
    assert model.decision.formulas == ("log-odds of a =\n  + 2 * [x]", "log-odds of b = 1")
    assert "log-odds of a =\n  + 2 * [x]" in str(model)
    assert decode_model(encode_model(model), "model.json") == model


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["auto", "average"])
def test_decode_model_derives_integration_method(tree, method):
    model = integrate([tree, tree], method=method)
    released_file = json.loads(encode_model(model)) | {"version": 1}
    del released_file["model"]["decisions"][0]["integration_method"]
    assert decode_model(json.dumps(released_file), "model.json").decision.integration_method == method


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_integrate_flattens_sources_regardless_of_method_text(tree):
    renamed = replace_decision(integrate([tree, tree]), method="pooled model")
    assert len(integrate([renamed, tree]).decision.sources) == 3


def test_report_shows_formulas_regardless_of_punctuation(tree):
    assert "The formula" not in report(replace_decision(tree, notes=("No final period",))).html
    assert "The formula" in report(replace_decision(tree, formulas=("score = 1.",))).html
