import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from conjoin.learners.logistic import add_intercept, fit_logistic, fit_maximum_likelihood


def generate_rows():
    random = np.random.default_rng(0)
    regressors = random.normal(size=(2, 500))
    return regressors, random.random(500) < expit(regressors[0] - 1)


def test_fit_logistic_matches_scikit_learn():
    regressors, positive = generate_rows()
    expected = LogisticRegression(tol=1e-8).fit(regressors.T, positive)
    weights = fit_logistic(regressors, positive, np.eye(2)).weights
    assert weights == pytest.approx([*expected.intercept_, *expected.coef_[0]], abs=0.01)


def test_fit_maximum_likelihood_compensates_for_a_large_offset():
    regressors, positive = generate_rows()
    design = add_intercept(regressors)
    shifted = fit_maximum_likelihood(design, positive, offset=12.0)
    assert shifted.converged
    assert shifted.weights + [12, 0, 0] == pytest.approx(fit_maximum_likelihood(design, positive).weights, abs=1e-6)


def test_fit_maximum_likelihood_does_not_converge_on_separable_classes():
    regressors, _ = generate_rows()
    assert not fit_maximum_likelihood(add_intercept(regressors), regressors[0] > 0).converged
