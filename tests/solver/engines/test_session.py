"""`Session` against enumeration of all cells, and against z3."""

import itertools
import random

import pytest

from conjoin.rules import (
    AllOf,
    ConjoinError,
    Feature,
    Function,
    Inequality,
    Linear,
    Member,
    Missing,
    Ref,
    Score,
    Slope,
    Threshold,
)
from conjoin.rules.analysis.merge import merge_models
from conjoin.rules.analysis.paths import build_class_condition
from conjoin.solver.engines.asp.session import Session
from conjoin.solver.problem import Deadline, Problem
from conjoin.solver.witnesses.simplification import decode_point
from tests.support.conformance_models import MODELS, list_probe_samples
from tests.support.environment import ROUNDS
from tests.support.random_models import (
    BOX_KINDS,
    KINDS,
    LINEAR_KINDS,
    generate_condition,
    generate_model,
    list_grid_samples,
)
from tests.support.reference import Reference
from tests.support.smt import Smt


def solve_queries(features, values, queries):
    """Return the verdict for each tuple of goals in `queries`, and check each witness against the reference."""
    session = Session(Problem(features, values, tuple(itertools.chain(*queries))), Deadline(60))
    verdicts = []
    for goals in queries:
        outcome = session.solve_goals(goals, Deadline(20))
        if outcome.verdict == "found":
            assert Reference(values, decode_point(features, outcome.point)).evaluate_condition(AllOf(goals))
        verdicts.append(outcome.verdict)
    return verdicts


def generate_queries(seed, first_kinds, second_kinds):
    rng = random.Random(seed)
    models = [generate_model(2 * seed, rng.choice(first_kinds)), generate_model(2 * seed + 1, rng.choice(second_kinds))]
    features, values, decisions = merge_models(models, ["first", "second"])
    classes = [
        [build_class_condition(decision, index) for index in range(len(decision.classes))] for (decision,) in decisions
    ]
    classes[0].append(AllOf(tuple(~condition for condition in classes[0])))
    linear = first_kinds == LINEAR_KINDS
    return features, values, [(*pair, generate_condition(rng, linear)) for pair in itertools.product(*classes)]


def test_session_verdicts_match_enumeration():
    for seed in range(60 * ROUNDS):
        features, values, queries = generate_queries(seed, BOX_KINDS, BOX_KINDS)
        cells = [Reference(values, case) for case in list_grid_samples()]
        expected = [
            "found" if any(cell.evaluate_condition(AllOf(goals)) for cell in cells) else "none" for goals in queries
        ]
        assert solve_queries(features, values, queries) == expected, seed


def test_session_linear_verdicts_match_z3():
    for seed in range(50 * ROUNDS):
        features, values, queries = generate_queries(seed, LINEAR_KINDS, [kind for kind in KINDS if kind != "extremes"])
        smt = Smt(features, values)
        for goals, verdict in zip(queries, solve_queries(features, values, queries), strict=True):
            # `solve_queries` checks witnesses in floating point, where a tie can admit one that rationals exclude.
            assert verdict == "found" or not smt.is_satisfiable(smt.evaluate_condition(AllOf(goals))), seed
            if verdict == "unknown":
                # Two scores with the same slope round to one number where x is huge. A range excludes that.
                bounds = (~Threshold("x", "<", -1e9), ~Threshold("x", ">", 1e9))
                assert solve_queries(features, values, [(*goals, *bounds)]) != ["unknown"], seed


def test_session_probability_verdicts_match_enumeration():
    # In the first two, a minimum is exactly the margin of a probability of 0.5.
    for seed in (126, 417, *range(30 * ROUNDS)):
        model = generate_model(seed, random.Random(seed).choice(BOX_KINDS))
        cells = [Reference(model.values, case) for case in list_grid_samples()]
        bounds = itertools.product(model.decision.probabilities, ("<", ">="), (0.0, 0.3, 0.5, 0.9, 1.0))
        queries = [(Score(*fields),) for fields in bounds]
        expected = ["found" if any(cell.evaluate_condition(goal) for cell in cells) else "none" for (goal,) in queries]
        assert solve_queries(model.features, model.values, queries) == expected, seed


@pytest.mark.parametrize("name", sorted(set(MODELS) - {"formula"}))
def test_session_finds_only_reference_class_for_fixed_sample(name):
    """Fixing every feature leaves one sample, for which only one class is possible."""
    model = MODELS[name]
    classes = [build_class_condition(model.decision, index) for index in range(len(model.classes))]
    queries, expected = [], []
    for case in list_probe_samples(60):
        reference = Reference(model.values, case)
        if "unseen" in case.values() or case["chol"] not in (None, 0.0, 180.5, 400.0):
            continue
        equalities = []
        for feature in model.features:
            cell = reference.cell(feature.name)
            if cell is None or feature.categorical:
                equalities.append(Missing(feature.name) if cell is None else Member(feature.name, (cell,)))
            else:
                equalities += [Threshold(feature.name, op, float(cell)) for op in ("<=", ">=")]
        queries += [(*equalities, condition) for condition in classes]
        expected += ["found" if reference.evaluate_condition(condition) else "none" for condition in classes]
    assert len(queries) > 20
    assert solve_queries(model.features, model.values, queries) == expected


def test_session_maps_zero_score_to_probability_one_half():
    values = {"score": Linear((Slope("a", 1.0),), -3.0), "p": Function("logistic", (Ref("score"),))}
    queries = [(Threshold("a", "<=", 3), Score(Ref("p"), op, 0.5)) for op in (">=", ">")]
    assert solve_queries((Feature("a", "integer"),), values, queries) == ["found", "none"]


def test_session_rejects_quotient_by_name():
    model = MODELS["formula"]
    with pytest.raises(ConjoinError, match="quotient"):
        solve_queries(model.features, model.values, [(build_class_condition(model.decision, 0),)])


def make_half_plane(a, b, op, bound):
    return Inequality(Linear((Slope("a", a), Slope("b", b))), op, bound)


@pytest.mark.parametrize(
    ("kind", "goals", "verdict"),
    [
        ("real", (make_half_plane(1, 1, "<=", 74), Threshold("a", ">", 74), Threshold("b", ">=", 0)), "none"),
        ("real", (make_half_plane(1, 1, "<=", 74), Threshold("a", ">=", 74), Threshold("b", ">=", 0)), "found"),
        ("real", (make_half_plane(1, 1, ">", 1), make_half_plane(2, 2, "<=", 2)), "none"),
        ("real", (make_half_plane(1, 1, ">", 1), make_half_plane(2, 2, "<", 2.00001)), "found"),
        ("real", (make_half_plane(1, -2, ">=", 0), make_half_plane(1, -2, "<=", 0), Threshold("b", ">", 3)), "found"),
        ("real", (make_half_plane(1e-10, 1, ">", 1), make_half_plane(0, 1, "<", 0)), "found"),
        ("real", (make_half_plane(2, -2, ">", 0.5), make_half_plane(2, -2, "<", 1.5)), "found"),
        ("integer", (make_half_plane(2, -2, ">", 0.5), make_half_plane(2, -2, "<", 1.5)), "none"),
        ("integer", (make_half_plane(1, -1, ">", 0), make_half_plane(1, -1, "<", 1)), "none"),
    ],
)
def test_session_respects_strictness_scale_and_integrality(kind, goals, verdict):
    assert solve_queries((Feature("a", kind), Feature("b", kind)), {}, [goals]) == [verdict]


def test_session_refines_link_bounds_of_mixture():
    model = MODELS["forest_averaged_with_logistic"]
    young = (Threshold("age", "<=", 30), Threshold("chol", "<=", 200))
    # The maximum is 0.6 * (0.3 + 0.1 + 0.4) / 3 + 0.4 * logistic(-0.5) = 0.31102.
    queries = [(*young, Score(Ref("mean 1"), ">", bound)) for bound in (0.3109, 0.3111)]
    assert solve_queries(model.features, model.values, queries) == ["found", "none"]


def test_session_returns_unknown_after_deadline():
    model = MODELS["tree"]
    goal = build_class_condition(model.decision, 0)
    assert (
        Session(Problem(model.features, model.values, (goal,)), Deadline(9)).solve_goals([goal], Deadline(0)).verdict
        == "unknown"
    )
