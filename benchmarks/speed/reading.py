"""Jobs for start-up, tables, model files, evaluation and reports."""

import operator
import pickle

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from conjoin.formats import from_estimator, load, read_table
from conjoin.learners import TreeRulesClassifier
from conjoin.reports import evaluate, report

from .context import ROW_COUNTS, BenchmarkContext, encode_categories
from .jobs import Workload, register_job


@register_job("start", ["--help", "demo"])
def prepare_startup(_context: BenchmarkContext, argument: str) -> Workload:
    return Workload(command=[argument])


@register_job("read a CSV", (1_000, 100_000, 1_000_000), "rows")
def prepare_csv_read(context: BenchmarkContext, row_count: int) -> Workload:
    """Adult. The peer is `pandas.read_csv` with PyArrow, which checks no cell and matches no spelling."""
    path = context.write_file("adult.csv", context.load_table(row_count=row_count))
    return Workload(
        call=lambda: read_table(path).shape,
        peer_calls=[lambda: pd.read_csv(path, engine="pyarrow").shape],
        answers_agree=operator.eq,
    )


@register_job("open a model", (1, 10, 100), "trees")
def prepare_model_load(context: BenchmarkContext, tree_count: int) -> Workload:
    """Fully grown trees on adult, of about 7,000 leaves each. The peer unpickles scikit-learn's forest, which checks
    nothing. The command is `show`."""
    X, y = context.load_labelled()
    forest = RandomForestClassifier(tree_count, random_state=0, n_jobs=-1).fit(encode_categories(X), y)
    model_path = context.write_file("forest.json", from_estimator(forest))
    pickle_path = context.write_file("forest.pkl", pickle.dumps(forest))
    return Workload(
        call=lambda: bool(load(model_path)),
        peer_calls=[lambda: len(pickle.loads(pickle_path.read_bytes()))],
        command=["show", model_path],
    )


@register_job("evaluate", ROW_COUNTS, "rows")
def prepare_evaluation(context: BenchmarkContext, row_count: int) -> Workload:
    """A tree on adult. The peer computes the same measures with scikit-learn, from given probabilities and without
    intervals."""
    table = context.load_table(row_count=row_count)
    model = TreeRulesClassifier().fit(*context.load_labelled(row_count=5_000)).model_
    y_true = np.asarray(table["income"] == model.classes[1])
    probabilities = model.predict_proba(table)[:, 1]

    def compute_sklearn_metrics() -> None:
        metrics.confusion_matrix(y_true, probabilities > 0.5)
        metrics.roc_auc_score(y_true, probabilities)
        metrics.brier_score_loss(y_true, probabilities)
        calibration_curve(y_true, probabilities)

    return Workload(
        call=lambda: len(str(evaluate(model, table))),
        peer_calls=[compute_sklearn_metrics],
        command=["evaluate", context.write_file("tree.json", model), context.write_file("adult.csv", table)],
    )


@register_job("report", (5, 50, 500), "trees")
def prepare_report(context: BenchmarkContext, tree_count: int) -> Workload:
    """XGBoost of depth 6, with its performance on 5,000 rows of adult."""
    X, y = context.load_labelled(row_count=5_000)
    X = encode_categories(X)
    table = X.assign(income=(y == ">50K").astype(int))
    booster = XGBClassifier(n_estimators=tree_count).fit(X, table["income"])
    model = from_estimator(booster, table, "income")
    model_path = context.write_file("model.json", model)
    table_path = context.write_file("t.csv", table)
    output_path = context.write_file("report.html")
    return Workload(
        call=lambda: report(model, table).save(output_path),
        command=["report", model_path, "--data", table_path, "-o", output_path],
    )
