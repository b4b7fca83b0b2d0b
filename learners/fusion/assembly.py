"""Stepwise selection of a short weighted sum of evolved subtrees, fitted to give calibrated log-odds.

The sum starts with the inputs. Subtrees are added while their likelihood gain exceeds their size penalty. Then terms
are removed one at a time, to give the Pareto front.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...rules.common.arrays import BoolArray, FloatArray
from ...rules.disclosure import Groups, find_dominant_value
from ..logistic import LogisticFit, add_intercept, fit_logistic
from .formulas import Call, Formula, FormulaEvaluator, build_weighted_sum, count_nodes
from .inputs import ScoreCalibration

_TERM_PENALTY = 4.0
"""The log-likelihood that a subtree must gain, since it is the best of hundreds."""
_NODE_PENALTY = 0.4
_SUBTREE_VARIANCE_RATIO = 0.05
"""The prior variance of a subtree's weight, relative to the variance of the log-odds."""
_MIN_SUBTREE_VARIANCE = 0.1
_PRIOR_DISPERSIONS = (0.01, 0.03, 0.1, 0.3, 1.0)
_MAX_SUBTREES = 24
_MAX_Z_SCORE = 12.0
"""A subtree with a more extreme value depends on very few rows."""


def assemble_formulas(
    calibrations: Sequence[ScoreCalibration],
    subtrees: Sequence[Formula],
    evaluator: FormulaEvaluator,
    positive: BoolArray,
    groups: Groups = None,
) -> list[Formula]:
    """Return weighted sums of the inputs and `subtrees`, fitted to `positive`, from the largest to a single term."""
    selection = _StepwiseSelection(calibrations, subtrees, evaluator, positive, groups)
    selection.drop_weak_inputs(calibrations)
    selection.add_subtrees()
    selection.drop_redundant_subtrees()
    formulas = [selection.build_formula()]
    while len(selection.selected) > 1:
        selection.drop_weakest_term()
        formulas.append(selection.build_formula())
    return formulas


def _is_well_conditioned(residuals: FloatArray, deviation: float, groups: Groups) -> bool:
    """Return whether a term with the centered values `residuals` varies, and does so in more than a few people."""
    is_bounded = deviation > 1e-6 and np.abs(residuals).max() < _MAX_Z_SCORE * deviation
    return is_bounded and find_dominant_value(residuals, groups) is None


class _Term(NamedTuple):
    formula: Formula
    mean: float
    deviation: float


class _StepwiseSelection:
    """The candidate terms are the inputs, the inputs again with a prior that allows either sign, and the subtrees."""

    def __init__(
        self,
        calibrations: Sequence[ScoreCalibration],
        subtrees: Sequence[Formula],
        evaluator: FormulaEvaluator,
        positive: BoolArray,
        groups: Groups,
    ) -> None:
        self._positive = positive
        slopes = np.array([calibration.slope for calibration in calibrations])
        # The slopes are noisy estimates, so they are shrunk toward their mean.
        self._slopes = (slopes + slopes.mean()) / 2
        inputs = [calibration.best for calibration in calibrations]
        candidates = [*inputs, *inputs, *dict.fromkeys(subtree for subtree in subtrees if isinstance(subtree, Call))]
        self._terms: list[_Term] = []
        self._values: NDArray[Any] = np.empty((len(candidates), len(positive)), np.float32)
        for formula in candidates:
            values = evaluator(formula)
            mean = float(values.mean())
            deviation = float(values.std()) if isinstance(formula, Call) else 1.0
            if not isinstance(formula, Call) or _is_well_conditioned(values - mean, deviation, groups):
                self._values[len(self._terms)] = (values - mean) / deviation
                self._terms.append(_Term(formula, mean, deviation))
        self._values = self._values[: len(self._terms)]
        self._sizes = np.array([count_nodes(term.formula) for term in self._terms])
        self._penalties = _TERM_PENALTY + _NODE_PENALTY * self._sizes

        self.selected = np.arange(len(inputs))
        self._subtree_variance = _MIN_SUBTREE_VARIANCE
        self._dispersion, self._fit = self._select_dispersion()
        log_odds = self._fit.weights[1:] @ self._values[self.selected]
        self._subtree_variance = max(_MIN_SUBTREE_VARIANCE, _SUBTREE_VARIANCE_RATIO * float(log_odds.var()))

    def drop_weak_inputs(self, calibrations: Sequence[ScoreCalibration]) -> None:
        """Drop the inputs with a negative weight, and those that are weak both in `calibrations` and jointly.

        Insignificance is not enough: in a small table, the average of insignificant inputs may be informative.
        """
        slopes = np.array([calibration.slope for calibration in calibrations])
        margins = np.array([2 * calibration.error for calibration in calibrations])
        is_weak = (slopes < margins) & (slopes + margins < slopes.max() / 2)
        is_weak |= np.ptp(self._values[: len(calibrations)], axis=1) == 0
        while True:
            z_scores = self._compute_z_scores()
            retained = z_scores > np.where(is_weak[self.selected], 3, 0)
            retained[z_scores.argmax()] = True
            if retained.all():
                return
            self._retain_terms(retained)

    def add_subtrees(self) -> None:
        """Add the best candidate term while its gain exceeds its penalty."""
        penalties = self._penalties.copy()
        penalties[: len(self._slopes)] = np.inf
        squared_values = self._values**2
        for _ in range(_MAX_SUBTREES):
            net_gains = self._estimate_gains(squared_values) - penalties
            best_index = int(net_gains.argmax())
            if net_gains[best_index] <= 0:
                return
            penalties[best_index] = np.inf
            self.selected = np.append(self.selected, best_index)
            self._fit = self._fit_weights(self._dispersion, np.append(self._fit.weights, 0.0))

    def drop_redundant_subtrees(self) -> None:
        """Drop the subtrees that no longer exceed their penalty, given the later ones."""
        while True:
            net_gains = self._compute_z_scores() ** 2 - self._penalties[self.selected]
            net_gains[self.selected < len(self._slopes)] = np.inf
            if net_gains.min() >= 0:
                return
            self._retain_terms(np.arange(len(net_gains)) != net_gains.argmin())

    def drop_weakest_term(self) -> None:
        """Drop the term with the lowest Wald statistic per node."""
        statistics = self._compute_z_scores() ** 2 / (1 + self._sizes[self.selected])
        self._retain_terms(np.arange(len(statistics)) != statistics.argmin())

    def build_formula(self) -> Formula:
        """Return the weighted sum of the selected terms, with the standardization folded into the weights."""
        offset = float(self._fit.weights[0])
        weighted_terms = []
        for index, weight in zip(self.selected, self._fit.weights[1:].tolist(), strict=True):
            formula, mean, deviation = self._terms[index]
            weighted_terms.append((weight / deviation, formula))
            offset -= weight * mean / deviation
        return build_weighted_sum(weighted_terms, offset)

    def _compute_z_scores(self) -> FloatArray:
        """Return each selected term's weight divided by its standard error."""
        standard_errors = np.sqrt(np.diag(np.linalg.inv(self._fit.hessian)))
        return (self._fit.weights / standard_errors)[1:]

    def _retain_terms(self, mask: BoolArray) -> None:
        self.selected = self.selected[mask]
        self._fit = self._fit_weights(self._dispersion, self._fit.weights[np.append(True, mask)])

    def _estimate_gains(self, squared_values: NDArray[np.float32]) -> FloatArray:
        """Return the log-likelihood that each candidate would add in one Newton step on all weights."""
        fit = self._fit
        curvatures = fit.probabilities * (1 - fit.probabilities)
        residuals = self._positive - fit.probabilities
        weighted_design = add_intercept(self._values[self.selected]) * curvatures
        products = self._values @ np.vstack([residuals, weighted_design]).astype(np.float32).T
        gradients = products[:, 0]
        cross_terms = products[:, 1:]
        explained = (cross_terms @ np.linalg.inv(fit.hessian) * cross_terms).sum(axis=1)
        information = np.maximum(squared_values @ curvatures.astype(np.float32) - explained, 0)
        return gradients**2 / (information + 1 / self._subtree_variance) / 2

    def _select_dispersion(self) -> tuple[float, LogisticFit]:
        """Return the prior dispersion of the highest marginal likelihood, by Laplace's approximation, and its fit."""
        options = []
        initial_weights = None
        for dispersion in _PRIOR_DISPERSIONS:
            fit = self._fit_weights(dispersion, initial_weights)
            covariance = self._build_prior_covariance(dispersion)
            log_determinant = np.linalg.slogdet(fit.hessian)[1] + np.linalg.slogdet(covariance)[1]
            options.append((fit.loss + log_determinant / 2, dispersion, fit))
            initial_weights = fit.weights
        _, dispersion, fit = min(options, key=lambda option: option[0])
        return dispersion, fit

    def _fit_weights(self, dispersion: float, initial_weights: FloatArray | None) -> LogisticFit:
        covariance = self._build_prior_covariance(dispersion)
        return fit_logistic(self._values[self.selected], self._positive, covariance, initial_weights)

    def _build_prior_covariance(self, dispersion: float) -> FloatArray:
        """Return a prior under which the inputs' weights are one multiple of their slopes, within `dispersion`.

        With few rows the sum is therefore near a plain average, and with many it is near logistic stacking.
        """
        slopes = np.append(self._slopes, np.zeros(len(self._terms)))[self.selected]
        variances = np.where(slopes > 0, dispersion**2 * slopes / self._slopes.mean(), self._subtree_variance)
        return np.diag(variances) + np.outer(slopes, slopes)
