"""Estimating each feature's typical value and scale from a model alone."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...rules import Decision, Feature
from ...rules.analysis.domains import get_feature_domain
from ...rules.common.arrays import FloatArray
from ...rules.ir.decision_diagram import build_decision_diagram
from ...rules.ir.instructions import Instruction, Predicate, Program, RuleListOp, RuleNode, TreeOp
from ...rules.site_statistics import Frequencies, Moments

_MAX_TREES_SCANNED = 20
_MAX_THRESHOLD_MAGNITUDE = 1e30
_DEFAULT_DATE = 20_000.0
"""In days since 1970, so a date in 2024."""


class FeatureStatistics(NamedTuple):
    """For each feature, a typical value and the typical deviation from it."""

    location: FloatArray
    scale: FloatArray


def estimate_feature_statistics(
    program: Program, decisions: Iterable[Decision] = (), predicates: Sequence[Predicate] = ()
) -> FeatureStatistics:
    """Estimate the location and scale of each feature of `program`.

    The sources, in order of preference, are the training statistics of `decisions`, the thresholds in `program` and
    `predicates`, and the declared range.
    """
    summaries = defaultdict(list)
    for decision in decisions:
        for site in decision.sites:
            for name, entries in site.features.items():
                summaries[name] += filter(None, entries)
    trees = [instruction for instruction in program.instructions if isinstance(instruction, TreeOp | RuleListOp)]
    predicate_rules = RuleListOp(0, (RuleNode(tuple(predicates), 0, ()), RuleNode((), 0, ())), np.zeros((1, 1)))
    all_thresholds = collect_thresholds(len(program.features), (predicate_rules, *trees[:_MAX_TREES_SCANNED]))
    estimates = []
    for feature, thresholds in zip(program.features, all_thresholds, strict=True):
        if feature.categorical:
            estimates.append((_find_modal_code(feature, summaries[feature.name]), 1.0))
        else:
            moderate_thresholds = thresholds[np.abs(thresholds) < _MAX_THRESHOLD_MAGNITUDE]
            estimates.append(_estimate_location_and_scale(feature, summaries[feature.name], moderate_thresholds))
    return FeatureStatistics(*np.array(estimates, np.float64).reshape(-1, 2).T.copy())


def collect_thresholds(feature_count: int, instructions: Iterable[Instruction]) -> list[FloatArray]:
    """Return, for each feature, the bounds that the trees and rule lists among `instructions` compare it with."""
    diagrams = [
        build_decision_diagram(instruction)
        for instruction in instructions
        if isinstance(instruction, TreeOp | RuleListOp)
    ]
    slots = np.concatenate([[], *(diagram.slot for diagram in diagrams)])
    bounds = np.concatenate([[], *(diagram.bound for diagram in diagrams)])
    return [bounds[slots == slot] for slot in range(feature_count)]


def _find_modal_code(feature: Feature, summaries: Sequence[object]) -> float:
    counts: Counter[int] = Counter()
    for summary in summaries:
        if isinstance(summary, Frequencies):
            for label, count in summary.categories:
                if label in feature.codes:
                    counts[feature.codes[label]] += count
    return max(counts, key=counts.__getitem__, default=0 if feature.categories else math.nan)


def _estimate_location_and_scale(
    feature: Feature, summaries: Sequence[object], thresholds: FloatArray
) -> tuple[float, float]:
    domain = get_feature_domain(feature)
    moments = [(summary.count, summary.mean, summary.variance) for summary in summaries if isinstance(summary, Moments)]
    if moments:
        counts, means, variances = np.array(moments).T
        location = float(np.average(means, weights=counts))
        scale = math.sqrt(np.average(variances + (means - location) ** 2, weights=counts))
    elif len(thresholds):
        location = float(np.median(thresholds))
        scale = float(thresholds.std())
    elif math.isfinite(domain.high - domain.low):
        location = (domain.low + domain.high) / 2
        scale = (domain.high - domain.low) / 4
    elif feature.kind == "date":
        location = _DEFAULT_DATE
        scale = 365.0
    else:
        location = 0.0
        scale = 1.0
    if not scale > 1e-9 * abs(location):
        scale = abs(location) / 5
    if not 1e-200 < scale < math.inf:
        scale = 1.0
    return min(max(location, domain.low), domain.high), scale
