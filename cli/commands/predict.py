"""conjoin predict"""

from typing import Annotated

from typer import Option

from ..inputs import add_table_options, read_input_batches
from ..options import DataPath, Dictionary, Json, ModelPath, TableOutput
from ..output import print_json, print_stderr
from ..overwriting import reject_overwriting_inputs
lazy from ...formats import load
lazy from ...formats.exporters.predictions import Predictor
lazy from ...formats.summaries import report_unusual_missing_rates
lazy from ...formats.tables import open_table_writer
lazy from ...rules.text.formatting import format_count


@add_table_options
def run_command(
    model: ModelPath,
    data: DataPath,
    output: TableOutput = None,
    probabilities: Annotated[bool, Option(help="Add each class's probability, where the model has them.")] = True,
    rule: Annotated[bool, Option("--rule", help="Add the number of the rule that fired.")] = False,
    prefix: Annotated[str, Option(help="Put this before the names of the new columns.")] = "",
    dictionary: Dictionary = None,
    json: Json = False,
) -> None:
    """Write a table's columns, then the prediction and the probabilities for each row.

    The table is streamed, so it may be larger than memory.

    Example: `conjoin predict heart.json patients.csv -o scored.csv`
    """
    reject_overwriting_inputs(output, model, data)
    loaded_model = load(model)
    predictor = Predictor(loaded_model, probabilities, rule, prefix)
    with open_table_writer(output, ".json" if json else ".csv") as write_batch:
        for batch in read_input_batches(data, loaded_model.features, dictionary):
            write_batch(predictor(batch))
    for name, row_count in predictor.unseen.items():
        rows = format_count(row_count, "row")
        print_stderr(f"{name!r} has a category that the model does not know in {rows}: new, or rare.")
    for name, (value, category) in predictor.misspelled.items():
        print_stderr(
            f"In {name!r}, {value!r} is not {category!r}, because the model's source matches text exactly. "
            "If they are the same, correct the value or recode it in a dictionary."
        )
    if predictor.unpredicted_count:
        print_stderr(f"The model makes no prediction for {format_count(predictor.unpredicted_count, 'row')}.")
    warnings = report_unusual_missing_rates(loaded_model, predictor.missing_counts, predictor.row_count)
    for warning in warnings:
        print_stderr(warning)
    if output is None or str(output) == "-":
        return
    print_stderr(f"Wrote {format_count(predictor.row_count, 'row')} to {output}.")
    if json:
        counts = {"rows": predictor.row_count, "unpredicted": predictor.unpredicted_count, "unseen": predictor.unseen}
        print_json({"output": str(output), **counts, "warnings": warnings})
