"""Measurement of a workload's calls and commands, each in a separate process."""

import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from .context import BenchmarkContext
from .jobs import Arguments, Call, Workload

_WORKER_PATH = Path(__file__).with_name("worker.py")
_LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
exit_code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(exit_code, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_MAX_RERUN_SECONDS = 3.0
_SELF_TIMED_TIMEOUT = 3_600
_RSS_UNITS_PER_MEGABYTE = 1e6 if sys.platform == "darwin" else 1e3


class Measurement(NamedTuple):
    seconds: float
    peak_megabytes: float
    timed_out: bool = False
    answer: Any = None

    def __str__(self) -> str:
        prefix = "over " if self.timed_out else ""
        if self.seconds >= 0.9995:
            return f"{prefix}{self.seconds:.3g} s"
        if self.seconds >= 9.995e-4:
            return f"{prefix}{self.seconds * 1e3:.3g} ms"
        return f"{prefix}{self.seconds * 1e6:.3g} µs"


class WorkloadResult(NamedTuple):
    call: Measurement | None
    peer: Measurement | None
    command: Measurement | None
    cold_command: Measurement | None


def measure_workload(workload: Workload, context: BenchmarkContext) -> WorkloadResult:
    """Time each part of `workload` in `context`, and check that Conjoin and the peer agree."""
    call = peer = command = cold_command = None
    if workload.command:
        cold_command, command = _measure_command(workload, context)
    if workload.call:
        call = _measure_calls([workload.call], context, timeout=0)
    if workload.peer_calls:
        timeout = _SELF_TIMED_TIMEOUT if workload.is_peer_self_timed else context.peer_timeout
        peer = _measure_calls(workload.peer_calls, context, timeout, workload.peer_python)
    if workload.peer_command:
        peer = _measure_fastest_process(workload.peer_command, context)
    if call and peer and workload.answers_agree and not peer.timed_out:
        agree = workload.answers_agree(call.answer, peer.answer)
        assert agree, f"Conjoin returned {call.answer!r}, but the peer returned {peer.answer!r}"
    return WorkloadResult(call, peer, command, cold_command)


def _measure_command(workload: Workload, context: BenchmarkContext) -> tuple[Measurement | None, Measurement]:
    """Return the cold time of `workload.command`, if it compiled into an empty Numba cache, and its warm time."""
    arguments = ["-m", "conjoin.cli", *workload.command]
    cached_kernels = set(context.numba_cache_directory.rglob("*.nbc"))
    first_run = _measure_process(arguments, context, workload.exit_codes)
    has_compiled = set(context.numba_cache_directory.rglob("*.nbc")) != cached_kernels
    cold_run = first_run if has_compiled and not cached_kernels else None
    if has_compiled or first_run.seconds < _MAX_RERUN_SECONDS:
        return cold_run, _measure_fastest_process(arguments, context, workload.exit_codes)
    return cold_run, first_run


def _measure_fastest_process(
    arguments: Arguments, context: BenchmarkContext, exit_codes: Sequence[int] = (0,)
) -> Measurement:
    """Return the faster of two runs of Python with `arguments`. A slow process runs only once."""
    first_run = _measure_process(arguments, context, exit_codes)
    if first_run.seconds >= _MAX_RERUN_SECONDS:
        return first_run
    return min(first_run, _measure_process(arguments, context, exit_codes))


def _measure_calls(
    calls: Sequence[Call], context: BenchmarkContext, timeout: float, python: str | None = None
) -> Measurement:
    """Time the fastest of `calls` in a worker under the interpreter `python`. A `timeout` of 0 means none."""
    path = context.write_file("worker.pickle", cloudpickle.dumps((calls, timeout)))
    process = _measure_process(["-P", _WORKER_PATH, path], context, python=python)
    seconds, timed_out, answer = pickle.loads(path.read_bytes())
    return Measurement(seconds, process.peak_megabytes, timed_out, answer)


def _measure_process(
    arguments: Arguments, context: BenchmarkContext, exit_codes: Sequence[int] = (0,), python: str | None = None
) -> Measurement:
    """Run `python`, by default this interpreter, with `arguments`. It must return one of `exit_codes`."""
    environment = {"NUMBA_CACHE_DIR": str(context.numba_cache_directory), "PYTHONPATH": str(_WORKER_PATH.parents[2])}
    # A child inherits its parent's peak memory, so a small launcher starts the program.
    process = subprocess.run(
        [sys.executable, "-c", _LAUNCHER_SCRIPT, python or sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    if process.returncode or "Traceback" in process.stderr:
        raise RuntimeError(f"The process with arguments {arguments} failed:\n{process.stderr}")
    exit_code, seconds, peak_rss = map(float, process.stdout.split())
    if exit_code not in exit_codes:
        raise RuntimeError(f"Expected an exit code in {exit_codes}, got {exit_code:g}:\n{process.stderr}")
    return Measurement(seconds, peak_rss / _RSS_UNITS_PER_MEGABYTE)
