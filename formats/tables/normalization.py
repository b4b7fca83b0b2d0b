"""Normalization of cell text, so that the spellings of one value compare equal."""

import re
import unicodedata

from ...rules.features import Label
from ...rules.runtime.categories import LOOKALIKES, fold_text, is_genotype

_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")


def normalize_text(text: str) -> str:
    """Return `text` in NFC form, without padding, repeated spaces or zero-width characters."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(text.strip("\0").split())


def to_ascii_forms(text: str) -> str:
    """Return `text` with full-width characters and typographic signs replaced by ASCII."""
    return text if text.isascii() else text.translate(LOOKALIKES)


def as_label(text: str) -> Label:
    """Return `text` as a number if it is a plain decimal, or else unchanged. A code such as "008" stays a string."""
    return to_int_if_integral(float(text)) if _PLAIN_NUMBER.fullmatch(text) else text


def to_int_if_integral(number: float) -> int | float:
    return int(number) if number.is_integer() else number


def normalize_value(value: Label) -> Label:
    """Return a key that is equal for all spellings of `value`."""
    if not isinstance(value, str | bool):
        return value
    text = to_ascii_forms(normalize_text(str(value)))
    if text.endswith(".") and text[-3:-1].isalpha():
        text = text[:-1]
    return as_label(text if is_genotype(text) else fold_text(text))


def normalize_exact_value(value: Label) -> Label:
    """Like `normalize_value`, for a feature with `exact_spelling`: only numbers and booleans are normalized."""
    if not isinstance(value, str | bool):
        return value
    text = str(value)
    return text.lower() if text.lower() in ("true", "false") else as_label(text)


def split_words(name: str) -> list[str]:
    """Return the lowercase words of `name`, which may be in camel case, as "PatientID" is."""
    return [word.lower() for word in re.findall(r"[0-9]+|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", name)]
