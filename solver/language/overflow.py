"""Overflow guards that clingo evaluates itself, without a Python callback for each ground instance.

A static bound shows that an expression cannot overflow while its variables stay below a limit. A guard is a term that
is 0 below the limit and undefined otherwise. If a guard fails, the program is grounded again with exact callbacks.
"""

from collections.abc import Collection

from clingo.ast import ASTType

from .source import Node
from .terms import INTEGER_LIMIT

BINARY_OPERATORS = ("^", "?", "&", "+", "-", "*", "/", "\\", "**")
"""Indexed by clingo's `BinaryOperator`."""


def find_operand_limit(expression: Node, constants: Collection[str]) -> int | None:
    """Return a magnitude below which the variables and `constants` cannot make `expression` overflow, or None."""
    limit = INTEGER_LIMIT // 2
    while limit > 1:
        try:
            _bound_magnitude(expression, constants, limit - 1)
        except OverflowError:
            limit //= 2
        else:
            return limit
    return None


def format_guard(operand: str, limit: int) -> str:
    """Return a term that is 0 if the magnitude of `operand` is below `limit`, and a division by zero otherwise."""
    return f"0/({limit}/(|{operand}|+1))"


def _bound_magnitude(node: Node, constants: Collection[str], operand_bound: int) -> int:
    """Return a bound on the magnitude of `node`. Raise OverflowError if that of any subterm exceeds 32 bits."""

    def bound_child(child: Node) -> int:
        return _bound_magnitude(child, constants, operand_bound)

    match node.kind:
        case ASTType.Variable:
            bound = operand_bound
        case _ if node.token in constants:
            bound = operand_bound
        case _ if isinstance(node.number, int):
            bound = node.number
        case ASTType.Pool:
            bound = max(map(bound_child, node.arguments))
        case ASTType.Interval:
            bound = max(bound_child(node.left), bound_child(node.right))
        case ASTType.UnaryOperation:
            bound = bound_child(node.argument) + 1  # The complement ~X is -X-1.
        case ASTType.BinaryOperation:
            operator = BINARY_OPERATORS[node.operator_type]
            bound = _bound_operation(operator, bound_child(node.left), bound_child(node.right))
        case _:
            bound = 0  # Not an integer, so clingo reports the arithmetic as undefined.
    if bound >= INTEGER_LIMIT:
        raise OverflowError
    return bound


def _bound_operation(operator: str, left: int, right: int) -> int:
    match operator:
        case "+" | "-":
            return left + right
        case "*":
            return left * right
        case "**":
            return max(left, 1) ** min(right, 32)
        case "/" | "\\":
            return left
        case _:
            return 2 * max(left, right) + 1
