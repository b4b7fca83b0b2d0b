"""conjoin demo"""

from pathlib import Path
from typing import Annotated
lazy from tempfile import mkdtemp

from typer import Option

from ..options import Json
from ..output import print_json, print_stderr
lazy from ...rules import ConjoinError
lazy from ..demo import Demo


def run_command(
    output_directory: Annotated[
        Path | None, Option("--folder", metavar="DIR", help="A new or empty directory. By default a temporary one.")
    ] = None,
    json: Json = False,
) -> None:
    """Run the main job on real heart patients: learn at three hospitals, integrate, join and ask.

    Example: `conjoin demo --folder heart-demo`
    """
    print_stderr("Loading the libraries. The first time, this takes a little while.")
    output_directory = output_directory or Path(mkdtemp(prefix="conjoin-demo-"))
    output_directory.mkdir(parents=True, exist_ok=True)
    if any(output_directory.iterdir()):
        raise ConjoinError(
            f"{output_directory} is not empty, and the demo would overwrite its files. Pass another --folder."
        )
    summary = Demo(output_directory, quiet=json).run_steps()
    if json:
        print_json(summary)
