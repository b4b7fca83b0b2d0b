"""Matching the class labels and names that users type to those of a model."""

import re
import unicodedata
from functools import lru_cache

from .common.errors import ConjoinError, suggest_name
from .features import Feature, Label
from .runtime.rows import encode_value

_ACCENTS_AND_INVISIBLES = re.compile("[\u0300-\u036f\ufeff\u200b\0]")
_DIGIT_SEPARATOR = re.compile(r"(?<=\d)[ _-]+(?=\d)")
_WORD_SEPARATOR = re.compile(r"(?<=[^\W\d_])[ _.-]+(?=[^\W_])|(?<=\d)[ _.-]+(?=[^\W\d_])")


def get_class_index(target: Feature, label: Label, *, parameter: str) -> int:
    """Return the index of `label` in `target.categories`. Spellings match as in `predict`: "1" matches 1.

    Raises:
        ConjoinError: If `label` is not a class. The message names the caller's `parameter`.
    """
    if not isinstance(label, str) and hasattr(label, "__len__"):
        raise ConjoinError(f"{parameter} must be a single class of target {target.name!r}, got {label!r}.")
    if label in target.codes:
        return target.codes[label]
    # Without the target's declarations, an unknown label encodes as unseen instead of raising another error.
    undeclared_target = Feature(target.name, "category", target.categories, recode=target.recode)
    class_index = encode_value(undeclared_target, label)
    if not class_index < len(target.categories):  # Also true for NaN.
        hint = suggest_name(label, target.categories)
        raise ConjoinError(f"{parameter}={label!r} is not a class of target {target.name!r}. {hint}")
    return int(class_index)


@lru_cache(50_000)
def normalize_name(name: str) -> str:
    """Return a key for `name` that ignores letter case, accents, spaces and separators between words.

    "Blood pressure", "blood_pressure" and "BloodPressure" have one key. Signs, decimal points and separators between
    digits are significant: "A-" differs from "A", "1.5" from "15", and "x1_2" from "x12".
    """
    text = unicodedata.normalize("NFKD", name).casefold()
    text = _ACCENTS_AND_INVISIBLES.sub("", text)
    text = " ".join(text.split())
    text = _DIGIT_SEPARATOR.sub("_", text)
    text = _WORD_SEPARATOR.sub("", text)
    return text.replace(" ", "")
