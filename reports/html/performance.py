"""The report sections on how well models predict a table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ...rules import ConjoinError, Feature, Model
from ...rules.disclosure import MIN_PEOPLE
from ...rules.runtime.rows import Rows, as_table
from ...rules.text.formatting import ConditionFormatter, format_list
from ..charts.performance import (
    EvaluatedModels,
    build_calibration_chart,
    build_confusion_matrix,
    build_roc_chart,
    evaluate_models,
)
from ..evaluation import Estimate, Evaluation
from ..evaluation.results import Performance, format_count_range
from .blocks import Aside, Block, Caution, Cell, Columns, Heading, Omission, Section, Table, Tile, Tiles

_MAX_CLASSES = 30
_MAX_PAIRS = 15
_TILE_METRICS = ("auc", "sensitivity", "specificity", "accuracy")
_PROTECTION_NOTE = (
    f"So that no person can be singled out, estimates and curves are rounded, and counts of under {MIN_PEOPLE} people "
    "are given as ranges, as are the figures that follow from them."
)


def build_performance_sections(
    models: Mapping[str, Model], data: Rows, column: str | None, groups: Any = None
) -> tuple[list[Block], list[Section]]:
    """Return the opening blocks and a section for each target of `models` that `data` has, or for `column` alone."""
    models_by_column = _group_models_by_column(models, column)
    table_keys = set(as_table(data).keys)
    absent_columns = set()
    for name, column_models in models_by_column.items():
        target = next(iter(column_models.values())).decision.target
        if not column and table_keys.isdisjoint((name, *target.aliases)):
            absent_columns.add(name)
    opening: list[Block] = []
    sections = []
    for name, column_models in models_by_column.items():
        # If all columns are absent, `evaluate_models` raises the error.
        if name in absent_columns and len(absent_columns) < len(models_by_column):
            opening.append(Omission(f"The table has no column {name!r}, so those predictions are not evaluated."))
            continue
        evaluated = evaluate_models(column_models, data, column, groups, protected=True)
        subject = ConditionFormatter().format_name(evaluated.target) if len(models_by_column) > 1 else ""
        opening += _build_summary(evaluated.evaluation, evaluated.target)
        sections.append(Section("How well it predicts", list(_build_details(evaluated)), subject))
    return opening, sections


def _group_models_by_column(models: Mapping[str, Model], column: str | None) -> dict[str, dict[str, Model]]:
    """Map each column of true classes to the single-target parts of `models` that predict it, by model name."""
    models_by_column: dict[str, dict[str, Model]] = defaultdict(dict)
    for name, model in models.items():
        for target in model.targets:
            if len(model.targets) == 1:
                models_by_column[column or target][name] = model
            elif column in (None, target):
                models_by_column[target][name] = model.only(target)
    if not models_by_column:
        raise ConjoinError(f"No model predicts target={column!r}. Pass one of the models' targets, or omit it.")
    return models_by_column


def _build_summary(evaluation: Evaluation, target: Feature) -> Iterator[Block]:
    is_single_model = len(evaluation.models) == 1
    aucs = []
    accuracies = []
    for model in evaluation.models:
        subject = "it" if is_single_model else model.name
        if "auc" in model.figures:
            aucs.append(f"{subject} has an AUC of {model.figures['auc']}")
        if "accuracy" in model.figures:
            accuracies.append(f"{subject} is right for {model.figures['accuracy']}")
    text = f"Tested for {ConditionFormatter().format_name(target)} on {evaluation.format_sample_size()}"
    sentences = [f"{text}, {format_list(aucs)}." if aucs else f"{text}."]
    baseline = evaluation.models[0].figures.get("baseline_accuracy")
    if accuracies and baseline:
        sentences.append(
            f"Always predicting the most common class would be right for {baseline.format_value()}, and "
            f"{format_list(accuracies)}."
        )
    if aucs or accuracies:
        sentences.append("In brackets are 95% intervals.")
    yield " ".join(sentences)
    yield from map(Caution, evaluation.notes)
    if not is_single_model:
        return
    estimates = evaluation.models[0].figures
    descriptions = _describe_metrics(evaluation, target)
    tiles = []
    for key, title in evaluation.format_metric_titles(_TILE_METRICS).items():
        if estimate := estimates.get(key):
            description = descriptions[key]
            if key == "accuracy" and baseline:
                description += f"; the majority-class baseline is {baseline.format_value()}"
            tiles.append(Tile(title, estimate.format_value(), estimate.format_uncertainty(), description))
    if len(tiles) > 1:
        yield Tiles(tiles)


def _build_details(evaluated: EvaluatedModels) -> Iterator[Block]:
    evaluation = evaluated.evaluation
    target = evaluated.target
    is_single_model = len(evaluation.models) == 1
    if is_single_model:
        columns = {"estimate (95% interval)": evaluation.models[0].figures}
    else:
        columns = {model.name: model.figures for model in evaluation.models}
    if not any(columns.values()):
        yield Omission("The table has too few people for any figure to be shown.")
        return
    yield _build_metric_table(evaluation, columns, _describe_metrics(evaluation, target))
    yield Aside(_PROTECTION_NOTE)
    if evaluation.differences:
        pairs = {f"{pair.model} minus {pair.minus}": pair.figures for pair in evaluation.differences[:_MAX_PAIRS]}
        yield Heading("Differences on the same rows")
        yield _build_metric_table(evaluation, pairs, {})
    if len(evaluation.differences) > _MAX_PAIRS:
        yield Omission(f"Only the first {_MAX_PAIRS} pairs of models are compared.")
    if len(target.categories) > _MAX_CLASSES:
        yield Omission(f"With over {_MAX_CLASSES} classes, no curves or confusion tables are drawn.")
        return
    charts = (
        (build_roc_chart(evaluated), "Each point is a choice of threshold. The nearer to the top left, the better."),
        (
            build_calibration_chart(evaluation),
            "Rows are grouped by quantiles of risk. The bars are 95% intervals.",
        ),
    )
    yield Columns([[chart, Aside(guidance)] for chart, guidance in charts if chart.lines])
    yield from _build_net_benefit_table(evaluation)
    heading = f"Recorded against predicted {ConditionFormatter().format_name(target)}"
    for model in evaluation.models:
        yield Heading(heading if is_single_model else f"{heading}, by {model.name}")
        yield _build_confusion_table(model, target)


def _describe_metrics(evaluation: Evaluation, target: Feature) -> dict[str, str]:
    """Return an explanation for readers of each metric that is not computed per class, by key."""
    formatter = ConditionFormatter()
    positive_condition = f"{formatter.format_name(target)} is {formatter.format_value(target, evaluation.positive)}"
    return {
        "accuracy": "the share of all rows predicted rightly",
        "baseline_accuracy": "the accuracy of always predicting the most common class of these rows",
        "ppv": f"of the rows predicted so, the share where {positive_condition}",
        "npv": "of the rows predicted otherwise, the share where that is right",
        "average_precision": "the mean positive predictive value over thresholds; guessing gives the outcome's rate",
        "ks": "the largest gap between the true and the false positive rate: 0 is guessing, and 1 is perfect",
        "log_loss": "the mean negative log of the probability given to the true class; lower is better",
        "observed_expected": "ideally 1; below it, the model predicts more events than occur",
        "sensitivity": f"of the rows where {positive_condition}, the share predicted so",
        "specificity": "of the other rows, the share predicted otherwise",
        "auc": "how well it ranks the rows: 0.5 is guessing, and 1 is perfect",
        "brier": "the mean squared error of the probabilities; lower is better",
        "calibration_slope": "ideally 1; below it, the probabilities are too extreme",
        "calibration_intercept": "ideally 0; below it, the probabilities are too high",
    }


def _build_metric_table(
    evaluation: Evaluation, columns: dict[str, dict[str, Estimate]], descriptions: dict[str, str]
) -> Table:
    """Return a table with a row for each metric. `columns` maps a header to its estimates."""
    titles = evaluation.format_metric_titles(key for estimates in columns.values() for key in estimates)
    rows = []
    for key, title in titles.items():
        values = [str(estimates.get(key, "\N{EN DASH}")) for estimates in columns.values()]
        rows.append([Cell(title, detail=descriptions.get(key, "")), *values])
    return Table(["", *columns], rows, numeric=True)


def _build_net_benefit_table(evaluation: Evaluation) -> Iterator[Block]:
    """Yield the decision curves of the models of `evaluation` as one table, if any has one."""
    tables = {model.name: model.decision_curve.format_table() for model in evaluation.models if model.decision_curve}
    if not tables:
        return
    rows = []
    for model_rows in zip(*tables.values(), strict=True):
        threshold, _, treat_all = model_rows[0]
        rows.append([threshold, *(net_benefit for _, net_benefit, _ in model_rows), treat_all])
    header = rows.pop(0)
    if len(evaluation.models) > 1:
        header[1:-1] = tables
    yield Heading("Net benefit")
    yield Table(header, rows, numeric=True)
    yield Aside(
        "Rows at or above the threshold are treated. Net benefit is the true positives per row, less the false "
        "positives weighted by the threshold's odds. A model helps where it beats both treating all and 0."
    )


def _build_confusion_table(performance: Performance, target: Feature) -> Table:
    true_labels, predicted_labels, bounds = build_confusion_matrix(performance, target)
    rows = []
    for label, row_bounds in zip(true_labels, bounds, strict=True):
        row_total = sum(map(sum, row_bounds)) or 1
        cells = [Cell(format_count_range(*cell), shade=sum(cell) / row_total) for cell in row_bounds]
        rows.append([f"recorded {label}", *cells])
    header = [f"predicted {label}" for label in true_labels] + predicted_labels[len(true_labels) :]
    return Table(["", *header], rows, numeric=True)
