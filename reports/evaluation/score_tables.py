"""Rows aggregated by distinct score, which is all that the ranking and calibration metrics depend on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...learners.design_effects import compute_cluster_error
from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import Groups


class GroupedRows(NamedTuple):
    """For each row: the index of its score in a `ScoreTable`, its outcome, and its person."""

    score_indices: IntArray
    outcomes: BoolArray
    groups: IntArray


class ScoreTable(NamedTuple):
    """Distinct `scores` in increasing order, with the number of positive and negative rows that have each."""

    scores: FloatArray
    positives: FloatArray
    negatives: FloatArray
    grouped_rows: GroupedRows | None = None

    @property
    def row_counts(self) -> FloatArray:
        return self.positives + self.negatives

    @property
    def has_both_classes(self) -> bool:
        return bool(self.positives.any() and self.negatives.any())

    def compute_error(self, if_positive: FloatArray, if_negative: FloatArray) -> float:
        """Return the standard error of an estimate, from the influence on it of a row of each score and outcome."""
        error = math.sqrt(self.positives @ if_positive**2 + self.negatives @ if_negative**2)
        return max(error, self.compute_cluster_error(if_positive, if_negative))

    def compute_cluster_error(self, if_positive: FloatArray, if_negative: FloatArray) -> float:
        """Return the cluster-robust standard error for the same influences, or 0 if rows are not grouped."""
        if self.grouped_rows is None:
            return 0.0
        score_indices, outcomes, groups = self.grouped_rows
        return compute_cluster_error(np.where(outcomes, if_positive[score_indices], if_negative[score_indices]), groups)


def tabulate_scores(scores: FloatArray, outcomes: BoolArray, groups: Groups = None) -> ScoreTable:
    """Return the table of `scores`, which contain no NaN, and `outcomes`."""
    distinct_scores, row_counts = np.unique(scores, return_counts=True)
    positive_indices = np.searchsorted(distinct_scores, np.sort(scores[outcomes]))
    positives = np.bincount(positive_indices, minlength=len(distinct_scores)).astype(np.float64)
    grouped_rows = None
    if groups is not None:
        grouped_rows = GroupedRows(np.searchsorted(distinct_scores, scores), outcomes, groups)
    return ScoreTable(distinct_scores, positives, row_counts - positives, grouped_rows)


def merge_score_tables(tables: Sequence[ScoreTable]) -> ScoreTable:
    """Return the table of the rows of all `tables`. Their scores may be repeated and in any order."""
    scores, score_indices = np.unique(np.concatenate([table.scores for table in tables]), return_inverse=True)
    positives = np.bincount(score_indices, np.concatenate([table.positives for table in tables]))
    negatives = np.bincount(score_indices, np.concatenate([table.negatives for table in tables]))
    return ScoreTable(scores, positives.astype(np.float64), negatives.astype(np.float64))
