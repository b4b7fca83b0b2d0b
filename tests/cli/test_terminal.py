import io
import json
import os
import re
import subprocess
import sys
import time

import pytest
from typer.main import get_command

from conjoin.cli import app, output
from tests.support.environment import ROOT

HOSTILE = "[red]x[/red] :smile: \x1b[2J\x9b\u202e"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def capture_terminal(monkeypatch):
    """What a call writes to a terminal."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)

    def run(call, *arguments):
        with monkeypatch.context() as patched:
            patched.setattr(sys, "stdout", screen := Terminal())
            patched.setattr(sys, "stderr", screen)
            call(*arguments)
        return screen.getvalue()

    return run


def strip_styles(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def iter_commands(group, names=()):
    for name, command in group.commands.items():
        yield from (
            iter_commands(command, (*names, name)) if hasattr(command, "commands") else [((*names, name), command)]
        )


def test_print_stdout_uses_colour_only_on_a_colour_terminal(capture_terminal, monkeypatch, capsys):
    line = "Proved: " + "a long sentence, " * 20 + "never wrapped."
    assert capture_terminal(output.print_stdout, line).startswith("\x1b[1;34mProved")
    assert strip_styles(capture_terminal(output.print_stdout, line)) == line + "\n"
    output.print_stdout(line)
    assert capsys.readouterr().out == line + "\n"
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in capture_terminal(output.print_stdout, line) + capture_terminal(
        output.print_table, ["a"], [[1]]
    )


def test_print_functions_escape_markup_and_control_characters(capture_terminal):
    for text in (
        capture_terminal(output.print_stdout, HOSTILE),
        capture_terminal(output.print_stderr, HOSTILE),
        capture_terminal(output.print_table, [HOSTILE], [[HOSTILE]]),
    ):
        assert r"[red]x[/red] :smile: \x1b[2J\x9b\u202e" in strip_styles(text)
    as_json = capture_terminal(output.print_json, {HOSTILE: 1})
    assert as_json.isascii()
    assert json.loads(as_json) == {HOSTILE: 1}


def test_print_table_right_aligns_numbers(capsys):
    output.print_table(["class", "rows"], [["absent", "1,204"], ["ill", 7]])
    header, _, *rows = capsys.readouterr().out.splitlines()
    assert [header, *rows] == ["class     rows", "absent   1,204", "ill          7"]


def test_show_progress_draws_and_erases_the_status_line(capture_terminal, monkeypatch):
    monkeypatch.setattr(output, "_PROGRESS_DELAY_SECONDS", 0.0)

    def run_slow_task():
        with output.show_progress():
            while "Working for" not in sys.stderr.getvalue():
                time.sleep(0.01)
            output.print_stdout("done")

    assert re.search(r"Working for \d+ s[^\r]*\r\x1b\[Kdone\n", capture_terminal(run_slow_task))


def test_build_app_gives_each_command_an_example_and_a_panel():
    for names, command in iter_commands(get_command(app.build_app())):
        assert f"Example: `conjoin {' '.join(names)}" in command.help
        assert names[0] in app._PANEL_BY_COMMAND


def test_shell_completion_lists_options(conjoin, monkeypatch):
    for name, value in (
        ("_CONJOIN_COMPLETE", "complete_bash"),
        ("COMP_WORDS", "conjoin report --ax"),
        ("COMP_CWORD", "2"),
    ):
        monkeypatch.setenv(name, value)
    assert conjoin().out.split() == ["--axis"]


def test_main_exits_with_141_on_a_broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "conjoin.cli", "show", ROOT / "examples" / "drug.lp"]
    process = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (process.returncode, process.stderr) == (141, "")


@pytest.mark.parametrize(("option", "spelled"), [("--all", r"Gr\xf6\xdfe"), ("--json", r"Gr\u00f6\u00dfe")])
def test_main_escapes_non_ascii_on_an_ascii_terminal(tmp_path, option, spelled):
    model = tmp_path / "size.lp"
    model.write_text('feature("Größe", real). target(t). t(1) :- value("Größe") > 1.', encoding="utf-8")
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "conjoin.cli", "show", model, option]
    assert spelled in subprocess.run(command, env=plain, capture_output=True, check=True).stdout.decode("ascii")
