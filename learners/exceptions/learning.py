"""A local search that lowers the cost of a list of general rules and their exceptions."""

import math
from collections.abc import Iterator

import numpy as np

from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.disclosure import MIN_PEOPLE
from .candidates import CandidateRuleList, ClauseIndex, LearningTask, Rule, Rules, find_first_match
from .mining import mine_candidates
from .search import Conjunction, Predicate

_MIN_COVERAGE = 0.005
_MIN_CLASS_COVERAGE = 0.2
"""A general rule must cover `_MIN_COVERAGE` of all rows, or as many rows as this proportion of its class."""
_MAX_SEARCHED_CLASSES = 20
_MAX_ROUNDS = 30
_ASSUMED_PURITY = 0.95
_ASSUMED_ODDS_RATIO = 7.0
_MAX_RARE_RATE = 0.15
"""Up to this rate of a class or of its absence, a search for pure clauses misses most differences in risk."""
_REMINING_THRESHOLD = 0.1
"""A rule that had no exception is mined again once this proportion of its rows has changed."""


def optimize_rules(task: LearningTask, min_support: float, max_conditions: float = math.inf) -> CandidateRuleList:
    """Return rules at a local minimum of the cost of `task`, or the first that exceed `max_conditions`."""
    candidate = CandidateRuleList(task, (task.make_rule(()),))
    exhausted_masks: list[BoolArray] = []
    for _ in range(_MAX_ROUNDS):
        extended = _add_general_rules(candidate)
        if task.significance:
            extended = _add_exceptions(extended, min_support, exhausted_masks)
        if extended is candidate:
            break
        candidate = _revise_clauses(extended)
        if candidate.condition_count > max_conditions:
            break
    return candidate


def _compute_min_rows(task: LearningTask, label: int) -> float:
    """Return the minimum coverage, in rows, of a general rule that predicts `label`."""
    row_count = len(task.labels)
    class_proportion = np.count_nonzero(task.labels == label) / row_count
    return max(MIN_PEOPLE, float(min(_MIN_COVERAGE, _MIN_CLASS_COVERAGE * class_proportion) * row_count))


def _rank_error_classes(error_totals: FloatArray) -> list[int]:
    """Return the classes with nonzero `error_totals`, the largest first."""
    labels = np.argsort(-error_totals, stable=True)[:_MAX_SEARCHED_CLASSES].tolist()
    return [label for label in labels if error_totals[label]]


def _compute_gains(candidate: CandidateRuleList, totals: FloatArray) -> FloatArray:
    """Return each row's decrease in loss if it moved to a new clause with the class weights `totals`."""
    task = candidate.task
    return task.apply_weights(candidate.row_losses - task.select_row_losses(task.compute_losses(totals)[None], 0))


def _estimate_gains(candidate: CandidateRuleList, label: int, totals: FloatArray) -> Iterator[FloatArray]:
    """Yield gains for a clause that is not yet found, among rows with the class weights `totals`.

    The clause is assumed to be nearly pure in `label`, or only to have higher odds of it.
    """
    task = candidate.task
    one_hot = np.arange(task.class_count) == label
    if task.soft_labels is None:
        pure_proportions = _ASSUMED_PURITY * one_hot + (1 - _ASSUMED_PURITY) * task.class_proportions
        yield _compute_gains(candidate, 1e6 * pure_proportions)
    probabilities = task.compute_probabilities(totals)
    if task.soft_labels is not None or min(probabilities[label], 1 - probabilities[label]) <= _MAX_RARE_RATE:
        odds = probabilities * np.where(one_hot, _ASSUMED_ODDS_RATIO, 1)
        yield _compute_gains(candidate, 1e6 * odds / odds.sum())


def _refine_rule(
    candidate: CandidateRuleList, predicates: Conjunction, row_mask: BoolArray, min_rows: float = MIN_PEOPLE
) -> Rule:
    """Return a rule of `predicates`, refined within `row_mask` for the class distribution that they cover."""
    task = candidate.task
    rows = np.flatnonzero(task.search.compute_coverage(predicates, row_mask))
    totals = task.compute_class_totals(candidate.deciding_clauses, len(candidate.clause_indices), rows)
    gains = _compute_gains(candidate, totals.sum(axis=0))
    return task.make_rule(task.search.refine_conjunction(predicates, row_mask, gains, min_rows))


def _add_general_rules(candidate: CandidateRuleList) -> CandidateRuleList:
    """Return `candidate` with the new general rules that save at least half as much cost as the best of them."""
    task = candidate.task
    savings = {}
    for rule in _propose_general_rules(candidate):
        savings[rule] = candidate.cost - CandidateRuleList(task, _insert_rule(candidate, rule)).cost
    min_saving = max(max(savings.values(), default=0.0) / 2, 1e-6)
    for rule in sorted(savings, key=lambda rule: -savings[rule]):
        if savings[rule] < min_saving:
            break
        extended = CandidateRuleList(task, _insert_rule(candidate, rule))
        if candidate.cost - extended.cost >= min_saving:
            candidate = extended
    return candidate


def _propose_general_rules(candidate: CandidateRuleList) -> list[Rule]:
    """Return distinct rules that are grown on all rows, and on the rows of the default rule of `candidate`."""
    task = candidate.task
    # With many rows, the most informative first predicate is rarely so by chance.
    start_count = 3 if len(task.labels) < 5000 else 1
    error_totals = candidate.totals * (np.arange(task.class_count) != np.array(candidate.labels)[:, None])
    default_start = candidate.get_clause_range(len(candidate.rules) - 1).start
    rules: dict[frozenset[Predicate], Rule] = {}
    for first_clause in sorted({0, default_start}):
        row_mask = candidate.deciding_clauses >= first_clause
        labels = _rank_error_classes(error_totals[first_clause:].sum(axis=0))
        if first_clause == default_start and candidate.labels[-1] not in labels:
            labels.append(candidate.labels[-1])
        for label in labels:
            min_rows = _compute_min_rows(task, label)
            for gains in _estimate_gains(candidate, label, candidate.totals[first_clause:].sum(axis=0)):
                for predicates in task.search.grow_conjunctions(row_mask, gains, min_rows, start_count):
                    rule = _refine_rule(candidate, predicates, row_mask, min_rows)
                    rules.setdefault(frozenset(rule.predicates), rule)
    return list(rules.values())


def _insert_rule(candidate: CandidateRuleList, rule: Rule) -> Rules:
    """Return the rules of `candidate` with `rule` inserted at the index that minimizes the loss."""
    task = candidate.task
    if any(predicate.effect for clause in (rule, *candidate.rules) for predicate in clause.predicates):
        # The index of the lowest loss may break a monotonicity constraint, so each index is evaluated in full.
        alternatives = [
            (*candidate.rules[:index], rule, *candidate.rules[index:]) for index in range(len(candidate.rules))
        ]
        return candidate.choose_cheapest(*alternatives).rules
    rows = np.flatnonzero(rule.mask)
    covered = task.compute_class_totals(candidate.deciding_clauses, len(candidate.clause_indices), rows)
    remaining = candidate.totals - covered
    rule_totals = covered[::-1].cumsum(axis=0)[::-1]
    loss_changes = (task.compute_losses(remaining) * remaining - candidate.losses * candidate.totals).sum(axis=1)
    costs = loss_changes[::-1].cumsum()[::-1] + (task.compute_losses(rule_totals) * rule_totals).sum(axis=1)
    indices = reversed(range(len(candidate.rules)))
    best_index = min(indices, key=lambda index: costs[candidate.get_clause_range(index).start])
    return (*candidate.rules[:best_index], rule, *candidate.rules[best_index:])


def _add_exceptions(
    candidate: CandidateRuleList, min_support: float, exhausted_masks: list[BoolArray]
) -> CandidateRuleList:
    """Return `candidate` with each rule's best new exception. Row masks without one are added to `exhausted_masks`."""
    rule_index = 0
    while rule_index < len(candidate.rules):
        row_mask = candidate.deciding_clauses == candidate.get_clause_range(rule_index)[-1]
        min_changed_rows = _REMINING_THRESHOLD * np.count_nonzero(row_mask)
        if all(np.count_nonzero(row_mask ^ mask) > min_changed_rows for mask in exhausted_masks):
            extended = candidate.choose_cheapest(*_propose_exceptions(candidate, rule_index, row_mask, min_support))
            if extended is candidate:
                exhausted_masks.append(row_mask)
            candidate = extended
        rule_index += 1
    return candidate


def _propose_exceptions(
    candidate: CandidateRuleList, rule_index: int, row_mask: BoolArray, min_support: float
) -> list[Rules]:
    """Return variants of `candidate` with one more exception to the rule at `rule_index`, which decides `row_mask`."""
    task = candidate.task
    clause = candidate.get_clause_range(rule_index)[-1]
    observed_totals = candidate.totals if task.soft_labels is None else candidate.counts
    majority_label = int(observed_totals[clause].argmax())
    error_totals = candidate.totals[clause] * (np.arange(task.class_count) != majority_label)
    error_labels = _rank_error_classes(error_totals * (candidate.counts[clause] >= MIN_PEOPLE))
    conjunctions = []
    for label in error_labels:
        error_mask = row_mask & (task.labels == label)
        for gains in _estimate_gains(candidate, label, candidate.totals[clause]):
            conjunctions += mine_candidates(task.search, row_mask, error_mask, gains, min_support)
    # An exception in which the rule errs less often is infrequent among the errors, so Apriori cannot find it.
    if error_labels:
        for gains in _estimate_gains(candidate, majority_label, candidate.totals[clause]):
            conjunctions += task.search.grow_conjunctions(row_mask, gains)
    alternatives = []
    for predicates in dict.fromkeys(conjunctions):
        exceptions = (*candidate.rules[rule_index].exceptions, _refine_rule(candidate, predicates, row_mask))
        alternatives.append(candidate.with_exceptions(rule_index, exceptions))
    return alternatives


def _revise_clauses(candidate: CandidateRuleList) -> CandidateRuleList:
    """Refit, remove or move each clause of `candidate`, from last to first, where that lowers the cost."""
    clause = len(candidate.clause_indices) - 2
    while clause >= 0:
        index = candidate.clause_indices[clause]
        predicates = _refit_predicates(candidate, clause)
        alternatives = []
        if set(predicates) != set(candidate.get_clause(index).predicates):
            alternatives.append(candidate.with_predicates(index, predicates))
        revised = candidate.choose_cheapest(*alternatives, candidate.remove_clause(index))
        if revised is candidate:
            revised = candidate.choose_cheapest(*_list_reorderings(candidate, index))
        candidate = revised
        clause = min(clause, len(candidate.clause_indices) - 1) - 1
    return candidate


def _refit_predicates(candidate: CandidateRuleList, clause: int) -> Conjunction:
    """Return the predicates of `clause`, refined with the other clauses of `candidate` fixed."""
    task = candidate.task
    index = candidate.clause_indices[clause]
    rule = candidate.rules[index.rule]
    if index.exception is None:
        first_clause = clause - len(rule.exceptions)
        row_mask = candidate.deciding_clauses >= first_clause
        masks = np.array([*(exception.mask for exception in rule.exceptions), candidate.masks[-1]])
        clauses_if_covered = first_clause + find_first_match(masks)
        min_rows = _compute_min_rows(task, candidate.labels[clause])
    else:
        row_mask = rule.mask & (candidate.deciding_clauses >= clause)
        clauses_if_covered = clause
        min_rows = MIN_PEOPLE
    clauses_otherwise = clause + 1 + find_first_match(candidate.masks[clause + 1 :])
    gains = candidate.compute_row_losses(clauses_otherwise) - candidate.compute_row_losses(clauses_if_covered)
    predicates = candidate.get_clause(index).predicates
    return task.search.refine_conjunction(predicates, row_mask, task.apply_weights(gains), min_rows)


def _list_reorderings(candidate: CandidateRuleList, index: ClauseIndex) -> list[Rules]:
    """Return the rules with the general rule at `index` moved by one step, or to either end."""
    if index.exception is not None:
        return []
    rule = candidate.rules[index.rule]
    others = candidate.remove_clause(index)
    last_index = len(others) - 1
    new_indices = {0, max(index.rule - 1, 0), min(index.rule + 1, last_index), last_index} - {index.rule}
    return [(*others[:new_index], rule, *others[new_index:]) for new_index in sorted(new_indices)]
