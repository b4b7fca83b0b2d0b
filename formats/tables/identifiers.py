"""Detection of identifier columns, which name rows or people and must not be learned from."""

import re
from functools import lru_cache
from typing import Any

import numpy as np

from ...rules.common.arrays import IntArray
from ...rules.runtime.rows import factorize_column
from .normalization import split_words

_ID_WORDS = {"id", "uid", "uuid", "guid", "identifier", "mrn", "ssn", "pid", "patid", "subjid", "usubjid", "eid"}
_PERSON = "patient|pat|pt|subject|subj|participant|person|individual|member|customer|client|user"
_ENTITY = "patient|subject|participant|person|record|case|sample|study|customer|client|account|serial|row|chart"
_ID_SUFFIX = "id|no|nr|num|number|code|key|name|index|idx"
_ID_LIKE_NAME = re.compile(f"({_ENTITY})? ?({_ID_SUFFIX})?|obs|rownames|unnamed 0")
_PERSON_ID = re.compile(f"({_PERSON}) ?(id|identifier|no|nr|nbr|number|key|name)|mrn|ssn|patid|u?subjid")
_PERSON_NOUN = re.compile(f"({_PERSON})( ?({_ID_SUFFIX}))?|{'|'.join(sorted(_ID_WORDS))}")
_SERIAL_CODE = re.compile(r"[^\W\d_]+[-_ ]?\d{2,}")

MIN_VALUE_COUNT = 27
"""Above the size of an alphabet, so that letters and amino acids are always categories."""
_MIN_SERIAL_COUNT = 12
_MAX_ROWS_PER_VALUE = 30


def is_identifier(name: str, column: Any, is_only_feature: bool = False) -> bool:
    """Return whether the pandas `column` called `name` is an identifier. If `is_only_feature`, only its name counts."""
    if column.dtype.kind in "bmM":
        return False
    if is_named_identifier(name, column):
        return True
    if is_only_feature:
        return False
    if _may_be_row_key(column) and column.count() >= 20 and _is_row_key(column.array.dropna()):
        return True
    return is_text_identifier(column)


def format_identifier_note(name: str) -> str:
    """Return the note that the column `name` is excluded as an identifier."""
    return f"{name!r} looks like an id, so it is not learned from. To use it, declare it categorical or give it a type."


def is_named_id(name: str) -> bool:
    """Return whether `name` starts or ends with a word such as "id" or "uuid"."""
    words = split_words(name)
    return not _ID_WORDS.isdisjoint(words[:1] + words[-1:])


def is_person_name(name: str) -> bool:
    """Return whether the column name `name` denotes a person, as "patient" and "subject_id" do."""
    phrase = " ".join(split_words(name))
    return bool(_PERSON_ID.fullmatch(phrase) or _PERSON_NOUN.fullmatch(phrase))


def is_named_identifier(name: str, column: Any) -> bool:
    """Return whether `name` suggests an identifier, and `column` has enough distinct values to be one."""
    if not _suggests_identifier(name):
        return False
    values, counts = _count_values(column)
    row_count = int(counts.sum())
    if row_count < 3 or any(isinstance(value, float) and not value.is_integer() for value in values):
        return False
    if _PERSON_ID.fullmatch(" ".join(split_words(name))):
        return True
    if is_person_name(name) and (len(values) >= 10 or (len(values) >= 3 and _are_serial_codes(values))):
        return True
    if is_named_id(name):
        # A site's id, with few values that each cover many rows, is a feature.
        return len(values) > min(row_count / 2, max(30, row_count / 50))
    return len(values) > 0.9 * row_count


def is_text_identifier(column: Any) -> bool:
    """Return whether `column` has many strings, or many codes of a categorical dtype, that each cover few rows.

    Coverage is that of the median row's value, so a category with a long tail, such as a country, does not qualify.
    """
    if getattr(column.dtype, "kind", "O") in "biufmM" or getattr(column.dtype, "ordered", False):
        return False
    is_categorical = hasattr(column, "iloc") and hasattr(column.dtype, "categories")
    if is_categorical and len(column.dtype.categories) < _MIN_SERIAL_COUNT:
        return False
    values, counts = _count_values(column)
    if len(values) < _MIN_SERIAL_COUNT:
        return False
    if not is_categorical:
        is_text = all(isinstance(value, str) for value in values)
        if not is_text or sum(map(_is_decimal, values[:100])) > len(values[:100]) / 2:
            return False
    counts = np.sort(counts)
    row_count = int(counts.sum())
    median_coverage = counts[np.searchsorted(counts.cumsum(), row_count / 2)]
    effective_value_count = row_count / median_coverage
    covers_few_rows = median_coverage <= _MAX_ROWS_PER_VALUE
    if len(values) < MIN_VALUE_COUNT or effective_value_count < 20:
        return bool(covers_few_rows and effective_value_count >= 10 and _are_serial_codes(values))
    return bool(covers_few_rows or effective_value_count >= 100 or _are_serial_codes(values))


@lru_cache(maxsize=4096)
def _suggests_identifier(name: str) -> bool:
    return is_named_id(name) or is_person_name(name) or _ID_LIKE_NAME.fullmatch(" ".join(split_words(name))) is not None


def _count_values(column: Any) -> tuple[list[Any], IntArray]:
    """Return the distinct non-missing values of `column`, and the row count of each."""
    if hasattr(column, "iloc") and hasattr(column.dtype, "categories"):
        categories = column.dtype.categories
        counts = np.bincount(column.array.codes.astype(np.intp) + 1, minlength=len(categories) + 1)[1:]
        return np.asarray(categories, object)[counts > 0].tolist(), counts[counts > 0]
    codes, values = factorize_column(column)
    return values, np.bincount(codes + 1, minlength=len(values) + 1)[1:]


def _are_serial_codes(values: list[Any]) -> bool:
    """Return whether `values` are one prefix followed by digits, as "P-001" and "P-002" are."""
    if not all(isinstance(value, str) and _SERIAL_CODE.fullmatch(value) for value in values):
        return False
    return len({value.rstrip("0123456789") for value in values}) == 1


def _is_decimal(text: str) -> bool:
    """Return whether `text` is a measurement stored as a string. Zero-padded and long integers are codes."""
    return re.fullmatch(r"\s*-?(0|[1-9]\d{0,3}|\d*[.,]\d+)\s*", text) is not None


def _may_be_row_key(column: Any) -> bool:
    """Return whether the first rows of the pandas `column` satisfy `_is_row_key`, which is a quick necessary test."""
    if hasattr(column.dtype, "categories") and len(column.dtype.categories) < 20:
        return False
    return _is_row_key(column.array[:50].dropna())


def _is_row_key(cells: Any) -> bool:
    """Return whether `cells` are all distinct strings, or consecutive integers."""
    if cells.dtype.kind not in "iuf":
        return len(cells.unique()) == len(cells)
    numbers = cells.to_numpy(np.float64)
    return np.array_equal(numbers, np.floor(numbers[:1]) + np.arange(len(numbers)))
