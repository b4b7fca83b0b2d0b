"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_MODEL_HELP = "A model file, an XGBoost or LightGBM file, PMML, or a rule file."
_DATA_HELP = "CSV, TSV, xlsx, Parquet or ARFF, gzipped or not; - for standard input."

ModelPath = Annotated[Path, Argument(metavar="MODEL", help=_MODEL_HELP)]
ModelPaths = Annotated[list[Path], Argument(metavar="MODEL...", help=_MODEL_HELP)]
DataPath = Annotated[str, Argument(metavar="DATA", help=_DATA_HELP)]
DataOption = Annotated[str | None, Option("--data", metavar="DATA", help=_DATA_HELP)]
ModelOutput = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")]
Dictionary = Annotated[Path | None, Option("--dictionary", metavar="FILE", help="A data dictionary, in TOML.")]
Group = Annotated[
    str | None,
    Option("--group", metavar="COL", help="The column that identifies people. By default, an id column with repeats."),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
AllowSurrogate = Annotated[
    bool, Option("--allow-surrogate", help="The surrogate itself is what you use: exit with 0 instead of 4.")
]
Timeout = Annotated[float, Option("--timeout", min=0, help="Seconds after which the answer is 'unknown'.")]
TableOutput = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write .csv, .tsv, .json or .parquet; .gz compresses.")
]


def make_column_option(help: str, *flags: str) -> Any:
    """Return an option whose value is a column name. `flags` default to the parameter's name."""
    return Option(*flags, metavar="COL", help=help)
