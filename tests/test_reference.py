"""The two reference pages list what there is, and nothing else."""

import inspect
import re
from importlib import import_module

import pytest
from typer.main import get_command

from conjoin.cli.app import build_app
from tests.support.environment import ROOT


def iter_commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from iter_commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def get_option_name(parameter):
    return (parameter.secondary_opts if parameter.default is True else parameter.opts)[-1]


def test_each_command_is_listed_with_its_options():
    page = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    shared = set(re.findall(r"^\| `(--[a-z]+)", page, re.MULTILINE))
    listed = {
        name: set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", rest))
        for name, rest in re.findall(r"^conjoin ([a-z ]*[a-z])(.*(?:\n    .*)*)", page, re.MULTILINE)
    }
    actual = {
        name: {get_option_name(parameter) for parameter in command.params} - shared
        for name, command in iter_commands(get_command(build_app()))
    }
    assert listed == {name: {word for word in words if word.startswith("-")} for name, words in actual.items()}


@pytest.mark.parametrize("layer", ["formats", "learners", "solver", "reports"])
def test_each_public_name_is_listed_with_its_arguments(layer):
    page = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    section = page.split(f"## conjoin.{layer}\n")[1].split("\n## ")[0]
    package = import_module(f"conjoin.{layer}")
    assert set(package.__all__) <= set(re.findall(r"`(\w+)", section))
    for name, arguments in re.findall(r"`(\w+)\(([^)]*)\)`", section):
        assert re.findall(r"\w+", arguments) == list(inspect.signature(getattr(package, name)).parameters), name
