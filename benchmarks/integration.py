"""The accuracy of integrated models, beside models fitted to the pooled rows."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from conjoin.learners import LinearRulesClassifier, TreeRulesClassifier
from conjoin.solver import integrate

from .integration_trials import Trial, fit_peer_pipeline, generate_heart_trials
from .results_page import ResultsPage, create_parser
from .tables import split_target

HEADER = ["pooled logistic", "integrated logistic", "integrated SVMs", "pooled tree", "integrated trees"]
TABLES = (
    "votes.csv",
    "breast_cancer_ljubljana.csv",
    "german_credit.csv",
    "hiv/746Data.csv",
    "hiv/1625Data.csv",
    "soybean.csv",
    "pbc.csv",
    "mushroom.csv",
    "landsat_train.csv",
    "cyp2d6.csv",
    "adult.csv.gz",
)


def compute_accuracies(trial: Trial) -> list[float]:
    """Return the accuracy on `trial` of each method in HEADER."""
    X, y = trial.pool_sites()
    models = [
        fit_peer_pipeline(LogisticRegression(max_iter=1000), X, y),
        integrate(trial.fit_sites(LinearRulesClassifier)),
        integrate(trial.fit_sites(partial(LinearRulesClassifier, "hinge"))),
        fit_peer_pipeline(DecisionTreeClassifier(min_samples_leaf=5, random_state=0), X, y),
        integrate(trial.fit_sites(TreeRulesClassifier)),
    ]
    return [trial.compute_accuracy(model) for model in models]


def compute_mean_accuracies(trials: Iterable[Trial]) -> np.ndarray:
    return np.mean([compute_accuracies(trial) for trial in trials], axis=0)


def load_tables(data_directory: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and content of each of TABLES in `data_directory`, and of three scikit-learn datasets."""
    for name in TABLES:
        table = pd.read_csv(data_directory / name)
        if name == "pbc.csv":
            table = table.drop(columns=["id", "time"])
        yield name.partition(".")[0], table
    for name in ("breast_cancer", "wine", "digits"):
        load_dataset = getattr(datasets, f"load_{name}")
        yield f"scikit-learn's {name}", load_dataset(as_frame=True).frame


def split_into_sites(table: pd.DataFrame, seed: int) -> Trial:
    """Shuffle `table` with `seed`, and split it into sites of 42%, 21% and 7%, and a test set of 30%."""
    order = np.random.default_rng(seed).permutation(len(table))
    boundaries = (np.array([0.42, 0.63, 0.7]) * len(table)).astype(int)
    *sites, test_set = (split_target(table.iloc[indices]) for indices in np.split(order, boundaries))
    return Trial(sites, test_set)


def format_results(results: dict[str, np.ndarray]) -> list[list[str]]:
    """Return a table row for each of `results`, and a last row with their mean."""
    results = results | {"**mean**": np.mean(list(results.values()), axis=0)}
    return [[name, *map("{:.1f}".format, accuracies)] for name, accuracies in results.items()]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    arguments = parser.parse_args()
    with ResultsPage("integration", "Accuracy of integrated models") as page:
        page.add_text(
            "Accuracy in %, with default settings. The pooled models are scikit-learn's, on all sites' rows together, "
            "with missing values imputed by means and numbers standardised; the tree has at least 5 rows a leaf."
        )
        for drop_features, title in ((False, "all nine features"), (True, "each hospital lacks two features")):
            page.add_text(f"## Heart disease, {title}")
            page.add_text(
                f"Three hospitals; 60 test patients; {arguments.repeats} repeats; a cholesterol of 0 is missing."
            )
            results = {}
            for percent in (5, 25, 55, 95):
                trials = generate_heart_trials(arguments.data, percent, arguments.repeats, drop_features)
                results[f"{percent}%"] = compute_mean_accuracies(trials)
            page.add_table(["of the rest for learning", *HEADER], format_results(results))
        page.add_text("## Other tables")
        page.add_text(
            "70% of the rows are dealt at random to three sites, as 6 to 3 to 1, and the rest are for testing; 10 "
            "repeats, or 2 for tables of over 4,000 rows."
        )
        results = {}
        for name, table in load_tables(arguments.data):
            repeat_count = 2 if len(table) > 4000 else 10
            results[name] = compute_mean_accuracies(split_into_sites(table, seed) for seed in range(repeat_count))
        page.add_table(["table", *HEADER], format_results(results))


if __name__ == "__main__":
    main()
