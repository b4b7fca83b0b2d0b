"""The report's charts as matplotlib functions. Each draws on `ax`, or on a new figure, and returns the axes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

from ..rules import ConjoinError, Label, as_model
from ..rules.common.files import open_atomic_writer
from ..rules.labels import get_class_index
from ..rules.runtime.rows import Rows
from .charts.bars import build_importance_bars, build_weight_bars
from .charts.forest import build_forest_chart
from .charts.performance import (
    EvaluatedModels,
    build_calibration_chart,
    build_confusion_matrix,
    build_fusion_roc_chart,
    build_roc_chart,
    evaluate_models,
)
from .charts.regions import build_region_map
from .charts.synthetic_samples import SyntheticSamples
from .charts.trees import DEFAULT_DEPTH, build_tree_chart
from .drawing import (
    draw_bars,
    draw_confusion_matrix,
    draw_curves,
    draw_forest,
    draw_region_map,
    draw_tree,
    require_matplotlib,
)
from .effects import build_interval_table
from .naming import assign_model_names
lazy from ..learners.fusion.results import Fusion

_PANEL_INCHES = 6


def plot_tree(model: object, depth: int = DEFAULT_DEPTH, *, ax: Any = None) -> Any:
    """Draw the first `depth` levels of the decision tree `model`, from left to right."""
    model = as_model(model)
    root = build_tree_chart(model, depth)
    if root is None:
        raise ConjoinError(f"The model ({model.decision.method}) is not one tree. Use plot_regions or plot_weights.")
    return draw_tree(root, ax)


def plot_weights(model: object, label: Label | None = None, *, ax: Any = None) -> Any:
    """Draw a linear `model`'s points for a typical change of each feature, or another's permutation importance.

    If each class has its own points, `label` selects the class.
    """
    model = as_model(model)
    synthetic = SyntheticSamples(model)
    charts = build_weight_bars(synthetic)
    if not charts:
        if not synthetic.is_plausible:
            raise ConjoinError(
                "The model has no statistics for its numeric features. Import it with its training rows."
            )
        return draw_bars(build_importance_bars(synthetic), ax)
    if len(charts) == 1:
        return draw_bars(charts[0], ax)
    if label is None:
        raise ConjoinError(f"Each class has its own points, so label must be one of {list(model.classes)}, got None.")
    return draw_bars(charts[get_class_index(model.decision.target, label, parameter="label")], ax)


def plot_forest(model: object, features: Sequence[str] | None = None, *, by_site: bool = True, ax: Any = None) -> Any:
    """Draw the odds ratios of `features`, by default all, with 95% intervals. `by_site` adds each site's own.

    They are unadjusted if `model` is integrated and has no coefficients with standard errors.
    """
    model = as_model(model)
    if features is not None:
        features = [model.feature(name).name for name in ([features] if isinstance(features, str) else features)]
    table = build_interval_table(model)
    chart = table and build_forest_chart(table, by_site=by_site, features=features)
    if not (chart and chart.rows):
        raise ConjoinError(
            "There is no odds ratio with an interval to draw. Pass a learned logistic model, or one integrated from "
            "two or more sites that measured the features."
        )
    return draw_forest(chart, ax)


def plot_regions(model: object, features: Sequence[str] | None = None, *, ax: Any = None) -> Any:
    """Draw the predictions of `model` over two `features`, by default the most important. The title fixes the rest."""
    synthetic = SyntheticSamples(as_model(model))
    chart = build_region_map(synthetic, features) if features or synthetic.is_plausible else None
    if chart is None:
        raise ConjoinError(
            "The model has no two features that both affect its prediction and have a known range. Pass two names as "
            "features."
        )
    return draw_region_map(chart, synthetic.formatter.format_sample(chart.fixed_values), ax)


def plot_roc(
    models: Any, data: Rows = None, target: str | None = None, *, ax: Any = None, label: Label | None = None
) -> Any:
    """Draw the ROC curves of `models` (one, a list or a dict) on `data`, whose column `target` has the true classes.

    A fitted fusion needs no `data`: it has held-out curves for each class, of which `label` selects one.
    """
    if data is not None:
        chart = build_roc_chart(_evaluate_for_plot(models, data, target))
        if not chart.lines:
            raise ConjoinError("There is no curve to draw: data contains only one class.")
    elif hasattr(models, "fusions_"):
        chart = build_fusion_roc_chart(models.fusion(label))
    elif isinstance(models, Fusion):
        chart = build_fusion_roc_chart(models)
    else:
        raise ConjoinError("A ROC curve needs rows with their true classes, but data is None.")
    return draw_curves(chart, ax)


def plot_calibration(models: Any, data: Rows, target: str | None = None, *, ax: Any = None) -> Any:
    """Draw the observed rates in `data` against the probabilities that `models` predict, with 95% intervals."""
    chart = build_calibration_chart(_evaluate_for_plot(models, data, target).evaluation)
    if not chart.lines:
        raise ConjoinError("There is no curve to draw: calibration needs probabilities, and at least 5 rows in data.")
    return draw_curves(chart, ax)


def plot_confusion(model: object, data: Rows, target: str | None = None, *, ax: Any = None) -> Any:
    """Draw the confusion matrix of `model` on `data`, shaded by the proportion of each true class."""
    evaluated = _evaluate_for_plot(as_model(model), data, target)
    matrix = build_confusion_matrix(evaluated.evaluation.models[0], evaluated.target)
    return draw_confusion_matrix(matrix, evaluated.target.display or evaluated.target.name, ax)


def validate_plot_path(path: Path) -> None:
    """Raise `ConjoinError` if `save_fusion_plot` could not write `path`. Call it before a long search."""
    require_matplotlib()
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ConjoinError(f"{path}: the name of a plot must end in .png, .svg or .pdf.")


def save_fusion_plot(classifier: Any, path: Path) -> None:
    """Write a figure to `path` with a ROC panel for each class that the fitted fusion `classifier` ranks."""
    fusions = classifier.fusions_.values()
    column_count = math.ceil(math.sqrt(len(fusions)))
    row_count = math.ceil(len(fusions) / column_count)
    figure = Figure(figsize=(_PANEL_INCHES * column_count, _PANEL_INCHES * row_count), layout="constrained")
    for panel_number, fusion in enumerate(fusions, 1):
        draw_curves(build_fusion_roc_chart(fusion), figure.add_subplot(row_count, column_count, panel_number))
    with open_atomic_writer(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower())


def _evaluate_for_plot(models: Any, data: Rows, target: str | None) -> EvaluatedModels:
    named_models = {}
    for name, estimator in assign_model_names(models).items():
        model = as_model(estimator)
        named_models[name] = model.only(target) if target and len(model.targets) > 1 else model
    return evaluate_models(named_models, data, target)
