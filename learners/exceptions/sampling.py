"""Searching a large table through a sample, and recounting the rules on all rows.

A condition's penalty is proportional to the row count, so any condition that would be retained shows in a sample too.
"""

from dataclasses import replace

import numpy as np

from ...formats.groups import compact_groups
from ..training import TrainingData
from .candidates import CandidateRuleList, build_task
from .search import ConjunctionSearch, Predicate, evaluate_condition

MAX_SEARCH_ROWS = 100_000
_MIN_ROWS_PER_CLASS = 2_000


def sample_training_rows(training: TrainingData, random: np.random.RandomState) -> TrainingData:
    """Return about `MAX_SEARCH_ROWS` rows of `training`. Rare classes are oversampled, and down-weighted to match."""
    labels = training.labels
    if len(labels) <= MAX_SEARCH_ROWS:
        return training
    class_rates = _MIN_ROWS_PER_CLASS / np.bincount(labels).clip(min=1)
    sampling_rates = class_rates.clip(MAX_SEARCH_ROWS / len(labels), 1)[labels]
    rows = np.flatnonzero(random.random_sample(len(labels)) < sampling_rates)
    return replace(
        training,
        columns=training.columns[:, rows],
        labels=labels[rows],
        weights=training.weights[rows] / sampling_rates[rows],
        rows=training.rows[rows],
        groups=compact_groups(training.groups, rows),
    )


def refit_on_all_rows(candidate: CandidateRuleList, training: TrainingData) -> CandidateRuleList:
    """Return the rules of `candidate` with their counts and probabilities on all rows of `training`."""
    if len(candidate.task.labels) == len(training.labels):
        return candidate
    search = ConjunctionSearch((), len(training.labels), 0.0, 0.0)
    task = build_task(training, search, candidate.task.significance)

    def evaluate_predicate(predicate: Predicate) -> Predicate:
        return replace(predicate, mask=evaluate_condition(predicate.condition, training.features, training.columns))

    return candidate.transfer_to_task(task, evaluate_predicate)
