"""Numba's disk cache, extended to track a kernel's dependencies and to survive a full disk or a truncated file."""

import hashlib
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile

_CACHE_ERRORS = (OSError, EOFError, UnpicklingError)


class KernelCache(FunctionCache):
    """The cache of `kernel`. Numba's own is invalidated only by the kernel's file, not by those of its `helpers`."""

    def __init__(self, kernel: Callable[..., Any], helpers: Container[object]) -> None:
        super().__init__(kernel)
        source_stamp = hash_dependencies(kernel, helpers)
        self._cache_file = IndexDataCacheFile(self._cache_path, self._impl.filename_base, source_stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the cached code for the signature `sig`, or None if it is absent or unreadable."""
        try:
            return super().load_overload(sig, target_context)
        except _CACHE_ERRORS:
            self._clear_index()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        """Store the compiled `data` for the signature `sig`, unless the cache is not writable."""
        try:
            super().save_overload(sig, data)
        except _CACHE_ERRORS:
            self._clear_index()  # The index is written first, and may now point to an older kernel.

    def _clear_index(self) -> None:
        with suppress(OSError):
            self.flush()


def hash_dependencies(kernel: Callable[..., Any], helpers: Container[object]) -> str:
    """Return a digest of the source files of `kernel` and of the `helpers` that it calls, and of their constants."""
    digest = hashlib.sha256()
    functions: list[Any] = [kernel]
    for function in functions:  # The list grows as callees are discovered.
        for value in _iter_globals(function):
            if not isinstance(value, FunctionType):
                digest.update(_serialize_constant(value))
            elif value in helpers and value not in functions:
                functions.append(value)
    for path in dict.fromkeys(function.__code__.co_filename for function in functions):
        digest.update(Path(path).read_bytes())
    return digest.hexdigest()


def _iter_globals(function: FunctionType) -> Iterator[object]:
    """Yield the globals that `function` reads, including attributes of imported modules."""
    names = list(_iter_names(function.__code__))
    for name in names:
        value = function.__globals__.get(name)
        if isinstance(value, ModuleType):
            yield from map(vars(value).get, names)
        else:
            yield value


def _iter_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_names(constant)


def _serialize_constant(value: object) -> bytes:
    """Return the part of the global `value` that Numba freezes into compiled code."""
    if isinstance(value, int | float | str | np.generic | np.dtype):
        return repr(value).encode()
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, tuple):
        return b",".join(map(_serialize_constant, value))
    if isinstance(value, type) and issubclass(value, tuple):
        return _serialize_constant(getattr(value, "_fields", ()))
    return b""
