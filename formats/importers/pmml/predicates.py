"""PMML's three-valued predicates: each is true, false or, for a missing value, unknown."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from ....rules import AllOf, Condition
from ....rules.common.floats import get_previous_float
from ..core.columns import Column, Replace
from ..core.folding import Folding
from .elements import get_enum_attribute, get_required_child, make_unsupported_pmml_error, parse_array
from .fields import Scope
from .typed_field import Field

_PREDICATE_TAGS = ("True", "False", "SimplePredicate", "SimpleSetPredicate", "CompoundPredicate")
ALWAYS = AllOf(())
NEVER = AllOf((), negated=True)
MAX_PREDICATE_SIZE = 10_000
_ORDER_OPERATORS = ("lessOrEqual", "lessThan", "greaterThan", "greaterOrEqual")


class TernaryCondition(NamedTuple):
    """When a predicate is `true`, and when it is `false`. Otherwise it is unknown."""

    true: Condition
    false: Condition

    def __invert__(self) -> TernaryCondition:
        return TernaryCondition(self.false, self.true)

    @property
    def unknown(self) -> Condition:
        return build_conjunction([~self.true, ~self.false])


type Predicate = Callable[[Folding], TernaryCondition]


def get_conjuncts(condition: Condition) -> tuple[Condition, ...]:
    return condition.conditions if isinstance(condition, AllOf) and not condition.negated else (condition,)


def build_conjunction(conditions: Iterable[Condition]) -> Condition:
    """Return the conjunction of `conditions`, flattened and without duplicates."""
    conjuncts = dict.fromkeys(conjunct for condition in conditions for conjunct in get_conjuncts(condition))
    if NEVER in conjuncts or any(~conjunct in conjuncts for conjunct in conjuncts):
        return NEVER
    return next(iter(conjuncts)) if len(conjuncts) == 1 else AllOf(tuple(conjuncts))


def build_disjunction(conditions: Iterable[Condition]) -> Condition:
    return ~build_conjunction(~condition for condition in conditions)


class PredicateReader:
    """Reads all predicates of a document. Each reduces to bounds on columns, and each column is folded once."""

    def __init__(self) -> None:
        self.columns: list[Column] = []
        self._bounds: dict[Column, set[float]] = defaultdict(set)
        self._indicators: dict[object, Column] = {}
        self._ordered_columns: set[Column] = set()
        self._folded_conditions: dict[Column, dict[float, TernaryCondition]] = {}

    def read_predicate(self, parent: Element, scope: Scope) -> Predicate:
        """Read the only predicate element in `parent`, whose fields are in `scope`."""
        elements = [child for child in parent if child.tag in _PREDICATE_TAGS]
        if len(elements) != 1:
            raise ValueError(f"a <{parent.tag}> has {len(elements)} predicates")
        if _count_atoms(elements[0]) > MAX_PREDICATE_SIZE:
            raise make_unsupported_pmml_error(f"a predicate that expands to more than {MAX_PREDICATE_SIZE:,} tests")
        return self._read_element(elements[0], scope)

    def _read_element(self, element: Element, scope: Scope) -> Predicate:
        if element.tag == "True":
            return lambda _: TernaryCondition(ALWAYS, NEVER)
        if element.tag == "False":
            return lambda _: TernaryCondition(NEVER, ALWAYS)
        if element.tag == "CompoundPredicate":
            operands = [self._read_element(child, scope) for child in element]
            operator = get_enum_attribute(element, "booleanOperator", "and", "or", "xor", "surrogate")
            return lambda folding: _combine_conditions(operator, [operand(folding) for operand in operands])
        field = scope.get_field(element.attrib["field"])
        if element.tag == "SimpleSetPredicate":
            operator = get_enum_attribute(element, "booleanOperator", "isIn", "isNotIn")
            labels = map(field.parse_label, parse_array(get_required_child(element, "Array")))
            return self._make_membership(field, labels, negated=operator == "isNotIn")
        operator = get_enum_attribute(
            element, "operator", "equal", "notEqual", "isMissing", "isNotMissing", *_ORDER_OPERATORS
        )
        if operator.endswith("Missing"):
            if field.column not in self._indicators:
                self._indicators[field.column] = field.column.append_step(Replace(math.nan, 1.0, otherwise=0.0))
            return self._make_upper_bound(self._indicators[field.column], 0.0, negated=operator == "isMissing")
        text = element.attrib["value"]
        if operator in _ORDER_OPERATORS:
            return self._make_comparison(field, operator, text, scope)
        return self._make_membership(field, [field.parse_label(text)], negated=operator == "notEqual")

    def _make_comparison(self, field: Field, operator: str, text: str, scope: Scope) -> Predicate:
        """Return the predicate that compares `field` with the constant `text`, in numeric or in declared order."""
        negated = operator.startswith("greater")
        excludes_constant = operator in ("lessThan", "greaterOrEqual")
        has_declared_order = field.is_ordinal and bool(field.values)
        is_numeric = field.data_type != "string"
        is_ascending = is_numeric and not field.passes_invalid and list(field.values) == sorted(field.values)
        if is_numeric and (is_ascending or not has_declared_order):
            constant = field.parse_number(text)
            bound = get_previous_float(constant) if excludes_constant else constant
            return self._make_upper_bound(field.column, bound, negated)
        if not has_declared_order or field.parse_label(text) not in field.values:
            raise make_unsupported_pmml_error(f"{operator} on the value {text!r}, which has no declared order,")
        if field.passes_invalid and field.data_type == "float":
            raise make_unsupported_pmml_error(f'{operator} on an ordinal float field with invalidValueTreatment="asIs"')
        if field.column not in self._ordered_columns:
            # An unlisted value cannot be compared, so the source raises.
            self._ordered_columns.add(field.column)
            is_listed = field.build_indicator(field.values, value_if_missing=1.0)
            scope.builder.guards.append(is_listed.append_step(Replace(0.0, math.nan)))
        rank = field.values.index(field.parse_label(text))
        lower_labels = field.values[:rank] if excludes_constant else field.values[: rank + 1]
        return self._make_membership(field, lower_labels, negated)

    def _make_membership(self, field: Field, labels: Iterable, negated: bool) -> Predicate:
        """Return the predicate that `field` is one of `labels`, or with `negated` that it is not."""
        labels = tuple(labels)
        key = field.column, labels
        if key not in self._indicators:
            self._indicators[key] = field.build_indicator(labels)
        return self._make_upper_bound(self._indicators[key], 0.0, not negated)

    def _make_upper_bound(self, column: Column, bound: float, negated: bool) -> Predicate:
        """Return the predicate `column <= bound`, or with `negated` its opposite."""
        if column not in self._bounds:
            self.columns.append(column)
        self._bounds[column].add(bound)

        def fold_predicate(folding: Folding) -> TernaryCondition:
            if column not in self._folded_conditions:
                self._folded_conditions[column] = self._fold_bounds(column, folding)
            condition = self._folded_conditions[column][bound]
            return ~condition if negated else condition

        return fold_predicate

    def _fold_bounds(self, column: Column, folding: Folding) -> dict[float, TernaryCondition]:
        """Return `column <= bound` for every bound that the document has on `column`."""
        bounds = np.array(list(self._bounds[column]))
        true_conditions = folding.fold_thresholds(column, bounds, np.zeros(len(bounds), bool))
        not_false_conditions = folding.fold_thresholds(column, bounds, np.ones(len(bounds), bool))
        return {
            bound: TernaryCondition(true, ~not_false)
            for bound, true, not_false in zip(bounds.tolist(), true_conditions, not_false_conditions, strict=True)
        }


def _count_atoms(element: Element) -> int:
    """Return the size of the predicate `element` in "and" and "or". "xor" and "surrogate" duplicate operands."""
    *counts, total = [_count_atoms(child) for child in element if child.tag in _PREDICATE_TAGS] or [1]
    operator = element.get("booleanOperator")
    for count in reversed(counts):
        if operator == "xor":
            total = 2 * (total + count)
        elif operator == "surrogate":
            total += 2 * count
        else:
            total += count
        total = min(total, MAX_PREDICATE_SIZE + 1)
    return total


def _combine_conditions(operator: str, operands: list[TernaryCondition]) -> TernaryCondition:
    """Apply the booleanOperator `operator` to `operands` in three-valued logic."""
    if operator == "and":
        true = build_conjunction(operand.true for operand in operands)
        false = build_disjunction(operand.false for operand in operands)
        return TernaryCondition(true, false)
    if operator == "or":
        return ~_combine_conditions("and", [~operand for operand in operands])
    if len(operands) == 1:
        return operands[0]
    first = operands[0]
    rest = _combine_conditions(operator, operands[1:])
    if operator == "xor":
        only_first = _combine_conditions("and", [first, ~rest])
        only_rest = _combine_conditions("and", [~first, rest])
        return _combine_conditions("or", [only_first, only_rest])
    # With "surrogate", the first operand that is not unknown decides.
    true = build_disjunction([first.true, build_conjunction([~first.false, rest.true])])
    false = build_disjunction([first.false, build_conjunction([~first.true, rest.false])])
    return TernaryCondition(true, false)
