"""The search for exceptions to fixed general rules."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, product
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from ...formats.groups import compact_groups
from ...rules import Feature
from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import MIN_PEOPLE, count_people, select_groups
from ..design_effects import compute_split_design_effect
from .calibration import ClassCalibration
from .columns import MAX_LISTED_CATEGORIES, build_search_columns
from .general import GeneralRule
from .mining import find_best_itemset, mine_candidates
from .search import Conjunction, ConjunctionSearch, sum_penalties
from .settings import Settings
from .significance import compute_log_bonferroni_factor, compute_log_fisher_p

_FIXED_PENALTY = 0.5
_PENALTY_PER_NAT = 0.25
MAX_SEARCHED_CLASSES = 5
MAX_FINDINGS = 20
_MAJORITY_EVIDENCE_PER_NAT = 0.5
"""The evidence that an exception's class is the majority, relative to the exception's description length. Near a good
model's decision boundary, a search finds regions in which the other class is the majority by chance."""


class LabelledRows(NamedTuple):
    """Encoded rows with their labels, and the part of the model that decides each."""

    matrix: FloatArray
    labels: IntArray
    """Indices into the model's classes. The index one past the end stands for any class that the model lacks."""
    parts: IntArray
    weights: FloatArray
    groups: IntArray | None = None
    """Each row's person, as in `TrainingData.groups`."""

    def select_rows(self, rows: IntArray) -> LabelledRows:
        """Return the subset with the indices `rows`."""
        groups = compact_groups(self.groups, rows)
        return LabelledRows(self.matrix[:, rows], self.labels[rows], self.parts[rows], self.weights[rows], groups)


class DiscoveredException(NamedTuple):
    """A significant exception to the rule `general`."""

    general: GeneralRule
    predicates: Conjunction
    label: int
    mask: BoolArray
    """The rows in which it overrides the general rule, excluding those of earlier exceptions."""
    log_p: float
    gain: float


class ExceptionSearch:
    """Searches `rows` for exceptions to `rules`, with conditions on `features`.

    `calibrations` are given for a model that is miscalibrated overall, whose errors in any subgroup may only reflect
    that. An exception must then also deviate from the recalibrated model.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        rules: Sequence[GeneralRule],
        class_count: int,
        rows: LabelledRows,
        settings: Settings,
        calibrations: Mapping[int, ClassCalibration] | None = None,
    ) -> None:
        self._calibrations = calibrations
        self._rules = [rule for rule in rules if len(rule.parts) == 1 or not settings.raw_itemsets]
        self._class_count = class_count
        self._rows = rows
        self._settings = settings
        self._rule_masks = {rule: np.isin(rows.parts, rule.parts) for rule in self._rules}
        max_listed_categories = 1 if settings.raw_itemsets else MAX_LISTED_CATEGORIES
        columns = build_search_columns(features, rows.matrix, self._encode_errors(), max_listed_categories)
        class_sizes = np.bincount(rows.labels, minlength=class_count)
        class_totals = np.bincount(rows.labels, rows.weights, class_count)
        self._class_costs = np.where(class_sizes, class_totals / class_sizes.clip(min=1), 1.0)
        self.conjunction_search = ConjunctionSearch(
            columns, len(rows.labels), _FIXED_PENALTY, _PENALTY_PER_NAT, rows.groups
        )

    def find_all(self, row_mask: BoolArray) -> list[DiscoveredException]:
        """Return disjoint exceptions within `row_mask`, each the best on the rows that the earlier ones leave."""
        return list(islice(self._iter_exceptions(self._rules, row_mask), MAX_FINDINGS))

    def count_recurrences(self, exceptions: Sequence[DiscoveredException], folds: IntArray) -> list[int]:
        """Return, for each of `exceptions`, the number of `folds` without which the search finds a similar one."""
        counts = [0] * len(exceptions)
        labels = {exception.general.label for exception in exceptions}
        # Rules of different classes share no rows, so each class is searched alone, until all its exceptions recur.
        for label, excluded_fold in product(labels, range(self._settings.fold_count)):
            rules = [rule for rule in self._rules if rule.label == label]
            unmatched = {index for index, exception in enumerate(exceptions) if exception.general.label == label}
            for other in islice(self._iter_exceptions(rules, folds != excluded_fold), MAX_FINDINGS):
                matched = {index for index in unmatched if self._is_similar(other, exceptions[index])}
                for index in matched:
                    counts[index] += 1
                unmatched -= matched
                if not unmatched:
                    break
        return counts

    def _iter_exceptions(self, rules: Sequence[GeneralRule], row_mask: BoolArray) -> Iterator[DiscoveredException]:
        """Yield disjoint exceptions to `rules` within `row_mask`, the best first."""
        remaining = {rule: row_mask & self._rule_masks[rule] for rule in rules}
        candidates = {rule: self._list_candidates(rule, mask) for rule, mask in remaining.items()}
        while any(candidates.values()):
            all_candidates = chain.from_iterable(candidates.values())
            best = max(all_candidates, key=lambda candidate: candidate.gain)
            yield best
            for rule, mask in remaining.items():
                if (mask & best.mask).any():
                    remaining[rule] = mask & ~best.mask
                    candidates[rule] = self._list_candidates(rule, remaining[rule])

    def _is_similar(self, other: DiscoveredException, exception: DiscoveredException) -> bool:
        """Return whether `other` shares a feature with `exception`, and gives half of its rows the same class."""
        features = {predicate.condition.feature for predicate in exception.predicates}
        other_features = {predicate.condition.feature for predicate in other.predicates}
        if other.label != exception.label or features.isdisjoint(other_features):
            return False
        overlap = (
            self.conjunction_search.compute_coverage(other.predicates, exception.mask) & self._rule_masks[other.general]
        )
        return bool(2 * np.count_nonzero(overlap) >= np.count_nonzero(exception.mask))

    def _encode_errors(self) -> IntArray:
        """Return 0 for each correctly classified row, and 1 plus the label for each other row."""
        labels = self._rows.labels
        predicted = np.full(len(labels), -1)
        for rule, mask in self._rule_masks.items():
            predicted[mask] = rule.label
        return np.where(predicted == labels, 0, labels + 1)

    def _list_candidates(self, rule: GeneralRule, row_mask: BoolArray) -> list[DiscoveredException]:
        """Return the significant exceptions to `rule` that mining finds within `row_mask`."""
        search = self.conjunction_search
        min_support = self._settings.min_support
        labels = self._rows.labels
        error_counts = np.bincount(labels.compress(row_mask & (labels != rule.label)), minlength=self._class_count)
        candidates = []
        for label in np.argsort(-error_counts[: self._class_count], stable=True)[:MAX_SEARCHED_CLASSES].tolist():
            if error_counts[label] <= MIN_PEOPLE // 2:
                break
            error_mask = row_mask & (labels == label)
            gains = self._rows.weights * (error_mask.astype(float) - (labels == rule.label))
            if self._settings.raw_itemsets:
                conjunctions = [find_best_itemset(search, row_mask, np.flatnonzero(error_mask), gains, min_support)]
            else:
                itemsets = mine_candidates(search, row_mask, error_mask, gains, min_support)
                conjunctions = [search.refine_conjunction(itemset, row_mask, gains) for itemset in itemsets]
            for predicates in filter(None, conjunctions):
                candidate = self._evaluate_candidate(rule, predicates, label, row_mask)
                if candidate is not None:
                    candidates.append(candidate)
        return candidates

    def _evaluate_candidate(
        self, rule: GeneralRule, predicates: Conjunction, label: int, row_mask: BoolArray
    ) -> DiscoveredException | None:
        """Return the exception to `rule` that predicts `label`, or None if it is too small or not significant."""
        labels = self._rows.labels
        groups = self._rows.groups
        significance = self._settings.significance
        mask = self.conjunction_search.compute_coverage(predicates, row_mask)
        rows = np.flatnonzero(mask)
        counts = np.bincount(labels[rows], minlength=self._class_count).tolist()
        totals = np.bincount(labels[rows], self._rows.weights[rows], self._class_count)
        person_count = count_people(groups, rows[labels[rows] < self._class_count])
        if person_count < MIN_PEOPLE or np.count_nonzero(totals >= totals[label]) > 1:
            return None

        is_hit = labels == label
        design_effect = 1.0
        if groups is not None:
            design_effect = compute_split_design_effect(
                mask[row_mask], is_hit[row_mask], select_groups(groups, row_mask)
            )
        total_hit_count = int(np.count_nonzero(row_mask & is_hit))
        total_size = int(np.count_nonzero(row_mask))
        log_p = compute_log_fisher_p(counts[label], sum(counts), total_hit_count, total_size, design_effect)
        nats = [predicate.nats for predicate in predicates]
        log_factor = compute_log_bonferroni_factor(nats, len(self._rules), self._class_count)
        log_p = min(log_p + log_factor, 0.0)
        if math.exp(log_p) > significance or not significance:
            return None

        # A binomial test against the proportion of `label` at which predicting either class costs the same.
        break_even = self._class_costs[rule.label] / (self._class_costs[rule.label] + self._class_costs[label])
        majority_p = betainc(counts[label] / design_effect, counts[rule.label] / design_effect + 1, break_even)
        if significance < 1 and majority_p > math.exp(-_MAJORITY_EVIDENCE_PER_NAT * log_factor):
            return None
        if self._is_explained_by_miscalibration(mask, rule, label, row_mask, log_factor):
            return None
        # A tie goes to the exception to a single rule, which is more specific than one to all rules of a class.
        gain = totals[label] - totals[rule.label] - sum_penalties(predicates) - (len(rule.parts) > 1)
        return DiscoveredException(rule, predicates, label, mask, log_p, gain)

    def _is_explained_by_miscalibration(
        self, mask: BoolArray, rule: GeneralRule, label: int, row_mask: BoolArray, log_factor: float
    ) -> bool:
        """Return whether the recalibrated model predicts the rate of `label` in `mask`, which `rule` decides."""
        if not self._calibrations:
            return False
        population = row_mask | ~self._rule_masks[rule]
        if label in self._calibrations:
            log_p = self._calibrations[label].compute_subgroup_log_p(mask, population, 1)
        elif rule.label in self._calibrations:
            log_p = self._calibrations[rule.label].compute_subgroup_log_p(mask, population, -1)
        else:
            return False
        return min(log_p + log_factor, 0.0) > math.log(self._settings.significance)


def assign_folds(rows: LabelledRows, fold_count: int, random: np.random.RandomState) -> IntArray:
    """Return each row's fold. A person's rows share one, and people are stratified by their last row's class."""
    groups = np.arange(len(rows.labels)) if rows.groups is None else rows.groups
    labels = np.zeros(groups.max() + 1, np.intp)
    labels[groups] = rows.labels
    folds = np.empty(len(labels), np.intp)
    folds[np.lexsort((random.permutation(len(labels)), labels))] = np.arange(len(labels)) % fold_count
    return folds[groups]
