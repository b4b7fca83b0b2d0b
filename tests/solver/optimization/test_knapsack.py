"""The closed form for the "l1" distance to one linear threshold, against enumeration and the general engine."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest

from conjoin.rules import Cut, Decision, Feature, Linear, Model, Ref, Slope
from conjoin.solver import counterfactual
from conjoin.solver.optimization import linear_distance
from tests.support.environment import ROUNDS


def build_linear_model(features, weights, bound, inclusive=False):
    form = Linear(tuple(Slope(feature.name, weight) for feature, weight in zip(features, weights, strict=True)))
    decision = Decision(Feature("y", "category", (0, 1)), Cut(Ref("score"), bound, inclusive))
    return Model(tuple(features), {"score": form}, (decision,))


def test_distance_matches_enumeration():
    features = [Feature(name, "integer", low=0, high=4) for name in "abcd"]
    rows = pd.DataFrame(itertools.product(range(5), repeat=4), columns=list("abcd"))
    for seed in range(40 * ROUNDS):
        rng = random.Random(seed)
        unit = 10.0 ** rng.choice((-12, -1, 9))
        weights = [rng.randint(-9, 9) * unit for _ in features]
        model = build_linear_model(features, weights, rng.randint(-9, 9) * unit, rng.random() < 0.5)
        scales = {name: rng.uniform(0.2, 5) for name in rows}
        labels = np.asarray(model.predict(rows))
        index = rng.randrange(len(rows))
        distances = ((rows - rows.iloc[index]).abs() / pd.Series(scales)).sum(axis=1)[labels != labels[index]]
        result = counterfactual(model, rows.iloc[index].to_dict(), scale=scales)
        if len(distances):
            assert result.optimal and result.distance == pytest.approx(distances.min()), seed
        else:
            assert result.verdict == "none", seed


def test_distance_matches_the_general_engine(monkeypatch):
    for seed in range(15 * ROUNDS):
        rng = random.Random(seed)
        kinds = [rng.choice(("integer", "integer", "real")) for _ in range(5)]
        features = [Feature(f"x{index}", kind, high=rng.choice((None, 3))) for index, kind in enumerate(kinds)]
        model = build_linear_model(features, [rng.uniform(-1, 1) for _ in features], rng.uniform(-9, 9))
        row = {feature.name: rng.randint(-2, 2) for feature in features}
        scales = {name: rng.uniform(0.5, 3) for name in row}
        result = counterfactual(model, row, scale=scales)
        with monkeypatch.context() as patch:
            patch.setattr(linear_distance, "solve_knapsack", lambda *_: None)
            expected = counterfactual(model, row, scale=scales)
        assert result.verdict == expected.verdict, seed
        if expected.verdict == "found":
            assert result.optimal and result.distance == pytest.approx(expected.distance, abs=1e-4), seed


def test_many_integer_features_need_no_general_search(monkeypatch):
    monkeypatch.delattr(linear_distance, "_LinearSearch")
    rng = random.Random(0)
    features = [Feature(f"x{index}", "integer") for index in range(30)]
    scales = {feature.name: rng.uniform(0.5, 20) for feature in features}
    model = build_linear_model(features, [rng.gauss() / scale for scale in scales.values()], 6.0)
    assert counterfactual(model, dict.fromkeys(scales, 0), scale=scales).optimal
