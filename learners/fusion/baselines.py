"""The paper's fixed rules for combining classifiers, against which an evolved formula is compared."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...rules.common.arrays import BoolArray
from ..logistic import fit_logistic, fit_univariate
from ..ranking import compute_roc_curve
from .formulas import Formula, FormulaEvaluator, build_threshold_choice, build_weighted_sum
from .inputs import Input, ScoreCalibration, round_significant
from .results import Method


def build_baselines(
    calibrations: Sequence[ScoreCalibration],
    evaluator: FormulaEvaluator,
    positive: BoolArray,
    max_fpr: float,
    allow_logarithms: bool,
) -> dict[Method, Formula]:
    """Return each baseline as log-odds that are calibrated on `positive`.

    Unless all `calibrations` are of probabilities, the sum and the vote use standardized scores.
    """
    inputs = [calibration.best for calibration in calibrations]
    summands = [calibration.untransformed for calibration in calibrations]
    votes = [build_threshold_choice(summand, 0.0) for summand in summands]
    log_factors = [(calibration.slope, calibration.best) for calibration in calibrations]
    if all(calibration.is_probability for calibration in calibrations):
        summands = [replace(summand, scale=float(np.sign(summand.scale))) for summand in summands]
        votes = [build_threshold_choice(summand, (0.5 - summand.center) * summand.scale) for summand in summands]
        if allow_logarithms:
            logits = [Input(summand.column, 0.0, summand.scale, epsilon=1e-4, upper=1.0) for summand in summands]
            log_factors = [(1.0, logit) for logit in logits]
    best_input = max(inputs, key=lambda score: compute_roc_curve(positive, evaluator(score)).area(max_fpr))
    stacking = fit_logistic(evaluator.evaluate_formulas(inputs), positive, np.eye(len(inputs)))
    intercept, *weights = stacking.weights.tolist()
    return {
        Method.BEST_SINGLE: _calibrate_sum([(1.0, best_input)], evaluator, positive),
        Method.VOTE: _calibrate_sum([(1.0, vote) for vote in votes], evaluator, positive),
        Method.SUM: _calibrate_sum([(1.0, summand) for summand in summands], evaluator, positive),
        Method.PRODUCT: _calibrate_sum(log_factors, evaluator, positive),
        Method.STACKING: build_weighted_sum(zip(weights, inputs, strict=True), intercept),
    }


def _calibrate_sum(terms: Sequence[tuple[float, Formula]], evaluator: FormulaEvaluator, positive: BoolArray) -> Formula:
    """Return the weighted sum of `terms`, scaled and shifted to the log-odds of `positive`."""
    formula = build_weighted_sum(terms)
    values = evaluator(formula)
    mean = float(values.mean())
    deviation = max(float(values.std()), 1e-6)
    offset, slope = fit_univariate((values - mean) / deviation, positive).weights.tolist()
    # The slope stays positive, so that calibration cannot reverse the ranking.
    slope = round_significant(max(slope, 1e-3) / deviation)
    return build_weighted_sum([(slope, formula)], offset - slope * mean)
