"""conjoin evaluate"""

from os.path import realpath
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..inputs import add_table_options, read_input_table
from ..naming import assign_path_names, load_named_models
from ..options import Dictionary, Group, Json
from ..output import print_json, print_stdout
from ..target_column import rename_target
lazy from ...reports import disclosure_report, evaluation
lazy from ...rules import ConjoinError, Feature, Model


@add_table_options
def run_command(
    files: Annotated[list[str], Argument(metavar="MODEL... DATA", help="One or more models, and then a table.")],
    target: Annotated[str | None, Option(metavar="COL", help="The true classes, if not the models' target.")] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class to detect; else the second of two.")
    ] = None,
    training: Annotated[str | None, Option(metavar="DATA", help="Count the rows that this table has too.")] = None,
    drop_shared: Annotated[bool, Option("--drop-shared", help="Leave those rows out.")] = False,
    combine: Annotated[bool, Option("--combine", help="The files are sites' --json results: combine them.")] = False,
    risk_threshold: Annotated[
        list[float] | None, Option(metavar="RISK", help="A risk at which to show net benefit. May be repeated.")
    ] = None,
    group: Group = None,
    disclosure: Annotated[bool, Option("--disclosure", help="Show all that --json would reveal.")] = False,
    dictionary: Dictionary = None,
    json: Json = False,
) -> None:
    """Accuracy, predictive values, AUC, log loss, calibration and net benefit, with intervals and paired differences.

    The text has exact figures. --json is made to be sent, so it withholds whatever rests on fewer than 5 people.

    Example: `conjoin evaluate heart.json cleveland.json new_patients.csv`
    """
    if combine:
        if target or positive or training or group or risk_threshold:
            raise ConjoinError(
                "--combine accepts finished results. Pass --target, --positive, --training, --risk-threshold or "
                "--group at each site."
            )
        if len(set(map(realpath, files))) < len(files):
            raise ConjoinError("A file repeats an earlier one. Pass each site's file once.")
        paths = assign_path_names([Path(file) for file in files])
        result = evaluation.combine({name: evaluation.read_evaluation(path) for name, path in paths.items()})
    elif len(files) < 2:
        raise ConjoinError("Expected at least one model and then a table: conjoin evaluate MODEL... DATA")
    else:
        *model_files, data = files
        models = load_named_models([Path(file) for file in model_files])
        features = [feature for model in models.values() for feature in model.features]
        targets = [_select_target(model, target) for model in models.values()]
        rows = read_input_table(data, dictionary, group, features=[*features, *targets])
        training_rows = None if training is None else read_input_table(training, dictionary, features=features)
        result = evaluation.evaluate(
            models,
            rows,
            target,
            positive=positive,
            training=training_rows,
            drop_shared=drop_shared,
            groups=group,
            risk_thresholds=risk_threshold or None,
        )
    if disclosure:
        contents = disclosure_report.disclosure(result)
        if json:
            print_json(contents._asdict())
        else:
            print_stdout(str(contents))
    elif json:
        print_json(evaluation.protect_evaluation(result))
    else:
        print_stdout(str(result))


def _select_target(model: Model, column: str | None) -> Feature:
    """Return the feature to parse the true classes as. If `model` has several targets, `column` selects one."""
    if column and len(model.targets) > 1:
        model = model.only(column)
    return rename_target(model.decisions[0].target, column)
