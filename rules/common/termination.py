"""Cleanup on SIGTERM and SIGHUP, whose default action ends the process without running `finally` blocks."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_callbacks: list[Callable[[], object]] = []


@contextmanager
def register_termination_cleanup(callback: Callable[[], object]) -> Iterator[None]:
    """Run `callback` if SIGTERM or SIGHUP arrives inside the block, then terminate by that signal.

    A signal that is ignored, as under `nohup`, or that the application handles, is left alone. The handler exists only
    inside the block, because a Python handler would delay termination until a long native call returns. Only the main
    thread can install it.
    """
    handled_signals = []
    if threading.current_thread() is threading.main_thread():
        handled_signals = [number for number in _SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
    _callbacks.append(callback)
    try:
        for signal_number in handled_signals:
            signal.signal(signal_number, _handle_termination)
        yield
    finally:
        for signal_number in handled_signals:
            signal.signal(signal_number, signal.SIG_DFL)
        _callbacks.remove(callback)


def _handle_termination(signal_number: int, _frame: FrameType | None) -> None:
    for callback in _callbacks.copy():
        with suppress(OSError):
            callback()
    signal.signal(signal_number, signal.SIG_DFL)
    signal.raise_signal(signal_number)
    # The kernel does not apply the default action to process 1 of a container.
    raise SystemExit(128 + signal_number)
