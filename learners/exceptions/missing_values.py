"""Choosing whether missing values pass a condition, where the training data has too few of them to decide.

If they failed every condition, a site that never measures a feature would lose each exception that uses it. So values
are masked in the training rows, and missing values pass if that significantly lowers the loss on those rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import msgspec
import numpy as np

from ...rules import Feature, Member, Missing, RuleSet, Same, Threshold
from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.disclosure import MIN_PEOPLE
from ...rules.text.formatting import ConditionFormatter
from ...rules.values import flatten_clauses
from ..training import TrainingData
from .candidates import CandidateRuleList, find_first_match
from .columns import AtomicCondition
from .search import Predicate

_SIMULATED_ROW_COUNT = 4000
_MASKING_RATE = 1 / 3
_MIN_MISSING_COUNT = 30
_MIN_MISSING_RATE = 0.05
"""Below both minimums, a column's missing values are less informative than the simulation."""
_MIN_Z_SCORE = 2.0


def assign_missing_directions(candidate: CandidateRuleList, training: TrainingData) -> CandidateRuleList:
    """Return `candidate` with missing values passing the conditions where that lowers the simulated loss."""
    names = [feature.name for feature in training.features]
    missing_masks = dict(zip(names, np.isnan(training.columns), strict=True))
    min_missing_count = max(MIN_PEOPLE, min(_MIN_MISSING_COUNT, _MIN_MISSING_RATE * len(training.labels)))
    conjunctions = [candidate.get_clause(index).predicates for index in candidate.clause_indices]
    undecided = []
    for predicate in chain.from_iterable(conjunctions):
        # The search only lets missing values pass, or tests for them, where it had enough of them.
        if isinstance(predicate.condition, Missing) or predicate.condition.blank:
            continue
        if _get_missing_mask(predicate, missing_masks).sum() < min_missing_count:
            undecided.append(predicate)

    simulation = _MaskingSimulation(candidate, undecided)
    passing: set[Predicate] = set()
    losses = simulation.compute_losses(passing)
    for predicates in conjunctions:
        # Both bounds of an interval get the same direction.
        by_features: dict[tuple[str, ...], set[Predicate]] = {}
        for predicate in predicates:
            if predicate in undecided and predicate not in passing:
                by_features.setdefault(_get_feature_names(predicate.condition), set()).add(predicate)
        for same_feature in by_features.values():
            new_losses = simulation.compute_losses(passing | same_feature)
            improvements = losses - new_losses
            if improvements.sum() > _MIN_Z_SCORE * np.linalg.norm(improvements):
                passing |= same_feature
                losses = new_losses

    def apply_direction(predicate: Predicate) -> Predicate:
        if predicate not in passing:
            return predicate
        condition = msgspec.structs.replace(predicate.condition, blank=True)
        mask = predicate.mask | _get_missing_mask(predicate, missing_masks)
        return replace(predicate, condition=condition, mask=mask)

    return candidate.transfer_to_task(candidate.task, apply_direction)


class _MaskingSimulation:
    """Training rows of `candidate` in which the features of the `undecided` predicates are randomly masked."""

    def __init__(self, candidate: CandidateRuleList, undecided: Sequence[Predicate]) -> None:
        task = candidate.task
        rows = np.arange(_SIMULATED_ROW_COUNT) * len(task.labels) // _SIMULATED_ROW_COUNT
        self._losses = candidate.losses
        self._labels = task.labels[rows]
        self._weights = 1.0 if task.weights is None else task.weights[rows]
        self._clauses = [
            {*candidate.rules[index.rule].predicates, *candidate.get_clause(index).predicates}
            for index in candidate.clause_indices
        ]
        random = np.random.RandomState(0)
        names = dict.fromkeys(name for predicate in undecided for name in _get_feature_names(predicate.condition))
        missing_masks = {name: random.random_sample(_SIMULATED_ROW_COUNT) < _MASKING_RATE for name in names}
        self._masks_if_failing = {predicate: predicate.mask[rows] for clause in self._clauses for predicate in clause}
        self._masks_if_passing = {}
        for predicate in undecided:
            is_missing = _get_missing_mask(predicate, missing_masks)
            self._masks_if_passing[predicate] = self._masks_if_failing[predicate] | is_missing
            self._masks_if_failing[predicate] &= ~is_missing

    def compute_losses(self, passing: set[Predicate]) -> FloatArray:
        """Return each row's loss if masked values pass the `passing` predicates, and fail the others."""
        clause_masks = np.ones((len(self._clauses), _SIMULATED_ROW_COUNT), np.bool_)
        for clause_mask, predicates in zip(clause_masks, self._clauses, strict=True):
            for predicate in predicates:
                masks = self._masks_if_passing if predicate in passing else self._masks_if_failing
                clause_mask &= masks[predicate]
        return self._losses[find_first_match(clause_masks), self._labels] * self._weights


def describe_missing_directions(rules: RuleSet, features: Sequence[Feature]) -> list[str]:
    """Return a note on the conditions of `rules` that missing values pass without the rule text saying so.

    The text says "or is missing" only for those `features` that had missing values in training.
    """
    formatter = ConditionFormatter(features)
    optional_names = {feature.name for feature in features if feature.optional}
    texts = []
    for clause in flatten_clauses(rules.clauses):
        for condition in clause.conditions:
            if not isinstance(condition, Threshold | Member | Same) or not condition.blank:
                continue
            if optional_names.isdisjoint(_get_feature_names(condition)):
                texts.append(formatter.format_condition(condition))
    if not texts:
        return []
    return [f"These conditions also hold for a missing value: {'; '.join(dict.fromkeys(texts))}."]


def _get_feature_names(condition: AtomicCondition) -> tuple[str, ...]:
    return (condition.feature, condition.other) if isinstance(condition, Same) else (condition.feature,)


def _get_missing_mask(predicate: Predicate, missing_masks: Mapping[str, BoolArray]) -> BoolArray:
    """Return the rows in which any feature of `predicate` is missing, given each feature's `missing_masks`."""
    return np.logical_or.reduce([missing_masks[name] for name in _get_feature_names(predicate.condition)])
