"""Formatting numbers, conditions and samples, with the data dictionary's names and units."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..conditions import (
    AllOf,
    ComparisonOperator,
    Condition,
    Inequality,
    Linear,
    Member,
    Missing,
    Ref,
    Same,
    Score,
    Slope,
    Threshold,
    describe_condition,
)
from ..features import EPOCH, Feature, FeatureValue, Label
from ..values import Function, Sum

_DATE_OPERATORS = {"<": "before", "<=": "on or before", ">": "after", ">=": "on or after"}
_MAX_PRINTABLE_DAY = 2_900_000
_MAX_FORMULA_TERMS = 8


def format_number(value: float, digits: int | None = None) -> str:
    """Return the shortest text that parses to `value`, after rounding to `digits` significant digits if given."""
    rounded = float(value if digits is None else f"{value:.{digits}g}")
    return repr(rounded + 0.0).removesuffix(".0")  # Adding 0.0 removes the sign of -0.0.


def format_list(items: Sequence[str], conjunction: str = "and") -> str:
    """Return `items` separated by commas, with `conjunction` before the last."""
    if len(items) <= 1:
        return "".join(items)
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}"


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return `count` followed by `noun` or its `plural`, which by default appends an s."""
    if count == 1:
        return f"{count} {noun}"
    return f"{count:,} {plural or noun + 's'}"


def choose_shorter_category_list(feature: Feature | None, member: Member) -> tuple[tuple[Label, ...], bool]:
    """Return the labels to print for `member` and whether they are negated: its own, or the complement in `feature`."""
    if feature is not None:
        complement = tuple(label for label in feature.categories if label not in member.values)
        if complement and len(complement) + (not member.negated) <= len(member.values):
            return complement, not member.negated
    return member.values, member.negated


def find_named_group(feature: Feature, member: Member) -> tuple[str, bool] | None:
    """Return the name of the group of `feature` that `member` tests for, and whether it is negated, or else None."""
    values = set(member.values)
    for name, labels in feature.groups:
        group = {label for label in labels if label in feature.codes}
        if group in (values, set(feature.categories) - values) and 1 < len(group) < len(feature.categories):
            return name, member.negated == (group == values)
    return None


class _Phrase(NamedTuple):
    text: str
    is_compound: bool = False
    """Whether it needs parentheses beside other phrases."""


class ConditionFormatter:
    """Formats conditions for the proof domain of `features`: known categories, and missing values only if optional."""

    def __init__(self, features: Iterable[Feature] = ()) -> None:
        self.features = {feature.name: feature for feature in features}

    def format_name(self, feature: str | Feature) -> str:
        """Return the display name of `feature`."""
        feature = self._resolve_feature(feature)
        return feature.display or feature.name

    def format_value(self, feature: str | Feature, value: FeatureValue) -> str:
        """Return `value` of `feature` with its unit, or by its display name if it is a category or a class."""
        feature = self._resolve_feature(feature)
        if value is None:
            return "missing"
        if feature.categorical or not isinstance(value, int | float):
            return next((name for label, name in feature.value_names if label == value), str(value))
        return f"{format_number(value)} {feature.unit}" if feature.unit else format_number(value)

    def format_sample(self, sample: Mapping[str, FeatureValue]) -> str:
        """Return `sample` as a list of "name = value"."""
        return ", ".join(f"{self.format_name(name)} = {self.format_value(name, sample[name])}" for name in sample)

    def format_prediction(self, target: Feature, label: Label | None) -> str:
        """Return the statement that `target` is predicted as `label`, or is not predicted if that is None."""
        if label is None:
            return f"{self.format_name(target)} is not predicted"
        return f"{self.format_name(target)} is predicted {self.format_value(target, label)}"

    def format_conditions(self, conditions: Iterable[Condition], conjunction: str = "and") -> str:
        """Return `conditions` joined by `conjunction`. Adjacent lower and upper bounds become one interval."""
        phrases: list[_Phrase] = []
        previous = None
        for condition in conditions:
            interval = self._build_interval_phrase(previous, condition) if conjunction == "and" else None
            if interval:
                phrases[-1] = interval
                previous = None
            else:
                phrases.append(self._build_phrase(condition))
                previous = condition
        if len(phrases) == 1:
            return phrases[0].text
        return f" {conjunction} ".join(f"({text})" if is_compound else text for text, is_compound in phrases)

    def format_condition(self, condition: Condition) -> str:
        """Return `condition` as a phrase, without enclosing parentheses."""
        return self._build_phrase(condition).text

    def format_linear(self, form: Linear) -> str:
        """Return `form` as a sum, with indicators in square brackets."""
        terms = self._list_terms(form, "{}", "[{}]")
        return _format_sum(((weight, text) for text, weight in terms), form.offset)

    def format_terms(self, form: Linear) -> list[tuple[str, float | None]]:
        """Return the description and points of each scorecard row of `form`. None makes the score undefined."""
        return self._list_terms(form, "{} times", "if {}")

    def format_ref(self, ref: Ref) -> str:
        """Return the value name of `ref`, with a 1-based column number for any column but the first."""
        name = ref.value if ref.value.isidentifier() else f"'{ref.value}'"
        return f"{name}[{ref.column + 1}]" if ref.column else name

    def format_formula(self, value: Sum | Function) -> str:
        """Return `value` as an expression. The middle of a long sum is elided."""
        if isinstance(value, Function):
            return f"{value.operation}({', '.join(map(self.format_ref, value.arguments))})"
        terms = [(weight, self.format_ref(term)) for term, weight in value.get_weighted_terms()]
        if len(terms) > _MAX_FORMULA_TERMS:
            terms[2:-1] = [(1.0, "...")]
        text = _format_sum(terms, value.offset)
        return text if value.divisor == 1 else f"({text}) / {format_number(value.divisor)}"

    def _list_terms(self, form: Linear, slope_template: str, indicator_template: str) -> list[tuple[str, float | None]]:
        terms = []
        for term in form.terms:
            feature = self._resolve_feature(term.feature)
            name = self.format_name(feature)
            if isinstance(term, Slope):
                name_with_unit = f"{name} ({feature.unit})" if feature.unit else name
                terms.append((slope_template.format(name_with_unit), term.weight))
            else:
                points = dict(term.points)
                for label in feature.categories or points:
                    text = indicator_template.format(f"{name} is {self.format_value(feature, label)}")
                    terms.append((text, points.get(label, term.other)))
            if self._may_be_missing(term.feature):
                terms.append((indicator_template.format(f"{name} is missing"), term.blank))
        return terms

    def _resolve_feature(self, feature: str | Feature) -> Feature:
        if isinstance(feature, Feature):
            return feature
        return self.features.get(feature) or Feature(feature)

    def _may_be_missing(self, *names: str) -> bool:
        return any(name not in self.features or self.features[name].optional for name in names)

    def _build_phrase(self, condition: Condition) -> _Phrase:
        match condition:
            case Threshold(name, op, bound, result_if_missing):
                text = self._format_threshold(name, op, bound)
                return _add_missing_clause(text, result_if_missing and self._may_be_missing(name))
            case Member(name, _, _, result_if_missing):
                text = self._format_member(condition)
                return _add_missing_clause(text, result_if_missing and self._may_be_missing(name))
            case Missing(name, negated):
                return _Phrase(f"{self.format_name(name)} is {'recorded' if negated else 'missing'}")
            case Same(first, second, _, negated, result_if_missing):
                verb = "differs from" if negated else "is the same as"
                text = f"{self.format_name(first)} {verb} {self.format_name(second)}"
                includes_missing = result_if_missing and self._may_be_missing(first, second)
                return _add_missing_clause(text, includes_missing, "either is missing")
            case Inequality(form, op, bound, result_if_missing):
                text = f"{self.format_linear(form)} {op} {format_number(bound)}"
                may_be_undefined = self._may_be_missing(*(term.feature for term in form.terms if term.blank is None))
                return _add_missing_clause(text, result_if_missing and may_be_undefined, "a value in it is missing")
            case Score(ref, op, bound, _, minus):
                right_side = _format_sum([(1.0, self.format_ref(minus))], bound) if minus else format_number(bound)
                return _Phrase(f"{self.format_ref(ref)} {op} {right_side}")
            case AllOf():
                return self._build_conjunction_phrase(condition)

    def _build_conjunction_phrase(self, conjunction: AllOf) -> _Phrase:
        match conjunction:
            case AllOf(_, negated, str(name)):
                if not negated:
                    return _Phrase(name)
                return _Phrase(f"not ({name})" if " " in name else f"not {name}")
            case AllOf((), negated):
                return _Phrase("never" if negated else "always")
            case AllOf((operand,), negated):
                return self._build_phrase(~operand if negated else operand)
            case AllOf((Threshold(name, ">=", bound, False), upper), True) if upper == Threshold(name, "<=", bound):
                value = self.format_value(name, self._resolve_feature(name).decode(bound))
                return _add_missing_clause(f"{self.format_name(name)} is not {value}", self._may_be_missing(name))
            case AllOf(operands, negated):
                if negated:
                    return _Phrase(self.format_conditions((~operand for operand in operands), "or"), True)
                return _Phrase(self.format_conditions(operands), True)

    def _build_interval_phrase(self, lower: Condition | None, upper: Condition) -> _Phrase | None:
        """Return one phrase for `lower` and `upper` if they bound the same numeric feature, or else None."""
        if not (isinstance(lower, Threshold) and isinstance(upper, Threshold)):
            return None
        if lower.op[0] != ">" or upper.op[0] != "<" or lower.feature != upper.feature or lower.blank != upper.blank:
            return None
        feature = self._resolve_feature(lower.feature)
        if feature.kind == "date":
            return None
        lower_op, low = _get_printed_threshold(feature, lower.op, lower.bound)
        upper_op, high = _get_printed_threshold(feature, upper.op, upper.bound)
        if low == high and lower_op == ">=" and upper_op == "<=":
            text = f"{self.format_name(feature)} = {self.format_value(feature, high)}"
        else:
            upper_text = self._format_threshold(feature.name, upper_op, high)
            text = f"{format_number(low)} {lower_op.replace('>', '<')} {upper_text}"
        return _add_missing_clause(text, lower.blank and self._may_be_missing(feature.name))

    def _format_threshold(self, name: str, op: ComparisonOperator, bound: float) -> str:
        feature = self._resolve_feature(name)
        op, bound = _get_printed_threshold(feature, op, bound)
        if feature.kind == "date" and -EPOCH.toordinal() < bound < _MAX_PRINTABLE_DAY:
            return f"{self.format_name(feature)} is {_DATE_OPERATORS[op]} {feature.decode(bound)}"
        return f"{self.format_name(feature)} {op} {self.format_value(feature, bound)}"

    def _format_member(self, member: Member) -> str:
        feature = self._resolve_feature(member.feature)
        name = self.format_name(feature)
        if group := find_named_group(feature, member):
            group_name, negated = group
            return f"{name} is not {group_name}" if negated else f"{name} is {group_name}"
        allowed = tuple(label for label in feature.categories if (label in member.values) != member.negated)
        if feature.kind == "ordered" and 1 < len(allowed) < len(feature.categories):
            if allowed == feature.categories[: len(allowed)]:
                return f"{name} is at most {self.format_value(feature, allowed[-1])}"
            if allowed == feature.categories[-len(allowed) :]:
                return f"{name} is at least {self.format_value(feature, allowed[0])}"
        labels, negated = choose_shorter_category_list(self.features.get(member.feature), member)
        verb = "is not" if negated else "is"
        listing = ", ".join(self.format_value(feature, label) for label in labels)
        return f"{name} {verb} {listing}" if len(labels) == 1 else f"{name} {verb} one of {{{listing}}}"


@describe_condition.register
def _describe_without_features(condition: Condition) -> str:
    return ConditionFormatter().format_condition(condition)


def _get_printed_threshold(feature: Feature, op: ComparisonOperator, bound: float) -> tuple[ComparisonOperator, float]:
    """Return the operator and bound to print. A bound is rounded to an integer only if fractions cannot be scored."""
    if feature.kind == "date" or feature.rejects_fractions:
        return op, math.floor(bound) if op in ("<=", ">") else math.ceil(bound)
    if feature.kind != "integer" or not abs(bound) < 2**52:
        return op, bound
    # A source that casts its input to float32 splits at 4.500000238418579, which is printed as 4.5.
    nearest = round(2 * bound) / 2
    if not 0 < abs(bound - nearest) <= min(1e-6 * max(abs(nearest), 1), 0.125):
        return op, bound
    if op in ("<", "<="):
        return "<=" if nearest < bound else "<", nearest
    return ">" if nearest < bound else ">=", nearest


def _add_missing_clause(text: str, includes_missing: bool, clause: str = "is missing") -> _Phrase:
    return _Phrase(f"{text} or {clause}", True) if includes_missing else _Phrase(text)


def _format_sum(terms: Iterable[tuple[float | None, str]], offset: float) -> str:
    """Return the sum of `terms`, pairs of weight and text, and `offset`. Zero and undefined weights are omitted."""
    signed_terms = []
    for weight, text in terms:
        if weight:
            # The 16th and 17th digits of a weight are only rounding noise.
            product = text if abs(weight) == 1 else f"{format_number(abs(weight), 15)}*{text}"
            signed_terms.append(f"- {product}" if weight < 0 else f"+ {product}")
    if offset or not signed_terms:
        signed_terms.append(f"{'-' if offset < 0 else '+'} {format_number(abs(offset), 15)}")
    total = " ".join(signed_terms)
    return total[2:] if total[0] == "+" else f"-{total[2:]}"
