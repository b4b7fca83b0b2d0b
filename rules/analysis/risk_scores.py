"""Recognizing a risk score: a model whose result depends only on one total of positive integer points."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..common.floats import compute_logistic
from ..conditions import Member, Missing, Threshold
from ..features import Feature
from ..model_data import ModelData
from ..outputs import Cut, Decision
from ..values import Clause, Function, RuleSet, Sum, Value

_MAX_TOTAL = 10_000


class ScoreItem(NamedTuple):
    """A line of the points table."""

    condition: Threshold | Member | Missing
    points: int


class TotalOutcome(NamedTuple):
    """What a model gives for one total."""

    total: int
    probabilities: list[float]
    class_index: int


class RiskScore(NamedTuple):
    """The `items` of a score, and the `outcomes` of its attainable totals in ascending order."""

    items: list[ScoreItem]
    outcomes: list[TotalOutcome]


def parse_risk_score(model: ModelData) -> RiskScore | None:
    """Return `model`, which has one decision, as a risk score, or None if it is not one."""
    decision = model.decision
    if decision.probabilities is None or not isinstance(decision.choice, Cut):
        return None
    named_items = _find_total(model.values)
    if named_items is None:
        return None
    total_name, items = named_items
    outcomes = []
    for total in _list_attainable_totals(model.features, items):
        outcome = _evaluate_total(model.values, decision, total_name, total)
        if outcome is None:
            return None
        outcomes.append(outcome)
    return RiskScore(items, outcomes)


def _find_total(values: Mapping[str, Value]) -> tuple[str, list[ScoreItem]] | None:
    """Return the name of the first sum in `values` and its items, if it is a plain sum of items."""
    for name, value in values.items():
        if not isinstance(value, Sum):
            continue
        items = [item for term in value.terms if (item := _parse_item(values[term.value]))]
        is_total = value == Sum(value.terms) and len(items) == len(value.terms)
        return (name, items) if is_total and 0 < sum(item.points for item in items) <= _MAX_TOTAL else None
    return None


def _parse_item(value: Value) -> ScoreItem | None:
    """Return `value` as an item if it is a positive integer where one simple condition holds, and 0 elsewhere."""
    match value:
        case RuleSet((Clause((Threshold() | Member() | Missing() as condition,), (points,), ()), default)):
            if default == Clause((), (0.0,)) and points > 0 and float(points).is_integer():
                return ScoreItem(condition, int(points))
    return None


def _list_attainable_totals(features: Sequence[Feature], items: list[ScoreItem]) -> list[int]:
    """Return the sorted totals of `items` that some values of `features` give, including missing values."""
    items_by_feature = defaultdict(list)
    for item in items:
        items_by_feature[item.condition.feature].append(item)
    totals = {0}
    for feature in features:
        feature_items = items_by_feature[feature.name]
        if not feature_items:
            continue
        # These numbers include one from each set of values that the conditions do not distinguish.
        numbers = [math.nan, math.inf, *range(len(feature.categories))]
        numbers += [item.condition.inclusive_bound for item in feature_items if isinstance(item.condition, Threshold)]
        subtotals = {sum(item.points for item in feature_items if _is_met(item, feature, number)) for number in numbers}
        totals = {total + subtotal for total in totals for subtotal in subtotals}
    return sorted(totals)


def _is_met(item: ScoreItem, feature: Feature, number: float) -> bool:
    """Return whether the encoded value `number` of `feature` meets the condition of `item`."""
    condition = item.condition
    if isinstance(condition, Missing):
        return math.isnan(number) != condition.negated
    if math.isnan(number):
        return condition.blank
    if isinstance(condition, Threshold):
        return (number <= condition.inclusive_bound) == (condition.op in ("<", "<="))
    is_listed = number < len(feature.categories) and feature.categories[int(number)] in condition.values
    return is_listed != condition.negated


def _evaluate_total(
    values: Mapping[str, Value], decision: Decision, total_name: str, total: int
) -> TotalOutcome | None:
    """Return the outcome of `decision` if the value `total_name` is `total`, or None if other inputs matter too."""
    results = {total_name: float(total)}
    for name, value in values.items():
        if isinstance(value, Function) and value.operation == "logistic" and value.arguments[0].value in results:
            results[name] = compute_logistic(results[value.arguments[0].value])
        elif isinstance(value, Sum) and not value.float32 and all(term.value in results for term in value.terms):
            result = value.offset
            for term, weight in value.get_weighted_terms():
                result += weight * results[term.value]
            results[name] = result / value.divisor
    choice = decision.choice
    assert isinstance(choice, Cut) and decision.probabilities is not None
    if not all(ref.value in results for ref in (choice.score, *decision.probabilities)):
        return None
    score = results[choice.score.value]
    is_above = score >= choice.bound if choice.inclusive else score > choice.bound
    probabilities = [results[ref.value] for ref in decision.probabilities]
    return TotalOutcome(total, probabilities, choice.above if is_above else 1 - choice.above)
