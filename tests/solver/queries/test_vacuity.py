"""A proof over no cases, or over no pairs of cases, is an error."""

import pytest
from msgspec.structs import replace

from conjoin.rules import Clause, ConjoinError, Decision, Feature, Largest, Model, RuleSet, Threshold
from conjoin.rules.builder import make_column_refs
from conjoin.solver import check, diff, find, query

FEATURES = (
    Feature("dose", "integer", low=0, high=100, missing_codes=(99,)),
    Feature("total", "integer", low=0, high=200),
    Feature("weight", optional=True),
    Feature("grade", "ordered", ("low", "medium", "high")),
)
MODEL = Model(
    FEATURES,
    {"rules": RuleSet((Clause((Threshold("dose", ">", 50.0),), (0.0, 1.0)), Clause((), (1.0, 0.0))))},
    (
        Decision(
            Feature("toxic", "category", (0, 1)), Largest(make_column_refs("rules", 2)), make_column_refs("rules", 2)
        ),
    ),
)


@pytest.mark.parametrize("kind", ["increasing", "decreasing", "ignores"])
@pytest.mark.parametrize(
    ("feature", "given"),
    [
        ("dose", ":- dose != 10."),
        ("dose", ":- total - 2 * dose != 0."),
        ("dose", ":- dose < 98. :- dose > 99."),
        ("weight", ":- not weight = 70."),
        ("grade", ':- grade != "low".'),
        ("grade", ':- grade = "medium". :- grade = "low", dose > 5. :- grade = "high", dose <= 5.'),
    ],
)
def test_check_rejects_claim_without_comparable_pair(kind, feature, given):
    with pytest.raises(ConjoinError, match=f"{kind}='{feature}' is vacuous"):
        check(MODEL, given=given, **{kind: feature})


@pytest.mark.parametrize("kind", ["increasing", "ignores"])
@pytest.mark.parametrize("equation", ["price - amount - fee != 0", "price - 0.1 * amount - 0.3 * fee != 7"])
def test_check_rejects_real_feature_fixed_by_equation(kind, equation):
    model = replace(MODEL, features=(*FEATURES, Feature("price"), Feature("amount"), Feature("fee")))
    for feature in ("price", "amount", "fee"):
        with pytest.raises(ConjoinError, match="vacuous"):
            check(model, given=f":- {equation}.", **{kind: feature})


def test_check_accepts_narrow_real_interval():
    model = replace(MODEL, features=(*FEATURES, Feature("first"), Feature("second")))
    given = ":- first < 0. :- second < 0. :- first + second > 0.000000001."
    assert check(model, ignores="first", given=given).verdict == "none"


def test_check_tests_every_claim_for_vacuity():
    with pytest.raises(ConjoinError, match="ignores='total' is vacuous"):
        check(MODEL, decreasing="dose", ignores=["weight", "total"], given=":- total != 7.")


def test_check_compares_missing_value_only_for_ignores():
    assert check(MODEL, ignores="weight", given=":- weight != 70.").verdict == "none"
    with pytest.raises(ConjoinError, match="vacuous"):
        check(MODEL, increasing="weight", given=":- weight != 70.")


def test_check_accepts_single_allowed_pair():
    assert check(MODEL, decreasing="dose", given=":- dose < 3. :- dose > 4. :- total != 171.").verdict == "none"


@pytest.mark.parametrize("given", [":- dose < 60. :- dose > 40.", ":- dose != 99."])
def test_queries_reject_unsatisfiable_constraints(given):
    for run_query in (
        lambda: find(MODEL, 1, given=given),
        lambda: diff(MODEL, MODEL, given=given),
        lambda: check(MODEL, ignores="dose", given=given),
        lambda: query(given + " flagged :- toxic(1).", MODEL),
    ):
        with pytest.raises(ConjoinError, match="allow no case"):
            run_query()
