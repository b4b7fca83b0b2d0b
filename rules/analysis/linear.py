"""Adding linear forms, and rewriting values and conditions as linear forms."""

from collections.abc import Iterable, Mapping
from functools import cache

from msgspec.structs import replace

from ..common.floats import choose_shortest_bound, compute_logistic, find_last_float, get_previous_float
from ..conditions import AllOf, Condition, Inequality, Linear, Points, Ref, Score, Slope
from ..values import Function, Sum, Value


def add_linear_forms(weighted_forms: Iterable[tuple[float, Linear]], offset: float = 0.0) -> Linear:
    """Return `offset` plus the sum of `weighted_forms`, up to rounding. It is undefined wherever one of them is."""
    terms: dict[str, Slope | Points] = {}
    for weight, form in weighted_forms:
        offset += weight * form.offset
        for term in form.terms:
            zero = Slope(term.feature, 0.0, 0.0) if isinstance(term, Slope) else Points(term.feature, (), 0.0, 0.0)
            terms[term.feature] = _add_term(terms.get(term.feature, zero), weight, term)
    return Linear(tuple(terms.values()), offset)


def _add_optional(total: float | None, weight: float, addend: float | None) -> float | None:
    return None if total is None or addend is None else total + weight * addend


def _add_term(total: Slope | Points, weight: float, term: Slope | Points) -> Slope | Points:
    value_if_missing = _add_optional(total.blank, weight, term.blank)
    if isinstance(total, Slope) and isinstance(term, Slope):
        return Slope(term.feature, total.weight + weight * term.weight, value_if_missing)
    assert isinstance(total, Points) and isinstance(term, Points)
    total_points = dict(total.points)
    term_points = dict(term.points)
    points = []
    for label in total_points | term_points:
        number = _add_optional(total_points.get(label, total.other), weight, term_points.get(label, term.other))
        if number is not None:
            points.append((label, number))
    return Points(term.feature, tuple(points), _add_optional(total.other, weight, term.other), value_if_missing)


def get_linear_form(values: Mapping[str, Value], ref: Ref) -> Linear | None:
    """Return the value `ref` as one linear form if it is one or a float64 sum of them, or else None."""

    @cache  # Sums that share their terms would otherwise take exponential time.
    def flatten_value(name: str) -> Linear | None:
        value = values[name]
        if isinstance(value, Linear):
            return value
        if not isinstance(value, Sum) or value.float32:
            return None
        weighted_forms = []
        for term, weight in value.get_weighted_terms():
            form = flatten_value(term.value)
            if form is None:
                return None
            weighted_forms.append((weight / value.divisor, form))
        return add_linear_forms(weighted_forms, value.offset / value.divisor)

    return flatten_value(ref.value)


def invert_link(values: Mapping[str, Value], score: Score) -> Score:
    """Return `score` as the exactly equivalent comparison on the margin if it tests a logistic, or else unchanged."""
    value = values[score.of.value]
    if score.minus or not isinstance(value, Function) or value.operation != "logistic":
        return score
    max_probability = get_previous_float(score.bound) if score.op in ("<", ">=") else score.bound
    max_margin = find_last_float(lambda margin: compute_logistic(margin) <= max_probability)
    bound, is_strict = choose_shortest_bound(max_margin)
    lower_side = Score(value.arguments[0], "<" if is_strict else "<=", bound)
    margin_score = lower_side if score.op in ("<", "<=") else ~lower_side
    return invert_link(values, replace(margin_score, blank=score.blank))


def expand_linear_scores(values: Mapping[str, Value], condition: Condition) -> Condition:
    """Return `condition` with each comparison on a linear value rewritten as an inequality over the features."""
    if isinstance(condition, AllOf):
        operands = tuple(expand_linear_scores(values, operand) for operand in condition.conditions)
        return replace(condition, conditions=operands)
    if not isinstance(condition, Score):
        return condition
    score = invert_link(values, condition)
    form = get_linear_form(values, score.of)
    if form is None or not abs(score.bound) < 1e300:
        return condition
    if score.minus:
        subtrahend = get_linear_form(values, score.minus)
        if subtrahend is None:
            return condition
        form = add_linear_forms([(1.0, form), (-1.0, subtrahend)])
    return Inequality(form, score.op, score.bound, score.blank)
