"""How often `find_exceptions` finds a subgroup with the wrong predicted rate, and how often it reports a false one."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from conjoin.formats import from_estimator
from conjoin.learners import find_exceptions

from .results_page import ResultsPage, create_parser

ROW_COUNT = 6_000
RUN_COUNT = 50
RUNS_PER_FIT = 2
WEIGHTS = np.array([0.6, 0.5, -0.3, 0, 0, 0, 0, 0, 0, 0])
MIN_JACCARD_INDEX = 0.6


class Scenario(NamedTuple):
    """The population, and the `estimator` that is fitted on other rows of it. None stands for the true model."""

    name: str
    base_rate: float
    odds_ratio: float = 1.0
    estimator: Any = None
    visit_count: int = 1
    has_steps: bool = False
    training_row_count: int = ROW_COUNT


SCENARIOS = (
    Scenario("seven times the odds in 8% of the rows", 0.02, odds_ratio=7),
    Scenario("seven times the odds in 8% of the rows", 0.1, odds_ratio=7),
    Scenario("the true model", 0.01),
    Scenario("the true model, ten identical visits a person", 0.05, visit_count=10),
    Scenario("fitted logistic regression", 0.03, estimator=LogisticRegression()),
    Scenario("logistic regression, fitted on 1,500 rows", 0.1, estimator=LogisticRegression(), training_row_count=1500),
    Scenario("fitted tree", 0.05, estimator=DecisionTreeClassifier(max_leaf_nodes=4, random_state=0), has_steps=True),
    Scenario("fitted boosting", 0.1, estimator=HistGradientBoostingClassifier(max_depth=2, max_iter=60)),
)


def generate_rows(scenario: Scenario, random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return rows of `scenario`, their labels, and the mask of the subgroup with its `odds_ratio`."""
    person_count = ROW_COUNT // scenario.visit_count
    values = random.normal(size=(person_count, len(WEIGHTS))).round(2).repeat(scenario.visit_count, axis=0)
    margins = values @ WEIGHTS
    if scenario.has_steps:
        margins = 1.2 * (values[:, 0] > 0.5) + 0.8 * (values[:, 1] > 0) - 0.7
    in_subgroup = (values[:, 3] > 0.25) & (values[:, 4] < -0.84)
    risks = expit(margins + compute_intercept(scenario) + np.log(scenario.odds_ratio) * in_subgroup)
    labels = (random.random(person_count).repeat(scenario.visit_count) < risks).astype(int)
    return pd.DataFrame(values).add_prefix("x"), labels, in_subgroup


def compute_intercept(scenario: Scenario) -> float:
    """Return the intercept that gives about the base rate of `scenario`."""
    return float(logit(scenario.base_rate) - WEIGHTS @ WEIGHTS / 2)


def build_model(scenario: Scenario, random: np.random.Generator) -> Any:
    """Return the true or the fitted model of `scenario`."""
    X, y, _ = generate_rows(scenario, random)
    if scenario.estimator is not None:
        rows = slice(scenario.training_row_count)
        return from_estimator(clone(scenario.estimator).fit(X[rows], y[rows]))
    estimator = LogisticRegression().fit(X, y)
    estimator.coef_[:] = WEIGHTS
    estimator.intercept_[:] = compute_intercept(scenario)
    return from_estimator(estimator)


def evaluate_scenario(scenario: Scenario, random: np.random.Generator) -> list[object]:
    """Return a table row with the runs of `scenario` that give a finding, the planted subgroup, and a note."""
    finding_count = planted_count = note_count = 0
    groups = np.arange(ROW_COUNT) // scenario.visit_count if scenario.visit_count > 1 else None
    for _ in range(RUN_COUNT // RUNS_PER_FIT):
        model = build_model(scenario, random)
        for _ in range(RUNS_PER_FIT):
            X, y, in_subgroup = generate_rows(scenario, random)
            findings = find_exceptions(model, X, y, groups=groups)
            changed = findings.model.predict_proba(X)[:, 1] != model.predict_proba(X)[:, 1]
            finding_count += bool(findings)
            planted_count += int((changed & in_subgroup).sum() >= MIN_JACCARD_INDEX * (changed | in_subgroup).sum())
            note_count += findings.miscalibrated
    planted = planted_count if scenario.odds_ratio != 1 else ""
    return [scenario.name, f"{scenario.base_rate:.0%}", finding_count, planted, note_count]


def main() -> None:
    create_parser(__doc__).parse_args()
    random = np.random.default_rng(0)
    with ResultsPage("rate_findings", "Subgroups with the wrong predicted rate") as page, threadpool_limits(1):
        page.add_text(
            f"Runs out of {RUN_COUNT}, each on {ROW_COUNT:,} simulated rows of ten features, with default settings. "
            f"Fitted models have the right form, and saw as many other rows unless stated. The planted subgroup "
            "has two "
            f"conditions, and is found if its Jaccard index with the repaired rows is at least {MIN_JACCARD_INDEX}."
        )
        header = ["case", "base rate", "any finding", "the planted subgroup", "a note on overall miscalibration"]
        page.add_table(header, [evaluate_scenario(scenario, random) for scenario in SCENARIOS])


if __name__ == "__main__":
    main()
