"""Rules, sentences and sizes."""

import random

import pytest

from conjoin.rules import AllOf, Feature, Member, Threshold
from conjoin.rules.analysis.domains import Box, simplify_conditions
from conjoin.rules.text.formatting import ConditionFormatter
from tests.support import reference
from tests.support.conformance_models import MODELS, list_probe_samples
from tests.support.random_models import FEATURES, generate_condition, list_grid_samples
from tests.support.reference import Reference
from tests.support.smt import Smt

FORMATTER = ConditionFormatter(
    [
        Feature("chol", optional=True, display="cholesterol", unit="mg/dl"),
        Feature("age", "integer", declared=True),
        Feature("dose", "integer"),
        Feature("seen", "date"),
        Feature("cp", "category", (1, 2, 3, 4), display="chest pain", value_names=((4, "asymptomatic"),)),
        Feature("acid", "category", tuple("AFWYK"), groups=(("aromatic", tuple("FWYH")),)),
        Feature("stage", "ordered", ("I", "II", "III", "IV")),
    ]
)


@pytest.mark.parametrize(
    ("conditions", "text"),
    [
        ([Member("cp", (4,))], "chest pain is asymptomatic"),
        ([Member("cp", (1, 2, 3))], "chest pain is not asymptomatic"),
        ([Member("cp", (1, 2), negated=True)], "chest pain is one of {3, asymptomatic}"),
        ([Member("acid", ("A", "K"))], "acid is not aromatic"),
        ([Member("stage", ("I",), negated=True)], "stage is at least II"),
        ([Threshold("age", "<=", 54.50000190734863, blank=True)], "age <= 54"),
        ([Threshold("dose", ">", 4.500000238418579)], "dose > 4.5"),
        ([Threshold("dose", ">", 4.499999761581421)], "dose >= 4.5"),
        ([Threshold("dose", "<=", 4.3)], "dose <= 4.3"),
        ([Threshold("seen", "<", 19723.0)], "seen is before 2024-01-01"),
        ([Threshold("chol", ">", 0.1 + 0.2)], "cholesterol > 0.30000000000000004 mg/dl"),
        (
            [Threshold("chol", ">", 200, True), Threshold("chol", "<=", 240, True), Threshold("age", ">=", 60)],
            "(200 < cholesterol <= 240 mg/dl or is missing) and age >= 60",
        ),
    ],
)
def test_format_conditions_returns_expected_text(conditions, text):
    assert FORMATTER.format_conditions(conditions) == text


@pytest.mark.parametrize("name", ["tree", "abstaining", "softmax", "other_threshold", "abstaining_linear"])
def test_matching_rule_has_predicted_label(name):
    model = MODELS[name]
    for sample in list_probe_samples(200):
        if sample["chol"] in (None, 0.0, 180.5, 400.0):  # Printed inequalities can round differently at 240.
            matching_labels = [
                rule.label for rule in model.rules() if Reference({}, sample).evaluate_condition(AllOf(rule.conditions))
            ]
            assert (matching_labels or [None]) == [reference.predict(model, sample)]


def test_rules_indent_exceptions_and_size_counts_them_once():
    model = MODELS["rule_list_with_exceptions"]
    assert [line.partition(": then")[0] for line in str(model.rules()[0]).splitlines()[1:]] == [
        "    unless pain is the same as pain before",
        "        unless frail > 0",
        "    unless pain is missing",
    ]
    assert model.size.conditions == 9
    assert MODELS["tree"].size == (5, 12, 12)


def test_rules_of_ensemble_include_tree_weights():
    rule = MODELS["forest_averaged_with_logistic"].rules()[0]
    assert str(rule) == "If age <= 60, then first adds 0.2333 to forest 0 and 0.1 to forest 1."


def test_str_of_condition_is_readable():
    assert str(Threshold("age", ">", 60.0)) == "age > 60"


def test_str_of_linear_model_is_scorecard():
    lines = [line.rsplit(maxsplit=1) for line in str(MODELS["linear_over_blanks_and_categories"]).splitlines()]
    assert ["if chol is missing", "2.3"] in lines
    assert ["age times", "0.04"] in lines


def test_simplify_conditions_preserves_region():
    features, cells = (
        {feature.name: feature for feature in FEATURES},
        [Reference({}, sample) for sample in list_grid_samples()],
    )
    smt = Smt(FEATURES, {})
    for seed in range(200):
        rng = random.Random(seed)
        conditions = tuple(generate_condition(rng, linear=True) for _ in range(rng.randint(1, 5)))
        simplified, box = AllOf(simplify_conditions(features, conditions)), Box(features, conditions)
        assert all(
            cell.evaluate_condition(simplified) == cell.evaluate_condition(AllOf(conditions)) for cell in cells
        ), seed
        if box.is_exact or not box.is_possible:
            assert box.is_possible == smt.is_satisfiable(smt.evaluate_condition(AllOf(conditions))), seed
