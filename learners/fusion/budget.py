"""Early stopping of the search, at a deadline or on Ctrl-C."""

import math
import signal
import threading
from typing import Self

from ...rules.common.jit import clock


class TimeBudget:
    """A limit of `seconds`. Inside a `with` block, the first Ctrl-C only exhausts it, and a second one raises."""

    def __init__(self, seconds: float | None) -> None:
        self._deadline = math.inf if seconds is None else clock() + seconds
        self._search_deadline = self._deadline
        self.interrupted = False

    def __enter__(self) -> Self:
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._handle_interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        if signal.getsignal(signal.SIGINT) == self._handle_interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def allocate_time(self, search_count: int) -> None:
        """Allocate an equal part of the remaining time to the next of `search_count` searches."""
        now = clock()
        self._search_deadline = now + (self._deadline - now) / search_count

    @property
    def is_exhausted(self) -> bool:
        return self.interrupted or clock() >= self._search_deadline

    def _handle_interrupt(self, *_: object) -> None:
        self.interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
