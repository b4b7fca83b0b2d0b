import errno
import itertools
import os
import subprocess
import sys

import pytest

from conjoin.rules.common import jit
from tests.support.environment import ROOT


def add(first, second):
    return first + second


def test_select_implementation_interprets_until_total_steps_exceed_threshold():
    kernel = jit.Kernel(add)
    assert kernel.select_implementation(jit.MIN_STEPS_TO_COMPILE) == kernel.run_interpreted
    assert kernel.select_implementation(1) is kernel.compiled


def test_clock_pauses_while_numba_compiles(monkeypatch):
    from numba import njit

    _ = jit.Kernel(add).compiled
    monkeypatch.setattr(jit, "time", type("Ticks", (), {"monotonic": itertools.count(10**9).__next__}))
    monkeypatch.setattr(jit.clock, "_paused_seconds", 0.0)
    before = jit.clock()
    assert njit(lambda x: x + 1)(1) == 2
    # Of the three ticks since, one fell inside the compiler.
    assert jit.clock() - before == 2


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    return tmp_path


def is_loaded_from_cache():
    kernel = jit.Kernel(add)
    assert kernel(1, 2) == 3
    return bool(kernel.compiled.stats.cache_hits)


@pytest.mark.parametrize("kind", ["nbi", "nbc"])
def test_kernel_rebuilds_truncated_cache(kind, cache):
    assert not is_loaded_from_cache()
    os.truncate(next(cache.rglob(f"*.{kind}")), 40)
    assert [is_loaded_from_cache(), is_loaded_from_cache()] == [False, True]


def test_kernel_runs_uncached_when_disk_is_full(cache, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", raise_disk_full)
    assert [is_loaded_from_cache(), is_loaded_from_cache()] == [False, False]


def test_select_implementation_needs_more_steps_without_cache_directory(monkeypatch):
    def raise_read_only(*_, **__):
        raise PermissionError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "makedirs", raise_read_only)
    kernel = jit.Kernel(add)
    assert kernel.select_implementation(5 * jit.MIN_STEPS_TO_COMPILE) == kernel.run_interpreted
    assert kernel.select_implementation(10 * jit.MIN_STEPS_TO_COMPILE) is kernel.compiled
    assert kernel(1, 2) == 3


def test_concurrent_processes_share_kernel_cache(cache, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache))
    code = "from tests.rules.common.test_jit import *; print(jit.Kernel(add)(1, 2))"
    runs = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, cwd=ROOT) for _ in range(2)]
    assert [run.communicate()[0].strip() for run in runs] == [b"3", b"3"]
    assert is_loaded_from_cache()
