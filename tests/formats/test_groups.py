"""Detection of integer identifiers with neutral names."""

import numpy as np
import pandas as pd
import pytest

from conjoin.formats.groups import resolve_groups
from conjoin.formats.tables import read_dictionary
from conjoin.rules.runtime.rows import as_table

PERSON_COUNT = 120


def generate_visits(seed):
    """Return shuffled visits, their labels and each row's person. Only the label is constant within a person."""
    random = np.random.default_rng(seed)
    person = random.permutation(np.arange(PERSON_COUNT).repeat(random.integers(2, 8, PERSON_COUNT)))
    labels = random.integers(2, size=PERSON_COUNT)[person]
    return pd.DataFrame({"marker": labels + random.normal(size=len(labels))}), labels, person


def find_group_column(frame, labels):
    return resolve_groups(as_table(frame), read_dictionary(None), labels=labels).column


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "identifiers",
    [
        np.arange(PERSON_COUNT) + 50,
        np.arange(PERSON_COUNT) + np.repeat([1000, 2000, 90_000], PERSON_COUNT // 3),
        np.append(np.random.default_rng(0).choice(100_000, PERSON_COUNT - 1, replace=False), 7),
    ],
    ids=["starts at 50", "site prefixes", "sparse"],
)
def test_resolve_groups_detects_integer_identifier_from_constant_label(identifiers, seed):
    frame, labels, person = generate_visits(seed)
    frame["ref"] = identifiers[person]
    assert find_group_column(frame, labels) == "ref"
    assert find_group_column(frame, np.random.default_rng(seed).permutation(labels)) is None


@pytest.mark.parametrize("seed", range(3))
def test_resolve_groups_keeps_measurements_taken_once_per_person(seed):
    frame, labels, person = generate_visits(seed)
    random = np.random.default_rng(seed)
    frame["salary"] = random.lognormal(10, 0.8, PERSON_COUNT).round()[person]
    frame["height"] = random.normal(170, 9, PERSON_COUNT).round()[person]
    frame["score"] = random.integers(20, 80, PERSON_COUNT)[person]
    assert find_group_column(frame, labels) is None


def test_resolve_groups_keeps_measurement_with_derived_columns():
    random = np.random.default_rng(0)
    dose = random.integers(20, 200, 600)
    frame = pd.DataFrame({"dose": dose, "log_dose": np.log(dose), "band": dose // 10, "noise": random.random(600)})
    assert find_group_column(frame, dose > 100) is None


def test_resolve_groups_keeps_measurement_in_duplicated_rows():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": np.arange(50, 150), "marker": random.random(100)})
    rows = random.permutation(np.arange(100).repeat(3))
    assert find_group_column(frame.iloc[rows], random.integers(2, size=100)[rows]) is None
