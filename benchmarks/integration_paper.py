"""The experiments of Revesz and Triplet (2010): Tables 5 to 7, and Figures 6 to 10."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from conjoin.formats import from_estimator
from conjoin.learners import LinearRulesClassifier, TreeRulesClassifier
from conjoin.rules import Model
from conjoin.solver import integrate, join

from .integration_trials import Trial, fit_peer_pipeline, generate_heart_trials, split_patients
from .results_page import OUTPUT_DIRECTORY, ResultsPage, create_parser

PERCENTS = range(5, 100, 10)
CLEVELAND_ROWS = "1 233 1 145 0, 3 250 1 130 1, 3 275 0 110 0, 4 230 1 117 1, 2 198 0 105 0, 4 266 1 124 1"
BUDAPEST_ROWS = (
    "1 237 0 170 0, 2 219 0 100 0, 4 270 1 120 1, 2 198 0 105 0, 4 246 0 100 1, 1 156 1 140 1, 2 257 1 110 1"
)
PUBLISHED_COEFFICIENTS = {
    "5, pooled": (0.8696, -0.0024, 1.7055, 0.0052, -3.5154),
    "6, Cleveland": (1.1568, -0.0172, 0.4278, 0.0333, -3.404),
    "6, Budapest": (1.0213, -0.0016, 1.9091, 0.015, -4.2018),
    "7, integrated": (1.0891, -0.0094, 1.1685, 0.0242, -3.8029),
}
SHARED_FEATURES = ["age", "sex", "spiders", "edema", "bili", "chol", "alk_phos", "platelet", "protime"]
FEATURES_BY_TARGET = {"stage": [*SHARED_FEATURES, "ascites", "ast"], "trt": [*SHARED_FEATURES, "hepato", "albumin"]}
PEER_FACTORIES: dict[str, Callable[[], Any]] = {
    "SVMs": lambda: SVC(kernel="linear"),
    "trees": lambda: DecisionTreeClassifier(criterion="entropy", min_samples_leaf=5, random_state=0),
}

type Accuracies = dict[str, float]


def fit_example_svm(rows_text: str) -> Model:
    """Fit a linear SVM to `rows_text`: comma-separated rows of four features and a label."""
    rows = np.array([row.split() for row in rows_text.split(",")], float)
    return from_estimator(SVC(kernel="linear").fit(rows[:, :4], rows[:, 4]))


def compare_coefficients() -> list[list[str]]:
    """Return table rows with the published and the reproduced coefficients of Tables 5 to 7."""
    site_models = [fit_example_svm(CLEVELAND_ROWS), fit_example_svm(BUDAPEST_ROWS)]
    pooled_model = fit_example_svm(f"{CLEVELAND_ROWS}, {BUDAPEST_ROWS}")
    models = [pooled_model, *site_models, integrate(site_models, method="average")]
    rows = []
    for (name, published), model in zip(PUBLISHED_COEFFICIENTS.items(), models, strict=True):
        linear_score = model.values[model.decision.scores[0].value]
        coefficients = [*(term.weight for term in linear_score.terms), linear_score.offset]
        rows.append([name, "printed", *map(str, published)])
        rows.append(["", "here", *map("{:.4f}".format, coefficients)])
    return rows


def evaluate_svms(trial: Trial) -> Accuracies:
    fit_svm = partial(fit_peer, "SVMs")
    imported_models = [from_estimator(fit_svm(X, y)) for X, y in trial.sites if y.nunique() > 1]
    native_models = trial.fit_sites(partial(LinearRulesClassifier, "hinge"))
    return {
        "pooled rows": trial.compute_accuracy(fit_svm(*trial.pool_sites())),
        "average": trial.compute_accuracy(integrate(imported_models, method="average")),
        "auto": trial.compute_accuracy(integrate(native_models)),
    }


def evaluate_trees(trial: Trial) -> Accuracies:
    site_models = trial.fit_sites(TreeRulesClassifier)
    return {
        "pooled rows": trial.compute_accuracy(TreeRulesClassifier().fit(*trial.pool_sites())),
        "average": trial.compute_accuracy(integrate(site_models, method="average")),
        "auto": trial.compute_accuracy(integrate(site_models)),
    }


def fit_peer(kind: str, X: pd.DataFrame, y: pd.Series) -> Any:
    return fit_peer_pipeline(PEER_FACTORIES[kind](), X, y)


def evaluate_reclassification(patients: pd.DataFrame, kind: str, percent: int, seed: int) -> Accuracies:
    """Return the accuracies of two classifiers of `kind` and of their join, fitted to `percent` of `patients`."""
    train, test = split_patients(patients.sample(frac=1, random_state=seed), percent)
    accuracies = {}
    models = []
    for target, features in FEATURES_BY_TARGET.items():
        estimator = fit_peer(kind, train[features], train[target])
        model = from_estimator(estimator, target=target)
        models.append(model)
        accuracies[f"{target}: original"] = (estimator.predict(test[features]) == test[target]).mean()
        accuracies[f"{target}: as constraints"] = (model.predict(test) == test[target]).mean()
    all_features = list(dict.fromkeys(FEATURES_BY_TARGET["stage"] + FEATURES_BY_TARGET["trt"]))
    oracle = fit_peer(kind, train[all_features], train["both"])
    accuracies["both: oracle"] = (oracle.predict(test[all_features]) == test["both"]).mean()
    is_correct = join(*models).predict(test) == test[list(FEATURES_BY_TARGET)]
    accuracies["both: join"] = is_correct.all(axis=1).mean()
    accuracies["both: largest class"] = (test["both"] == train["both"].mode()[0]).mean()
    return {name: 100 * accuracy for name, accuracy in accuracies.items()}


def compute_learning_curves(results_by_percent: dict[int, list[Accuracies]]) -> pd.DataFrame:
    """Return the mean of `results_by_percent`, with a row for each percentage and a column for each method."""
    return pd.DataFrame({percent: pd.DataFrame(results).mean() for percent, results in results_by_percent.items()}).T


def select_target(curves: pd.DataFrame, target: str) -> pd.DataFrame:
    """Return the columns of `curves` for `target`, without their prefix."""
    prefix = f"{target}: "
    return curves.filter(like=prefix).rename(columns=lambda name: name.removeprefix(prefix))


def add_figure(page: ResultsPage, number: int, title: str, panels: dict[str, pd.DataFrame]) -> None:
    """Plot the learning curves of two `panels` as Figure `number`, and add it to `page` with `title` and the means."""
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    for axes, (name, curves) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        curves.plot(ax=axes, style=["o-", "x--", "s:"][: curves.shape[1]], title=name, markersize=4)
        axes.set(xlabel="% of the rows used for learning", ylabel="accuracy in %")
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    file_name = f"integration_figure_{number}.png"
    figure.savefig(OUTPUT_DIRECTORY / file_name, dpi=80)
    page.add_text(f"## Figure {number}: {title}\n\n![Figure {number}]({file_name})")
    means = pd.DataFrame({name: curves.mean() for name, curves in panels.items()}).T
    page.add_table(["mean accuracy in %", *means], [[name, *map(float, row)] for name, row in means.iterrows()])


def add_heart_figures(page: ResultsPage, data_directory: Path, repeat_count: int) -> None:
    """Add Figures 6 and 7 to `page`, with `repeat_count` trials for each point."""
    for number, kind, evaluate_trial in ((6, "SVMs", evaluate_svms), (7, "trees", evaluate_trees)):
        panels = {}
        for name, drop_features in (("all features", False), ("each hospital lacks two", True)):
            results = {}
            for percent in PERCENTS:
                trials = generate_heart_trials(data_directory, percent, repeat_count, drop_features)
                results[percent] = [evaluate_trial(trial) for trial in trials]
            panels[name] = compute_learning_curves(results)
        add_figure(page, number, f"integrating {kind} on heart disease", panels)


def add_cirrhosis_figures(page: ResultsPage, data_directory: Path, repeat_count: int) -> None:
    """Add Figures 8 to 10 to `page`, with `repeat_count` trials for each point."""
    targets = list(FEATURES_BY_TARGET)
    patients = pd.read_csv(data_directory / "pbc.csv").dropna(subset=targets)
    patients = patients.astype(dict.fromkeys(targets, int))
    patients["sex"] = (patients["sex"] == "f").astype(int)
    patients["both"] = patients["stage"] * 10 + patients["trt"]
    joint_panels = {}
    for number, kind in enumerate(PEER_FACTORIES, start=8):
        results = {}
        for percent in PERCENTS:
            results[percent] = [
                evaluate_reclassification(patients, kind, percent, seed) for seed in range(repeat_count)
            ]
        curves = compute_learning_curves(results)
        panels = {"stage": select_target(curves, "stage"), "drug": select_target(curves, "trt")}
        add_figure(page, number, f"{kind} on cirrhosis, and their constraints", panels)
        joint_panels[kind] = select_target(curves, "both")
    add_figure(page, 10, "stage and drug together", joint_panels)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=10)
    arguments = parser.parse_args()
    with ResultsPage("integration_paper", "The experiments of Revesz and Triplet") as page:
        page.add_text("## Tables 5 to 7\n\nAn unscaled linear SVM with C = 1 on the 13 patients of Table 3.")
        page.add_table(["table", "", "p", "c", "g", "b", "constant"], compare_coefficients())
        page.add_text(
            f"Each point below is the mean of {arguments.repeats} repeats with 60 test patients. SVMs are "
            "scikit-learn's, on standardised features with missing values imputed by means, except that `auto` "
            "integrates Conjoin's own. The trees are Conjoin's in Figure 7, and scikit-learn's, with 5 rows a leaf, "
            "in Figures 9 and 10."
        )
        add_heart_figures(page, arguments.data, arguments.repeats)
        add_cirrhosis_figures(page, arguments.data, arguments.repeats)


if __name__ == "__main__":
    main()
