"""Storage of a hierarchy's cases, and encoding of new rows with its attributes."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

from ...formats.tables.dictionary import Dictionary
from ...rules import ConjoinError, Feature
from ...rules.common.arrays import FloatArray
from ...rules.common.errors import suggest_name
from ...rules.runtime.rows import Rows, Table, as_table, match_column_keys
from .attributes import MAX_MAGNITUDE, Attribute, CategorySets, Column
from .storage import reserve_capacity

_SCALAR_TYPES = {str, int, float, bool, type(None), np.str_, np.int64, np.float64}


class Batch(NamedTuple):
    """Encoded rows, with a column for each attribute. `attributes` and `sets` include what is new in these rows."""

    values: FloatArray
    attributes: list[Attribute]
    sets: CategorySets


class CaseStore:
    def __init__(self) -> None:
        self.attributes: list[Attribute] = []
        self.sets = CategorySets()
        self.count = 0
        self.non_missing_counts = np.zeros(0, np.int64)
        """For each attribute, the number of cases that have a value."""
        self.names: list[str] = []
        self._features: dict[Hashable, tuple[int, Feature]] = {}
        self._values = np.zeros((0, 0))

    @property
    def values(self) -> FloatArray:
        return self._values[: self.count]

    def get_attribute_index(self, name: str) -> int:
        for attribute_index, attribute in enumerate(self.attributes):
            if name in (attribute.name, *attribute.feature.aliases):
                return attribute_index
        raise ConjoinError(f"The hierarchy has no attribute {name!r}. {suggest_name(name, self.names)}")

    def is_multivalued(self, attribute_index: int) -> bool:
        """Return whether any case has multiple values for the attribute `attribute_index`."""
        return self.attributes[attribute_index].feature.categorical and bool(
            (self.values[:, attribute_index] < 0).any()
        )

    def match_column_keys(
        self, table: Table, optional: Collection[str | None], target: str | None
    ) -> dict[int, Hashable]:
        """Return the column key of `table` by attribute index. Only attributes in `optional` may be absent.

        A table without names must have all attributes except `target`, in order.
        """
        column_names = set(map(str, table.keys))
        features = {}
        for attribute_index, attribute in enumerate(self.attributes):
            if table.has_names:
                is_present = not column_names.isdisjoint((attribute.name, *attribute.feature.aliases))
                is_used = is_present or attribute.name not in optional
            else:
                is_used = attribute.name != target
            if is_used:
                features[attribute_index] = attribute.feature
        return dict(zip(features, match_column_keys(list(features.values()), table), strict=True))

    def encode_query_rows(self, table: Table, keys: Mapping[int, Hashable]) -> Batch:
        """Encode the columns `keys` of `table` for a prediction, without modifying the store."""
        columns = {
            attribute_index: self._wrap_column(attribute_index, table.get_column(key))
            for attribute_index, key in keys.items()
            if self.non_missing_counts[attribute_index]
        }
        return self._encode_columns(columns, list(self.attributes), table.row_count)

    def encode_training_rows(
        self,
        columns: Mapping[str, Any],
        row_count: int,
        dictionary: Dictionary,
        categorical: Collection[str],
        separators: Mapping[str, str],
    ) -> Batch:
        """Encode `columns` for insertion. An attribute that has had no value yet gets its type from them."""
        attributes = list(self.attributes)
        column_by_index = {}
        index_by_name = {name: attribute_index for attribute_index, name in enumerate(self.names)}
        absent = [name for name in index_by_name if name not in columns]
        for name, cells in columns.items():
            attribute_index = index_by_name.get(name, len(attributes))
            if name in index_by_name and (
                self.non_missing_counts[attribute_index] or attributes[attribute_index].feature.categorical
            ):
                column_by_index[attribute_index] = self._wrap_column(attribute_index, cells)
                continue
            if name not in index_by_name and (similar_names := get_close_matches(name, absent, 1, 0.8)):
                raise ConjoinError(
                    f"The column {name!r} is new, and {similar_names[0]!r} is absent. If they are the same, rename it. "
                    f"If not, add {similar_names[0]!r} with missing values."
                )
            column_by_index[attribute_index] = Column(name, cells, separators.get(name))
            attributes[attribute_index : attribute_index + 1] = [
                column_by_index[attribute_index].infer_attribute(dictionary, name in categorical)
            ]
        return self._encode_columns(column_by_index, attributes, row_count)

    def try_encode_known_row(self, row: Mapping[Hashable, Any]) -> list[float] | None:
        """Fast path of `encode_training_rows` for one `row`. Returns None if it has a new column, category or type."""
        cells = [math.nan] * len(self.names)
        features = self._features
        for name, cell in row.items():
            if name not in features or type(cell) not in _SCALAR_TYPES:
                return None
            attribute_index, feature = features[name]
            if (code := feature.codes.get(cell)) is not None and cell not in feature.missing_codes:
                cells[attribute_index] = code
            elif cell is not None and cell == cell:
                if not _is_plain_number(feature, cell):
                    return None
                cells[attribute_index] = cell
        return cells

    def _wrap_column(self, attribute_index: int, cells: Any) -> Column:
        return Column(self.attributes[attribute_index].name, cells, self.attributes[attribute_index].separator)

    def append_batch(self, batch: Batch) -> None:
        """Append the rows of `batch`, and adopt its attributes. Existing cases are missing any new attribute."""
        old_width = len(self.attributes)
        row_count, width = batch.values.shape
        self._values = reserve_capacity(self._values, self.count, self.count + row_count, width)
        self._values[: self.count, old_width:] = np.nan
        self._values[self.count : self.count + row_count] = batch.values
        old_counts = reserve_capacity(self.non_missing_counts, old_width, width)[:width]
        self.non_missing_counts = old_counts + (~np.isnan(batch.values)).sum(axis=0)
        self.attributes = batch.attributes
        self.sets = batch.sets
        self.count += row_count
        self.names = [attribute.name for attribute in self.attributes]
        self._features = {
            attribute.name: (attribute_index, attribute.feature)
            for attribute_index, attribute in enumerate(self.attributes)
            if self.non_missing_counts[attribute_index]
        }

    def _encode_columns(self, columns: Mapping[int, Column], attributes: list[Attribute], row_count: int) -> Batch:
        """Return `columns`, which are keyed by attribute index, as a batch. `attributes` is updated in place."""
        values = np.full((len(attributes), row_count), np.nan)
        sets = self.sets
        for attribute_index, column in columns.items():
            values[attribute_index], attributes[attribute_index], sets = column.encode_values(
                attributes[attribute_index], sets
            )
        return Batch(np.ascontiguousarray(values.T), attributes, sets)


def _is_plain_number(feature: Feature, cell: Any) -> bool:
    if isinstance(cell, str) or feature.recode or cell in feature.missing_codes or not abs(cell) <= MAX_MAGNITUDE:
        return False
    return feature.kind == "real" or (feature.kind == "integer" and not cell % 1)


def as_ragged_table(rows: Rows) -> Table:
    """Like `as_table`, but a dict in `rows` may contain lists, and may lack keys that other dicts have."""
    if not isinstance(rows, Table) and getattr(rows, "ndim", None) == 1 and hasattr(rows, "to_dict"):
        rows = rows.to_dict()
    records: Any = [rows] if isinstance(rows, Mapping) else rows
    if isinstance(records, Sequence) and not isinstance(rows, Table) and records and isinstance(records[0], Mapping):
        defaults = dict.fromkeys(key for record in records for key in record)
        return as_table([defaults | dict(record) for record in records])
    return as_table(rows)
