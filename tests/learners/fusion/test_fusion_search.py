"""The compiled search and the simplifier, against plain Python."""

from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import pytest

from conjoin.learners.fusion.breeding import breed_programs
from conjoin.learners.fusion.evolution import ALL_OPERATORS, PIECEWISE_LINEAR, EvolutionRun, FitnessEvaluator
from conjoin.learners.fusion.formatting import format_formula, format_formula_inline
from conjoin.learners.fusion.formulas import (
    FormulaEvaluator,
    build_call,
    build_threshold_choice,
    build_weighted_sum,
    collect_inputs,
    count_nodes,
    from_genes,
)
from conjoin.learners.fusion.genes import (
    ABOVE,
    ADD,
    CONSTANT,
    DIVIDE,
    IF,
    INPUT,
    KINDS,
    MAX,
    MAX_PROGRAM_LENGTH,
    MIN,
    MULTIPLY,
)
from conjoin.learners.fusion.inputs import Input
from conjoin.learners.fusion.values import FormulaValueBuilder
from conjoin.rules import Linear, Ref, Slope
from tests.support.reference import Reference

INPUTS = A, B, C = [Input(column) for column in range(3)]


def interpret_program(genes, row, number=float):
    stack = []
    for gene in genes:
        kind, n = gene % KINDS, number(gene // KINDS / 100)
        arity = {INPUT: 0, CONSTANT: 0, ABOVE: 1, IF: 3}.get(kind, 2)
        a, b, c = [*(stack.pop(-count) for count in range(arity, 0, -1)), 0, 0, 0][:3]
        if kind == INPUT:
            actual = row[gene // KINDS]
        elif kind == DIVIDE:
            actual = a / max(b, 1)
        else:
            actual = {
                CONSTANT: n, ABOVE: a > n, ADD: a + n * b, MULTIPLY: a * b, MIN: min(a, b), MAX: max(a, b),
                IF: b if a > n else c,
            }[kind]  # fmt: skip
        stack.append(number(actual))
    (result,) = stack
    return result


def compute_hull_area(scores, positive, max_fpr):
    """The hull's height is the highest of all chords between the curve's points."""
    points = {(Fraction(0), Fraction(0))} | {
        tuple(Fraction(int(np.sum(scores[rows] >= cut)), int(rows.sum())) for rows in (~positive, positive))
        for cut in scores
    }
    points = [(float(x), float(y)) for x, y in sorted(points)]
    chords = [(p, q) for p, q in combinations(points, 2) if p[0] < q[0]]

    def compute_height(x):
        return max(p[1] + (q[1] - p[1]) * (x - p[0]) / (q[0] - p[0]) for p, q in chords if p[0] <= x <= q[0])

    stops = sorted({x for x, _ in points if x < max_fpr} | {max_fpr})
    return sum((b - a) * (compute_height(a) + compute_height(b)) / 2 for a, b in pairwise(stops)) / max_fpr


def breed_random_programs(seed, operators=ALL_OPERATORS, generations=6):
    """Programs that breed at random, and so stay varied."""
    random, programs = np.random.default_rng(seed), np.zeros((0, MAX_PROGRAM_LENGTH), np.int32)
    for _ in range(generations):
        children = np.zeros((25, MAX_PROGRAM_LENGTH), np.int32)
        lengths = np.count_nonzero(programs, axis=1) + 0.0
        breed_programs(random, programs, lengths, np.array(operators, np.int32), 3, children)
        programs = children
    return programs


def get_genes(program):
    return program[program != 0].tolist()


@pytest.mark.parametrize(("rows", "max_fpr"), [(2, 1.0), (31, 1.0), (32, 0.3), (33, 1.0), (70, 0.05), (64, 1.0)])
def test_fitness_matches_hull_area_with_ties(rows, max_fpr):
    random = np.random.default_rng(rows)
    positive = random.permutation(np.arange(rows) % 3 == 0)
    inputs = np.round(random.normal(size=(3, rows)) * 2 + positive) / 2  # Many ties, and zeros of both signs.
    programs = breed_random_programs(rows, generations=2)
    for program, area in zip(
        programs, FitnessEvaluator(inputs, positive, max_fpr).compute_areas(programs), strict=True
    ):
        scores = np.float32([interpret_program(get_genes(program), row, np.float32) for row in inputs.T])
        scores = (scores.view(np.int32) & ~1).view(np.float32)
        assert area == pytest.approx(compute_hull_area(scores, positive, max_fpr), abs=1e-12)


@pytest.mark.parametrize("operators", [ALL_OPERATORS, PIECEWISE_LINEAR])
def test_breed_programs_yields_valid_programs_at_max_length(operators):
    programs = breed_random_programs(0, operators, generations=200)
    assert np.count_nonzero(programs, axis=1).max() == MAX_PROGRAM_LENGTH
    for genes in map(get_genes, programs):
        assert {gene % KINDS for gene in genes} <= {INPUT, CONSTANT, *operators}
        assert np.isfinite(interpret_program(genes, [0.0, 1.0, -10.0]))


def test_evolution_finds_a_product():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(5, 400))
    run = EvolutionRun(FitnessEvaluator(inputs, inputs[1] * inputs[3] > 0), 200, ALL_OPERATORS, random)
    for _ in range(15):
        run.advance_generation()
    assert run.evaluator.compute_areas(run.programs[:1]) == 1.0
    assert len(get_genes(run.programs[0])) == 3
    assert tuple(get_genes(run.programs[0])) in run.collect_subtrees()


@pytest.mark.parametrize("seed", range(4))
def test_program_formula_text_and_values_agree(seed):
    rows = np.random.default_rng(seed).normal(size=(3, 20))
    for genes in map(get_genes, breed_random_programs(seed)):
        formula = from_genes(genes, INPUTS)
        actual = FormulaEvaluator(rows)(formula)
        # Weights are rounded as they are multiplied out, which may move a row across a threshold.
        assert np.isclose(actual, [interpret_program(genes, row) for row in rows.T], rtol=0.05, atol=0.05).mean() >= 0.8

        builder = FormulaValueBuilder({name: Linear((Slope(name, 1.0),)) for name in "abc"})
        ref = builder.add_formula(formula, dict(enumerate(map(Ref, "abc"))))
        cases = [dict(zip("abc", row.tolist(), strict=True)) for row in rows.T]
        assert [Reference(builder.values, case).number(ref) for case in cases] == pytest.approx(actual)

        if "if" not in (text := format_formula_inline(formula, "abc").replace("[", "").replace("]", "")):
            ratio = {"ratio": lambda a, b: a / max(b, 1)}
            assert [eval(text, ratio, case) for case in cases] == pytest.approx(actual)


@pytest.mark.parametrize(
    ("formula", "text"),
    [
        (build_weighted_sum([(1, A), (2, build_weighted_sum([(1, B), (-0.5, A)], 1))]), "2 * [b] + 2"),
        (
            build_call(
                "max",
                build_call("max", A, B),
                build_weighted_sum([(1, A)], -1),
                build_weighted_sum([], 2),
                build_weighted_sum([], 3),
            ),
            "max([a], [b], 3)",
        ),
        (build_call("product", build_weighted_sum([], -1), A), "-[a]"),
        (build_call("product", build_weighted_sum([(1, A), (1, B)]), C), "[c] * ([a] + [b])"),
        (build_call("quotient", A, build_weighted_sum([], 4)), "0.25 * [a]"),
        (build_call("quotient", A, build_weighted_sum([])), "[a]"),
        (build_threshold_choice(A, 0.5, B, B), "[b]"),
        (build_threshold_choice(build_weighted_sum([], 1), 0.5, B, C), "[b]"),
        (
            build_threshold_choice(build_weighted_sum([(1, A), (-1, C)], 1), 0.5, B, C),
            "(if [a] - [c] > -0.5 then [b] else [c])",
        ),
    ],
)
def test_builders_simplify_formulas(formula, text):
    assert format_formula_inline(formula, "abc") == text


def test_format_formula_lists_each_scaling():
    energy, probability_score = Input(0, -7.1, -1.2), Input(1, 0.5, 2.0, epsilon=0.01, upper=1.0)
    formula = build_weighted_sum([(0.5, energy), (-2, build_call("min", energy, probability_score))], 1.5)
    assert (count_nodes(formula), collect_inputs(formula)) == (5, [energy, probability_score])
    assert format_formula("score", formula, ["docking", "net 1"]).splitlines() == [
        "score =",
        "  + 0.5 * [docking]",
        "  - 2 * min([docking], [net 1])",
        "  + 1.5",
        "where each scaled score is kept between -10 and 10, and is 0 if missing:",
        "  [docking] = -(docking + 7.1) / 1.2",
        "  [net 1] = (logit('net 1', 0.01) - 0.5) / 2",
        "  logit(p, e) is log((p + e) / (1 - p + e))",
    ]
