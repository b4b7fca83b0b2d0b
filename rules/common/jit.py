"""Kernels that Numba compiles only when the workload outweighs the start-up cost."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
lazy from numba import njit
lazy from numba.core import event
lazy from numba.extending import register_jitable

lazy from .kernel_cache import KernelCache

MIN_STEPS_TO_COMPILE = 200_000
"""Python runs about this many simple steps in the time that it takes to load Numba and a cached kernel."""

_UNCACHED_COST_FACTOR = 10
"""Compiling takes this many times as long as loading. Without a writable cache directory, every run compiles."""

_helpers: set[Callable[..., Any]] = set()
_pending_helpers: list[tuple[Callable[..., Any], dict[str, bool]]] = []
"""Helpers and their Numba options. Registration is deferred, since importing Numba is slow."""


def register_helper[F: Callable[..., Any]](function: F) -> F:
    """Allow kernels to call `function`, which may be in another file. It remains a plain Python function."""
    _helpers.add(function)
    _pending_helpers.append((function, {}))
    return function


def register_inline_helper[F: Callable[..., Any]](function: F) -> F:
    """Register a small `function` that allocates nothing. It is inlined, without reference counting for its arrays."""
    _helpers.add(function)
    _pending_helpers.append((function, {"forceinline": True, "_nrt": False}))
    return function


class _Clock:
    """A monotonic clock that is paused while Numba compiles, so that compilation does not count against a timeout."""

    def __init__(self) -> None:
        self._paused_seconds = 0.0
        self._pause_start = 0.0
        self._pause_depth = 0

    def __call__(self) -> float:
        now = self._pause_start if self._pause_depth else time.monotonic()
        return now - self._paused_seconds

    def pause(self, _event: object) -> None:
        """Stop the clock. Calls nest, since compiling a kernel compiles its helpers."""
        if not self._pause_depth:
            self._pause_start = time.monotonic()
        self._pause_depth += 1

    def resume(self, _event: object) -> None:
        """Undo one call of `pause`."""
        if self._pause_depth == 1:
            self._paused_seconds += time.monotonic() - self._pause_start
        self._pause_depth -= 1

    @cached_property
    def listener(self) -> object:
        """The listener for Numba's compile events, which is registered on first access."""
        listener_type = type("CompileListener", (event.Listener,), {"on_start": self.pause, "on_end": self.resume})
        listener = listener_type()
        event.register("numba:compile", listener)
        return listener


clock = _Clock()


class Kernel[**P, R]:
    """A decorator. Calls run compiled, without the GIL; `select_implementation` lets small jobs run interpreted."""

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._total_steps = 0
        self.options: dict[str, Any] = {}
        """Additional options for `numba.njit`."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.compiled(*args, **kwargs)

    def select_implementation(self, steps: int) -> Callable[P, R]:
        """Return the function to run a job of `steps` steps: interpreted, until the jobs so far justify compiling."""
        self._total_steps += steps
        if "compiled" in vars(self):
            return self.compiled
        relative_cost = self._total_steps / MIN_STEPS_TO_COMPILE
        if relative_cost > 1 and (self._cache or relative_cost > _UNCACHED_COST_FACTOR):
            return self.compiled
        return self.run_interpreted

    def run_interpreted(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run the Python source, ignoring floating-point errors as the compiled code does."""
        with np.errstate(all="ignore"):
            return self._function(*args, **kwargs)

    @cached_property
    def compiled(self) -> Callable[P, R]:
        """The Numba dispatcher."""
        _ = clock.listener
        for function, options in list(_pending_helpers):
            register_jitable(error_model="numpy", **options)(function)
        _pending_helpers.clear()
        dispatcher: Any = njit(self._function, nogil=True, error_model="numpy", **self.options)
        if self._cache and dispatcher is not self._function:  # NUMBA_DISABLE_JIT returns the function itself.
            dispatcher._cache = self._cache
        return dispatcher

    @cached_property
    def _cache(self) -> object | None:
        try:
            return KernelCache(self._function, _helpers)
        except RuntimeError, OSError:  # No cache directory is writable, or a source file is not readable.
            return None
