"""The check that no command overwrites one of its own inputs."""

from os.path import realpath
from pathlib import Path

lazy from ..rules import ConjoinError


def reject_overwriting_inputs(output: Path | None, *inputs: str | Path | None) -> None:
    """Raise `ConjoinError` if `output` resolves to the same file as one of `inputs`."""
    if output and realpath(output) in [realpath(path) for path in inputs if path]:
        raise ConjoinError(f"{output} is also an input, and would be lost. Choose another output path.")
