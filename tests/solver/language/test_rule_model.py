import math
import re

import numpy as np
import pandas as pd
import pytest

from conjoin.formats import load, to_rules
from conjoin.rules import ConjoinError
from conjoin.solver import integrate, join
from conjoin.solver.language.rule_model import read_rule_model
from tests.support.conformance_models import MODELS, list_probe_samples
from tests.support.environment import ROOT, ROUNDS
from tests.support.random_models import generate_model, list_grid_samples

EXAMPLES = ROOT / "examples"
DECLARATIONS = "feature(c, real). feature(age, integer, 0, 120). feature(g, category(0; 1)).\ntarget(drug).\n"


def test_read_rule_model_predicts_and_notes_uncovered_cases():
    model = read_rule_model(
        DECLARATIONS
        + 'drug("Placebo") :- c < 74, g = 1.\ndrug("Pen") :- c < 74, g = 0, not unusual.\nunusual :- age > 90.'
    )
    rows = pd.DataFrame({"c": [70, 70, 70, 74, None], "g": [1, 0, 0, 1, 1], "age": [50, 90, 91, 50, 50]})
    assert model.predict(rows).tolist() == ["Placebo", "Pen", None, None, None]
    assert str(model.rules()[1]) == "If c < 74 and g is 0 and age <= 90, then drug is predicted Pen."
    assert sorted(note.partition(", then")[0] for note in model.decision.notes) == [
        "If age > 90 and g is 0",
        "If c >= 74",
    ]
    with pytest.raises(ConjoinError, match="no probabilities"):
        model.predict_proba(rows)


def test_read_rule_model_supports_aggregates_and_recursion():
    rules = """limit(c, 74; age, 60). high(F) :- limit(F, T), value(F) > T.
               worry :- #count { F : high(F) } >= 2.  worry :- alarm.  alarm :- worry.  alarm :- g = 1.
               drug(yes, 0.8) :- worry.  drug(no, 0.9) :- not worry."""
    model = read_rule_model(DECLARATIONS + rules)
    rows = pd.DataFrame({"c": [80, 80, 70], "g": [0, 0, 1], "age": [61, 60, 20]})
    assert model.predict(rows).tolist() == ["yes", "no", "yes"]
    np.testing.assert_allclose(model.predict_proba(rows), [[0.8, 0.2], [0.1, 0.9], [0.8, 0.2]])
    assert not model.decision.notes


@pytest.mark.parametrize(
    ("link", "risk"),
    [("logistic", lambda s: 1 / (1 + math.exp(-s))), ("cloglog", lambda s: 1 - math.exp(-math.exp(s)))],
)
def test_read_rule_model_applies_link_and_threshold(link, risk):
    terms = "intercept(s, -4). weight(s, age, 0.05). weight(s, c, 0.01). blank_points(s, c, 2). points(s, g, 1, 0.7)."
    model = read_rule_model(
        DECLARATIONS + f'optional(c). class("no"; "yes"). {terms} link({link}, s, "yes"). threshold("yes", 0.2).'
    )
    rows = pd.DataFrame({"c": [100, None, 50], "g": [1, 0, 0], "age": [40, 20, 20]})
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], [risk(-0.3), risk(-1), risk(-2.5)])
    assert model.predict(rows).tolist() == ["yes", "yes", "no"]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (
            'drug("a") :- c < 74.\ndrug("b") :- c > 70, g = 1.',
            r':4:1: this rule gives drug\("b"\), but the one on line 3 gives drug\("a"\).*c = 7[1-3].*g = 1',
        ),
        ('drug("a", 0.7) :- c < 74.\ndrug("a", 0.6) :- c > 70. class("a"; "b").', "Both apply"),
        ('{ drug("a") }.', "no choices"),
        ('drug("a") : c < 74.', "Write ':-'"),
        ('drug("a") : c < 74 :- g = 1.', "no choices"),
        ("drug(X) : X = 1, c < 74.", "no choices"),
        ('drug("a") :- not x. x :- not drug("a").', "recursion through negation"),
        ("", "no rule predicts drug"),
        ('class("a"). drug("b") :- c < 1.', 'unknown class "b"'),
        ('drug("a", 1.5) :- c < 1.', "probabilities"),
        ('drug("a") :- chol < 1.', "unknown feature 'chol'"),
        ("feature(c, integer).", "declared twice"),
        ("feature(d, number).", "unknown type"),
        ("feature(d, real, 5, 1).", "is empty"),
        ("optional(agee).", "Did you mean 'age'"),
        ("weight(s, g, 1).", "does not apply to the category feature g"),
        ("points(s, g, 2, 1).", "unknown category 2"),
        ("weight(s, c, 1). weight(s, c, 2).", "declared twice"),
        ("weight(s, c, 1). link(logistic, s, 1).", "do not match the classes"),
        ("weight(s, c, 1). class(0; 1). link(logit, s, 1).", "unknown link 'logit'"),
        ("weight(s, c, 1). class(0; 1). link(none, s, 1). threshold(1, 0.3).", "cannot be applied"),
        ("intercept(s, 1). intercept(s, 2).", "declared twice"),
        ("weight(s, c, 1,5). drug(1).", "weight takes 3 arguments.*decimal with a point"),
        ('drug("a", 0,8). drug("b") :- c < 1.', "drug takes 1 or 2 arguments"),
        ("wieght(s, c, 1). drug(1).", "Did you mean 'weight'"),
        ("f(c). weight(s, F, 1) :- f(F). drug(1).", "a declaration must be a fact"),
        ("feature(d, integer, 0.2, 0.7).", "is empty"),
        ("feature(d, category(1..2000000000)).", "at most 200,000 facts"),
        ("target(other).", "declares one target"),
    ],
    ids=lambda value: value[:30],
)
def test_read_rule_model_rejects_invalid_rules(rules, message):
    with pytest.raises(ConjoinError, match=re.compile(message, re.DOTALL)):
        read_rule_model(DECLARATIONS + rules)


@pytest.mark.parametrize("engine", ["clingo", "descent"])
def test_table_10_joins_to_35_tuples_that_start_as_table_11(engine):
    rules = join(load(EXAMPLES / "drug.lp"), load(EXAMPLES / "status.lp"), engine=engine).rules()
    assert len(rules) == 35
    assert [(rule.formatter.format_conditions(rule.conditions), *rule.predictions.values()) for rule in rules[:5]] == [
        ("c < 74 and g is 1 and h is 1", "Placebo", "Alive"),
        ("c < 74 and g is 1 and h is 0 and t < 120", "Placebo", "Alive"),
        ("c < 74 and g is 1 and h is 0 and 120 < t < 231", "Placebo", "Transplanted"),
        ("c < 74 and g is 1 and h is 0 and t > 231", "Placebo", "Alive"),
        ("c < 74 and g is 0 and b < 13.2 and h is 1", "Penicillamine", "Alive"),
    ]


def test_table_6_averages_to_table_7():
    model = integrate([load(EXAMPLES / f"{site}_svm.lp") for site in ("cleveland", "budapest")], method="average")
    form = model.rules()[1].conditions[0].form
    actual = [*(term.weight for term in form.terms), form.offset]
    np.testing.assert_allclose(actual, [1.0891, -0.0094, 1.1685, 0.0242, -3.8029], atol=6e-5)


def assert_round_trip(model, rows):
    reloaded = read_rule_model(to_rules(model))
    assert (reloaded.features, reloaded.classes) == (model.features, model.classes)
    assert reloaded.predict(rows).tolist() == model.predict(rows).tolist()
    if model.decision.probabilities:
        np.testing.assert_allclose(reloaded.predict_proba(rows), model.predict_proba(rows), atol=1e-15)


ENSEMBLES = {"forest_averaged_with_logistic", "boosted_in_float32", "formula"}


@pytest.mark.parametrize("name", sorted(set(MODELS) - ENSEMBLES))
def test_to_rules_round_trips_conformance_models(name):
    assert_round_trip(MODELS[name], pd.DataFrame(list_probe_samples()))


@pytest.mark.parametrize("kind", ["tree", "oblique", "rules", "linear"])
def test_to_rules_round_trips_random_models(kind):
    cells = pd.DataFrame(list_grid_samples())
    out_of_domain = cells.assign(n=cells.n.replace({0: None, 1: 1.5}), colour=cells.colour.replace("blue", "unseen"))
    for seed in range(10 * ROUNDS):
        assert_round_trip(generate_model(seed, kind), pd.concat([cells, out_of_domain]))


@pytest.mark.parametrize("name", sorted(ENSEMBLES))
def test_to_rules_rejects_ensembles(name):
    with pytest.raises(ConjoinError, match="Export it to SQL"):
        to_rules(MODELS[name])
