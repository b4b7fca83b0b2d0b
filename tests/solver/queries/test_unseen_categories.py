"""On a table, a comparison tells apart the categories that no model has seen."""

import pandas as pd
import pytest
from msgspec.structs import replace

from conjoin.rules import Feature
from conjoin.solver import query
from tests.support.random_models import FEATURES, generate_model


def build_model(*extra_features):
    return replace(generate_model(0, "rules"), features=(*FEATURES, *extra_features))


def build_rows(**columns):
    return pd.DataFrame({"x": 1.0, "n": 2, "colour": "red", "trim": "red"} | columns)


@pytest.mark.parametrize("kind", ["category", "ordered"])
def test_equal_unseen_categories_are_equal(kind):
    model = build_model(Feature("before", kind, ("mild", "severe")), Feature("after", kind, ("mild", "severe")))
    rows = build_rows(before=["mild", "none", "none", "none"], after=["mild", "none", "fatal", "mild"])
    answers = query("same :- before = after. changed :- before != after.", model, data=rows)
    assert answers["same"].rows.tolist() == [True, True, False, False]
    assert answers["changed"].rows.tolist() == [False, False, True, True]
    assert answers["same"].why(rows.iloc[1]).holds


def test_an_unseen_category_has_no_rank():
    model = build_model(*(Feature(name, "ordered", ("mild", "severe")) for name in ("before", "after")))
    rows = build_rows(before=["severe", "none"], after=["severe", "none"])
    assert query('bad :- before = after, after >= "severe".', model, data=rows)["bad"].rows.tolist() == [True, False]


def test_an_unseen_numeric_category_compares_as_its_number():
    model = build_model(Feature("stage", "category", (1, 2, 3)))
    answers = query("late :- stage > 2. high :- stage + n > 5.", model, data=build_rows(stage=[1, 3, 4, "other"]))
    assert answers["late"].rows.tolist() == [False, True, True, False]
    assert answers["high"].rows.tolist() == [False, False, True, False]


@pytest.mark.parametrize("seed", range(5))
def test_predictions_do_not_change(seed):
    model = generate_model(seed, "blend")
    rows = build_rows(colour=["pink", "red", "blue", "pink"], trim=["pink", "teal", "red", "green"])
    answers = query('same :- colour = trim. first :- y("a").', model, data=rows)
    assert answers["first"].rows.tolist() == (model.predict(rows) == "a").tolist()
