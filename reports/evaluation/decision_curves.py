"""Net benefit at several risk thresholds, as in Vickers and Elkin's decision curve."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ...learners.ranking import Z95
from ...rules.disclosure import MIN_PEOPLE, compute_count_bounds, round_to_error
from .results import Bounds, DecisionCurve, DecisionPoint, Estimate
from .score_tables import ScoreTable

DEFAULT_RISK_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


def build_decision_curve(
    table: ScoreTable, thresholds: Sequence[float], row_count: int, event_count: int
) -> DecisionCurve:
    """Return the net benefit of treating the rows of `table` whose probability is at least each of `thresholds`.

    `row_count` and `event_count` include the rows without a prediction, which are never treated.
    """
    points = []
    for threshold in thresholds:
        first_treated = int(np.searchsorted(table.scores, threshold))
        true_count = round(table.positives[first_treated:].sum())
        false_count = round(table.negatives[first_treated:].sum())
        design_effect = 1.0
        value, error = _compute_net_benefit(true_count, false_count, threshold, row_count)
        if table.grouped_rows is not None and error:
            is_treated = table.scores >= threshold
            if_positive = (is_treated - value) / row_count
            if_negative = (-threshold / (1 - threshold) * is_treated - value) / row_count
            design_effect = max((table.compute_cluster_error(if_positive, if_negative) / error) ** 2, 1.0)
        true_bounds = (true_count, true_count)
        false_bounds = (false_count, false_count)
        points.append(_build_point(threshold, true_bounds, false_bounds, row_count, design_effect))
    return DecisionCurve(row_count, event_count, tuple(points))


def protect_decision_curve(curve: DecisionCurve, rows_per_person: float) -> DecisionCurve:
    """Return `curve` with each count replaced by the range that a confusion cell with that count would get."""
    points = []
    for point in curve.points:
        true_bounds = compute_count_bounds(point.true_positives[0], curve.events, rows_per_person)
        false_bounds = compute_count_bounds(point.false_positives[0], curve.rows - curve.events, rows_per_person)
        # The design effect of a few people would give their numbers of rows.
        design_effect = rows_per_person
        if min(true_bounds[0], false_bounds[0]) >= MIN_PEOPLE:
            design_effect = point.net_benefit.design_effect
        design_effect = round_to_error(design_effect, design_effect / 8)
        points.append(_build_point(point.threshold, true_bounds, false_bounds, curve.rows, design_effect))
    return replace(curve, points=tuple(points))


def combine_decision_curves(curves: Sequence[DecisionCurve | None]) -> DecisionCurve | None:
    """Return the curve of the pooled rows at the thresholds that all `curves` share. None counts as an omitted site."""
    given_curves = [curve for curve in curves if curve is not None]
    if not given_curves:
        return None
    row_counts = [curve.rows for curve in given_curves]
    points_by_site = [{point.threshold: point for point in curve.points} for curve in given_curves]
    points = []
    for threshold in sorted(set(points_by_site[0]).intersection(*points_by_site)):
        site_points = [by_threshold[threshold] for by_threshold in points_by_site]
        true_bounds = tuple(np.sum([point.true_positives for point in site_points], axis=0).tolist())
        false_bounds = tuple(np.sum([point.false_positives for point in site_points], axis=0).tolist())
        design_effect = np.average([point.net_benefit.design_effect for point in site_points], weights=row_counts)
        point = _build_point(threshold, true_bounds, false_bounds, sum(row_counts), float(design_effect))
        net_benefit = replace(point.net_benefit, omitted_sites=len(curves) - len(given_curves))
        points.append(replace(point, net_benefit=net_benefit))
    return DecisionCurve(sum(row_counts), sum(curve.events for curve in given_curves), tuple(points))


def _build_point(
    threshold: float, true_bounds: Bounds, false_bounds: Bounds, row_count: int, design_effect: float
) -> DecisionPoint:
    """Return the point whose interval covers those of all counts within `true_bounds` and `false_bounds`."""
    minimum, minimum_error = _compute_net_benefit(true_bounds[0], false_bounds[1], threshold, row_count)
    maximum, maximum_error = _compute_net_benefit(true_bounds[1], false_bounds[0], threshold, row_count)
    error = max(minimum_error, maximum_error) * math.sqrt(design_effect)
    net_benefit = Estimate(
        value=(minimum + maximum) / 2,
        low=minimum - Z95 * error,
        high=min(maximum + Z95 * error, 1.0),
        kind="net benefit",
        weight=row_count,
        error=error,
        design_effect=design_effect,
        value_bounds=None if minimum == maximum else (minimum, maximum),
    )
    return DecisionPoint(threshold, true_bounds, false_bounds, net_benefit)


def _compute_net_benefit(true_count: int, false_count: int, threshold: float, row_count: int) -> tuple[float, float]:
    """Return the net benefit of `true_count` and `false_count` treated rows, and its error for independent rows."""
    odds = threshold / (1 - threshold)
    value = (true_count - odds * false_count) / row_count
    variance = (true_count + odds**2 * false_count) / row_count - value**2
    return value, math.sqrt(max(variance, 0.0) / row_count)
