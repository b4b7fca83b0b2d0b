"""Shortening a learned rule list, and nesting its small rules as exceptions."""

import numpy as np

from .candidates import CandidateRuleList, ClauseIndex, Rules

_MIN_PARENT_SIZE_RATIO = 3
"""A rule becomes an exception only to a rule that covers this many times its rows."""


def prune_rules(candidate: CandidateRuleList, max_conditions: float) -> CandidateRuleList:
    """Return `candidate` without the conditions that do not lower its cost, and with at most `max_conditions`."""
    candidate = _prune_by_cost(candidate)
    candidate = _nest_small_rules(candidate)
    candidate = _prune_by_cost(candidate)
    while candidate.condition_count > max_conditions:
        candidate = _prune_least_useful(candidate, candidate.condition_count - max_conditions)
    return candidate


def _prune_least_useful(candidate: CandidateRuleList, excess_count: float) -> CandidateRuleList:
    """Return the simplification of `candidate` with the least loss per removed condition, up to `excess_count`."""

    def compute_loss_per_condition(simplified: CandidateRuleList) -> float:
        removed_count = min(candidate.condition_count - simplified.condition_count, excess_count)
        return (simplified.loss - candidate.loss) / removed_count

    alternatives = []
    for index in candidate.clause_indices[:-1]:
        alternatives += _list_simplifications(candidate, index)
    return min((CandidateRuleList(candidate.task, rules) for rules in alternatives), key=compute_loss_per_condition)


def _nest_small_rules(candidate: CandidateRuleList) -> CandidateRuleList:
    """Convert each rule of `candidate` that only overrides a broader rule to its exception, if no accuracy is lost."""
    rule_index = len(candidate.rules) - 2
    while rule_index >= 0:
        if not candidate.rules[rule_index].exceptions:
            candidate = _nest_rule(candidate, rule_index)
        rule_index = min(rule_index, len(candidate.rules) - 1) - 1
    return candidate


def _nest_rule(candidate: CandidateRuleList, rule_index: int) -> CandidateRuleList:
    """Return `candidate` with the rule at `rule_index` as an exception, or unchanged if that is worse."""
    clause = candidate.get_clause_range(rule_index)[-1]
    rest = CandidateRuleList(candidate.task, candidate.remove_clause(ClauseIndex(rule_index)))
    fallback_clauses = rest.deciding_clauses[candidate.deciding_clauses == clause]
    overridden_counts = np.bincount(fallback_clauses, minlength=len(rest.clause_indices))
    overridden_counts[np.equal(rest.labels, candidate.labels[clause])] = 0
    parent_index = rest.clause_indices[overridden_counts.argmax()].rule
    parent_size = rest.counts[rest.get_clause_range(parent_index)].sum()
    if parent_size <= _MIN_PARENT_SIZE_RATIO * candidate.counts[clause].sum():
        return candidate
    exceptions = (candidate.rules[rule_index], *rest.rules[parent_index].exceptions)
    nested = CandidateRuleList(candidate.task, rest.with_exceptions(parent_index, exceptions))
    has_all_clauses = len(nested.clause_indices) == len(candidate.clause_indices)
    return nested if has_all_clauses and nested.cost < candidate.cost + 0.5 else candidate


def _list_simplifications(candidate: CandidateRuleList, index: ClauseIndex) -> list[Rules]:
    """Return the rules of `candidate` without the clause at `index`, and without each one of its predicates."""
    simplifications = [candidate.remove_clause(index)]
    predicates = candidate.get_clause(index).predicates
    if len(predicates) > 1:
        for removed in predicates:
            others = tuple(predicate for predicate in predicates if predicate is not removed)
            simplifications.append(candidate.with_predicates(index, others))
    return simplifications


def _prune_by_cost(candidate: CandidateRuleList) -> CandidateRuleList:
    """Remove clauses and predicates from `candidate` until no removal lowers its cost."""
    while True:
        previous = candidate
        for clause in reversed(range(len(candidate.clause_indices) - 1)):
            if clause < len(candidate.clause_indices) - 1:
                simplifications = _list_simplifications(candidate, candidate.clause_indices[clause])
                candidate = candidate.choose_cheapest(*simplifications)
        if candidate is previous:
            return candidate
