"""A kernel's disk cache is invalidated by a change in any file that it is compiled from."""

import importlib
import sys

KERNEL_SOURCE = """
from conjoin.rules.common.jit import Kernel
from sample_helpers import scale_number

@Kernel
def compute_result(number):
    return scale_number(number)
"""
HELPER_SOURCE = """
import sample_constants
from conjoin.rules.common.jit import register_helper

@register_helper
def scale_number(number):
    return {factor} * number + sample_constants.OFFSET
"""


def test_kernel_recompiles_only_when_a_helper_or_constant_changes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "sample_kernel.py").write_text(KERNEL_SOURCE)

    def run_kernel(factor, offset):
        """Return the result of a freshly imported kernel, and whether it came from the cache."""
        (tmp_path / "sample_helpers.py").write_text(HELPER_SOURCE.format(factor=factor))
        (tmp_path / "sample_constants.py").write_text(f"OFFSET = {offset}")
        importlib.invalidate_caches()
        try:
            kernel = importlib.import_module("sample_kernel").compute_result
            return kernel(10), bool(kernel.compiled.stats.cache_hits)
        finally:
            for name in ("sample_kernel", "sample_helpers", "sample_constants"):
                sys.modules.pop(name, None)

    assert run_kernel(factor=2, offset=0) == (20, False)
    assert run_kernel(factor=2, offset=0) == (20, True)
    assert run_kernel(factor=3, offset=0) == (30, False)
    assert run_kernel(factor=3, offset=1) == (31, False)
