"""Distances and votes, against plain Python."""

import numpy as np
import pandas as pd
import pytest

from conjoin.learners.concepts import ConceptHierarchy, neighbours
from conjoin.learners.concepts import distances as search
from tests.support.clinic import generate_patients


def compute_expected_contrast(cell, other, is_numeric, missing_contrast, sets):
    if np.isnan(cell):
        return 0
    if np.isnan(other):
        return missing_contrast
    if is_numeric:
        return min(1, abs(cell - other))
    categories, other_categories = set(sets.get_category_indices(cell)), set(sets.get_category_indices(other))
    return len(categories ^ other_categories) / (len(categories) + len(other_categories))


def compute_expected_contrasts(row, case, measure, sets):
    return [
        compute_expected_contrast(*cells, sets)
        for cells in zip(row, case, measure.is_numeric, measure.missing_contrast, strict=True)
    ]


@pytest.mark.parametrize("through_concepts", [False, True])
def test_find_neighbours_matches_reference_distances(through_concepts, monkeypatch):
    monkeypatch.setattr(neighbours, "MAX_CASES_FOR_FULL_SCAN", 800 if through_concepts else 10_000)
    monkeypatch.setattr(neighbours, "_PROBE_COUNT", 2)
    hierarchy, query_rows = ConceptHierarchy("illness").add(generate_patients(1500)), generate_patients(6, 1)
    query_rows["signs"] = [["cough", "limp", "new"], "rash", None, ["tired", "rash"], [], ["new", "newer"]]
    tree, finder, batch = hierarchy._tree, hierarchy._cache.get_voter(6).finder, hierarchy._encode_rows(query_rows, 6)
    normalized_values, measure = tree.normalize_values(batch.values), finder.measure._replace(pool=batch.sets.pool)
    (result,) = finder.find_neighbours(normalized_values, batch.sets)
    assert result.cases.shape == (6, search.CANDIDATE_COUNT if through_concepts else 1500)
    for row, cases, distances in zip(normalized_values, result.cases, result.distances, strict=True):
        expected = np.array(
            [compute_expected_contrasts(row, case, measure, batch.sets) for case in tree.normalized_values]
        )
        assert distances == pytest.approx(expected[cases] @ measure.weights)
        assert np.sort(distances)[:3] == pytest.approx(np.sort(expected @ measure.weights)[:3])
        assert search.compute_contrasts(np.tile(row, (1500, 1)), tree.normalized_values, measure) == pytest.approx(
            expected
        )


def test_cohesiveness_equals_mean_pairwise_similarity():
    rows = pd.DataFrame({"a": ["x", "x", "y"], "b": [["p", "q"], ["p"], ["r"]]})
    # The first two share all of a and two thirds of b, and the third shares nothing.
    assert ConceptHierarchy().add(rows).concepts(0)[0].cohesiveness == pytest.approx((1 + 2 / 3) / 2 / 3)


def test_predict_returns_base_rate_for_uninformative_row():
    random = np.random.default_rng(0)
    sex, sick = random.integers(2, size=12_000), random.random(12_000) < 0.3
    rows = pd.DataFrame({"sex": np.array(["f", "m"])[sex], **{f"sign{i}": sick for i in range(4)}}).sort_values("sign0")
    hierarchy = ConceptHierarchy().add(rows)
    values, confidence, *_ = hierarchy.predict({"sex": "f", "sign1": None, "sign2": None, "sign3": None}, "sign0")
    assert (values[0], confidence[0]) == (False, pytest.approx(0.7, abs=0.02))


def test_predict_learns_checkerboard_in_large_hierarchy():
    points = np.random.default_rng(0).random((21_000, 2))
    rows = pd.DataFrame(points, columns=["x", "y"]).assign(colour=(points * 8).astype(int).sum(axis=1) % 2)
    predicted = ConceptHierarchy("colour").add(rows[:20_000]).predict(rows[20_000:]).values
    assert (predicted == rows.colour[20_000:]).mean() > 0.92


def test_predict_learns_interaction_among_noise_columns():
    rows = pd.DataFrame(np.random.default_rng(0).choice(list("abc"), (700, 7)), columns=list("pqrstuv"))
    rows = rows.assign(same=rows.p == rows.q, name=[f"n{i}" for i in range(700)])
    predicted = ConceptHierarchy("same").add(rows[:400]).predict(rows[400:]).values
    assert (predicted == rows.same[400:]).mean() > 0.95
