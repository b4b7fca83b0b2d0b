"""Preprocessing for clingo's parser: normalize typography, mask decimals, and reject code or input that crashes it."""

import math
import re
from collections.abc import Iterator

MAX_OPERATORS = 10_000
"""Per statement, including brackets. Clingo frees a syntax tree recursively, so a deep one overflows the stack."""

QUOTED = r'"(?:[^"\\\n]|\\.)*+"'

_TO_ASCII = str.maketrans(
    {"≤": "<=", "≥": ">=", "≠": "!=", "\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{MULTIPLICATION SIGN}": "*"}
    | dict.fromkeys("\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}", "'")
)
_TYPOGRAPHY = re.compile(
    rf"""%\*.*?(?:\*%|$) | %.* | {QUOTED} | [“”„](?P<string>[^“”„"\n]*)[“”"]
       | (?P<space>[^\S\t\n ]|[\u200b\ufeff\x1a]) | (?P<non_ascii>[^\0-~])""",
    re.VERBOSE | re.MULTILINE,
)
_TOKENS = re.compile(
    rf"""(?P<comment>%\*|%.*) | (?P<string>{QUOTED})
       | (?P<forbidden>\#(?:script|include|theory)\b | @)
       | (?P<identifier>'*[^\W\d][\w']*)
       | (?P<number>0x[0-9a-fA-F]+ | 0o[0-7]+ | 0b[01]+
           | (?:[0-9]+(?:\.[0-9]+)? | (?<=[ (,=<>*+-])\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
       | :- | (?P<operator>[-+*/\\^?&~|(]|\.\.) | (?P<terminator>\.) | (?P<non_ascii>[^\t\n -~])""",
    re.VERBOSE,
)
_BLOCK_COMMENT_DELIMITERS = re.compile(r"%\*|\*%")

DECIMAL_COMMA_HINT = "Write a decimal with a point, as 5.7, and a large number without commas."
_SYNTAX_HINTS = {
    r"\d,\d+\s*$": DECIMAL_COMMA_HINT,
    r"(?i)\s(and|or)$": "Separate conditions with commas for 'and'. For 'or', write a second rule with the same head.",
    r"\b[A-Z]\w*\s*(\(|:-)$|\b(NOT|Not)\s+\w+$|#[A-Z]\w*$": "Only a variable starts with a capital.",
    r"=[<>]$": "Write >= or <=.",
    r"^\s*(#|/)$": "A comment starts with %.",
    r'"$': "A string must end on the same line, with a double quote.",
}
"""Each pattern matches the line up to the unexpected token."""


class LexerError(Exception):
    """An invalid token at the character offsets `span`."""

    def __init__(self, span: tuple[int, int], cause: str, hint: str = "") -> None:
        self.span = span
        self.cause = cause
        self.hint = hint


def normalize_punctuation(text: str) -> str:
    """Return `text` with ASCII quotes, operators, spaces and newlines, except inside comments and strings."""
    encodable_text = text.removeprefix("\ufeff").encode(errors="replace").decode()
    return _TYPOGRAPHY.sub(_replace_typography, re.sub(r"\r\n?", "\n", encodable_text))


def parse_number(token: str) -> int | float:
    """Return the value of `token`: an int if it fits clingo's 32 bits, otherwise the nearest float."""
    if token[:2] in ("0x", "0o", "0b"):
        integer = int(token, 0)
        if integer < 2**31:
            return integer
        return float(integer) if integer < 2**1023 else math.inf
    number = float(token)
    return int(number) if number < 2**31 and token.isdecimal() else number


def mask_decimals(text: str) -> Iterator[str]:
    """Yield the pieces of `text`, with spaces for comments and integers for decimals. All columns are preserved."""
    offset = 0
    copied_offset = 0
    operator_count = 0
    while token := _TOKENS.search(text, offset):
        offset = token.end()
        mask = None
        match token.lastgroup:
            case "comment":
                if token[0] == "%*":
                    offset = _find_block_comment_end(text, token)
                mask = re.sub(rb"[^\n]", b" ", text[token.start() : offset].encode()).decode()
            case "operator":
                operator_count += 1
                if operator_count > MAX_OPERATORS:
                    cause = f"a statement may have at most {MAX_OPERATORS:,} operators and brackets"
                    raise LexerError(token.span(), cause, "Split it into several statements.")
            case "terminator":
                operator_count = 0
            case "number":
                if isinstance(_parse_number_token(token), float):
                    mask = "1".ljust(len(token[0]), "0")
            case _:
                _validate_token(token)
        if mask is not None:
            yield text[copied_offset : token.start()] + mask
            copied_offset = offset
    yield text[copied_offset:]


def find_syntax_hint(line_prefix: str) -> str | None:
    """Return a hint for a syntax error at the end of `line_prefix`, or None."""
    for pattern, hint in _SYNTAX_HINTS.items():
        if re.search(pattern, line_prefix[-200:]):
            return hint
    return None


def _replace_typography(match: re.Match[str]) -> str:
    if match.lastgroup == "string":
        return f'"{match["string"]}"'
    if match.lastgroup == "space":
        return " "
    if match.lastgroup == "non_ascii":
        return match[0].translate(_TO_ASCII)
    return match[0]


def _find_block_comment_end(text: str, opening: re.Match[str]) -> int:
    depth = 0
    for delimiter in _BLOCK_COMMENT_DELIMITERS.finditer(text, opening.start()):
        depth += 1 if delimiter[0] == "%*" else -1
        if depth == 0:
            return delimiter.end()
    raise LexerError(opening.span(), "a comment that starts with %* is never closed", "End it with *%.")


def _parse_number_token(token: re.Match[str]) -> int | float:
    text = token[0]
    number = parse_number(text)
    if number == math.inf:
        raise LexerError(token.span(), "this number is too large")
    if text[0] == "0" and text[1:].isdecimal():
        follows_comma = re.fullmatch(r"\d,", token.string[max(0, token.start() - 2) : token.start()])
        hint = DECIMAL_COMMA_HINT if follows_comma else 'Put a code or a date in quotes: "008", "2024-01-31".'
        raise LexerError(token.span(), "a number cannot start with 0", hint)
    return number


def _validate_token(token: re.Match[str]) -> None:
    text = token[0]
    span = token.span()
    match token.lastgroup:
        case "identifier" if text[0] == "'":
            raise LexerError(span, "a string requires double quotes", f'Write "{text.strip("'")}".')
        case "identifier" if not text.isascii() or text.startswith("__"):
            hint = f'For a feature write value("{text}"), and quote text.'
            raise LexerError(span, f"{text!r} cannot be a bare name", hint)
        case "string" if re.search(r'\0|\\[^"\\n]', text.replace("\\\\", "")):
            raise LexerError(span, "a backslash in a string must be doubled")
        case "forbidden" if text == "@":
            raise LexerError(span, "external functions (@) are not allowed in a rule file")
        case "forbidden":
            hint = "To share definitions, pass several rule files at once." if text == "#include" else ""
            raise LexerError(span, f"{text} is not allowed in a rule file", hint)
        case "non_ascii":
            raise LexerError(span, f"unexpected character {text!r}", "Outside strings and comments, use ASCII.")
