"""Candidate exceptions: Apriori over a rule's misclassified rows, with itemsets scored on all of its rows."""

import math
import warnings

import numpy as np
import pandas

from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import MIN_PEOPLE
from .scanning import INFORMATION
from .search import Conjunction, ConjunctionSearch

with warnings.catch_warnings():  # Importing mlxtend enables every library's deprecation warnings.
    from mlxtend.frequent_patterns import apriori

_MAX_ITEMS = 10
_MAX_ITEMSET_SIZE = 3
_MAX_TRANSACTIONS = 256


def mine_candidates(
    search: ConjunctionSearch, row_mask: BoolArray, error_mask: BoolArray, gains: FloatArray, min_support: float
) -> list[Conjunction]:
    """Return unrefined candidate exceptions to the rule that decides `row_mask` and misclassifies `error_mask`.

    Apriori finds predicates that are only jointly informative. A greedy conjunction contributes items that are only
    conditionally informative.
    """
    greedy = next(iter(search.grow_conjunctions(row_mask, gains)), ())
    # A sample is enough for Apriori, because its itemsets are then scored on all rows.
    error_rows = np.flatnonzero(error_mask)
    sampled_rows = error_rows[:: len(error_rows) // _MAX_TRANSACTIONS + 1]
    mined = find_best_itemset(search, row_mask, sampled_rows, gains, min_support, greedy)
    candidates = [mined] if set(greedy) == set(mined) else [mined, greedy]
    return [candidate for candidate in candidates if candidate]


def find_best_itemset(
    search: ConjunctionSearch,
    row_mask: BoolArray,
    error_rows: IntArray,
    gains: FloatArray,
    min_support: float,
    extra_items: Conjunction = (),
) -> Conjunction:
    """Return the itemset with the highest net `gains` in `row_mask`, of those with `min_support` in `error_rows`."""
    rows = np.flatnonzero(row_mask)
    best_predicates = [predicate for _, predicate in search.find_best_predicates(rows, gains, INFORMATION, _MAX_ITEMS)]
    items = list(dict.fromkeys([*best_predicates, *extra_items]))
    # Half a row is subtracted, so that rounding cannot drop an itemset that has exactly `min_support`.
    min_count = max(math.ceil(min_support * len(error_rows) - 1e-9), MIN_PEOPLE // 2 + 1) - 0.5
    if not items or min_count > len(error_rows):
        return ()
    transactions = pandas.DataFrame(np.array([item.mask[error_rows] for item in items]).T)
    frequent = apriori(transactions, min_count / len(error_rows), max_len=_MAX_ITEMSET_SIZE)["itemsets"].tolist()
    if not frequent:
        return ()

    # Short itemsets are padded with -1, the index of an extra item that is always true.
    itemsets = np.array([sorted(itemset) + [-1] * (_MAX_ITEMSET_SIZE - len(itemset)) for itemset in frequent])
    item_masks = np.array([*(item.mask[rows] for item in items), np.ones(len(rows), np.bool_)])
    item_penalties = np.array([*(item.penalty for item in items), 0.0])
    net_gains = -item_penalties[itemsets].sum(axis=1)
    gains = gains[rows]
    for has_sign in (gains > 0, gains < 0):
        if has_sign.any():
            net_gains += _count_covered_rows(item_masks.compress(has_sign, axis=1), itemsets) * gains[has_sign].mean()
    return tuple(items[index] for index in itemsets[net_gains.argmax()] if index >= 0)


def _count_covered_rows(item_masks: BoolArray, itemsets: IntArray) -> FloatArray:
    """Return, for each of `itemsets`, the number of rows in which all of its `item_masks` are true."""
    packed = np.packbits(item_masks, axis=1)
    words = np.zeros((len(packed), math.ceil(packed.shape[1] / 8)), np.uint64)
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    covered = words[itemsets[:, 0]]
    for item_indices in itemsets.T[1:]:
        covered &= words[item_indices]
    return np.bitwise_count(covered).sum(axis=1, dtype=np.float64)
