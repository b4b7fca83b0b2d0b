"""Assignment of rows to folds, and subsampling of large tables."""

import numpy as np
from numpy.random import Generator

from ...rules import ConjoinError
from ...rules.common.arrays import BoolArray, IntArray
from ...rules.disclosure import Groups


def assign_folds(labels: IntArray, groups: Groups, fold_count: int, random: Generator) -> IntArray:
    """Return each row's fold, of at most `fold_count`. Folds are stratified by `labels`, and do not split `groups`.

    Groups are sorted by their rarest class and then by size, and assigned round-robin. Unlike StratifiedGroupKFold,
    this has no Python loop over the groups.
    """
    codes = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    group_sizes = np.bincount(codes)
    class_sizes = np.bincount(labels)
    class_count = len(class_sizes)
    fold_count = min(fold_count, int(class_sizes.min()))
    class_ranks = np.argsort(np.argsort(class_sizes, stable=True))
    rarest_ranks = np.full(len(group_sizes), class_count)
    np.minimum.at(rarest_ranks, codes, class_ranks[labels])
    order = np.lexsort((random.random(len(group_sizes)), -group_sizes, rarest_ranks))
    folds = (np.argsort(order) % fold_count)[codes]

    counts = np.bincount(folds * class_count + labels, minlength=fold_count * class_count)
    has_class = counts.reshape(fold_count, class_count) > 0
    is_trained = has_class.sum(axis=0) >= 2
    is_tested = has_class[has_class.sum(axis=1) > 1].any(axis=0)
    if not (is_trained & is_tested).all():
        raise ConjoinError(
            "groups cannot be split into folds so that each class is both trained on and tested. "
            "Use smaller groups, or none."
        )
    return folds


def sample_rows(positive: BoolArray, max_rows: int, random: Generator) -> IntArray:
    """Return at most `max_rows` sorted row indices, of which up to half are reserved for the rarer class."""
    if len(positive) <= max_rows:
        return np.arange(len(positive))
    rare_rows, common_rows = sorted((np.flatnonzero(positive), np.flatnonzero(~positive)), key=len)
    rare_rows = random.choice(rare_rows, min(len(rare_rows), max_rows // 2), replace=False)
    common_rows = random.choice(common_rows, max_rows - len(rare_rows), replace=False)
    return np.sort(np.append(rare_rows, common_rows))
