"""A candidate list of rules with exceptions, and its cost on the training rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from ...rules import Clause, Feature, RuleSet
from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import MIN_PEOPLE, Groups, count_people_by_code, round_to_error
from ..thresholds import round_probabilities
from ..training import TrainingData
from .search import Conjunction, ConjunctionSearch, Predicate, order_conditions, sum_penalties
from .significance import compute_log_bonferroni_factor, compute_log_enrichment_p, compute_log_fisher_p

_PRIOR_ROW_COUNT = 2.0
_SOFT_PRIOR_ROW_COUNT = 0.3
_PRIOR_LOG_ODDS_DEVIATION = 0.3
"""The assumed standard deviation of a clause's true log-odds around those of its mean prior risk."""
_PRIOR_LOG_ODDS_STEP = 0.1
_MAX_PRIOR_ROW_COUNT = 200
_MIN_PRIOR_RISK = 0.001
_MIN_EVIDENCE_PER_NAT = 0.7


@dataclass(frozen=True, eq=False)
class LearningTask:
    """The training rows, and the cost function for candidate rule lists."""

    search: ConjunctionSearch
    labels: IntArray
    weights: FloatArray | None
    """With a mean of 1, or None if they are all equal."""
    class_count: int
    significance: float
    groups: Groups = None
    soft_labels: FloatArray | None = None
    """A probability of the second of two classes for each row. If set, it replaces `labels` in the loss."""
    prior_risks: FloatArray | None = None
    """A probability of the second of two classes for each row, toward whose mean a clause's risk is shrunk."""

    @cached_property
    def class_proportions(self) -> FloatArray:
        totals = np.bincount(self.labels, self.weights, self.class_count) + 1.0
        return totals / totals.sum()

    def compute_probabilities(self, totals: FloatArray) -> FloatArray:
        """Return smoothed class probabilities for clauses with the class weights `totals`."""
        prior_row_count = _PRIOR_ROW_COUNT if self.soft_labels is None else _SOFT_PRIOR_ROW_COUNT
        smoothed_totals = totals + prior_row_count * self.class_proportions
        return smoothed_totals / (totals.sum(axis=-1, keepdims=True) + prior_row_count)

    def estimate_probabilities(self, totals: FloatArray, row_clauses: IntArray) -> FloatArray:
        """Return the class probabilities of clauses with `totals`. `row_clauses` has each row's clause."""
        if self.prior_risks is None:
            return self.compute_probabilities(totals)
        row_counts = totals.sum(axis=1)
        mean_risks = np.bincount(row_clauses, self.prior_risks, len(totals)) / row_counts.clip(min=1)
        # The prior depends on the rows' values, so it is rounded before it enters a stored probability.
        log_odds = logit(mean_risks.clip(_MIN_PRIOR_RISK, 1 - _MIN_PRIOR_RISK)).tolist()
        priors = expit([round_to_error(value, _PRIOR_LOG_ODDS_STEP) for value in log_odds])
        prior_row_counts = 1 / (_PRIOR_LOG_ODDS_DEVIATION**2 * priors * (1 - priors))
        prior_row_counts = prior_row_counts.clip(max=_MAX_PRIOR_ROW_COUNT)
        risks = (totals[:, 1] + prior_row_counts * priors) / (row_counts + prior_row_counts)
        return np.column_stack([1 - risks, risks])

    def compute_losses(self, totals: FloatArray) -> FloatArray:
        """Return the loss of one row of each class in clauses with the class weights `totals`.

        It is the log loss, plus 1 for a misclassification unless there are `soft_labels`.
        """
        probabilities = self.compute_probabilities(totals)
        if self.soft_labels is not None:
            return -np.log(probabilities)
        is_error = np.arange(self.class_count) != probabilities.argmax(axis=-1)[..., None]
        return is_error - np.log(probabilities)

    def select_row_losses(self, losses: FloatArray, row_clauses: IntArray | int) -> FloatArray:
        """Return each row's loss in its clause of `row_clauses`, given the `losses` of each clause and class."""
        if self.soft_labels is None:
            return losses.take(row_clauses * self.class_count + self.labels)
        return losses[:, 0].take(row_clauses) + self.soft_labels * (losses[:, 1] - losses[:, 0]).take(row_clauses)

    @cached_property
    def _soft_class_weights(self) -> list[FloatArray]:
        if self.soft_labels is None:
            return []
        return [self.apply_weights(1 - self.soft_labels), self.apply_weights(self.soft_labels)]

    def compute_class_totals(
        self, row_clauses: IntArray, clause_count: int, rows: IntArray | slice = slice(None), weighted: bool = True
    ) -> NDArray[Any]:
        """Return each class's weight (or row count) in each clause over `rows`. `row_clauses` has each row's clause."""
        clauses = row_clauses[rows]
        if weighted and self._soft_class_weights:
            by_class = [np.bincount(clauses, weights[rows], clause_count) for weights in self._soft_class_weights]
            return np.column_stack(by_class)
        weights = self.weights[rows] if weighted and self.weights is not None else None
        totals = np.bincount(clauses * self.class_count + self.labels[rows], weights, clause_count * self.class_count)
        return totals.reshape(clause_count, self.class_count)

    def apply_weights(self, gains: FloatArray) -> FloatArray:
        """Return `gains` multiplied by the rows' weights."""
        return gains if self.weights is None else gains * self.weights

    def make_rule(self, predicates: Conjunction, exceptions: Rules = ()) -> Rule:
        """Return a rule of `predicates` and `exceptions`, with its coverage on the training rows."""
        return Rule(predicates, self.search.compute_coverage(predicates), exceptions)


def build_task(training: TrainingData, search: ConjunctionSearch, significance: float) -> LearningTask:
    """Return the task of learning from `training` with `search`, where exceptions need p <= `significance`."""
    weights = training.weights / training.weights.mean() if np.ptp(training.weights) else None
    class_count = len(training.target.categories)
    return LearningTask(search, training.labels, weights, class_count, significance, groups=training.groups)


@dataclass(frozen=True, eq=False)
class Rule:
    """A general rule or an exception, with the mask of the rows that satisfy its predicates."""

    predicates: Conjunction
    mask: BoolArray
    exceptions: Rules


type Rules = tuple[Rule, ...]
"""In order of precedence. The last general rule is the default, and has no predicates."""


class ClauseIndex(NamedTuple):
    """The index of a general rule and, for an exception, its index within that rule."""

    rule: int
    exception: int | None = None


def find_first_match(masks: BoolArray) -> IntArray:
    """Return, for each row, the index of the first of `masks` that is true. The last mask must be all true."""
    ranks = np.arange(len(masks), 0, -1, dtype=np.min_scalar_type(len(masks)))
    return (len(masks) - (masks.view(np.uint8) * ranks[:, None]).max(axis=0)).astype(np.intp)


class CandidateRuleList:
    """`rules` evaluated on `task`, without clauses of too few people and insignificant exceptions.

    Clauses are numbered in evaluation order: a rule's exceptions, then the rule itself.
    """

    def __init__(self, task: LearningTask, rules: Rules) -> None:
        self.task = task
        self._evaluate_rules(rules)
        while (invalid_index := self._find_invalid_clause()) is not None:
            self._evaluate_rules(self.remove_clause(invalid_index))
        self._estimate_monotone_probabilities()
        self.labels: list[int] = self.probabilities.argmax(axis=1).tolist()
        predicates = [predicate for index in self.clause_indices for predicate in self.get_clause(index).predicates]
        self.condition_count = len(predicates)
        self.nats = sum(predicate.nats for predicate in predicates)
        self.loss = float((self.losses * self.totals).sum())
        self.cost = self.loss + sum_penalties(predicates)

    def _evaluate_rules(self, rules: Rules) -> None:
        """Store `rules`, the clause that decides each row, and each clause's statistics."""
        task = self.task
        self.rules = rules
        self.clause_indices: list[ClauseIndex] = []
        masks = []
        for rule_index, rule in enumerate(rules):
            for exception_index, exception in enumerate(rule.exceptions):
                self.clause_indices.append(ClauseIndex(rule_index, exception_index))
                masks.append(exception.mask & rule.mask)
            self.clause_indices.append(ClauseIndex(rule_index))
            masks.append(rule.mask)
        self.masks = np.array(masks)
        self.deciding_clauses = find_first_match(self.masks)
        self.totals = task.compute_class_totals(self.deciding_clauses, len(masks))
        self.counts = self.totals
        if task.weights is not None or task.soft_labels is not None:
            self.counts = task.compute_class_totals(self.deciding_clauses, len(masks), weighted=False)
        self._row_counts: list[int] = self.counts.sum(axis=1).tolist()
        self._person_counts = self._row_counts
        if task.groups is not None:
            self._person_counts = count_people_by_code(self.deciding_clauses, len(masks), task.groups).tolist()

    def _find_invalid_clause(self) -> ClauseIndex | None:
        for clause, index in enumerate(self.clause_indices):
            if self._is_invalid(clause):
                return index
        return None

    def _list_risk_constraints(self) -> list[tuple[int, int]]:
        """Return pairs of clauses, of which the first must have at least the risk of the second to be monotone.

        If a general rule stops applying, a case moves from it or from one of its exceptions to any later rule. If an
        exception does, the case moves to a later clause of the same rule.
        """
        constraints = []
        for clause, index in enumerate(self.clause_indices):
            effects = {predicate.effect for predicate in self.get_clause(index).predicates} - {0}
            for effect in effects:
                rule_clauses = self.get_clause_range(index.rule)
                if index.exception is None:
                    moves = product(rule_clauses, range(rule_clauses.stop, len(self.clause_indices)))
                else:
                    moves = product([clause], range(clause + 1, rule_clauses.stop))
                constraints += [(source, target) if effect > 0 else (target, source) for source, target in moves]
        return constraints

    def _estimate_monotone_probabilities(self) -> None:
        """Store each clause's probabilities and losses, after pooling the clauses that violate a risk constraint."""
        task = self.task
        constraints = np.array(self._list_risk_constraints(), np.intp)
        pools = np.arange(len(self.totals))
        totals = self.totals.copy()
        row_pools = self.deciding_clauses
        while True:
            self.probabilities = task.estimate_probabilities(totals, row_pools)[pools]
            risks = self.probabilities[:, -1]
            violations = risks[constraints[:, 1]] - risks[constraints[:, 0]] if len(constraints) else np.zeros(1)
            if violations.max() <= 0:
                break
            retained, merged = pools[constraints[violations.argmax()]]
            totals[retained] += totals[merged]
            pools[pools == merged] = retained
            row_pools = pools[self.deciding_clauses]
        self.losses = task.compute_losses(totals)[pools]

    def _is_invalid(self, clause: int) -> bool:
        """Return whether `clause` has too few people, or too little evidence."""
        task = self.task
        index = self.clause_indices[clause]
        if self._person_counts[clause] < MIN_PEOPLE:
            return len(self.clause_indices) > 1
        nats = [predicate.nats for predicate in self.get_clause(index).predicates]
        if index.exception is None:
            # Rules that approximate a regression rest on its evidence, and need none individually.
            if not nats or task.soft_labels is not None or task.prior_risks is not None:
                return False
            if task.weights is None and task.groups is None:
                return False
            # Large weights or repeated visits let a few people outweigh any penalty, so evidence is required too.
            return -self._compute_log_p(clause, len(self.clause_indices)) < _MIN_EVIDENCE_PER_NAT * sum(nats)
        if not task.significance:
            return True
        log_p = self._compute_log_p(clause, self.get_clause_range(index.rule).stop)
        log_p += compute_log_bonferroni_factor(nats, len(self.rules), task.class_count)
        # That factor counts the other classes, but an exception may also raise the probability of its rule's class.
        log_p += math.log(task.class_count / max(task.class_count - 1, 1))
        return min(log_p, 0.0) > math.log(task.significance)

    def _compute_log_p(self, clause: int, stop: int) -> float:
        """Return the log p-value for the most enriched class of `clause`, against the later clauses before `stop`."""
        expected_counts = self.counts[clause:stop].sum(axis=0) * self._row_counts[clause]
        label = int((self.counts[clause] * sum(self._row_counts[clause:stop]) - expected_counts).argmax())
        groups = self.task.groups
        if groups is None:
            hits = self.counts[clause:stop, label].tolist()
            return compute_log_fisher_p(
                hits[0], self._row_counts[clause], sum(hits), sum(self._row_counts[clause:stop])
            )
        rows = np.flatnonzero((self.deciding_clauses >= clause) & (self.deciding_clauses < stop))
        return compute_log_enrichment_p(
            self.deciding_clauses[rows] == clause, self.task.labels[rows] == label, groups[rows]
        )

    @cached_property
    def row_losses(self) -> FloatArray:
        return self.compute_row_losses(self.deciding_clauses)

    def compute_row_losses(self, row_clauses: IntArray | int) -> FloatArray:
        """Return each row's loss if it were decided by its clause in `row_clauses`."""
        return self.task.select_row_losses(self.losses, row_clauses)

    def get_clause_range(self, rule_index: int) -> range:
        """Return the clause numbers of the exceptions of the rule at `rule_index`, followed by the rule's."""
        clause = self.clause_indices.index(ClauseIndex(rule_index))
        return range(clause - len(self.rules[rule_index].exceptions), clause + 1)

    def get_clause(self, index: ClauseIndex) -> Rule:
        """Return the rule or exception at `index`."""
        rule = self.rules[index.rule]
        return rule if index.exception is None else rule.exceptions[index.exception]

    def remove_clause(self, index: ClauseIndex) -> Rules:
        """Return the rules without the clause at `index`. The default rule is merged with the clause before it."""
        rules = self.rules
        if index.exception is not None:
            return self.with_exceptions(index.rule, _splice_rules(rules[index.rule].exceptions, index.exception))
        if index.rule < len(rules) - 1:
            return _splice_rules(rules, index.rule)
        if rules[-1].exceptions:
            return self.with_exceptions(index.rule, rules[-1].exceptions[:-1])
        return (*rules[:-2], self.task.make_rule((), rules[-2].exceptions))

    def with_predicates(self, index: ClauseIndex, predicates: Conjunction) -> Rules:
        """Return the rules with `predicates` in the clause at `index`."""
        clause = self.task.make_rule(predicates, self.get_clause(index).exceptions)
        if index.exception is None:
            return _splice_rules(self.rules, index.rule, clause)
        exceptions = _splice_rules(self.rules[index.rule].exceptions, index.exception, clause)
        return self.with_exceptions(index.rule, exceptions)

    def with_exceptions(self, rule_index: int, exceptions: Rules) -> Rules:
        """Return the rules with `exceptions` replacing those of the rule at `rule_index`."""
        return _splice_rules(self.rules, rule_index, replace(self.rules[rule_index], exceptions=exceptions))

    def transfer_to_task(self, task: LearningTask, transform: Callable[[Predicate], Predicate]) -> CandidateRuleList:
        """Return these rules evaluated on `task`, with `transform` applied to each predicate."""

        def transform_rule(rule: Rule) -> Rule:
            predicates = tuple(map(transform, rule.predicates))
            return task.make_rule(predicates, tuple(map(transform_rule, rule.exceptions)))

        return CandidateRuleList(task, tuple(map(transform_rule, self.rules)))

    def choose_cheapest(self, *alternatives: Rules) -> CandidateRuleList:
        """Return the candidate of the lowest cost among this one and `alternatives`. Ties go to the earliest."""
        best = self
        for rules in alternatives:
            candidate = CandidateRuleList(self.task, rules)
            if candidate.cost < best.cost - 1e-6:
                best = candidate
        return best

    def to_rule_set(self, features: Sequence[Feature]) -> RuleSet:
        """Return these rules as a model value over `features`."""

        def build_clause(clause: int, exceptions: tuple[Clause, ...] = ()) -> Clause:
            conditions = order_conditions(self.get_clause(self.clause_indices[clause]).predicates, features)
            counts = tuple(self.counts[clause].tolist())
            return Clause(conditions, round_probabilities(self.probabilities[clause]), exceptions, counts)

        clauses = []
        for rule_index in range(len(self.rules)):
            *exception_clauses, general_clause = self.get_clause_range(rule_index)
            clauses.append(build_clause(general_clause, tuple(map(build_clause, exception_clauses))))
        return RuleSet(tuple(clauses))


def _splice_rules(rules: Rules, index: int, *replacements: Rule) -> Rules:
    return (*rules[:index], *replacements, *rules[index + 1 :])
