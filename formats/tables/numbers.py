"""Number parsing: 1234.5, 1.234,5, 1 234,5, $1,234.50, (12), 12.50- and 12%."""

import re
from collections.abc import Collection

from .normalization import to_ascii_forms

_FORMATTED_NUMBER = re.compile(r"(\()?([+-]?)[$€£¥]? ?([+-]?)([0-9.,][0-9., ']*?)([eE][+-]?[0-9]+)? ?[$€£¥%]?(?(1)\))")
_DIGIT_PATTERNS = {
    mark: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}([{other_mark} '][0-9]{{2,3}})*[{other_mark} '][0-9]{{3}})([{mark}][0-9]*)?"
    )
    for mark, other_mark in (".,", ",.")
}
_TRAILING_MINUS = re.compile(r"[.,][0-9]+-$")
"""Accounting notation for a negative amount. An integer such as 2- is a grade instead."""
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)


def parse_number_candidates(text: str) -> dict[str, float]:
    """Return the value of the normalized `text`, keyed by each decimal mark under which it is a valid number."""
    text = to_ascii_forms(text)
    if text.endswith("-") and _TRAILING_MINUS.search(text):
        text = f"-{text[:-1]}"
    match = _FORMATTED_NUMBER.fullmatch(text)
    if not match:
        return dict.fromkeys(".,", float(text)) if _INFINITY.fullmatch(text) else {}
    bracket, sign, inner_sign, body, exponent = match.groups("")
    if len(bracket + sign + inner_sign) > 1 or not body.strip("., '"):
        return {}
    sign = "-" if bracket else sign + inner_sign
    return {
        mark: float(sign + re.sub(f"[^0-9{mark}]", "", body).replace(mark, ".") + exponent)
        for mark, pattern in _DIGIT_PATTERNS.items()
        if pattern.fullmatch(body)
    }


def infer_decimal_mark(texts: Collection[str]) -> str | None:
    """Return the decimal mark that `texts` imply, or None if they imply neither or both.

    A text implies a mark if it is a number under that mark only, and contains the mark or the other mark twice.
    """
    ascii_texts = list(map(to_ascii_forms, texts))
    implied_marks = []
    for mark, other_mark in (".,", ",."):
        evidence = (text for text in ascii_texts if mark in text or text.count(other_mark) > 1)
        if any(parse_number_candidates(text).keys() == {mark} for text in evidence):
            implied_marks.append(mark)
    return implied_marks[0] if len(implied_marks) == 1 else None
