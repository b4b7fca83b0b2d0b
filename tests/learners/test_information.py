import numpy as np
import pandas as pd
import pytest

from conjoin.learners import LinearRulesClassifier
from conjoin.learners.information import MAX_PARAMETERS
from conjoin.rules.disclosure import withhold_small_cells


def fit_matrices(X, y, **options):
    """Return the stored Hessian and second moments of a binary logistic model."""
    information = LinearRulesClassifier().fit(X, y, **options).model_.decision.sites[0].information
    size = len(information.moments.diagonal)
    return information.hessian.to_matrix(size), information.moments.to_matrix(size)


def build_flags(overlap):
    """Return two flags of 40 people each in 400, with `overlap` people in both, and a balanced outcome."""
    indices = np.arange(400)
    smoker = np.where(indices < 40, "yes", "no")
    infected = np.where((indices >= 40 - overlap) & (indices < 80 - overlap), "yes", "no")
    return pd.DataFrame({"smoker": smoker, "infected": infected}), indices % 2


def test_fit_stores_the_same_cell_for_zero_to_four_people():
    cells = [fit_matrices(*build_flags(overlap))[1][1, 2] for overlap in (0, 1, 2, 3, 4, 20)]
    assert len(set(cells[:5])) == 1
    assert cells[5] == pytest.approx(20, abs=5)


def test_fit_withholds_a_cell_of_one_persons_many_visits():
    X, y = build_flags(1)
    people = np.repeat(np.arange(400), 8)
    with_person = fit_matrices(X.iloc[people], y[people], groups=people)[1][1, 2]
    X, y = build_flags(0)
    assert fit_matrices(X.iloc[people], y[people], groups=people)[1][1, 2] == with_person


def test_fit_stores_matrices_that_do_not_follow_one_extreme_value():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.normal(50_000, 8_000, 200), "age": rng.normal(50, 10, 200)})
    y = rng.integers(0, 2, 200)
    matrices = [fit_matrices(X.assign(income=[income, *X.income[1:]]), y) for income in (7e6, 9e9)]
    np.testing.assert_array_equal(*matrices)


def test_fit_stores_moments_that_do_not_give_a_persons_value_by_difference():
    """The sum of ages over one ward, less that over a flag that covers all of the ward but one person."""
    errors = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        indices = np.arange(120)
        X = pd.DataFrame(
            {
                "age": rng.normal(size=120),
                "ward": np.where(indices < 30, "b", "a"),
                "flag": np.where(indices < 29, "y", "n"),
            }
        )
        hessian, moments = fit_matrices(X, indices % 2)
        true_age = X.age[29] - X.age.mean()
        errors.append([moments[1, 2] - moments[1, 3] - true_age, 4 * (hessian[1, 2] - hessian[1, 3]) - true_age])
    assert (np.std(errors, axis=0) > 0.6).all()


def test_withhold_small_cells_keeps_large_and_structural_cells():
    counts = np.array([[100.0, 50, 40, 6], [50, 50, 20, 0], [40, 20, 40, 3], [6, 0, 3, 6]])
    is_structural = np.zeros((4, 4), bool)
    is_structural[[1, 3], [3, 1]] = True
    expected = counts.copy()
    expected[[2, 3], [3, 2]] = 2
    np.testing.assert_allclose(withhold_small_cells(counts, counts, is_structural), expected)


def test_fit_stores_no_information_past_the_parameter_limit():
    rng = np.random.default_rng(0)
    model = LinearRulesClassifier().fit(rng.normal(size=(60, MAX_PARAMETERS)), np.arange(60) % 2).model_
    assert model.decision.sites[0].information is None
