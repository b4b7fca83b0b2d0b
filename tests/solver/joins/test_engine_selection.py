"""Which engine `join` selects by default."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from conjoin.formats import from_estimator
from conjoin.solver import join

ENTRY_POINTS = {"clingo": "enumeration.JoinProgram.enumerate_keys", "descent": "join.find_keys_by_descent"}


def make_tree(leaf_count):
    return DecisionTreeClassifier(max_leaf_nodes=leaf_count, random_state=0)


@pytest.mark.parametrize(
    ("estimators", "expected_engine"),
    [
        ([make_tree(8), make_tree(8)], "clingo"),
        ([make_tree(8), LogisticRegression()], "clingo"),
        ([RandomForestClassifier(3, max_depth=2, random_state=0), make_tree(4)], "clingo"),
        ([RandomForestClassifier(5, random_state=0), make_tree(4)], "descent"),
        ([GradientBoostingClassifier(n_estimators=20, random_state=0), make_tree(4)], "descent"),
        ([make_tree(10), make_tree(10), make_tree(10)], "descent"),
    ],
)
def test_default_engine_depends_on_model_size(monkeypatch, estimators, expected_engine):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    models = []
    for index, estimator in enumerate(estimators):
        labels = rows.iloc[:, index] + rng.normal(size=len(rows)) > 0
        models.append(from_estimator(estimator.fit(rows, labels), target=f"target{index}"))
    other_engine = "descent" if expected_engine == "clingo" else "clingo"
    expected_tuples = join(*models, engine=other_engine).tuples
    monkeypatch.delattr(f"conjoin.solver.joins.{ENTRY_POINTS[other_engine]}")
    assert join(*models).tuples == expected_tuples
