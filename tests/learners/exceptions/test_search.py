"""The scan, Apriori and the p-value, each beside a slow and obvious way to get the same."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import fisher_exact

from conjoin.learners.exceptions.columns import build_search_columns
from conjoin.learners.exceptions.mining import find_best_itemset
from conjoin.learners.exceptions.scanning import NET_GAIN
from conjoin.learners.exceptions.search import ConjunctionSearch, evaluate_condition, order_conditions
from conjoin.learners.exceptions.significance import compute_log_bonferroni_factor, compute_log_fisher_p
from conjoin.rules import Feature, Member, Missing, Threshold
from conjoin.rules.text.formatting import choose_shorter_category_list

FEATURES = (
    Feature("x"),
    Feature("colour", "category", tuple("abcde"), groups=(("early", ("a", "b")),)),
    Feature("trim", "category", tuple("abcd")),
    Feature("grade", "ordered", ("low", "middle", "high")),
)


def generate_table(seed, rows=200):
    """With blanks, and with categories that are not listed."""
    rng = np.random.default_rng(seed)
    matrix = np.array([rng.integers(size, size=rows) for size in (6, 6, 5, 3)], float)
    matrix[rng.random(matrix.shape) < 0.15 * (seed % 2)] = np.nan
    return matrix, rng.normal(size=rows)


def evaluate_mask(condition, matrix):
    return evaluate_condition(condition, FEATURES, matrix)


def create_search(features, matrix, labels):
    return ConjunctionSearch(build_search_columns(features, matrix, labels, 12), len(labels), 0.0, 1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_predicate_mask_matches_its_condition_and_text(seed):
    matrix, gains = generate_table(seed)
    actual = create_search(FEATURES, matrix, (gains > 0) * 1).find_best_predicates(
        np.arange(len(gains)), gains, NET_GAIN, 99
    )
    assert len(actual) == 6  # Four features, a group and a pair.
    for merit, predicate in actual:
        assert (predicate.mask == evaluate_mask(predicate.condition, matrix)).all()
        assert merit == pytest.approx(gains[predicate.mask].sum() - predicate.penalty)
        if isinstance(member := predicate.condition, Member) and member.feature != "grade":
            feature = next(feature for feature in FEATURES if feature.name == member.feature)
            assert choose_shorter_category_list(feature, member) == (member.values, member.negated)


@pytest.mark.parametrize("seed", range(12))
def test_scan_finds_the_best_threshold(seed):
    matrix, gains = generate_table(seed)
    options = [
        Threshold("x", op, cut + 0.5, blank) for op in ("<=", ">") for cut in range(5) for blank in (False, True)
    ]
    options += [Missing("x"), ~Missing("x")] if seed % 2 else []
    ((merit, _),) = create_search(FEATURES[:1], matrix[:1], (gains > 0) * 1).find_best_predicates(
        np.arange(200), gains, NET_GAIN
    )
    assert merit == pytest.approx(max(gains[evaluate_mask(option, matrix)].sum() for option in options))


@pytest.mark.parametrize("seed", range(12))
def test_scan_finds_the_best_category_set(seed):
    rng = np.random.default_rng(seed)
    feature, values = Feature("c", "category", tuple("abcdefg")), rng.integers(7, size=(1, 200)).astype(float)
    gains = rng.normal(size=200) + 0.5 * (-1) ** values[0]
    sets = [chosen for size in range(1, 7) for chosen in itertools.combinations(range(7), size)]
    ((merit, _),) = create_search([feature], values, (gains > 0) * 1).find_best_predicates(
        np.arange(200), gains, NET_GAIN
    )
    assert merit == pytest.approx(max(gains[np.isin(values[0], chosen)].sum() for chosen in sets))


@pytest.mark.parametrize("seed", (0, 1))
def test_condition_priors_sum_to_at_most_one(seed):
    matrix, gains = generate_table(seed, 300)
    total = 0.0
    for column in build_search_columns(FEATURES, matrix, (gains > 0) * 1, 12):
        known, missing_factor = len(column.nats) - 2, 1 + math.exp(-column.nats[-1])
        for size, nats in enumerate(column.nats[:-1]):
            subset_count = math.comb(known, size) if column.unordered else 1
            sides = 1 if column.unordered and 2 * size == known else 2
            total += math.exp(-nats) * missing_factor * (subset_count * sides if size else seed)
    assert 0.7 < total <= 1 + 1e-9


def test_bonferroni_weights_sum_to_at_most_one():
    nats = -np.log([0.4, 0.3, 0.2, 0.1])
    every = [chosen for size in range(1, 5) for chosen in itertools.combinations(nats, size)]
    assert (
        0.5
        < 3 * 2 * sum(math.exp(-compute_log_bonferroni_factor(chosen, rule_count=3, class_count=3)) for chosen in every)
        <= 1
    )


def test_scan_omits_rare_categories():
    feature, values = Feature("c", "category", tuple("abcdefg")), np.repeat(np.arange(7.0), 20)[None]
    gains, rows = np.where(values[0] < 2, 1.0, -1.0), np.arange(16, 140)
    ((_, predicate),) = create_search([feature], values, (gains > 0) * 1).find_best_predicates(rows, gains, NET_GAIN)
    assert predicate.condition == Member("c", ("b",))


def test_order_conditions_merges_sets_where_exact():
    def merge_sets(*sets):
        return order_conditions([SimpleNamespace(condition=item) for item in sets], FEATURES)

    not_a, not_b, not_c = (Member("trim", (label,), negated=True) for label in "abc")
    assert merge_sets(Member("trim", ("a", "b")), not_a) == (Member("trim", ("b",)),)
    assert merge_sets(not_a, not_b, not_c) == (not_a, not_b, not_c)  # "Is d" would misread an unseen value.
    early, other = Member("colour", ("a", "b"), negated=True), Member("colour", ("c",), negated=True)
    assert merge_sets(early, other) == (early, other)


def test_fisher_p_matches_scipy():
    rng = np.random.default_rng(0)
    for hits, misses, other_hits, other_misses in rng.integers(0, (60, 20, 200, 900), (200, 4)).tolist():
        size = hits + misses
        actual = math.exp(compute_log_fisher_p(hits, size, hits + other_hits, size + other_hits + other_misses))
        expected = fisher_exact([[hits, misses], [other_hits, other_misses]], "greater").pvalue
        assert actual == pytest.approx(expected, rel=1e-6) or (actual == 1 and expected >= 0.5)


def test_find_best_itemset_accepts_exactly_min_support():
    values = np.array([[1.0] * 7 + [0.0] * 93])
    wrong = np.arange(100) < 25
    search, gains = create_search([Feature("x")], values, wrong * 1), np.where(wrong, 1.0, -1.0)
    (predicate,) = find_best_itemset(search, np.ones(100, bool), np.flatnonzero(wrong), gains, 0.28)
    assert predicate.mask.sum() == 7
    assert find_best_itemset(search, np.ones(100, bool), np.flatnonzero(wrong), gains, 0.29) == ()


@pytest.mark.parametrize("seed", range(5))
def test_find_best_itemset_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.integers(2, size=(5, 300)).astype(float)
    wrong = rng.random(300) < 0.1 + 0.7 * matrix[:3].all(axis=0)
    features, gains = [Feature(f"x{index}") for index in range(5)], np.where(wrong, 1.0, -1.0)
    actual = find_best_itemset(
        create_search(features, matrix, wrong * 1), np.ones(300, bool), np.flatnonzero(wrong), gains, 0.05
    )
    sides = [values == (values[wrong].mean() > values.mean()) for values in matrix]
    covers = [np.all(items, axis=0) for size in (1, 2, 3) for items in itertools.combinations(sides, size)]
    best = max(gains[cover].sum() for cover in covers if cover[wrong].mean() >= 0.05)
    assert gains[np.all([predicate.mask for predicate in actual], axis=0)].sum() == best
