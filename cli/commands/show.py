"""conjoin show"""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..options import Json, ModelPath
from ..output import print_json, print_stderr, print_stdout
lazy from ...formats import load
lazy from ...reports.disclosure_report import Disclosure, disclosure
lazy from ...reports.evaluation.contents import UNPROTECTED_FILE_RISK, list_published_contents
lazy from ...reports.evaluation.evaluation_file import is_evaluation_file, read_evaluation
lazy from ...rules import Model
lazy from ...rules.text.description import describe_model, list_caveats

_MAX_RULES = 50


def run_command(
    model: ModelPath,
    disclosure: Annotated[bool, Option("--disclosure", help="Show all that the file reveals about its data.")] = False,
    show_all: Annotated[bool, Option("--all", help=f"Show every rule, not just the first {_MAX_RULES}.")] = False,
    json: Json = False,
) -> None:
    """Print a model as sentences.

    Example: `conjoin show heart.json`
    """
    if disclosure:
        contents = _list_file_contents(model)
        if json:
            print_json(contents._asdict())
        else:
            print_stdout(str(contents))
        return
    loaded_model = load(model)
    if json:
        print_json(_serialize_model(loaded_model))
        return
    print_stdout(describe_model(loaded_model, None if show_all else _MAX_RULES))
    if not show_all and len(loaded_model.rules()) > _MAX_RULES:
        print_stderr("Add --all to see every rule.")


def _list_file_contents(path: Path) -> Disclosure:
    """Return what the model or evaluation file at `path` reveals."""
    if not (path.is_file() and is_evaluation_file(path)):
        return disclosure(load(path))
    evaluation = read_evaluation(path)
    risks = [] if evaluation.protected else [UNPROTECTED_FILE_RISK]
    return Disclosure(risks, list_published_contents(evaluation))


def _serialize_model(model: Model) -> dict[str, object]:
    targets = [
        {
            "name": decision.target.name,
            "classes": decision.classes,
            "method": decision.method,
            "notes": [*list_caveats(decision), *decision.get_description_lines()],
        }
        for decision in model.decisions
    ]
    rules = [rule.as_dict() for rule in model.rules()]
    return {"targets": targets, "features": model.features, "size": model.size._asdict(), "rules": rules}
