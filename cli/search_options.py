"""The options and exit statuses that the solver's commands share."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option
lazy from pandas import DataFrame

from .output import EXIT_COUNTEREXAMPLE, EXIT_SURROGATE, EXIT_UNKNOWN, print_json, print_stderr, print_stdout
lazy from ..rules import ConjoinError, Model
lazy from ..rules.text.formatting import format_count
lazy from ..solver.queries.find import Finding

Norm = StrEnum("Norm", ["l1", "linf", "l0"])
StringList = list[str] | None


def make_features_option(flag: str, help: str) -> Any:
    """Return a repeatable option `flag` whose values are feature names."""
    return Option(flag, metavar="FEATURE", help=help)


Given = Annotated[
    Path | None, Option("--given", metavar="RULES.lp", help="Rules whose constraints say which cases can exist.")
]
_WITHIN = Option("--within", metavar="F=VALUES", help="Limit a feature: age=40..60, age=18.. or cp=1,2.")
Within = Annotated[StringList, _WITHIN]
_COUNTERFACTUAL_OPTIONS = {
    "to": (str | None, None, Option("--to", metavar="CLASS", help="The class to reach; by default any other.")),
    "freeze": (StringList, None, make_features_option("--freeze", "A feature that cannot change.")),
    "increase_only": (StringList, None, make_features_option("--increase-only", "A feature that can only rise.")),
    "decrease_only": (StringList, None, make_features_option("--decrease-only", "A feature that can only fall.")),
    "within": (StringList, None, _WITHIN),
    "norm": (Norm, Norm.l1, Option("--norm", help="Add the changes up, take the largest, or count them.")),
    "scale": (StringList, None, Option(metavar="F=UNIT", help="The change that counts as 1; by default the spread.")),
    "count": (int, 1, Option("--count", min=1, help="How many different counterfactuals to give.")),
}
"""The type, the default and the declaration of each option."""


def add_counterfactual_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the counterfactual options to `command`, which passes its `**options` to `parse_counterfactual_options`."""
    signature = inspect.signature(command)
    *parameters, _ = signature.parameters.values()
    annotations = dict(command.__annotations__)
    for name, (value_type, default, option) in _COUNTERFACTUAL_OPTIONS.items():
        annotations[name] = Annotated[value_type, option]
        keyword_only = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, keyword_only, default=default, annotation=annotations[name]))
    vars(command)["__signature__"] = signature.replace(parameters=parameters)
    command.__annotations__ = annotations
    return command


def parse_ranges(model: Model, assignments: Sequence[str] | None) -> dict[str, Any]:
    """Return the --within `assignments` as the `within` argument for `model`. An empty value means missing."""
    ranges: dict[str, Any] = {}
    for name, text in _parse_assignments(model, assignments, "--within", "age=40..60").items():
        feature = model.feature(name)
        if feature.categorical and text in feature.codes:
            ranges[name] = [text]
        elif feature.categorical:
            ranges[name] = [category.strip() or None for category in text.split(",")]
        elif ".." in text:
            ranges[name] = tuple(bound.strip() or None for bound in text.split(".."))
        else:
            ranges[name] = text or None
    return ranges


def parse_counterfactual_options(model: Model, options: dict[str, Any]) -> dict[str, Any]:
    """Return the command-line `options` as keyword arguments of `counterfactual` for `model`."""
    scale_texts = _parse_assignments(model, options["scale"], "--scale", "age=10")
    scales = {name: _try_parse_float(text) for name, text in scale_texts.items()}
    return options | {"within": parse_ranges(model, options["within"]), "norm": options["norm"].value, "scale": scales}


def _try_parse_float(text: str) -> float | str:
    """Return `text` as a float, or unchanged so that the solver rejects it with its other invalid values."""
    try:
        return float(text)
    except ValueError:
        return text


def _parse_assignments(model: Model, texts: Sequence[str] | None, flag: str, example: str) -> dict[str, str]:
    """Return the FEATURE=VALUE `texts` of the option `flag` as a dict. An error message shows `example`."""
    values = {}
    for text in texts or ():
        # A name or a value may itself contain "=".
        matching_names = (feature.name for feature in model.features if text.startswith(f"{feature.name}="))
        name = max(matching_names, key=len, default=text.partition("=")[0])
        if name == text:
            raise ConjoinError(f"{flag} {text} has no '='. Write it as in {flag} {example}.")
        if name in values:
            raise ConjoinError(f"{flag} names {name!r} twice. Pass each feature once.")
        values[name] = text[len(name) + 1 :]
    return values


def select_row(frame: DataFrame, row_number: int) -> DataFrame:
    """Return the row of `frame` with `row_number`, counted from 1."""
    if row_number > len(frame):
        rows = format_count(len(frame), "row")
        raise ConjoinError(f"There is no row {row_number}: the table has {rows}, not counting its header.")
    return frame.iloc[row_number - 1 : row_number]


def print_finding_and_exit(
    finding: Finding, json: bool, failed: bool = False, lines: Sequence[str] = (), **fields: Any
) -> None:
    """Print `finding` with extra text `lines` or, with `json`, extra `fields`. Exit if it is unknown or `failed`."""
    result = finding.as_dict()
    if json:
        print_json(result | fields)
    else:
        print_stdout("\n".join([*result["text"], *lines, *result["remarks"]]))
    if finding.verdict == "unknown":
        raise Exit(EXIT_UNKNOWN)
    if failed:
        raise Exit(EXIT_COUNTEREXAMPLE)


def exit_if_surrogate(models: Iterable[Model], allow_surrogate: bool) -> None:
    """Exit with `EXIT_SURROGATE` if any of `models` is or contains a surrogate, since CI reads only the status."""
    if allow_surrogate or not any(decision.mimics for model in models for decision in model.decisions):
        return
    print_stderr(
        f"Exit status {EXIT_SURROGATE}: this result is about a surrogate, and need not hold for the classifier that it "
        "mimics. If the surrogate itself is what you use, add --allow-surrogate."
    )
    raise Exit(EXIT_SURROGATE)
