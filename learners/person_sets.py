"""Bounded sets of people, with which the split searches check that a side of a split has `MIN_PEOPLE` people.

A set is an array of `MIN_PEOPLE` person codes, padded with -1. A full set stands for that many people or more, so the
union of several sets is full exactly when their rows together have enough people. An array of no sets means that each
row is a different person, and then the searches' own row counts decide.
"""

import numpy as np

from ..rules.common.arrays import IntArray
from ..rules.common.jit import register_helper, register_inline_helper
from ..rules.disclosure import MIN_PEOPLE, Groups


def get_kernel_groups(groups: Groups) -> IntArray:
    """Return `groups` in the one type that kernels take, where an empty array stands for None."""
    return np.zeros(0, np.intp) if groups is None else np.ascontiguousarray(groups, np.intp)


@register_helper
def create_person_sets(bin_count: int, groups: IntArray) -> IntArray:
    """Return an empty set for each bin, or no sets if `groups` is empty."""
    return np.full((bin_count if len(groups) else 0, MIN_PEOPLE), -1, np.intp)


@register_inline_helper
def add_person(sets: IntArray, set_index: int, person: int) -> None:
    """Add `person` to `sets[set_index]`, unless that is full. Adding -1 changes nothing."""
    if sets[set_index, MIN_PEOPLE - 1] >= 0:
        return
    for index in range(MIN_PEOPLE):
        if sets[set_index, index] < 0 or sets[set_index, index] == person:
            sets[set_index, index] = person
            return


@register_inline_helper
def has_too_few_people(sets: IntArray, set_index: int) -> bool:
    """Return whether `sets[set_index]` has fewer than `MIN_PEOPLE` people. False if there are no sets."""
    return len(sets) > 0 and sets[set_index, MIN_PEOPLE - 1] < 0


@register_helper
def count_required_bins(sets: IntArray, bin_indices: IntArray, from_end: bool) -> int:
    """Return how many of `bin_indices`, from the start or `from_end`, together have `MIN_PEOPLE` people.

    The result is 0 if there are no sets, and exceeds `len(bin_indices)` if all of the bins have too few people.
    """
    if not len(sets):
        return 0
    union = np.full((1, MIN_PEOPLE), -1, np.intp)
    for offset in range(len(bin_indices)):
        bin_index = bin_indices[len(bin_indices) - 1 - offset if from_end else offset]
        for index in range(MIN_PEOPLE):
            add_person(union, 0, sets[bin_index, index])
        if not has_too_few_people(union, 0):
            return offset + 1
    return len(bin_indices) + 1
