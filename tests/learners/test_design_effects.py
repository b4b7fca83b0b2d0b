"""Repeated visits must not pass for independent evidence."""

import numpy as np
import pandas as pd
import pytest

from conjoin.learners import ExceptionRulesClassifier, TreeRulesClassifier, find_exceptions
from conjoin.learners.design_effects import compute_split_design_effect
from tests.support.fusion_data import create_fast_fusion, generate_screen
from tests.support.planted_exceptions import build_guideline, generate_patients


def generate_shuffled_visits(seed, person_count=150, visit_count=10):
    """Return features, labels and groups. All are constant within a person, and the labels are shuffled."""
    X, y, _ = generate_patients(seed, person_count)
    groups = np.arange(person_count).repeat(visit_count)
    return X.iloc[groups], np.random.default_rng(seed).permutation(y)[groups], groups


@pytest.mark.parametrize(
    ("mask_by_person", "labels_by_person", "expected"), [(True, True, 8), (True, False, 1), (False, True, 1)]
)
def test_split_design_effect_is_the_visit_count_only_if_both_are_clustered(mask_by_person, labels_by_person, expected):
    random = np.random.default_rng(0)
    rows = np.arange(8000)
    groups = rows // 8
    mask = (random.random(8000) < 0.3)[groups if mask_by_person else rows]
    labels = random.integers(3, size=8000)[groups if labels_by_person else rows]
    assert compute_split_design_effect(mask, labels, groups) == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize(("learner", "max_mean_rules"), [(TreeRulesClassifier, 5), (ExceptionRulesClassifier, 2)])
def test_fit_learns_few_rules_from_shuffled_person_labels(learner, max_mean_rules):
    rule_counts = []
    for seed in range(4):
        X, y, groups = generate_shuffled_visits(seed)
        rule_counts.append(learner().fit(X, y, groups=groups).model_.size.rules)
    assert np.mean(rule_counts) <= max_mean_rules


def test_find_exceptions_finds_nothing_in_shuffled_person_labels():
    finding_counts = []
    for seed in range(10):
        X, y, groups = generate_shuffled_visits(seed)
        finding_counts.append(len(find_exceptions(build_guideline(X), X, y, groups=groups)))
    assert np.count_nonzero(finding_counts) <= 1


def test_find_exceptions_gives_the_same_evidence_for_duplicated_rows():
    X, y, _ = generate_patients(0, 2000)
    groups = np.arange(len(y)).repeat(4)
    (single,) = find_exceptions(build_guideline(X), X, y)
    repeated = find_exceptions(build_guideline(X), X.iloc[groups], y.iloc[groups], groups=groups)[0]
    assert np.log(repeated.p_value) == pytest.approx(np.log(single.p_value), rel=0.1)
    assert repeated.interval == pytest.approx(single.interval, abs=0.03)


def test_tree_keeps_a_split_on_a_feature_that_varies_between_visits():
    groups = np.arange(12).repeat(40)
    X = pd.DataFrame({"marker": np.random.default_rng(0).normal(size=len(groups))})
    y = X["marker"] > 1
    assert TreeRulesClassifier().fit(X, y, groups=groups).score(X, y) > 0.99


def test_fusion_interval_does_not_shrink_for_duplicated_rows():
    X, y = generate_screen(300)
    X = X[["qsar", "noise"]]
    groups = np.arange(len(y)).repeat(9)
    single = create_fast_fusion(generations=0).fit(X, y).fusion()
    repeated = create_fast_fusion(generations=0).fit(X.iloc[groups], y.iloc[groups], groups=groups).fusion()
    for expected, actual in zip(single.standings, repeated.standings, strict=True):
        assert np.ptp(actual.interval) == pytest.approx(np.ptp(expected.interval), rel=0.25)
