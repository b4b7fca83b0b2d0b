"""conjoin counterfactual"""

from typing import Annotated, Any

from typer import Context, Option

from ..evidence import Html, write_evidence
from ..inputs import add_table_options, read_input_table
from ..options import AllowSurrogate, DataPath, Dictionary, Json, ModelPath, Timeout
from ..search_options import (
    Given,
    add_counterfactual_options,
    exit_if_surrogate,
    parse_counterfactual_options,
    print_finding_and_exit,
    select_row,
)
lazy from ...formats import load
lazy from ...solver import counterfactual


@add_table_options
@add_counterfactual_options
def run_command(
    context: Context,
    model: ModelPath,
    data: DataPath,
    row: Annotated[int, Option("--row", min=1, metavar="N", help="The row to start from, counted from 1.")] = 1,
    given: Given = None,
    dictionary: Dictionary = None,
    timeout: Timeout = 60,
    allow_surrogate: AllowSurrogate = False,
    json: Json = False,
    html: Html = None,
    **options: Any,
) -> None:
    """Find the least change to a row that changes its prediction.

    Example: `conjoin counterfactual heart.json patients.csv --row 3 --freeze sex --increase-only age --count 3`
    """
    loaded_model = load(model)
    frame = read_input_table(data, dictionary, features=loaded_model.features)
    sample = select_row(frame, row)
    arguments = parse_counterfactual_options(loaded_model, options)
    finding = counterfactual(loaded_model, sample, **arguments, given=given, timeout=timeout)
    write_evidence(context, finding, first_row=row)
    print_finding_and_exit(finding, json, row=row)
    exit_if_surrogate([loaded_model], allow_surrogate)
