"""The base class of every type that a model file stores."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct


class Record(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Immutable, compared by value, and checked against its annotations when read from JSON."""


@contextmanager
def disable_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector, which would repeatedly traverse a large forest's objects and free none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
