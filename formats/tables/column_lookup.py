"""Resolution of column names to the columns of a file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...rules.common.errors import ConjoinError, suggest_name
from ...rules.features import Feature
from ...rules.labels import normalize_name
from .arrow import MISSING_STRINGS, compute, to_text
from .cells import InvalidCellError
from .dictionary import Dictionary
from .limits import MAX_COLUMNS
from .normalization import normalize_text
from .source import TableSource


class ColumnReference(NamedTuple):
    column: int
    position: int | None = None
    """The one-based position in each sequence, if the column contains sequences."""
    length: int = 0
    """The required length of each sequence."""

    def get_cells(self, columns: Sequence[pa.Array]) -> pa.Array:
        """Return the referenced array of `columns`, or the character at `position` of each of its sequences."""
        if self.position is None:
            return columns[self.column]
        text = _normalize_sequences(columns[self.column])
        lengths = compute.utf8_length(text).fill_null(self.length).to_numpy()
        if (has_wrong_length := lengths != self.length).any():
            row = int(has_wrong_length.argmax())
            raise InvalidCellError(
                row, f"{text[row].as_py()[:80]!r} has {lengths[row]} positions, not {self.length}. Correct it."
            )
        return compute.utf8_slice_codeunits(text, self.position - 1, self.position)


class ColumnLookup:
    """Index of a file's columns by header text, canonical name and normalized name."""

    def __init__(self, source: TableSource, dictionary: Dictionary, file_name: str) -> None:
        self._file_name = file_name
        self._source = source
        self._dictionary = dictionary
        self.names = [
            dictionary.get_canonical_name(normalize_text(name) or f"column{number}")
            for number, name in enumerate(source.header, 1)
        ]
        self._indices_by_header = _index_names(source.header)
        self._indices_by_name = _index_names(self.names)
        self._indices_by_key = _index_names(map(normalize_name, self.names))
        for name in dictionary.file.required:
            self.require_column(name)

    def find_column(self, *spellings: str) -> int | None:
        """Return the index of the column with one of `spellings`, or None. Several matches are an error."""
        indices = self.find_all(*spellings)
        if len(indices) > 1:
            raise ConjoinError(
                f"{self._file_name}: columns {indices[0] + 1} and {indices[1] + 1} are both named {spellings[0]!r}. "
                "Rename or remove one."
            )
        return indices[0] if indices else None

    def find_all(self, *spellings: str) -> list[int]:
        """Return the index of every column with one of the `spellings`. An exact spelling excludes the others."""
        if spellings[0] in self._indices_by_header:
            return self._indices_by_header[spellings[0]]
        canonical_names = list(map(self._dictionary.get_canonical_name, spellings))
        for name in canonical_names:
            if name in self._indices_by_name:
                return self._indices_by_name[name]
        return sorted(
            {index for name in canonical_names for index in self._indices_by_key.get(normalize_name(name), ())}
        )

    def require_all(self, name: str) -> list[int]:
        """Return the index of every column that gets the same name in the frame as a column called `name`."""
        indices = self.find_all(name)
        if not indices:
            raise self._make_absent_column_error(name, "")
        return [duplicate_index for index in indices for duplicate_index in self._indices_by_name[self.names[index]]]

    def require_column(self, name: str) -> int:
        """Return the index of the column called `name`, or raise ConjoinError."""
        index = self.find_column(name)
        if index is None:
            raise self._make_absent_column_error(name, "")
        return index

    def locate_feature(
        self, feature: Feature, features: Sequence[Feature], columns: Sequence[pa.Array]
    ) -> ColumnReference:
        """Return the column of `feature`, or its position in a column of sequences: `p3` is the third letter of `p`."""
        column = self.find_column(feature.name, *feature.aliases)
        if column is not None:
            return ColumnReference(column)
        match = re.fullmatch(r"(.*[^0-9])([1-9][0-9]*)", feature.name)
        if match and feature.categorical and all(len(str(label)) == 1 for label in feature.categories):
            stem, position = match.groups()
            aliases = (alias.removesuffix(position) for alias in feature.aliases)
            column = self.find_column(stem, *aliases)
            if column is not None:
                max_position = max(_parse_positions(stem, (other.name for other in features)))
                length = max(max_position, get_sequence_length(columns[column]))
                return ColumnReference(column, int(position), length)
        raise self._make_absent_column_error(feature.name, "Add it, with missing values if it was not measured. ")

    def _make_absent_column_error(self, name: str, hint: str) -> ConjoinError:
        advice = hint + suggest_name(name, self.names)
        if not self._source.has_names:
            advice = f"The file has no header, so name its {len(self.names)} columns, as in --columns age,sex,..."
        return ConjoinError(f"{self._file_name}: the column {name!r} is absent. {advice}")


def make_names_unique(names: Sequence[str]) -> list[str]:
    """Return `names`, with the one-based column number added to each that occurs more than once."""
    counts = Counter(names)
    return [f"{name} (column {number})" if counts[name] > 1 else name for number, name in enumerate(names, 1)]


def get_sequence_length(cells: pa.Array) -> int:
    """Return the most frequent length of the sequences in `cells`, capped at `MAX_COLUMNS`."""
    lengths = compute.utf8_length(_normalize_sequences(cells)).drop_null().to_numpy()
    return min(int(np.bincount(lengths, minlength=1).argmax()), MAX_COLUMNS)


def _index_names(names: Iterable[str]) -> dict[str, list[int]]:
    indices: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        indices.setdefault(name, []).append(index)
    return indices


def _normalize_sequences(cells: pa.Array) -> pa.Array:
    text = compute.utf8_trim_whitespace(to_text(cells))
    return compute.if_else(compute.is_in(text, MISSING_STRINGS), None, text)


def _parse_positions(stem: str, names: Iterable[str]) -> list[int]:
    """Return the numeric suffix of each of `names` that consists of `stem` and digits."""
    return [int(name[len(stem) :]) for name in names if re.fullmatch(re.escape(stem) + "[0-9]+", name)]
