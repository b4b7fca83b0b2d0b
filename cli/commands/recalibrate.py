"""conjoin recalibrate"""

from typing import Annotated

from typer import Context, Option

from ..evidence import Html, collect_provenance
from ..inputs import add_table_options, read_input_table
from ..options import DataPath, Dictionary, Group, Json, ModelOutput, ModelPath
from ..output import print_json, print_stderr, print_stdout
from ..overwriting import reject_overwriting_inputs
from ..target_column import rename_target, select_labelled_rows
lazy from ...formats import load
lazy from ...learners import recalibrate_model
lazy from ...reports.html import report
lazy from ...rules.text.description import describe_model, list_caveats


@add_table_options
def run_command(
    context: Context,
    model: ModelPath,
    data: DataPath,
    output: ModelOutput,
    target: Annotated[str | None, Option(metavar="COL", help="The true classes, if not the model's target.")] = None,
    slope: Annotated[bool, Option("--slope", help="Also correct risks that are too extreme or too moderate.")] = False,
    group: Group = None,
    dictionary: Dictionary = None,
    html: Html = None,
    json: Json = False,
) -> None:
    """Adjust a model's risks to the rate of the outcome at a new site.

    Example: `conjoin recalibrate heart.json new_site.csv -o local.json`
    """
    reject_overwriting_inputs(output, model, data)
    original = load(model)
    target_feature = rename_target(original.decision.target, target)
    rows = read_input_table(data, dictionary, group, features=[*original.features, target_feature])
    rows = select_labelled_rows(rows, target_feature.name, data)
    labels = rows[target_feature.name]
    recalibrated = recalibrate_model(original, rows, labels, slope=slope, groups=group, dictionary=dictionary)
    recalibrated.save(output)
    if html:
        report({output.stem: recalibrated}, **collect_provenance(context)).save(html)
        print_stderr(f"Wrote {html}.")
    decision = recalibrated.decision
    if json:
        notes = [*list_caveats(decision), *decision.notes]
        print_json({"output": str(output), "target": decision.target.name, "classes": decision.classes, "notes": notes})
    else:
        print_stdout(describe_model(recalibrated))
    print_stderr(f"Wrote {output}.")
