"""Peer SQL for a random forest. Each query predicts the table `cases` into the column `output_label`."""

import pickle
import subprocess
from typing import Any

ORBITAL_SCRIPT = """
import pickle, sys, orbital, orbital.types, sklearn.pipeline
forest = pickle.load(sys.stdin.buffer)
types = {name: orbital.types.DoubleColumnType() for name in forest.feature_names_in_}
pipeline = orbital.parse_pipeline(sklearn.pipeline.Pipeline([("forest", forest)]), types)
print(orbital.export_sql("cases", pipeline, optimize=False, separate_trees=True))
"""


def build_orbital_query(forest: Any, python: str) -> str:
    """Return the SQL that orbital, under the interpreter `python`, generates for `forest`."""
    return subprocess.check_output([python, "-c", ORBITAL_SCRIPT], input=pickle.dumps(forest)).decode()


def build_case_query(forest: Any) -> str:
    """Return SQL for `forest` in m2cgen's style: a CASE per split and a sum per class, without NULLs or casts."""

    def format_node(tree: Any, node: int, class_index: int) -> str:
        if tree.children_left[node] < 0:
            return f"{tree.value[node, 0, class_index]:.17e}"
        left = format_node(tree, tree.children_left[node], class_index)
        right = format_node(tree, tree.children_right[node], class_index)
        predicate = f"{forest.feature_names_in_[tree.feature[node]]} <= {tree.threshold[node]:.17e}"
        return f"CASE WHEN {predicate} THEN {left} ELSE {right} END"

    def format_score(class_index: int) -> str:
        return " + ".join(format_node(estimator.tree_, 0, class_index) for estimator in forest.estimators_)

    return f"SELECT CASE WHEN {format_score(1)} > {format_score(0)} THEN 1 ELSE 0 END AS output_label FROM cases"
