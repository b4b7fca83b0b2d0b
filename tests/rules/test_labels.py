import pytest

from conjoin.rules import ConjoinError, Feature
from conjoin.rules.labels import get_class_index, normalize_name

TARGET = Feature("disease", "category", ("well", 1), recode=(("healthy", "well"),), declared=True)


@pytest.mark.parametrize(("label", "expected"), [("well", 0), ("WELL", 0), ("healthy", 0), (1, 1), ("1", 1), (1.0, 1)])
def test_get_class_index_matches_other_spellings(label, expected):
    assert get_class_index(TARGET, label, parameter="positive") == expected


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("wel", "positive='wel' is not a class of target 'disease'. Did you mean 'well'"),
        (None, "positive=None is not a class of target 'disease'"),
        (["well"], "positive must be a single class of target 'disease'"),
    ],
)
def test_get_class_index_rejects_other_labels(label, message):
    with pytest.raises(ConjoinError, match=message):
        get_class_index(TARGET, label, parameter="positive")


@pytest.mark.parametrize("name", ["Blood pressure", "BLOOD-PRESSURE", "blood.pressure", "\ufeffblood_préssure "])
def test_normalize_name_ignores_case_accents_and_separators(name):
    assert normalize_name(name) == "bloodpressure"


@pytest.mark.parametrize(("first", "second"), [("A-", "A"), ("1.5", "15"), ("x1_2", "x12"), ("_a", "a"), ("が", "か")])
def test_normalize_name_keeps_significant_differences(first, second):
    assert normalize_name(first) != normalize_name(second)
