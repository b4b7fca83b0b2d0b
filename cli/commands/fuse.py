"""conjoin fuse"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
lazy from pandas import DataFrame
lazy from rich.console import Console
lazy from rich.progress import Progress

from ..inputs import add_table_options, read_input_batches, read_input_table
from ..options import DataPath, Dictionary, Json, ModelOutput
from ..output import print_json, print_stderr, print_stdout, print_table
from ..overwriting import reject_overwriting_inputs
from ..target_column import rename_target, select_labelled_rows, validate_target_role
lazy from ...formats import load
lazy from ...formats.tables import read_dictionary
lazy from ...learners.fusion import GeneticFusionClassifier
lazy from ...reports.people import resolve_people
lazy from ...reports.plots import save_fusion_plot, validate_plot_path
lazy from ...rules import ConjoinError, Model


def _make_option(help: str, panel: str, metavar: str | None = None, **limits: Any) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel=panel, **limits)


_GOAL = "What to aim for"
_SEARCH = "The search"
_RESULT = "What to show"


@add_table_options
def run_command(
    data: DataPath,
    target: Annotated[str, Option(metavar="Y", help="The column with the true class.")],
    output: ModelOutput,
    models: Annotated[
        list[Path] | None, Argument(metavar="[MODEL]...", help="Models to fuse. Without any, DATA holds the scores.")
    ] = None,
    drop: Annotated[list[str] | None, Option(metavar="COL", help="Leave this column out.")] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class that is sought. By default 1, or else the rarer.")
    ] = None,
    group: Annotated[
        str | None,
        Option(metavar="COL", help="Keep rows that share this, such as a patient or a scaffold, in one fold."),
    ] = None,
    from_features: Annotated[
        bool, Option("--from-features", help="DATA holds features: build classifiers on subsets of them first.")
    ] = False,
    max_fpr: Annotated[float, _make_option("Judge by the partial AUC up to this false positive rate.", _GOAL)] = 1.0,
    false_positive_rate: Annotated[float | None, _make_option("Call at most this share of negatives.", _GOAL)] = None,
    costs: Annotated[
        tuple[float, float] | None, _make_option("Predict at least cost: of a false alarm, and a miss.", _GOAL, "FP FN")
    ] = None,
    piecewise_linear: Annotated[
        bool, _make_option("Keep to what `conjoin query` can prove things about.", _GOAL)
    ] = False,
    max_size: Annotated[int | None, _make_option("The maximum number of nodes in the formula.", _GOAL, min=1)] = None,
    time_budget: Annotated[
        float | None, _make_option("Stop searching after this long.", _SEARCH, "SECONDS", min=0)
    ] = None,
    population: Annotated[int, _make_option("Programs in each run.", _SEARCH, min=2)] = 500,
    generations: Annotated[int, _make_option("The length of each run.", _SEARCH, min=0)] = 50,
    folds: Annotated[int, _make_option("Runs, each with a fold left out.", _SEARCH, min=2)] = 5,
    jobs: Annotated[int | None, _make_option("Cores to use. By default, all.", _SEARCH, min=1)] = None,
    seed: Annotated[int, _make_option("The same seed gives the same result.", _SEARCH, min=0, max=2**32 - 1)] = 0,
    top: Annotated[
        int, _make_option("List the N likeliest positives of DATA, or of --screen.", _RESULT, "N", min=0)
    ] = 0,
    screen: Annotated[
        str | None, _make_option("Another table to rank; by default its top 10.", _RESULT, "DATA")
    ] = None,
    plot: Annotated[
        Path | None, _make_option("Draw the ROC curves to a PNG, SVG or PDF file.", _RESULT, "FILE")
    ] = None,
    dictionary: Dictionary = None,
    json: Json = False,
) -> None:
    """Combine classifiers into one short formula that ranks better, by genetic programming.

    Ctrl-C ends the search and keeps the best formula so far.

    Example: `conjoin fuse scores.csv --target active --group scaffold -o fused.json --top 20`
    """
    validate_target_role(target, "group", group, drop)
    if models and from_features:
        raise ConjoinError("Pass either models to fuse or --from-features, not both.")
    if top and data == "-" and not screen:
        raise ConjoinError("Standard input can be read only once. For --top, pass a file as DATA or with --screen.")
    for path in filter(None, (output, plot)):
        reject_overwriting_inputs(path, data, screen, *(models or ()))
        if not path.parent.is_dir():
            raise ConjoinError(f"{path}: there is no directory {str(path.parent)!r}. Choose another path.")
    if plot:
        validate_plot_path(plot)
    named_models = [(path.stem, load(path)) for path in models or ()]
    X, y, groups = _read_training_data(
        data, dictionary, [model for _, model in named_models], target, group, drop or []
    )
    classifier = GeneticFusionClassifier(
        "auto" if from_features else named_models or None,
        positive=positive,
        max_fpr=max_fpr,
        false_positive_rate=false_positive_rate,
        costs=costs,
        piecewise_linear=piecewise_linear,
        max_size=max_size,
        population=population,
        generations=generations,
        folds=folds,
        time_budget=time_budget,
        n_jobs=jobs or -1,
        random_state=seed,
    )
    with _show_stage_progress() as update_progress:
        classifier.fit(X, y, groups, update_progress)
    classifier.model_.save(output)
    print_stderr(f"Wrote {output}.")
    if plot:
        save_fusion_plot(classifier, plot)
    top_rows = _find_top_rows(classifier, screen or data, dictionary, top or 10) if top or screen else {}
    if json:
        records = [fusion.as_dict() | {"top": top_rows.get(label)} for label, fusion in classifier.fusions_.items()]
        threshold = classifier.model_.decision.threshold
        print_json({"output": str(output), "fusions": records, "threshold": threshold, "notes": classifier.notes_})
        return
    print_stdout(classifier.summary())
    for label, rows in top_rows.items():
        print_stdout(f"\nLikeliest to be {classifier.fusion(label).display}:")
        _print_top_rows(rows)


def _read_training_data(
    data: str, dictionary: Any, models: list[Model], target: str, group: str | None, drop: list[str]
) -> tuple[DataFrame, Any, Any]:
    """Return the input columns of the table `data` (those of `models`, if any), its labels and its groups."""
    features = [feature for model in models for feature in model.features]
    # With this target, the labels are parsed as the models' classes.
    required_features = [*features, rename_target(models[0].decision.target, target)] if models else None
    frame = read_input_table(data, dictionary, group, features=required_features, target=target, drop=drop)
    dictionary = read_dictionary(dictionary)
    target = dictionary.get_canonical_name(target)
    if group:
        group = dictionary.get_canonical_name(group)
    frame = select_labelled_rows(frame, target, data)
    if models and group is None:
        # The classifier gets only the models' columns, so it cannot detect the identifier itself.
        grouping = resolve_people(frame, required_features or ())
        group = grouping.column
        for note in grouping.group_notes:
            print_stderr(note)
    if models:
        columns = list(dict.fromkeys(feature.name for feature in features))
    else:
        columns = [name for name in frame.columns if name not in (target, group)]
    return frame.loc[:, columns], frame[target], frame[group] if group else None


@contextmanager
def _show_stage_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a progress callback that shows a bar for each stage on a terminal, and otherwise prints a line."""
    is_terminal = sys.stderr.isatty()
    task_ids = {}
    with Progress(console=Console(stderr=True), transient=True, disable=not is_terminal) as progress:

        def update_progress(stage: str, completed: int, total: int) -> None:
            if stage not in task_ids:
                task_ids[stage] = progress.add_task(stage, total=total)
                if not is_terminal:
                    print_stderr(f"{stage}...")
            progress.update(task_ids[stage], completed=completed)

        yield update_progress


def _find_top_rows(
    classifier: GeneticFusionClassifier, data: str, dictionary: Any, count: int
) -> dict[Any, list[dict[str, Any]]]:
    """Return, for each ranked class, the `count` likeliest rows of `data` as written. The table is streamed."""
    candidates_by_label: dict[Any, list[tuple[float, dict[str, Any]]]] = {label: [] for label in classifier.fusions_}
    for batch in read_input_batches(data, classifier.model_.features, dictionary):
        probabilities = classifier.predict_proba(batch.frame)
        row_numbers = batch.frame.index.to_numpy()
        for label, candidates in candidates_by_label.items():
            log_odds = classifier.log_odds(batch.frame, label)
            class_index = classifier.classes_.tolist().index(label)
            for index in (-log_odds).argsort(stable=True)[:count].tolist():
                row = {
                    "row": int(row_numbers[index]),
                    "probability": float(probabilities[index, class_index]),
                    "cells": batch.cells.slice(index, 1).to_pylist()[0],
                }
                candidates.append((float(log_odds[index]), row))
            candidates.sort(key=lambda candidate: -candidate[0])
            del candidates[count:]
    return {label: [row for _, row in candidates] for label, candidates in candidates_by_label.items()}


def _print_top_rows(rows: list[dict[str, Any]]) -> None:
    column_names = list(rows[0]["cells"]) if rows else []
    table_rows = []
    for row in rows:
        values = [value or "" for value in row["cells"].values()]
        table_rows.append([row["row"], f"{row['probability']:.4f}", *values])
    print_table(["row", "probability", *column_names], table_rows)
