"""Models with linear parts, which take the general engine. The oracles are z3, a fine grid and formulas."""

import random

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler

from conjoin.formats import from_estimator
from conjoin.rules import AllOf, Threshold
from conjoin.rules.analysis.paths import build_class_condition
from conjoin.rules.conditions import build_disjunction
from conjoin.solver import check, counterfactual, diff, explain, find
from tests.support.environment import ROUNDS
from tests.support.random_models import LINEAR_KINDS, generate_model, list_grid_samples
from tests.support.reference import Reference, predict, probabilities
from tests.support.smt import Smt

FINE_GRID = pd.DataFrame(
    [case | {"x": x} for case in list_grid_samples() if case["x"] == 0 for x in np.arange(-64, 65) / 16]
)


def generate_models(count):
    for seed in range(count * ROUNDS):
        rng = random.Random(seed)
        yield seed, rng, generate_model(seed, rng.choice(LINEAR_KINDS))


def test_explain_reason_matches_z3():
    for seed, rng, model in generate_models(12):
        row = rng.choice(list_grid_samples())
        row["x"] = row["x"] and row["x"] + rng.random()
        explanation = explain(model, row)
        smt = Smt(model.features, model.values)
        class_conditions = [build_class_condition(model.decision, index) for index in range(len(model.classes))]
        if explanation.label is None:
            other = build_disjunction(*class_conditions)
        else:
            other = ~class_conditions[model.classes.index(explanation.label)]
        assert Reference({}, row).evaluate_condition(AllOf(explanation.reason)), seed
        # At a bound itself, a linear score may be within rounding of a tie.
        interior_bounds = [
            Threshold("x", part.op, part.bound + (1e-9 if ">" in part.op else -1e-9))
            for part in explanation.reason
            if isinstance(part, Threshold) and part.feature == "x"
        ]
        assert not smt.is_satisfiable(smt.evaluate_condition(AllOf((*explanation.reason, *interior_bounds, other)))), (
            seed
        )
        for dropped in explanation.reason:
            remaining = [condition for condition in explanation.reason if condition is not dropped]
            assert smt.is_satisfiable(smt.evaluate_condition(AllOf((*remaining, other)))), seed


def test_counterfactual_is_no_further_than_fine_grid():
    for seed, rng, model in generate_models(18):
        row = rng.choice([case for case in list_grid_samples() if None not in case.values()])
        norm = ("l1", "linf", "l0")[seed % 3]
        to = rng.choice(model.classes)
        cases = FINE_GRID[(model.predict(FINE_GRID) == to) & FINE_GRID["colour"].notna()]
        costs = np.array([abs(cases[n] - row[n]) if n in "xn" else cases[n] != row[n] for n in row], float)
        distances = {"l1": costs.sum(axis=0), "linf": costs.max(axis=0), "l0": (costs > 0).sum(axis=0)}[norm]
        result = counterfactual(model, row, to, norm=norm, scale={"x": 1, "n": 1})
        assert result.verdict == "found" if len(cases) else result.verdict != "unknown", seed
        if result.verdict == "found":
            assert predict(model, result.example) == to and result.optimal, seed
            assert result.distance <= distances.min(initial=1e9) + 1e-5, seed


def test_check_matches_fine_grid():
    for seed, _, model in generate_models(15):
        finding = check(model, increasing="x", ignores="n", label="a", timeout=4)
        monotonicity, invariance = finding.claims
        if monotonicity.verdict == "found":
            assert monotonicity.example["x"] < monotonicity.other["x"], seed
            assert probabilities(model, monotonicity.example)[0] > probabilities(model, monotonicity.other)[0], seed
        elif monotonicity.verdict == "none":
            assert not (np.diff(model.predict_proba(FINE_GRID)[:, 0].reshape(-1, 129)) < -1e-12).any(), seed
        else:
            assert len(model.classes) > 2, seed
        if invariance.verdict == "found":
            assert predict(model, invariance.example) != predict(model, invariance.other), seed
        else:
            labels = model.predict(FINE_GRID).reshape(5, -1)
            assert invariance.verdict == "none" and (labels == labels[0]).all(), seed


@pytest.fixture(scope="module")
def regression():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal([50, 0, 3e5], [10, 1e-3, 5e4], (300, 3)), columns=["a", "b", "c"])
    labels = (rows.a / 10 - rows.b * 500 + rows.c / 2e5 + rng.normal(size=300) > 6.5).astype(int)
    fitted = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, labels)
    return fitted, from_estimator(fitted, data=rows), rows


@pytest.mark.parametrize(("norm", "dual"), [("l1", np.max), ("linf", np.sum)])
@pytest.mark.parametrize("frozen", [[], ["a"]])
def test_counterfactual_distance_matches_dual_norm(regression, norm, dual, frozen):
    """The frozen value has 17 digits, so its interval is a single float."""
    fitted, model, rows = regression
    scale = dict(zip(rows, fitted[0].scale_, strict=True))
    for row_index in range(3):
        result = counterfactual(model, rows.iloc[row_index], freeze=frozen, norm=norm, scale=scale)
        expected = abs(fitted.decision_function(rows)[row_index]) / dual(abs(fitted[1].coef_[0][len(frozen) :]))
        assert result.optimal and result.distance == pytest.approx(expected, abs=2e-5)
        assert fitted.predict(pd.DataFrame([result.example]))[0] != fitted.predict(rows)[row_index]
        assert not set(frozen) & set(result.changes)


def test_check_follows_coefficient_signs(regression):
    _, model, rows = regression
    assert check(model, increasing=["a", "c"], decreasing="b").verdict == "none"
    assert check(model, increasing="b").verdict == "found"
    assert diff(model, model).verdict == "none"
    row = rows.iloc[0].to_dict()
    assert find(model, model.predict(row)[0], row).example == row


def test_check_refutes_wide_softmax():
    """The last weight is so small that it changes a prediction only at the decision boundary."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 30))
    fitted = LogisticRegression().fit(rows, rng.integers(8, size=400))
    fitted.coef_[:, -1] *= 1e-4
    class_index = np.argsort(fitted.coef_[:, 0])[-2]
    model = from_estimator(fitted, data=rows)
    monotonicity, invariance = check(model, increasing="x0", ignores="x29", label=class_index).claims
    first, second = fitted.predict_proba([list(monotonicity.example.values()), list(monotonicity.other.values())])[
        :, class_index
    ]
    assert first > second
    assert len(set(fitted.predict([list(invariance.example.values()), list(invariance.other.values())]))) == 2


@pytest.mark.parametrize("binned", [["a", "b", "c"], ["a"]])
def test_check_proves_scorecard_monotone(regression, binned):
    """Within a bin the score is tied, which its rounding must not turn into an unknown verdict."""
    rows = regression[2].mask(np.random.default_rng(0).random((300, 3)) < 0.05)
    bins = make_pipeline(SimpleImputer(), KBinsDiscretizer(3, strategy="uniform"))
    columns = make_column_transformer((bins, binned), remainder=make_pipeline(SimpleImputer(), StandardScaler()))
    fitted = make_pipeline(columns, LogisticRegression()).fit(rows, regression[0].predict(regression[2]))
    model = from_estimator(fitted, data=rows)
    assert check(model, increasing="a").verdict == "none"
    assert check(model, decreasing="a").verdict == "found"


@pytest.mark.parametrize("classes", [2, 3])
def test_check_proves_zero_weight_has_no_effect(regression, classes):
    rows = regression[2].mask(np.random.default_rng(0).random((300, 3)) < 0.05)
    fitted = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression()).fit(rows, np.arange(300) % classes)
    fitted[-1].coef_[:, 0] = 0.0
    assert check(from_estimator(fitted, data=rows), "a", "a", "a", label=1).verdict == "none"


def test_find_applies_linear_constraint_to_ensemble():
    model = generate_model(3, "boosted")
    for label in model.classes:
        finding = find(model, label, {"x": (None, None)}, given=":- x + n < 5.5.")
        allowed = FINE_GRID[FINE_GRID.x + FINE_GRID.n >= 5.5]
        assert finding.verdict == ("found" if label in model.predict(allowed) else "none")
        assert finding.example is None or finding.example["x"] + finding.example["n"] >= 5.5
