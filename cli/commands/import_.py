"""conjoin import"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..inputs import add_table_options, read_input_table
from ..options import DataOption, Dictionary, Json, ModelOutput
from ..output import print_json, print_stderr, print_stdout
from ..overwriting import reject_overwriting_inputs
lazy from ...formats.loading import is_native_file, load, open_estimator
lazy from ...formats.tables.normalization import as_label
lazy from ...learners import surrogates
lazy from ...rules import ConjoinError, Model
lazy from ...rules.common.files import is_standard_output
lazy from ...rules.text.description import format_headline, list_caveats
lazy from ...rules.text.formatting import ConditionFormatter

_FILE_HELP = "XGBoost JSON or UBJ, LightGBM text, PMML, a skops file, a rule file, or with --trusted a pickle."
_DISCLOSURE_WARNING = (
    "An imported model stays exact, so its thresholds and small leaves may reveal single training rows. "
    "Before you send it anywhere, see `conjoin show --disclosure`."
)


@add_table_options
def run_command(
    file: Annotated[Path, Argument(metavar="FILE", help=_FILE_HELP)],
    output: ModelOutput,
    data: DataOption = None,
    target: Annotated[str | None, Option(metavar="COL", help="The name of what it predicts.")] = None,
    threshold: Annotated[float | None, Option(metavar="P", help="Predict --positive from this probability up.")] = None,
    positive: Annotated[str | None, Option(metavar="CLASS", help="By default, the second of two classes.")] = None,
    classes: Annotated[str | None, Option(metavar="A,B,...", help="Names for the classes 0, 1 and so on.")] = None,
    dummies: Annotated[
        list[str] | None, Option(metavar="NAME", help="Take the columns NAME_... as one category. May be repeated.")
    ] = None,
    missing: Annotated[float | None, Option(help="The number that XGBoost was told means missing.")] = None,
    trusted: Annotated[bool, Option("--trusted", help="Open a pickle or joblib file, which runs its code.")] = False,
    surrogate: Annotated[bool, Option("--surrogate", help="Only mimic the model, on the rows of --data.")] = False,
    dictionary: Dictionary = None,
    json: Json = False,
) -> None:
    """Convert another tool's model into one that predicts exactly the same. --data gives its training rows.

    Example: `conjoin import booster.json -o risk.json --data train.csv --target disease --threshold 0.3 --positive 1`
    """
    reject_overwriting_inputs(output, file, data, dictionary)
    has_exact_options = classes or dummies or any(option is not None for option in (threshold, positive, missing))
    if surrogate and (data is None or has_exact_options):
        raise ConjoinError(
            "--surrogate needs --data, and accepts no --threshold, --positive, --classes, --dummies or --missing."
        )
    frame = None if data is None else read_input_table(data, dictionary)
    if surrogate:
        model = surrogates.surrogate(open_estimator(file, trusted), frame, target)
    else:
        labels = None if classes is None else [as_label(name.strip()) for name in classes.split(",")]
        options = {"classes": labels, "dummies": dummies or (), "missing": missing, "dictionary": dictionary}
        model = load(file, frame, target, threshold, positive and as_label(positive), trusted=trusted, **options)
    model.save(output)
    if not is_standard_output(output):
        _print_summary(model, output, json)
    if (data or dictionary) and not surrogate and file.is_file() and is_native_file(file):
        print_stderr(
            f"{file} is Conjoin's own already and declares its features, so --data and --dictionary were not used."
        )
    elif frame is not None and target is not None and target not in frame and not surrogate:
        print_stderr(f"{data} has no column {target!r}, so the model has no statistics for `conjoin integrate`.")
    if any(decision.imported for decision in model.decisions):
        print_stderr(_DISCLOSURE_WARNING)
    print_stderr(f"Wrote {output}.")


def _print_summary(model: Model, output: Path, json: bool) -> None:
    notes = []
    for decision in model.decisions:
        notes += [*list_caveats(decision), *decision.get_description_lines()]
    if not json:
        feature_names = ", ".join(map(ConditionFormatter(model.features).format_name, model.features))
        print_stdout("\n".join([*map(format_headline, model.decisions), *notes, f"Features: {feature_names}."]))
        return
    decisions = [
        {
            "target": decision.target.name,
            "classes": decision.classes,
            "method": decision.method,
            "mimics": decision.mimics,
            "threshold": decision.threshold,
        }
        for decision in model.decisions
    ]
    feature_kinds = {feature.name: feature.kind for feature in model.features}
    print_json({"output": str(output), "decisions": decisions, "features": feature_kinds, "notes": notes})
