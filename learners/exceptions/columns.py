"""The columns that the search scans: binned features, their named groups, and equalities of two features.

A condition's description length in nats is minus the log of its prior probability. The priors add up to at most 1.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.special import gammaln, xlogy

from ...rules import Feature, Member, Missing, Same, Threshold
from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import MIN_PEOPLE
from ..thresholds import compute_cut_points, round_cut

type AtomicCondition = Threshold | Member | Missing | Same
type _FeatureValues = tuple[Feature, FloatArray]
type _FeaturePair = tuple[_FeatureValues, _FeatureValues]

MAX_LISTED_CATEGORIES = 12
"""The size limit of a condition's set of categories, for readability."""

_MAX_CATEGORIES = 65_000
_MAX_PAIRS = 4
_MAX_PAIRED_FEATURES = 300
_MAX_PAIR_COMPARISONS = 20_000_000
_MISSING_PASSES_PRIOR = 0.2
"""The prior probability that a condition ends in "or is missing"."""


class Column(NamedTuple):
    """A binned column, and the conditions that can be built on it."""

    name: str
    bins: NDArray[np.uint16]
    """Each row's bin, in the layout that `scan_columns` documents."""
    unordered: bool
    nats: FloatArray
    """The description length of a condition, by its number of selected bins. Infinite if there is no such condition.

    The last entry is the additional length if missing values pass.
    """
    build_condition: Callable[[BoolArray], AtomicCondition]
    """Returns the condition for a mask of passing bins."""
    direction: int = 0
    """1 if the risk must not fall as the value rises, -1 if it must not rise, and otherwise 0."""


def build_search_columns(
    features: Sequence[Feature],
    matrix: FloatArray,
    labels: IntArray,
    max_listed_categories: int,
    directions: Mapping[str, int] = frozendict(),
) -> list[Column]:
    """Return the columns for the encoded `matrix`, sorted by information about `labels` and then by feature name.

    A feature in `directions` gets only thresholds, since sets and equalities are not monotone.
    """
    by_name = sorted(zip(features, matrix, strict=True), key=lambda pair: pair[0].name)
    observed = [(feature, values) for feature, values in by_name if not np.isnan(values).all()]
    pairs = _list_comparable_pairs(
        [(feature, values) for feature, values in observed if feature.name not in directions]
    )
    feature_nats = math.log(len(observed) + bool(pairs) or 1)
    cuts = compute_cut_points(features, matrix)
    columns = []
    for feature, values in observed:
        direction = directions.get(feature.name, 0)
        group_columns = [] if direction else list(_iter_group_columns(feature, values))
        if feature.kind == "category" and not direction:
            column = _build_category_column(feature, values, max_listed_categories)
        else:
            column = _build_ordered_column(feature, values, cuts)._replace(direction=direction)
        columns.append(_add_selection_nats(column, feature_nats + math.log(2 if group_columns else 1)))
        for column in group_columns:
            columns.append(_add_selection_nats(column, feature_nats + math.log(2 * len(group_columns))))
    # Pairs come last, so that a tie goes to the condition on a single feature, which is easier to read.
    for column in _build_pair_columns(pairs, labels):
        columns.append(_add_selection_nats(column, feature_nats + math.log(2 * len(pairs))))
    return sorted(columns, key=lambda column: -round(_compute_information(column.bins, labels), 6))


def _compute_information(bins: NDArray[np.integer], labels: IntArray) -> float:
    """Return the mutual information of `bins` and `labels` in nats over all rows, minus its expectation by chance."""
    class_count = labels.max() + 1
    counts = np.bincount(bins.astype(np.intp) * class_count + labels, minlength=(int(bins.max()) + 1) * class_count)
    counts = counts.reshape(-1, class_count)
    by_bin = counts.sum(axis=1)
    by_class = counts.sum(axis=0)
    nats = xlogy(counts, counts).sum() - xlogy(by_bin, by_bin).sum() - xlogy(by_class, by_class / len(labels)).sum()
    return float(nats - (np.count_nonzero(by_bin) - 1) * (class_count - 1) / 2)


def _add_selection_nats(column: Column, selection_nats: float) -> Column:
    """Return `column` with `selection_nats` and the length of the missing values' direction added to its lengths."""
    nats = column.nats + selection_nats
    if np.count_nonzero(column.bins == len(column.nats) - 1) >= MIN_PEOPLE:
        nats -= math.log(1 - _MISSING_PASSES_PRIOR)
        nats[-1] = math.log(1 / _MISSING_PASSES_PRIOR - 1)
    else:
        nats[-1] = math.inf
    return column._replace(nats=nats)


def _assign_missing_bin(
    bins: NDArray[np.number | np.bool_], values: FloatArray, missing_bin: int
) -> NDArray[np.uint16]:
    return np.where(np.isnan(values), missing_bin, bins).astype(np.uint16)


def _build_ordered_column(feature: Feature, values: FloatArray, numeric_cuts: Mapping[str, FloatArray]) -> Column:
    """Return the column of a numeric or ordered `feature`, whose conditions are thresholds."""
    cuts = numeric_cuts.get(feature.name, np.arange(0.5, len(feature.categories) - 1, dtype=np.float64))
    priors = np.zeros(len(cuts) + 2)
    priors[0] = np.isnan(values).any()
    priors[1:-1] = 1.0 if feature.is_integer else _compute_cut_priors(cuts)
    nats = np.full(len(priors), math.inf)
    nats[priors > 0] = np.log(2 * priors.sum() / priors[priors > 0])

    def build_condition(passing: BoolArray) -> AtomicCondition:
        upper_passes = bool(passing[-2])
        missing_passes = bool(passing[-1])
        lower_bin_count = np.count_nonzero(passing[:-1] != upper_passes)
        if not lower_bin_count:
            return Missing(feature.name, negated=upper_passes)
        if feature.categorical:
            return Member(feature.name, feature.categories[:lower_bin_count], upper_passes, missing_passes)
        bound = round_cut(feature, float(cuts[lower_bin_count - 1]))
        return Threshold(feature.name, ">" if upper_passes else "<=", bound, missing_passes)

    bins = _assign_missing_bin(np.searchsorted(cuts, values), values, len(cuts) + 1)
    return Column(feature.name, bins, False, nats, build_condition)


def _compute_cut_priors(cuts: FloatArray) -> FloatArray:
    """Return unnormalized priors for `cuts` that favor fewer decimal digits."""
    if not len(cuts):
        return cuts
    exponents = np.array([Decimal(repr(cut)).normalize().as_tuple().exponent for cut in cuts.tolist()])
    return 4.0 ** np.clip(exponents - np.median(exponents), -1, 2)


def _build_category_column(feature: Feature, values: FloatArray, max_listed_categories: int) -> Column:
    """Return the column of an unordered `feature`, whose conditions are sets of up to `max_listed_categories`."""
    count = min(len(feature.categories), _MAX_CATEGORIES)
    min_size = 0 if np.isnan(values).any() else 1
    max_size = min(max(count // 2, 1), max_listed_categories, count)
    sizes = np.arange(min_size, max_size + 1)
    size_priors = 1 / np.maximum(sizes, 1) ** 2
    log_subset_counts = gammaln(count + 1) - gammaln(sizes + 1) - gammaln(count - sizes + 1)
    nats = np.full(count + 2, math.inf)
    nats[sizes] = log_subset_counts - np.log(size_priors / size_priors.sum())
    nats[sizes] += np.where(2 * sizes == count, 0, math.log(2))

    def build_condition(passing: BoolArray) -> AtomicCondition:
        negated = bool(passing[-2])
        labels = tuple(feature.categories[code] for code in np.flatnonzero(passing[:-2] != negated))
        if not labels:
            return Missing(feature.name, negated)
        return Member(feature.name, labels, negated, bool(passing[-1]))

    bins = _assign_missing_bin(np.minimum(values, count), values, count + 1)
    return Column(feature.name, bins, True, nats, build_condition)


def _build_binary_column(condition: Member | Same, mask: BoolArray, values: FloatArray) -> Column:
    """Return a column for `condition`, which holds on `mask`, and its negation. NaN in `values` marks missing rows."""

    def build_condition(passing: BoolArray) -> AtomicCondition:
        return replace(condition, negated=not passing[0], blank=bool(passing[-1]))

    nats = np.array([math.inf, math.log(2), math.inf])
    return Column(condition.feature, _assign_missing_bin(~mask, values, 2), False, nats, build_condition)


def _iter_group_columns(feature: Feature, values: FloatArray) -> Iterator[Column]:
    """Yield a column for each named group of categories of `feature`."""
    for _, group_labels in feature.groups:
        labels = tuple(label for label in feature.categories if label in group_labels)
        if 1 < len(labels) < len(feature.categories):
            mask = np.isin(values, [feature.codes[label] for label in labels])
            yield _build_binary_column(Member(feature.name, labels), mask, values)


def _list_comparable_pairs(observed: Sequence[_FeatureValues]) -> list[_FeaturePair]:
    """Return the pairs of `observed` features that have over two thirds of their categories in common."""
    categorical = [
        ((feature, values), frozenset(feature.categories))
        for feature, values in observed
        if len(feature.categories) > 1
    ]
    if len(categorical) > _MAX_PAIRED_FEATURES:
        return []
    pairs = []
    for (first, first_labels), (second, second_labels) in combinations(categorical, 2):
        if 3 * len(first_labels & second_labels) > 2 * len(first_labels | second_labels):
            pairs.append((first, second))
    return pairs


def _build_pair_columns(pairs: Sequence[_FeaturePair], labels: IntArray) -> list[Column]:
    """Return equality columns for the few `pairs` with the highest chi-square statistic against `labels`."""
    if not pairs:
        return []
    codes = _encode_shared_categories(pairs)
    sample = slice(None, None, len(labels) * len(pairs) // _MAX_PAIR_COMPARISONS + 1)
    is_equal = np.array([codes[first.name][sample] == codes[second.name][sample] for (first, _), (second, _) in pairs])
    classes, class_sizes = np.unique(labels[sample], return_counts=True)
    observed_counts = np.array([is_equal[:, labels[sample] == label].sum(axis=1) for label in classes])
    equal_rates = is_equal.mean(axis=1)
    expected_counts = class_sizes[:, None] * equal_rates
    chi_square = ((observed_counts - expected_counts) ** 2 / (expected_counts * (1 - equal_rates) + 1)).sum(axis=0)
    columns = []
    for index in np.argsort(-chi_square, stable=True)[:_MAX_PAIRS]:
        (first, first_values), (second, second_values) = pairs[index]
        shared_labels = tuple(label for label in first.categories if label in second.codes)
        condition = Same(first.name, second.name, shared_labels)
        mask = codes[first.name] == codes[second.name]
        columns.append(_build_binary_column(condition, mask, first_values + second_values))
    return columns


def _encode_shared_categories(pairs: Sequence[_FeaturePair]) -> dict[str, NDArray[np.int32]]:
    """Return the values of each feature in `pairs` as codes that are equal across features for equal labels."""
    by_name = {feature.name: (feature, values) for pair in pairs for feature, values in pair}
    label_codes: dict[object, int] = {}
    codes = {}
    for index, (feature, values) in enumerate(by_name.values()):
        code_table = [label_codes.setdefault(label, len(label_codes)) for label in feature.categories]
        # Unlisted categories and missing values get a code that no other feature has.
        code_table.append(~index)
        codes[feature.name] = np.array(code_table, np.int32)[np.nan_to_num(values, nan=-1).astype(np.intp)]
    return codes
