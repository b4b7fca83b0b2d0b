"""Fitted ensembles: witnesses against their libraries, verdicts against the general engine, and timeouts."""

import _thread
import datetime
import gc
import itertools
import threading

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from conjoin.formats import from_estimator
from conjoin.rules import ConjoinError, Cut, Decision, Feature, Largest, Member, Model, Ref, Sum, Threshold, Tree
from conjoin.solver import check, counterfactual, diff, explain, find, query
from conjoin.solver.engines.asp.session import Session
from conjoin.solver.engines.goals import convert_region_to_conditions
from conjoin.solver.problem import Deadline, Problem
from tests.support.reference import Reference

TARGET = Feature("y", "category", (0, 1))


@pytest.fixture(scope="module")
def training_data():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "age": rng.integers(18, 90, 1500),
            "chol": np.where(rng.random(1500) < 0.1, np.nan, rng.normal(240, 40, 1500)),
            "dose": rng.random(1500),
            "sex": pd.Categorical(rng.choice(["f", "m"], 1500)),
            "town": pd.Categorical([f"town {code}" for code in rng.integers(70, size=1500)]),
        }
    )
    risk = rows.age / 20 + rows.chol.fillna(240) / 60 - 2 * rows.dose + (rows.sex == "m") + rows.town.cat.codes % 3
    return rows, (risk + rng.normal(size=1500) > 7.2).astype(int)


def fit_booster(training_data, **options):
    parameters = {"n_estimators": 20, "max_depth": 4, "enable_categorical": True, "n_jobs": 1} | options
    fitted = XGBClassifier(**parameters).fit(*training_data)
    return fitted, from_estimator(fitted, data=training_data[0])


@pytest.fixture(scope="module", params=["xgboost", "lightgbm", "forest", "three classes"])
def source(request, training_data):
    rows, labels = training_data
    if request.param == "forest":
        rows = rows[["age", "chol", "dose"]]
        fitted = RandomForestClassifier(10, max_depth=5, random_state=0).fit(rows, labels)
    elif request.param == "lightgbm":
        fitted = LGBMClassifier(n_estimators=15, num_leaves=8, verbose=-1, n_jobs=1, min_data_per_group=5).fit(
            rows, labels
        )
    elif request.param == "xgboost":
        fitted = fit_booster(training_data)[0]
    else:
        fitted = fit_booster((rows, labels + (rows.dose > 0.7)), n_estimators=5)[0]

    def build_frame(*cases):
        return pd.DataFrame(cases).astype(rows.dtypes)

    return fitted, from_estimator(fitted, data=rows), rows, build_frame


def test_find_matches_clingo_session(source):
    fitted, model, _, build_frame = source
    classes = [model.decision.get_class_conditions(index) for index in range(len(model.classes))]
    session = Session(Problem(model.features, model.values, sum(classes, ())), Deadline(None))
    verdicts = set()
    for age, dose, label in itertools.product((20, 50, 80), (0.0, 0.8), model.classes):
        within = {"age": (age, age + 5), "dose": (dose, dose + 0.2), "chol": (150, 200 + age)}
        category_limits = {"town": ["town 0"], "sex": ["f"]} if age == 20 and len(model.features) > 3 else {}
        finding = find(model, label, within | category_limits)
        limits = convert_region_to_conditions(finding._context, finding._region)
        assert finding.verdict == session.solve_goals([*limits, *classes[label]], Deadline(None)).verdict
        assert finding.example is None or fitted.predict(build_frame(finding.example))[0] == label
        verdicts.add(finding.verdict)
    assert verdicts == {"found", "none"}


def test_explain_matches_source_estimator(source):
    fitted, model, rows, build_frame = source
    labels, cases = fitted.predict(rows), rows.astype(object).where(rows.notna(), None).to_dict("records")
    for label, case, explanation in zip(labels, cases, explain(model, rows[:6], increase_only="age"), strict=False):
        covered = [all(map(Reference({}, sample).evaluate_condition, explanation.reason)) for sample in cases[:300]]
        assert explanation.label == label and set(labels[:300][covered]) == {label}
        changed = explanation.counterfactual.example
        assert fitted.predict(build_frame(changed))[0] != label
        assert type(changed["age"]) is int and changed["age"] >= case["age"]


def test_check_violation_matches_source_estimator(source):
    fitted, model, _, build_frame = source
    finding = check(model, increasing="dose", label=1)
    first, second = fitted.predict_proba(build_frame(finding.example, finding.other))[:, 1]
    assert first - second == pytest.approx(finding.size, abs=1e-5) and finding.size > 0.1
    assert None not in finding.example.values()


def test_diff_proves_model_equal_to_itself(source):
    fitted, model, rows, _ = source
    assert diff(model, from_estimator(fitted, data=rows)).verdict == "none"


def test_check_proves_monotonicity_only_with_training_constraint(training_data):
    assert (
        check(fit_booster(training_data, monotone_constraints={"age": 1, "dose": -1})[1], "age", "dose").verdict
        == "none"
    )
    assert check(fit_booster(training_data, n_estimators=40)[1], "age").verdict == "found"


def test_diff_detects_one_missing_tree(training_data):
    rows, _ = training_data
    old_source, old = fit_booster(training_data)
    new_source, new = fit_booster(training_data, n_estimators=19)
    finding = diff(old, new)
    differing = old_source.predict(rows) != new_source.predict(rows)
    example = pd.DataFrame([finding.example]).astype(rows.dtypes)
    assert (old_source.predict(example)[0], new_source.predict(example)[0]) == finding.labels
    assert (finding.disagreements(rows) == differing).all() and differing[finding.rows(rows)].all()


def test_query_matches_find(training_data):
    _, model = fit_booster(training_data, n_estimators=40)
    ages = range(20, 90, 10)
    rules = "".join(f"hit({age}) :- y(1), age = {age}, dose >= 0.9, chol <= 180, not male. " for age in ages)
    answers = query(rules + 'male :- sex = "m". :- age > 75.', {"y": model})
    for age in ages:
        within = {"age": age, "dose": (0.9, None), "chol": (None, 180), "sex": "f"}
        is_reachable = age <= 75 and find(model, 1, within).verdict == "found"
        assert answers[f"hit({age})"].verdict == ("sometimes" if is_reachable else "never")


def build_stumps(pairs, **options):
    """Return a sum of one stump per pair of leaf values, each splitting a separate feature at 0."""
    trees = {
        f"t{index}": Tree((Threshold(f"x{index}", "<=", 0.0),), (~0,), (~1,), ((low,), (high,)))
        for index, (low, high) in enumerate(pairs)
    }
    features = tuple(Feature(f"x{index}") for index in range(len(pairs)))
    return features, trees | {"sum": Sum(tuple(map(Ref, trees)), **options)}


@pytest.mark.parametrize(("float32", "verdict"), [(True, "found"), (False, "none")])
def test_find_accounts_for_float32_rounding(float32, verdict):
    """The exact maximum is 1 + 7e-8. In single precision that rounds up to 1 + 1.2e-7."""
    features, values = build_stumps([(0.0, 1.0), (0.0, 7e-8)], float32=float32)
    assert find(Model(features, values, (Decision(TARGET, Cut(Ref("sum"), 1 + 1e-7)),)), 1).verdict == verdict


def test_find_refutes_tied_votes_without_enumeration():
    """Half the trees vote for each class, in 2**40 ways. One leaf that is no whole vote must not blur those ties."""
    flat = ((1.0, 0.0), (1.0, 0.0)), ((0.0, 1.0), (0.0, 1.0))
    leaves = [*flat * 20, ((1.0, 0.0), (1.0, 0.0)), ((0.0, 1.0), (1 / 3, 2 / 3))]
    trees = {
        f"t{index}": Tree((Threshold(f"x{index}", "<=", 0.0),), (~0,), (~1,), leaf_values)
        for index, leaf_values in enumerate(leaves)
    }
    means = {f"p{k}": Sum(tuple(Ref(name, k) for name in trees), divisor=42.0) for k in (0, 1)}
    features = tuple(Feature(f"x{index}") for index in range(42))
    for choice in (Largest((Ref("p0"), Ref("p1"))), Cut(Ref("p1"), 0.5)):
        assert find(Model(features, trees | means, (Decision(TARGET, choice),)), 1, timeout=10).verdict == "none"


@pytest.fixture(scope="module")
def build_max_cut_model():
    """Return a factory of maximum-cut models: each tree scores 1 if its two features differ in sign."""
    rng, trees = np.random.default_rng(0), {}
    for index in range(600):
        first, second = (
            Threshold(f"x{feature_index}", "<=", 0.0) for feature_index in rng.choice(100, 2, replace=False)
        )
        trees[f"t{index}"] = Tree((first, second, second), (1, ~0, ~2), (2, ~1, ~3), ((0.0,), (1.0,), (1.0,), (0.0,)))
    values = trees | {"sum": Sum(tuple(map(Ref, trees)))}
    features = tuple(Feature(f"x{feature_index}") for feature_index in range(100))
    return lambda bound: Model(features, values, (Decision(TARGET, Cut(Ref("sum"), bound)),))


def test_find_returns_unknown_on_timeout(build_max_cut_model):
    finding = find(build_max_cut_model(440.0), 1, timeout=0.2)
    assert finding.verdict == "unknown" and finding.example is None and "Unknown" in str(finding)


def test_counterfactual_returns_incumbent_on_timeout(build_max_cut_model):
    model = build_max_cut_model(330.0)
    row = dict.fromkeys((feature.name for feature in model.features), -1.0)
    find(model, 1)
    result = counterfactual(model, row, timeout=1.5)
    assert result.verdict == "found" and not result.optimal and 0 <= result.bound < result.distance
    assert model.predict(result.example)[0] == 1 and "not proved the least" in str(result)
    assert not explain(model, row, timeout=0).minimal


@pytest.mark.parametrize("use_table", [False, True])
def test_keyboard_interrupt_stops_search(build_max_cut_model, use_table):
    model = build_max_cut_model(440.0)
    rows = pd.DataFrame(-1.0, range(4), [feature.name for feature in model.features])
    # Python drops an interrupt inside a finalizer or an LLVM callback, so those run first.
    find(model, 0)
    explain(model, rows, timeout=0)
    gc.collect()
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        explain(model, rows, timeout=20) if use_table else find(model, 1, timeout=20)
    timer.join()


def test_queries_support_dates_ordered_categories_and_out_of_domain_rows():
    features = (
        Feature("seen", "date"),
        Feature("grade", "ordered", ("low", "mid", "high")),
        Feature("n", "integer", low=0, high=9),
    )
    splits = Threshold("seen", "<=", 19_722.0), Member("grade", ("high",)), Threshold("n", "<=", 4.5)
    tree = Tree(splits, (~0, ~1, ~2), (1, 2, ~3), ((0.0,), (1.0,), (0.0,), (1.0,)))
    model = Model(features, {"tree": tree}, (Decision(TARGET, Cut(Ref("tree"), 0.5)),))
    new_year = datetime.date(2024, 1, 1)
    assert find(model, 1, {"seen": (None, "2023-12-31")}).verdict == "none"
    assert find(model, 1, {"seen": (None, new_year)}).example["seen"] == new_year
    assert check(model, increasing=["seen", "grade", "n"]).verdict == "none"
    assert check(model, decreasing="grade").other["grade"] == "high"

    row = {"seen": new_year, "grade": "mid", "n": 0}
    assert counterfactual(model, row, freeze="n").changes == {"grade": ("mid", "high")}
    assert counterfactual(model, row, freeze="n", decrease_only="grade").verdict == "none"
    assert counterfactual(model, row, within={"n": (7, 8)}).example == row | {"n": 7}
    assert counterfactual(model, row, to=0).distance == 0
    result = counterfactual(model, row, count=3)
    assert [option.changes for option in (result, *result.alternatives)] == [{"grade": ("mid", "high")}, {"n": (0, 5)}]

    with pytest.raises(ConjoinError, match="outside the declared range"):
        explain(model, row | {"n": -3})
    out_of_domain_row = {"seen": None, "grade": "unheard of", "n": 1}
    assert explain(model, out_of_domain_row).label == model.predict(out_of_domain_row)[0] == 0
    assert counterfactual(model, out_of_domain_row, freeze="grade").example == out_of_domain_row | {"n": 5}
    assert counterfactual(model, out_of_domain_row, freeze="n").example == out_of_domain_row | {"grade": "high"}
