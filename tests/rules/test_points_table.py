import itertools
import math

import pandas as pd
import pytest
from msgspec.structs import replace

from conjoin.reports import report
from conjoin.rules import Clause, Cut, Decision, Feature, Member, Missing, Model, Ref, RuleSet, Sum, Threshold
from conjoin.rules.analysis.decisions import apply_threshold
from conjoin.rules.builder import add_link
from conjoin.rules.text.points_table import build_points_table
from tests.support.report_samples import extract_text

FEATURES = (Feature("age", optional=True), Feature("ward", "category", ("a", "<b>", "c")))
POINTS = {
    Threshold("age", "<=", 30): 1,
    Threshold("age", ">", 65): 4,
    Missing("age"): 1,
    Member("ward", ("<b>",)): 2,
}


def build_score(slope=1.0, intercept=-4.0):
    values = {
        f"item {number}": RuleSet((Clause((condition,), (float(points),)), Clause((), (0.0,))))
        for number, (condition, points) in enumerate(POINTS.items())
    }
    values["total"] = Sum(tuple(map(Ref, values)))
    values["score"] = Sum((Ref("total"),), (slope,), intercept)
    probabilities = add_link(values, [Ref("score")])
    decision = Decision(Feature("death", "category", (0, 1)), Cut(Ref("score")), probabilities, method="risk score")
    return Model(FEATURES, values, (decision,))


def test_str_lists_points_and_only_attainable_totals():
    assert str(build_score()).partition("\n\n")[2].splitlines() == [
        "Add the points of every condition that holds. A missing value gets points only where that is stated.",
        "If the total is at least 6, death is predicted 1; otherwise 0.",
        "",
        "condition       points",
        "age <= 30            1",
        "age > 65             4",
        "age is missing       1",
        "ward is <b>          2",
        "",
        "total  risk of death = 1",
        "0                   1.8%",
        "1                   4.7%",
        "2                    12%",
        "3                    27%",
        "4                    50%",
        "6                    88%",
    ]


@pytest.mark.parametrize("slope", [0.7, -0.7])
@pytest.mark.parametrize("positive_index", [0, 1])
def test_the_table_matches_predict(slope, positive_index):
    model = apply_threshold(build_score(slope, -3 * slope), 0.3, positive_index)
    table = build_points_table(model)
    risks = dict(table.risk_rows[1:])
    rows = pd.DataFrame(itertools.product([30, 50, 66, math.nan], ["a", "<b>", None]), columns=["age", "ward"])
    totals = (rows["age"] <= 30) + 4 * (rows["age"] > 65) + rows["age"].isna() + 2 * (rows["ward"] == "<b>")
    event = int(slope > 0)
    expected_risks = zip(totals, model.predict_proba(rows)[:, event], strict=True)
    assert risks == {str(total): f"{risk:.0%}" for total, risk in expected_risks}
    first_total = totals[model.predict(rows) == event].min()
    assert f"at least {first_total}, death is predicted {event}" in table.decision_rule


def test_totals_with_the_same_printed_risk_share_a_row():
    table = build_points_table(build_score(1.0, -10.0))
    assert table.risk_rows[1] == ["0 to 3", "under 0.1%"]
    assert table.decision_rule == "At every total, death is predicted 0."


def test_a_score_with_another_input_has_no_table():
    model = build_score()
    values = model.values | {"score": Sum((Ref("total"), Ref("item 0")), (1.0, 0.5), -4.0)}
    assert build_points_table(replace(model, values=values)) is None


def test_report_shows_both_tables():
    model = build_score()
    table = build_points_table(model)
    text = extract_text(report(model))
    assert all(" ".join(row) in text for row in table.point_rows + table.risk_rows)
    assert table.decision_rule in text
