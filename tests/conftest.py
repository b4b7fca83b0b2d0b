import os
import signal
from typing import NamedTuple

import pytest

from tests.support.environment import ROOT
lazy from conjoin.cli.app import main

# The suite runs in several processes, which would otherwise each start a thread a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A shell starts background jobs with Ctrl-C ignored, and the tests of Ctrl-C would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def conjoin(capfd):
    """Run a command in this process: conjoin("show", path)."""

    def run_command(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return Run(exit_info.value.code or 0, *capfd.readouterr())

    return run_command


@pytest.fixture(scope="session")
def shared_data():
    """The directory of public tables that may lie beside the checkout."""
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public tables are not here")
    return directory
