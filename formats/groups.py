"""Assignment of rows to groups: the people that minimum counts, folds and intervals refer to."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..rules import ConjoinError
from ..rules.common.arrays import FloatArray, IntArray
from ..rules.common.errors import suggest_name
from ..rules.runtime.column_types import try_number_array
from ..rules.runtime.rows import Table, factorize_column, is_missing_value, try_numeric_array
from .tables.dictionary import Dictionary
from .tables.identifiers import (
    format_identifier_note,
    is_named_identifier,
    is_person_name,
    is_text_identifier,
)
from .tables.integer_identifiers import CodeLikelihood, assess_integer_codes, has_clusters, has_constant_column

_MAX_MISSING_RATE = 0.2
_MAX_COMPARED_COLUMNS = 30


class Grouping(NamedTuple):
    """The groups of a table's rows, and its identifier columns."""

    codes: IntArray | None
    """Each row's group, from 0 without gaps. None if no two rows share a group."""
    column: str | None
    """The name of the column that `codes` come from, if any."""
    dictionary: Dictionary
    """The given dictionary, in which every identifier column has the type "id"."""
    identifiers: tuple[str, ...] = ()
    """The columns that were detected as identifiers, and not declared or named as such."""

    @property
    def group_notes(self) -> tuple[str, ...]:
        if self.codes is None or self.column is None:
            return ()
        return (f"Rows with the same {self.column!r} count as one person.",)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*map(format_identifier_note, self.identifiers), *self.group_notes)


class _LazyColumns(Mapping[str, Any]):
    """The columns of `table` by name. Each is extracted on first use, which dominates the cost for a small frame."""

    def __init__(self, table: Table, keys: Mapping[str, Hashable]) -> None:
        self._table = table
        self._keys = keys
        self._cache: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._cache:
            self._cache[name] = self._table.get_column(self._keys[name])
        return self._cache[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def resolve_groups(
    table: Table, dictionary: Dictionary, groups: Any = None, *, categorical: Any = None, labels: Any = None
) -> Grouping:
    """Find the identifier columns of `table`, and the group of each row.

    Args:
        groups: A column name, or one value for each row. By default, an identifier column with repeated values.
        categorical: Names or keys of columns that are declared to be features, and so are never identifiers.
        labels: Each row's class, which is evidence for whether an integer column is an identifier.
    """
    names = [str(key) if table.has_names else f"x{index}" for index, key in enumerate(table.keys)]
    if len(set(names)) < len(names):
        # Duplicate names are reported where the columns are encoded.
        names = []
    keys = dict(zip(names, table.keys, strict=False))
    columns = _LazyColumns(table, keys)
    declared = [categorical] if isinstance(categorical, str) else list(() if categorical is None else categorical)
    candidates = _select_undeclared(keys, dictionary, declared)
    detected = [name for name in candidates if _is_identifier(name, columns[name], len(names))]

    group_column = None
    if isinstance(groups, str):
        group_column = _find_column(groups, names, dictionary)
    elif groups is None:
        identifiers = [name for name in names if name in detected or dictionary.get_column(name).type == "id"]
        group_column = _choose_group_column({name: columns[name] for name in identifiers})
        if group_column is None and (group_column := _find_integer_identifier(columns, candidates, labels)):
            detected.append(group_column)
    elif np.shape(groups) != (table.row_count,):
        raise ConjoinError(
            f"There are {table.row_count} rows, but the groups have the shape {np.shape(groups)}. "
            "Pass a column name, or one value for each row."
        )
    else:
        groups = np.asarray(groups)
        detected += [name for name in candidates if name not in detected and _has_values(columns[name], groups)]

    values = groups if group_column is None else columns[group_column]
    codes = None if values is None else encode_groups(values)
    identifiers = [*detected, *([] if group_column is None else [group_column])]
    if identifiers:
        dictionary = dictionary.with_column_fields(*identifiers, type="id")
    unnamed = [name for name in detected if not (isinstance(groups, str) and name == group_column)]
    return Grouping(codes, group_column, dictionary, tuple(unnamed))


def encode_groups(values: Any) -> IntArray | None:
    """Return a code from 0 for each of `values`, or None if all differ. Missing values form one group."""
    codes, distinct = factorize_column(values)
    is_missing = np.array([*map(is_missing_value, distinct), True])
    return compact_groups(np.where(is_missing[codes], -1, codes), slice(None))


def compact_groups(codes: IntArray | None, rows: Any) -> IntArray | None:
    """Return `codes[rows]` renumbered from 0 without gaps, or None if no two of those rows share a group."""
    if codes is None:
        return None
    distinct, selected = np.unique(codes[rows], return_inverse=True)
    return selected if len(distinct) < len(selected) else None


def split_groups(
    codes: IntArray | None, row_count: int, held_out_count: int, random: np.random.RandomState
) -> tuple[IntArray, IntArray]:
    """Return the indexes of about `held_out_count` random rows, and those of the rest. No group is in both."""
    if codes is None:
        order = random.permutation(row_count)
        return order[:held_out_count], order[held_out_count:]
    group_count = int(codes.max()) + 1
    if group_count < 2:
        raise ConjoinError("All rows are in one group, so none can be held out. Check the groups.")
    held_out_group_count = np.clip(round(group_count * held_out_count / row_count), 1, group_count - 1)
    is_held_out = random.permutation(group_count)[codes] < held_out_group_count
    return np.flatnonzero(is_held_out), np.flatnonzero(~is_held_out)


def _select_undeclared(keys: Mapping[str, Hashable], dictionary: Dictionary, declared: Collection[Any]) -> list[str]:
    """Return the names in `keys` whose type neither `dictionary` nor `declared` gives."""
    undeclared = []
    for name, key in keys.items():
        entry = dictionary.get_column(name)
        if not (entry.type or entry.categories or key in declared or dictionary.get_canonical_name(name) in declared):
            undeclared.append(name)
    return undeclared


def _is_identifier(name: str, column: Any, column_count: int) -> bool:
    if getattr(column.dtype, "kind", "O") in "bmM":
        return False
    try:
        if not (is_named_identifier(name, column) or is_text_identifier(column)):
            return False
        # A table's only column is kept if no value repeats, since none can then become a category.
        return column_count > 1 or encode_groups(column) is not None
    except ConjoinError, NotImplementedError:
        # Cells that contain lists are not identifiers. Only the concept hierarchy accepts them.
        return False


def _find_column(name: str, names: list[str], dictionary: Dictionary) -> str:
    for candidate in names:
        if dictionary.get_canonical_name(candidate) == dictionary.get_canonical_name(name):
            return candidate
    raise ConjoinError(f"There is no column {name!r} to group the rows by. {suggest_name(name, names)}")


def _choose_group_column(identifiers: Mapping[str, Any]) -> str | None:
    """Return the identifier with repeats that is named for a person, or else the one with the fewest values."""
    ranks = {}
    for name, column in identifiers.items():
        codes, values = factorize_column(column)
        missing_count = np.count_nonzero(codes < 0)
        has_repeats = 0 < len(values) < len(codes) - missing_count
        if has_repeats and (is_person_name(name) or missing_count <= _MAX_MISSING_RATE * len(codes)):
            ranks[name] = (not is_person_name(name), len(values))
    return min(ranks, key=ranks.__getitem__, default=None)


def _find_integer_identifier(columns: Mapping[str, Any], candidates: list[str], labels: Any) -> str | None:
    """Return the first of `candidates` whose integers behave as people's identifiers, the most distinct first."""
    codes = {}
    likelihoods = {}
    for name in candidates:
        numbers = try_number_array(columns[name])
        if numbers is not None and (likelihood := assess_integer_codes(name, numbers)) != CodeLikelihood.UNLIKELY:
            codes[name] = numbers
            likelihoods[name] = likelihood
    if not codes:
        return None

    compared_columns = dict(islice(columns.items(), _MAX_COMPARED_COLUMNS + 1))
    encoded_columns = dict(_encode_columns(compared_columns))
    names = list(codes)
    if len(names) > 1:
        names.sort(key=lambda name: (-len(np.unique(codes[name])), np.nanmax(codes[name])))
    for name in names:
        other_columns = [column for other_name, column in encoded_columns.items() if other_name != name]
        if labels is not None and len(labels) == len(codes[name]):
            other_columns += dict(_encode_columns({"labels": labels})).values()
        if likelihoods[name] == CodeLikelihood.LIKELY and has_clusters(codes[name], other_columns):
            return name
        if has_constant_column(codes[name], other_columns):
            return name
    return None


def _encode_columns(columns: Mapping[str, Any]) -> Iterator[tuple[str, FloatArray]]:
    """Yield each of `columns` as numbers or category codes, with its name. Columns of lists are skipped."""
    for name, column in columns.items():
        numbers = try_numeric_array(column)
        if numbers is None:
            try:
                numbers = factorize_column(column)[0]
            except ConjoinError, NotImplementedError:
                continue
        yield name, numbers.astype(np.float64, copy=False)


def _has_values(column: Any, values: NDArray[Any]) -> bool:
    """Return whether `column` is a copy of `values`."""
    head = np.asarray(getattr(column, "iloc", column)[:20], object)
    if list(map(str, head)) != list(map(str, values[:20].tolist())):
        return False
    return np.array_equal(factorize_column(column)[0], factorize_column(values)[0])
