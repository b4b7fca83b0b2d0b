"""Conversion of binary classifiers to plain trees for Veritas, whose own converter misreads XGBoost 3.5."""

import json
from typing import Any

import numpy as np
from scipy.special import logit
from xgboost import XGBClassifier

from .veritas_search import TreeArrays, VeritasSearch


def export_ensemble(classifier: Any, check_rows: np.ndarray) -> VeritasSearch:
    """Return a search over the booster or forest `classifier`, which verifies its margins on `check_rows`."""
    # Both libraries round their inputs to float32, and Veritas does not.
    check_rows = check_rows.astype(np.float32).astype(float)
    if isinstance(classifier, XGBClassifier):
        learner = json.loads(classifier.get_booster().save_raw("json"))["learner"]
        trees = [_export_xgboost_tree(tree) for tree in learner["gradient_booster"]["model"]["trees"]]
        (base_probability,) = json.loads(learner["learner_model_param"]["base_score"])
        margins = classifier.predict(check_rows, output_margin=True)
        return VeritasSearch(trees, float(logit(base_probability)), check_rows, margins)
    trees = [_export_sklearn_tree(estimator.tree_) for estimator in classifier.estimators_]
    margins = (classifier.predict_proba(check_rows)[:, 1] - 0.5) * len(trees)
    return VeritasSearch(trees, 0.0, check_rows, margins)


def _export_xgboost_tree(tree: dict[str, Any]) -> TreeArrays:
    # XGBoost stores a leaf's value in the field of a split's threshold.
    values = np.array(tree["split_conditions"], np.float32).tolist()
    return TreeArrays(tree["left_children"], tree["right_children"], tree["split_indices"], values, values)


def _export_sklearn_tree(tree: Any) -> TreeArrays:
    strict_thresholds = np.nextafter(tree.threshold, np.inf)  # scikit-learn tests `<=`.
    leaf_values = tree.value[:, 0, 1] - 0.5
    arrays = (tree.children_left, tree.children_right, tree.feature, strict_thresholds, leaf_values)
    return TreeArrays(*(array.tolist() for array in arrays))
