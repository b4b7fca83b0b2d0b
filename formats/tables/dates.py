"""Date parsing: 2024-01-31, 31.1.24, 1/31/2024, 31-Jan-2024 or January 31st, 2024, with an optional time."""

import datetime
import re
from collections.abc import Collection
from functools import lru_cache

from ...rules.features import EPOCH
from .normalization import split_words

_TIME = re.compile(
    r"((,? (at )?|T|:)[0-9]{1,2}[:h][0-9]{2}(:[0-9]{2}([.,][0-9]+)?)?|T[0-9]{6})"
    r"( ?(?i:[ap]\.?m\.?))?( ?(Z|[A-Z]{2,4}T|UTC))?( ?[+-][0-9:]{2,5})?"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_NUMERIC = re.compile(r"([0-9]{1,4})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{1,4})\.?")
_COMPACT = re.compile(r"((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})")
_EAST_ASIAN = re.compile(r"([0-9]{4})[年년] ?([0-9]{1,2})[月월] ?([0-9]{1,2})[日일]")
_MONTHS = (
    "january januar janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
MONTH_NUMBERS = {
    name[:length]: number
    for number, names in enumerate(_MONTHS, 1)
    for name in names.split()
    for length in (3, 4, 5, None)
}
del MONTH_NUMBERS["jui"]
_SERIAL = re.compile(r"([1-6][0-9]{4})([.,][0-9]+)?")
_SERIAL_OF_1970 = 25_569
_DAYS_FROM_1900_TO_1904 = 1_462
MIN_UNAMBIGUOUS_SERIAL = 30_000 - _SERIAL_OF_1970
"""A day in 1982. An earlier one's number may as well be a recent day as R, SAS or Stata count them."""
ORDERS = ("dmy", "mdy", "ymd")

_YEAR = "(?P<year>(?:19|20)[0-9]{2})"
_MONTH_NAME = r"(?P<month>[^\W\d_]{3,10})\.?"
_PERIODS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}[-/m年년] ?(?P<month>[0-9]{{1,2}})[月월]?",
        rf"(?P<month>[0-9]{{1,2}})[-/]{_YEAR}",
        rf"{_MONTH_NAME}(?:,? |[-/]| de )?{_YEAR}",
        rf"{_YEAR}[-/ ]?{_MONTH_NAME}",
        rf"{_MONTH_NAME}(?:-| ?')(?P<year>[0-9]{{2}})",
        rf"{_YEAR}[-/ ]?q(?P<quarter>[1-4])",
        rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}",
    )
]
_DATE_WORDS = {"date", "dob", "datum", "fecha"}
_PREPOSITIONS = {"to", "at", "on", "by", "per", "since", "from", "until", "till", "thru", "through", "before", "after"}
_BIRTH_WORD = re.compile(r"dob|born|(dateof)?birth(day|date|dt)?|geb(urts\w*|oorte\w*)|naissance|nasci\w+|nacimiento")
_FORECAST_WORDS = {"expected", "estimated", "due", "planned"}


def parse_date_candidates(text: str, past_only: bool = False) -> dict[str, float]:
    """Return the normalized `text` as days since 1970, keyed by each field order under which it is a valid date.

    With `past_only`, a two-digit year never gives a date after today.
    """
    if len(text) >= 60:
        return {}
    return _parse_date_text(_TIME.sub("", text, 1), past_only, datetime.date.today())


def parse_period(text: str, past_only: bool = False) -> dict[str, float]:
    """Like `parse_date_candidates`, for a month or quarter (2024-07, Jul 2024, 2024-Q3). Gives its first day."""
    for pattern in _PERIODS:
        if match := pattern.fullmatch(text):
            fields = match.groupdict()
            if "quarter" in fields:
                month = 3 * int(fields["quarter"]) - 2
            elif fields["month"].isdecimal():
                month = int(fields["month"])
            else:
                month = MONTH_NUMBERS.get(fields["month"].lower(), 0)
            if candidates := build_candidates(fields["year"], str(month), "1", past_only):
                return candidates
    return {}


def is_year_span(text: str) -> bool:
    """Return whether `text` is a season or a fiscal year, such as 2010-11."""
    match = re.fullmatch(r"([0-9]{4})[-/]([0-9]{2})", text)
    return match is not None and (int(match[1]) + 1) % 100 == int(match[2])


def order_month_names(labels: Collection[str]) -> list[str] | None:
    """Return `labels` in calendar order, or None unless they name three or more distinct months.

    English names are completed to all twelve, so that a month absent from the table has its rank too.
    """
    by_number = {MONTH_NUMBERS.get(label.lower().removesuffix("."), 0): label for label in labels}
    if 0 in by_number or not 3 <= len(by_number) == len(labels):
        return None
    for length in (None, 3):
        for change_case in (str.title, str.lower, str.upper):
            year = [change_case(names.split()[0][:length]) for names in _MONTHS]
            if set(labels) <= set(year):
                return year
    return [by_number[number] for number in sorted(by_number)]


def is_date_name(name: str) -> bool:
    """Return whether a date is what `name` denotes, as visit_date does, and sales_to_date or date_count do not."""
    words = [word for word in split_words(name) if not word.isdecimal()]
    if not words:
        return False
    if words[-1] in _DATE_WORDS:
        return _PREPOSITIONS.isdisjoint(words[1:]) and "as of" not in " ".join(words)
    if words[0] == "date":
        return words[1] in ("of", "de", "birth", "born") or (len(words) == 2 and words[1].endswith("ed"))
    return words[0] in ("fecha", "datum")


def is_birth_name(name: str) -> bool:
    """Return whether a date in a column called `name` is that of a birth that has happened."""
    words = split_words(name.replace(".", ""))
    return any(map(_BIRTH_WORD.fullmatch, words)) and _FORECAST_WORDS.isdisjoint(words)


def parse_serial_date(text: str, from_1904: bool = False) -> dict[str, float]:
    """Like `parse_date_candidates`, for a spreadsheet's serial number. `from_1904` selects the 1904 date system."""
    match = _SERIAL.fullmatch(text)
    if not match:
        return {}
    day_number = int(match[1]) - _SERIAL_OF_1970
    if from_1904:
        day_number += _DAYS_FROM_1900_TO_1904
    return dict.fromkeys(ORDERS, float(day_number))


@lru_cache(50_000)
def _parse_date_text(text: str, past_only: bool, _today: datetime.date) -> dict[str, float]:
    """Implement `parse_date_candidates` for a `text` without a time of day.

    `_today` is part of the cache key, because the century of a two-digit year depends on it.
    """
    if compact := _COMPACT.fullmatch(text) or _EAST_ASIAN.fullmatch(text):
        return build_candidates(compact[1], compact[2], compact[3], past_only)
    if numeric := _NUMERIC.fullmatch(text):
        first, _, second, third = numeric.groups()
        if len(first) == 4:
            return build_candidates(first, second, third, past_only)
        fields = (third, second, first), (third, first, second), (first, second, third)
        days = (_compute_day_number(year, month, day, past_only) for year, month, day in fields)
        return {order: day for order, day in zip(ORDERS, days, strict=True) if day is not None}
    stripped_text = re.sub(r"(?<=[0-9])(st|nd|rd|th)\b|\b(of|de)\b", "", _WEEKDAY.sub("", text.lower()))
    parts = re.findall(r"[0-9]+|[^0-9 ,./-]+", stripped_text)
    digits = [part for part in parts if part.isascii() and part.isdecimal()]
    months = [str(MONTH_NUMBERS[part]) for part in parts if part in MONTH_NUMBERS]
    if (len(parts), len(digits), len(months)) != (3, 2, 1):
        return {}
    year, day = digits if len(digits[0]) == 4 else digits[::-1]
    return build_candidates(year, months[0], day, past_only)


def build_candidates(year: str, month: str, day: str, past_only: bool) -> dict[str, float]:
    """Return the day number of `year`, `month` and `day` under every field order, or {} if the date is invalid."""
    day_number = _compute_day_number(year, month, day, past_only)
    return {} if day_number is None else dict.fromkeys(ORDERS, day_number)


def _compute_day_number(year: str, month: str, day: str, past_only: bool) -> float | None:
    """Return the days since 1970 of the digit strings `year`, `month` and `day`, or None if the date is invalid."""
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    full_year = int(year)
    if len(year) == 2:
        today = datetime.date.today()
        latest_year = today.year + 10  # Records are mostly of the past.
        if past_only:
            latest_year = today.year - ((int(month), int(day)) > (today.month, today.day))
        full_year = latest_year - (latest_year - full_year) % 100
    try:
        date = datetime.date(full_year, int(month), int(day))
    except ValueError:
        return None
    return float((date - EPOCH).days)
