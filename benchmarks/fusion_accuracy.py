"""The test AUC of fused classifiers, beside fixed rules, stacking and gplearn."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from conjoin.learners import GeneticFusionClassifier

from .fusion_datasets import (
    BASE_CLASSIFIERS,
    Dataset,
    build_landsat_scores,
    build_subspace_scores,
    compute_auc,
    compute_logits,
    create_gplearn_regressor,
)
from .results_page import ResultsPage, create_parser

CLASSIFIER_COUNTS = {
    "cyp2d6.csv": 60,
    "adult.csv.gz": 12,
    "german_credit.csv": 12,
    "hiv/schillingData.csv": 12,
    "hiv/746Data.csv": 12,
    "heart/cleveland.csv": 9,
    "breast_cancer_ljubljana.csv": 9,
    "votes.csv": 9,
}
MAX_ROWS = 12_000
SPLIT_SEEDS = (101, 102, 103)
COUNT_COLUMNS = ("size", "classifiers used")


def evaluate_methods(dataset: Dataset, seed: int, include_gplearn: bool = True) -> dict[str, float]:
    """Return the test AUC of each method on `dataset` with `seed`, and the size of Conjoin's formula."""
    X_train, y_train, X_test, y_test = dataset
    train_logits = compute_logits(X_train)
    test_logits = compute_logits(X_test)
    best_column = max(X_train, key=lambda name: compute_auc(y_train, X_train[name].to_numpy()))
    logistic = LogisticRegression(max_iter=2000).fit(train_logits, y_train)
    booster = HistGradientBoostingClassifier(random_state=seed).fit(train_logits, y_train)
    scores_by_method = {
        "best single": X_test[best_column],
        "mean": X_test.mean(axis=1),
        "logistic stacking": logistic.decision_function(test_logits),
        "boosted stacking": booster.decision_function(test_logits),
    }
    if include_gplearn:
        regressor = create_gplearn_regressor(seed).fit(train_logits, y_train.astype(float))
        scores_by_method["gplearn"] = regressor.predict(test_logits)
    classifier = GeneticFusionClassifier(random_state=seed).fit(X_train, y_train)
    scores_by_method["Conjoin"] = classifier.decision_function(X_test)
    results = {method: compute_auc(y_test, np.asarray(scores)) for method, scores in scores_by_method.items()}
    fusion = classifier.fusion()
    return results | {"size": fusion.chosen.size, "classifiers used": len(fusion.used)}


def evaluate_kind_subsets(dataset: Dataset) -> pd.DataFrame:
    """Return the results on `dataset` for each kind of base classifier, and for each pair of kinds."""
    results = {}
    for kind_count in (1, 2):
        for kinds in combinations(BASE_CLASSIFIERS, kind_count):
            results[" + ".join(kinds)] = evaluate_methods(dataset.select_kinds(kinds), seed=0, include_gplearn=False)
    return pd.DataFrame(results).T


def evaluate_tables(data_directory: Path) -> pd.DataFrame:
    """Return the mean results over SPLIT_SEEDS for each table in `data_directory`, and their mean."""
    results = {}
    for name, classifier_count in CLASSIFIER_COUNTS.items():
        table = pd.read_csv(data_directory / name).head(MAX_ROWS)
        rows = [evaluate_methods(build_subspace_scores(table, classifier_count, seed), seed) for seed in SPLIT_SEEDS]
        splits = pd.DataFrame(rows)
        lead = splits["Conjoin"] - splits[["mean", "logistic stacking"]].max(axis=1)
        results[f"`{name}`, {classifier_count}"] = {**splits.mean(), "lead": lead.mean(), "worst lead": lead.min()}
    summary = pd.DataFrame(results).T
    summary.loc["mean"] = summary.mean()
    return summary


def add_results(page: ResultsPage, index_header: str, results: pd.DataFrame) -> None:
    """Add `results` to `page`, with their index under `index_header`."""
    rows = []
    for name, result in results.iterrows():
        values = [f"{value:.0f}" if column in COUNT_COLUMNS else f"{value:.4f}" for column, value in result.items()]
        rows.append([name, *values])
    page.add_table([index_header, *results.columns], rows)


def main() -> None:
    data_directory = create_parser(__doc__).parse_args().data
    with ResultsPage("fusion_accuracy", "Fusion: accuracy") as page, threadpool_limits(1):
        page.add_text(
            "Test AUC, with default settings. Every method starts from the same out-of-fold probabilities of small "
            "networks, naive Bayes and trees. Stacking and gplearn get their logits, on which they do better."
        )
        page.add_text(
            "## Landsat\n\nThe three grey soils against the rest; a classifier of each kind on each of four bands."
        )
        dataset = build_landsat_scores(data_directory)
        add_results(page, "seed", pd.DataFrame([evaluate_methods(dataset, seed) for seed in range(5)]))
        add_results(page, "kinds", evaluate_kind_subsets(dataset))

        page.add_text(
            f"## Other tables\n\nMeans of {len(SPLIT_SEEDS)} splits, each with 40% of the rows for testing; at most "
            f"{MAX_ROWS:,} rows. Each classifier learns from a random quarter of the columns. `cyp2d6.csv` stands in "
            "for the paper's P450 data. The lead is Conjoin's over the better of the mean and logistic stacking, "
            "taken split by split."
        )
        add_results(page, "table, classifiers", evaluate_tables(data_directory))


if __name__ == "__main__":
    main()
