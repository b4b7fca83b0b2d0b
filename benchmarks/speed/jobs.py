"""The registry of benchmark jobs, and the workload that a job prepares for each size."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import cloudpickle

from .context import BenchmarkContext

type Call = Callable[[], Any]
type Arguments = Sequence[object]


class Workload(NamedTuple):
    """What to time. A call returns its answer or, if it times itself, the result of `report_seconds`.

    Attributes:
        call: The call to Conjoin.
        peer_calls: The call to the peer, once for each of its configurations.
        answers_agree: Compares Conjoin's answer with the peer's.
        command: The arguments of the `conjoin` command.
        exit_codes: The exit codes that `command` may return.
        peer_command: The arguments of `python` for a peer that is timed as a process, against `command`.
        peer_python: The interpreter of `peer_calls`, if not this one. Bytecode is not portable between versions,
            so those calls must be partials of importable functions, in modules that do not import Conjoin.
        is_peer_self_timed: Whether the peer reports its own time, and so is exempt from the peer timeout.
    """

    call: Call | None = None
    peer_calls: Sequence[Call] = ()
    answers_agree: Callable[[Any, Any], bool] | None = None
    command: Arguments = ()
    exit_codes: Sequence[int] = (0,)
    peer_command: Arguments = ()
    peer_python: str | None = None
    is_peer_self_timed: bool = False


class Job(NamedTuple):
    name: str
    sizes: Sequence[Any]
    unit: str
    prepare: Callable[[BenchmarkContext, Any], Workload]
    module_name: str
    method: str


JOBS: list[Job] = []


def register_job[F: Callable[..., Workload]](
    name: str, sizes: Sequence[Any], unit: str = "", variants: Iterable[Any] = ()
) -> Callable[[F], F]:
    """Return a decorator that registers a function of a context and one of `sizes`, counted in `unit`.

    With `variants`, one job is registered for each: it fills the `{}` in `name` and is passed as `variant`.
    The function's docstring is the method that the results page prints.
    """

    def register_function(prepare: F) -> F:
        # Pickling by value lets a worker import only the libraries that its call uses.
        for module_name in (prepare.__module__, __name__):
            cloudpickle.register_pickle_by_value(sys.modules[module_name])
        method = " ".join((prepare.__doc__ or "").split())
        functions = {name.format(variant): partial(prepare, variant=variant) for variant in variants}
        for job_name, function in (functions or {name: prepare}).items():
            JOBS.append(Job(job_name, sizes, unit, function, prepare.__module__, method))
        return prepare

    return register_function


def report_seconds(seconds: float) -> dict[str, float]:
    """Return the result by which a self-timed call tells the worker that it took `seconds`."""
    return {"seconds": float(seconds)}


def time_scaled(call: Call, scale: float) -> dict[str, float]:
    """Run `call`, and report its duration multiplied by `scale`."""
    start = time.perf_counter()
    call()
    return report_seconds((time.perf_counter() - start) * scale)
