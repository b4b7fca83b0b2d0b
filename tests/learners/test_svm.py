import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.svm import SVC

from conjoin.learners import svm


@pytest.mark.parametrize("cost", [1e-4, 1, 30])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_fit_svm_smoothed_hinge_matches_an_exact_solver(monkeypatch, form, classes, cost):
    monkeypatch.setattr(svm, "MAX_LIBLINEAR_ROWS", 0)
    X, y = make_classification(300, 8, n_informative=4, n_classes=classes, random_state=classes)
    costs = cost * np.random.default_rng(0).uniform(0.2, 2, len(y))

    def compute_objective(positive, weights, intercept):
        return weights @ weights / 2 + costs @ np.maximum(1 - (2 * positive - 1) * (X @ weights + intercept), 0)

    for label, *fit in zip([1] if classes == 2 else range(3), *svm.fit_svm(form(X), y, costs), strict=True):
        exact = SVC(kernel="linear").fit(X, y == label, costs)
        assert compute_objective(y == label, *fit) < 1.01 * compute_objective(
            y == label, exact.coef_[0], exact.intercept_[0]
        )
