"""The differences between SQL dialects. sqlglot quotes users' names and text, and translates to untested ones."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp
from sqlglot.dialects import Dialects

from ....rules.common.errors import ConjoinError, suggest_name
from ....rules.features import Label
from ....rules.runtime.categories import NUMBER_PATTERN

_NUMBER_REGEX = f"'^{NUMBER_PATTERN}$'".replace("{", "{{").replace("}", "}}")


@dataclass(frozen=True)
class Dialect:
    """The SQL templates of one dialect. Their arguments are {0}, {1} and so on."""

    name: str
    shape: Literal["subqueries", "lateral", "scalars"]
    """How a query names its intermediate results: see layers.py."""
    double: str = "DOUBLE"
    single: str | None = "FLOAT"
    """The float32 type, if there is one."""
    as_text: str = "CAST({0} AS TEXT)"
    """{0} as text that compares byte by byte, whatever the column's collation."""
    trim: str = "trim({0}, {1})"
    """{0} without the characters {1} at either end."""
    translate: str | None = "translate({0}, {1}, {2})"
    """{0} with each character of {1} replaced by its counterpart in {2}."""
    code_point: str = "chr({0})"
    parse_number: str = "TRY_CAST({0} AS DOUBLE)"
    """The number that the text {0} spells, or NULL."""
    literal: str = "{0}"
    infinity: str = "CAST('Infinity' AS DOUBLE)"
    as_number: str = "nanvl(CAST({0} AS DOUBLE), NULL)"
    """{0} as a double, with NULL for NaN."""
    as_flag: str | None = None
    """Replaces `as_number` for a column that may be boolean, if that template rejects booleans."""
    as_code: str = "TRY_CAST({0} AS DOUBLE)"
    """{0} as a double, or NULL for text that is not a number."""
    without_nan: str = "NULLIF({0}, CAST('NaN' AS DOUBLE))"
    as_days: str = "DATE_DIFF('day', DATE '1970-01-01', CAST({0} AS DATE))"
    is_in: str = "{0} IN ({1})"
    as_factor: str = "{0}"
    """{0}, clamped so that multiplying it by a weight raises no error."""
    array_template: str | None = None
    """The numbers {0} as an array of the type {1}, whose indices start at 1."""
    fold: str | None = None
    """{0} plus each of the terms {1}, in order, if the dialect handles that better than a long chain of +."""
    min_function: str = "LEAST"
    max_function: str = "GREATEST"
    max_nesting: int = 30
    """The depth of nested CASE beyond which a tree is laid out to be shallow rather than fast."""

    def format_number(self, number: float) -> str:
        """Return `number` as a double literal, or as NULL if it is NaN."""
        if math.isnan(number):
            return f"CAST(NULL AS {self.double})"
        if math.isinf(number):
            return self.infinity if number > 0 else f"-{self.infinity}"
        # SQLite can misread the shortest spelling by one bit.
        digits = f"{number:.17g}" if self.name == "sqlite" else repr(float(number)).removesuffix(".0")
        return self.literal.format(digits if "e" in digits else f"{digits}e0")

    def format_array(self, numbers: NDArray[np.number]) -> str:
        """Return `numbers` as one string cast to an array, which is planned much faster than separate literals."""
        assert self.array_template
        sql_type = self.double if numbers.dtype.kind == "f" else "BIGINT"
        return self.array_template.format(",".join(map(str, numbers.tolist())).replace("nan", "NULL"), sql_type)

    def format_label(self, label: Label) -> str:
        if isinstance(label, str):
            return self.quote_string(label)
        return self.format_number(label) if isinstance(label, float) else str(label).upper()

    def quote_string(self, text: str) -> str:
        quoted = exp.Literal.string(_reject_nul(text)).sql(self.name)
        # Spark replaces ${name} with a setting even between quotes.
        return quoted.replace("${", r"\u0024{") if self.name == "spark" else quoted

    def quote_characters(self, text: str) -> str:
        """Quote `text` with unprintable characters as code points, which editors and terminals do not alter."""
        if self.name == "duckdb" and self.translate and not text.isprintable():
            # DuckDB folds each chr() and || separately, which would dominate the planning of a small model.
            escaped_bytes = "".join(f"\\x{byte:02X}" for byte in text.encode())
            return f"decode('{escaped_bytes}'::BLOB)"
        parts = []
        for is_printable, run in groupby(text, str.isprintable):
            if is_printable:
                parts.append(self.quote_string("".join(run)))
            else:
                parts += [self.code_point.format(ord(character)) for character in run]
        return " || ".join(parts) or "''"

    def build_lookup(self, key: str, results: Mapping[str, str]) -> str:
        """Return SQL for `results[key]`, or NULL. DuckDB and Spark would evaluate `key` once for each arm of a CASE."""
        if self.name == "duckdb" and self.translate:
            return f"[{', '.join(results.values())}][list_position([{', '.join(results)}], {key})]"
        if self.name == "spark":
            entries = ", ".join(f"{literal}, {result}" for literal, result in results.items())
            return f"try_element_at(map({entries}), {key})"
        arms = " ".join(f"WHEN {literal} THEN {result}" for literal, result in results.items())
        return f"CASE {key} {arms} END"

    def quote_identifier(self, name: str) -> str:
        if not name or (self.name == "spark" and "${" in name):
            raise ConjoinError(f"{name!r} cannot be a name in {self.name}. Rename it.")
        return exp.to_identifier(_reject_nul(name), quoted=True).sql(self.name)


DUCKDB = Dialect(
    "duckdb",
    "subqueries",
    as_text='(CAST({0} AS TEXT) COLLATE "binary")',
    parse_number=f"TRY_CAST(regexp_extract({{0}}, {_NUMBER_REGEX}) AS DOUBLE)",
    # A wide DECIMAL is not rounded to the nearest DOUBLE, but its text is.
    # Parquet's statistics omit NaN, so the optimizer folds isnan(x) and x < 'NaN' to constants. Unlike isinf(x),
    # the comparison with infinity costs nothing where the statistics rule it out.
    as_number="CASE WHEN typeof({0}) LIKE 'DECIMAL%' THEN {0}::TEXT::DOUBLE "
    "WHEN isfinite({0}::DOUBLE) OR abs({0}::DOUBLE) = 'inf' THEN {0}::DOUBLE END",
    is_in="list_contains([{1}], {0})",  # A long IN becomes a join.
    array_template="('[{0}]'::{1}[])",
)
# A column that may be boolean can be cast to a number only through text, which may lose a fraction's last digits.
_POSTGRES_FLAG = (
    "CASE {0}::text WHEN 'true' THEN 1 WHEN 'false' THEN 0 WHEN 'NaN' THEN NULL "
    "ELSE CASE pg_typeof({0}) WHEN 'float4'::regtype THEN {0}::text::float4 ELSE {0}::text::float8 END END"
)
_POSTGRES_NUMERIC_TYPES = ", ".join(
    f"'{name}'::regtype" for name in ("bool", "int2", "int4", "int8", "float4", "float8", "numeric")
)
POSTGRES = Dialect(
    "postgres",
    "lateral",
    double="float8",
    single="float4",
    as_text='(CAST({0} AS text) COLLATE "C")',
    trim="btrim({0}, {1})",
    parse_number=f"CAST(substring({{0}} FROM {_NUMBER_REGEX.replace('^', '^(').replace('$', ')$')}) AS float8)",
    literal="'{0}'::float8",
    infinity="'Infinity'::float8",
    as_number="NULLIF(CAST({0} AS float8), 'NaN')",
    as_flag=_POSTGRES_FLAG,
    # Casting text that is not a number would abort the query.
    as_code=f"CASE WHEN pg_typeof({{0}}) IN ({_POSTGRES_NUMERIC_TYPES}) THEN {_POSTGRES_FLAG} END",
    without_nan="NULLIF({0}, 'NaN'::float8)",
    as_days="CAST({0} AS date) - DATE '1970-01-01'",
    # A product that leaves float64's range would abort the query.
    as_factor="CASE WHEN abs({0}) > 1e280 THEN {0} * 'Infinity' WHEN abs({0}) < 1e-280 THEN 0 ELSE {0} END",
    array_template="('{{{0}}}'::{1}[])",
)
SPARK = Dialect(
    "spark",
    "subqueries",
    as_text="CAST(CAST(CAST({0} AS STRING) AS BINARY) AS STRING)",
    trim="btrim({0}, {1})",
    code_point=r"'\u{0:04x}'",
    parse_number=f"TRY_CAST(regexp_extract({{0}}, {_NUMBER_REGEX}, 0) AS DOUBLE)",
    without_nan="nanvl({0}, NULL)",
    as_days="datediff(CAST({0} AS DATE), DATE '1970-01-01')",
    # Spark would merge the layers of a long sum again, and run out of memory generating Java for it.
    fold="aggregate(array({1}), {0}, (_cj_sum, _cj_term) -> _cj_sum + _cj_term)",
)
# SQLite casts any non-numeric text to 0, and has no NaN.
_SQLITE_NUMBER = "CASE WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS REAL) END"
# SQLite has no translate, and limits the nesting of replace. {3} has CASE arms for replacements of other lengths.
_SQLITE_TRANSLATE = (
    "(WITH RECURSIVE _cj_fold(head, tail, folded) AS (SELECT '', {0}, '' UNION ALL "
    "SELECT substr(tail, 1, 1), substr(tail, 2), folded || CASE head WHEN '' THEN '' {3} "
    "ELSE substr({2} || head, instr({1} || head, head), 1) END FROM _cj_fold WHERE head || tail <> '') "
    "SELECT folded FROM _cj_fold WHERE head || tail = '')"
)
SQLITE = Dialect(
    "sqlite",
    "scalars",
    double="REAL",
    single=None,
    as_text="(CAST({0} AS TEXT) COLLATE BINARY)",
    translate=_SQLITE_TRANSLATE,
    code_point="char({0})",
    parse_number=_SQLITE_NUMBER,
    infinity="9e999",
    as_number=_SQLITE_NUMBER,
    as_code=_SQLITE_NUMBER,
    without_nan="{0}",
    as_days="julianday(substr({0}, 1, 10)) - 2440587.5",
    min_function="min",
    max_function="max",
    max_nesting=8,
)
PORTABLE = replace(
    DUCKDB,
    single=None,
    as_text=Dialect.as_text,
    trim="TRIM({0})",
    translate=None,
    parse_number=Dialect.parse_number,
    infinity="1.7976931348623157e308",
    as_number="CASE WHEN LOWER(CAST(CAST({0} AS DOUBLE) AS TEXT)) <> 'nan' THEN CAST({0} AS DOUBLE) END",
    without_nan="CASE WHEN LOWER(CAST({0} AS TEXT)) <> 'nan' THEN {0} END",
    is_in=Dialect.is_in,
    array_template=None,
    max_nesting=8,
)
"""A portable subset of DuckDB's SQL, for sqlglot to translate."""

TESTED_DIALECTS = {dialect.name: dialect for dialect in (DUCKDB, SQLITE, POSTGRES, SPARK)}
_ALIASES = {"postgresql": "postgres", "sqlite3": "sqlite", "pyspark": "spark"}


def normalize_dialect_name(name: str) -> str:
    """Return sqlglot's name for the dialect `name`. Raise ConjoinError if it is unknown."""
    dialect = _ALIASES.get(name.lower(), name.lower())
    known_names = [*TESTED_DIALECTS, *(member.value for member in Dialects if member.value)]
    if dialect not in known_names:
        raise ConjoinError(f"There is no SQL dialect {name!r}. {suggest_name(name, known_names)}")
    return dialect


def _reject_nul(text: str) -> str:
    if "\0" in text:
        raise ConjoinError(f"{text!r} contains a NUL character, which SQL does not support. Rename it.")
    return text
