"""scikit-learn's estimator checks, as every learner must pass them."""

import warnings

from sklearn.utils.estimator_checks import check_estimator

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "the minimum of 5 rows a rule counts rows, not weights",
}


def assert_passes_estimator_checks(estimator):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(estimator, expected_failed_checks=EXPECTED_FAILURES, on_fail=None, on_skip=None)
    assert len(results) > 40
    failed = [f"{result['check_name']}: {result['exception']!r}" for result in results if result["status"] == "failed"]
    assert not failed, "\n".join(failed)
