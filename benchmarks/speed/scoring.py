"""Jobs that import models, predict with them, export them, and run their SQL."""

import pickle
from functools import partial
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from conjoin.formats import from_estimator, to_asp, to_sql

from ..tables import LabelledData
from .context import BenchmarkContext, encode_categories
from .jobs import Call, Workload, register_job
from .peers.sql import build_case_query, build_orbital_query

ESTIMATORS = {
    "one tree": DecisionTreeClassifier(min_samples_leaf=5, random_state=0),
    "random forest": RandomForestClassifier(random_state=0),
    "gradient boosting": GradientBoostingClassifier(random_state=0),
    "histogram boosting": HistGradientBoostingClassifier(early_stopping=False),
    "XGBoost": XGBClassifier(),
    "LightGBM": LGBMClassifier(verbose=-1),
}
PANDAS_SCRIPT = """
import pickle, sys, pandas
model_path, input_path, output_path = sys.argv[1:]
model = pickle.load(open(model_path, "rb"))
is_parquet = input_path.endswith("parquet")
table = pandas.read_parquet(input_path) if is_parquet else pandas.read_csv(input_path, engine="pyarrow")
probabilities = model.predict_proba(table[model.feature_names_in_])
table["prediction"] = model.classes_[probabilities.argmax(axis=1)]
table[[f"probability_{label}" for label in model.classes_]] = probabilities
write_table = table.to_parquet if is_parquet else table.to_csv
write_table(output_path, index=False)
"""


@register_job("import a forest", (2, 15, 150), "trees")
def prepare_forest_import(context: BenchmarkContext, tree_count: int) -> Workload:
    """Fully grown trees on adult, so a million leaves at the largest size. The import checks itself on every row and
    on probes. In place of a peer stands the time that the forest took to fit, on one core."""
    X, y = context.load_labelled()
    X = encode_categories(X)
    forest = RandomForestClassifier(tree_count, random_state=0).fit(X, y)
    pickle_path = context.write_file("forest.pkl", pickle.dumps(forest))
    table_path = context.write_file("adult.csv", X)
    return Workload(
        call=lambda: bool(from_estimator(forest, X)),
        peer_calls=[lambda: len(RandomForestClassifier(tree_count).fit(X, y))],
        command=["import", pickle_path, "--data", table_path, "--trusted", "-o", context.write_file("forest.json")],
    )


@register_job("predict: {}", (1, 100_000, 1_000_000), "rows", variants=ESTIMATORS)
def prepare_prediction(context: BenchmarkContext, row_count: int, variant: str) -> Workload:
    """Each source has its default size, is fitted on 10,000 rows of adult, and is its own peer. The tree gets a
    frame and the others an array, on which a booster's own method skips its wrapper's checks."""
    X, y = context.load_labelled(row_count=10_000)
    X = encode_categories(X)
    estimator = ESTIMATORS[variant].fit(X, y == ">50K")
    model = from_estimator(estimator)
    samples = X.sample(row_count, replace=True, random_state=0)
    if variant != "one tree":
        samples = np.ascontiguousarray(samples)
    return Workload(
        call=lambda: model.predict(samples),
        peer_calls=[_create_native_predict_call(estimator, samples)],
        answers_agree=lambda labels, peer_outputs: np.array_equal(labels, peer_outputs > 0.5),
    )


def _create_native_predict_call(estimator: Any, samples: Any) -> Call:
    """Return the fastest call by which `estimator` predicts `samples`."""
    thread_count = 1 if len(samples) == 1 else -1  # Threads only add overhead for a single row.
    if "n_jobs" in estimator.get_params():
        estimator.set_params(n_jobs=thread_count)
    if isinstance(estimator, XGBClassifier):
        return partial(estimator.get_booster().inplace_predict, samples)
    if isinstance(estimator, LGBMClassifier):
        return partial(estimator.booster_.predict, samples, num_threads=thread_count)
    return partial(estimator.predict, samples)


@register_job("score a file: {}", (1_000, 1_000_000, 10_000_000), "rows", variants=("CSV", "Parquet"))
def prepare_file_scoring(context: BenchmarkContext, row_count: int, variant: str) -> Workload:
    """`conjoin predict` with a tree on heart patients, against a script that reads with pandas and PyArrow,
    predicts with scikit-learn and writes with pandas. Both write every column and the probabilities."""
    tree = ESTIMATORS["one tree"].fit(*context.load_labelled("heart/cleveland.csv"))
    block = context.load_table("heart/cleveland.csv", min(row_count, 100_000))
    block_count = row_count // len(block)
    if variant == "CSV":
        header, body = block.to_csv(index=False).split("\n", 1)
        input_path = context.write_file("in.csv", f"{header}\n{body * block_count}")
    else:
        input_path = context.write_file("in.parquet", pd.concat([block] * block_count))
    output_path = input_path.with_stem("out")
    model_path = context.write_file("tree.json", from_estimator(tree))
    pickle_path = context.write_file("tree.pkl", pickle.dumps(tree))
    return Workload(
        command=["predict", model_path, input_path, "-o", output_path],
        peer_command=["-c", PANDAS_SCRIPT, pickle_path, input_path, output_path],
    )


@register_job("export: {}", (2, 20, 200), "trees", variants=("SQL", "ASP"))
def prepare_export(context: BenchmarkContext, tree_count: int, variant: str) -> Workload:
    """A random forest of depth 8 on the CYP2D6 table."""
    forest = RandomForestClassifier(tree_count, max_depth=8, random_state=0).fit(*_load_compounds(context))
    model = from_estimator(forest)
    export_model = partial(to_sql, model, "cases") if variant == "SQL" else partial(to_asp, model)
    return Workload(
        call=lambda: len(export_model()),
        command=["export", context.write_file("forest.json", model), "--to", variant.lower()],
    )


@register_job("run the SQL: depth {}", (1_000, 150_000, 1_500_000), "rows", variants=(4, 8))
def prepare_sql_execution(context: BenchmarkContext, row_count: int, variant: int) -> Workload:
    """A forest of 20 trees labels the CYP2D6 table in DuckDB, parsing and planning included. The peer is orbital's
    SQL with `separate_trees=True`, or without `--orbital` plain nested CASE."""
    X, y = _load_compounds(context)
    forest = RandomForestClassifier(20, max_depth=variant, random_state=0).fit(X, y)
    database_path = context.working_directory / f"{row_count}.duckdb"
    with duckdb.connect(database_path) as connection:
        connection.from_df(X.sample(row_count, replace=True, random_state=0)).create("cases")
    connections = []  # A connection cannot be pickled, so the worker opens it on the first call.

    def count_positives(sql: str, column: str) -> int:
        if not connections:
            connections.append(duckdb.connect(database_path))
        return connections[0].execute(f"SELECT sum({column}) FROM ({sql})").fetchall()[0][0]

    peer_sql = build_orbital_query(forest, context.orbital) if context.orbital else build_case_query(forest)
    return Workload(
        call=partial(count_positives, to_sql(from_estimator(forest), "cases"), "prediction"),
        peer_calls=[partial(count_positives, peer_sql, "output_label")],
        answers_agree=lambda count, peer_count: abs(count - peer_count) <= 0.001 * row_count,
    )


def _load_compounds(context: BenchmarkContext) -> LabelledData:
    X, y = context.load_labelled("cyp2d6.csv")
    return X.astype(float), y
