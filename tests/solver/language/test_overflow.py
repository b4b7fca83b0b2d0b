"""Clingo's integers have 32 bits. Grounding must give the exact result or an error."""

import random
from collections import Counter

import pytest

from conjoin.rules import ConjoinError
from conjoin.solver import query
from conjoin.solver.language.compiler import collect_statements
from conjoin.solver.language.grounder import ground_in_process
from conjoin.solver.language.rewrite import Rewriter
from conjoin.solver.language.vocabulary import Vocabulary
from conjoin.solver.problem import Deadline

AMOUNTS = "amount(north, 1500000000; south, 1200000000).\n"


def list_true_atoms(rules):
    return {atom for atom, answer in query(rules + " #show result/1.").items() if answer.verdict == "always"}


@pytest.mark.parametrize(
    "rule",
    [
        "result(S) :- S = #sum { W, I : amount(I, W) }.",
        "result(S) :- S = #sum+ { W, I : amount(I, W) }.",
        "result(S) :- S = #sum { -W, I : amount(I, W) }.",
        "result(1) :- #sum { W, I : amount(I, W) } > 0.",
        "result(S) :- S = #sum { W, I : amount(I, W), picked(I) }. { picked(north; south) }.",
        "result(S) :- S = #sum { K * 600000000, I : amount(I, _) }, K = #count { J : amount(J, _) }.",
        "result(A + B) :- amount(north, A), amount(south, B).",
        "result(-A - B) :- amount(north, A), amount(south, B).",
        "result(X) :- amount(north, A), X = 2 * A.",
        "result(2 ** 31).",
        "result(7 ** 2000000000).",
        "result(X) :- amount(north, X - 1000000000).",
        "result(X) :- amount(north, A), X - 1000000000 = A.",
        "#const big = 100000 * 100000. result(big).",
        "result(1) :- amount(north, A), not amount(south, A * 4).",
    ],
)
def test_overflow_is_an_error_with_its_line(rule):
    with pytest.raises(ConjoinError, match=r"(?s):2:\d+: .*(overflows|must add up).*larger units"):
        list_true_atoms(AMOUNTS + rule)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("result(S) :- amount(I, _), S = #sum { W : amount(I, W) }.", [1500000000, 1200000000]),
        ("result(S) :- S = #sum { W, I : amount(I, W), not skip(I) }. skip(north).", [1200000000]),
        ("result(S) :- S = #sum { W / K, I : amount(I, W) }, K = 1000.", [2700000]),
        ("result(S) :- S = #max { W : amount(_, W) }.", [1500000000]),
        ("result(X) :- amount(north, 2 * X + 2).", [749999999]),
        ("result(X) :- amount(south, A), X + 1 = A.", [1199999999]),
        ("result(X) :- X + 1 = #count { I : amount(I, _) }.", [1]),
        ("result(1) :- amount(north, A), amount(south, B), A + B > 2600000000.", [1]),
        ("result((1..2) * 3; 2 ** 30; 2 ** -1; (-1) ** 99; 7 / 2).", [3, 6, 2**30, 0, -1, 3]),
    ],
)
def test_results_within_range_are_exact(rule, expected):
    assert list_true_atoms(AMOUNTS + rule) == {f"result({number})" for number in expected}


def generate_expression(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(["X", "Y", "k", "(-X)", "|Y|", "2", "3", "40000"])
    operator = rng.choice(["+", "-", "*", "*", "**", "&", "^"])
    return f"({generate_expression(rng, depth - 1)} {operator} {generate_expression(rng, depth - 1)})"


def ground_rules(rules, use_guards):
    rewriter = Rewriter(Vocabulary({}), collect_statements(rules), Deadline(None), False, use_guards)
    return ground_in_process(rewriter.text)


def test_guarded_grounding_either_fails_or_equals_exact_grounding():
    rng = random.Random(0)
    outcomes = Counter()
    for _ in range(300):
        x, y, k = (rng.choice([-1, 1]) * (2 ** rng.choice([1, 4, 10, 15, 16, 30]) + rng.randint(-1, 1)) for _ in "xyk")
        rules = f"#const k = {k}. pair({x}, {y}). result({generate_expression(rng, 2)}) :- pair(X, Y)."
        guarded = ground_rules(rules, use_guards=True)
        exact = ground_rules(rules, use_guards=False)
        assert guarded.failure or guarded == exact, rules
        outcomes[bool(guarded.failure), bool(exact.failure)] += 1
    assert outcomes[False, False] > 50
    assert outcomes[True, True] > 50


def test_arithmetic_on_small_values_needs_no_callback():
    answers = query("n(1..3). result(X*Y + 1) :- n(X), n(Y), n(X + 1). #show result/1.")
    assert set(answers) == {f"result({number})" for number in (2, 3, 4, 5, 7)}
    assert "@" not in answers.program
