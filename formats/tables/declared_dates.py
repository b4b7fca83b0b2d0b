"""Date formats that an ARFF file declares, in the syntax of Java's SimpleDateFormat."""

import re

from . import dates

_TOKEN = re.compile(r"'[^']*'|([A-Za-z])\1*|.")
_GROUP_NAMES = {"y": "year", "Y": "year", "M": "month", "L": "month", "d": "day", "D": "day_of_year"}
_NUMERIC_TIME_LETTERS = "HhKkmsS"


def compile_date_format(date_format: str) -> re.Pattern[str] | None:
    """Return a pattern that captures the date fields of `date_format`, or None if it has no year."""
    tokens = [match[0] for match in _TOKEN.finditer(date_format)]
    field_indices: dict[str, int] = {}
    for index, token in enumerate(tokens):
        if token[0] in _GROUP_NAMES:
            field_indices.setdefault(_GROUP_NAMES[token[0]], index)
    if "year" not in field_indices:
        return None
    group_names = {index: name for name, index in field_indices.items()}
    last_index = max(group_names)
    parts = []
    for index, token in enumerate(tokens[: last_index + 1]):
        adjoins_next_field = index + 1 < len(tokens) and tokens[index + 1][0].isalpha()
        part = _translate_token(token, adjoins_next_field)
        parts.append(f"(?P<{group_names[index]}>{part})" if index in group_names else part)
    if last_index + 1 < len(tokens):
        parts.append(".*")  # The time of day is dropped.
    return re.compile("".join(parts), re.IGNORECASE)


def parse_declared_date(text: str, pattern: re.Pattern[str], past_only: bool) -> dict[str, float]:
    """Like `parse_date_candidates`, for a `pattern` from `compile_date_format`. An absent month or day is 1."""
    match = pattern.fullmatch(text)
    if not match:
        return {}
    fields = match.groupdict()
    month = fields.get("month", "1")
    if not month.isdecimal():
        month = str(dates.MONTH_NUMBERS.get(month.lower(), 0))
    candidates = dates.build_candidates(fields["year"], month, fields.get("day", "1"), past_only)
    day_offset = int(fields.get("day_of_year", "1")) - 1
    return {order: day + day_offset for order, day in candidates.items()}


def _translate_token(token: str, adjoins_next_field: bool) -> str:
    """Return the regular expression for `token`. A numeric field that `adjoins_next_field` has a fixed width."""
    letter = token[0]
    if letter == "'":
        return re.escape(token[1:-1] or "'")
    if not (letter.isascii() and letter.isalpha()):
        return re.escape(token)
    if letter in "ML" and len(token) > 2:
        return r"[^\W\d_]++"
    if letter not in _GROUP_NAMES and letter not in _NUMERIC_TIME_LETTERS:
        return r"\S+?"
    return f"[0-9]{{{len(token)}}}" if adjoins_next_field else "[0-9]{1,4}+"
