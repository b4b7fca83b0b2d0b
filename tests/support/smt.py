"""A direct encoding of models and conditions in z3's exact arithmetic."""

from fractions import Fraction
from typing import NamedTuple

import z3

from conjoin.rules import (
    AllOf,
    Function,
    Inequality,
    Linear,
    Member,
    Missing,
    RuleSet,
    Same,
    Score,
    Slope,
    Sum,
    Threshold,
    Tree,
)
from conjoin.rules.values import count_columns
from tests.support.reference import COMPARE


class Term(NamedTuple):
    """A number that may be undefined."""

    is_defined: z3.BoolRef
    value: z3.ArithRef


class Smt:
    """Encodes conditions over `features` and `values`, and checks them on the features' proof domain."""

    def __init__(self, features, values):
        self.features = {feature.name: feature for feature in features}
        self.values = values
        self.solver = z3.Solver()
        self._feature_terms = {feature.name: self._declare_feature(feature) for feature in features}
        self._value_terms = {}

    def is_satisfiable(self, *formulas):
        result = self.solver.check(*formulas)
        assert result != z3.unknown
        return result == z3.sat

    def evaluate_condition(self, condition):
        match condition:
            case Threshold():
                return _encode_comparison(self._feature_terms[condition.feature], condition)
            case Inequality():
                return _encode_comparison(self.linear(condition.form), condition)
            case Score():
                first = self._encode_ref(condition.of)
                second = self._encode_ref(condition.minus) if condition.minus else _encode_constant(0)
                difference = Term(z3.And(first.is_defined, second.is_defined), first.value - second.value)
                return _encode_comparison(difference, condition)
            case Member(name, labels, negated, result_if_missing):
                is_member = self._encode_membership(name, labels)
                return z3.If(self._feature_terms[name].is_defined, is_member != negated, result_if_missing)
            case Same(first, second, labels, negated, result_if_missing):
                matches = [
                    z3.And(self._encode_membership(first, [label]), self._encode_membership(second, [label]))
                    for label in labels
                ]
                are_present = z3.And(self._feature_terms[first].is_defined, self._feature_terms[second].is_defined)
                return z3.If(are_present, z3.Or(matches) != negated, result_if_missing)
            case Missing(name, negated):
                return self._feature_terms[name].is_defined == negated
            case AllOf(operands, negated):
                return z3.And([self.evaluate_condition(operand) for operand in operands]) != negated

    def linear(self, form):
        addends = []
        for term in form.terms:
            is_present, variable = self._feature_terms[term.feature]
            if isinstance(term, Slope):
                addend = Term(z3.BoolVal(True), _to_rational(term.weight) * variable)
            else:
                addend = _encode_constant(term.other)
                for label, points in term.points:
                    addend = _select_term(
                        self._encode_membership(term.feature, [label]), _encode_constant(points), addend
                    )
            addends.append(_select_term(is_present, addend, _encode_constant(term.blank)))
        total = _to_rational(form.offset) + sum(addend.value for addend in addends)
        return Term(z3.And([addend.is_defined for addend in addends]), total)

    def _declare_feature(self, feature):
        variable = z3.Real(feature.name) if feature.kind == "real" else z3.Int(feature.name)
        low, high = (0, len(feature.categories) - 1) if feature.categorical else (feature.low, feature.high)
        if low is not None:
            self.solver.add(variable >= _to_rational(low))
        if high is not None:
            self.solver.add(variable <= _to_rational(high))
        is_present = z3.Bool(f"{feature.name} is present") if feature.optional else z3.BoolVal(True)
        return Term(is_present, variable)

    def _encode_membership(self, name, labels):
        return z3.Or([self._feature_terms[name].value == self.features[name].codes[label] for label in labels])

    def _encode_ref(self, ref):
        if ref not in self._value_terms:
            self._value_terms[ref] = self._encode_value(self.values[ref.value], ref.column)
        return self._value_terms[ref]

    def _encode_value(self, value, column):
        assert column < count_columns(value)
        match value:
            case Tree():
                return self._encode_subtree(value, 0 if value.tests else ~0, column)
            case RuleSet():
                return self._encode_clauses(value.clauses, None, column)
            case Linear():
                return self.linear(value)
            case Sum():
                terms = [self._encode_ref(ref) for ref in value.terms]
                total = _to_rational(value.offset)
                for term, weight in zip(terms, value.weights or [1] * len(terms), strict=True):
                    total += _to_rational(weight) * term.value
                return Term(z3.And([term.is_defined for term in terms]), total / _to_rational(value.divisor))
            case Function():
                raise NotImplementedError(value.operation)

    def _encode_subtree(self, tree, node, column):
        if node < 0:
            return _encode_output(tree.leaves[~node], column)
        return _select_term(
            self.evaluate_condition(tree.tests[node]),
            self._encode_subtree(tree, tree.yes[node], column),
            self._encode_subtree(tree, tree.no[node], column),
        )

    def _encode_clauses(self, clauses, default, column):
        if not clauses:
            return _encode_output(default, column)
        first = clauses[0]
        return _select_term(
            self.evaluate_condition(AllOf(first.conditions)),
            self._encode_clauses(first.exceptions, first.outputs, column),
            self._encode_clauses(clauses[1:], default, column),
        )


def _to_rational(number):
    return z3.RealVal(Fraction(number))


def _encode_constant(number):
    return Term(z3.BoolVal(number is not None), _to_rational(number or 0))


def _encode_output(outputs, column):
    return _encode_constant(None if outputs is None else outputs[column])


def _encode_comparison(term, condition):
    return z3.If(term.is_defined, COMPARE[condition.op](term.value, _to_rational(condition.bound)), condition.blank)


def _select_term(test, if_true, if_false):
    return Term(z3.If(test, if_true.is_defined, if_false.is_defined), z3.If(test, if_true.value, if_false.value))
