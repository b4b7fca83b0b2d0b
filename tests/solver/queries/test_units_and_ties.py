"""Metamorphic tests: verdicts are independent of units, origins and column order, and match `predict` at ties."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from conjoin.formats import from_estimator
from conjoin.rules import AllOf, Cut, Decision, Feature, Inequality, Largest, Linear, Model, Ref, Slope, Threshold
from conjoin.rules.builder import add_link
from conjoin.solver import check, counterfactual, diff, explain, find, join, query
from conjoin.solver.engines.asp.session import Session
from conjoin.solver.joins.join import count_class_combinations
from conjoin.solver.problem import Deadline, Problem
from conjoin.solver.witnesses.simplification import decode_point
from tests.support.environment import ROUNDS
from tests.support.reference import Reference
from tests.support.smt import Smt

OPERATORS = ("<", "<=", ">", ">=")
NAMES = ("a", "b", "c")


def build_form(weights, offset=0.0):
    return Linear(tuple(Slope(name, float(weight)) for name, weight in weights.items()), float(offset))


def build_model(features, forms, bound=0.0, inclusive=False, target="y"):
    """Return a binary model for one form, and a model with a class per form for several."""
    values = {f"{target} score {index}": form for index, form in enumerate(forms)}
    scores = tuple(map(Ref, values))
    probabilities = add_link(values, scores)
    choice = Largest(scores) if len(forms) > 1 else Cut(scores[0], bound, inclusive)
    classes = Feature(target, "category", tuple(range(max(len(forms), 2))))
    return Model(tuple(features), values, (Decision(classes, choice, probabilities),))


def solve_conditions(features, conditions):
    """Return the verdict for the conjunction of `conditions`, after checking its witness with the reference."""
    outcome = Session(Problem(tuple(features), {}, tuple(conditions)), Deadline(60)).solve_goals(
        conditions, Deadline(60)
    )
    if outcome.verdict == "found":
        assert Reference({}, decode_point(features, outcome.point)).evaluate_condition(AllOf(tuple(conditions)))
    return outcome.verdict


def generate_conditions(seed, kinds, scales, shifts):
    """Return the same random tie-free system for each `seed`, in the variables `scale * x + shift`."""
    rng = random.Random(seed)
    conditions = []
    for _ in range(rng.randint(1, 5)):
        weights = {name: rng.uniform(-1, 1) / scales[name] for name in NAMES}
        offset = rng.uniform(-2, 2) - sum(weight * shifts[name] for name, weight in weights.items())
        conditions.append(Inequality(build_form(weights, offset), rng.choice(OPERATORS)))
    for name in NAMES:
        low = rng.randint(-3, 2)
        high = low + rng.choice((1e-7, 1, 4, 1e9) if kinds[name] == "real" else (0, 1, 4, 1e3))
        for operator, bound in ((">", low), ("<", high)) if kinds[name] == "real" else ((">=", low), ("<=", high)):
            if rng.random() < 0.8:
                conditions.append(Threshold(name, operator, float(bound * scales[name] + shifts[name])))
    return conditions


def test_verdict_is_invariant_and_matches_z3():
    # Seed 3486 scales a feature so that the hint for HiGHS would have an entry of 5e13, which crashes its presolve.
    for seed in (3486, *range(40 * ROUNDS)):
        rng = random.Random(-seed)
        kinds = {name: rng.choice(("real", "real", "integer")) for name in NAMES}
        features = [Feature(name, kind) for name, kind in kinds.items()]
        ones = dict.fromkeys(NAMES, 1.0)
        zeros = dict.fromkeys(NAMES, 0.0)
        conditions = generate_conditions(seed, kinds, ones, zeros)
        smt = Smt(features, {})
        expected = "found" if smt.is_satisfiable(smt.evaluate_condition(AllOf(tuple(conditions)))) else "none"
        scales = {name: 10.0 ** rng.randint(-12, 16) if kind == "real" else 1.0 for name, kind in kinds.items()}
        shifts = {name: scale * rng.choice((0, 1000, -(10**6))) for name, scale in scales.items()}
        slack = Inequality(build_form({"a": 1e-9, "unused": 1e9}), "<=", 1e12)
        assert solve_conditions(features, conditions) == expected, seed
        assert solve_conditions(features, generate_conditions(seed, kinds, scales, zeros)) == expected, seed
        assert solve_conditions(features, generate_conditions(seed, kinds, scales, shifts)) == expected, seed
        assert solve_conditions([*features, Feature("unused")], [*conditions, slack]) == expected, seed
        assert solve_conditions(features[::-1], conditions[::-1]) == expected, seed


def test_region_that_contains_a_row_is_not_empty():
    for seed in range(40 * ROUNDS):
        rng = random.Random(seed)
        scales = {name: 10.0 ** rng.randint(-12, 16) for name in NAMES}
        features = [Feature(name, "integer" if scales[name] > 1 and rng.random() < 0.6 else "real") for name in NAMES]
        row = {feature.name: rng.uniform(-4, 4) * scales[feature.name] for feature in features}
        row |= {feature.name: float(round(row[feature.name])) for feature in features if feature.is_integer}
        conditions = []
        for name, value in row.items():
            width = scales[name] * rng.choice((0, 0, 1e-15, 1e-9, 1, 1e6))
            conditions += [Threshold(name, ">=", value - width), Threshold(name, "<=", value + width)]
        for index in range(rng.randint(1, 4)):
            form = build_form({name: rng.uniform(-1, 1) / scale for name, scale in scales.items()}, rng.random())
            # The row lies exactly on the first half-space.
            margin = rng.choice((1e-10, 1e-3, 1)) if index else 0.0
            value = Reference({"form": form}, row).number(Ref("form"))
            conditions.append(Inequality(form, "<=", value + margin))
        assert solve_conditions(features, conditions) == "found", seed


def generate_decimal_model(rng, features, target="y"):
    def generate_form():
        return build_form({name: rng.choice((1, 2, 3, 4, 6, 7, -1, -3)) / 10 for name in rng.sample(NAMES, 3)})

    forms = [generate_form() for _ in range(rng.choice((1, 1, 3)))]
    return build_model(features, forms, rng.randint(1, 9) / 10, rng.random() < 0.5, target)


@pytest.mark.parametrize("question", ["find", "query", "diff", "join", "check", "explain", "counterfactual", "regions"])
def test_decimal_weights_match_predict_at_ties(question):
    for seed in range((3 if question == "join" else 8) * ROUNDS):
        rng = random.Random(seed)
        highs = {name: rng.randint(1, 3) for name in NAMES}
        features = [Feature(name, "integer", low=0, high=high) for name, high in highs.items()]
        rows = pd.DataFrame(itertools.product(*(range(high + 1) for high in highs.values())), columns=NAMES)
        model = generate_decimal_model(rng, features)
        labels = np.asarray(model.predict(rows))
        index = rng.randrange(len(rows))
        row = rows.iloc[index].to_dict()
        if question == "find":
            for label, a, b in itertools.product(model.classes, range(highs["a"] + 1), range(highs["b"] + 1)):
                exists = label in labels[(rows.a == a) & (rows.b == b)]
                assert find(model, label, {"a": a, "b": b}).verdict == ("found" if exists else "none"), seed
        elif question == "query":
            rules = " ".join(f"q{total} :- m(1), a + b + c = {total}." for total in range(4))
            answers = query(rules, models={"m": model})
            for total in range(4):
                expected = "sometimes" if 1 in labels[rows.sum(axis=1) == total] else "never"
                assert answers[f"q{total}"].verdict == expected, seed
        elif question in ("diff", "join"):
            # In exact arithmetic this is the same model.
            forms = [Linear(value.terms[::-1]) for value in model.values.values() if isinstance(value, Linear)]
            choice = model.decision.choice
            cut = (choice.bound, choice.inclusive) if isinstance(choice, Cut) else ()
            other = build_model(features, forms, *cut, target="y" if question == "diff" else "z")
            other_labels = np.asarray(other.predict(rows))
            if question == "diff":
                assert diff(model, other).verdict == ("found" if (labels != other_labels).any() else "none"), seed
            else:
                for engine in ("clingo", "descent"):
                    combinations = count_class_combinations(join(model, other, engine=engine))
                    assert set(combinations) == set(zip(labels, other_labels, strict=True)), seed
        elif question == "regions":
            regions = [AllOf(rule.conditions) for rule in query("hit :- m(1).", {"m": model})["hit"].regions()]
            is_covered = [
                any(map(Reference({}, sample).evaluate_condition, regions)) for sample in rows.to_dict("records")
            ]
            assert is_covered == (labels == 1).tolist(), seed
        elif question == "check":
            changes = (rows.assign(label=labels).groupby(["b", "c"]).label.nunique() > 1).any()
            assert check(model, ignores="a").verdict == ("found" if changes else "none"), seed
        elif question == "explain":
            explanation = explain(model, row)
            truths = [
                [Reference({}, case).evaluate_condition(part) for part in explanation.reason]
                for case in rows.to_dict("records")
            ]
            failures = ~np.array(truths, bool).reshape(len(rows), -1)[labels != labels[index]]
            assert failures.any(axis=1).all() and explanation.minimal, seed
            assert failures[failures.sum(axis=1) == 1].any(axis=0).all(), seed
        else:
            distances = (rows - rows.iloc[index]).abs().sum(axis=1)[labels != labels[index]]
            result = counterfactual(model, row, scale=dict.fromkeys(NAMES, 1))
            if len(distances):
                assert result.optimal and result.distance == distances.min(), seed
            else:
                assert result.verdict == "none", seed


@pytest.mark.parametrize(
    ("a_high", "b_high", "operator", "bound", "expected"),
    [(0.1, 0.2, ">", 0.3, "found"), (0.1, 0.7, ">=", 0.8, "none"), (0.5, 0.25, ">", 0.75, "none")],
)
def test_corner_of_real_intervals_follows_predict(a_high, b_high, operator, bound, expected):
    features = [Feature("a", high=a_high), Feature("b", high=b_high)]
    assert solve_conditions(features, [Inequality(build_form({"a": 1, "b": 1}), operator, bound)]) == expected


def test_tie_on_one_real_feature_matches_scoring_the_nearby_floats():
    for seed in range(20 * ROUNDS):
        rng = random.Random(seed)
        crossing = rng.randint(1, 20) / 3
        conditions = []
        for operators in (("<", "<="), (">", ">="), OPERATORS):
            weight = rng.randint(1, 9) * 0.3
            conditions.append(
                Inequality(build_form({"a": weight}, 0.1), rng.choice(operators), weight * crossing + 0.1)
            )
        cases = ({"a": value} for value in crossing + np.arange(-64, 65) * np.spacing(crossing) / 2)
        exists = any(Reference({}, case).evaluate_condition(AllOf(tuple(conditions))) for case in cases)
        assert solve_conditions([Feature("a")], conditions) == ("found" if exists else "none"), seed


@pytest.mark.parametrize(("lower_offset", "expected"), [(1.0, "none"), (64.0, "found")])
def test_tie_at_zero_follows_predict(lower_offset, expected):
    """A tiny negative value changes the sum with 1, and is absorbed by the sum with 64."""
    upper = Inequality(build_form({"a": 0.75}, 1.0), "<", 1.0)
    lower = Inequality(build_form({"a": 1.5}, lower_offset), ">=", lower_offset)
    assert solve_conditions([Feature("a")], [upper, lower]) == expected


def test_tie_among_many_items_follows_predict():
    features = [Feature(f"x{index}", "integer", low=0, high=1) for index in range(40)]
    weights = {feature.name: (1 + index % 4) / 10 for index, feature in enumerate(features)}
    decimal_form = build_form(weights)
    integer_form = build_form({name: round(10 * weight) for name, weight in weights.items()})
    # 0.1 + 0.2 exceeds 0.3 in floating point.
    conditions = [Inequality(decimal_form, ">", 0.3), Inequality(integer_form, "<=", 3)]
    assert solve_conditions(features, conditions) == "found"


def test_tie_that_is_too_large_to_enumerate_is_not_refuted():
    """Few of the 2 ** 40 samples pass, and only because the order of addition changes the rounding."""
    features = [Feature(f"x{index}", "integer", low=0, high=1) for index in range(40)]
    rng = random.Random(0)
    for _ in range(3 * ROUNDS):
        weights = {feature.name: rng.randint(1, 999) / 10 for feature in features}
        forms = {"forward": build_form(weights), "backward": build_form(dict(reversed(weights.items())))}
        samples = ({feature.name: rng.randint(0, 1) for feature in features} for _ in range(500))
        scores = [[Reference(forms, sample).number(Ref(name)) for name in forms] for sample in samples]
        forward, backward = max(scores, key=lambda pair: pair[0] - pair[1])
        assert forward > backward
        conditions = [Inequality(forms["forward"], ">=", forward), Inequality(forms["backward"], "<=", backward)]
        assert solve_conditions(features, conditions) != "none"


@pytest.mark.parametrize(("limit", "has_witness"), [(1e17, True), (None, True), (1e12, False)])
def test_terms_that_cancel_to_rounding_noise_are_not_refuted(limit, has_witness):
    """At a = -b = 1e17, c = 2 is absorbed by one order of addition only."""
    features = [Feature(name, low=limit and -limit, high=limit) for name in NAMES]
    first = Inequality(build_form({"a": 1, "b": 1, "c": 1}), ">", 1.0)
    second = Inequality(build_form({"a": 1, "c": 1, "b": 1}), "<", 0.5)
    assert Reference({}, {"a": 1e17, "b": -1e17, "c": 2.0}).evaluate_condition(AllOf((first, second)))
    assert (solve_conditions(features, [first, second]) != "none") == has_witness


def test_structural_ties_are_proved():
    features = [Feature(name) for name in NAMES]
    weights = {"a": 0.1, "b": -0.7, "c": 0.0}
    form = build_form(weights, 0.3)
    negated_form = build_form({name: -weight for name, weight in weights.items()}, -0.3)
    assert solve_conditions(features, [Inequality(form, ">"), Inequality(form, "<=")]) == "none"
    assert solve_conditions(features, [Inequality(form, ">"), Inequality(negated_form, ">=")]) == "none"
    cycle = [build_form({first: 1, second: -1}) for first, second in ("ab", "bc", "ca")]
    assert solve_conditions(features, [Inequality(difference, "<") for difference in cycle]) == "none"
    other_forms = [build_form({"a": 0.3, "b": 0.2, "c": 0.0}), build_form({"a": 0.9, "b": 0.1, "c": 0.0})]
    for forms in ([form], [form, *other_forms]):
        model = build_model(features, forms)
        assert diff(model, model).verdict == "none"
        assert check(model, ignores="c").verdict == "none"
    model = build_model(features, [form])
    assert check(model, increasing="a").verdict == "none"
    assert query("odd :- m(0), probability(m, 1) > 0.9.", {"m": model})["odd"].verdict == "never"


def test_join_of_multiclass_model_follows_predict_and_not_the_printed_difference():
    """0.1 + 0.2 + 0.3 exceeds 0.3 + 0.2 + 0.1, although the differences of their terms add up to 0."""
    features = [Feature(name, "integer", low=1, high=1) for name in NAMES]
    row = dict.fromkeys(NAMES, 1)
    other = build_model(features, [build_form(row)], target="z")
    for first, second in [((0.1, 0.1, 0.4), (0.3, 0.2, 0.1)), ((0.1, 0.2, 0.3), (0.3, 0.2, 0.1))]:
        for weights in ((first, second), (second, first)):
            model = build_model(
                features, [build_form(dict(zip(NAMES, class_weights, strict=True))) for class_weights in weights]
            )
            for engine in ("clingo", "descent"):
                assert set(count_class_combinations(join(model, other, engine=engine))) == {(model.predict(row)[0], 1)}


def test_small_weight_on_an_open_interval_keeps_cases():
    model = build_model([Feature("a"), Feature("b")], [build_form({"a": 1, "b": 1e-10})])
    assert find(model, 1, given=":- b <= 2. :- b >= 3.").verdict == "found"


@pytest.mark.parametrize(
    ("scale", "kind", "with_data"),
    [(1e-12, float, True), (1e-12, float, False), (1e9, int, True), (4e12, int, False), (1e16, int, True)],
)
def test_logistic_regression_in_any_unit(scale, kind, with_data):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"assets": (rng.uniform(1, 5, 200) * scale).astype(kind), "growth": rng.normal(size=200)})
    labels = (rows.assets / scale + rows.growth / 2 + rng.normal(size=200) > 3).astype(int)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, labels)
    model = from_estimator(pipeline, data=rows if with_data else None)
    row = {"assets": kind(scale), "growth": 0.0}
    slope = pipeline[1].coef_[0, 0] / pipeline[0].scale_[0]
    expected_change = -pipeline.decision_function(pd.DataFrame([row]))[0] / slope
    result = counterfactual(model, row, freeze=["growth"])
    assert result.optimal
    assert (result.example["assets"] - row["assets"]) / expected_change == pytest.approx(1, rel=1e-3)
    assert find(model, 1, {"growth": (-0.1, 0.1)}).verdict == "found"
    assert find(model, 1, {"growth": (-0.1, 0.1), "assets": (0, 1.5 * scale)}).verdict == "none"
    assert check(model, ignores="assets").verdict == "found"
    assert check(model, increasing="assets").verdict == "none"
    assert "assets" in [condition.feature for condition in explain(model, row).reason]
