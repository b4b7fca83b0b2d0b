"""Identifier columns, and people as the unit of every learner."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from conjoin.formats.groups import resolve_groups
from conjoin.formats.tables import read_dictionary
from conjoin.learners import (
    ConceptTreeClassifier,
    ExceptionRulesClassifier,
    GeneticFusionClassifier,
    LinearRulesClassifier,
    TreeRulesClassifier,
    find_exceptions,
    surrogate,
)
from conjoin.reports import cross_validate
from conjoin.rules import ConjoinError
from conjoin.rules.model_file import encode_model
from conjoin.rules.runtime.rows import as_table

LEARNERS = {
    "exceptions": ExceptionRulesClassifier,
    "tree": TreeRulesClassifier,
    "logistic": LinearRulesClassifier,
    "svm": lambda: LinearRulesClassifier(loss="hinge"),
    "concepts": ConceptTreeClassifier,
    "fusion": lambda: GeneticFusionClassifier("auto", population=20, generations=1, folds=2, random_state=0),
}


def simulate_visits(person_count=120, visit_count=7, seed=0):
    """Return features, labels and each row's person. `height` and the label are constant within a person."""
    random = np.random.default_rng(seed)
    person = np.arange(person_count).repeat(visit_count)
    died = random.integers(2, size=person_count)[person]
    features = {"height": random.normal(170, 9, person_count)[person], "marker": died + random.normal(size=len(died))}
    return pd.DataFrame(features), pd.Series(died, name="died"), person


def find_group_column(frame, labels=None, **options):
    return resolve_groups(as_table(frame), read_dictionary(None), labels=labels, **options).column


@pytest.mark.parametrize("learner", LEARNERS)
def test_no_identifier_reaches_a_model_file(learner):
    X, y, person = simulate_visits()
    model = LEARNERS[learner]().fit(X.assign(ref=[f"QX-{code:04}" for code in person]), y).model_
    assert b"QX-" not in encode_model(model)
    assert "ref" not in [feature.name for feature in model.features]


@pytest.mark.parametrize("learner", LEARNERS)
def test_one_persons_category_is_not_named(learner):
    X, y, person = simulate_visits()
    X["job"] = np.where(person == 0, "astronaut", np.where(person % 2, "clerk", "nurse"))
    assert b"astronaut" not in encode_model(LEARNERS[learner]().fit(X, y, groups=person).model_)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("ref", lambda person: person + 1),
        ("ref", lambda person: np.random.default_rng(1).choice(9_000_000, 200, replace=False)[person] + 1_000_000),
        ("ref", lambda person: [f"{hash((code, 1)) % 16**8:x}z" for code in person]),
        ("Patient", lambda person: person // 10),
        ("subject_id", lambda person: person // 20),
    ],
)
def test_identifiers_are_found_whatever_their_name(name, encode, shuffled):
    X, y, person = simulate_visits()
    X[name] = encode(person)
    order = np.random.default_rng(0).permutation(len(y)) if shuffled else np.arange(len(y))
    assert find_group_column(X.iloc[order], y.to_numpy()[order]) == name
    assert find_group_column(X.iloc[order], y.to_numpy()[order], categorical=[name]) is None


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_measurements_and_categories_are_no_identifiers(seed, is_sorted):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "uniform": random.integers(18, 90, 500),
            "normal": random.normal(240, 40, 500).round(),
            "noise": random.normal(size=500),
            "residue": random.choice(list("ACDEFGHIKLMNPQRSTVWY"), 500),
            "country": [f"country {chr(65 + code % 26) * (1 + code // 26)}" for code in random.zipf(1.5, 500) % 60],
            "site_id": random.integers(12, size=500),
        }
    )
    frame["decade"] = frame.uniform // 10
    frame = frame.sort_values("uniform") if is_sorted else frame
    grouping = resolve_groups(as_table(frame), read_dictionary(None), labels=(frame.uniform > 60).to_numpy())
    assert grouping.column is None
    assert not grouping.identifiers


def test_an_identifier_is_left_out_also_if_it_is_the_only_column():
    _, y, person = simulate_visits()
    X = pd.DataFrame({"ref": [f"QX-{code:04}" for code in person]})
    assert b"QX-" not in encode_model(LinearRulesClassifier().fit(X, y).model_)


def test_cross_validation_keeps_a_persons_visits_together_by_default():
    X, y, person = simulate_visits(60, 12)
    X = X[["height"]].assign(weight=np.random.default_rng(1).normal(size=60)[person])
    by_row, by_person = (cross_validate(TreeRulesClassifier(), rows, y) for rows in (X, X.assign(patient=person)))
    assert by_row.models[0].figures["auc"].value > 0.9
    assert by_person.models[0].figures["auc"].value < 0.7
    assert by_person.people == 60


def test_too_few_people_and_bad_groups_are_refused():
    X, y, person = simulate_visits(4, 30)
    with pytest.raises(ConjoinError, match="120 rows are of 4 groups"):
        TreeRulesClassifier().fit(X.assign(patient_id=person), y)
    with pytest.raises(ConjoinError, match="no column 'hieght' to group"):
        TreeRulesClassifier().fit(X, y, groups="hieght")
    with pytest.raises(ConjoinError, match="groups have the shape"):
        TreeRulesClassifier().fit(X, y, groups=[1, 2])


def test_held_out_rows_are_whole_people():
    X, y, person = simulate_visits()
    classifier = LogisticRegression().fit(X, y)
    assert surrogate(classifier, X.assign(who=person), groups="who").decision.mimics[0].rows == 30 * 7
    assert find_exceptions(classifier, X, y, held_out=0.301, groups=person).rows == 36 * 7


def test_a_hierarchy_keeps_its_groups_when_saved(tmp_path):
    X, y, person = simulate_visits(30, 4)
    ConceptTreeClassifier().fit(X.assign(patient=person), y).forget([1]).save(tmp_path / "concepts.json")
    groups = ConceptTreeClassifier.load(tmp_path / "concepts.json").hierarchy_.get_groups()
    assert groups.tolist() == person[1:].tolist()
