"""Sequences whose items are built on access."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, overload

_MAX_REPR_ITEMS = 20


class LazySequence[T](Sequence[T]):
    """A sequence of `length` items, each of which `build_item` computes from its non-negative index."""

    def __init__(self, length: int, build_item: Callable[[int], T]) -> None:
        self._indices = range(length)
        self._build_item = build_item

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return list(map(self._build_item, self._indices[index]))
        return self._build_item(self._indices[index])

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the items, since the function that builds them is usually a closure."""
        items = list(self)
        return LazySequence, (len(items), items.__getitem__)

    def __repr__(self) -> str:
        lines = list(map(str, self[:_MAX_REPR_ITEMS]))
        if len(self) > _MAX_REPR_ITEMS:
            lines.append(f"... and {len(self) - _MAX_REPR_ITEMS:,} more")
        return "\n".join(lines)


def concatenate_lazily[T](sequences: Sequence[Sequence[T]]) -> LazySequence[T]:
    """Return the concatenation of `sequences`, without accessing their items."""
    offsets = [0, *accumulate(map(len, sequences))]

    def get_item(index: int) -> T:
        sequence_index = bisect_right(offsets, index) - 1
        return sequences[sequence_index][index - offsets[sequence_index]]

    return LazySequence(offsets[-1], get_item)
