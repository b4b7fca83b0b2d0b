"""conjoin export"""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from ..inputs import add_table_options, read_input_batches
from ..options import Dictionary, Json, ModelPath
from ..output import print_json, print_stdout
from ..overwriting import reject_overwriting_inputs
lazy from ... import formats
lazy from ...formats import load
lazy from ...formats.tables import write_table
lazy from ...rules.common.files import open_atomic_writer
lazy from ...solver.language.rule_model import is_model_source
lazy from ..query_inputs import collect_identifiers, load_sources_and_models

ExportFormat = StrEnum("ExportFormat", ["asp", "sql", "rules", "table"])


def _make_sql_option(*names: str, help: str, metavar: str | None = None) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel="SQL")


@add_table_options
def run_command(
    model: ModelPath,
    to: Annotated[ExportFormat, Option(help="Facts for clingo, a query, a rule file to edit, or a row for each rule.")],
    models: Annotated[
        list[str] | None, Argument(metavar="[NAME=]MODEL...", help="If the first file is a question: its models.")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="The file to write.")] = None,
    dialect: Annotated[
        str, _make_sql_option(help="duckdb, sqlite, postgres or spark. Others are untested.")
    ] = "duckdb",
    table: Annotated[str, _make_sql_option(help="The table that holds the cases.")] = "cases",
    view: Annotated[str | None, _make_sql_option(help="Create a view of this name.")] = None,
    probabilities: Annotated[bool, _make_sql_option("--probabilities", help="Add each class's probability.")] = False,
    rule: Annotated[bool, _make_sql_option("--rule", help="Add the number of the rule that fired.")] = False,
    column: Annotated[
        list[str] | None, _make_sql_option(help="The table's own name for a feature.", metavar="FEATURE=NAME")
    ] = None,
    prefix: Annotated[str, _make_sql_option(help="Put this before the names of the new columns.")] = "",
    data: Annotated[
        str | None, _make_sql_option("--data", help="A sample that types a question's other columns.", metavar="DATA")
    ] = None,
    dictionary: Dictionary = None,
    json: Json = False,
) -> None:
    """Write a model in a form that runs, or reads, without Conjoin.

    Example: `conjoin export heart.json --to sql --dialect postgres --table patients`

    A rule file that asks a question becomes SQL too: `conjoin export harm.lp heart.json --to sql --view harmed`
    """
    reject_overwriting_inputs(output, model, data, *(models or ()))
    if to == "table":
        write_table(formats.to_table(_load_single_model(model, models)), output, ".json" if json else ".csv")
    elif to == "sql":
        inputs = _load_query_inputs(model, models or [], data, dictionary)
        inputs = inputs or {"model": _load_single_model(model, models)}
        options = {"probabilities": probabilities, "rule": rule, "view": view, "prefix": prefix}
        sql = formats.to_sql(**inputs, table=table, dialect=dialect, columns=_parse_columns(column or []), **options)
        _write_text(sql + "\n", output, json)
    elif to == "asp":
        _write_text(formats.to_asp(_load_single_model(model, models)), output, json)
    else:
        _write_text(formats.to_rules(_load_single_model(model, models)), output, json)


def _load_single_model(path: Path, extra_arguments: list[str] | None) -> Any:
    if extra_arguments:
        raise BadParameter("only a rule file that asks a question, exported to SQL, takes further models")
    return load(path)


def _load_query_inputs(path: Path, arguments: list[str], data: str | None, dictionary: Any) -> dict[str, Any] | None:
    """Return the arguments of `to_sql` if `path` is a rule file with a query, and None if it is a model."""
    if path.suffix.lower() != ".lp":
        return None
    sources, models = load_sources_and_models(path, arguments)
    if is_model_source(sources[0]) and not arguments:
        return None
    sample = None
    if data:
        sample = next(read_input_batches(data, [], dictionary, also=collect_identifiers(sources))).frame
    return {"model": sources, "models": models, "data": sample}


def _parse_columns(assignments: list[str]) -> dict[str, str]:
    if not all("=" in assignment for assignment in assignments):
        raise BadParameter("write FEATURE=NAME, as in chol=cholesterol", param_hint="--column")
    return dict(assignment.split("=", 1) for assignment in assignments)


def _write_text(text: str, output: Path | None, json: bool) -> None:
    """Write `text` to `output` or else to standard output. Only a terminal gets control characters escaped."""
    if output:
        with open_atomic_writer(output) as stream:
            stream.write(text.encode())
    if json:
        print_json({"text": text})
    elif not output and sys.stdout.isatty():
        print_stdout(text.rstrip("\n"))
    elif not output:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
