"""A risk score as two tables: the points of each condition, and the risk of each total."""

from itertools import groupby
from typing import NamedTuple

from ..analysis.risk_scores import TotalOutcome, parse_risk_score
from ..model_data import ModelData
from ..outputs import Decision
from .formatting import ConditionFormatter
from .risks import format_risk


class PointsTable(NamedTuple):
    """The text of a risk score. The first row of each table is its header."""

    instruction: str
    point_rows: list[list[str]]
    decision_rule: str
    risk_rows: list[list[str]]


def build_points_table(model: ModelData) -> PointsTable | None:
    """Return the tables of `model` if it is a risk score, or else None."""
    score = parse_risk_score(model)
    if score is None:
        return None
    items, outcomes = score
    decision = model.decision
    formatter = ConditionFormatter(model.features)
    instruction = "Add the points of every condition that holds. A missing value gets points only where that is stated."
    point_rows = [[formatter.format_condition(item.condition), str(item.points)] for item in items]
    positive_index = int(outcomes[-1].probabilities[1] >= outcomes[0].probabilities[1])
    label = formatter.format_value(decision.target, decision.classes[positive_index])
    risk_rows = [["total", f"risk of {formatter.format_name(decision.target)} = {label}"]]
    for risk, group in groupby(outcomes, lambda outcome: format_risk(outcome.probabilities[positive_index])):
        first, *others = group
        risk_rows.append([f"{first.total} to {others[-1].total}" if others else str(first.total), risk])
    decision_rule = _describe_decision(formatter, decision, outcomes)
    return PointsTable(instruction, [["condition", "points"], *point_rows], decision_rule, risk_rows)


def _describe_decision(formatter: ConditionFormatter, decision: Decision, outcomes: list[TotalOutcome]) -> str:
    """Return the sentence that says which class `decision` predicts for the totals of `outcomes`."""
    last_index = outcomes[-1].class_index
    prediction = formatter.format_prediction(decision.target, decision.classes[last_index])
    if outcomes[0].class_index == last_index:
        return f"At every total, {prediction}."
    first_total = next(outcome.total for outcome in outcomes if outcome.class_index == last_index)
    other_label = formatter.format_value(decision.target, decision.classes[1 - last_index])
    return f"If the total is at least {first_total}, {prediction}; otherwise {other_label}."
