"""Fuzz rule files with atheris: `python -m tests.fuzz.fuzz_rule_files -max_total_time=300`."""

import os
import sys

from tests.support.rule_file_fuzzing import check_rule_file

if __name__ == "__main__":
    import atheris

    os.environ["NUMBA_DISABLE_JIT"] = "1"  # Numba cannot compile instrumented code.
    atheris.instrument_all()
    atheris.Setup(sys.argv, check_rule_file)
    atheris.Fuzz()
