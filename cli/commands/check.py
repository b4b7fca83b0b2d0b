"""conjoin check"""

from typing import Annotated

from typer import Context, Option

from ..evidence import Html, write_evidence
from ..options import AllowSurrogate, Json, ModelPath, Timeout
from ..search_options import Given, StringList, exit_if_surrogate, make_features_option, print_finding_and_exit
lazy from ...formats import load
lazy from ...solver import check


def run_command(
    context: Context,
    model: ModelPath,
    increasing: Annotated[
        StringList, make_features_option("--increasing", "The probability never falls as it rises.")
    ] = None,
    decreasing: Annotated[
        StringList, make_features_option("--decreasing", "The probability never rises as it rises.")
    ] = None,
    ignores: Annotated[StringList, make_features_option("--ignores", "The prediction never changes with it.")] = None,
    label: Annotated[
        str | None, Option(metavar="CLASS", help="Whose probability; of two, the second by default.")
    ] = None,
    given: Given = None,
    timeout: Timeout = 60,
    allow_surrogate: AllowSurrogate = False,
    json: Json = False,
    html: Html = None,
) -> None:
    """Prove claims about features for every case, or show two cases that break one. Exits with 1 if one is broken.

    Example: `conjoin check heart.json --increasing age --ignores sex`
    """
    loaded_model = load(model)
    finding = check(
        loaded_model, increasing or (), decreasing or (), ignores or (), label, given=given, timeout=timeout
    )
    write_evidence(context, finding)
    print_finding_and_exit(finding, json, finding.verdict == "found")
    exit_if_surrogate([loaded_model], allow_surrogate)
