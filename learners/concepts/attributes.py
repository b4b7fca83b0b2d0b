"""Encoding of users' columns as numbers, where new values and columns may appear at any time.

An encoded value is a number, a category index, NaN if missing, or a negative code for a set of categories.
"""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas
from msgspec.structs import replace
from numpy.typing import NDArray

from ...formats.tables.dictionary import Dictionary
from ...formats.training import as_category, infer_feature, sort_labels
from ...rules import ConjoinError, Feature, Label
from ...rules.common.arrays import FloatArray, IntArray
from ...rules.common.record import Record
from ...rules.runtime.column_types import has_categorical_dtype
from ...rules.runtime.rows import encode_column, encode_value, factorize_column, is_missing_value, try_numeric_array
from ..training import InvalidValueTypeError
from .storage import concatenate_ranges

MAX_MAGNITUDE = 1e300
"""Differences of larger numbers might overflow."""
_COLLECTION_TYPES = (list, tuple, set, frozenset, np.ndarray)


class Attribute(Record, frozen=True):
    feature: Feature
    """Its categories are the declared ones, followed by the others in order of first occurrence."""
    declared: int = 0
    separator: str | None = None
    """The delimiter of multiple values in one string."""

    @property
    def name(self) -> str:
        return self.feature.name


class CategorySets:
    """Interned sets of categories. The code `~i` denotes the `pool[i]` category indices that follow `pool[i]`."""

    def __init__(self) -> None:
        self.pool = np.zeros(0, np.int64)
        self._codes: dict[tuple[int, ...], int] = {}

    def add_combinations(self, combinations: Sequence[Iterable[int]]) -> tuple[CategorySets, list[float]]:
        """Return a copy that includes `combinations` (or `self` if none is new), and the encoded value of each."""
        new_codes: dict[tuple[int, ...], int] = {}
        new_pool = []
        encoded = []
        for combination in combinations:
            key = tuple(sorted(set(combination)))
            if len(key) <= 1:
                encoded.append(key[0] if key else np.nan)
                continue
            if key not in self._codes and key not in new_codes:
                new_codes[key] = ~(len(self.pool) + len(new_pool))
                new_pool += [len(key), *key]
            encoded.append(self._codes.get(key) or new_codes[key])
        if not new_codes:
            return self, encoded
        extended = CategorySets()
        extended.pool = np.concatenate([self.pool, new_pool])
        extended._codes = self._codes | new_codes
        return extended, encoded

    def expand_codes(self, cells: FloatArray) -> tuple[IntArray, IntArray]:
        """Expand the non-missing categorical `cells` into pairs: an index into `cells`, and a category index."""
        codes = cells.astype(np.int64)
        is_set = codes < 0
        if not is_set.any():
            return np.arange(len(codes)), codes
        lengths = np.ones(len(codes), np.int64)
        lengths[is_set] = self.pool[~codes[is_set]]
        cell_indices = np.repeat(np.arange(len(codes)), lengths)
        category_indices = codes[cell_indices]
        category_indices[is_set[cell_indices]] = self.pool[concatenate_ranges(-codes[is_set], lengths[is_set])]
        return cell_indices, category_indices

    def get_category_indices(self, cell: float) -> list[int]:
        """Return the categories of the non-missing encoded value `cell`."""
        code = int(cell)
        return [code] if code >= 0 else self.pool[-code : -code + self.pool[~code]].tolist()


class Column:
    """An input column, which is factorized at most once."""

    def __init__(self, name: str, cells: Any, separator: str | None) -> None:
        self._name = name
        self._cells = cells
        self._separator = separator
        self._factorization: tuple[NDArray[np.integer], list[list[Any]]] | None = None
        self._has_collections = False

    def infer_attribute(self, dictionary: Dictionary, categorical: bool) -> Attribute:
        """Return the attribute for this column, with only its declared categories. `categorical` forces that kind."""
        sample = self._cells
        categorical = categorical or bool(self._separator)
        if not has_categorical_dtype(sample) and try_numeric_array(sample) is None:
            value_lists = self._get_value_lists()[1]
            sample = np.fromiter((value for values in value_lists for value in values), object)
            categorical |= self._has_collections
            # Fast path for a few distinct strings, where full inference would take as long as learning.
            has_declarations = dictionary.columns or dictionary.missing
            if not has_declarations and 0 < len(sample) <= 20 and all(type(value) is str for value in sample):
                return Attribute(Feature(self._name, "category"), 0, self._separator)
        feature = infer_feature(self._name, sample, dictionary, categorical, min_people=sys.maxsize)
        return Attribute(replace(feature, optional=False), len(feature.categories), self._separator)

    def encode_values(self, attribute: Attribute, sets: CategorySets) -> tuple[NDArray[Any], Attribute, CategorySets]:
        """Return the encoded column, and `attribute` and `sets` extended by its new categories and combinations."""
        feature = attribute.feature
        if not feature.categorical:
            numbers = encode_column(feature, self._cells).astype(np.float64)
            if (is_too_large := np.abs(numbers) > MAX_MAGNITUDE).any():
                raise ConjoinError(
                    f"Row {is_too_large.argmax() + 1}: {feature.name!r} is infinite. Correct or remove it."
                )
            if feature.kind == "integer" and (numbers % 1 > 0).any():
                attribute = replace(attribute, feature=replace(feature, kind="real"))
            return numbers, attribute, sets

        codes, value_lists = self._get_value_lists()
        category_count = len(feature.categories)
        recode = dict(feature.recode)
        new_categories: dict[Label, int] = {}

        def encode_category(value: Any) -> float:
            if category_count or recode or feature.missing_codes:
                code = encode_value(feature, value)
                if code != category_count:
                    return code
            if feature.kind == "ordered":
                raise ConjoinError(
                    f"{feature.name!r} contains {value!r}, which is not one of its ordered categories. Recode it."
                )
            return new_categories.setdefault(
                as_category(recode.get(value, value)), category_count + len(new_categories)
            )

        if self._has_collections or self._separator:
            combinations = [
                [int(code) for code in map(encode_category, values) if code == code] for values in value_lists
            ]
            sets, cells = sets.add_combinations(combinations)
        else:
            cells = [encode_category(values[0]) if values else np.nan for values in value_lists]
        if new_categories:
            attribute = replace(attribute, feature=replace(feature, categories=(*feature.categories, *new_categories)))
        return np.array([*cells, np.nan])[codes], attribute, sets

    def _get_value_lists(self) -> tuple[NDArray[np.integer], list[list[Any]]]:
        """Return each row's code, and the list of values that each code denotes."""
        if self._factorization is None:
            codes, cells = self._factorize_cells()
            self._has_collections = any(issubclass(cell_type, _COLLECTION_TYPES) for cell_type in set(map(type, cells)))
            self._factorization = codes, [self._split_cell(cell) for cell in cells]
        return self._factorization

    def _factorize_cells(self) -> tuple[NDArray[np.integer], list[Any]]:
        cells = self._cells
        if isinstance(cells.dtype, pandas.StringDtype):
            codes, texts = cells.array.factorize()
            return codes, np.asarray(texts).tolist()
        if not str(getattr(cells.dtype, "name", cells.dtype)).lower().startswith(("list", "large_list")):
            try:
                return factorize_column(cells)
            except ConjoinError:  # Lists can't be hashed.
                pass
        cells = cells.to_list() if hasattr(cells, "to_list") else cells
        frozen = (tuple(cell) if isinstance(cell, _COLLECTION_TYPES) else cell for cell in cells)
        try:
            return factorize_column(np.fromiter(frozen, object))
        except ConjoinError:
            raise self._make_type_error() from None

    def _make_type_error(self) -> InvalidValueTypeError:
        return InvalidValueTypeError(
            f"{self._name!r} contains a dict or similar. Each argument must be a string, a number or a list of them."
        )

    def _split_cell(self, cell: Any) -> list[Any]:
        """Return the non-missing values in `cell`, which may be a scalar, a collection or a delimited string."""
        if isinstance(cell, str):
            if not self._separator:
                return [str(cell)]
            cell = [part.strip() for part in cell.split(self._separator) if part.strip()]
        if isinstance(cell, dict):
            raise self._make_type_error()
        if not isinstance(cell, _COLLECTION_TYPES):
            return [] if is_missing_value(cell) else [_to_python_scalar(cell)]
        return list(sort_labels(as_category(_to_python_scalar(value)) for value in cell if not is_missing_value(value)))


def _to_python_scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
