"""conjoin diff"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context

from ..evidence import Html, write_evidence
from ..inputs import add_table_options, read_input_table
from ..options import AllowSurrogate, DataOption, Dictionary, Json, Timeout
from ..search_options import Given, exit_if_surrogate, print_finding_and_exit
lazy from ...formats import load
lazy from ...reports.html.queries import format_protected_count
lazy from ...reports.people import resolve_people
lazy from ...rules.text.formatting import format_count
lazy from ...solver import diff

_MAX_LISTED_ROWS = 20


@add_table_options
def run_command(
    context: Context,
    old: Annotated[Path, Argument(metavar="MODEL", help="The first model.")],
    new: Annotated[Path, Argument(metavar="MODEL", help="The second model.")],
    given: Given = None,
    data: DataOption = None,
    dictionary: Dictionary = None,
    timeout: Timeout = 60,
    allow_surrogate: AllowSurrogate = False,
    json: Json = False,
    html: Html = None,
) -> None:
    """Show a region where two models disagree, or prove that they never do. Exits with 1 if they disagree.

    With --data, it also lists the rows in that region, counted from 1.

    Example: `conjoin diff old.json new.json --data patients.csv`
    """
    models = (load(old), load(new))
    finding = diff(*models, given=given, timeout=timeout)
    lines = []
    page_lines = []
    fields = {}
    if data is not None:
        frame = read_input_table(data, dictionary, features=finding.features)
        in_region = finding.rows(frame)
        disagrees = finding.disagreements(frame)
        region_rows = (in_region.nonzero()[0] + 1).tolist()
        differing_rows = (disagrees.nonzero()[0] + 1).tolist()
        fields = {"rows_in_region": region_rows, "rows_that_differ": differing_rows}
        table_size = format_count(len(frame), "row")
        lines.append(f"They disagree on {len(differing_rows):,} of {table_size}{_format_row_list(differing_rows)}")
        if differing_rows and finding.example:
            lines.append(f"Of these, the region holds {len(region_rows):,}{_format_row_list(region_rows)}")
        if html:
            # A page is sent to others, so it has neither row numbers nor exact counts.
            person_codes = resolve_people(frame, finding.features).codes
            page_lines.append(f"They disagree on {format_protected_count(disagrees, person_codes)}.")
    write_evidence(context, finding, lines=page_lines)
    print_finding_and_exit(finding, json, finding.verdict == "found", lines, **fields)
    exit_if_surrogate(models, allow_surrogate)


def _format_row_list(row_numbers: list[int]) -> str:
    """Return the end of a sentence that lists the first of `row_numbers`."""
    if not row_numbers:
        return "."
    listed = ", ".join(map(str, row_numbers[:_MAX_LISTED_ROWS]))
    return f": {listed}, ..." if len(row_numbers) > _MAX_LISTED_ROWS else f": {listed}."
