"""Detection of integer identifiers with repeated values, from their distribution and from the other columns."""

from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...rules.common.arrays import FloatArray, IntArray
from .identifiers import MIN_VALUE_COUNT
from .normalization import split_words

_MEASUREMENT_WORDS = {"age", "year", "month", "week", "day", "days", "hour", "time", "date", "income", "amount"}
_SAMPLE_SIZE = 512
_MAX_MEAN_ROWS_PER_VALUE = 100
_MAX_SERIAL_GAP = 3
_MAX_COMPARED_ROWS = 20_000
_MIN_VALUE_CHANGES = 10
"""A column must change this often between adjacent identifiers, or its constancy within them may be chance."""


class CodeLikelihood(Enum):
    """How much the distribution of an integer column resembles that of assigned codes."""

    UNLIKELY = auto()
    POSSIBLE = auto()
    """Serial runs or a uniform spread, which some measurements have too. Confirmed by `has_constant_column`."""
    LIKELY = auto()
    """Flat, and numbered as codes usually are. Confirmed by `has_clusters` or `has_constant_column`."""


def assess_integer_codes(name: str, numbers: NDArray[Any]) -> CodeLikelihood:
    """Return how much `numbers`, the column called `name`, are distributed as codes with repeats are.

    Codes are many repeated integers with flat frequencies, whereas a measurement has a mode and tails.
    """
    stride = max(1, len(numbers) // _SAMPLE_SIZE)
    sample = numbers[::stride]
    if _suggests_measurement(name) or np.fmax.reduce(sample, initial=0) < MIN_VALUE_COUNT - 1:
        return CodeLikelihood.UNLIKELY
    if sample.dtype.kind == "f":
        sample = sample[np.isfinite(sample)]
        if (sample != np.floor(sample)).any():
            return CodeLikelihood.UNLIKELY
    if len(sample) < 2 * MIN_VALUE_COUNT:
        return CodeLikelihood.UNLIKELY
    sorted_sample = np.sort(sample)
    values, counts = _count_sorted_values(sorted_sample)
    if len(values) < MIN_VALUE_COUNT - 1 or values[0] < 0:
        return CodeLikelihood.UNLIKELY
    is_sorted = bool((sorted_sample == sample).all())
    if stride > 1:
        may_cover_few_rows = 2 * len(values) >= min(len(sample), len(numbers) / _MAX_MEAN_ROWS_PER_VALUE)
        if not (may_cover_few_rows or is_sorted or _is_uniform(sorted_sample)):
            return CodeLikelihood.UNLIKELY
        values, counts = _count_sorted_values(np.sort(numbers[np.isfinite(numbers)]))
        if (values != np.floor(values)).any():
            return CodeLikelihood.UNLIKELY
    if not MIN_VALUE_COUNT <= len(values) <= counts.sum() / 1.5 or _has_central_mode(counts):
        return CodeLikelihood.UNLIKELY

    is_uniform = _is_uniform(sorted_sample)
    # Serial numbers usually start near 0 or have leading digits. Ages and rates start in between.
    has_serial_start = not 10 <= values[0] < 100
    is_dense = len(values) >= 0.5 * (values[-1] - values[0])
    if has_serial_start and (is_sorted or (is_uniform and (is_dense or values[0] >= 1000))):
        return CodeLikelihood.LIKELY
    # A sparse, non-uniform column may be a measurement that was taken once for each person, such as a salary.
    has_serial_runs = 2 * np.count_nonzero(np.diff(values) <= _MAX_SERIAL_GAP) > len(values)
    return CodeLikelihood.POSSIBLE if has_serial_runs or is_uniform else CodeLikelihood.UNLIKELY


def has_clusters(numbers: NDArray[Any], other_columns: Iterable[FloatArray]) -> bool:
    """Return whether rows with the same value in `numbers` resemble each other as one person's rows do.

    A measurement is related smoothly to `other_columns`, whereas adjacent identifiers denote unrelated people.
    """
    is_present = np.isfinite(numbers)
    values, codes = np.unique(numbers[is_present], return_inverse=True)
    run_count = np.count_nonzero(np.diff(codes)) + 1
    min_correlation = 0.1 if run_count <= 1.05 * len(values) else 0.9
    correlations = [_compute_intraclass_correlation(codes, column[is_present]) for column in other_columns]
    correlations = [correlation for correlation in correlations if correlation is not None]
    # If no column varies within a value, the rows are duplicates, and every column would qualify.
    return bool(correlations) and max(correlations) >= min_correlation and min(correlations) < 1


def has_constant_column(numbers: NDArray[Any], other_columns: Iterable[FloatArray]) -> bool:
    """Return whether one of `other_columns` is constant within each value of `numbers`, as a person's sex is.

    That column must not be a smooth function of `numbers`. Another must vary, or the rows are merely duplicates.
    """
    order = numbers.argsort()
    has_equal_successor = np.append(numbers[order[1:]] == numbers[order[:-1]], False)
    has_equal_predecessor = np.append(False, has_equal_successor[:-1])
    is_repeated = has_equal_successor | has_equal_predecessor
    rows = order[is_repeated][:_MAX_COMPARED_ROWS]
    is_same_value = has_equal_predecessor[is_repeated][1:_MAX_COMPARED_ROWS]
    matrix = np.array([column[rows] for column in other_columns], ndmin=2)
    if not matrix.size:
        return False
    # Both comparisons are false for NaN, so a missing value is not a change.
    is_change = (matrix[:, 1:] < matrix[:, :-1]) | (matrix[:, 1:] > matrix[:, :-1])
    changes_within = (is_change & is_same_value).sum(axis=1)
    changes_between = is_change.sum(axis=1) - changes_within
    if changes_within.max() <= np.count_nonzero(is_same_value) / 4:
        return False
    # The tolerance allows for a few data entry errors.
    is_constant = (changes_between >= _MIN_VALUE_CHANGES) & (changes_within <= changes_between / 20)
    codes = np.append(0, np.cumsum(~is_same_value))
    return any((_compute_intraclass_correlation(codes, column) or 0.0) >= 0.9 for column in matrix[is_constant])


def _count_sorted_values(sorted_numbers: NDArray[Any]) -> tuple[NDArray[Any], IntArray]:
    """Return the distinct values of `sorted_numbers` and their counts, as `np.unique` does but without sorting."""
    is_boundary = np.ones(len(sorted_numbers) + 1, np.bool_)
    is_boundary[1:-1] = sorted_numbers[1:] != sorted_numbers[:-1]
    (boundaries,) = is_boundary.nonzero()
    return sorted_numbers[boundaries[:-1]], boundaries[1:] - boundaries[:-1]


def _has_central_mode(counts: IntArray) -> bool:
    """Return whether the middle half of `counts`, the frequencies of sorted values, is well above the outer half."""
    quartile = len(counts) // 4
    count_list = counts.tolist()
    outer_mean = (sum(count_list[:quartile]) + sum(count_list[-quartile:])) / (2 * quartile)
    inner_mean = sum(count_list[quartile:-quartile]) / (len(counts) - 2 * quartile)
    return inner_mean > 1.7 * outer_mean


def _is_uniform(sorted_numbers: NDArray[Any]) -> bool:
    """Return whether the Kolmogorov-Smirnov distance of `sorted_numbers` from a uniform distribution is small."""
    quantiles = (sorted_numbers - sorted_numbers[0]) / (sorted_numbers[-1] - sorted_numbers[0])
    expected_quantiles = np.arange(len(quantiles)) / (len(quantiles) - 1)
    return bool(np.abs(quantiles - expected_quantiles).max() <= 0.2)


def _compute_intraclass_correlation(codes: IntArray, column: NDArray[Any]) -> float | None:
    """Return the fraction of the variance of `column` that `codes` explain beyond a smooth trend.

    Returns 0 if that is insignificant, and None for a column that is constant or mostly missing.
    """
    is_present = np.isfinite(column)
    codes = codes[is_present]
    column = column[is_present]
    sizes = np.bincount(codes)
    group_count = np.count_nonzero(sizes)
    if group_count < 20 or len(column) < 1.2 * group_count or not np.ptp(column):
        return None
    column = (column - column.mean()) / column.std()
    means = np.bincount(codes, column) / sizes.clip(min=1)
    within_variance = np.square(column - means[codes]).sum() / (len(column) - group_count)
    adjacent_variance = np.square(np.diff(means[sizes > 0])).mean() / 2
    sampling_variance = within_variance * (1 / sizes[sizes > 0]).mean()
    if adjacent_variance < 0.2 or adjacent_variance < sampling_variance * (1 + 6 * np.sqrt(3 / group_count)):
        return 0.0 if within_variance > 1e-12 else None
    between_variance = adjacent_variance - sampling_variance
    return round(float(between_variance / (between_variance + within_variance)), 9)


@lru_cache(maxsize=4096)
def _suggests_measurement(name: str) -> bool:
    return not _MEASUREMENT_WORDS.isdisjoint(split_words(name))
