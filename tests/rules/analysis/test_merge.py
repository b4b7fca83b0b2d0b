import pytest

from conjoin.rules import ConjoinError, Feature
from conjoin.rules.analysis.merge import merge_feature_lists


def merge_pair(first, second):
    return merge_feature_lists([[first], [second]], ["Leeds", "Basel"])


def test_merge_feature_lists_widens_types_and_unites_categories():
    assert merge_pair(Feature("a", "integer", low=0, high=9), Feature("a", optional=True, low=-1)) == (
        Feature("a", optional=True, low=-1),
    )
    assert merge_pair(Feature("a", "category", ("x", "y")), Feature("a", "category", ("z", "x")))[0].categories == (
        "x",
        "y",
        "z",
    )
    grades = Feature("a", "ordered", ("I", "II", "III"))
    assert merge_pair(Feature("a", "ordered", ("I", "III")), grades) == (grades,)


@pytest.mark.parametrize(
    ("first", "second"), [("A+", "A-"), ("A", "A-"), (1, -1), ("1.5", "15"), ("<5", ">5"), ("T1-2", "T12")]
)
def test_merge_feature_lists_keeps_similar_but_distinct_categories(first, second):
    assert merge_pair(Feature("a", "category", (first,)), Feature("a", "category", (second,)))[0].categories == (
        first,
        second,
    )


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (
            Feature("cp"),
            Feature("cp", "category", (1, 2)),
            "type of 'cp' differs between Leeds and Basel.*--categorical cp",
        ),
        (Feature("chol", unit="mg/dl"), Feature("chol", unit="mmol/l"), "unit of 'chol'"),
        (Feature("blood_pressure"), Feature("Blood Pressure"), "Leeds has a feature 'blood_pressure' and Basel has"),
        (Feature("blood_pressure"), Feature("bloodpressure"), "look like one feature"),
        (Feature("chol", aliases=("TC",)), Feature("TC"), "look like one feature"),
        (Feature("sex", "category", ("male",)), Feature("sex", "category", ("Male",)), "'male' and 'Male'.*Recode"),
        (Feature("sex", "category", (1,)), Feature("sex", "category", ("1",)), "1 and '1'"),
    ],
)
def test_merge_feature_lists_rejects_conflicts(first, second, message):
    with pytest.raises(ConjoinError, match=message):
        merge_pair(first, second)
