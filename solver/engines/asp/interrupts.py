"""Deferred Ctrl-C. A `KeyboardInterrupt` inside a clingo callback would abort the process, or a notebook's kernel."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_interrupts() -> Iterator[list[int]]:
    """Defer SIGINT until the block ends. The yielded list becomes nonempty when the signal arrives."""
    received_signals: list[int] = []
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or not callable(signal.getsignal(signal.SIGINT)):
        yield received_signals
        return
    previous_handler = signal.signal(signal.SIGINT, lambda number, _: received_signals.append(number))
    try:
        yield received_signals
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        if received_signals:
            signal.raise_signal(signal.SIGINT)
