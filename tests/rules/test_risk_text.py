import numpy as np
import pandas as pd
import pytest

from conjoin.learners import ExceptionRulesClassifier, TreeRulesClassifier
from conjoin.reports.html import report
from conjoin.rules.text.risks import format_risk
from tests.support.report_samples import extract_text


def learn_rare_outcome(common_label, rare_label):
    """Return rules for an outcome in 30 of 100 smokers and in 18 of 900 other people."""
    X = pd.DataFrame({"smoker": np.repeat(["yes", "no"], [100, 900])})
    y = pd.Series(np.repeat([rare_label, common_label] * 2, [30, 70, 18, 882]), name="status")
    return ExceptionRulesClassifier().fit(X, y).model_


@pytest.mark.parametrize(("common_label", "rare_label"), [(0, 1), ("no", "yes"), ("well", "ill"), ("alive", "dead")])
def test_rules_give_each_risk_beside_the_overall_rate(common_label, rare_label):
    text = str(learn_rare_outcome(common_label, rare_label))
    assert f"with a risk of 30% against 4.8% overall (30 of 100 rows were {rare_label})" in text
    assert f"with a risk of 2.0% against 4.8% overall (18 of 900 rows were {rare_label})" in text
    assert "right" not in text


def test_risk_refers_to_yes_even_if_it_is_common():
    assert "against 95% overall (70 of 100 rows were yes)" in str(learn_rare_outcome("yes", "no"))


def test_report_gives_each_risk_beside_the_overall_rate():
    text = extract_text(report(learn_rare_outcome("well", "ill")))
    assert "The risk is the probability that status is ill. Overall, it is 4.8%." in text
    assert "risk 30% against 4.8% overall 100 30.0%" in text
    assert "right for" not in text


def test_rules_for_three_classes_give_their_correct_rows():
    labels = np.repeat(["a", "b", "c"], 20)
    assert "(right for 20 of 20 rows)" in str(TreeRulesClassifier().fit(pd.DataFrame({"x": labels}), labels).model_)


@pytest.mark.parametrize(
    ("probability", "expected"),
    [(0, "0%"), (0.0004, "under 0.1%"), (0.0512, "5.1%"), (0.0996, "10%"), (0.996, "99.6%"), (0.9996, "over 99.9%")],
)
def test_format_risk_never_rounds_to_certainty(probability, expected):
    assert format_risk(probability) == expected
