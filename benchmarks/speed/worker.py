"""Time the calls in a pickle file, and replace the file's content with the result.

Peers without a Python 3.15 build run this script too, so it must stay valid Python 3.14.
"""

import math
import pickle
import signal
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

REPEAT_BUDGET_SECONDS = 1.0
MAX_REPEATED_PEER_SECONDS = 3.0
"""A slower peer is called only once. Conjoin always gets a second call, since the first may compile."""


class Timing(NamedTuple):
    reported_seconds: float
    elapsed_seconds: float
    answer: Any


def time_call(call: Callable[[], Any], timeout: float) -> Timing:
    """Time one `call`. Raise TimeoutError after `timeout` seconds, unless `timeout` is 0."""
    signal.setitimer(signal.ITIMER_REAL, timeout)
    start = time.perf_counter()
    answer = call()
    elapsed = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, 0)
    if isinstance(answer, dict):
        return Timing(answer["seconds"], elapsed, None)
    return Timing(elapsed, elapsed, answer)


def time_repeated_calls(call: Callable[[], Any], timeout: float) -> tuple[float, Any]:
    """Return the minimum time of `call` and its first answer. `timeout` applies to the first call."""
    min_reported, min_elapsed, answer = time_call(call, timeout)
    if timeout and min_elapsed > MAX_REPEATED_PEER_SECONDS:
        return min_reported, answer
    remaining_seconds = REPEAT_BUDGET_SECONDS
    while remaining_seconds > 0:
        reported, elapsed, _ = time_call(call, 0)
        min_reported = min(min_reported, reported)
        min_elapsed = min(min_elapsed, elapsed)
        # An outlier has loaded a kernel, and must not exhaust the budget.
        max_charge = max(min_elapsed, REPEAT_BUDGET_SECONDS / 10)
        remaining_seconds -= min(elapsed, max_charge)
    return min_reported, answer


def raise_timeout(*_: object) -> None:
    raise TimeoutError


def main(path: Path) -> None:
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, raise_timeout)
    calls, timeout = pickle.loads(path.read_bytes())
    min_seconds = math.inf
    result = (timeout, True, None)
    for call in calls:
        try:
            seconds, answer = time_repeated_calls(call, min(timeout, min_seconds + MAX_REPEATED_PEER_SECONDS))
        except TimeoutError:
            continue
        if seconds < min_seconds:
            min_seconds = seconds
            result = (seconds, False, answer)
    path.write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
