import random
from functools import cache, partial

import pandas as pd
import pytest

from conjoin.rules import AllOf, Inequality, Linear, Slope, Threshold
from conjoin.rules.analysis.paths import build_class_condition
from conjoin.solver import query
from conjoin.solver.engines.selection import SIZE_LIMITS
from conjoin.solver.queries.relation import as_relation
from tests.support import reference
from tests.support.environment import ROUNDS
from tests.support.random_models import BOX_KINDS, LINEAR_KINDS, generate_model, list_grid_samples
from tests.support.random_programs import format_facts, generate_program, list_answer_sets
from tests.support.reference import Reference
from tests.support.smt import Smt


def build_oracle(program, models):
    solve = cache(partial(list_answer_sets, program))
    return lambda case: solve(
        format_facts(program, case, {name: reference.predict(model, case) for name, model in models.items()})
    )


@pytest.mark.parametrize("choices", [False, True])
def test_query_agrees_with_stock_clingo_on_every_cell(choices):
    cases = list_grid_samples()
    rows = pd.DataFrame(cases)
    for seed in range(14 * ROUNDS):
        rng = random.Random(seed)
        models = {name: generate_model(rng.random(), rng.choice(BOX_KINDS)) for name in "fg"}
        program = generate_program(seed, choices)
        solve_sample = build_oracle(program, models)
        expected = list(map(solve_sample, cases))
        answers = query(program.text, models, data=rows)
        assert answers.excluded.tolist() == [not answer_sets for answer_sets in expected]
        assert {"p0", "p3", "q", 'agree("a")'} <= set(answers)
        for key, answer in answers.items():
            truth_values = {key in answer_set for answer_sets in expected for answer_set in answer_sets}
            assert answer.verdict == (
                "sometimes" if len(truth_values) == 2 else "always" if True in truth_values else "never"
            ), (
                seed,
                key,
            )
            assert answer.rows.tolist() == [
                any(key in answer_set for answer_set in answer_sets) for answer_sets in expected
            ], (seed, key)
            for case, is_true in ((answer.example, True), (answer.counterexample, False)):
                assert (case is not None) == (is_true in truth_values)
                assert case is None or any((key in answer_set) == is_true for answer_set in solve_sample(case)), (
                    seed,
                    key,
                )

        key, row_index = rng.choice(list(answers)), rng.randrange(len(cases))
        assert answers[key].why(cases[row_index]).holds == answers[key].rows[row_index]
        regions = [AllOf(region.conditions) for region in answers[key].regions()]
        values = answers._problem.values
        for case, answer_sets, holds in zip(cases, expected, answers[key].rows, strict=True):
            assert not answer_sets or any(map(Reference(values, case).evaluate_condition, regions)) == holds, (
                seed,
                key,
            )
        if not choices:
            predicted = as_relation(program.text, models).predict(rows)
            assert all(predicted[key].tolist() == answer.rows.tolist() for key, answer in answers.items())


def test_sampling_and_the_compiled_search_agree_with_clingo(monkeypatch):
    monkeypatch.setattr("conjoin.solver.queries.prover._SMALL_SAMPLE_COUNT", 1)
    monkeypatch.setattr("conjoin.solver.queries.prover._MAX_INPUTS_WITHOUT_SLICING", 0)
    for seed in range(14 * ROUNDS):
        rng = random.Random(seed)
        models = {name: generate_model(rng.random(), rng.choice(BOX_KINDS)) for name in "fg"}
        program, results = generate_program(seed, False), []
        for leaf_limit in (10**9, 0):
            monkeypatch.setitem(SIZE_LIMITS, "rule_file_leaves", leaf_limit)
            results.append(query(program.text, models))
        solve_sample = build_oracle(program, models)
        for key, answer in results[1].items():
            assert answer.verdict == results[0][key].verdict, (seed, key)
            for case, is_true in ((answer.example, True), (answer.counterexample, False)):
                assert case is None or [key in answer_set for answer_set in solve_sample(case)] == [is_true], (
                    seed,
                    key,
                )


def test_query_agrees_with_z3_on_linear_rules():
    for seed in range(15 * ROUNDS):
        rng = random.Random(seed)
        model = generate_model(seed, rng.choice(LINEAR_KINDS))
        a, b, c, d = (rng.randint(1, 8) / 4 for _ in range(4))
        op, smt = rng.choice(("<", "<=", ">", ">=")), Smt(model.features, model.values)
        answer = query(f'hit :- m("a"), {a}*x - n/2 {op} {b} - {c}*n, x < {d}.', {"m": model})["hit"]
        form = Linear((Slope("x", a), Slope("n", c - 0.5)))
        condition = AllOf((build_class_condition(model.decision, 0), Inequality(form, op, b), Threshold("x", "<", d)))
        assert answer.verdict == ("sometimes" if smt.is_satisfiable(smt.evaluate_condition(condition)) else "never"), (
            seed
        )
        assert answer.example is None or Reference(model.values, answer.example).evaluate_condition(condition)
        assert not Reference(model.values, answer.counterexample).evaluate_condition(condition)
        region_smt = Smt(
            model.features, {**model.values, **{f"m: {name}": value for name, value in model.values.items()}}
        )
        covered = AllOf(tuple(~AllOf(region.conditions) for region in answer.regions()), negated=True)
        assert not region_smt.is_satisfiable(
            region_smt.evaluate_condition(covered) != region_smt.evaluate_condition(condition)
        ), seed
