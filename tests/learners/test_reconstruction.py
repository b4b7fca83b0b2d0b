"""Reconstruction attempts on model files. Each recovers a person's data from a file of release 0.1.0, and must fail.

Repeated visits are marked only by an identifier column, so these tests exercise the default settings.
"""

import json
import math
import re
from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from conjoin.learners import (
    ConceptTreeClassifier,
    ExceptionRulesClassifier,
    GeneticFusionClassifier,
    LinearRulesClassifier,
    RiskScoreClassifier,
    TreeRulesClassifier,
    find_exceptions,
    surrogate,
)
from conjoin.reports import disclosure, report
from conjoin.rules import Clause, Decision, Feature, Largest, Model, RuleSet, Threshold
from conjoin.rules.builder import make_column_refs
from conjoin.rules.model_file import decode_model, encode_model
from conjoin.rules.values import flatten_clauses

LEARNERS = {
    "tree": TreeRulesClassifier,
    "exceptions": ExceptionRulesClassifier,
    "paper": lambda: ExceptionRulesClassifier(preset="paper"),
    "logistic": LinearRulesClassifier,
    "svm": lambda: LinearRulesClassifier("hinge"),
    "score": RiskScoreClassifier,
    "concepts": ConceptTreeClassifier,
}
for_each_learner = pytest.mark.parametrize("create_learner", LEARNERS.values(), ids=LEARNERS)
for_each_loss = pytest.mark.parametrize("loss", ["log", "hinge"])

SITES = {
    "balanced": {"person_count": 200, "event_count": 100},
    "rare_outcome": {"person_count": 300, "event_count": 7},
    "tiny_site": {"person_count": 14, "event_count": 6},
    "skewed": {"person_count": 200, "event_count": 60, "is_skewed": True},
    "repeated_visits": {"person_count": 60, "event_count": 25, "visit_count": 7},
}
for_each_site = pytest.mark.parametrize("site_options", SITES.values(), ids=SITES)
OUTLIER = 73_456_789.0


def generate_site(person_count, event_count, visit_count=1, is_skewed=False):
    """Return rows, labels and each row's person. People 0 to `event_count - 1` have the event."""
    generator = np.random.default_rng(0)
    people = np.arange(person_count).repeat(visit_count)
    labels = pd.Series((people < event_count).astype(int), name="event")
    incomes = generator.normal(size=person_count)
    incomes = 50_000 * np.exp(incomes) if is_skewed else 50_000 + 8_000 * incomes
    rows = pd.DataFrame({"income": incomes[people], "marker": labels + generator.normal(size=len(people))})
    if visit_count > 1:
        rows["patient_id"] = 1000 + people
    return rows, labels, people


def create_fusion(**options):
    return GeneticFusionClassifier(population=20, generations=1, random_state=0, **options)


def get_term(model, feature_name):
    return next((term for term in model.values["score"].terms if term.feature == feature_name), None)


def list_thresholds(model, feature_name):
    """Return the bounds of all tests on `feature_name` in the file of `model`."""
    bounds = []

    def collect_bound(record):
        if record.get("feature") == feature_name and "bound" in record:
            bounds.append(record["bound"])
        return record

    json.loads(encode_model(model), object_hook=collect_bound)
    return bounds


@pytest.mark.parametrize(
    ("learner_name", "site_name"),
    # Rules from a hierarchy need 20 rows.
    [pair for pair in product(LEARNERS, SITES) if pair != ("concepts", "tiny_site")],
)
def test_class_moments_do_not_give_an_outlier(learner_name, site_name):
    site_options = SITES[site_name]
    rows, labels, people = generate_site(**site_options)
    rows.loc[people == 0, "income"] = OUTLIER
    site = LEARNERS[learner_name]().fit(rows, labels).model_.decision.sites[0]
    others, events = site.features["income"]
    estimate = others.mean + math.sqrt(events.variance * site.class_counts[1] / np.count_nonzero(people == 0))
    assert estimate < OUTLIER / 20


@for_each_loss
@for_each_site
def test_the_value_for_missing_inputs_does_not_give_an_outlier(loss, site_options):
    rows, labels, people = generate_site(**site_options)
    rows["income"] += 20_000 * labels
    typical_income = rows["income"].mean()
    rows.loc[people == 0, "income"] = OUTLIER
    term = get_term(LinearRulesClassifier(loss).fit(rows, labels).model_, "income")
    estimate = (term.blank / term.weight - typical_income) * site_options["person_count"]
    assert estimate < OUTLIER / 20


@for_each_site
def test_an_outlier_moves_a_weight_by_less_than_half(site_options):
    rows, labels, people = generate_site(**site_options)
    rows["income"] += 2 * rows["income"].std() * labels
    expected = get_term(LinearRulesClassifier().fit(rows, labels).model_, "income").weight
    rows.loc[people == 0, "income"] = OUTLIER
    actual = get_term(LinearRulesClassifier().fit(rows, labels).model_, "income").weight
    assert actual == pytest.approx(expected, rel=0.5)


@pytest.mark.parametrize("create_learner", [LinearRulesClassifier, create_fusion], ids=["logistic", "fusion"])
@for_each_site
def test_the_file_does_not_depend_on_how_extreme_an_outlier_is(create_learner, site_options):
    rows, labels, people = generate_site(**site_options)
    # One outlier in each class, which trimming a single row does not hide. A tiny site protects only one.
    is_outlier = (people == 0) | ((people == people.max()) & (people >= 20))
    files = set()
    for outlier in (9.5, 730.5):
        rows.loc[is_outlier, "marker"] = outlier
        files.add(encode_model(create_learner().fit(rows, labels).model_))
    assert len(files) == 1


@for_each_loss
@pytest.mark.parametrize("smoker_count", [37, 41])
def test_the_ratio_of_points_does_not_give_category_counts(loss, smoker_count):
    is_smoker = np.arange(149) < smoker_count
    labels = np.random.default_rng(0).random(149) < np.where(is_smoker, 0.8, 0.2)
    rows = pd.DataFrame({"smoker": np.where(is_smoker, "yes", "no")})
    points = dict(get_term(LinearRulesClassifier(loss).fit(rows, labels).model_, "smoker").points)
    share = points["no"] / (points["no"] - points["yes"])
    assert Fraction(share).limit_denominator(149) != Fraction(smoker_count, 149)


@for_each_loss
def test_the_value_for_missing_inputs_does_not_give_a_flags_count(loss):
    labels = np.arange(400) % 2
    blank_values = set()
    for flag_count in (99, 100, 101):
        flags = np.zeros(400)
        flags[np.argsort(-labels, stable=True)[:flag_count]] = 1
        term = get_term(LinearRulesClassifier(loss).fit(pd.DataFrame({"flag": flags}), labels).model_, "flag")
        blank_values.add(round(term.blank / term.weight, 9))
    assert len(blank_values) < 3


@for_each_loss
def test_the_value_for_missing_inputs_does_not_give_the_only_value_in_a_class(loss):
    labels = np.repeat([0, 1], [40, 10])
    files = set()
    for dose in (3.5, 8.5):
        doses = np.concatenate([np.tile([1.5, 2.5], 20), [dose], np.full(9, np.nan)])
        files.add(encode_model(LinearRulesClassifier(loss).fit(pd.DataFrame({"dose": doses}), labels).model_))
    assert len(files) == 1


@for_each_learner
def test_the_size_of_a_tiny_class_is_not_stored(create_learner):
    rows, _, _ = generate_site(54, 0)
    labels = pd.Series(np.repeat([0, 1], [50, 4]), name="event")
    class_counts = {
        create_learner().fit(rows[:row_count], labels[:row_count]).model_.decision.sites[0].class_counts
        for row_count in (51, 52, 54)
    }
    assert len(class_counts) == 1


@for_each_learner
def test_a_category_of_one_person_is_not_named(create_learner):
    rows, labels, people = generate_site(60, 25, visit_count=7)
    rows["job"] = np.where(people == 0, "astronaut", np.where(people % 2, "clerk", "baker"))
    model_file = encode_model(create_learner().fit(rows, labels).model_)
    assert b"clerk" in model_file and b"astronaut" not in model_file


@for_each_learner
def test_a_class_of_one_person_has_no_statistics(create_learner):
    rows, labels, _ = generate_site(60, 1, visit_count=7)
    site = create_learner().fit(rows, labels).model_.decision.sites[0]
    assert all(summaries[-1] is None for summaries in site.features.values())


@pytest.mark.parametrize("name", ["tree", "exceptions", "paper", "score", "concepts"])
def test_no_threshold_isolates_one_person(name):
    rows, labels, people = generate_site(60, 25, visit_count=20)
    rows["marker"] = 4.0 * labels + np.random.default_rng(1).random(len(rows))
    # Only the income tells these two people's labels.
    rows.loc[people >= 58, "income"] = 500_000.0
    labels[people >= 58] = 1
    model = LEARNERS[name]().fit(rows, labels).model_
    assert list_thresholds(model, "marker")
    for bound in list_thresholds(model, "income"):
        assert len(set(people[rows["income"] > bound])) >= 5


def test_no_threshold_of_a_surrogate_isolates_one_person():
    rows, labels, people = generate_site(60, 2, visit_count=20)
    rows.loc[people < 2, "income"] = 500_000.0
    labels[people >= 50] = 1
    classifier = KNeighborsClassifier(1).fit(rows[["income", "marker"]], labels)
    for bound in list_thresholds(surrogate(classifier, rows), "income"):
        assert len(set(people[rows["income"] > bound])) >= 5


def test_no_exception_of_a_repaired_model_isolates_one_person():
    rows, labels, people = generate_site(60, 25, visit_count=20)
    rows["marker"] = 4.0 * labels + np.random.default_rng(1).random(len(rows))
    model = TreeRulesClassifier().fit(rows, labels).model_
    rows.loc[people >= 58, "income"] = 500_000.0
    labels[people >= 58] = 1
    for bound in list_thresholds(find_exceptions(model, rows, labels).model, "income"):
        assert len(set(people[rows["income"] > bound])) >= 5


def test_a_rules_counts_minus_its_exceptions_counts_leave_no_small_remainder():
    rows = pd.DataFrame({"age": np.repeat([40.5, 80.5], [100, 40]), "dose": np.tile([1.5] * 37 + [9.5] * 3, 4)[-140:]})
    labels = ((rows["age"] > 60) & (rows["dose"] < 5)).astype(int).rename("event")
    rows.loc[:49, "dose"] = 9.5
    clauses = (Clause((Threshold("age", ">", 60),), (1.0, 0.0), (), (3, 37)), Clause((), (1.0, 0.0), (), (100, 0)))
    shares = make_column_refs("rules", 2)
    decision = Decision(Feature("event", "category", (0, 1)), Largest(shares), shares)
    model = Model((Feature("age"), Feature("dose")), {"rules": RuleSet(clauses)}, (decision,))
    repaired = find_exceptions(model, rows, labels).model.values["rules"]
    assert any(clause.exceptions for clause in repaired.clauses)
    for clause in flatten_clauses(repaired.clauses):
        remainder = sum(clause.counts or ()) - sum(sum(exception.counts or ()) for exception in clause.exceptions)
        assert not 0 < remainder < 5


@for_each_learner
def test_one_persons_many_visits_do_not_dominate_a_count_or_a_mean(create_learner):
    rows, labels, people = generate_site(60, 25, visit_count=2)
    rows.loc[people == 0, "marker"] = 2.75
    indices = np.append(np.arange(len(rows)), np.zeros(300, np.intp))
    site = create_learner().fit(rows.iloc[indices], labels.iloc[indices]).model_.decision.sites[0]
    assert site.class_counts[1] < 60
    assert site.features["marker"][1].mean == pytest.approx(1, abs=0.5)


def test_a_fusions_threshold_for_a_rate_is_not_a_persons_score():
    rows, labels, _ = generate_site(40, 20)
    fusion = create_fusion(false_positive_rate=0.01).fit(rows[["marker"]], labels)
    highest_negative = fusion.predict_proba(rows[["marker"]])[labels == 0, 1].max()
    assert fusion.model_.decision.threshold - highest_negative > 0.002


def test_the_report_of_a_hierarchy_gives_no_persons_value(tmp_path):
    generator = np.random.default_rng(0)
    incomes = np.concatenate([generator.integers(20_000, 30_000, 40), generator.integers(900_000, 999_000, 7)])
    hierarchy = ConceptTreeClassifier().fit(pd.DataFrame({"income": incomes})).hierarchy_
    report(hierarchy).save(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8").replace(",", "")
    limits = [int(limit) for pair in re.findall(r"income is (\d+) to (\d+)", text) for limit in pair]
    assert limits and not np.isin(limits, incomes).any()


def test_the_disclosure_warns_about_statistics_that_were_not_winsorized():
    rows, labels, _ = generate_site(50, 25)
    model_file = encode_model(TreeRulesClassifier().fit(rows, labels).model_)
    old_model = decode_model(model_file.replace(b',"winsorized":true', b""), "old.json")
    assert "extreme value may be recoverable" in "".join(disclosure(old_model).risks)
    assert not disclosure(decode_model(model_file, "new.json")).risks
