"""Learning rules from the observed labels or, where a regression explains those better, from its smooth risks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import entr

from ...rules.common.arrays import FloatArray
from ..training import TrainingData
from .candidates import CandidateRuleList, LearningTask, build_task
from .columns import MAX_LISTED_CATEGORIES, Column, build_search_columns
from .learning import optimize_rules
from .pruning import prune_rules
from .search import ConjunctionSearch
from .settings import Settings
from .smoothing import SmoothRisks, fit_smooth_risks

_PENALTY_PER_ENTROPY = 0.002
_MAX_PENALTY_PER_ROW = 0.001
"""A condition's fixed penalty is `_PENALTY_PER_ENTROPY` of the labels' total entropy, up to this much per row."""

_MIN_REGRESSION_LEAD = 2.0
"""The nats by which the regression's description of the labels must be the shortest."""
_RULE_LENGTH_FACTOR = 2.5
"""The conditions' description length counts this many times, since at equal lengths soft labels rank better."""

_MAX_LABEL_WEIGHT = 0.3
_MIN_ROWS_FOR_MAX_LABEL_WEIGHT = 80
"""The observed label's weight in a soft label lets interactions show. It shrinks if the rarer class has fewer rows."""
_BALANCING_EXPONENT = 0.7
"""The classes are reweighted by this power of their ratio, since a ranking depends on the low risks too."""
_SOFT_PENALTY_PER_RARE_ROW = 0.007
_SOFT_PENALTY_PER_NAT = 0.01
_MAX_SOFT_CONDITIONS = 25
_PRUNED_CONDITION_COUNT = 5
"""The search on soft labels may exceed its limit by this many conditions, so that pruning has a choice."""


def learn_rules(
    training: TrainingData, settings: Settings, max_conditions: float, directions: Mapping[str, int]
) -> CandidateRuleList:
    """Return rules for `training` within `max_conditions` and `directions`, whose exceptions meet `settings`."""
    row_count = len(training.labels)
    columns = build_search_columns(
        training.features, training.columns, training.labels, MAX_LISTED_CATEGORIES, directions
    )
    class_totals = np.bincount(training.labels, training.weights)
    entropy = row_count * float(entr(class_totals / class_totals.sum()).sum())
    fixed_penalty = min(_PENALTY_PER_ENTROPY * entropy, _MAX_PENALTY_PER_ROW * row_count)
    # A condition's penalty is about its description length, and larger in small tables, which overfit sooner.
    penalty_per_nat = float(np.clip(5.5 / row_count**0.25, 0.9, 1.45))
    search = ConjunctionSearch(columns, row_count, fixed_penalty, penalty_per_nat, training.groups, training.labels)
    task = build_task(training, search, settings.significance)
    candidate = optimize_rules(task, settings.min_support)

    smooth = fit_smooth_risks(training, columns)
    if smooth is not None and _is_regression_shorter(smooth, candidate, entropy):
        soft_task = _build_soft_task(task, columns, smooth.risks)
        candidate = optimize_rules(soft_task, settings.min_support, _MAX_SOFT_CONDITIONS + _PRUNED_CONDITION_COUNT)
        candidate = prune_rules(candidate, min(max_conditions, _MAX_SOFT_CONDITIONS))
        return CandidateRuleList(replace(task, prior_risks=smooth.risks), candidate.rules)
    # Near a probability of a half, noise saves enough errors to pay for a rule, but does not shorten the description.
    while candidate.condition_count and _compute_log_loss(candidate) + candidate.nats >= entropy:
        candidate = prune_rules(candidate, candidate.condition_count - 1)
    return prune_rules(candidate, max_conditions)


def _compute_log_loss(candidate: CandidateRuleList) -> float:
    """Return the total log loss of `candidate` on its training rows, in nats."""
    return float(-(candidate.totals * np.log(candidate.probabilities)).sum())


def _is_regression_shorter(smooth: SmoothRisks, candidate: CandidateRuleList, entropy: float) -> bool:
    """Return whether `smooth` describes the labels in fewer nats than both `candidate` and a constant (`entropy`)."""
    groups = candidate.task.groups
    rows_per_person = 1.0 if groups is None else len(groups) / (groups.max() + 1)
    rules_length = _compute_log_loss(candidate) / rows_per_person + _RULE_LENGTH_FACTOR * candidate.nats
    regression_length = smooth.log_loss / rows_per_person + smooth.nats
    return bool(regression_length + _MIN_REGRESSION_LEAD < min(rules_length, entropy / rows_per_person))


def _build_soft_task(task: LearningTask, columns: Sequence[Column], risks: FloatArray) -> LearningTask:
    """Return `task` on `columns`, with soft labels that blend its two-class labels with `risks`."""
    negative_count, positive_count = np.bincount(task.labels).tolist()
    rare_count = min(negative_count, positive_count)
    label_weight = _MAX_LABEL_WEIGHT * min(rare_count / _MIN_ROWS_FOR_MAX_LABEL_WEIGHT, 1)
    soft_labels = label_weight * task.labels + (1 - label_weight) * risks
    positive_weights = soft_labels * (negative_count / positive_count) ** _BALANCING_EXPONENT
    weights = positive_weights + 1 - soft_labels
    fixed_penalty = _SOFT_PENALTY_PER_RARE_ROW * rare_count
    search = ConjunctionSearch(columns, len(risks), fixed_penalty, _SOFT_PENALTY_PER_NAT, task.groups, task.labels)
    return replace(task, search=search, weights=weights / weights.mean(), soft_labels=positive_weights / weights)
