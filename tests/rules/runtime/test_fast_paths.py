"""The kernel's fast paths, against its plain traversal, which tests/conformance compares with the reference."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from conjoin.rules import ConjoinError, Cut, Decision, Feature, Linear, Model, Ref, Slope
from conjoin.rules.runtime import scorer, sweeps
from conjoin.rules.runtime.rows import encode_rows
from conjoin.rules.runtime.scorer import Scorer
from tests.support.conformance_models import MODELS, list_probe_samples
from tests.support.random_models import generate_model, list_grid_samples


def build_scorer(model):
    slots = model.program.decision_slots[0]
    return Scorer(model.program, [slots.choice, *(slots.probabilities or ())])


@pytest.fixture(params=["full", "partial"])
def force_sweeps(request, monkeypatch):
    """Sweep every tree, however few, and with rank tables so small that a feature needs several."""
    monkeypatch.setattr("conjoin.rules.common.jit.MIN_STEPS_TO_COMPILE", 1e-9)
    monkeypatch.setattr(scorer, "_MIN_TREES_TO_SWEEP", 0)
    monkeypatch.setattr(scorer, "_MIN_WORK_TO_SWEEP", 0)
    if request.param == "partial":
        for name, limit in {
            "_MAX_FULL_SWEEP_NODES": 0,
            "_MAX_PARTIAL_SWEEP_NODES": 3,
            "_MAX_BOUNDS_PER_TABLE": 2,
            "_MAX_SETS_PER_TABLE": 2,
        }.items():
            monkeypatch.setattr(sweeps, name, limit)


def assert_sweep_matches_traversal(model, rows):
    encoded = encode_rows(model.features, rows)
    score = build_scorer(model)
    expected = np.hstack([score.score_encoded(encoded[:, start : start + 500]) for start in range(0, len(rows), 500)])
    copies = 2500 // len(rows) + 1
    np.testing.assert_array_equal(score.score_encoded(np.tile(encoded, copies)), np.tile(expected, copies))
    assert "_sweep_arguments" in vars(score)


@pytest.mark.parametrize("name", MODELS)
def test_sweep_matches_traversal_on_conformance_models(name, force_sweeps):
    assert_sweep_matches_traversal(MODELS[name], pd.DataFrame(list_probe_samples()))


def test_sweep_matches_traversal_on_random_models(force_sweeps):
    rows = pd.DataFrame(list_grid_samples())
    for seed in range(60):
        assert_sweep_matches_traversal(generate_model(seed), rows)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, list])
@pytest.mark.parametrize("name", MODELS)
def test_scorer_gives_same_results_for_small_and_large_tables(name, container):
    score = build_scorer(MODELS[name])
    samples = list_probe_samples()
    rows = container(samples)
    expected = score(rows)
    for start, stop in [(0, 1), (1, 2), (2, 5), (5, 21), (21, 120)]:
        np.testing.assert_allclose(score(rows[start:stop]), expected[:, start:stop], rtol=1e-14)


DIFFERENCE = Model(
    (Feature("a", rejects_blank=True), Feature("b", rejects_blank=True)),
    {"score": Linear((Slope("a", 1.0), Slope("b", -1.0)))},
    (Decision(Feature("larger", "category", ("b", "a")), Cut(Ref("score"))),),
)


def test_predict_rematches_reordered_columns():
    rows = [{"a": 2.0, "b": 1.0}, {"b": 2.0, "a": 1.0}, np.array([[2.0, 1.0]]), pd.DataFrame({"b": [2], "a": [1]})]
    assert [DIFFERENCE.predict(row)[0] for row in rows] == ["a", "b", "a", "b"]


@pytest.mark.parametrize("count", [3, 100_000])
def test_predict_rejects_missing_value_in_any_block(count):
    rows = np.ones((count, 2))
    rows[-1, 1] = np.nan
    with pytest.raises(ConjoinError, match=f"Row {count}: 'b' is missing"):
        DIFFERENCE.predict(rows)


def test_predict_returns_empty_array_for_no_rows():
    assert DIFFERENCE.predict(np.empty((0, 2))).shape == (0,)
