"""The exported SQL, run on real engines and compared with `predict`."""

import datetime
import math
import random
from decimal import Decimal

import pytest
import sqlglot
from msgspec.structs import replace

from conjoin.formats import to_sql
from conjoin.rules import (  # fmt: skip
    ConjoinError,
    Cut,
    Decision,
    Feature,
    Largest,
    Linear,
    Member,
    Missing,
    Model,
    Points,
    Ref,
    Slope,
    Sum,
    Threshold,
    Tree,
)
from conjoin.rules.builder import add_link, make_column_refs
from tests.support import random_models, reference
from tests.support.conformance_models import FEATURES, HEALTH, MODELS, build_stump, list_probe_samples, round_to_float32
from tests.support.exports import (
    SPECIAL_STRINGS,
    assert_sql_matches_predict,
    build_first_match_model,
)
from tests.support.sql_engines import get_column_types, open_database


@pytest.mark.parametrize("name", MODELS)
def test_to_sql_matches_predict_on_conformance_models(engine, name):
    cases = list_probe_samples()
    cases += [case | {"chol": extreme} for case in cases[:20] for extreme in (math.nan, 1e100, -1e100)]
    if name == "boosted_in_float32" and engine.dialect == "sqlite":
        engine.load_table(get_column_types(FEATURES), cases)
        actual = engine.run_query(to_sql(MODELS[name], "cases", "sqlite"))["prediction"]
        margins = [reference.Reference(MODELS[name].values, case).number(Ref("margin")) for case in cases]
        differing = [m for m, a, b in zip(margins, actual, MODELS[name].predict(cases), strict=True) if a != b]
        assert set(differing) == {0.0}, "SQLite adds in float64, which may move only a tie"
    else:
        assert_sql_matches_predict(engine, MODELS[name], cases, get_column_types(FEATURES))


def assert_random_models_match(engine):
    cases = random_models.list_grid_samples()
    cases += [case | {"colour": "unseen", "n": None} for case in cases[::9]]
    cases = [case | {"x": None if case["x"] is None else float(case["x"])} for case in cases]
    engine.load_table(get_column_types(random_models.FEATURES), cases)
    for seed in range(25 if engine.dialect == "spark" else 50):
        assert_sql_matches_predict(engine, random_models.generate_model(seed), cases)


def test_to_sql_matches_predict_on_random_models(engine):
    assert_random_models_match(engine)


def test_to_sql_matches_predict_with_array_traversal(engine, monkeypatch):
    if engine.dialect not in ("spark", "duckdb"):
        pytest.skip("only Spark and DuckDB traverse arrays")
    monkeypatch.setattr("conjoin.formats.exporters.sql.array_descent.NODES_PER_STEP", 0)
    monkeypatch.setattr("conjoin.formats.exporters.sql.array_descent._MIN_SHARING_NODES", 1)
    monkeypatch.setattr("conjoin.formats.exporters.sql.array_loops.MAX_LEAVES_AS_CASE", 0)
    assert_random_models_match(engine)


@pytest.mark.parametrize("kind", ["DOUBLE", "FLOAT", "DECIMAL(9,3)", "DECIMAL(38,18)", "BIGINT"])
def test_to_sql_matches_predict_on_thresholds(engine, kind):
    rng = random.Random(1)
    if kind == "DOUBLE":
        bounds = [rng.uniform(-1, 1) * 10.0 ** rng.choice([0, 0, 0, 3, -9, 30, -30]) for _ in range(200)] + [0.0, 5.7]
        column_values = [
            math.nextafter(bound, direction) for bound in bounds for direction in (-math.inf, bound, math.inf)
        ]
    elif kind == "FLOAT":
        column_values = [round_to_float32(number / 100) for number in range(100)]
        bounds = [number / 100 for number in range(100)]
    elif kind == "BIGINT":
        column_values = [*range(-3, 4), 2**40, 2**40 + 1]
        bounds = [-1.5, 0.0, 2.0, 2.0**40]
    else:
        column_values = [Decimal(rng.randrange(10**9)) / 1000 for _ in range(200)]
        bounds = list(map(float, column_values))
    tests = [Threshold("x", op, bound) for bound in sorted(set(bounds)) for op in ("<", "<=")]
    assert_sql_matches_predict(
        engine, build_first_match_model(Feature("x"), tests), [{"x": value} for value in column_values], {"x": kind}
    )


@pytest.mark.parametrize(
    ("categories", "kind", "column_values"),
    [
        ((1, 2, 4), "INT", [1, 2, 3, 4, None]),
        ((1, 2.5, 4), "DOUBLE", [1.0, 2.5, 3.0, 4.0, None, math.nan]),
        ((1, 2, 4), "DECIMAL(5,2)", [Decimal("1.00"), Decimal("4.00"), Decimal("4.50"), None]),
        ((1, 2, 4), "TEXT", ["1", "4", "3", None]),
        (("1", "008", "x"), "INT", [1, 8, None]),
        (("1", "008", "x"), "DOUBLE", [1.0, 8.0, math.nan]),
        (("1", "008", "x", "X", ""), "TEXT", ["1", "008", "8", "x", "X", "x ", "", None]),
        ((False, True), "BOOLEAN", [False, True, None]),
        (("False", "True"), "BOOLEAN", [False, True, None]),
        ((0, 1), "BOOLEAN", [False, True, None]),
    ],
)
def test_to_sql_matches_categories_in_columns_of_any_type(engine, categories, kind, column_values):
    tests = [*(Member("c", (label,)) for label in categories), Missing("c")]
    assert_sql_matches_predict(
        engine,
        build_first_match_model(Feature("c", "category", categories), tests),
        [{"c": c} for c in column_values],
        {"c": kind},
    )


@pytest.mark.parametrize("kind", ["real", "integer"])
def test_to_sql_reads_booleans_as_numbers(engine, kind):
    tree = build_stump(Threshold("x", "<=", 0.5), (1.0, 0.0), (0.0, 1.0))
    model = Model((Feature("x", kind),), {"tree": tree}, (Decision(HEALTH, Largest(make_column_refs("tree", 2))),))
    assert_sql_matches_predict(engine, model, [{"x": x} for x in (False, True, None)], {"x": "BOOLEAN"})
    assert_sql_matches_predict(
        engine, model, [{"x": x} for x in (0.5, round_to_float32(0.50000006), math.nan, None)], {"x": "FLOAT"}
    )


def test_to_sql_handles_products_beyond_float64(engine):
    values = {"sum": Linear((Slope("a", 1e10), Slope("b", -1e-30)), 0.5)}
    model = Model((Feature("a"), Feature("b")), values, (Decision(HEALTH, Cut(Ref("sum"))),))
    cases = [{"a": a, "b": 1e-300} for a in (1e308, -1e308, 5e-324, -1.0)]
    assert_sql_matches_predict(engine, model, cases, {"a": "DOUBLE", "b": "DOUBLE"})


def test_to_sql_applies_missing_codes_and_recodings(engine):
    number = Feature("x", missing_codes=(0, "n.d."), recode=(("<5", 2.5), (999, 7)))
    tests = [Missing("x"), Threshold("x", "<", 3.0), Threshold("x", "<", 8.0)]
    assert_sql_matches_predict(
        engine, build_first_match_model(number, tests), [{"x": x} for x in (0, 2, 999, 9, None)], {"x": "INT"}
    )
    assert_sql_matches_predict(
        engine, build_first_match_model(number, tests), [{"x": x} for x in ("0", "n.d.", "<5", "9")], {"x": "TEXT"}
    )
    sex = Feature("c", "category", ("f", "m"), missing_codes=(9,), recode=((1, "m"), (2, "f")))
    tests = [Missing("c"), Member("c", ("f",)), Member("c", ("m",))]
    assert_sql_matches_predict(
        engine, build_first_match_model(sex, tests), [{"c": c} for c in (1, 2, 3, 9)], {"c": "INT"}
    )


def test_to_sql_ignores_time_of_day(engine):
    model = build_first_match_model(Feature("t", "date"), [Threshold("t", "<=", -1.0), Threshold("t", "<=", 19723.0)])
    moments = ("1969-12-31 18:00", "2024-01-01 23:59", "2024-01-02 00:00")
    assert_sql_matches_predict(
        engine, model, [{"t": datetime.datetime.fromisoformat(t)} for t in moments], {"t": "TIMESTAMP"}
    )


def test_to_sql_gives_null_for_rejected_rows(engine):
    strict = Feature("c", "category", ("a",), rejects_blank=True, rejects_unseen=True)
    engine.load_table({"c": "TEXT"}, [{"c": "a"}, {"c": "b"}, {"c": None}])
    assert engine.run_query(to_sql(build_first_match_model(strict, [Member("c", ("a",))]), "cases", engine.dialect))[
        "prediction"
    ] == [
        0,
        None,
        None,
    ]


def test_to_sql_escapes_names_and_labels(engine):
    categories = (*SPECIAL_STRINGS, "${env:HOME}", "'); DROP TABLE cases; --", "\\'", "\\u0041")
    features = tuple(Feature(name, "category", categories) for name in SPECIAL_STRINGS[:-1])
    points = [Points(f.name, tuple((label, float(i)) for i, label in enumerate(categories))) for f in features]
    values = {"sum": Linear(tuple(points), -60.0)}
    target = Feature("y", "category", ('it\'s \\ "ill";', "from"))
    model = Model(features, values, (Decision(target, Cut(Ref("sum")), add_link(values, [Ref("sum")])),))
    rng = random.Random(0)
    cases = [{feature.name: rng.choice(categories) for feature in features} for _ in range(40)]
    assert_sql_matches_predict(engine, model, cases, get_column_types(features), table='my; "table". it\'s')


def generate_numeric_samples(count=60):
    rng = random.Random(2)
    return [{name: rng.choice([None, *map(float, range(70))]) for name in "ab"} for _ in range(count)]


@pytest.mark.parametrize("kind", ["forest", "boosted"])
def test_to_sql_is_exact_for_a_thousand_trees(engine, kind):
    rng = random.Random(3)
    leaf = (
        (lambda: (rng.random(), rng.random())) if kind == "forest" else (lambda: (round_to_float32(rng.gauss(0, 0.1)),))
    )
    values = {
        str(i): build_stump(
            Threshold(rng.choice("ab"), "<=", rng.randrange(70) + 0.0, rng.random() < 0.5), leaf(), leaf()
        )
        for i in range(1000)
    }
    if kind == "forest":
        values |= {f"mean {k}": Sum(tuple(Ref(name, k) for name in values), divisor=1000) for k in range(2)}
        scores = (Ref("mean 0"), Ref("mean 1"))
        decision = Decision(HEALTH, Largest(scores), scores)
    else:
        values["margin"] = Sum(tuple(map(Ref, values)), float32=True)
        probabilities = None if engine.dialect == "sqlite" else (Ref("margin"),) * 2
        decision = Decision(HEALTH, Cut(Ref("margin")), probabilities)
    model = Model((Feature("a"), Feature("b")), values, (decision,))
    assert_sql_matches_predict(engine, model, generate_numeric_samples(), {"a": "DOUBLE", "b": "DOUBLE"}, exact=True)


def generate_tree(rng, split_count, generate_leaf):
    """Return a tree that is split at random leaves, and so has uneven depth."""
    children, open_branches = [], []
    for split in range(split_count):
        if open_branches:
            parent, side = open_branches.pop(rng.randrange(len(open_branches)))
            children[parent][side] = split
        children.append([None, None])
        open_branches += [(split, 0), (split, 1)]
    for row, (parent, side) in enumerate(open_branches):
        children[parent][side] = ~row

    def generate_condition():
        if rng.random() < 0.4:
            missing_tests = [Missing(name, negated) for name in "ac" for negated in (False, True)]
            return rng.choice([*missing_tests, Member("c", ("u",)), Member("c", ("v", "w"), True, True)])
        return Threshold(rng.choice("ab"), rng.choice(["<", "<=", ">"]), rng.randrange(70) + 0.0, rng.random() < 0.5)

    return Tree(
        tuple(generate_condition() for _ in children),
        *zip(*children, strict=True),
        tuple(generate_leaf() for _ in open_branches),
    )


@pytest.mark.parametrize("with_probabilities", [False, True])
@pytest.mark.parametrize(("trees", "splits"), [(2, 1), (4, 160), (54, 3)])
def test_to_sql_is_exact_for_forests_with_near_ties(engine, trees, splits, with_probabilities):
    """Tenths add up to a tie or to one unit of rounding beside it, depending on their order."""
    rng = random.Random(trees)
    tenths = [(k / 10, (10 - k) / 10) for k in range(3, 8)]
    values = {str(i): generate_tree(rng, splits, lambda: rng.choice(tenths)) for i in range(trees)}
    values |= {f"mean {k}": Sum(tuple(Ref(name, k) for name in values), divisor=trees) for k in range(2)}
    scores = (Ref("mean 0"), Ref("mean 1"))
    features = (Feature("a"), Feature("b"), Feature("c", "category", ("u", "v", "w")))
    model = Model(features, values, (Decision(HEALTH, Largest(scores), scores if with_probabilities else None),))
    cases = [case | {"c": rng.choice(["u", "v", "w", "new", None])} for case in generate_numeric_samples(300)]
    cases += [case | {"a": extreme} for case in cases[:20] for extreme in (math.nan, math.inf, -math.inf, None)]
    assert_sql_matches_predict(engine, model, cases, get_column_types(features), exact=True)


@pytest.mark.parametrize("op", ["<=", ">"])
@pytest.mark.parametrize("if_missing", [False, True])
def test_to_sql_is_exact_for_a_tree_of_depth_300(engine, op, if_missing):
    depth = 300
    tests = tuple(Threshold("ab"[i % 2], op, i / 5 if op == ">" else 70 - i / 5, if_missing) for i in range(depth))
    yes_children, leaves = (*range(1, depth), ~depth), tuple((i / depth, 1 - i / depth) for i in range(depth + 1))
    tree = Tree(tests, yes_children, tuple(~i for i in range(depth)), leaves)
    decision = Decision(HEALTH, Largest(make_column_refs("tree", 2)), make_column_refs("tree", 2))
    model = Model((Feature("a"), Feature("b")), {"tree": tree}, (decision,))
    assert_sql_matches_predict(engine, model, generate_numeric_samples(), {"a": "DOUBLE", "b": "DOUBLE"}, exact=True)


def test_to_sql_is_exact_for_1100_linear_terms(engine):
    rng = random.Random(4)
    features = tuple(Feature(f"x{i}") for i in range(20))
    values = {"risk": Linear(tuple(Slope(feature.name, rng.gauss(0, 1), 0.5) for feature in features * 55))}
    model = Model(features, values, (Decision(HEALTH, Cut(Ref("risk")), (Ref("risk"),) * 2),))
    cases = [{feature.name: rng.choice([None, rng.random()]) for feature in features} for _ in range(8)]
    assert_sql_matches_predict(engine, model, cases, get_column_types(features), exact=True)


def test_to_sql_selects_the_rule_number(engine):
    base = {"age": 70, "chol": 300.0, "pain": "mild", "pain before": "none", "seen": datetime.date(2024, 1, 1)}
    changes = [
        {},
        {"pain": "none"},
        {"pain": "none", "age": 95},
        {"pain": None},
        {"age": 50},
        {"age": 20, "chol": 240.0},
    ]
    engine.load_table(get_column_types(FEATURES), [base | change for change in changes])
    fired = {
        name: engine.run_query(to_sql(MODELS[name], "cases", engine.dialect, rule=True))["rule"]
        for name in ("rule_list_with_exceptions", "tree", "abstaining")
    }
    assert fired["rule_list_with_exceptions"] == ["1", "1.1", "1.1.1", "1.2", "2", "3"]
    assert fired["tree"] == [3] * 6
    assert fired["abstaining"] == [2, 2, 2, 2, 2, None]


def test_to_sql_creates_view_for_two_targets_with_renamed_columns(engine):
    first, second = MODELS["tree"], MODELS["softmax"]
    model = Model(FEATURES, first.values | second.values, first.decisions + second.decisions)
    cases = [case | {"Cholesterol": case["chol"], "chol": 0.0} for case in list_probe_samples(50)]
    engine.load_table(get_column_types(FEATURES) | {"Cholesterol": "DOUBLE"}, cases)
    engine.run_query(
        to_sql(model, "cases", engine.dialect, view="scored", columns={"chol": "Cholesterol"}, prefix="m_")
    )
    actual = engine.run_query("SELECT * FROM scored")
    engine.run_query("DROP VIEW scored")
    assert actual["m_prediction_health"] == first.predict(list_probe_samples(50)).tolist()
    assert actual["m_prediction_grade"] == second.predict(list_probe_samples(50)).tolist()


def test_to_sql_reads_non_numeric_text_as_missing_in_sqlite():
    with open_database("sqlite") as engine:
        engine.load_table({"x": "TEXT"}, [{"x": value} for value in ("", "NA", "0", "12.5")])
        model = build_first_match_model(Feature("x"), [Missing("x"), Threshold("x", "<", 3.0)])
        assert engine.run_query(to_sql(model, "cases", "sqlite"))["prediction"] == [0, 0, 1, 2]


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "mysql", "tsql", "oracle", "trino"])
def test_to_sql_marks_untested_dialects(dialect):
    for name in ("tree", "forest_averaged_with_logistic", "formula"):
        sql = to_sql(MODELS[name], "study.cases", dialect)
        assert sql.startswith("-- UNTESTED")
        assert sqlglot.parse_one(sql, dialect).named_selects[-1] == "prediction"


def test_to_sql_rejects_invalid_arguments():
    with pytest.raises(ConjoinError, match="no SQL dialect 'duckbd'. Did you mean 'duckdb'"):
        to_sql(MODELS["tree"], "cases", "duckbd")
    with pytest.raises(ConjoinError, match="has no probabilities"):
        to_sql(MODELS["abstaining"], "cases", probabilities=True)
    with pytest.raises(ConjoinError, match="no one rule fires"):
        to_sql(MODELS["softmax"], "cases", rule=True)
    with pytest.raises(ConjoinError, match="no feature 'col'. Did you mean 'chol'"):
        to_sql(MODELS["tree"], "cases", columns={"col": "x"})
    with pytest.raises(ConjoinError, match="'AGE' and 'age' denote one column in SQL"):
        to_sql(replace(MODELS["tree"], features=(*FEATURES, Feature("AGE"))), "cases")
