"""Conversion of formulas to the values of a model."""

from collections.abc import Mapping, Sequence

from ...rules import Function, Ref, Sum, Value
from ...rules.builder import ValueBuilder
from ...rules.operations import Operation
from .formulas import Call, Formula, WeightedSum
from .genes import MAX_MAGNITUDE
from .inputs import Input

_MIN_LOG_ODDS = -700.0
"""Keeps the sum of the classes' probabilities above 0."""


class FormulaValueBuilder:
    """Adds formulas to a copy of `values`, which compute the classifiers' scores."""

    def __init__(self, values: Mapping[str, Value]) -> None:
        self.values = dict(values)
        self._builder = ValueBuilder[Value](self.values)
        self._refs: dict[Value, Ref] = {}

    def add_value(self, value: Value, name: str | None = None) -> Ref:
        """Add `value`, and return a reference to the first equal value. Without a `name`, a duplicate is not added."""
        if name is None and value in self._refs:
            return self._refs[value]
        ref = self._builder.add_value(name or f"_step {len(self._refs) + 1}", value)
        return self._refs.setdefault(value, ref)

    def add_call(self, operation: Operation, *arguments: Ref) -> Ref:
        """Add `operation` applied to `arguments`."""
        return self.add_value(Function(operation, arguments))

    def add_formula(self, formula: Formula, scores: Mapping[int, Ref], name: str | None = None) -> Ref:
        """Add `formula`, under `name` if it is a sum. `scores` has the raw score for each column that it uses."""
        match formula:
            case Input():
                return self._add_input(formula, scores[formula.column])
            case WeightedSum(terms, offset):
                refs = tuple(self.add_formula(term, scores) for _, term in terms)
                weights = tuple(weight for weight, _ in terms)
                return self.add_value(Sum(refs, weights or None, offset), name)
            case Call(operation, arguments):
                refs = [self.add_formula(argument, scores) for argument in arguments]
                if operation == "quotient":
                    refs[1] = self.add_call("max", refs[1], self._add_constant(1.0))
                return self.add_call(operation, *refs)

    def add_probabilities(self, log_odds: Sequence[Ref]) -> tuple[Ref, ...]:
        """Add the probabilities for the one-vs-rest `log_odds`, normalized to a sum of 1."""
        minimum = self._add_constant(_MIN_LOG_ODDS)
        unnormalized = tuple(self.add_call("logistic", self.add_call("max", ref, minimum)) for ref in log_odds)
        total = self.add_value(Sum(unnormalized))
        return tuple(self.add_call("quotient", ref, total) for ref in unnormalized)

    def _add_input(self, scaling: Input, score: Ref) -> Ref:
        """Add the raw `score` normalized by `scaling`."""
        if scaling.epsilon is not None:
            complement = self.add_value(Sum((score,), (-1.0,), scaling.upper))
            zero = self._add_constant(0.0)
            non_negative = [self.add_call("max", ref, zero) for ref in (score, complement)]
            logarithms = []
            for ref in non_negative:
                shifted = self.add_value(Sum((ref,), offset=scaling.epsilon))
                logarithms.append(self.add_call("log", shifted))
            score = self.add_value(Sum(tuple(logarithms), (1.0, -1.0)))
        sign = 1.0 if scaling.scale > 0 else -1.0
        scaled = self.add_value(Sum((score,), (sign,), -sign * scaling.center, abs(scaling.scale)))
        return self._add_clipping(scaled)

    def _add_clipping(self, ref: Ref) -> Ref:
        """Add `ref` clipped to `MAX_MAGNITUDE`, or 0 if it is undefined."""
        clipped = self.add_call("max", ref, self._add_constant(-MAX_MAGNITUDE))
        clipped = self.add_call("min", clipped, self._add_constant(MAX_MAGNITUDE))
        return self.add_call("coalesce", clipped, self._add_constant(0.0))

    def _add_constant(self, number: float) -> Ref:
        return self.add_value(Sum((), offset=number))
