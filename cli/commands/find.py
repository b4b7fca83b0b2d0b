"""conjoin find"""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Context, Option

from ..evidence import Html, write_evidence
from ..options import AllowSurrogate, Json, ModelPath, Timeout
from ..search_options import Given, Within, exit_if_surrogate, parse_ranges, print_finding_and_exit
lazy from ...formats import load
lazy from ...solver import find

Expected = StrEnum("Expected", ["found", "none"])


def run_command(
    context: Context,
    model: ModelPath,
    label: Annotated[str, Argument(metavar="CLASS", help="The prediction to look for.")],
    within: Within = None,
    given: Given = None,
    expect: Annotated[Expected | None, Option(help="Exit with 1 if the verdict is the other one.")] = None,
    timeout: Timeout = 60,
    allow_surrogate: AllowSurrogate = False,
    json: Json = False,
    html: Html = None,
) -> None:
    """Find a case with a given prediction, or prove that there is none.

    Example: `conjoin find heart.json 1 --within age=..40 --within chol=100..200 --expect none`
    """
    loaded_model = load(model)
    finding = find(loaded_model, label, parse_ranges(loaded_model, within), given=given, timeout=timeout)
    write_evidence(context, finding)
    print_finding_and_exit(finding, json, failed=expect is not None and finding.verdict != expect)
    exit_if_surrogate([loaded_model], allow_surrogate)
