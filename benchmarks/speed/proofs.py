"""Jobs that query, explain and validate tree ensembles."""

import operator
import pickle
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

from conjoin.formats import from_estimator, load
from conjoin.rules import Model
from conjoin.solver import check, counterfactual, diff, explain, find, query

from .context import ADULT, BenchmarkContext, encode_categories
from .jobs import Call, Workload, register_job, report_seconds
from .peers.veritas_export import export_ensemble
from .peers.veritas_search import FOCAL_EPS_VALUES, VeritasSearch, build_boxes, run_queries

ENSEMBLES = {
    "XGBoost 50 × 4": XGBClassifier(n_estimators=50, max_depth=4),
    "XGBoost 100 × 6": XGBClassifier(n_estimators=100, max_depth=6),
    "forest 50 × 8": RandomForestClassifier(50, max_depth=8, random_state=0),
}
BOOSTER_TREE_COUNTS = {"XGBoost 10 × 6": 10, "XGBoost 100 × 6": 100, "XGBoost 1,000 × 6": 1_000}
VALIDATED_MODELS = (*BOOSTER_TREE_COUNTS, "default forest")
INCREASING_FEATURES = ["age", "education_num", "hours_per_week", "capital_gain"]
RULES = "young_and_rich :- income(1), age < 19, capital_gain < 1000, capital_loss = 0, hours_per_week < 20."
HELD_OUT_ROW_COUNT = 100
L1_TIMEOUT = 3
OCEAN_SCRIPT_PATH = Path(__file__).with_name("peers") / "ocean_script.py"


class FittedEnsemble(NamedTuple):
    """A classifier of standardized columns, its imported model, and held-out rows with their predicted labels."""

    classifier: Any
    X_train: np.ndarray
    model: Model
    rows: np.ndarray
    labels: list[int]

    def write_files(self, context: BenchmarkContext) -> list[Path]:
        """Write the model and the held-out rows to the working directory of `context`, and return both paths."""
        table = pd.DataFrame(self.rows, columns=[feature.name for feature in self.model.features])
        return [context.write_file("model.json", self.model), context.write_file("rows.csv", table)]


def _fit_ensembles(context: BenchmarkContext, name: str, row_count: int) -> list[FittedEnsemble]:
    """Fit the ensemble `name` to adult and to Landsat, each with `row_count` held-out rows."""
    ensembles = []
    for table_name, positive_label in ((ADULT, ">50K"), ("landsat_train.csv", "grey")):
        X, y = context.load_labelled(table_name)
        standardized = encode_categories(X).apply(lambda column: (column - column.mean()) / column.std())
        matrix = standardized.to_numpy(np.float32)
        X_train = matrix[HELD_OUT_ROW_COUNT:].astype(float)
        y_train = y[HELD_OUT_ROW_COUNT:].str.contains(positive_label).astype(int)
        # XGBoost's thresholds equal data values, so without jitter a counterfactual distance would be infinitesimal.
        jitter = np.random.default_rng(0).uniform(-0.1, 0.1, matrix[:row_count].shape)
        rows = matrix[:row_count] + jitter
        classifier = clone(ENSEMBLES[name]).fit(X_train, y_train)
        model = from_estimator(classifier, data=X_train)
        ensembles.append(FittedEnsemble(classifier, X_train, model, rows, classifier.predict(rows).tolist()))
    return ensembles


def _list_queries(ensemble: FittedEnsemble, subject: Any) -> list[tuple[Any, np.ndarray, int]]:
    """Return `(subject, row, label)` for each held-out row of `ensemble`."""
    return [(subject, row, label) for row, label in zip(ensemble.rows, ensemble.labels, strict=True)]


def _create_conjoin_call(ensembles: list[FittedEnsemble], function: Callable[..., Any]) -> Call:
    """Return a call that runs `function(model, row, label)` on each held-out row of `ensembles`."""
    queries = []
    for ensemble in ensembles:
        queries += _list_queries(ensemble, ensemble.model)
    return lambda: [function(*arguments) for arguments in queries]


def _add_veritas_peer(
    workload: Workload, context: BenchmarkContext, ensembles: list[FittedEnsemble], method: Callable[..., Any]
) -> Workload:
    """Return `workload` with peer calls of the VeritasSearch `method` on `ensembles`, if `context` has Veritas."""
    if not context.veritas:
        return workload
    queries = []
    for ensemble in ensembles:
        check_rows = np.vstack([ensemble.X_train[:1_000], ensemble.rows])
        queries += _list_queries(ensemble, export_ensemble(ensemble.classifier, check_rows))
    peer_calls = [partial(run_queries, method, queries, focal_eps) for focal_eps in FOCAL_EPS_VALUES]
    return workload._replace(peer_calls=peer_calls, peer_python=context.veritas)


@register_job("find: {}", list(ENSEMBLES), variants=("verdicts", "examples"))
def prepare_reachability(context: BenchmarkContext, name: str, variant: str) -> Workload:
    """Is the other class reachable in a box? 140 boxes on adult and 140 on Landsat, all columns standardised.
    `50 × 4` is 50 trees of depth 4. An example is made and checked when it is read. The peer, here and for reasons
    and L∞, is Veritas at its best `focal_eps`. Preparing the model is left out on both sides. Each command asks
    one question on adult."""
    ensembles = _fit_ensembles(context, name, row_count=20)

    def search_boxes(model: Model, row: np.ndarray, label: int) -> list[bool]:
        names = [feature.name for feature in model.features]
        results = [find(model, 1 - label, dict(zip(names, box, strict=True))) for box in build_boxes(row)]
        if variant == "examples":
            return [bool(result.example) for result in results]
        return [result.verdict == "found" for result in results]

    command = []
    if variant == "examples":
        command = ["find", context.write_file("model.json", ensembles[0].model), 1]
    workload = Workload(_create_conjoin_call(ensembles, search_boxes), answers_agree=operator.eq, command=command)
    return _add_veritas_peer(workload, context, ensembles, VeritasSearch.search_boxes)


@register_job("minimal reasons", list(ENSEMBLES))
def prepare_explanations(context: BenchmarkContext, name: str) -> Workload:
    """5 rows of each table. The loop over Veritas only drops features; Conjoin also widens the rest to intervals. The
    command finds a counterfactual too."""
    ensembles = _fit_ensembles(context, name, row_count=5)

    def explain_row(model: Model, row: np.ndarray, _label: int) -> None:
        assert explain(model, row).minimal

    command = ["explain", *ensembles[0].write_files(context), "--row", 1]
    workload = Workload(_create_conjoin_call(ensembles, explain_row), command=command)
    return _add_veritas_peer(workload, context, ensembles, VeritasSearch.find_reason)


def _compute_distance(model: Model, row: np.ndarray, _label: int, *, norm: Any, timeout: float) -> float | None:
    """Return the unscaled distance in `norm` from `row` to the nearest counterfactual found within `timeout`."""
    scale = {feature.name: 1.0 for feature in model.features}
    return counterfactual(model, row, norm=norm, scale=scale, timeout=timeout).distance


@register_job("counterfactuals, L∞", list(ENSEMBLES))
def prepare_linf_counterfactuals(context: BenchmarkContext, name: str) -> Workload:
    """10 rows of each table. Veritas bisects to 0.001; Conjoin is exact."""
    ensembles = _fit_ensembles(context, name, row_count=10)
    workload = Workload(
        call=_create_conjoin_call(ensembles, partial(_compute_distance, norm="linf", timeout=60)),
        answers_agree=partial(np.allclose, rtol=0, atol=1.1e-3),
        command=["counterfactual", *ensembles[0].write_files(context), "--norm", "linf"],
    )
    return _add_veritas_peer(workload, context, ensembles, VeritasSearch.compute_linf_distance)


@register_job("counterfactuals, L1", list(ENSEMBLES))
def prepare_l1_counterfactuals(context: BenchmarkContext, name: str) -> Workload:
    """3 rows of each table, with 3 s for each; a side that runs out of time is charged those seconds. The peer is
    OCEAN on CP-SAT, and building its model is left out."""
    ensembles = _fit_ensembles(context, name, row_count=3)
    ocean_command = [context.ocean, OCEAN_SCRIPT_PATH]
    payloads = [
        pickle.dumps((ensemble.classifier, ensemble.X_train, ensemble.rows, L1_TIMEOUT)) for ensemble in ensembles
    ]

    def time_ocean() -> dict[str, float]:
        outputs = [subprocess.check_output(ocean_command, input=payload) for payload in payloads]
        return report_seconds(sum(map(float, outputs)))

    return Workload(
        call=_create_conjoin_call(ensembles, partial(_compute_distance, norm="l1", timeout=L1_TIMEOUT)),
        peer_calls=[time_ocean] if context.ocean else [],
        command=["counterfactual", *ensembles[0].write_files(context)],
        is_peer_self_timed=True,
    )


@cache
def _fit_income_model(data_directory: Path, name: str, is_monotone: bool) -> Model:
    """Fit the classifier `name` to all of adult, with monotonicity constraints if `is_monotone`, and import it."""
    table = pd.read_csv(data_directory / ADULT)
    table["income"] = (table["income"] == ">50K").astype(int)
    categorical_columns = list(table.select_dtypes(exclude="number"))
    table = table.astype(dict.fromkeys(categorical_columns, "category"))
    if name in BOOSTER_TREE_COUNTS:
        classifier = XGBClassifier(
            n_estimators=BOOSTER_TREE_COUNTS[name],
            enable_categorical=True,
            monotone_constraints=dict.fromkeys(INCREASING_FEATURES, 1) if is_monotone else None,
        )
    else:
        encoder = OneHotEncoder(sparse_output=False)
        transformer = make_column_transformer((encoder, categorical_columns), remainder="passthrough")
        classifier = make_pipeline(transformer, RandomForestClassifier(random_state=0, n_jobs=-1))
    classifier.fit(table.drop(columns="income"), table["income"])
    return from_estimator(classifier, data=table, target="income")


def _write_income_model(context: BenchmarkContext, name: str, is_monotone: bool = False) -> Path:
    return context.write_file("income.json", _fit_income_model(context.data_directory, name, is_monotone))


def _build_validation_workload(validate: Call, expected_verdicts: set[str], command: list[Any]) -> Workload:
    """Return a workload that runs `command`, and asserts that `validate` gives one of `expected_verdicts`."""

    def assert_verdict() -> None:
        verdict = validate().verdict
        assert verdict in expected_verdicts, f"Expected a verdict in {expected_verdicts}, got {verdict!r}"

    return Workload(assert_verdict, command=command, exit_codes=(0, 1))


@register_job("validate: monotone, {}", VALIDATED_MODELS, variants=["refuted"])
@register_job("validate: monotone, {}", list(BOOSTER_TREE_COUNTS), variants=["proved"])
def prepare_monotonicity_check(context: BenchmarkContext, name: str, variant: str) -> Workload:
    """All of adult, with its categories, integers and missing values. The claim of monotonicity is about four
    features, and is proved of boosters that were trained with it. The rule file asks whether someone under 19 who
    works part time and has no capital can be predicted rich."""
    is_monotone = variant == "proved"
    path = _write_income_model(context, name, is_monotone)
    model = load(path)
    command = ["check", path, *(f"--increasing={feature}" for feature in INCREASING_FEATURES)]
    expected_verdict = "none" if is_monotone else "found"
    return _build_validation_workload(lambda: check(model, increasing=INCREASING_FEATURES), {expected_verdict}, command)


@register_job("validate: differs from a copy", VALIDATED_MODELS)
def prepare_diff(context: BenchmarkContext, name: str) -> Workload:
    path = _write_income_model(context, name)
    return _build_validation_workload(partial(diff, load(path), load(path)), {"none"}, ["diff", path, path])


@register_job("validate: a rule file", VALIDATED_MODELS)
def prepare_rule_validation(context: BenchmarkContext, name: str) -> Workload:
    path = _write_income_model(context, name)
    models = {"income": load(path)}
    command = ["query", context.write_file("q.lp", RULES), path]
    return _build_validation_workload(lambda: query(RULES, models)["young_and_rich"], {"sometimes", "never"}, command)
