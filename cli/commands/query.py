"""conjoin query"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

from ..evidence import Html, write_evidence
from ..inputs import add_table_options
from ..options import AllowSurrogate, DataOption, Dictionary, Group, Json, Timeout
from ..output import EXIT_COUNTEREXAMPLE, EXIT_UNKNOWN, print_json, print_stdout
from ..search_options import exit_if_surrogate
lazy from ...formats import read_table
lazy from ...reports.answers import format_answers
lazy from ...rules import ConjoinError
lazy from ...solver.queries.query import Answers
lazy from ..query_inputs import load_sources_and_models, scan_table

_FILES_HELP = "The models, as FILE or NAME=FILE. A further rule file that declares no target shares its definitions."


@add_table_options
def run_command(
    context: Context,
    rules: Annotated[Path, Argument(metavar="RULES.lp", help="The questions.")],
    files: Annotated[list[str] | None, Argument(metavar="[NAME=]MODEL...", help=_FILES_HELP)] = None,
    regions: Annotated[bool, Option("--regions", help="Show where each atom holds, as rules.")] = False,
    limit: Annotated[int, Option(min=1, help="How many regions, and how many rows, to list for each atom.")] = 10,
    skip: Annotated[int, Option(min=0, help="How many regions to skip.")] = 0,
    data: DataOption = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="With --data: write the table with a column an atom.")
    ] = None,
    why: Annotated[
        str | None, Option(metavar="ATOM", help="Derive this atom, for --row or else for its example.")
    ] = None,
    row: Annotated[int | None, Option(min=1, help="With --why: which row of the data, counting from 1.")] = None,
    rewritten: Annotated[bool, Option("--rewritten", help="Only print the program as clingo gets it.")] = False,
    group: Group = None,
    dictionary: Dictionary = None,
    timeout: Timeout = 60,
    allow_surrogate: AllowSurrogate = False,
    html: Html = None,
    json: Json = False,
) -> None:
    """Answer a rule file: for each atom always, sometimes or never, with cases that show it.

    The exit status is 1 if an `expect(...)` in the file is not met, and 3 if an answer is unknown.

    Example: `conjoin query harm.lp drug.json status.json --regions`
    """
    if (output or row) and not data:
        raise ConjoinError(f"{'--output' if output else '--row'} is about a table. Pass one with --data.")
    if group and not (data and html):
        raise ConjoinError("--group sets how a page counts the people of a table, so it needs --data and --html.")
    if bool(row) != bool(why and data):
        raise ConjoinError("To derive an atom for a row of the data, pass --data, --why and --row together.")
    if html and rewritten:
        raise ConjoinError("--rewritten answers nothing, so there is no page to write. Omit it or --html.")
    sources, models = load_sources_and_models(rules, files or [])
    tally = None
    selected_row = None
    if data:
        # A page counts people, and finding them takes a second pass over the table, which a pipe does not allow.
        counts_people = bool(html) and not why and Path(data).is_file()
        features = [feature for model in models.values() for feature in model.features]
        table = read_table(data, dictionary, features, [group] if group else []) if counts_people else None
        answers, tally, selected_row = scan_table(
            sources,
            models,
            data,
            dictionary,
            timeout=timeout,
            output=output,
            row_number=row,
            limit=limit,
            keep_masks=counts_people,
        )
        answers.data = table
    else:
        answers = Answers(sources, models, (), timeout)
    if rewritten:
        _print_result({"program": answers.program}, answers.program, json)
        return
    if not answers:
        raise ConjoinError(f"{rules}: the rules show no atom, so nothing was asked. Define one, or check #show.")
    if why:
        derivation = answers[why].why(selected_row)
        write_evidence(context, derivation)
        _print_result(derivation.as_dict(), str(derivation), json)
    else:
        record = answers.as_dict(tally, slice(skip, skip + limit) if regions else None)
        write_evidence(context, answers, record=record, groups=group)
        _print_result(record, format_answers(record, answers.wording), json)
        _exit_unless_passed(list(record["answers"].values()))
    exit_if_surrogate(models.values(), allow_surrogate)


def _print_result(record: object, text: str, json: bool) -> None:
    if json:
        print_json(record)
    else:
        print_stdout(text)


def _exit_unless_passed(answers: list[dict[str, Any]]) -> None:
    """Exit if one of the serialized `answers` fails its expectation, or has an unknown verdict or region list."""
    if any(answer["as_expected"] is False for answer in answers):
        raise Exit(EXIT_COUNTEREXAMPLE)
    if any(answer["verdict"] == "unknown" or answer.get("more_regions", False) is None for answer in answers):
        raise Exit(EXIT_UNKNOWN)
