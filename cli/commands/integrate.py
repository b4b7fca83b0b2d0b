"""conjoin integrate"""

import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from ..naming import load_named_models
from ..options import Json, ModelOutput, ModelPaths
from ..output import print_json, print_stderr, print_stdout
from ..overwriting import reject_overwriting_inputs
lazy from ...rules import ConjoinError, Model
lazy from ...rules.text.description import format_headline, list_caveats
lazy from ...solver.integration import IntegrationWarning, integrate

Method = StrEnum("Method", ["auto", "average"])

_MIN_LEAVE_ONE_OUT_MODELS = 3


def run_command(
    models: ModelPaths,
    output: ModelOutput,
    method: Annotated[
        Method, Option(help="auto draws on the sites' statistics; average is the weighted mean of the scores.")
    ] = Method.auto,
    weights: Annotated[
        str | None, Option(metavar="2,1,1", help="One a model. By default by size with auto, and equal with average.")
    ] = None,
    leave_one_out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write a model without each site, for that site to evaluate.")
    ] = None,
    json: Json = False,
) -> None:
    """Make one model from several that predict the same target, without the rows behind them.

    Example: `conjoin integrate cleveland.json budapest.json zurich.json -o heart.json`
    """
    named_models = load_named_models(models)
    weight_texts = None if weights is None else weights.split(",")
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always", IntegrationWarning)
        model = integrate(named_models, weight_texts, str(method))
    models_by_path: dict[Path, Model] = {}
    if leave_one_out is not None:
        paths = _list_leave_one_out_paths(leave_one_out, models, output)
        partial_models = _integrate_without_each(named_models, weight_texts, str(method))
        models_by_path = dict(zip(paths, partial_models, strict=True))
        leave_one_out.mkdir(parents=True, exist_ok=True)
    model.save(output)
    for path, partial_model in models_by_path.items():
        partial_model.save(path)
    decision = model.decision
    warning_texts = [str(warning.message) for warning in caught_warnings if warning.category is IntegrationWarning]
    notes = [*list_caveats(decision), *(note for note in decision.get_description_lines() if note not in warning_texts)]
    if json:
        sources = [{"name": source.name, "weight": source.weight} for source in decision.sources]
        summary = {"output": str(output), "target": decision.target.name, "classes": decision.classes}
        if models_by_path:
            summary["leave_one_out"] = dict(zip(named_models, map(str, models_by_path), strict=True))
        print_json(summary | {"sources": sources, "notes": notes, "warnings": warning_texts})
    else:
        print_stdout("\n".join([format_headline(decision), *notes]))
    for text in warning_texts:
        print_stderr(f"Warning: {text}")
    print_stderr(f"Wrote {output}.")
    if models_by_path:
        first_path = next(iter(models_by_path))
        print_stderr(
            f"Wrote {len(models_by_path)} models to {leave_one_out}. Each site evaluates the one without it, as in "
            f"`conjoin evaluate {first_path} DATA --json`, and `conjoin evaluate --combine` combines the results."
        )


def _list_leave_one_out_paths(directory: Path, model_paths: list[Path], output: Path) -> list[Path]:
    """Return the path in `directory` of the model without each of `model_paths`, none of which is overwritten."""
    if len(model_paths) < _MIN_LEAVE_ONE_OUT_MODELS:
        raise ConjoinError(
            f"--leave-one-out needs at least {_MIN_LEAVE_ONE_OUT_MODELS} models, got {len(model_paths)}. With two "
            "sites, evaluate each site's own model at the other."
        )
    if directory.exists() and not directory.is_dir():
        raise ConjoinError(f"--leave-one-out {directory} is a file. Pass a directory.")
    stems = [path.stem for path in model_paths]
    if len(set(map(str.casefold, stems))) < len(stems):
        stems = [f"{number}_{stem}" for number, stem in enumerate(stems, 1)]
    paths = [directory / f"without_{stem}.json" for stem in stems]
    for path in paths:
        reject_overwriting_inputs(path, output, *model_paths)
    return paths


def _integrate_without_each(models: dict[str, Model], weights: list[str] | None, method: str) -> list[Model]:
    """Return, for each of `models`, the integration of the others with their `weights`."""
    if weights is not None and not all(map(float, weights)):
        raise ConjoinError("--leave-one-out needs every weight above 0. Omit the models that have weight 0.")
    partial_models = []
    for omitted_index, omitted_name in enumerate(models):
        other_models = {name: model for name, model in models.items() if name != omitted_name}
        other_weights = weights and weights[:omitted_index] + weights[omitted_index + 1 :]
        # Each model stores its warnings as notes, and those of the full model are printed.
        with warnings.catch_warnings(action="ignore", category=IntegrationWarning):
            partial_models.append(integrate(other_models, other_weights, method))
    return partial_models
