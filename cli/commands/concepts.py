"""conjoin concepts"""

from pathlib import Path
from typing import Annotated, Any
lazy from collections import Counter

from typer import Argument, Option, Typer

from ..inputs import add_table_options, read_input_batches, read_input_table
from ..options import DataPath, Dictionary, Json, ModelOutput, TableOutput, make_column_option
from ..output import print_json, print_stderr, print_stdout
from ..overwriting import reject_overwriting_inputs
from ..target_column import validate_target_role
lazy from ...formats.tables import open_table_writer, read_dictionary
lazy from ...learners.concepts import ConceptHierarchy
lazy from ...learners.concepts.tables import (
    append_imputations,
    append_predictions,
    get_required_features,
)
lazy from ...rules import ConjoinError
lazy from ...rules.text.formatting import format_count
lazy from ..hierarchy_updates import ColumnOptions, add_table, lock_hierarchy

app = Typer(help="Group cases into concepts as they come, and predict any column from the rest.", no_args_is_help=True)


Hierarchy = Annotated[Path, Argument(metavar="HIERARCHY", help="A file from `conjoin concepts build`.")]
PredictedColumn = Annotated[
    str | None, make_column_option("The column to predict. By default, the hierarchy's target.", "--target")
]
Drop = Annotated[list[str] | None, make_column_option("Never learn from a column. May be repeated.")]
Categorical = Annotated[list[str] | None, make_column_option("Take a new column's numbers as codes. May be repeated.")]
MultiValued = Annotated[
    list[str] | None, make_column_option("A new column that lists several values in a cell. May be repeated.")
]
Separator = Annotated[str, Option(metavar="TEXT", help="What stands between the values in such a cell.")]


@app.command("build")
@add_table_options
def build_hierarchy(
    data: DataPath,
    output: Annotated[Path, Option("--output", "-o", metavar="HIERARCHY", help="The file to write_batch.")],
    target: Annotated[str | None, make_column_option("Labels, which may be missing. Clustering ignores them.")] = None,
    id_column: Annotated[
        str | None, make_column_option("The column that names each case, for `forget`.", "--id")
    ] = None,
    drop: Drop = None,
    categorical: Categorical = None,
    several: MultiValued = None,
    separator: Separator = ";",
    replace: Annotated[bool, Option("--replace", help="Start afresh if the file exists.")] = False,
    dictionary: Dictionary = None,
    json: Json = False,
) -> None:
    """Start a hierarchy from a table. Its file holds every case, so guard it as you guard the data.

    Example: `conjoin concepts build cleveland.csv --target disease -o clinic.concepts.json`
    """
    reject_overwriting_inputs(output, data)
    validate_target_role(target, "id", id_column, drop)
    get_canonical_name = read_dictionary(dictionary).get_canonical_name
    hierarchy = ConceptHierarchy(target and get_canonical_name(target), id_column and get_canonical_name(id_column))
    with lock_hierarchy(output, must_exist=False):
        if output.exists() and not replace:
            raise ConjoinError(
                f"{output} exists, and what it holds would be lost. Choose another name, add to a hierarchy with "
                "`conjoin concepts update`, or start it afresh with --replace."
            )
        options = ColumnOptions(drop or [], categorical or [], several or [], separator)
        add_table(hierarchy, data, dictionary, options, output, json)
    print_stderr("It holds every case. Guard it as you guard the data, and share `conjoin concepts rules` instead.")


@app.command("update")
@add_table_options
def update_hierarchy(
    hierarchy: Hierarchy,
    data: DataPath,
    drop: Drop = None,
    categorical: Categorical = None,
    several: MultiValued = None,
    separator: Separator = ";",
    dictionary: Dictionary = None,
    json: Json = False,
) -> None:
    """Add a table's cases to a hierarchy. It may bring new columns, values and classes.

    Example: `conjoin concepts update clinic.concepts.json budapest.csv`
    """
    with lock_hierarchy(hierarchy):
        options = ColumnOptions(drop or [], categorical or [], several or [], separator)
        add_table(_load_hierarchy(hierarchy), data, dictionary, options, hierarchy, json)


@app.command("forget")
def forget_cases(
    hierarchy: Hierarchy,
    ids: Annotated[list[str], Argument(metavar="ID...", help="Ids or, without --id, numbers in order of arrival.")],
    json: Json = False,
) -> None:
    """Remove cases from a hierarchy, and every value that only they had.

    Example: `conjoin concepts forget clinic.concepts.json 17 204`
    """
    with lock_hierarchy(hierarchy):
        loaded = _load_hierarchy(hierarchy)
        old_size = len(loaded)
        loaded.forget(ids).save(hierarchy)
    forgotten_count = old_size - len(loaded)
    if json:
        print_json({"output": str(hierarchy), "forgotten": forgotten_count, "cases": len(loaded)})
    else:
        print_stdout(f"Forgot {format_count(forgotten_count, 'case')}. {hierarchy} now holds {len(loaded):,}.")


@app.command("show")
def show_concepts(
    hierarchy: Hierarchy,
    depth: Annotated[int, Option(min=0, help="The number of levels below the top.")] = 2,
    smallest: Annotated[int, Option(min=1, help="Leave out concepts with fewer cases.")] = 5,
    json: Json = False,
) -> None:
    """Describe each concept by its size, its cohesiveness and its most telling values.

    Example: `conjoin concepts show clinic.concepts.json --depth 1`
    """
    loaded = _load_hierarchy(hierarchy)
    if json:
        summary = {"cases": len(loaded), "depth": loaded.depth, "target": loaded.target}
        print_json(summary | {"concepts": loaded.concepts(depth, smallest) if len(loaded) else []})
    else:
        print_stdout(loaded.describe(depth, smallest))


@app.command("predict")
@add_table_options
def predict_column(
    hierarchy: Hierarchy,
    data: DataPath,
    target: PredictedColumn = None,
    output: TableOutput = None,
    level: Annotated[int, Option(min=0, help="The level of the concept that is named for each row.")] = 1,
    prefix: Annotated[str, Option(help="Put this before the names of the new columns.")] = "",
    dictionary: Dictionary = None,
    json: Json = False,
) -> None:
    """Write a table's columns, then each row's prediction, its confidence, its concept and how unusual it is.

    Example: `conjoin concepts predict clinic.concepts.json zurich.csv --target chol -o predicted.csv`
    """
    loaded = _load_hierarchy(hierarchy, output, data)
    with open_table_writer(output, ".json" if json else ".csv") as write_batch:
        for batch in read_input_batches(data, get_required_features(loaded, target), dictionary):
            write_batch(append_predictions(loaded, batch, target, level, prefix))
    _report_output(output, json, {})


@app.command("explain")
@add_table_options
def explain_row(
    hierarchy: Hierarchy,
    data: DataPath,
    row: Annotated[int, Option(min=1, help="Which row of data, counted from 1.")] = 1,
    target: PredictedColumn = None,
    dictionary: Dictionary = None,
    json: Json = False,
) -> None:
    """Say which concepts a case belongs to, what it shares with them and what sets it apart.

    Example: `conjoin concepts explain clinic.concepts.json zurich.csv --row 3`
    """
    loaded = _load_hierarchy(hierarchy)
    features = get_required_features(loaded, target)
    frame = read_input_table(data, dictionary, features=features)[[feature.name for feature in features]]
    if row > len(frame):
        raise ConjoinError(
            f"{data} has {format_count(len(frame), 'row')}, so there is no row {row}. Choose an earlier one."
        )
    explanation = loaded.explain(frame.iloc[[row - 1]], target)
    if json:
        print_json(explanation)
    else:
        print_stdout(str(explanation))


@app.command("impute")
@add_table_options
def impute_missing_values(
    hierarchy: Hierarchy,
    data: DataPath,
    output: TableOutput = None,
    min_confidence: Annotated[float, Option(min=0, max=1, help="Fill in only values with this confidence.")] = 0.0,
    dictionary: Dictionary = None,
    json: Json = False,
) -> None:
    """Write a table with missing values filled in, and a last column that says which. The target is unchanged.

    Example: `conjoin concepts impute clinic.concepts.json budapest.csv -o filled.csv`
    """
    loaded = _load_hierarchy(hierarchy, output, data)
    counts = Counter[str]()
    with open_table_writer(output, ".json" if json else ".csv") as write_batch:
        for batch in read_input_batches(data, get_required_features(loaded, None), dictionary):
            write_batch(append_imputations(loaded, batch, min_confidence, counts))
    filled = ", ".join(f"{count:,} of {name}" for name, count in counts.items() if count)
    print_stderr(f"Filled in: {filled or 'nothing'}.")
    _report_output(output, json, {"filled": dict(counts)})


@app.command("rules")
def export_rules(hierarchy: Hierarchy, output: ModelOutput, target: PredictedColumn = None, json: Json = False) -> None:
    """Write rules that mimic the hierarchy's predictions of one column. They hold no case, so they can be shared.

    Example: `conjoin concepts rules clinic.concepts.json -o clinic.json`
    """
    model = _load_hierarchy(hierarchy, output).model(target)
    model.save(output)
    if not json:
        print_stdout(str(model))
    _report_output(output, json, {"size": model.size._asdict(), "mimics": model.decision.mimics})


def _load_hierarchy(path: Path, output: Path | None = None, data: str | None = None) -> ConceptHierarchy:
    """Load the hierarchy at `path`, after checking that `output` is neither that file nor `data`."""
    reject_overwriting_inputs(output, path, data)
    return ConceptHierarchy.load(path)


def _report_output(output: Path | None, json: bool, fields: dict[str, Any]) -> None:
    """Confirm that the file `output` was written, with extra `fields` if `json` is set."""
    if not output or str(output) == "-":
        return
    if json:
        print_json({"output": str(output)} | fields)
    else:
        print_stderr(f"Wrote {output}.")
