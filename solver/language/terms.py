"""Ground terms with decimals and deferred arithmetic. The grounder's subprocess imports this module."""

import math
import operator
import re
from functools import reduce

from clingo import Symbol, SymbolType, parse_term

from .lexer import QUOTED

DECIMAL = "__decimal"
OPERATION = "__op"
VALUE = "__value"
PROBABILITY = "__probability"
SCORE = "__score"
WEIGHT = "__weight"
"""The predicate that lists the elements of each sum: (line, aggregate instance, weight, tuple)."""

INTEGER_LIMIT = 2**31
"""Clingo's integers are smaller than this in magnitude."""

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
}
ARITHMETIC = {
    "+": lambda *numbers: reduce(operator.add, numbers),
    "*": operator.mul,
    "/": operator.truediv,
    "\\": math.fmod,
    "**": math.pow,
    "minus": operator.neg,
    "abs": abs,
}


class UndefinedTermError(Exception):
    """A term has no value."""


def is_call(symbol: Symbol, name: str) -> bool:
    """Return whether `symbol` is a function term named `name`."""
    return symbol.type == SymbolType.Function and symbol.name == name


def format_decimal(number: float) -> str:
    """Return the term that represents `number` in the rewritten program."""
    sign = "-" if number < 0 else ""
    return f'{sign}{DECIMAL}("{abs(number)!r}")'


def parse_symbol(text: str) -> Symbol | None:
    """Parse the ground term `text`, or return None. Division is rejected, since clingo's can crash the process."""
    unquoted_text = re.sub(QUOTED, "", text)
    if "\0" in text or re.search(r"[/\\]", unquoted_text) or len(unquoted_text) > 10_000:
        return None
    try:
        return parse_term(text, logger=lambda *_: None)
    except RuntimeError, UnicodeError:
        return None


def evaluate_number(symbol: Symbol) -> float | None:
    """Return the value of `symbol`, or None if it is not an integer, a decimal or an arithmetic operation."""
    if symbol.type == SymbolType.Number:
        return symbol.number
    if is_call(symbol, DECIMAL):
        magnitude = float(symbol.arguments[0].string)
        return magnitude if symbol.positive else -magnitude
    if not is_call(symbol, OPERATION):
        return None
    name, *operands = symbol.arguments
    numbers = []
    for operand in operands:
        number = evaluate_number(operand)
        if number is None:
            raise UndefinedTermError(f"{format_symbol(operand)} is not a number")
        numbers.append(float(number))
    return apply_operation(name.string, *numbers)


def apply_operation(operation: str, *numbers: float) -> float:
    """Apply `operation` to `numbers`. Raise UndefinedTermError unless the result is finite."""
    if operation not in ARITHMETIC:
        raise UndefinedTermError(f"{operation} cannot be used in a comparison")
    try:
        result = ARITHMETIC[operation](*numbers)
    except ArithmeticError, ValueError:
        result = math.nan
    if not math.isfinite(result):
        expression = f" {operation} ".join(f"{number:g}" for number in numbers)
        raise UndefinedTermError(f"{expression} is undefined")
    return result


def compare_terms(left: Symbol, op: str, right: Symbol) -> bool:
    """Evaluate `left op right`: numerically for two numbers, otherwise in clingo's term order."""
    left_number = evaluate_number(left)
    right_number = evaluate_number(right)
    if left_number is not None and right_number is not None:
        return COMPARISONS[op](left_number, right_number)
    has_number = left_number is not None or right_number is not None
    has_infinity = {left.type, right.type} & {SymbolType.Infimum, SymbolType.Supremum}
    if has_number and op not in ("=", "!=") and not has_infinity:
        raise UndefinedTermError(f"{format_symbol(left if left_number is None else right)} is not a number")
    return COMPARISONS[op](left, right)


def format_symbol(symbol: Symbol) -> str:
    """Return `symbol` as clingo prints it, with decimals in their usual notation."""
    return restore_decimals(str(symbol))


def restore_decimals(text: str) -> str:
    """Undo `format_decimal` throughout `text`, except inside strings."""
    if DECIMAL not in text:
        return text
    return re.sub(rf'{DECIMAL}\("([^"]*)"\)|{QUOTED}', lambda match: match[1] or match[0], text)
