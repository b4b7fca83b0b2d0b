"""Fitting rules with exceptions to encoded training data."""

from dataclasses import replace
from typing import Any

from ...rules import ConjoinError, Model, RuleSet
from ...rules.values import flatten_clauses
from ..directions import resolve_directions
from ..parameters import check_limit
from ..training import TrainingData, make_random_state
from ..tree.growing import grow_tree
from .discovery import LabelledRows
from .general import GeneralRules
from .missing_values import assign_missing_directions, describe_missing_directions
from .repair import find_and_add_exceptions
from .sampling import refit_on_all_rows, sample_training_rows
from .selection import learn_rules
from .settings import get_settings

_NOTICEABLE_SHRINKAGE = 0.2


def fit_exception_rules(
    training: TrainingData,
    max_conditions: int | None = None,
    preset: str | None = None,
    significance: float = 0.05,
    random_state: Any = 0,
    increasing: Any = None,
    decreasing: Any = None,
) -> Model:
    """Return rules with exceptions for `training`. `ExceptionRulesClassifier` documents the other parameters."""
    settings = get_settings(preset, significance)
    random = make_random_state(random_state)
    condition_limit = check_limit("max_conditions", max_conditions)
    directions = resolve_directions(training, increasing, decreasing)
    if preset and directions:
        raise ConjoinError(
            "preset='paper' does not support increasing or decreasing. Omit the preset or the directions."
        )
    if preset:
        tree = grow_tree(training, max_conditions=max_conditions)
        general = GeneralRules(tree)
        parts = general.assign_parts(training.columns)
        weights = training.weights / training.weights.mean()
        rows = LabelledRows(training.columns, training.labels, parts, weights, training.groups)
        return find_and_add_exceptions(tree, general, rows, None, settings, random, condition_limit).model
    sample = sample_training_rows(training, random)
    candidate = learn_rules(sample, settings, condition_limit, directions)
    candidate = assign_missing_directions(candidate, sample)
    rules = refit_on_all_rows(candidate, training).to_rule_set(training.features)
    notes = (*training.notes, *describe_missing_directions(rules, training.features), *_describe_shrinkage(rules))
    training = replace(training, notes=notes)
    return training.build_probability_model("rules", rules, "list of rules with exceptions")


def _describe_shrinkage(rules: RuleSet) -> tuple[str, ...]:
    """Return a note if a risk in the two-class `rules` is far from the rate among that rule's own rows."""
    for clause in flatten_clauses(rules.clauses):
        if clause.outputs and clause.counts and len(clause.counts) == 2 and any(clause.counts):
            observed_rate = clause.counts[1] / sum(clause.counts)
            if abs(clause.outputs[1] - observed_rate) > _NOTICEABLE_SHRINKAGE:
                return (
                    "A small rule's risk is less extreme than its counts. It was chosen because of those rows, so the "
                    "risk allows for chance and draws on similar rows.",
                )
    return ()
