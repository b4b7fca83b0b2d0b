"""The errors that users see, and suggestions for misspelled names."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_NAMES = 12


class ConjoinError(ValueError):
    """Invalid input. The message gives the location, the cause and the fix."""


class OutOfBudget(ConjoinError):
    """A job reached its time or memory limit before it had a result."""


def find_close_name(name: object, candidates: Iterable[object]) -> str | None:
    """Return the case-folded entry of `candidates` that is most similar to `name`, or None if none is close."""
    folded_candidates = [str(candidate).casefold() for candidate in candidates]
    matches = get_close_matches(str(name).casefold(), folded_candidates, n=1)
    return matches[0] if matches else None


def suggest_name(name: object, candidates: Iterable[object]) -> str:
    """Return a sentence that suggests the entry of `candidates` closest to `name`, or else lists the first few."""
    by_folded_name = {str(candidate).casefold(): candidate for candidate in candidates}
    if not by_folded_name:
        return "There are none."
    close_name = find_close_name(name, by_folded_name)
    if close_name is not None:
        return f"Did you mean {by_folded_name[close_name]!r}?"
    listing = ", ".join(map(repr, list(by_folded_name.values())[:_MAX_LISTED_NAMES]))
    ending = ", ..." if len(by_folded_name) > _MAX_LISTED_NAMES else "."
    return f"Choose from {listing}{ending}"
