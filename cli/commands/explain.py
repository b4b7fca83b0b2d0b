"""conjoin explain"""

from textwrap import indent
from typing import Annotated, Any

from typer import Context, Exit, Option

from ..evidence import Html, write_evidence
from ..inputs import add_table_options, read_input_table
from ..options import AllowSurrogate, DataPath, Dictionary, Json, ModelPath, Timeout
from ..output import EXIT_UNKNOWN, print_json, print_stdout
from ..search_options import (
    Given,
    add_counterfactual_options,
    exit_if_surrogate,
    parse_counterfactual_options,
    select_row,
)
lazy from ...formats import load
lazy from ...solver import explain


@add_table_options
@add_counterfactual_options
def run_command(
    context: Context,
    model: ModelPath,
    data: DataPath,
    row: Annotated[int | None, Option("--row", min=1, metavar="N", help="Only this row, counted from 1.")] = None,
    widest: Annotated[bool, Option("--widest", help="Take longer to push a reason's bounds further out.")] = False,
    given: Given = None,
    dictionary: Dictionary = None,
    timeout: Timeout = 60,
    allow_surrogate: AllowSurrogate = False,
    json: Json = False,
    html: Html = None,
    **options: Any,
) -> None:
    """Say why each row gets its prediction, and the least change that would alter it.

    The timeout holds for each row's reason and for each row's change.

    Example: `conjoin explain heart.json patients.csv --row 3 --freeze age --freeze sex`
    """
    loaded_model = load(model)
    frame = read_input_table(data, dictionary, features=loaded_model.features)
    arguments = parse_counterfactual_options(loaded_model, options)
    if row:
        frame = select_row(frame, row)
    explanations = explain(loaded_model, frame, **arguments, widest=widest, given=given, timeout=timeout)
    first_row = row or 1
    write_evidence(context, explanations, first_row=first_row)
    remarks = list(dict.fromkeys(remark for explanation in explanations for remark in explanation.remarks))
    if json:
        rows = [{"row": number} | explanation.as_dict() for number, explanation in enumerate(explanations, first_row)]
        print_json({"rows": rows, "remarks": remarks})
    else:
        for number, explanation in enumerate(explanations, first_row):
            headline, *details = explanation.sentences()
            print_stdout("\n".join([f"Row {number}: {headline}", *(indent(line, "  ") for line in details), ""]))
        print_stdout("\n".join(remarks))
    if any(explanation.counterfactual.verdict == "unknown" for explanation in explanations):
        raise Exit(EXIT_UNKNOWN)
    exit_if_surrogate([loaded_model], allow_surrogate)
