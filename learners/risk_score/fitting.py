"""The steps from training data to a risk score. This does not import scikit-learn."""

from collections import Counter
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import expit

from ...rules import Clause, Condition, ConjoinError, Cut, Decision, Largest, Model, RuleSet, Sum
from ...rules.builder import ValueBuilder, add_link
from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import select_groups
from ...rules.text.formatting import ConditionFormatter
from ...rules.text.risks import find_outcome
from ..design_effects import compute_design_effect
from ..directions import resolve_directions
from ..parameters import check_number
from ..training import TrainingData
from .binning import BinnedFeature, Sample, bin_feature, sort_category_bins
from .cuts import build_condition
from .points import calibrate_totals, round_points
from .selection import BinRange, ConditionSelector, compute_range_mask, fit_conditions
from .smoothing import fit_smooth_model, screen_features
lazy from ..tree.growing import grow_tree

_METHOD = "risk score"
_MAX_CONDITIONS = 100
_MAX_POINTS = 100
_MAX_ROWS_PER_CLASS = 25_000
_SMOOTHING_EVENTS = 300.0
"""With this many rows in the rarer class, a row's target is the mean of its label and its smoothed risk."""
_BALANCING_POWER = 0.5


def fit_risk_score(
    training: TrainingData,
    max_conditions: int = 10,
    max_points: int = 5,
    increasing: Any = None,
    decreasing: Any = None,
) -> Model:
    """Return the risk score of `training`. `RiskScoreClassifier` describes the parameters."""
    check_number("max_conditions", max_conditions, Integral, 0, _MAX_CONDITIONS)
    check_number("max_points", max_points, Integral, 1, _MAX_POINTS)
    class_count = len(training.target.categories)
    if class_count > 2:
        raise ConjoinError(
            f"Only binary classification is supported. A risk score needs two classes, but {training.target.name!r} "
            f"has {class_count}. Merge classes, or choose another method."
        )
    directions = resolve_directions(training, increasing, decreasing)
    training = replace(training, notes=(*training.notes, *_describe_directions(training, directions)))
    positive_index = _choose_positive_index(training)
    rows, sample = _draw_sample(training, positive_index)
    features = []
    for feature, column in zip(training.features, training.columns, strict=True):
        direction = directions.get(feature.name, 0)
        binned = bin_feature(feature, column[rows], direction if positive_index else -direction, sample)
        if binned is not None:
            features.append(binned)
    if features and np.ptp(sample.outcomes):
        points_by_condition, intercept, slope = _fit_points(features, sample, max_conditions, max_points)
        if slope > 0:
            sign = 1 if positive_index else -1
            return _build_model(training, points_by_condition, sign * intercept, sign * slope)
    return grow_tree(training, _METHOD, max_depth=0)


def _choose_positive_index(training: TrainingData) -> int:
    """Return the index of the class that points count toward: the first if that is `positive`, else the usual one."""
    if not training.decision_rule.positive_index or len(training.target.categories) == 1:
        return 0
    # Only the target and the site of this decision are read.
    outcome = find_outcome(Decision(training.target, Largest(()), sites=(training.site,)))
    return 1 if outcome is None else outcome.class_index


def _describe_directions(training: TrainingData, directions: dict[str, int]) -> list[str]:
    """Return a note for each of `directions`. It names the class, which a user may have meant the other way round."""
    formatter = ConditionFormatter(training.features)
    positive_index = _choose_positive_index(training)
    label = formatter.format_value(training.target, training.target.categories[positive_index])
    risk = f"the risk of {formatter.format_name(training.target)} = {label}"
    notes = []
    for name, direction in directions.items():
        verb = "falls" if (direction > 0) == bool(positive_index) else "rises"
        notes.append(f"As required, {risk} never {verb} as {formatter.format_name(name)} rises.")
    return notes


def _draw_sample(training: TrainingData, positive_index: int) -> tuple[IntArray, Sample]:
    """Return the indices of at most `_MAX_ROWS_PER_CLASS` rows of each class of `training`, and their sample."""
    outcomes = (training.labels == positive_index).astype(np.float64)
    weights = training.weights / training.weights.max()
    # Kish's effective sample size, further reduced if a person's outcomes are correlated.
    weights *= weights.sum() / (weights @ weights) / compute_design_effect(outcomes, training.groups)
    for class_index in np.flatnonzero(np.bincount(training.labels) > _MAX_ROWS_PER_CLASS):
        class_rows = np.flatnonzero(training.labels == class_index)
        class_weight = weights[class_rows].sum()
        weights[np.random.default_rng(0).permutation(class_rows)[_MAX_ROWS_PER_CLASS:]] = 0.0
        weights[class_rows] *= class_weight / weights[class_rows].sum()
    rows = np.flatnonzero(weights)
    # If even the rarer class was sampled, the weights must not claim the precision of all rows.
    weights /= max(weights[rows].min(), 1.0)
    return rows, Sample(outcomes[rows], weights[rows], select_groups(training.groups, rows))


def _fit_points(
    features: list[BinnedFeature], sample: Sample, max_conditions: int, max_points: int
) -> tuple[dict[Condition, int], float, float]:
    """Return the points of each selected condition, and the intercept and slope from their total to the log-odds."""
    features = screen_features(features, sample)
    smooth_fit = fit_smooth_model(features, sample)
    for index, effects in enumerate(smooth_fit.effects):
        if features[index].order is None:
            features[index] = sort_category_bins(features[index], effects)
    label_share = _compute_label_share(sample)
    smoothed = sample._replace(outcomes=label_share * sample.outcomes + (1 - label_share) * smooth_fit.risks)
    balanced = _balance_classes(smoothed)
    ranges, weights = ConditionSelector(features, balanced, label_share).select_ranges(max_conditions)
    masks, weights = _build_conditions(features, ranges, weights, balanced)
    design = np.vstack([np.ones(len(sample.outcomes)), *masks.values()], dtype=np.float64)
    points = round_points(fit_conditions(design, balanced, weights), max_points)
    if not points.any():
        return {}, 0.0, 0.0
    intercept, slope = calibrate_totals((points @ design[1:]).astype(np.intp), smoothed, sample)
    points_by_condition = {condition: count for condition, count in zip(masks, points.tolist(), strict=True) if count}
    return points_by_condition, intercept, slope


def _compute_label_share(sample: Sample) -> float:
    """Return the weight of a row's label beside its smoothed risk, which grows with the rarer class of `sample`."""
    rate = sample.compute_rate()
    event_count = min(rate, 1 - rate) * float(sample.weights.sum())
    return event_count / (event_count + _SMOOTHING_EVENTS)


def _balance_classes(sample: Sample) -> Sample:
    """Return `sample` with more equal classes, so that the loss also rewards the order among low risks."""
    rate = sample.compute_rate()
    factor = ((1 - rate) / rate) ** (_BALANCING_POWER / 2)
    positive_weights = sample.outcomes * factor
    weights = positive_weights + (1 - sample.outcomes) / factor
    return Sample(positive_weights / weights, sample.weights * weights, sample.groups)


def _build_conditions(
    features: list[BinnedFeature], ranges: list[BinRange], weights: FloatArray, sample: Sample
) -> tuple[dict[Condition, BoolArray], FloatArray]:
    """Return a condition that raises the risk for each of `ranges`, with its rows, and the equivalent `weights`.

    `weights` start with the intercept. Ranges that result in the same condition are merged.
    """
    intercept = weights[0]
    effects = [weight * compute_range_mask(features, item) for item, weight in zip(ranges, weights[1:], strict=True)]
    margins = intercept + np.sum(effects, axis=0)
    masks: dict[Condition, BoolArray] = {}
    condition_weights: dict[Condition, float] = {}
    for bin_range, weight, effect in zip(ranges, weights[1:].tolist(), effects, strict=True):
        margins -= effect
        # This is log(1 + exp(margin + weight)) - log(1 + exp(margin)), with one exponential.
        row_costs = sample.weights * (np.log1p(expit(margins) * np.expm1(weight)) - sample.outcomes * weight)
        is_negated = weight < 0
        condition, mask = build_condition(features[bin_range.feature_index], bin_range, is_negated, row_costs)
        margins += weight * (mask != is_negated)
        intercept += min(weight, 0.0)
        masks[condition] = mask
        condition_weights[condition] = condition_weights.get(condition, 0.0) + abs(weight)
    return masks, np.array([intercept, *condition_weights.values()])


def _build_model(
    training: TrainingData, points_by_condition: dict[Condition, int], intercept: float, slope: float
) -> Model:
    """Return the model whose log-odds of the second class are `intercept` plus `slope` times the total of points."""
    builder = ValueBuilder()
    terms = []
    for number, (condition, points) in enumerate(_sort_conditions(points_by_condition), 1):
        clauses = (Clause((condition,), (float(points),)), Clause((), (0.0,)))
        terms.append(builder.add_value(f"item {number}", RuleSet(clauses)))
    total = builder.add_value("total", Sum(tuple(terms)))
    score = builder.add_value("score", Sum((total,), (slope,), intercept))
    return training.build_model(builder.values, Cut(score), add_link(builder.values, (score,)), _METHOD)


def _sort_conditions(points_by_condition: dict[Any, int]) -> list[tuple[Condition, int]]:
    """Return the items of `points_by_condition` by feature, the one with most points first, and then by threshold."""
    feature_points: Counter[str] = Counter()
    for condition, points in points_by_condition.items():
        feature_points[condition.feature] += points

    def get_sort_key(item: tuple[Any, int]) -> tuple[int, str, float]:
        condition = item[0]
        return -feature_points[condition.feature], condition.feature, getattr(condition, "bound", np.inf)

    return sorted(points_by_condition.items(), key=get_sort_key)
