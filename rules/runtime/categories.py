"""The rule that matches a text value to a feature's labels. The SQL exporter translates the same lookup tables."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Mapping
from functools import lru_cache

Label = str | bool | int | float

MISSING_TEXTS = frozenset(
    ["", "?", ".", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "#N/A", "#NULL!", "<NA>"]
)
"""What other programs write for a missing value. "None", "null" and "-" are omitted, since they can be categories."""

SPACES = " \t\n\r\xa0\u3000"
ZERO_WIDTH = "\ufeff\u200b"
PADDING = SPACES + ZERO_WIDTH
LOOKALIKES = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans("\u2212\u2013\u2019", "--'")
"""A `str.translate` table from full-width characters and typographic signs to ASCII."""

NUMBER_PATTERN = "[+-]?([0-9]{1,30}([.][0-9]{0,30})?|[.][0-9]{1,30})([eE][+-]?[0-9]{1,2})?"
"""Valid in Python and in each SQL engine. The length limits keep every match within the range of float64."""
_NUMBER = re.compile(NUMBER_PATTERN)
_NUMERIC_LABEL = re.compile(r"[+-]?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")


@lru_cache(4096)
def fold_character(character: str) -> str:
    """Return the replacement of `character` in `fold_text`, which may be empty or several characters long."""
    if character in PADDING:
        return " " if character in SPACES else ""
    if "\uac00" <= character <= "\ud7a3":  # Decomposing Hangul would cost one nested SQL call for each syllable.
        return character
    return unicodedata.normalize("NFD", character.translate(LOOKALIKES).casefold())


def fold_text(text: str) -> str:
    """Return `text` case-folded and decomposed, without padding or repeated spaces."""
    is_printable_ascii = text.isascii() and text.isprintable()
    folded = text.lower() if is_printable_ascii else "".join(map(fold_character, text))
    return " ".join(filter(None, folded.split(" ")))


def parse_number(text: str) -> float | None:
    """Return the decimal number that `text` spells, or None."""
    return float(text) if _NUMBER.fullmatch(text) else None


def is_genotype(text: str) -> bool:
    """Return whether `text` is one letter twice. Case is significant there: AA, Aa and aa differ."""
    return len(text) == 2 and text.isalpha() and text[0].lower() == text[1].lower()


class SpellingIndex:
    """Lookup tables for text that equals no label exactly. A key that fits labels of different meaning is omitted.

    Args:
        meanings: For each label, the value that it stands for, or None for a missing value.
        exact: Match no other spelling of a text label. Numeric labels still match any spelling of their number.
        missing_texts: Texts that stand for a missing value unless they match a label.
    """

    def __init__(self, meanings: Mapping[Label, Label | None], exact: bool, missing_texts: Collection[str]) -> None:
        trimmed: list[tuple[str, Label | None]] = []
        folded: list[tuple[str, Label | None]] = []
        numbers: list[tuple[float, Label | None]] = []
        for label, meaning in meanings.items():
            if not isinstance(label, str):
                numbers.append((float(label), meaning))
            if exact or not isinstance(label, str | bool):
                continue
            text = unicodedata.normalize("NFC", str(label).strip(PADDING))
            spellings = _list_period_variants(text)
            trimmed += [(spelling, meaning) for spelling in spellings]
            if _NUMERIC_LABEL.fullmatch(text):
                numbers.append((float(text), meaning))
            if not is_genotype(spellings[0]):
                folded += [(fold_text(spelling), meaning) for spelling in spellings]
        self.by_folded_text = _drop_ambiguous_keys(folded)
        self.by_number = _drop_ambiguous_keys(numbers)
        self.by_trimmed_text: dict[str, Label | None] = {
            text: meaning
            for text, meaning in (dict.fromkeys(sorted(missing_texts)) | _drop_ambiguous_keys(trimmed)).items()
            if fold_text(text) not in self.by_folded_text
        }

    def list_case_variants(self, labels: Collection[Label]) -> dict[str, Label | None]:
        """Return the lower-, upper- and title-case forms of `labels` that match, each with the value it stands for."""
        conversions = (str.lower, str.upper, str.capitalize, str.title)
        texts = (convert(label) for label in labels if isinstance(label, str) for convert in conversions)
        return {text: meaning for text in texts if text not in labels and (meaning := self.resolve_text(text)) != text}

    def resolve_text(self, text: str) -> Label | None:
        """Return the value that `text` stands for: None if it is missing, or `text` itself if nothing matches."""
        trimmed = text.strip(PADDING)
        if trimmed in self.by_trimmed_text:
            return self.by_trimmed_text[trimmed]
        if self.by_folded_text and (folded := fold_text(text)) in self.by_folded_text:
            return self.by_folded_text[folded]
        if self.by_number and (number := parse_number(trimmed)) is not None:
            return self.by_number.get(number, text)
        return text


def _list_period_variants(text: str) -> list[str]:
    """Return the spellings of `text`. A period after two letters is optional, as in "pos" and "pos."."""
    stem = text.removesuffix(".")
    if len(stem) >= 2 and stem[-2:].isalpha():
        return [stem, f"{stem}."]
    return [text]


def _drop_ambiguous_keys[Key: Hashable](pairs: list[tuple[Key, Label | None]]) -> dict[Key, Label | None]:
    table = dict(pairs)
    ambiguous = {key for key, meaning in pairs if table[key] != meaning}
    return {key: meaning for key, meaning in table.items() if key not in ambiguous}
