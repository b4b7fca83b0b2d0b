"""Build complete queries that select a table's columns and the results of a model or rule file."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import sqlglot
from msgspec.structs import replace

from ....rules import ConjoinError, Feature, as_model
from ....rules.common.errors import suggest_name
from ....rules.ir.instructions import Program
from ....rules.runtime.rows import Rows, as_table
from ..result_columns import ResultColumn, build_result_columns, unify_label_types
from .dialects import PORTABLE, TESTED_DIALECTS, Dialect, normalize_dialect_name
from .inputs import build_switch
from .instructions import InstructionCompiler
from .layers import TABLE_ALIAS, OutputColumn, find_column_names
from .precision import add_float32_views
from .views import is_view
lazy from ....solver.queries.relation import as_relation
lazy from ....solver.queries.row_evaluation import infer_column_features

type TableName = str | Sequence[str]
"""A string is split at its dots, into schema and table. A sequence of identifiers is used as it is."""

_POSTGRES_IDENTIFIER_BYTES = 63
_DIALECTS_WITH_EXCLUDE = (*TESTED_DIALECTS, "bigquery", "clickhouse", "databricks", "redshift", "snowflake")


def to_sql(
    model: object,
    table: TableName,
    dialect: str = "duckdb",
    *,
    probabilities: bool = False,
    rule: bool = False,
    view: TableName | None = None,
    columns: Mapping[str, str] | None = None,
    prefix: str = "",
    models: Mapping[str, object] | None = None,
    data: Rows = None,
) -> str:
    """Return a SELECT of the columns of `table` and `prediction`, or `prediction_TARGET` for each of several targets.

    Args:
        model: A model, or a stratified rule file as `query` accepts it. Then each shown atom is a boolean column.
        dialect: "duckdb", "sqlite", "postgres" or "spark". Any other that sqlglot knows is marked as untested.
        probabilities: Also select `probability_CLASS` for each class.
        rule: Also select `rule`, the number of the rule that fired.
        view: Return a CREATE VIEW statement with this name instead.
        columns: Maps a feature's name to the table's column, where they differ.
        prefix: A prefix for the names of the new columns.
        models: For a rule file: the models, by predicate name.
        data: For a rule file: a sample of the table, which determines the types of columns that no model has.
    """
    dialect = normalize_dialect_name(dialect)
    if isinstance(model, str | PathLike | list):
        if probabilities or rule:
            raise ConjoinError("probabilities and rule are not supported for a rule file. Omit those options.")
        program, results = _compile_rules(model, models, data, prefix, dialect)
    else:
        model = add_float32_views(as_model(model), dialect)
        if probabilities and not any(decision.probabilities for decision in model.decisions):
            raise ConjoinError(f"This model ({model.decisions[0].method}) has no probabilities. Omit that option.")
        program, results = build_result_columns(model, probabilities, rule, prefix)
    return _build_statement(program, results, table, dialect, view, columns or {})


def _compile_rules(
    rules: Any, models: Any, data: Rows, prefix: str, dialect_name: str
) -> tuple[Program, list[ResultColumn]]:
    sample = as_table(np.empty((0, 0)) if data is None else data)
    sample_features = infer_column_features(sample, [key for key in sample.keys if isinstance(key, str)])
    columns = map(_generalize_sample_feature, sample_features.values())
    relation = add_float32_views(as_relation(rules, models, columns, use_views=True), dialect_name)
    results = [
        ResultColumn(prefix + decision.target.name, slots.choice, decision.classes)
        for decision, slots in zip(relation.decisions, relation.program.decision_slots, strict=True)
    ]
    return relation.program, results


def _generalize_sample_feature(feature: Feature) -> Feature:
    """Return `feature` for the full table, which may have missing values, fractions and further categories."""
    kind = "real" if feature.kind == "integer" else feature.kind
    # `query` takes each distinct text in such a column for a category, so no other spelling may match.
    has_text_labels = any(isinstance(label, str) for label in feature.categories)
    return replace(feature, optional=True, kind=kind, exact_spelling=has_text_labels)


def _build_statement(
    program: Program,
    results: Sequence[ResultColumn],
    table: TableName,
    dialect_name: str,
    view: TableName | None,
    columns: Mapping[str, str],
) -> str:
    dialect = TESTED_DIALECTS.get(dialect_name, PORTABLE)
    input_names = _resolve_input_names([feature for feature in program.features if not is_view(feature)], columns)
    _check_input_names(list(input_names.values()), dialect)
    _check_output_names(list(input_names.values()), results, dialect_name)
    sources = {name: f"{TABLE_ALIAS}.{dialect.quote_identifier(column)}" for name, column in input_names.items()}
    compiler = InstructionCompiler(program, [result.slot for result in results], sources, dialect)
    outputs = {dialect.quote_identifier(result.name): _build_output(result, compiler, dialect) for result in results}
    hide_intermediates = dialect_name in _DIALECTS_WITH_EXCLUDE
    statement = compiler.layers.build_select(_quote_table_name(table, dialect), outputs, hide_intermediates)
    if view is not None:
        statement = f"CREATE VIEW {_quote_table_name(view, dialect)} AS\n{statement}"
    if dialect_name in TESTED_DIALECTS:
        return statement
    warning = (
        f"-- UNTESTED: sqlglot translated this for {dialect_name}. Compare it with `conjoin predict` on your data."
    )
    return f"{warning}\n{sqlglot.transpile(statement, 'duckdb', dialect_name)[0]}"


def _resolve_input_names(features: Sequence[Feature], columns: Mapping[str, str]) -> dict[str, str]:
    """Return the table's column for each of `features`, by name. `columns` has those that differ."""
    input_names = {feature.name: columns.get(feature.name, feature.name) for feature in features}
    for name in columns:
        if name not in input_names:
            raise ConjoinError(f"The model has no feature {name!r}. {suggest_name(name, input_names)}")
    return input_names


def _check_input_names(input_names: Sequence[str], dialect: Dialect) -> None:
    """Raise ConjoinError if `dialect` cannot distinguish two of `input_names`."""
    if dialect.name == "postgres":
        return
    names_by_key: dict[str, str] = {}
    for name in input_names:
        earlier_name = names_by_key.setdefault(name.lower(), name)
        if earlier_name != name:
            raise ConjoinError(
                f"The names {name!r} and {earlier_name!r} denote one column in SQL, which ignores case. "
                f"Map one to the table's column, as in --column {name}=other."
            )


def _check_output_names(input_names: Sequence[str], results: Sequence[ResultColumn], dialect_name: str) -> None:
    """Raise ConjoinError if the dialect cannot distinguish one of `results` from another or from an input."""
    inputs = {_normalize_identifier(name, dialect_name): name for name in input_names}
    outputs: dict[str, str] = {}
    for result in results:
        key = _normalize_identifier(result.name, dialect_name)
        if key in inputs:
            raise ConjoinError(
                f"The input column {inputs[key]!r} would shadow the output column {result.name!r}. "
                "Rename the output columns with --prefix new_."
            )
        if key in outputs:
            cause = f"keeps {_POSTGRES_IDENTIFIER_BYTES} bytes" if dialect_name == "postgres" else "ignores the case"
            raise ConjoinError(
                f"The output columns {outputs[key]!r} and {result.name!r} have one name in {dialect_name}, which "
                f"{cause} of a name. Rename those classes, targets or atoms, or omit the probabilities."
            )
        outputs[key] = result.name


def _normalize_identifier(name: str, dialect_name: str) -> str:
    if dialect_name == "postgres":
        return name.encode()[:_POSTGRES_IDENTIFIER_BYTES].decode(errors="ignore")
    return name.lower()


def _build_output(result: ResultColumn, compiler: InstructionCompiler, dialect: Dialect) -> OutputColumn:
    """Return the SQL for `result`, which is NULL in rows with an invalid value."""
    column = compiler.columns[result.slot]
    if result.labels is None:
        expression = column
    elif result.labels == range(1, len(result.labels) + 1):
        expression = f"CASE WHEN {column} < {len(result.labels)} THEN CAST({column} AS INT) + 1 END"
    else:
        expression = build_switch(column, enumerate(map(dialect.format_label, unify_label_types(result.labels))))
    is_valid = compiler.build_validity_condition()
    if is_valid:
        expression = f"CASE WHEN {is_valid} THEN {expression} END"
    return OutputColumn(expression, find_column_names(f"{column} {is_valid}"))


def _quote_table_name(name: TableName, dialect: Dialect) -> str:
    identifiers = name.split(".") if isinstance(name, str) else name
    return ".".join(map(dialect.quote_identifier, identifiers))
