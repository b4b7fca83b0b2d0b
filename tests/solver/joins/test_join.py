"""`join` against a nested loop over every cell, and against z3."""

import itertools
import json
import random

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from conjoin.rules import (
    AllOf,
    ConjoinError,
    Feature,
    Inequality,
    Linear,
    Member,
    Model,
    Slope,
    Threshold,
    Tree,
)
from conjoin.rules.analysis.domains import RegionMerger, simplify_conditions
from conjoin.rules.analysis.paths import list_alternatives, list_scored_regions
from conjoin.rules.model_file import decode_model, encode_model
from conjoin.solver import join
from conjoin.solver.engines.asp.session import Session
from conjoin.solver.joins.relaxation import Relaxation
from conjoin.solver.problem import Deadline, Problem
from conjoin.solver.witnesses.simplification import decode_point
from tests.support import reference
from tests.support.conformance_models import MODELS, list_probe_samples
from tests.support.environment import ROUNDS
from tests.support.join_models import make_interval_model, make_tree_model
from tests.support.random_models import BOX_KINDS, LINEAR_KINDS, generate_model, list_grid_samples
from tests.support.reference import Reference
from tests.support.smt import Smt


def list_tuples(joined):
    """Return the alternative indices of each tuple of `joined`."""
    indices = np.frombuffer(joined.tuples.positions, "<i4").reshape(-1, len(joined.targets))
    return [tuple(row) for row in indices.tolist()]


def join_by_nested_loop(joined, is_satisfiable):
    """Return the tuples of `joined` whose combined region `is_satisfiable`, by testing every combination."""
    relations = [list_alternatives(joined.values, decision) for decision in joined.decisions]
    tuples = []
    for indices in itertools.product(*(np.flatnonzero(relation.classes >= 0) for relation in relations)):
        regions = [relation.regions[index] for relation, index in zip(relations, indices, strict=True)]
        if is_satisfiable(AllOf(sum(regions, ()))):
            tuples.append(indices)
    return tuples


def rename_target(model, name):
    target = replace(model.decision.target, name=name)
    return Model(model.features, model.values, (replace(model.decision, target=target),))


@pytest.mark.parametrize("engine", ["clingo", "descent"])
def test_join_matches_nested_loop_over_all_cells(engine):
    samples = list_grid_samples()
    for seed in range(20 * ROUNDS):
        rng = random.Random(seed)
        kinds = [rng.choice(("tree", "tree", *BOX_KINDS)) for _ in range(3 if seed % 7 == 0 else 2)]
        sources = [generate_model(10 * seed + index, kind, f"y{index}") for index, kind in enumerate(kinds)]
        joined = join(*sources, engine=engine)
        cells = [Reference(joined.values, sample) for sample in samples]
        assert list_tuples(joined) == join_by_nested_loop(
            joined, lambda region, cells=cells: any(cell.evaluate_condition(region) for cell in cells)
        )
        rules = list(joined.rules())
        for cell, sample in zip(cells[::7], samples[::7], strict=True):
            expected = tuple(reference.predict(source, sample) for source in sources)
            fired = [
                tuple(rule.predictions.values()) for rule in rules if cell.evaluate_condition(AllOf(rule.conditions))
            ]
            assert fired == ([] if None in expected else [expected])


def has_float_witness(model, conditions):
    """Return whether the reference confirms a witness of `conditions`. At a tie, only rounding may allow one."""
    outcome = Session(Problem(model.features, model.values, conditions), Deadline(60)).solve_goals(
        conditions, Deadline(60)
    )
    if outcome.point is None:
        return False
    return Reference(model.values, decode_point(model.features, outcome.point)).evaluate_condition(AllOf(conditions))


def test_linear_join_matches_z3_and_has_no_implied_inequality():
    for seed in range(12 * ROUNDS):
        rng = random.Random(seed)
        kinds = rng.choice(LINEAR_KINDS), rng.choice(("tree", "linear"))
        sources = [generate_model(2 * seed + index, kind, f"y{index}") for index, kind in enumerate(kinds)]
        joined = join(*sources, engine="clingo")
        assert list_tuples(joined) == list_tuples(join(*sources, engine="descent"))
        smt = Smt(joined.features, joined.values)
        expected = join_by_nested_loop(
            joined, lambda region, smt=smt: smt.is_satisfiable(smt.evaluate_condition(region))
        )
        assert set(expected) <= set(list_tuples(joined)), seed
        regions = [
            list_scored_regions(decision, list_alternatives(joined.values, decision).source)
            for decision in joined.decisions
        ]
        for indices in set(list_tuples(joined)) - set(expected):
            assert has_float_witness(joined, (*regions[0][indices[0]], *regions[1][indices[1]])), seed
        for rule in joined.rules():
            for index, condition in enumerate(rule.conditions):
                if isinstance(condition, Inequality) and not any(isinstance(other, AllOf) for other in rule.conditions):
                    violated = (*rule.conditions[:index], ~condition, *rule.conditions[index + 1 :])
                    assert smt.is_satisfiable(*map(smt.evaluate_condition, violated)) or has_float_witness(
                        joined, violated
                    ), seed


def test_relaxation_refutes_only_what_z3_refutes():
    refuted_count = 0
    for seed in range(12 * ROUNDS):
        joined = join(
            *(generate_model(2 * seed + index, "linear", f"y{index}") for index in range(2)),
            generate_model(seed, "tree"),
        )
        smt, rng = Smt(joined.features, joined.values), random.Random(seed)
        relaxation = Relaxation({feature.name: feature for feature in joined.features})
        regions = [list(list_alternatives(joined.values, decision).regions) for decision in joined.decisions]
        for _ in range(10):
            conditions = [
                rng.choice((condition, condition, ~condition))
                for choices in regions
                for condition in rng.choice(choices)
            ]
            if relaxation.is_infeasible(conditions):
                refuted_count += 1
                assert not smt.is_satisfiable(*map(smt.evaluate_condition, conditions)), seed
    assert refuted_count > 10


@pytest.mark.parametrize("name", sorted(set(MODELS) - {"formula"}))
def test_saved_join_predicts_as_its_sources(name):
    first, second = rename_target(MODELS["tree"], "first"), rename_target(MODELS[name], "second")
    joined = decode_model(encode_model(join(first, second)), "joined")
    rows = pd.DataFrame(list_probe_samples(), index=range(1000, 1400))
    predicted = joined.predict(rows)
    assert predicted.index.equals(rows.index)
    assert predicted.to_dict("list") == {"first": first.predict(rows).tolist(), "second": second.predict(rows).tolist()}
    assert not joined.tuples.undecided


def test_join_finds_all_tuples_of_large_trees():
    assert len(join(make_interval_model("a", "x", 400), make_interval_model("b", "z", 400)).rules()) == 160_000
    for engine in ("clingo", "descent"):
        assert list_tuples(
            join(make_interval_model("a", "x", 300), make_interval_model("b", "x", 300), engine=engine)
        ) == [(index, index) for index in range(300)]


def test_descent_decodes_keys_beyond_32_bits():
    models = [make_interval_model(f"y{index}", "x", 300) for index in range(4)]
    assert list_tuples(join(*models)) == [(index,) * 4 for index in range(300)]


def make_membership_model(target, feature, labels):
    tree = Tree((Member(feature.name, labels),), (~0,), (~1,), ((1.0, 0.0), (0.0, 1.0)))
    return make_tree_model(target, feature, tree)


@pytest.mark.parametrize("code", [60, 61, 62, 70, 122, 123])
def test_descent_is_exact_for_categories_in_any_word_of_the_bit_set(monkeypatch, code):
    monkeypatch.delattr("conjoin.solver.joins.verification.TupleVerifier.verify_tuples")
    zone = Feature("zone", "category", tuple(range(130)))
    models = make_membership_model("a", zone, (code,)), make_membership_model("b", zone, (code, 99))
    assert list_tuples(join(*models, engine="descent")) == [(0, 0), (1, 0), (1, 1)]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (make_interval_model("a", "x", 2), "Two of the models predict 'a'. Use integrate"),
        (make_interval_model("b", "X", 2), "a has a feature 'x' and b has 'X'.*data dictionary"),
        ("model.json", "Expected a Conjoin model"),
    ],
)
def test_join_rejects_incompatible_models(other, message):
    with pytest.raises(ConjoinError, match=message):
        join(make_interval_model("a", "x", 2), other)


def test_join_command_prints_tuples_and_class_combinations(conjoin, tmp_path):
    make_interval_model("a", "x", 2).save(tmp_path / "a.json")
    make_interval_model("b", "x", 4).save(tmp_path / "b.json")
    arguments = "join", tmp_path / "a.json", tmp_path / "b.json", "-o", tmp_path / "both.json"
    lines = [line.split() for line in conjoin(*arguments).out.splitlines()]
    assert ["0", "<", "x", "<=", "1", "1", "1"] in lines
    result = json.loads(conjoin(*arguments, "--json").out)
    assert result["combinations"] == [
        {"labels": [0, 0], "tuples": 1},
        {"labels": [1, 0], "tuples": 1},
        {"labels": [1, 1], "tuples": 2},
    ]


@pytest.mark.filterwarnings("error")
def test_relaxation_accepts_subnormal_bound():
    relaxation = Relaxation({"x": Feature("x", optional=True), "y": Feature("y")})
    total = Linear((Slope("x", 1.0, 0.0), Slope("y", 1.0)))
    limits = [Threshold("x", ">", 0.0, True), Threshold("y", ">=", 0.0)]
    assert not relaxation.is_infeasible([*limits, Inequality(total, ">", 1.0), Inequality(total, "<", 2.0)])
    assert relaxation.is_infeasible([*limits, Inequality(total, ">", 2.0), Inequality(total, "<", 1.0)])


def test_region_merger_matches_simplify_conditions():
    merged_count = 0
    for seed in range(10 * ROUNDS):
        joined = join(*(generate_model(2 * seed + index, "tree", f"y{index}") for index in range(2)))
        features = {feature.name: feature for feature in joined.features}
        regions = [list_alternatives(joined.values, decision).regions for decision in joined.decisions]
        merger = RegionMerger(features, regions)
        for first, second in joined.tuples.get_index_matrix(2).tolist():
            if (conditions := merger([first, second])) is not None:
                merged_count += 1
                assert conditions == simplify_conditions(features, [*regions[0][first], *regions[1][second]]), seed
    assert merged_count > 20
