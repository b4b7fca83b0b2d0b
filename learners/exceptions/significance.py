"""The p-value of an exception: Fisher's exact test, and a Bonferroni factor for the search space."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ...rules.common.arrays import BoolArray
from ...rules.disclosure import Groups
from ..design_effects import compute_split_design_effect


def compute_log_enrichment_p(mask: BoolArray, is_hit: BoolArray, groups: Groups) -> float:
    """Return the log p-value for `is_hit` being more frequent inside `mask` than outside, allowing for `groups`."""
    hit_count = int(np.count_nonzero(mask & is_hit))
    size = int(np.count_nonzero(mask))
    design_effect = compute_split_design_effect(mask, is_hit, groups)
    return compute_log_fisher_p(hit_count, size, int(np.count_nonzero(is_hit)), len(mask), design_effect)


@lru_cache(maxsize=1024)
def compute_log_fisher_p(
    hit_count: int, size: int, total_hit_count: int, total_size: int, design_effect: float = 1.0
) -> float:
    """Return the log probability that `size` of `total_size` rows contain at least `hit_count` of `total_hit_count`.

    Each cell of the 2-by-2 table is first divided by `design_effect`, and rounded.
    """
    if design_effect > 1:
        other_hit_count = round((total_hit_count - hit_count) / design_effect)
        other_miss_count = round((total_size - size - total_hit_count + hit_count) / design_effect)
        miss_count = round((size - hit_count) / design_effect)
        hit_count = round(hit_count / design_effect)
        size = hit_count + miss_count
        total_hit_count = hit_count + other_hit_count
        total_size = size + other_hit_count + other_miss_count
    if hit_count * total_size <= size * total_hit_count:
        # At or below the expected count, the exact p-value is about 0.5 or more, and is never needed.
        return 0.0
    total_miss_count = total_size - total_hit_count
    log_first_term = (
        _compute_log_binomial(total_hit_count, hit_count)
        + _compute_log_binomial(total_miss_count, size - hit_count)
        - _compute_log_binomial(total_size, size)
    )
    relative_term = 1.0
    relative_sum = 1.0
    for count in range(hit_count, min(size, total_hit_count)):
        numerator = (total_hit_count - count) * (size - count)
        relative_term *= numerator / ((count + 1) * (total_miss_count - size + count + 1))
        relative_sum += relative_term
        if relative_term < 1e-12 * relative_sum:
            break
    return log_first_term + math.log(relative_sum)


def compute_log_bonferroni_factor(nats: Sequence[float], rule_count: int, class_count: int) -> float:
    """Return the log of the weighted Bonferroni factor for an exception whose conditions have the lengths `nats`.

    The significance level is divided equally over `rule_count` rules and the other classes. Exceptions of one
    condition get half of that, those of two a quarter, and so on. The permutations of a conjunction pool their parts.
    """
    log_hypothesis_count = math.log(rule_count * max(class_count - 1, 1))
    return log_hypothesis_count + sum(nats) + len(nats) * math.log(2) - math.lgamma(len(nats) + 1)


def _compute_log_binomial(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
