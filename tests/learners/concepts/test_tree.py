"""The tree's invariants, against plain counting."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from conjoin.learners.concepts import ConceptHierarchy, operators
from conjoin.learners.concepts.vectors import MAX_SLOTS, UNIT
from tests.support.clinic import generate_patients


def compute_expected_counts(tree, case):
    counts = Counter()
    for attribute_index, attribute in enumerate(tree.cases.attributes):
        cell = tree.cases.values[case, attribute_index]
        if np.isnan(cell) or attribute.name == tree.target:
            continue
        if attribute.feature.categorical:
            for code in tree.cases.sets.get_category_indices(cell):
                counts[tree._slots[attribute_index, code % MAX_SLOTS]] += UNIT
        else:
            normalized = tree.normalize_values(tree.cases.values[case : case + 1])[0, attribute_index]
            counts[tree._slots[attribute_index, 0]] += round((min(max(normalized, -1), 2) - 0.5) * 181)
    return np.array([counts[slot] for slot in range(tree.nodes.counts.shape[1])], np.int64)


def assert_counts_consistent(hierarchy):
    tree, nodes = hierarchy._tree, hierarchy._tree.nodes

    def check_node(node):
        cases, counts = [], np.zeros(nodes.counts.shape[1], np.int64)
        assert nodes.fanout[node] >= min(2, len(hierarchy))
        for member in nodes.members[node, : nodes.fanout[node]]:
            assert (nodes.case_parent[~member] if member < 0 else nodes.parent[member]) == node
            member_cases, member_counts = (
                ([~member], compute_expected_counts(tree, ~member)) if member < 0 else check_node(member)
            )
            cases, counts = cases + member_cases, counts + member_counts
        assert nodes.counts[node].tolist() == counts.tolist()
        assert (nodes.size[node], nodes.squared_norm[node]) == (len(cases), counts @ counts)
        return cases, counts

    assert sorted(check_node(0)[0]) == list(range(len(hierarchy)))


@pytest.mark.parametrize("seed", range(8))
def test_node_counts_match_reference_after_random_operations(seed, tmp_path):
    random, hierarchy = np.random.default_rng(seed), ConceptHierarchy()
    for step in range(14):
        action = random.integers(5)
        if action < 3 or not len(hierarchy):
            rows = generate_patients(
                random.choice([1, 2, 9, 60]), 100 * seed + step, missing_rate=random.choice([0, 0.3, 1])
            )
            rows["name"] = [f"{step} {row}" for row in range(len(rows))]
            hierarchy.add(rows.sample(random.integers(1, 9), axis=1, random_state=step))
        elif action == 3:
            hierarchy.forget(random.permutation(hierarchy.ids)[: random.choice([1, 5, 100])].tolist())
        else:
            hierarchy.save(tmp_path / "h.json")
            hierarchy = ConceptHierarchy.load(tmp_path / "h.json")
        assert_counts_consistent(hierarchy)


def test_add_bounds_slot_count_for_high_cardinality_column():
    hierarchy = ConceptHierarchy().add(pd.DataFrame({"name": [f"n{i}" for i in range(700)]}))
    assert hierarchy._tree.nodes.counts.shape[1] == MAX_SLOTS
    assert_counts_consistent(hierarchy)


@pytest.mark.parametrize("seed", range(3))
def test_add_is_invariant_to_batching_saving_and_pickling(seed, tmp_path):
    rows, query_rows = generate_patients(330, seed), generate_patients(40, 99)
    rows["late"] = np.where(rows.index >= 270, np.random.default_rng(seed).normal(size=330), np.nan)
    rows.loc[300:, "skin"], query_rows["late"] = "blue", 0.5
    single_batch, many_batches = ConceptHierarchy("illness").add(rows), ConceptHierarchy("illness")
    cuts = sorted({0, 1, 2, 270, 330, *np.random.default_rng(seed).integers(330, size=8).tolist()})
    for start, end in zip(cuts, cuts[1:], strict=False):
        many_batches.add(rows[start:end] if end > 270 else rows[start:end].drop(columns="late"))
        many_batches.predict(query_rows)
        if start % 3 == 0:
            many_batches.save(tmp_path / "h.json")
            many_batches = ConceptHierarchy.load(tmp_path / "h.json")
        elif start % 3 == 1:
            many_batches = pickle.loads(pickle.dumps(many_batches))
    assert many_batches._build_record() == single_batch._build_record()
    assert np.array_equal(many_batches.probabilities(query_rows), single_batch.probabilities(query_rows))


def test_insert_cases_compiled_matches_interpreted(monkeypatch):
    outlines = []
    for implementation in (operators.insert_cases.compiled, operators.insert_cases.run_interpreted):
        monkeypatch.setattr(
            operators.insert_cases, "select_implementation", lambda steps, implementation=implementation: implementation
        )
        outlines.append(ConceptHierarchy().add(generate_patients(120))._tree.get_outline())
    assert outlines[0] == outlines[1]


@pytest.mark.parametrize("order", ["shuffled", "by class", "by age"])
def test_clusters_recover_groups_in_any_row_order(order):
    rows = generate_patients(900)
    rows = rows if order == "shuffled" else rows.sort_values("illness" if order == "by class" else "age")
    hierarchy = ConceptHierarchy("illness").add(rows)
    assert adjusted_rand_score(rows.illness, hierarchy.clusters()) > 0.85
    assert adjusted_rand_score(rows.illness, hierarchy.clusters(rows)) > 0.85
    assert hierarchy.depth <= 14


@pytest.mark.parametrize(
    "column", [["same"] * 10_000, np.arange(10_000), 1.05 ** np.arange(10_000), [None] * 10_000], ids=list("abcd")
)
def test_depth_is_bounded_for_identical_or_sorted_rows(column):
    assert ConceptHierarchy().add(pd.DataFrame({"x": column})).depth <= 20


def test_clusters_do_not_split_identical_cases():
    hierarchy = ConceptHierarchy().add(pd.DataFrame({"x": ["a"] * 50 + ["b"] * 30}))
    assert Counter(hierarchy.clusters(level=4)) == {"1": 50, "2": 30}


def test_tree_structure_is_independent_of_labels():
    rows = generate_patients(200)
    labelled, unlabelled = ConceptHierarchy("illness").add(rows), ConceptHierarchy().add(rows.drop(columns="illness"))
    assert labelled._tree.get_outline() == unlabelled._tree.get_outline()
