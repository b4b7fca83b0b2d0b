"""The option --html: a command's result as a page, with the command line and its input files."""

import shlex
from collections.abc import Iterator
from os.path import realpath
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Context, Option

from .output import print_stderr
lazy from ..reports.html import evidence
lazy from ..rules import ConjoinError

_FILE_METAVARS = ("MODEL", "DATA", "RULES", "FILE")
_OUTPUT_PARAMETERS = ("html", "output", "json")


def validate_page_path(path: Path | None) -> Path | None:
    """Check `path` before the work starts. Requiring .html keeps a typo from overwriting a model or a table."""
    if path is None:
        return None
    if path.suffix.lower() not in (".html", ".htm"):
        raise BadParameter(f"{path.name!r} must end in .html.")
    if not path.parent.is_dir():
        raise BadParameter(f"there is no directory {str(path.parent)!r}. Create it first.")
    return path


Html = Annotated[
    Path | None,
    Option(
        "--html",
        metavar="FILE",
        callback=validate_page_path,
        help="Also write the answer as a page, to keep as evidence.",
    ),
]


def write_evidence(context: Context, result: object, **options: Any) -> None:
    """Write the page for `result` if `context` has --html. `options` are passed to `reports.evidence`."""
    page_path = context.params["html"]
    if not page_path:
        return
    provenance = collect_provenance(context)
    output = context.params.get("output")
    if output and realpath(output) in map(realpath, provenance["files"]):
        raise ConjoinError(
            f"{page_path} was not written: {output} is both an input and the output, so the page could not record "
            "the input's hash. Pass another path to --output."
        )
    evidence(result, **provenance, **options).save(page_path)
    print_stderr(f"Wrote {page_path}.")


def collect_provenance(context: Context) -> dict[str, Any]:
    """Return the command line of `context` and its input files. The command omits directories, as a page is sent."""
    words = context.command_path.split()
    files = []
    rule_files = []
    for parameter, value in _iter_provided_parameters(context):
        metavar = parameter.metavar or ""
        if any(kind in metavar for kind in _FILE_METAVARS):
            name_prefix, file = _split_name_prefix(value)
            path = Path(file)
            files.append(file)
            if ("RULES" in metavar or path.suffix.lower() == ".lp") and path.is_file():
                rule_files.append(path)
            value = name_prefix + path.name
        if parameter.param_type_name == "option":
            words.append(parameter.opts[0])
        if value is not True:
            words.append(str(value))
    return {"command": shlex.join(words), "files": files, "rules": rule_files}


def _split_name_prefix(argument: str | Path) -> tuple[str, str | Path]:
    """Split `argument` into "NAME=" and a file. The prefix is empty if there is none, or `argument` is a file."""
    name, separator, file = str(argument).partition("=")
    if not separator or Path(argument).exists():
        return "", argument
    return name + separator, file


def _iter_provided_parameters(context: Context) -> Iterator[tuple[Any, Any]]:
    """Yield each input parameter of `context` that differs from its default, once for each of its values."""
    for parameter in context.command.params:
        value = context.params.get(parameter.name or "")
        if parameter.name in _OUTPUT_PARAMETERS or value is None or value == parameter.default:
            continue
        for item in value if isinstance(value, list | tuple) else [value]:
            yield parameter, item
