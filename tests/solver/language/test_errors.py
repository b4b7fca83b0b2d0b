import re
from pathlib import Path

import pandas as pd
import pytest

from conjoin.rules import ConjoinError
from conjoin.solver import query
from tests.support.conformance_models import MODELS, list_probe_samples

QUERIED_MODELS = {"health": MODELS["other_threshold"], "grade": MODELS["one_against_one"]}


def test_query_error_has_location_caret_and_suggestion(tmp_path):
    path = tmp_path / "loans.lp"
    path.write_text(
        '% é\nfine :- age > 5.75.\napprove :- pain = "none", age > 0.25, chl > 40000. % ü', encoding="utf-8"
    )
    with pytest.raises(ConjoinError) as error:
        query(path, QUERIED_MODELS)
    assert str(error.value).splitlines() == [
        f"{path}:3:39: unknown feature 'chl'",
        '  approve :- pain = "none", age > 0.25, chl > 40000. % ü',
        "                                        ^^^",
        "Did you mean 'chol'?",
    ]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ('a :- value("Chol") > 1.', ":1:6: unknown feature 'Chol'.*Did you mean 'chol'"),
        ("l(chl, 1). a :- l(F, T), value(F) > T.", "unknown feature 'chl'"),
        ("a :- missing(chl).", "unknown feature 'chl'"),
        ("a :- Age > 60.", r'Age is a variable.*value\("age"\)'),
        ("a :- größe > 60.", r'value\("größe"\)'),
        ("a :- pain = mild.", 'put it in quotes: "mild"'),
        ('a :- pain = "Mild".', ":1:13: unknown category \"Mild\" of pain.*Did you mean 'mild'"),
        ('a :- health("il").', ":1:13: unknown class \"il\".*Did you mean 'ill'"),
        ("a :- health(ill).", "unknown class ill.*Text needs quotes"),
        ("a :- not grade(4).", "unknown class 4"),
        ("#const k = 4. a :- grade(k).", "unknown class 4"),
        ('bad("il"). a :- bad(C), health(C).', 'unknown class "il"'),
        ('r(H) :- health(H). a :- r("il").', "unknown class, category or name \"il\".*Did you mean 'ill'"),
        ('a :- health(H), H != "il".', 'unknown class, category or name "il"'),
        ('a :- helth("ill").', "unknown predicate helth/1.*health/1"),
        ("a :- not b.", "unknown predicate b/0"),
        ("a. #show a/1.", "unknown predicate a/1"),
        ("a. expect(never, b).", "unknown predicate b/0"),
        ("a. expect(nevr, a).", "unknown expectation 'nevr'"),
        ("a. expect(never, a) :- age > 3.", "cannot depend on the case"),
        ('a :- probability(helth, "ill") > 0.5.', "unknown model 'helth'"),
        ('a :- probability(health, "il") > 0.5.', "unknown class"),
        ("a :- probability(grade, 1) > 0.5.", "has no probabilities"),
        ('health("ill") :- age > 3.', "is a model's prediction"),
        ("a(X) :- X = age.", "X cannot take a feature's value"),
        ("a(value(age)).", "can only be compared"),
        ("a :- #sum { age; chol } > 3.", "an aggregate cannot use a feature's value"),
        ("f(age). a :- #sum { value(F) : f(F) } > 3.", "value|aggregate"),
        ("b. a :- #count { 1 : b } > age.", "an aggregate cannot use a feature's value"),
        ("t(5.7). a(2*T) :- t(T).", "integers only"),
        ("t(7.0). a(X) :- t(T), X = T/2.", "integers only"),
        ("t(5.7). a :- #sum { T : t(T) } > 3.", "cannot use the decimal 5.7"),
        ("t(5.7). a :- #max { T : t(T) } > 30.", "cannot use the decimal 5.7"),
        ("a(1/0).", "arithmetic is undefined"),
        ("a :- age/0 > 1.", "1 / 0 is undefined"),
        ('t("high"). a :- t(T), T > 100.', '"high" is not a number'),
        ("a :- age*chol > 1.", "not linear"),
        ("a :- |age - chol| > 1.", "not linear"),
        ("a :- pain > 1.", "have no order"),
        ("a :- pain + 1 > age.", "is a category, not a number"),
        ('a :- age = "old".', "is compared with a number"),
        ("a :- seen > 2024-10-10.", "a date is compared with a number"),
        ("a :- seen > 2024-01-01.", "cannot start with 0"),
        ("a(X) :- not grade(X).", "the variable X is unbound"),
        ("age > 3 :- grade(1).", "cannot be a rule's conclusion"),
        (
            ':- health("ill"), age < 18.',
            r'cannot depend on a prediction.*bad :- health\("ill"\), age < 18.\n  expect\(never, bad\)',
        ),
        ('s :- probability(health, "ill") > 0.5. t :- s. :- t.', "cannot depend on a prediction"),
        ('x :- health("ill"), not x.', r'no answer set for some predictions \(health\("ill"\)\)'),
        ('a :- age > 3. -a :- health("ill").', "no answer set for some predictions"),
        (":- age < 18. :- age > 10.", "allow no case"),
        ("a :- not a.", "allow no case"),
        ("#script (python)\nimport os\n#end.", "#script is not allowed"),
        ('#include "other.lp".', "#include is not allowed"),
        ("a(@f(1)).", r"external functions \(@\) are not allowed"),
        ("#external a.", "#external is not allowed"),
        ("{a}. #minimize { 1 : a }.", "#minimize"),
        ("#program step(t).", "#program is not allowed"),
        ("a :- &sum { x } > 1.", "theory atom"),
        ("__test(0,0).", "cannot be a bare name"),
        ("a :- age > 3", ":1:13: syntax error.*full stop"),
        ("a :- age > 3 % old\n\nb :- a.", ":1:13: syntax error.*full stop"),
        ("a :- chol > 5,7.", ":1:16: syntax error.*decimal with a point"),
        ("a :- chol > 240,000.", "without commas"),
        ("l(age, 60; chol, 5,7). a :- l(F, T), value(F) > T.", "l has 3 arguments.*decimal with a point"),
        ("a :- age > 3 AND chol > 3.", "commas for 'and'"),
        ("Old :- age > 3.", "Only a variable starts with a capital"),
        ("a :- health(Ill).", ':1:13: Ill is a variable.*write "ill"'),
        ('a :- Pain = "mild", age > 3.', r':1:6: Pain is a variable.*value\("pain"\)'),
        ("a :- age => 3.", "Write >= or <="),
        ("a :- pain = 'mild'.", 'Write "mild"'),
        ("a :- age > ٣.", "unexpected character"),
        ("a :- log(age) = 3.", ":1:6: this cannot be compared"),
        ("b.\na((~2147483647)/-1).", ":2:1: this arithmetic is undefined"),
        ("a :- grade(1\\0).", "arithmetic is undefined"),
        ("{a; b}.\n:- #sum { 2000000000: a; 2000000001: b } > 5.", ":2:1: an aggregate's weights"),
        ("%* open\na.", "never closed"),
        ("a :- age > 1e999.", "too large"),
        ("a(" + "f(" * 200 + "1" + ")" * 201 + ".", "nested more than 100 deep"),
        ("a :- age" + " + 1" * 300_000 + " > 3.", "at most 10,000 operators"),
        ("a(" + "|1;" * 300_000 + "1" + "|" * 300_000 + ").", "at most 10,000 operators"),
        ("a(" + "-" * 9000 + "1).", "nested more than 100 deep"),
        ("%" * 20_000_001, "at most 20 MB"),
        ("questions.lp", r"Pass Path\('questions.lp'\)"),
        (Path("absent.lp"), "absent.lp: cannot be read"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_query_rejects_invalid_rules(rules, message):
    with pytest.raises(ConjoinError, match=re.compile(message, re.DOTALL)):
        query(rules, QUERIED_MODELS)


def test_query_rejects_category_absent_from_table_column():
    rows = pd.DataFrame(list_probe_samples(9)).assign(site="Leeds")
    with pytest.raises(ConjoinError, match="unknown category \"Leds\" of site(.|\n)*Did you mean 'Leeds'"):
        query('a :- site = "Leds".', QUERIED_MODELS, data=rows)


def test_answers_reject_key_that_is_not_shown():
    answers = query("r(H) :- health(H). other. #show r/1.", QUERIED_MODELS)
    for key in ("other", 'r("il")', "r(", "r(1\\0)", 3):
        assert key not in answers
    with pytest.raises(ConjoinError, match="Did you mean 'r\\(\"ill\"\\)'"):
        answers['r("il")']


@pytest.mark.parametrize(
    ("variant", "plain"),
    [
        ("a :- pain = “mild”, age\xa0≥\xa060.\u200b\x1a", 'a :- pain = "mild", age >= 60.'),
        ("a :- pain ≠ „mild“, chol ≤ \u22122 \xd7 1.5.", 'a :- pain != "mild", chol <= -3.'),
        ("a :- age > 0xFFFFFFFFFF.", "a :- age > 1099511627775."),
        ("a :- age" + " + 1" * 3000 + " > 3060.", "a :- age > 60."),
        ("a :- age > 3, not age > 3 : chol > 1.", "b :- age > 3. a :- b, not b : chol > 1."),
    ],
    ids=range(5),
)
def test_query_gives_same_regions_for_equivalent_spellings(variant, plain):
    assert str(query(variant, QUERIED_MODELS)["a"].regions()) == str(query(plain, QUERIED_MODELS)["a"].regions())


def test_query_preserves_quoted_symbols_and_decimals():
    answers = query('t("“≥” 5\xa0%"). a :- chol > 5.75.', QUERIED_MODELS)
    assert 't("“≥” 5\xa0%")' in list(answers)
    assert "chol > 5.75 is true" in str(answers["a"].why())


def test_why_truncates_deep_derivation():
    answers = query("a(0). a(N+1) :- a(N), age > 3, N < 300. #show. #show b: a(300).", QUERIED_MODELS)
    assert "does not hold ..." in str(answers["b"].why(answers["b"].counterexample))
