"""Seeded rule files over the random models' features, and stock clingo as their oracle, one sample at a time."""

import random
from typing import NamedTuple

import clingo

COMPARISONS = {
    "x > 1": lambda row: row["x"] > 1,
    "x <= 0.0": lambda row: row["x"] <= 0,
    "0 < x <= 2": lambda row: 0 < row["x"] <= 2,
    "x != 1": lambda row: row["x"] != 1,
    "2*x - 1 = 3": lambda row: row["x"] == 2,
    "-x/2 > -0.5": lambda row: row["x"] < 1,
    "n >= 2.5": lambda row: row["n"] >= 2.5,
    "n = (1; 3)": lambda row: row["n"] in (1, 3),
    "7/2 > value(n)": lambda row: row["n"] < 3.5,
    'colour = "red"': lambda row: row["colour"] + "" == "red",
    '"blue" != colour': lambda row: row["colour"] + "" != "blue",
    "colour = trim": lambda row: row["colour"] + "" == row["trim"],
    "colour != trim": lambda row: row["colour"] + "" != row["trim"],
    "missing(x)": lambda row: row["x"] is None,
    'missing("colour")': lambda row: row["colour"] is None,
}
TEXTS = list(COMPARISONS)


class Program(NamedTuple):
    text: str
    plain: str
    """The same rules with each comparison as an atom, test(N)."""


def generate_program(seed, choices=False):
    """Return a random `Program`. Each literal is generated as a pair of its rule file text and its plain text."""
    rng = random.Random(seed)
    rules = []

    def generate_literal(level, predictions=True):
        draw = rng.random()
        sign = "not " if rng.random() < 0.3 else ""
        if draw < 0.5:
            index = rng.randrange(len(TEXTS))
            if ";" in TEXTS[index]:
                sign = ""
            return sign + TEXTS[index], f"{sign}test({index})"
        if draw < 0.75 and predictions:
            return (f'{sign}{rng.choice("fg")}("{rng.choice("ab")}")',) * 2
        if not predictions or not level:
            return generate_literal(level, predictions)
        if draw < 0.9:
            if sign and not choices:
                return generate_literal(level)
            return (f"{sign}p{rng.randrange(level if sign else 4)}",) * 2
        bound = ">= 2" if level % 2 else "= 1"
        pairs = zip(generate_literal(0), generate_literal(0), strict=True)
        return tuple(f"{sign}#sum {{ 1: {first}; 2: {second} }} {bound}" for first, second in pairs)

    def add_rule(head, body):
        rules.append([f"{head} :- {'; '.join(literals)}." for literals in zip(*body, strict=True)])

    for level in range(4):
        for _ in range(rng.randint(1, 2)):
            head = f"{{ p{level} }}" if choices and rng.random() < 0.3 else f"p{level}"
            body = [generate_literal(level) for _ in range(rng.randint(1, 3))]
            add_rule(head, [literal for literal in body if not literal[0].startswith("not p")] or [generate_literal(0)])
    add_rule("q", [(f"not p{rng.randrange(4)}",) * 2, generate_literal(0)])
    rules.append(["agree(C) :- f(C), g(C)."] * 2)
    if rng.random() < 0.4:
        add_rule("", [generate_literal(0, False), ("n > 0", "some_n")])
    return Program(*map("\n".join, zip(*rules, strict=True)))


def evaluate_comparison(text, sample):
    """Return whether the comparison `text` holds for `sample`. It is false for a missing value."""
    try:
        return COMPARISONS[text](sample) and not (text == "x != 1" and sample["x"] is None)
    except TypeError:
        return False


def format_facts(program, sample, labels):
    """Return the input facts of `program.plain` for `sample`, and for the predicted `labels` by model name."""
    facts = [f'{name}("{label}").' for name, label in labels.items() if label is not None]
    for index, text in enumerate(TEXTS):
        if f"test({index})" in program.plain and evaluate_comparison(text, sample):
            facts.append(f"test({index}).")
    if sample["n"] > 0:
        facts.append("some_n.")
    return " ".join(facts)


def list_answer_sets(program, facts):
    control = clingo.Control(["0", "--warn=none"])
    control.add(program.plain + facts)
    control.ground()
    with control.solve(yield_=True) as models:
        return [set(map(str, model.symbols(atoms=True))) for model in models]
