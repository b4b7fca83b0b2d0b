"""Encoding a scorer's input rows, with a fast path for very small tables."""

import sys
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common.arrays import FloatArray
from ..common.errors import ConjoinError
from ..features import Feature
from .ranges import check_numbers, is_valid_number
from .rows import (
    Records,
    Table,
    encode_column_unchecked,
    encode_value,
    is_unrecoded_number,
    match_column_keys,
    reject_missing,
)


class _ColumnMatch(NamedTuple):
    table_keys: Sequence[Hashable] | None
    feature_keys: list[Hashable]
    column_indices: list[int]
    """The indices in `table_keys` of those `feature_keys` that are single columns, and not one-hot groups."""


class Encoder:
    """Encodes the `features` at `feature_indices`. It caches the column match, which would dominate a single row."""

    def __init__(self, features: Sequence[Feature], feature_indices: Sequence[int]) -> None:
        self._all_features = features
        self._feature_indices = np.array(feature_indices, np.intp)
        self._features = [features[index] for index in feature_indices]
        self._is_passthrough = [
            is_unrecoded_number(feature) and not feature.missing_codes for feature in self._features
        ]
        self._all_passthrough = all(self._is_passthrough)
        self._rejects_missing = any(feature.rejects_blank for feature in self._features)
        self._restricted_features = [
            (index, feature) for index, feature in enumerate(self._features) if feature.restricts_numbers
        ]
        self._cached_match = _ColumnMatch(None, [], [])

    def encode_unchecked(self, table: Table) -> list[NDArray[Any]]:
        """Return the encoded columns, which may be views of `table`. The caller must run `check_block` on them."""
        keys = self._match_columns(table).feature_keys
        return [
            encode_column_unchecked(feature, table.get_column(key))
            for feature, key in zip(self._features, keys, strict=True)
        ]

    def check_block(self, block: FloatArray, first_row: int = 0) -> None:
        """Raise ConjoinError for an invalid value in `block`, of shape (feature_count, row_count)."""
        if self._rejects_missing and np.isnan(block.min()):
            for feature, values in zip(self._features, block, strict=True):
                reject_missing(feature, values, first_row)
        for index, feature in self._restricted_features:
            check_numbers(feature, block[index], first_row)

    def encode_small_table(self, table: Table) -> NDArray[Any]:
        """Return `table` encoded and validated. Reading it by row is faster than fetching a frame's columns."""
        _, keys, column_indices = self._match_columns(table)
        source = table.source
        if self._all_passthrough and isinstance(source, np.ndarray) and source.dtype.kind in "biuf":
            block = source.take(self._feature_indices, axis=1).T
        elif len(column_indices) == len(keys) and (rows := _try_list_rows(table)):
            block = np.array([self._encode_row(number, row, column_indices) for number, row in enumerate(rows, 1)]).T
        else:
            block = np.array(self.encode_unchecked(table), np.float64).reshape(len(keys), table.row_count)
        if self._rejects_missing and np.isnan(block).any():
            self.check_block(block)
        for index, feature in self._restricted_features:
            for number in block[index].tolist():
                if not is_valid_number(feature, number):
                    self.check_block(block)
        return block

    def _encode_row(self, row_number: int, row: Sequence[Any], column_indices: list[int]) -> list[float]:
        values = map(row.__getitem__, column_indices)
        try:
            return [
                value if is_passthrough and type(value) is float else encode_value(feature, value)
                for feature, is_passthrough, value in zip(self._features, self._is_passthrough, values, strict=True)
            ]
        except ConjoinError as error:
            raise ConjoinError(f"Row {row_number}: {error}") from None

    def _match_columns(self, table: Table) -> _ColumnMatch:
        match = self._cached_match
        if match.table_keys != table.keys:
            all_keys = match_column_keys(self._all_features, table)
            keys = [all_keys[index] for index in self._feature_indices]
            indices_by_key = {key: index for index, key in enumerate(table.keys)}
            column_indices = [indices_by_key[key] for key in keys if key in indices_by_key]
            match = self._cached_match = _ColumnMatch(table.keys, keys, column_indices)
        return match


def _try_list_rows(table: Table) -> Sequence[Sequence[Any]] | None:
    """Return the rows of `table`, each in the order of its keys, or None if its container has no fast way to."""
    source = table.source
    pandas = sys.modules.get("pandas")
    if isinstance(source, Records):
        return [[row[key] for key in table.keys] for row in source.rows]
    if pandas and isinstance(source, pandas.DataFrame):
        return source.to_numpy(object).tolist()
    if isinstance(source, np.ndarray):
        return source.tolist() if source.dtype.kind != "M" else None
    return source.rows() if hasattr(source, "rows") else None
