"""ROC curves, calibration charts and confusion matrices."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ...learners.ranking import compute_roc_curve
from ...rules import Feature, Model
from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.disclosure import compute_count_bounds
from ...rules.runtime.rows import Rows, Table, as_table, encode_column, encode_rows, match_column_keys
from ...rules.text.formatting import ConditionFormatter
from ..evaluation import Evaluation, evaluate, protect_evaluation
from ..evaluation.estimates import estimate_proportion
from ..evaluation.metric_keys import Metric, index_evaluated_classes
from ..evaluation.metrics import compute_predictions
from ..evaluation.results import Performance
from .axes import Axis, build_proportion_axis
lazy from ...learners.fusion.results import Fusion

_MAX_POINTS = 400
_CALIBRATION_AXIS_LIMITS = (0.04, 0.08, 0.2, 0.4)


class Line(NamedTuple):
    name: str
    x: FloatArray
    y: FloatArray
    intervals: tuple[tuple[float, float], ...] = ()
    """The confidence interval of each `y`. If there are any, the points are drawn as markers."""


class CurveChart(NamedTuple):
    """Lines over two axes of proportions, with a reference diagonal."""

    title: str
    x: Axis
    y: Axis
    diagonal_name: str
    lines: Sequence[Line]
    background_lines: Sequence[Line] = ()
    """Lines that are drawn in grey, and share the legend entry of the first."""


class ConfusionMatrix(NamedTuple):
    true_labels: list[str]
    predicted_labels: list[str]
    bounds: list[list[list[int]]]
    """The minimum and maximum of each cell, which are equal unless its count is withheld."""


class EvaluatedModels(NamedTuple):
    evaluation: Evaluation
    models: Mapping[str, Model]
    table: Table
    target: Feature
    """The target with the name of the column of true classes, and all classes of `evaluation`."""


def evaluate_models(
    models: Mapping[str, Model], rows: Rows, column: str | None, groups: Any = None, protected: bool = False
) -> EvaluatedModels:
    """Evaluate `models` on `rows` against `column`. With `protected`, the result and its charts may be sent."""
    evaluation = evaluate(models, rows, column, groups=groups)
    if protected:
        evaluation = protect_evaluation(evaluation)
    target = next(iter(models.values())).decision.target
    aliases = target.aliases if evaluation.target == target.name else ()
    target = replace(target, name=evaluation.target, aliases=aliases, categories=evaluation.classes)
    return EvaluatedModels(evaluation, models, as_table(rows), target)


def build_roc_chart(evaluated: EvaluatedModels) -> CurveChart:
    """Return a ROC curve for each model in `evaluated` and, without a positive class, each class against the rest."""
    evaluation, models, table, target = evaluated
    true_indices = encode_column(target, table.get_column(match_column_keys([target], table)[0]))
    lines = []
    for performance in evaluation.models:
        model = models[performance.name]
        encoded = encode_rows(model.features, table)
        predictions = compute_predictions(model.resolve_precision(table), encoded, evaluation.classes)
        is_used = predictions.scored_mask & ~np.isnan(true_indices)
        for label, class_index in index_evaluated_classes(evaluation.classes, evaluation.positive).items():
            auc = performance.figures.get(Metric("auc", label).key)
            if auc is None:
                continue
            name_parts = [performance.name] if len(models) > 1 else []
            if label is not None:
                name_parts.append(ConditionFormatter().format_value(target, label))
            name_parts.append(f"AUC {auc.value:.3f}")
            is_positive = true_indices[is_used] == class_index
            fpr, tpr = _compute_roc_points(is_positive, predictions.scores[is_used, class_index], evaluation)
            lines.append(Line(", ".join(name_parts), fpr, tpr))
    return _assemble_roc_chart("ROC curve", lines)


def build_fusion_roc_chart(fusion: Fusion) -> CurveChart:
    """Return the held-out ROC curve of `fusion` with its convex hull, the MRROC, and each classifier's hull."""
    lines = []
    mrroc = next(result for result in fusion.standings if result.formula is None)
    for result in (mrroc, fusion.chosen):
        name = f"{result.method}, held out: {fusion.measure} {result.auc:.4f}"
        lines.append(Line(name, result.curve.fpr, result.curve.tpr))
    chosen_hull = fusion.chosen.curve.hull()
    lines.append(Line("its convex hull", chosen_hull.fpr, chosen_hull.tpr))
    background_lines = [Line("each classifier's hull", hull.fpr, hull.tpr) for hull in fusion.hulls]
    return _assemble_roc_chart(f"{fusion.display} against the rest", lines, background_lines)


def build_calibration_chart(evaluation: Evaluation) -> CurveChart:
    """Return the observed against the predicted rates of each model in `evaluation` that has calibration bins."""
    lines = []
    for model in evaluation.models:
        if not model.calibration:
            continue
        rates = [estimate_proportion(bin_.observed, bin_.rows) for bin_ in model.calibration]
        x = np.array([bin_.predicted for bin_ in model.calibration])
        y = np.array([rate.value for rate in rates])
        lines.append(Line(model.name, x, y, tuple((rate.low, rate.high) for rate in rates)))
    # With a rare outcome, all points would lie in one corner of axes that run to 100%.
    max_rate = max((max(line.x.max(), np.max(line.intervals)) for line in lines), default=1.0)
    limit = next((limit for limit in _CALIBRATION_AXIS_LIMITS if max_rate <= limit), 1.0)
    x_axis = build_proportion_axis("predicted probability", limit)
    y_axis = build_proportion_axis("observed rate", limit)
    return CurveChart("Calibration", x_axis, y_axis, "perfect", lines)


def build_confusion_matrix(performance: Performance, target: Feature) -> ConfusionMatrix:
    """Return the confusion matrix of `performance`, with a column for no prediction only if that has rows."""
    true_labels = [ConditionFormatter().format_value(target, label) for label in target.categories]
    bounds = performance.get_confusion_bounds()
    predicted_labels = true_labels.copy()
    if bounds[:, -1].any():
        predicted_labels.append("no prediction")
    return ConfusionMatrix(true_labels, predicted_labels, bounds[:, : len(predicted_labels)].tolist())


def _assemble_roc_chart(title: str, lines: Sequence[Line], background_lines: Sequence[Line] = ()) -> CurveChart:
    x_axis = build_proportion_axis("false positive rate (1 - specificity)")
    y_axis = build_proportion_axis("true positive rate (sensitivity)")
    return CurveChart(title, x_axis, y_axis, "guessing", lines, background_lines)


def _compute_roc_points(
    is_positive: BoolArray, scores: FloatArray, evaluation: Evaluation
) -> tuple[FloatArray, FloatArray]:
    """Return up to `_MAX_POINTS` false and true positive rates of `scores`, coarsened if `evaluation` is protected."""
    fpr, tpr, _ = compute_roc_curve(is_positive, scores)
    # Points are evenly spaced along the curve, so that no corner moves visibly.
    indices = np.searchsorted(fpr + tpr, np.linspace(0, 2, _MAX_POINTS))
    indices = np.unique(indices.clip(0, len(fpr) - 1))
    if not evaluation.protected:
        return fpr[indices], tpr[indices]
    positive_count = int(np.count_nonzero(is_positive))
    coarse_fpr = _coarsen_rates(fpr[indices], len(scores) - positive_count, evaluation.rows_per_person)
    coarse_tpr = _coarsen_rates(tpr[indices], positive_count, evaluation.rows_per_person)
    points = np.unique([(0.0, 0.0), *zip(coarse_fpr, coarse_tpr, strict=True), (1.0, 1.0)], axis=0)
    return points[:, 0], points[:, 1]


def _coarsen_rates(rates: FloatArray, row_count: int, rows_per_person: float) -> list[float]:
    """Replace each of `rates` by the midpoint of its count's published range: an exact curve has a step per person."""
    bounds = (compute_count_bounds(round(rate * row_count), row_count, rows_per_person) for rate in rates)
    # Two decimals keep the denominator, and with it the size of a withheld class, from being solved for.
    return [round((minimum + maximum) / 2 / row_count, 2) for minimum, maximum in bounds]
