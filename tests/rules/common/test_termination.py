"""SIGTERM and SIGHUP leave no partial file and no child process."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from conjoin.rules.common.files import open_atomic_writer

TERMINATION_SIGNALS = [signal.SIGTERM, signal.SIGHUP]
WRITER_SCRIPT = """
import signal, sys
from conjoin.rules.common.files import open_atomic_writer
signal_number = int(sys.argv[1])
signal.signal(signal_number, getattr(signal, sys.argv[2]))
with open_atomic_writer("first.csv") as first, open_atomic_writer("second.csv") as second:
    first.write(b"new")
    first.flush()
    signal.raise_signal(signal_number)
"""
GROUNDER_SCRIPT = """
import signal, sys
from conjoin.solver.language.grounder import ground_in_subprocess
signal.signal(int(sys.argv[1]), signal.SIG_DFL)
ground_in_subprocess("n(1..2000). p :- n(A), n(B), n(C), A * B * C < 0.", 60)
"""


def run_writer(directory, signal_number, disposition):
    (directory / "first.csv").write_text("old")
    command = [sys.executable, "-c", WRITER_SCRIPT, str(signal_number.value), disposition]
    exit_status = subprocess.run(command, cwd=directory).returncode
    return exit_status, {path.name: path.read_text() for path in directory.iterdir()}


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError, ProcessLookupError:
        return False


def wait_until(predicate, timeout=30):
    deadline = time.monotonic() + timeout
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("signal_number", TERMINATION_SIGNALS)
def test_termination_removes_every_partial_file(tmp_path, signal_number):
    assert run_writer(tmp_path, signal_number, "SIG_DFL") == (-signal_number, {"first.csv": "old"})


def test_predict_terminates_while_its_input_pipe_is_stalled(tmp_path):
    (tmp_path / "model.lp").write_text("feature(x, real). target(t). t(1) :- x > 4. t(0) :- x <= 4.")
    command = [sys.executable, "-m", "conjoin.cli", "predict", "model.lp", "-", "-o", "output.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=tmp_path, bufsize=0) as process:
        process.stdin.write(b"x\n" + b"1.5\n" * 250_000)  # It exceeds the pipe's capacity, so reading has begun.
        process.terminate()
        assert process.wait(timeout=30) == -signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["model.lp"]


def test_an_ignored_signal_stays_ignored(tmp_path):
    assert run_writer(tmp_path, signal.SIGHUP, "SIG_IGN") == (0, {"first.csv": "new", "second.csv": ""})


def test_the_signal_disposition_is_restored_after_writing(tmp_path):
    expected = signal.getsignal(signal.SIGTERM)
    with open_atomic_writer(tmp_path / "output.csv") as stream:
        stream.write(b"new")
    assert signal.getsignal(signal.SIGTERM) is expected


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("signal_number", TERMINATION_SIGNALS)
def test_termination_kills_the_grounding_process(signal_number):
    with subprocess.Popen([sys.executable, "-c", GROUNDER_SCRIPT, str(signal_number.value)]) as parent:
        children_path = Path(f"/proc/{parent.pid}/task/{parent.pid}/children")
        wait_until(children_path.read_text)
        child_id = int(children_path.read_text())
        # Once the child has loaded clingo, its parent has sent the program and is waiting.
        wait_until(lambda: "clingo" in Path(f"/proc/{child_id}/maps").read_text())
        time.sleep(0.1)
        parent.send_signal(signal_number)
    assert parent.returncode == -signal_number
    wait_until(lambda: not is_running(child_id))
