"""The identifiers of a hierarchy's cases, and the person to whom each case belongs."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...formats.groups import encode_groups
from ...formats.training import as_category
from ...rules import ConjoinError, Label
from ...rules.common.arrays import IntArray
from ...rules.runtime.rows import is_missing_value


class CaseRegistry:
    """Case identifiers in insertion order. They are compared as strings, so 7 and "7" are the same case."""

    def __init__(self) -> None:
        self.ids: list[Label] = []
        self.added_count = 0
        """The number of cases ever added, including forgotten ones, so that no serial number is reused."""
        self.group_column: str | None = None
        self.person_by_id: dict[str, str] = {}
        self._id_keys: set[str] = set()
        """The string forms of a prefix of `ids`, extended on demand by `parse_ids`."""

    def generate_ids(self, count: int) -> list[Label]:
        """Return the next `count` serial numbers, without registering them."""
        return list(range(self.added_count + 1, self.added_count + count + 1))

    def parse_ids(self, column: Any, column_name: str) -> list[Label]:
        """Return the identifiers in `column`, without registering them. A missing or duplicate one is an error."""
        self._id_keys.update(map(str, self.ids[len(self._id_keys) :]))
        values = column.tolist() if hasattr(column, "tolist") else column.to_list()
        id_by_key: dict[str, Label] = {}
        for row_number, value in enumerate(values, 1):
            if is_missing_value(value):
                raise ConjoinError(f"Row {row_number}: {column_name!r} is missing. Each case needs an id.")
            case_id = as_category(value)
            key = str(case_id)
            if key in id_by_key or key in self._id_keys:
                hint = "Each case needs a unique id" if key in id_by_key else "To correct that case, forget it first"
                raise ConjoinError(f"Row {row_number}: there is already a case {key!r}. {hint}.")
            id_by_key[key] = case_id
        return list(id_by_key.values())

    def register_cases(self, ids: list[Label], people: Sequence[str] = ()) -> None:
        """Append `ids`. `people` has each case's person, or is empty if they are unknown."""
        self.ids += ids
        self.added_count += len(ids)
        if people:
            self.person_by_id.update(zip(map(str, ids), people, strict=True))

    def find_indices(self, ids: Iterable[Label]) -> IntArray:
        """Return the sorted, distinct indices of the cases `ids`. An unknown identifier is an error."""
        index_by_key = {str(case_id): index for index, case_id in enumerate(self.ids)}
        indices = []
        for case_id in ids:
            key = str(as_category(case_id))
            if key not in index_by_key:
                raise ConjoinError(f"The hierarchy has no case {key!r}. Check the id: it may be forgotten already.")
            indices.append(index_by_key[key])
        return np.unique(np.array(indices, np.intp))

    def select_people(self, ids: Iterable[Label]) -> dict[str, str]:
        """Return the entries of `person_by_id` for `ids`."""
        if not self.person_by_id:
            return {}
        return {key: self.person_by_id[key] for key in map(str, ids) if key in self.person_by_id}

    def encode_people(self) -> IntArray | None:
        """Return a code for each case's person, or None if every case is a different person."""
        if not self.person_by_id:
            return None
        people = [self.person_by_id.get(str(case_id), index) for index, case_id in enumerate(self.ids)]
        return encode_groups(np.array(people, object))
