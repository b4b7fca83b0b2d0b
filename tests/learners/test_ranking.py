import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from conjoin.learners.ranking import average_curves, compute_auc, compute_roc_curve


def generate_tied_scores(seed, rows=200):
    random = np.random.default_rng(seed)
    positive = np.arange(rows) % 4 == 0
    return positive, np.round(random.normal(size=rows) + positive, 1)


@pytest.mark.parametrize("max_fpr", [1.0, 0.25, 0.013])
def test_compute_auc_matches_scikit_learn(max_fpr):
    positive, scores = generate_tied_scores(0)
    area = compute_auc(positive, scores, max_fpr).value
    standardised = (1 + (area - max_fpr / 2) / (1 - max_fpr / 2)) / 2
    assert standardised == pytest.approx(roc_auc_score(positive, scores, max_fpr=max_fpr))


@pytest.mark.parametrize("max_fpr", [1.0, 0.1])
def test_average_curves_has_the_mean_area(max_fpr):
    curves = [compute_roc_curve(*generate_tied_scores(seed, 40 + seed)) for seed in range(3)]
    areas = [curve.area(max_fpr) for curve in curves]
    assert average_curves(curves, np.array([1, 2, 5])).area(max_fpr) == pytest.approx(
        np.average(areas, weights=[1, 2, 5])
    )


def test_compute_auc_error_matches_delong():
    positive, scores = generate_tied_scores(1)
    wins = (np.sign(scores[positive, None] - scores[~positive]) + 1) / 2
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    assert compute_auc(positive, scores).error == pytest.approx(variance**0.5)


@pytest.mark.parametrize("max_fpr", [1.0, 0.2])
def test_auc_interval_has_nominal_coverage(max_fpr):
    true = compute_auc(*generate_tied_scores(0, 200_000), max_fpr).value
    intervals = [compute_auc(*generate_tied_scores(seed, 300), max_fpr).interval for seed in range(400)]
    assert 0.92 < np.mean([low < true < high for low, high in intervals]) < 0.98


@pytest.mark.parametrize(
    ("scores", "corners"),
    [
        ([1, 1, 1, 1], [(0, 0), (1, 1)]),
        ([1, 2, 3, 4], [(0, 0), (1, 1)]),
        ([4, 3, 2, 1], [(0, 0), (0, 1), (1, 1)]),
        ([4, 2, 3, 1], [(0, 0), (0, 0.5), (0.5, 1), (1, 1)]),
    ],
)
def test_hull_returns_the_expected_corners(scores, corners):
    hull = compute_roc_curve(np.array([True, True, False, False]), np.array(scores, float)).hull()
    assert list(zip(hull.fpr, hull.tpr, strict=True)) == corners
