"""conjoin exceptions"""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from ..evidence import Html, write_evidence
from ..inputs import add_table_options, read_input_table
from ..options import DataPath, Dictionary, Group, Json, ModelPath
from ..output import print_json, print_stderr, print_stdout
from ..overwriting import reject_overwriting_inputs
from ..target_column import rename_target
lazy from ...formats import load
lazy from ...learners import find_exceptions
lazy from ...rules import ConjoinError


@add_table_options
def run_command(
    context: Context,
    model: ModelPath,
    data: DataPath,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Write the model with its exceptions added.")
    ] = None,
    target: Annotated[str | None, Option(metavar="COL", help="The true classes, if not the model's target.")] = None,
    hold_out: Annotated[
        float | None, Option(metavar="SHARE", help="Keep this share of the rows from the search, for fair figures.")
    ] = None,
    test: Annotated[str | None, Option(metavar="DATA", help="Take the figures from this table instead.")] = None,
    also: Annotated[list[str] | None, Option(metavar="COL", help="Search a column that the model lacks.")] = None,
    significance: Annotated[float, Option(help="The maximum p-value of an exception.")] = 0.05,
    preset: Annotated[str | None, Option(metavar="paper", help="The settings of Prati, Monard and Carvalho.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="Draws the folds and the held-out rows.")] = 0,
    group: Group = None,
    dictionary: Dictionary = None,
    html: Html = None,
    json: Json = False,
) -> None:
    """Find where a model fails, as exceptions to its general rules, and repair it.

    Example: `conjoin exceptions heart.json new_site.csv -o repaired.json`
    """
    if test is not None and hold_out is not None:
        raise ConjoinError("--test and --hold-out both select the rows for the figures. Pass only one of them.")
    reject_overwriting_inputs(output, model, data, test)
    loaded_model = load(model)
    if len(loaded_model.targets) > 1:
        if target is None:
            names = ", ".join(loaded_model.targets)
            raise ConjoinError(f"{model} predicts several targets ({names}). Pick one with --target.")
        loaded_model = loaded_model.only(target)
    target_feature = rename_target(loaded_model.decision.target, target)

    def read_labelled_table(path: str) -> tuple[object, object]:
        rows = read_input_table(path, dictionary, group, features=[*loaded_model.features, target_feature])
        return rows, rows[target_feature.name]

    findings = find_exceptions(
        loaded_model,
        *read_labelled_table(data),
        held_out=hold_out if test is None else read_labelled_table(test),
        also=also or (),
        significance=significance,
        preset=preset,
        dictionary=dictionary,
        groups=group,
        random_state=seed,
    )
    if output:
        findings.model.save(output)
    write_evidence(context, findings)
    if json:
        print_json(findings.as_dict())
    else:
        print_stdout(str(findings))
    if output:
        print_stderr(f"Wrote {output}." if findings else f"Wrote {output}, which predicts as before.")
