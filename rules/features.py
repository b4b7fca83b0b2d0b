"""Features: the typed input columns of a model."""

import datetime
import math
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from .bands import Band
from .common.record import Record
from .runtime.categories import MISSING_TEXTS, SpellingIndex
from .runtime.categories import Label as Label

type FeatureValue = Label | datetime.date | None
type FeatureKind = Literal["real", "integer", "date", "category", "ordered"]
type MissingMarker = Literal["None", "NaN"]

EPOCH = datetime.date(1970, 1, 1)


class Float32Scaling(Record, frozen=True):
    """Where a feature's thresholds lie when an imported scaler computes in float32. See `precision.py`."""

    group: int
    """Shared by the features that one scaler takes together. Their common dtype decides its precision."""
    bounds: tuple[tuple[float, float], ...] = ()
    """For each threshold that moves, the last number on its lower side: for float32 rows, then for float64 rows."""
    missing_sides: tuple[tuple[float, bool], ...] = ()
    """For each threshold that an imputed value crosses: its float64 bound, and whether float32 puts the value below."""


class Feature(Record, frozen=True, dict=True):
    """A column. Every value is encoded as a float64: a number, days since 1970, or a category's index.

    A missing value is NaN. A category that is not listed has the index `len(categories)`.
    """

    name: str
    kind: FeatureKind = "real"
    categories: tuple[Label, ...] = ()
    optional: bool = False
    """Whether proofs cover missing values."""
    low: float | None = None
    high: float | None = None
    """A declared range, inclusive. Never taken from data. A number outside it is an error."""
    rejects_blank: bool = False
    rejects_unseen: bool = False
    """The source of an imported model raises an error on missing or unseen values, so `predict` does too."""

    dummies: tuple[tuple[Label | None, str | None], ...] = ()
    """Pairs of a category, or None for missing, and the one-hot column that a table may have for it instead.

    A row with 0 in all of them has the category with no column, or else is missing.
    """

    # Fields from a data dictionary.
    display: str | None = None
    unit: str | None = None
    aliases: tuple[str, ...] = ()
    missing_codes: tuple[Label, ...] = ()
    recode: tuple[tuple[Label, Label], ...] = ()
    """Pairs of (recorded value, decoded value). No decoded value is recoded again, so recoding is idempotent."""
    partial_recode: tuple[tuple[Label, Label | None], ...] = ()
    """In a merged model: (recorded value, decoded value or None) for the values that proofs do not cover. These are
    codes of only some sources, whose own values decode them, and categories that a source rejects."""
    bands: tuple[Band, ...] = ()
    """In increasing order. A number that is not a missing code or recoded stands for the label of its band."""
    value_names: tuple[tuple[Label, str], ...] = ()
    groups: tuple[tuple[str, tuple[Label, ...]], ...] = ()

    declared: bool = False
    """Whether the integer type or the categories were declared, not inferred. Any other value is then an error."""
    integer_codes: bool = False
    """Whether the categories are a booster's integer codes. A fraction or text is then an error, not an unseen code."""
    exact_spelling: bool = False
    """Whether text matches only an identical label, because an imported source scores other spellings as unseen."""
    float32: tuple[Float32Scaling, ...] = ()
    """For each imported scaler, whose rounding depends on the dtype of its rows."""
    rejected_markers: tuple[MissingMarker, ...] = ()
    """The ways to write a missing value that an imported source reads as an unseen category. They are errors."""

    @property
    def categorical(self) -> bool:
        """Whether the values are categories, ordered or not."""
        return self.kind in ("category", "ordered")

    @property
    def is_integer(self) -> bool:
        """Whether proofs cover only integers."""
        return self.kind in ("integer", "date")

    @property
    def rejects_fractions(self) -> bool:
        """Whether a number that is not an integer is invalid."""
        return self.declared and self.kind == "integer"

    @property
    def restricts_numbers(self) -> bool:
        """Whether a declared range or type makes some numbers invalid."""
        return not self.categorical and (self.low is not None or self.high is not None or self.rejects_fractions)

    @property
    def restricts_categories(self) -> bool:
        """Whether an unlisted category is invalid."""
        return self.categorical and (self.declared or self.rejects_unseen)

    @cached_property
    def meanings(self) -> dict[Label, Label | None]:
        """For each category, recoded value and missing code: the value that it stands for, or None if missing."""
        categories = {category: category for category in self.categories}
        return {**categories, **dict(self.recode), **dict.fromkeys(self.missing_codes)}

    @cached_property
    def spelling_index(self) -> SpellingIndex:
        """The lookup tables for text that equals no label."""
        missing_texts = MISSING_TEXTS if self.categories and not self.exact_spelling else ()
        return SpellingIndex(self.meanings, self.exact_spelling, missing_texts)

    @cached_property
    def codes(self) -> dict[Label, int]:
        """The index of each category."""
        return {category: code for code, category in enumerate(self.categories)}

    def decode(self, number: float) -> FeatureValue:
        """Return the feature value that `number` encodes."""
        if math.isnan(number):
            return None
        if self.categorical:
            return self.categories[int(number)]
        if self.kind == "date":
            return EPOCH + datetime.timedelta(days=math.floor(number))
        return int(number) if self.kind == "integer" and float(number).is_integer() else float(number)


def with_source_spelling(features: Iterable[Feature]) -> tuple[Feature, ...]:
    """Return an imported model's `features`, with `exact_spelling` set wherever its source scores unseen categories."""
    return tuple(
        replace(feature, exact_spelling=True) if feature.categorical and not feature.rejects_unseen else feature
        for feature in features
    )
