"""Formulas over normalized scores. The functions that build them also simplify them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np

from ...rules.common.arrays import FloatArray
from .genes import (
    ABOVE,
    ADD,
    CONSTANT,
    DIVIDE,
    HUNDREDTHS,
    IF,
    INPUT,
    KINDS,
    MAX,
    MIN,
    MULTIPLY,
    get_arity,
)
from .inputs import Input, round_significant

type Operation = Literal["min", "max", "product", "quotient", "choose"]
type Formula = Input | WeightedSum | Call
type _Terms = tuple[tuple[float, Input | Call], ...]

_GENE_OPERATIONS: dict[int, Operation] = {MULTIPLY: "product", DIVIDE: "quotient", MIN: "min", MAX: "max"}
_REDUCTIONS = {"min": np.minimum, "max": np.maximum, "product": np.multiply}


@dataclass(frozen=True, slots=True)
class WeightedSum:
    """Pairs of a weight and a term, plus `offset`. Without terms, it is a constant."""

    terms: _Terms = ()
    offset: float = 0.0


@dataclass(frozen=True, slots=True)
class Call:
    """`quotient(a, b)` is a / max(b, 1), which has no pole. `choose(t, a, b)` is a if t > 0, else b."""

    operation: Operation
    arguments: tuple[Formula, ...]


ZERO = WeightedSum()
ONE = WeightedSum((), 1.0)


def build_weighted_sum(terms: Iterable[tuple[float, Formula]], offset: float = 0.0) -> Formula:
    """Return the sum of `terms` and `offset`, with nested sums flattened, like terms merged and weights rounded."""
    weights: dict[Input | Call, float] = {}
    for weight, term in terms:
        nested = as_sum(term)
        offset += weight * nested.offset
        for nested_weight, nested_term in nested.terms:
            weights[nested_term] = weights.get(nested_term, 0.0) + weight * nested_weight
    merged = [(round_significant(weight), term) for term, weight in weights.items() if abs(weight) > 1e-9]
    merged.sort(key=lambda pair: (count_nodes(pair[1]), -abs(pair[0]), _list_columns(pair[1])))
    offset = round_significant(round(offset, 9))
    if len(merged) == 1 and merged[0][0] == 1 and not offset:
        return merged[0][1]
    return WeightedSum(tuple(merged), offset)


def build_call(operation: Operation, *arguments: Formula) -> Formula:
    """Return `operation` applied to `arguments`, with constants folded."""
    constants = [_get_constant(argument) for argument in arguments]
    if None not in constants:
        result = _apply_operation(operation, np.array(constants)[:, None])
        return build_weighted_sum([], float(result[0]))
    if operation in ("min", "max"):
        return _build_extremum(operation, arguments)
    if operation == "choose":
        _, if_true, if_false = arguments
        if constants[0] is not None:
            return if_true if constants[0] > 0 else if_false
        return if_false if if_true == if_false else Call(operation, arguments)
    first, second = arguments
    if operation == "quotient":
        if constants[1] is None:
            return Call(operation, arguments)
        return build_weighted_sum([(1 / max(constants[1], 1.0), first)])
    if constants[0] is not None:
        return build_weighted_sum([(constants[0], second)])
    if constants[1] is not None:
        return build_weighted_sum([(constants[1], first)])
    return Call(operation, _sort_arguments(arguments))


def build_threshold_choice(formula: Formula, bound: float, if_true: Formula = ONE, if_false: Formula = ZERO) -> Formula:
    """Return `if_true if formula > bound else if_false`."""
    return build_call("choose", build_weighted_sum([(1.0, formula)], -bound), if_true, if_false)


def from_genes(genes: Sequence[int], inputs: Sequence[Input]) -> Formula:
    """Return the formula of the unpadded program `genes`, whose column indices refer to `inputs`."""
    stack: list[Formula] = []
    for gene in genes:
        kind = gene % KINDS
        number = gene // KINDS / HUNDREDTHS
        arguments = [stack.pop() for _ in range(get_arity(gene))][::-1]
        if kind == INPUT:
            stack.append(inputs[gene // KINDS])
        elif kind == CONSTANT:
            stack.append(build_weighted_sum([], number))
        elif kind == ADD:
            stack.append(build_weighted_sum(zip((1.0, number), arguments, strict=True)))
        elif kind in (ABOVE, IF):
            stack.append(build_threshold_choice(arguments[0], number, *arguments[1:]))
        else:
            stack.append(build_call(_GENE_OPERATIONS[kind], *arguments))
    return stack[0]


def as_sum(formula: Formula) -> WeightedSum:
    """Return `formula` as a weighted sum, of one term if it is not a sum."""
    return formula if isinstance(formula, WeightedSum) else WeightedSum(((1.0, formula),))


def count_nodes(formula: Formula) -> int:
    """Return the number of inputs, constants and operations in `formula`. A sum's weights and offset do not count."""
    children = _get_children(formula)
    operation_count = len(children) - 1 if isinstance(formula, WeightedSum) and children else 1
    return operation_count + sum(map(count_nodes, children))


def is_linear(formula: Formula) -> bool:
    """Return whether `formula` is a weighted sum of inputs."""
    return not any(isinstance(term, Call) for _, term in as_sum(formula).terms)


def iter_nodes(formula: Formula) -> Iterator[Formula]:
    """Yield `formula` and its descendants, in reading order."""
    yield formula
    for child in _get_children(formula):
        yield from iter_nodes(child)


def collect_inputs(formula: Formula) -> list[Input]:
    """Return the distinct inputs of `formula`, in reading order."""
    if isinstance(formula, Input):
        return [formula]
    return list(dict.fromkeys(node for node in iter_nodes(formula) if isinstance(node, Input)))


class FormulaEvaluator:
    """Evaluates formulas on the raw `scores`, of shape (classifier_count, row_count)."""

    def __init__(self, scores: FloatArray) -> None:
        self._scores = scores
        self._input_cache: dict[Input, FloatArray] = {}

    def __call__(self, formula: Formula) -> FloatArray:
        """Return the value of `formula` for each row."""
        match formula:
            case Input(column):
                if formula not in self._input_cache:
                    self._input_cache[formula] = formula.normalize_scores(self._scores[column])
                return self._input_cache[formula]
            case WeightedSum(terms, offset):
                return sum((weight * self(term) for weight, term in terms), np.full(self._scores.shape[1], offset))
            case Call(operation, arguments):
                return _apply_operation(operation, [self(argument) for argument in arguments])

    def evaluate_formulas(self, formulas: Sequence[Formula]) -> FloatArray:
        """Return the values of `formulas`, of shape (formula_count, row_count)."""
        return np.array([self(formula) for formula in formulas]).reshape(len(formulas), self._scores.shape[1])


def _apply_operation(operation: Operation, arguments: Sequence[FloatArray] | FloatArray) -> FloatArray:
    if operation == "choose":
        return np.where(arguments[0] > 0, arguments[1], arguments[2])
    if operation == "quotient":
        return arguments[0] / np.maximum(arguments[1], 1.0)
    return reduce(_REDUCTIONS[operation], arguments)


def _build_extremum(operation: Operation, arguments: Sequence[Formula]) -> Formula:
    """Return the min or max of `arguments`, flattened, with one of any that differ only by a constant."""
    select_offset = min if operation == "min" else max
    offsets: dict[_Terms, float] = {}
    for argument in arguments:
        is_nested = isinstance(argument, Call) and argument.operation == operation
        for operand in map(as_sum, _get_children(argument) if is_nested else [argument]):
            offsets[operand.terms] = select_offset(operand.offset, offsets.get(operand.terms, operand.offset))
    operands = _sort_arguments([build_weighted_sum(terms, offset) for terms, offset in offsets.items()])
    return operands[0] if len(operands) == 1 else Call(operation, operands)


def _get_constant(formula: Formula) -> float | None:
    return formula.offset if isinstance(formula, WeightedSum) and not formula.terms else None


def _get_children(formula: Formula) -> Sequence[Formula]:
    if isinstance(formula, WeightedSum):
        return [term for _, term in formula.terms]
    return formula.arguments if isinstance(formula, Call) else ()


def _list_columns(formula: Formula) -> list[int]:
    return [score.column for score in collect_inputs(formula)]


def _sort_arguments(arguments: Sequence[Formula]) -> tuple[Formula, ...]:
    """Return `arguments` in canonical order: by size and columns, with constants last."""

    def get_sort_key(argument: Formula) -> tuple[bool, int, list[int]]:
        return _get_constant(argument) is not None, count_nodes(argument), _list_columns(argument)

    return tuple(sorted(arguments, key=get_sort_key))
