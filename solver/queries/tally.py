"""The rows of a table that satisfy each atom, and their counts."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from ...rules.common.arrays import BoolArray


class ScanResult(NamedTuple):
    masks: dict[str, BoolArray]
    excluded: BoolArray
    """The rows that the constraints exclude. They satisfy no atom."""


class Tally:
    """Row counts over the batches of a table, and each atom's first `max_listed_rows` row numbers, from 1."""

    def __init__(self, max_listed_rows: int) -> None:
        self.rows = 0
        self.excluded = 0
        self.counts: Counter[str] = Counter()
        self.first_rows: dict[str, list[int]] = defaultdict(list)
        self._max_listed_rows = max_listed_rows

    def add_part(self, batch: ScanResult) -> None:
        """Count the next `batch` of the table."""
        for key, mask in batch.masks.items():
            self.counts[key] += int(mask.sum())
            if capacity := self._max_listed_rows - len(self.first_rows[key]):
                self.first_rows[key] += (np.flatnonzero(mask)[:capacity] + self.rows + 1).tolist()
        self.rows += len(batch.excluded)
        self.excluded += int(batch.excluded.sum())
