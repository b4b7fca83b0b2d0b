"""Conversion between labels and ASP terms, for queries and for the ASP and rule file exporters."""

import re
from collections.abc import Callable

from clingo import String, Symbol, SymbolType, parse_term

from ...rules import ConjoinError, Label
from .terms import INTEGER_LIMIT, evaluate_number, format_decimal, is_call

IDENTIFIER_PATTERN = re.compile(r"[a-z][A-Za-z0-9_]*")
INTEGER_PATTERN = re.compile(r"0|-?[1-9][0-9]{0,8}")


def format_term(label: Label, format_number: Callable[[float], str] | None = None) -> str:
    """Return `label` as the text of an ASP term.

    Args:
        format_number: Encodes a number that is not a 32-bit integer, for plain clingo. Without it, each number is
            written as it is, which only a rule file can read.
    """
    if isinstance(label, bool):
        return "true" if label else "false"
    if isinstance(label, str):
        if "\0" in label:
            raise ConjoinError(f"{label!r} contains a NUL character, which clingo does not support. Rename it.")
        return str(String(label))
    if format_number is None:
        return repr(label)
    if abs(label) < INTEGER_LIMIT and label == int(label):
        return str(int(label))
    return format_number(label)


def label_to_symbol(label: Label) -> Symbol:
    """Return the term for `label` in a rewritten program. An integer is unquoted, even if it is stored as text."""
    if isinstance(label, str) and INTEGER_PATTERN.fullmatch(label):
        label = int(label)
    return parse_term(format_term(label, lambda number: format_decimal(float(number))))


def symbol_to_label(symbol: Symbol) -> Label | None:
    """Return the label that `symbol` denotes, or None if it is not a string, a boolean or a number."""
    if symbol.type == SymbolType.String:
        return symbol.string
    if is_call(symbol, "true") or is_call(symbol, "false"):
        return symbol.name == "true"
    return evaluate_number(symbol)
