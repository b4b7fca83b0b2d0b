"""The search for conjunctions that cover rows with positive gains, and exclude rows with negative gains."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...rules import Condition, Feature, Member, Threshold
from ...rules.analysis.domains import Box
from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import MIN_PEOPLE, Groups
from ...rules.ir.lowering import Lowering
from ...rules.runtime.scorer import Scorer
from ...rules.text.formatting import choose_shorter_category_list, find_named_group
from ..person_sets import get_kernel_groups
from .columns import AtomicCondition, Column
from .scanning import INFORMATION, NET_GAIN, scan_columns

_MAX_CONJUNCTION_LENGTH = 5
_MAX_GROWTH_PENALTY_PER_NAT = 0.5
_LONG_CONDITION_NATS = 13.0
"""Each nat above this adds 1 to the penalty. A subset of many categories overfits easily, and is hard to read."""


@dataclass(frozen=True, eq=False)
class Predicate:
    """A condition with its value on each training row, its description length and its penalty."""

    condition: AtomicCondition
    mask: BoolArray
    nats: float
    penalty: float
    effect: int = 0
    """1 if a monotonicity constraint only lets it raise the risk, -1 if it may only lower it, and otherwise 0."""


type Conjunction = tuple[Predicate, ...]


def order_conditions(predicates: Conjunction, features: Sequence[Feature]) -> tuple[Condition, ...]:
    """Return the conditions of `predicates`, grouped by feature, with a lower bound before an upper bound."""
    features_by_name = {feature.name: feature for feature in features}
    ordered = []
    for name in dict.fromkeys(predicate.condition.feature for predicate in predicates):
        conditions = [predicate.condition for predicate in predicates if predicate.condition.feature == name]
        ordered += _merge_category_sets(features_by_name[name], conditions) or sorted(conditions, key=_is_upper_bound)
    return tuple(ordered)


def _is_upper_bound(condition: AtomicCondition) -> bool:
    return isinstance(condition, Threshold) and condition.op == "<="


def _merge_category_sets(feature: Feature, conditions: Sequence[AtomicCondition]) -> list[Condition]:
    """Return `conditions` as one set, or [] if that would lose a group's name or be printed as its complement."""
    for condition in conditions:
        if not isinstance(condition, Member) or find_named_group(feature, condition):
            return []
    merged: list[Condition] = []
    for condition in Box({feature.name: feature}, conditions).to_conditions():
        if isinstance(condition, Member):
            _, is_printed_negated = choose_shorter_category_list(feature, condition)
            if is_printed_negated == condition.negated:
                merged.append(condition)
    return merged


def evaluate_condition(condition: Condition, features: Sequence[Feature], matrix: FloatArray) -> BoolArray:
    """Return the mask of the encoded rows in `matrix` that satisfy `condition`."""
    lowering = Lowering(features, {})
    slot = lowering.lower_indicator(condition)
    return Scorer(lowering.build_program(), [slot]).score_encoded(matrix)[0] > 0


def sum_penalties(predicates: Iterable[Predicate]) -> float:
    """Return the total penalty of `predicates`."""
    return sum(predicate.penalty for predicate in predicates)


class ConjunctionSearch:
    """Searches `columns` for predicates, each penalized by `fixed_penalty` plus `penalty_per_nat` of its length.

    `labels` are required if a column has a direction. They tell whether given gains are for a higher or a lower risk.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        row_count: int,
        fixed_penalty: float,
        penalty_per_nat: float,
        groups: Groups = None,
        labels: IntArray | None = None,
    ) -> None:
        self._is_positive = None
        if labels is not None and any(column.direction for column in columns):
            self._is_positive = labels == 1
        self._groups = get_kernel_groups(groups)
        self._columns = columns
        self._all_rows = np.ones(row_count, np.bool_)
        self._bins = np.empty((row_count, len(columns)), np.uint16)
        for column_index, column in enumerate(columns):
            self._bins[:, column_index] = column.bins
        self._starts = np.cumsum([0, *(len(column.nats) for column in columns)])
        self._unordered = np.array([column.unordered for column in columns], np.bool_)
        self._nats = np.concatenate([[], *(column.nats for column in columns)])
        length_penalties = np.maximum(self._nats - _LONG_CONDITION_NATS, 0)
        fixed_penalties = np.full(len(self._nats), fixed_penalty)
        fixed_penalties[self._starts[1:] - 1] = 0
        self._penalties = {
            NET_GAIN: length_penalties + fixed_penalties + penalty_per_nat * self._nats,
            INFORMATION: length_penalties + min(penalty_per_nat, _MAX_GROWTH_PENALTY_PER_NAT) * self._nats,
        }
        self._predicate_cache: dict[tuple[int, bytes], Predicate] = {}
        self._scan = scan_columns.select_implementation(100 * (self._bins.size + 10 * len(self._nats)))

    def compute_coverage(self, predicates: Iterable[Predicate], row_mask: BoolArray | None = None) -> BoolArray:
        """Return the mask of the rows in `row_mask`, by default all rows, that satisfy all `predicates`."""
        covered = self._all_rows if row_mask is None else row_mask
        for predicate in predicates:
            covered = covered & predicate.mask
        return covered

    def find_best_predicates(
        self, rows: IntArray, gains: FloatArray, criterion: int, count: int = 1
    ) -> list[tuple[float, Predicate]]:
        """Return the penalized score and best predicate of each of the best `count` columns on `rows`."""
        scores, passing, penalty_indices = self._scan(
            self._bins, self._starts, self._unordered, self._penalties[criterion], rows, gains, criterion, self._groups
        )
        results = []
        for column_index in (-scores).argsort(stable=True).tolist():
            if len(results) == count or scores[column_index] == -np.inf:
                break
            predicate = self._get_predicate(column_index, passing, int(penalty_indices[column_index]))
            if not self._has_opposite_effect(predicate, rows, gains):
                results.append((float(scores[column_index]), predicate))
        return results

    def _has_opposite_effect(self, predicate: Predicate, rows: IntArray, gains: FloatArray) -> bool:
        """Return whether `predicate` may only move the risk away from the class that `gains` favor on `rows`."""
        if not predicate.effect or self._is_positive is None:
            return False
        is_positive = self._is_positive[rows]
        covariance = gains[rows] @ (is_positive - is_positive.mean())
        return predicate.effect * covariance < 0

    def grow_conjunctions(
        self, row_mask: BoolArray, gains: FloatArray, min_rows: float = MIN_PEOPLE, start_count: int = 1
    ) -> list[Conjunction]:
        """Return greedy conjunctions in `row_mask`, started from the `start_count` most informative predicates."""
        (rows,) = row_mask.nonzero()
        conjunctions = []
        for score, first in self.find_best_predicates(rows, gains, INFORMATION, start_count):
            if score > 0:
                conjunctions.append(self._grow_conjunction(first, rows, gains, min_rows))
        return [conjunction for conjunction in conjunctions if conjunction]

    def _grow_conjunction(self, first: Predicate, rows: IntArray, gains: FloatArray, min_rows: float) -> Conjunction:
        """Extend `first` greedily while it covers `min_rows` of `rows`, and return the prefix of highest net gain."""
        predicates = (first,)
        best: Conjunction = ()
        best_gain = -np.inf
        while True:
            rows = rows.compress(predicates[-1].mask.take(rows))
            if len(rows) < min_rows:
                return best
            net_gain = gains.take(rows).sum() - sum_penalties(predicates)
            if net_gain > best_gain:
                best = predicates
                best_gain = net_gain
            if len(predicates) >= _MAX_CONJUNCTION_LENGTH:
                return best
            extensions = self.find_best_predicates(rows, gains, INFORMATION)
            if not extensions or extensions[0][0] <= 0:
                return best
            predicates = (*predicates, extensions[0][1])

    def refine_conjunction(
        self, predicates: Conjunction, row_mask: BoolArray, gains: FloatArray, min_rows: float = MIN_PEOPLE
    ) -> Conjunction:
        """Remove or replace each of `predicates` in turn, then add one, where that raises net `gains` in `row_mask`."""
        best_gain = gains.compress(self.compute_coverage(predicates, row_mask)).sum() - sum_penalties(predicates)
        for removed in (*predicates, None):
            others = tuple(predicate for predicate in predicates if predicate is not removed)
            if len(others) >= _MAX_CONJUNCTION_LENGTH:
                break
            (rows,) = self.compute_coverage(others, row_mask).nonzero()
            penalty = sum_penalties(others)
            if others and removed:
                net_gain = gains[rows].sum() - penalty
                if net_gain > best_gain:
                    predicates = others
                    best_gain = net_gain
            for score, added in self.find_best_predicates(rows, gains, NET_GAIN):
                if score - penalty > best_gain + 1e-6 and np.count_nonzero(added.mask[rows]) >= min_rows:
                    predicates = (*others, added)
                    best_gain = score - penalty
        return self._remove_redundant_predicates(predicates, row_mask)

    def _remove_redundant_predicates(self, predicates: Conjunction, row_mask: BoolArray) -> Conjunction:
        """Return `predicates` without those that the others imply within `row_mask`."""
        covered_count = np.count_nonzero(self.compute_coverage(predicates, row_mask))
        for removed in predicates:
            others = tuple(predicate for predicate in predicates if predicate is not removed)
            if others and np.count_nonzero(self.compute_coverage(others, row_mask)) == covered_count:
                predicates = others
        return predicates

    def _get_predicate(self, column_index: int, passing: BoolArray, penalty_index: int) -> Predicate:
        """Return the one predicate object for the `passing` bins of a column, so that identity means equality."""
        stop = self._starts[column_index + 1]
        passing = passing[self._starts[column_index] : stop]
        key = (column_index, passing.tobytes())
        if key not in self._predicate_cache:
            column = self._columns[column_index]
            nats = float(self._nats[penalty_index])
            penalty = float(self._penalties[NET_GAIN][penalty_index])
            if passing[-1]:
                nats += float(self._nats[stop - 1])
                penalty += float(self._penalties[NET_GAIN][stop - 1])
            condition = column.build_condition(passing)
            effect = column.direction * (int(passing[-2]) - int(passing[0]))
            self._predicate_cache[key] = Predicate(condition, passing.take(column.bins), nats, penalty, effect)
        return self._predicate_cache[key]
