"""Values outside a declared range or type are errors, and fractions of an inferred integer follow the printed rule."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from conjoin.formats import from_estimator, load
from conjoin.learners import ExceptionRulesClassifier, TreeRulesClassifier
from conjoin.rules import ConjoinError

GUIDELINE = """
feature(age, integer, 0, 120).  feature(item, category(0; 1)).  missing_code(age, 999).
target(refer).
refer("yes") :- age > 60, item = 1.
refer("no") :- not refer("yes").
"""
DOSES = pd.DataFrame({"dose": list(range(10)) * 20})


@pytest.fixture
def guideline(tmp_path):
    (tmp_path / "guideline.lp").write_text(GUIDELINE)
    return load(tmp_path / "guideline.lp")


@pytest.mark.parametrize("row_count", [1, 10, 3000])
@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("age", 400, "'age': 400 is outside the declared range, 0 to 120"),
        ("age", -np.inf, "'age': -inf is outside the declared range"),
        ("age", 60.2, "'age': 60.2 is not a whole number"),
        ("item", 2, "'item' contains 2.0, which is not one of its declared categories"),
    ],
)
def test_predict_rejects_invalid_values(guideline, row_count, column, value, message):
    rows = pd.DataFrame({"age": 70.0, "item": 1.0}, index=range(row_count))
    rows.loc[row_count - 1, column] = value
    with pytest.raises(ConjoinError, match=f"Row {row_count}: {message}"):
        guideline.predict(rows)


def test_predict_accepts_range_bounds_and_missing_values(guideline):
    rows = pd.DataFrame({"age": [0, 120, 999, None], "item": 1})
    assert guideline.predict(rows).tolist() == ["no", "yes", "no", "no"]


@pytest.mark.parametrize("learner", [TreeRulesClassifier, ExceptionRulesClassifier])
def test_a_learned_integer_threshold_is_applied_as_printed(learner):
    model = learner().fit(DOSES, DOSES.dose > 4).model_
    assert "dose > 4," in str(model) or "dose <= 4," in str(model)
    assert model.predict(pd.DataFrame({"dose": [4, 4.2, 4.8]})).tolist() == [False, True, True]


def test_an_imported_integer_threshold_is_printed_as_applied():
    source = DecisionTreeClassifier().fit(DOSES, DOSES.dose > 4)
    model = from_estimator(source, data=DOSES)
    rows = pd.DataFrame({"dose": [4.2, 4.5, 4.8]})
    assert "dose > 4.5," in str(model)
    assert model.predict(rows).tolist() == source.predict(rows).tolist() == [False, False, True]

    declared = from_estimator(source, data=DOSES, dictionary={"columns": {"dose": {"type": "integer"}}})
    assert "dose > 4," in str(declared)
    with pytest.raises(ConjoinError, match="4.2 is not a whole number"):
        declared.predict(rows)


def test_a_learned_model_enforces_its_dictionary():
    dictionary = {"columns": {"dose": {"type": "integer", "range": [0, 9]}, "item": {"categories": [0, 1]}}}
    rows = DOSES.assign(item=[0] * 100 + [1] * 100)
    classifier = TreeRulesClassifier(dictionary=dictionary).fit(rows, (rows.dose > 4) & (rows.item == 1))
    for change, message in (({"dose": 4.2}, "whole number"), ({"dose": 10}, "range"), ({"item": 2}, "categories")):
        with pytest.raises(ConjoinError, match=message):
            classifier.predict(rows.assign(**change))
    with pytest.raises(ConjoinError, match="0.5 is not a whole number"):
        classifier.fit(rows.assign(dose=rows.dose / 2), rows.item)
