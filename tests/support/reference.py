"""A slow reference implementation of scoring, one sample at a time. A sample is a dict, with None for missing."""

import datetime
import math
import operator

import numpy as np

from conjoin.rules import (
    AllOf,
    Cut,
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

COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Reference:
    """Evaluates conditions, `values` and decisions on one `sample`. None is a missing or undefined value."""

    def __init__(self, values, sample):
        self.values = values
        self.sample = sample
        self._outputs_by_name = {}

    def cell(self, name):
        value = self.sample[name]
        if isinstance(value, datetime.date):
            return value.toordinal() - datetime.date(1970, 1, 1).toordinal()
        return None if value != value else value

    def number(self, ref):
        if ref.value not in self._outputs_by_name:
            self._outputs_by_name[ref.value] = self._evaluate_value(self.values[ref.value])
        outputs = self._outputs_by_name[ref.value]
        return None if outputs is None else outputs[ref.column]

    def evaluate_condition(self, condition):
        match condition:
            case Threshold():
                return compare_number(self.cell(condition.feature), condition)
            case Inequality():
                return compare_number(self._evaluate_linear(condition.form), condition)
            case Score():
                first = self.number(condition.of)
                second = self.number(condition.minus) if condition.minus else 0
                return compare_number(None if None in (first, second) else first - second, condition)
            case Member():
                value = self.cell(condition.feature)
                return condition.blank if value is None else (value in condition.values) != condition.negated
            case Same():
                first = self.cell(condition.feature)
                second = self.cell(condition.other)
                if None in (first, second):
                    return condition.blank
                return (first == second and first in condition.values) != condition.negated
            case Missing():
                return (self.cell(condition.feature) is None) != condition.negated
            case AllOf():
                return all(map(self.evaluate_condition, condition.conditions)) != condition.negated

    def label(self, decision):
        scores = [self.number(score) for score in decision.scores]
        if None in scores:
            return None
        choice = decision.choice
        if isinstance(choice, Cut):
            is_above = scores[0] > choice.bound or (choice.inclusive and scores[0] == choice.bound)
            return decision.classes[choice.above if is_above else 1 - choice.above]
        return decision.classes[scores.index(max(scores))]

    def _evaluate_value(self, value):
        match value:
            case Tree():
                node = 0 if value.tests else ~0
                while node >= 0:
                    node = value.yes[node] if self.evaluate_condition(value.tests[node]) else value.no[node]
                return value.leaves[~node]
            case RuleSet():
                return self._evaluate_clauses(value.clauses, None)
            case Linear():
                result = self._evaluate_linear(value)
            case Sum():
                result = self._evaluate_sum(value)
            case Function():
                result = apply_operation(value.operation, [self.number(argument) for argument in value.arguments])
        return result if result is None or isinstance(result, list) else [result]

    def _evaluate_clauses(self, clauses, default):
        for clause in clauses:
            if all(map(self.evaluate_condition, clause.conditions)):
                return self._evaluate_clauses(clause.exceptions, clause.outputs)
        return default

    def _evaluate_linear(self, form):
        total = form.offset
        for term in form.terms:
            value = self.cell(term.feature)
            if value is None:
                addend = term.blank
            elif isinstance(term, Slope):
                addend = term.weight * value
            else:
                addend = dict(term.points).get(value, term.other)
            if addend is None:
                return None
            total += addend
        return total

    def _evaluate_sum(self, value):
        def round_number(number):
            return float(np.float32(number) if value.float32 else number)

        total = round_number(value.offset)
        for term, weight in zip(value.terms, value.weights or [1] * len(value.terms), strict=True):
            if self.number(term) is None:
                return None
            total = round_number(total + round_number(weight * self.number(term)))
        return round_number(total / value.divisor)


def compare_number(number, condition):
    return condition.blank if number is None else COMPARE[condition.op](number, condition.bound)


def apply_operation(operation, numbers):
    """Return the result of `operation` on `numbers`: a number, a list for softmax, or None if it is undefined."""
    first = numbers[0]
    if operation == "coalesce":
        return next((number for number in numbers if number is not None), None)
    if operation == "choose" and first is not None:
        return numbers[1] if first > 0 else numbers[2]
    if None in numbers:
        return None
    match operation:
        case "softmax":
            powers = [math.exp(number - max(numbers)) for number in numbers]
            return [power / sum(powers) for power in powers]
        case "logistic":
            return 1 / (1 + math.exp(-first)) if first > -700 else math.exp(first)
        case "exp":
            return math.exp(first) if first < 709.78 else math.inf
        case "log":
            return math.log(first) if first > 0 else None
        case "quotient":
            return first / numbers[1] if numbers[1] else None
    return {"min": min, "max": max, "product": math.prod}[operation](numbers)


def predict(model, sample):
    """Return the label, or None, of a `model` with one target."""
    return Reference(model.values, sample).label(model.decision)


def probabilities(model, sample):
    reference = Reference(model.values, sample)
    numbers = map(reference.number, model.decision.probabilities)
    return [math.nan if number is None else number for number in numbers]
