"""Normalization of classifiers' scores, of any scale and direction, to one scale on which higher means positive."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.disclosure import MIN_PEOPLE, Groups, count_people, round_to_error, select_groups, winsorize
from ..logistic import fit_univariate
from .genes import MAX_MAGNITUDE

_MIN_TRANSFORM_GAIN = 1.0
"""The log-likelihood that a logarithmic transform must gain."""
_REVERSAL_Z_SCORE = 4.0


@dataclass(frozen=True, slots=True)
class Input:
    """The normalized score `(transform(x) - center) / scale`, clipped to `MAX_MAGNITUDE`, and 0 if missing.

    The transform is `log(max(x, 0) + epsilon) - log(max(upper - x, 0) + epsilon)`: a finite logit for `upper` = 1, and
    a signed logarithm for `upper` = 0. If `epsilon` is None, it is the identity.
    """

    column: int
    center: float = 0.0
    scale: float = 1.0
    epsilon: float | None = None
    upper: float = 0.0

    def transform_scores(self, scores: FloatArray) -> FloatArray:
        """Return the transform of `scores`, before centering and scaling."""
        if self.epsilon is None:
            return scores
        return np.log(np.maximum(scores, 0) + self.epsilon) - np.log(np.maximum(self.upper - scores, 0) + self.epsilon)

    def normalize_scores(self, scores: FloatArray) -> FloatArray:
        """Return this input's value for the raw `scores`."""
        with np.errstate(over="ignore"):
            scaled = np.clip((self.transform_scores(scores) - self.center) / self.scale, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        return np.where(np.isnan(scaled), 0.0, scaled)


class ScoreCalibration(NamedTuple):
    """One classifier's normalization and univariate logistic fit."""

    best: Input
    """With the transform that is most nearly linear in the log-odds."""
    slope: float
    """The log-odds per unit of `best`."""
    error: float
    """The standard error of `slope`."""
    untransformed: Input
    is_probability: bool


def calibrate_scores(
    scores: FloatArray, positive: BoolArray, allow_logarithms: bool, groups: Groups = None
) -> list[ScoreCalibration]:
    """Return a calibration against `positive` for each classifier in `scores`."""
    return [
        _calibrate_column(column, values, positive, allow_logarithms, groups) for column, values in enumerate(scores)
    ]


def round_significant(number: float, digits: int = 3) -> float:
    """Round `number` to significant `digits`. All numbers in a formula are rounded, so that they print exactly."""
    return float(f"{number:.{digits}g}") + 0.0


def _calibrate_column(
    column: int, scores: FloatArray, positive: BoolArray, allow_logarithms: bool, groups: Groups
) -> ScoreCalibration:
    """Return the calibration of the classifier at index `column` from its `scores`."""
    rows = np.flatnonzero(np.isfinite(scores))
    if count_people(groups, rows) < MIN_PEOPLE:
        sorted_scores = np.zeros(1)
        groups = None
    elif groups is None:
        sorted_scores = np.sort(scores[rows])
    else:
        rows = rows[np.argsort(scores[rows])]
        sorted_scores = scores[rows]
        groups = groups[rows]
    is_probability = bool(sorted_scores[0] >= 0 and sorted_scores[-1] <= 1)
    untransformed = _standardize_input(Input(column), sorted_scores, groups)
    best = untransformed
    best_fit = fit_univariate(untransformed.normalize_scores(scores), positive)
    max_loss = best_fit.loss - _MIN_TRANSFORM_GAIN
    epsilons = _list_epsilons(sorted_scores, is_probability, groups) if allow_logarithms else []
    for epsilon in epsilons:
        candidate = _standardize_input(
            Input(column, epsilon=epsilon, upper=float(is_probability)), sorted_scores, groups
        )
        fit = fit_univariate(candidate.normalize_scores(scores), positive, best_fit.weights)
        if fit.loss < max_loss:
            best = candidate
            best_fit = fit
            max_loss = fit.loss
    slope = float(best_fit.weights[1])
    error = math.sqrt(np.linalg.inv(best_fit.hessian)[1, 1])
    # An uninformative classifier has a negative slope out of fold, so a probability is reversed only on good evidence.
    if slope < (-_REVERSAL_Z_SCORE * error if is_probability else 0):
        best = replace(best, scale=-best.scale)
        untransformed = replace(untransformed, scale=-untransformed.scale)
        slope = -slope
    return ScoreCalibration(best, max(slope, 0.01), error, untransformed, is_probability)


def _list_epsilons(scores: FloatArray, is_probability: bool, groups: Groups) -> list[float]:
    """Return descending powers of ten near the distances of `scores` from the transform's singularities."""
    distances = np.minimum(scores, 1 - scores) if is_probability else np.abs(scores)
    is_positive = distances > 1e-300
    if count_people(groups, is_positive) < MIN_PEOPLE:
        return []
    logarithms = winsorize(np.log10(distances[is_positive]), select_groups(groups, is_positive))
    exponents = {math.floor(quantile) for quantile in np.quantile(logarithms, [0.02, 0.25, 0.75], method="lower")}
    if is_probability:
        exponents |= {-1, -2, -3, -4}
    return [float(f"1e{exponent}") for exponent in sorted(exponents, reverse=True)]


def _standardize_input(unscaled: Input, sorted_scores: FloatArray, groups: Groups) -> Input:
    """Return `unscaled` with the rounded mean and standard deviation of the winsorized, finite `sorted_scores`."""
    values = winsorize(unscaled.transform_scores(sorted_scores), groups)
    outlier_count = min(max(len(values) // 200, 1), len(values) - 1)
    low = values[outlier_count]
    high = values[-1 - outlier_count]
    if low < high:
        values = np.clip(values, low, high)
    if values[0] == values[-1]:
        return replace(unscaled, center=round_significant(values[0]), scale=max(round_significant(abs(values[0])), 1.0))
    # Squares of the unscaled values might overflow.
    magnitude = float(np.abs(values).max())
    scaled = values / magnitude
    deviation = max(float(scaled.std()) * magnitude, 1e-300)
    person_count = count_people(groups, np.ones(len(values), np.bool_))
    error = deviation * max(person_count**-0.5, 0.01)
    center = round_to_error(float(scaled.mean()) * magnitude, error)
    return replace(unscaled, center=center, scale=round_significant(round_to_error(deviation, error), 2))
