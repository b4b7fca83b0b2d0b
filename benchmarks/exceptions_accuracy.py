"""Rules with exceptions beside C5.0, their false and true discoveries, and the paper's comparison on HIV cleavage."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import ttest_rel
from sklearn.base import clone
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold

from conjoin.learners import ExceptionRulesClassifier, TreeRulesClassifier, find_exceptions
from tests.support.planted_exceptions import build_guideline, generate_patients

from .c50_peer import RECORDED_PAPER_ROW, RECORDED_RESULTS, RECORDING_DATE, evaluate_c50
from .results_page import ResultsPage, create_parser
from .tables import read_csv, split_target

DEVELOPMENT_TABLES = (
    "hiv/746Data.csv",
    "hiv/1625Data.csv",
    "heart/cleveland.csv",
    "votes.csv",
    "breast_cancer_ljubljana.csv",
    "german_credit.csv",
    "mushroom.csv",
    "soybean.csv",
    "adult.csv.gz",
)
HELD_OUT_TABLES = ("cyp2d6.csv", "hiv/schillingData.csv")
RUN_COUNT = 100
HIV_DICTIONARY = Path(__file__).parent.parent / "examples" / "hiv.toml"
PLANTED_FEATURES = {"ward", "dose"}
SIZE_COLUMNS = ("conditions", "values", "exceptions")


def evaluate_learner(learner: Any, X: pd.DataFrame, y: pd.Series, test_sets: list[np.ndarray]) -> pd.DataFrame:
    """Return the accuracy, sensitivity and model size of `learner`, holding out each of `test_sets` in turn."""
    rows = []
    for test_indices in test_sets:
        model = clone(learner).fit(X.drop(index=test_indices), y.drop(index=test_indices)).model_
        y_test = y[test_indices]
        is_correct = model.predict(X.loc[test_indices]) == y_test
        sensitivity = is_correct[y_test == model.classes[-1]].mean()
        _, condition_count, value_count = model.size
        rows.append((is_correct.mean(), sensitivity, condition_count, value_count, len(list_exceptions(model))))
    return pd.DataFrame(rows, columns=["accuracy", "sensitivity", *SIZE_COLUMNS])


def add_c50_comparison(page: ResultsPage, paths: list[Path], rscript: str | None) -> None:
    """Add to `page` the results of Conjoin and C5.0 on the tables at `paths`. Without `rscript`, C5.0 is not run."""
    results = {}
    for path in paths:
        X, y = split_target(read_csv(path))
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        test_sets = [test_indices for _, test_indices in folds.split(X, y)]
        conjoin = evaluate_learner(ExceptionRulesClassifier(), X, y, test_sets).mean()
        name = path.name.partition(".")[0]
        if rscript:
            c50 = evaluate_c50(rscript, X, y, test_sets).mean()
            c50_accuracy = 100 * c50.accuracy
            c50_condition_count = c50.conditions
        else:
            c50_accuracy, c50_condition_count = RECORDED_RESULTS[name]
        accuracy = 100 * conjoin.accuracy
        results[name] = [accuracy, c50_accuracy, conjoin.conditions, c50_condition_count, conjoin.exceptions]
    results["**mean**"] = np.mean(list(results.values()), axis=0)
    header = ["table", "accuracy in %", "C5.0's", "conditions", "C5.0's", "exceptions"]
    page.add_table(header, [[name, *map("{:.1f}".format, values)] for name, values in results.items()])
    accuracy, c50_accuracy, condition_count, c50_condition_count, _ = results["**mean**"]
    page.add_text(
        f"Mean accuracy less C5.0's: {accuracy - c50_accuracy:+.2f} points, "
        f"with {condition_count / c50_condition_count:.0%} of its conditions."
    )


def list_exceptions(model: Any) -> list[Any]:
    return [exception for rule in model.rules() for exception in rule.exceptions]


def contains_planted_exception(exceptions: Iterable[Any]) -> bool:
    """Return whether one of `exceptions` has conditions on exactly PLANTED_FEATURES."""
    feature_sets = [{condition.feature for condition in exception.conditions} for exception in exceptions]
    return PLANTED_FEATURES in feature_sets


def count_discoveries(data_directory: Path) -> Iterator[list[object]]:
    """Yield, for each experiment, in how many runs the learner and `find_exceptions` report an exception."""
    rng = np.random.default_rng(0)
    for name in ("hiv/746Data.csv", "heart/cleveland.csv", "german_credit.csv"):
        X, y = split_target(read_csv(data_directory / name))
        fitted_learner = ExceptionRulesClassifier().fit(X, y)
        learner_count = finder_count = 0
        for _ in range(RUN_COUNT):
            shuffled_labels = rng.permutation(y)
            model = ExceptionRulesClassifier().fit(X, shuffled_labels).model_
            learner_count += bool(list_exceptions(model))
            finder_count += bool(find_exceptions(fitted_learner, X, shuffled_labels))
        yield [f"{name}, labels shuffled", learner_count, finder_count]

    learner_count = finder_count = smooth_risk_count = 0
    for seed in range(RUN_COUNT):
        X, y, _ = generate_patients(seed)
        model = ExceptionRulesClassifier().fit(X, y).model_
        learner_count += contains_planted_exception(list_exceptions(model))
        finder_count += contains_planted_exception(find_exceptions(build_guideline(X), X, y))
        risk = 1 / (1 + np.exp((50.5 - X["age"]) / 8))
        smooth_labels = np.where(rng.random(len(X)) < risk, "ill", "well")
        smooth_risk_count += bool(find_exceptions(build_guideline(X), X, smooth_labels))
    yield ["the best possible rule, with a risk that rises smoothly past its threshold", "", smooth_risk_count]
    description = "two conditions planted in 2% of 5,000 rows, with 5% label noise (those two found)"
    yield [description, learner_count, finder_count]


def format_mean_and_deviation(proportions: pd.Series) -> str:
    return f"{100 * proportions.mean():.1f} ± {100 * proportions.std():.1f}"


def run_paper_comparison(data_directory: Path, rscript: str | None) -> Iterator[list[object]]:
    """Yield one result row for each method on the HIV cleavage table, with a paired t-test against the tree."""
    X, y = split_target(read_csv(data_directory / "hiv" / "746Data.csv"))
    folds = RepeatedStratifiedKFold(n_splits=3, n_repeats=10, random_state=0)
    test_sets = [test_indices for _, test_indices in folds.split(X, y)]
    learners = {
        "a tree with sets of values": TreeRulesClassifier(),
        'that tree with exceptions, `preset="paper"`': ExceptionRulesClassifier(preset="paper"),
        "default settings": ExceptionRulesClassifier(),
        "default settings, with `examples/hiv.toml`": ExceptionRulesClassifier(dictionary=HIV_DICTIONARY),
    }
    results = {name: evaluate_learner(learner, X, y, test_sets) for name, learner in learners.items()}
    if rscript:
        results["C5.0 rules"] = evaluate_c50(rscript, X, y, test_sets)
    tree_accuracy = results["a tree with sets of values"].accuracy
    for name, result in results.items():
        p_value = ""
        if not result.accuracy.equals(tree_accuracy):
            p_value = f"{ttest_rel(result.accuracy, tree_accuracy).pvalue:.2g}"
        error = format_mean_and_deviation(1 - result.accuracy)
        sensitivity = format_mean_and_deviation(result.sensitivity)
        sizes = [result[column].mean() if column in result else "" for column in SIZE_COLUMNS]
        yield [name, error, sensitivity, p_value, *sizes]
    if not rscript:
        yield ["C5.0 rules", *RECORDED_PAPER_ROW]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--rscript", help="the Rscript of an R that has C50; without it, recorded figures are used")
    arguments = parser.parse_args()
    with ResultsPage("exceptions_accuracy", "Rules with exceptions: accuracy, size and discoveries") as page:
        page.add_text(
            "## Beside C5.0\n\nDefault settings on both sides, C5.0 in rules mode. Means over "
            "`StratifiedKFold(5, shuffle=True, random_state=0)`. The defaults were chosen with these nine tables "
            "in view. [Ranking risk](risk_ranking.md) has a page of its own."
        )
        if not arguments.rscript:
            page.add_text(
                f"C5.0 was not run for this page: its figures are those recorded on the same folds on "
                f"{RECORDING_DATE}. `--rscript` runs it again."
            )
        add_c50_comparison(page, [arguments.data / name for name in DEVELOPMENT_TABLES], arguments.rscript)
        page.add_text("These further tables played no part in choosing the defaults.")
        add_c50_comparison(page, [arguments.data / name for name in HELD_OUT_TABLES], arguments.rscript)
        page.add_text(f"## False and true discoveries\n\nRuns out of {RUN_COUNT} that report an exception.")
        page.add_table(["rows", "ExceptionRulesClassifier", "find_exceptions"], count_discoveries(arguments.data))
        page.add_text(
            "## The paper's comparison\n\nThe paper's 362 peptides are not public, so this uses the 746 of "
            "Rögnvaldsson, You and Garwicz, with the paper's three folds, drawn ten times. The paper reports an error "
            "of 14.6% for See5's tree, 13.5% with exceptions and 14.1% for See5's rules, and a sensitivity that rose "
            "from 85.1% to 93.9%. The p-value is its paired t-test on the error, against the tree; folds share rows, "
            "so it is too small."
        )
        header = ["method", "error in %", "sensitivity in %", "p", "conditions", "values", "exceptions"]
        page.add_table(header, run_paper_comparison(arguments.data, arguments.rscript))


if __name__ == "__main__":
    main()
