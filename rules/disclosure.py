"""Statistical disclosure control: the functions that every number passes through before it is stored in a sent file.

The unit is the person. `groups` has one non-negative integer code a row, equal for rows of the same person. If it is
None, each row is a different person. docs/privacy.md gives the reason for each safeguard.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .common.arrays import BoolArray, FloatArray, IntArray
from .information import FACTOR_RIDGE, RoundedFactor, compute_factor_steps, project_to_semidefinite

type Groups = IntArray | None

MIN_PEOPLE = 5
"""The minimum number of people behind a rule, a side of a threshold, a category, a class or a statistic."""

HESSIAN_STEP_PEOPLE = 2
"""A Hessian's minimum rounding step. It is under `MIN_PEOPLE` because its unequal row weights give no counts."""

_MIN_BOUND_DEVIATIONS = 2.5
"""For normally distributed values, the winsor bounds are about this many standard deviations from the mean, or more."""

_MIN_INTEGER_MARGIN = 3.0
"""The rare grades of a short integer scale are not extreme values, and clipping them costs accuracy."""

_SORT_LIMIT = 2048
"""Longer arrays are filtered by the extremes of a sample before they are sorted."""


class Safeguard(NamedTuple):
    """A kind of stored number, and the control that is applied to it."""

    subject: str
    control: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.control}"


MODEL_SAFEGUARDS = (
    Safeguard("Rules", f"each covers at least {MIN_PEOPLE} people."),
    Safeguard("Thresholds", f"each lies between recorded values, with at least {MIN_PEOPLE} people on each side."),
    Safeguard("Categories and classes", f"those of fewer than {MIN_PEOPLE} people are not named."),
    Safeguard("Repeated rows", "if an id or group column is known, minimums count people and excess rows are dropped."),
    Safeguard("Extreme values", "winsorized before a mean, a variance or a weight is computed."),
    Safeguard("Means and deviations", f"rounded to about a standard error, and withheld under {MIN_PEOPLE} people."),
    Safeguard("Counts by category", f"rounded to multiples of {MIN_PEOPLE} people."),
    Safeguard("Linear weights", "rounded to about a quarter of a standard error."),
    Safeguard(
        "Hessian and second moments",
        f"cells of under {MIN_PEOPLE} people are withheld, and the rest are rounded to several people's worth.",
    ),
)
"""The safeguards of a learned model, as `--disclosure` lists them."""


EVALUATION_SAFEGUARDS = (
    Safeguard("Small classes", f"under {MIN_PEOPLE} people, their sizes and the figures that need them are withheld."),
    Safeguard("Confusion counts", f"if a cell has fewer than {MIN_PEOPLE} people, its whole row is given as ranges."),
    Safeguard("Proportions and net benefit", "they are computed from the published counts or ranges alone."),
    Safeguard("Other estimates, such as AUC", "rounded to about half a standard error, with a rounded error."),
    Safeguard("Risk histograms", "they give only a range for the count above each risk, and no extreme risk."),
    Safeguard("Calibration bands", f"each has {MIN_PEOPLE} people with the outcome and {MIN_PEOPLE} without, rounded."),
)
"""The safeguards of an evaluation file or a report, as `--disclosure` lists them."""


class Note(NamedTuple):
    """A note whose `text` could describe a few people, with the `public_text` that replaces it in a sent file."""

    text: str | None
    public_text: str | None


def select_note_texts(notes: Iterable[str | Note], *, public: bool) -> tuple[str, ...]:
    """Return the exact or, with `public`, the sendable text of each of `notes`. A plain string serves as both."""
    texts = []
    for note in notes:
        if isinstance(note, str):
            texts.append(note)
        else:
            texts.append(note.public_text if public else note.text)
    return tuple(filter(None, texts))


def select_groups(groups: Groups, rows: BoolArray | IntArray) -> Groups:
    """Return the codes of `rows`, which is a mask or an index array, or None if `groups` is None."""
    return None if groups is None else groups[rows]


def count_people(groups: Groups, rows: BoolArray | IntArray) -> int:
    """Return the number of distinct people in `rows`, which is a mask or an array of distinct row indices."""
    if groups is not None:
        return int(np.count_nonzero(np.bincount(groups[rows])))
    return int(np.count_nonzero(rows)) if rows.dtype == np.bool_ else len(rows)


def count_people_by_code(codes: IntArray, code_count: int, groups: Groups) -> IntArray:
    """Return the number of distinct people with each of the non-negative `codes`, padded to length `code_count`."""
    if groups is None or not len(codes):
        return np.bincount(codes, minlength=code_count)
    code_count = max(code_count, int(codes.max()) + 1)
    person_count = int(groups.max()) + 1
    pairs = codes.astype(np.int64) * person_count + groups
    if code_count * person_count > 64 * len(codes):
        return np.bincount(np.unique(pairs) // person_count, minlength=code_count)
    is_present = np.zeros(code_count * person_count, np.bool_)
    is_present[pairs] = True
    return np.count_nonzero(is_present.reshape(code_count, person_count), axis=1)


def select_usable_rows(is_present: BoolArray, labels: IntArray, groups: Groups) -> BoolArray:
    """Return the mask `is_present`, less each class in which fewer than `MIN_PEOPLE` people have a non-missing value.

    The pull of such a class on a fitted weight would give away those values. Each class of `labels` must have
    `MIN_PEOPLE` people in all.
    """
    if is_present.all():
        return is_present
    class_sizes = count_people_by_code(labels[is_present], int(labels.max()) + 1, select_groups(groups, is_present))
    is_large = class_sizes >= MIN_PEOPLE
    return is_present if is_large.all() else is_present & is_large[labels]


def compute_winsor_bounds(values: FloatArray, groups: Groups = None) -> tuple[float, float]:
    """Return the lower and upper bound to which `winsorize` clips `values`, which are not empty and contain no NaN.

    The inner range runs from the fifth lowest person to the fifth highest (the second to fourth, under 20 people). The
    bounds lie half of its width beyond it, or more in a small sample, whose inner range is narrow. They do not depend
    on how extreme the people outside the inner range are, and a tail or a rare value that five people share is not
    clipped. The bounds themselves must not be stored.
    """
    if groups is None:
        minima = maxima = _sort_extremes(values)
        person_count = len(values)
    else:
        minima, maxima = _sort_person_extremes(values, groups)
        person_count = len(minima)
    rank = min(max(person_count // 4, 2), MIN_PEOPLE, (person_count + 1) // 2)
    low = float(minima[rank - 1])
    high = float(maxima[-rank])
    if low >= high:
        return high, low
    inner_deviations = NormalDist().inv_cdf(max(1 - rank / (person_count + 1), 0.6))
    margin = (high / 2 - low / 2) * max(_MIN_BOUND_DEVIATIONS / inner_deviations - 1, 1.0)
    if low.is_integer() and high.is_integer():
        margin = max(margin, _MIN_INTEGER_MARGIN)
    return low - margin, high + margin


def winsorize(values: FloatArray, groups: Groups = None) -> FloatArray:
    """Return a copy of `values` that is clipped to `compute_winsor_bounds`. NaN stays NaN."""
    is_present = ~np.isnan(values)
    if not is_present.any():
        return values.copy()
    if is_present.all():
        return values.clip(*compute_winsor_bounds(values, groups))
    return values.clip(*compute_winsor_bounds(values[is_present], select_groups(groups, is_present)))


def limit_rows_per_person(groups: IntArray) -> BoolArray:
    """Return a mask of the rows to keep, which winsorizes each person's row count. Kept rows are evenly spaced."""
    row_counts = np.bincount(groups)
    _, upper_bound = compute_winsor_bounds(row_counts[row_counts > 0].astype(np.float64))
    # Twice the bound leaves ordinary differences in follow-up intact.
    limit = math.ceil(2 * upper_bound)
    mask = np.ones(len(groups), np.bool_)
    for person in np.flatnonzero(row_counts > limit):
        rows = np.flatnonzero(groups == person)
        mask[rows] = False
        mask[rows[np.arange(limit) * len(rows) // limit]] = True
    return mask


def resample_tiny_classes(labels: IntArray, groups: Groups) -> IntArray:
    """Return indices of rows, possibly repeated, whose class counts do not give the size of a tiny class.

    For two classes, of which at least one has under `MIN_PEOPLE` people. The smaller gets 2 people's rows, whether it
    had 1 or 4. The larger is rounded down, since a known total would give the rest, and gets 3 if it is tiny too.
    """
    rows_per_person = len(labels) / count_people(groups, np.arange(len(labels)))
    smaller, larger = sorted((np.flatnonzero(labels == 0), np.flatnonzero(labels == 1)), key=len)
    larger_count = round_count(len(larger), len(larger), rows_per_person) or math.ceil(3 * rows_per_person)
    return np.concatenate([np.resize(smaller, round(2 * rows_per_person)), np.resize(larger, larger_count)])


def find_dominant_value(values: FloatArray, groups: Groups = None) -> float | None:
    """Return the value that most people have, if fewer than `MIN_PEOPLE` have another. `values` contain no NaN."""
    if groups is None:
        sample = values
    else:
        sample = np.full(groups.max() + 1, np.nan)
        sample[groups] = values
        sample = sample[~np.isnan(sample)]
    # Such a value is also the mode of the first few people.
    head = sample[: 2 * MIN_PEOPLE].tolist()
    candidate = max(head, key=head.count)
    if len(head) - head.count(candidate) >= MIN_PEOPLE:
        return None
    exception_count = count_people(groups, values != candidate)
    return candidate if exception_count < min(MIN_PEOPLE, len(sample) / 2) else None


def round_count(count: float, total: float, rows_per_person: float = 1.0) -> int:
    """Round a row `count` to a multiple of `MIN_PEOPLE` people, each with `rows_per_person` rows.

    The result never exceeds `total`, since that could show that every row is counted.
    """
    step = MIN_PEOPLE * rows_per_person
    multiple = min(round(count / step), math.floor(total / step + 1e-9))
    return MIN_PEOPLE * math.floor(multiple * rows_per_person + 1e-9)


def compute_count_bounds(count: int, total: int, rows_per_person: float = 1.0) -> tuple[int, int]:
    """Return the inclusive range, `MIN_PEOPLE` people wide, that is published in place of `count` rows out of `total`.

    Ranges are aligned to the nearer of 0 and `total`, so `count` and `total - count` give the same information.
    """
    step = math.ceil(MIN_PEOPLE * rows_per_person)
    low = min(count, total - count) // step * step
    high = low + step - 1
    if 2 * high >= total:
        return low, total - low
    return (total - high, total - low) if 2 * count > total else (low, high)


def coarsen_histogram(counts: IntArray, total: int, rows_per_person: float = 1.0) -> IntArray:
    """Return `counts`, which add up to at most `total`, with each cumulative sum at the middle of its published range.

    The result gives only what `compute_count_bounds` would give at each boundary between cells. The rows in the first
    and the last range are partly left out, so it does not show where the most extreme people lie.
    """
    cumulative_counts = [0, *np.cumsum(counts).tolist()]
    midpoints = [sum(compute_count_bounds(count, total, rows_per_person)) // 2 for count in cumulative_counts]
    return np.diff(midpoints)


def round_estimate(value: float, error: float, resolution: float = 0.0) -> tuple[float, float]:
    """Round an estimate and its standard `error`, which then includes the rounding error of the estimate.

    `resolution` is the minimum step of both: about what one person can add. It or `error` must be positive.
    """
    error = max(round_to_error(error, max(error / 8, resolution)), resolution)
    step = max(error / 2, resolution)
    return round_to_error(value, step), float(f"{math.hypot(error, step / math.sqrt(12)):.2g}")


def round_to_error(number: float, error: float) -> float:
    """Round `number` to the step that is nearest to the positive `error`, among 1, 2 and 5 times a power of ten."""
    exponent = math.floor(math.log10(error))
    mantissa = error / 10.0**exponent
    # The limits are the geometric means of adjacent factors.
    factor = (1, 2, 5, 10)[bisect_right((2**0.5, 10**0.5, 50**0.5), mantissa)]
    step = factor * 10.0**exponent
    return round(round(number / step) * step, -exponent) + 0.0


def round_shares(probabilities: FloatArray) -> FloatArray:
    """Round class `probabilities` to about tenths, so that they give no counts. The largest stays so, and none is 0."""
    tenths = np.round(10 * probabilities) + 0.25
    tenths[probabilities.argmax()] += 0.25
    return tenths / tenths.sum()


def compute_weight_steps(weights: FloatArray, information: FloatArray, penalty: float) -> FloatArray:
    """Return rounding steps for a linear model's standardized `weights`, each a quarter of a standard error.

    Unrounded weights satisfy the fit's score equations, which can be solved for exact counts.

    Args:
        information: For each step, the Fisher information about its weight.
        penalty: The ridge penalty, on the scale of `information`.
    """
    errors = np.sqrt(information + 1) / (information + 1 + penalty)
    # Correlated columns share an effect as many small weights, which must not all be rounded to 0.
    typical_weight = float(np.sqrt(np.square(weights).mean()))
    return np.minimum(errors, typical_weight / 2 or math.inf) / 4


def winsorize_row_weights(weights: FloatArray) -> FloatArray:
    """Return the non-negative `weights`, capped at the `MIN_PEOPLE`th largest so that no row dominates a sum."""
    rank = min(MIN_PEOPLE, len(weights))
    return weights.clip(max=np.partition(weights, -rank)[-rank])


def withhold_small_cells(products: FloatArray, person_counts: FloatArray, is_structural: BoolArray) -> FloatArray:
    """Return `products` with each cell that rests on fewer than `MIN_PEOPLE` people imputed from the margins.

    Args:
        products: Sums of products of columns, with shape (..., column_count, column_count). Column 0 is all ones.
        person_counts: For each pair of columns, the number of people with a nonzero value in both.
        is_structural: Marks the pairs whose cell follows from the margins, such as two categories of one feature.
    """
    is_small = (person_counts < MIN_PEOPLE - 1e-6) & ~is_structural
    if not is_small.any():
        return products
    margins = products[..., :1]
    totals = products[..., :1, :1]
    independent = np.divide(margins * margins.mT, totals, out=np.zeros_like(products), where=totals != 0)
    expected_counts = np.outer(person_counts[0], person_counts[0]) / person_counts[0, 0]
    # That the cell is small is not hidden, so the imputed value stays in the middle of the withheld range.
    imputed = independent * np.minimum(1, (MIN_PEOPLE - 1) / 2 / expected_counts.clip(min=1e-9))
    return np.where(is_small, imputed, products)


def round_second_moments(matrix: FloatArray, person_weights: FloatArray, step_people: int) -> RoundedFactor:
    """Round `matrix`, a sum of outer products in which each person has the weight in `person_weights`.

    Each entry is rounded to about half of its standard error, and to at least the contribution of `step_people` people.
    The Cholesky factor is rounded rather than the matrix, which keeps the precision of strongly correlated columns.
    """
    total_weight = max(float(person_weights.sum()), 1e-9)
    typical_weight = max(float(person_weights @ person_weights) / total_weight, 1e-9)
    relative_step = float(f"{math.sqrt(typical_weight / total_weight) / 2:.1g}")
    min_step = float(f"{step_people * typical_weight:.1g}")
    factor = np.linalg.cholesky(project_to_semidefinite(matrix) + FACTOR_RIDGE * np.eye(len(matrix)))
    pivots = np.square(factor.diagonal()) - FACTOR_RIDGE
    # The steps are the same for all pivots of one order of magnitude, so they say nothing about an exact pivot.
    pivot_steps = np.maximum(relative_step * np.exp2(np.floor(np.log2(pivots + FACTOR_RIDGE))), min_step)
    diagonal = np.sqrt(np.rint(pivots.clip(min=0) / pivot_steps) * pivot_steps + FACTOR_RIDGE).round(3)
    multiples = np.rint(factor / compute_factor_steps(diagonal, relative_step, min_step)).astype(np.int64)
    lower_triangle = multiples[np.tri(len(matrix), k=-1, dtype=np.bool_)]
    return RoundedFactor(tuple(diagonal.tolist()), tuple(lower_triangle.tolist()), relative_step, min_step)


def _sort_extremes(values: FloatArray) -> FloatArray:
    """Return a sorted subset of `values` that includes the `MIN_PEOPLE` lowest and highest ones."""
    if len(values) <= _SORT_LIMIT:
        return np.sort(values)
    sample = np.sort(values[:: 2 * len(values) // _SORT_LIMIT])
    low = sample[MIN_PEOPLE - 1]
    high = sample[-MIN_PEOPLE]
    tails = values[(values < low) | (values > high)]
    return np.sort(np.concatenate([tails, np.repeat([low, high], MIN_PEOPLE)]))


def _sort_person_extremes(values: FloatArray, groups: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return each person's minimum of `values`, sorted, and each person's maximum, sorted."""
    minima = np.full(groups.max() + 1, np.inf)
    maxima = np.full(len(minima), -np.inf)
    np.minimum.at(minima, groups, values)
    np.maximum.at(maxima, groups, values)
    present = minima <= maxima
    return np.sort(minima[present]), np.sort(maxima[present])
