"""Match a column's text to a feature's labels in SQL, as `rules/runtime/categories.py` does."""

from collections.abc import Callable, Collection, Mapping
from functools import cache

from ....rules.features import Feature, Label
from ....rules.runtime.categories import PADDING, SPACES, fold_character
from .dialects import Dialect

_LAST_FOLDED_CODE_POINT = 0x2FFFF
"""No later plane of Unicode has case mappings or decompositions."""


def build_spelling_lookups(
    feature: Feature, column: str, dialect: Dialect, encode: Callable[[Label | None], str]
) -> list[str]:
    """Return the lookups of `SpellingIndex.resolve_text`, in order. Each gives NULL where it has no match.

    Args:
        encode: Returns the SQL result for a label's meaning, which is None for a missing value.
    """
    index = feature.spelling_index
    text = dialect.as_text.format(column)
    trimmed = dialect.trim.format(text, dialect.quote_characters(PADDING))
    lookups = []
    if variants := index.list_case_variants(feature.meanings):  # A fast path: folding text is about 50 times slower.
        results = {dialect.quote_string(key): encode(meaning) for key, meaning in variants.items()}
        lookups.append(dialect.build_lookup(text, results))
    if index.by_trimmed_text:
        results = {dialect.quote_string(key): encode(meaning) for key, meaning in index.by_trimmed_text.items()}
        lookups.append(dialect.build_lookup(trimmed, results))
    if index.by_folded_text:
        results = {dialect.quote_string(key): encode(meaning) for key, meaning in index.by_folded_text.items()}
        lookups.append(dialect.build_lookup(_fold_text(text, index.by_folded_text, dialect), results))
    if index.by_number:
        results = {dialect.format_number(key): encode(meaning) for key, meaning in index.by_number.items()}
        lookups.append(dialect.build_lookup(dialect.parse_number.format(trimmed), results))
    return lookups


def build_char_lookup(column: str, results: Mapping[str, str], dialect: Dialect) -> list[str]:
    """Return a lookup for Spark's CHAR(n), whose padding is ignored only when the bare column meets a literal."""
    if dialect.name != "spark" or not results:
        return []
    arms = " ".join(f"WHEN {dialect.quote_string(text)} THEN {result}" for text, result in results.items())
    return [f"CASE WHEN typeof({column}) = 'string' THEN CASE {column} {arms} END END"]


def _fold_text(text: str, keys: Collection[str], dialect: Dialect) -> str:
    """Return SQL that equals one of `keys` exactly where `fold_text` does. Engines' own `lower` functions disagree."""
    if dialect.translate is None:
        return f"LOWER(TRIM({text}))"
    replacements = _select_replacements(keys)
    one_to_one = {old: new for old, new in replacements.items() if len(new) == 1}
    other_lengths = {old: new for old, new in replacements.items() if len(new) != 1}
    sources = dialect.quote_characters("".join(one_to_one))
    targets = dialect.quote_string("".join(one_to_one.values()))
    if dialect.name == "sqlite":
        arms = " ".join(
            f"WHEN {dialect.quote_characters(old)} THEN {dialect.quote_string(new)}"
            for old, new in other_lengths.items()
        )
        text = dialect.translate.format(text, sources, targets, arms)
    else:
        text = dialect.translate.format(text, sources, targets)
        for old, new in other_lengths.items():
            text = f"replace({text}, {dialect.quote_characters(old)}, {dialect.quote_string(new)})"
    if any(" " in key for key in keys):
        # Collapse each run of spaces. Tab and newline are free to use as markers, since both became spaces above.
        for old, new in ((" ", "\t\n"), ("\n\t", ""), ("\t\n", " ")):
            text = f"replace({text}, {dialect.quote_characters(old)}, {dialect.quote_characters(new)})"
    return f"trim({text})"


def _select_replacements(keys: Collection[str]) -> dict[str, str]:
    """Return the folded form of each character that can be part of a text that folds to one of `keys`."""
    all_keys = "\n".join(keys) + SPACES[0]
    alphabet = set(all_keys)
    return {
        character: folded
        for character, folded in _list_folded_characters().items()
        if alphabet.issuperset(folded) and folded in all_keys
    }


@cache
def _list_folded_characters() -> dict[str, str]:
    fold = fold_character.__wrapped__
    characters = map(chr, range(1, _LAST_FOLDED_CODE_POINT + 1))
    return {character: folded for character in characters if (folded := fold(character)) != character}
