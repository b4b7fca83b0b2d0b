"""Models with difficult semantics, and rows that probe them. Every back end must agree with the reference here."""

import datetime
import itertools
import math
import random

import numpy as np

from conjoin.rules import (
    AllOf,
    Clause,
    Cut,
    Decision,
    Feature,
    Function,
    Inequality,
    Largest,
    Linear,
    Member,
    Missing,
    Model,
    Points,
    Ref,
    RuleSet,
    Same,
    Score,
    Slope,
    Sum,
    Threshold,
    Tree,
)
from conjoin.rules.builder import add_link, make_column_refs

FEATURES = (
    Feature("age", "integer", low=0, high=120),
    Feature("chol", optional=True),
    Feature("pain", "category", ("none", "mild", 'it\'s "bad"'), optional=True),
    Feature("pain before", "ordered", ("none", "mild")),
    Feature("seen", "date"),
)
HEALTH = Feature("health", "category", ("well", "ill"))
GRADE = Feature("grade", "category", (1, 2, 3))
RISK = Linear(
    (Slope("age", 0.04), Slope("chol", 0.01, blank=2.3), Points("pain", (("none", -1.1), ("mild", 0.2)), 0.9, 0.05)),
    -4.6,
)


def build_stump(test, yes, no):
    return Tree((test,), (~0,), (~1,), (yes, no))


def build_model(values, *decision, **options):
    return Model(FEATURES, values, (Decision(*decision, **options),))


def build_tree():
    tests = (
        Threshold("chol", "<", 240.0, blank=True),
        Member("pain", ("none",), negated=True),
        Threshold("seen", ">=", 19723.0),
        Missing("pain"),
    )
    leaves = ((0.2, 0.8), (0.9, 0.1), (0.5, 0.5), (0.3, 0.7), (0.6, 0.4))
    counts = ((2, 8), (9, 1), (5, 5), (3, 7), (6, 4))
    value = Tree(tests, (1, ~0, ~2, ~3), (2, ~1, 3, ~4), leaves, counts)
    return build_model({"tree": value}, HEALTH, Largest(make_column_refs("tree", 2)), make_column_refs("tree", 2))


def build_linear_over_blanks_and_categories():
    values = {"risk": RISK}
    return build_model(values, HEALTH, Cut(Ref("risk")), add_link(values, [Ref("risk")]))


def build_other_threshold():
    values = {"risk": RISK}
    probabilities = add_link(values, [Ref("risk")])
    return build_model(values, HEALTH, Cut(probabilities[1], 0.2, inclusive=True), probabilities, threshold=0.2)


def build_forest_averaged_with_logistic():
    values = {
        "first": build_stump(Threshold("age", "<=", 60.0), (0.7, 0.3), (0.2, 0.8)),
        "second": build_stump(Threshold("chol", ">", 240.0), (0.4, 0.6), (0.9, 0.1)),
        "third": build_stump(Member("pain", ("mild",), blank=True), (0.5, 0.5), (0.6, 0.4)),
        "risk": RISK,
    }
    for k, logistic in enumerate(add_link(values, [Ref("risk")])):
        values[f"forest {k}"] = Sum(tuple(Ref(name, k) for name in ("first", "second", "third")), divisor=3)
        values[f"mean {k}"] = Sum((Ref(f"forest {k}"), logistic), (0.6, 0.4))
    means = (Ref("mean 0"), Ref("mean 1"))
    return build_model(values, HEALTH, Largest(means), means)


def build_one_against_one():
    forms = {
        (0, 1): Linear((Slope("age", -1.0),), 60.0),
        (0, 2): Linear((Slope("chol", 1.0, 0.0),), -240.0),
        (1, 2): RISK,
    }
    vote = [tuple(float(k == winner) for k in range(3)) for winner in range(3)]
    pairwise_votes = {
        f"{a} v {b}": build_stump(Inequality(form, ">"), vote[a], vote[b]) for (a, b), form in forms.items()
    }
    totals = {f"votes {k}": Sum(tuple(Ref(name, k) for name in pairwise_votes)) for k in range(3)}
    return build_model(pairwise_votes | totals, GRADE, Largest(tuple(map(Ref, totals))))


def build_rule_list_with_exceptions():
    frail = RuleSet(
        (Clause((Threshold("age", ">", 90.0),), (1.0,)), Clause((Missing("chol"),), (1.0,)), Clause((), (0.0,)))
    )
    unchanged = Same("pain", "pain before", ("none", "mild"))
    exception = Clause((unchanged,), (0.8, 0.2), (Clause((Score(Ref("frail"), ">"),), (0.1, 0.9)),))
    disjunction = AllOf((Member("pain", ("none",)), Threshold("chol", "<=", 240.0)), negated=True)
    clauses = (
        Clause((Threshold("age", ">=", 60.0),), (0.3, 0.7), (exception, Clause((Missing("pain"),), (0.6, 0.4)))),
        Clause((disjunction, Threshold("age", ">", 40.0)), (0.4, 0.6)),
        Clause((), (0.9, 0.1)),
    )
    return build_model(
        {"frail": frail, "rules": RuleSet(clauses)},
        HEALTH,
        Largest(make_column_refs("rules", 2)),
        make_column_refs("rules", 2),
    )


def build_abstaining():
    clauses = (
        Clause((Threshold("chol", "<", 240.0),), (1.0, 0.0)),
        Clause((Threshold("chol", ">", 240.0),), (0.0, 1.0)),
    )
    return build_model({"rules": RuleSet(clauses, ordered=False)}, HEALTH, Largest(make_column_refs("rules", 2)))


def build_abstaining_linear():
    form = Linear((Slope("chol", 1.0), Points("pain", (("none", 0.0), ("mild", 50.0)), other=None)), -240.0)
    return build_model({"risk": form}, HEALTH, Cut(Ref("risk"), inclusive=True))


def build_boosted_in_float32():
    """In float32 the small leaf is lost, so the margin is exactly 0."""
    leaves = ((1.0, -2.0), (1e-8, 0.3), (-1.0, 0.1))
    tests = (Threshold("age", "<", 60.0), Threshold("chol", "<", 240.0), Member("pain", ("none",)))
    values = {
        f"tree {i}": build_stump(tests[i], (round_to_float32(a),), (round_to_float32(b),))
        for i, (a, b) in enumerate(leaves)
    }
    values["margin"] = Sum(tuple(map(Ref, values)), float32=True)
    return build_model(values, HEALTH, Cut(Ref("margin")), add_link(values, [Ref("margin")]))


def round_to_float32(number):
    return float(np.float32(number))


def build_softmax():
    values = {"one": RISK, "two": Linear((Slope("age", -0.03),), 1.7), "three": Sum((), offset=0.1)}
    margins = tuple(map(Ref, values))
    return build_model(values, GRADE, Largest(margins), add_link(values, margins))


def build_formula():
    a = Ref("a")
    b = Ref("b")
    one = Ref("one")
    values = {"a": RISK, "b": Linear((Slope("chol", 0.01),), -2.4), "one": Sum((), offset=1.0)}
    for name, operation, arguments in (
        ("ratio", "quotient", (a, b)),
        ("safe", "coalesce", (Ref("ratio"), one)),
        ("log", "log", (Ref("safe"),)),
        ("small", "min", (a, one, Ref("safe"))),
        ("exp", "exp", (Ref("small"),)),
        ("large", "max", (Ref("exp"), a)),
        ("both", "product", (Ref("large"), a)),
        ("pick", "choose", (a, Ref("log"), Ref("both"))),
    ):
        values[name] = Function(operation, arguments)
    return build_model(values, HEALTH, Cut(Ref("pick"), -0.3))


BUILDERS = (
    build_tree,
    build_linear_over_blanks_and_categories,
    build_other_threshold,
    build_forest_averaged_with_logistic,
    build_one_against_one,
    build_rule_list_with_exceptions,
    build_abstaining,
    build_abstaining_linear,
    build_boosted_in_float32,
    build_softmax,
    build_formula,
)
MODELS = {build.__name__.removeprefix("build_"): build() for build in BUILDERS}


def list_probe_samples(count=400):
    """Return `count` samples on and next to every threshold, with missing values and unseen categories."""
    domains = (
        (18, 40, 41, 59, 60, 61, 90, 91),
        (None, 0.0, 180.5, math.nextafter(240, 0), 240.0, math.nextafter(240, 999), 400.0),
        (None, "none", "mild", 'it\'s "bad"', "unseen"),
        ("none", "mild", "unseen"),
        (datetime.date(2023, 12, 31), datetime.date(2024, 1, 1)),
    )
    names = [feature.name for feature in FEATURES]
    samples = [dict(zip(names, values, strict=True)) for values in itertools.product(*domains)]
    return random.Random(0).sample(samples, count)
