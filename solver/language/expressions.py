"""The operands of ground comparisons as linear expressions."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from clingo import Symbol, SymbolType

from ...rules import Ref
from .source import SourceLocation
from .terms import ARITHMETIC, OPERATION, PROBABILITY, SCORE, VALUE, apply_operation, format_symbol, is_call


class LinearExpression(NamedTuple):
    """A linear expression over features, by name, and over models' values."""

    constant: float
    weights: dict[str | Ref, float]
    variable_count: int
    """The number of occurrences of features and values."""
    date_weight: float
    """The total weight of its dates: 1 for a date, and 0 for a number of days."""
    evaluate: Callable[[float], float]
    """Evaluates the expression as written, in floating point, given the value of its only variable."""

    @classmethod
    def from_variable(cls, variable: str | Ref, is_date: bool = False) -> LinearExpression:
        return cls(0.0, {variable: 1.0}, 1, float(is_date), float)

    @classmethod
    def from_constant(cls, number: float, is_date: bool = False) -> LinearExpression:
        return cls(float(number), {}, 0, float(is_date), lambda _: float(number))


def combine_expressions(operation: str, operands: list[LinearExpression], location: SourceLocation) -> LinearExpression:
    """Apply `operation` to `operands`. Raise ConjoinError at `location` if the result is not linear."""
    first = operands[0]
    last = operands[-1]
    variable_count = sum(operand.variable_count for operand in operands)
    if operation == "+":
        scaled_operands = [(1.0, operand) for operand in operands]
    elif operation == "minus":
        scaled_operands = [(-1.0, first)]
    elif not variable_count:
        scaled_operands = []
    elif operation in ("*", "/") and not last.variable_count:
        scaled_operands = [(apply_operation(operation, 1.0, last.constant), first)]
    elif operation == "*" and not first.variable_count:
        scaled_operands = [(first.constant, last)]
    else:
        raise location.make_error(
            "this expression is not linear", "Features may be added, and multiplied or divided by constants."
        )
    weights = sum_weights(scaled_operands)
    date_weight = sum(factor * operand.date_weight for factor, operand in scaled_operands)
    constant = apply_operation(operation, *(operand.constant for operand in operands))

    def evaluate_expression(value: float) -> float:
        return ARITHMETIC[operation](*(operand.evaluate(value) for operand in operands))

    return LinearExpression(constant, weights, variable_count, date_weight, evaluate_expression)


def sum_weights(scaled_expressions: Iterable[tuple[float, LinearExpression]]) -> dict[str | Ref, float]:
    """Return the weights of the sum of `scaled_expressions`, each a pair of a factor and an expression."""
    weights: dict[str | Ref, float] = {}
    for factor, expression in scaled_expressions:
        for variable, weight in expression.weights.items():
            scaled_weight = apply_operation("*", factor, weight)
            weights[variable] = apply_operation("+", weights.get(variable, 0.0), scaled_weight)
    return weights


def describe_operand(term: Symbol) -> str:
    """Return the ground operand `term` as text for a reader."""
    if is_call(term, OPERATION):
        operation, *operands = map(describe_operand, term.arguments)
        if operation == "minus":
            return f"-{operands[0]}"
        return f"({f' {operation} '.join(operands)})".replace("+ -", "- ")
    if is_call(term, PROBABILITY):
        model_name, label = map(describe_operand, term.arguments)
        return f"the probability that {model_name} is {label}"
    if is_call(term, VALUE):
        return describe_operand(term.arguments[0])
    return format_symbol(term).strip('"')


def collect_operand_inputs(operands: Symbol) -> list[Symbol]:
    """Return the feature values, probabilities and scores in the arguments of the tuple or operation `operands`."""
    return [term for operand in operands.arguments for term in collect_inputs(operand)]


def collect_inputs(term: Symbol) -> list[Symbol]:
    """Return the feature values, probabilities and scores in the operand `term`."""
    name = term.name if term.type == SymbolType.Function else None
    if name in (VALUE, PROBABILITY, SCORE):
        return [term]
    return collect_operand_inputs(term) if name == OPERATION else []
