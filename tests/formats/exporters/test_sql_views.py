"""Rule files as SQL, compared with `query` on the same rows."""

from itertools import product

import pandas as pd
import pytest
from msgspec.structs import replace

from conjoin.formats import to_sql
from conjoin.rules import ConjoinError, Feature
from conjoin.solver import query
from tests.support.conformance_models import FEATURES, MODELS, list_probe_samples
from tests.support.sql_engines import get_column_types

RULES = """
both(H, G) :- health(H), grade(G).
harmed  :- health("ill"), chol > 240, age <= 60, pain != "none".
strange :- 2*age - 0.1*chol < 60, not missing(pain).
sure    :- probability(health, "ill") >= 0.55.
limit(age, 59; chol, 200; dose, 1.5).
high(F) :- limit(F, T), value(F) > T.
several :- #count { F : high(F) } >= 2.
local   :- city = "Bern", not several.
:- age > 90.
#show both/2. #show harmed/0. #show strange/0. #show sure/0. #show high/1. #show several/0. #show local/0.
"""
NAMED_MODELS = {"health": MODELS["forest_averaged_with_logistic"], "grade": MODELS["one_against_one"]}


def test_to_sql_matches_query_on_rows(engine):
    cases = [
        case | {"city": ("Basel", "Bern", None)[i % 3], "dose": (1.0, 1.5, 2.5, None)[i % 4]}
        for i, case in enumerate(list_probe_samples(200))
    ]
    cases += [case | {"age": None} for case in cases[:20]]
    rows = pd.DataFrame(cases)
    engine.load_table(get_column_types(FEATURES) | {"city": "TEXT", "dose": "DOUBLE"}, cases)
    actual = engine.run_query(to_sql(RULES, "cases", engine.dialect, models=NAMED_MODELS, data=rows[:1]))
    answers = query(RULES, NAMED_MODELS, data=rows)
    assert all(answers[key].rows.any() for key in ("harmed", "strange", "sure", "several", "local"))
    assert {key: actual[key] for key in answers} == {key: answer.rows.tolist() for key, answer in answers.items()}
    assert actual["allowed by the constraints"] == [case["age"] != 91 for case in cases]


def test_to_sql_rejects_rules_with_choices():
    with pytest.raises(ConjoinError, match="need a solver"):
        to_sql("{ a } :- age > 60.", "cases", models=NAMED_MODELS)


def assert_view_matches_query(engine, rules, features, column_types, rows):
    model = replace(NAMED_MODELS["grade"], features=(*NAMED_MODELS["grade"].features, *features))
    cases = [list_probe_samples(1)[0] | row for row in rows]
    frame = pd.DataFrame(cases)
    engine.load_table(get_column_types(FEATURES) | column_types, cases)
    actual = engine.run_query(to_sql(rules, "cases", engine.dialect, models={"grade": model}, data=frame[:1]))
    for key, answer in query(rules, {"grade": model}, data=frame).items():
        assert 0 < answer.rows.sum() < len(cases)
        assert actual[key] == answer.rows.tolist(), key


@pytest.mark.parametrize("kind", ["category", "ordered", "column"])
def test_to_sql_compares_unseen_categories_by_value(engine, kind):
    features = []
    if kind != "column":
        features = [Feature("before", kind, ("mild", "severe")), Feature("after", kind, ("mild", "cured"))]
    labels = ["mild", "severe", "cured", "fatal", "Fatal", "_cj0_x", None]
    rows = [{"before": before, "after": after} for before, after in product(labels, repeat=2)]
    rules = "same :- before = after. changed :- before != after. not_same :- not before = after."
    assert_view_matches_query(engine, rules, features, {"before": "TEXT", "after": "TEXT"}, rows)


def test_to_sql_compares_unseen_numeric_categories_as_numbers(engine):
    features = [Feature("stage", "category", (1, 2, 3)), Feature("prior", "category", (0, 1, 2))]
    rows = [
        {"stage": stage, "prior": prior} for stage, prior in product([1, 0, 3, 4, None], [1.0, 0.0, 3.0, 4.0, None])
    ]
    rules = "same :- stage = prior. late :- stage > 2. worse :- stage - prior >= 1. early :- not 2*stage > 3."
    assert_view_matches_query(engine, rules, features, {"stage": "INT", "prior": "DOUBLE"}, rows)


def test_to_sql_matches_the_text_of_a_table_column_exactly(engine):
    rows = [{"city": city} for city in ("Bern", "BERN", "Basel", "basel", "NA", None)]
    rules = 'a :- city = "Bern". b :- city = "Basel". c :- missing(city).'
    assert_view_matches_query(engine, rules, [], {"city": "TEXT"}, rows)
