"""Seeded small models over four features, and samples that cover every cell of the grid that their conditions induce.

Numbers are multiples of 1/4, so sums are exact and ties are exact.
"""

import itertools
import random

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
    Feature("x", optional=True),
    Feature("n", "integer", low=0, high=4),
    Feature("colour", "category", ("red", "green", "blue"), optional=True),
    Feature("trim", "category", ("red", "green")),
)
OPS = ("<", "<=", ">", ">=")

BOX_KINDS = ("tree", "rules", "forest", "boosted", "extremes")
"""With these, `list_grid_samples` is exhaustive."""
LINEAR_KINDS = ("linear", "oblique", "blend")
KINDS = BOX_KINDS + LINEAR_KINDS


def list_grid_samples():
    domains = ([None, -0.5, 0, 0.5, 1, 1.5, 2, 2.5], range(5), ["red", "green", "blue", None], ["red", "green"])
    return [dict(zip(("x", "n", "colour", "trim"), values, strict=True)) for values in itertools.product(*domains)]


def generate_condition(rng, linear=False, compound=True):
    result_if_missing = rng.random() < 0.3
    draw = rng.random()
    if linear and rng.random() < 0.4:
        return Inequality(generate_linear_form(rng), rng.choice(OPS), blank=result_if_missing)
    if draw < 0.35:
        return Threshold("x", rng.choice(OPS), float(rng.randrange(3)), result_if_missing)
    if draw < 0.6:
        return Threshold("n", rng.choice(OPS), rng.randrange(9) / 2, result_if_missing)
    if draw < 0.85:
        feature = rng.choice(FEATURES[2:])
        return Member(
            feature.name,
            tuple(rng.sample(feature.categories, rng.randint(1, 2))),
            rng.random() < 0.4,
            result_if_missing,
        )
    if draw < 0.92 or not compound:
        return Missing(rng.choice(("x", "colour")), rng.random() < 0.5)
    if draw < 0.95:
        return Same("colour", "trim", ("red", "green"), rng.random() < 0.5, result_if_missing)
    return AllOf((generate_condition(rng, linear), generate_condition(rng, linear)), rng.random() < 0.5)


def draw_quarter(rng):
    return rng.randint(-8, 8) / 4


def generate_linear_form(rng):
    def draw_missing_value():
        return None if rng.random() < 0.2 else draw_quarter(rng)

    terms = [
        Slope("x", draw_quarter(rng), draw_missing_value()),
        Slope("n", draw_quarter(rng)),
        Points(
            "colour", (("red", draw_quarter(rng)), ("blue", draw_quarter(rng))), draw_quarter(rng), draw_missing_value()
        ),
    ]
    return Linear(tuple(rng.sample(terms, rng.randint(1, 3))), draw_quarter(rng))


def generate_tree(rng, draw_outputs, depth=3, **options):
    tests = []
    yes = []
    no = []
    leaves = []

    def grow_subtree(level):
        if level == depth or rng.random() < 0.15:
            leaves.append(draw_outputs())
            return ~(len(leaves) - 1)
        split = len(tests)
        tests.append(generate_condition(rng, **options))
        yes.append(0)
        no.append(0)
        yes[split] = grow_subtree(level + 1)
        no[split] = grow_subtree(level + 1)
        return split

    grow_subtree(0)
    return Tree(tuple(tests), tuple(yes), tuple(no), tuple(leaves))


def generate_clauses(rng, draw_outputs, count, depth=0):
    return tuple(
        Clause(
            tuple(generate_condition(rng) for _ in range(rng.randint(1, 2))),
            draw_outputs(),
            generate_clauses(rng, draw_outputs, rng.randrange(3 - depth), depth + 1),
        )
        for _ in range(count)
    )


def generate_model(seed, kind=None, target="y", classes=None):
    rng = random.Random(seed)
    kind = kind or rng.choice(KINDS)
    classes = classes or ("a", "b", "c")[: rng.randint(2, 3)]
    count = len(classes)

    def draw_probabilities():
        cuts = [0, *sorted(rng.randint(0, 4) for _ in range(count - 1)), 4]
        return tuple((high - low) / 4 for low, high in itertools.pairwise(cuts))

    def generate_margin_values(name):
        trees = {
            f"{name} tree {i}": generate_tree(rng, lambda: (draw_quarter(rng),), 2) for i in range(rng.randint(1, 3))
        }
        if kind == "linear":
            return {name: generate_linear_form(rng)}
        if kind == "blend":
            trees[f"{name} form"] = generate_linear_form(rng)
        refs = tuple(map(Ref, trees))
        if kind != "extremes":
            return {**trees, name: Sum(refs, offset=draw_quarter(rng), float32=kind == "boosted")}
        gate = RuleSet((Clause((Score(refs[0], rng.choice(OPS), draw_quarter(rng)),), (draw_quarter(rng),)),))
        operation = rng.choice(("min", "max", "choose", "coalesce"))
        return {**trees, f"{name} gate": gate, name: Function(operation, (Ref(f"{name} gate"), refs[-1], refs[0]))}

    if kind in ("tree", "oblique"):
        values = {
            "tree": generate_tree(
                rng, lambda: None if rng.random() < 0.05 else draw_probabilities(), linear=kind == "oblique"
            )
        }
        if not any(values["tree"].leaves):
            values["tree"] = Tree((), (), (), (draw_probabilities(),))
        probabilities = make_column_refs("tree", count)
    elif kind == "rules":
        default = (Clause((), draw_probabilities()),) if rng.random() < 0.7 else ()
        values = {"rules": RuleSet(generate_clauses(rng, draw_probabilities, rng.randint(1, 3)) + default)}
        probabilities = make_column_refs("rules", count)
    elif kind == "forest":
        values = {f"tree {i}": generate_tree(rng, draw_probabilities, 2) for i in range(rng.choice((2, 4)))}
        means = {f"mean {k}": Sum(tuple(Ref(name, k) for name in values), divisor=len(values)) for k in range(count)}
        values |= means
        probabilities = tuple(map(Ref, means))
    else:
        margins = tuple(Ref(f"margin {k}") for k in range(count if count > 2 else 1))
        values = {name: value for ref in margins for name, value in generate_margin_values(ref.value).items()}
        probabilities = add_link(values, margins)
        choice = Largest(margins) if count > 2 else Cut(margins[0], draw_quarter(rng) / 2, rng.random() < 0.5)
        return Model(FEATURES, values, (Decision(Feature(target, "category", classes), choice, probabilities),))
    uses_cut = count == 2 and rng.random() < 0.3
    choice = Cut(probabilities[0], 0.25, inclusive=True, above=0) if uses_cut else Largest(probabilities)
    return Model(FEATURES, values, (Decision(Feature(target, "category", classes), choice, probabilities),))
