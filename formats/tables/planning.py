"""Plans that convert a file's cells into the columns of a typed frame."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from msgspec.structs import replace

from ...rules.common.errors import ConjoinError
from ...rules.features import Feature
from ...rules.labels import normalize_name
from .cells import AmbiguousCellError, CellReader, InvalidCellError
from .column_lookup import ColumnLookup, ColumnReference, get_sequence_length
from .columns import (
    Converter,
    FirstBatchConverter,
    convert_categories,
    convert_classes,
    convert_declared,
    convert_for_model,
    convert_inferred,
    convert_inferred_or_text,
)
from .dictionary import Dictionary
from .source import CellBatch, Declaration, TableSource

_MIN_CELLS_FOR_THREADS = 2_500_000
"""A streamed batch stays below this, because each thread retains its own memory pool."""


class AmbiguousTableError(ConjoinError):
    """A cell is ambiguous, given the batches read so far."""


class ColumnPlan(NamedTuple):
    reference: ColumnReference
    reader: CellReader
    convert: Converter

    @property
    def name(self) -> str:
        return self.reader.feature.name


class Planner:
    """Builder of the column plans for one open file, and of the frames that they produce."""

    def __init__(self, source: TableSource, dictionary: Dictionary, file_name: str) -> None:
        self.names = ColumnLookup(source, dictionary, file_name)
        self._source = source
        self._dictionary = dictionary
        self._file_name = file_name

    def plan_features(self, features: Sequence[Feature], cells: CellBatch) -> list[ColumnPlan]:
        """Return a plan for each of a model's `features`, with the dictionary's missing codes and recodes added."""
        plans = []
        for feature in features:
            declared = self._dictionary.annotate_feature(feature)
            recoded_feature = replace(feature, missing_codes=declared.missing_codes, recode=declared.recode)
            if feature.categorical and not feature.bands:
                recoded_feature = replace(recoded_feature, bands=declared.bands)
            reference = self.names.locate_feature(feature, features, cells.columns)
            plans.append(self._build_plan(reference, recoded_feature, convert_for_model))
        return plans

    def plan_column(self, column: int, name: str, cells: CellBatch, convert: Converter) -> list[ColumnPlan]:
        """Return the plans for a `column` that no model reads. `convert` applies if no type is declared for it."""
        entry = self._dictionary.get_column(name)
        feature = self._get_declared_feature(name)
        if entry.split:
            length = get_sequence_length(cells.columns[column])
            plans = []
            for position in range(1, length + 1):
                reference = ColumnReference(column, position, length)
                plans.append(
                    self._build_plan(reference, self._get_declared_feature(f"{name}{position}"), convert_declared)
                )
            return plans
        if entry.ignored:
            convert = convert_inferred_or_text
        elif feature.categorical or (entry.type and convert not in (convert_classes, convert_categories)):
            convert = convert_declared
        elif (declaration := self._get_declaration(ColumnReference(column))).kind == "category":
            order = declaration.order
            feature = replace(feature, kind="ordered" if order else "category", categories=order)
            convert = convert_declared
        return [self._build_plan(ColumnReference(column), feature, convert)]

    def plan_named_columns(
        self, words: Collection[str], features: Iterable[Feature], planned_columns: Collection[int], cells: CellBatch
    ) -> list[ColumnPlan]:
        """Return plans for the columns outside `planned_columns` that `words` name.

        A column is typed as the entry of `features` with its name, if any. Otherwise categories are spelled as in
        `words`.
        """
        plans = []
        feature_by_name = {feature.name: feature for feature in features}
        words_by_key: dict[str, list[str]] = {}
        for word in sorted(words, key=lambda word: (word[:1].isupper(), word)):
            words_by_key.setdefault(normalize_name(self._dictionary.get_canonical_name(word)), []).append(word)
        for column, name in enumerate(self.names.names):
            spellings = words_by_key.get(normalize_name(name), [])
            if name not in spellings:
                name = next((word for word in spellings if word not in self.names.names), None)
            if name is None or column in planned_columns:
                continue
            if name in feature_by_name:
                plans += self.plan_features([feature_by_name[name]], cells)
                continue
            for plan in self.plan_column(column, name, cells, convert_inferred):
                plan.reader.set_preferred_spellings(words)
                plans.append(plan._replace(convert=FirstBatchConverter(plan.convert)))
        return plans

    def build_frame(self, plans: Sequence[ColumnPlan], cells: CellBatch) -> pd.DataFrame:
        """Return the frame that `plans` produce from `cells`."""
        names = [plan.name for plan in plans]
        duplicates = [name for name, count in Counter(names).items() if count > 1]
        if duplicates:
            raise ConjoinError(
                f"{self._file_name}: two columns are named {duplicates[0]!r}. Rename one, or --drop both."
            )
        convert_column = partial(self._convert_column, cells)
        if len(cells.rows) * len(plans) > _MIN_CELLS_FOR_THREADS:
            with ThreadPoolExecutor(pa.cpu_count()) as pool:
                columns = list(pool.map(convert_column, plans))
        else:
            columns = list(map(convert_column, plans))
        # Raised only after all conversions, so that every reader has seen the evidence in this batch.
        for column in columns:
            if isinstance(column, AmbiguousTableError):
                raise column
        return pd.DataFrame(dict(zip(names, columns, strict=True)), index=pd.RangeIndex(len(cells.rows)), copy=False)

    def collect_notes(self, plans: Sequence[ColumnPlan]) -> list[str]:
        return [*self._source.notes, *(note for plan in plans for note in plan.reader.notes)]

    def _convert_column(self, cells: CellBatch, plan: ColumnPlan) -> Any:
        """Return the column that `plan` produces from `cells`. An AmbiguousTableError is returned instead of raised."""
        try:
            return plan.convert(plan.reader, plan.reference.get_cells(cells.columns))
        except InvalidCellError as error:
            location = f"row {cells.rows[error.row]}, column {self.names.names[plan.reference.column]!r}"
            if isinstance(error, AmbiguousCellError):
                return AmbiguousTableError(f"{self._file_name}, {location}: {error}")
            raise ConjoinError(f"{self._file_name}, {location}: {error}") from None

    def _get_declared_feature(self, name: str) -> Feature:
        return self._dictionary.annotate_feature(Feature(name))

    def _build_plan(self, reference: ColumnReference, feature: Feature, convert: Converter) -> ColumnPlan:
        reader = CellReader(feature, self._dictionary.file, self._source.hints, self._get_declaration(reference))
        return ColumnPlan(reference, reader, convert)

    def _get_declaration(self, reference: ColumnReference) -> Declaration:
        if reference.position is not None:
            return Declaration()
        return self._source.declarations.get(reference.column, Declaration())


def merge_features_by_name(features: Iterable[Feature]) -> list[Feature]:
    """Return one feature for each distinct name in `features`, which may come from several models."""
    by_name: dict[str, list[Feature]] = {}
    for feature in features:
        by_name.setdefault(feature.name, []).append(feature)
    return [_merge_features(group) for group in by_name.values()]


def _merge_features(features: list[Feature]) -> Feature:
    """Return a feature that accepts every value that any of the same-named `features` accepts."""

    def collect_union(field: str) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(item for feature in features for item in getattr(feature, field)))

    # Each model applies its own codes again. One model's numeric code may be a valid value for another, so it is kept.
    def is_shared_missing_code(code: Any) -> bool:
        return isinstance(code, str) or all(code in feature.missing_codes for feature in features)

    def is_shared_recode(pair: tuple[Any, Any]) -> bool:
        is_text = isinstance(pair[0], str)
        return all(pair in feature.recode or (is_text and not feature.categorical) for feature in features)

    # If the bands differ, numbers are read as recorded, and each model applies its own.
    has_same_bands = len({feature.bands for feature in features}) == 1
    lows = [feature.low for feature in features if feature.low is not None]
    highs = [feature.high for feature in features if feature.high is not None]
    return replace(
        min(features, key=lambda feature: feature.categorical),
        low=min(lows) if len(lows) == len(features) else None,
        high=max(highs) if len(highs) == len(features) else None,
        declared=has_same_bands and all(feature.declared for feature in features),
        bands=features[0].bands if has_same_bands else (),
        exact_spelling=any(feature.exact_spelling for feature in features),
        aliases=collect_union("aliases"),
        categories=collect_union("categories"),
        missing_codes=tuple(filter(is_shared_missing_code, collect_union("missing_codes"))),
        recode=tuple(filter(is_shared_recode, collect_union("recode"))),
    )
