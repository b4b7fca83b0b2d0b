from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

from conjoin.learners import TreeRulesClassifier
from conjoin.learners.tree.splitting import split_node
from tests.support import reference
from tests.support.heart import DICTIONARY, load_hospital


def compute_split_entropy(labels, passes):
    return sum(side.sum() * entropy(np.bincount(labels[side])) for side in (passes, ~passes))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("unordered", [False, True])
def test_split_node_matches_brute_force(seed, unordered):
    rng = np.random.default_rng(seed)
    bins = rng.permutation(np.arange(66) % 6)
    labels = (rng.random(66) < rng.random(6)[bins]).astype(np.intp)
    sets = [chosen for size in range(5) for chosen in combinations(range(5), size)]
    tests = [np.isin(bins, subset) for subset in sets if unordered or subset == tuple(range(len(subset)))]
    tests = [test for recorded in tests for test in (recorded, recorded | (bins == 5)) if test.any()]
    arguments = bins[:, None].astype(np.uint16), labels, np.ones(66), np.array([0, 6]), np.array([unordered]), 2
    for split in (split_node.run_interpreted, split_node.compiled):
        rows = np.arange(66)
        _, passed, _, passing, _ = split(rows, *arguments, np.zeros(0, np.intp))
        assert compute_split_entropy(labels, passing[bins]) == pytest.approx(
            min(compute_split_entropy(labels, test) for test in tests)
        )
        assert set(rows[:passed]) == set(np.flatnonzero(passing[bins]))


@pytest.mark.parametrize("name", ["cleveland", "budapest", "long_beach"])
@pytest.mark.parametrize("dictionary", [None, DICTIONARY])
def test_leaf_counts_match_the_training_rows(name, dictionary):
    X, y = load_hospital(name)
    X["ward"] = np.random.default_rng(0).choice([*"aaabbbcdefghijklmnop", *map(str, range(30)), None], len(X))
    model = TreeRulesClassifier(pruning=0, dictionary=dictionary).fit(X, y).model_
    tree, actual = model.values["tree"], {}
    for probabilities, label in zip(map(tuple, model.predict_proba(X)), y, strict=True):
        actual.setdefault(probabilities, np.zeros(2, int))[label] += 1
    for probabilities, counts in zip(tree.leaves, tree.counts, strict=True):
        assert sum(counts) >= 5 and counts[np.argmax(probabilities)] == max(counts)
        actual[probabilities] -= counts
    assert not np.any(list(actual.values()))


def test_fit_recovers_threshold_set_and_missing_conditions():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.random(900).round(2), "ward": rng.choice([*"abcd"], 900), "noise": rng.random(900)})
    X.loc[::9, "dose"] = np.nan
    y = X["dose"].isna() | ((X["dose"] > 0.7) & X["ward"].isin(["a", "c"]))
    model = TreeRulesClassifier().fit(X, y).model_
    assert (model.predict(X) == y).all() and len(model.rules()) <= 4
    assert "dose > 0.705" in str(model)
    assert reference.predict(model, {"dose": 99.0, "ward": "a", "noise": None}) is True


def test_fit_splits_an_ordered_feature_in_order():
    levels = ["none", "mild", "bad", "worst"]
    X = pd.DataFrame({"pain": pd.Categorical(levels * 10, levels, ordered=True)})
    assert "pain is at most mild" in str(TreeRulesClassifier().fit(X, X["pain"] > "mild").model_)


def test_fit_prunes_noise():
    rng = np.random.default_rng(0)
    assert len(TreeRulesClassifier().fit(rng.random((600, 5)), rng.integers(2, size=600)).model_.rules()) <= 6


@pytest.mark.parametrize("limit", [0, 5, 12])
def test_fit_respects_max_conditions(limit):
    X, y = load_hospital("cleveland")
    assert TreeRulesClassifier(max_conditions=limit).fit(X, y).model_.size.conditions <= limit
    assert TreeRulesClassifier().fit(X, y).model_.size.conditions > limit
