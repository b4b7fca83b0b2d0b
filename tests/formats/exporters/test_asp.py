"""The exported program, run by clingo alone and compared with `predict`."""

import math
import random
import subprocess
import sys

import pytest

from conjoin.formats import to_asp
from conjoin.rules import (  # fmt: skip
    Cut,
    Decision,
    Feature,
    Function,
    Linear,
    Member,
    Missing,
    Model,
    Ref,
    Slope,
    Sum,
    Threshold,
)
from tests.support import random_models, reference
from tests.support.conformance_models import HEALTH, MODELS, build_stump, list_probe_samples
from tests.support.exports import (
    SPECIAL_STRINGS,
    UNDECIDED,
    build_first_match_model,
    predict_with_asp,
    solve_program,
)


def list_shown_atoms(model, facts):
    return sorted(map(str, solve_program(to_asp(model) + facts)))


@pytest.mark.parametrize("name", MODELS)
def test_to_asp_matches_predict_on_conformance_models(name):
    model = MODELS[name]
    for case in list_probe_samples(20):
        actual = predict_with_asp(model, case)
        in_band = case["chol"] in (math.nextafter(240, 0), math.nextafter(240, 999)) or is_tied(model, case)
        assert actual == reference.predict(model, case) or (actual is UNDECIDED and in_band), case


def is_tied(model, case):
    """Whether the best score is within rounding of the next or of the cut, or a formula divides by nearly 0."""
    values = reference.Reference(model.values, case)
    scores = [values.number(score) for score in model.decision.scores]
    if "ratio" in model.values and case["chol"] == 240:
        return True
    if None in scores:
        return False
    runner_up = model.decision.choice.bound if isinstance(model.decision.choice, Cut) else sorted(scores)[-2]
    return abs(max(scores) - runner_up) < 1e-5


def test_to_asp_matches_predict_on_random_models():
    cases = random_models.list_grid_samples()
    rng = random.Random(0)
    undecided = 0
    for seed in range(70):
        model = random_models.generate_model(seed)
        for case in rng.sample(cases, 3):
            actual = predict_with_asp(model, case)
            undecided += actual is UNDECIDED
            assert actual is UNDECIDED or actual == reference.predict(model, case), (seed, case)
    assert undecided < 12, "only ties are undecided"


@pytest.mark.parametrize("operation", ["exp", "log", "logistic", "product", "quotient", "min", "max", "softmax"])
def test_to_asp_error_interval_is_sound_and_narrow(operation):
    rng = random.Random(operation)
    for _ in range(6):
        size = 20 if operation in ("exp", "logistic", "softmax") else 10 ** rng.uniform(-12, 12)
        case = {"a": abs(rng.gauss(0, size)) if operation == "log" else rng.gauss(0, size), "b": rng.gauss(0, size)}
        values = {name: Linear((Slope(name, 1.1),)) for name in case}
        values["f"] = Function(operation, (Ref("a"), Ref("b"))[: 1 if operation in ("exp", "log", "logistic") else 2])
        values["g"] = Sum((Ref("f"),))
        exact = reference.Reference(values, case).number(Ref("f"))
        gap = abs(exact) * 2e-4
        for bound, expected in ((exact - gap, "ill"), (exact, UNDECIDED), (exact + gap, "well")):
            model = Model((Feature("a"), Feature("b")), values, (Decision(HEALTH, Cut(Ref("g"), bound)),))
            assert predict_with_asp(model, case) == expected


def test_to_asp_decides_decimals_on_thresholds_exactly():
    bounds = [-1000.0, -5.7, -1.0, 0.0, 1e-7, 0.1, 1.0, 5.7, 99999999.0, 1e12]
    model = build_first_match_model(Feature("x"), [Threshold("x", op, bound) for bound in bounds for op in ("<", "<=")])
    for x in (*bounds, -0.99999999, 0.99999999, 1.0000001, 5.7000001, -1e-20, 3e15):
        assert predict_with_asp(model, {"x": x}) == model.predict({"x": x})[0]
    assert predict_with_asp(model, {"x": 5.700000001}) is UNDECIDED
    assert list_shown_atoms(model, "value(x,57,1).") == ['prediction("y",15)']
    assert list_shown_atoms(model, "value(x,57,1). rounded(x).") == ['undecided("y")']


def test_to_asp_matches_predict_for_a_thousand_trees():
    rng = random.Random(0)
    values = {
        str(i): build_stump(Threshold("x", "<=", rng.random()), (rng.gauss(0, 1),), (rng.gauss(0, 1),))
        for i in range(1000)
    }
    values["margin"] = Sum(tuple(map(Ref, values)), float32=True)
    model = Model((Feature("x"),), values, (Decision(HEALTH, Cut(Ref("margin"))),))
    assert predict_with_asp(model, {"x": 0.3}) == model.predict({"x": 0.3})[0]


def test_to_asp_escapes_names_and_labels():
    strings = (*SPECIAL_STRINGS, '"). evil. p("', "%* open", "#include", "not")
    for string in strings:
        model = build_first_match_model(Feature(string, "category", strings), [Member(string, (string,))])
        assert predict_with_asp(model, {string: string}) == 0
        assert predict_with_asp(model, {string: "other"}) == 1


def test_to_asp_applies_missing_codes_and_recodings():
    number = Feature("x", missing_codes=(0, "n.d."), recode=((999, 7),))
    model = build_first_match_model(number, [Missing("x"), Threshold("x", "<", 8.0)])
    facts = ("value(x,0).", "value(x,0,2).", 'value(x,"n.d.").', "value(x,999).", "value(x,9).")
    assert [list_shown_atoms(model, fact)[0][-2] for fact in facts] == list("00012")


CASE = "value(chol,250). value(pain,mild). value(seen,date(2024,1,1)). "


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (CASE, 'prediction("health","well")'),
        (CASE.replace("mild", '"Mild"'), 'prediction("health","well")'),
        (CASE.replace("mild", '"dull"'), 'prediction("health","well") unseen(pain)'),
        (CASE.replace("value(chol,250).", ""), 'error("chol",absent)'),
        (CASE + "value(colour,1).", "error(colour,unknown_feature)"),
        (CASE + "missing(chol).", "error(chol,given_twice)"),
        (CASE.replace("250", '"250.5"'), "error(chol,wrong_type)"),
        (CASE.replace("2024,1,1", "2024,13,1"), "error(seen,wrong_type)"),
    ],
)
def test_to_asp_validates_handwritten_facts(facts, expected):
    assert " ".join(list_shown_atoms(MODELS["tree"], facts)) == expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ("value(x,0).", 'prediction("y",1)'),
        ("value(x,1200,1).", 'prediction("y",2)'),
        ("value(x,-9).", 'prediction("y",0)'),
        ("missing(x).", 'prediction("y",0)'),
        ("value(x,-1).", "error(x,out_of_range)"),
        ("value(x,121).", "error(x,out_of_range)"),
        ("value(x,42,1).", "error(x,wrong_type)"),
        ("value(x,1,12).", "error(x,wrong_type)"),
    ],
)
def test_to_asp_reports_values_outside_declared_range_or_type(facts, expected):
    feature = Feature("x", "integer", low=0.0, high=120.0, missing_codes=(-9,), declared=True)
    assert list_shown_atoms(build_first_match_model(feature, [Missing("x"), Threshold("x", "<", 8.0)]), facts) == [
        expected
    ]


@pytest.mark.parametrize(("low", "high", "invalid"), [(0.0, None, -1), (None, 9.0, 10)])
def test_to_asp_checks_half_open_ranges(low, high, invalid):
    model = build_first_match_model(Feature("x", low=low, high=high), [Threshold("x", "<", 8.0)])
    assert list_shown_atoms(model, "value(x,3).") == ['prediction("y",0)']
    assert list_shown_atoms(model, f"value(x,{invalid}).") == ["error(x,out_of_range)"]


def test_to_asp_runs_in_the_clingo_executable(tmp_path):
    program = to_asp(MODELS["rule_list_with_exceptions"])
    assert "not ab(" in program
    (tmp_path / "m.lp").write_text(
        program + 'value(age,70). value(chol,1805,1). value(pain,none). value("pain before",none).'
    )
    run = subprocess.run([sys.executable, "-m", "clingo", tmp_path / "m.lp"], capture_output=True, text=True)
    assert 'prediction("health","well")' in run.stdout
