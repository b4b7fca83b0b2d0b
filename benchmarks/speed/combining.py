"""Jobs that integrate, join and fuse models."""

import operator
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from conjoin.learners import GeneticFusionClassifier, LinearRulesClassifier
from conjoin.learners.fusion.evolution import ALL_OPERATORS, EvolutionRun, FitnessEvaluator
from conjoin.solver import integrate, join

from ..fusion_datasets import build_landsat_scores, compute_logits, create_gplearn_regressor
from ..integration_trials import fit_peer_pipeline
from .context import BenchmarkContext
from .jobs import Call, Workload, register_job, report_seconds
from .peers.nested_loop import extract_constraint_tuples, join_nested_loop
from .peers.operon import time_operon_program

POPULATION_SIZE = 500
GENERATION_COUNT = 50
FUSION_ROW_COUNTS = (400, 4_435, 44_350)

_build_cached_scores = cache(build_landsat_scores)


@register_job("integrate", (3, 10, 100), "sites")
def prepare_integration(context: BenchmarkContext, site_count: int) -> Workload:
    """Logistic models of 400 rows of adult each. In place of a peer stands scikit-learn's fit on the pooled rows."""
    X, y = context.load_labelled(row_count=400 * site_count)
    models = []
    paths = []
    for site_index in range(site_count):
        rows = slice(site_index, None, site_count)
        model = LinearRulesClassifier(loss="log").fit(X[rows], y[rows]).model_
        models.append(model)
        paths.append(context.write_file(f"site{site_index}.json", model))
    return Workload(
        call=lambda: bool(integrate(models)),
        peer_calls=[lambda: len(fit_peer_pipeline(LogisticRegression(max_iter=1000), X, y))],
        command=["integrate", *paths, "-o", context.write_file("all.json")],
    )


@register_job("join", (30, 1_000, 10_000), "leaves")
def prepare_join(context: BenchmarkContext, leaf_count: int) -> Workload:
    """Two trees on adult's numbers. Every satisfiable tuple is found and stored as a pair of rules, whose conditions
    are merged when it is read. The peer is the paper's nested loop, in Python over dicts of bounds."""
    models = context.fit_tree_pair(leaf_count)
    relations = [extract_constraint_tuples(model) for model in models]
    return Workload(
        call=lambda: len(join(*models).rules()),
        peer_calls=[lambda: len(join_nested_loop(*relations))],
        answers_agree=operator.eq,
        command=["join", *context.write_models(models), "-o", context.write_file("both.json")],
    )


@register_job("join: every tuple read", (30, 300, 1_000), "leaves")
def prepare_materialized_join(context: BenchmarkContext, leaf_count: int) -> Workload:
    models = context.fit_tree_pair(leaf_count)
    relations = [extract_constraint_tuples(model) for model in models]
    return Workload(
        call=lambda: len(list(join(*models).rules())),
        peer_calls=[lambda: len(join_nested_loop(*relations))],
        answers_agree=operator.eq,
    )


@register_job("fuse: a whole fit", (*FUSION_ROW_COUNTS, 1_000_000), "rows")
def prepare_fusion_fit(context: BenchmarkContext, row_count: int) -> Workload:
    """The scores of 12 classifiers of Landsat. A default fit has five runs, their formulas and the baselines. Its peer
    is a single run of gplearn, with a fast AUC. A run is 500 programs for 50 generations, on one core. Beside pyoperon,
    whose fitness needs no sorting, the time is for each program evaluated."""
    scores, y = _sample_scores(context.data_directory, row_count)
    table_path = context.write_file("scores.csv", scores.assign(grey=y))
    return Workload(
        call=lambda: bool(GeneticFusionClassifier(random_state=0).fit(scores, y)),
        peer_calls=[_create_gplearn_call(scores, y)] if row_count in FUSION_ROW_COUNTS else [],
        command=["fuse", table_path, "--target", "grey", "-o", context.write_file("fused.json")],
    )


@register_job("fuse: a run, beside gplearn", FUSION_ROW_COUNTS, "rows")
def prepare_evolution_run(context: BenchmarkContext, row_count: int) -> Workload:
    scores, y = _sample_scores(context.data_directory, row_count)
    return Workload(partial(_run_evolution, compute_logits(scores), y), [_create_gplearn_call(scores, y)])


@register_job("fuse: a program, beside pyoperon", FUSION_ROW_COUNTS, "rows")
def prepare_program_evaluation(context: BenchmarkContext, row_count: int) -> Workload:
    scores, y = _sample_scores(context.data_directory, row_count)
    logits = compute_logits(scores)
    peer_call = partial(time_operon_program, logits, y, POPULATION_SIZE, GENERATION_COUNT)
    return Workload(
        call=partial(_time_program, logits, y),
        peer_calls=[peer_call] if context.pyoperon else [],
        peer_python=context.pyoperon,
        is_peer_self_timed=True,
    )


def _sample_scores(data_directory: Path, row_count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return `row_count` rows of Landsat scores and their labels. Repeated rows are jittered to avoid ties."""
    dataset = _build_cached_scores(data_directory)
    rng = np.random.default_rng(0)
    indices = np.resize(rng.permutation(len(dataset.y_train)), row_count)
    scores = dataset.X_train.iloc[indices].reset_index(drop=True)
    if row_count > len(dataset.y_train):
        scores = scores ** rng.uniform(0.9, 1.1, scores.shape)
    return scores, dataset.y_train[indices]


def _create_gplearn_call(scores: pd.DataFrame, y: np.ndarray) -> Call:
    logits = compute_logits(scores)
    return lambda: bool(create_gplearn_regressor(seed=0).fit(logits, y.astype(float)).run_details_)


def _run_evolution(logits: np.ndarray, y: np.ndarray) -> int:
    """Evolve one population on `logits` and `y`, and return the number of programs evaluated."""
    standardized = (logits - logits.mean(axis=0)) / logits.std(axis=0)
    evaluator = FitnessEvaluator(standardized.T, y)
    run = EvolutionRun(evaluator, POPULATION_SIZE, ALL_OPERATORS, np.random.default_rng(0))
    for _ in range(GENERATION_COUNT):
        run.advance_generation()
    return len(evaluator.cache)


def _time_program(logits: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Report the mean time per evaluated program of one run on `logits` and `y`."""
    start = time.perf_counter()
    program_count = _run_evolution(logits, y)
    return report_seconds((time.perf_counter() - start) / program_count)
