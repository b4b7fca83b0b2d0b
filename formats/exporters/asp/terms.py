"""Format labels and numbers as terms for stock clingo, which has only 32-bit integers."""

import math
from decimal import ROUND_FLOOR, Context, Decimal

from ....rules import Label
from ....solver.language.label_terms import IDENTIFIER_PATTERN, INTEGER_PATTERN, format_term

DIGITS = 8
_ROUND_NEAREST = Context(DIGITS)
_ROUND_DOWN = Context(DIGITS, ROUND_FLOOR)
_ZERO = (0, -999)


def format_label(label: Label) -> str:
    """Return the term for `label`. A number that is not a 32-bit integer is quoted."""
    return format_term(label, lambda number: format_term(str(number)))


def list_spellings(label: Label) -> list[str]:
    """Return the term for `label` and its quoted and bare forms, so that omitting quotes creates no new category."""
    text = str(label)
    spellings = [format_label(label), format_label(text)]
    if text != "not" and (IDENTIFIER_PATTERN.fullmatch(text) or INTEGER_PATTERN.fullmatch(text)):
        spellings.append(text)
    return list(dict.fromkeys(spellings))


def format_value(number: float, extra_radius: int = 0) -> str:
    """Return an interval of numbers.lp that contains `number`, widened by `extra_radius` units."""
    if math.isnan(number):
        return "blank"
    decimal = _ROUND_NEAREST.create_decimal(number)
    mantissa, exponent = _split_decimal(decimal)
    is_inexact = decimal != number or abs(number) > 1e15
    radius = extra_radius + int(is_inexact)
    if abs(mantissa) + radius >= 10**DIGITS:
        mantissa = int(mantissa / 10)
        radius = radius // 10 + 2
        exponent += 1
    return f"({mantissa},{radius},{exponent})"


def format_input_value(number: float) -> str:
    """Return the value of numbers.lp that `number` has as an input."""
    mantissa, exponent = _split_decimal(_ROUND_NEAREST.create_decimal(repr(number)))
    return f"({mantissa},0,{exponent})"


def find_last_decimal(bound: float) -> tuple[int, int]:
    """Return the mantissa and exponent of the largest decimal whose nearest float is at most `bound`."""
    if abs(bound) < 1e-300:
        return _ZERO if bound >= 0 else _split_decimal(Decimal("-1e-300"))
    decimal = _ROUND_DOWN.create_decimal(bound)
    successor = _ROUND_DOWN.next_plus(decimal)
    return _split_decimal(successor if float(successor) <= bound else decimal)


def to_fixed_point(number: float) -> tuple[int, int, bool]:
    """Return `number` as an integer and its count of decimal digits, and whether that required rounding."""
    decimal = _ROUND_NEAREST.create_decimal(repr(number))
    scale = -int(decimal.normalize().as_tuple().exponent)
    if scale < 0 and abs(number) < 10**DIGITS:
        scale = 0
    return int(decimal.scaleb(scale)), scale, float(decimal) != number


def _split_decimal(decimal: Decimal) -> tuple[int, int]:
    """Return the mantissa of `decimal`, with `DIGITS` digits, and its exponent."""
    if not decimal:
        return _ZERO
    exponent = decimal.adjusted() - DIGITS + 1
    return int(decimal.scaleb(-exponent)), exponent
