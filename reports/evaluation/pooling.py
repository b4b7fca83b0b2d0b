"""The metrics that are not means over rows, for the rows of several sites together.

Each site's rows are approximated from its histograms. The approximation is corrected by the site's own estimate, so
its error affects only the comparisons between sites.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from ...learners.logistic import fit_maximum_likelihood
from .calibration import compute_log_odds, estimate_intercept, estimate_slope, tabulate_bins
from .estimates import build_normal_estimate, combine_estimates
from .histograms import tabulate_histograms
from .ranking_metrics import estimate_auc, estimate_average_precision, estimate_ks
from .results import Estimate, Performance
from .score_tables import ScoreTable, merge_score_tables

type _Estimator = Callable[[ScoreTable], Estimate | None]

_ESTIMATORS: dict[str, _Estimator] = {
    "auc": estimate_auc,
    "average_precision": estimate_average_precision,
    "ks": estimate_ks,
    "calibration_slope": estimate_slope,
    "calibration_intercept": estimate_intercept,
}


def pool_estimates(performances: Sequence[Performance]) -> dict[str, Estimate]:
    """Return, by key, the estimates for the pooled rows of `performances`, other than those that some site prevents.

    A site is left out of an estimate that it withheld. It prevents one that it gave without histograms.
    """
    if len(performances) < 2:
        return {}
    tables = list(map(tabulate_histograms, performances))
    estimates = {}
    for key, estimator in _ESTIMATORS.items():
        sites = []
        for performance, table in zip(performances, tables, strict=True):
            # The intercept depends so little on the spread of the risks that calibration bins are enough.
            if table is None and key == "calibration_intercept" and performance.calibration:
                table = tabulate_bins(performance.calibration)
            site_estimate = performance.figures.get(key)
            if table is None and site_estimate is not None:
                break
            if table is not None and key not in performance.withheld:
                sites.append((table, site_estimate))
        else:
            if sites and (estimate := _pool_estimate(key, estimator, sites)):
                estimates[key] = estimate
    return estimates


def rescale_difference(difference: Estimate, within_sites: Sequence[Estimate], pooled: Sequence[Estimate]) -> Estimate:
    """Return the difference of two models' `pooled` estimates.

    Their errors get the correlation that is implied by their `difference` and their estimates `within_sites`.
    """
    within_error = math.hypot(*(estimate.error for estimate in within_sites))
    pooled_error = math.hypot(*(estimate.error for estimate in pooled))
    error = difference.error * pooled_error / within_error if within_error else pooled_error
    value = pooled[0].value - pooled[1].value
    if value:
        # Models that rank alike within each site may still differ between sites.
        error = max(error, abs(pooled[0].error - pooled[1].error)) or pooled_error
    return build_normal_estimate("difference", value, error, difference.weight)


def _pool_estimate(
    key: str, estimator: _Estimator, sites: Sequence[tuple[ScoreTable, Estimate | None]]
) -> Estimate | None:
    """Apply `estimator` to the merged tables of `sites`, and correct the result by each site's own estimate."""
    tables = []
    reported = []
    approximated = []
    for table, site_estimate in sites:
        if site_estimate is not None:
            if key.startswith("calibration"):
                table = _fit_outcomes(table, key, site_estimate.value)
            approximation = estimator(table) if table.has_both_classes else None
            if approximation is None:
                return None
            reported.append(site_estimate)
            approximated.append(approximation)
        tables.append(table)
    merged_table = merge_score_tables(tables)
    pooled = estimator(merged_table) if merged_table.has_both_classes else None
    if pooled is None or not reported:
        return pooled
    assert pooled.kind != "share"
    reported_mean = combine_estimates(reported)
    weights = np.array([estimate.weight for estimate in reported]) / reported_mean.weight
    value = pooled.value + reported_mean.value - float(weights @ [estimate.value for estimate in approximated])
    if pooled.kind != "coefficient":
        value = min(max(value, 0.0), 1.0)
    # The tables do not show grouped rows, but the sites' own errors do.
    approximated_error = math.hypot(*(weights * [estimate.error for estimate in approximated]))
    error = reported_mean.error
    if approximated_error and reported_mean.error:
        error *= pooled.error / approximated_error
    else:
        error = max(error, pooled.error)
    return build_normal_estimate(pooled.kind, value, error, pooled.weight)


def _fit_outcomes(table: ScoreTable, key: str, coefficient: float) -> ScoreTable:
    """Return `table` with the fitted outcomes of the regression in which the metric `key` equals `coefficient`.

    Fitted outcomes have the same sufficient statistics as the true ones, which `table` has only approximately.
    """
    log_odds = compute_log_odds(table.scores)
    row_counts = table.row_counts
    if key == "calibration_intercept":
        probabilities = expit(log_odds + coefficient)
    else:
        offset = coefficient * (log_odds - np.average(log_odds, weights=row_counts))
        design = np.ones((1, len(log_odds)))
        probabilities = fit_maximum_likelihood(design, table.positives / row_counts, offset, row_counts).probabilities
    return ScoreTable(table.scores, row_counts * probabilities, row_counts * (1 - probabilities))
